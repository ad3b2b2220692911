// SPDX-License-Identifier: GPL-2.0
/*
 * Flushing. The adapter does not complete the requests of a failed QP, so the
 * driver does, in the next poll of each queue's own CQ. Requests that are posted
 * later are flushed in the same way.
 */

#include "datapath/poll.h"
#include "datapath/post.h"

/*
 * Record that no entry after the present tail has a WQE, so that the poller never
 * completes one as a success. Both the state change and the posts that see the
 * new mode call this before they add an entry; the first call counts.
 */
static void mana_kwq_halt_at_tail(struct mana_kwq *wq)
{
	lockdep_assert_held(&wq->cq->lock);

	if (wq->state == MANA_KWQ_RUNNING)
		mana_kwq_halt(wq, mana_shadow_published(&wq->shadow), wq->vendor_err);
	else if (wq->state == MANA_KWQ_SKIP_ONE)
		wq->state = MANA_KWQ_HALTED;
}

/*
 * Put the queue on cq->ready, and delay its flush until the CQEs now in the ring
 * have been polled. Before the flush begins, they may complete requests
 * successfully. During it, the delay keeps a consumer that reposts each flushed
 * request from starving other QPs.
 */
static void mana_kwq_defer_flush(struct mana_kwq *wq)
{
	wq->flush_at = mana_ib_cq_ring_produced(&wq->cq->ring);
	mana_ib_kwq_set_ready(wq);
}

static void mana_kwq_request_flush(struct mana_kwq *wq)
{
	bool empty = mana_shadow_published(&wq->shadow) == mana_shadow_head(&wq->shadow);
	bool listed = !list_empty(&wq->ready);

	/*
	 * A queue that waits already keeps its place. One that is listed from when it was
	 * running needs a flush_at even if it is empty, since a later post would find it
	 * waiting, and an old index can seem to lie ahead.
	 */
	if (listed ? wq->state < MANA_KWQ_STOPPED : !empty)
		mana_kwq_defer_flush(wq);
	wq->state = max(wq->state, MANA_KWQ_STOPPED);
	if (wq == &wq->qp->sq)
		wq->qp->recvs_before = mana_shadow_published(&wq->qp->rq.shadow);
	if (!empty)
		mana_ib_hwcq_kick(wq->cq);
}

static void mana_kwq_halt_posts(struct mana_kwq *wq)
{
	if (wq->mode == MANA_POST_REFUSE)
		return;

	mana_kwq_set_mode(wq, MANA_POST_SHADOW);

	guard(spinlock_irqsave)(&wq->cq->lock);
	mana_kwq_halt_at_tail(wq);
}

/*
 * Stop ringing doorbells, because the adapter is about to reset the QP. Requests
 * stay in the shadow queues until mana_ib_kqp_stop() flushes them or
 * mana_ib_kqp_attach() discards them.
 */
void mana_ib_kqp_halt(struct mana_kqp *qp)
{
	mana_kwq_halt_posts(&qp->sq);
	mana_kwq_halt_posts(&qp->rq);
}

static void mana_kwq_stop(struct mana_kwq *wq)
{
	/*
	 * After this, each post has either published its entries, which we see
	 * below, or goes through mana_kwq_add_flushed(), which asks for its own
	 * flush.
	 */
	mana_kwq_set_mode(wq, MANA_POST_SHADOW);

	guard(spinlock_irqsave)(&wq->cq->lock);
	mana_kwq_halt_at_tail(wq);
	mana_kwq_request_flush(wq);
}

/**
 * mana_ib_kqp_stop() - move a QP to the error state
 * @qp: attached; the adapter must have stopped its DMA, or be beyond reach
 *
 * Needs no memory, and may be repeated.
 */
void mana_ib_kqp_stop(struct mana_kqp *qp)
{
	/* In this order, because the flush of sends may wait for that of receives. */
	mana_kwq_stop(&qp->rq);
	mana_kwq_stop(&qp->sq);
}

/*
 * Have the first receive that fails do so with an error, rather than be flushed. The iSER
 * initiator, the iSER and NVMe targets and RTRS take a flush for their own doing, and go on
 * waiting. Call this just before mana_ib_kqp_stop().
 */
void mana_ib_kqp_report_close(struct mana_kqp *qp)
{
	guard(spinlock_irqsave)(&qp->rq.cq->lock);
	if (!qp->rq.vendor_err)
		qp->rq.vendor_err = MANA_ERR_SW_CLOSED;
}

/* Fill, but do not publish, the shadow entry at tail + @ahead. */
static int mana_kwq_put_flushed(struct mana_kwq *wq, enum mana_post_mode mode, u32 ahead,
				u64 wr_id, u32 meta)
{
	u32 index;

	if (mode == MANA_POST_REFUSE)
		return -EINVAL;

	index = mana_shadow_tail(&wq->shadow) + ahead;
	if (mana_shadow_exhausted(&wq->shadow, index))
		return -ENOMEM;

	*mana_shadow_at(&wq->shadow, index) = (struct mana_shadow_entry) {
		.wr_id = wr_id,
		.meta = meta,
	};
	return 0;
}

