// SPDX-License-Identifier: GPL-2.0
/*
 * Error CQEs: finding the work request that failed, and those before it that must
 * have succeeded. One failure can write several CQEs; on each work queue the
 * first that has a real cause counts. flush.c makes the completions later.
 */

#include "datapath/poll.h"

static bool mana_error_is_nak(u32 code)
{
	return code >= MANA_ERR_NAK_INVALID_REQUEST && code <= MANA_ERR_RNR_RETRIES;
}

/* The request was transmitted, so the MMQ entries that it was fenced on have run. */
static bool mana_error_after_transmit(u32 code)
{
	switch (code) {
	case MANA_ERR_RETRIES:
	case MANA_ERR_RX_READ_LENGTH:
	case MANA_ERR_RX_SGE_KEY:
	case MANA_ERR_RX_SGE_RIGHTS:
	case MANA_ERR_RX_SGE_RANGE:
		return true;
	default:
		return mana_error_is_nak(code);
	}
}

/*
 * Give the error to the request at @index. If that is @limit, no request is
 * outstanding that could report it, so raise IB_EVENT_QP_FATAL instead.
 */
static void mana_kwq_assign_error(struct mana_kwq *wq, const struct mana_cqe *cqe,
				  u32 index, u32 limit, u32 code)
{
	bool found = index != limit;

	mana_kwq_halt(wq, index, found ? code : 0);
	mana_kqp_fault(wq->qp, found ? MANA_FAULT_REPORTED : MANA_FAULT_FATAL, cqe);
}

/*
 * The peer has refused @psn, which an outstanding request has, so it has received every packet
 * before that. This acknowledges them up to the first READ that is not done. The READ's
 * response may have been lost, and a stopped QP does not ask for it again.
 */
static void mana_sq_ack_before_nak(struct mana_kqp *qp, u32 psn)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 index;

	for (index = mana_shadow_head(shadow); ; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, index);

		if ((s32)(entry->psn - qp->acked) <= 0)
			continue;
		if ((s32)(entry->psn - psn) >= 0 || mana_shadow_is_read(entry))
			return;
		WRITE_ONCE(qp->acked, entry->psn);
	}
}

/*
 * Give the error to the request that contains @psn, or else to the oldest
 * unacknowledged one.
 */
void mana_ib_sq_assign_error(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 psn,
			     u32 code)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 ahead = mana_sq_psns_to(qp, psn);
	u32 limit = mana_kwq_limit(&qp->sq);
	u32 index, mm_before = 0;

	if (qp->sq.vendor_err)
		return;

	psn = qp->acked + (ahead ?: 1);
	for (index = mana_shadow_head(shadow); index != limit; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, index);

		if (entry->meta & MANA_SHADOW_MM)
			mm_before++;
		else if ((s32)(entry->psn - psn) >= 0)
			break;
	}

	if (ahead && mana_error_is_nak(code))
		mana_sq_ack_before_nak(qp, psn);
	if (ahead && mana_error_after_transmit(code))
		qp->mm_ahead = max(qp->mm_ahead, mm_before);

	mana_kwq_assign_error(&qp->sq, cqe, index, limit, code);
}

/* The MMQ runs in order, so the error is that of its oldest entry not known to have run. */
static void mana_mmq_assign_error(struct mana_kqp *qp, const struct mana_cqe *cqe,
				  u32 code)
{
	u32 count = mana_sq_fsns_to(qp, le32_to_cpu(cqe->ack.seq));
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 limit = mana_kwq_limit(&qp->sq);
	u32 index, seen = 0;

	if (qp->sq.vendor_err)
		return;
	if (count)
		qp->mm_ahead = max(qp->mm_ahead, count - 1);

	for (index = mana_shadow_head(shadow); index != limit; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, index);

		if (entry->meta & MANA_SHADOW_MM && ++seen > qp->mm_ahead &&
		    (s32)(qp->acked - entry->psn) <= 0)
			break;
	}
	qp->mm_failed = true;
	mana_kwq_assign_error(&qp->sq, cqe, index, limit, code);
}

static void mana_rq_assign_error(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 code)
{
	u32 head = mana_shadow_head(&qp->rq.shadow);
	struct mana_kwq *rq = &qp->rq;
	enum mana_fault fault;

	if (rq->vendor_err)
		return;

	/* A bad WRITE or READ from the peer uses no receive, so report it by an event. */
	switch (code) {
	case MANA_ERR_RX_RKEY:
	case MANA_ERR_RX_RKEY_RIGHTS:
	case MANA_ERR_RX_RKEY_RANGE:
		fault = MANA_FAULT_ACCESS;
		break;
	case MANA_ERR_RX_INVALID_REQUEST:
		fault = MANA_FAULT_REQUEST;
		break;
	default:
		mana_kwq_assign_error(rq, cqe, head, mana_kwq_limit(rq), code);
		return;
	}

	mana_kwq_halt(rq, head, 0);
	mana_kqp_fault(qp, fault, cqe);
}

static struct mana_kwq *mana_error_queue(struct mana_kqp *qp,
					 const struct mana_cqe *cqe)
{
	u32 subtype = mana_cqe_subtype(cqe);
	bool send = mana_cqe_is_sq(cqe);

	if (qp->type == IB_QPT_RC)
		send = send ? subtype != MANA_QID_SQ_RESPONDER :
			      subtype == MANA_QID_RQ_REQUESTER;
	return send ? &qp->sq : &qp->rq;
}

void mana_ib_kqp_error_cqe(struct mana_kqp *qp, struct mana_hwcq *cq,
			   const struct mana_cqe *cqe)
{
	struct mana_kwq *wq = mana_error_queue(qp, cqe);
	u32 code = mana_ib_cqe_error(cqe);

	if (code == MANA_ERR_NOT_EMPTY) {
		/* This only says that a ring had WQEs left when the QP stopped. */
		mana_kqp_fault(qp, MANA_FAULT_REPORTED, NULL);
		return;
	}

	mana_stat_inc(cq->kcq->stats, MANA_STAT_ERROR_CQES);
	if (wq->cq != cq) {
		/* The other CQ's lock protects that queue, and we may not take it here. */
		mana_kqp_fault(qp, MANA_FAULT_FATAL, cqe);
		return;
	}
	if (wq->state == MANA_KWQ_FLUSHING) {
		mana_ib_hwcq_drop(cq, cqe, MANA_STAT_DROP_LATE);
		return;
	}

	if (wq == &qp->rq)
		mana_rq_assign_error(qp, cqe, code);
	else if (qp->type != IB_QPT_RC)
		mana_ib_sq_assign_error(qp, cqe, qp->acked, code);
	else if (mana_cqe_is_sq(cqe) && mana_cqe_subtype(cqe) == MANA_QID_SQ_MM)
		mana_mmq_assign_error(qp, cqe, code);
	else
		mana_ib_sq_assign_error(qp, cqe, le32_to_cpu(cqe->ack.seq), code);
}
