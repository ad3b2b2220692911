// SPDX-License-Identifier: GPL-2.0
/* Commands that create and destroy QPs. */
#include "rnic/qp.h"

#define TRAILER_BYTES	sizeof(struct mana_rollback_trailer)

const char *const qp_ring_names[MANA_RC_RINGS] = {
	[MANA_RC_SQ]		= "sq",
	[MANA_RC_RESP_SQ]	= "response_sq",
	[MANA_RC_MMQ]		= "mmq",
	[MANA_RC_READ_RQ]	= "read_rq",
	[MANA_RC_RQ]		= "rq",
};

static const u8 ring_subtypes[MANA_RC_RINGS] = {
	[MANA_RC_SQ]		= MANA_QID_SQ_REQUESTER,
	[MANA_RC_RESP_SQ]	= MANA_QID_SQ_RESPONDER,
	[MANA_RC_MMQ]		= MANA_QID_SQ_MM,
	[MANA_RC_READ_RQ]	= MANA_QID_RQ_REQUESTER,
	[MANA_RC_RQ]		= MANA_QID_RQ_RESPONDER,
};

/* A QP being checked. Nothing is taken from the driver until all of it has passed. */
struct plan {
	struct qp qp;
	const struct mana_cmd_qp_limits *limits;
	struct region *regions[MANA_RC_RINGS];
	/* The rings in the order of the command and of its response. */
	const enum mana_rc_ring *order;
	u32 ring_count;
};

static bool plan_owners(struct model *m, struct plan *plan, const struct mana_cmd_qp_owners *owners)
{
	struct qp *qp = &plan->qp;

	qp->adapter = object_get(m, OBJECT_ADAPTER, le64_to_cpu(owners->adapter));
	qp->pd = object_get(m, OBJECT_PD, le64_to_cpu(owners->pd));
	qp->send_cq = object_get(m, OBJECT_CQ, le64_to_cpu(owners->send_cq));
	qp->recv_cq = object_get(m, OBJECT_CQ, le64_to_cpu(owners->recv_cq));
	if (!qp->adapter || !qp->pd || !qp->send_cq || !qp->recv_cq)
		return false;
	if (qp->send_cq->adapter != qp->adapter || qp->recv_cq->adapter != qp->adapter) {
		command_refuse(m, "wrong-adapter", "a CQ is another adapter's");
		return false;
	}
	/* Only the kernel's PDs may reach memory by bus address. */
	qp->kernel = qp->pd->flags & PD_ALLOWS_BUS_MR;
	if (!qp->kernel && doorbell_page_is_kernel(m, le32_to_cpu(plan->limits->doorbell))) {
		command_refuse(m, "doorbell-page", "a user QP is on the kernel's page");
		return false;
	}
	return true;
}

/* User space chooses the sizes of its own rings, so only the kernel is to blame for them. */
static bool refuse_size(struct model *m, const struct plan *plan, enum mana_rc_ring ring,
			const char *why)
{
	if (plan->qp.kernel)
		command_refuse(m, "qp-size", "%s: %s", qp_ring_names[ring], why);
	else
		model_log(m, "user QP refused: %s: %s", qp_ring_names[ring], why);
	return false;
}

static u32 ring_limit(const struct rnic_settings *opt, enum mana_rc_ring ring)
{
	switch (ring) {
	case MANA_RC_RESP_SQ:
		return opt->responder_sq_size;
	case MANA_RC_READ_RQ:
		return opt->requester_rq_size;
	case MANA_RC_RQ:
		return opt->responder_rq_size;
	default:
		return opt->requester_sq_size;
	}
}

