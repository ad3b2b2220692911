/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel data path: posting, polling, notification and flushing. It uses
 * only memory and one doorbell page, and sends no firmware command. A "k" in a
 * type's name means the kernel's, as opposed to one that user space drives.
 * Posting, polling and arming never sleep; state changes may.
 *
 * Lock order: mana_kwq.lock, then mana_hwcq.lock. Never two of either, except in
 * mana_ib_sq_expedite(). "The CQ's lock" means the latter. No other is held with mana_kcq.lock.
 */
#ifndef _MANA_IB_DATAPATH_H
#define _MANA_IB_DATAPATH_H

#include <linux/hash.h>
#include <linux/hrtimer.h>
#include <linux/list.h>
#include <linux/spinlock.h>
#include <linux/timer.h>
#include <linux/workqueue.h>
#include <net/mana/rnic_cmd.h>
#include <rdma/ib_verbs.h>

#include "compat.h"
#include "queue/formats.h"
#include "queue/ring.h"
#include "queue/shadow.h"
#include "datapath/stats.h"

/* So that a full queue of the longest messages spans under 2^31 PSNs */
#define MANA_KQP_MAX_WR		32767
#define MANA_UD_MAX_SEND_SGE	2

struct mana_kqp;

/* A hash table entry that maps the ring id in a CQE to its QP. */
struct mana_hwcq_link {
	struct hlist_node node;
	u32 key;
	struct mana_kqp *qp;
};

#define MANA_HWCQ_MIN_LINKS	4
#define MANA_HWCQ_MAX_LINK_BITS	16

/**
 * enum mana_hwcq_state - whether a ring is in use. It only moves down this list.
 * @MANA_HWCQ_LIVE: in no other state is it read, or its doorbell rung
 * @MANA_HWCQ_OVERFLOWED: the adapter has overwritten unread CQEs
 * @MANA_HWCQ_DETACHED: its adapter is gone
 * @MANA_HWCQ_DESTROYED: its memory has been freed
 */
enum mana_hwcq_state {
	MANA_HWCQ_LIVE,
	MANA_HWCQ_OVERFLOWED,
	MANA_HWCQ_DETACHED,
	MANA_HWCQ_DESTROYED,
};

/**
 * struct mana_hwcq - one CQ of the adapter: a ring of a &struct mana_kcq
 * @lock: protects the fields from @ring to @urgent, and the poller's side of
 *	each work queue that completes here
 * @ring: the adapter's CQEs
 * @links: hash table of the attached QPs
 * @link_mask: its size, a power of two, less one
 * @nr_links: entries in it
 * @ready: work queues that have completions to report without any new CQE:
 *	flushes, or sends for which the last poll had no room
 * @state: unless LIVE, polls only flush
 * @used: a QP has been attached; any earlier event was meant for the id's
 *	last owner
 * @mark: in a CQ of several rings, where the present round of a poll stops reading
 * @deferred: the consumer has armed, but the adapter has not been told; see defer.h
 * @deferred_at: the head of @ring at that arm
 * @recent_arms: the consumer's, since it last left the ring alone for two jiffies
 * @last_arm: the time of the last of those
 * @urgent: the QPs whose sends are urgent, and some whose sends no longer are
 * @deferrable: only send queues that allow deferral complete here; constant once @used
 * @backstop: pending while @deferred
 * @kcq: the CQ that it belongs to
 * @next: the next ring of that CQ; none is freed before the CQ
 * @requests: the sum of the depths of its work queues; see mana_ib_kcq_find_room()
 * @extra: how many other CQEs they can have waiting
 * @first_links: @links, until they outgrow it
 */
struct mana_hwcq {
	spinlock_t lock;	/* see above */
	struct mana_cq_ring ring;
	struct hlist_head *links;
	u32 link_mask;
	u32 nr_links;
	struct list_head ready;
	enum mana_hwcq_state state;
	bool used;
	u32 mark;
	bool deferred;
	u32 deferred_at;
	u8 recent_arms;
	unsigned long last_arm;
	struct list_head urgent;

