// SPDX-License-Identifier: GPL-2.0
/* Setting up a kernel CQ, and its hash table of the QPs that complete on it. */

#include "datapath/poll.h"

#define MANA_KCQ_MIN_SPARE	64

/*
 * Returns the entries of a ring for @cqe work completions. It needs spare
 * room, because the adapter overwrites a full ring and some CQEs stand for no
 * work completion; see mana_ib_cq_reserve().
 */
u32 mana_ib_kcq_entries(u32 cqe)
{
	return roundup_pow_of_two(cqe + max(cqe / 2, MANA_KCQ_MIN_SPARE));
}

/**
 * mana_ib_kcq_init() - set up the software side of a CQ
 * @cq: zeroed
 * @first: @cq, or the one that was made first for @ibcq
 * @ibcq: holds the consumer's handlers
 * @mem: the zeroed ring
 * @db: the doorbell page
 * @workqueue: for handler calls that software causes; must be WQ_MEM_RECLAIM
 * @stats: where to count what goes wrong
 */
void mana_ib_kcq_init(struct mana_kcq *cq, struct mana_kcq *first, struct ib_cq *ibcq,
		      const struct mana_ring *mem, void __iomem *db,
		      struct workqueue_struct *workqueue, struct mana_stats *stats)
{
	spin_lock_init(&cq->lock);
	mana_ib_cq_ring_init(&cq->ring, mem, db);
	cq->links = cq->first_links;
	cq->link_mask = MANA_KCQ_MIN_LINKS - 1;
	INIT_LIST_HEAD(&cq->ready);
	cq->first = first;
	cq->ibcq = ibcq;
	cq->stats = stats;
	cq->workqueue = workqueue;
	INIT_WORK(&cq->work, mana_ib_kcq_work);
	hrtimer_setup(&cq->timer, mana_ib_kcq_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
}

/* Make @cq, which is new, the ring after @last. The caller serialises this with moderation. */
void mana_ib_kcq_append(struct mana_kcq *last, struct mana_kcq *cq)
{
	mana_ib_kcq_moderate(cq, last->period);
	/* The consumer may have armed already. If not, the event is ignored. */
	mana_ib_kcq_arm(cq, IB_CQ_NEXT_COMP);

	/*
	 * An arm sets the armed flag under this lock, and then looks for further rings. So
	 * either it finds the new one, or that one's first event finds the flag.
	 */
	guard(spinlock_irqsave)(&cq->first->lock);
	/* Pairs with the acquire in mana_kcq_next(). */
	smp_store_release(&last->next, cq);
}

static void mana_kcq_free_links(struct mana_kcq *cq, struct hlist_head *links)
{
	if (links != cq->first_links)
		kvfree(links);
}

/* After mana_ib_kcq_silence(), and with no QP left. Sleeps. */
void mana_ib_kcq_cleanup(struct mana_kcq *cq)
{
	/* An older RDMA core can still call mana_ib_kcq_query(), when the ring is freed. */
	scoped_guard(spinlock_irqsave, &cq->lock)
		cq->destroyed = true;

	mana_kcq_free_links(cq, cq->links);
}

/* Never read the ring or ring a doorbell again. From now on polls only flush. */
void mana_ib_kcq_detach(struct mana_kcq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	WRITE_ONCE(cq->overflowed, true);
}

/* Returns the table that is no longer needed. */
static struct hlist_head *mana_kcq_rehash(struct mana_kcq *cq,
					  struct hlist_head *links, u32 mask)
{
	struct mana_kcq_link *link;
	struct hlist_node *next;
	u32 i;

	guard(spinlock_irqsave)(&cq->lock);

	if (mask <= cq->link_mask)
		return links;

