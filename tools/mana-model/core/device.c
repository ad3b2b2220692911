// SPDX-License-Identifier: GPL-2.0
/* The commands that describe the adapter, and those for devices, EQs and doorbell pages. */
#include "core/internal.h"

#define CMD_VERIFY_VERSION	1
#define CMD_LIST_DEVICES	3
#define CMD_REGISTER_DEVICE	4
#define CMD_DEREGISTER_DEVICE	5
#define CMD_QUERY_TIMEOUT	84

#define PROTOCOL_VERSION	1
#define QUEUE_TYPE_EQ		4

#define FLAG_TIMEOUT_QUERY	BIT(3)
#define FLAG_LARGE_PAGES	BIT(4)
#define FLAG_RESET_REQUEST	BIT(7)
#define FLAG_MODERATION		BIT(15)

/* The table of pages holds a page's struct function, or the model itself for a user page. */
bool doorbell_page_in_use(struct model *m, u32 page)
{
	return id_find(&m->core->pages, page);
}

bool doorbell_page_is_kernel(struct model *m, u32 page)
{
	void *owner = id_find(&m->core->pages, page);

	return owner && owner != m;
}

bool doorbell_accept(struct model *m, const char *kind, u32 id, u32 page, u32 own_page)
{
	struct core *core = m->core;

	if (own_page && page == own_page)
		return true;
	core->count.doorbells_dropped++;
	/* User space may write what it likes, and no driver can know of a queue that we dropped. */
	if (!doorbell_page_is_kernel(m, page) || core->halted || core->suspended)
		return false;
	if (own_page)
		violation(m, "doorbell-page", "%s %u of page %u was rung through page %u", kind, id,
			  own_page, page);
	else
		violation(m, "doorbell-queue", "there is no %s %u", kind, id);
	return false;
}

/* The first free one of pages @page, @page + @step and so on, or 0 */
static u32 claim_page(struct model *m, u64 page, u32 step, void *owner)
{
	for (; page < m->opt.max_doorbell_pages; page += step) {
		if (!id_find(&m->core->pages, page)) {
			id_claim(&m->core->pages, page, owner);
			return page;
		}
	}
	return 0;
}

bool function_register(struct model *m, enum device_type type)
{
	struct function *function = &m->core->functions[type];

	if (!function->pd)
		function->pd = pd_create(m, PD_ALLOWS_BUS_MR);
	if (function->pd && !function->key)
		function->key = key_create_bus(m, function->pd);
	if (!function->page && m->opt.kernel_doorbell)
		function->page = claim_page(m, m->opt.kernel_doorbell, 1, function);
	else if (!function->page)
		function->page = id_alloc(m, &m->core->pages, m->opt.max_doorbell_pages, function);
	function->registered = function->key && function->page;
	return function->registered;
}

static u32 verify_version(struct model *m, struct command *cmd)
{
	u64 lowest = get_le64(cmd->req + 40), highest = get_le64(cmd->req + 48);

	if (lowest > PROTOCOL_VERSION || highest < PROTOCOL_VERSION)
		return STATUS_INVALID;
	put_le64(cmd->resp + 32, PROTOCOL_VERSION);
	put_le64(cmd->resp + 40, FLAG_TIMEOUT_QUERY | FLAG_RESET_REQUEST |
				 (m->opt.large_pages ? FLAG_LARGE_PAGES : 0) |
				 (m->opt.moderation ? FLAG_MODERATION : 0));
	return STATUS_OK;
}

static u32 query_timeout(struct model *m, struct command *cmd)
{
	put_le32(cmd->resp + 32, m->opt.timeout_ms);
	return STATUS_OK;
}

static u32 query_limits(struct model *m, struct command *cmd)
{
	struct mana_cmd_limits_resp *resp = (void *)cmd->resp;

	resp->max_sq = cpu_to_le32(m->opt.max_queues);
	resp->max_rq = cpu_to_le32(m->opt.max_queues);
	resp->max_cq = cpu_to_le32(m->opt.max_cq_id);
	resp->max_eq = cpu_to_le32(m->opt.max_eq);
	resp->max_db = cpu_to_le32(m->opt.max_doorbell_pages);
	resp->max_keys = cpu_to_le32(m->opt.max_mr);
	resp->max_msix = cpu_to_le32(m->opt.vectors);
	return STATUS_OK;
}

