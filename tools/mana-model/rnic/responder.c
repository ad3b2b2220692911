// SPDX-License-Identifier: GPL-2.0
/* Executes the requests that arrive for an RC or UC QP. */
#include "rnic/qp.h"

/* Not an error code: those end at 0x3ff. */
#define NOT_READY	0x400

static u32 take_receive(struct model *m, struct qp *qp)
{
	const struct wq *rq = qp_wq(qp, MANA_RC_RQ);

	if (rq->head == rq->tail || qp->ring[MANA_RC_RQ].stalled)
		return NOT_READY;
	return wqe_fetch(m, qp, MANA_RC_RQ, rq->head, &qp->resp.receive);
}

static bool allows(struct model *m, const struct qp *qp, u32 access)
{
	return !m->rnic->opt.qp_access || qp->attr.access & access;
}

static u32 execute_send(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	struct responder *resp = &qp->resp;
	const struct wqe *wqe = &resp->receive;
	u64 end = (u64)resp->offset + pkt->len;
	u32 error = pkt->traits & ROCE_STARTS ? take_receive(m, qp) : 0;

	if (error)
		return error;
	if (end > sgl_length(wqe->sge, wqe->sge_count) || end > INT32_MAX)
		return MANA_ERR_RX_TOO_LONG;
	error = scatter_error(sgl_write(m, qp->pd, wqe->sge, wqe->sge_count, resp->offset,
					pkt->payload, pkt->len));
	if (error || !(pkt->traits & ROCE_ENDS))
		return error;

	if (pkt->traits & ROCE_HAS_INV) {
		if (key_invalidate(m, qp->pd, pkt->imm))
			return MANA_ERR_RX_RKEY;
		m->rnic->count.remote_inv++;
	}
	m->rnic->count.rx_send_requests++;
	m->rnic->count.rx_send_bytes += end;
	cqe_receive(m, qp, pkt, end);
	qp_wq(qp, MANA_RC_RQ)->head += wqe->size;
	return 0;
}

static u32 start_write(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	struct responder *resp = &qp->resp;

	if (!allows(m, qp, QP_ACCESS_REMOTE_WRITE))
		return MANA_ERR_RX_INVALID_REQUEST;
	resp->addr = pkt->addr;
	resp->rkey = pkt->rkey;
	resp->length = pkt->dma_len;
	return remote_error(key_check(m, qp->pd, pkt->rkey, pkt->addr, pkt->dma_len,
				      ACCESS_REMOTE_WRITE));
}

static u32 execute_write(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	u32 error = pkt->traits & ROCE_STARTS ? start_write(m, qp, pkt) : 0;
	struct responder *resp = &qp->resp;
	u32 left = resp->length - resp->offset;

	if (error)
		return error;
	if (pkt->traits & ROCE_ENDS ? pkt->len != left : pkt->len >= left)
		return MANA_ERR_RX_PACKET_LENGTH;
	if (pkt->traits & ROCE_HAS_IMM)
		error = take_receive(m, qp);
	error = error ?: remote_error(key_write(m, qp->pd, resp->rkey, resp->addr + resp->offset,
						pkt->payload, pkt->len, ACCESS_REMOTE_WRITE));
	if (error || !(pkt->traits & ROCE_ENDS))
		return error;

	m->rnic->count.rx_write_requests++;
	m->rnic->count.rx_write_bytes += resp->length;
	if (pkt->traits & ROCE_HAS_IMM) {
		cqe_receive(m, qp, pkt, resp->length);
		qp_wq(qp, MANA_RC_RQ)->head += resp->receive.size;
	}
	return 0;
}

static bool has_legal_length(const struct qp *qp, const struct roce_packet *pkt)
{
	if (pkt->traits & ROCE_IS_READ)
		return !pkt->len;
	if (!(pkt->traits & ROCE_ENDS))
		return pkt->len == qp->attr.mtu;
	return pkt->len <= qp->attr.mtu && (pkt->len || pkt->traits & ROCE_STARTS);
}

