// SPDX-License-Identifier: GPL-2.0
/**
 * DOC: Removal
 *
 * ib_unregister_device() asks each consumer in turn to let go of the device, and
 * waits for it without limit. mana.ko in turn waits for our remove() before it
 * resets the function, so a stuck consumer would take Ethernet with it. Hence one
 * work item unregisters the device, while another watches over it:
 *
 * - While the adapter works, consumers disconnect in order, however long it takes.
 *   NFS is made to go first: see mana_ib_dismiss_nfs().
 * - Once the firmware fails to answer, every kernel QP is failed. So is any single
 *   QP whose sends have stopped moving.
 * - If consumers stop releasing objects, we destroy the rest in the firmware and
 *   let remove() return. The RDMA device lingers, but touches no hardware.
 * - If mana.ko is about to reset an adapter that does not answer, that happens
 *   first, and consumers hear of it afterwards. Until then the adapter may still
 *   write to their buffers.
 */

#include <linux/delay.h>
#include <linux/sched/debug.h>
#include <linux/sched/task.h>

#include "verbs/verbs.h"

/*
 * These count ticks of half a second. The first is longer than the connection
 * manager waits for an answer; see mana_ib_gsi_admit().
 */
#define MANA_STUCK_TICKS	40
#define MANA_GID_GRACE_TICKS	20	/* for disconnect requests, which need the GIDs */
#define MANA_RC_STALL_TICKS	20	/* rdma_cm's QPs give up by themselves after 4 s */
#define MANA_UD_STALL_TICKS	4

#define MANA_NOTICE_TIMEOUT	HZ
#define MANA_DISMISS_TIMEOUT	(3 * HZ)
#define MANA_ATTEMPT_TIMEOUT	HZ
#define MANA_ATTEMPT_GAP_MS	300

/* Not WQ_MEM_RECLAIM: consumers' remove callbacks flush workqueues that are not. */
static struct workqueue_struct *mana_removal_wq;

/**
 * struct mana_removal - the state of one removal, on the stack of its watcher
 * @dev: the device
 * @work: unregisters it
 * @task: runs @work, with a reference
 * @unregistered: completed when @work has done so
 * @closed: the adapter has been given back
 */
struct mana_removal {
	struct mana_ib_dev *dev;
	struct work_struct work;
	struct task_struct *task;
	struct completion unregistered;
	bool closed;
};

static void mana_ib_unregister_work(struct work_struct *work)
{
	struct mana_removal *removal = container_of(work, struct mana_removal, work);

	WRITE_ONCE(removal->task, get_task_struct(current));
	ib_unregister_device(&removal->dev->ibdev);
	complete(&removal->unregistered);
}

/* On return, every kernel QP that is not in RESET has been halted, or is in ERR. */
static void mana_ib_abandon_qps(struct mana_ib_dev *dev, enum mana_abandonment how)
{
	struct mana_ib_qp *qp;
	unsigned long id;

	if (!dev->ad.rnic || dev->abandoned >= how)
		return;

	/* Before the faults: see mana_ib_qp_clear_faults(). */
	WRITE_ONCE(dev->abandoned, how);

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp)
		if (qp->kernel)
			mana_ib_qp_fault(&qp->k, MANA_FAULT_FATAL, (struct mana_cause){});
	xa_unlock_irq(&dev->qps);
	flush_workqueue(dev->workqueue);
}

/* A send's progress shows only once its CQ is polled, so unread CQEs count as progress. */
static bool mana_ib_qp_stalled(struct mana_ib_qp *qp)
{
	struct mana_kqp_info info;
	struct mana_kcq_info cq;

	mana_ib_kqp_catch_up(&qp->k);
	mana_ib_kqp_query(&qp->k, &info);
	mana_ib_kcq_query(&qp->send_part->k, &cq);

	if (info.acked_psn != qp->progress.psn || cq.unread || !info.sq.used ||
	    info.acked_psn == info.posted_psn) {
		qp->progress.psn = info.acked_psn;
		qp->progress.idle_ticks = 0;
		return false;
	}
	return ++qp->progress.idle_ticks >=
	       (qp->ibqp.qp_type == IB_QPT_RC ? MANA_RC_STALL_TICKS : MANA_UD_STALL_TICKS);
}

static void mana_ib_fail_stalled_qps(struct mana_ib_dev *dev)
{
	struct mana_cause cause = { .queue = "send", .name = "STALLED" };
	struct mana_ib_qp *qp;
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp)
		if (qp->kernel && mana_ib_qp_stalled(qp))
			mana_ib_qp_fault(&qp->k, MANA_FAULT_FATAL, cause);
	xa_unlock_irq(&dev->qps);
}

