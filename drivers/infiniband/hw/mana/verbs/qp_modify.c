// SPDX-License-Identifier: GPL-2.0
/* The QP state machine: modify_qp and query_qp. */

#include "verbs/verbs.h"

#define MANA_MAX_RETRIES	7
#define MANA_RNR_FOR_EVER	7
#define MANA_MAX_TIMER_CODE	31

static bool mana_ib_values_ok(const struct mana_ib_qp *qp, const struct ib_qp_attr *attr,
			      int mask)
{
	const struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);

	if (mask & IB_QP_PORT && !mana_ib_port_has_roce(dev, attr->port_num))
		return false;
	if (mask & IB_QP_AV && !mana_ib_port_has_roce(dev, rdma_ah_get_port_num(&attr->ah_attr)))
		return false;
	/* No command gives a UD QP a port, so the adapter always sends from the first. */
	if (mask & IB_QP_PORT && qp->ibqp.qp_type == IB_QPT_UD && attr->port_num != 1)
		return false;
	if (mask & IB_QP_PKEY_INDEX && attr->pkey_index)
		return false;
	if (mask & IB_QP_PATH_MTU &&
	    (attr->path_mtu < IB_MTU_256 || attr->path_mtu > IB_MTU_4096))
		return false;
	if (mask & IB_QP_DEST_QPN && attr->dest_qp_num > MANA_SEQ_MASK)
		return false;
	if (mask & IB_QP_RETRY_CNT && attr->retry_cnt > MANA_MAX_RETRIES)
		return false;
	if (mask & IB_QP_RNR_RETRY && attr->rnr_retry > MANA_MAX_RETRIES)
		return false;
	if (mask & IB_QP_TIMEOUT && attr->timeout > MANA_MAX_TIMER_CODE)
		return false;
	if (mask & IB_QP_MIN_RNR_TIMER && attr->min_rnr_timer > MANA_MAX_TIMER_CODE)
		return false;
	return !(mask & IB_QP_AV) || rdma_ah_get_ah_flags(&attr->ah_attr) & IB_AH_GRH;
}

static int mana_ib_check_reads(const struct mana_ib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	const struct mana_caps *caps = &to_mdev(qp->ibqp.device)->ad.caps;
	u32 out = mask & IB_QP_MAX_QP_RD_ATOMIC ? attr->max_rd_atomic : 0;
	u32 in = mask & IB_QP_MAX_DEST_RD_ATOMIC ? attr->max_dest_rd_atomic : 0;

	if (out <= caps->max_outbound_reads && in <= caps->max_inbound_reads)
		return 0;
	if (!qp->kernel)
		return -EINVAL;
	return mana_refuse(qp->ibqp.device, -EINVAL,
			   "%u outbound and %u inbound READs at once: max_outbound_reads is %u and max_inbound_reads %u; this consumer or its peer must ask for fewer",
			   out, in, caps->max_outbound_reads, caps->max_inbound_reads);
}

static int mana_ib_check_modify(const struct mana_ib_qp *qp, const struct ib_qp_attr *attr,
				int mask, enum ib_qp_state next)
{
	enum ib_qp_state cur = qp->attr.qp_state;

	if (mask & ~(IB_QP_ATTR_STANDARD_BITS | IB_QP_RATE_LIMIT) || next == IB_QPS_SQD)
		return -EOPNOTSUPP;
	if (next > IB_QPS_ERR || (mask & IB_QP_CUR_STATE && attr->cur_qp_state != cur))
		return -EINVAL;

	/* Allow RESET to ERR: ib_drain_qp() asks for ERR whatever the state. */
	if (cur == IB_QPS_RESET && next == IB_QPS_ERR)
		cur = IB_QPS_INIT;

	if (!ib_modify_qp_is_ok(cur, next, qp->ibqp.qp_type, mask) ||
	    !mana_ib_values_ok(qp, attr, mask))
		return -EINVAL;
	return mana_ib_check_reads(qp, attr, mask);
}

