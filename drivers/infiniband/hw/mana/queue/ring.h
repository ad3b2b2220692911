/* SPDX-License-Identifier: GPL-2.0 */
/* The rings shared with the adapter, and their doorbells. The caller does the locking. */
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
 * The adapter does not report how far it has read. Instead each work ring is
 * sized for a full shadow queue of its largest WQE, so a free shadow entry
 * guarantees room in the ring.
 */
struct mana_ring {
	void **pages;
	u32 mask;
	u32 id;
	u32 tail;
};

/* The result is contiguous only up to the next multiple of MANA_RING_MIN bytes. */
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

void mana_ib_ring_rewind(struct mana_ring *ring, u32 offset);

/**
 * struct mana_cq_ring - the consumer's side of a completion ring
 * @mem: the entries
 * @db: the doorbell page
 * @order: log2 of the number of entries
 * @period: entries after which owner bits and doorbell indexes repeat
 * @head: the next entry to read; like the adapter's count it starts at the
 *	number of entries, so that the first pass has owner 1
 * @rung: the index in the last doorbell
 * @owner: the owner bits that make the entry at @head valid, in their place
 * @next: that entry
 * @produced: what mana_ib_cq_ring_produced() last returned
 */
struct mana_cq_ring {
	struct mana_ring mem;
	void __iomem *db;
	u32 order;
	u32 period;
	u32 head;
	u32 rung;
	u32 owner;
	const struct mana_cqe *next;
	u32 produced;
};

enum mana_cqe_state {
	MANA_CQE_VALID = 0,
	MANA_CQE_EMPTY = MANA_CQE_OWNERS - 1,
	/* Anything else: the adapter has lapped the reader. */
};

void mana_ib_cq_ring_init(struct mana_cq_ring *ring, const struct mana_ring *mem,
			  void __iomem *db);
void mana_ib_cq_ring_seek(struct mana_cq_ring *ring, u32 index);
bool mana_ib_cq_ring_empty(const struct mana_cq_ring *ring, u32 index);
u32 mana_ib_cq_ring_produced(struct mana_cq_ring *ring);
void mana_ib_cq_ring_move(struct mana_cq_ring *ring, u32 to, u32 from);

static inline struct mana_cqe *mana_cq_ring_at(const struct mana_cq_ring *ring,
					       u32 index)
{
	return mana_ring_at(&ring->mem, index * sizeof(struct mana_cqe));
}

/*
 * Returns an &enum mana_cqe_state: the entry's owner bits less the expected ones,
 * modulo 8. They are the word's top bits, so the subtraction wraps by itself.
 */
static inline u32 mana_cqe_state(const struct mana_cqe *cqe, u32 owner)
{
	return FIELD_GET(MANA_CQE_OWNER, le32_to_cpu(READ_ONCE(cqe->tail)) - owner);
}

/* Follow MANA_CQE_VALID with dma_rmb() before reading the rest of the entry. */
static inline u32 mana_cq_ring_peek(const struct mana_cq_ring *ring)
{
	return mana_cqe_state(ring->next, ring->owner);
}

/* The page and the owner bits can change only at a multiple of MANA_RING_MIN bytes. */
static inline void mana_cq_ring_advance(struct mana_cq_ring *ring)
{
	ring->next++;
	if (unlikely(!(++ring->head % (MANA_RING_MIN / sizeof(struct mana_cqe)))))
		mana_ib_cq_ring_seek(ring, ring->head);
}

static inline void mana_cq_ring_db(struct mana_cq_ring *ring, u32 index, bool arm)
{
	u32 value = index & (ring->period - 1);

	if (arm)
		value |= FIELD_GET(MANA_DB_VALUE, MANA_DB_CQ_ARM);
	ring->rung = index;
	mana_doorbell(ring->db + MANA_DB_CQ, ring->mem.id, 0, value);
}

/* Has the reader passed the index that the last doorbell carried? */
static inline bool mana_cq_ring_passed(const struct mana_cq_ring *ring)
{
	return (s32)(ring->head - ring->rung) > 0;
}

/*
 * The adapter ignores a doorbell that equals the last one, and the index in it
 * wraps after eight passes over the ring. An arm exactly eight passes later would
 * be lost, so ring without arming every four. Use head - 1, so that an arm at
 * head still differs from it.
 */
static inline void mana_cq_ring_credit(struct mana_cq_ring *ring)
{
	if (unlikely((s32)(ring->head - ring->rung) >= (s32)(ring->period / 2)))
		mana_cq_ring_db(ring, ring->head - 1, false);
}

#endif /* _MANA_IB_RING_H */
