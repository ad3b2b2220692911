/* SPDX-License-Identifier: GPL-2.0 */
/**
 * DOC: Arming PSNs
 *
 * A request gets no CQE of its own. Software arms a PSN, and the adapter writes one
 * *ACK CQE* when that has been acknowledged. Only one arm may be pending. The driver arms
 * only for a *waiter*, which is a request with MANA_SHADOW_WAKE, so unsignaled requests
 * cost no CQE and no interrupt.
 *
 * mana_kqp.arm_token says who arms next, because the poster and the poller share no
 * lock. It is 0 while no ACK CQE is to come:
 *
 * - A post with a waiter publishes its entries, and then exchanges the token for a new
 *   one. If that was 0, the poster arms.
 * - After each ACK CQE the poller reads the token, and arms for the next waiter. If there
 *   is none, it sets the token to 0, but only if that has not changed; otherwise it
 *   looks again.
 *
 * So either the poller sees a new waiter, or its poster sees 0. To the adapter, an arm by
 * the poster is what the vendor's driver does when it polls an ACK CQE late.
 */
#ifndef _MANA_IB_ARM_H
#define _MANA_IB_ARM_H

#include "datapath/datapath.h"
#include "datapath/trace.h"

/*
 * The adapter compares PSNs modulo 2^24. We arm at most 2^22 beyond the last
 * acknowledged PSN, and the ACK CQE names a PSN less than 2^23 beyond the armed
 * one. So a CQE that is further ahead than their sum is really an old one.
 */
#define MANA_ARM_MAX_AHEAD	BIT(22)
#define MANA_ACK_MAX_AHEAD	(MANA_ARM_MAX_AHEAD + BIT(23))

/* For an arm that no waiter has asked for. The tokens of posts are odd. */
#define MANA_TOKEN_NO_WAITER	2

/* Ask for a CQE when @psn has been acknowledged. */
static __always_inline void mana_sq_arm_at(struct mana_kqp *qp, u32 psn)
{
	WRITE_ONCE(qp->armed_psn, psn);
	mana_ring_arm_psn(&qp->read_ring, qp->db, psn);
	trace_mana_ib_arm_psn(qp);
}

bool mana_ib_sq_arm_chain(struct mana_kqp *qp);
void mana_ib_sq_rearm(struct mana_kqp *qp);
void mana_ib_sq_arm_next(struct mana_kqp *qp);

/**
 * mana_sq_add_waiter() - see to it that a PSN is armed for a chain with a waiter in it
 * @qp: the QP
 * @tail: the end of the chain
 * @only_last: no earlier request of the chain is a waiter
 *
 * There may be nothing to arm. A signaled REG_MR or LOCAL_INV waits only for the requests
 * before it, and a poll may have completed the chain already.
 *
 * Context: the poster, after it has published the chain and rung its doorbells.
 */
static __always_inline void mana_sq_add_waiter(struct mana_kqp *qp, u32 tail, bool only_last)
{
	u32 psn, ahead;

	/* A full barrier. Pairs with the acquire and the cmpxchg() in mana_ib_sq_rearm(). */
	if (xchg(&qp->arm_token, 2 * tail + 1))
		return;

	psn = qp->psn - 1;
	ahead = psn - READ_ONCE(qp->acked);
	if (likely(in_range(ahead, 1, MANA_ARM_MAX_AHEAD) && only_last))
		mana_sq_arm_at(qp, psn);
	else if ((s32)ahead <= 0 || !mana_ib_sq_arm_chain(qp))
		/* No ACK CQE is to come and posts are serialised, so the token is still ours. */
		WRITE_ONCE(qp->arm_token, 0);
}

#endif /* _MANA_IB_ARM_H */
