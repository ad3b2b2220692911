// SPDX-License-Identifier: GPL-2.0
/* Nothing that a QP or a CQ had under way outlives it. */

#include "tests.h"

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
		ct_settle();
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
		ct_settle();
		ct_ping(t->a, t->b);
		provoke_error(t);
		ct_release(t, t->b);
		ct_release(t, t->a);
	}
}

static void qp_without_an_event_handler_may_fail(struct ct *t)
{
	ct_connect(t, .deaf = true);
	provoke_error(t);
	ct_post(t->a, ct_send(t, 2, CT_SIGNAL, 0, 64));
	ct_flushed(t->a, IB_WC_SEND, 2, 1);
	ct_settle();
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
	ct_settle();
}

/*
 * The adapter never hears that the receiver is gone, so it goes on reading its
 * receive ring and writing to its CQ. An IOMMU shows if they were freed.
 */
static void rings_outlast_a_destroy_that_firmware_never_saw(struct ct *t)
{
	ct_connect(t);
	ct_recv(t->b, 1, 0, 64);
	ct_ask(t, "kill-firmware");
	ct_release(t, t->b);
	ct_release(t, t->b->scq);
	ct_release(t, t->b->rcq);

	ct_post(t->a, ct_send(t, 2, CT_SIGNAL, 0, 64));
	ct_done(t->a, 2, IB_WC_SEND);
	ct_arrived(t, 0, 64);
}

#ifdef CONFIG_FAULT_INJECTION
/* Each of these makes one kind of object, destroys it, and returns the first error. */

static int make_pd(struct ct *t)
{
	struct ib_pd *pd = ib_alloc_pd(t->dev, 0);

	return PTR_ERR_OR_ZERO(pd) ?: ib_dealloc_pd_user(pd, NULL);
}

static int make_cq(struct ct *t)
{
	struct ib_cq *cq = ib_alloc_cq(t->dev, NULL, 64, 0, IB_POLL_WORKQUEUE);

	if (!IS_ERR(cq))
		ib_free_cq(cq);
	return PTR_ERR_OR_ZERO(cq);
}

static int make_mr(struct ct *t)
{
	struct ib_mr *mr = ib_alloc_mr(t->pd, IB_MR_TYPE_MEM_REG, 16);

	return PTR_ERR_OR_ZERO(mr) ?: ib_dereg_mr(mr);
}

static int make_ah(struct ct *t)
{
	struct rdma_ah_attr attr;
	struct ib_ah *ah;

	ct_address(t, false, &attr);
	ah = rdma_create_ah(t->pd, &attr, RDMA_CREATE_AH_SLEEPABLE);
	return PTR_ERR_OR_ZERO(ah) ?: rdma_destroy_ah_user(ah, RDMA_DESTROY_AH_SLEEPABLE, NULL);
}

/* On CQs that a working QP shares, and by way of ERR */
static int make_qp(struct ct *t, enum ib_qp_type type)
{
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_qp_init_attr attr = {
		.qp_type = type,
		.send_cq = t->a->scq->cq,
		.recv_cq = t->a->rcq->cq,
		.cap = t->a->cap,
	};
	struct ib_qp *qp = ib_create_qp(t->pd, &attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	ct_equal(t, ib_modify_qp(qp, &error, IB_QP_STATE), 0);
	return ib_destroy_qp(qp);
}

static int make_rc_qp(struct ct *t)
{
	return make_qp(t, IB_QPT_RC);
}

static int make_ud_qp(struct ct *t)
{
	return make_qp(t, IB_QPT_UD);
}

static void starve(struct ct *t, int (*make)(struct ct *t))
{
	u32 nth = 0, refusals = 0;
	bool failed;

	do {
		int err;

		WRITE_ONCE(current->fail_nth, ++nth);
		err = make(t);
		failed = !xchg(&current->fail_nth, 0);
		ct_check(t, !err || (failed && err == -ENOMEM), "%ps gave %d at allocation %u",
			 make, err, nth);
		refusals += !!err;
	} while (failed);

	ct_check(t, refusals, "%ps never ran out of memory: is ignore-gfp-wait set?", make);
	pr_info("%ps: %u allocations failed in turn\n", make, nth - 1);
	ct_ping(t->a, t->b);
}

static void each_allocation_of_each_object_may_fail(struct ct *t)
{
	ct_connect(t);
	starve(t, make_pd);
	starve(t, make_cq);
	starve(t, make_mr);
	starve(t, make_ah);
	starve(t, make_rc_qp);
	starve(t, make_ud_qp);
}
#endif

const struct ct_case ct_lifetime_cases[] = {
	CT_CASE(destroyed_qp_leaves_nothing_in_a_shared_cq),
	CT_CASE(error_does_not_outlive_a_reset_or_a_destroy),
	CT_CASE(qp_without_an_event_handler_may_fail),
	CT_CASE(no_handler_runs_once_its_cq_is_freed),
	CT_CASE_WITH(rings_outlast_a_destroy_that_firmware_never_saw, "ruin"),
#ifdef CONFIG_FAULT_INJECTION
	CT_CASE(each_allocation_of_each_object_may_fail),
#endif
	{}
};
