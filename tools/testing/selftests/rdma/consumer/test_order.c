// SPDX-License-Identifier: GPL-2.0
/*
 * A send queue behaves as one queue, whatever the device makes of it. A SEND
 * for which the peer has no receive yet holds up that queue on any device, and
 * is transmitted again and again.
 */

#include "tests.h"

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

static void fenced_invalidation_spares_a_retransmitted_send(struct ct *t)
{
	ct_invalidate_behind_a_send(t, IB_SEND_FENCE);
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

static void keys_wrap_while_either_queue_is_slow(struct ct *t)
{
	ct_cycle_keys(t, 2 * 256 + 2, true);
}

const struct ct_case ct_order_cases[] = {
	CT_CASE_WITH(completions_wait_for_a_late_acknowledgment, "faults"),
	CT_CASE(receives_complete_in_posting_order),
	CT_CASE(memory_requests_behind_unsignaled_sends_complete_unprompted),
	CT_CASE_WITH(send_waits_for_a_slow_registration_across_a_refused_post, "faults"),
	CT_CASE(fenced_invalidation_spares_a_retransmitted_send),
	CT_CASE(invalidation_spares_a_read_into_its_region),
	CT_CASE_WITH(keys_wrap_while_either_queue_is_slow, "faults"),
	{}
};