	bool deferrable;
	struct timer_list backstop;
	struct mana_kcq *kcq;
	struct mana_hwcq *next;
	u32 requests;
	u32 extra;
	struct hlist_head first_links[MANA_HWCQ_MIN_LINKS];
};

/**
 * struct mana_kcq - a completion queue polled by the kernel
 * @first: its first ring, and normally the only one
 * @last: its newest ring
 * @turn: the ring that the next poll starts with
 * @armed: the consumer wants one call of its handler
 * @calls: calls of the handler that are due, including the running one
 * @report_overflow: @work still has to raise IB_EVENT_CQ_ERR
 * @ibcq: holds the consumer's handlers
 * @stats: the device's counters
 * @workqueue: runs @work
 * @work: calls the consumer's handlers when no interrupt will, as for a
 *	flush
 * @lock: protects the fields below
 * @deferring_qp: a QP that receives here, and defers its sends on another CQ; read under RCU
 * @period: the moderation that the consumer has set, in microseconds, or 0; needs no lock
 * @busy_events: with moderation, how many interrupts in a row have found the CPU busy
 * @backoff: how many more of those it takes to start a period, since earlier ones have missed
 * @silenced: the handler is not to be called again, so @timer must not start
 * @timer: ends a period of moderation
 */
struct mana_kcq {
	struct mana_hwcq *first;
	struct mana_hwcq *last;
	struct mana_hwcq *turn;
	int armed;
	atomic_t calls;
	int report_overflow;
	struct ib_cq *ibcq;
	struct mana_stats *stats;
	struct workqueue_struct *workqueue;
	struct work_struct work;

	spinlock_t lock;	/* see above */
	struct mana_kqp __rcu *deferring_qp;
	u32 period;
	u32 busy_events;
	u32 backoff;
	bool silenced;
	struct hrtimer timer;
};

/* What ib_post_send() or ib_post_recv() does with a request; see post_mode.h. */
enum mana_post_mode {
	MANA_POST_REFUSE,	/* returns -EINVAL */
	MANA_POST_NORMAL,	/* writes a WQE, and rings the doorbell */
	MANA_POST_HELD,		/* writes a WQE, but no doorbell yet */
	MANA_POST_SYNC,		/* as NORMAL, after DMA syncs; see sync.h */
	MANA_POST_SHADOW,	/* writes only a shadow entry, to be flushed */
};

/**
 * enum mana_kwq_state - how far a work queue has got with failing
 * @MANA_KWQ_RUNNING: CQEs complete its requests
 * @MANA_KWQ_SKIP_ONE: a restarted GSI QP: fail the entry at halt_at, then run on
 * @MANA_KWQ_HALTED: no entry from halt_at on can succeed; DMA may still run
 * @MANA_KWQ_STOPPED: DMA has ended; the CQ has to be polled up to flush_at
 * @MANA_KWQ_FLUSHING: CQEs are ignored, and every entry is flushed
 *
 * The code compares states, so their order matters. A reset of the QP leads
 * from any state to RUNNING::
 *
 *		 error CQE, or        the adapter         CQ polled
 *		 doorbells stop       has stopped         to flush_at
 *	RUNNING -------------> HALTED ----------> STOPPED ----------> FLUSHING
 *	   ^                    |  ^
 *	   | failed entry  GSI  |  | doorbells
 *	   | polled     restart v  | stop
 *	   +----------------- SKIP_ONE
 *
 * A GSI restart with no send to fail goes straight back to RUNNING.
 */
enum mana_kwq_state {
	MANA_KWQ_RUNNING,
	MANA_KWQ_SKIP_ONE,
	MANA_KWQ_HALTED,
	MANA_KWQ_STOPPED,
	MANA_KWQ_FLUSHING,
};

