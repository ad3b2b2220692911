// SPDX-License-Identifier: GPL-2.0
/* Leaving a ring of send completions unarmed, and arming it after all. defer.h says when. */

#include "datapath/defer.h"

/* Deferral starts after this many arms that have each come before the backstop would. */
#define MANA_DEFER_MIN_ARMS	4

/* The timer wheel rounds up, so this runs a timer at the second tick from now. */
#define MANA_BACKSTOP_JIFFIES	1

/* urgent_end may be over 2^31 requests old, so a signed difference would not do. */
static bool mana_sq_is_urgent(const struct mana_kqp *qp)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 head = mana_shadow_head(shadow);

	return qp->urgent_end - head - 1 < mana_shadow_published(shadow) - head;
}

/* Queues leave the list here, so the cost does not grow with the number of QPs. */
static bool mana_hwcq_is_urgent(struct mana_hwcq *cq)
{
	struct mana_kqp *qp, *next;

	list_for_each_entry_safe(qp, next, &cq->urgent, urgent) {
		if (mana_sq_is_urgent(qp))
			return true;
		list_del_init(&qp->urgent);
	}
	return false;
}

/**
 * mana_ib_hwcq_defer() - decide whether a ring stays unarmed when its consumer arms
 * @cq: live and deferrable, with its lock held
 *
 * Return: true if it does, in which case the backstop is pending.
 */
bool mana_ib_hwcq_defer(struct mana_hwcq *cq)
{
	unsigned long now = jiffies;

	/* With nothing read since the last doorbell, the adapter would ignore a later one. */
	if (!mana_cq_ring_passed(&cq->ring))
		return false;

	if (now - cq->last_arm > MANA_BACKSTOP_JIFFIES)
		cq->recent_arms = 0;
	cq->last_arm = now;
	if (cq->recent_arms < MANA_DEFER_MIN_ARMS) {
		cq->recent_arms++;
		return false;
	}
	if (mana_hwcq_is_urgent(cq))
		return false;

	/* An arm with no poll must not renew the wait of a CQE that is unread. */
	if (!cq->deferred || cq->deferred_at != cq->ring.head)
		mod_timer(&cq->backstop, now + MANA_BACKSTOP_JIFFIES);
	cq->deferred_at = cq->ring.head;
	return true;
}

static void mana_hwcq_end_deferral(struct mana_hwcq *cq)
{
	lockdep_assert_held(&cq->lock);

	/*
	 * If an event has taken the armed flag, the consumer will poll and arm again, and
	 * that arm takes this lock. The adapter interrupts at once for CQEs that are unread.
	 */
	if (cq->deferred && READ_ONCE(cq->kcq->armed) && mana_hwcq_live(cq))
		mana_cq_ring_db(&cq->ring, cq->ring.head, true);
	cq->deferred = false;
}

void mana_ib_hwcq_backstop(struct timer_list *timer)
{
	struct mana_hwcq *cq = container_of(timer, struct mana_hwcq, backstop);

	guard(spinlock_irqsave)(&cq->lock);

	if (cq->deferred)
		mana_stat_inc(cq->kcq->stats, MANA_STAT_BACKSTOPS);
	mana_hwcq_end_deferral(cq);
}

/*
 * @kcq has an event. Returns the separate send CQ of its QP, if that has a deferred completion.
 * The caller is an RCU reader.
 */
struct mana_kcq *mana_ib_kcq_deferred_sends(struct mana_kcq *kcq)
{
	struct mana_kqp *qp = rcu_dereference(kcq->deferring_qp);
	struct mana_hwcq *cq;

	if (!qp)
		return NULL;

	cq = qp->sq.cq;
	guard(spinlock_irqsave)(&cq->lock);
	if (!cq->deferred || !mana_hwcq_live(cq) || mana_cq_ring_peek(&cq->ring) == MANA_CQE_EMPTY)
		return NULL;
	return cq->kcq;
}

static void mana_sq_make_urgent(struct mana_kqp *qp)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 head = mana_shadow_head(shadow), end = mana_shadow_published(shadow);

	while (end != head && !(mana_shadow_at(shadow, end - 1)->meta & MANA_SHADOW_WAKE))
		end--;
	if (end == head)
		return;

	qp->urgent_end = end;
	if (list_empty(&qp->urgent))
		list_add_tail(&qp->urgent, &qp->sq.cq->urgent);
	mana_hwcq_end_deferral(qp->sq.cq);
}

/**
 * mana_ib_sq_expedite() - have every waiter that is posted so far complete without deferral
 * @qp: attached, and its sends may be deferred
 *
 * Context: the poster, or the poller of its receives. That holds the lock of another ring, which
 * is not deferrable, so no two tasks take the same two locks in opposite orders.
 */
void mana_ib_sq_expedite(struct mana_kqp *qp)
{
	struct mana_hwcq *cq = qp->sq.cq;
	unsigned long flags;

	spin_lock_irqsave_nested(&cq->lock, flags, SINGLE_DEPTH_NESTING);
	mana_sq_make_urgent(qp);
	spin_unlock_irqrestore(&cq->lock, flags);
}

/* The poller has handled an ACK CQE. */
void mana_ib_sq_limit_backlog(struct mana_kqp *qp)
{
	unsigned long now = jiffies;

	if (qp->last_ack == now)
		return;

	qp->last_ack = now;
	mana_sq_make_urgent(qp);
}

/* If the QP has two CQs, the events of one reach the other. A CQ does that for one QP only. */
void mana_ib_defer_init(struct mana_kqp *qp, enum mana_defer defer)
{
	struct mana_kcq *kcq = qp->rq.cq->kcq;

	INIT_LIST_HEAD(&qp->urgent);
	qp->defer = defer;
	if (!defer || kcq == qp->sq.cq->kcq)
		return;

	guard(spinlock_irqsave)(&kcq->lock);
	if (!rcu_access_pointer(kcq->deferring_qp))
		rcu_assign_pointer(kcq->deferring_qp, qp);
}

/* Neither posts nor polls find the QP any more. */
void mana_ib_defer_detach(struct mana_kqp *qp)
{
	guard(spinlock_irqsave)(&qp->sq.cq->lock);
	list_del_init(&qp->urgent);
}

/* On return the events of its receive CQ no longer reach its send CQ. Sleeps. */
void mana_ib_defer_cleanup(struct mana_kqp *qp)
{
	struct mana_kcq *kcq = qp->rq.cq->kcq;

	if (rcu_access_pointer(kcq->deferring_qp) != qp)
		return;

	RCU_INIT_POINTER(kcq->deferring_qp, NULL);
	synchronize_rcu();
}
