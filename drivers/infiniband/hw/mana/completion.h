/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Shared by the files that turn CQEs into work completions. The caller holds
 * the CQ's lock. Functions given @wc and @end fill that array as far as they
 * can, and return its first free element.
 */
#ifndef _MANA_IB_COMPLETION_H
#define _MANA_IB_COMPLETION_H

#include "datapath.h"
#include "trace.h"

#define MANA_LINK_KEY	((MANA_CQE_QID | MANA_CQE_IS_SQ) & ~MANA_QID_SUBTYPE)

static inline struct hlist_head *mana_kcq_bucket(const struct mana_kcq *cq,
						 u32 key)
{
	/* The table's size is a mask because a variable shift costs more. */
	return &cq->links[hash_32(key, MANA_KCQ_MAX_LINK_BITS) & cq->link_mask];
}

/* NULL if the QP that @cqe names has been destroyed or is being reset. */
static inline struct mana_kqp *mana_kcq_find(const struct mana_kcq *cq,
					     const struct mana_cqe *cqe)
{
	u32 key = le32_to_cpu(cqe->tail) & MANA_LINK_KEY;
	struct mana_kcq_link *link;

	hlist_for_each_entry(link, mana_kcq_bucket(cq, key), node)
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

/* The end of the entries that a CQE may still complete successfully. */
static inline u32 mana_wq_limit(const struct mana_wq *wq)
{
	if (unlikely(wq->halted))
		return wq->halt_at;
	return mana_shadow_published(&wq->shadow);
}

/* Nothing succeeds from @index on, and that entry takes @vendor_err, if any. */
static inline void mana_wq_halt(struct mana_wq *wq, u32 index, u32 vendor_err)
{
	wq->halted = true;
	wq->halt_at = index;
	wq->vendor_err = vendor_err;
}

/* Ask for a CQE when @psn has been acknowledged. */
static inline void mana_sq_arm_at(struct mana_kqp *qp, u32 psn)
{
	qp->armed = psn;
	mana_ring_arm_psn(&qp->read_ring, qp->db, psn);
	trace_mana_ib_arm_psn(qp);
}

extern const u8 mana_wc_opcodes[MANA_SHADOW_OPS];

static inline enum ib_wc_opcode mana_wc_opcode(u32 meta)
{
	return mana_wc_opcodes[FIELD_GET(MANA_SHADOW_OP, meta)];
}

/* kcq.c */
void mana_wq_list(struct mana_wq *wq);
void mana_kcq_grow(struct mana_kcq *cq);
void mana_kcq_link(struct mana_kcq *cq, struct mana_kcq_link *link);
void mana_kcq_unlink(struct mana_kcq *cq, struct mana_kcq_link *link);
void mana_kcq_purge(struct mana_kcq *cq, const struct mana_kqp *qp);
void __cold mana_kcq_drop(struct mana_kcq *cq, const struct mana_cqe *cqe,
			  enum mana_stat reason);
void mana_kcq_overflow(struct mana_kcq *cq);

/* notify.c */
void mana_kcq_work(struct work_struct *work);
void mana_kcq_kick(struct mana_kcq *cq);

/* retire.c */
struct ib_wc *mana_sq_retire(struct mana_kqp *qp, struct ib_wc *wc,
			     struct ib_wc *end);
struct ib_wc *mana_sq_armed(struct mana_kqp *qp, const struct mana_cqe *cqe,
			    struct ib_wc *wc, struct ib_wc *end);
void mana_sq_mm_done(struct mana_kqp *qp, const struct mana_cqe *cqe);
void mana_sq_ud_done(struct mana_kqp *qp, const struct mana_cqe *cqe);
u32 mana_sq_psns_to(const struct mana_kqp *qp, u32 psn);
u32 mana_sq_fsns_to(const struct mana_kqp *qp, u32 fsn);

/* blame.c */
void mana_sq_blame(struct mana_kqp *qp, const struct mana_cqe *cqe, u32 psn,
		   u32 code);
void mana_kqp_error_cqe(struct mana_kqp *qp, struct mana_kcq *cq,
			const struct mana_cqe *cqe);

/* flush.c */
struct ib_wc *mana_wq_report(struct mana_wq *wq, struct ib_wc *wc,
			     struct ib_wc *end);

#endif /* _MANA_IB_COMPLETION_H */
