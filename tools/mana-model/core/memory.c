// SPDX-License-Identifier: GPL-2.0
/* The commands for protection domains, memory regions, windows and device memory. */
#include "core/mr.h"

#define ACCESS_OF_COMMANDS GENMASK(5, 0)

struct pd *pd_find(struct model *m, u32 id)
{
	return id_find(&m->core->pds, id);
}

struct pd *pd_create(struct model *m, u32 flags)
{
	struct pd *pd = g_new0(struct pd, 1);

	pd->flags = flags;
	pd->id = id_alloc(m, &m->core->pds, m->opt.max_pd + DEVICE_TYPES, pd);
	if (!pd->id)
		g_clear_pointer(&pd, g_free);
	return pd;
}

static void pd_free(struct model *m, void *object)
{
	struct pd *pd = object;

	object_remove(m, OBJECT_PD, pd->handle);
	id_free(&m->core->pds, pd->id);
	g_free(pd);
}

static u32 create_pd(struct model *m, struct command *cmd)
{
	const struct mana_cmd_create_pd_req *req = (const void *)cmd->req;
	struct mana_cmd_object_resp *resp = (void *)cmd->resp;
	u32 flags = le32_to_cpu(req->flags);
	struct pd *pd;

	if (flags & ~(PD_ALLOWS_BUS_MR | PD_ALLOWS_FAST_MR | PD_SHORT_ID))
		return command_refuse(m, "pd-flags", "unknown flags in %#x", flags);
	if (flags & PD_ALLOWS_FAST_MR && !rnic_ops.has_fast_mr(m))
		return command_refuse(m, "feature", "fast MRs are not offered");
	if (object_count(m, OBJECT_PD) >= m->opt.max_pd)
		return STATUS_NO_RESOURCES;
	pd = pd_create(m, flags);
	if (!pd)
		return STATUS_NO_RESOURCES;
	pd->handle = object_add(m, OBJECT_PD, pd);
	resp->handle = cpu_to_le64(pd->handle);
	resp->id = cpu_to_le32(pd->id);
	return STATUS_OK;
}

static u64 request_handle(const struct command *cmd)
{
	return le64_to_cpu(((const struct mana_cmd_handle_req *)cmd->req)->handle);
}

static u32 destroy_pd(struct model *m, struct command *cmd)
{
	struct pd *pd = object_get(m, OBJECT_PD, request_handle(cmd));

	if (!pd)
		return STATUS_INVALID;
	if (pd->users)
		return command_refuse(m, "pd-in-use", "PD %u has %u users", pd->id, pd->users);
	pd_free(m, pd);
	return STATUS_OK;
}

static enum object_kind mr_kind(const struct mr *mr)
{
	return mr->type == MANA_MR_WINDOW1 || mr->type == MANA_MR_WINDOW2 ? OBJECT_MW : OBJECT_MR;
}

/* Enters a copy of @draft in the key table. NULL if that is full. */
static struct mr *mr_insert(struct model *m, const struct mr *draft)
{
	struct mr *mr = g_memdup2(draft, sizeof(*draft));
	u32 index = id_alloc(m, &m->core->keys, key_table_size(m), mr);

	if (!index) {
		g_free(mr);
		return NULL;
	}
	/* A new tag each time, so that the key of a destroyed MR does not open its successor. */
	mr->lkey = index << 8 | ++m->core->last_tag;
	mr->rkey = mr->lkey;
	if (m->opt.rkey_differs && mr->type != MANA_MR_FAST)
		mr->rkey ^= 0x80;
	mr->pd->users++;
	if (mr->region)
		region_take(m, mr->region);
	if (mr->dm)
		mr->dm->users++;
	return mr;
}

static void mr_free(struct model *m, void *object)
{
	struct mr *mr = object;

	object_remove(m, mr_kind(mr), mr->handle);
	id_free(&m->core->keys, KEY_INDEX(mr->lkey));
	region_free(m, mr->region);
	if (mr->dm)
		mr->dm->users--;
	mr->pd->users--;
	g_free(mr);
}