/**
 * struct mana_kwq - a verbs send or receive queue
 * @cq: where it completes
 * @qp: its owner
 * @shadow: its outstanding work requests, in posting order
 * @state: how far it has got with failing
 * @vendor_err: if not 0, the error with which the entry at @halt_at completes; but
 *	MANA_ERR_SW_CLOSED is for whichever entry fails first
 * @halt_at: unless RUNNING, the first entry that cannot succeed
 * @flush_at: from STOPPED on, and while on @ready: the CQ index that the flush waits for
 * @ready: in &mana_hwcq.ready
 * @lock: protects @mode, @ring and the poster's side of @shadow; see post_mode.h
 * @mode: what a post does
 * @serialized: the consumer serialises its posts, and they do not take @lock
 * @posters: with lock debugging, how many are posting without it
 * @max_sge: the most SGEs that a WQE has room for
 * @ring: the requests, or the receives
 * @scatter: if DMA needs syncs, the SGEs of each READ or receive, by shadow index
 * @scatter_sges: the places for each in @scatter; those that it does not use are zeroed
 *
 * The fields from @state to @ready are under the CQ's lock.
 */
struct mana_kwq {
	struct mana_hwcq *cq;
	struct mana_kqp *qp;
	struct mana_shadow shadow;

	enum mana_kwq_state state;
	u32 vendor_err;
	u32 halt_at;
	u32 flush_at;
	struct list_head ready;

	spinlock_t lock ____cacheline_aligned_in_smp;	/* see above */
	enum mana_post_mode mode;
	bool serialized;
	atomic_t posters;
	u32 max_sge;
	struct mana_ring ring;
	struct ib_sge *scatter;
	u32 scatter_sges;
};

/* Why a QP has to move to the error state, and so which event it raises. */
enum mana_fault {
	MANA_FAULT_REPORTED,	/* no event: a work completion reports the error */
	MANA_FAULT_FATAL,
	MANA_FAULT_ACCESS,
	MANA_FAULT_REQUEST,
	MANA_FAULT_CLOSE,	/* its device or its address is going; the event is FATAL's */
};

/**
 * struct mana_cause - why a QP has failed, for the log
 * @queue: the queue at fault, or NULL if the cause is not known
 * @name: of the error
 * @code: the adapter's, or 0 if software found the error
 */
struct mana_cause {
	const char *queue;
	const char *name;
	u32 code;
};

/*
 * Called under a CQ's lock when the QP has to fail. The verbs layer must then,
 * in a context that can sleep, stop the adapter and call mana_ib_kqp_stop().
 */
typedef void mana_fault_fn(struct mana_kqp *qp, enum mana_fault fault, struct mana_cause cause);

/* When a buffer is synced. It is the adapter that reads or writes. */
enum mana_sync {
	MANA_SYNC_BEFORE_READ,
	MANA_SYNC_BEFORE_WRITE,
	MANA_SYNC_AFTER_WRITE,
};

/* Syncs a range of bus addresses; see sync.h. Called under a posting lock or a CQ's. */
typedef void mana_sync_fn(struct mana_kqp *qp, u64 addr, u32 length, enum mana_sync when);

/**
 * struct mana_key_use - one place in a QP's hash table of the lkeys that its requests use
 * @mr: the key without its low byte, which is only a tag; or MANA_SEVERAL_MRS
 * @index: of the last request that used it
 */
struct mana_key_use {
	u32 mr;
	u32 index;
};

#define MANA_SEVERAL_MRS	U32_MAX

/* For how long may the completion of a SEND or a WRITE wait? See defer.h. */
enum mana_defer {
	MANA_DEFER_NEVER,
	MANA_DEFER_UNTIL_RECV,		/* until the QP's next receive */
	MANA_DEFER_WHILE_ROOM,		/* until the send queue is half full */
};

/**
 * struct mana_unflushed - the sends of a failed QP that succeed instead of being flushed
 * @ops: bits of &enum mana_shadow_op
 * @max_length: of the message, in bytes; U32_MAX unless the QP is RC
 */
struct mana_unflushed {
	u32 ops;
	u32 max_length;
};

