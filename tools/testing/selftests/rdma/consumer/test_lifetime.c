// SPDX-License-Identifier: GPL-2.0
/* Nothing that a QP or a CQ had under way outlives it. */

#include "consumer.h"

static void destroyed_qp_leaves_nothing_in_a_shared_cq(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, 8 * CT_DEPTH), .signal_all = true };

	for (u32 round = 0; round < 3; round++) {
		ct_connect_with(t, &opts);
		ct_quiet(opts.cq);

		/* Unread, half read, outstanding, and in the last round flushed */
		ct_recvs(t->b, 10, 2, 64);
		ct_post(t->a, ct_write(t, 0, 0, 0, 0, NULL), ct_write(t, 1, 0, 0, 0, NULL),
			ct_send(t, 2, 0, 0, 64), ct_send(t, 3, 0, 0, 64), ct_send(t, 4, 0, 0, 64));
		ct_linger();
		if (round)
			ct_next(opts.cq);
		if (round == 2)
			ct_move(t->a, IB_QPS_ERR, NULL);
		ct_release(t, t->b);
		ct_release(t, t->a);
	}
	ct_quiet(opts.cq);
}

/* The driver may handle the error later, when the QP is reset or gone. */
static void provoke_error(struct ct *t)
{
	struct ct_wr *wr = ct_write(t, 1, CT_SIGNAL, 0, 64, NULL);

	ct_post(t->a, wr);
	ct_expect(t->a, 1, IB_WC_RDMA_WRITE, IB_WC_REM_ACCESS_ERR);
	ct_check(t, !ct_poll(t->b->rcq), "a completion without a receive");
}

static void error_does_not_outlive_a_reset_or_a_destroy(struct ct *t)
{
	for (u32 round = 0; round < 3; round++) {
		ct_connect(t);
		ct_ping(t->a, t->b);
		provoke_error(t);
		ct_reconnect(t);
		ct_linger();
		ct_ping(t->a, t->b);
		provoke_error(t);
		ct_release(t, t->b);
		ct_release(t, t->a);
	}
}

static void dawdle(struct ct_cq *cq, const struct ib_wc *wc)
{
	mdelay(2);
	ct_check(cq->t, !READ_ONCE(cq->context), "a handler outlived its CQ");
}

/*
 * Each step of the teardown meets the interrupt for a request posted just
 * before, or a software flush. The slow handler is then likely to be running.
 */
static void tear_down_under_load(struct ct *t, enum ct_cq_kind kind, bool flush)
{
	struct ct_cq *cq = ct_cq(t, kind, 4 * CT_DEPTH);

	cq->hook = dawdle;
	ct_connect(t, .cq = cq, .signal_all = true);
	ct_recvs(t->b, 10, 4, 64);
	if (kind == CT_CQ_RAW)
		ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_post(t->a, ct_send(t, 1, 0, 0, 64), ct_send(t, 2, 0, 0, 64));
	ct_release(t, t->b);

	if (flush)
		ct_move(t->a, IB_QPS_ERR, NULL);
	if (kind == CT_CQ_RAW)
		ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_post(t->a, ct_send(t, 3, 0, 0, 64));
	ct_release(t, t->a);

	if (kind == CT_CQ_RAW)
		ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_release(t, cq);
	WRITE_ONCE(cq->context, cq);
}

static void no_handler_runs_once_its_cq_is_freed(struct ct *t)
{
	for (u32 flush = 0; flush < 2; flush++) {
		tear_down_under_load(t, CT_CQ_RAW, flush);
		tear_down_under_load(t, CT_CQ_SOFTIRQ, flush);
		tear_down_under_load(t, CT_CQ_WORKQUEUE, flush);
	}
	ct_linger();
}

const struct ct_case ct_lifetime_cases[] = {
	CT_CASE(destroyed_qp_leaves_nothing_in_a_shared_cq),
	CT_CASE(error_does_not_outlive_a_reset_or_a_destroy),
	CT_CASE(no_handler_runs_once_its_cq_is_freed),
	{}
};
