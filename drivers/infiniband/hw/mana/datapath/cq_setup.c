// SPDX-License-Identifier: GPL-2.0
/* Setting up one ring of a kernel CQ, and its hash table of the QPs that complete on it. */

#include "datapath/defer.h"
#include "datapath/poll.h"

#define MANA_KCQ_MIN_SPARE	64

/*
 * Returns the entries of a ring for @cqe work completions. It needs spare
 * room, because the adapter overwrites a full ring and some CQEs stand for no
 * work completion; see mana_ib_kcq_find_room().
 */
u32 mana_ib_kcq_entries(u32 cqe)
{
	return roundup_pow_of_two(cqe + max(cqe / 2, MANA_KCQ_MIN_SPARE));
}

/* @cq and @mem are zeroed. */
void mana_ib_hwcq_init(struct mana_hwcq *cq, struct mana_kcq *kcq, const struct mana_ring *mem,
		       void __iomem *db)
{
	spin_lock_init(&cq->lock);
	mana_ib_cq_ring_init(&cq->ring, mem, db);
	cq->links = cq->first_links;
	cq->link_mask = MANA_HWCQ_MIN_LINKS - 1;
	INIT_LIST_HEAD(&cq->ready);
	INIT_LIST_HEAD(&cq->urgent);
	timer_setup(&cq->backstop, mana_ib_hwcq_backstop, 0);
	cq->kcq = kcq;
}

static void mana_hwcq_free_links(struct mana_hwcq *cq, struct hlist_head *links)
{
	if (links != cq->first_links)
		kvfree(links);
}

/* After mana_ib_kcq_silence(), and with no QP left. Sleeps. */
void mana_ib_hwcq_cleanup(struct mana_hwcq *cq)
{
	/* An older RDMA core can still call mana_ib_hwcq_query(), when the ring is freed. */
	scoped_guard(spinlock_irqsave, &cq->lock)
		WRITE_ONCE(cq->state, MANA_HWCQ_DESTROYED);

	timer_delete_sync(&cq->backstop);
	mana_hwcq_free_links(cq, cq->links);
}

/* Never read the ring or ring a doorbell again. From now on polls only flush. */
void mana_ib_hwcq_detach(struct mana_hwcq *cq)
{
	guard(spinlock_irqsave)(&cq->lock);
	WRITE_ONCE(cq->state, MANA_HWCQ_DETACHED);
}

/* Returns the table that is no longer needed. */
static struct hlist_head *mana_hwcq_rehash(struct mana_hwcq *cq,
					   struct hlist_head *links, u32 mask)
{
	struct mana_hwcq_link *link;
	struct hlist_node *next;
	u32 i;

	guard(spinlock_irqsave)(&cq->lock);

	if (mask <= cq->link_mask)
		return links;

	swap(links, cq->links);
	swap(mask, cq->link_mask);
	for (i = 0; i <= mask; i++)
		hlist_for_each_entry_safe(link, next, &links[i], node)
			hlist_add_head(&link->node, mana_hwcq_bucket(cq, link->key));
	return links;
}

/* Grow the table for one more QP. If that fails, look-ups are only slower. Sleeps. */
void mana_ib_hwcq_grow(struct mana_hwcq *cq)
{
	struct hlist_head *links;
	u32 size;

	scoped_guard(spinlock_irqsave, &cq->lock) {
		size = min(roundup_pow_of_two(2 * (cq->nr_links + 2)),
			   BIT(MANA_HWCQ_MAX_LINK_BITS));
		if (size - 1 <= cq->link_mask)
			return;
	}

	links = kvcalloc(size, sizeof(*links), GFP_KERNEL | __GFP_NOWARN);
	if (links)
		mana_hwcq_free_links(cq, mana_hwcq_rehash(cq, links, size - 1));
}

void mana_ib_hwcq_link(struct mana_hwcq *cq, struct mana_hwcq_link *link)
{
	lockdep_assert_held(&cq->lock);

	hlist_add_head(&link->node, mana_hwcq_bucket(cq, link->key));
	cq->nr_links++;
	WRITE_ONCE(cq->used, true);
}

void mana_ib_hwcq_unlink(struct mana_hwcq *cq, struct mana_hwcq_link *link)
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

/*
 * Call the handler, if the CQ is armed, for completions that no interrupt will
 * announce. If it is not armed, mana_ib_kcq_arm() finds cq->ready under the same
 * lock.
 */
void mana_ib_hwcq_kick(struct mana_hwcq *cq)
{
	lockdep_assert_held(&cq->lock);

	if (READ_ONCE(cq->kcq->armed))
		queue_work(cq->kcq->workqueue, &cq->kcq->work);
}

/* Count and trace a CQE that is ignored. A NOP is not counted: it is only padding. */
void mana_ib_hwcq_drop(struct mana_hwcq *cq, const struct mana_cqe *cqe, enum mana_stat reason)
{
	if (le32_get_bits(cqe->head, MANA_CQE_TYPE) == MANA_CQE_NOP)
		return;

	mana_stat_inc(cq->kcq->stats, reason);
	trace_mana_ib_cqe_drop(cq, cqe, reason);
}

/**
 * mana_ib_hwcq_purge() - drop unread CQEs that must not be seen
 * @cq: the CQ
 * @qp: drop those of this QP, besides those of no attached QP; may be NULL
 *
 * The remaining CQEs move up to the producer's end of the ring, and the head
 * advances, so the adapter can reuse the room at once.
 */
void mana_ib_hwcq_purge(struct mana_hwcq *cq, const struct mana_kqp *qp)
{
	struct mana_cq_ring *ring = &cq->ring;
	u32 end, from, to;
	struct mana_kwq *wq;

	lockdep_assert_held(&cq->lock);

	if (!mana_hwcq_live(cq))
		return;

	end = mana_ib_cq_ring_produced(ring);
	for (from = end, to = end; from != ring->head;) {
		const struct mana_cqe *cqe = mana_cq_ring_at(ring, --from);
		struct mana_kqp *owner = mana_hwcq_find(cq, cqe);

		if (!owner || owner == qp)
			mana_ib_hwcq_drop(cq, cqe, MANA_STAT_DROP_NO_QP);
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

/* The adapter has overwritten unread CQEs. We cannot tell whose, so fail every QP on the ring. */
void mana_ib_hwcq_overflow(struct mana_hwcq *cq)
{
	struct mana_hwcq_link *link;
	u32 i;

	lockdep_assert_held(&cq->lock);

	WRITE_ONCE(cq->state, MANA_HWCQ_OVERFLOWED);
	mana_stat_inc(cq->kcq->stats, MANA_STAT_CQ_OVERFLOWS);
	for (i = 0; i <= cq->link_mask; i++)
		hlist_for_each_entry(link, &cq->links[i], node)
			if (link->key & MANA_CQE_IS_SQ)
				mana_kqp_fault(link->qp, MANA_FAULT_FATAL, NULL);

	WRITE_ONCE(cq->kcq->report_overflow, 1);
	queue_work(cq->kcq->workqueue, &cq->kcq->work);
}
