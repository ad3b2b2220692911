/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A kernel consumer that checks what storage consumers assume of an RDMA
 * device. It uses only verbs, on QPs that connect to each other on one port, or in
 * peer.c to another machine.
 *
 * A case runs in a thread of its own, which ends at the first failed check.
 * So helpers return no errors, and all that they create is released for the
 * case, newest first.
 */
#ifndef CT_CONSUMER_H
#define CT_CONSUMER_H

#include <linux/delay.h>
#include <linux/kfifo.h>
#include <linux/sizes.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "loopback.h"

#ifndef kzalloc_obj
#define kzalloc_obj(obj)	kzalloc(sizeof(obj), GFP_KERNEL)
#define kmalloc_obj(obj, gfp)	kmalloc(sizeof(obj), gfp)
#endif

#define CT_TIMEOUT	(10 * HZ)
#define CT_PORT		LOOPBACK_PORT
#define CT_QKEY		LOOPBACK_QKEY
#define CT_BUF_SIZE	SZ_128K
#define CT_BLANK	0xee
#define CT_DEPTH	16
#define CT_SIGNAL	IB_SEND_SIGNALED
#define CT_ACCESS	LOOPBACK_ACCESS

/* How well a device names the cause of a failure. Success never stands in for one. */
enum ct_precision {
	CT_EXACT,	/* the right status */
	CT_VAGUE,	/* the right status, or a flush */
	CT_ANY,		/* any error: nothing is known of the device */
};

struct ct_buf {
	struct ct *t;
	u8 *cpu;
	u64 dma;
	u32 size;
};

struct ct_wr {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
		struct ib_ud_wr ud;
	};
	struct ib_sge sge;
};

/**
 * struct ct - one run of one case
 * @dev: the device under test
 * @precision: what it must report of a failure
 * @argument: what the script gave the case, if anything
 * @removing: completed when the core asks its clients to release @dev
 * @task: the case's thread
 * @ended: completed as it exits
 * @failed: set by the first failure, which alone writes @why
 * @why: for the result line
 * @cause: one word for the script to branch on, if the failure has one; written with @why
 * @actions: what to release
 * @pd: for everything
 * @src: random bytes
 * @dst: starts as %CT_BLANK
 * @a: the QP that requests, after ct_connect()
 * @b: its peer
 * @wrs: where requests are built
 * @next_wr: counts them
 */
struct ct {
	struct ib_device *dev;
	enum ct_precision precision;
	char argument[80];
	struct completion removing;
	struct task_struct *task;
	struct completion ended;
	atomic_t failed;
	char why[200];
	const char *cause;
	struct list_head actions;
	struct ib_pd *pd;
	struct ct_buf *src;
	struct ct_buf *dst;
	struct ct_qp *a;
	struct ct_qp *b;
	struct ct_wr *wrs;
	u32 next_wr;
};

/**
 * struct ct_case - a test
 * @name: says the behaviour
 * @run: the body
 * @needs: of the driving script: "nothing"; "cpus", two or more; "faults" in the
 *	adapter; "removal" of the device; or "ruin", after which the adapter is of
 *	no more use
 */
struct ct_case {
	const char *name;
	void (*run)(struct ct *t);
	const char *needs;
};

#define CT_CASE_WITH(fn, what)	{ #fn, fn, what }
#define CT_CASE(fn)		{ #fn, fn, "nothing" }

/* What the module can run. Each module that is built from these files defines the first. */
extern const struct ct_case *const ct_subjects[];
extern const struct ct_case ct_probes[];

/* main.c */
__printf(2, 3) void ct_ask(struct ct *t, const char *fmt, ...);
__printf(2, 3) void ct_note(struct ct *t, const char *fmt, ...);

/* runner.c */
extern char *ct_consumer;	/* the module that the driver is told owns each PD */

