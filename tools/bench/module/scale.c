// SPDX-License-Identifier: GPL-2.0
/* The rows whose cost must not grow with their size. */

#include <linux/mm.h>

#include "bench.h"

#define BENCH_RECVS	4

/* Create @count RC QPs or fast MRs, and destroy them. This sleeps. */
static void row_objects(struct bench *b, u32 count, bool mrs)
{
	void **objects = kvcalloc(count, sizeof(*objects), GFP_KERNEL);
	long free_pages = global_zone_page_state(NR_FREE_PAGES);
	u64 start = rdtsc();
	u32 i;

	bench_check(b, objects ? 0 : -ENOMEM);
	bench_mark(BENCH_OPEN);
	for (i = 0; i < count && !b->err; i++) {
		objects[i] = mrs ? (void *)ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, BENCH_MR_PAGES) :
				   bench_create_qp(b, &b->echo, BENCH_PLAIN, BENCH_DEPTH);
		bench_check(b, PTR_ERR_OR_ZERO(objects[i]));
	}
	b->bytes = (free_pages - (long)global_zone_page_state(NR_FREE_PAGES)) * PAGE_SIZE;

	while (i--)
		if (!IS_ERR_OR_NULL(objects[i]))
			bench_check(b, mrs ? ib_dereg_mr(objects[i]) : ib_destroy_qp(objects[i]));
	bench_mark(BENCH_CLOSE);

	b->ticks = rdtsc() - start;
	b->kept = (free_pages - (long)global_zone_page_state(NR_FREE_PAGES)) * PAGE_SIZE;
	b->ops = count;
	kvfree(objects);
}

/* Map @count separate pages. The MR is never registered, so their addresses are made up. */
static void row_map(struct bench *b, u32 count)
{
	struct ib_mr *mr = ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, count);
	struct sg_table table = {};
	struct scatterlist *sg;
	int i, mapped;

	bench_check(b, PTR_ERR_OR_ZERO(mr) ?: sg_alloc_table(&table, count, GFP_KERNEL));
	if (!b->err) {
		for_each_sgtable_sg(&table, sg, i) {
			sg_dma_address(sg) = 2 * i * PAGE_SIZE;
			sg_dma_len(sg) = PAGE_SIZE;
		}
		bench_open(b);
		mapped = ib_map_mr_sg(mr, table.sgl, count, NULL, PAGE_SIZE);
		bench_close(b);
		bench_expect(b, mapped, count);
		b->ops = 1;
	}

	sg_free_table(&table);
	b->mr = IS_ERR(mr) ? NULL : mr;
}

/* A LOCAL_INV behind @count unsignaled WRITEs that have the lkey of another MR */
static void row_invalidate(struct bench *b, u32 count)
{
	struct ib_send_wr inv = { .opcode = IB_WR_LOCAL_INV, .send_flags = IB_SEND_SIGNALED };
	struct ib_sge sge = bench_sge(b);
	struct ib_rdma_wr wr;
	struct ib_mr *other;

	bench_connect(b, BENCH_PLAIN, count + 1);
	other = b->err ? ERR_PTR(b->err) : ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, 1);
	bench_check(b, PTR_ERR_OR_ZERO(other));
	if (b->err)
		return;

	wr = bench_rdma_wr(b, IB_WR_RDMA_WRITE, &sge);
	wr.wr.send_flags = 0;
	sge.lkey = b->mr->lkey;
	while (count-- && !b->err)
		bench_check(b, ib_post_send(b->a.qp, &wr.wr, NULL));

	inv.ex.invalidate_rkey = other->rkey;
	bench_open(b);
	bench_check(b, ib_post_send(b->a.qp, &inv, NULL));
	bench_close(b);
	bench_drain(b, b->a.send_cq, 1);
	ib_dereg_mr(other);
	b->ops = 1;
}

/* Start @count QPs that talk to themselves, and complete on @cq. */
static struct bench_end *start_crowd(struct bench *b, struct ib_cq *cq, u32 count)
{
	struct bench_end *ends = kvcalloc(count + 1, sizeof(*ends), GFP_KERNEL | __GFP_NOFAIL);
	u32 i;

	for (i = 0; i < count && !b->err; i++) {
		ends[i] = (struct bench_end) { .send_cq = cq, .recv_cq = cq };
		ends[i].qp = bench_create_qp(b, &ends[i], BENCH_PLAIN, BENCH_RECVS);
		bench_start(b, &ends[i], &ends[i]);
	}
	return ends;
}

static void destroy_crowd(struct bench_end *ends)
{
	struct bench_end *end;

	for (end = ends; end->qp; end++)
		ib_destroy_qp(end->qp);
	kvfree(ends);
}

/* Poll the flushed receives of @count QPs, which have all failed before the first poll. */
static void row_flush(struct bench *b, u32 count)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct bench_end *ends, *end;
	int got;

	bench_connect(b, BENCH_DATAGRAM, 8192);
	ends = start_crowd(b, b->a.recv_cq, count);
	for (end = ends; end->qp && !b->err; end++) {
		bench_recv(b, end, BENCH_RECVS);
		bench_check(b, ib_modify_qp(end->qp, &attr, IB_QP_STATE));
	}

	for (got = BENCH_BATCH; got == BENCH_BATCH && !b->err; b->ops += got) {
		bench_open(b);
		got = ib_poll_cq(b->a.recv_cq, BENCH_BATCH, b->wc);
		bench_close(b);
	}
	bench_expect(b, b->ops, count * BENCH_RECVS);
	destroy_crowd(ends);
}

/* @count QPs on a CQ of 16 entries post one unsignaled WRITE each. Then it must still work. */
static void row_crowd(struct bench *b, u32 count)
{
	struct ib_cq_init_attr attr = { .cqe = 16 };
	struct ib_cq *cq = ib_create_cq(b->device, NULL, NULL, NULL, &attr);
	struct ib_rdma_wr wr = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct bench_end *ends, *end;

	bench_check(b, PTR_ERR_OR_ZERO(cq));
	if (b->err)
		return;

	ends = start_crowd(b, cq, count);
	for (end = ends; end->qp && !b->err; end++)
		bench_check(b, ib_post_send(end->qp, &wr.wr, NULL));
	bench_settle(b);

	bench_open(b);
	bench_expect(b, ib_poll_cq(cq, BENCH_BATCH, b->wc), 0);
	bench_close(b);
	b->ops = count;

	wr.wr.send_flags = IB_SEND_SIGNALED;
	bench_check(b, b->err ?: ib_post_send(ends->qp, &wr.wr, NULL));
	bench_drain(b, cq, 1);
	destroy_crowd(ends);
	ib_destroy_cq(cq);
}

int bench_run_scale(struct bench *b, const char *name, u32 count)
{
	b->counting = true;
	if (!strcmp(name, "qps") || !strcmp(name, "mrs"))
		row_objects(b, count, !strcmp(name, "mrs"));
	else if (!strcmp(name, "map"))
		row_map(b, count);
	else if (!strcmp(name, "invalidate"))
		row_invalidate(b, count);
	else if (!strcmp(name, "flush"))
		row_flush(b, count);
	else if (!strcmp(name, "crowd"))
		row_crowd(b, count);
	else
		return -EINVAL;
	return b->err;
}
