// SPDX-License-Identifier: GPL-2.0
/* What each row does. Only what lies inside a window is counted. */

#include "bench.h"

#define BENCH_WARM_UP		4
#define BENCH_ROUNDS		64
#define BENCH_SIGNAL_EVERY	64

static void timed_send(struct bench *b, struct ib_qp *qp, const struct ib_send_wr *wr)
{
	const struct ib_send_wr *bad;
	int err;

	bench_open(b);
	err = ib_post_send(qp, wr, &bad);
	bench_close(b);
	bench_check(b, err);
}

static void timed_recv(struct bench *b, struct ib_qp *qp)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	const struct ib_recv_wr *bad;
	int err;

	sge.length = PAGE_SIZE;
	bench_open(b);
	err = ib_post_recv(qp, &wr, &bad);
	bench_close(b);
	bench_check(b, err);
}

static void timed_poll(struct bench *b, struct ib_cq *cq, int wanted)
{
	int got;

	bench_open(b);
	got = ib_poll_cq(cq, BENCH_BATCH, b->wc);
	bench_close(b);

	bench_expect(b, got, wanted);
	while (got-- > 0)
		bench_expect(b, b->wc[got].status, IB_WC_SUCCESS);
}

/* What the core's CQ workers do for one event */
static void timed_poll_and_arm(struct bench *b, struct ib_cq *cq)
{
	int missed;

	bench_settle(b);
	timed_poll(b, cq, 1);
	bench_open(b);
	missed = ib_req_notify_cq(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
	bench_close(b);
	bench_expect(b, missed, 0);
}

static void drain_exchange(struct bench *b, u32 count)
{
	bench_drain(b, b->b.recv_cq, count);
	bench_drain(b, b->a.send_cq, count);
}

static int map_mr(struct bench *b)
{
	return ib_map_mr_sg(b->mr, b->sg, BENCH_MR_PAGES, NULL, PAGE_SIZE);
}

static struct ib_reg_wr reg_request(struct bench *b, struct ib_send_wr *next)
{
	ib_update_fast_reg_key(b->mr, ib_inc_rkey(b->mr->rkey));
	return (struct ib_reg_wr) {
		.wr.opcode = IB_WR_REG_MR,
		.wr.next = next,
		.wr.send_flags = next ? 0 : IB_SEND_SIGNALED,
		.mr = b->mr,
		.key = b->mr->rkey,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
	};
}

static struct ib_send_wr inv_request(const struct bench *b)
{
	return (struct ib_send_wr) {
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = b->mr->rkey,
	};
}

/* A READ or WRITE of the MR, which the first call registers. */
struct ib_rdma_wr bench_rdma_wr(struct bench *b, enum ib_wr_opcode opcode, struct ib_sge *sge)
{
	if (!b->mr->length) {
		struct ib_reg_wr reg = reg_request(b, NULL);

		bench_expect(b, map_mr(b), BENCH_MR_PAGES);
		bench_check(b, ib_post_send(b->b.qp, &reg.wr, NULL));
		bench_drain(b, b->b.send_cq, 1);
	}

	return (struct ib_rdma_wr) {
		.wr.opcode = opcode,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = sge,
		.wr.num_sge = 1,
		.remote_addr = b->mr->iova,
		.rkey = b->mr->rkey,
	};
}

/* Each round returns how many operations it has timed. */

static u32 round_empty(struct bench *b, u32 arg)
{
	bench_open(b);
	bench_close(b);
	return 1;
}

static u32 round_recv(struct bench *b, u32 arg)
{
	timed_recv(b, b->b.qp);
	bench_send(b, &b->a, &b->b, 1);
	drain_exchange(b, 1);
	return 1;
}

static u32 round_send(struct bench *b, u32 arg)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_ud_wr wr = bench_send_wr(b, &b->b, &sge);

	bench_recv(b, &b->b, 1);
	timed_send(b, b->a.qp, &wr.wr);
	drain_exchange(b, 1);
	return 1;
}

