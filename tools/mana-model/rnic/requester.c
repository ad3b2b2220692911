// SPDX-License-Identifier: GPL-2.0
/* Turns the messages of an RC or UC QP into packets, the first time and again. */
#include "rnic/qp.h"

#define TRAILER_POSITION_MASK	GENMASK(26, 0)
/* So far from any PSN in use that it belongs to no request. */
#define FAR_AHEAD		0x400000

void requester_start(struct qp *qp, u32 psn)
{
	struct requester *req = &qp->req;

	/* One lap in, so that the PSN before the first is not negative. */
	req->next = ROCE_PSN_MASK + 1ULL + psn;
	req->scan_psn = req->next;
	req->acked = req->next - 1;
	req->sent = req->acked;
	qp->arm.reported = req->acked;
	qp->arm.signaled = req->acked;
}

/* Everything up to @psn is done, so the rings need not keep it. */
void requester_retire(struct qp *qp, u64 psn)
{
	struct requester *req = &qp->req;
	struct message *msg;

	req->acked = psn;
	req->next = MAX(req->next, psn + 1);
	while ((msg = g_queue_peek_head(&req->messages)) && msg->last <= psn) {
		if (req->cursor == req->messages.head)
			req->cursor = req->cursor->next;
		qp_wq(qp, MANA_RC_SQ)->head += msg->wqe.size;
		if (msg->opcode == MANA_OP_READ) {
			qp_wq(qp, MANA_RC_READ_RQ)->head += msg->landing.size;
			req->reads--;
		}
		qp->arm.signaled_done |= msg->signaled;
		if (msg->signaled)
			qp->arm.signaled = msg->last;
		g_free(g_queue_pop_head(&req->messages));
	}
}

/* The adapter finds a WQE again by walking the span that the trailer gives. */
static u32 check_trailer(struct model *m, struct qp *qp, const struct message *msg)
{
	u32 at = msg->wqe.position / MANA_WQE_UNIT, left, right, span;
	const struct wq *sq = qp_wq(qp, MANA_RC_SQ);
	struct mana_rollback_trailer trailer;

	if (!region_read(m, sq->region, sq->size, &trailer, sizeof(trailer)))
		return MANA_ERR_TX_WQE_PCIE;
	m->rnic->count.trailer_checks++;
	if (le32_to_cpu(trailer.signature) != MANA_ROLLBACK_SIGNATURE ||
	    le32_to_cpu(trailer.size) != sizeof(trailer))
		return qp_violation(m, qp, MANA_ERR_TX_CORRUPT_WQE, "rollback-trailer",
				    "the trailer's signature or size is wrong");
	left = le32_to_cpu(trailer.left);
	right = le32_to_cpu(trailer.right);
	span = (right - left) & TRAILER_POSITION_MASK;
	if (span > sq->size / MANA_WQE_UNIT || ((at - left) & TRAILER_POSITION_MASK) > span)
		return qp_violation(m, qp, MANA_ERR_TX_CORRUPT_WQE, "rollback-trailer",
				    "the WQE at unit %u is resent, but the trailer says %u to %u",
				    at, left, right);
	return 0;
}

static bool may_start(struct model *m, const struct qp *qp, const struct message *msg)
{
	/* Only the extended format asks the adapter to count READs. */
	u32 depth = msg->extended ? qp->attr.max_outbound_reads :
				    MAX(qp->attr.max_outbound_reads, 1);

	if (msg->waits_for_mmq && psn_diff(qp->mmq.next_fsn, msg->fence_fsn) < 0)
		return false;
	if (msg->waits_for_reads && qp->req.reads)
		return false;
	return msg->opcode != MANA_OP_READ || qp->req.reads < depth;
}

