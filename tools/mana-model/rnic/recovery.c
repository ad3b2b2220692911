// SPDX-License-Identifier: GPL-2.0
/* What an RC requester makes of ACKs, NAKs, READ responses and silence. */
#include "rnic/qp.h"

#define TIMEOUT_UNIT_NS	4096ULL
/* More would be dropped as on a congested link, and asked for again. */
#define HELD_MAX	4096

struct held_response {
	struct roce_packet pkt;
	u8 payload[];
};

void recovery_start_timer(struct model *m, struct qp *qp)
{
	u64 floor = m->rnic->opt.ack_floor_ms * NSEC_PER_MSEC;
	struct requester *req = &qp->req;

	/* Packets that ask for no ACK are owed none. */
	if (qp->attr.timeout &&
	    req->acked < (m->rnic->opt.ack_request == ACK_FOR_SIGNALED ? req->asked : req->sent))
		req->timeout_at = m->now + MAX(TIMEOUT_UNIT_NS << qp->attr.timeout, floor);
	else
		req->timeout_at = TIME_NEVER;
}

static void go_back(struct qp *qp)
{
	struct requester *req = &qp->req;

	req->cursor = req->messages.head;
	req->next = req->acked + 1;
	req->went_back = true;
	req->asked = req->acked;
	/* The next packet starts it again, so that waiting for the link costs no retry. */
	req->timeout_at = TIME_NEVER;
}

/* One loss shows in every response behind it. Only the first is news. */
static void note_gap(struct qp *qp, u64 *counter)
{
	if (qp->req.went_back)
		return;
	(*counter)++;
	go_back(qp);
}

static void progress(struct model *m, struct qp *qp, u64 psn)
{
	struct requester *req = &qp->req;

	if (psn <= req->acked)
		return;
	requester_retire(qp, psn);
	req->timeouts = 0;
	req->rnr_naks = 0;
	req->rnr_until = 0;
	req->went_back = false;
	recovery_start_timer(m, qp);
	arm_note_progress(m, qp);
}

/* Only its data acknowledges a READ. Returns false if one stands in the way of @psn. */
static bool acknowledge(struct model *m, struct qp *qp, u64 psn)
{
	u64 reach = psn;
	GList *link;

	for (link = qp->req.messages.head; link; link = link->next) {
		const struct message *msg = link->data;

		if (msg->first > psn)
			break;
		if (msg->opcode == MANA_OP_READ) {
			reach = msg->first - 1;
			break;
		}
	}
	progress(m, qp, reach);
	return qp->req.acked >= psn;
}

static u32 land(struct model *m, struct qp *qp, const struct message *msg, u64 psn,
		const struct roce_packet *pkt)
{
	u32 offset = (psn - msg->first) * qp->attr.mtu;
	bool ends = pkt->traits & ROCE_ENDS, last = psn == msg->last;
	struct wqe wqe;

	/* A repeated READ may resume with a first packet or with a middle one. */
	if (pkt->len != MIN(qp->attr.mtu, msg->length - offset) || ends != last)
		return MANA_ERR_RX_READ_LENGTH;
	return wqe_fetch_again(m, qp, MANA_RC_READ_RQ, &msg->landing, &wqe) ?:
	       scatter_error(sgl_write(m, qp->pd, wqe.sge, wqe.sge_count, offset, pkt->payload,
				       pkt->len));
}

static void receive_read_data(struct model *m, struct qp *qp, u64 psn,
			      const struct roce_packet *pkt)
{
	const struct message *msg;
	u32 error;

	if (!acknowledge(m, qp, psn - 1)) {
		note_gap(qp, &m->rnic->count.requester_readresp_psn_mismatch);
		return;
	}
	msg = g_queue_peek_head(&qp->req.messages);
	if (msg->opcode != MANA_OP_READ) {
		m->rnic->count.rx_dropped++;
		return;
	}
	error = land(m, qp, msg, psn, pkt);
	if (error) {
		qp_fail(m, qp, MANA_RC_READ_RQ, error);
		return;
	}
	m->rnic->count.rx_read_bytes += pkt->len;
	progress(m, qp, psn);
}

