// SPDX-License-Identifier: GPL-2.0
/**
 * DOC: Removal
 *
 * Servicing, a reset, an eject and an unload all reach the driver as remove(). A work item
 * closes every kernel connection, so that consumers release the device by their usual error
 * recovery, and then unregisters it.
 *
 * ib_unregister_device() waits for each consumer without limit, and mana.ko waits for remove(),
 * so a stuck consumer would take Ethernet with it. Hence the caller of remove() only watches that
 * work. It *unplugs* the device, which releases the hardware, at the first of these:
 *
 * - The device is unregistered.
 * - Consumers have stopped releasing objects. The device stays registered, as software only.
 * - mana.ko is about to reset an adapter that does not respond. Consumers hear nothing until
 *   that is over, since the adapter may still write to their buffers.
 *
 * ::
 *
 *	LIVE ---> DRAINING --------------------------------> UNPLUGGED
 *	  remove()   |          unregistered, or stuck           ^
 *	             |                                           | DMA has ended
 *	             +-------------------------> WAIT_RESET -----+
 *	               no response, and a reset follows
 */

#include <linux/delay.h>
#include <linux/sched/debug.h>
#include <linux/sched/task.h>

#include "verbs/verbs.h"

#define MANA_CLOSE_S		3
#define MANA_MAD_S		7	/* a little more than rdma_cm waits for a reply */
#define MANA_LONG_WAIT_S	75	/* and than NVMe does, or rdma_cm after an MRA */

/* Not WQ_MEM_RECLAIM: consumers' remove callbacks flush workqueues that are not. */
static struct workqueue_struct *mana_removal_wq;

static bool mana_ib_wait_for_zero(struct mana_ib_dev *dev, atomic_t *count, unsigned int seconds)
{
	unsigned long deadline = jiffies + seconds * dev->ad.second;

	while (atomic_read(count) && time_before(jiffies, deadline))
		msleep(20);
	return !atomic_read(count);
}

/* Leave the core's remove callbacks nothing to do, since they race with all of this. */
static void mana_ib_drain(struct mana_ib_dev *dev)
{
	mana_ib_close_connections(dev, MANA_CLOSE_S);
	mana_ib_wait_for_replies(dev, MANA_MAD_S);

	/* What is left is user space's, or is unsent because the GSI QP has stalled. */
	if (!mana_ib_wait_for_zero(dev, &dev->mads, 1))
		mana_ib_fail_all_qps(dev);
	mana_ib_wait_for_zero(dev, &dev->blocking_pds, MANA_LONG_WAIT_S);
	mana_ib_wait_for_replies(dev, MANA_LONG_WAIT_S);

	/*
	 * A consumer may still be handling the end of its message, or be about to be refused a
	 * CQ, having chosen this device just before its GIDs went. Neither shows in the driver.
	 */
	schedule_timeout_uninterruptible(dev->ad.second / 4);
}

static void mana_ib_removal_put(struct mana_ib_dev *dev)
{
	if (!refcount_dec_and_test(&dev->removal.users))
		return;

	put_task_struct(dev->removal.task);
	mana_ib_device_free(dev);
}

static void mana_ib_removal_work(struct work_struct *work)
{
	struct mana_ib_dev *dev = container_of(work, struct mana_ib_dev, removal.work);

	WRITE_ONCE(dev->removal.task, get_task_struct(current));
	do {
		while (mana_reset_pending(&dev->ad))
			msleep(20);
		if (dev->ad.rnic)
			mana_ib_drain(dev);
	} while (mana_reset_pending(&dev->ad));
	ib_unregister_device(&dev->ibdev);
	mana_ib_quirk_free_leaks(dev);

	if (mana_state(&dev->ad) == MANA_STATE_UNPLUGGED && mana_removal_stuck(&dev->ad))
		ibdev_notice(&dev->ibdev, "removal has ended\n");
	complete(&dev->removal.done);
	mana_ib_removal_put(dev);
}

/* The device is UNPLUGGED. Flush the QPs that a pending reset had left halted. */
static void mana_ib_finish_unplug(struct mana_ib_dev *dev)
{
	mana_ib_fail_all_qps(dev);
	mana_ib_removal_put(dev);
}

static void mana_ib_reset_work(struct work_struct *work)
{
	struct mana_ib_dev *dev = container_of(work, struct mana_ib_dev, removal.reset_work);

	mana_ib_wait_dma_end(&dev->ad);
	mana_ib_set_state(&dev->ad, MANA_STATE_UNPLUGGED);
	mana_ib_finish_unplug(dev);
}

/* Raw-packet queues live in the netdev's port, and only their destroy verbs release that. */
static bool mana_ib_can_unplug(struct mana_ib_dev *dev)
{
	return ida_is_empty(&dev->raw_numbers);
}

