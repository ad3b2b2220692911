// SPDX-License-Identifier: GPL-2.0
/*
 * Seeded random verbs from several threads. Each thread owns a connection, which
 * it starts, loads with random chains, ends in a random way, and resets. All
 * connections share three CQs that the core polls. Every completion is checked
 * against a record of what was posted.
 *
 * The threads are not the case's own, so a failed check returns to them.
 */

#include <linux/module.h>
#include <linux/prandom.h>

#include "tests.h"

#define LINKS		4
#define LIVES		3	/* of each connection */
#define SLOTS		16	/* the deepest queue */
#define CHAIN		6
#define SGES		3
#define LONGEST		2048
#define BAD_KEY		0x00dead00

/* A link's buffer has a place for each receive, and one for each WRITE or READ. */
#define RECV_AT(seq)	((seq) % SLOTS * LONGEST)
#define RDMA_AT(seq)	(SLOTS * LONGEST + RECV_AT(seq))

static unsigned int seed = 1;
module_param(seed, uint, 0644);
MODULE_PARM_DESC(seed, "For the random cases");

/* The record of one request. Its data comes from offset @from of the case's src. */
struct record {
	struct ib_cqe cqe;
	struct link *link;
	u32 seq;
	u32 from;
	u32 length;
	enum ib_wr_opcode opcode;
	bool signaled;
};

/**
 * struct link - a connection from @a to @b
 * @t: the case
 * @a: requests
 * @b: responds
 * @buf: where data lands
 * @source: the case's src, for READs
 * @sink: @buf, for WRITEs
 * @keyed: registered and invalidated around some requests
 * @random: the thread's generator
 * @faulty: the script may break either QP at any time
 * @lives: how often the connection has been ended
 * @wait: woken by every completion
 * @lock: protects @now and the records
 * @now: the state of this life
 * @sends: indexed by sequence number
 * @recvs: likewise
 * @messages: copies of those @sends that use up a receive
 * @chain: being built
 * @sges: for @chain
 */
struct link {
	struct ct *t;
	struct ct_qp *a, *b;
	struct ct_buf *buf;
	struct ib_mr *source, *sink, *keyed;
	struct rnd_state random;
	bool faulty;
	u32 lives;
	wait_queue_head_t wait;
	spinlock_t lock;	/* see above */
	struct {
		u32 posted, retired, recvs_posted, recvs_done;
		u32 messages_posted, messages_acked, messages_received;
		bool keyed_busy, may_fail, closing, send_failed, recv_failed;
	} now;
	struct record sends[SLOTS], recvs[SLOTS], messages[4 * SLOTS];
	struct ct_wr chain[CHAIN + 2];
	struct ib_sge sges[CHAIN + 2][SGES];
};

#define check(l, ok, fmt, ...) \
	ct_check((l)->t, ok, "seed %u: " fmt, seed, ##__VA_ARGS__)

static u32 pick(struct link *l, u32 count)
{
	return prandom_u32_state(&l->random) % count;
}

static bool is_message(enum ib_wr_opcode opcode)
{
	return opcode == IB_WR_SEND || opcode == IB_WR_SEND_WITH_IMM ||
	       opcode == IB_WR_RDMA_WRITE_WITH_IMM;
}

static bool is_rdma(enum ib_wr_opcode opcode)
{
	return opcode == IB_WR_RDMA_WRITE || opcode == IB_WR_RDMA_WRITE_WITH_IMM ||
	       opcode == IB_WR_RDMA_READ;
}

static void check_status(struct link *l, const struct ib_wc *wc, bool *failed)
{
	check(l, wc->status || !*failed, "a success after an error");
	check(l, !wc->status || l->now.may_fail, "%s, vendor %#x", ib_wc_status_msg(wc->status),
	      wc->vendor_err);
	*failed |= wc->status;
}

static void send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct record *done = container_of(wc->wr_cqe, struct record, cqe);
	struct link *l = done->link;

	guard(spinlock_irqsave)(&l->lock);
	if (done->seq - l->now.retired >= l->now.posted - l->now.retired) {
		check(l, false, "request %u completed twice", done->seq);
		return;
	}
	check(l, wc->qp == l->a->qp, "request %u names the wrong QP", done->seq);
	check(l, wc->status || done->signaled, "unsignaled request %u completed", done->seq);
	check_status(l, wc, &l->now.send_failed);

	/* A completion also stands for the unsignaled requests before it. */
	do {
		struct record *r = &l->sends[l->now.retired % SLOTS];

		check(l, r == done || !r->signaled, "request %u never completed", r->seq);
		if (!wc->status && is_rdma(r->opcode))
			ct_same(l->buf, RDMA_AT(r->seq), l->t->src, r->from, r->length);
		l->now.messages_acked += !wc->status && is_message(r->opcode);
		if (r->opcode == IB_WR_LOCAL_INV)
			l->now.keyed_busy = false;
	} while (l->now.retired++ != done->seq);
	wake_up(&l->wait);
}