	swap(links, cq->links);
	swap(mask, cq->link_mask);
	for (i = 0; i <= mask; i++)
		hlist_for_each_entry_safe(link, next, &links[i], node)
			hlist_add_head(&link->node, mana_kcq_bucket(cq, link->key));
	return links;
}

/* Grow the table for one more QP. If that fails, look-ups are only slower. Sleeps. */
void mana_ib_kcq_grow(struct mana_kcq *cq)
{
	struct hlist_head *links;
	u32 size;

	scoped_guard(spinlock_irqsave, &cq->lock) {
		size = min(roundup_pow_of_two(2 * (cq->nr_links + 2)), BIT(MANA_KCQ_MAX_LINK_BITS));
		if (size - 1 <= cq->link_mask)
			return;
	}

	links = kvcalloc(size, sizeof(*links), GFP_KERNEL | __GFP_NOWARN);
	if (links)
		mana_kcq_free_links(cq, mana_kcq_rehash(cq, links, size - 1));
}

void mana_ib_kcq_link(struct mana_kcq *cq, struct mana_kcq_link *link)
{
	lockdep_assert_held(&cq->lock);

	hlist_add_head(&link->node, mana_kcq_bucket(cq, link->key));
	cq->nr_links++;
	WRITE_ONCE(cq->used, true);
}

void mana_ib_kcq_unlink(struct mana_kcq *cq, struct mana_kcq_link *link)
{
	lockdep_assert_held(&cq->lock);

	if (hlist_unhashed(&link->node))
		return;
	hlist_del_init(&link->node);
	cq->nr_links--;
}

/* Have the next poll look at @wq, whether or not a CQE names it. */
void mana_ib_kwq_set_ready(struct mana_kwq *wq)
{
	lockdep_assert_held(&wq->cq->lock);

	if (list_empty(&wq->ready))
		list_add_tail(&wq->ready, &wq->cq->ready);
}

/* Count and trace a CQE that is ignored. A NOP is not counted: it is only padding. */
void mana_ib_kcq_drop(struct mana_kcq *cq, const struct mana_cqe *cqe, enum mana_stat reason)
{
	if (le32_get_bits(cqe->head, MANA_CQE_TYPE) == MANA_CQE_NOP)
		return;

	mana_stat_inc(cq->stats, reason);
	trace_mana_ib_cqe_drop(cq, cqe, reason);
}

/**
 * mana_ib_kcq_purge() - drop unread CQEs that must not be seen
 * @cq: the CQ
 * @qp: drop those of this QP, besides those of no attached QP; may be NULL
 *
 * The remaining CQEs move up to the producer's end of the ring, and the head
 * advances, so the adapter can reuse the room at once.
 */
void mana_ib_kcq_purge(struct mana_kcq *cq, const struct mana_kqp *qp)
{
	struct mana_cq_ring *ring = &cq->ring;
	u32 end, from, to;
	struct mana_kwq *wq;

	lockdep_assert_held(&cq->lock);

	if (cq->overflowed)
		return;

	end = mana_ib_cq_ring_produced(ring);
	for (from = end, to = end; from != ring->head;) {
		const struct mana_cqe *cqe = mana_cq_ring_at(ring, --from);
		struct mana_kqp *owner = mana_kcq_find(cq, cqe);

		if (!owner || owner == qp)
			mana_ib_kcq_drop(cq, cqe, MANA_STAT_DROP_NO_QP);
		else if (--to != from)
			mana_ib_cq_ring_move(ring, to, from);
	}
	if (to == ring->head)
		return;

	mana_ib_cq_ring_seek(ring, to);
	mana_cq_ring_credit(ring);

	/* A CQE that a flush waits for may now lie beyond flush_at, so wait for them all. */
	list_for_each_entry(wq, &cq->ready, ready)
		wq->flush_at = end;
}

/* The adapter has overwritten unread CQEs. We cannot tell whose, so fail every QP on the CQ. */
void mana_ib_kcq_overflow(struct mana_kcq *cq)
{
	struct mana_kcq_link *link;
	u32 i;

	lockdep_assert_held(&cq->lock);

	WRITE_ONCE(cq->overflowed, true);
	mana_stat_inc(cq->stats, MANA_STAT_CQ_OVERFLOWS);
	for (i = 0; i <= cq->link_mask; i++)
		hlist_for_each_entry(link, &cq->links[i], node)
			if (link->key & MANA_CQE_IS_SQ)
				mana_kqp_fault(link->qp, MANA_FAULT_FATAL, NULL);

	WRITE_ONCE(cq->report_overflow, 1);
	queue_work(cq->workqueue, &cq->work);
}
