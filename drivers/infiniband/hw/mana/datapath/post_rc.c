// SPDX-License-Identifier: GPL-2.0
/*
 * Posting to the send queue of an RC QP, which is three rings in the adapter:
 * requests, memory management (the MMQ), and the scatter lists of READs.
 *
 * The driver, not the adapter, gives each WQE its sequence numbers. A refused
 * work request may leave bytes beyond a ring's tail, but advances no tail and no
 * sequence number.
 */

#include "datapath/arm.h"
#include "datapath/defer.h"
#include "datapath/post.h"
#include "datapath/sync.h"

/* What is left to do at the end of a chain */
#define MANA_NEED_SQ_DB		BIT(0)
#define MANA_NEED_ARM		IB_SEND_SIGNALED
#define MANA_NEED_MMQ_DB	BIT(2)
#define MANA_NEED_READ_DB	BIT(3)
#define MANA_NEED_SEARCH	BIT(4)	/* a request other than the last is a waiter */
#define MANA_NEED_URGENT	BIT(5)	/* see defer.h */

static_assert(IB_SEND_SIGNALED == 2);

#define MANA_LONG_OOB		FIELD_PREP_CONST(MANA_WQE_OOB_SIZE, MANA_OOB_LONG)

static struct mana_key_use *mana_key_use(const struct mana_kqp *qp, u32 key)
{
	return &qp->key_uses[key >> 8 & qp->sq.shadow.mask];
}

/*
 * Is @use in [head, index]? One at @index may be by a request that was then refused, and
 * hide an earlier one. It may be over 2^31 requests old, so a signed difference would not do.
 */
static __always_inline bool mana_use_is_outstanding(const struct mana_kqp *qp,
						    const struct mana_key_use *use, u32 index)
{
	u32 head = mana_shadow_freed(&qp->sq.shadow);

	return use->index - head <= index - head;
}

/* If two outstanding keys meet in one place, that costs no more than a needless fence. */
static __always_inline void mana_note_key(struct mana_kqp *qp, u32 lkey, u32 index)
{
	struct mana_key_use *use;

	if (likely(lkey == qp->dma_lkey))
		return;

	use = mana_key_use(qp, lkey);
	if (use->mr != lkey >> 8)
		use->mr = mana_use_is_outstanding(qp, use, index) ? MANA_SEVERAL_MRS : lkey >> 8;
	use->index = index;
}

/*
 * Must a LOCAL_INV of @key, at @index, wait for earlier requests? Without a fence the MMQ
 * overtakes them, and the adapter reads their buffers again when it retransmits.
 * A fence costs a round trip, so it is used only if one of them has that lkey.
 */
static bool mana_key_in_use(const struct mana_kqp *qp, u32 index, u32 key)
{
	const struct mana_key_use *use = mana_key_use(qp, key);

	return mana_use_is_outstanding(qp, use, index) &&
	       (use->mr == key >> 8 || use->mr == MANA_SEVERAL_MRS);
}

static __always_inline int mana_put_mm(struct mana_kqp *qp,
				       const struct ib_send_wr *wr, u32 index)
{
	struct mana_long_wqe *wqe = mana_ring_at(&qp->mm_ring, qp->mm_ring.tail);
	u32 flags = wr->send_flags | qp->send_flags;
	struct mana_shadow_entry *entry;
	u32 ctrl, op, meta, key;

	if (wr->opcode == IB_WR_REG_MR) {
		const struct ib_reg_wr *reg = reg_wr(wr);
		struct mana_fast_mr *mr = container_of(reg->mr, struct mana_fast_mr, ibmr);
		int size = mana_ib_fast_mr_describe(mr, reg->access);

		if (unlikely(size < 0))
			return size;

		mana_put_sge(wqe->sge, mr->pages_dma, qp->dma_lkey, size);
		key = reg->key;
		ctrl = qp->reg_ctrl;
		op = MANA_OP_REG_MR;
		meta = FIELD_PREP(MANA_SHADOW_OP, MANA_SHADOW_REG_MR);
	} else {
		key = wr->ex.invalidate_rkey;
		if (mana_key_in_use(qp, index, key))
			flags |= IB_SEND_FENCE;

		mana_put_empty_sge(wqe->sge);
		ctrl = 1 | MANA_LONG_OOB;
		op = MANA_OP_LOCAL_INV;
		meta = FIELD_PREP(MANA_SHADOW_OP, MANA_SHADOW_LOCAL_INV);
	}

	if (unlikely(flags & IB_SEND_FENCE))
		ctrl |= MANA_WQE_FENCE | MANA_WQE_FENCE_EXT;

	wqe->base.hdr.format = cpu_to_le32(MANA_WQE_GEN1);
	wqe->base.hdr.ctrl = cpu_to_le32(ctrl);
	wqe->base.op = cpu_to_le32(op | mana_oob_flags(flags & IB_SEND_SIGNALED) |
				   FIELD_PREP(MANA_OOB_SEQ, qp->fsn));
	wqe->base.ssn = cpu_to_le32(qp->ssn & MANA_SEQ_MASK);
	memset(&wqe->base.rdma, 0, sizeof(wqe->base.rdma));
	wqe->base.key = cpu_to_le32(key);
	wqe->extra = 0;
	wqe->other_seq = cpu_to_le32(qp->psn & MANA_SEQ_MASK);
	wqe->reserved = 0;

	qp->mm_ring.tail += MANA_MMQ_WQE_SIZE;
	/* The poller reads this in mana_sq_fsns_to(), ordered by mana_shadow_publish(). */
	WRITE_ONCE(qp->fsn, qp->fsn + 1);
	qp->local_fence = true;

	entry = mana_shadow_at(&qp->sq.shadow, index);
	entry->wr_id = wr->wr_id;
	entry->psn = qp->psn - 1;
	entry->meta = meta | MANA_SHADOW_MM | mana_shadow_flags(flags);
	return MANA_NEED_MMQ_DB | (flags & MANA_NEED_ARM ? MANA_NEED_ARM | MANA_NEED_URGENT : 0);
}