static bool plan_ring(struct model *m, struct plan *plan, enum mana_rc_ring ring, u64 handle)
{
	struct region *region = region_get(m, handle);
	struct qp *qp = &plan->qp;
	u32 trailer = 0;

	if (!region)
		return false;
	for (int i = 0; i < MANA_RC_RINGS; i++) {
		if (plan->regions[i] == region) {
			command_refuse(m, "qp-region", "two rings have the same region");
			return false;
		}
	}
	if (ring == MANA_RC_SQ && qp->type == QP_RC) {
		qp->has_trailer = !qp->slot || !m->rnic->opt.pow2_sq;
		/* A trailer that is not needed does no harm. */
		if (qp->has_trailer || !is_power_of_2(region->length))
			trailer = TRAILER_BYTES;
	}
	if (!qp->kernel && (region->length < MANA_RING_MIN + trailer ||
			    !is_power_of_2(region->length - trailer)))
		return refuse_size(m, plan, ring, "not the size of a ring");
	if (!wq_check(m, region, trailer, le32_to_cpu(plan->limits->doorbell)))
		return false;
	if (region->length - trailer > ring_limit(&m->rnic->opt, ring))
		return refuse_size(m, plan, ring, "larger than the adapter's limit");
	/* No driver can know this limit, so none is to blame. */
	if (region->length - trailer > m->rnic->opt.ring_limit)
		return false;
	plan->regions[ring] = region;
	return true;
}

/* The counts in the command mean something only where the kernel has worked the rings out. */
static bool plan_counts(struct model *m, const struct plan *plan)
{
	u64 send_sge = le32_to_cpu(plan->limits->max_send_sge);
	u64 recv_sge = le32_to_cpu(plan->limits->max_recv_sge);
	u64 send_wr = le32_to_cpu(plan->limits->max_send_wr);
	u64 recv_wr = le32_to_cpu(plan->limits->max_recv_wr);
	const struct rnic_settings *opt = &m->rnic->opt;
	u32 slot = plan->qp.slot;

	if (!slot)
		return true;
	if (send_sge > opt->max_send_sge)
		return refuse_size(m, plan, MANA_RC_SQ, "more SGEs than the adapter's limit");
	if (recv_sge > opt->max_recv_sge || recv_sge > MANA_MAX_RECV_SGE)
		return refuse_size(m, plan, MANA_RC_RQ, "more SGEs than the adapter's limit");
	if (sizeof(struct mana_long_wqe) + send_sge * sizeof(struct mana_sge) > slot)
		return refuse_size(m, plan, MANA_RC_SQ, "a slot cannot hold max_send_sge");
	if (send_wr * slot > plan->regions[MANA_RC_SQ]->length)
		return refuse_size(m, plan, MANA_RC_SQ, "too small for max_send_wr");
	if (recv_wr * round_up(sizeof(struct mana_recv_wqe) + recv_sge * sizeof(struct mana_sge),
			       MANA_WQE_UNIT) > plan->regions[MANA_RC_RQ]->length)
		return refuse_size(m, plan, MANA_RC_RQ, "too small for max_recv_wr");
	return true;
}

/* Without a MAC, a GSI QP is known to the driver by the receive id 1. */
static bool has_fixed_number(const struct qp *qp)
{
	return qp->type == QP_GSI && !qp->has_mac;
}

static u32 create(struct model *m, struct command *cmd, const struct plan *plan)
{
	struct mana_cmd_create_qp_resp *resp = (void *)cmd->resp;
	bool fixed = has_fixed_number(&plan->qp);
	u32 sq_base, rq_base;
	struct qp *qp;

	if (object_count(m, OBJECT_QP) >= m->rnic->opt.max_qp ||
	    (fixed && wq_find(m, false, GSI_QPN)))
		return STATUS_NO_RESOURCES;
	rq_base = fixed ? GSI_QPN : wq_ids_alloc(m, false, 0);
	if (!rq_base)
		return STATUS_NO_RESOURCES;
	sq_base = wq_ids_alloc(m, true, m->rnic->opt.same_qp_ids ? 0 : rq_base);
	if (!sq_base) {
		if (!fixed)
			wq_ids_free(m, false, rq_base);
		return STATUS_NO_RESOURCES;
	}

	qp = g_memdup2(&plan->qp, sizeof(*qp));
	qp->number = rq_base;
	for (u32 i = 0; i < plan->ring_count; i++) {
		enum mana_rc_ring ring = plan->order[i];
		bool is_sq = ring < MANA_RC_READ_RQ;
		u32 id = (is_sq ? sq_base : rq_base) + ring_subtypes[ring];

		if (!plan->regions[ring])
			continue;
		wq_open(m, qp_wq(qp, ring),
			ring == MANA_RC_READ_RQ ? &qp_read_ring_ops : &qp_ring_ops, is_sq, id,
			plan->regions[ring], le32_to_cpu(plan->limits->doorbell));
		qp->ring[ring].qp = qp;
		resp->ids[i] = cpu_to_le32(id);
	}
	qp_reset(qp);
	qp->state = plan->qp.state;

	qp->adapter->users++;
	qp->pd->users++;
	qp->send_cq->users++;
	qp->recv_cq->users++;
	if (qp->type == QP_GSI)
		qp->adapter->gsi_qps = g_list_prepend(qp->adapter->gsi_qps, qp);
	if (qp->type == QP_RC)
		m->rnic->count.rc_qps_created++;
	g_hash_table_insert(m->rnic->qps, GUINT_TO_POINTER(qp->number), qp);
	qp->handle = object_add(m, OBJECT_QP, qp);
	resp->handle = cpu_to_le64(qp->handle);
	return STATUS_OK;
}

