/* SPDX-License-Identifier: GPL-2.0 */
/**
 * DOC: Deferred send completions
 *
 * A storage request causes two CQEs at each end: the ACK CQE of a SEND, and a receive. One
 * interrupt can deliver both, because the consumers in ``mana_ib_quirk_defer()`` have no use for
 * the first until the second has come. Their send queues complete in *deferrable* rings, which
 * have no receives. When the consumer arms its CQ, such a ring is left unarmed, and the interrupt
 * of the next receive has it polled. The adapter sees only a CQ that is armed later.
 *
 * A ring is armed after all while one of its send queues is *urgent*. A queue becomes so, until
 * the waiters that it then has are complete, when:
 *
 * - a signaled READ, REG_MR or LOCAL_INV is posted: its consumer is waiting for that;
 * - a post with a waiter leaves the queue more than half full;
 * - with ``MANA_DEFER_WHILE_ROOM``, a waiter follows 32 KiB of data: a server that frees that much
 *   only at the next request delays it by more than the interrupt costs;
 * - with ``MANA_DEFER_UNTIL_RECV``, a receive is polled, since it may be the reply to a waiter;
 * - an ACK CQE is polled in a later jiffy than the last. The next one can be asked for only then,
 *   so each step of a backlog would otherwise get two jiffies of its own.
 *
 * The *backstop* is a timer that arms a ring when the consumer has read nothing from it for two
 * jiffies. So no completion, and no error, depends on further traffic. A ring that the consumer
 * seldom arms is not deferred, since the timer would cost more than it saves.
 *
 * The ring's lock protects all of this.
 */
#ifndef _MANA_IB_DEFER_H
#define _MANA_IB_DEFER_H

#include <linux/sizes.h>

#include "datapath/datapath.h"

#define MANA_DEFER_MAX_BYTES	SZ_32K

bool mana_ib_hwcq_defer(struct mana_hwcq *cq);
void mana_ib_hwcq_backstop(struct timer_list *timer);
struct mana_kcq *mana_ib_kcq_deferred_sends(struct mana_kcq *kcq);
void mana_ib_sq_expedite(struct mana_kqp *qp);
void mana_ib_sq_limit_backlog(struct mana_kqp *qp);
void mana_ib_defer_init(struct mana_kqp *qp, enum mana_defer defer);
void mana_ib_defer_detach(struct mana_kqp *qp);
void mana_ib_defer_cleanup(struct mana_kqp *qp);

/* The poster has published a chain with a waiter, which ends at @tail. */
static __always_inline void mana_defer_posted(struct mana_kqp *qp, u32 tail, bool urgent)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;

	if (!qp->defer)
		return;

	/* The data of a READ is freed with the SEND behind it, so it counts for that. */
	if (qp->defer == MANA_DEFER_WHILE_ROOM && !urgent) {
		urgent = qp->psn - qp->waiter_psn >= MANA_DEFER_MAX_BYTES >> qp->mtu_shift;
		qp->waiter_psn = qp->psn;
	}
	if (urgent || tail - mana_shadow_freed(shadow) > shadow->depth / 2)
		mana_ib_sq_expedite(qp);
}

/* The poller has read the CQE of a receive. */
static __always_inline void mana_defer_received(struct mana_kqp *qp)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;

	if (qp->defer == MANA_DEFER_UNTIL_RECV &&
	    mana_shadow_published(shadow) != mana_shadow_freed(shadow))
		mana_ib_sq_expedite(qp);
}

#endif /* _MANA_IB_DEFER_H */
