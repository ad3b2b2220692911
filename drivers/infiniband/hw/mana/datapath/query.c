// SPDX-License-Identifier: GPL-2.0
/* Reading the state of live queues, for "rdma resource show" and for the log. */

#include "datapath/poll.h"

static const char *mana_kwq_state_name(const struct mana_kwq *wq)
{
	switch (READ_ONCE(wq->mode)) {
	case MANA_POST_NORMAL:
	case MANA_POST_SYNC:
		return wq->state == MANA_KWQ_RUNNING ? "open" : "failed";
	case MANA_POST_HELD:
		return "restarting";
	case MANA_POST_SHADOW:
		return wq->state < MANA_KWQ_STOPPED ? "resetting" : "flushing";
	default:
		return "closed";
	}
}

static void mana_kwq_query(const struct mana_kwq *wq, struct mana_kwq_info *info)
{
	lockdep_assert_held(&wq->cq->lock);

	info->state = mana_kwq_state_name(wq);
	info->cq_id = wq->cq->ring.mem.id;
	info->depth = wq->shadow.depth;
	info->used = mana_shadow_published(&wq->shadow) - mana_shadow_head(&wq->shadow);
}

/**
 * mana_ib_kqp_query() - describe a QP
 * @qp: the caller keeps it from being reset, but it may have been cleaned up
 * @info: filled in
 */
void mana_ib_kqp_query(const struct mana_kqp *qp, struct mana_kqp_info *info)
{
	scoped_guard(spinlock_irqsave, &qp->rq.cq->lock)
		mana_kwq_query(&qp->rq, &info->rq);

	guard(spinlock_irqsave)(&qp->sq.cq->lock);
	mana_kwq_query(&qp->sq, &info->sq);
	info->acked_psn = qp->acked & MANA_SEQ_MASK;
	info->armed_psn = READ_ONCE(qp->armed_psn) & MANA_SEQ_MASK;

	/* Posts may be running, and may hold no lock. A slightly stale value will do. */
	info->posted_psn = (data_race(qp->psn) - 1) & MANA_SEQ_MASK;
	info->mm_pending = READ_ONCE(qp->fsn) - 1 - qp->mm_retired - qp->mm_ahead;
}

/* @cq may have been cleaned up: older RDMA cores list it until they free it. */
void mana_ib_hwcq_query(struct mana_hwcq *cq, struct mana_hwcq_info *info)
{
	static const char * const names[] = {
		[MANA_HWCQ_OVERFLOWED] = "overflowed",
		[MANA_HWCQ_DETACHED] = "detached",
		[MANA_HWCQ_DESTROYED] = "destroyed",
	};

	guard(spinlock_irqsave)(&cq->lock);

	info->entries = BIT(cq->ring.order);
	info->queues_ready = list_count_nodes(&cq->ready);
	if (!mana_hwcq_live(cq)) {
		info->state = names[cq->state];
		info->unread = 0;
	} else {
		info->state = READ_ONCE(cq->kcq->armed) ? "armed" : "unarmed";
		info->unread = mana_ib_cq_ring_produced(&cq->ring) - cq->ring.head;
	}
}

static bool mana_hwcq_find_cause(struct mana_hwcq *cq, const struct mana_kqp *qp,
				 struct mana_cause *cause)
{
	u32 index, end;

	guard(spinlock_irqsave)(&cq->lock);

	if (cq->state == MANA_HWCQ_OVERFLOWED)
		*cause = (struct mana_cause) { "completion", "OVERFLOW" };
	if (!mana_hwcq_live(cq))
		return false;

	end = mana_ib_cq_ring_produced(&cq->ring);
	for (index = cq->ring.head; index != end; index++) {
		const struct mana_cqe *cqe = mana_cq_ring_at(&cq->ring, index);
		u32 code = mana_ib_cqe_error(cqe);

		if (code && code != MANA_ERR_NOT_EMPTY && mana_hwcq_find(cq, cqe) == qp) {
			*cause = mana_ib_cqe_cause(qp, cqe);
			return true;
		}
	}
	return false;
}

/* The fatal event can come before the CQE that says why has been polled, so look ahead. */
struct mana_cause mana_ib_kqp_find_cause(const struct mana_kqp *qp)
{
	struct mana_cause cause = {};

	if (!mana_hwcq_find_cause(qp->sq.cq, qp, &cause))
		mana_hwcq_find_cause(qp->rq.cq, qp, &cause);
	return cause;
}
