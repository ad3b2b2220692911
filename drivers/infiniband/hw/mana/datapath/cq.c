// SPDX-License-Identifier: GPL-2.0
/*
 * A kernel CQ: its completion handler, and whatever goes to each of its rings.
 *
 * A CQ normally has one ring, which is a CQ of the adapter. It gets more for four reasons.
 * Consumers need larger CQs than the firmware may allow: the iSER initiator, the SRP target,
 * RTRS and SMC-R ask for over 2,048 entries, whatever max_cqe says. Each QP can cause CQEs that
 * stand for no work completion, which its consumer has not allowed for. Sends that may be deferred
 * need a ring with no receives. And a ring that has overflowed is of no more use. Each work queue
 * completes in one ring, and so in order.
 *
 * The handler is called only when the CQ is armed, one call at a time, under no lock of ours,
 * and never from inside a verb.
 */

#include <linux/bottom_half.h>

#include "datapath/defer.h"
#include "datapath/poll.h"

static __always_inline void mana_kcq_notify(struct mana_kcq *kcq)
{
	struct ib_cq *ibcq = kcq->ibcq;

	/* xchg() is a full barrier. It pairs with the smp_mb() in mana_hwcq_rearm(). */
	if (!xchg(&kcq->armed, 0) || !ibcq->comp_handler)
		return;

	/* If another CPU is in the handler, the loop below calls it again on that CPU. */
	if (atomic_inc_return(&kcq->calls) > 1)
		return;
	do {
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	} while (atomic_dec_return(&kcq->calls));
}

static noinline void mana_kcq_notify_sends(struct mana_kcq *kcq)
{
	guard(rcu)();

	kcq = mana_ib_kcq_deferred_sends(kcq);
	if (kcq)
		mana_kcq_notify(kcq);
}

static __always_inline void mana_kcq_event(struct mana_kcq *kcq)
{
	/* Sends first, so that a reply finds its request complete, and makes nothing urgent. */
	if (rcu_access_pointer(kcq->deferring_qp))
		mana_kcq_notify_sends(kcq);
	mana_kcq_notify(kcq);
}

/**
 * mana_ib_hwcq_event() - tell the consumer that there may be something to poll
 * @cq: the ring that has it
 *
 * Context: the ring's interrupt, or anywhere else that holds no lock of ours.
 */
void mana_ib_hwcq_event(struct mana_hwcq *cq)
{
	/*
	 * An event for the previous ring with this id can still be in the EQ, and
	 * ib_alloc_cq() arms a CQ before its caller is ready for one.
	 */
	if (unlikely(!READ_ONCE(cq->used)))
		return;

	if (unlikely(mana_kcq_period(cq->kcq)))
		mana_ib_kcq_sample_load(cq->kcq);
	mana_kcq_event(cq->kcq);
}

/* A period of moderation ends. Call the handler even for nothing, so that it arms again. */
enum hrtimer_restart mana_ib_kcq_timer(struct hrtimer *timer)
{
	struct mana_kcq *kcq = container_of(timer, struct mana_kcq, timer);

	mana_ib_kcq_end_period(kcq);
	mana_kcq_event(kcq);
	return HRTIMER_NORESTART;
}

static void mana_kcq_work(struct work_struct *work)
{
	struct mana_kcq *kcq = container_of(work, struct mana_kcq, work);
	struct ib_cq *ibcq = kcq->ibcq;

	/* A handler may raise a softirq. local_bh_enable() runs it at once. */
	local_bh_disable();

	if (xchg(&kcq->report_overflow, 0) && ibcq->event_handler) {
		struct ib_event event = {
			.device = ibcq->device,
			.element.cq = ibcq,
			.event = IB_EVENT_CQ_ERR,
		};

		ibcq->event_handler(&event, ibcq->cq_context);
	}
	mana_kcq_notify(kcq);

	local_bh_enable();
}

/*
 * Arm a ring from which nothing has been read since the last doorbell. The adapter
 * would ignore a doorbell with the same index, and reject one with an index that
 * it has not reached. If it has written no CQE since, it is still armed and needs
 * none. If it has, arm one entry further on, as the vendor's driver does. That fires
 * at once if there are more.
 */
static noinline void mana_hwcq_rearm(struct mana_hwcq *cq)
{
	/*
	 * Order the store to kcq->armed before the look at the ring; there may be
	 * no doorbell to do it. Then either we see the new CQE, or its interrupt
	 * sees the flag. Pairs with the xchg() in mana_kcq_notify().
	 */
	smp_mb();

	if (!mana_ib_cq_ring_empty(&cq->ring, cq->ring.rung))
		mana_cq_ring_db(&cq->ring, cq->ring.rung + 1, true);
}

