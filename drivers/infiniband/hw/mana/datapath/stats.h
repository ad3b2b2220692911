/* SPDX-License-Identifier: GPL-2.0 */
/* Software counters. They count only rare events, so all of a device's CPUs share one set. */
#ifndef _MANA_IB_STATS_H
#define _MANA_IB_STATS_H

#include <linux/atomic.h>

/* The order is ABI, as netlink reports counters by position: add at the end. */
enum mana_stat {
	MANA_STAT_FLUSHED_WRS,
	MANA_STAT_ERROR_CQES,
	MANA_STAT_FAILED_QPS,
	MANA_STAT_CQ_OVERFLOWS,
	MANA_STAT_RECOVERED_EVENTS,
	/* Why a CQE was dropped */
	MANA_STAT_DROP_NO_QP,		/* its QP has been destroyed or reset */
	MANA_STAT_DROP_LATE,		/* its queue has failed already */
	MANA_STAT_DROP_STALE,		/* it names nothing that is outstanding */
	MANA_STAT_DROP_OUT_OF_ORDER,	/* it is not for the oldest receive */
	MANA_STAT_DROP_WRONG_CQ,	/* its queue completes elsewhere */
	MANA_STAT_DROP_BAD_TYPE,	/* no such queue writes such a CQE */
	MANA_STAT_BACKSTOPS,		/* no drop: a timer has ended a deferral */
	MANA_STATS
};

struct mana_stats {
	atomic64_t values[MANA_STATS];
};

static inline void mana_stat_inc(struct mana_stats *stats, enum mana_stat stat)
{
	atomic64_inc(&stats->values[stat]);
}

#endif /* _MANA_IB_STATS_H */
