// SPDX-License-Identifier: GPL-2.0
/*
 * Arming a CQ and calling its handler: only when armed, one call at a time,
 * under no lock of ours, and never from inside a verb.
 */

#include <linux/bottom_half.h>

#include "datapath/poll.h"

/**
 * mana_ib_kcq_event() - tell the consumer that there may be something to poll
 * @cq: the CQ
 *
 * Context: the CQ's interrupt, or anywhere else that holds no lock of ours.
 */
void mana_ib_kcq_event(struct mana_kcq *cq)
{
	struct ib_cq *ibcq = cq->ibcq;

	/*
	 * The id's last owner may have left an event behind, and the core arms
	 * a new CQ before it is ready for one.
	 */
	if (unlikely(!READ_ONCE(cq->used)))
		return;

	/* Fully ordered; pairs with the barriers in mana_ib_kcq_arm(). */
	if (!xchg(&cq->armed, 0) || !ibcq->comp_handler)
		return;

	/* If the handler is running elsewhere, it goes round again there. */
	if (atomic_inc_return(&cq->calls) > 1)
		return;
	do {
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	} while (atomic_dec_return(&cq->calls));
}

void mana_ib_kcq_work(struct work_struct *work)
{
	struct mana_kcq *cq = container_of(work, struct mana_kcq, work);
	struct ib_cq *ibcq = cq->ibcq;

	/* Handlers raise softirqs, which should not have to wait for a tick. */
	local_bh_disable();

	if (xchg(&cq->report_overflow, 0) && ibcq->event_handler) {
		struct ib_event event = {
			.device = ibcq->device,
			.element.cq = ibcq,
			.event = IB_EVENT_CQ_ERR,
		};

		ibcq->event_handler(&event, ibcq->cq_context);
	}
	mana_ib_kcq_event(cq);

	local_bh_enable();
}

/* Software has listed a queue. Arming looks at the list under the same lock. */
void mana_ib_kcq_kick(struct mana_kcq *cq)
{
	lockdep_assert_held(&cq->lock);

	if (READ_ONCE(cq->armed))
		queue_work(cq->workqueue, &cq->work);
}

/*
 * Nothing has been read since the last arm. The adapter would ignore the same
 * index, and reject one that it has not reached. If it has not fired it is
 * still armed; if it has, arm beyond the entries that it has written.
 */
static noinline void mana_kcq_rearm(struct mana_kcq *cq)
{
	u32 index;

	/*
	 * There may be no doorbell to order this. Either we see the entry, or
	 * its interrupt sees the flag: pairs with the xchg() in
	 * mana_ib_kcq_event().
	 */
	smp_mb();

	index = mana_ib_cq_ring_produced(&cq->ring);
	if ((s32)(index - cq->ring.rung) > 0)
		mana_cq_ring_db(&cq->ring, index, true);
}

/**
 * mana_ib_kcq_arm() - ask for one call of the completion handler
 * @cq: the CQ
 * @flags: the adapter cannot wait for solicited completions only, so any will
 *	do, as verbs allows
 *
 * Return: 1 if asked to report missed events and a poll may find something.
 */
int mana_ib_kcq_arm(struct mana_kcq *cq, enum ib_cq_notify_flags flags)
{
	struct mana_cq_ring *ring = &cq->ring;
	bool unread = false;

	guard(spinlock_irqsave)(&cq->lock);

	trace_mana_ib_arm_cq(cq);
	WRITE_ONCE(cq->armed, 1);

	if (likely(!cq->overflowed)) {
		if (likely(mana_cq_ring_passed(ring)))
			mana_cq_ring_db(ring, ring->head, true);
		else
			mana_kcq_rearm(cq);
		unread = mana_cq_ring_peek(ring) != MANA_CQE_EMPTY;
	}

	if (likely(!unread && list_empty(&cq->ready)))
		return 0;
	if (flags & IB_CQ_REPORT_MISSED_EVENTS)
		return 1;

	if (!list_empty(&cq->ready))
		mana_ib_kcq_kick(cq);
	return 0;
}

/**
 * mana_ib_kcq_recover_event() - deliver an event that the adapter has dropped
 * @cq: the CQ
 *
 * A crowded EQ replaces completion events by one that names no CQ.
 *
 * Return: true if the CQ is armed although it must have fired.
 */
bool mana_ib_kcq_recover_event(struct mana_kcq *cq)
{
	struct mana_cq_ring *ring = &cq->ring;

	if (!READ_ONCE(cq->armed))
		return false;

	guard(spinlock_irqsave)(&cq->lock);

	if (cq->overflowed ||
	    (!mana_cq_ring_passed(ring) && mana_ib_cq_ring_empty(ring, ring->rung)))
		return false;

	mana_stat_inc(cq->stats, MANA_STAT_RECOVERED_EVENTS);
	mana_ib_kcq_kick(cq);
	return true;
}

/* No handler runs after this, once the interrupt is cut off too. Sleeps. */
void mana_ib_kcq_silence(struct mana_kcq *cq)
{
	disable_work_sync(&cq->work);
}
