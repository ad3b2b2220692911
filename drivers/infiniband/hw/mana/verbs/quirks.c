// SPDX-License-Identifier: GPL-2.0
/*
 * Workarounds for faults of single consumers, each with the change to that consumer which would
 * end it, and what single consumers allow. No other file knows a consumer by name.
 */

#include <linux/etherdevice.h>
#include <linux/delay.h>
#include <linux/sizes.h>
#include <rdma/ib_addr.h>

#include "verbs/verbs.h"

#define MANA_RESOLVE_MS	1000

#define MANA_LOGIN_DELAY_MS	250

/* An iSER header and an iSCSI one, with no data */
#define MANA_ISER_HEADERS	(28 + 48)

static bool mana_owned_by(const struct rdma_restrack_entry *res, const char *module)
{
	return !strcmp(res->kern_name ?: "", module);
}

/* Servers move data with rdma_rw, and ask for room for its requests. */
static bool mana_is_server(const struct mana_ib_qp *qp)
{
	return qp->attr.cap.max_rdma_ctxs;
}

/*
 * The consumers that never wait for the completion of a SEND or a WRITE before a receive, by their
 * source in Linux 6.12, 6.17 and 7.3. SMB Direct blocks after each send. RDS, SMC-R and 9p wait for
 * room in rings of their own, and the SRP target posts a receive buffer again only then.
 */
static const struct {
	const char *module;
	bool server;
	enum mana_defer defer;
} mana_deferring_consumers[] = {
	/* A request, or its slot, is free only when it has both its reply and that completion. */
	{ "nvme_rdma",	false,	MANA_DEFER_UNTIL_RECV },
	{ "rpcrdma",	false,	MANA_DEFER_UNTIL_RECV },
	/* These free memory, and room in the queue. */
	{ "ib_iser",	false,	MANA_DEFER_WHILE_ROOM },
	{ "nvmet_rdma",	true,	MANA_DEFER_WHILE_ROOM },
	{ "rpcrdma",	true,	MANA_DEFER_WHILE_ROOM },
	/* It also ends a logout then, and frees a tag; see mana_kcq_poll_round(). */
	{ "ib_isert",	true,	MANA_DEFER_WHILE_ROOM },
};

/* For how long may the sends of a new kernel QP wait for an interrupt? See datapath/defer.h. */
enum mana_defer mana_ib_quirk_defer(const struct mana_ib_qp *qp)
{
	unsigned int i;

	if (qp->ibqp.qp_type != IB_QPT_RC || qp->ibqp.send_cq->poll_ctx == IB_POLL_DIRECT)
		return MANA_DEFER_NEVER;