static u32 list_devices(struct model *m, struct command *cmd)
{
	u32 last = m->opt.rnic ? DEVICE_RNIC : DEVICE_ETHERNET;
	u32 count = 0;

	for (u32 type = DEVICE_CHANNEL; type <= last; type++)
		put_le16(cmd->resp + 40 + 4 * count++, type);
	put_le32(cmd->resp + 32, count);
	return STATUS_OK;
}

static bool is_listed(struct model *m, u32 type)
{
	return type == DEVICE_ETHERNET || (type == DEVICE_RNIC && m->opt.rnic);
}

static bool is_registered(struct model *m, u32 type)
{
	return type < DEVICE_TYPES && m->core->functions[type].registered;
}

static u32 register_device(struct model *m, struct command *cmd)
{
	struct function *function;

	if (!is_listed(m, cmd->device))
		return command_refuse(m, "device", "there is no device of type %u", cmd->device);
	if (is_registered(m, cmd->device))
		return command_refuse(m, "device-in-use", "type %u is registered", cmd->device);
	if (!function_register(m, cmd->device))
		return STATUS_NO_RESOURCES;
	function = &m->core->functions[cmd->device];
	put_le32(cmd->resp + 32, function->pd->id);
	put_le32(cmd->resp + 36, function->key);
	put_le32(cmd->resp + 40, function->page);
	return STATUS_OK;
}

static u32 deregister_device(struct model *m, struct command *cmd)
{
	if (cmd->device == DEVICE_CHANNEL || !is_registered(m, cmd->device))
		return command_refuse(m, "device", "type %u is not registered", cmd->device);
	m->core->functions[cmd->device].registered = false;
	return STATUS_OK;
}

static u32 create_eq(struct model *m, struct command *cmd)
{
	u32 type = get_le32(cmd->req + 40), pd_id = get_le32(cmd->req + 48);
	u32 page = get_le32(cmd->req + 52), bytes = get_le32(cmd->req + 68);
	u32 throttle = get_le32(cmd->req + 72), vector = get_le32(cmd->req + 76);
	struct region *region;
	struct eq *eq;

	if (type != QUEUE_TYPE_EQ)
		return STATUS_UNSUPPORTED;
	if (!is_registered(m, cmd->device))
		return command_refuse(m, "device", "type %u is not registered", cmd->device);
	region = region_get(m, get_le64(cmd->req + 56));
	if (!region || !ring_check(m, region, 0, page))
		return STATUS_INVALID;
	if (bytes != region->length || throttle >= g_bit_storage(bytes / EQE_BYTES))
		return command_refuse(m, "ring-size",
				      "%u bytes, limit 2^%u, in a region of %" PRIu64, bytes,
				      throttle, region->length);
	if (vector >= m->opt.vectors || !pd_find(m, pd_id))
		return command_refuse(m, "eq-setup", "no vector %u, or no PD %u", vector, pd_id);
	if (cmd->device == DEVICE_RNIC && bytes > m->opt.eq_limit)
		return STATUS_NO_RESOURCES;

	eq = eq_create(m, region, vector, page, cmd->device);
	if (!eq)
		return STATUS_NO_RESOURCES;
	put_le32(cmd->resp + 32, eq->ring.id);
	return STATUS_OK;
}

static u32 destroy_eq(struct model *m, struct command *cmd)
{
	u32 id = get_le32(cmd->req + 44);
	struct eq *eq = eq_find(m, id);

	if (get_le32(cmd->req + 40) != QUEUE_TYPE_EQ)
		return STATUS_UNSUPPORTED;
	if (!eq || eq == m->core->channel.eq)
		return command_refuse(m, "eq-id", "no command made an EQ %u", id);
	if (eq->users)
		violation(m, "eq-in-use", "EQ %u has %u users", id, eq->users);
	eq_destroy(m, eq);
	return STATUS_OK;
}

