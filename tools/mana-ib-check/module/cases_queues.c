// SPDX-License-Identifier: GPL-2.0
/*
 * The order of completions, arming, flushing and reset. A SEND for which the peer
 * has no receive yet holds up its queue on any device, and is retransmitted.
 */

#include "cases.h"

static void completions_wait_for_an_earlier_send(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t, .signal_all = true);
	ct_post(t->a, ct_send(t, 1, 0, 0, 64), ct_reg(t, 2, 0, mr), ct_write(t, 3, 0, 0, 0, NULL),
		ct_inv(t, 4, 0, mr->rkey));
	ct_quiet(t->a->scq);

	ct_recv(t->b, 5, 0, 64);
	ct_done(t->a, 1, IB_WC_SEND);
	ct_done(t->a, 2, IB_WC_REG_MR);
	ct_done(t->a, 3, IB_WC_RDMA_WRITE);
	ct_done(t->a, 4, IB_WC_LOCAL_INV);
	ct_quiet(t->a->scq);
}

/* Fetch src into dst, and send the end of that on. With @mr, both fences meet. */
static void forward_a_read(struct ct *t, struct ib_mr *from, struct ib_mr *mr)
{
	struct ct_wr *send = ct_send(t, 3, CT_SIGNAL | IB_SEND_FENCE, 0, 512);

	send->sge = ct_sge(t->dst, SZ_64K - 512, 512);
	ct_blank(t->dst);
	ct_recv(t->b, 4, SZ_64K, 512);
	if (mr)
		ct_post(t->a, ct_read(t, 1, 0, 0, SZ_64K, from), ct_reg(t, 2, 0, mr), send);
	else
		ct_post(t->a, ct_read(t, 1, 0, 0, SZ_64K, from), send);
	ct_received(t->b, 4, 512);
	ct_done(t->a, 3, IB_WC_SEND);
	ct_same(t->dst, SZ_64K, t->src, SZ_64K - 512, 512);
}

static void fence_holds_a_send_until_reads_have_landed(struct ct *t)
{
	struct ib_mr *from;

	ct_connect(t);
	from = ct_window(t->b, t->src);
	forward_a_read(t, from, NULL);
	forward_a_read(t, from, ct_mapped_mr(t->dst, 0, SZ_4K));
}

void ct_send_one(struct ct *t, u64 id, int flags)
{
	ct_recv(t->b, id, 0, 0);
	ct_post(t->a, ct_send(t, id, CT_SIGNAL | flags, 0, 0));
	ct_done(t->a, id, IB_WC_SEND);
}

static void arming_again_and_again_loses_no_event(struct ct *t)
{
	struct ct_cq *cq;

	ct_connect(t);
	cq = t->b->rcq;
	cq->never_arm = true;

	/* Past the end of any likely ring, twice */
	for (u32 i = 0; i < 2 * 64 + 2; i++) {
		int events = atomic_read(&cq->events);

		for (u32 arms = (i + 1) % 64 < 3 ? 1000 : 2; arms; arms--)
			ct_arm(cq, IB_CQ_NEXT_COMP);
		ct_send_one(t, i, 0);
		ct_await_events(cq, events + 1);
		ct_received(t->b, i, 0);
	}
}

/* The peer has no receive, so all of these stay outstanding. */
void ct_fill(struct ct_qp *qp, u32 sends, u32 recvs)
{
	for (u32 i = 0; i < sends; i++)
		ct_post(qp, ct_send(qp->t, i, i % 2 ? CT_SIGNAL : 0, 0, 64));
	ct_recvs(qp, 100, recvs, 64);
}

/* A drain has returned, so nothing may be left to wait for. */
void ct_check_drained(struct ct_qp *qp, enum ib_wc_opcode side, u32 count)
{
	struct ct_cq *cq = side == IB_WC_RECV ? qp->rcq : qp->scq;

	ct_equal(qp->t, kfifo_len(&cq->done), count);
	ct_flushed(qp, side, side == IB_WC_RECV ? 100 : 0, count);
}

