// SPDX-License-Identifier: GPL-2.0
/*
 * Workarounds for faults of single consumers, each with the change to that consumer which would
 * end it. No other file knows a consumer by name.
 */

#include "verbs/verbs.h"

static bool mana_owned_by(const struct rdma_restrack_entry *res, const char *module)
{
	return !strcmp(res->kern_name ?: "", module);
}

bool mana_ib_owned_by_nfs(const struct rdma_restrack_entry *res)
{
	return mana_owned_by(res, "rpcrdma");
}

/**
 * mana_ib_quirk_mr() - refuse a fast MR whose memory the consumer would not sync properly
 * @pd: of the MR
 *
 * The driver cannot do those syncs, since it does not see the peer's accesses.
 *
 * SMC-R forgets that a receive buffer needs syncs when it reuses one, and then delivers zeros.
 * Without MRs it falls back to TCP. It would have to keep is_dma_need_sync in smc_buf_create().
 *
 * RDS unmaps a program's pages long after the program has freed their MR, which copies old
 * bytes over new ones. Its plain messages need no MR. It would have to unmap when it frees.
 *
 * Return: 0 or -EOPNOTSUPP.
 */
int mana_ib_quirk_mr(struct ib_pd *pd)
{
	if (!mana_ib_needs_sync(to_mdev(pd->device)) ||
	    !(mana_owned_by(&pd->res, "smc") || mana_owned_by(&pd->res, "rds_rdma")))
		return 0;

	return mana_refuse(pd->device, -EOPNOTSUPP,
			   "an MR of %s, which gives wrong data with bounce buffers: use TCP",
			   pd->res.kern_name);
}

/**
 * mana_ib_quirk_mr_pages() - how many pages does a fast MR really need?
 * @pd: of the MR
 * @pages: what the consumer asks for, within the device's limit
 *
 * Where mana_ib_dma_limit() has lowered that limit, the RTRS client sends @pages whole pages of
 * data, which touch one more unless they are aligned. rtrs_clt_query() would have to leave one out.
 *
 * Return: the size to give the MR.
 */
u32 mana_ib_quirk_mr_pages(const struct ib_pd *pd, u32 pages)
{
	return pages + (pages == pd->device->attrs.max_fast_reg_page_list_len &&
			pages < MANA_FAST_MR_MAX_PAGES);
}

/**
 * mana_ib_quirk_unflushed() - which sends of a failed QP are to succeed instead of being flushed?
 * @qp: a new kernel QP
 *
 * The connection manager of Linux 6.12 takes a flushed datagram for one that it has cancelled,
 * and then never gives its consumer an event. If the datagram seems sent and lost, its timeout
 * runs. The connection manager would have to treat a flush as any other error.
 *
 * If a LOCAL_INV is flushed, the NFS client gives the pages of a killed RPC back, but unmaps them
 * only when it disconnects. That copies their bounce buffers over the pages' next owner. After a
 * success it unmaps at once, which is safe, since the only QP of its PD has stopped. It would have
 * to unmap in frwr_mr_done() whatever the status.
 *
 * Return: bits of &enum mana_shadow_op.
 */
u32 mana_ib_quirk_unflushed(const struct ib_qp *qp)
{
	if (qp->qp_type == IB_QPT_GSI)
		return BIT(MANA_SHADOW_SEND);
	if (mana_ib_needs_sync(to_mdev(qp->device)) && mana_ib_owned_by_nfs(&qp->pd->res))
		return BIT(MANA_SHADOW_LOCAL_INV);
	return 0;
}
