// SPDX-License-Identifier: GPL-2.0
/*
 * The record of a QP's faults. Error CQEs, fatal events and removal arrive in
 * atomic context, whereas stopping a QP takes a firmware command. So each of them
 * only notes its fault here, and queues the error work of qp_error.c.
 */

#include "verbs/verbs.h"

static void mana_ib_qp_raise(struct mana_ib_qp *qp, enum mana_fault fault, struct mana_cause cause)
{
	guard(spinlock_irqsave)(&qp->faults.lock);

	qp->faults.pending |= BIT(fault);
	if (!qp->faults.cause.queue)
		qp->faults.cause = cause;
	queue_work(to_mdev(qp->ibqp.device)->workqueue, &qp->error_work);
}

/* For the data path and for removal. A CQ's lock, or that of dev->qps, keeps the QP alive. */
void mana_ib_qp_fault(struct mana_kqp *kqp, enum mana_fault fault, struct mana_cause cause)
{
	mana_ib_qp_raise(container_of(kqp, struct mana_ib_qp, k), fault, cause);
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
		mana_ib_qp_raise(qp, MANA_FAULT_FATAL, (struct mana_cause){});
	xa_unlock_irqrestore(&dev->qps, flags);
}

/* Returns the faults raised since the last call, as bits of &enum mana_fault. */
unsigned long mana_ib_qp_take_faults(struct mana_ib_qp *qp)
{
	unsigned long pending = 0;

	guard(spinlock_irqsave)(&qp->faults.lock);
	swap(pending, qp->faults.pending);
	return pending;
}

/* The first cause that was raised, or else @otherwise. */
struct mana_cause mana_ib_qp_first_cause(struct mana_ib_qp *qp, struct mana_cause otherwise)
{
	guard(spinlock_irqsave)(&qp->faults.lock);
	return qp->faults.cause.queue ? qp->faults.cause : otherwise;
}

/*
 * For a QP that starts afresh. This may discard the fault of mana_ib_abandon_qps(),
 * so the caller must read mana_ib_dev.abandoned afterwards. The lock orders the
 * two: either the caller sees that flag, or the fault is raised after this.
 */
void mana_ib_qp_clear_faults(struct mana_ib_qp *qp)
{
	lockdep_assert_held(&qp->mutex);

	qp->announced = 0;

	guard(spinlock_irqsave)(&qp->faults.lock);
	qp->faults.pending = 0;
	qp->faults.cause = (struct mana_cause){};
}