static bool mana_ib_flushes_polled(struct mana_ib_dev *dev)
{
	struct mana_kqp_info info = {};
	struct mana_ib_qp *qp;
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp) {
		if (qp->kernel && qp->ibqp.qp_type == IB_QPT_RC)
			mana_ib_kqp_query(&qp->k, &info);
		if (info.rq.used)
			break;
	}
	xa_unlock_irq(&dev->qps);
	return !info.rq.used;
}

/*
 * No disconnect can be orderly. Have consumers see their connections fail before
 * they hear of the removal: otherwise NVMe sends a shutdown command, ignores its
 * flush, and waits 60 seconds for the answer.
 */
static void mana_ib_fail_connections(struct mana_ib_dev *dev)
{
	unsigned long deadline = jiffies + MANA_NOTICE_TIMEOUT;

	mana_ib_abandon_qps(dev, MANA_QPS_FAILED);
	while (!mana_ib_flushes_polled(dev) && time_before(jiffies, deadline))
		msleep(20);
}

/* Returns how many there were. Failing a QP again does no harm. */
static unsigned int mana_ib_fail_nfs_qps(struct mana_ib_dev *dev)
{
	struct mana_cause cause = { .queue = "send", .name = "REMOVAL" };
	unsigned int found = 0;
	struct mana_ib_qp *qp;
	unsigned long id;

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp) {
		if (qp->kernel && mana_ib_owned_by_nfs(&qp->ibqp.pd->res)) {
			mana_ib_qp_fault(&qp->k, MANA_FAULT_FATAL, cause);
			found++;
		}
	}
	xa_unlock_irq(&dev->qps);
	return found;
}

/*
 * The NFS client reconnects as soon as its remove callback has closed a connection,
 * which is just when the core goes on to rdma_cm's callback. If that overtakes the
 * attempt, rdma_resolve_route() returns EINVAL, and programs get that error even on
 * a hard mount. An attempt that races with NFS's own callback can even write to freed
 * memory, in rpcrdma_rn_register(). So have NFS disconnect beforehand, and wait until
 * its attempts have ended with MANA_ERR_REMOVING, after which they pause for 3 seconds.
 */
static void mana_ib_dismiss_nfs(struct mana_ib_dev *dev)
{
	unsigned long deadline = jiffies + MANA_DISMISS_TIMEOUT;
	unsigned int connections = mana_ib_fail_nfs_qps(dev);
	int refusals;

	if (!connections)
		return;

	while (mana_ib_fail_nfs_qps(dev) && time_before(jiffies, deadline))
		msleep(20);

	/* None comes for an idle mount, or for a connection of the NFS server. */
	deadline = jiffies + MANA_ATTEMPT_TIMEOUT;
	while (atomic_read(&dev->nfs_refusals) < connections && time_before(jiffies, deadline))
		msleep(20);

	/* Each waiting RPC makes an attempt of its own, one after another. */
	deadline = jiffies + MANA_ATTEMPT_TIMEOUT;
	do {
		refusals = atomic_read(&dev->nfs_refusals);
		msleep(MANA_ATTEMPT_GAP_MS);
	} while (atomic_read(&dev->nfs_refusals) != refusals && time_before(jiffies, deadline));
}

/* Raw-packet queues live in the netdev's port, and only their destroy verbs give that back. */
static bool mana_ib_can_linger(struct mana_ib_dev *dev)
{
	return ida_is_empty(&dev->raw_numbers);
}

/* Stop using the hardware and mana.ko, whatever objects are left. No QP may ring a doorbell. */
static void mana_ib_give_back(struct mana_removal *removal)
{
	struct mana_ib_dev *dev = removal->dev;

	mana_ib_detach_cqs(dev);
	mana_ib_revoke_doorbells(dev);
	mana_ib_ports_stop(dev);
	mana_ib_adapter_close(&dev->ad);
	removal->closed = true;
}

/* Let remove() return. The device may outlive the auxiliary device from here on. */
static void mana_ib_linger(struct mana_removal *removal)
{
	mana_ib_give_back(removal);
	complete(removal->dev->removed);
	removal->dev->removed = NULL;
}

static void mana_ib_outwait_reset(struct mana_removal *removal)
{
	struct mana_ib_dev *dev = removal->dev;

	mana_ib_abandon_qps(dev, MANA_QPS_HALTED);
	mana_ib_adapter_await_reset(&dev->ad);
	mana_ib_linger(removal);
	mana_ib_dma_stopped(&dev->ad, -ETIMEDOUT);
}

