// SPDX-License-Identifier: GPL-2.0
/*
 * Setting up a kernel QP: sizing its rings, attaching it to its CQs, and allowing
 * posts. The caller serialises these functions with each other and with
 * mana_ib_kqp_stop(). Posts and polls may run at any time.
 */

#include "datapath/defer.h"
#include "datapath/poll.h"
#include "datapath/post.h"
#include "datapath/sync.h"

static u32 mana_ring_size(u32 count, u32 wqe_size)
{
	return roundup_pow_of_two(max(count * wqe_size, MANA_RING_MIN));
}

static u32 mana_read_sges(const struct mana_kqp_attr *attr)
{
	return min(attr->cap.max_send_sge, attr->max_read_sge);
}

/**
 * mana_ib_kqp_ring_sizes() - size each ring for a full queue of its largest WQE
 * @attr: only the type, the capabilities and the SGE limits are read
 * @sizes: bytes, by &enum mana_rc_ring or &enum mana_ud_ring
 */
void mana_ib_kqp_ring_sizes(const struct mana_kqp_attr *attr, u32 *sizes)
{
	const struct ib_qp_cap *cap = &attr->cap;
	u32 rq = mana_ring_size(cap->max_recv_wr, mana_recv_wqe_size(cap->max_recv_sge));
	u32 sends = cap->max_send_wr;

	if (attr->type != IB_QPT_RC) {
		sizes[MANA_UD_SQ] = mana_ring_size(sends, mana_ud_wqe_size(cap->max_send_sge));
		sizes[MANA_UD_RQ] = rq;
		return;
	}

	sizes[MANA_RC_SQ] = mana_ring_size(sends, mana_rc_slot_size(cap->max_send_sge));
	sizes[MANA_RC_RESP_SQ] = MANA_RING_MIN;
	sizes[MANA_RC_MMQ] = mana_ring_size(sends, MANA_MMQ_WQE_SIZE);
	sizes[MANA_RC_READ_RQ] = mana_ring_size(sends, mana_recv_wqe_size(mana_read_sges(attr)));
	sizes[MANA_RC_RQ] = rq;
}

static int mana_kwq_init(struct mana_kwq *wq, struct mana_kqp *qp,
			 struct mana_hwcq *cq, const struct mana_ring *ring,
			 u32 depth, u32 max_sge)
{
	wq->qp = qp;
	wq->cq = cq;
	wq->ring = *ring;
	wq->max_sge = max_sge;
	INIT_LIST_HEAD(&wq->ready);
	spin_lock_init(&wq->lock);
	return mana_shadow_init(&wq->shadow, depth);
}

static void mana_links_init(struct mana_kqp *qp, struct mana_hwcq_link *links)
{
	links[0].key = (qp->sq.ring.id | MANA_CQE_IS_SQ) & MANA_LINK_KEY;
	links[0].qp = qp;
	links[1].key = qp->rq.ring.id & MANA_LINK_KEY;
	links[1].qp = qp;
}

static int mana_rc_init(struct mana_kqp *qp, const struct mana_kqp_attr *attr)
{
	qp->mm_ring = attr->rings[MANA_RC_MMQ];
	qp->read_ring = attr->rings[MANA_RC_READ_RQ];
	qp->slot_size = mana_rc_slot_size(attr->cap.max_send_sge);
	qp->slot_sges = (qp->slot_size - sizeof(struct mana_long_wqe)) /
			sizeof(struct mana_sge);
	qp->sq.max_sge = min(qp->slot_sges, attr->max_send_sge);
	qp->max_read_sge = mana_read_sges(attr);
	qp->reg_ctrl = 1 | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG);
	if (attr->features & MANA_FEATURE_FMR_IN_OOB)
		qp->reg_ctrl |= MANA_WQE_OOB_IN_SGL;

	qp->key_uses = kvcalloc(qp->sq.shadow.mask + 1, sizeof(*qp->key_uses), GFP_KERNEL);
	return qp->key_uses ? 0 : -ENOMEM;
}

static void mana_kqp_free(struct mana_kqp *qp)
{
	mana_shadow_cleanup(&qp->sq.shadow);
	mana_shadow_cleanup(&qp->rq.shadow);
	kvfree(qp->key_uses);
	kvfree(qp->sq.scatter);
	kvfree(qp->rq.scatter);
}