static u32 split(struct ib_sge *sges, u32 count, struct ib_sge whole)
{
	count = min(count, whole.length);
	for (u32 i = 0; i < count; i++) {
		sges[i] = whole;
		sges[i].length = whole.length / (count - i);
		whole.addr += sges[i].length;
		whole.length -= sges[i].length;
	}
	return count;
}

static void recv_done(struct ib_cq *cq, struct ib_wc *wc);

/* Under the link's lock, which also keeps the promise of a thread domain. */
static void post_recv(struct link *l)
{
	u32 seq = l->now.recvs_posted++;
	struct record *r = &l->recvs[seq % SLOTS];
	struct ib_sge sges[SGES];
	struct ib_recv_wr wr = {
		.wr_cqe = &r->cqe,
		.sg_list = sges,
		.num_sge = split(sges, 1 + seq % SGES, ct_sge(l->buf, RECV_AT(seq), LONGEST)),
	};

	*r = (struct record){ .cqe.done = recv_done, .link = l, .seq = seq };
	check(l, !ib_post_recv(l->b->qp, &wr, NULL), "receive %u was refused", seq);
}

static void check_message(struct link *l, const struct ib_wc *wc, u32 seq)
{
	const struct record *sent = &l->messages[seq % ARRAY_SIZE(l->messages)];

	check(l, seq < l->now.messages_posted, "message %u was never sent", seq);
	check(l, wc->byte_len == sent->length, "message %u has %u bytes, not %u", seq,
	      wc->byte_len, sent->length);
	if (!is_rdma(sent->opcode))
		ct_same(l->buf, RECV_AT(seq), l->t->src, sent->from, sent->length);
	if (sent->opcode != IB_WR_SEND)
		check(l, wc->wc_flags & IB_WC_WITH_IMM && be32_to_cpu(wc->ex.imm_data) == sent->seq,
		      "message %u has the wrong immediate data", seq);
	l->now.messages_received++;
}

static void recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct record *r = container_of(wc->wr_cqe, struct record, cqe);
	struct link *l = r->link;

	guard(spinlock_irqsave)(&l->lock);
	check(l, r->seq == l->now.recvs_done++, "receive %u is out of order", r->seq);
	check_status(l, wc, &l->now.recv_failed);
	if (!wc->status)
		check_message(l, wc, r->seq);
	if (!wc->status && !l->now.closing)
		post_recv(l);
	wake_up(&l->wait);
}

static u32 room(struct link *l)
{
	return l->a->opts.send_wr - (READ_ONCE(l->now.posted) - READ_ONCE(l->now.retired));
}

static struct ct_wr *append(struct link *l, u32 *count, enum ib_wr_opcode opcode)
{
	struct record *r = &l->sends[l->now.posted % SLOTS];
	struct ct_wr *wr = &l->chain[*count];

	*r = (struct record){
		.cqe.done = send_done, .link = l, .seq = l->now.posted++, .opcode = opcode,
	};
	/* A full queue needs a completion to empty it. */
	r->signaled = !pick(l, 4) || !room(l);
	*wr = (struct ct_wr){ .wr = {
		.wr_cqe = &r->cqe,
		.opcode = opcode,
		.sg_list = l->sges[*count],
		.send_flags = (r->signaled ? CT_SIGNAL : 0) | (pick(l, 16) ? 0 : IB_SEND_FENCE),
	} };
	if ((*count)++)
		wr[-1].wr.next = &wr->wr;
	return wr;
}

/* One request that moves data, sometimes between a REG_MR and a LOCAL_INV of its buffer */
static void append_transfer(struct link *l, u32 *count)
{
	static const enum ib_wr_opcode opcodes[] = {
		IB_WR_SEND, IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_RDMA_WRITE,
		IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_RDMA_READ,
	};
	enum ib_wr_opcode opcode = opcodes[pick(l, ARRAY_SIZE(opcodes))];
	u32 length = pick(l, 10) ? 1 + pick(l, pick(l, 3) ? 300 : LONGEST) : 0;
	bool keyed = !pick(l, 3) && length && room(l) >= 3 && !l->now.keyed_busy;
	u32 from = pick(l, SZ_16K), seq = l->now.posted + keyed;
	bool read = opcode == IB_WR_RDMA_READ;
	struct ct_buf *buf = read ? l->buf : l->t->src;
	u32 at = read ? RDMA_AT(seq) : from;
	struct ib_sge local = ct_sge(buf, at, length);
	struct record *r = &l->sends[seq % SLOTS];
	struct ct_wr *wr;

	if (keyed) {
		l->now.keyed_busy = true;
		ct_next_key(l->keyed);
		ct_map(l->keyed, buf, at, length);
		wr = append(l, count, IB_WR_REG_MR);
		wr->reg.mr = l->keyed;
		wr->reg.key = l->keyed->lkey;
		wr->reg.access = CT_ACCESS;
		local.lkey = l->keyed->lkey;
	}

	wr = append(l, count, opcode);
	wr->wr.num_sge = split(wr->wr.sg_list, 1 + pick(l, SGES), local);
	wr->wr.ex.imm_data = cpu_to_be32(seq);
	wr->rdma.rkey = (read ? l->source : l->sink)->rkey;
	wr->rdma.remote_addr = read ? l->source->iova + from : l->sink->iova + RDMA_AT(seq);
	r->from = from;
	r->length = length;
	if (is_message(opcode))
		l->messages[l->now.messages_posted++ % ARRAY_SIZE(l->messages)] = *r;

	if (keyed)
		append(l, count, IB_WR_LOCAL_INV)->wr.ex.invalidate_rkey = l->keyed->rkey;
}

