// SPDX-License-Identifier: GPL-2.0
/* Posting receives, for every kind of kernel QP. */

#include "datapath/post.h"
#include "datapath/sync.h"

static __always_inline void mana_announce_recvs(struct mana_kqp *qp, enum mana_post_mode mode,
						u32 tail, u32 count)
{
	struct mana_kwq *rq = &qp->rq;

	mana_shadow_publish(&rq->shadow, tail);

	/* An RC QP passes the count on to its peer as credits, so it must be exact. */
	if (qp->type == IB_QPT_RC)
		mana_ring_recv_db(&rq->ring, qp->db, count);
	else if (likely(mode == MANA_POST_NORMAL))
		mana_ring_recv_db(&rq->ring, qp->db, 0);
}

static __always_inline u32 mana_recv_room(const struct ib_sge *sge, u32 num_sge)
{
	if (likely(num_sge == 1))
		return sge->length;
	return min_t(u64, mana_sge_bytes(sge, num_sge), U32_MAX);
}

static __always_inline int mana_put_recvs(struct mana_kqp *qp, enum mana_post_mode mode,
					  const struct ib_recv_wr *wr,
					  const struct ib_recv_wr **bad_wr, bool sync)
{
	struct mana_kwq *rq = &qp->rq;
	u32 tail, count = 0;
	int err = 0;

	tail = mana_shadow_tail(&rq->shadow);
	for (; wr; wr = wr->next) {
		struct mana_shadow_entry *entry;
		u32 num_sge = wr->num_sge;

		/*
		 * The doorbell's count is full. Ring here, and not at the end of
		 * the last round, because wr->next had to be read first: the
		 * consumer may free a request once it completes.
		 */
		if (unlikely(count == MANA_DB_COUNT_MAX)) {
			mana_announce_recvs(qp, mode, tail, count);
			count = 0;
		}

		if (unlikely(num_sge > rq->max_sge)) {
			err = -EINVAL;
			break;
		}
		if (unlikely(mana_shadow_full(&rq->shadow, tail))) {
			err = -ENOMEM;
			break;
		}
		if (sync && mana_ib_sync_recv(qp, wr, tail)) {
			err = -EINVAL;
			break;
		}

		entry = mana_shadow_at(&rq->shadow, tail++);
		entry->wr_id = wr->wr_id;
		entry->offset = rq->ring.tail;
		entry->room = sync ? 0 : mana_recv_room(wr->sg_list, num_sge);
		mana_put_recv_wqe(&rq->ring, wr->sg_list, num_sge, 0);
		count++;
		trace_mana_ib_post_recv(qp, wr);
	}

	if (likely(count))
		mana_announce_recvs(qp, mode, tail, count);
	if (unlikely(err))
		*bad_wr = wr;
	return err;
}

/* Out of line, so that the usual modes pay nothing for the others. */
static noinline int mana_post_recv_slow(struct mana_kqp *qp, enum mana_post_mode mode,
					const struct ib_recv_wr *wr,
					const struct ib_recv_wr **bad_wr)
{
	if (mode == MANA_POST_SYNC)
		return mana_put_recvs(qp, mode, wr, bad_wr, true);
	return mana_ib_post_recv_stopped(&qp->rq, mode, wr, bad_wr);
}

int mana_ib_kqp_post_recv(struct mana_kqp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	enum mana_post_mode mode = mana_post_begin(&qp->rq, &flags);
	int err;

	if (likely(mode == MANA_POST_NORMAL || mode == MANA_POST_HELD))
		err = mana_put_recvs(qp, mode, wr, bad_wr, false);
	else
		err = mana_post_recv_slow(qp, mode, wr, bad_wr);

	mana_post_end(&qp->rq, flags);
	return err;
}