void ct_run(struct ct *t, const struct ct_case *test);
__printf(4, 5) void ct_check_cause(struct ct *t, const char *cause, bool ok, const char *fmt, ...);
void __ct_equal(struct ct *t, s64 got, s64 want, const char *what, int line);
void *__ct_valid(struct ct *t, void *ptr, const char *what);
void *ct_alloc(struct ct *t, size_t size);
void ct_defer(struct ct *t, void (*release)(void *object), void *object);
void ct_release(struct ct *t, void *object);
void *ct_spawn(struct ct *t, bool (*step)(void *arg), void *arg);

#define ct_check(t, ...)	ct_check_cause(t, NULL, __VA_ARGS__)
#define ct_equal(t, got, want)	__ct_equal(t, got, want, #got, __LINE__)
#define ct_valid(t, call)	__ct_valid(t, call, #call)

/* Long enough for a device to do what it should not. */
static inline void ct_settle(void)
{
	fsleep(15 * USEC_PER_MSEC);
}

/* memory.c */
struct ct_buf *ct_buf(struct ct *t, u32 size);
void ct_blank(struct ct_buf *buf);
void ct_randomize(struct ct_buf *buf);
void ct_same(struct ct_buf *buf, u32 at, struct ct_buf *from, u32 from_at, u32 length);
void ct_untouched(struct ct_buf *buf, u32 at, u32 length);
void ct_arrived(struct ct *t, u32 at, u32 length);
struct ib_sge ct_sge(struct ct_buf *buf, u32 at, u32 length);
void ct_set_sg(struct scatterlist *sg, struct ct_buf *buf, u32 at, u32 length);
struct ib_mr *ct_mr(struct ct *t, u32 pages);
void ct_map(struct ib_mr *mr, struct ct_buf *buf, u32 at, u32 length);
struct ib_mr *ct_mapped_mr(struct ct_buf *buf, u32 at, u32 length);
u32 ct_next_key(struct ib_mr *mr);
void ct_register(struct ct_qp *qp, struct ib_mr *mr, int access);
u32 ct_window_size(struct ct_buf *buf);
struct ib_mr *ct_window(struct ct_qp *qp, struct ct_buf *buf);
void ct_write_is_denied(struct ct *t, u64 addr, u32 key);

/* cq.c */
enum ct_cq_kind {
	CT_CQ_RAW,	/* ib_create_cq(); the others are ib_alloc_cq() */
	CT_CQ_DIRECT,
	CT_CQ_SOFTIRQ,
	CT_CQ_WORKQUEUE,
};

/**
 * struct ct_cq - a CQ, which cases read in the same way whoever polls it
 * @t: the case
 * @cq: the core's
 * @kind: who polls
 * @never_arm: wait by polling
 * @hook: called from the handler of a raw CQ with no completion, or else for
 *	each completion
 * @context: for @hook
 * @arms: how often a raw CQ was armed
 * @events: how often its handler has run
 * @wait: woken for an event, or for news in @done
 * @wc: the last completion handed to the case
 * @tags: turn the ids of requests into what the core's poller wants
 * @next_tag: counts them
 * @done: what that poller has found
 */
struct ct_cq {
	struct ct *t;
	struct ib_cq *cq;
	enum ct_cq_kind kind;
	bool never_arm;
	void (*hook)(struct ct_cq *cq, const struct ib_wc *wc);
	void *context;
	atomic_t arms;
	atomic_t events;
	wait_queue_head_t wait;
	struct ib_wc wc;
	struct ct_tag *tags;
	atomic_t next_tag;
	DECLARE_KFIFO_PTR(done, struct ib_wc);
};

struct ct_cq *ct_cq(struct ct *t, enum ct_cq_kind kind, u32 entries);
u64 ct_cookie(struct ct_cq *cq, u64 id);
int ct_arm(struct ct_cq *cq, enum ib_cq_notify_flags flags);
void ct_await_events(struct ct_cq *cq, int count);
const struct ib_wc *ct_poll(struct ct_cq *cq);
const struct ib_wc *ct_next(struct ct_cq *cq);
void ct_quiet(struct ct_cq *cq);
const struct ib_wc *ct_expect(struct ct_qp *qp, u64 id, enum ib_wc_opcode opcode,
			      enum ib_wc_status status);