static u32 test_eq(struct model *m, struct command *cmd)
{
	const struct mana_cmd_test_eqe_req *req = (const void *)cmd->req;
	struct eq *eq = eq_find(m, le32_to_cpu(req->eq_id));

	if (!eq)
		return command_refuse(m, "eq-id", "there is no EQ %u", le32_to_cpu(req->eq_id));
	eq_post(m, eq, EVENT_TEST, 0);
	return STATUS_OK;
}

static u32 alloc_doorbell_page(struct model *m, struct command *cmd)
{
	const struct mana_cmd_alloc_range_req *req = (const void *)cmd->req;
	struct mana_cmd_alloc_range_resp *resp = (void *)cmd->resp;
	u32 step = MAX(le32_to_cpu(req->alignment), 1);
	u64 lowest = MAX(le32_to_cpu(req->lowest), 1);

	if (le32_to_cpu(req->type) != MANA_RANGE_DOORBELL_PAGE || le32_to_cpu(req->count) != 1 ||
	    !is_power_of_2(step))
		return command_refuse(m, "range", "only single doorbell pages can be allocated");

	resp->first = cpu_to_le32(claim_page(m, round_up(lowest, step), step, m));
	return resp->first ? STATUS_OK : STATUS_NO_RESOURCES;
}

/* Whoever is given the page next could ring such a queue. */
static bool page_has_queues(const struct core *core, u32 page)
{
	for (u32 id = 0; id < core->cqs.capacity; id++) {
		const struct cq *cq = id_find(&core->cqs, id);

		if (cq && cq->ring.page == page)
			return true;
	}
	for (u32 side = 0; side < ARRAY_SIZE(core->wqs); side++) {
		for (u32 id = 0; id < core->wqs[side].capacity; id++) {
			const struct wq *wq = id_find(&core->wqs[side], id);

			if (wq && wq->page == page)
				return true;
		}
	}
	return false;
}

static u32 free_doorbell_page(struct model *m, struct command *cmd)
{
	const struct mana_cmd_free_range_req *req = (const void *)cmd->req;
	u32 page = le32_to_cpu(req->first);

	if (le32_to_cpu(req->type) != MANA_RANGE_DOORBELL_PAGE || le32_to_cpu(req->count) != 1 ||
	    id_find(&m->core->pages, page) != m)
		return command_refuse(m, "range", "page %u was not allocated like this", page);
	if (page_has_queues(m->core, page))
		return command_refuse(m, "page-in-use", "page %u still has queues", page);
	id_free(&m->core->pages, page);
	return STATUS_OK;
}

const struct command_def device_commands[] = {
	{ "verify_version", CMD_VERIFY_VERSION, 64, DEVICE_NONE, verify_version },
	{ "query_limits", MANA_CMD_QUERY_LIMITS, 40, DEVICE_NONE, query_limits },
	{ "list_devices", CMD_LIST_DEVICES, 40, DEVICE_NONE, list_devices },
	{ "register_device", CMD_REGISTER_DEVICE, 40, DEVICE_NONE, register_device },
	{ "deregister_device", CMD_DEREGISTER_DEVICE, 40, DEVICE_NONE, deregister_device },
	{ "test_eq", MANA_CMD_TEST_EQE, 44, DEVICE_NONE, test_eq },
	{ "create_eq", MANA_CMD_CREATE_EQ, 80, DEVICE_NONE, create_eq },
	{ "destroy_eq", MANA_CMD_DESTROY_EQ, 52, DEVICE_NONE, destroy_eq },
	{ "alloc_doorbell_page", MANA_CMD_ALLOC_RANGE, 56, DEVICE_NONE, alloc_doorbell_page },
	{ "free_doorbell_page", MANA_CMD_FREE_RANGE, 52, DEVICE_NONE, free_doorbell_page },
	{ "query_timeout", CMD_QUERY_TIMEOUT, 44, DEVICE_NONE, query_timeout },
	{}
};
