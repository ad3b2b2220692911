// SPDX-License-Identifier: GPL-2.0
/* The DMA syncs that consumers leave out; see sync.h. */

#include "datapath/poll.h"
#include "datapath/sync.h"

static int mana_scatter_init(struct mana_kwq *wq, u32 max_sge)
{
	wq->scatter_sges = max_sge;
	wq->scatter = kvcalloc((wq->shadow.mask + 1) * max_sge, sizeof(*wq->scatter), GFP_KERNEL);
	return wq->scatter ? 0 : -ENOMEM;
}

/* Sleeps. Even after a failure, the caller frees both scatter arrays. */
int mana_ib_sync_init(struct mana_kqp *qp, mana_sync_fn sync)
{
	qp->sync = sync;
	return mana_scatter_init(&qp->sq, qp->max_read_sge) ?:
	       mana_scatter_init(&qp->rq, qp->rq.max_sge);
}

/* The list belongs to the shadow entry at @index, whose barriers cover it too. */
static struct ib_sge *mana_scatter_at(const struct mana_kwq *wq, u32 index)
{
	return wq->scatter + (index & wq->shadow.mask) * wq->scatter_sges;
}

/* Sync the first @length bytes of a list. */
static void mana_sync_sges(struct mana_kqp *qp, const struct ib_sge *sge, u32 count, u64 length,
			   enum mana_sync when)
{
	for (; count && length; count--, sge++) {
		u32 part = min_t(u64, length, sge->length);

		if (part && sge->lkey == qp->dma_lkey)
			qp->sync(qp, sge->addr, part, when);
		length -= part;
	}
}

/*
 * When the bounce buffers run out, RDS posts the address that stands for an error, and the iSER
 * target an SGE of zeros, after which its initiator would parse an old message again.
 */
static bool mana_sge_is_unmapped(const struct mana_kqp *qp, const struct ib_sge *sge)
{
	return sge->lkey == qp->dma_lkey &&
	       (sge->addr == DMA_MAPPING_ERROR || (!sge->addr && !sge->length));
}

static int mana_sync_posted(struct mana_kqp *qp, const struct ib_sge *sge, u32 count, u32 max_sge,
			    enum mana_sync when)
{
	u32 i;

	if (count > max_sge)
		return -EINVAL;
	for (i = 0; i < count; i++)
		if (mana_sge_is_unmapped(qp, &sge[i]))
			return -EINVAL;

	mana_sync_sges(qp, sge, count, U64_MAX, when);
	return 0;
}

static int mana_sync_scatter(struct mana_kwq *wq, const struct ib_sge *sge, u32 count, u32 index)
{
	int err = mana_sync_posted(wq->qp, sge, count, wq->scatter_sges, MANA_SYNC_BEFORE_WRITE);

	if (!err)
		memcpy_and_pad(mana_scatter_at(wq, index), wq->scatter_sges * sizeof(*sge),
			       sge, count * sizeof(*sge), 0);
	return err;
}

/* Poster: @wr is about to take the shadow entry at @index, which is free. Returns 0 or -EINVAL. */
int mana_ib_sync_send(struct mana_kqp *qp, const struct ib_send_wr *wr, u32 index)
{
	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
	case IB_WR_SEND_WITH_INV:
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		break;
	default:
		/* It has no SGEs, and those fields may hold anything. */
		return 0;
	}

	/* The addresses of inline data are the CPU's. */
	if (wr->send_flags & IB_SEND_INLINE)
		return -EINVAL;
	if (wr->opcode == IB_WR_RDMA_READ)
		return mana_sync_scatter(&qp->sq, wr->sg_list, wr->num_sge, index);
	return mana_sync_posted(qp, wr->sg_list, wr->num_sge, qp->sq.max_sge,
				MANA_SYNC_BEFORE_READ);
}

/* The same for a receive */
int mana_ib_sync_recv(struct mana_kqp *qp, const struct ib_recv_wr *wr, u32 index)
{
	return mana_sync_scatter(&qp->rq, wr->sg_list, wr->num_sge, index);
}

/* Poller: qp->acked is about to advance by @ahead. Sync the READs that this finishes. */
void mana_ib_sync_reads(struct mana_kqp *qp, u32 ahead)
{
	const struct mana_kwq *sq = &qp->sq;
	u32 index, limit = mana_kwq_limit(sq);

	for (index = mana_shadow_head(&sq->shadow); index != limit; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(&sq->shadow, index);
		s32 distance = entry->psn - qp->acked;

		if (distance > (s32)ahead)
			break;
		if (distance > 0 && mana_shadow_is_read(entry))
			mana_sync_sges(qp, mana_scatter_at(sq, index), sq->scatter_sges, U64_MAX,
				       MANA_SYNC_AFTER_WRITE);
	}
}

/* Poller: the oldest receive has got @length bytes. Returns false if they cannot fit in it. */
bool mana_ib_sync_received(struct mana_kqp *qp, u32 length)
{
	const struct ib_sge *sge = mana_scatter_at(&qp->rq, mana_shadow_head(&qp->rq.shadow));

	if (length > mana_sge_bytes(sge, qp->rq.scatter_sges))
		return false;

	mana_sync_sges(qp, sge, qp->rq.scatter_sges, length, MANA_SYNC_AFTER_WRITE);
	return true;
}