/* Publish a chain all at once: on its first completion the consumer may free all of it. */
static void mana_kwq_add_flushed(struct mana_kwq *wq, u32 count)
{
	guard(spinlock_irqsave)(&wq->cq->lock);

	trace_mana_ib_post_stopped(wq, count);
	mana_kwq_halt_at_tail(wq);
	mana_shadow_publish(&wq->shadow, mana_shadow_tail(&wq->shadow) + count);
	if (wq->state >= MANA_KWQ_STOPPED)
		mana_kwq_request_flush(wq);
}

/* Accept these on any type of QP, because ib_drain_sq() posts a WRITE even on UD. */
static int mana_flushed_op(enum ib_wr_opcode opcode)
{
	switch (opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
		return MANA_SHADOW_SEND;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return MANA_SHADOW_WRITE;
	case IB_WR_RDMA_READ:
		return MANA_SHADOW_READ;
	case IB_WR_REG_MR:
		return MANA_SHADOW_REG_MR;
	case IB_WR_LOCAL_INV:
		return MANA_SHADOW_LOCAL_INV;
	default:
		return -EINVAL;
	}
}

/* Only mana_send_is_unflushed() reads the length, and only that of an RC SEND matters. */
static u32 mana_flushed_meta(const struct mana_kqp *qp, const struct ib_send_wr *wr, u32 op)
{
	u64 length = 0;
	int i;

	if (qp->type == IB_QPT_RC && op == MANA_SHADOW_SEND)
		for (i = 0; i < wr->num_sge; i++)
			length += wr->sg_list[i].length;

	return FIELD_PREP(MANA_SHADOW_OP, op) | mana_shadow_flags(wr->send_flags | qp->send_flags) |
	       min_t(u64, length, MANA_SHADOW_LENGTH);
}

int mana_ib_post_send_stopped(struct mana_kwq *sq, enum mana_post_mode mode,
			      const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr)
{
	u32 count = 0;
	int err = 0;

	for (; wr; wr = wr->next, count++) {
		int op = mana_flushed_op(wr->opcode);

		err = op < 0 ? op : mana_kwq_put_flushed(sq, mode, count, wr->wr_id,
							 mana_flushed_meta(sq->qp, wr, op));
		if (err) {
			*bad_wr = wr;
			break;
		}
	}

	if (count)
		mana_kwq_add_flushed(sq, count);
	return err;
}

int mana_ib_post_recv_stopped(struct mana_kwq *rq, enum mana_post_mode mode,
			      const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr)
{
	u32 count = 0;
	int err = 0;

	for (; wr; wr = wr->next, count++) {
		err = mana_kwq_put_flushed(rq, mode, count, wr->wr_id, 0);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}

	if (count)
		mana_kwq_add_flushed(rq, count);
	return err;
}

static bool mana_kwq_is_at_fault(const struct mana_kwq *wq, u32 index)
{
	return wq->vendor_err && (index == wq->halt_at || wq->vendor_err == MANA_ERR_SW_CLOSED);
}

static bool mana_send_is_unflushed(const struct mana_kqp *qp, u32 meta)
{
	return qp->unflushed.ops & BIT(FIELD_GET(MANA_SHADOW_OP, meta)) &&
	       FIELD_GET(MANA_SHADOW_LENGTH, meta) <= qp->unflushed.max_length;
}

/* Complete the oldest entry in error. */
static void mana_kwq_fail_head(struct mana_kwq *wq, struct ib_wc *wc)
{
	u32 head = mana_shadow_head(&wq->shadow);
	const struct mana_shadow_entry *entry = mana_shadow_at(&wq->shadow, head);
	u32 vendor_err = MANA_ERR_SW_FLUSH;

	if (mana_kwq_is_at_fault(wq, head)) {
		vendor_err = wq->vendor_err;
		wq->vendor_err = 0;
	} else {
		mana_stat_inc(wq->cq->kcq->stats, MANA_STAT_FLUSHED_WRS);
	}

	*wc = (struct ib_wc) {
		.wr_id = entry->wr_id,
		.status = mana_ib_error_status(vendor_err),
		.opcode = wq == &wq->qp->sq ? mana_wc_opcode(entry->meta) : IB_WC_RECV,
		.vendor_err = vendor_err,
		.qp = wq->qp->ibqp,
		.port_num = wq->qp->ibqp->port,
	};

	if (vendor_err == MANA_ERR_SW_FLUSH && wq == &wq->qp->sq &&
	    mana_send_is_unflushed(wq->qp, entry->meta)) {
		wc->status = IB_WC_SUCCESS;
		wc->vendor_err = 0;
	}
	mana_shadow_free(&wq->shadow, head + 1);
}

