// SPDX-License-Identifier: GPL-2.0
/* Commands for capabilities, adapters, addresses and CQs. */
#include "rnic/rnic.h"

#define UNKNOWN_FEATURES	(GENMASK_ULL(3, 0) | GENMASK_ULL(13, 10) | GENMASK_ULL(63, 32))

static u64 features(const struct rnic_settings *opt)
{
	return (opt->error_cqe ? MANA_FEATURE_ERROR_CQE : 0) |
	       (opt->device_counters ? MANA_FEATURE_DEV_COUNTERS : 0) |
	       (opt->multi_port ? MANA_FEATURE_MULTI_PORT : 0) |
	       (opt->msn_in_wqe ? MANA_FEATURE_MSN_IN_WQE : 0) |
	       (opt->fmr_in_oob ? MANA_FEATURE_FMR_IN_OOB : 0) |
	       (opt->extended_wqe ? MANA_FEATURE_EXTENDED_WQE : 0) |
	       (opt->pow2_sq ? MANA_FEATURE_POW2_SQ : 0) |
	       (opt->multi_gsi ? MANA_FEATURE_MULTI_GSI : 0) |
	       (opt->unknown_features ? UNKNOWN_FEATURES : 0);
}

u32 adapter_query_caps(struct model *m, struct command *cmd)
{
	struct mana_cmd_caps_resp *resp = (void *)cmd->resp;
	const struct rnic_settings *opt = &m->rnic->opt;

	resp->max_sq_id = cpu_to_le32(m->opt.max_queues);
	resp->max_rq_id = cpu_to_le32(m->opt.max_queues);
	resp->max_cq_id = cpu_to_le32(m->opt.max_cq_id);
	resp->max_qp = cpu_to_le32(opt->max_qp);
	resp->max_cq = cpu_to_le32(opt->max_cq);
	resp->max_mr = cpu_to_le32(m->opt.max_mr);
	resp->max_pd = cpu_to_le32(m->opt.max_pd);
	resp->max_inbound_reads = cpu_to_le32(opt->max_inbound_reads);
	resp->max_outbound_reads = cpu_to_le32(opt->max_outbound_reads);
	resp->max_mw = cpu_to_le32(m->opt.max_mw);
	resp->requester_sq_size = cpu_to_le32(opt->requester_sq_size);
	resp->requester_rq_size = cpu_to_le32(opt->requester_rq_size);
	if (opt->reports_responder_sizes) {
		resp->responder_sq_size = cpu_to_le32(opt->responder_sq_size);
		resp->responder_rq_size = cpu_to_le32(opt->responder_rq_size);
	}
	resp->max_send_sge = cpu_to_le32(opt->max_send_sge);
	resp->max_recv_sge = cpu_to_le32(opt->max_recv_sge);
	resp->max_inline = cpu_to_le32(opt->max_inline);
	if (cmd->resp_version >= 4)
		resp->features = cpu_to_le64(features(opt));
	return STATUS_OK;
}

u32 adapter_create(struct model *m, struct command *cmd)
{
	const struct mana_cmd_create_adapter_req *req = (const void *)cmd->req;
	u64 wanted = cmd->req_version >= 2 ? le64_to_cpu(req->features) : 0;
	struct mana_cmd_handle_resp *resp = (void *)cmd->resp;
	struct eq *eq = eq_find(m, le32_to_cpu(req->event_eq));
	struct adapter *adapter;

	if (!eq)
		return command_refuse(m, "adapter-eq", "there is no EQ %u",
				      le32_to_cpu(req->event_eq));
	if (wanted & ~(m->rnic->opt.error_cqe ? MANA_ADAPTER_ERROR_CQE : 0))
		return command_refuse(m, "feature-off", "features %#" PRIx64 " are not offered",
				      wanted);

	adapter = g_new0(struct adapter, 1);
	adapter->eq = eq;
	eq->users++;
	adapter->error_cqes = wanted & MANA_ADAPTER_ERROR_CQE;
	adapter->macs = g_array_new(false, false, MAC_LEN);
	adapter->ips = g_array_new(false, false, 16);
	adapter->handle = object_add(m, OBJECT_ADAPTER, adapter);
	g_queue_push_head(&m->rnic->adapters, adapter);
	resp->handle = cpu_to_le64(adapter->handle);
	return STATUS_OK;
}

void adapter_free(struct model *m, struct adapter *adapter)
{
	g_queue_remove(&m->rnic->adapters, adapter);
	object_remove(m, OBJECT_ADAPTER, adapter->handle);
	adapter->eq->users--;
	g_array_unref(adapter->macs);
	g_array_unref(adapter->ips);
	g_free(adapter);
}