/* A queue pair posted to by the kernel. */
struct mana_kqp {
	/* Constant */
	struct ib_qp *ibqp;
	void __iomem *db;
	mana_fault_fn *fault;
	mana_sync_fn *sync;	/* RC: NULL if DMA needs no syncs */
	const u32 *port_mtu;	/* UD: bytes; follows the netdev's MTU */
	enum ib_qp_type type;
	u32 dma_lkey;
	u32 slot_size;		/* RC: bytes of each request */
	u32 slot_sges;
	u32 max_read_sge;
	u32 reg_ctrl;		/* RC: header word of a REG_MR */
	u32 send_flags;		/* added to every request's */
	struct mana_unflushed unflushed;
	enum mana_defer defer;

	struct mana_kwq sq;

	/* Under sq.lock */
	struct mana_ring mm_ring;
	struct mana_ring read_ring;
	u32 psn;		/* the next packet sequence number */
	u32 ssn;		/* the next request's number */
	u32 rsn;		/* the next READ's number */
	u32 fsn;		/* next MMQ entry; the poller reads it too */
	u32 ctrl;		/* RC: the constant part of a header word */
	u32 mtu;
	u32 mtu_shift;
	u32 qkey;
	u32 unwatched;		/* RC: packets since a long message was last made a waiter */
	u32 waiter_psn;		/* RC: psn after the last signaled SEND or WRITE; see defer.h */
	u32 passed;		/* RC: the last doorbell of mana_ib_kqp_pass_sends() */
	struct mana_key_use *key_uses;	/* RC: as many as the shadow queue has entries */
	bool local_fence;	/* the next request must wait for the MMQ */

	/* RC: see arm.h */
	u32 arm_token ____cacheline_aligned_in_smp;
	u32 armed_psn;		/* the last to be armed */

	/* Under sq.cq->lock; a poster that arms also reads the first two */
	u32 acked;		/* the last acknowledged PSN */
	bool arm_first;		/* RC: never arm past a waiter; see mana_sq_arm_waiter() */
	bool mm_failed;		/* RC: the MMQ has stopped at an entry */
	u32 acked_offset;	/* UD: ring offset of the first unsent WQE */
	u32 mm_retired;		/* FSN of the last MMQ entry to be retired */
	u32 mm_ahead;		/* how many later MMQ entries are known to have run */
	u32 recvs_before;	/* the tail of rq when a flush of sq was last asked for */
	u32 urgent_end;		/* sq is urgent until its head gets here; see defer.h */
	struct list_head urgent;	/* in mana_hwcq.urgent */
	unsigned long last_ack;	/* when an ACK CQE was last polled, if sends may be deferred */

	struct mana_kwq rq;

	/* Each CQ gets two links: for the id of the send rings, and that of the receive rings. */
	struct mana_hwcq_link send_links[2];
	struct mana_hwcq_link recv_links[2];
};

/**
 * struct mana_kqp_attr - what the data path needs to know of a new QP
 * @ibqp: named in its work completions
 * @type: IB_QPT_RC, IB_QPT_UD or IB_QPT_GSI
 * @cap: checked against the limits by the caller
 * @max_send_sge: the adapter's limit for a SEND or WRITE
 * @max_read_sge: and for a READ
 * @signal_all: IB_SIGNAL_ALL_WR
 * @serialized: see mana_ib_serialize_posts(); not for GSI
 * @unflushed: see &struct mana_unflushed
 * @defer: MANA_DEFER_NEVER unless @send_cq is deferrable
 * @features: MANA_FEATURE_* bits
 * @dma_lkey: the PD's key for bus addresses
 * @port_mtu: UD: the largest IB MTU within the netdev's, in bytes
 * @db: the doorbell page
 * @send_cq: where sends complete
 * @recv_cq: where receives complete
 * @fault: see &mana_fault_fn
 * @sync: see &mana_sync_fn; NULL if DMA needs no syncs
 * @rings: by &enum mana_rc_ring or &enum mana_ud_ring
 */
struct mana_kqp_attr {
	struct ib_qp *ibqp;
	enum ib_qp_type type;
	struct ib_qp_cap cap;
	u32 max_send_sge;
	u32 max_read_sge;
	bool signal_all;
	bool serialized;
	struct mana_unflushed unflushed;
	enum mana_defer defer;
	u64 features;
	u32 dma_lkey;
	const u32 *port_mtu;
	void __iomem *db;
	struct mana_hwcq *send_cq;
	struct mana_hwcq *recv_cq;
	mana_fault_fn *fault;
	mana_sync_fn *sync;
	struct mana_ring rings[MANA_RC_RINGS];
};

