// SPDX-License-Identifier: GPL-2.0
/*
 * A peer ends a connection with a disconnect request (DREQ) or a reject (REJ). Some consumers
 * mishandle those, unless something else has happened first, such as the failure of their QP. The
 * MAD layer shows each datagram to the driver before the connection manager gets it, so the driver
 * makes that happen.
 */

#include <linux/iopoll.h>
#include <rdma/ib_cm.h>
#include <rdma/ibta_vol1_c12.h>

#include "verbs/verbs.h"

/* Other datagrams wait too. This is half the time after which rdma_cm repeats one. */
#define MANA_DREQ_HOLD_S	2

/* The "message rejected" field of a REJ that answers neither a request nor a reply */
#define MANA_REJ_NO_MESSAGE	2

/*
 * Only the connection manager knows the ids that prove a DREQ genuine, so we go by the sender's
 * address. A false one costs a reconnection. During a login, where that would harm the target,
 * there is no I/O to protect.
 */
static bool mana_dreq_applies(struct mana_ib_qp *qp, const union ib_gid *sender)
{
	return mana_ib_quirk_needs_error(qp) && !mana_ib_quirk_still_connecting(qp) &&
	       mana_ib_qp_has_peer(qp, sender);
}

/* Close the QP, which may be repeated. Returns true until its receives have all been polled. */
static bool mana_ib_close_for_dreq(struct mana_ib_dev *dev, u32 qpn, const union ib_gid *sender)
{
	enum ib_qp_state state;
	struct mana_ib_qp *qp;
	bool waiting = false;

	xa_lock_irq(&dev->qps);
	qp = xa_load(&dev->qps, qpn);
	state = qp ? READ_ONCE(qp->attr.qp_state) : IB_QPS_RESET;
	if ((state == IB_QPS_RTS || state == IB_QPS_ERR) && mana_dreq_applies(qp, sender)) {
		const struct mana_shadow *receives = &qp->k.rq.shadow;

		if (state == IB_QPS_RTS)
			mana_ib_qp_fault(&qp->k, MANA_FAULT_CLOSE, (struct mana_cause){});
		waiting = mana_shadow_freed(receives) != mana_shadow_published(receives);
	}
	xa_unlock_irq(&dev->qps);
	return waiting;
}

/* Returns when the consumer has seen its QP fail, if it needs to. */
static void mana_ib_hold_dreq(struct mana_ib_dev *dev, const struct cm_dreq_msg *dreq,
			      const union ib_gid *sender)
{
	u32 qpn = IBA_GET(CM_DREQ_REMOTE_QPN_EECN, dreq);
	bool waiting;

	if (!mana_ib_close_for_dreq(dev, qpn, sender))
		return;

	read_poll_timeout(mana_ib_close_for_dreq, waiting, !waiting, USEC_PER_MSEC,
			  jiffies_to_usecs(MANA_DREQ_HOLD_S * dev->ad.second), true,
			  dev, qpn, sender);
	/* The softirq that polled the error calls the consumer's handler before it ends. */
	synchronize_rcu_expedited();
}

/*
 * A client's "ready to use" may be lost, or wait in the connection manager's queue on a busy CPU
 * while its DREQ is handled on another. The DREQ shows that the client took the connection for
 * established, so say that to a server that needs it. The server tells the connection manager,
 * which ignores the news if it is old. Otherwise it queues an event on this CPU, where the DREQ
 * follows, unless this task migrates just then.
 */