static void receive_rnr_nak(struct model *m, struct qp *qp, u8 syndrome)
{
	struct requester *req = &qp->req;

	if (req->rnr_until > m->now)
		return;
	m->rnic->count.requester_rnr_nak++;
	if (qp->attr.rnr_retry != RNR_RETRY_FOR_EVER && req->rnr_naks++ >= qp->attr.rnr_retry) {
		qp_fail(m, qp, MANA_RC_READ_RQ, MANA_ERR_RNR_RETRIES);
		return;
	}
	/* The peer is alive, whatever was lost before. */
	req->timeouts = 0;
	req->rnr_until = m->now + MAX(roce_rnr_delay_ns(syndrome),
				      m->rnic->opt.rnr_floor_us * NSEC_PER_USEC);
	go_back(qp);
	arm_note_nak(m, qp, syndrome, req->next);
}

/* The NAK's own PSN and the oldest unfinished one differ if a READ still lacks its data. */
static void receive_fatal_nak(struct model *m, struct qp *qp, u64 psn, u8 syndrome)
{
	u32 code = MANA_ERR_NAK_INVALID_REQUEST + syndrome - ROCE_SYN_INVALID;
	struct error_cqe cause = failure_at_head(qp, MANA_RC_READ_RQ, code);

	if (m->rnic->opt.nak_names == NAK_NAMES_OWN && !qp_has_user_rules(m, qp))
		cause.seq = psn;
	qp_fail_as(m, qp, cause, m->rnic->opt.error_report);
}

static void receive_nak(struct model *m, struct qp *qp, u64 psn, u8 syndrome)
{
	struct rnic_counters *count = &m->rnic->count;
	bool in_order = acknowledge(m, qp, psn - 1);

	if (syndrome > ROCE_SYN_SEQUENCE) {
		receive_fatal_nak(m, qp, psn, syndrome);
	} else if (!in_order) {
		note_gap(qp, &count->requester_implicit_nak);
	} else if (syndrome == ROCE_SYN_SEQUENCE) {
		note_gap(qp, &count->requester_oos_nak);
		arm_note_nak(m, qp, syndrome, psn);
	} else {
		receive_rnr_nak(m, qp, syndrome);
	}
}

static void receive(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	u64 psn = psn_extend(pkt->psn, qp->req.acked);
	u8 kind = pkt->syndrome & ROCE_SYN_KIND;

	if (psn <= qp->req.acked || psn > qp->req.sent)
		return;
	if (pkt->traits & ROCE_IS_READ_DATA) {
		receive_read_data(m, qp, psn, pkt);
	} else if (kind == ROCE_SYN_KIND_ACK) {
		if (!acknowledge(m, qp, psn))
			note_gap(qp, &m->rnic->count.requester_implicit_nak);
	} else if (kind == ROCE_SYN_KIND_RNR ||
		   (kind == ROCE_SYN_KIND_NAK && pkt->syndrome <= ROCE_SYN_OPERATION)) {
		receive_nak(m, qp, psn, pkt->syndrome);
	} else {
		m->rnic->count.rx_dropped++;
	}
}

void recovery_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	GQueue *queue = &qp->req.held;
	struct held_response *held;

	if (!qp->ring[MANA_RC_READ_RQ].stalled && !queue->length) {
		receive(m, qp, pkt);
		return;
	}
	if (queue->length == HELD_MAX) {
		m->rnic->count.rx_dropped++;
		return;
	}
	held = g_malloc(sizeof(*held) + pkt->len);
	held->pkt = *pkt;
	held->pkt.ip_header = NULL;
	held->pkt.payload = memcpy(held->payload, pkt->payload, pkt->len);
	g_queue_push_tail(queue, held);
}

u64 recovery_run(struct model *m, struct qp *qp)
{
	struct requester *req = &qp->req;

	if (qp->ring[MANA_RC_READ_RQ].stalled)
		return TIME_NEVER;
	while (qp->state == QP_RTS && req->held.length) {
		struct held_response *held = g_queue_pop_head(&req->held);

		receive(m, qp, &held->pkt);
		g_free(held);
	}
	if (qp->state != QP_RTS)
		return TIME_NEVER;

	if (req->timeout_at <= m->now) {
		m->rnic->count.requester_timeout++;
		go_back(qp);
		if (req->timeouts++ >= qp->attr.retry_count)
			qp_fail(m, qp, MANA_RC_READ_RQ, MANA_ERR_RETRIES);
	}
	return req->timeout_at;
}