static void start(struct model *m, struct qp *qp, struct message *msg)
{
	struct rnic_counters *count = &m->rnic->count;

	msg->started = true;
	count->local_fences += msg->waits_for_mmq;
	count->read_fences += msg->waits_for_reads;
	if (msg->opcode == MANA_OP_READ) {
		qp->req.reads++;
		count->tx_read_requests++;
	} else if (msg->opcode >= MANA_OP_WRITE) {
		count->tx_write_requests++;
	} else {
		count->tx_send_requests++;
	}
}

static u32 load(struct model *m, struct qp *qp, struct message *msg, struct wqe *wqe)
{
	u32 error = 0;

	if (!adapter_has_ip(qp->adapter, qp->attr.path.src_ip))
		return MANA_ERR_TX_SOURCE_GID;
	if (qp->has_trailer && qp->req.next <= qp->req.sent)
		error = check_trailer(m, qp, msg);
	error = error ?: wqe_fetch_again(m, qp, MANA_RC_SQ, &msg->wqe, wqe);
	if (error || msg->started)
		return error;

	/* No part of a message leaves unless all of it can. */
	error = gather_error(sgl_check(m, qp->pd, wqe->sge, wqe->sge_count, ACCESS_LOCAL_READ));
	if (!error)
		start(m, qp, msg);
	return error;
}

static unsigned int packet_traits(const struct message *msg, u64 psn)
{
	unsigned int traits = msg->opcode >= MANA_OP_WRITE ? ROCE_IS_WRITE : ROCE_IS_SEND;

	if (msg->opcode == MANA_OP_READ)
		return ROCE_IS_READ | ROCE_STARTS | ROCE_ENDS;
	if (psn == msg->first)
		traits |= ROCE_STARTS;
	if (psn != msg->last)
		return traits;
	if (msg->opcode == MANA_OP_SEND_IMM || msg->opcode == MANA_OP_WRITE_IMM)
		traits |= ROCE_HAS_IMM;
	else if (msg->opcode == MANA_OP_SEND_INV)
		traits |= ROCE_HAS_INV;
	return traits | ROCE_ENDS;
}

/* Any full window holds a request for an ACK, or it would never open again. */
static bool asks_for_ack(struct model *m, struct qp *qp, const struct message *msg, bool ends)
{
	const struct rnic_settings *opt = &m->rnic->opt;
	struct requester *req = &qp->req;

	if (opt->ack_request == ACK_FOR_MESSAGE)
		return ends || !((req->next - msg->first + 1) % MIN(opt->ack_every, opt->window));

	if (++req->unasked < MIN(32, opt->window) &&
	    !(ends && (msg->signaled || msg->opcode == MANA_OP_READ)))
		return false;
	req->unasked = 0;
	req->asked = msg->opcode == MANA_OP_READ ? msg->last : req->next;
	return true;
}

static u32 send_packet(struct model *m, struct qp *qp, const struct message *msg,
		       const struct wqe *wqe)
{
	const struct mana_long_wqe *send = (const void *)wqe->raw;
	struct requester *req = &qp->req;
	unsigned int traits = packet_traits(msg, req->next);
	u32 index = req->next - msg->first, offset = index * qp->attr.mtu;
	u8 payload[ROCE_MAX_MTU];
	struct roce_packet pkt = {
		.path = qp->attr.path,
		.opcode = roce_opcode(qp_transport(qp), traits),
		.dst_qpn = qp->attr.dest_qpn,
		.psn = req->next & ROCE_PSN_MASK,
		/* A READ that is repeated asks only for what is missing. */
		.addr = ((u64)le32_to_cpu(send->base.rdma.addr_hi) << 32 |
			 le32_to_cpu(send->base.rdma.addr_lo)) + offset,
		.rkey = le32_to_cpu(send->base.rdma.rkey),
		.dma_len = msg->length - offset,
		.imm = le32_to_cpu(msg->opcode == MANA_OP_WRITE_IMM ? send->extra : send->base.imm),
		.payload = payload,
	};
	u32 error;

	if (msg->opcode != MANA_OP_READ)
		pkt.len = MIN(qp->attr.mtu, msg->length - offset);
	error = gather_error(sgl_read(m, qp->pd, wqe->sge, wqe->sge_count, pkt.len ? offset : 0,
				      payload, pkt.len));
	if (error)
		return error;

	pkt.solicited = le32_to_cpu(send->base.op) & MANA_OOB_SOLICITED && traits & ROCE_ENDS &&
			traits & (ROCE_IS_SEND | ROCE_HAS_IMM);
	pkt.ack_request = qp->type == QP_RC && asks_for_ack(m, qp, msg, traits & ROCE_ENDS);
	rnic_transmit(m, &pkt);

	m->rnic->count.retransmitted_packets += req->next <= req->sent;
	req->next = msg->opcode == MANA_OP_READ ? msg->last + 1 : req->next + 1;
	req->sent = MAX(req->sent, req->next - 1);
	return 0;
}