static __always_inline void mana_put_rdma(struct mana_long_wqe *wqe,
					  const struct ib_send_wr *wr, u32 length)
{
	const struct ib_rdma_wr *rdma = rdma_wr(wr);

	wqe->base.rdma.addr_hi = cpu_to_le32(upper_32_bits(rdma->remote_addr));
	wqe->base.rdma.addr_lo = cpu_to_le32(lower_32_bits(rdma->remote_addr));
	wqe->base.rdma.rkey = cpu_to_le32(rdma->rkey);
	wqe->base.rdma.length = cpu_to_le32(length);
}

/**
 * struct mana_request - what differs between requests, beyond their OOB data
 * @op: MANA_OP_*
 * @ctrl: bits for the second header word
 * @num_sge: SGE places used in the slot
 * @length: of the message
 * @shadow_op: MANA_SHADOW_*
 */
struct mana_request {
	u32 op;
	u32 ctrl;
	u32 num_sge;
	u32 length;
	u32 shadow_op;
};

/*
 * Give the request in @wqe its sequence numbers and fences, and fill its shadow entry.
 * Returns MANA_NEED_* bits.
 */
static __always_inline int mana_commit_request(struct mana_kqp *qp,
					       const struct ib_send_wr *wr, u32 index,
					       struct mana_long_wqe *wqe,
					       const struct mana_request *req)
{
	u32 flags = wr->send_flags | qp->send_flags;
	/*
	 * The signaled bit of a request makes no CQE, but the adapter may ask the peer
	 * for an ACK only if it is set. A later REG_MR or LOCAL_INV can wait for the
	 * ACK of any request, so set it on all.
	 */
	u32 op = req->op | MANA_OOB_SIGNALED | mana_oob_flags(flags & IB_SEND_SOLICITED);
	u32 meta = req->length | mana_shadow_flags(flags) |
		   FIELD_PREP(MANA_SHADOW_OP, req->shadow_op);
	u32 ctrl = qp->ctrl | req->ctrl;
	struct mana_shadow_entry *entry;
	u32 psn = qp->psn, fsn = 0;

	if (unlikely(flags & IB_SEND_FENCE))
		ctrl |= MANA_WQE_FENCE;

	if (qp->local_fence) {
		/*
		 * The adapter has two fences: the consumer's, for earlier READs,
		 * and the local one, for the MMQ. MANA_WQE_FENCE asks for either;
		 * to get both at once, MANA_WQE_FENCE_EXT is needed too.
		 */
		if (unlikely(flags & IB_SEND_FENCE))
			ctrl |= MANA_WQE_FENCE_EXT;
		ctrl |= MANA_WQE_FENCE;
		op |= MANA_OOB_FENCE;
		fsn = qp->fsn & MANA_SEQ_MASK;
		qp->local_fence = false;
	}

	wqe->base.hdr.format = cpu_to_le32(MANA_WQE_GEN1 |
					   (qp->slot_sges - req->num_sge));
	wqe->base.hdr.ctrl = cpu_to_le32(ctrl);
	wqe->base.op = cpu_to_le32(op | FIELD_PREP(MANA_OOB_SEQ, psn));
	wqe->base.ssn = cpu_to_le32(qp->ssn++ & MANA_SEQ_MASK);
	wqe->other_seq = cpu_to_le32(fsn);
	wqe->reserved = 0;
	qp->sq.ring.tail += qp->slot_size;

	/* One PSN for each packet, and an empty message is one packet. */
	if (req->length > qp->mtu) {
		u32 more = (req->length - 1) >> qp->mtu_shift;

		/* Unreported ACKs must not run so far ahead that an arm would seem to wrap. */
		qp->unwatched += more;
		if (unlikely(qp->unwatched >= MANA_ARM_MAX_AHEAD / 2)) {
			qp->unwatched = 0;
			meta |= MANA_SHADOW_WAKE;
			flags |= MANA_NEED_ARM;
		}
		psn += more;
	}
	qp->psn = psn + 1;

	entry = mana_shadow_at(&qp->sq.shadow, index);
	entry->wr_id = wr->wr_id;
	entry->psn = psn;
	entry->meta = meta;
	return MANA_NEED_SQ_DB | (flags & MANA_NEED_ARM);
}

