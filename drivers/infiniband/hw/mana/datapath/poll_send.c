// SPDX-License-Identifier: GPL-2.0
/*
 * Successful completion of sends. Their CQEs name no work request. Each only
 * advances one of two watermarks: the acknowledged PSN, or the number of MMQ
 * entries that have run. Shadow entries below the watermarks are then retired
 * from the head, so completions keep the posting order whichever ring is ahead.
 */

#include "datapath/defer.h"
#include "datapath/poll.h"
#include "datapath/sync.h"

const u8 mana_ib_wc_opcodes[MANA_SHADOW_OPS] = {
	[MANA_SHADOW_SEND] = IB_WC_SEND,
	[MANA_SHADOW_WRITE] = IB_WC_RDMA_WRITE,
	[MANA_SHADOW_REG_MR] = IB_WC_REG_MR,
	[MANA_SHADOW_LOCAL_INV] = IB_WC_LOCAL_INV,
	[MANA_SHADOW_READ] = IB_WC_RDMA_READ,
};

static noinline struct ib_wc *mana_sq_out_of_room(struct mana_kqp *qp, u32 head,
						  struct ib_wc *wc)
{
	mana_shadow_free(&qp->sq.shadow, head);
	mana_ib_kwq_set_ready(&qp->sq);
	return wc;
}

/*
 * Has the adapter finished the oldest entry, whose PSN is @past behind the acknowledged one? An
 * MMQ entry has run if its CQE has come, or if a later packet was acknowledged, because the
 * request after an MMQ entry is fenced on it.
 */
static __always_inline bool mana_sq_entry_done(const struct mana_kqp *qp, u32 meta, s32 past)
{
	if (meta & MANA_SHADOW_MM)
		return qp->mm_ahead || past > 0;
	return past >= 0;
}

/**
 * mana_ib_sq_retire() - complete the entries that the watermarks have passed
 * @qp: the QP
 * @wc: the first free work completion
 * @end: the end of the array
 *
 * Unsignaled entries need no room. If a signaled one finds none, the queue goes
 * on its CQ's ready list for the next poll.
 *
 * Return: the first work completion that is still free.
 */
struct ib_wc *mana_ib_sq_retire(struct mana_kqp *qp, struct ib_wc *wc,
				struct ib_wc *end)
{
	struct mana_shadow *shadow = &qp->sq.shadow;
	u32 limit = mana_kwq_limit(&qp->sq);
	u32 head = mana_shadow_head(shadow);
	u32 acked = qp->acked;

	for (; head != limit; head++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, head);
		u32 meta = entry->meta;

		if (!mana_sq_entry_done(qp, meta, acked - entry->psn))
			break;

		if (meta & MANA_SHADOW_SIGNALED) {
			if (unlikely(wc == end))
				return mana_sq_out_of_room(qp, head, wc);

			wc->wr_id = entry->wr_id;
			wc->status = IB_WC_SUCCESS;
			wc->opcode = mana_wc_opcode(meta);
			wc->vendor_err = 0;
			wc->byte_len = FIELD_GET(MANA_SHADOW_LENGTH, meta);
			wc->qp = qp->ibqp;
			wc->wc_flags = 0;
			wc++;
		}

		if (meta & MANA_SHADOW_MM) {
			qp->mm_retired++;
			if (qp->mm_ahead)
				qp->mm_ahead--;
		}
	}

	mana_shadow_free(shadow, head);
	return wc;
}

/*
 * Is this CQE, whose syndrome is not an ACK, the report of a NAK? Then its PSN,
 * which is @ahead of qp->acked, has not been acknowledged. But the vendor's driver
 * never reads the syndrome, so that may be stale or undefined. Believe it only if the
 * message sequence number agrees that the request with this PSN is not done.
 */
static noinline __cold bool mana_sq_nak_reported(const struct mana_kqp *qp,
						 const struct mana_cqe *cqe, u32 ahead)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 index = mana_shadow_head(shadow);
	/* Each entry before the head was a request, which took one number, or on the MMQ. */
	u32 done = (le32_to_cpu(cqe->ack.aeth) - (index - qp->mm_retired)) & MANA_SEQ_MASK;
	u32 before = 0;

	/* mana_sq_psns_to() has found an entry that ends this loop. */
	for (; (s32)(mana_shadow_at(shadow, index)->psn - qp->acked) < (s32)ahead; index++)
		before += !(mana_shadow_at(shadow, index)->meta & MANA_SHADOW_MM);
	return done <= before;
}

/* Handle an ACK CQE. Even a stale one uses the arm up. */
struct ib_wc *mana_ib_sq_armed(struct mana_kqp *qp, const struct mana_cqe *cqe,
			       struct ib_wc *wc, struct ib_wc *end)
{
	u32 ahead = mana_sq_psns_to(qp, le32_to_cpu(cqe->ack.seq));

