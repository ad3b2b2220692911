// SPDX-License-Identifier: GPL-2.0
/* Polling: reading CQEs, handing each to its queue, and completing receives. */

#include "datapath/defer.h"
#include "datapath/poll.h"
#include "datapath/sync.h"

/* The part of a receive CQE's offset that the adapter is known to keep */
#define MANA_RECV_OFFSET_MASK	(MANA_SEQ_MASK * MANA_WQE_UNIT)

/*
 * A receive CQE that is not for the oldest receive. If the queue has failed, the
 * CQE is just late. Otherwise we no longer know which buffer holds what, so the
 * QP must fail.
 */
static noinline void mana_rq_out_of_step(struct mana_kqp *qp,
					 const struct mana_cqe *cqe)
{
	struct mana_kwq *rq = &qp->rq;

	if (rq->state != MANA_KWQ_RUNNING) {
		mana_ib_hwcq_drop(rq->cq, cqe, MANA_STAT_DROP_LATE);
		return;
	}

	mana_ib_hwcq_drop(rq->cq, cqe, MANA_STAT_DROP_OUT_OF_ORDER);
	mana_kwq_halt(rq, mana_shadow_head(&rq->shadow), 0);
	mana_kqp_fault(qp, MANA_FAULT_FATAL, cqe);
}

/* Can the receive at @head still succeed? */
static __always_inline bool mana_rq_expects(const struct mana_kwq *rq, u32 head)
{
	if (unlikely(rq->state != MANA_KWQ_RUNNING) && rq->state == MANA_KWQ_FLUSHING)
		return false;
	return head != mana_kwq_limit(rq);
}

static __always_inline void mana_rc_received(const struct mana_cqe *cqe, u32 type,
					     struct ib_wc *wc)
{
	if (likely(type == MANA_CQE_SEND)) {
		wc->wc_flags = 0;
	} else if (type == MANA_CQE_SEND_INV) {
		wc->wc_flags = IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = le32_to_cpu(cqe->recv.imm);
	} else {
		wc->wc_flags = IB_WC_WITH_IMM;
		wc->ex.imm_data = cpu_to_be32(le32_to_cpu(cqe->recv.imm));
		if (type == MANA_CQE_WRITE_IMM)
			wc->opcode = IB_WC_RECV_RDMA_WITH_IMM;
	}
}

/* The RDMA core takes the addresses from the network header in the buffer. */
static __always_inline void mana_ud_received(const struct mana_cqe *cqe, u32 type,
					     struct ib_wc *wc)
{
	wc->wc_flags = IB_WC_GRH;
	wc->src_qp = le32_to_cpu(cqe->recv.source) & MANA_SEQ_MASK;
	wc->slid = 0;
	wc->pkey_index = 0;
	wc->sl = 0;
	wc->dlid_path_bits = 0;
	wc->port_num = wc->qp->port;
	if (unlikely(type == MANA_CQE_UD_IMM)) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = cpu_to_be32(le32_to_cpu(cqe->recv.imm));
	}
}

/* Finish @wc, which has its wr_id and length, for the receive at @head. */
static __always_inline struct ib_wc *
mana_rq_succeed(struct mana_kqp *qp, u32 head, const struct mana_cqe *cqe, u32 type, bool rc,
		struct ib_wc *wc)
{
	wc->status = IB_WC_SUCCESS;
	wc->opcode = IB_WC_RECV;
	wc->vendor_err = 0;
	wc->qp = qp->ibqp;
	if (rc)
		mana_rc_received(cqe, type, wc);
	else
		mana_ud_received(cqe, type, wc);

	mana_shadow_free(&qp->rq.shadow, head + 1);
	return wc + 1;
}

/*
 * The CQE's length exceeds the oldest receive's mana_shadow_entry.room. That is in order for a
 * WRITE, which fills no receive, and for buffers that need a sync. Otherwise the QP fails, since
 * consumers would read that many bytes, and in a confidential VM the adapter is not trusted.
 */
static noinline __cold struct ib_wc *
mana_rq_complete_long(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 type, struct ib_wc *wc)
{
	struct mana_cause cause = { .queue = "receive", .name = "BAD_LENGTH" };
	u32 head = mana_shadow_head(&qp->rq.shadow);

	if (type == MANA_CQE_WRITE_IMM || (qp->sync && mana_ib_sync_received(qp, wc->byte_len)))
		return mana_rq_succeed(qp, head, cqe, type, true, wc);

	mana_stat_inc(qp->rq.cq->kcq->stats, MANA_STAT_ERROR_CQES);
	mana_kwq_halt(&qp->rq, head, MANA_ERR_RX_TOO_LONG);
	qp->fault(qp, MANA_FAULT_REPORTED, cause);
	return wc;
}