/**
 * mana_ib_kqp_init() - set up the software side of a QP, attached and in RESET
 * @qp: zeroed
 * @attr: describes it
 *
 * Context: sleeps.
 * Return: 0, -ENOMEM, or -EIO if a CQ ring has overflowed since it was chosen.
 */
int mana_ib_kqp_init(struct mana_kqp *qp, const struct mana_kqp_attr *attr)
{
	const struct ib_qp_cap *cap = &attr->cap;
	bool rc = attr->type == IB_QPT_RC;
	int err;

	if (!mana_hwcq_live(attr->send_cq) || !mana_hwcq_live(attr->recv_cq))
		return -EIO;

	qp->ibqp = attr->ibqp;
	qp->type = attr->type;
	qp->db = attr->db;
	qp->fault = attr->fault;
	qp->port_mtu = attr->port_mtu;
	qp->dma_lkey = attr->dma_lkey;
	qp->unflushed = attr->unflushed;
	qp->sq.serialized = attr->serialized;
	qp->rq.serialized = attr->serialized;
	qp->send_flags = attr->signal_all ? IB_SEND_SIGNALED : 0;

	err = mana_kwq_init(&qp->sq, qp, attr->send_cq,
			    rc ? &attr->rings[MANA_RC_SQ] : &attr->rings[MANA_UD_SQ],
			    cap->max_send_wr, cap->max_send_sge) ?:
	      mana_kwq_init(&qp->rq, qp, attr->recv_cq,
			    rc ? &attr->rings[MANA_RC_RQ] : &attr->rings[MANA_UD_RQ],
			    cap->max_recv_wr, cap->max_recv_sge);
	if (!err && rc)
		err = mana_rc_init(qp, attr);
	if (!err && rc && attr->sync)
		err = mana_ib_sync_init(qp, attr->sync);
	if (err) {
		mana_kqp_free(qp);
		return err;
	}

	mana_ib_defer_init(qp, attr->defer);
	mana_links_init(qp, qp->send_links);
	mana_links_init(qp, qp->recv_links);
	mana_ib_hwcq_grow(qp->sq.cq);
	mana_ib_hwcq_grow(qp->rq.cq);
	mana_ib_kqp_attach(qp);
	return 0;
}

/* After mana_ib_kqp_detach(), once the adapter writes no more CQEs. Sleeps. */
void mana_ib_kqp_cleanup(struct mana_kqp *qp)
{
	mana_ib_defer_cleanup(qp);
	scoped_guard(spinlock_irqsave, &qp->sq.cq->lock)
		mana_ib_hwcq_purge(qp->sq.cq, NULL);
	scoped_guard(spinlock_irqsave, &qp->rq.cq->lock)
		mana_ib_hwcq_purge(qp->rq.cq, NULL);

	mana_kqp_free(qp);
}

static void mana_kwq_reset(struct mana_kwq *wq)
{
	mana_shadow_reset(&wq->shadow);
	wq->ring.tail = 0;
	wq->state = MANA_KWQ_RUNNING;
	wq->vendor_err = 0;
}

static void mana_attach_to(struct mana_hwcq *cq, struct mana_hwcq_link *links)
{
	guard(spinlock_irqsave)(&cq->lock);

	/* Drop CQEs from before a reset, or from the previous QP with these ids. */
	mana_ib_hwcq_purge(cq, NULL);
	mana_ib_hwcq_link(cq, &links[0]);
	mana_ib_hwcq_link(cq, &links[1]);
}

/**
 * mana_ib_kqp_attach() - forget all work requests, and start over in RESET
 * @qp: detached, so neither a post nor a poll can touch it; the adapter has
 *	reset it too, which rewinds its rings
 */
void mana_ib_kqp_attach(struct mana_kqp *qp)
{
	mana_kwq_reset(&qp->sq);
	mana_kwq_reset(&qp->rq);
	qp->mm_ring.tail = 0;
	qp->read_ring.tail = 0;
	qp->ssn = 1;
	qp->rsn = 1;
	qp->fsn = 1;
	qp->acked_offset = 0;
	qp->mm_retired = 0;
	qp->mm_ahead = 0;
	qp->mm_failed = false;
	qp->unwatched = 0;
	qp->passed = 0;
	qp->local_fence = false;
	/* Each use is then one request before the first. */
	if (qp->key_uses)
		memset(qp->key_uses, 0xff, (qp->sq.shadow.mask + 1) * sizeof(*qp->key_uses));

	mana_attach_to(qp->sq.cq, qp->send_links);
	if (qp->rq.cq != qp->sq.cq)
		mana_attach_to(qp->rq.cq, qp->recv_links);
}