const struct ib_wc *ct_done(struct ct_qp *qp, u64 id, enum ib_wc_opcode opcode);
const struct ib_wc *ct_received(struct ct_qp *qp, u64 id, u32 length);
void ct_flushed(struct ct_qp *qp, enum ib_wc_opcode side, u64 first, u32 count);

/* qp.c */

/* Zero asks for the default. */
struct ct_opts {
	bool datagram;
	u32 send_wr;
	u32 recv_wr;
	u32 send_sge;
	u32 recv_sge;
	bool signal_all;
	bool many_senders;	/* sends are posted from several contexts at once */
	enum ct_cq_kind cq_kind;
	struct ct_cq *cq;	/* for both queues, instead of one each */
	u32 psn;
	enum ib_mtu mtu;
	bool ipv6;
	bool no_rnr_retry;
	bool impatient;		/* gives up on a silent peer soon */
	struct rdma_cm_id *id;	/* which is to move the QP through its states */
	bool deaf;		/* has no event handler */
	void (*on_event)(struct ct_qp *qp);
};

struct ct_qp {
	struct ct *t;
	struct ib_qp *qp;
	struct ct_opts opts;
	struct ib_qp_cap cap;
	struct ct_cq *scq;
	struct ct_cq *rcq;
	bool take_turns;	/* those senders must, under send_lock */
	spinlock_t send_lock;	/* see take_turns */
	unsigned long events;	/* a bit for each &enum ib_event_type seen */
	bool destroyed;
};

/* Promise the driver that posts to a QP never overlap. */
extern bool ct_thread_domain;

struct ct_qp *ct_qp(struct ct *t, const struct ct_opts *opts);
void ct_address(struct ct *t, bool ipv6, struct rdma_ah_attr *ah);
int ct_move_attr(struct ct_qp *qp, enum ib_qp_state state, struct ct_qp *peer,
		 struct ib_qp_attr *attr);
void ct_move(struct ct_qp *qp, enum ib_qp_state state, struct ct_qp *peer);
enum ib_qp_state ct_query(struct ct_qp *qp);
void ct_start(struct ct_qp *qp, struct ct_qp *peer);
void ct_connect_with(struct ct *t, const struct ct_opts *opts);
void ct_reconnect(struct ct *t);

#define ct_connect(t, ...)	ct_connect_with(t, &(struct ct_opts){ __VA_ARGS__ })

/* request.c: local data comes from src, or goes to dst, at the offset @at. */
#define CT_WRS	256

struct ct_wr *ct_send(struct ct *t, u64 id, int flags, u32 at, u32 length);
struct ct_wr *ct_send_inv(struct ct *t, u64 id, int flags, u32 key);
struct ct_wr *ct_write(struct ct *t, u64 id, int flags, u32 at, u32 length, struct ib_mr *to);
struct ct_wr *ct_read(struct ct *t, u64 id, int flags, u32 at, u32 length, struct ib_mr *from);
struct ct_wr *ct_reg(struct ct *t, u64 id, int flags, struct ib_mr *mr);
struct ct_wr *ct_inv(struct ct *t, u64 id, int flags, u32 key);
struct ct_wr *ct_through(struct ct_wr *wr, struct ib_mr *mr);
struct ct_wr *ct_with_imm(struct ct_wr *wr, u32 imm);
int ct_post_send(struct ct_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int ct_try_post(struct ct_qp *qp, struct ct_wr **wrs, u32 count, u32 *taken);
void ct_post_all(struct ct_qp *qp, struct ct_wr **wrs);
void ct_refused(struct ct_qp *qp, struct ct_wr *wr, int err);
int ct_try_recv(struct ct_qp *qp, u64 id, struct ib_sge *sges, u32 count);
void ct_recv(struct ct_qp *qp, u64 id, u32 at, u32 length);
void ct_recvs(struct ct_qp *qp, u64 first, u32 count, u32 length);
void ct_ping(struct ct_qp *from, struct ct_qp *to);

/* Posts its arguments as one chain. */
#define ct_post(qp, ...)	ct_post_all(qp, (struct ct_wr *[]){ __VA_ARGS__, NULL })

#endif