static u32 round_send_unsignaled(struct bench *b, u32 arg)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_ud_wr wr = bench_send_wr(b, &b->b, &sge);

	wr.wr.send_flags = 0;
	bench_recv(b, &b->b, 1);
	timed_send(b, b->a.qp, &wr.wr);
	bench_drain(b, b->b.recv_cq, 1);
	return 1;
}

static u32 round_read(struct bench *b, u32 arg)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_rdma_wr wr = bench_rdma_wr(b, IB_WR_RDMA_READ, &sge);

	timed_send(b, b->a.qp, &wr.wr);
	bench_drain(b, b->a.send_cq, 1);
	return 1;
}

static void timed_reg_send(struct bench *b)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_ud_wr send = bench_send_wr(b, &b->b, &sge);
	struct ib_reg_wr reg = reg_request(b, &send.wr);

	bench_recv(b, &b->b, 1);
	timed_send(b, b->a.qp, &reg.wr);
	bench_drain(b, b->b.recv_cq, 1);
}

static u32 round_reg_send(struct bench *b, u32 arg)
{
	struct ib_send_wr inv;

	bench_expect(b, map_mr(b), BENCH_MR_PAGES);
	timed_reg_send(b);

	inv = inv_request(b);
	bench_check(b, ib_post_send(b->a.qp, &inv, NULL));
	bench_drain(b, b->a.send_cq, 2);
	return 1;
}

/* @count receive completions in one poll */
static u32 round_recv_wc(struct bench *b, u32 count)
{
	bench_recv(b, &b->b, count);
	bench_send(b, &b->a, &b->b, count);
	bench_drain(b, b->a.send_cq, count);
	bench_settle(b);
	timed_poll(b, b->b.recv_cq, count);
	return count;
}

/*
 * Leave one CQE that stands for @count sends. A first send uses up the arm, and
 * the next arm comes only when all the others have been acknowledged.
 */
static void gather_sends(struct bench *b, u32 count, bool timed)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_ud_wr wr = bench_send_wr(b, &b->b, &sge);
	u32 i;

	bench_recv(b, &b->b, 1 + count);
	bench_send(b, &b->a, &b->b, 1);
	bench_drain(b, b->b.recv_cq, 1);
	bench_settle(b);

	for (i = 0; i < count && timed; i++)
		timed_send(b, b->a.qp, &wr.wr);
	bench_send(b, &b->a, &b->b, count - i);
	bench_drain(b, b->b.recv_cq, count);
	bench_settle(b);

	bench_drain(b, b->a.send_cq, 1);
	bench_settle(b);
}

static u32 round_send_wc(struct bench *b, u32 arg)
{
	gather_sends(b, BENCH_BATCH, false);
	timed_poll(b, b->a.send_cq, BENCH_BATCH);
	return BENCH_BATCH;
}

/* Posting and polling a send, with the queue filled to @depth */
static u32 round_depth(struct bench *b, u32 depth)
{
	u32 i;

	gather_sends(b, depth, true);
	for (i = 0; i < depth; i += BENCH_BATCH)
		timed_poll(b, b->a.send_cq, BENCH_BATCH);
	return depth;
}

/* What the NFS client does for 64 KiB when the server does not invalidate */
static u32 round_nfs_io(struct bench *b, u32 arg)
{
	struct ib_send_wr inv;
	int mapped;

	timed_recv(b, b->a.qp);
	bench_open(b);
	mapped = map_mr(b);
	bench_close(b);
	bench_expect(b, mapped, BENCH_MR_PAGES);

	timed_reg_send(b);
	timed_poll_and_arm(b, b->a.send_cq);

	bench_send(b, &b->b, &b->a, 1);
	bench_drain(b, b->b.send_cq, 1);
	timed_poll_and_arm(b, b->a.recv_cq);

	inv = inv_request(b);
	timed_send(b, b->a.qp, &inv);
	timed_poll_and_arm(b, b->a.send_cq);
	return 1;
}

static void repeat(struct bench *b, u32 (*round)(struct bench *b, u32 arg), u32 arg,
		   u32 warm_up, u32 rounds)
{
	while (warm_up-- && !b->err)
		round(b, arg);

	b->counting = true;
	while (rounds-- && !b->err)
		b->ops += round(b, arg);
}

