// SPDX-License-Identifier: GPL-2.0
/* The command that changes a QP's state and attributes. */
#include "rnic/qp.h"

/* The verbs attribute mask. Bits with no field in the command are ignored. */
#define ATTR_STATE		BIT(0)
#define ATTR_ACCESS		BIT(3)
#define ATTR_QKEY		BIT(6)
#define ATTR_PATH		BIT(7)
#define ATTR_MTU		BIT(8)
#define ATTR_TIMEOUT		BIT(9)
#define ATTR_RETRY_COUNT	BIT(10)
#define ATTR_RNR_RETRY		BIT(11)
#define ATTR_RQ_PSN		BIT(12)
#define ATTR_OUTBOUND_READS	BIT(13)
#define ATTR_MIN_RNR_TIMER	BIT(15)
#define ATTR_SQ_PSN		BIT(16)
#define ATTR_INBOUND_READS	BIT(17)
#define ATTR_DEST_QPN		BIT(20)

#define ATTRS_OF_CONNECTION	(ATTR_MTU | ATTR_RQ_PSN | ATTR_DEST_QPN)
#define V1_TIMEOUT		14

const char *const qp_state_names[QP_ERR + 1] = {
	"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR",
};

void qp_reset(struct qp *qp)
{
	g_queue_clear_full(&qp->req.messages, g_free);
	g_queue_clear_full(&qp->req.held, g_free);
	g_queue_clear_full(&qp->mmq.requests, g_free);
	g_queue_clear_full(&qp->mmq.marks, g_free);
	g_queue_clear_full(&qp->resp.reads, g_free);

	qp->state = QP_RESET;
	qp->attr = (struct qp_attributes){};
	qp->req = (struct requester){ .scan_ssn = 1, .scan_rsn = 1, .timeout_at = TIME_NEVER };
	qp->arm = (struct psn_arm){};
	qp->mmq = (struct mmq){ .scan_fsn = 1, .next_fsn = 1, .cqe_at = TIME_NEVER };
	qp->resp = (struct responder){};
	qp->failure = (struct failure){ .report_at = TIME_NEVER };
	for (int ring = 0; ring < MANA_RC_RINGS; ring++) {
		struct wq *wq = qp_wq(qp, ring);

		wq->head = 0;
		wq->tail = 0;
		wq->stopped = false;
	}
}

static const char *transition_fault(const struct qp *qp, u32 to, u64 mask)
{
	bool connected = !qp_is_datagram(qp);
	enum qp_state from = qp->state;

	if (to == QP_RESET || to == QP_ERR)
		return NULL;
	if (!(to == QP_INIT && from <= QP_INIT) && !(to == QP_RTR && from == QP_INIT) &&
	    !(to == QP_RTS && (from == QP_RTR || from == QP_RTS)))
		return "no such transition";
	if (to == QP_RTR && connected && ~mask & (ATTRS_OF_CONNECTION | ATTR_PATH))
		return "the path, its MTU, the receive PSN and the peer's QP are all needed";
	if (to != QP_RTR && mask & ATTRS_OF_CONNECTION)
		return "the MTU, the receive PSN and the peer's QP are set only at RTR";
	if ((mask & ATTR_SQ_PSN) != (from == QP_RTR ? ATTR_SQ_PSN : 0))
		return "the send PSN is set from RTR to RTS, and only then";
	return NULL;
}

static bool decode_path(const struct mana_cmd_path *in, struct roce_path *path)
{
	copy_reversed(path->src_ip, in->src_ip, 16);
	copy_reversed(path->dst_ip, in->dest_ip, 16);
	copy_reversed(path->src_mac, in->src_mac, MAC_LEN);
	copy_reversed(path->dst_mac, in->dest_mac, MAC_LEN);
	path->ipv6 = in->src_family == MANA_ADDR_IPV6;
	path->hop_limit = in->hop_limit;
	path->traffic_class = in->dscp << 2;
	path->src_port = le16_to_cpu(in->udp_sport);
	path->flow_label = le32_to_cpu(in->flow_label);

	return in->src_family == (roce_is_mapped_ipv4(path->src_ip) ? MANA_ADDR_IPV4 :
								      MANA_ADDR_IPV6) &&
	       in->dest_family == in->src_family && in->dscp < 64 &&
	       le16_to_cpu(in->udp_dport) == ROCE_UDP_PORT;
}

/* These values come from the consumer or its peer, and a driver may just pass them on. */
static const char *decode_attributes(struct model *m, const struct mana_cmd_set_qp_req *req,
				     struct qp_attributes *attr)
{
	u64 mask = le64_to_cpu(req->mask);

