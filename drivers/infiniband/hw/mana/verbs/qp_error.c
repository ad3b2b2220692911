// SPDX-License-Identifier: GPL-2.0
/*
 * QP failures. Error CQEs, fatal events and removal arrive where one cannot
 * sleep, so each only records a fault and queues the QP's work. That needs no
 * memory, and neither does anything that it calls.
 */

#include <linux/delay.h>

#include "verbs/verbs.h"

/*
 * After one timeout mana.ko gives every later command a millisecond, so a
 * firmware that has come back may need a little longer to stop a QP.
 */
#define MANA_STOP_GRACE_MS	100

/* mana_ib_qp.cause */
#define MANA_CAUSE_CODE		GENMASK(9, 0)	/* 0: the CQE was out of order */
#define MANA_CAUSE_SUBTYPE	GENMASK(11, 10)
#define MANA_CAUSE_IS_SQ	BIT(12)
#define MANA_CAUSE_VALID	BIT(13)

static void mana_ib_qp_raise(struct mana_ib_qp *qp, enum mana_fault fault)
{
	set_bit(fault, &qp->faults);
	queue_work(to_mdev(qp->ibqp.device)->wq, &qp->error_work);
}

/* The first CQE that tells of a failure is the one to log. */
static void mana_ib_note_cause(struct mana_ib_qp *qp, const struct mana_cqe *cqe)
{
	u32 tail = le32_to_cpu(cqe->tail);

	cmpxchg(&qp->cause, 0, MANA_CAUSE_VALID |
		FIELD_PREP(MANA_CAUSE_CODE, mana_cqe_error(cqe)) |
		FIELD_PREP(MANA_CAUSE_SUBTYPE, FIELD_GET(MANA_QID_SUBTYPE, tail)) |
		FIELD_PREP(MANA_CAUSE_IS_SQ, FIELD_GET(MANA_CQE_IS_SQ, tail)));
}

/* From the data path, whose CQ lock keeps the QP alive. */
void mana_ib_qp_fault(struct mana_kqp *kqp, enum mana_fault fault,
		      const struct mana_cqe *cqe)
{
	struct mana_ib_qp *qp = container_of(kqp, struct mana_ib_qp, k);

	if (cqe)
		mana_ib_note_cause(qp, cqe);
	mana_ib_qp_raise(qp, fault);
}

void mana_ib_qp_fatal_event(struct mana_adapter *ad, u32 qpn)
{
	struct mana_ib_dev *dev = container_of(ad, struct mana_ib_dev, ad);
	struct mana_ib_qp *qp;
	unsigned long flags;

	xa_lock_irqsave(&dev->qps, flags);
	qp = xa_load(&dev->qps, qpn);
	if (qp)
		mana_ib_qp_raise(qp, MANA_FAULT_FATAL);
	xa_unlock_irqrestore(&dev->qps, flags);
}

/* Removal is taking too long: flush everything that anybody could wait for. */
void mana_ib_abandon_qps(struct work_struct *work)
{
	struct mana_ib_dev *dev = container_of(work, struct mana_ib_dev, abandon.work);
	struct mana_ib_qp *qp;
	unsigned long id;

	WRITE_ONCE(dev->abandoned, true);
	/* Pairs with the xchg() in mana_ib_qp_forget_faults(). */
	smp_mb();

	xa_lock_irq(&dev->qps);
	xa_for_each(&dev->qps, id, qp)
		if (qp->kernel)
			mana_ib_qp_raise(qp, MANA_FAULT_FATAL);
	xa_unlock_irq(&dev->qps);
}

/**
 * mana_ib_qp_to_error() - take a kernel QP to ERR, whatever the cause
 * @qp: with its mutex held
 *
 * A flushed buffer is reused at once, so DMA has to stop first. If the firmware
 * cannot be reached we flush all the same, as consumers would hang otherwise,
 * and assume that an adapter in that condition moves no data either.
 */
void mana_ib_qp_to_error(struct mana_ib_qp *qp)
{
	struct mana_adapter *ad = &to_mdev(qp->ibqp.device)->ad;
	int err;

	lockdep_assert_held(&qp->mutex);

	if (qp->attr.qp_state != IB_QPS_ERR) {
		err = mana_ib_qp_set_state(qp, IB_QPS_ERR);
		/* A firmware that answers is alive, and may be moving data. */
		if (err && err != -ETIMEDOUT) {
			mana_kqp_mute(&qp->k);
			err = mana_ib_qp_set_state(qp, IB_QPS_RESET);
		}
		if (!mana_adapter_let_go(ad, err)) {
			dev_warn_ratelimited(ad->dma_dev,
					     "flushing QPs that the firmware did not stop\n");
			msleep(MANA_STOP_GRACE_MS);
		}
	}

	mana_ib_qp_enter(qp, IB_QPS_ERR);
	mana_kqp_stop(&qp->k);
}

static const char *mana_ib_cause_ring(const struct mana_ib_qp *qp, u32 cause)
{
	static const char * const send[] = { "send", "responder", "memory", "send" };
	u32 subtype = qp->ibqp.qp_type == IB_QPT_RC ? FIELD_GET(MANA_CAUSE_SUBTYPE, cause) : 0;

	if (cause & MANA_CAUSE_IS_SQ)
		return send[subtype];
	return subtype == MANA_QID_RQ_REQUESTER ? "send" : "receive";
}

static void mana_ib_log_failure(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	const char *queue = "unknown", *error = "FATAL_EVENT";
	struct mana_cqe cqe;
	u32 cause, code;

	if (mana_kqp_peek_error(&qp->k, &cqe))
		mana_ib_note_cause(qp, &cqe);
	cause = xchg(&qp->cause, 0);
	code = FIELD_GET(MANA_CAUSE_CODE, cause);

	if (cause) {
		queue = mana_ib_cause_ring(qp, cause);
		error = code ? mana_error_name(code) : "OUT_OF_ORDER";
	} else if (mana_kqp_overflowed(&qp->k)) {
		queue = "completion";
		error = "OVERFLOW";
	} else if (READ_ONCE(dev->abandoned)) {
		/* That was our own doing. */
		return;
	}

	mana_count(&dev->stats, MANA_STAT_FAILED_QPS);
	ibdev_notice_ratelimited(&dev->ibdev, "QP %u failed: %s queue: %s (0x%x)\n",
				 qp->ibqp.qp_num, queue, error, code);
}

/* Returns the faults that the consumer should hear of. */
static unsigned long mana_ib_qp_handle_faults(struct mana_ib_qp *qp)
{
	unsigned long faults;

	guard(mutex)(&qp->mutex);

	/* A reset since has made them stale. */
	faults = xchg(&qp->faults, 0);
	if (!faults || qp->attr.qp_state == IB_QPS_RESET)
		return 0;

	/* The adapter may tell of one failure in several ways. */
	faults &= ~qp->announced;
	if (!qp->kernel)
		mana_ib_qp_enter(qp, IB_QPS_ERR);

	if (qp->attr.qp_state != IB_QPS_ERR) {
		mana_ib_log_failure(qp);
		if (mana_ib_restart_gsi(qp))
			return 0;
		mana_ib_qp_to_error(qp);
	}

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

	/* Older cores store the consumer's handler as it is, and it is optional. */
	if (!qp->ibqp.event_handler)
		return;

	for_each_set_bit_from(fault, &faults, ARRAY_SIZE(events)) {
		event.event = events[fault];
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
	}
}
