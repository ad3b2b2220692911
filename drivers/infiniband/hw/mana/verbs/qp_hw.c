// SPDX-License-Identifier: GPL-2.0
/* What all kinds of QP share: the object in the adapter, and its rings. */

#include "verbs/verbs.h"

/* What every kind of QP needs before it can be queried or fail. */
void mana_ib_qp_init(struct mana_ib_qp *qp, struct ib_qp_init_attr *init)
{
	mutex_init(&qp->mutex);
	spin_lock_init(&qp->faults.lock);
	INIT_WORK(&qp->error_work, mana_ib_qp_error_work);
	qp->attr.cap = init->cap;
	qp->attr.cap.max_inline_data = 0;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
}

void mana_ib_qp_release_rings(struct mana_ib_qp *qp, bool safe)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(qp->rings); i++)
		mana_ib_ring_release(&to_mdev(qp->ibqp.device)->ad, &qp->rings[i], safe);
}

static unsigned int mana_ib_recv_ring(enum ib_qp_type type)
{
	if (type == IB_QPT_RC)
		return MANA_RC_RQ;
	if (type == IB_QPT_UC)
		return MANA_UC_RQ;
	return MANA_UD_RQ;
}

void mana_ib_qp_free_hw(struct mana_ib_qp *qp)
{
	struct mana_adapter *ad = &to_mdev(qp->ibqp.device)->ad;
	int err = mana_ib_object_destroy(ad, &qp->hw);

	mana_ib_qp_release_rings(qp, mana_ib_dma_stopped(ad, err));
}

/**
 * mana_ib_qp_create_hw() - create a QP in the adapter, and listen for its failure
 * @qp: with its places in CQs, and its rings, which are released if this fails
 * @spec: the caller sets the doorbell page and @spec->fixed_wqe
 *
 * Return: 0 or an errno.
 */
int mana_ib_qp_create_hw(struct mana_ib_qp *qp, struct mana_qp_spec *spec)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct ib_qp *ibqp = &qp->ibqp;
	int err;

	spec->type = ibqp->qp_type;
	spec->pd = to_mpd(ibqp->pd)->hw.handle;
	spec->send_cq = qp->send_hwcq->hw.handle;
	spec->recv_cq = qp->recv_hwcq->hw.handle;
	spec->cap = qp->attr.cap;
	spec->rings = qp->rings;
	if (ibqp->qp_type == IB_QPT_GSI)
		spec->mac = mana_ib_port(dev, ibqp->port)->mac;

	err = mana_ib_cmd_create_qp(&dev->ad, spec, &qp->hw);
	if (err) {
		mana_ib_qp_release_rings(qp, true);
		return err;
	}

	qp->id = qp->rings[mana_ib_recv_ring(ibqp->qp_type)].id;
	ibqp->qp_num = ibqp->qp_type == IB_QPT_GSI ? 1 : qp->id;

	/* The error work ignores a QP in RESET, so the caller can finish its set-up after this. */
	err = xa_insert_irq(&dev->qps, qp->id, qp, GFP_KERNEL);
	if (err)
		mana_ib_qp_free_hw(qp);
	return err;
}

/*
 * Stop fatal events and the error work. Call this before the destroy command,
 * after which a new QP may get the same id.
 */
void mana_ib_qp_disable_faults(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);

	/* The lock is for mana_ib_establish_for_dreq(). */
	scoped_guard(mutex, &dev->state_lock)
		xa_erase_irq(&dev->qps, qp->id);
	disable_work_sync(&qp->error_work);
}

/* For a user QP, or a kernel QP that the data path has not been given. */
void mana_ib_qp_destroy_hw(struct mana_ib_qp *qp)
{
	mana_ib_qp_disable_faults(qp);
	mana_ib_qp_free_hw(qp);
}
