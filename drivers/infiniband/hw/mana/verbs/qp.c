// SPDX-License-Identifier: GPL-2.0
/* Creating and destroying the RNIC's queue pairs. */

#include <rdma/mana_thread_domain.h>

#include "verbs/verbs.h"

static int mana_ib_check_kernel_qp(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	u32 max_sge = dev->ibdev.attrs.max_send_sge;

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

	if (qp->attr.cap.max_send_sge > max_sge)
		return -EINVAL;
	return READ_ONCE(dev->abandoned) ? -ENODEV : 0;
}

static int mana_ib_create_kernel_qp(struct mana_ib_qp *qp, bool serialized)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_qp_spec spec = { .db_page = dev->ad.db_page };
	struct ib_qp *ibqp = &qp->ibqp;
	struct mana_kqp_attr attr = {
		.ibqp = ibqp,
		.type = ibqp->qp_type,
		.cap = qp->attr.cap,
		.max_send_sge = dev->ibdev.attrs.max_send_sge,
		.max_read_sge = dev->ibdev.attrs.max_sge_rd,
		.signal_all = qp->signal_all,
		.serialized = serialized,
		.features = dev->ad.caps.features,
		.dma_lkey = ibqp->pd->local_dma_lkey,
		.db = dev->ad.db,
		.send_cq = &to_mcq(ibqp->send_cq)->k,
		.recv_cq = &to_mcq(ibqp->recv_cq)->k,
		.fault = mana_ib_qp_fault,
	};
	u32 i, sizes[MANA_RC_RINGS] = {};
	int err;

	err = mana_ib_check_kernel_qp(qp);
	if (err)
		return err;

	qp->kernel = true;
	attr.port_mtu = &mana_ib_port(dev, attr.type == IB_QPT_GSI ? ibqp->port : 1)->mtu;
	if (attr.type == IB_QPT_RC)
		spec.slot_size = mana_rc_slot_size(attr.cap.max_send_sge);

	mana_kqp_ring_sizes(&attr, sizes);
	for (i = 0; i < ARRAY_SIZE(sizes) && sizes[i]; i++) {
		err = mana_queue_alloc(&dev->ad, &qp->queues[i], sizes[i]);
		if (err) {
			mana_ib_qp_release_queues(qp, true);
			return err;
		}
	}

	err = mana_ib_qp_create_hw(qp, &spec);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(attr.rings); i++)
		attr.rings[i] = mana_queue_ring(&qp->queues[i]);
	err = mana_kqp_init(&qp->k, &attr);
	if (err)
		mana_ib_qp_destroy_hw(qp);
	return err;
}

static int mana_ib_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
			     struct ib_udata *udata)
{
	const struct ib_device_attr *limits = &ibqp->device->attrs;
	struct mana_ib_qp *qp = to_mqp(ibqp);
	u32 known = udata || init->qp_type == IB_QPT_GSI ? 0 : MANA_IB_QP_CREATE_SERIALIZED;
	int err;

	if (init->create_flags & ~known || init->srq)
		return -EOPNOTSUPP;
	if (init->rwq_ind_tbl || !init->send_cq || !init->recv_cq ||
	    to_mcq(init->send_cq)->raw || to_mcq(init->recv_cq)->raw ||
	    init->cap.max_send_wr > limits->max_qp_wr ||
	    init->cap.max_recv_wr > limits->max_qp_wr ||
	    init->cap.max_recv_sge > limits->max_recv_sge)
		return -EINVAL;

	mana_ib_qp_init(qp, init);
	if (udata)
		return mana_ib_create_user_qp(qp, udata);

	/* Asking for inline data is no error, but there is none. */
	err = mana_ib_create_kernel_qp(qp, init->create_flags & MANA_IB_QP_CREATE_SERIALIZED);
	if (!err)
		init->cap = qp->attr.cap;
	return err;
}

static int mana_ib_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct mana_ib_qp *qp = to_mqp(ibqp);
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return err;

	if (!qp->kernel) {
		mana_ib_qp_destroy_hw(qp);
		return 0;
	}

	/* The work goes first, or it could list the QP on its CQs again. */
	mana_ib_qp_stop_listening(qp);
	mana_kqp_detach(&qp->k);

	/* Kernel QPs are only known to be destroyed from these two states. */
	if (qp->attr.qp_state != IB_QPS_RESET && qp->attr.qp_state != IB_QPS_INIT)
		mana_ib_qp_set_state(qp, IB_QPS_RESET);

	mana_ib_qp_free_hw(qp);
	mana_kqp_cleanup(&qp->k);
	return 0;
}

static int mana_ib_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			     const struct ib_send_wr **bad_wr)
{
	struct mana_kqp *qp = &to_mqp(ibqp)->k;

	if (likely(qp->type == IB_QPT_RC))
		return mana_post_rc(qp, wr, bad_wr);

	/*
	 * The MAD layer takes a flushed request for one that was sent, and sits
	 * out all its retries while a consumer holds up the removal. Only a
	 * refusal makes it give up. It never drains its QP.
	 */
	if (unlikely(qp->type == IB_QPT_GSI && READ_ONCE(to_mdev(ibqp->device)->abandoned))) {
		*bad_wr = wr;
		return -ENODEV;
	}
	return mana_post_ud(qp, wr, bad_wr);
}

static int mana_ib_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr)
{
	return mana_post_recv(&to_mqp(ibqp)->k, wr, bad_wr);
}

const struct ib_device_ops mana_ib_qp_ops = {
	.create_qp = mana_ib_create_qp,
	.destroy_qp = mana_ib_destroy_qp,
	.modify_qp = mana_ib_modify_qp,
	.post_recv = mana_ib_post_recv,
	.post_send = mana_ib_post_send,
	.query_qp = mana_ib_query_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, mana_ib_qp, ibqp),
};
