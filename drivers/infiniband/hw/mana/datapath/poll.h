/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Shared by the files that turn CQEs into work completions. The caller holds
 * the CQ's lock. Functions given @wc and @end fill that array as far as they
 * can, and return its first free element.
 */
#ifndef _MANA_IB_POLL_H
#define _MANA_IB_POLL_H

#include "datapath/arm.h"

#define MANA_LINK_KEY	((MANA_CQE_QID | MANA_CQE_IS_SQ) & ~MANA_QID_SUBTYPE)

static inline struct hlist_head *mana_hwcq_bucket(const struct mana_hwcq *cq,
						  u32 key)
{
	/* The table's size is a mask because a variable shift costs more. */
	return &cq->links[hash_32(key, MANA_HWCQ_MAX_LINK_BITS) & cq->link_mask];
}

/* NULL if the QP that @cqe names has been destroyed or is being reset. */
static inline struct mana_kqp *mana_hwcq_find(const struct mana_hwcq *cq,
					      const struct mana_cqe *cqe)
{
	u32 key = le32_to_cpu(cqe->tail) & MANA_LINK_KEY;
	struct mana_hwcq_link *link;

	hlist_for_each_entry(link, mana_hwcq_bucket(cq, key), node)
		if (likely(link->key == key))
			return link->qp;
	return NULL;
}

static inline bool mana_cqe_is_sq(const struct mana_cqe *cqe)
{
	return cqe->tail & cpu_to_le32(MANA_CQE_IS_SQ);
}

static inline u32 mana_cqe_subtype(const struct mana_cqe *cqe)
{
	return le32_get_bits(cqe->tail, MANA_QID_SUBTYPE);
}

/* Returns the index past the last entry that a CQE can still complete successfully. */
static inline u32 mana_kwq_limit(const struct mana_kwq *wq)
{
	if (unlikely(wq->state != MANA_KWQ_RUNNING))
		return wq->halt_at;
	return mana_shadow_published(&wq->shadow);
}

/*
 * Returns how far the 24-bit @psn is beyond qp->acked, or 0 if no outstanding
 * request has it.
 */
static inline u32 mana_sq_psns_to(const struct mana_kqp *qp, u32 psn)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 ahead = (psn - qp->acked) & MANA_SEQ_MASK;
	u32 limit = mana_kwq_limit(&qp->sq);

	if (unlikely(limit == mana_shadow_head(shadow) || ahead >= MANA_ACK_MAX_AHEAD))
		return 0;
	if (unlikely((s32)(mana_shadow_at(shadow, limit - 1)->psn - qp->acked) < (s32)ahead))
		return 0;
	return ahead;
}

/* Returns how many outstanding MMQ entries there are up to @fsn, or 0 if @fsn is not one. */
static inline u32 mana_sq_fsns_to(const struct mana_kqp *qp, u32 fsn)
{
	u32 count = (fsn - qp->mm_retired) & MANA_SEQ_MASK;

	/* After this acquire, qp->fsn counts at least the entries that are published. */
	if (mana_shadow_published(&qp->sq.shadow) == mana_shadow_head(&qp->sq.shadow))
		return 0;
	return count < READ_ONCE(qp->fsn) - qp->mm_retired ? count : 0;
}

/* No entry from @index on will succeed. That one completes with @vendor_err, if not 0. */
static inline void mana_kwq_halt(struct mana_kwq *wq, u32 index, u32 vendor_err)
{
	wq->state = max(wq->state, MANA_KWQ_HALTED);
	wq->halt_at = index;
	wq->vendor_err = vendor_err;
}

/* @cqe tells why, and is NULL if there is no such CQE. */
static inline void mana_kqp_fault(struct mana_kqp *qp, enum mana_fault fault,
				  const struct mana_cqe *cqe)
{
	qp->fault(qp, fault, cqe ? mana_ib_cqe_cause(qp, cqe) : (struct mana_cause){});
}

static inline bool mana_shadow_is_read(const struct mana_shadow_entry *entry)
{
	return FIELD_GET(MANA_SHADOW_OP, entry->meta) == MANA_SHADOW_READ;
}

extern const u8 mana_ib_wc_opcodes[MANA_SHADOW_OPS];

static inline enum ib_wc_opcode mana_wc_opcode(u32 meta)
{
	return mana_ib_wc_opcodes[FIELD_GET(MANA_SHADOW_OP, meta)];
}

/* cq_setup.c */
void mana_ib_kwq_set_ready(struct mana_kwq *wq);
void mana_ib_hwcq_grow(struct mana_hwcq *cq);
void mana_ib_hwcq_link(struct mana_hwcq *cq, struct mana_hwcq_link *link);
void mana_ib_hwcq_unlink(struct mana_hwcq *cq, struct mana_hwcq_link *link);
void mana_ib_hwcq_purge(struct mana_hwcq *cq, const struct mana_kqp *qp);
void __cold mana_ib_hwcq_drop(struct mana_hwcq *cq, const struct mana_cqe *cqe,
			      enum mana_stat reason);
void mana_ib_hwcq_overflow(struct mana_hwcq *cq);
void mana_ib_hwcq_kick(struct mana_hwcq *cq);

/* poll_send.c */
struct ib_wc *mana_ib_sq_retire(struct mana_kqp *qp, struct ib_wc *wc,
				struct ib_wc *end);
struct ib_wc *mana_ib_sq_armed(struct mana_kqp *qp, const struct mana_cqe *cqe,
			       struct ib_wc *wc, struct ib_wc *end);
void mana_ib_sq_mm_done(struct mana_kqp *qp, const struct mana_cqe *cqe);
void mana_ib_sq_ud_done(struct mana_kqp *qp, const struct mana_cqe *cqe);

/* poll_error.c */
void mana_ib_sq_assign_error(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 psn,
			     u32 code);
void mana_ib_kqp_error_cqe(struct mana_kqp *qp, struct mana_hwcq *cq,
			   const struct mana_cqe *cqe);

/* flush.c */
struct ib_wc *mana_ib_kwq_report(struct mana_kwq *wq, struct ib_wc *wc,
				 struct ib_wc *end);

#endif /* _MANA_IB_POLL_H */