static __always_inline int mana_put_read(struct mana_kqp *qp,
					 const struct ib_send_wr *wr, u32 index)
{
	struct mana_long_wqe *wqe = mana_ring_at(&qp->sq.ring, qp->sq.ring.tail);
	struct mana_request req = {
		.op = MANA_OP_READ,
		.ctrl = MANA_WQE_CHECK_RSN,
		.num_sge = 1,
		.shadow_op = MANA_SHADOW_READ,
	};
	u32 i, num_sge = wr->num_sge;
	struct mana_recv_wqe *list;
	u64 length = 0;

	if (unlikely(num_sge > qp->max_read_sge || wr->send_flags & IB_SEND_INLINE))
		return -EINVAL;

	for (i = 0; i < num_sge; i++) {
		length += wr->sg_list[i].length;
		mana_note_key(qp, wr->sg_list[i].lkey, index);
	}
	if (unlikely(length > MANA_MAX_MSG_SIZE))
		return -EINVAL;

	list = mana_put_recv_wqe(&qp->read_ring, wr->sg_list, num_sge,
				 MANA_WQE_CHECK_SN);
	list->psn = cpu_to_le32(qp->psn & MANA_SEQ_MASK);
	list->msn = cpu_to_le32(qp->ssn & MANA_SEQ_MASK);

	mana_put_rdma(wqe, wr, length);
	wqe->extra = cpu_to_le32(qp->rsn++ & MANA_RSN_MASK);
	mana_put_empty_sge(wqe->sge);

	req.length = length;
	return MANA_NEED_READ_DB | MANA_NEED_URGENT | mana_commit_request(qp, wr, index, wqe, &req);
}

/* Returns the length. Slots are aligned to their size, so none crosses a page. */
static __always_inline u64 mana_put_sges(struct mana_kqp *qp, u32 index, struct mana_sge *to,
					 const struct ib_sge *from, u32 count)
{
	u64 length = 0;

	do {
		length += from->length;
		mana_note_key(qp, from->lkey, index);
		mana_put_sge(to++, from->addr, from->lkey, from->length);
		from++;
	} while (--count);
	return length;
}

/* SENDs and WRITEs */
static __always_inline int mana_put_message(struct mana_kqp *qp, const struct ib_send_wr *wr,
					    enum ib_wr_opcode opcode, u32 index)
{
	struct mana_long_wqe *wqe = mana_ring_at(&qp->sq.ring, qp->sq.ring.tail);
	struct mana_request req = {
		.ctrl = MANA_WQE_CHECK_SN,
		.num_sge = wr->num_sge,
		.shadow_op = MANA_SHADOW_SEND,
	};
	u64 length;

	if (unlikely(req.num_sge > qp->sq.max_sge || wr->send_flags & IB_SEND_INLINE))
		return -EINVAL;

	if (req.num_sge == 1) {
		length = mana_put_sges(qp, index, wqe->sge, wr->sg_list, 1);
	} else if (likely(req.num_sge)) {
		length = mana_put_sges(qp, index, wqe->sge, wr->sg_list, req.num_sge);
	} else {
		mana_put_empty_sge(wqe->sge);
		req.num_sge = 1;
		length = 0;
	}
	if (unlikely(length > MANA_MAX_MSG_SIZE))
		return -EINVAL;

	req.length = length;
	memset(&wqe->base.rdma, 0, sizeof(wqe->base.rdma));
	wqe->extra = 0;