static void mana_ib_save_attrs(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
	if (mask & IB_QP_ACCESS_FLAGS)
		to->qp_access_flags = from->qp_access_flags;
	if (mask & IB_QP_PORT)
		to->port_num = from->port_num;
	if (mask & IB_QP_QKEY)
		to->qkey = from->qkey;
	if (mask & IB_QP_PATH_MTU)
		to->path_mtu = from->path_mtu;
	if (mask & IB_QP_TIMEOUT)
		to->timeout = from->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to->retry_cnt = from->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		to->rnr_retry = from->rnr_retry;
	if (mask & IB_QP_RQ_PSN)
		to->rq_psn = from->rq_psn & MANA_SEQ_MASK;
	if (mask & IB_QP_SQ_PSN)
		to->sq_psn = from->sq_psn & MANA_SEQ_MASK;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		to->max_rd_atomic = from->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		to->max_dest_rd_atomic = from->max_dest_rd_atomic;
	if (mask & IB_QP_MIN_RNR_TIMER)
		to->min_rnr_timer = from->min_rnr_timer;
	if (mask & IB_QP_DEST_QPN)
		to->dest_qp_num = from->dest_qp_num;
	if (mask & IB_QP_RATE_LIMIT)
		to->rate_limit = from->rate_limit;
	if (mask & IB_QP_AV) {
		to->ah_attr = from->ah_attr;
		/* We hold no reference to the GID entry, so do not keep a pointer to it. */
		to->ah_attr.grh.sgid_attr = NULL;
	}
}

static void mana_ib_clear_attrs(struct mana_ib_qp *qp)
{
	struct ib_qp_cap cap = qp->attr.cap;

	memset(&qp->attr, 0, sizeof(qp->attr));
	qp->attr.cap = cap;
}

static int mana_ib_qp_reset(struct mana_ib_qp *qp)
{
	int err;

	if (qp->kernel)
		mana_ib_kqp_halt(&qp->k);

	err = mana_ib_qp_set_state(&to_mdev(qp->ibqp.device)->ad, &qp->hw, IB_QPS_RESET);
	if (err) {
		/* Doorbells have stopped, so the QP cannot go on. Flush its requests. */
		if (qp->kernel && qp->attr.qp_state != IB_QPS_RESET)
			mana_ib_qp_to_error(qp);
		return err;
	}

	mana_ib_qp_enter(qp, IB_QPS_RESET);
	mana_ib_clear_attrs(qp);
	if (qp->kernel) {
		mana_ib_kqp_detach(&qp->k);
		mana_ib_kqp_attach(&qp->k);
	}
	return 0;
}

/*
 * Without Azure's opt-in the device looks healthy, but the firmware refuses connections.
 * It may also refuse only those of a port to itself, so leave those out.
 */
static void mana_count_connection(struct mana_ib_dev *dev, const struct rdma_ah_attr *ah,
				  enum ib_qp_state next, int err)
{
	bool to_itself = ah && !memcmp(&ah->grh.dgid, &ah->grh.sgid_attr->gid,
				       sizeof(ah->grh.dgid));

	if (err == -EPROTO && !to_itself)
		atomic_long_inc(&dev->connections_refused);
	else if (!err && next == IB_QPS_RTS)
		atomic_long_inc(&dev->connections_made);
}

