// SPDX-License-Identifier: GPL-2.0
/* Choosing the PSN to arm. arm.h says who may do that, and when. */

#include "datapath/arm.h"

/*
 * An adapter whose ACK CQE names the armed PSN, and not the newest, completes one
 * request for each pass over the CQ. Sends then trail receives without bound, and
 * the iSER target deadlocks once it is a queue depth and this many commands behind.
 */
#define MANA_ARM_MAX_BACKLOG	8

/*
 * Arm for the first unacknowledged waiter from @index on. Returns false if there is none.
 *
 * With a long backlog, arm the last PSN posted, unless an ACK CQE has shown that
 * the adapter names the newest. That delays the earlier completions, so it is done
 * only if the last request cannot wait for ever for the peer to post a receive.
 */
static __always_inline bool mana_sq_arm_waiter(struct mana_kqp *qp, u32 index)
{
	const struct mana_shadow *shadow = &qp->sq.shadow;
	u32 limit = mana_shadow_published(shadow);
	u32 acked = READ_ONCE(qp->acked);

	for (; index != limit; index++) {
		const struct mana_shadow_entry *entry = mana_shadow_at(shadow, index);

		if (!(entry->meta & MANA_SHADOW_WAKE) || (s32)(entry->psn - acked) <= 0)
			continue;

		if (!READ_ONCE(qp->arm_first) && limit - index > MANA_ARM_MAX_BACKLOG)
			entry = mana_shadow_at(shadow, limit - 1);
		mana_sq_arm_at(qp, acked + min_t(u32, entry->psn - acked, MANA_ARM_MAX_AHEAD));
		return true;
	}
	return false;
}

/* The slow path of mana_sq_add_waiter(). Returns whether it has armed. */
bool mana_ib_sq_arm_chain(struct mana_kqp *qp)
{
	return mana_sq_arm_waiter(qp, mana_shadow_freed(&qp->sq.shadow));
}

/* An ACK CQE has used the arm up. Called by the poller. */
void mana_ib_sq_rearm(struct mana_kqp *qp)
{
	for (;;) {
		/* Pairs with the xchg() in mana_sq_add_waiter(): we see that post's entries. */
		u32 token = smp_load_acquire(&qp->arm_token);

		/* With a token of 0, this ACK CQE is one more than we asked for. */
		if (!token || mana_sq_arm_waiter(qp, mana_shadow_head(&qp->sq.shadow)))
			return;

		/* A full barrier if it succeeds, so that the next poster sees qp->acked. */
		if (cmpxchg(&qp->arm_token, token, 0) == token)
			return;
	}
}

/*
 * Find out how far unsignaled requests have got: unless an ACK CQE is to come anyway, arm
 * the first unacknowledged PSN. The QP must be in RTS.
 */
void mana_ib_sq_arm_next(struct mana_kqp *qp)
{
	if (!cmpxchg(&qp->arm_token, 0, MANA_TOKEN_NO_WAITER))
		mana_sq_arm_at(qp, READ_ONCE(qp->acked) + 1);
}
