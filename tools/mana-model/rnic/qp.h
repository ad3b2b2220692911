/* SPDX-License-Identifier: GPL-2.0 */
/* Queue pairs and the engines that serve them. */
#ifndef MODEL_RNIC_QP_H
#define MODEL_RNIC_QP_H

#include "rnic/rnic.h"

/* Packets or WQEs that one engine of one QP handles before the others get a turn. */
#define ENGINE_BURST	16

#define GSI_QPN		1
#define GSI_QKEY	0x80010000
#define RNR_RETRY_FOR_EVER	7

enum qp_type { QP_RC, QP_UC, QP_UD, QP_GSI };
enum qp_state { QP_RESET, QP_INIT, QP_RTR, QP_RTS, QP_SQD, QP_SQE, QP_ERR };

#define QP_ACCESS_REMOTE_WRITE	BIT(1)
#define QP_ACCESS_REMOTE_READ	BIT(2)

struct qp_ring {
	struct wq wq;
	struct qp *qp;
	bool stalled;	/* by the control socket */
};

/* A WQE as it was when its doorbell rang. It is fetched again for each use. */
struct wqe_ref {
	u32 position;
	u32 size;
	u32 checksum;
};

/* A send WQE that has been announced and is not yet acknowledged. */
struct message {
	struct wqe_ref wqe;
	struct wqe_ref landing;	/* of a READ */
	u64 first, last;	/* PSNs */
	u64 not_before;
	u32 length;
	u32 opcode;
	u32 fence_fsn;
	u32 fault;		/* the error to report when its turn comes */
	bool extended;
	bool signaled;
	bool waits_for_reads;
	bool waits_for_mmq;
	bool started;
};

/* PSNs here are 64-bit counts, because a send ring can span more than 24 bits can order. */
struct requester {
	GQueue messages;
	GList *cursor;		/* the message that holds @next; NULL past the newest */
	u64 next;		/* to send, or to send again */
	u64 sent;		/* the highest so far */
	u64 acked;
	u64 asked;		/* the newest packet of this attempt that asks for an ACK */

	/* What the next WQE to be announced must say. */
	u32 scan_position;
	u32 scan_landing;
	u64 scan_psn;
	u32 scan_ssn;
	u32 scan_rsn;
	bool scan_failed;

	u32 unasked;		/* packets sent since the last request for an ACK */
	u32 reads;		/* started and not finished */
	u32 timeouts;		/* since the last progress */
	u32 rnr_naks;		/* likewise */
	bool went_back;		/* likewise */
	u64 timeout_at;
	u64 rnr_until;
	GQueue held;		/* responses that came while their ring was stalled */
};

struct psn_arm {
	u64 psn;
	u64 reported;
	u64 signaled;		/* the end of the newest signaled request that is done */
	u8 last_nak;		/* its syndrome */
	bool armed;
	bool signaled_done;	/* since the last report */
	bool repeat_allowed;	/* a NAK was reported, which the driver answers with an arm */
};

struct mmq {
	GQueue requests;
	/* Where requests say they lie among send WQEs that are not announced yet. */
	GQueue marks;
	u32 scan_position;
	u32 scan_fsn;
	bool scan_failed;
	u32 next_fsn;		/* to run */
	u32 cqe_fsn;
	u64 cqe_at;		/* TIME_NEVER unless a CQE is held back */
};

/* A READ being answered, or kept in case the requester asks again. */
struct inbound_read {
	u64 addr;
	u32 rkey;
	u32 length;
	u32 psn;
	u32 msn;
	u32 packets;
	u32 next;		/* the index of the packet to send */
	bool served;		/* to its end, at least once */
};

struct responder {
	u32 psn;		/* expected */
	u32 msn;
	u32 counted;		/* the receive ring's tail at the last doorbell */
	bool nak_sent;		/* for @psn */

