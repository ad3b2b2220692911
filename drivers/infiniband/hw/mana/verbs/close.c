// SPDX-License-Identifier: GPL-2.0
/*
 * Closing the kernel's connections before their device or their address goes.
 *
 * Every consumer recovers from a failed QP: it disconnects, releases what it has of the device,
 * and keeps trying to connect again. None recovers as well from the core's own notices. NVMe
 * deletes a controller whose device is removed, and nobody is told that an address has gone.
 */

#include <linux/delay.h>

#include "verbs/verbs.h"

#define MANA_CLOSE_POLL_MS	20
#define MANA_GID_CLOSE_S	1

/* Called under the lock of mana_ib_dev.qps, which keeps @qp from being destroyed. */
typedef bool mana_qp_fn(struct mana_ib_qp *qp);

/* For how many of the kernel's RC QPs from @gid, or from any address, does @fn return true? */
static unsigned int mana_ib_count_connections(struct mana_ib_dev *dev,
					      const struct ib_gid_attr *gid, mana_qp_fn *fn)
{
	unsigned int count = 0;
	struct mana_ib_qp *qp;
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp)
		if (qp->kernel && qp->ibqp.qp_type == IB_QPT_RC && (!gid || qp->source == gid))
			count += fn(qp);
	xa_unlock_irq(&dev->qps);
	return count;
}

/* Wait until @fn is false for all of them, for as long as their number falls every @seconds. */
static void mana_ib_wait_connections(struct mana_ib_dev *dev, const struct ib_gid_attr *gid,
				     mana_qp_fn *fn, unsigned int seconds)
{
	unsigned int left, least = UINT_MAX;
	unsigned long deadline = 0;

	while ((left = mana_ib_count_connections(dev, gid, fn))) {
		if (left < least) {
			least = left;
			deadline = jiffies + seconds * dev->ad.second;
		} else if (time_after(jiffies, deadline)) {
			return;
		}
		msleep(MANA_CLOSE_POLL_MS);
	}
}

/* A QP has no source until it connects, so its PD counts for any @gid. */
static bool mana_ib_setting_up(struct mana_ib_dev *dev, const struct ib_gid_attr *gid)
{
	struct mana_ib_pd *pd;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(pd, &dev->kernel_pds, node)
		/* Pairs with the release in mana_ib_quirk_connected(). */
		if (time_before(jiffies, smp_load_acquire(&pd->setup_end)))
			return true;
	return mana_ib_count_connections(dev, gid, mana_ib_quirk_still_connecting);
}

/* Let consumers finish a set-up that spans several connections, each of which renews the wait. */
void mana_ib_wait_for_setups(struct mana_ib_dev *dev, const struct ib_gid_attr *gid)
{
	unsigned long deadline = jiffies + 3 * MANA_SETUP_S * dev->ad.second;

	while (mana_ib_setting_up(dev, gid) && time_before(jiffies, deadline))
		msleep(MANA_CLOSE_POLL_MS);
}

/* Can a disconnect request leave? */
bool mana_ib_any_link_up(struct mana_ib_dev *dev)
{
	u32 port;

	for (port = 1; port <= dev->ad.roce_ports; port++)
		if (READ_ONCE(mana_ib_port(dev, port)->up))
			return true;
	return false;
}

/* Closing a QP again does no harm. */
static bool mana_ib_qp_close(struct mana_ib_qp *qp)
{
	if (!mana_ib_any_link_up(to_mdev(qp->ibqp.device)))
		mana_ib_qpn_set_stale(qp);
	mana_ib_qp_fault(&qp->k, MANA_FAULT_CLOSE, (struct mana_cause){});
	return true;
}

/*
 * During removal: fail every kernel RC QP, and wait while their owners destroy one every @seconds.
 * The SRP target, for one, ignores a failure.
 */
void mana_ib_close_connections(struct mana_ib_dev *dev, unsigned int seconds)
{
	mana_ib_wait_for_setups(dev, NULL);
	mana_ib_wait_connections(dev, NULL, mana_ib_qp_close, seconds);
}

/* Retire @gid, and do the same for the QPs that send from it. */
void mana_ib_close_gid(struct mana_ib_dev *dev, const struct ib_gid_attr *gid)
{
	struct mana_ib_port *port = mana_ib_port(dev, gid->port_num);

	/* So that mana_ib_qp_set_source() sees both or neither */
	xa_lock_irq(&dev->qps);
	WRITE_ONCE(port->leaving, gid);
	mana_ib_quirk_retire_gid(gid);
	xa_unlock_irq(&dev->qps);

	mana_ib_wait_for_setups(dev, gid);
	WRITE_ONCE(port->leaving, NULL);
	mana_ib_wait_connections(dev, gid, mana_ib_qp_close, MANA_GID_CLOSE_S);
}

static bool mana_ib_qp_close_if_down(struct mana_ib_qp *qp)
{
	/* A QP in RESET may have none yet. */
	u32 port = READ_ONCE(qp->attr.port_num);

	return port && !READ_ONCE(mana_ib_port(to_mdev(qp->ibqp.device), port)->up) &&
	       mana_ib_qp_close(qp);
}

/*
 * An interface that is taken down keeps its IPv4 addresses, and so their GIDs. Close the
 * connections of every port that has no link. The caller holds RTNL, so wait only briefly for
 * set-ups to finish, and for disconnect requests to leave.
 */
void mana_ib_close_down_ports(struct mana_ib_dev *dev)
{
	unsigned long deadline = jiffies + dev->ad.second / 3;

	while (mana_ib_setting_up(dev, NULL) && time_before(jiffies, deadline))
		msleep(MANA_CLOSE_POLL_MS);

	deadline = jiffies + dev->ad.second / 3;
	while (mana_ib_count_connections(dev, NULL, mana_ib_qp_close_if_down) &&
	       time_before(jiffies, deadline))
		msleep(MANA_CLOSE_POLL_MS);
}

static bool mana_ib_may_await_reply(struct mana_ib_qp *qp)
{
	return atomic_read(&to_mdev(qp->ibqp.device)->mads);
}

/*
 * Wait while the connection manager may have a message outstanding for a kernel QP. During
 * removal, mana_ib_gsi_admit() ends each at its first timeout.
 */
void mana_ib_wait_for_replies(struct mana_ib_dev *dev, unsigned int seconds)
{
	mana_ib_wait_connections(dev, NULL, mana_ib_may_await_reply, seconds);
}

/* During removal. On return no kernel QP of any type rings a doorbell, nor will again. */
void mana_ib_fail_all_qps(struct mana_ib_dev *dev)
{
	struct mana_ib_qp *qp;
	unsigned long id;

	if (!dev->ad.rnic)
		return;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp) {
		if (qp->kernel) {
			/* The GSI QP fails too. */
			mana_ib_qpn_set_stale(qp);
			mana_ib_qp_close(qp);
		}
	}
	xa_unlock_irq(&dev->qps);
	flush_workqueue(dev->workqueue);
}

/*
 * Record where @qp is about to send from. Returns false if that GID has gone, or if the QP is
 * the kernel's and its port is down. Otherwise the lock makes sure that it is found and closed.
 */
bool mana_ib_qp_set_source(struct mana_ib_qp *qp, const struct ib_gid_attr *gid)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_ib_port *port = mana_ib_port(dev, gid->port_num);
	bool usable;

	xa_lock_irq(&dev->qps);
	qp->source = gid;
	usable = (!mana_gid_retired(gid) || gid == READ_ONCE(port->leaving)) &&
		 (!qp->kernel || READ_ONCE(port->up));
	xa_unlock_irq(&dev->qps);
	return usable;
}