	if (mask & ATTR_MTU) {
		u32 code = le32_to_cpu(req->path_mtu);

		if (code < 1 || code > 5)
			return "no such MTU";
		attr->mtu = 128 << code;
	}
	if (mask & ATTR_INBOUND_READS) {
		attr->max_inbound_reads = le32_to_cpu(req->max_dest_rd_atomic);
		if (attr->max_inbound_reads > m->rnic->opt.max_inbound_reads)
			return "too many inbound READs";
	}
	if (mask & ATTR_OUTBOUND_READS) {
		attr->max_outbound_reads = req->max_rd_atomic;
		if (attr->max_outbound_reads > m->rnic->opt.max_outbound_reads)
			return "too many outbound READs";
	}
	if (mask & ATTR_ACCESS)
		attr->access = le32_to_cpu(req->access);
	if (mask & ATTR_QKEY)
		attr->qkey = le32_to_cpu(req->qkey);
	if (mask & ATTR_DEST_QPN)
		attr->dest_qpn = le32_to_cpu(req->dest_qpn) & MANA_SEQ_MASK;
	if (mask & ATTR_TIMEOUT)
		attr->timeout = req->timeout & 31;
	if (mask & ATTR_RETRY_COUNT)
		attr->retry_count = MIN(le32_to_cpu(req->retry_cnt), 7);
	if (mask & ATTR_RNR_RETRY)
		attr->rnr_retry = MIN(le32_to_cpu(req->rnr_retry), RNR_RETRY_FOR_EVER);
	if (mask & ATTR_MIN_RNR_TIMER)
		attr->min_rnr_timer = le32_to_cpu(req->min_rnr_timer) & 31;
	return NULL;
}

/* The vendor's driver happens to repeat these two, so the firmware may depend on it. */
static void read_unmasked(const struct qp *qp, const struct mana_cmd_set_qp_req *req, u32 to,
			  struct qp_attributes *attr)
{
	if (qp->type == QP_RC && to == QP_RTR)
		attr->access = le32_to_cpu(req->access);
	if (qp->type == QP_GSI)
		attr->qkey = le32_to_cpu(req->qkey);
}

/* Version 1, from the driver of Linux 6.12, ends with the path. What holds instead is a guess. */
static void assume_attributes(struct model *m, struct qp_attributes *attr)
{
	attr->access = QP_ACCESS_REMOTE_WRITE | QP_ACCESS_REMOTE_READ;
	attr->timeout = V1_TIMEOUT;
	attr->max_outbound_reads = m->rnic->opt.max_outbound_reads;
}

static u32 refuse(struct model *m, const struct qp *qp, u32 to, const char *why, bool blame)
{
	const char *name = to <= QP_ERR ? qp_state_names[to] : "an unknown state";

	if (blame)
		return command_refuse(m, "qp-state", "QP %u from %s to %s: %s", qp->number,
				      qp_state_names[qp->state], name, why);
	model_log(m, "QP %u from %s to %s refused: %s", qp->number, qp_state_names[qp->state],
		  name, why);
	return STATUS_INVALID;
}

u32 qp_set_state(struct model *m, struct command *cmd)
{
	const struct mana_cmd_set_qp_req *req = (const void *)cmd->req;
	struct qp *qp = qp_get(m, le64_to_cpu(req->adapter), le64_to_cpu(req->handle));
	u64 mask = le64_to_cpu(req->mask);
	struct qp_attributes attr;
	const char *why;
	u32 to;

	if (!qp)
		return STATUS_INVALID;
	if (cmd->req_version > 1 && cmd->req_size < sizeof(*req))
		return command_refuse(m, "command-size", "%u bytes, not %zu", cmd->req_size,
				      sizeof(*req));
	to = mask & ATTR_STATE ? le32_to_cpu(req->state) : qp->state;
	why = transition_fault(qp, to, mask);
	/* The driver may not have heard yet that the device stopped the QP. */
	if (why)
		return refuse(m, qp, to, why, qp->kernel && !qp->failure.code);

	if (to == QP_RESET) {
		reply_release(m, qp);
		qp_reset(qp);
		return STATUS_OK;
	}
	if (to == QP_ERR) {
		qp_stop(m, qp);
		return STATUS_OK;
	}

	attr = qp->attr;
	if (mask & ATTR_PATH && !decode_path(&req->path, &attr.path))
		return command_refuse(m, "qp-path", "QP %u: bad family, DSCP or UDP port",
				      qp->number);
	why = decode_attributes(m, req, &attr);
	if (why)
		return refuse(m, qp, to, why, false);
	if (cmd->req_version == 1)
		assume_attributes(m, &attr);
	else if (qp->kernel && m->rnic->opt.qp_mask_ignored)
		read_unmasked(qp, req, to, &attr);

	qp->attr = attr;
	if (mask & ATTR_RQ_PSN)
		qp->resp.psn = le32_to_cpu(req->rq_psn) & ROCE_PSN_MASK;
	if (mask & ATTR_SQ_PSN) {
		requester_start(qp, le32_to_cpu(req->sq_psn) & ROCE_PSN_MASK);
		if (qp->type == QP_RC)
			m->rnic->count.rc_qps_connected++;
	}
	qp->state = to;
	return STATUS_OK;
}
