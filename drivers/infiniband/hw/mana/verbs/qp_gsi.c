// SPDX-License-Identifier: GPL-2.0
/*
 * Without its GSI QP a port can make no connection, so a failed one is restarted.
 * These are the firmware's steps; datapath/gsi_restart.c moves the rings. The
 * caller holds the QP's mutex.
 */

#include "verbs/verbs.h"

#define MANA_GSI_TRIES		3

/* One state change of the restart. Retry a refusal: the port's connections depend on it. */
static int mana_ib_gsi_step(struct mana_ib_qp *qp, struct ib_qp_attr *attr,
			    enum ib_qp_state state, int mask)
{
	struct mana_qp_change change = { .attr = attr, .mask = IB_QP_STATE | mask };
	int tries = MANA_GSI_TRIES;
	int err;

	attr->qp_state = state;
	do {
		err = mana_ib_cmd_modify_qp(&to_mdev(qp->ibqp.device)->ad, qp->handle, &change);
	} while (err == -EPROTO && --tries);
	return err;
}

static bool mana_ib_gsi_hold(struct mana_ib_qp *qp)
{
	return !READ_ONCE(to_mdev(qp->ibqp.device)->abandoned) && mana_ib_kqp_hold(&qp->k);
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
