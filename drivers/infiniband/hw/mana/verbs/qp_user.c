// SPDX-License-Identifier: GPL-2.0
/*
 * RC and UC QPs of user space. libmana owns the rings, the sequence numbers and
 * the doorbells, so the kernel only pins the memory and passes on the ids.
 */

#include "verbs/verbs.h"

struct mana_user_ring {
	u64 addr;
	u32 size;	/* 0 if the QP does without this ring */
};

static int mana_ib_create_on_rings(struct mana_ib_qp *qp, const struct mana_user_ring *rings,
				   u32 count, bool fixed_wqe, struct ib_udata *udata)
{
	struct mana_qp_spec spec = {
		.db_page = mana_ib_user_db_page(udata),
		.fixed_wqe = fixed_wqe,
	};
	struct ib_device *ibdev = qp->ibqp.device;
	u32 i;
	int err;

	for (i = 0; i < count; i++) {
		if (!rings[i].size)
			continue;

		err = mana_ib_ring_pin(&to_mdev(ibdev)->ad, &qp->rings[i], ibdev,
				       rings[i].addr, rings[i].size);
		if (err) {
			mana_ib_qp_release_rings(qp, true);
			return err;
		}
	}
	return mana_ib_qp_create_hw(qp, &spec);
}

/*
 * A send ring is a power of two plus a trailer, which the adapter uses to
 * retransmit. With fixed-size WQEs, newer firmware needs no trailer.
 */
static bool mana_ib_send_ring_ok(const struct mana_caps *caps, u32 size, bool fixed)
{
	if (fixed && caps->features & MANA_FEATURE_POW2_SQ && mana_ring_size_ok(size))
		return true;
	return mana_ring_size_ok(size - MANA_SQ_TRAILER_SIZE);
}

static int mana_ib_create_user_rc(struct mana_ib_qp *qp, struct ib_udata *udata)
{
	static const u8 order[] = { MANA_RC_SQ, MANA_RC_RESP_SQ, MANA_RC_READ_RQ, MANA_RC_RQ };
	const struct mana_caps *caps = &to_mdev(qp->ibqp.device)->ad.caps;
	struct mana_user_ring rings[MANA_RC_RINGS] = {};
	struct mana_ib_create_rc_qp_resp resp = {};
	struct mana_ib_create_rc_qp cmd;
	bool fixed;
	u32 i;
	int err;

	err = ib_copy_validate_udata_in_cm(udata, cmd, queue_size,
					   MANA_IB_RC_QP_FIXED_WQE | MANA_IB_RC_QP_MMQ);
	if (err)
		return err;

	fixed = cmd.comp_mask & MANA_IB_RC_QP_FIXED_WQE;
	if (fixed && qp->attr.cap.max_send_sge > MANA_RC_MAX_SEND_SGE)
		return -EINVAL;

	for (i = 0; i < ARRAY_SIZE(order); i++) {
		u32 size = cmd.queue_size[i];

		if (order[i] == MANA_RC_SQ ? !mana_ib_send_ring_ok(caps, size, fixed) :
					     !mana_ring_size_ok(size))
			return -EINVAL;
		rings[order[i]] = (struct mana_user_ring) { cmd.queue_buf[i], size };
	}

	if (cmd.comp_mask & MANA_IB_RC_QP_MMQ) {
		if (!mana_ring_size_ok(cmd.mmq_size))
			return -EINVAL;
		rings[MANA_RC_MMQ] = (struct mana_user_ring) { cmd.mmq_buf, cmd.mmq_size };
	} else if (cmd.mmq_buf || cmd.mmq_size) {
		return -EOPNOTSUPP;
	}

	err = mana_ib_create_on_rings(qp, rings, ARRAY_SIZE(rings), fixed, udata);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(order); i++)
		resp.queue_id[i] = qp->rings[order[i]].id;
	resp.mmq_id = qp->rings[MANA_RC_MMQ].id;

	err = ib_respond_udata(udata, resp);
	if (err)
		mana_ib_qp_destroy_hw(qp);
	return err;
}

static int mana_ib_create_user_uc(struct mana_ib_qp *qp, struct ib_udata *udata)
{
	struct mana_user_ring rings[MANA_UC_RINGS];
	struct mana_ib_create_uc_qp_resp resp = {};
	struct mana_ib_create_uc_qp cmd;
	u32 i;
	int err;

	err = ib_copy_validate_udata_in_cm(udata, cmd, comp_mask, 0);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(rings); i++) {
		if (!mana_ring_size_ok(cmd.queue_size[i]))
			return -EINVAL;
		rings[i] = (struct mana_user_ring) { cmd.queue_buf[i], cmd.queue_size[i] };
	}

	err = mana_ib_create_on_rings(qp, rings, ARRAY_SIZE(rings), false, udata);
	if (err)
		return err;

	for (i = 0; i < ARRAY_SIZE(rings); i++)
		resp.queue_id[i] = qp->rings[i].id;

	err = ib_respond_udata(udata, resp);
	if (err)
		mana_ib_qp_destroy_hw(qp);
	return err;
}

int mana_ib_create_user_qp(struct mana_ib_qp *qp, struct ib_udata *udata)
{
	const struct mana_caps *caps = &to_mdev(qp->ibqp.device)->ad.caps;
	const struct ib_qp_cap *cap = &qp->attr.cap;

	if (max(cap->max_send_wr, cap->max_recv_wr) > mana_max_depth(caps) ||
	    cap->max_send_sge > caps->max_send_sge || cap->max_recv_sge > caps->max_recv_sge)
		return -EINVAL;

	qp->send_hwcq = &to_mcq(qp->ibqp.send_cq)->first;
	qp->recv_hwcq = &to_mcq(qp->ibqp.recv_cq)->first;

	switch (qp->ibqp.qp_type) {
	case IB_QPT_RC:
		return mana_ib_create_user_rc(qp, udata);
	case IB_QPT_UC:
		return mana_ib_create_user_uc(qp, udata);
	case IB_QPT_UD:
		return -EOPNOTSUPP;
	default:
		return -EINVAL;
	}
}
