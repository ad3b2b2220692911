// SPDX-License-Identifier: GPL-2.0
/* The kernel's RC, UD and GSI QPs, whose rings the data path drives. */

#include "verbs/verbs.h"

static int mana_ib_check_kernel_qp(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	const struct ib_device_attr *limits = &dev->ibdev.attrs;
	const struct ib_qp_cap *cap = &qp->attr.cap;
	u32 depth = max(cap->max_send_wr, cap->max_recv_wr);
	u32 max_sge = limits->max_send_sge;

	switch (qp->ibqp.qp_type) {
	case IB_QPT_RC:
		if (!dev->kernel_rc)
			return -EOPNOTSUPP;
		break;
	case IB_QPT_GSI:
		if (!mana_ib_port_has_roce(dev, qp->ibqp.port))
			return -EINVAL;
		fallthrough;
	case IB_QPT_UD:
		max_sge = MANA_UD_MAX_SEND_SGE;
		break;
	default:
		return -EOPNOTSUPP;
	}

	if (depth > mana_max_depth(&dev->ad.caps))
		return mana_refuse(&dev->ibdev, -EINVAL,
				   "a queue of %u requests: max_qp_wr is %u; use shorter queues",
				   depth, mana_max_depth(&dev->ad.caps));
	if (cap->max_send_sge > max_sge || cap->max_recv_sge > limits->max_recv_sge)
		return mana_refuse(&dev->ibdev, -EINVAL,
				   "a QP with %u send and %u receive SGEs: the limits are %u and %u; use less inline data",
				   cap->max_send_sge, cap->max_recv_sge, max_sge,
				   limits->max_recv_sge);
	return 0;
}

static int mana_ib_create_rings_and_hw(struct mana_ib_qp *qp, const struct mana_kqp_attr *attr,
				       struct mana_qp_spec *spec)
{
	u32 i, sizes[MANA_RC_RINGS] = {};
	int err = 0;

	mana_ib_kqp_ring_sizes(attr, sizes);
	memset(qp->rings, 0, sizeof(qp->rings));
	for (i = 0; i < ARRAY_SIZE(sizes) && sizes[i] && !err; i++)
		err = mana_ib_ring_alloc(&to_mdev(qp->ibqp.device)->ad, &qp->rings[i], sizes[i]);
	if (!err)
		return mana_ib_qp_create_hw(qp, spec);

	mana_ib_qp_release_rings(qp, true);
	return err;
}

/*
 * Other tasks create and destroy QPs meanwhile, so the firmware may offer a stale number again
 * after all that were free have been occupied. The next round then occupies that one too.
 */
static int mana_ib_create_with_fresh_qpn(struct mana_ib_qp *qp, const struct mana_kqp_attr *attr)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_qp_spec spec = { .db_page = dev->ad.db_page, .fixed_wqe = true };
	unsigned int rounds = qp->ibqp.qp_type == IB_QPT_RC ? MANA_STALE_QPNS : 0;
	LIST_HEAD(holders);
	int err;

	err = mana_ib_create_rings_and_hw(qp, attr, &spec);
	while (!err && rounds-- && mana_ib_qpn_is_stale(dev, qp->id)) {
		xa_erase_irq(&dev->qps, qp->id);
		mana_ib_qp_free_hw(qp);

		/* A stale number only delays a connection, so it is better than no QP. */
		if (!mana_ib_qpn_hold_stale(dev, &spec, &holders))
			rounds = 0;
		err = mana_ib_create_rings_and_hw(qp, attr, &spec);
	}
	mana_ib_qpn_release(dev, &holders);

	/* The core frees the QP next, and an event for an earlier number may have queued this. */
	if (err)
		cancel_work_sync(&qp->error_work);
	return err;
}

/* The QP has its places in CQs. */
static int mana_ib_build_kernel_qp(struct mana_ib_qp *qp, bool serialized)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct ib_qp *ibqp = &qp->ibqp;
	struct mana_kqp_attr attr = {
		.ibqp = ibqp,
		.type = ibqp->qp_type,
		.cap = qp->attr.cap,
		.max_send_sge = dev->ibdev.attrs.max_send_sge,
		.max_read_sge = dev->ibdev.attrs.max_sge_rd,
		.signal_all = qp->signal_all,
		.serialized = serialized,
		.unflushed = mana_ib_quirk_unflushed(ibqp),
		.defer = qp->send_hwcq->k.deferrable ? mana_ib_quirk_defer(qp) : MANA_DEFER_NEVER,
		.features = dev->ad.caps.features,
		.dma_lkey = ibqp->pd->local_dma_lkey,
		.port_mtu = &mana_ib_port(dev, ibqp->qp_type == IB_QPT_GSI ? ibqp->port : 1)->mtu,
		.db = dev->ad.db,
		.send_cq = &qp->send_hwcq->k,
		.recv_cq = &qp->recv_hwcq->k,
		.fault = mana_ib_qp_fault,
		.sync = mana_ib_needs_sync(dev) ? mana_ib_dma_sync : NULL,
	};
	int i, err = mana_ib_create_with_fresh_qpn(qp, &attr);

	if (err == -EPROTO)
		return mana_refuse(&dev->ibdev, err,
				   "a QP: the firmware may be out of QPs (max_qp %u) or of page entries; use fewer connections or shorter queues",
				   dev->ad.caps.max_qp);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(attr.rings); i++)
		attr.rings[i] = mana_ring_of(&qp->rings[i]);
	err = mana_ib_kqp_init(&qp->k, &attr);
	if (err)
		mana_ib_qp_destroy_hw(qp);
	return err;
}

