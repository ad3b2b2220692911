// SPDX-License-Identifier: GPL-2.0
/*
 * Time, as deferral sees it, passes only in rig_tick(). Polls and arms run with interrupts off, so
 * that jiffies stand still, and the driver's time stamps are moved along with the jiffies between.
 */

#include "datapath/defer.h"
#include "rig.h"

static void shift_stamps(struct rig *rig, unsigned long by)
{
	struct rig_cq *cq;
	struct rig_qp *qp;

	list_for_each_entry(cq, &rig->cqs, node)
		if (cq->k)
			cq->k->last_arm += by;
	list_for_each_entry(qp, &rig->qps, node)
		qp->k->last_ack += by;
}

unsigned long rig_stop_time(struct rig *rig)
{
	unsigned long flags;

	local_irq_save(flags);
	shift_stamps(rig, jiffies - rig->jiffies);
	rig->jiffies = jiffies;
	return flags;
}

/* Take over the timers that were started. The wheel runs each a tick after its time. */
void rig_resume_time(struct rig *rig, unsigned long flags)
{
	struct rig_cq *cq;

	list_for_each_entry(cq, &rig->cqs, node)
		if (cq->k && timer_delete(&cq->k->backstop))
			cq->backstop_in = cq->k->backstop.expires - jiffies + 1;
	local_irq_restore(flags);
}

void rig_tick(struct rig *rig)
{
	struct rig_cq *cq;

	shift_stamps(rig, -1);
	list_for_each_entry(cq, &rig->cqs, node)
		if (cq->backstop_in && !--cq->backstop_in)
			mana_ib_hwcq_backstop(&cq->k->backstop);
}
