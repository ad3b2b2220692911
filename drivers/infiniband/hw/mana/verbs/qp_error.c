// SPDX-License-Identifier: GPL-2.0
/*
 * The state of a QP, and its way into ERR. Error CQEs, fatal events and removal arrive in
 * atomic context, whereas stopping a QP takes a firmware command. So each of them only notes
 * its fault and queues the error work, which stops the QP and tells its consumer. That work
 * needs no memory.
 */

#include <linux/delay.h>

#include "verbs/verbs.h"
#include "datapath/trace.h"

/*
 * After one timeout, mana.ko waits only 1 ms for each later command. The firmware
 * may be alive, and take longer than that to stop a QP, so give it this long.
 */
#define MANA_STOP_GRACE_MS	100

/* Tell the firmware of a new state and nothing else. */
int mana_ib_qp_set_state(struct mana_adapter *ad, struct mana_object *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };
	struct mana_qp_change change = { .attr = &attr, .mask = IB_QP_STATE };

	return mana_ib_cmd_modify_qp(ad, qp->handle, &change);
}

/* Record a state that the adapter is in, or that we must assume it is in. */
void mana_ib_qp_enter(struct mana_ib_qp *qp, enum ib_qp_state state)
{
	lockdep_assert_held(&qp->mutex);

	if (state != qp->attr.qp_state)
		trace_mana_ib_qp_state(&qp->ibqp, qp->attr.qp_state, state);
	/* The lock is for mana_ib_establish_for_dreq(). mana_ib_gsi_admit() reads without it. */
	scoped_guard(mutex, &to_mdev(qp->ibqp.device)->state_lock)
		WRITE_ONCE(qp->attr.qp_state, state);
}

/* A CQ's lock, or that of dev->qps, keeps the QP alive. It may be a user QP. */
void mana_ib_qp_fault(struct mana_kqp *kqp, enum mana_fault fault, struct mana_cause cause)
{
	struct mana_ib_qp *qp = container_of(kqp, struct mana_ib_qp, k);

	guard(spinlock_irqsave)(&qp->faults.lock);

	qp->faults.pending |= BIT(fault);
	if (!qp->faults.cause.queue)
		qp->faults.cause = cause;
	queue_work(to_mdev(qp->ibqp.device)->workqueue, &qp->error_work);
}

/* The adapter layer's callback, in hard interrupt context. */
void mana_ib_qp_fatal_event(struct mana_adapter *ad, u32 qpn)
{
	struct mana_ib_dev *dev = container_of(ad, struct mana_ib_dev, ad);
	unsigned long flags, base = qpn & ~MANA_QID_SUBTYPE;
	struct mana_ib_qp *qp;

	xa_lock_irqsave(&dev->qps, flags);
	/* The event may name another ring of the QP, whose id differs in the subtype bits. */
	qp = xa_load(&dev->qps, qpn) ?:
	     xa_find(&dev->qps, &base, qpn | MANA_QID_SUBTYPE, XA_PRESENT);
	if (qp)
		mana_ib_qp_fault(&qp->k, MANA_FAULT_FATAL, (struct mana_cause){});
	xa_unlock_irqrestore(&dev->qps, flags);
}

/* Returns the faults raised since the last call, as bits of &enum mana_fault. */
static unsigned long mana_ib_qp_take_faults(struct mana_ib_qp *qp)
{
	unsigned long pending = 0;

	guard(spinlock_irqsave)(&qp->faults.lock);
	swap(pending, qp->faults.pending);
	return pending;
}

/* The first cause that was raised, or else @otherwise. */
static struct mana_cause mana_ib_qp_first_cause(struct mana_ib_qp *qp, struct mana_cause otherwise)
{
	guard(spinlock_irqsave)(&qp->faults.lock);
	return qp->faults.cause.queue ? qp->faults.cause : otherwise;
}

/*
 * For a QP that starts afresh. This may discard removal's fault, so the caller must read the
 * device's state afterwards. The lock orders the two: either the caller sees that removal has
 * begun, or the fault is raised after this.
 */
void mana_ib_qp_clear_faults(struct mana_ib_qp *qp)
{
	lockdep_assert_held(&qp->mutex);

	qp->announced = 0;

	guard(spinlock_irqsave)(&qp->faults.lock);
	qp->faults.pending = 0;
	qp->faults.cause = (struct mana_cause){};
}

