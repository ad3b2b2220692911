// SPDX-License-Identifier: GPL-2.0
/*
 * The options of the RDMA function. A seed leaves alone those that would take
 * kernel RC away, or that libmana is known not to survive.
 */
#include "rnic/rnic.h"

#define AT(field)	.name = #field, .offset = offsetof(struct rnic_settings, field)
#define SWITCH(field, value, picks, text) \
	{ AT(field), .type = OPTION_BOOL, .initial = (value), .seeded = (picks), .help = (text) }
#define NUMBER(field, value, low, high, picks, text) \
	{ AT(field), .type = OPTION_NUMBER, .initial = (value), .min = (low), .max = (high), \
	  .seeded = (picks), .help = (text) }
#define CHOICE(field, value, names, picks, text) \
	{ AT(field), .type = OPTION_CHOICE, .initial = (value), .choices = (names), \
	  .seeded = (picks), .help = (text) }

#define EITHER		"off|on"
#define RING_DEFAULT	(8 << 20)
#define RING_MAX	(64 << 20)

const struct option_def rnic_options[] = {
	SWITCH(error_cqe, 1, EITHER, "feature 4: error CQEs"),
	SWITCH(device_counters, 1, EITHER, "feature 5: device counters"),
	SWITCH(multi_port, 1, EITHER, "feature 6: an RDMA port for each Ethernet port"),
	SWITCH(msn_in_wqe, 1, EITHER, "feature 7: READ scatter lists carry a message number"),
	SWITCH(fmr_in_oob, 1, EITHER, "feature 8: REG_MR marks its SGE as out-of-band data"),
	SWITCH(extended_wqe, 1, NULL, "feature 9: the extended WQE format and fast MRs"),
	SWITCH(pow2_sq, 1, NULL, "feature 14: fixed-size WQEs need no rollback trailer"),
	SWITCH(multi_gsi, 1, EITHER, "feature 15: a GSI QP for each port"),
	SWITCH(unknown_features, 0, EITHER, "also set feature bits that have no known meaning"),

	NUMBER(max_qp, 4096, 0, 1 << 20, "256|4096", "QPs"),
	NUMBER(max_cq, 4096, 0, 1 << 20, "512|4096", "RDMA CQs"),
	NUMBER(max_inbound_reads, 16, 0, READS_MAX, "8|16|64", "READs that a QP serves at once"),
	NUMBER(max_outbound_reads, 16, 0, READS_MAX, "1|16|64", "READs that a QP issues at once"),
	NUMBER(requester_sq_size, RING_DEFAULT, 4096, RING_MAX, "2097152|8388608",
	       "bytes in a send ring or a memory-management ring"),
	NUMBER(responder_sq_size, RING_DEFAULT, 4096, RING_MAX, "4096|8388608",
	       "bytes in a responder's send ring"),
	NUMBER(requester_rq_size, RING_DEFAULT, 4096, RING_MAX, "1048576|8388608",
	       "bytes in a ring of READ scatter lists"),
	NUMBER(responder_rq_size, RING_DEFAULT, 4096, RING_MAX, "4194304|8388608",
	       "bytes in a receive ring"),
	SWITCH(reports_responder_sizes, 1, EITHER, "report the responder's two sizes, and not 0"),
	NUMBER(ring_limit, RING_MAX, 4096, RING_MAX, "1048576|67108864",
	       "bytes in any ring of a QP; not reported"),
	NUMBER(cq_limit, 1 << 24, 64, 1 << 24, "2048|16777216", "entries in a CQ; not reported"),
	NUMBER(max_send_sge, 29, 0, 255, "8|16|29|30|32", "send SGEs reported"),
	NUMBER(max_recv_sge, 15, 0, 255, "4|15|16", "receive SGEs reported"),
	NUMBER(max_inline, 0, 0, 4096, "0|256", "inline bytes reported; no WQE can carry any"),
	NUMBER(max_addresses, 1024, 0, 65536, "128|1024", "IP addresses, and MACs, of an adapter"),

	NUMBER(ack_floor_ms, 500, 0, 60000, NULL, "the shortest ACK timeout"),
	NUMBER(rnr_floor_us, 1000, 0, 1000000, NULL, "the shortest wait after an RNR NAK"),
	NUMBER(window, 128, 1, 65536, "16|128|256", "unacknowledged packets of an RC QP"),
	NUMBER(ack_every, 32, 1, 65536, "1|4|32|65536",
	       "packets of a message between requests for an ACK"),
	CHOICE(ack_request, ACK_FOR_MESSAGE, "message|signaled", "message|signaled",
	       "ask for an ACK after each message, or only after signaled ones and READs"),
	NUMBER(ack_late_us, 0, 0, 10000000, "0|0|3000",
	       "how long the ACK of a SEND is held back, so that a reply can overtake it"),
	SWITCH(qp_access, 1, EITHER, "enforce the access flags of a QP"),
	SWITCH(qp_mask_ignored, 0, EITHER,
	       "read a kernel QP's access flags at RTR, and the GSI Q_Key up to RTS, unmasked"),

	SWITCH(same_qp_ids, 0, EITHER, "let a QP's send and receive ids have the same base"),
	CHOICE(mmq, MMQ_PROMPT, "prompt|early|late", "prompt|early|late",
	       "early holds sends back by lag_us; late holds the MMQ back as far as fences allow"),
	NUMBER(lag_us, 2000, 1, 10000000, NULL, "how long anything late or held back waits"),
	CHOICE(mmq_cqe, CQE_FOR_SIGNALED, "signaled|all", "signaled|all",
	       "which REG_MR and LOCAL_INV requests get a CQE"),
	SWITCH(mmq_cqe_late, 0, EITHER, "hold their CQE until after the next armed completion"),
	CHOICE(ud_cqe, CQE_FOR_SIGNALED, "signaled|all", "signaled|all",
	       "which UD sends get a CQE"),
	SWITCH(cqe_junk, 1, NULL, "fill the reserved bits of a kernel QP's CQEs with junk"),
	{ AT(early_arm), .type = OPTION_PERCENT, .seeded = "0|0|25",
	  .help = "chance that an ACK short of a kernel QP's armed PSN is reported" },
	SWITCH(nak_arm, 0, EITHER, "report NAKs to an armed kernel QP, leaving it armed"),
	SWITCH(arm_needs_signaled, 0, EITHER,
	       "write a kernel QP's ACK CQE only once a signaled request from there on is done"),
	CHOICE(arm_names, ARM_NAMES_NEWEST, "newest|armed", "newest|armed",
	       "the acknowledged PSN that a kernel QP's ACK CQE gives"),
	CHOICE(arm_syndrome, ARM_SYNDROME_ACK, "ack|stale|junk", "ack|stale|junk",
	       "its syndrome; stale is that of the last NAK, and junk spoils the MSN too"),
	SWITCH(libmana_rules, 0, "off|off|on",
	       "give kernel QPs the arming and error rules of user QPs"),
	CHOICE(second_arm, SECOND_ARM_REPLACES, "replaces|dropped|adds", NULL,
	       "what an arm does while another is pending"),
	SWITCH(user_arm_progress, 1, NULL, "never report the same PSN twice to a user QP"),
	SWITCH(user_arm_signaled, 1, NULL, "report a user QP's signaled send short of the arm"),
	SWITCH(user_violations, 1, NULL, "count malformed user WQEs as violations"),

	CHOICE(error_report, REPORT_BOTH, "both|cqe|event|cqe_late|event_late",
	       "both|cqe|event|cqe_late|event_late", "how a kernel QP's failure is reported"),
	CHOICE(event_id, EVENT_ID_QP, "qp|subtype", "qp|subtype",
	       "a fatal event gives the QP's number, or that with another ring subtype"),
	NUMBER(error_cqes, 1, 1, MANA_RC_RINGS, "1|2|5", "error CQEs for one such failure"),
	SWITCH(error_shuffle, 0, EITHER, "write them in any order, not the cause first"),
	CHOICE(error_psn, ERROR_PSN_FIRST, "first|last|outside", "first|last|outside",
	       "which PSN is blamed for a fault in a kernel QP's send WQE"),
	CHOICE(nak_names, NAK_NAMES_OLDEST, "oldest|own", "oldest|own",
	       "a kernel QP's fatal NAK is blamed on the oldest unfinished PSN, or on its own"),
	CHOICE(local_fault, LOCAL_FAULT_WAITS, "waits|at_once", "waits|at_once",
	       "whether such a fault waits for the ACKs of earlier requests"),
	CHOICE(stop_cqes, STOP_CQES_AT_ONCE, "none|at_once|late", "none|at_once|late",
	       "error CQEs for the receive rings of a kernel RC QP that is moved to ERR"),
	{}
};