	for (i = 0; i < ARRAY_SIZE(mana_deferring_consumers); i++)
		if (mana_owned_by(&qp->ibqp.pd->res, mana_deferring_consumers[i].module) &&
		    mana_is_server(qp) == mana_deferring_consumers[i].server)
			return mana_deferring_consumers[i].defer;
	return MANA_DEFER_NEVER;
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
 * RDS unmaps user pages long after their process has freed their MR, which copies old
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
 * Where mana_ib_dma_limit() has lowered that limit, two consumers overrun it. The RTRS client
 * sends @pages whole pages of data, which touch one more unless they are aligned; rtrs_clt_query()
 * would have to leave one out. The iSER initiator sizes its I/O in units of PAGE_SIZE, but maps it
 * in units of 4 KiB; iscsi_iser_session_create() would have to use those too.
 *
 * Return: the size to give the MR.
 */
u32 mana_ib_quirk_mr_pages(const struct ib_pd *pd, u32 pages)
{
	if (pages < pd->device->attrs.max_fast_reg_page_list_len)
		return pages;
	return min_t(u32, pages * (PAGE_SIZE / SZ_4K) + 1, MANA_FAST_MR_MAX_PAGES);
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
 * An iSER initiator may disconnect before it has acknowledged the Logout Response. If that SEND is
 * flushed, the target frees its command twice; isert_put_cmd() would have to unlist it. After a
 * success it ends the session, as it must anyway. Only the length sets that PDU apart. A status or
 * a ping of that length is freed in the same way after either result. A Reject, or a Text Response
 * that has any text, is longer and stays flushed: after a success, Linux 6.17 frees those in a work
 * item that can outlive the connection.
 *
 * Return: those sends.
 */
struct mana_unflushed mana_ib_quirk_unflushed(const struct ib_qp *qp)
{
	if (qp->qp_type == IB_QPT_GSI)
		return (struct mana_unflushed){ BIT(MANA_SHADOW_SEND), U32_MAX };
	if (mana_ib_needs_sync(to_mdev(qp->device)) && mana_owned_by(&qp->pd->res, "rpcrdma"))
		return (struct mana_unflushed){ BIT(MANA_SHADOW_LOCAL_INV), U32_MAX };
	if (mana_owned_by(&qp->pd->res, "ib_isert"))
		return (struct mana_unflushed){ BIT(MANA_SHADOW_SEND), MANA_ISER_HEADERS };
	return (struct mana_unflushed){};
}

/**
 * mana_ib_quirk_count_pd() - keep count of the PDs that removal has to know of
 * @pd: being allocated or freed
 * @change: 1 or -1
 *
 * Two consumers must have freed their PD, which is their last object, before the device is
 * unregistered. The NVMe host otherwise deletes its controllers; nvme_rdma_remove_one() would
 * have to start error recovery instead. The iSER target goes on using the device after it has
 * destroyed its last rdma_cm id, which is all that the core waits for; it would need an ib_client.
 *
 * The SRP target ignores a failed QP, disconnects only in its remove callback, and waits there for
 * the reply; srpt_recv_done() would have to disconnect. It frees its PD before the core comes to
 * rdma_cm, so retransmissions can safely be refused until then.
 *
 * NFS begins each connection with a PD. Linux 6.17's server leaks all its receive buffers if a
 * later step fails (see mana_ib_quirk_free_leaks()), so let it get as far as RTS.
 */
void mana_ib_quirk_count_pd(struct ib_pd *pd, int change)
{
	struct mana_ib_dev *dev = to_mdev(pd->device);

	if (mana_owned_by(&pd->res, "nvme_rdma") || mana_owned_by(&pd->res, "ib_isert"))
		atomic_add(change, &dev->blocking_pds);
	else if (mana_owned_by(&pd->res, "ib_srpt"))
		atomic_add(change, &dev->srpt_pds);
	else if (mana_owned_by(&pd->res, "rpcrdma"))
		to_mpd(pd)->setup_end = jiffies + MANA_SETUP_S * dev->ad.second;
}

/* For a new kernel PD or CQ. One that NFS leaks outlives rpcrdma.ko, and the name that is in it. */
void mana_ib_quirk_keep_name(struct rdma_restrack_entry *res)
{
	if (mana_owned_by(res, "rpcrdma"))
		res->kern_name = "rpcrdma";
}

static struct ib_cq *mana_find_nfs_cq(struct mana_ib_dev *dev)
{
	struct mana_ib_hwcq *hwcq;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(hwcq, &dev->kernel_cqs, node)
		if (mana_owned_by(&hwcq->k.kcq->ibcq->res, "rpcrdma"))
			return hwcq->k.kcq->ibcq;
	return NULL;
}

static struct ib_pd *mana_find_nfs_pd(struct mana_ib_dev *dev)
{
	struct mana_ib_pd *pd;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(pd, &dev->kernel_pds, node)
		if (mana_owned_by(&pd->ibpd.res, "rpcrdma"))
			return &pd->ibpd;
	return NULL;
}

/**
 * mana_ib_quirk_free_leaks() - free the CQs and PDs that the NFS server has leaked
 * @dev: unregistered, so every consumer has declared itself done with it
 *
 * In Linux 6.17, svc_rdma_accept() takes one reference too many when it fails, as it does if a
 * removal overtakes it. The core would warn of what is left. Linux 7.3 frees it.
 */
void mana_ib_quirk_free_leaks(struct mana_ib_dev *dev)
{
	struct ib_cq *cq;
	struct ib_pd *pd;

	while ((cq = mana_find_nfs_cq(dev)))
		ib_free_cq(cq);
	while ((pd = mana_find_nfs_pd(dev)))
		ib_dealloc_pd(pd);
}

/* Of the first buffer of the oldest receive, or 0. With no lock, so only a hint. */
static u32 mana_next_receive_size(const struct mana_kwq *rq)
{
	u32 head = mana_shadow_freed(&rq->shadow), offset;
	const struct mana_sge *sge;

	if (head == mana_shadow_published(&rq->shadow))
		return 0;

	offset = READ_ONCE(mana_shadow_at(&rq->shadow, head)->offset);
	sge = mana_ring_at(&rq->ring, offset + sizeof(struct mana_recv_wqe));
	return le32_to_cpu(READ_ONCE(sge->length));
}

/**
 * mana_ib_quirk_still_connecting() - is it too early to close this QP?
 * @qp: a kernel RC QP
 *
 * While the NVMe host sets a controller up, it ignores errors, and waits a minute for the command
 * that was lost. nvme_rdma_error_recovery() would have to cancel that command. So the target
 * should not close a queue then either.
 *
 * If the NFS server closes a connection before it has handled the client's "ready to use", it sends
 * a reject, which harms a client on another driver; see mana_ib_quirk_needs_disconnect().
 *
 * If an iSER initiator disconnects while its login is being processed, the target never ends that
 * session, and never takes another login. iscsit_cause_connection_reinstatement() would have to
 * wait for the session's threads. The login is over when its large receive buffer has been filled.
 *
 * Return: true if that set-up may be under way, and can still finish.
 */
bool mana_ib_quirk_still_connecting(struct mana_ib_qp *qp)
{
	unsigned long setup = MANA_SETUP_S * to_mdev(qp->ibqp.device)->ad.second;
	const struct rdma_restrack_entry *owner = &qp->ibqp.pd->res;

	if (READ_ONCE(qp->attr.qp_state) != IB_QPS_RTS)
		return false;
	if (mana_owned_by(owner, "ib_iser"))
		return mana_next_receive_size(&qp->k.rq) > SZ_4K;
	return (mana_owned_by(owner, "nvme_rdma") || mana_owned_by(owner, "nvmet_rdma") ||
		mana_owned_by(owner, "rpcrdma")) &&
	       jiffies - READ_ONCE(qp->connected_at) < setup;
}

/**
 * mana_ib_quirk_needs_error() - must a failed receive come before a peer's disconnect request?
 * @qp: any
 *
 * When the iSER initiator hears of a disconnection, it refuses commands a moment before it stops
 * its queue. One that another CPU submits in between fails with DID_ABORT, and the application gets
 * EIO. After an error completion, though not after a flush, it stops the queue first.
 * iser_conn_terminate() would have to do the same.
 *
 * Return: true for that initiator's QPs.
 */
bool mana_ib_quirk_needs_error(const struct mana_ib_qp *qp)
{
	return qp->kernel && mana_owned_by(&qp->ibqp.pd->res, "ib_iser");
}

/**
 * mana_ib_quirk_needs_disconnect() - must an established connection end in a disconnection?
 * @qp: any
 *
 * If a reject ends it instead, the NFS client keeps its QP for ever, and so holds every removal
 * up. rpcrdma_cm_event_handler() would have to take a late reject for a disconnection.
 *
 * Return: true for that client's QPs.
 */
bool mana_ib_quirk_needs_disconnect(const struct mana_ib_qp *qp)
{
	return qp->kernel && mana_owned_by(&qp->ibqp.pd->res, "rpcrdma") && !mana_is_server(qp);
}

/**
 * mana_ib_quirk_needs_established() - must a connection be established before it is disconnected?
 * @qp: any
 *
 * The iSER target ignores a disconnection until then, keeps its QP for ever, and so holds every
 * removal up. isert_disconnected_handler() would have to free a connection in ISER_CONN_INIT.
 *
 * Return: true for that target's QPs, until they receive a login request. To start a login for an
 * initiator that has left would do more harm; see mana_ib_quirk_still_connecting().
 */
bool mana_ib_quirk_needs_established(const struct mana_ib_qp *qp)
{
	return qp->kernel && mana_owned_by(&qp->ibqp.pd->res, "ib_isert") &&
	       !mana_shadow_freed(&qp->k.rq.shadow);
}

/**
 * mana_ib_quirk_destroys_async() - must destroy verbs return without waiting for the firmware?
 * @owner: of a PD or a CQ
 *
 * When a disconnect request times out, the connection manager starts a time-wait of about a second,
 * and calls the consumer from outside its queue of events. The NFS client destroys its QP, CQs and
 * PD in that call, and then has the id freed. If the time-wait has ended meanwhile, that event is
 * waiting for a mutex in the freed id. cm_process_send_error() would have to queue its event too.
 *
 * Return: true for NFS. A PD or a CQ does not show whether it is the client's.
 */
bool mana_ib_quirk_destroys_async(const struct rdma_restrack_entry *owner)
{
	return mana_owned_by(owner, "rpcrdma");
}

/**
 * mana_ib_quirk_orphan_queue() - is this an NVMe target's I/O queue whose controller has gone?
 * @qp: about to be connected
 * @peer: to this address
 *
 * A host that is setting a controller up ignores the loss of its admin queue. If its next queue
 * connects all the same, as to the next device, the target says never to retry, and the host
 * deletes the disk. It would have to start over instead, as it does if we refuse the connection.
 *
 * Return: true if @qp's receives have room for inline data, as only an I/O queue's do, and the
 * target has no working connection to @peer.
 */
bool mana_ib_quirk_orphan_queue(struct mana_ib_qp *qp, const union ib_gid *peer)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	const struct mana_kwq *rq = &qp->k.rq;
	struct mana_ib_qp *other;
	bool found = false;
	unsigned long id;

	/* A receive with one SGE takes one unit of the ring. */
	if (!qp->kernel || !mana_owned_by(&qp->ibqp.pd->res, "nvmet_rdma") ||
	    rq->ring.tail <= mana_shadow_published(&rq->shadow) * MANA_WQE_UNIT)
		return false;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, other)
		found |= other->ibqp.pd == qp->ibqp.pd &&
			 READ_ONCE(other->attr.qp_state) == IB_QPS_RTS &&
			 mana_ib_qp_has_peer(other, peer);
	xa_unlock_irq(&dev->qps);
	return !found;
}