/**
 * mana_ib_qp_to_error() - take a kernel QP to ERR, whatever the cause
 * @qp: with its mutex held
 *
 * The consumer reuses a flushed buffer at once, so DMA has to stop first. If the
 * firmware cannot be reached, and no reset is under way that we could wait for,
 * we flush all the same: consumers would hang otherwise. We assume that an
 * adapter in that condition moves no data either.
 *
 * While a reset is pending this only stops doorbells. Removal fails every QP again afterwards.
 */
void mana_ib_qp_to_error(struct mana_ib_qp *qp)
{
	struct mana_adapter *ad = &to_mdev(qp->ibqp.device)->ad;
	int err;

	lockdep_assert_held(&qp->mutex);

	if (qp->attr.qp_state != IB_QPS_ERR) {
		err = mana_ib_qp_set_state(ad, &qp->hw, IB_QPS_ERR);
		/* The firmware refused, so it is alive and DMA may go on. RESET stops that too. */
		if (err && err != -ETIMEDOUT) {
			mana_ib_kqp_halt(&qp->k);
			err = mana_ib_qp_set_state(ad, &qp->hw, IB_QPS_RESET);
		}
		if (err && mana_reset_pending(ad)) {
			mana_ib_kqp_halt(&qp->k);
			return;
		}
		if (err && !completion_done(&ad->dma_ended)) {
			dev_warn_ratelimited(ad->dma_dev,
					     "flushing QPs that the firmware did not stop\n");
			msleep(MANA_STOP_GRACE_MS);
		}
	}

	mana_ib_qp_enter(qp, IB_QPS_ERR);
	mana_ib_kqp_stop(&qp->k);
}

static void mana_ib_log_failure(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_cause cause;

	/* The unread CQEs first, so that one which a poll takes meanwhile is not missed. */
	cause = mana_ib_qp_first_cause(qp, mana_ib_kqp_find_cause(&qp->k));

	mana_stat_inc(&dev->stats, MANA_STAT_FAILED_QPS);
	ibdev_notice_ratelimited(&dev->ibdev, "QP %u failed: %s queue: %s (0x%x)\n",
				 qp->ibqp.qp_num, cause.queue ?: "unknown",
				 cause.name ?: "FATAL_EVENT", cause.code);
}

/* Stop or restart the QP. Returns the faults for which the consumer should get an event. */
static unsigned long mana_ib_qp_handle_faults(struct mana_ib_qp *qp)
{
	unsigned long faults;

	guard(mutex)(&qp->mutex);

	/* Faults from before a reset no longer matter. */
	faults = mana_ib_qp_take_faults(qp);
	if (!faults || qp->attr.qp_state == IB_QPS_RESET)
		return 0;

	if (!qp->kernel)
		mana_ib_qp_enter(qp, IB_QPS_ERR);

	if (qp->attr.qp_state != IB_QPS_ERR) {
		if (!(faults & BIT(MANA_FAULT_CLOSE))) {
			mana_ib_log_failure(qp);
			mana_ib_qpn_set_stale(qp);
		} else if (qp->ibqp.qp_type == IB_QPT_RC) {
			mana_ib_kqp_report_close(&qp->k);
		}
		if (mana_ib_restart_gsi(qp))
			return 0;
		mana_ib_qp_to_error(qp);
		if (qp->attr.qp_state != IB_QPS_ERR)
			return 0;
	}

	if (faults & BIT(MANA_FAULT_CLOSE))
		faults |= BIT(MANA_FAULT_FATAL);
	/* The adapter may report one failure by both CQE and event. Report it once. */
	faults &= ~qp->announced;
	qp->announced |= faults;
	return faults;
}

void mana_ib_qp_error_work(struct work_struct *work)
{
	static const enum ib_event_type events[] = {
		[MANA_FAULT_FATAL] = IB_EVENT_QP_FATAL,
		[MANA_FAULT_ACCESS] = IB_EVENT_QP_ACCESS_ERR,
		[MANA_FAULT_REQUEST] = IB_EVENT_QP_REQ_ERR,
	};
	struct mana_ib_qp *qp = container_of(work, struct mana_ib_qp, error_work);
	unsigned long faults = mana_ib_qp_handle_faults(qp);
	struct ib_event event = { .device = qp->ibqp.device, .element.qp = &qp->ibqp };
	unsigned int fault = MANA_FAULT_FATAL;

	/* An older core stores the consumer's handler here as it is, and that may be NULL. */
	if (!qp->ibqp.event_handler)
		return;

	for_each_set_bit_from(fault, &faults, ARRAY_SIZE(events)) {
		event.event = events[fault];
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
	}
}