static void describe_bus(struct mr *mr)
{
	mr->access = ACCESS_LOCAL_READ | ACCESS_LOCAL_WRITE;
	mr->length = UINT64_MAX;
	mr->valid = true;
}

u32 key_create_bus(struct model *m, struct pd *pd)
{
	struct mr draft = { .type = MANA_MR_DMA, .pd = pd };
	struct mr *mr;

	describe_bus(&draft);
	mr = mr_insert(m, &draft);
	return mr ? mr->lkey : 0;
}

static u32 describe_access(struct model *m, struct mr *mr, __le32 access)
{
	mr->access = le32_to_cpu(access);
	mr->valid = true;
	if (mr->access & ~ACCESS_OF_COMMANDS || !(mr->access & ACCESS_LOCAL_READ))
		return command_refuse(m, "mr-access", "bad access bits %#x", mr->access);
	return STATUS_OK;
}

static u32 describe_region(struct model *m, struct mr *mr, __le64 handle, __le32 access)
{
	mr->region = region_get(m, le64_to_cpu(handle));
	if (!mr->region)
		return STATUS_INVALID;
	mr->length = mr->region->length;
	if (mr->type == MANA_MR_VIRTUAL &&
	    (mr->iova & (BIT_ULL(mr->region->page_shift) - 1)) != mr->region->offset)
		return command_refuse(m, "mr-address",
				      "address %#" PRIx64 " for offset %u in a page of 2^%u",
				      mr->iova, mr->region->offset, mr->region->page_shift);
	return describe_access(m, mr, access);
}

static u32 describe_fast(struct model *m, struct mr *mr, const struct mana_cmd_create_mr_req *req)
{
	u32 pages = le32_to_cpu(req->fast.max_pages);

	if (!(mr->pd->flags & PD_ALLOWS_FAST_MR))
		return command_refuse(m, "pd-flags", "PD %u allows no fast MR", mr->pd->id);
	if (!pages || pages > FAST_MR_PAGES_MAX || req->fast.reserved)
		return command_refuse(m, "fast-mr", "%u pages, page size field %u", pages,
				      le32_to_cpu(req->fast.reserved));
	mr->region = region_reserve(m, pages);
	return mr->region ? STATUS_OK : STATUS_NO_RESOURCES;
}

static u32 describe_dm(struct model *m, struct mr *mr, const struct mana_cmd_create_mr_req *req)
{
	mr->dm = object_get(m, OBJECT_DM, le64_to_cpu(req->dm.handle));
	if (!mr->dm)
		return STATUS_INVALID;
	mr->dm_offset = le64_to_cpu(req->dm.offset);
	mr->length = le64_to_cpu(req->dm.length);
	/* User space's numbers come straight through, so a bad range is no fault of the driver. */
	if (!mr->length || mr->length > mr->dm->length ||
	    mr->dm_offset > mr->dm->length - mr->length)
		return STATUS_INVALID;
	return describe_access(m, mr, req->dm.access);
}

static u32 describe(struct model *m, struct mr *mr, const struct mana_cmd_create_mr_req *req)
{
	switch (mr->type) {
	case MANA_MR_DMA:
		if (!(mr->pd->flags & PD_ALLOWS_BUS_MR))
			return command_refuse(m, "pd-flags", "PD %u allows no MR of bus addresses",
					      mr->pd->id);
		describe_bus(mr);
		return STATUS_OK;
	case MANA_MR_VIRTUAL:
		mr->iova = le64_to_cpu(req->virt.iova);
		return describe_region(m, mr, req->virt.region, req->virt.access);
	case MANA_MR_ZERO_BASED:
		return describe_region(m, mr, req->zero_based.region, req->zero_based.access);
	case MANA_MR_FAST:
		return describe_fast(m, mr, req);
	case MANA_MR_DM:
		return describe_dm(m, mr, req);
	case MANA_MR_WINDOW1:
	case MANA_MR_WINDOW2:
		return STATUS_OK;
	}
	return command_refuse(m, "mr-type", "unknown type %u", mr->type);
}

