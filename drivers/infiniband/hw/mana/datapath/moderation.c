// SPDX-License-Identifier: GPL-2.0
/**
 * DOC: Moderation
 *
 * The adapter has none for RDMA. Instead, an arm may leave every ring unarmed and start a timer,
 * which calls the handler after one period. That saves interrupts only if several CQEs come in a
 * period, and loses no time only if the CPU has other work meanwhile. So periods begin when a
 * number of interrupts in a row have found the CPU busy. They end when one finds it idle, or has
 * too few CQEs. Each such miss doubles the number that the next attempt needs.
 */

#include <linux/sched.h>

#include "datapath/datapath.h"

/* One I/O at a time leaves at most three CQEs: a receive, an ACK CQE and a LOCAL_INV. */
#define MANA_BUSY_CQES		4

/* Interrupts. With the most, attempts that always miss delay one I/O in a thousand. */
#define MANA_MIN_THRESHOLD	16
#define MANA_MAX_THRESHOLD	1024

static u32 mana_kcq_threshold(const struct mana_kcq *kcq)
{
	return MANA_MIN_THRESHOLD + kcq->backoff;
}

/* In an interrupt of a moderated CQ */
void mana_ib_kcq_sample_load(struct mana_kcq *kcq)
{
	guard(spinlock_irqsave)(&kcq->lock);
	if (is_idle_task(current))
		kcq->busy_events = 0;
	else if (kcq->busy_events < MANA_MAX_THRESHOLD)
		kcq->busy_events++;
}

/* The consumer arms a moderated CQ. Returns true if the timer has been started instead. */
bool mana_ib_kcq_start_period(struct mana_kcq *kcq)
{
	guard(spinlock_irqsave)(&kcq->lock);

	if (kcq->busy_events < mana_kcq_threshold(kcq) || kcq->silenced)
		return false;

	hrtimer_start(&kcq->timer, ns_to_ktime((u64)mana_kcq_period(kcq) * NSEC_PER_USEC),
		      HRTIMER_MODE_REL_PINNED);
	return true;
}

static u32 mana_kcq_unread(struct mana_kcq *kcq)
{
	struct mana_hwcq *cq;
	u32 count = 0;

	for (cq = kcq->first; cq; cq = mana_hwcq_next(cq)) {
		guard(spinlock_irqsave)(&cq->lock);

		if (mana_hwcq_live(cq))
			count += mana_ib_cq_ring_produced(&cq->ring) - cq->ring.head;
	}
	return count;
}

/* In the timer's interrupt: has the period been worth its delay? */
void mana_ib_kcq_end_period(struct mana_kcq *kcq)
{
	bool missed = is_idle_task(current) || mana_kcq_unread(kcq) < MANA_BUSY_CQES;

	guard(spinlock_irqsave)(&kcq->lock);
	if (missed) {
		kcq->busy_events = 0;
		kcq->backoff = min(2 * mana_kcq_threshold(kcq), MANA_MAX_THRESHOLD) -
			       MANA_MIN_THRESHOLD;
	} else {
		kcq->backoff -= DIV_ROUND_UP(kcq->backoff, 8);
	}
}