/*
 * Delay the iSER target's last login response. Linux 6.17 sends it before it has registered the
 * session, and oopses if a command comes first. An initiator that reconnects has one ready. Linux
 * 7.3 registers first.
 *
 * The target posts one receive at a time until it sends that response, which is how we know it.
 * Nothing shows that the session is registered, so this makes the race unlikely, not impossible.
 * The work ends soon after the QP has left RTS.
 */
void mana_ib_quirk_login_work(struct work_struct *work)
{
	struct mana_ib_qp *qp = container_of(work, struct mana_ib_qp, login_work);

	while (mana_ib_kqp_pass_sends(&qp->k, false))
		msleep(20);
	msleep(MANA_LOGIN_DELAY_MS);
	mana_ib_kqp_pass_sends(&qp->k, true);
}

/* A kernel QP has just reached RTS. */
void mana_ib_quirk_connected(struct mana_ib_qp *qp)
{
	const struct rdma_restrack_entry *owner = &qp->ibqp.pd->res;

	WRITE_ONCE(qp->connected_at, jiffies ?: 1);
	if (mana_owned_by(owner, "rpcrdma")) {
		/* Pairs with mana_ib_setting_up(), which must then find the QP connected. */
		smp_store_release(&to_mpd(qp->ibqp.pd)->setup_end, jiffies);
	} else if (mana_owned_by(owner, "ib_isert")) {
		mana_ib_kqp_hold_sends(&qp->k);
		queue_work(system_long_wq, &qp->login_work);
	}
}