/* Runs the packet that has the expected PSN. One that is not ready changes nothing. */
static u32 execute(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	unsigned int kind = pkt->traits & (ROCE_IS_SEND | ROCE_IS_WRITE | ROCE_IS_READ);
	struct responder *resp = &qp->resp;
	u32 error, packets = 1;

	if (!kind || resp->kind != (pkt->traits & ROCE_STARTS ? 0 : kind))
		return MANA_ERR_RX_INVALID_REQUEST;
	if (!has_legal_length(qp, pkt))
		return MANA_ERR_RX_PACKET_LENGTH;
	if (pkt->traits & ROCE_STARTS)
		resp->offset = 0;

	if (kind == ROCE_IS_SEND) {
		error = execute_send(m, qp, pkt);
	} else if (kind == ROCE_IS_WRITE) {
		error = execute_write(m, qp, pkt);
	} else {
		error = allows(m, qp, QP_ACCESS_REMOTE_READ) ? reply_accept_read(m, qp, pkt) :
							       MANA_ERR_RX_INVALID_REQUEST;
		packets = roce_packet_count(pkt->dma_len, qp->attr.mtu);
	}
	if (error)
		return error;

	resp->psn = psn_add(resp->psn, packets);
	resp->offset += pkt->len;
	resp->kind = pkt->traits & ROCE_ENDS ? 0 : kind;
	if (pkt->traits & ROCE_ENDS)
		resp->msn = psn_add(resp->msn, 1);
	return 0;
}

static void receive_duplicate(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	m->rnic->count.responder_dup_request++;
	m->rnic->count.dup_rx_requests++;
	if (pkt->traits & ROCE_IS_READ)
		reply_repeat_read(m, qp, pkt);
	else if (pkt->ack_request && !qp->resp.reply_due)
		reply_acknowledge(m, qp, ROCE_SYN_ACK, psn_add(qp->resp.psn, -1));
}

static void receive_reliable(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	struct responder *resp = &qp->resp;
	s32 ahead = psn_diff(pkt->psn, resp->psn);
	u32 error;

	if (resp->fault)
		return;
	if (ahead < 0) {
		receive_duplicate(m, qp, pkt);
		return;
	}
	if (ahead > 0) {
		if (!resp->nak_sent) {
			m->rnic->count.responder_oos++;
			resp->nak_sent = true;
			reply_acknowledge(m, qp, ROCE_SYN_SEQUENCE, resp->psn);
		}
		return;
	}

	/* A NAK that has not left yet asks for this very packet. */
	if (resp->nak_sent && resp->reply_syndrome != ROCE_SYN_ACK)
		resp->reply_due = false;
	error = execute(m, qp, pkt);
	resp->nak_sent = error;
	if (error == NOT_READY) {
		m->rnic->count.responder_rnr_nak++;
		reply_acknowledge(m, qp, ROCE_SYN_KIND_RNR | qp->attr.min_rnr_timer, pkt->psn);
	} else if (error) {
		reply_refuse(m, qp, error, pkt->psn);
	} else if (pkt->ack_request && pkt->traits & ROCE_IS_SEND && pkt->traits & ROCE_ENDS) {
		reply_acknowledge_send(m, qp, pkt->psn);
	} else if (pkt->ack_request && !(pkt->traits & ROCE_IS_READ)) {
		reply_acknowledge(m, qp, ROCE_SYN_ACK, pkt->psn);
	}
}

/* UC loses a message without a word, unless the fault is in the QP's own receive WQE. */
static void receive_unreliable(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	struct responder *resp = &qp->resp;
	u32 error = NOT_READY;

	if (pkt->traits & ROCE_STARTS) {
		resp->kind = 0;
		resp->psn = pkt->psn;
	}
	if (pkt->psn == resp->psn)
		error = execute(m, qp, pkt);
	if (error >= MANA_ERR_RX_TOO_LONG && error != NOT_READY) {
		qp_fail(m, qp, MANA_RC_RQ, error);
	} else if (error) {
		resp->kind = 0;
		m->rnic->count.rx_dropped++;
	}
}

void responder_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	if (qp->type == QP_RC)
		receive_reliable(m, qp, pkt);
	else
		receive_unreliable(m, qp, pkt);
}