	switch (opcode) {
	case IB_WR_SEND:
		req.op = MANA_OP_SEND;
		break;
	case IB_WR_SEND_WITH_IMM:
		req.op = MANA_OP_SEND_IMM;
		wqe->base.imm = cpu_to_le32(be32_to_cpu(wr->ex.imm_data));
		break;
	case IB_WR_SEND_WITH_INV:
		req.op = MANA_OP_SEND_INV;
		wqe->base.key = cpu_to_le32(wr->ex.invalidate_rkey);
		break;
	case IB_WR_RDMA_WRITE:
		req.op = MANA_OP_WRITE;
		req.shadow_op = MANA_SHADOW_WRITE;
		mana_put_rdma(wqe, wr, length);
		break;
	default:
		req.op = MANA_OP_WRITE_IMM;
		req.shadow_op = MANA_SHADOW_WRITE;
		mana_put_rdma(wqe, wr, length);
		wqe->extra = cpu_to_le32(be32_to_cpu(wr->ex.imm_data));
		break;
	}

	return mana_commit_request(qp, wr, index, wqe, &req);
}

/* Returns the MANA_NEED_* bits of @wr, or an error. */
static __always_inline int mana_put_wr(struct mana_kqp *qp,
				       const struct ib_send_wr *wr, u32 index, bool sync)
{
	if (unlikely(mana_shadow_full(&qp->sq.shadow, index)))
		return -ENOMEM;
	if (sync && mana_ib_sync_send(qp, wr, index))
		return -EINVAL;

	/* With a constant opcode the compiler drops the other cases from this copy. */
	if (likely(wr->opcode == IB_WR_SEND))
		return mana_put_message(qp, wr, IB_WR_SEND, index);

	switch (wr->opcode) {
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return mana_put_message(qp, wr, wr->opcode, index);
	case IB_WR_RDMA_READ:
		return mana_put_read(qp, wr, index);
	case IB_WR_REG_MR:
	case IB_WR_LOCAL_INV:
		return mana_put_mm(qp, wr, index);
	default:
		return -EINVAL;
	}
}

static __always_inline int mana_put_chain(struct mana_kqp *qp, const struct ib_send_wr *wr,
					  const struct ib_send_wr **bad_wr, bool sync, bool held)
{
	struct mana_kwq *sq = &qp->sq;
	u32 tail, needs = 0;
	int err = 0;

	for (tail = mana_shadow_tail(&sq->shadow); wr; wr = wr->next, tail++) {
		int ret = mana_put_wr(qp, wr, tail, sync);

		if (unlikely(ret < 0)) {
			*bad_wr = wr;
			err = ret;
			break;
		}
		needs |= ret;
		trace_mana_ib_post_send(qp, wr, tail);
		if (wr->next && needs & MANA_NEED_ARM)
			needs |= MANA_NEED_SEARCH;
	}

	mana_shadow_publish(&sq->shadow, tail);

	/* The scatter lists first: a READ must not start before the adapter has its list. */
	if (needs & (MANA_NEED_READ_DB | MANA_NEED_MMQ_DB)) {
		if (needs & MANA_NEED_READ_DB)
			mana_ring_recv_db(&qp->read_ring, qp->db, 0);
		if (needs & MANA_NEED_MMQ_DB)
			mana_ring_send_db(&qp->mm_ring, qp->db);
	}
	if (needs & MANA_NEED_SQ_DB && !held)
		mana_ring_send_db(&sq->ring, qp->db);

	if (needs & MANA_NEED_ARM) {
		mana_sq_add_waiter(qp, tail, !(needs & MANA_NEED_SEARCH));
		mana_defer_posted(qp, tail, needs & MANA_NEED_URGENT);
	} else if (unlikely(err == -ENOMEM)) {
		/* A consumer that has filled the queue with unsignaled requests waits for room. */
		mana_ib_sq_arm_next(qp);
	}
	return err;
}

/* Out of line, so that the usual mode pays nothing for the others. */
static noinline int mana_post_rc_slow(struct mana_kqp *qp, enum mana_post_mode mode,
				      const struct ib_send_wr *wr,
				      const struct ib_send_wr **bad_wr)
{
	if (mode == MANA_POST_SYNC || mode == MANA_POST_HELD)
		return mana_put_chain(qp, wr, bad_wr, qp->sync, mode == MANA_POST_HELD);
	return mana_ib_post_send_stopped(&qp->sq, mode, wr, bad_wr);
}

int mana_ib_kqp_post_rc(struct mana_kqp *qp, const struct ib_send_wr *wr,
			const struct ib_send_wr **bad_wr)
{
	unsigned long flags;
	enum mana_post_mode mode = mana_post_begin(&qp->sq, &flags);
	int err;

	if (likely(mode == MANA_POST_NORMAL))
		err = mana_put_chain(qp, wr, bad_wr, false, false);
	else
		err = mana_post_rc_slow(qp, mode, wr, bad_wr);

	mana_post_end(&qp->sq, flags);
	return err;
}
