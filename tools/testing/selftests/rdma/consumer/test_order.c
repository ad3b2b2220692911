// SPDX-License-Identifier: GPL-2.0
/*
 * A send queue behaves as one queue, whatever the device makes of it. A SEND
 * for which the peer has no receive yet holds up that queue on any device, and
 * is transmitted again and again.
 */

#include "consumer.h"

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

static void completions_wait_for_a_late_acknowledgment(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_recv(t->b, 1, 0, 64);
	ct_ask(t, "hold %u acks", t->a->qp->qp_num);
	ct_post(t->a, ct_send(t, 2, 0, 0, 64), ct_inv(t, 3, CT_SIGNAL, mr->rkey));
	ct_received(t->b, 1, 64);
	ct_quiet(t->a->scq);

	ct_ask(t, "release %u acks", t->a->qp->qp_num);
	ct_done(t->a, 3, IB_WC_LOCAL_INV);
}

static void receives_complete_in_posting_order(struct ct *t)
{
	ct_connect(t);
	ct_recvs(t->b, 0, CT_DEPTH, SZ_8K);
	for (u32 i = 0; i < CT_DEPTH; i++)
		ct_post(t->a, ct_send(t, i, 0, i * SZ_8K, i % 2 ? 1 : 8000));
	for (u32 i = 0; i < CT_DEPTH; i++) {
		ct_received(t->b, i, i % 2 ? 1 : 8000);
		ct_same(t->dst, i * SZ_8K, t->src, i * SZ_8K, i % 2 ? 1 : 8000);
	}
}

static void memory_requests_behind_unsignaled_sends_complete_unprompted(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_post(t->a, ct_send(t, 1, 0, 0, 3000), ct_send(t, 2, 0, 0, 3000));
	ct_post(t->a, ct_reg(t, 3, CT_SIGNAL, mr));
	ct_quiet(t->a->scq);
	ct_recvs(t->b, 10, 2, SZ_4K);
	ct_done(t->a, 3, IB_WC_REG_MR);

	ct_recvs(t->b, 12, 2, SZ_4K);
	ct_post(t->a, ct_send(t, 4, 0, 0, 3000), ct_send(t, 5, 0, 0, 3000),
		ct_inv(t, 6, CT_SIGNAL, mr->rkey));
	ct_done(t->a, 6, IB_WC_LOCAL_INV);
}

static void registration_takes_effect_before_the_next_request(struct ct *t)
{
	struct ib_mr *local = ct_mapped_mr(t->src, 0, 5000);
	struct ib_mr *remote = ct_mapped_mr(t->dst, 0, 5000);

	ct_connect(t);
	ct_recv(t->b, 1, 0, 5000);
	ct_post(t->a, ct_reg(t, 2, 0, local), ct_through(ct_send(t, 3, 0, 0, 5000), local));
	ct_received(t->b, 1, 5000);
	ct_arrived(t, 0, 5000);

	/* The peer uses the key as soon as it hears of it. */
	ct_recv(t->b, 4, 0, 0);
	ct_post(t->a, ct_reg(t, 5, 0, remote));
	ct_post(t->a, ct_send(t, 6, 0, 0, 0));
	ct_received(t->b, 4, 0);
	ct_post(t->b, ct_write(t, 7, CT_SIGNAL, 0, 5000, remote));
	ct_done(t->b, 7, IB_WC_RDMA_WRITE);
	ct_arrived(t, 0, 5000);
}

static void send_waits_for_a_slow_registration_across_a_refused_post(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_recv(t->b, 1, 0, 0);
	ct_ask(t, "hold %u memory", t->a->qp->qp_num);
	ct_post(t->a, ct_reg(t, 2, 0, mr));
	ct_refused(t->a, ct_send(t, 3, 0, 0, U32_MAX), -EINVAL);
	ct_post(t->a, ct_send(t, 4, CT_SIGNAL, 0, 0));
	ct_quiet(t->b->rcq);

	ct_ask(t, "release %u memory", t->a->qp->qp_num);
	ct_received(t->b, 1, 0);
	ct_done(t->a, 4, IB_WC_SEND);
}

static void invalidate_behind_a_send(struct ct *t, int fence)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->src);
	ct_post(t->a, ct_through(ct_send(t, 1, 0, 0, 5000), mr),
		ct_inv(t, 2, CT_SIGNAL | fence, mr->rkey));
	ct_quiet(t->a->scq);

	ct_recv(t->b, 3, 0, 5000);
	ct_done(t->a, 2, IB_WC_LOCAL_INV);
	ct_received(t->b, 3, 5000);
	ct_arrived(t, 0, 5000);
}