/* Stop using the hardware and mana.ko, whatever objects are left. */
static void mana_ib_unplug(struct mana_ib_dev *dev)
{
	struct ib_event fatal = { .event = IB_EVENT_DEVICE_FATAL };

	/* iSER and NVMe find their state for a device by its GUID, which the next one will have. */
	WRITE_ONCE(dev->ibdev.node_guid, dev->ibdev.node_guid ^ cpu_to_be64(dev->ad.serial));

	mana_ib_fail_all_qps(dev);
	mana_ib_detach_cqs(dev);
	mana_ib_revoke_doorbells(dev);
	mana_ib_ports_stop(dev);
	mana_ib_adapter_close(&dev->ad);
	mana_ib_withdraw_gids(dev);
	mana_ib_dispatch(dev, &fatal);
}

/* The stack shows whose remove callback is waiting. The others have not been asked yet. */
static void mana_ib_log_holders(struct mana_ib_dev *dev)
{
	struct task_struct *task = READ_ONCE(dev->removal.task);
	struct mana_ib_qp *qp;
	char names[128] = "";
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp) {
		const char *name = qp->kernel ? qp->ibqp.pd->res.kern_name : "programs";

		if (name && qp->ibqp.qp_type != IB_QPT_GSI && !strstr(names, name)) {
			strlcat(names, " ", sizeof(names));
			strlcat(names, name, sizeof(names));
		}
	}
	xa_unlock_irq(&dev->qps);

	ibdev_warn(&dev->ibdev, "removal is held up; QPs are still owned by:%s\n",
		   *names ? names : " nobody");
	if (task)
		sched_show_task(task);
}

/* Returns when it is time to unplug the device. */
static void mana_ib_watch(struct mana_ib_dev *dev)
{
	unsigned int seconds = 0;

	while (!mana_reset_pending(&dev->ad)) {
		if (wait_for_completion_timeout(&dev->removal.done, dev->ad.second)) {
			/* So that the device is freed, and the next probe need not wait. */
			flush_work(&dev->removal.work);
			return;
		}
		if (!mana_ib_can_unplug(dev))
			continue;
		/* During system sleep a consumer may be frozen, as the NFS server is. */
		if (++seconds >= MANA_CLOSE_S && dev->ad.dma_dev->power.is_prepared)
			return;
		if (mana_removal_stuck(&dev->ad)) {
			mana_ib_log_holders(dev);
			return;
		}
	}
	if (mana_state(&dev->ad) == MANA_STATE_DRAINING)
		mana_ib_set_state(&dev->ad, MANA_STATE_WAIT_RESET);
}

/* Returns when the hardware is released. @dev is freed by then, or will be. */
void mana_ib_device_remove(struct mana_ib_dev *dev)
{
	struct mana_adapter *ad = &dev->ad;
	bool alive;

	INIT_WORK(&dev->removal.work, mana_ib_removal_work);
	INIT_WORK(&dev->removal.reset_work, mana_ib_reset_work);
	init_completion(&dev->removal.done);
	refcount_set(&dev->removal.users, 2);

	/*
	 * While they can still get their QPs. A stopped adapter finishes none, and an Ethernet
	 * frame that is queued to it before we return costs mana.ko's reset two minutes.
	 */
	if (!mana_ib_adapter_stopped(ad))
		mana_ib_wait_for_setups(dev, NULL);

	mana_ib_set_state(ad, MANA_STATE_DRAINING);
	mana_ib_withdraw_gids(dev);
	alive = mana_ib_adapter_alive(ad);

	if (!alive && mana_ib_adapter_resetting(ad) && mana_ib_can_unplug(dev))
		mana_ib_set_state(ad, MANA_STATE_WAIT_RESET);
	else if (!alive || !mana_ib_any_link_up(dev))
		mana_ib_fail_all_qps(dev);	/* or the GSI QP would wait to send */

	queue_work(mana_removal_wq, &dev->removal.work);
	mana_ib_watch(dev);
	mana_ib_unplug(dev);

	if (mana_state(ad) == MANA_STATE_WAIT_RESET)
		queue_work(mana_removal_wq, &dev->removal.reset_work);
	else
		mana_ib_finish_unplug(dev);
}

int __init mana_ib_removal_init(void)
{
	mana_removal_wq = alloc_workqueue("mana_ib_removal", WQ_UNBOUND, 0);
	return mana_removal_wq ? 0 : -ENOMEM;
}

/* This waits for devices that are still registered, since their verbs are in this module. */
void mana_ib_removal_exit(void)
{
	destroy_workqueue(mana_removal_wq);
}
