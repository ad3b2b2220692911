/* SPDX-License-Identifier: GPL-2.0 */
/* Shared by the files that write WQEs, between mana_post_begin() and mana_post_end(). */
#ifndef _MANA_IB_POST_H
#define _MANA_IB_POST_H

#include "datapath/post_mode.h"
#include "datapath/trace.h"

static inline void mana_put_sge(struct mana_sge *sge, u64 addr, u32 key,
				u32 length)
{
	sge->addr = cpu_to_le64(addr);
	sge->key = cpu_to_le32(key);
	sge->length = cpu_to_le32(length);
}

static inline void mana_put_empty_sge(struct mana_sge *sge)
{
	mana_put_sge(sge, MANA_SGE_EMPTY_ADDR, 0, 0);
}

/* Write SGEs where they may cross a page or the end of the ring. */
static inline void mana_ring_put_sges(const struct mana_ring *ring, u32 offset,
				      const struct ib_sge *sge, u32 count)
{
	for (; count; count--, sge++, offset += sizeof(struct mana_sge))
		mana_put_sge(mana_ring_at(ring, offset), sge->addr, sge->lkey,
			     sge->length);
}

static inline u32 mana_recv_wqe_size(u32 num_sge)
{
	return ALIGN(sizeof(struct mana_recv_wqe) +
		     num_sge * sizeof(struct mana_sge), MANA_WQE_UNIT);
}

static inline u32 mana_ud_wqe_size(u32 num_sge)
{
	return ALIGN(sizeof(struct mana_send_wqe) +
		     (1 + num_sge) * sizeof(struct mana_sge), MANA_WQE_UNIT);
}

/* Append a receive WQE. The caller fills in its OOB data, if it has any. */
static __always_inline struct mana_recv_wqe *
mana_put_recv_wqe(struct mana_ring *ring, const struct ib_sge *sge, u32 num_sge,
		  u32 ctrl)
{
	u32 offset = ring->tail;
	struct mana_recv_wqe *wqe = mana_ring_at(ring, offset);
	/* The first SGE is in the header's 32-byte unit, so it cannot be across a page. */
	struct mana_sge *first = (struct mana_sge *)(wqe + 1);

	if (likely(num_sge == 1)) {
		mana_put_sge(first, sge->addr, sge->lkey, sge->length);
	} else if (num_sge) {
		mana_ring_put_sges(ring, offset + sizeof(*wqe), sge, num_sge);
	} else {
		mana_put_empty_sge(first);
		num_sge = 1;
	}

	wqe->hdr.format = 0;
	wqe->hdr.ctrl = cpu_to_le32(ctrl | num_sge |
				    FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_RECV));
	ring->tail = offset + mana_recv_wqe_size(num_sge);
	return wqe;
}

/* IB_SEND_* flags as bits of the first OOB word. The multiplication is a shift. */
static inline u32 mana_oob_flags(u32 send_flags)
{
	static_assert(MANA_OOB_SIGNALED / IB_SEND_SIGNALED ==
		      MANA_OOB_SOLICITED / IB_SEND_SOLICITED);

	return (send_flags & (IB_SEND_SIGNALED | IB_SEND_SOLICITED)) *
	       (MANA_OOB_SIGNALED / IB_SEND_SIGNALED);
}

static inline u32 mana_shadow_flags(u32 send_flags)
{
	return (send_flags & IB_SEND_SIGNALED) *
	       ((MANA_SHADOW_SIGNALED | MANA_SHADOW_WAKE) / IB_SEND_SIGNALED);
}

/* flush.c: posting in the modes that write no WQE */
int mana_ib_post_send_stopped(struct mana_kwq *sq, enum mana_post_mode mode,
			      const struct ib_send_wr *wr, const struct ib_send_wr **bad_wr);
int mana_ib_post_recv_stopped(struct mana_kwq *rq, enum mana_post_mode mode,
			      const struct ib_recv_wr *wr, const struct ib_recv_wr **bad_wr);

#endif /* _MANA_IB_POST_H */