static void fenced_invalidation_spares_a_retransmitted_send(struct ct *t)
{
	invalidate_behind_a_send(t, IB_SEND_FENCE);
}

static void unfenced_invalidation_spares_a_retransmitted_send(struct ct *t)
{
	invalidate_behind_a_send(t, 0);
}

static void invalidation_spares_a_read_into_its_region(struct ct *t)
{
	struct ib_mr *from, *to;

	ct_connect(t);
	from = ct_window(t->b, t->src);
	to = ct_window(t->a, t->dst);
	ct_post(t->a, ct_send(t, 1, 0, 0, 0), ct_through(ct_read(t, 2, 0, 0, 5000, from), to),
		ct_inv(t, 3, CT_SIGNAL, to->rkey));
	ct_quiet(t->a->scq);

	ct_recv(t->b, 4, 0, 0);
	ct_done(t->a, 3, IB_WC_LOCAL_INV);
	ct_arrived(t, 0, 5000);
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

/* Each turn sends other bytes through the same MR, under its next key. */
static void cycle_key(struct ct *t, struct ib_mr *mr, u32 turn, bool one_chain, const char *slow)
{
	u32 at = turn * 100;
	u32 old = ct_next_key(mr);

	if (slow)
		ct_ask(t, "hold %u %s", t->a->qp->qp_num, slow);
	ct_recv(t->b, turn, at, 100);
	if (one_chain) {
		ct_map(mr, t->src, at, 100);
		ct_post(t->a, ct_inv(t, turn, 0, old), ct_reg(t, turn, 0, mr),
			ct_through(ct_send(t, turn, CT_SIGNAL, 0, 100), mr));
	} else {
		ct_post(t->a, ct_inv(t, turn, 0, old));
		scoped_guard(irqsave)
			ct_map(mr, t->src, at, 100);
		ct_post(t->a, ct_reg(t, turn, 0, mr));
		ct_post(t->a, ct_through(ct_send(t, turn, CT_SIGNAL, 0, 100), mr));
	}
	if (slow)
		ct_ask(t, "release %u %s", t->a->qp->qp_num, slow);

	ct_received(t->b, turn, 100);
	ct_done(t->a, turn, IB_WC_SEND);
}

static void check_only_the_new_key_works(struct ct *t, struct ib_mr *mr)
{
	u32 old = ct_next_key(mr);

	ct_map(mr, t->dst, 0, 100);
	ct_post(t->a, ct_inv(t, 1, 0, old), ct_reg(t, 2, CT_SIGNAL, mr));
	ct_done(t->a, 2, IB_WC_REG_MR);
	ct_post(t->b, ct_write(t, 3, CT_SIGNAL, 0, 100, mr));
	ct_done(t->b, 3, IB_WC_RDMA_WRITE);
	ct_arrived(t, 0, 100);
	ct_write_is_denied(t, mr->iova, old);
}

static void cycle_keys(struct ct *t, u32 turns, bool slowly)
{
	struct ib_mr *mr = ct_mr(t, 2);

	ct_connect(t);
	ct_map(mr, t->src, 0, 100);
	ct_register(t->a, mr, CT_ACCESS);
	for (u32 turn = 0; turn < turns; turn++) {
		const char *queue = turn < turns / 2 ? "memory" : "requests";

		cycle_key(t, mr, turn, turn % 2, slowly && turn % 16 < 2 ? queue : NULL);
	}
	ct_arrived(t, 0, turns * 100);
	check_only_the_new_key_works(t, mr);
}

static void invalidation_then_registration_keep_their_order(struct ct *t)
{
	cycle_keys(t, 20, false);
}

static void keys_wrap_while_either_queue_is_slow(struct ct *t)
{
	cycle_keys(t, 2 * 256 + 2, true);
}

const struct ct_case ct_order_cases[] = {
	CT_CASE(completions_wait_for_an_earlier_send),
	CT_CASE_WITH(completions_wait_for_a_late_acknowledgment, "faults"),
	CT_CASE(receives_complete_in_posting_order),
	CT_CASE(memory_requests_behind_unsignaled_sends_complete_unprompted),
	CT_CASE(registration_takes_effect_before_the_next_request),
	CT_CASE_WITH(send_waits_for_a_slow_registration_across_a_refused_post, "faults"),
	CT_CASE(fenced_invalidation_spares_a_retransmitted_send),
	CT_CASE(unfenced_invalidation_spares_a_retransmitted_send),
	CT_CASE(invalidation_spares_a_read_into_its_region),
	CT_CASE(fence_holds_a_send_until_reads_have_landed),
	CT_CASE(invalidation_then_registration_keep_their_order),
	CT_CASE_WITH(keys_wrap_while_either_queue_is_slow, "faults"),
	{}
};