static bool mana_kqp_has_one_cq(const struct mana_kqp *qp)
{
	return qp->sq.cq->kcq == qp->rq.cq->kcq;
}

/*
 * Does this send leave without a flush completion? An unsignaled REG_MR or LOCAL_INV may have
 * run long ago with no CQE to say so, and consumers do not keep its wr_id valid: xprtrdma reuses
 * that of a REG_MR once the request behind it has its reply, and the SRP initiator of Linux 6.12
 * and 6.17 frees both kinds before it drains, even if it has posted them in ERR. Such a request
 * has no buffer to release, so silence loses nothing.
 *
 * But RTRS, whose QPs have one CQ, learns that a QP has failed from a flushed REG_MR alone. So on
 * such a QP a REG_MR is silent only if it has run, or probably has: a request is behind it, and
 * the MMQ has not failed.
 */
static bool mana_send_leaves_silently(const struct mana_kqp *qp,
				      const struct mana_shadow_entry *entry)
{
	u32 op = FIELD_GET(MANA_SHADOW_OP, entry->meta);

	/* A signaled one is flushed even if it has run: no success follows an error. */
	if (entry->meta & MANA_SHADOW_SIGNALED)
		return false;
	if (op != MANA_SHADOW_REG_MR)
		return op == MANA_SHADOW_LOCAL_INV;
	if (!mana_kqp_has_one_cq(qp))
		return true;

	/* One that was posted in ERR is not on the MMQ. No post writes qp->psn any more. */
	return entry->meta & MANA_SHADOW_MM &&
	       (qp->mm_ahead || (entry->psn != qp->psn - 1 && !qp->mm_failed));
}

static struct ib_wc *mana_kwq_flush(struct mana_kwq *wq, struct ib_wc *wc,
				    struct ib_wc *end)
{
	u32 tail = mana_shadow_published(&wq->shadow);
	struct mana_kqp *qp = wq->qp;
	bool send = wq == &qp->sq;
	u32 head;

	trace_mana_ib_flush(wq, tail - mana_shadow_head(&wq->shadow));
	while ((head = mana_shadow_head(&wq->shadow)) != tail) {
		const struct mana_shadow_entry *entry = mana_shadow_at(&wq->shadow, head);
		bool mm = send && entry->meta & MANA_SHADOW_MM;

		if (send && !mana_kwq_is_at_fault(wq, head) &&
		    mana_send_leaves_silently(qp, entry)) {
			mana_shadow_free(&wq->shadow, head + 1);
		} else if (wc != end) {
			mana_kwq_fail_head(wq, wc++);
		} else {
			mana_kwq_defer_flush(wq);
			break;
		}
		if (mm && qp->mm_ahead)
			qp->mm_ahead--;
	}
	return wc;
}

/*
 * On a CQ that has both queues of a QP, a send is flushed only after the receives that were
 * posted before it. The SRP target takes the failure of a WRITE for the last completion of
 * its QP, and frees the receives' buffers.
 *
 * The receives may complete in another ring of the CQ, under another lock. Each poll visits
 * every ring, and each visit compares again, so recvs_before cannot grow stale.
 */
static bool mana_kwq_waits_for_receives(const struct mana_kwq *wq)
{
	const struct mana_kqp *qp = wq->qp;

	return wq == &qp->sq && mana_kqp_has_one_cq(qp) &&
	       (s32)(qp->recvs_before - mana_shadow_freed(&qp->rq.shadow)) > 0;
}

/**
 * mana_ib_kwq_report() - make the completions that need no new CQE
 * @wq: just taken off its CQ's ready list, and not waiting for CQEs; it goes back on
 *	if it has more
 * @wc: the first free work completion
 * @end: the end of the array
 *
 * Return: the first work completion that is still free.
 */
struct ib_wc *mana_ib_kwq_report(struct mana_kwq *wq, struct ib_wc *wc,
				 struct ib_wc *end)
{
	lockdep_assert_held(&wq->cq->lock);

	if (wq == &wq->qp->sq && wq->state != MANA_KWQ_FLUSHING)
		wc = mana_ib_sq_retire(wq->qp, wc, end);
	if (wq->state == MANA_KWQ_RUNNING || wq->state == MANA_KWQ_HALTED)
		return wc;

	if (wc == end) {
		mana_ib_kwq_set_ready(wq);
		return wc;
	}

	if (wq->state == MANA_KWQ_SKIP_ONE) {
		mana_kwq_fail_head(wq, wc);
		wq->state = MANA_KWQ_RUNNING;
		/* Sends may have been acknowledged behind the failed one. */
		return mana_ib_sq_retire(wq->qp, wc + 1, end);
	}

	if (mana_kwq_waits_for_receives(wq)) {
		mana_ib_kwq_set_ready(wq);
		return wc;
	}

	wq->state = MANA_KWQ_FLUSHING;
	return mana_kwq_flush(wq, wc, end);
}
