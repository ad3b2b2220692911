// SPDX-License-Identifier: GPL-2.0
/* Queue pairs in loopback, and the traffic around what is being measured. */

#include <linux/delay.h>
#include <rdma/ib_cache.h>
#include <rdma/mana_thread_domain.h>

#include "bench.h"
#include "loopback.h"

#define BENCH_ACK_TIMEOUT	20	/* four seconds */
#define BENCH_CQ_SIZE		1024
#define BENCH_TIMEOUT		(30 * HZ)
/* Every other page, so that no two are contiguous */
#define BENCH_PAGES_ORDER	get_order(2 * BENCH_MR_PAGES * PAGE_SIZE)

void bench_check(struct bench *b, int err)
{
	b->err = b->err ?: err;
}

/* A window that did less than the row says would look cheap. */
void bench_expect(struct bench *b, int got, int wanted)
{
	if (got != wanted && !b->err) {
		pr_err("mana_bench: expected %d, got %d\n", wanted, got);
		b->err = -EIO;
	}
}

static void *bench_keep(struct bench *b, void *object)
{
	bench_check(b, PTR_ERR_OR_ZERO(object));
	return IS_ERR(object) ? NULL : object;
}

static void bench_ignore_event(struct ib_cq *cq, void *context)
{
}

struct ib_qp *bench_create_qp(struct bench *b, const struct bench_end *end,
			      unsigned int kind, u32 depth)
{
	struct ib_qp_init_attr init = {
		.send_cq = end->send_cq,
		.recv_cq = end->recv_cq,
		.cap.max_send_wr = depth,
		.cap.max_recv_wr = depth,
		.cap.max_send_sge = kind & BENCH_DATAGRAM ? 2 : 3,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = kind & BENCH_DATAGRAM ? IB_QPT_UD : IB_QPT_RC,
		.port_num = LOOPBACK_PORT,
	};

	if (kind & BENCH_SERIALIZED)
		mana_ib_serialize_posts(b->device, &init);
	return b->err ? NULL : bench_keep(b, ib_create_qp(b->pd, &init));
}

static void bench_create_end(struct bench *b, struct bench_end *end, unsigned int kind,
			     u32 depth)
{
	struct ib_cq_init_attr attr = { .cqe = max(depth, BENCH_CQ_SIZE) };

	end->send_cq = bench_keep(b, ib_create_cq(b->device, bench_ignore_event, NULL, b, &attr));
	end->recv_cq = bench_keep(b, ib_create_cq(b->device, bench_ignore_event, NULL, b, &attr));
	end->qp = bench_create_qp(b, end, kind, depth);
}

static void bench_destroy_end(struct bench_end *end)
{
	if (end->qp)
		ib_destroy_qp(end->qp);
	if (end->send_cq)
		ib_destroy_cq(end->send_cq);
	if (end->recv_cq)
		ib_destroy_cq(end->recv_cq);
}

void bench_start(struct bench *b, struct bench_end *end, const struct bench_end *peer)
{
	for (enum ib_qp_state state = IB_QPS_INIT; state <= IB_QPS_RTS && !b->err; state++) {
		struct ib_qp_attr attr;
		int mask = loopback_move(end->qp, state, &attr);

		attr.ah_attr = b->path;
		attr.dest_qp_num = peer->qp->qp_num;
		attr.timeout = BENCH_ACK_TIMEOUT;
		attr.min_rnr_timer = IB_RNR_TIMER_000_64;
		bench_check(b, ib_modify_qp(end->qp, &attr, mask));
	}
}

static void bench_find_path(struct bench *b)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(b->device, LOOPBACK_PORT, 0);

	bench_check(b, PTR_ERR_OR_ZERO(gid));
	if (IS_ERR(gid))
		return;

	bench_check(b, loopback_path(gid, &b->path));
	rdma_put_gid_attr(gid);
}

static void bench_map_pages(struct bench *b)
{
	struct page *pages = alloc_pages(GFP_KERNEL | __GFP_ZERO, BENCH_PAGES_ORDER);
	int i;

	if (!pages) {
		bench_check(b, -ENOMEM);
		return;
	}

	sg_init_table(b->sg, BENCH_MR_PAGES);
	for (i = 0; i < BENCH_MR_PAGES; i++)
		sg_set_page(&b->sg[i], pages + 2 * i, PAGE_SIZE, 0);

	if (ib_dma_map_sg(b->device, b->sg, BENCH_MR_PAGES, DMA_BIDIRECTIONAL)) {
		b->pages = pages;
	} else {
		__free_pages(pages, BENCH_PAGES_ORDER);
		bench_check(b, -ENOMEM);
	}
}

