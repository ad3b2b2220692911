// SPDX-License-Identifier: GPL-2.0
/*
 * Arming a CQ, and calling the consumer's completion handler. The handler is
 * called only when the CQ is armed, one call at a time, under no lock of ours,
 * and never from inside a verb.
 */

#include <linux/bottom_half.h>

#include "datapath/poll.h"

/* One I/O at a time leaves at most three CQEs: a receive, an ACK CQE and a LOCAL_INV. */
#define MANA_BUSY_CQES	4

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
	 * An event for the previous CQ with this id can still be in the EQ, and
	 * ib_alloc_cq() arms a CQ before its caller is ready for one.
	 */
	if (unlikely(!READ_ONCE(cq->used)))
		return;

	cq = cq->first;
	/* xchg() is a full barrier. It pairs with the smp_mb() in mana_kcq_rearm(). */
	if (!xchg(&cq->armed, 0) || !ibcq->comp_handler)
		return;

	/* If another CPU is in the handler, the loop below calls it again on that CPU. */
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

	/* A handler may raise a softirq. local_bh_enable() runs it at once. */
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

/*
 * Call the handler, if the CQ is armed, for completions that no interrupt will
 * announce. If it is not armed, mana_ib_kcq_arm() finds cq->ready under the same
 * lock.
 */
void mana_ib_kcq_kick(struct mana_kcq *cq)
{
	lockdep_assert_held(&cq->lock);

	if (READ_ONCE(cq->first->armed))
		queue_work(cq->workqueue, &cq->work);
}

/*
 * Arm a CQ from which nothing has been read since the last doorbell. The adapter
 * would ignore a doorbell with the same index, and reject one with an index that
 * it has not reached. If it has written no CQE since, it is still armed and needs
 * none. If it has, arm one entry further on, as the vendor's driver does. That fires
 * at once if there are more.
 */
static noinline void mana_kcq_rearm(struct mana_kcq *cq)
{
	/*
	 * Order the store to cq->armed before the look at the ring; there may be
	 * no doorbell to do it. Then either we see the new CQE, or its interrupt
	 * sees the flag. Pairs with the xchg() in mana_ib_kcq_event().
	 */
	smp_mb();

	if (!mana_ib_cq_ring_empty(&cq->ring, cq->ring.rung))
		mana_cq_ring_db(&cq->ring, cq->ring.rung + 1, true);
}

static __always_inline void mana_kcq_arm_ring(struct mana_kcq *cq)
{
	if (likely(mana_cq_ring_passed(&cq->ring)))
		mana_cq_ring_db(&cq->ring, cq->ring.head, true);
	else
		mana_kcq_rearm(cq);
}

/*
 * Moderation, which the adapter lacks. If the consumer has just polled a batch, more is
 * likely to follow. Then leave the adapter's CQ unarmed, and look at it after cq->period:
 * one timer takes the place of an interrupt for each CQE. A CQ that is not busy is armed
 * at once, and so loses no time. Returns whether the timer was started.
 */
static noinline bool mana_kcq_hold_off(struct mana_kcq *cq)
{
	u32 batch = cq->ring.head - cq->batch_start;

	cq->batch_start = cq->ring.head;
	if (batch < MANA_BUSY_CQES || cq->silenced)
		return false;

	hrtimer_start(&cq->timer, ns_to_ktime((u64)cq->period * NSEC_PER_USEC),
		      HRTIMER_MODE_REL_PINNED);
	return true;
}

enum hrtimer_restart mana_ib_kcq_timer(struct hrtimer *timer)
{
	struct mana_kcq *cq = container_of(timer, struct mana_kcq, timer);

	scoped_guard(spinlock_irqsave, &cq->lock) {
		if (!cq->overflowed && mana_cq_ring_peek(&cq->ring) == MANA_CQE_EMPTY) {
			mana_kcq_arm_ring(cq);
			return HRTIMER_NORESTART;
		}
	}

	mana_ib_kcq_event(cq);
	return HRTIMER_NORESTART;
}

/* While the CQ is busy, call its handler at most once in @period microseconds. */
void mana_ib_kcq_moderate(struct mana_kcq *cq, u32 period)
{
	guard(spinlock_irqsave)(&cq->lock);
	cq->period = period;
	cq->batch_start = cq->ring.head;
}

static __always_inline int mana_kcq_arm_one(struct mana_kcq *cq, enum ib_cq_notify_flags flags)
{
	struct mana_cq_ring *ring = &cq->ring;
	bool unread = false;

	guard(spinlock_irqsave)(&cq->lock);

	trace_mana_ib_arm_cq(cq);
	WRITE_ONCE(cq->armed, 1);

	if (likely(!cq->overflowed) && !(unlikely(cq->period) && mana_kcq_hold_off(cq))) {
		mana_kcq_arm_ring(cq);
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

static noinline int mana_kcq_arm_others(struct mana_kcq *cq, enum ib_cq_notify_flags flags)
{
	int missed = 0;

	while ((cq = mana_kcq_next(cq)))
		missed |= mana_kcq_arm_one(cq, flags);
	return missed;
}

/**
 * mana_ib_kcq_arm() - ask for one call of the completion handler
 * @cq: the CQ; the first of its rings
 * @flags: the adapter cannot wait for solicited completions only, so any will
 *	do, as verbs allows
 *
 * Return: 1 if asked to report missed events and a poll may find something.
 */
int mana_ib_kcq_arm(struct mana_kcq *cq, enum ib_cq_notify_flags flags)
{
	int missed = mana_kcq_arm_one(cq, flags);

	if (unlikely(mana_kcq_next(cq)))
		missed |= mana_kcq_arm_others(cq, flags);
	return missed;
}

/**
 * mana_ib_kcq_recover_event() - deliver an event that the adapter has dropped
 * @cq: the CQ
 *
 * When an EQ is nearly full, the adapter replaces completion events by one that
 * names no CQ.
 *
 * Return: true if the consumer is still waiting although a CQE has come since it
 * armed.
 */
bool mana_ib_kcq_recover_event(struct mana_kcq *cq)
{
	struct mana_cq_ring *ring = &cq->ring;

	if (!READ_ONCE(cq->first->armed))
		return false;

	guard(spinlock_irqsave)(&cq->lock);

	if (cq->overflowed || hrtimer_active(&cq->timer) ||
	    (!mana_cq_ring_passed(ring) && mana_ib_cq_ring_empty(ring, ring->rung)))
		return false;

	mana_stat_inc(cq->stats, MANA_STAT_RECOVERED_EVENTS);
	mana_ib_kcq_kick(cq);
	return true;
}

/* End the handler calls that software makes; the caller ends those of the interrupt. Sleeps. */
void mana_ib_kcq_silence(struct mana_kcq *cq)
{
	scoped_guard(spinlock_irqsave, &cq->lock)
		cq->silenced = true;
	hrtimer_cancel(&cq->timer);
	disable_work_sync(&cq->work);
}