static __always_inline struct ib_wc *
mana_ib_rq_complete(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 type,
		    bool rc, struct ib_wc *wc)
{
	struct mana_shadow *shadow = &qp->rq.shadow;
	u32 head = mana_shadow_head(shadow);
	const struct mana_shadow_entry *entry = mana_shadow_at(shadow, head);

	if (unlikely(!mana_rq_expects(&qp->rq, head) ||
		     (rc && (le32_to_cpu(cqe->recv.wqe_offset) ^ entry->offset) &
			    MANA_RECV_OFFSET_MASK))) {
		mana_rq_out_of_step(qp, cqe);
		return wc;
	}

	wc->wr_id = entry->wr_id;
	/* READ_ONCE(), because the adapter could change the length after the check. */
	wc->byte_len = le32_to_cpu(READ_ONCE(cqe->recv.length));
	if (unlikely(wc->byte_len > entry->room))
		return mana_rq_complete_long(qp, cqe, type, wc);
	return mana_rq_succeed(qp, head, cqe, type, rc, wc);
}

static __always_inline bool mana_sq_listens(const struct mana_kqp *qp,
					    const struct mana_hwcq *cq)
{
	return likely(qp->sq.cq == cq && qp->sq.state != MANA_KWQ_FLUSHING);
}

/* Drop a CQE for @wq, which either is being flushed or completes on another CQ. */
static noinline __cold void mana_kwq_refuse(struct mana_hwcq *cq, const struct mana_kwq *wq,
					    const struct mana_cqe *cqe)
{
	mana_ib_hwcq_drop(cq, cqe, wq->cq == cq ? MANA_STAT_DROP_LATE : MANA_STAT_DROP_WRONG_CQ);
}

static __always_inline struct ib_wc *
mana_ib_handle_rc_cqe(struct mana_hwcq *cq, struct mana_kqp *qp, const struct mana_cqe *cqe,
		      u32 type, struct ib_wc *wc, struct ib_wc *end)
{
	if (likely(type >= MANA_CQE_SEND && type <= MANA_CQE_WRITE_IMM)) {
		if (likely(qp->rq.cq == cq)) {
			mana_defer_received(qp);
			return mana_ib_rq_complete(qp, cqe, type, true, wc);
		}
		mana_kwq_refuse(cq, &qp->rq, cqe);
	} else if (unlikely(type != MANA_CQE_ARMED && type != MANA_CQE_MM)) {
		mana_ib_hwcq_drop(cq, cqe, MANA_STAT_DROP_BAD_TYPE);
	} else if (!mana_sq_listens(qp, cq)) {
		mana_kwq_refuse(cq, &qp->sq, cqe);
	} else if (type == MANA_CQE_ARMED) {
		wc = mana_ib_sq_armed(qp, cqe, wc, end);
	} else {
		mana_ib_sq_mm_done(qp, cqe);
		wc = mana_ib_sq_retire(qp, wc, end);
	}
	return wc;
}

static __always_inline struct ib_wc *
mana_ib_handle_ud_cqe(struct mana_hwcq *cq, struct mana_kqp *qp, const struct mana_cqe *cqe,
		      u32 type, struct ib_wc *wc, struct ib_wc *end)
{
	if (!mana_cqe_is_sq(cqe) && likely(type == MANA_CQE_UD || type == MANA_CQE_UD_IMM)) {
		if (likely(qp->rq.cq == cq))
			return mana_ib_rq_complete(qp, cqe, type, false, wc);
		mana_kwq_refuse(cq, &qp->rq, cqe);
	} else if (unlikely(type != MANA_CQE_UD)) {
		mana_ib_hwcq_drop(cq, cqe, MANA_STAT_DROP_BAD_TYPE);
	} else if (!mana_sq_listens(qp, cq)) {
		mana_kwq_refuse(cq, &qp->sq, cqe);
	} else {
		mana_ib_sq_ud_done(qp, cqe);
		wc = mana_ib_sq_retire(qp, wc, end);
	}
	return wc;
}

static bool mana_kwq_waits_for_cqes(const struct mana_kwq *wq)
{
	return wq->state >= MANA_KWQ_STOPPED && mana_hwcq_live(wq->cq) &&
	       (s32)(wq->cq->ring.head - wq->flush_at) < 0;
}

/*
 * Give each queue on cq->ready one turn. One that has more to report goes to the back.
 * Stop at one whose flush waits for CQEs, or each poll would visit every failed QP. Those
 * behind it wait only until the same CQEs have been read.
 */
static noinline struct ib_wc *mana_poll_ready(struct mana_hwcq *cq,
					      struct ib_wc *wc, struct ib_wc *end)
{
	LIST_HEAD(turn);

	list_splice_init(&cq->ready, &turn);
	while (wc != end && !list_empty(&turn)) {
		struct mana_kwq *wq = list_first_entry(&turn, struct mana_kwq, ready);

		if (mana_kwq_waits_for_cqes(wq))
			break;
		list_del_init(&wq->ready);
		wc = mana_ib_kwq_report(wq, wc, end);
	}
	list_splice(&turn, &cq->ready);
	return wc;
}