/* An address handle, as a UD send needs it. */
struct mana_kah {
	struct ib_ah ibah;
	struct mana_av *av;
	dma_addr_t av_dma;
	bool gsi_sent;	/* see mana_ib_gsi_admit() */
};

/**
 * struct mana_fast_mr - an MR, as REG_MR needs it
 * @ibmr: its iova, length and page size are read when REG_MR is posted
 * @pages: coherent memory for @max_pages addresses and the descriptor
 * @pages_dma: the adapter's address for it
 * @max_pages: 0 for MRs of other kinds
 * @nr_pages: mapped at present
 *
 * The adapter reads @pages when it runs the REG_MR, so an MR can have only one
 * of them outstanding.
 */
struct mana_fast_mr {
	struct ib_mr ibmr;
	__le64 *pages;
	dma_addr_t pages_dma;
	u32 max_pages;
	u32 nr_pages;
};

/* What a work queue is doing, and how many of its @depth entries are taken. */
struct mana_kwq_info {
	const char *state;
	u32 cq_id;
	u32 used;
	u32 depth;
};

struct mana_kqp_info {
	struct mana_kwq_info sq;
	struct mana_kwq_info rq;
	u32 posted_psn;		/* of the last packet posted */
	u32 acked_psn;
	u32 armed_psn;
	u32 mm_pending;		/* MMQ entries not known to have run */
};

struct mana_hwcq_info {
	const char *state;
	u32 entries;
	u32 unread;
	u32 queues_ready;	/* on mana_hwcq.ready */
};

/* Without the ring's lock, only a result of false is sure to last. */
static inline bool mana_hwcq_live(const struct mana_hwcq *cq)
{
	return READ_ONCE(cq->state) == MANA_HWCQ_LIVE;
}

static inline struct mana_hwcq *mana_hwcq_next(const struct mana_hwcq *cq)
{
	/* Pairs with the release in mana_ib_kcq_append(). */
	return smp_load_acquire(&cq->next);
}

static inline u64 mana_sge_bytes(const struct ib_sge *sge, u32 count)
{
	u64 bytes = 0;

	while (count--)
		bytes += sge++->length;
	return bytes;
}

/* qp_setup.c */
void mana_ib_kqp_ring_sizes(const struct mana_kqp_attr *attr, u32 *sizes);
int mana_ib_kqp_init(struct mana_kqp *qp, const struct mana_kqp_attr *attr);
void mana_ib_kqp_cleanup(struct mana_kqp *qp);
void mana_ib_kqp_open_recv(struct mana_kqp *qp);
void mana_ib_kqp_open_send(struct mana_kqp *qp, u32 psn, u32 mtu, bool endless_rnr);
void mana_ib_kqp_hold_sends(struct mana_kqp *qp);
bool mana_ib_kqp_pass_sends(struct mana_kqp *qp, bool for_good);
void mana_ib_kqp_set_qkey(struct mana_kqp *qp, u32 qkey);
void mana_ib_kqp_detach(struct mana_kqp *qp);
void mana_ib_kqp_attach(struct mana_kqp *qp);

/* post_rc.c, post_ud.c, post_recv.c */
int mana_ib_kqp_post_rc(struct mana_kqp *qp, const struct ib_send_wr *wr,
			const struct ib_send_wr **bad_wr);
int mana_ib_kqp_post_ud(struct mana_kqp *qp, const struct ib_send_wr *wr,
			const struct ib_send_wr **bad_wr);
int mana_ib_kqp_post_recv(struct mana_kqp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr);

/* reg_mr.c */
int mana_ib_fast_mr_map(struct mana_fast_mr *mr, struct scatterlist *sg, int nents,
			unsigned int *sg_offset);
int mana_ib_fast_mr_describe(struct mana_fast_mr *mr, int access);

/* poll_send.c */
void mana_ib_kqp_catch_up(struct mana_kqp *qp);