static void mana_ib_establish_for_dreq(struct mana_ib_dev *dev, const struct cm_dreq_msg *dreq,
				       const union ib_gid *sender)
{
	struct ib_event event = { .device = &dev->ibdev, .event = IB_EVENT_COMM_EST };
	struct mana_ib_qp *qp;

	/*
	 * The handler uses the server's id, which is freed before the QP, but after a drain. This
	 * mutex holds back both the drain and the QP's destruction. The lock of dev->qps cannot,
	 * since interrupts take it, and the handler's locks lead to one that they may interrupt.
	 */
	guard(mutex)(&dev->state_lock);

	xa_lock_irq(&dev->qps);
	qp = xa_load(&dev->qps, IBA_GET(CM_DREQ_REMOTE_QPN_EECN, dreq));
	if (qp && qp->attr.qp_state == IB_QPS_RTS && mana_ib_quirk_needs_established(qp) &&
	    mana_ib_qp_has_peer(qp, sender))
		event.element.qp = &qp->ibqp;
	xa_unlock_irq(&dev->qps);

	if (event.element.qp)
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
}

/*
 * A server that closes a connection before it has the client's "ready to use" sends a REJ instead
 * of a DREQ. If the client would mishandle that, close its QP instead, so that it disconnects.
 *
 * A REJ names no QP, so take any that is connected to @sender and has had no reply. A wrong guess
 * costs a reconnection, and a datagram, whose loss every consumer has to survive anyway.
 *
 * Returns true if the REJ is to be dropped.
 */
static bool mana_ib_replace_late_rej(struct mana_ib_dev *dev, const struct cm_rej_msg *rej,
				     const union ib_gid *sender)
{
	bool replied, found = false;
	struct mana_ib_qp *qp;
	unsigned long id;

	if (IBA_GET(CM_REJ_MESSAGE_REJECTED, rej) != MANA_REJ_NO_MESSAGE ||
	    IBA_GET(CM_REJ_REASON, rej) != IB_CM_REJ_CONSUMER_DEFINED)
		return false;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp) {
		if (!mana_ib_quirk_needs_disconnect(qp) || !mana_ib_qp_has_peer(qp, sender))
			continue;
		/* Before the state, since a flush frees receives too, but only in ERR. */
		replied = mana_shadow_freed(&qp->k.rq.shadow);
		/* One that has failed may be waiting for the reply to its own DREQ. */
		if (READ_ONCE(qp->attr.qp_state) == IB_QPS_ERR) {
			found = true;
		} else if (!replied) {
			mana_ib_qp_fault(&qp->k, MANA_FAULT_CLOSE, (struct mana_cause){});
			found = true;
		}
	}
	xa_unlock_irq(&dev->qps);
	return found;
}

/* Context: the work that polls the GSI QP's CQ. */
static int mana_ib_process_mad(struct ib_device *ibdev, int flags, u32 port,
			       const struct ib_wc *wc, const struct ib_grh *grh,
			       const struct ib_mad *in, struct ib_mad *out, size_t *out_size,
			       u16 *out_pkey_index)
{
	const union rdma_network_hdr *ip = (const union rdma_network_hdr *)grh;
	struct mana_ib_dev *dev = to_mdev(ibdev);
	enum rdma_network_type type;
	union ib_gid sender, own;

	type = ib_get_rdma_header_version(ip) == 4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_CM ||
	    ib_get_gids_from_rdma_hdr(ip, type, &sender, &own))
		return IB_MAD_RESULT_SUCCESS;

	if (in->mad_hdr.attr_id == CM_DREQ_ATTR_ID) {
		mana_ib_hold_dreq(dev, (const struct cm_dreq_msg *)in, &sender);
		mana_ib_establish_for_dreq(dev, (const struct cm_dreq_msg *)in, &sender);
	} else if (in->mad_hdr.attr_id == CM_REJ_ATTR_ID &&
		   mana_ib_replace_late_rej(dev, (const struct cm_rej_msg *)in, &sender)) {
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;
	}
	return IB_MAD_RESULT_SUCCESS;
}

/*
 * Call this after registration. The core would otherwise take the operation for a performance
 * management agent, and give each port a sysfs directory of counters that cannot be read.
 */
void mana_ib_watch_disconnects(struct mana_ib_dev *dev)
{
	WRITE_ONCE(dev->ibdev.ops.process_mad, mana_ib_process_mad);
}