	/* The message that is arriving. */
	unsigned int kind;	/* ROCE_IS_SEND, ROCE_IS_WRITE or 0 */
	u32 offset;
	u64 addr;
	u32 rkey;
	u32 length;
	struct wqe receive;

	GQueue reads;
	/* An ACK or NAK must not overtake the READ responses before it. */
	bool reply_due;
	u8 reply_syndrome;
	u32 reply_psn;
	u64 held_until;		/* 0 unless the reply is an ACK that comes late */
	u32 fault;		/* that stops the QP once the reply has gone */
};

struct error_cqe {
	enum mana_rc_ring ring;
	u32 code;
	u32 seq;		/* a PSN; an FSN on the MMQ */
};

struct failure {
	u32 code;		/* 0 unless the device itself stopped the QP */
	struct error_cqe cqes[MANA_RC_RINGS];
	u32 cqe_count;		/* still to write */
	bool event_due;
	u64 report_at;
	/* A user QP gets one error CQE for each side. */
	bool send_reported;
	bool receive_reported;
};

struct qp_attributes {
	struct roce_path path;
	u32 mtu;
	u32 dest_qpn;
	u32 qkey;
	u32 access;
	u32 max_inbound_reads;
	u32 max_outbound_reads;
	u32 retry_count;
	u32 rnr_retry;
	u32 min_rnr_timer;
	u32 timeout;
};

struct qp {
	u64 handle;
	u32 number;
	enum qp_type type;
	enum qp_state state;
	bool kernel;
	struct adapter *adapter;
	struct pd *pd;
	struct rnic_cq *send_cq;
	struct rnic_cq *recv_cq;
	struct qp_ring ring[MANA_RC_RINGS];	/* those that its type lacks stay closed */
	u32 slot;		/* bytes in each send WQE; 0 if they vary */
	bool has_trailer;
	bool msn_in_wqe;
	bool has_mac;		/* a GSI QP that was made for one port */
	u8 mac[MAC_LEN];
	GList busy_link;	/* its data is NULL while the QP is idle */

	struct qp_attributes attr;
	struct requester req;
	struct psn_arm arm;
	struct mmq mmq;
	struct responder resp;
	struct failure failure;
};

static inline struct wq *qp_wq(struct qp *qp, enum mana_rc_ring ring)
{
	return &qp->ring[ring].wq;
}

static inline bool qp_has_ring(const struct qp *qp, enum mana_rc_ring ring)
{
	return qp->ring[ring].wq.region;
}

/* Does the QP get the arming and error rules that libmana needs? */
static inline bool qp_has_user_rules(const struct model *m, const struct qp *qp)
{
	return !qp->kernel || m->rnic->opt.libmana_rules;
}

static inline bool qp_is_datagram(const struct qp *qp)
{
	return qp->type == QP_UD || qp->type == QP_GSI;
}

static inline enum roce_transport qp_transport(const struct qp *qp)
{
	if (qp_is_datagram(qp))
		return ROCE_UD;
	return qp->type == QP_RC ? ROCE_RC : ROCE_UC;
}

extern const char *const qp_ring_names[MANA_RC_RINGS];
extern const char *const qp_state_names[QP_ERR + 1];

/*
 * Functions named *_run() do one burst of work and return when to be called
 * again, as rnic_ops.run() does. Those that return an error return one of enum
 * mana_vendor_error, or 0.
 */

/* rnic.c */
void qp_wake(struct model *m, struct qp *qp);

/* qp_create.c */
u32 qp_create_rc(struct model *m, struct command *cmd);
u32 qp_create_uc(struct model *m, struct command *cmd);
u32 qp_create_ud(struct model *m, struct command *cmd);
u32 qp_destroy(struct model *m, struct command *cmd);
struct qp *qp_get(struct model *m, u64 adapter, u64 handle);
void qp_free(struct model *m, struct qp *qp);