/**
 * mana_ib_quirk_retire_gid() - hide a GID from new connections, but keep it usable by old ones
 * @gid: the core's entry
 *
 * Before Linux 7.4, the connection manager cannot build a disconnect request from a GID that has
 * been deleted, and tells its consumer nothing. The NFS client then keeps its QP for ever. What
 * fails is rdma_lag_get_ah_roce_slave(), which looks only at GIDs of RoCE v2. So give the entry
 * the type of RoCE v1, which neither the driver nor the adapter reads.
 *
 * Lookups then miss the entry too. Linux 6.12 gives a driver no other way to withdraw one.
 */
void mana_ib_quirk_retire_gid(const struct ib_gid_attr *gid)
{
	WRITE_ONCE(((struct ib_gid_attr *)gid)->gid_type, IB_GID_TYPE_ROCE);
}

struct mana_resolution {
	struct completion done;
	int status;
};

static void mana_resolved(int status, struct sockaddr *src, struct rdma_dev_addr *addr,
			  void *context)
{
	struct mana_resolution *resolution = context;

	resolution->status = status;
	complete(&resolution->done);
}

/**
 * mana_ib_quirk_dmac() - find the MAC address to which a QP sends
 * @ah: its path, whose source GID the core has resolved
 * @dmac: the result
 *
 * The core resolves it for user space, and expects kernel consumers to give it. But a server of
 * SMC-R version 2 gives zeros, so look the neighbour up then. smc_ib_modify_qp_rtr() would have to
 * resolve the address when it has none.
 *
 * Context: sleeps, for up to a second.
 * Return: 0 or an errno.
 */
int mana_ib_quirk_dmac(const struct rdma_ah_attr *ah, u8 *dmac)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(ah);
	struct rdma_dev_addr addr = { .net = &init_net, .sgid_attr = grh->sgid_attr };
	struct mana_resolution resolution;
	struct sockaddr_in6 from, to;
	int err;

	if (!is_zero_ether_addr(ah->roce.dmac)) {
		memcpy(dmac, ah->roce.dmac, ETH_ALEN);
		return 0;
	}

	rdma_gid2ip((struct sockaddr *)&from, &grh->sgid_attr->gid);
	rdma_gid2ip((struct sockaddr *)&to, &grh->dgid);
	init_completion(&resolution.done);
	err = rdma_resolve_ip((struct sockaddr *)&from, (struct sockaddr *)&to, &addr,
			      MANA_RESOLVE_MS, mana_resolved, true, &resolution);
	if (!err) {
		wait_for_completion(&resolution.done);
		err = resolution.status;
	}
	if (err)
		return mana_refuse(grh->sgid_attr->device, -EHOSTUNREACH,
				   "a path to %pI6c: no neighbour answers for it (%pe); check the route",
				   grh->dgid.raw, ERR_PTR(err));

	memcpy(dmac, addr.dst_dev_addr, ETH_ALEN);
	return 0;
}
