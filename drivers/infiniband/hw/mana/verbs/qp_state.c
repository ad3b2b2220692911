// SPDX-License-Identifier: GPL-2.0
/* Setting and recording the state of a QP. */

#include "verbs/verbs.h"
#include "datapath/trace.h"

/* Tell the firmware of a new state and nothing else. */
int mana_ib_qp_set_state(struct mana_ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };
	struct mana_qp_change change = { .attr = &attr, .mask = IB_QP_STATE };

	return mana_ib_cmd_modify_qp(&to_mdev(qp->ibqp.device)->ad, qp->hw.handle, &change);
}

/* Record a state that the adapter is in, or that we must assume it is in. */
void mana_ib_qp_enter(struct mana_ib_qp *qp, enum ib_qp_state state)
{
	lockdep_assert_held(&qp->mutex);

	if (state != qp->attr.qp_state)
		trace_mana_ib_qp_state(&qp->ibqp, qp->attr.qp_state, state);
	/* mana_ib_gsi_admit() reads it with no lock. */
	WRITE_ONCE(qp->attr.qp_state, state);
}