enum chain { RANDOM, SIGNALED, BAD_LKEY, BAD_RKEY };

/* The queue must have room. The last two kinds are one WRITE that cannot succeed. */
static void post(struct link *l, enum chain kind)
{
	u32 count = 0;

	scoped_guard(spinlock_irqsave, &l->lock) {
		if (kind == BAD_LKEY || kind == BAD_RKEY) {
			struct ct_wr *wr = append(l, &count, IB_WR_RDMA_WRITE);

			l->now.may_fail = true;
			wr->wr.num_sge = split(wr->wr.sg_list, 1, ct_sge(l->t->src, 0, 64));
			wr->rdma.remote_addr = l->sink->iova + RDMA_AT(l->now.posted - 1);
			wr->rdma.rkey = kind == BAD_RKEY ? BAD_KEY : l->sink->rkey;
			if (kind == BAD_LKEY)
				wr->wr.sg_list->lkey = BAD_KEY;
			break;
		}
		do {
			append_transfer(l, &count);
		} while (count < CHAIN && room(l) && pick(l, 3));

		if (kind == SIGNALED) {
			l->sends[(l->now.posted - 1) % SLOTS].signaled = true;
			l->chain[count - 1].wr.send_flags |= CT_SIGNAL;
		}
	}
	check(l, !ct_post_send(l->a, &l->chain->wr, NULL), "a chain was refused");
}

static bool is_over(struct link *l)
{
	return READ_ONCE(l->now.send_failed) || READ_ONCE(l->now.recv_failed) ||
	       READ_ONCE(l->a->events) || atomic_read(&l->t->failed);
}

/* Returns whether the connection still works. */
static bool await_room(struct link *l, u32 slots)
{
	/* A failure that no request reports raises an event, which wakes nobody here. */
	for (u32 tick = 0; tick < 3 * 100; tick++)
		if (wait_event_timeout(l->wait, is_over(l) || room(l) >= slots, CT_TIMEOUT / 100))
			return !is_over(l);

	check(l, false, "QP %u stalled at request %u of %u", l->a->qp->qp_num, l->now.retired,
	      l->now.posted);
	return false;
}

/* Returns whether both QPs reached RTS. */
static bool connect(struct link *l)
{
	u32 psn = pick(l, 2) ? SZ_16M - 1 - pick(l, 100) : pick(l, SZ_16M);
	struct ct_qp *ends[] = { l->a, l->b };

	for (u32 i = 0; i < 2; i++) {
		ends[i]->opts.psn = psn;
		for (enum ib_qp_state state = IB_QPS_INIT; state <= IB_QPS_RTS; state++) {
			struct ib_qp_attr attr;
			int mask = ct_move_attr(ends[i], state, ends[!i], &attr);
			int err = ib_modify_qp(ends[i]->qp, &attr, mask);

			check(l, !err || l->faulty, "the move to state %d gave %d", state, err);
			if (err)
				return false;
		}
	}
	return true;
}

static void use(struct link *l)
{
	u32 depth = l->a->opts.send_wr;

	scoped_guard(spinlock_irqsave, &l->lock)
		for (u32 i = 0; i < depth; i++)
			post_recv(l);
	for (u32 chains = pick(l, 40); chains && await_room(l, 1); chains--)
		post(l, RANDOM);
	if (!await_room(l, 1))
		return;

	switch (pick(l, 4)) {
	case 0:
		post(l, SIGNALED);
		await_room(l, depth);
		break;
	case 1:
		/* There is never that much room, so this waits for the failure. */
		post(l, BAD_LKEY + pick(l, 2));
		await_room(l, depth + 1);
		break;
	case 2:
		WRITE_ONCE(l->now.may_fail, true);
		ct_move(l->a, IB_QPS_ERR, NULL);
		for (u32 chains = 3; chains && room(l); chains--)
			post(l, RANDOM);
		break;
	default:
		/* Drained with requests in flight */
		break;
	}
}