/* The steps toward RTS, and changes that keep the state. */
static int mana_ib_qp_advance(struct mana_ib_qp *qp, const struct ib_qp_attr *attr,
			      int mask, enum ib_qp_state next)
{
	struct mana_qp_change change = { .attr = attr, .mask = mask };
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	enum ib_qp_state cur = qp->attr.qp_state;
	int err;

	if (cur == IB_QPS_RESET) {
		err = mana_ib_dma_check_qp(qp);
		if (err)
			return err;
		/* Faults from before the reset, or from the previous QP with this id */
		mana_ib_qp_clear_faults(qp);
	}

	/* Read this after clearing the faults: see mana_ib_qp_clear_faults(). */
	if (qp->kernel && mana_removing(&dev->ad))
		return MANA_ERR_REMOVING;

	if (mask & IB_QP_AV) {
		const struct rdma_ah_attr *ah = &attr->ah_attr;
		u32 peer = mask & IB_QP_DEST_QPN ? attr->dest_qp_num : qp->attr.dest_qp_num;

		if (!mana_ib_qp_set_source(qp, ah->grh.sgid_attr) ||
		    mana_ib_quirk_orphan_queue(qp, &ah->grh.dgid))
			return MANA_ERR_REMOVING;

		change.udp_sport = rdma_get_udp_sport(ah->grh.flow_label, qp->ibqp.qp_num, peer);
		change.src_mac = mana_ib_port(dev, rdma_ah_get_port_num(ah))->mac;
		err = mana_ib_quirk_dmac(ah, change.dest_mac);
		if (err)
			return err;
	}
	if (qp->kernel)
		change.before = &qp->attr;

	err = mana_ib_cmd_modify_qp(&dev->ad, qp->hw.handle, &change);
	if (qp->ibqp.qp_type == IB_QPT_RC && next > cur && next <= IB_QPS_RTS)
		mana_count_connection(dev, mask & IB_QP_AV ? &attr->ah_attr : NULL, next, err);
	if (err)
		return err;

	mana_ib_save_attrs(&qp->attr, attr, mask);
	mana_ib_qp_enter(qp, next);
	if (!qp->kernel)
		return 0;

	if (mask & IB_QP_QKEY)
		mana_ib_kqp_set_qkey(&qp->k, attr->qkey);
	if (cur == IB_QPS_RESET)
		mana_ib_kqp_open_recv(&qp->k);
	if (cur == IB_QPS_RTR) {
		mana_ib_kqp_open_send(&qp->k, qp->attr.sq_psn,
				      ib_mtu_enum_to_int(qp->attr.path_mtu),
				      qp->attr.rnr_retry == MANA_RNR_FOR_EVER);
		mana_ib_quirk_connected(qp);
	}
	return 0;
}

int mana_ib_modify_rnic_qp(struct mana_ib_qp *qp, const struct ib_qp_attr *attr, int mask)
{
	enum ib_qp_state next;
	int err;

	guard(mutex)(&qp->mutex);

	if (mana_ib_is_gsi_recovery(qp, attr, mask))
		return 0;

	next = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	err = mana_ib_check_modify(qp, attr, mask, next);
	if (err)
		return err;

	if (next == IB_QPS_RESET)
		return mana_ib_qp_reset(qp);

	/*
	 * Only a kernel QP skips the command when it is in ERR already. libmana
	 * repeats ERR to ERR to get flush CQEs for new requests, so each of its
	 * calls must reach the firmware.
	 */
	if (next == IB_QPS_ERR && qp->kernel) {
		mana_ib_kqp_catch_up(&qp->k);
		mana_ib_qp_to_error(qp);
		return 0;
	}
	return mana_ib_qp_advance(qp, attr, mask, next);
}

int mana_ib_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		     struct ib_qp_init_attr *init)
{
	struct mana_ib_qp *qp = to_mqp(ibqp);

	mutex_lock(&qp->mutex);
	*attr = qp->attr;
	mutex_unlock(&qp->mutex);

	attr->cur_qp_state = attr->qp_state;
	/* "rdma resource show" prints the first PSNs to any user, though its mask is 0. */
	if (qp->kernel && !mask && !mana_may_see_psns()) {
		attr->sq_psn = 0;
		attr->rq_psn = 0;
	}
	if (ibqp->qp_type == IB_QPT_GSI)
		attr->port_num = ibqp->port;

	*init = (struct ib_qp_init_attr) {
		.event_handler = ibqp->registered_event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = attr->port_num,
		.rwq_ind_tbl = ibqp->rwq_ind_tbl,
	};
	return 0;
}
