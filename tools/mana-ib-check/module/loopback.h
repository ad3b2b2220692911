/* SPDX-License-Identifier: GPL-2.0 */
/* What connects two QPs through their own port. The benchmark's module uses it too. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define LOOPBACK_PORT		1
#define LOOPBACK_QKEY		0x1234abcd
#define LOOPBACK_ACCESS		(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | \
				 IB_ACCESS_REMOTE_WRITE)
#define LOOPBACK_ACK_TIMEOUT	17	/* half a second */
#define LOOPBACK_RETRIES	7	/* for RNR, without end */

/* Fill in @path from @gid to itself. */
static inline int loopback_path(const struct ib_gid_attr *gid, struct rdma_ah_attr *path)
{
	*path = (struct rdma_ah_attr) { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = gid->port_num };
	rdma_ah_set_grh(path, NULL, 0, gid->index, 64, 0);
	path->grh.dgid = gid->gid;
	return rdma_read_gid_l2_fields(gid, NULL, path->roce.dmac);
}

/*
 * Fill in the usual move of @qp to @state, and return its mask. If that has IB_QP_AV, the
 * caller adds the path and the peer's number.
 */
static inline int loopback_move(const struct ib_qp *qp, enum ib_qp_state state,
				struct ib_qp_attr *attr)
{
	bool datagram = qp->qp_type == IB_QPT_UD;

	*attr = (struct ib_qp_attr) {
		.qp_state = state,
		.port_num = LOOPBACK_PORT,
		.qkey = LOOPBACK_QKEY,
		.qp_access_flags = LOOPBACK_ACCESS,
		.path_mtu = IB_MTU_1024,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = IB_RNR_TIMER_002_56,
		.timeout = LOOPBACK_ACK_TIMEOUT,
		.retry_cnt = LOOPBACK_RETRIES,
		.rnr_retry = LOOPBACK_RETRIES,
	};

	switch (state) {
	case IB_QPS_INIT:
		return IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
		       (datagram ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS);
	case IB_QPS_RTR:
		if (datagram)
			return IB_QP_STATE;
		return IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
		       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
	case IB_QPS_RTS:
		if (datagram)
			return IB_QP_STATE | IB_QP_SQ_PSN;
		return IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
		       IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	default:
		return IB_QP_STATE;
	}
}

#endif