static void row_depth(struct bench *b, u32 depth)
{
	bench_connect(b, BENCH_PLAIN, depth + 1);
	repeat(b, round_depth, depth, 1, DIV_ROUND_UP(BENCH_ROUNDS * BENCH_BATCH, depth));
}

/* One receive completion, on a CQ that @count QPs share */
static void row_shared_cq(struct bench *b, u32 count)
{
	struct ib_qp **idle = kvcalloc(count, sizeof(*idle), GFP_KERNEL);
	u32 i;

	bench_check(b, idle ? 0 : -ENOMEM);
	bench_connect(b, BENCH_DATAGRAM, BENCH_DEPTH);
	for (i = 1; i < count && !b->err; i++)
		idle[i] = bench_create_qp(b, &b->b, BENCH_DATAGRAM, 1);

	repeat(b, round_recv_wc, 1, BENCH_WARM_UP, BENCH_ROUNDS);

	while (--i)
		if (idle[i])
			ib_destroy_qp(idle[i]);
	kvfree(idle);
}

/* WRITEs of which every 64th is signaled, with two or three such groups queued */
static void row_stream(struct bench *b, u32 groups)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_rdma_wr wr;
	u32 i;

	bench_connect(b, BENCH_PLAIN, 3 * BENCH_SIGNAL_EVERY);
	if (b->err)
		return;

	wr = bench_rdma_wr(b, IB_WR_RDMA_WRITE, &sge);
	for (i = 1; i <= groups * BENCH_SIGNAL_EVERY && !b->err; i++) {
		wr.wr.send_flags = i % BENCH_SIGNAL_EVERY ? 0 : IB_SEND_SIGNALED;
		bench_check(b, ib_post_send(b->a.qp, &wr.wr, NULL));
		if (wr.wr.send_flags && i >= 3 * BENCH_SIGNAL_EVERY)
			bench_drain(b, b->a.send_cq, 1);
	}
	bench_drain(b, b->a.send_cq, min(groups, 2));
	b->ops = groups;
}

static const struct {
	const char *name;
	unsigned int kind;
	u32 (*round)(struct bench *b, u32 arg);
} plain_rows[] = {
	{ "empty", BENCH_DATAGRAM, round_empty },
	{ "ud_send", BENCH_DATAGRAM, round_send },
	{ "ud_recv", BENCH_DATAGRAM, round_recv },
	{ "ud_poll", BENCH_DATAGRAM, round_recv_wc },
	{ "rc_recv", BENCH_PLAIN, round_recv },
	{ "rc_send", BENCH_PLAIN, round_send },
	{ "rc_send_td", BENCH_SERIALIZED, round_send },
	{ "rc_send_unsignaled", BENCH_PLAIN, round_send_unsignaled },
	{ "rc_read", BENCH_PLAIN, round_read },
	{ "rc_reg_send", BENCH_PLAIN, round_reg_send },
	{ "rc_recv_wc", BENCH_PLAIN, round_recv_wc },
	{ "rc_send_wc", BENCH_PLAIN, round_send_wc },
	{ "nfs_io", BENCH_PLAIN, round_nfs_io },
};

int bench_run_row(struct bench *b, const char *name, u32 arg)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(plain_rows); i++) {
		if (strcmp(name, plain_rows[i].name))
			continue;

		bench_connect(b, plain_rows[i].kind, BENCH_DEPTH);
		repeat(b, plain_rows[i].round, BENCH_BATCH, BENCH_WARM_UP, BENCH_ROUNDS);
		return b->err;
	}

	if (!arg)
		return -EINVAL;

	if (!strcmp(name, "depth") && arg % BENCH_BATCH == 0)
		row_depth(b, arg);
	else if (!strcmp(name, "shared_cq"))
		row_shared_cq(b, arg);
	else if (!strcmp(name, "stream"))
		row_stream(b, arg);
	else
		return bench_run_scale(b, name, arg);
	return b->err;
}