static void mana_kwq_detach(struct mana_kwq *wq, struct mana_hwcq_link *links)
{
	mana_kwq_set_mode(wq, MANA_POST_REFUSE);

	guard(spinlock_irqsave)(&wq->cq->lock);
	mana_ib_hwcq_unlink(wq->cq, &links[0]);
	mana_ib_hwcq_unlink(wq->cq, &links[1]);
	list_del_init(&wq->ready);
}

/*
 * On return posts fail, and polls no longer find the QP. So it causes no more
 * completions, doorbells or calls of its fault handler.
 */
void mana_ib_kqp_detach(struct mana_kqp *qp)
{
	mana_kwq_detach(&qp->sq, qp->send_links);
	mana_kwq_detach(&qp->rq, qp->recv_links);
	mana_ib_defer_detach(qp);
}

/* The verbs layer discards faults from RESET. An overflow is permanent, so raise it again. */
static void mana_kwq_check_cq(struct mana_kwq *wq)
{
	guard(spinlock_irqsave)(&wq->cq->lock);
	if (!mana_hwcq_live(wq->cq))
		mana_kqp_fault(wq->qp, MANA_FAULT_FATAL, NULL);
}

static enum mana_post_mode mana_open_mode(const struct mana_kqp *qp)
{
	return qp->sync ? MANA_POST_SYNC : MANA_POST_NORMAL;
}

/* Allow receives. The adapter's QP has gone from RESET to INIT. */
void mana_ib_kqp_open_recv(struct mana_kqp *qp)
{
	mana_kwq_check_cq(&qp->sq);
	mana_kwq_check_cq(&qp->rq);
	mana_kwq_set_mode(&qp->rq, mana_open_mode(qp));
}

/**
 * mana_ib_kqp_open_send() - the adapter has gone from RTR to RTS
 * @qp: the QP
 * @psn: the first send PSN
 * @mtu: RC: the path MTU in bytes
 * @endless_rnr: RC: a request may wait for ever for the peer to post a receive
 */
void mana_ib_kqp_open_send(struct mana_kqp *qp, u32 psn, u32 mtu, bool endless_rnr)
{
	/* No lock is needed: no post reads these while the mode is MANA_POST_REFUSE. */
	qp->psn = psn;
	if (qp->type == IB_QPT_RC) {
		qp->waiter_psn = psn;
		qp->mtu = mtu;
		qp->mtu_shift = ilog2(mtu);
		qp->ctrl = qp->slot_sges | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG) |
			   FIELD_PREP(MANA_WQE_MTU, mtu);
	}

	scoped_guard(spinlock_irqsave, &qp->sq.cq->lock) {
		qp->acked = psn - 1;
		qp->arm_first = endless_rnr;
		/* Nobody waits yet. But no other driver posts before it has armed this PSN. */
		qp->arm_token = MANA_TOKEN_NO_WAITER;
		if (qp->type == IB_QPT_RC)
			mana_sq_arm_at(qp, psn);
	}

	mana_kwq_set_mode(&qp->sq, mana_open_mode(qp));
}

/* Keep the SENDs of a new connection from the adapter. The QP must not be a serialised one. */
void mana_ib_kqp_hold_sends(struct mana_kqp *qp)
{
	mana_kwq_set_mode(&qp->sq, MANA_POST_HELD);
}

/*
 * Let those SENDs go: @for_good, or else only the present ones, and only while at most two
 * receives are posted. Returns false if it did not. This may run beside a change of state.
 */
bool mana_ib_kqp_pass_sends(struct mana_kqp *qp, bool for_good)
{
	const struct mana_shadow *recvs = &qp->rq.shadow;

	guard(spinlock_irqsave)(&qp->sq.lock);
	if (qp->sq.mode != MANA_POST_HELD ||
	    (!for_good && (s32)(mana_shadow_published(recvs) - mana_shadow_freed(recvs)) > 2))
		return false;

	if (for_good)
		mana_kwq_store_mode(&qp->sq, mana_open_mode(qp));
	if (qp->passed != qp->sq.ring.tail)
		mana_ring_send_db(&qp->sq.ring, qp->db);
	qp->passed = qp->sq.ring.tail;
	return true;
}

void mana_ib_kqp_set_qkey(struct mana_kqp *qp, u32 qkey)
{
	WRITE_ONCE(qp->qkey, qkey);
}
