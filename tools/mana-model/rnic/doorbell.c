// SPDX-License-Identifier: GPL-2.0
/*
 * The doorbells of a QP. WQEs are checked here, when they are announced, because
 * the order of doorbells is part of the rules. The engines run them later.
 */
#include "rnic/qp.h"

static void check_receive_count(struct model *m, struct qp *qp, u8 count)
{
	const struct wq *rq = qp_wq(qp, MANA_RC_RQ);
	u32 position = qp->resp.counted, found = 0;
	struct wqe wqe;

	qp->resp.counted = rq->tail;
	for (; position != rq->tail; position += wqe.size, found++)
		if (wq_fetch(m, rq, position, &wqe) != WQE_OK)
			return;
	if (found != count)
		qp_violation(m, qp, 0, "receive-count", "a doorbell counts %u receives but adds %u",
			     count, found);
}

static void receive_doorbell(struct model *m, struct qp *qp, u8 count)
{
	if (!qp->kernel)
		return;
	if (qp->state == QP_RESET)
		qp_violation(m, qp, 0, "post-state", "a receive is posted in RESET");
	if (qp->type == QP_RC)
		check_receive_count(m, qp, count);
}

static void send_doorbell(struct model *m, struct qp *qp, enum mana_rc_ring ring)
{
	if (ring == MANA_RC_RESP_SQ) {
		qp_violation(m, qp, 0, "response-doorbell", "the responder's send ring is rung");
		qp_fail(m, qp, ring, MANA_ERR_TX_MISUSE);
	} else if (qp->state != QP_RTS) {
		/* libmana leaves this check to the device. */
		if (qp->kernel)
			qp_violation(m, qp, 0, "post-state", "a request is posted in %s",
				     qp_state_names[qp->state]);
		qp_fail(m, qp, ring, MANA_ERR_TX_QP_STATE);
	} else if (ring == MANA_RC_MMQ) {
		mmq_scan(m, qp);
	} else if (!qp_is_datagram(qp)) {
		send_queue_scan(m, qp);
	}
	qp_wake(m, qp);
}

static void ring_doorbell(struct model *m, struct wq *wq, u8 count)
{
	struct qp_ring *rung = container_of(wq, struct qp_ring, wq);
	struct rnic_counters *counters = &m->rnic->count;
	struct qp *qp = rung->qp;
	enum mana_rc_ring ring = rung - qp->ring;

	counters->doorbell_sq += ring == MANA_RC_SQ;
	counters->doorbell_mmq += ring == MANA_RC_MMQ;
	counters->doorbell_read_rq += ring == MANA_RC_READ_RQ;
	counters->doorbell_rq += ring == MANA_RC_RQ;

	if (qp->state == QP_ERR)
		failure_flush_user(m, qp);
	else if (wq->is_sq)
		send_doorbell(m, qp, ring);
	else if (ring == MANA_RC_RQ)
		receive_doorbell(m, qp, count);
}

static void psn_doorbell(struct model *m, struct wq *wq, u8 kind, u32 value)
{
	m->rnic->count.doorbell_arm++;
	arm_doorbell(m, container_of(wq, struct qp_ring, wq)->qp, kind, value);
}

const struct wq_ops qp_ring_ops = {
	.doorbell = ring_doorbell,
};

const struct wq_ops qp_read_ring_ops = {
	.doorbell = ring_doorbell,
	.client_doorbell = psn_doorbell,
};