static void drain_works_in_every_polling_context(struct ct *t)
{
	for (enum ct_cq_kind kind = CT_CQ_DIRECT; kind <= CT_CQ_WORKQUEUE; kind++) {
		ct_connect(t, .cq_kind = kind);
		ct_ping(t->a, t->b);
		ct_fill(t->a, 5, 5);
		ib_drain_qp(t->a->qp);
		ct_check_drained(t->a, IB_WC_SEND, 5);
		ct_check_drained(t->a, IB_WC_RECV, 5);
	}
}

static void posts_in_error_flush_last_and_wake_the_cq(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	int events;

	/* A mix of both kinds of request, across the PSN wrap */
	ct_connect(t, .psn = 0xfffffd);
	ct_post(t->a, ct_send(t, 0, 0, 0, 3000), ct_reg(t, 1, CT_SIGNAL, mr),
		ct_send(t, 2, 0, 0, 3000), ct_inv(t, 3, CT_SIGNAL, mr->rkey));
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_post(t->a, ct_reg(t, 4, CT_SIGNAL, mr), ct_write(t, 5, 0, 0, 0, NULL));
	ct_flushed(t->a, IB_WC_SEND, 0, 6);
	ct_quiet(t->a->scq);

	events = atomic_read(&t->a->scq->events);
	ct_arm(t->a->scq, IB_CQ_NEXT_COMP);
	ct_post(t->a, ct_write(t, 6, 0, 0, 0, NULL));
	ct_await_events(t->a->scq, events + 1);
	ct_flushed(t->a, IB_WC_SEND, 6, 1);

	ct_arm(t->a->rcq, IB_CQ_NEXT_COMP);
	ct_recv(t->a, 7, 0, 0);
	ct_await_events(t->a->rcq, 1);
	ct_flushed(t->a, IB_WC_RECV, 7, 1);
}

static void flushed_buffers_are_left_alone(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t, .send_wr = 32);
	mr = ct_window(t->b, t->src);
	ct_recvs(t->a, 100, 8, SZ_8K);
	for (u32 i = 0; i < 8; i++) {
		ct_post(t->a, ct_read(t, i, CT_SIGNAL, mr->length / 2, mr->length / 2, mr));
		ct_post(t->b, ct_send(t, i, 0, 0, SZ_8K));
	}
	ct_move(t->a, IB_QPS_ERR, NULL);
	for (u32 i = 0; i < 8; i++) {
		ct_equal(t, ct_next(t->a->scq)->wr_id, i);
		ct_equal(t, ct_next(t->a->rcq)->wr_id, 100 + i);
	}

	ct_blank(t->dst);
	ct_post(t->b, ct_send(t, 8, 0, 0, SZ_8K));
	ct_settle();
	ct_untouched(t->dst, 0, t->dst->size);
}

/* Moves every ring of both QPs off its start. */
static void use_every_queue(struct ct *t)
{
	struct ib_mr *mr = ct_window(t->a, t->src);

	ct_ping(t->a, t->b);
	ct_ping(t->b, t->a);
	ct_post(t->b, ct_read(t, 1, CT_SIGNAL, 0, 3000, mr));
	ct_done(t->b, 1, IB_WC_RDMA_READ);
	ct_arrived(t, 0, 3000);
}

static void reset_qp_works_like_a_new_one(struct ct *t)
{
	ct_connect(t);
	use_every_queue(t);
	ct_reconnect(t);
	use_every_queue(t);

	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_move(t->b, IB_QPS_ERR, NULL);
	ct_reconnect(t);
	use_every_queue(t);
}

const struct ct_case ct_safe_queues_cases[] = {
	CT_CASE(completions_wait_for_an_earlier_send),
	CT_CASE(fence_holds_a_send_until_reads_have_landed),
	CT_CASE(arming_again_and_again_loses_no_event),
	CT_CASE(drain_works_in_every_polling_context),
	CT_CASE(posts_in_error_flush_last_and_wake_the_cq),
	CT_CASE(flushed_buffers_are_left_alone),
	CT_CASE(reset_qp_works_like_a_new_one),
	{}
};