/*
 * The CQEs of a work queue that stand for no work completion: an error for each of its
 * rings, and on an RC send queue the ACK CQE of an arm.
 */
static u32 mana_extra_cqes(const struct mana_ib_qp *qp, bool send)
{
	if (qp->ibqp.qp_type != IB_QPT_RC)
		return 1;
	return send ? 4 : 2;
}

static struct mana_ib_hwcq *mana_ib_reserve_sends(struct mana_ib_qp *qp, bool deferrable)
{
	return mana_ib_cq_reserve(to_mcq(qp->ibqp.send_cq), qp->attr.cap.max_send_wr,
				  mana_extra_cqes(qp, true), deferrable);
}

static void mana_ib_qp_leave_cqs(struct mana_ib_qp *qp)
{
	mana_ib_cq_unreserve(to_mcq(qp->ibqp.recv_cq), qp->recv_hwcq, qp->attr.cap.max_recv_wr,
			     mana_extra_cqes(qp, false));
	if (!IS_ERR(qp->send_hwcq))
		mana_ib_cq_unreserve(to_mcq(qp->ibqp.send_cq), qp->send_hwcq,
				     qp->attr.cap.max_send_wr, mana_extra_cqes(qp, true));
}

int mana_ib_create_kernel_qp(struct mana_ib_qp *qp, bool serialized)
{
	int err = mana_ib_check_kernel_qp(qp);

	if (err)
		return err;

	guard(mana_noio)();
	qp->kernel = true;
	INIT_WORK(&qp->login_work, mana_ib_quirk_login_work);
	/* Receives first, so that they get the large ring of a shared CQ. */
	qp->recv_hwcq = mana_ib_cq_reserve(to_mcq(qp->ibqp.recv_cq), qp->attr.cap.max_recv_wr,
					   mana_extra_cqes(qp, false), false);
	if (IS_ERR(qp->recv_hwcq))
		return PTR_ERR(qp->recv_hwcq);

	/* Deferral may need one more ring, and is not worth a failure. */
	qp->send_hwcq = mana_ib_quirk_defer(qp) ? mana_ib_reserve_sends(qp, true) : NULL;
	if (IS_ERR_OR_NULL(qp->send_hwcq))
		qp->send_hwcq = mana_ib_reserve_sends(qp, false);

	err = PTR_ERR_OR_ZERO(qp->send_hwcq) ?: mana_ib_build_kernel_qp(qp, serialized);
	if (err)
		mana_ib_qp_leave_cqs(qp);
	return err;
}

static void mana_ib_free_kernel_hw(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	enum ib_qp_state state = qp->attr.qp_state;

	if (state == IB_QPS_ERR && qp->ibqp.qp_type == IB_QPT_RC &&
	    mana_ib_destroy_async(dev, &qp->ibqp.pd->res, &qp->hw, qp->rings, MANA_RC_RINGS))
		return;

	/* The vendor's driver destroys kernel QPs only in these two states, so do the same. */
	if (state != IB_QPS_RESET && state != IB_QPS_INIT)
		mana_ib_qp_set_state(&dev->ad, &qp->hw, IB_QPS_RESET);
	mana_ib_qp_free_hw(qp);
}

void mana_ib_destroy_kernel_qp(struct mana_ib_qp *qp)
{
	/* Stop the error work first, or its flush could put the queues on cq->ready again. */
	mana_ib_qp_disable_faults(qp);
	mana_ib_kqp_detach(&qp->k);
	cancel_work_sync(&qp->login_work);

	/* The connection manager may have sent a request, but has no connection to close. */
	if (qp->attr.qp_state != IB_QPS_RESET && !qp->connected_at)
		mana_ib_qpn_set_stale(qp);

	mana_ib_free_kernel_hw(qp);
	mana_ib_kqp_cleanup(&qp->k);
	mana_ib_qp_leave_cqs(qp);
}