/*
 * @wc has room for at least one work completion. Drop a CQE for a queue that
 * completes on another CQ: that CQ's lock protects the queue, and we do not hold
 * it.
 */
static __always_inline struct ib_wc *
mana_ib_handle_cqe(struct mana_hwcq *cq, const struct mana_cqe *cqe,
		   struct ib_wc *wc, struct ib_wc *end)
{
	u32 type = le32_get_bits(READ_ONCE(cqe->head), MANA_CQE_TYPE);
	struct mana_kqp *qp = mana_hwcq_find(cq, cqe);

	if (unlikely(!qp)) {
		mana_ib_hwcq_drop(cq, cqe, MANA_STAT_DROP_NO_QP);
		return wc;
	}

	if (unlikely(type == MANA_CQE_ERROR)) {
		mana_ib_kqp_error_cqe(qp, cq, cqe);
		/* A NAK acknowledges the requests before it, so some may now succeed. */
		if (mana_sq_listens(qp, cq))
			wc = mana_ib_sq_retire(qp, wc, end);
		/* Fill @wc with flushes, or one poll would read the errors of all failed QPs. */
		return mana_poll_ready(cq, wc, end);
	}

	if (likely(qp->type == IB_QPT_RC))
		return mana_ib_handle_rc_cqe(cq, qp, cqe, type, wc, end);
	return mana_ib_handle_ud_cqe(cq, qp, cqe, type, wc, end);
}

static __always_inline struct ib_wc *
mana_ib_poll_ring(struct mana_hwcq *cq, struct ib_wc *wc, struct ib_wc *end, bool *beyond_mark)
{
	struct mana_cq_ring *ring = &cq->ring;

	while (wc != end) {
		const struct mana_cqe *cqe = ring->next;
		u32 state = mana_cq_ring_peek(ring);

		if (state != MANA_CQE_VALID) {
			if (unlikely(state != MANA_CQE_EMPTY))
				mana_ib_hwcq_overflow(cq);
			break;
		}

		if (beyond_mark && (s32)(ring->head - cq->mark) >= 0) {
			*beyond_mark = true;
			break;
		}

		/* The adapter writes the owner bits last. Read the rest only after them. */
		dma_rmb();
		trace_mana_ib_cqe(cq, cqe);
		mana_cq_ring_advance(ring);
		wc = mana_ib_handle_cqe(cq, cqe, wc, end);
	}

	mana_cq_ring_credit(ring);
	return wc;
}

/* After the ring has been read */
static noinline struct ib_wc *mana_poll_ready_again(struct mana_hwcq *cq, struct ib_wc *next,
						    struct ib_wc *end)
{
	if (next == end)
		return next;

	/* Flushes that were waiting for the CQEs just read */
	next = mana_poll_ready(cq, next, end);
	/* Flushes of sends that were waiting for those of receives */
	return mana_poll_ready(cq, next, end);
}

static noinline __cold void mana_trace_wcs(const struct ib_wc *wc, const struct ib_wc *end)
{
	for (; wc != end; wc++)
		trace_mana_ib_wc(wc);
}

static __always_inline int mana_hwcq_poll(struct mana_hwcq *cq, int budget, struct ib_wc *wc,
					  bool *beyond_mark)
{
	struct ib_wc *next = wc, *end = wc + max(budget, 0);

	guard(spinlock_irqsave)(&cq->lock);

	/* The ready list first, or a ring that is never empty would starve it. */
	if (unlikely(!list_empty(&cq->ready)))
		next = mana_poll_ready(cq, next, end);

	if (likely(mana_hwcq_live(cq)))
		next = mana_ib_poll_ring(cq, next, end, beyond_mark);

	if (unlikely(!list_empty(&cq->ready)))
		next = mana_poll_ready_again(cq, next, end);

	/* Still under the lock, which keeps the QPs of these completions alive. */
	if (trace_mana_ib_wc_enabled())
		mana_trace_wcs(wc, next);
	return next - wc;
}

/**
 * mana_ib_hwcq_poll() - collect the work completions of one ring
 * @cq: the ring
 * @budget: room in @wc
 * @wc: filled in
 *
 * Return: how many there were. Fewer than @budget means that no more is ready.
 */
int mana_ib_hwcq_poll(struct mana_hwcq *cq, int budget, struct ib_wc *wc)
{
	return mana_hwcq_poll(cq, budget, wc, NULL);
}

/* Note how far the adapter has written the ring. */
void mana_ib_hwcq_mark(struct mana_hwcq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	if (mana_hwcq_live(cq))
		cq->mark = mana_ib_cq_ring_produced(&cq->ring);
}

/* As mana_ib_hwcq_poll(), but it leaves the CQEs beyond the mark, and then sets *@more. */
int mana_ib_hwcq_poll_to_mark(struct mana_hwcq *cq, int budget, struct ib_wc *wc, bool *more)
{
	return mana_hwcq_poll(cq, budget, wc, more);
}