/* The stack shows whose remove callback is waiting. The others have not been asked yet. */
static void mana_ib_log_holders(struct mana_removal *removal)
{
	struct task_struct *task = READ_ONCE(removal->task);
	struct mana_ib_dev *dev = removal->dev;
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

/* Returns true once the device is unregistered, or false if consumers have stopped letting go. */
static bool mana_ib_watch(struct mana_removal *removal)
{
	struct mana_ib_dev *dev = removal->dev;
	int seen = atomic_read(&dev->ad.destroy_calls);
	unsigned int idle_ticks = 0;

	while (!wait_for_completion_timeout(&removal->unregistered, dev->removal_tick)) {
		if (!dev->abandoned && !mana_ib_adapter_alive(&dev->ad))
			mana_ib_abandon_qps(dev, MANA_QPS_FAILED);
		if (!dev->abandoned)
			mana_ib_fail_stalled_qps(dev);

		if (seen != atomic_read(&dev->ad.destroy_calls)) {
			seen = atomic_read(&dev->ad.destroy_calls);
			idle_ticks = 0;
		} else if (++idle_ticks == MANA_STUCK_TICKS) {
			return false;
		}
	}
	return true;
}

static void mana_ib_outwait_consumer(struct mana_removal *removal)
{
	struct mana_ib_dev *dev = removal->dev;

	mana_ib_log_holders(removal);
	while (!removal->closed && !mana_ib_can_linger(dev))
		if (mana_ib_watch(removal))
			return;

	mana_ib_abandon_qps(dev, MANA_QPS_FAILED);
	if (!removal->closed)
		mana_ib_linger(removal);
	if (wait_for_completion_timeout(&removal->unregistered,
					MANA_GID_GRACE_TICKS * dev->removal_tick))
		return;

	mana_ib_withdraw_gids(dev);
	mana_ib_adapter_step_aside(&dev->ad);

	/* In steps, because the hung-task report of the other work item says it all. */
	while (!wait_for_completion_timeout(&removal->unregistered, 10 * HZ))
		;
	ibdev_notice(&dev->ibdev, "removal has ended\n");
}

static void mana_ib_removal_work(struct work_struct *work)
{
	struct mana_ib_dev *dev = container_of(work, struct mana_ib_dev, removal_work);
	struct mana_removal removal = { .dev = dev };
	struct completion *removed;
	bool alive;

	mana_ib_adapter_begin_close(&dev->ad);
	alive = mana_ib_adapter_alive(&dev->ad);

	/*
	 * Without a master, mana.ko may go on to unregister the netdev that has the
	 * addresses. Consumers could then build no disconnect request.
	 */
	if (!alive && mana_ib_adapter_resetting(&dev->ad) && mana_ib_ports_have_masters(dev) &&
	    mana_ib_can_linger(dev))
		mana_ib_outwait_reset(&removal);
	if (!alive || !mana_ib_any_link_up(dev))
		mana_ib_fail_connections(dev);
	else
		mana_ib_dismiss_nfs(dev);

	init_completion(&removal.unregistered);
	INIT_WORK_ONSTACK(&removal.work, mana_ib_unregister_work);
	queue_work(mana_removal_wq, &removal.work);
	if (!mana_ib_watch(&removal))
		mana_ib_outwait_consumer(&removal);
	flush_work(&removal.work);
	destroy_work_on_stack(&removal.work);
	put_task_struct(removal.task);

	if (!removal.closed)
		mana_ib_give_back(&removal);
	removed = dev->removed;
	mana_ib_device_free(dev);
	if (removed)
		complete(removed);
}

/* Returns when mana.ko has its adapter back. @dev is freed by then, or will be. */
void mana_ib_device_remove(struct mana_ib_dev *dev)
{
	DECLARE_COMPLETION_ONSTACK(removed);

	dev->removed = &removed;
	INIT_WORK(&dev->removal_work, mana_ib_removal_work);
	queue_work(mana_removal_wq, &dev->removal_work);

	/* In steps, because firmware that takes its time is no hung task. */
	while (!wait_for_completion_timeout(&removed, 10 * HZ))
		;
}

int __init mana_ib_removal_init(void)
{
	mana_removal_wq = alloc_workqueue("mana_ib_removal", WQ_UNBOUND, 0);
	return mana_removal_wq ? 0 : -ENOMEM;
}

/* This waits for devices that linger, since their verbs are in this module. */
void mana_ib_removal_exit(void)
{
	destroy_workqueue(mana_removal_wq);
}
