// SPDX-License-Identifier: GPL-2.0
/* Posting datagrams, on UD and GSI QPs. */

#include <rdma/ib_mad.h>

#include "datapath/post.h"

/* A Q_Key with this bit in a work request stands for the QP's own. */
#define MANA_QKEY_CONTROLLED	BIT(31)

static u32 mana_ud_qkey(const struct mana_kqp *qp, const struct ib_ud_wr *wr)
{
	if (qp->type == IB_QPT_GSI)
		return IB_QP1_QKEY;
	return wr->remote_qkey & MANA_QKEY_CONTROLLED ? READ_ONCE(qp->qkey) : wr->remote_qkey;
}

static_assert(MANA_UD_MAX_SEND_SGE == 2);

static int mana_put_datagram(struct mana_kqp *qp, const struct ib_send_wr *wr,
			     struct mana_shadow_entry *entry)
{
	u32 flags = wr->send_flags | qp->send_flags;
	struct mana_ring *ring = &qp->sq.ring;
	const struct ib_ud_wr *ud = ud_wr(wr);
	const struct ib_sge *data = wr->sg_list;
	u32 mtu = READ_ONCE(*qp->port_mtu);
	u32 num_sge = wr->num_sge;
	u32 offset = ring->tail;
	struct mana_send_wqe *wqe;
	struct mana_kah *ah;
	struct mana_sge *sges;
	u64 length = 0;
	u32 size;

	if (unlikely(wr->opcode != IB_WR_SEND || flags & IB_SEND_INLINE ||
		     num_sge > qp->sq.max_sge || !ud->ah))
		return -EINVAL;

	/* The first unit is the header; the second holds the AV and one SGE. */
	ah = container_of(ud->ah, struct mana_kah, ibah);
	sges = mana_ring_at(ring, offset + MANA_WQE_UNIT);
	mana_put_sge(sges, ah->av_dma, qp->dma_lkey, sizeof(struct mana_av));
	if (likely(num_sge)) {
		length = data[0].length;
		mana_put_sge(sges + 1, data[0].addr, data[0].lkey, data[0].length);
	}
	if (num_sge == MANA_UD_MAX_SEND_SGE) {
		length += data[1].length;
		mana_ring_put_sges(ring, offset + 2 * MANA_WQE_UNIT, data + 1, 1);
	}
	if (unlikely(length > mtu))
		return -EINVAL;

	wqe = mana_ring_at(ring, offset);
	wqe->hdr.format = 0;
	wqe->hdr.ctrl = cpu_to_le32((1 + num_sge) | MANA_WQE_OOB_IN_SGL |
				    FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_SHORT) |
				    FIELD_PREP(MANA_WQE_MTU, mtu));
	wqe->op = cpu_to_le32(MANA_OP_UD_SEND | mana_oob_flags(flags) |
			      (flags & IB_SEND_FENCE ? MANA_OOB_FENCE : 0) |
			      FIELD_PREP(MANA_OOB_SEQ, qp->psn));
	wqe->ssn = cpu_to_le32(ud->remote_qpn & MANA_SEQ_MASK);
	memset(&wqe->rdma, 0, sizeof(wqe->rdma));
	wqe->ud.qkey = cpu_to_le32(mana_ud_qkey(qp, ud));

	size = mana_ud_wqe_size(num_sge);
	ring->tail += size;
	entry->wr_id = wr->wr_id;
	entry->psn = qp->psn++;
	entry->meta = size | mana_shadow_flags(flags) |
		      FIELD_PREP(MANA_SHADOW_OP, MANA_SHADOW_SEND);
	return 0;
}

static __always_inline int mana_put_datagrams(struct mana_kqp *qp, enum mana_post_mode mode,
					      const struct ib_send_wr *wr,
					      const struct ib_send_wr **bad_wr)
{
	struct mana_kwq *sq = &qp->sq;
	u32 first = mana_shadow_tail(&sq->shadow);
	int err = 0;
	u32 tail;

	for (tail = first; wr; wr = wr->next, tail++) {
		if (unlikely(mana_shadow_full(&sq->shadow, tail)))
			err = -ENOMEM;
		else
			err = mana_put_datagram(qp, wr, mana_shadow_at(&sq->shadow, tail));
		if (unlikely(err)) {
			*bad_wr = wr;
			break;
		}
		trace_mana_ib_post_send(qp, wr, tail);
	}

	mana_shadow_publish(&sq->shadow, tail);
	if (likely(tail != first && mode == MANA_POST_NORMAL))
		mana_ring_send_db(&sq->ring, qp->db);
	return err;
}

int mana_ib_kqp_post_ud(struct mana_kqp *qp, const struct ib_send_wr *wr,
			const struct ib_send_wr **bad_wr)
{
	unsigned long flags;
	enum mana_post_mode mode = mana_post_begin(&qp->sq, &flags);
	int err;

	if (likely(mode == MANA_POST_NORMAL || mode == MANA_POST_HELD))
		err = mana_put_datagrams(qp, mode, wr, bad_wr);
	else
		err = mana_ib_post_send_stopped(&qp->sq, mode, wr, bad_wr);

	mana_post_end(&qp->sq, flags);
	return err;
}
