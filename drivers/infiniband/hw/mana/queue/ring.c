// SPDX-License-Identifier: GPL-2.0
/* Ring operations that are off the fast path. */

#include <linux/log2.h>
#include <linux/minmax.h>

#include "queue/ring.h"

struct mana_unit {
	u64 words[MANA_WQE_UNIT / sizeof(u64)];
};

static void mana_ring_reverse(struct mana_ring *ring, u32 start, u32 end)
{
	while (start + MANA_WQE_UNIT < end) {
		struct mana_unit *a, *b;

		end -= MANA_WQE_UNIT;
		a = mana_ring_at(ring, start);
		b = mana_ring_at(ring, end);
		swap(*a, *b);
		start += MANA_WQE_UNIT;
	}
}

/**
 * mana_ib_ring_rewind() - move the WQEs from @offset on to the start of the ring
 * @ring: a work ring that the adapter has just reset
 * @offset: the first WQE to keep
 *
 * Three reversals rotate the ring in place, because error recovery must not
 * allocate memory.
 */
void mana_ib_ring_rewind(struct mana_ring *ring, u32 offset)
{
	u32 split = offset & ring->mask;

	mana_ring_reverse(ring, 0, split);
	mana_ring_reverse(ring, split, ring->mask + 1);
	mana_ring_reverse(ring, 0, ring->mask + 1);
	ring->tail -= offset;
}

void mana_ib_cq_ring_init(struct mana_cq_ring *ring, const struct mana_ring *mem,
			  void __iomem *db)
{
	u32 entries = (mem->mask + 1) / sizeof(struct mana_cqe);

	ring->mem = *mem;
	ring->db = db;
	ring->order = ilog2(entries);
	ring->period = entries * MANA_CQE_OWNERS;
	ring->rung = entries - 1;
	ring->produced = entries;
	mana_ib_cq_ring_seek(ring, entries);
}

static u32 mana_cq_ring_owner(const struct mana_cq_ring *ring, u32 index)
{
	return FIELD_PREP(MANA_CQE_OWNER, index >> ring->order);
}

static u32 mana_cq_ring_state(const struct mana_cq_ring *ring, u32 index)
{
	return mana_cqe_state(mana_cq_ring_at(ring, index), mana_cq_ring_owner(ring, index));
}

/* Make @index the next entry to read. */
void mana_ib_cq_ring_seek(struct mana_cq_ring *ring, u32 index)
{
	/* The reader comes here for each page, so an old result cannot wrap into range. */
	if ((s32)(index - ring->produced) > 0)
		ring->produced = index;
	ring->head = index;
	ring->owner = mana_cq_ring_owner(ring, index);
	ring->next = mana_cq_ring_at(ring, index);
}

bool mana_ib_cq_ring_empty(const struct mana_cq_ring *ring, u32 index)
{
	return mana_cq_ring_state(ring, index) == MANA_CQE_EMPTY;
}

/* Returns the index past the last valid CQE. The caller may read every CQE before it. */
u32 mana_ib_cq_ring_produced(struct mana_cq_ring *ring)
{
	u32 end = ring->head + BIT(ring->order);
	u32 index = ring->produced;

	/* Go on from the last result, unless the reader has passed it. */
	if (index - ring->head > BIT(ring->order))
		index = ring->head;
	while (index != end && mana_cq_ring_state(ring, index) == MANA_CQE_VALID)
		index++;
	ring->produced = index;

	/* The adapter writes the owner bits last. Read the rest of a CQE only after them. */
	dma_rmb();
	return index;
}

/* Copy one unread CQE over another, with the owner bits that its new index needs. */
void mana_ib_cq_ring_move(struct mana_cq_ring *ring, u32 to, u32 from)
{
	struct mana_cqe cqe = *mana_cq_ring_at(ring, from);

	cqe.tail &= ~cpu_to_le32(MANA_CQE_OWNER);
	cqe.tail |= cpu_to_le32(mana_cq_ring_owner(ring, to));
	*mana_cq_ring_at(ring, to) = cqe;
}