u32 adapter_destroy(struct model *m, struct command *cmd)
{
	const struct mana_cmd_handle_req *req = (const void *)cmd->req;
	struct adapter *adapter = object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->handle));

	if (!adapter)
		return STATUS_INVALID;
	if (adapter->users)
		return command_refuse(m, "adapter-in-use", "the adapter still has %u CQs and QPs",
				      adapter->users);
	adapter_free(m, adapter);
	return STATUS_OK;
}

static int find_address(GArray *table, const u8 *address)
{
	size_t size = g_array_get_element_size(table);

	for (u32 i = 0; i < table->len; i++)
		if (!memcmp(table->data + i * size, address, size))
			return i;
	return -1;
}

bool adapter_has_mac(const struct adapter *adapter, const u8 *mac)
{
	return find_address(adapter->macs, mac) >= 0;
}

bool adapter_has_ip(const struct adapter *adapter, const u8 *ip)
{
	return find_address(adapter->ips, ip) >= 0;
}

static u32 configure_address(struct model *m, GArray *table, u32 op, const u8 *address)
{
	int index;

	if (op == MANA_ADDR_ADD) {
		if (table->len >= m->rnic->opt.max_addresses)
			return STATUS_NO_RESOURCES;
		g_array_append_vals(table, address, 1);
		return STATUS_OK;
	}
	if (op != MANA_ADDR_REMOVE)
		return command_refuse(m, "address", "operation %u is unknown", op);
	index = find_address(table, address);
	if (index < 0)
		return command_refuse(m, "address", "the address to remove was never added");
	g_array_remove_index(table, index);
	return STATUS_OK;
}

u32 adapter_configure_ip(struct model *m, struct command *cmd)
{
	const struct mana_cmd_config_ip_req *req = (const void *)cmd->req;
	struct adapter *adapter = object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->adapter));
	u32 family = le32_to_cpu(req->family);
	u8 ip[16];

	if (!adapter)
		return STATUS_INVALID;
	copy_reversed(ip, req->gid, sizeof(ip));
	if (family != (roce_is_mapped_ipv4(ip) ? MANA_ADDR_IPV4 : MANA_ADDR_IPV6))
		return command_refuse(m, "address", "the address is not of family %u", family);
	return configure_address(m, adapter->ips, le32_to_cpu(req->op), ip);
}

u32 adapter_configure_mac(struct model *m, struct command *cmd)
{
	const struct mana_cmd_config_mac_req *req = (const void *)cmd->req;
	struct adapter *adapter = object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->adapter));
	u8 mac[MAC_LEN];

	if (!adapter)
		return STATUS_INVALID;
	copy_reversed(mac, req->mac, sizeof(mac));
	return configure_address(m, adapter->macs, le32_to_cpu(req->op), mac);
}

u32 adapter_create_cq(struct model *m, struct command *cmd)
{
	const struct mana_cmd_create_cq_req *req = (const void *)cmd->req;
	struct adapter *adapter = object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->adapter));
	u32 eq_id = le32_to_cpu(req->eq_id), page = le32_to_cpu(req->doorbell);
	struct mana_cmd_object_resp *resp = (void *)cmd->resp;
	struct region *region;
	struct rnic_cq *cq;
	struct cq *ring;

	if (!adapter)
		return STATUS_INVALID;
	region = region_get(m, le64_to_cpu(req->region));
	if (!region || !cq_check(m, region, eq_id, page))
		return STATUS_INVALID;
	if (object_count(m, OBJECT_CQ) >= m->rnic->opt.max_cq ||
	    region->length / CQE_BYTES > m->rnic->opt.cq_limit)
		return STATUS_NO_RESOURCES;
	ring = cq_create(m, region, eq_id, page);
	if (!ring)
		return STATUS_NO_RESOURCES;

	cq = g_new0(struct rnic_cq, 1);
	cq->cq = ring;
	cq->adapter = adapter;
	adapter->users++;
	cq->handle = object_add(m, OBJECT_CQ, cq);
	resp->handle = cpu_to_le64(cq->handle);
	resp->id = cpu_to_le32(ring->ring.id);
	return STATUS_OK;
}

void adapter_free_cq(struct model *m, struct rnic_cq *cq)
{
	object_remove(m, OBJECT_CQ, cq->handle);
	cq_destroy(m, cq->cq);
	cq->adapter->users--;
	g_free(cq);
}

u32 adapter_destroy_cq(struct model *m, struct command *cmd)
{
	const struct mana_cmd_object_req *req = (const void *)cmd->req;
	struct rnic_cq *cq = object_get(m, OBJECT_CQ, le64_to_cpu(req->handle));

	if (!cq)
		return STATUS_INVALID;
	if (cq->adapter->handle != le64_to_cpu(req->adapter))
		return command_refuse(m, "wrong-adapter", "the CQ is another adapter's");
	if (cq->users)
		return command_refuse(m, "cq-in-use", "a QP still uses CQ %u", cq->cq->ring.id);
	adapter_free_cq(m, cq);
	return STATUS_OK;
}
