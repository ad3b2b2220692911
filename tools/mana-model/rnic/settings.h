/* SPDX-License-Identifier: GPL-2.0 */
/* The options of the RDMA function. settings.c describes each. */
#ifndef MODEL_RNIC_SETTINGS_H
#define MODEL_RNIC_SETTINGS_H

#include "core/options.h"

enum { MMQ_PROMPT, MMQ_EARLY, MMQ_LATE };
enum { CQE_FOR_SIGNALED, CQE_FOR_ALL };
enum { SECOND_ARM_REPLACES, SECOND_ARM_DROPPED, SECOND_ARM_ADDS };
enum { ACK_FOR_MESSAGE, ACK_FOR_SIGNALED };
enum { ARM_NAMES_NEWEST, ARM_NAMES_ARMED };
enum { ARM_SYNDROME_ACK, ARM_SYNDROME_STALE, ARM_SYNDROME_JUNK };
enum { EVENT_ID_QP, EVENT_ID_OTHER_SUBTYPE };
enum { LOCAL_FAULT_WAITS, LOCAL_FAULT_AT_ONCE };
enum { ERROR_PSN_FIRST, ERROR_PSN_LAST, ERROR_PSN_OUTSIDE };
enum { NAK_NAMES_OLDEST, NAK_NAMES_OWN };
enum { STOP_CQES_NONE, STOP_CQES_AT_ONCE, STOP_CQES_LATE };

enum error_report {
	REPORT_BOTH,
	REPORT_CQE,
	REPORT_EVENT,
	REPORT_CQE_LATE,
	REPORT_EVENT_LATE,
};

struct rnic_settings {
	u32 error_cqe;
	u32 device_counters;
	u32 multi_port;
	u32 msn_in_wqe;
	u32 fmr_in_oob;
	u32 extended_wqe;
	u32 pow2_sq;
	u32 multi_gsi;
	u32 unknown_features;

	u32 max_qp;
	u32 max_cq;
	u32 max_inbound_reads;
	u32 max_outbound_reads;
	u32 requester_sq_size;
	u32 responder_sq_size;
	u32 requester_rq_size;
	u32 responder_rq_size;
	u32 reports_responder_sizes;
	u32 ring_limit;
	u32 cq_limit;
	u32 max_send_sge;
	u32 max_recv_sge;
	u32 max_inline;
	u32 max_addresses;

	u32 ack_floor_ms;
	u32 rnr_floor_us;
	u32 window;
	u32 ack_every;
	u32 ack_request;
	u32 ack_late_us;
	u32 qp_access;
	u32 qp_mask_ignored;

	u32 same_qp_ids;
	u32 mmq;
	u32 lag_us;
	u32 mmq_cqe;
	u32 mmq_cqe_late;
	u32 ud_cqe;
	u32 cqe_junk;
	u32 early_arm;
	u32 nak_arm;
	u32 arm_needs_signaled;
	u32 arm_names;
	u32 arm_syndrome;
	u32 second_arm;
	u32 libmana_rules;
	u32 user_arm_progress;
	u32 user_arm_signaled;
	u32 user_violations;

	u32 error_report;
	u32 event_id;
	u32 error_cqes;
	u32 error_shuffle;
	u32 error_psn;
	u32 nak_names;
	u32 local_fault;
	u32 stop_cqes;
};

extern const struct option_def rnic_options[];

#endif
