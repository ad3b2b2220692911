// SPDX-License-Identifier: GPL-2.0
/* Checks and translation of keys, fast registration and invalidation. */
#include "core/mr.h"

#define ACCESS_REMOTE (ACCESS_REMOTE_READ | ACCESS_REMOTE_WRITE)

static enum key_fault resolve(struct model *m, const struct pd *pd, u32 key, u64 addr, u64 len,
			      u32 access, const struct mr **found)
{
	const struct mr *mr = id_find(&m->core->keys, KEY_INDEX(key));

	*found = mr;
	if (!len)
		return KEY_OK;
	if (!mr || !mr->valid || mr->pd != pd ||
	    key != (access & ACCESS_REMOTE ? mr->rkey : mr->lkey))
		return KEY_BAD;
	if (access & ~mr->access)
		return KEY_NO_RIGHT;
	if (addr < mr->iova || len > mr->length || addr - mr->iova > mr->length - len)
		return KEY_RANGE;
	return KEY_OK;
}

enum key_fault key_check(struct model *m, const struct pd *pd, u32 key, u64 addr, u64 len,
			 u32 access)
{
	const struct mr *mr;

	return resolve(m, pd, key, addr, len, access, &mr);
}

enum key_fault key_read(struct model *m, const struct pd *pd, u32 key, u64 addr, void *buf,
			size_t len, u32 access)
{
	const struct mr *mr;
	enum key_fault fault = resolve(m, pd, key, addr, len, access, &mr);

	if (fault || !len)
		return fault;
	if (mr->region)
		return region_read(m, mr->region, addr - mr->iova, buf, len) ? KEY_OK : KEY_DMA;
	if (!mr->dm)
		return dma_read(m, addr, buf, len) ? KEY_OK : KEY_DMA;
	memcpy(buf, mr->dm->bytes + mr->dm_offset + addr, len);
	return KEY_OK;
}

enum key_fault key_write(struct model *m, const struct pd *pd, u32 key, u64 addr,
			 const void *buf, size_t len, u32 access)
{
	const struct mr *mr;
	enum key_fault fault = resolve(m, pd, key, addr, len, access, &mr);

	if (fault || !len)
		return fault;
	if (mr->region)
		return region_write(m, mr->region, addr - mr->iova, buf, len) ? KEY_OK : KEY_DMA;
	if (!mr->dm)
		return dma_write(m, addr, buf, len) ? KEY_OK : KEY_DMA;
	memcpy(mr->dm->bytes + mr->dm_offset + addr, buf, len);
	return KEY_OK;
}

u64 sgl_length(const struct sge *sge, u32 count)
{
	u64 length = 0;

	for (u32 i = 0; i < count; i++)
		length += sge[i].length;
	return length;
}

enum key_fault sgl_check(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			 u32 access)
{
	enum key_fault fault = KEY_OK;

	for (u32 i = 0; i < count && !fault; i++)
		fault = key_check(m, pd, sge[i].key, sge[i].addr, sge[i].length, access);
	return fault;
}

static enum key_fault sgl_copy(struct model *m, const struct pd *pd, const struct sge *sge,
			       u32 count, u64 offset, u8 *buf, size_t len, bool write)
{
	for (; count && len; count--, sge++) {
		u64 addr = sge->addr + offset;
		enum key_fault fault;
		size_t step;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		if (addr < offset)
			return KEY_RANGE;
		step = MIN(len, sge->length - offset);
		if (write)
			fault = key_write(m, pd, sge->key, addr, buf, step, ACCESS_LOCAL_WRITE);
		else
			fault = key_read(m, pd, sge->key, addr, buf, step, ACCESS_LOCAL_READ);
		if (fault)
			return fault;
		buf += step;
		len -= step;
		offset = 0;
	}
	return len ? KEY_RANGE : KEY_OK;
}

enum key_fault sgl_read(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			u64 offset, void *buf, size_t len)
{
	return sgl_copy(m, pd, sge, count, offset, buf, len, false);
}

enum key_fault sgl_write(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			 u64 offset, const void *buf, size_t len)
{
	return sgl_copy(m, pd, sge, count, offset, (u8 *)buf, len, true);
}

static enum key_command_result find_fast_mr(struct model *m, const struct pd *pd, u32 key,
					    struct mr **found)
{
	struct mr *mr = id_find(&m->core->keys, KEY_INDEX(key));

	*found = mr;
	if (!mr)
		return KEY_INDEX(key) < key_table_size(m) ? KEY_COMMAND_MISS : KEY_COMMAND_INDEX;
	if (mr->pd != pd)
		return KEY_COMMAND_PD;
	return mr->type == MANA_MR_FAST ? KEY_COMMAND_OK : KEY_COMMAND_RIGHTS;
}

static enum key_command_result check_pages(struct model *m, const struct fast_registration *reg,
					   u32 reserved)
{
	u64 last = reg->iova + reg->length - 1;

	if (!page_shift_supported(m, reg->page_shift) || !reg->length || last < reg->iova)
		return KEY_COMMAND_ILLEGAL;
	if (reg->page_count > reserved)
		return KEY_COMMAND_OVERFLOW;
	if (reg->page_count != (last >> reg->page_shift) - (reg->iova >> reg->page_shift) + 1)
		return KEY_COMMAND_LENGTH;
	for (u32 i = 0; i < reg->page_count; i++)
		if (reg->pages[i] & (BIT_ULL(reg->page_shift) - 1))
			return KEY_COMMAND_ILLEGAL;
	return KEY_COMMAND_OK;
}

enum key_command_result key_fast_register(struct model *m, const struct pd *pd,
					  const struct fast_registration *reg)
{
	const u32 needed = ACCESS_INVALIDATE | ACCESS_FAST_MR;
	enum key_command_result result;
	struct region *region;
	struct mr *mr;

	result = find_fast_mr(m, pd, reg->key, &mr);
	if (result)
		return result;
	if ((reg->access & needed) != needed)
		return KEY_COMMAND_RIGHTS;
	if (mr->valid)
		return KEY_COMMAND_ILLEGAL;
	region = mr->region;
	result = check_pages(m, reg, region->page_count);
	if (result)
		return result;

	memcpy(region->pages, reg->pages, reg->page_count * sizeof(*reg->pages));
	region->page_shift = reg->page_shift;
	region->offset = reg->iova & (BIT_ULL(reg->page_shift) - 1);
	region->length = reg->length;
	mr->lkey = reg->key;
	mr->rkey = reg->key;
	mr->access = reg->access;
	mr->iova = reg->iova;
	mr->length = reg->length;
	mr->valid = true;
	m->core->count.key_registrations++;
	return KEY_COMMAND_OK;
}

enum key_command_result key_invalidate(struct model *m, const struct pd *pd, u32 key)
{
	enum key_command_result result;
	struct mr *mr;

	result = find_fast_mr(m, pd, key, &mr);
	if (result)
		return result;
	/* A free MR has no tag to compare. */
	if (!mr->valid)
		return m->opt.invalidate_free == INVALIDATE_FREE_FAILS ? KEY_COMMAND_ILLEGAL :
									 KEY_COMMAND_OK;
	if (key != mr->rkey && m->opt.invalidate_checks_tag)
		return KEY_COMMAND_TAG;
	mr->valid = false;
	m->core->count.key_invalidations++;
	return KEY_COMMAND_OK;
}