static void drain_and_audit(struct link *l)
{
	scoped_guard(spinlock_irqsave, &l->lock) {
		l->now.may_fail = true;
		l->now.closing = true;
	}
	ib_drain_qp(l->a->qp);
	ib_drain_qp(l->b->qp);

	for (u32 seq = l->now.retired; seq != l->now.posted; seq++)
		check(l, !l->sends[seq % SLOTS].signaled, "request %u was lost", seq);
	check(l, l->now.recvs_done == l->now.recvs_posted, "receive %u was lost",
	      l->now.recvs_done);
	check(l, l->now.messages_acked <= l->now.messages_received,
	      "%u messages succeeded, but %u arrived", l->now.messages_acked,
	      l->now.messages_received);
}

static bool live_once(void *arg)
{
	struct link *l = arg;

	if (l->lives == LIVES || atomic_read(&l->t->failed))
		return false;

	/* Whether a flushed REG_MR has run is unknown, so each life has an MR of its own. */
	l->keyed = ib_alloc_mr(l->t->pd, IB_MR_TYPE_MEM_REG, 2);
	check(l, !IS_ERR(l->keyed), "no MR: %pe", l->keyed);
	if (IS_ERR(l->keyed))
		return false;

	memset(&l->now, 0, sizeof(l->now));
	l->now.may_fail = l->faulty;
	if (connect(l)) {
		use(l);
		drain_and_audit(l);
	}
	ct_move(l->a, IB_QPS_RESET, NULL);
	ct_move(l->b, IB_QPS_RESET, NULL);
	WRITE_ONCE(l->a->events, 0);
	ib_dereg_mr(l->keyed);
	WRITE_ONCE(l->lives, l->lives + 1);
	return true;
}

static struct link *make_link(struct ct *t, u32 number, struct ct_cq **cqs, bool faulty)
{
	struct link *l = ct_alloc(t, sizeof(*l));
	struct ct_opts opts = { .send_sge = SGES, .recv_sge = SGES };

	prandom_seed_state(&l->random, (u64)seed * LINKS + number);
	init_waitqueue_head(&l->wait);
	spin_lock_init(&l->lock);
	l->t = t;
	l->faulty = faulty;
	l->buf = ct_buf(t, 2 * SLOTS * LONGEST);
	l->source = ct_window(t->a, t->src);
	l->sink = ct_window(t->a, l->buf);

	opts.send_wr = 1 + pick(l, pick(l, 2) ? 5 : SLOTS);
	opts.recv_wr = opts.send_wr;
	opts.mtu = IB_MTU_256 + pick(l, 3);
	opts.cq = cqs[pick(l, 3)];
	l->a = ct_qp(t, &opts);
	opts.cq = cqs[pick(l, 3)];
	l->b = ct_qp(t, &opts);
	return l;
}

static void run_links(struct ct *t, bool faulty)
{
	static const char *const queues[] = { "requests", "memory", "acks", "receives" };
	struct link *links[LINKS];
	struct rnd_state random;
	struct ct_cq *cqs[3];

	ct_connect(t);
	for (u32 i = 0; i < ARRAY_SIZE(cqs); i++)
		cqs[i] = ct_cq(t, i ? CT_CQ_WORKQUEUE : CT_CQ_SOFTIRQ, LINKS * 4 * (SLOTS + 1));
	for (u32 i = 0; i < LINKS; i++)
		links[i] = make_link(t, i, cqs, faulty);
	for (u32 i = 0; i < LINKS; i++)
		ct_spawn(t, live_once, links[i]);

	prandom_seed_state(&random, seed);
	for (u32 i = 0; i < LINKS; i++) {
		while (READ_ONCE(links[i]->lives) < LIVES && !atomic_read(&t->failed)) {
			u32 choice = prandom_u32_state(&random);
			u32 qpn = links[choice % LINKS]->a->qp->qp_num;

			msleep(20 + (choice >> 8) % 60);
			if (faulty && choice & BIT(16))
				ct_ask(t, "try fatal %u", qpn);
			else if (faulty)
				ct_ask(t, "try break %u %s", qpn,
				       queues[(choice >> 17) % ARRAY_SIZE(queues)]);
		}
	}
}

static void random_verbs_from_several_threads_complete_as_posted(struct ct *t)
{
	run_links(t, false);
}

static void random_verbs_meet_random_faults_and_lose_nothing(struct ct *t)
{
	run_links(t, true);
}

const struct ct_case ct_random_cases[] = {
	CT_CASE(random_verbs_from_several_threads_complete_as_posted),
	CT_CASE_WITH(random_verbs_meet_random_faults_and_lose_nothing, "faults"),
	{}
};
