// SPDX-License-Identifier: GPL-2.0
/* Driver details for "rdma -dd resource show". Any user may ask, so none is an address. */

#include <net/netlink.h>
#include <rdma/restrack.h>

#include "verbs/verbs.h"

/* Each of these returns true if the message is full. */
typedef bool mana_ib_fill_fn(struct sk_buff *msg, void *object);

static bool mana_fill_ring_ids(struct sk_buff *msg, const struct mana_ib_qp *qp)
{
	static const char * const rc[MANA_RC_RINGS] = {
		[MANA_RC_SQ] = "sq_id",
		[MANA_RC_RESP_SQ] = "responder_sq_id",
		[MANA_RC_MMQ] = "mmq_id",
		[MANA_RC_READ_RQ] = "read_rq_id",
		[MANA_RC_RQ] = "rq_id",
	};
	static const char * const uc[MANA_RC_RINGS] = {
		[MANA_UC_SQ] = "sq_id",
		[MANA_UC_MMQ] = "mmq_id",
		[MANA_UC_RQ] = "rq_id",
	};
	static const char * const others[MANA_RC_RINGS] = {
		[MANA_UD_SQ] = "sq_id",
		[MANA_UD_RQ] = "rq_id",
	};
	enum ib_qp_type type = qp->ibqp.qp_type;
	const char * const *names = type == IB_QPT_RC ? rc : type == IB_QPT_UC ? uc : others;
	unsigned int i;

	for (i = 0; i < MANA_RC_RINGS; i++)
		if (names[i] && qp->rings[i].size &&
		    rdma_nl_put_driver_u32(msg, names[i], qp->rings[i].id))
			return true;
	return false;
}

static bool mana_fill_qp(struct sk_buff *msg, void *object)
{
	struct mana_ib_qp *qp = object;
	bool rc = qp->ibqp.qp_type == IB_QPT_RC;
	struct mana_kqp_info info;

	if (mana_fill_ring_ids(msg, qp))
		return true;
	/* For a user QP, only libmana knows the rest. */
	if (!qp->kernel)
		return false;

	scoped_guard(mutex, &qp->mutex) {
		/* So that a second look shows whether unsignaled requests have arrived */
		if (mana_may_see_psns() && qp->attr.qp_state == IB_QPS_RTS)
			mana_ib_kqp_catch_up(&qp->k);
		mana_ib_kqp_query(&qp->k, &info);
	}

	if (rdma_nl_put_driver_string(msg, "sq_state", info.sq.state) ||
	    rdma_nl_put_driver_u32(msg, "sq_used", info.sq.used) ||
	    rdma_nl_put_driver_u32(msg, "sq_depth", info.sq.depth) ||
	    rdma_nl_put_driver_u32(msg, "send_cq_id", info.sq.cq_id) ||
	    rdma_nl_put_driver_string(msg, "rq_state", info.rq.state) ||
	    rdma_nl_put_driver_u32(msg, "rq_used", info.rq.used) ||
	    rdma_nl_put_driver_u32(msg, "rq_depth", info.rq.depth) ||
	    rdma_nl_put_driver_u32(msg, "recv_cq_id", info.rq.cq_id))
		return true;

	if (mana_may_see_psns() &&
	    (rdma_nl_put_driver_u32(msg, "posted_psn", info.posted_psn) ||
	     rdma_nl_put_driver_u32(msg, "acked_psn", info.acked_psn) ||
	     (rc && rdma_nl_put_driver_u32(msg, "armed_psn", info.armed_psn))))
		return true;
	return rc && rdma_nl_put_driver_u32(msg, "mm_pending", info.mm_pending);
}

static bool mana_fill_cq(struct sk_buff *msg, void *object)
{
	struct mana_ib_cq *cq = object;
	struct mana_hwcq_info info;

	/* A raw CQ has no id until a work queue uses it. */
	if (cq->first.ring.id != MANA_NO_ID &&
	    rdma_nl_put_driver_u32(msg, "cq_id", cq->first.ring.id))
		return true;
	if (rdma_nl_put_driver_u32(msg, "vector", cq->vector))
		return true;
	if (!cq->kernel)
		return false;

	mana_ib_hwcq_query(&cq->first.k, &info);
	return rdma_nl_put_driver_string(msg, "cq_state", info.state) ||
	       rdma_nl_put_driver_u32(msg, "ring_entries", info.entries) ||
	       rdma_nl_put_driver_u32(msg, "unread", info.unread) ||
	       rdma_nl_put_driver_u32(msg, "queues_ready", info.queues_ready);
}

static bool mana_fill_mr(struct sk_buff *msg, void *object)
{
	static const char * const kinds[] = {
		[MANA_MR_DMA] = "dma",
		[MANA_MR_VIRTUAL] = "virtual",
		[MANA_MR_FAST] = "fast",
		[MANA_MR_ZERO_BASED] = "zero-based",
		[MANA_MR_DM] = "device-memory",
	};
	struct mana_ib_mr *mr = object;

	if (rdma_nl_put_driver_string(msg, "kind", kinds[mr->type]))
		return true;
	if (mr->type != MANA_MR_FAST)
		return false;

	/* The consumer may be in ib_map_mr_sg(). A stale count will do. */
	return rdma_nl_put_driver_u32(msg, "pages", data_race(mr->fast.nr_pages)) ||
	       rdma_nl_put_driver_u32(msg, "max_pages", mr->fast.max_pages);
}

static int mana_fill_details(struct sk_buff *msg, mana_ib_fill_fn *fill, void *object)
{
	struct nlattr *nest = nla_nest_start(msg, RDMA_NLDEV_ATTR_DRIVER);

	if (!nest)
		return -EMSGSIZE;

	if (fill(msg, object)) {
		nla_nest_cancel(msg, nest);
		return -EMSGSIZE;
	}
	nla_nest_end(msg, nest);
	return 0;
}

int mana_ib_fill_qp(struct sk_buff *msg, struct ib_qp *ibqp)
{
	return mana_fill_details(msg, mana_fill_qp, to_mqp(ibqp));
}

int mana_ib_fill_cq(struct sk_buff *msg, struct ib_cq *ibcq)
{
	return mana_fill_details(msg, mana_fill_cq, to_mcq(ibcq));
}

int mana_ib_fill_mr(struct sk_buff *msg, struct ib_mr *ibmr)
{
	return mana_fill_details(msg, mana_fill_mr, to_mmr(ibmr));
}
