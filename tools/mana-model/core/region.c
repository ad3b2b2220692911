// SPDX-License-Identifier: GPL-2.0
#include "core/internal.h"

bool page_shift_supported(struct model *m, u32 page_shift)
{
	if (page_shift >= 12 && page_shift <= 21)
		return true;
	return m->opt.large_pages && (page_shift == 22 || page_shift == 30 || page_shift == 31);
}

static struct region *region_new(struct model *m, u32 page_shift, u32 page_count)
{
	struct region *region = g_new0(struct region, 1);

	region->page_shift = page_shift;
	region->page_count = page_count;
	region->pages = g_new(u64, page_count);
	m->core->region_pages += page_count;
	return region;
}

struct region *region_of_page(struct model *m, u64 addr)
{
	struct region *region = region_new(m, 12, 1);

	region->length = DEVICE_PAGE;
	region->pages[region->pages_known++] = addr;
	return region;
}

struct region *region_reserve(struct model *m, u32 page_count)
{
	if (m->core->region_pages + page_count > m->opt.max_region_pages)
		return NULL;
	return region_new(m, 12, page_count);
}

struct region *region_get(struct model *m, u64 handle)
{
	struct region *region = object_get(m, OBJECT_REGION, handle);

	if (region && region->pages_known < region->page_count) {
		violation(m, "region-incomplete", "the region has %u of its %u pages",
			  region->pages_known, region->page_count);
		return NULL;
	}
	return region;
}

void region_take(struct model *m, struct region *region)
{
	object_remove(m, OBJECT_REGION, region->handle);
	region->handle = 0;
}

void region_free(struct model *m, struct region *region)
{
	if (!region)
		return;
	region_take(m, region);
	m->core->region_pages -= region->page_count;
	g_free(region->pages);
	g_free(region);
}

/* The bus address of byte @at. Cuts *@len to the end of its page. */
static u64 locate(const struct region *region, u64 at, size_t *len)
{
	u64 page_size = BIT_ULL(region->page_shift);
	u64 within = (region->offset + at) & (page_size - 1);

	g_assert(at <= region->length && *len <= region->length - at);
	*len = MIN(*len, page_size - within);
	return region->pages[(region->offset + at) >> region->page_shift] + within;
}

bool region_read(struct model *m, const struct region *region, u64 at, void *buf, size_t len)
{
	for (size_t done = 0, step; done < len; done += step) {
		u64 addr;

		step = len - done;
		addr = locate(region, at + done, &step);
		if (!dma_read(m, addr, (u8 *)buf + done, step))
			return false;
	}
	return true;
}

bool region_write(struct model *m, const struct region *region, u64 at, const void *buf,
		  size_t len)
{
	for (size_t done = 0, step; done < len; done += step) {
		u64 addr;

		step = len - done;
		addr = locate(region, at + done, &step);
		if (!dma_write(m, addr, (const u8 *)buf + done, step))
			return false;
	}
	return true;
}

/* Adds all the pages that end the request, or none. */
static u32 append_pages(struct model *m, struct region *region, const struct command *cmd,
			const __le64 *pages, u32 count)
{
	u32 room = (cmd->req + cmd->req_size - (const u8 *)pages) / sizeof(*pages);

	if (!count || count > room || count > region->page_count - region->pages_known)
		return command_refuse(m, "region-pages",
				      "%u pages, in a request with room for %u, when %u are missing",
				      count, room, region->page_count - region->pages_known);

	for (u32 i = 0; i < count; i++) {
		u64 addr = le64_to_cpu(pages[i]);

		if (addr & (BIT_ULL(region->page_shift) - 1))
			return command_refuse(m, "region-pages",
					      "page %#" PRIx64 " is not aligned to 2^%u", addr,
					      region->page_shift);
		region->pages[region->pages_known + i] = addr;
	}
	region->pages_known += count;
	return region->pages_known < region->page_count ? STATUS_MORE_PAGES : STATUS_OK;
}

static u32 create_region(struct model *m, struct command *cmd)
{
	const struct mana_cmd_create_region_req *req = (const void *)cmd->req;
	struct mana_cmd_handle_resp *resp = (void *)cmd->resp;
	u32 order = le32_to_cpu(req->page_order);
	u32 total = le32_to_cpu(req->total_pages);
	u32 offset = le32_to_cpu(req->offset);
	u64 length = le64_to_cpu(req->length);
	struct region *region;
	u32 shift = order + 12;
	u32 status;

	if (!page_shift_supported(m, shift))
		return command_refuse(m, "page-size", "page type %u is not offered", order);
	if (!length || !total || offset >> shift || length > ((u64)total << shift) - offset)
		return command_refuse(m, "region-length",
				      "%" PRIu64 " bytes at offset %u in %u pages of 2^%u",
				      length, offset, total, shift);

	region = region_reserve(m, total);
	if (!region)
		return STATUS_NO_RESOURCES;
	region->page_shift = shift;
	region->offset = offset;
	region->length = length;
	status = append_pages(m, region, cmd, req->pages, le32_to_cpu(req->count));
	if (status == STATUS_INVALID) {
		region_free(m, region);
		return status;
	}
	region->handle = object_add(m, OBJECT_REGION, region);
	resp->handle = cpu_to_le64(region->handle);
	return status;
}

static u32 add_pages(struct model *m, struct command *cmd)
{
	const struct mana_cmd_add_pages_req *req = (const void *)cmd->req;
	struct region *region = object_get(m, OBJECT_REGION, le64_to_cpu(req->region));

	if (!region)
		return STATUS_INVALID;
	return append_pages(m, region, cmd, req->pages, le32_to_cpu(req->count));
}

static u32 destroy_region(struct model *m, struct command *cmd)
{
	const struct mana_cmd_handle_req *req = (const void *)cmd->req;
	struct region *region = object_get(m, OBJECT_REGION, le64_to_cpu(req->handle));

	if (!region)
		return STATUS_INVALID;
	region_free(m, region);
	return STATUS_OK;
}

const struct command_def region_commands[] = {
	{ "create_region", MANA_CMD_CREATE_REGION, 64, DEVICE_NONE, create_region },
	{ "add_pages", MANA_CMD_ADD_PAGES, 56, DEVICE_NONE, add_pages },
	{ "destroy_region", MANA_CMD_DESTROY_REGION, 48, DEVICE_NONE, destroy_region },
	{}
};
