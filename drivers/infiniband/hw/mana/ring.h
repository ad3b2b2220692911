/* SPDX-License-Identifier: GPL-2.0 */
/* The rings shared with the adapter, and their doorbells. Callers serialise. */
#ifndef _MANA_IB_RING_H
#define _MANA_IB_RING_H

#include <linux/bitfield.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <net/mana/rnic_cqe.h>
#include <net/mana/rnic_db.h>
#include <net/mana/rnic_wqe.h>

/**
 * struct mana_ring - a ring made of separate pages
 * @pages: the kernel address of each
 * @mask: the size in bytes, a power of two, less one
 * @id: the adapter's number for the ring
 * @tail: work rings: bytes written since the last reset, modulo 2^32
 *
 * The adapter reports no consumer position. Work rings are sized for a full
 * shadow queue of their largest WQE, so room there means room here.
 */
struct mana_ring {
	void **pages;
	u32 mask;
	u32 id;
	u32 tail;
};

/* Contiguous up to the next multiple of MANA_RING_MIN bytes. */
static inline void *mana_ring_at(const struct mana_ring *ring, u32 offset)
{
	offset &= ring->mask;
	return ring->pages[offset >> PAGE_SHIFT] + offset_in_page(offset);
}

/* writeq() orders earlier stores to coherent memory before the doorbell. */
static inline void mana_doorbell(void __iomem *db, u32 id, u32 count, u32 value)
{
	writeq(id | FIELD_PREP(MANA_DB_COUNT, count) |
	       FIELD_PREP(MANA_DB_VALUE, value), db);
}

static inline void mana_ring_send_db(const struct mana_ring *ring,
				     void __iomem *page)
{
	mana_doorbell(page + MANA_DB_SQ, ring->id, 0, ring->tail);
}

static inline void mana_ring_recv_db(const struct mana_ring *ring,
				     void __iomem *page, u32 count)
{
	mana_doorbell(page + MANA_DB_RQ, ring->id, count, ring->tail);
}

/* Ask for one CQE when @psn has been acknowledged. */
static inline void mana_ring_arm_psn(const struct mana_ring *read_ring,
				     void __iomem *page, u32 psn)
{
	mana_doorbell(page + MANA_DB_PSN, read_ring->id, 1, psn & MANA_SEQ_MASK);
}

void mana_ring_rewind(struct mana_ring *ring, u32 offset);

/**
 * struct mana_cq_ring - the consumer's side of a completion ring
 * @mem: the entries
 * @db: the doorbell page
 * @order: log2 of the number of entries
 * @head: the next entry to read; like the adapter's count it starts at the
 *	number of entries, so that the first pass has owner 1
 * @rung: the index in the last doorbell
 */
struct mana_cq_ring {
	struct mana_ring mem;
	void __iomem *db;
	u32 order;
	u32 head;
	u32 rung;
};

enum mana_cqe_state {
	MANA_CQE_VALID = 0,
	MANA_CQE_EMPTY = MANA_CQE_OWNERS - 1,
	/* Anything else: the adapter has lapped the reader. */
};

static inline struct mana_cqe *mana_cq_ring_at(const struct mana_cq_ring *ring,
					       u32 index)
{
	return mana_ring_at(&ring->mem, index * sizeof(struct mana_cqe));
}

/* Follow MANA_CQE_VALID with dma_rmb() before reading the rest of @cqe. */
static inline u32 mana_cq_ring_state(const struct mana_cq_ring *ring,
				     const struct mana_cqe *cqe, u32 index)
{
	u32 owner = le32_get_bits(READ_ONCE(cqe->tail), MANA_CQE_OWNER);

	return (owner - (index >> ring->order)) % MANA_CQE_OWNERS;
}

static inline bool mana_cq_ring_empty(const struct mana_cq_ring *ring, u32 index)
{
	return mana_cq_ring_state(ring, mana_cq_ring_at(ring, index), index) ==
	       MANA_CQE_EMPTY;
}

static inline void mana_cq_ring_db(struct mana_cq_ring *ring, u32 index, bool arm)
{
	u32 wrapped = index & ((MANA_CQE_OWNERS << ring->order) - 1);

	ring->rung = index;
	writeq(ring->mem.id | FIELD_PREP(MANA_DB_CQ_INDEX, wrapped) |
	       (arm ? MANA_DB_CQ_ARM : 0), ring->db + MANA_DB_CQ);
}

/* Has anything been read at or beyond the index of the last doorbell? */
static inline bool mana_cq_ring_passed(const struct mana_cq_ring *ring)
{
	return (s32)(ring->head - ring->rung) > 0;
}

/*
 * The adapter ignores a doorbell equal to the one before, and the index wraps
 * after eight passes. Ring every four, one short of where an arm would.
 */
static inline void mana_cq_ring_credit(struct mana_cq_ring *ring)
{
	if (unlikely((s32)(ring->head - ring->rung) >=
		     (MANA_CQE_OWNERS / 2) << ring->order))
		mana_cq_ring_db(ring, ring->head - 1, false);
}

void mana_cq_ring_init(struct mana_cq_ring *ring, const struct mana_ring *mem,
		       void __iomem *db);
u32 mana_cq_ring_produced(const struct mana_cq_ring *ring);
void mana_cq_ring_move(struct mana_cq_ring *ring, u32 to, u32 from);

#endif /* _MANA_IB_RING_H */