static u32 create_mr(struct model *m, struct command *cmd)
{
	const struct mana_cmd_create_mr_req *req = (const void *)cmd->req;
	struct mana_cmd_create_mr_resp *resp = (void *)cmd->resp;
	struct mr draft = { .type = le32_to_cpu(req->type) };
	enum object_kind kind = mr_kind(&draft);
	struct mr *mr;
	u32 status;

	draft.pd = object_get(m, OBJECT_PD, le64_to_cpu(req->pd));
	if (!draft.pd)
		return STATUS_INVALID;
	if (object_count(m, kind) >= (kind == OBJECT_MW ? m->opt.max_mw : m->opt.max_mr))
		return STATUS_NO_RESOURCES;
	status = describe(m, &draft, req);
	if (status)
		return status;

	mr = mr_insert(m, &draft);
	if (!mr) {
		if (draft.type == MANA_MR_FAST)
			region_free(m, draft.region);
		return STATUS_NO_RESOURCES;
	}
	mr->handle = object_add(m, kind, mr);
	resp->handle = cpu_to_le64(mr->handle);
	resp->lkey = cpu_to_le32(mr->lkey);
	resp->rkey = cpu_to_le32(mr->rkey);
	return STATUS_OK;
}

static u32 destroy_mr(struct model *m, struct command *cmd)
{
	struct mr *mr = object_find(m, OBJECT_MW, request_handle(cmd));

	if (!mr)
		mr = object_get(m, OBJECT_MR, request_handle(cmd));
	if (!mr)
		return STATUS_INVALID;
	mr_free(m, mr);
	return STATUS_OK;
}

static u32 alloc_dm(struct model *m, struct command *cmd)
{
	const struct mana_cmd_alloc_dm_req *req = (const void *)cmd->req;
	struct mana_cmd_handle_resp *resp = (void *)cmd->resp;
	u64 length = le64_to_cpu(req->length);
	struct device_memory *dm;

	if (!length || req->flags || le32_to_cpu(req->log_align) > 31)
		return STATUS_INVALID;
	if (length > m->opt.device_memory || m->core->device_memory + length > m->opt.device_memory)
		return STATUS_NO_RESOURCES;
	dm = g_malloc0(sizeof(*dm) + length);
	dm->length = length;
	dm->handle = object_add(m, OBJECT_DM, dm);
	m->core->device_memory += length;
	resp->handle = cpu_to_le64(dm->handle);
	return STATUS_OK;
}

static void dm_free(struct model *m, void *object)
{
	struct device_memory *dm = object;

	object_remove(m, OBJECT_DM, dm->handle);
	m->core->device_memory -= dm->length;
	g_free(dm);
}

static u32 free_dm(struct model *m, struct command *cmd)
{
	struct device_memory *dm = object_get(m, OBJECT_DM, request_handle(cmd));

	if (!dm)
		return STATUS_INVALID;
	if (dm->users)
		return command_refuse(m, "dm-in-use", "%u MRs name this memory", dm->users);
	dm_free(m, dm);
	return STATUS_OK;
}

void memory_forget(struct model *m)
{
	object_free_all(m, OBJECT_MW, mr_free);
	object_free_all(m, OBJECT_MR, mr_free);
	object_free_all(m, OBJECT_DM, dm_free);
	object_free_all(m, OBJECT_PD, pd_free);
}

const struct command_def memory_commands[] = {
	{ "create_pd", MANA_CMD_CREATE_PD, 48, DEVICE_NONE, create_pd },
	{ "destroy_pd", MANA_CMD_DESTROY_PD, 48, DEVICE_NONE, destroy_pd },
	/* Version 1 ends before the length of device memory. */
	{ "create_mr", MANA_CMD_CREATE_MR, 76, DEVICE_NONE, create_mr },
	{ "destroy_mr", MANA_CMD_DESTROY_MR, 48, DEVICE_NONE, destroy_mr },
	{ "alloc_dm", MANA_CMD_ALLOC_DM, 56, DEVICE_NONE, alloc_dm },
	{ "free_dm", MANA_CMD_FREE_DM, 48, DEVICE_NONE, free_dm },
	{}
};