/* qp_state.c */
#define SET_QP_V1_SIZE	offsetof(struct mana_cmd_set_qp_req, reserved0)
u32 qp_set_state(struct model *m, struct command *cmd);
void qp_reset(struct qp *qp);

/* doorbell.c */
extern const struct wq_ops qp_ring_ops, qp_read_ring_ops;

/* wqe.c */
__printf(5, 6) u32 qp_violation(struct model *m, const struct qp *qp, u32 code, const char *rule,
				const char *fmt, ...);
u32 wqe_fetch(struct model *m, struct qp *qp, enum mana_rc_ring ring, u32 position,
	      struct wqe *wqe);
struct wqe_ref wqe_remember(const struct wqe *wqe, u32 position);
u32 wqe_fetch_again(struct model *m, struct qp *qp, enum mana_rc_ring ring,
		    const struct wqe_ref *ref, struct wqe *wqe);
u32 wqe_check_header(struct model *m, struct qp *qp, const struct wqe *wqe, u32 format, u32 ctrl);
u32 wqe_check_number(struct model *m, struct qp *qp, const char *name, u32 found, u32 expected);
u32 gather_error(enum key_fault fault);
u32 scatter_error(enum key_fault fault);

/* send_queue.c */
void send_queue_scan(struct model *m, struct qp *qp);

/* requester.c */
void requester_start(struct qp *qp, u32 psn);
u64 requester_run(struct model *m, struct qp *qp);
void requester_retire(struct qp *qp, u64 psn);

/* recovery.c */
void recovery_start_timer(struct model *m, struct qp *qp);
void recovery_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt);
u64 recovery_run(struct model *m, struct qp *qp);

/* arm.c */
void arm_doorbell(struct model *m, struct qp *qp, u8 kind, u32 value);
void arm_note_progress(struct model *m, struct qp *qp);
void arm_note_nak(struct model *m, struct qp *qp, u8 syndrome, u32 psn);

/* mmq.c */
void mmq_scan(struct model *m, struct qp *qp);
u32 mmq_fsn_for_fence(const struct qp *qp);
u32 mmq_check_marks(struct model *m, struct qp *qp);
u64 mmq_run(struct model *m, struct qp *qp);
void mmq_release_cqe(struct model *m, struct qp *qp);

/* responder.c */
void responder_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt);

/* reply.c */
void reply_acknowledge(struct model *m, struct qp *qp, u8 syndrome, u32 psn);
void reply_acknowledge_send(struct model *m, struct qp *qp, u32 psn);
void reply_release(struct model *m, struct qp *qp);
void reply_refuse(struct model *m, struct qp *qp, u32 code, u32 psn);
u32 reply_accept_read(struct model *m, struct qp *qp, const struct roce_packet *pkt);
void reply_repeat_read(struct model *m, struct qp *qp, const struct roce_packet *pkt);
u64 reply_run(struct model *m, struct qp *qp);
u32 remote_error(enum key_fault fault);

/* datagram.c */
const u8 *datagram_mac(const struct qp *qp);
u64 datagram_run(struct model *m, struct qp *qp);
void datagram_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt);

/* cqe.c */
void cqe_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt, u32 length);
void cqe_send(struct model *m, struct qp *qp, u32 position, u32 code);
void cqe_armed(struct model *m, struct qp *qp, u8 syndrome, u32 psn);
void cqe_mmq(struct model *m, struct qp *qp, u32 fsn);
void cqe_error(struct model *m, struct qp *qp, const struct error_cqe *error);

/* failure.c */
struct error_cqe failure_at_head(const struct qp *qp, enum mana_rc_ring ring, u32 code);
void qp_fail_as(struct model *m, struct qp *qp, struct error_cqe cause, enum error_report how);
void qp_fail(struct model *m, struct qp *qp, enum mana_rc_ring ring, u32 code);
void qp_stop(struct model *m, struct qp *qp);
void failure_flush_user(struct model *m, struct qp *qp);
u64 failure_run(struct model *m, struct qp *qp);

#endif
