// SPDX-License-Identifier: GPL-2.0
/* The QP verbs. This file alone chooses between raw-packet, user and kernel QPs. */

#include <rdma/mana_thread_domain.h>

#include "verbs/verbs.h"

static int mana_ib_create_rnic_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
				  struct ib_udata *udata)
{
	struct mana_ib_qp *qp = to_mqp(ibqp);
	u32 known = udata || init->qp_type == IB_QPT_GSI ? 0 : MANA_IB_QP_CREATE_SERIALIZED;
	int err;

	if (init->create_flags & ~known || init->srq)
		return -EOPNOTSUPP;
	if (init->rwq_ind_tbl || !init->send_cq || !init->recv_cq ||
	    to_mcq(init->send_cq)->raw || to_mcq(init->recv_cq)->raw)
		return -EINVAL;

	mana_ib_qp_init(qp, init);
	if (udata)
		return mana_ib_create_user_qp(qp, udata);

	/* The adapter has no inline data. A request for it succeeds, and gets 0 bytes back. */
	err = mana_ib_create_kernel_qp(qp, init->create_flags & MANA_IB_QP_CREATE_SERIALIZED);
	if (!err)
		init->cap = qp->attr.cap;
	return err;
}

/* Each side refuses the other's types, on a device that has only one of them. */
int mana_ib_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct mana_adapter *ad = &to_mdev(ibqp->device)->ad;

	CLASS(mana_live, live)(ad);
	if (!live)
		return MANA_ERR_REMOVING;

	if (ad->raw && (init->qp_type == IB_QPT_RAW_PACKET || !ad->rnic))
		return mana_ib_create_raw_qp(ibqp, init, udata);
	return mana_ib_create_rnic_qp(ibqp, init, udata);
}

int mana_ib_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct mana_ib_qp *qp = to_mqp(ibqp);
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return err;

	if (ibqp->qp_type == IB_QPT_RAW_PACKET)
		mana_ib_destroy_raw_qp(ibqp);
	else if (qp->kernel)
		mana_ib_destroy_kernel_qp(qp);
	else
		mana_ib_qp_destroy_hw(qp);

	if (qp->hw.result)
		mana_ib_wait_for_reset(&to_mdev(ibqp->device)->ad);
	return 0;
}

int mana_ib_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		      struct ib_udata *udata)
{
	if (ibqp->qp_type == IB_QPT_RAW_PACKET)
		return -EOPNOTSUPP;
	return ib_no_udata_io(udata) ?: mana_ib_modify_rnic_qp(to_mqp(ibqp), attr, mask);
}

/* Not inlined: its stack frame would cost every RC request four instructions. */
static noinline int mana_ib_post_gsi(struct mana_ib_qp *qp, const struct ib_send_wr *wr,
				     const struct ib_send_wr **bad_wr)
{
	if (mana_ib_gsi_admit(qp, wr))
		return mana_ib_kqp_post_ud(&qp->k, wr, bad_wr);

	*bad_wr = wr;
	return MANA_ERR_REMOVING;
}

int mana_ib_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		      const struct ib_send_wr **bad_wr)
{
	struct mana_kqp *qp = &to_mqp(ibqp)->k;

	if (likely(qp->type == IB_QPT_RC))
		return mana_ib_kqp_post_rc(qp, wr, bad_wr);
	if (qp->type == IB_QPT_GSI)
		return mana_ib_post_gsi(to_mqp(ibqp), wr, bad_wr);
	return mana_ib_kqp_post_ud(qp, wr, bad_wr);
}

int mana_ib_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad_wr)
{
	return mana_ib_kqp_post_recv(&to_mqp(ibqp)->k, wr, bad_wr);
}
