// SPDX-License-Identifier: GPL-2.0
/* The kernel's RC, UD and GSI QPs, whose rings the data path drives. */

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

	return qp->attr.cap.max_send_sge > max_sge ? -EINVAL : 0;
}

int mana_ib_create_kernel_qp(struct mana_ib_qp *qp, bool serialized)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_qp_spec spec = { .db_page = dev->ad.db_page, .fixed_wqe = true };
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

	guard(mana_noio)();
	qp->kernel = true;
	attr.port_mtu = &mana_ib_port(dev, attr.type == IB_QPT_GSI ? ibqp->port : 1)->mtu;

	mana_ib_kqp_ring_sizes(&attr, sizes);
	for (i = 0; i < ARRAY_SIZE(sizes) && sizes[i]; i++) {
		err = mana_ib_ring_alloc(&dev->ad, &qp->rings[i], sizes[i]);
		if (err) {
			mana_ib_qp_release_rings(qp, true);
			return err;
		}
	}

	err = mana_ib_qp_create_hw(qp, &spec);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(attr.rings); i++)
		attr.rings[i] = mana_ring_of(&qp->rings[i]);
	err = mana_ib_kqp_init(&qp->k, &attr);
	if (err)
		mana_ib_qp_destroy_hw(qp);
	return err;
}

void mana_ib_destroy_kernel_qp(struct mana_ib_qp *qp)
{
	/* Stop the error work first, or its flush could put the queues on cq->ready again. */
	mana_ib_qp_disable_faults(qp);
	mana_ib_kqp_detach(&qp->k);

	/* The vendor's driver destroys kernel QPs only in these two states, so do the same. */
	if (qp->attr.qp_state != IB_QPS_RESET && qp->attr.qp_state != IB_QPS_INIT)
		mana_ib_qp_set_state(qp, IB_QPS_RESET);

	mana_ib_qp_free_hw(qp);
	mana_ib_kqp_cleanup(&qp->k);
}
