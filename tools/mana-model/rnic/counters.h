/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA function counts. */
#ifndef MODEL_RNIC_COUNTERS_H
#define MODEL_RNIC_COUNTERS_H

#include "core/base.h"

struct rnic_counters {
	/* The firmware's own; counters.c has their order. */
	u64 requester_timeout;
	u64 requester_oos_nak;
	u64 requester_rnr_nak;
	u64 responder_rnr_nak;
	u64 responder_oos;
	u64 responder_dup_request;
	u64 requester_implicit_nak;
	u64 requester_readresp_psn_mismatch;
	u64 nak_inv_req;
	u64 nak_access_error;
	u64 nak_opp_error;
	u64 nak_inv_read;
	u64 responder_local_len_error;
	u64 requestor_local_prot_error;
	u64 responder_rem_access_error;
	u64 responder_local_qp_error;
	u64 responder_malformed_wqe;
	u64 general_hw_error;
	u64 requester_rnr_nak_retries_exceeded;
	u64 requester_retries_exceeded;
	u64 total_fatal_error;
	u64 received_cnps;
	u64 num_qps_congested;
	u64 rate_inc_events;
	u64 num_qps_recovered;
	u64 current_rate;
	u64 dup_rx_requests;
	u64 tx_bytes;
	u64 rx_bytes;
	u64 rx_send_requests;
	u64 rx_write_requests;
	u64 rx_read_requests;
	u64 tx_packets;
	u64 rx_packets;

	/* The rest only the control socket shows. */
	u64 received_ecns;
	u64 rx_bad_icrc;
	u64 rx_malformed;
	u64 rx_dropped;
	u64 tx_send_requests;
	u64 tx_write_requests;
	u64 tx_read_requests;
	u64 tx_rc_packets;
	u64 rx_rc_packets;
	u64 rx_send_bytes;
	u64 rx_write_bytes;
	u64 rx_read_bytes;
	u64 tx_datagrams;
	u64 rx_datagrams;
	u64 retransmitted_packets;
	u64 trailer_checks;
	u64 reg_mr;
	u64 local_inv;
	u64 remote_inv;
	u64 local_fences;
	u64 read_fences;
	u64 mmq_fences;
	u64 cqe_receive;
	u64 cqe_send;
	u64 cqe_armed;
	u64 cqe_mmq;
	u64 cqe_error;
	u64 fatal_events;
	u64 doorbell_sq;
	u64 doorbell_mmq;
	u64 doorbell_read_rq;
	u64 doorbell_rq;
	u64 doorbell_arm;
	u64 rc_qps_created;
	u64 rc_qps_connected;
};

struct command;

u32 counters_query_vf(struct model *m, struct command *cmd);
u32 counters_query_device(struct model *m, struct command *cmd);
void counters_report(struct model *m, struct json_object *reply);
void counters_note_failure(struct model *m, u32 code);

#endif
