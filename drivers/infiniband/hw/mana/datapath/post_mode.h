/* SPDX-License-Identifier: GPL-2.0 */
/**
 * DOC: Post modes
 *
 * A state change must know when no post can ring a doorbell any more. So a post
 * reads its queue's mode once, between mana_post_begin() and mana_post_end(),
 * and mana_kwq_set_mode() returns only when no post still acts on the old value.
 *
 * Ordinarily both take the queue's lock. If the consumer serialises its own
 * posts, they take no lock but are RCU readers, and the state change waits for a
 * grace period. A full barrier in each post would do too, but costs as much as
 * the lock.
 */
#ifndef _MANA_IB_POST_MODE_H
#define _MANA_IB_POST_MODE_H

#include <linux/rcupdate.h>

#include "compat.h"
#include "datapath/datapath.h"

static __always_inline enum mana_post_mode mana_post_begin(struct mana_kwq *wq,
							   unsigned long *flags)
	__no_context_analysis
{
	if (!wq->serialized) {
		spin_lock_irqsave(&wq->lock, *flags);
	} else {
		*flags = 0;
		rcu_read_lock();
		if (IS_ENABLED(CONFIG_DEBUG_SPINLOCK))
			WARN_ONCE(atomic_inc_return(&wq->posters) > 1,
				  "mana_ib: posts overlap on a serialised QP\n");
	}

	/* Pairs with the release in mana_kwq_store_mode(). */
	return smp_load_acquire(&wq->mode);
}

static __always_inline void mana_post_end(struct mana_kwq *wq, unsigned long flags)
	__no_context_analysis
{
	if (!wq->serialized) {
		spin_unlock_irqrestore(&wq->lock, flags);
	} else {
		if (IS_ENABLED(CONFIG_DEBUG_SPINLOCK))
			atomic_dec(&wq->posters);
		rcu_read_unlock();
	}
}

/* By itself this does not wait for posts that take no lock. */
static inline void mana_kwq_store_mode(struct mana_kwq *wq, enum mana_post_mode mode)
{
	lockdep_assert_held(&wq->lock);

	/* Pairs with the acquire in mana_post_begin(). */
	smp_store_release(&wq->mode, mode);
}

/**
 * mana_kwq_set_mode() - change what posts do, and wait for those under way
 * @wq: the queue
 * @mode: what they do from now on
 *
 * Context: callers are serialised. Sleeps if the consumer serialises its posts.
 */
static inline void mana_kwq_set_mode(struct mana_kwq *wq, enum mana_post_mode mode)
{
	enum mana_post_mode old = wq->mode;

	scoped_guard(spinlock_irqsave, &wq->lock)
		mana_kwq_store_mode(wq, mode);

	/* No need to wait for a post that was refused: it touches nothing. */
	if (wq->serialized && old != mode && old != MANA_POST_REFUSE)
		synchronize_rcu();
}

#endif /* _MANA_IB_POST_MODE_H */