static __always_inline void mana_hwcq_arm_ring(struct mana_hwcq *cq)
{
	if (likely(mana_cq_ring_passed(&cq->ring)))
		mana_cq_ring_db(&cq->ring, cq->ring.head, true);
	else
		mana_hwcq_rearm(cq);
}

/* If @held, the timer of moderation calls the handler instead. */
static __always_inline int mana_hwcq_arm(struct mana_hwcq *cq, enum ib_cq_notify_flags flags,
					 bool held)
{
	bool unread = false;

	guard(spinlock_irqsave)(&cq->lock);

	trace_mana_ib_arm_cq(cq);
	if (likely(mana_hwcq_live(cq)) && !held) {
		if (cq->deferrable)
			cq->deferred = mana_ib_hwcq_defer(cq);
		/* What a deferred ring has got since the poll can wait like the rest. */
		if (!cq->deferred) {
			mana_hwcq_arm_ring(cq);
			unread = mana_cq_ring_peek(&cq->ring) != MANA_CQE_EMPTY;
		}
	}

	if (likely(!unread && list_empty(&cq->ready)))
		return 0;
	if (flags & IB_CQ_REPORT_MISSED_EVENTS)
		return 1;

	if (!list_empty(&cq->ready))
		mana_ib_hwcq_kick(cq);
	return 0;
}

/* Arm @cq and the rings after it. */
static noinline int mana_hwcq_arm_from(struct mana_hwcq *cq, enum ib_cq_notify_flags flags,
				       bool held)
{
	int missed = 0;

	for (; cq; cq = mana_hwcq_next(cq))
		missed |= mana_hwcq_arm(cq, flags, held);
	return missed;
}

static noinline int mana_kcq_arm_moderated(struct mana_kcq *kcq, enum ib_cq_notify_flags flags)
{
	return mana_hwcq_arm_from(kcq->first, flags, mana_ib_kcq_start_period(kcq));
}

/**
 * mana_ib_kcq_arm() - ask for one call of the completion handler
 * @kcq: the CQ
 * @flags: the adapter cannot wait for solicited completions only, so any will
 *	do, as verbs allows
 *
 * Return: 1 if asked to report missed events and a poll may find something.
 */
int mana_ib_kcq_arm(struct mana_kcq *kcq, enum ib_cq_notify_flags flags)
{
	struct mana_hwcq *cq = kcq->first;
	int missed;

	/* Whoever takes a ring's lock after us sees this. */
	WRITE_ONCE(kcq->armed, 1);
	if (unlikely(mana_kcq_period(kcq)))
		return mana_kcq_arm_moderated(kcq, flags);

	missed = mana_hwcq_arm(cq, flags, false);
	cq = mana_hwcq_next(cq);
	if (unlikely(cq))
		missed |= mana_hwcq_arm_from(cq, flags, false);
	return missed;
}

/*
 * The iSER target deadlocks if a command overtakes the completion that frees its tag. So report
 * deferred sends first, and after them only CQEs that had been written before. Sends cannot starve
 * receives, for which their consumers wait before long. Of the other rings, a round that runs out
 * of room stops at one, and the next starts after it.
 */
static int mana_kcq_poll_round(struct mana_kcq *kcq, int budget, struct ib_wc *wc, bool *more)
{
	/* Pairs with the release below, which passes on that of mana_ib_kcq_append(). */
	struct mana_hwcq *start = smp_load_acquire(&kcq->turn), *cq;
	int count = 0;

	for (cq = kcq->first; cq; cq = mana_hwcq_next(cq))
		if (!READ_ONCE(cq->deferrable))
			mana_ib_hwcq_mark(cq);

	for (cq = kcq->first; cq; cq = mana_hwcq_next(cq))
		if (READ_ONCE(cq->deferrable))
			count += mana_ib_hwcq_poll(cq, budget - count, wc + count);

	for (cq = start; count < budget;) {
		if (!READ_ONCE(cq->deferrable))
			count += mana_ib_hwcq_poll_to_mark(cq, budget - count, wc + count, more);
		cq = mana_hwcq_next(cq) ?: kcq->first;
		if (cq == start)
			break;
	}
	/* Pairs with the acquire above. */
	smp_store_release(&kcq->turn, cq);

	/* The flush of a send may have been waiting for the receives of a later ring. */
	for (cq = kcq->first; cq && count; cq = mana_hwcq_next(cq))
		*more |= !list_empty_careful(&cq->ready);
	return count;
}