	if (unlikely(cqe->ack.aeth & cpu_to_le32(MANA_CQE_NOT_ACK)) && ahead &&
	    mana_sq_nak_reported(qp, cqe, ahead))
		ahead = 0;

	if (likely(ahead)) {
		if (unlikely(qp->sync))
			mana_ib_sync_reads(qp, ahead);
		WRITE_ONCE(qp->acked, qp->acked + ahead);
		if ((s32)(qp->acked - READ_ONCE(qp->armed_psn)) > 0)
			WRITE_ONCE(qp->arm_first, true);
		wc = mana_ib_sq_retire(qp, wc, end);
	} else {
		mana_ib_hwcq_drop(qp->sq.cq, cqe, MANA_STAT_DROP_STALE);
	}
	if (likely(qp->sq.state == MANA_KWQ_RUNNING))
		mana_ib_sq_rearm(qp);
	if (qp->defer)
		mana_ib_sq_limit_backlog(qp);
	return wc;
}

/**
 * mana_ib_kqp_catch_up() - ask what has been acknowledged
 * @qp: the QP
 *
 * ACKs go unreported while no PSN is armed: if no request is waited for, or if the last
 * ACK CQE has not been polled. A move to ERR would then flush requests that were delivered.
 * So handle such a CQE now, and arm. The new one is normally in the CQ before the firmware has
 * stopped the QP, and the flush waits for it.
 */
void mana_ib_kqp_catch_up(struct mana_kqp *qp)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	struct mana_hwcq *cq = qp->sq.cq;
	u32 index, end;

	guard(spinlock_irqsave)(&cq->lock);

	/* A QP that is being reset or destroyed is not linked. */
	if (qp->type != IB_QPT_RC || hlist_unhashed(&qp->send_links[0].node) ||
	    qp->sq.state != MANA_KWQ_RUNNING || !mana_hwcq_live(cq) ||
	    mana_shadow_published(shadow) == mana_shadow_head(shadow))
		return;

	end = mana_ib_cq_ring_produced(&cq->ring);
	for (index = cq->ring.head; index != end; index++) {
		struct mana_cqe *cqe = mana_cq_ring_at(&cq->ring, index);

		if (le32_get_bits(cqe->head, MANA_CQE_TYPE) == MANA_CQE_ARMED &&
		    mana_hwcq_find(cq, cqe) == qp) {
			/* With no room for completions, they wait on cq->ready. */
			mana_ib_sq_armed(qp, cqe, NULL, NULL);
			le32p_replace_bits(&cqe->head, MANA_CQE_NOP, MANA_CQE_TYPE);
			break;
		}
	}

	if (mana_shadow_published(shadow) != mana_shadow_head(shadow))
		mana_ib_sq_arm_next(qp);
}

void mana_ib_sq_mm_done(struct mana_kqp *qp, const struct mana_cqe *cqe)
{
	u32 count = mana_sq_fsns_to(qp, le32_to_cpu(cqe->ack.seq));

	if (likely(count > qp->mm_ahead))
		qp->mm_ahead = count;
	else
		mana_ib_hwcq_drop(qp->sq.cq, cqe, MANA_STAT_DROP_STALE);
}

/*
 * Handle the CQE of a datagram. It is for the oldest signaled one, and completes
 * the unsignaled ones before that too.
 *
 * The CQE also has a WQE offset, but no other driver is known to rely on it. So
 * we use it only to be more careful: if it names one of those unsignaled
 * datagrams, completion stops there.
 */
void mana_ib_sq_ud_done(struct mana_kqp *qp, const struct mana_cqe *cqe)
{
	u32 named = le32_get_bits(cqe->ud_send.offset, MANA_CQE_UD_WQE_OFFSET) * MANA_WQE_UNIT;
	u32 code = le32_get_bits(cqe->head, MANA_CQE_UD_SEND_CODE);
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 limit = mana_kwq_limit(&qp->sq);
	u32 offset = qp->acked_offset;
	u32 index;

	for (index = mana_shadow_head(shadow); index != limit; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, index);
		u32 size = FIELD_GET(MANA_SHADOW_LENGTH, entry->meta);

		if ((s32)(entry->psn - qp->acked) <= 0)
			continue;

		if (entry->meta & MANA_SHADOW_SIGNALED || offset == named) {
			qp->acked = code ? entry->psn - 1 : entry->psn;
			qp->acked_offset = code ? offset : offset + size;
			break;
		}
		offset += size;
	}

	/* Firmware without error CQEs reports a failure here. */
	if (unlikely(code)) {
		mana_stat_inc(qp->sq.cq->kcq->stats, MANA_STAT_ERROR_CQES);
		mana_ib_sq_assign_error(qp, cqe, qp->acked + 1, mana_ib_cqe_error(cqe));
	} else if (unlikely(index == limit)) {
		mana_ib_hwcq_drop(qp->sq.cq, cqe, MANA_STAT_DROP_STALE);
	}
}
