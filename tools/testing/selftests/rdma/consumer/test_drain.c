// SPDX-License-Identifier: GPL-2.0
/* The move to ERR, posts after it, and the core's drain, which is built on both. */

#include <linux/sched/mm.h>

#include "tests.h"

/*
 * Nobody polls the queue, so the marker finds it as full as it was. It is
 * posted here as the core would, which on a refusal only warns.
 */
static void drain_marker_fits_in_a_full_queue(struct ct *t)
{
	u32 sends, recvs;

	ct_connect(t);
	sends = t->a->cap.max_send_wr;
	recvs = t->a->cap.max_recv_wr;
	ct_fill(t->a, sends, recvs);
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_post(t->a, ct_write(t, sends, 0, 0, 0, NULL));
	ct_recv(t->a, 100 + recvs, 0, 0);
	ct_flushed(t->a, IB_WC_SEND, 0, sends + 1);
	ct_flushed(t->a, IB_WC_RECV, 100, recvs + 1);
}

static void each_side_drains_while_the_other_is_never_polled(struct ct *t)
{
	ct_connect(t, .cq_kind = CT_CQ_DIRECT);
	ct_fill(t->a, CT_DEPTH, CT_DEPTH);
	ib_drain_sq(t->a->qp);
	ct_check_drained(t->a, IB_WC_SEND, CT_DEPTH);
	ct_flushed(t->a, IB_WC_RECV, 100, CT_DEPTH);

	ct_reconnect(t);
	ct_fill(t->a, CT_DEPTH, CT_DEPTH);
	ib_drain_rq(t->a->qp);
	ct_check_drained(t->a, IB_WC_RECV, CT_DEPTH);
	ct_flushed(t->a, IB_WC_SEND, 0, CT_DEPTH);
	ct_quiet(t->a->rcq);
}

/* A QP in each state from INIT to ERR, with one receive */
static void prepare_states(struct ct *t, struct ct_qp *qps[4])
{
	static const enum ib_qp_state path[] = { IB_QPS_INIT, IB_QPS_RTR, IB_QPS_RTS, IB_QPS_ERR };
	struct ct_opts opts = {};

	for (u32 i = 0; i < 4; i++) {
		/* One each, since a removal may flush them all at once, in any order. */
		opts.cq = ct_cq(t, CT_CQ_SOFTIRQ, 4 * CT_DEPTH);
		qps[i] = ct_qp(t, &opts);
		for (u32 step = 0; step <= i; step++)
			ct_move(qps[i], path[step], qps[i]);
		if (path[i] != IB_QPS_ERR)
			ct_recv(qps[i], i, 0, 64);
	}
}

/* @first is the status of the receive that each had posted. */
static void fail_states(struct ct *t, struct ct_qp *qps[4], enum ib_wc_status first)
{
	for (u32 i = 0; i < 4; i++) {
		ct_move(qps[i], IB_QPS_ERR, NULL);
		ct_equal(t, ct_query(qps[i]), IB_QPS_ERR);
		if (i == 3)
			ct_recv(qps[i], i, 0, 64);
		ct_expect(qps[i], i, IB_WC_RECV, i == 3 ? IB_WC_WR_FLUSH_ERR : first);
		ct_post(qps[i], ct_write(t, i, 0, 0, 0, NULL));
		ct_flushed(qps[i], IB_WC_SEND, i, 1);
	}
}

static void every_state_moves_to_error_and_flushes(struct ct *t)
{
	struct ct_qp *qps[4];

	prepare_states(t, qps);
	fail_states(t, qps, IB_WC_WR_FLUSH_ERR);
}

static void every_state_moves_to_error_though_firmware_refuses(struct ct *t)
{
	struct ct_qp *qps[4];

	prepare_states(t, qps);
	ct_ask(t, "refuse-moves");
	fail_states(t, qps, IB_WC_WR_FLUSH_ERR);
	ct_ask(t, "allow-moves");
}

/*
 * The kernel warns when a task in reclaim waits for a workqueue that has no
 * rescuer, and that fails the run.
 */
static void flush_and_teardown_are_safe_in_memory_reclaim(struct ct *t)
{
	unsigned int flags;

	ct_connect(t, .cq_kind = CT_CQ_WORKQUEUE);
	ct_recvs(t->b, 100, 2, 8);

	flags = memalloc_noreclaim_save();
	ct_post(t->a, ct_send(t, 0, 0, 0, 64), ct_send(t, 1, 0, 0, 64));
	ib_drain_qp(t->a->qp);
	ib_drain_qp(t->b->qp);
	ct_equal(t, kfifo_len(&t->a->scq->done), 2);
	ct_equal(t, kfifo_len(&t->b->rcq->done), 2);
	ct_release(t, t->a);
	ct_release(t, t->a->scq);
	ct_release(t, t->a->rcq);
	memalloc_noreclaim_restore(flags);
}

static void drain_during_removal(struct ct *t, bool firmware_dead)
{
	/* Our driver has closed the QPs by the time that it asks a consumer. */
	enum ib_wc_status first = t->dev->ops.driver_id == RDMA_DRIVER_RXE ? IB_WC_WR_FLUSH_ERR :
									     IB_WC_FATAL_ERR;
	struct ct_qp *qps[4];

	prepare_states(t, qps);
	ct_connect(t, .cq_kind = CT_CQ_WORKQUEUE);
	ct_fill(t->a, 5, 5);
	if (firmware_dead)
		ct_ask(t, "kill-firmware");
	ct_ask(t, "remove-device");
	ct_check(t, wait_for_completion_timeout(&t->removing, CT_TIMEOUT), "no removal began");

	ct_post(t->a, ct_send(t, 5, 0, 0, 64));
	ib_drain_qp(t->a->qp);
	ct_check_drained(t->a, IB_WC_SEND, 6);
	ct_equal(t, kfifo_len(&t->a->rcq->done), 5);
	ct_expect(t->a, 100, IB_WC_RECV, first);
	ct_flushed(t->a, IB_WC_RECV, 101, 4);
	fail_states(t, qps, first);
}

static void removal_completes_every_request(struct ct *t)
{
	drain_during_removal(t, false);
}

static void removal_completes_every_request_with_firmware_dead(struct ct *t)
{
	drain_during_removal(t, true);
}

const struct ct_case ct_drain_cases[] = {
	CT_CASE(drain_marker_fits_in_a_full_queue),
	CT_CASE(each_side_drains_while_the_other_is_never_polled),
	CT_CASE(every_state_moves_to_error_and_flushes),
	CT_CASE_WITH(every_state_moves_to_error_though_firmware_refuses, "faults"),
	CT_CASE(flush_and_teardown_are_safe_in_memory_reclaim),
	CT_CASE_WITH(removal_completes_every_request, "removal"),
	CT_CASE_WITH(removal_completes_every_request_with_firmware_dead, "ruin"),
	{}
};