static bool has_room(struct model *m, const struct qp *qp)
{
	return net_can_send(m) &&
	       (qp->type == QP_UC || qp->req.next - qp->req.acked <= m->rnic->opt.window);
}

/* Sends up to @budget packets of the message at the cursor, and returns how many. */
static u32 send_message(struct model *m, struct qp *qp, struct message *msg, u32 budget)
{
	struct requester *req = &qp->req;
	struct wqe wqe;
	u32 count = 0;

	msg->fault = load(m, qp, msg, &wqe);
	while (!msg->fault && count < budget && req->next <= msg->last && has_room(m, qp)) {
		msg->fault = send_packet(m, qp, msg, &wqe);
		count += !msg->fault;
	}
	if (req->next > msg->last)
		req->cursor = req->cursor->next;

	if (qp->type == QP_RC) {
		if (count && req->timeout_at == TIME_NEVER)
			recovery_start_timer(m, qp);
	} else {
		if (req->next > msg->last && msg->signaled)
			cqe_send(m, qp, msg->wqe.position, 0);
		requester_retire(qp, req->sent);
	}
	return count;
}

static void report_fault(struct model *m, struct qp *qp, const struct message *msg)
{
	const struct rnic_settings *opt = &m->rnic->opt;
	struct error_cqe cause = {
		.ring = msg->fault < MANA_ERR_TX_CORRUPT_WQE ? MANA_RC_READ_RQ : MANA_RC_SQ,
		.code = msg->fault,
		.seq = MAX(msg->first, qp->req.acked + 1),
	};
	bool strict = !qp_has_user_rules(m, qp);

	if (qp->req.cursor != qp->req.messages.head &&
	    (!strict || opt->local_fault == LOCAL_FAULT_WAITS))
		return;
	if (strict && opt->error_psn == ERROR_PSN_LAST)
		cause.seq = msg->last;
	else if (strict && opt->error_psn == ERROR_PSN_OUTSIDE)
		cause.seq = qp->req.scan_psn + FAR_AHEAD;
	qp_fail_as(m, qp, cause, opt->error_report);
}

u64 requester_run(struct model *m, struct qp *qp)
{
	struct requester *req = &qp->req;
	u32 done = 0;

	if (qp->ring[MANA_RC_SQ].stalled)
		return TIME_NEVER;
	while (qp->state == QP_RTS && req->cursor && done < ENGINE_BURST) {
		struct message *msg = req->cursor->data;
		u64 ready_at = MAX(req->rnr_until, msg->not_before);

		if (msg->fault) {
			report_fault(m, qp, msg);
			break;
		}
		if (ready_at > m->now)
			return done ? m->now : ready_at;
		if (!has_room(m, qp) || (!msg->started && !may_start(m, qp, msg)))
			break;
		done += send_message(m, qp, msg, ENGINE_BURST - done);
	}
	/* Progress may have started a timer or brought a fence to the MMQ's notice. */
	return done ? m->now : TIME_NEVER;
}
