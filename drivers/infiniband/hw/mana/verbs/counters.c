// SPDX-License-Identifier: GPL-2.0
/*
 * Counters. Names, odd spellings included, and their order are ABI:
 * netlink reports them by position.
 */

#include "verbs/verbs.h"

/* The driver's own follow the firmware's. Like those, they cover every port. */
#define MANA_SW_COUNTER(stat, text) \
	[MANA_VF_COUNTERS + MANA_STAT_##stat] = { .name = "sw_" text }

static const struct rdma_stat_desc mana_port_counters[] = {
	{ .name = "requester_timeout" },
	{ .name = "requester_oos_nak" },
	{ .name = "requester_rnr_nak" },
	{ .name = "responder_rnr_nak" },
	{ .name = "responder_oos" },
	{ .name = "responder_dup_request" },
	{ .name = "requester_implicit_nak" },
	{ .name = "requester_readresp_psn_mismatch" },
	{ .name = "nak_inv_req" },
	{ .name = "nak_access_error" },
	{ .name = "nak_opp_error" },
	{ .name = "nak_inv_read" },
	{ .name = "responder_local_len_error" },
	{ .name = "requestor_local_prot_error" },
	{ .name = "responder_rem_access_error" },
	{ .name = "responder_local_qp_error" },
	{ .name = "responder_malformed_wqe" },
	{ .name = "general_hw_error" },
	{ .name = "requester_rnr_nak_retries_exceeded" },
	{ .name = "requester_retries_exceeded" },
	{ .name = "total_fatal_error" },
	{ .name = "received_cnps" },
	{ .name = "num_qps_congested" },
	{ .name = "rate_inc_events" },
	{ .name = "num_qps_recovered" },
	{ .name = "current_rate" },
	{ .name = "dup_rx_requests" },
	{ .name = "tx_bytes" },
	{ .name = "rx_bytes" },
	{ .name = "rx_send_requests" },
	{ .name = "rx_write_requests" },
	{ .name = "rx_read_requests" },
	{ .name = "tx_packets" },
	{ .name = "rx_packets" },
	MANA_SW_COUNTER(FLUSHED_WRS, "flushed_wrs"),
	MANA_SW_COUNTER(ERROR_CQES, "error_cqes"),
	MANA_SW_COUNTER(FAILED_QPS, "failed_qps"),
	MANA_SW_COUNTER(CQ_OVERFLOWS, "cq_overflows"),
	MANA_SW_COUNTER(RECOVERED_EVENTS, "recovered_events"),
	MANA_SW_COUNTER(DROP_NO_QP, "drop_no_qp"),
	MANA_SW_COUNTER(DROP_LATE, "drop_late"),
	MANA_SW_COUNTER(DROP_STALE, "drop_stale"),
	MANA_SW_COUNTER(DROP_OUT_OF_ORDER, "drop_out_of_order"),
	MANA_SW_COUNTER(DROP_WRONG_CQ, "drop_wrong_cq"),
	MANA_SW_COUNTER(DROP_BAD_TYPE, "drop_bad_type"),
	MANA_SW_COUNTER(BACKSTOPS, "backstop_timeouts"),
};

static const struct rdma_stat_desc mana_dev_counters[] = {
	{ .name = "sent_cnps" },
	{ .name = "received_ecns" },
	{ .name = "received_cnp_count" },
	{ .name = "qp_congested_events" },
	{ .name = "qp_recovered_events" },
	{ .name = "rate_inc_events" },
};

static_assert(ARRAY_SIZE(mana_port_counters) == MANA_VF_COUNTERS + MANA_STATS);
static_assert(ARRAY_SIZE(mana_dev_counters) == MANA_DEV_COUNTERS);

struct rdma_hw_stats *mana_ib_alloc_port_stats(struct ib_device *ibdev, u32 port)
{
	return rdma_alloc_hw_stats_struct(mana_port_counters, ARRAY_SIZE(mana_port_counters),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

struct rdma_hw_stats *mana_ib_alloc_dev_stats(struct ib_device *ibdev)
{
	return rdma_alloc_hw_stats_struct(mana_dev_counters, ARRAY_SIZE(mana_dev_counters),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

/*
 * Port 0 is the device itself. A read in sysfs wants the counter at @index. Netlink wants all,
 * and passes 0; the device's registration passes their number.
 */
int mana_ib_get_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index)
{
	struct mana_ib_dev *dev = to_mdev(ibdev);
	int i, err;

	if (!port)
		return mana_ib_cmd_dev_counters(&dev->ad, stats->value) ?: stats->num_counters;

	/* Ours are most wanted when the firmware is dead, so they must not depend on it. */
	for (i = 0; i < MANA_STATS; i++)
		stats->value[MANA_VF_COUNTERS + i] = atomic64_read(&dev->stats.values[i]);
	if (index >= MANA_VF_COUNTERS && index < stats->num_counters)
		return index;

	/* Netlink would show none after an error, so give it the firmware's last values. */
	err = mana_ib_cmd_port_counters(&dev->ad, dev->ad.handle, stats->value);
	if (err && (err != -ETIMEDOUT || index))
		return err;
	return stats->num_counters;
}
