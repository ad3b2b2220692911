// SPDX-License-Identifier: GPL-2.0
/*
 * Restarting the GSI QP without its consumer noticing. One bad send stops the
 * whole QP in the adapter. The MAD layer expects only the send queue to stop,
 * and does not repost flushed receives. So the QP is reset, and every
 * outstanding WQE is posted again, except for the send that failed:
 *
 *	mana_ib_kqp_hold(); RESET; mana_ib_kqp_rewind(); INIT to RTS; mana_ib_kqp_resume()
 *
 * As anywhere on UD, a datagram may be lost or sent twice. mana_ib_kqp_stop() can
 * end the sequence at any point. The QP must not be a serialised one, because
 * the rings are moved under the posting lock.
 */

#include "datapath/poll.h"
#include "datapath/post_mode.h"

/*
 * Accept posts, but ring no doorbell. The QP must be in RTS. Returns false if one
 * of its CQs has overflowed, which a restart cannot repair.
 */
bool mana_ib_kqp_hold(struct mana_kqp *qp)
{
	mana_kwq_set_mode(&qp->sq, MANA_POST_HELD);
	mana_kwq_set_mode(&qp->rq, MANA_POST_HELD);
	return mana_hwcq_live(qp->sq.cq) && mana_hwcq_live(qp->rq.cq);
}

/* Learn from the unread CQEs which sends are done, and which one failed. */
static void mana_sq_read_ahead(struct mana_kqp *qp)
{
	struct mana_hwcq *cq = qp->sq.cq;
	u32 end = mana_ib_cq_ring_produced(&cq->ring);
	u32 index;

	for (index = cq->ring.head; index != end; index++) {
		const struct mana_cqe *cqe = mana_cq_ring_at(&cq->ring, index);
		u32 type = le32_get_bits(cqe->head, MANA_CQE_TYPE);

		if (mana_hwcq_find(cq, cqe) != qp)
			continue;

		if (type == MANA_CQE_UD && mana_cqe_is_sq(cqe))
			mana_ib_sq_ud_done(qp, cqe);
		else if (type == MANA_CQE_ERROR)
			mana_ib_kqp_error_cqe(qp, cq, cqe);
	}
	mana_ib_hwcq_purge(cq, qp);
}

static u32 mana_sq_rewind(struct mana_kqp *qp, bool cause_known)
{
	struct mana_kwq *sq = &qp->sq;
	u32 tail = mana_shadow_tail(&sq->shadow);
	u32 offset = qp->acked_offset;
	u32 index;

	/* Each datagram has one PSN, so this is the oldest one not sent. */
	index = tail - (qp->psn - 1 - qp->acked);

	/*
	 * If no CQE named the cause, fail the oldest unsent datagram. It is the
	 * likeliest cause, and if it were posted again the QP would fail for
	 * ever.
	 */
	if (!sq->vendor_err && !cause_known && index != tail)
		mana_kwq_halt(sq, index, MANA_ERR_TX_QP_STATE);

	sq->state = sq->vendor_err ? MANA_KWQ_SKIP_ONE : MANA_KWQ_RUNNING;
	if (sq->vendor_err && index == sq->halt_at) {
		offset += FIELD_GET(MANA_SHADOW_LENGTH, mana_shadow_at(&sq->shadow, index)->meta);
		qp->acked++;
	}

	mana_ib_ring_rewind(&sq->ring, offset);
	qp->acked_offset = 0;

	mana_ib_kwq_set_ready(sq);
	mana_ib_hwcq_kick(sq->cq);
	return (qp->acked + 1) & MANA_SEQ_MASK;
}

/* Returns whether the receive queue is what failed. All its requests are posted again. */
static bool mana_rq_rewind(struct mana_kqp *qp)
{
	struct mana_kwq *rq = &qp->rq;
	u32 index, tail, offset;
	bool failed;

	guard(spinlock_irqsave)(&rq->lock);
	guard(spinlock)(&rq->cq->lock);

	mana_ib_hwcq_purge(rq->cq, qp);
	failed = rq->state != MANA_KWQ_RUNNING;
	rq->state = MANA_KWQ_RUNNING;
	rq->vendor_err = 0;

	index = mana_shadow_head(&rq->shadow);
	tail = mana_shadow_tail(&rq->shadow);
	offset = index == tail ? rq->ring.tail :
				 mana_shadow_at(&rq->shadow, index)->offset;
	for (; index != tail; index++)
		mana_shadow_at(&rq->shadow, index)->offset -= offset;
	mana_ib_ring_rewind(&rq->ring, offset);
	return failed;
}

/**
 * mana_ib_kqp_rewind() - move the outstanding WQEs to where a reset QP starts
 * @qp: held, and reset in the adapter
 *
 * Return: the send PSN to give the adapter.
 */
u32 mana_ib_kqp_rewind(struct mana_kqp *qp)
{
	bool recv_failed;

	scoped_guard(spinlock_irqsave, &qp->sq.cq->lock)
		mana_sq_read_ahead(qp);

	recv_failed = mana_rq_rewind(qp);

	guard(spinlock_irqsave)(&qp->sq.lock);
	guard(spinlock)(&qp->sq.cq->lock);
	return mana_sq_rewind(qp, recv_failed);
}

/* Ring the doorbells for all that the rings hold. The adapter's QP is in RTS again. */
void mana_ib_kqp_resume(struct mana_kqp *qp)
{
	scoped_guard(spinlock_irqsave, &qp->rq.lock) {
		mana_kwq_store_mode(&qp->rq, MANA_POST_NORMAL);
		if (qp->rq.ring.tail)
			mana_ring_recv_db(&qp->rq.ring, qp->db, 0);
	}

	guard(spinlock_irqsave)(&qp->sq.lock);
	mana_kwq_store_mode(&qp->sq, MANA_POST_NORMAL);
	if (qp->sq.ring.tail)
		mana_ring_send_db(&qp->sq.ring, qp->db);
}