/* The slow path of mana_kcq_poll(), for a CQ of several rings */
int mana_ib_kcq_poll_rings(struct mana_kcq *kcq, int budget, struct ib_wc *wc)
{
	int count = 0;
	bool more;

	do {
		more = false;
		count += mana_kcq_poll_round(kcq, budget - count, wc + count, &more);
	} while (more && count < budget);
	return count;
}

/**
 * mana_ib_hwcq_recover_event() - deliver an event that the adapter has dropped
 * @cq: the ring
 *
 * When an EQ is nearly full, the adapter replaces completion events by one that
 * names no CQ.
 *
 * Return: true if the consumer is still waiting although a CQE has come since it
 * armed.
 */
bool mana_ib_hwcq_recover_event(struct mana_hwcq *cq)
{
	struct mana_cq_ring *ring = &cq->ring;

	if (!READ_ONCE(cq->kcq->armed))
		return false;

	guard(spinlock_irqsave)(&cq->lock);

	if (!mana_hwcq_live(cq) || cq->deferred || hrtimer_active(&cq->kcq->timer) ||
	    (!mana_cq_ring_passed(ring) && mana_ib_cq_ring_empty(ring, ring->rung)))
		return false;

	mana_stat_inc(cq->kcq->stats, MANA_STAT_RECOVERED_EVENTS);
	mana_ib_hwcq_kick(cq);
	return true;
}

/**
 * mana_ib_kcq_init() - set up the software side of a CQ
 * @kcq: zeroed
 * @first: its first ring, which mana_ib_hwcq_init() sets up next
 * @ibcq: holds the consumer's handlers
 * @workqueue: for handler calls that software causes; must be WQ_MEM_RECLAIM
 * @stats: where to count what goes wrong
 */
void mana_ib_kcq_init(struct mana_kcq *kcq, struct mana_hwcq *first, struct ib_cq *ibcq,
		      struct workqueue_struct *workqueue, struct mana_stats *stats)
{
	kcq->first = first;
	kcq->last = first;
	kcq->turn = first;
	kcq->ibcq = ibcq;
	kcq->stats = stats;
	kcq->workqueue = workqueue;
	spin_lock_init(&kcq->lock);
	INIT_WORK(&kcq->work, mana_kcq_work);
	hrtimer_setup(&kcq->timer, mana_ib_kcq_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
}

/* Add the new ring @cq. The caller serialises this. */
void mana_ib_kcq_append(struct mana_kcq *kcq, struct mana_hwcq *cq)
{
	/* The consumer may have armed already. If not, the event is ignored. */
	mana_hwcq_arm_from(cq, IB_CQ_NEXT_COMP, false);

	/*
	 * An arm sets the armed flag, takes this lock, and then looks for further rings. So
	 * either it finds the new one, or that one's first event finds the flag.
	 */
	guard(spinlock_irqsave)(&kcq->first->lock);
	/* Pairs with the acquire in mana_hwcq_next(). */
	smp_store_release(&kcq->last->next, cq);
	kcq->last = cq;
}

/**
 * mana_ib_kcq_find_room() - choose the ring in which a new work queue completes
 * @kcq: the CQ
 * @depth: of the work queue
 * @extra: how many CQEs it can have waiting beside one for each request; not 0
 * @deferrable: it is a send queue whose completions may be deferred
 *
 * The consumer leaves no more completions unpolled than it has asked for. A queue that is as
 * deep as a whole ring gets one to itself, which overflows only if the queue fails when it is full.
 *
 * Context: the caller serialises this, and gives the ring @depth, @extra and @deferrable.
 * Return: the ring, or NULL if none has room.
 */
struct mana_hwcq *mana_ib_kcq_find_room(struct mana_kcq *kcq, u32 depth, u32 extra,
					bool deferrable)
{
	struct mana_hwcq *cq;

	for (cq = kcq->first; cq; cq = mana_hwcq_next(cq)) {
		u32 cqes = min_t(u32, cq->requests + depth, kcq->ibcq->cqe);

		if (cq->deferrable != deferrable && (cq->extra || READ_ONCE(cq->used)))
			continue;
		if (cq->extra)
			cqes += cq->extra + extra;
		if (cqes <= BIT(cq->ring.order) && mana_hwcq_live(cq))
			break;
	}
	return cq;
}

/* End the handler calls that software makes; the caller ends those of the interrupt. Sleeps. */
void mana_ib_kcq_silence(struct mana_kcq *kcq)
{
	scoped_guard(spinlock_irqsave, &kcq->lock)
		kcq->silenced = true;
	hrtimer_cancel(&kcq->timer);
	disable_work_sync(&kcq->work);
}