static u32 check_rc_flags(struct model *m, const struct mana_cmd_create_rc_req *req)
{
	u64 flags = le64_to_cpu(req->flags);
	u32 units = req->slot_units;

	if (flags & ~(MANA_RC_NO_MMQ | MANA_RC_FIXED_WQE | MANA_RC_MSN_IN_WQE))
		return command_refuse(m, "qp-flags", "flags %#" PRIx64 " are unknown", flags);
	if (flags & MANA_RC_MSN_IN_WQE && !m->rnic->opt.msn_in_wqe)
		return command_refuse(m, "feature-off", "message numbers in WQEs are not offered");
	if (flags & MANA_RC_NO_MMQ && req->regions[MANA_RC_MMQ])
		return command_refuse(m, "qp-flags", "a QP without an MMQ has a region for one");
	if (flags & MANA_RC_FIXED_WQE ? units < 2 || units > 16 || !is_power_of_2(units) : units)
		return command_refuse(m, "qp-flags", "flags %#" PRIx64 " with slots of %u units",
				      flags, units);
	return STATUS_OK;
}

u32 qp_create_rc(struct model *m, struct command *cmd)
{
	static const enum mana_rc_ring order[] = {
		MANA_RC_SQ, MANA_RC_RESP_SQ, MANA_RC_MMQ, MANA_RC_READ_RQ, MANA_RC_RQ,
	};
	const struct mana_cmd_create_rc_req *req = (const void *)cmd->req;
	u64 flags = le64_to_cpu(req->flags);
	struct plan plan = {
		.qp.type = QP_RC,
		.qp.slot = req->slot_units * MANA_WQE_UNIT,
		.qp.msn_in_wqe = flags & MANA_RC_MSN_IN_WQE,
		.limits = &req->limits,
		.order = order,
		.ring_count = ARRAY_SIZE(order),
	};

	if (check_rc_flags(m, req) || !plan_owners(m, &plan, &req->owners))
		return STATUS_INVALID;
	for (int ring = 0; ring < MANA_RC_RINGS; ring++) {
		if (ring == MANA_RC_MMQ && flags & MANA_RC_NO_MMQ)
			continue;
		if (!plan_ring(m, &plan, ring, le64_to_cpu(req->regions[ring])))
			return STATUS_INVALID;
	}
	return plan_counts(m, &plan) ? create(m, cmd, &plan) : STATUS_INVALID;
}

static bool plan_rings(struct model *m, struct plan *plan, const __le64 *regions)
{
	for (u32 i = 0; i < plan->ring_count; i++)
		if (!plan_ring(m, plan, plan->order[i], le64_to_cpu(regions[i])))
			return false;
	return true;
}

u32 qp_create_uc(struct model *m, struct command *cmd)
{
	static const enum mana_rc_ring order[] = { MANA_RC_SQ, MANA_RC_RQ, MANA_RC_MMQ };
	const struct mana_cmd_create_uc_req *req = (const void *)cmd->req;
	struct plan plan = {
		.qp.type = QP_UC,
		.limits = &req->limits,
		.order = order,
		.ring_count = ARRAY_SIZE(order),
	};

	if (req->flags)
		return command_refuse(m, "qp-flags", "a UC QP takes no flags");
	if (!plan_owners(m, &plan, &req->owners) || !plan_rings(m, &plan, req->regions))
		return STATUS_INVALID;
	return create(m, cmd, &plan);
}