/* flush.c */
void mana_ib_kqp_halt(struct mana_kqp *qp);
void mana_ib_kqp_report_close(struct mana_kqp *qp);
void mana_ib_kqp_stop(struct mana_kqp *qp);

/* gsi_restart.c */
bool mana_ib_kqp_hold(struct mana_kqp *qp);
u32 mana_ib_kqp_rewind(struct mana_kqp *qp);
void mana_ib_kqp_resume(struct mana_kqp *qp);

/* cq_setup.c */
u32 mana_ib_kcq_entries(u32 cqe);
void mana_ib_hwcq_init(struct mana_hwcq *cq, struct mana_kcq *kcq, const struct mana_ring *mem,
		       void __iomem *db);
void mana_ib_hwcq_detach(struct mana_hwcq *cq);
void mana_ib_hwcq_cleanup(struct mana_hwcq *cq);

/* poll.c */
int mana_ib_hwcq_poll(struct mana_hwcq *cq, int budget, struct ib_wc *wc);
void mana_ib_hwcq_mark(struct mana_hwcq *cq);
int mana_ib_hwcq_poll_to_mark(struct mana_hwcq *cq, int budget, struct ib_wc *wc, bool *more);

/* cq.c */
void mana_ib_kcq_init(struct mana_kcq *kcq, struct mana_hwcq *first, struct ib_cq *ibcq,
		      struct workqueue_struct *workqueue, struct mana_stats *stats);
void mana_ib_kcq_append(struct mana_kcq *kcq, struct mana_hwcq *cq);
struct mana_hwcq *mana_ib_kcq_find_room(struct mana_kcq *kcq, u32 depth, u32 extra,
					bool deferrable);
int mana_ib_kcq_poll_rings(struct mana_kcq *kcq, int budget, struct ib_wc *wc);
int mana_ib_kcq_arm(struct mana_kcq *kcq, enum ib_cq_notify_flags flags);
void mana_ib_kcq_silence(struct mana_kcq *kcq);
enum hrtimer_restart mana_ib_kcq_timer(struct hrtimer *timer);
void mana_ib_hwcq_event(struct mana_hwcq *cq);
bool mana_ib_hwcq_recover_event(struct mana_hwcq *cq);

static inline int mana_kcq_poll(struct mana_kcq *kcq, int budget, struct ib_wc *wc)
{
	struct mana_hwcq *first = kcq->first;

	if (unlikely(mana_hwcq_next(first)))
		return mana_ib_kcq_poll_rings(kcq, budget, wc);
	return mana_ib_hwcq_poll(first, budget, wc);
}

/* moderation.c */
void mana_ib_kcq_sample_load(struct mana_kcq *kcq);
bool mana_ib_kcq_start_period(struct mana_kcq *kcq);
void mana_ib_kcq_end_period(struct mana_kcq *kcq);

/* The period with adaptive-moderation: the time that a CPU needs for several small I/Os */
#define MANA_ADAPTIVE_US	100

/* In microseconds, or 0 for no moderation. The operator's switch counts for existing CQs too. */
static inline u32 mana_kcq_period(const struct mana_kcq *kcq)
{
	/* The core writes that bit-field with no lock, and either value will do. */
	bool adaptive = data_race(!!kcq->ibcq->device->use_cq_dim);

	return READ_ONCE(kcq->period) ?: adaptive * MANA_ADAPTIVE_US;
}

/* query.c */
void mana_ib_kqp_query(const struct mana_kqp *qp, struct mana_kqp_info *info);
void mana_ib_hwcq_query(struct mana_hwcq *cq, struct mana_hwcq_info *info);
struct mana_cause mana_ib_kqp_find_cause(const struct mana_kqp *qp);

/* wc_status.c */
struct mana_cause mana_ib_cqe_cause(const struct mana_kqp *qp, const struct mana_cqe *cqe);
u32 mana_ib_cqe_error(const struct mana_cqe *cqe);
enum ib_wc_status mana_ib_error_status(u32 vendor_err);
const char *mana_ib_error_name(u32 vendor_err);

#endif /* _MANA_IB_DATAPATH_H */