void bench_setup(struct bench *b)
{
	b->pd = bench_keep(b, ib_alloc_pd(b->device, 0));
	bench_find_path(b);
	bench_map_pages(b);
	if (b->err)
		return;

	b->ah = bench_keep(b, rdma_create_ah(b->pd, &b->path, RDMA_CREATE_AH_SLEEPABLE));
	bench_create_end(b, &b->echo, BENCH_DATAGRAM, BENCH_BATCH);
	bench_start(b, &b->echo, &b->echo);
}

void bench_connect(struct bench *b, unsigned int kind, u32 depth)
{
	bench_create_end(b, &b->a, kind, depth);
	bench_create_end(b, &b->b, kind, depth);
	bench_start(b, &b->a, &b->b);
	bench_start(b, &b->b, &b->a);
	if (!b->err && !(kind & BENCH_DATAGRAM))
		b->mr = bench_keep(b, ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, BENCH_MR_PAGES));
}

void bench_teardown(struct bench *b)
{
	bench_destroy_end(&b->a);
	bench_destroy_end(&b->b);
	bench_destroy_end(&b->echo);
	if (b->mr)
		ib_dereg_mr(b->mr);
	if (b->ah)
		rdma_destroy_ah(b->ah, RDMA_DESTROY_AH_SLEEPABLE);
	if (b->pd)
		ib_dealloc_pd(b->pd);
	if (b->pages) {
		ib_dma_unmap_sg(b->device, b->sg, BENCH_MR_PAGES, DMA_BIDIRECTIONAL);
		__free_pages(b->pages, BENCH_PAGES_ORDER);
	}
}

/* Nobody looks at the data, so every message uses the first page. */
struct ib_sge bench_sge(const struct bench *b)
{
	return (struct ib_sge) {
		.addr = sg_dma_address(b->sg),
		.length = BENCH_MESSAGE,
		.lkey = b->pd->local_dma_lkey,
	};
}

/* A signaled SEND. An RC QP reads only the common part. */
struct ib_ud_wr bench_send_wr(const struct bench *b, const struct bench_end *to,
			      struct ib_sge *sge)
{
	return (struct ib_ud_wr) {
		.wr.opcode = IB_WR_SEND,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = sge,
		.wr.num_sge = 1,
		.ah = b->ah,
		.remote_qpn = to->qp->qp_num,
		.remote_qkey = LOOPBACK_QKEY,
		.port_num = LOOPBACK_PORT,
	};
}

void bench_recv(struct bench *b, struct bench_end *end, u32 count)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	sge.length = PAGE_SIZE;
	while (count-- && !b->err)
		bench_check(b, ib_post_recv(end->qp, &wr, NULL));
}

void bench_send(struct bench *b, struct bench_end *from, struct bench_end *to, u32 count)
{
	struct ib_sge sge = bench_sge(b);
	struct ib_ud_wr wr = bench_send_wr(b, to, &sge);

	while (count-- && !b->err)
		bench_check(b, ib_post_send(from->qp, &wr.wr, NULL));
}

/* Wait for exactly @count good completions, and read no CQE beyond them. */
void bench_drain(struct bench *b, struct ib_cq *cq, u32 count)
{
	unsigned long deadline = jiffies + BENCH_TIMEOUT;

	while (count && !b->err) {
		int got = ib_poll_cq(cq, 1, b->wc);

		if (got == 1) {
			bench_expect(b, b->wc->status, IB_WC_SUCCESS);
			count--;
		} else if (got || time_after(jiffies, deadline)) {
			bench_check(b, -ETIMEDOUT);
		} else {
			usleep_range(50, 100);
		}
	}
}

/* Let the adapter finish what it has been given. There is no peeking at a CQ. */
void bench_settle(struct bench *b)
{
	int round;

	for (round = 0; round < 2; round++) {
		bench_recv(b, &b->echo, 1);
		bench_send(b, &b->echo, &b->echo, 1);
		bench_drain(b, b->echo.recv_cq, 1);
		bench_drain(b, b->echo.send_cq, 1);
	}
}
