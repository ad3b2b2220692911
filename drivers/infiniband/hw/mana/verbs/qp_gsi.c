// SPDX-License-Identifier: GPL-2.0
/*
 * Without its GSI QP a port can make no connection, so a failed one is restarted.
 * These are the firmware's steps; datapath/gsi_restart.c moves the rings. The
 * caller of mana_ib_restart_gsi() holds the QP's mutex.
 */

#include "verbs/verbs.h"

#define MANA_GSI_TRIES		3

/* Has the core's MAD layer got its QP for port 1? It destroys one that it cannot start. */
bool mana_ib_has_gsi(struct mana_ib_dev *dev)
{
	struct mana_ib_qp *qp;
	bool found = false;
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp)
		found |= qp->ibqp.qp_type == IB_QPT_GSI && qp->ibqp.port == 1;
	xa_unlock_irq(&dev->qps);
	return found;
}

/**
 * mana_ib_gsi_admit() - should this send be accepted?
 * @qp: the GSI QP
 * @wr: the send
 *
 * The connection manager sends a request 16 times, over 4 seconds apart, before it
 * tells its consumer that there is no response. If a retransmission is refused, it
 * does so at once. If the first transmission is refused, it never does, and NFS
 * then keeps the device for ever. So accept the first, and refuse later ones that
 * cannot leave or that hold a removal up. Each of its messages has an address
 * handle of its own, which is how we recognise a retransmission.
 *
 * Refuse none once the core may have told rdma_cm of the removal. cm_process_send_error() calls
 * its consumer without a reference, and rdma_cm may be destroying that id.
 *
 * Context: any. The MAD layer serialises the posts of one message.
 * Return: false to refuse it.
 */
bool mana_ib_gsi_admit(struct mana_ib_qp *qp, const struct ib_send_wr *wr)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_kah *ah;

	if (wr->opcode != IB_WR_SEND || !ud_wr(wr)->ah)
		return true;

	ah = container_of(ud_wr(wr)->ah, struct mana_kah, ibah);
	if (!ah->gsi_sent) {
		ah->gsi_sent = true;
		atomic_inc(&dev->mads);
		return true;
	}
	if (mutex_is_locked(&dev->ibdev.unregistration_lock))
		return !atomic_read(&dev->srpt_pds);
	return !mana_removing(&dev->ad) && READ_ONCE(qp->attr.qp_state) != IB_QPS_ERR;
}

/* One state change of the restart. Retry a refusal: the port's connections depend on it. */
static int mana_ib_gsi_step(struct mana_ib_qp *qp, struct ib_qp_attr *attr,
			    enum ib_qp_state state, int mask)
{
	struct mana_qp_change change = { .attr = attr, .mask = IB_QP_STATE | mask, .before = attr };
	int tries = MANA_GSI_TRIES;
	int err;

	attr->qp_state = state;
	do {
		err = mana_ib_cmd_modify_qp(&to_mdev(qp->ibqp.device)->ad, qp->hw.handle, &change);
	} while (err == -EPROTO && --tries);
	return err;
}

static bool mana_ib_gsi_hold(struct mana_ib_qp *qp)
{
	return !mana_removing(&to_mdev(qp->ibqp.device)->ad) && mana_ib_kqp_hold(&qp->k);
}

/* Returns false if @qp is of another kind, or has to fail after all. */
bool mana_ib_restart_gsi(struct mana_ib_qp *qp)
{
	struct ib_qp_attr attr = { .qkey = qp->attr.qkey };

	if (qp->ibqp.qp_type != IB_QPT_GSI || qp->attr.qp_state != IB_QPS_RTS ||
	    !mana_ib_gsi_hold(qp) || mana_ib_gsi_step(qp, &attr, IB_QPS_RESET, 0))
		return false;

	attr.sq_psn = mana_ib_kqp_rewind(&qp->k);
	if (mana_ib_gsi_step(qp, &attr, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_QKEY) ||
	    mana_ib_gsi_step(qp, &attr, IB_QPS_RTR, 0) ||
	    mana_ib_gsi_step(qp, &attr, IB_QPS_RTS, IB_QP_SQ_PSN))
		return false;

	/*
	 * The restart has dealt with the pending faults. Check again for CQ
	 * overflow and device removal, which it cannot fix.
	 */
	mana_ib_qp_clear_faults(qp);
	if (!mana_ib_gsi_hold(qp))
		return false;

	mana_ib_kqp_resume(&qp->k);
	return true;
}

/*
 * After a failed send, the MAD layer moves its QP from SQE to RTS. The adapter
 * has no SQE state, and we have restarted the QP by then, so that move has
 * nothing to do.
 */
bool mana_ib_is_gsi_recovery(const struct mana_ib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	return qp->ibqp.qp_type == IB_QPT_GSI && qp->attr.qp_state == IB_QPS_RTS &&
	       mask == (IB_QP_STATE | IB_QP_CUR_STATE) &&
	       attr->cur_qp_state == IB_QPS_SQE && attr->qp_state == IB_QPS_RTS;
}
