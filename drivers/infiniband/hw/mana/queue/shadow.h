/* SPDX-License-Identifier: GPL-2.0 */
/**
 * DOC: Shadow queues
 *
 * A shadow queue remembers each work request until it completes, because the
 * adapter's CQEs carry no wr_id. At any time there is one poster, which is a
 * thread in ib_post_send() or ib_post_recv(), and one poller, in ib_poll_cq().
 * The two share no lock::
 *
 *	poster				poller
 *	fill entries
 *	mana_shadow_publish()	---->	mana_shadow_published()
 *	ring the doorbell		read entries
 *	mana_shadow_freed()	<----	mana_shadow_free()
 *	reuse entries and WQEs
 *
 * Indexes count work requests and wrap at 2^32.
 */
#ifndef _MANA_IB_SHADOW_H
#define _MANA_IB_SHADOW_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/cache.h>
#include <linux/log2.h>
#include <linux/slab.h>
#include <linux/types.h>
#include <asm/barrier.h>

/**
 * struct mana_shadow_entry - one outstanding work request
 * @wr_id: the consumer's cookie
 * @psn: send queues: the last PSN used by this or an earlier request, counted
 *	in 32 bits, because a full queue can span more than the wire's 2^24
 * @offset: receive queues: where the WQE starts in its ring
 * @meta: send queues: MANA_SHADOW_* fields
 * @room: receive queues: the longest message that needs no further look. That is the
 *	size of its buffers, up to U32_MAX, or 0 if they need a DMA sync.
 */
struct mana_shadow_entry {
	u64 wr_id;
	union {
		u32 psn;
		u32 offset;
	};
	union {
		u32 meta;
		u32 room;
	};
};

static_assert(sizeof(struct mana_shadow_entry) == 16);

#define MANA_SHADOW_LENGTH	GENMASK(24, 0)	/* bytes: RC's message, UD's WQE */
#define MANA_SHADOW_SIGNALED	BIT(25)
#define MANA_SHADOW_WAKE	BIT(26)		/* a waiter: @psn has to be armed */
#define MANA_SHADOW_MM		BIT(27)		/* on the MMQ */
#define MANA_SHADOW_OP		GENMASK(31, 28)

enum mana_shadow_op {
	MANA_SHADOW_SEND,
	MANA_SHADOW_WRITE,
	MANA_SHADOW_REG_MR,
	MANA_SHADOW_LOCAL_INV,
	MANA_SHADOW_READ,
	MANA_SHADOW_OPS = 16
};

struct mana_shadow {
	struct mana_shadow_entry *entries;
	u32 mask;
	u32 depth;

	/* The poster's */
	u32 tail ____cacheline_aligned_in_smp;
	u32 full_at;	/* cached head + depth, to keep off the poller's cache line */

	/* The poller's */
	u32 head ____cacheline_aligned_in_smp;
};

/* Neither the poster nor the poller may be running. */
static inline void mana_shadow_reset(struct mana_shadow *shadow)
{
	shadow->tail = 0;
	shadow->head = 0;
	shadow->full_at = shadow->depth;
}

/* The array has a spare entry, so that ib_drain_qp() can post to a full queue. */
static inline int mana_shadow_init(struct mana_shadow *shadow, u32 depth)
{
	u32 size = roundup_pow_of_two(depth + 1);

	shadow->entries = kvcalloc(size, sizeof(*shadow->entries), GFP_KERNEL);
	if (!shadow->entries)
		return -ENOMEM;

	shadow->mask = size - 1;
	shadow->depth = depth;
	mana_shadow_reset(shadow);
	return 0;
}

static inline void mana_shadow_cleanup(struct mana_shadow *shadow)
{
	kvfree(shadow->entries);
}

static inline struct mana_shadow_entry *
mana_shadow_at(const struct mana_shadow *shadow, u32 index)
{
	return &shadow->entries[index & shadow->mask];
}

/* Poster: the index of the next entry to fill. */
static inline u32 mana_shadow_tail(const struct mana_shadow *shadow)
{
	return shadow->tail;
}

/* Poster: the oldest entry that the poller may still be reading. */
static inline u32 mana_shadow_freed(const struct mana_shadow *shadow)
{
	/* Pairs with the release in mana_shadow_free(). */
	return smp_load_acquire(&shadow->head);
}

/* Poster: would an entry at @index exceed the depth? */
static inline bool mana_shadow_full(struct mana_shadow *shadow, u32 index)
{
	if (likely(index != shadow->full_at))
		return false;

	shadow->full_at = mana_shadow_freed(shadow) + shadow->depth;
	return index == shadow->full_at;
}

/* Poster: is even the spare entry taken? Only requests that get no WQE may use it. */
static inline bool mana_shadow_exhausted(const struct mana_shadow *shadow,
					 u32 index)
{
	return index - mana_shadow_freed(shadow) > shadow->mask;
}

/**
 * mana_shadow_publish() - hand filled entries to the poller
 * @shadow: the queue
 * @index: the end of those entries
 *
 * Context: the poster, before it rings the doorbell.
 */
static inline void mana_shadow_publish(struct mana_shadow *shadow, u32 index)
{
	/* Pairs with the acquire in mana_shadow_published(). */
	smp_store_release(&shadow->tail, index);
}

/* Poller: the index of the oldest entry. */
static inline u32 mana_shadow_head(const struct mana_shadow *shadow)
{
	return shadow->head;
}

/* Poller: the end of the entries that it may read. */
static inline u32 mana_shadow_published(const struct mana_shadow *shadow)
{
	/* Pairs with the release in mana_shadow_publish(). */
	return smp_load_acquire(&shadow->tail);
}

/**
 * mana_shadow_free() - release entries to the poster, and with them their WQEs
 * @shadow: the queue
 * @index: the end of those entries
 *
 * Context: the poller, once it has read all that it needs of them.
 */
static inline void mana_shadow_free(struct mana_shadow *shadow, u32 index)
{
	/* Pairs with the acquire in mana_shadow_freed(). */
	smp_store_release(&shadow->head, index);
}

#endif /* _MANA_IB_SHADOW_H */