static u32 plan_port(struct model *m, struct command *cmd, struct qp *qp)
{
	const struct mana_cmd_create_ud_req *req = (const void *)cmd->req;
	GList *link = qp->type == QP_GSI ? qp->adapter->gsi_qps : NULL;
	u32 flags = le16_to_cpu(req->flags);

	if (cmd->req_version < 2) {
		if (get_le64(cmd->req + MANA_CMD_CREATE_UD_V1_SIZE))
			return command_refuse(m, "qp-flags", "version 1 has no MAC and no flags");
	} else {
		if (!m->rnic->opt.multi_gsi)
			return command_refuse(m, "feature-off", "only one GSI QP is offered");
		if (qp->type != QP_GSI || flags & ~MANA_UD_CREATE_IN_INIT)
			return command_refuse(m, "qp-flags", "version 2 with type %u, flags %#x",
					      le32_to_cpu(req->type), flags);
		copy_reversed(qp->mac, req->mac, MAC_LEN);
		if (!adapter_has_mac(qp->adapter, qp->mac))
			return command_refuse(m, "gsi-port", "the MAC was never added");
		qp->has_mac = true;
		if (flags & MANA_UD_CREATE_IN_INIT)
			qp->state = QP_INIT;
	}
	for (; link; link = link->next)
		if (!memcmp(datagram_mac(link->data), datagram_mac(qp), MAC_LEN))
			return command_refuse(m, "gsi-port", "the port has a GSI QP already");
	return STATUS_OK;
}

u32 qp_create_ud(struct model *m, struct command *cmd)
{
	static const enum mana_rc_ring order[] = { MANA_RC_SQ, MANA_RC_RQ };
	const struct mana_cmd_create_ud_req *req = (const void *)cmd->req;
	u32 type = le32_to_cpu(req->type);
	struct plan plan = {
		.qp.type = type == MANA_UD_TYPE_GSI ? QP_GSI : QP_UD,
		.limits = &req->limits,
		.order = order,
		.ring_count = ARRAY_SIZE(order),
	};

	if (type != MANA_UD_TYPE_GSI && type != MANA_UD_TYPE_UD)
		return command_refuse(m, "qp-flags", "type %u is neither GSI nor UD", type);
	if (!plan_owners(m, &plan, &req->owners) || plan_port(m, cmd, &plan.qp) ||
	    !plan_rings(m, &plan, req->regions))
		return STATUS_INVALID;
	return create(m, cmd, &plan);
}

struct qp *qp_get(struct model *m, u64 adapter, u64 handle)
{
	struct qp *qp = object_get(m, OBJECT_QP, handle);

	if (qp && qp->adapter->handle != adapter) {
		command_refuse(m, "wrong-adapter", "QP %u is another adapter's", qp->number);
		return NULL;
	}
	return qp;
}

void qp_free(struct model *m, struct qp *qp)
{
	u32 sq_base = qp_wq(qp, MANA_RC_SQ)->id;

	qp_reset(qp);
	if (qp->busy_link.data)
		g_queue_unlink(&m->rnic->busy, &qp->busy_link);
	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		wq_close(m, qp_wq(qp, ring));
	wq_ids_free(m, true, sq_base);
	if (!has_fixed_number(qp))
		wq_ids_free(m, false, qp->number);

	g_hash_table_remove(m->rnic->qps, GUINT_TO_POINTER(qp->number));
	object_remove(m, OBJECT_QP, qp->handle);
	qp->adapter->gsi_qps = g_list_remove(qp->adapter->gsi_qps, qp);
	qp->adapter->users--;
	qp->pd->users--;
	qp->send_cq->users--;
	qp->recv_cq->users--;
	g_free(qp);
}

u32 qp_destroy(struct model *m, struct command *cmd)
{
	const struct mana_cmd_object_req *req = (const void *)cmd->req;
	struct qp *qp = qp_get(m, le64_to_cpu(req->adapter), le64_to_cpu(req->handle));

	if (!qp)
		return STATUS_INVALID;
	if (cmd->code != (qp_is_datagram(qp) ? MANA_CMD_DESTROY_UD_QP : MANA_CMD_DESTROY_QP))
		return command_refuse(m, "qp-type", "QP %u is of the other kind", qp->number);
	reply_release(m, qp);
	qp_free(m, qp);
	return STATUS_OK;
}
