// SPDX-License-Identifier: GPL-2.0
/* Polling, arming, and when a CQ's handler may run. */

#include "tests.h"

#define ARM_OR_TELL	(IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS)

/* @count empty WRITEs, of which every @nth is signaled */
static void post_writes(struct ct_qp *qp, u64 first, u32 count, u32 nth)
{
	struct ct_wr *wrs[64 + 1] = {};

	for (u32 i = 0; i < count; i++)
		wrs[i] = ct_write(qp->t, first + i, (i + 1) % nth ? 0 : CT_SIGNAL, 0, 0, NULL);
	ct_post_all(qp, wrs);
}

static void short_poll_leaves_nothing_behind(struct ct *t)
{
	struct ib_wc *wcs = ct_alloc(t, 5 * sizeof(*wcs));
	struct ib_cq *cq;

	ct_connect(t);
	cq = t->b->rcq->cq;
	ct_recvs(t->b, 0, 12, 0);
	for (u32 i = 0; i < 12; i++)
		ct_post(t->a, ct_send(t, i, i == 11 ? CT_SIGNAL : 0, 0, 0));

	/* What the peer has acknowledged is ready there. */
	ct_done(t->a, 11, IB_WC_SEND);
	for (u32 i = 0; i < 12; i++) {
		if (i % 5 == 0)
			ct_equal(t, ib_poll_cq(cq, 5, wcs), min(5, 12 - i));
		ct_equal(t, wcs[i % 5].wr_id, i);
	}
	ct_equal(t, ib_poll_cq(cq, 5, wcs), 0);
}

static void entries_without_a_completion_do_not_end_a_poll(struct ct *t)
{
	struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH);

	t->a = ct_qp(t, &(struct ct_opts){ .cq = cq });
	t->b = ct_qp(t, &(struct ct_opts){});
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);

	/* News of an unsignaled WRITE reaches the CQ before a receive does. */
	ct_recv(t->a, 1, 0, 0);
	post_writes(t->a, 2, 1, 2);
	ct_settle();
	ct_post(t->b, ct_send(t, 3, CT_SIGNAL, 0, 0));
	ct_done(t->b, 3, IB_WC_SEND);
	ct_settle();
	ct_check(t, ct_poll(cq), "the poll stopped short of the receive");
	ct_equal(t, cq->wc.wr_id, 1);
}

static void one_acknowledgment_is_polled_a_completion_at_a_time(struct ct *t)
{
	ct_connect(t);
	for (u32 round = 0; round < 4; round++) {
		/* Three signaled requests, each followed by unsignaled ones */
		post_writes(t->a, 0, 7, 2);
		ct_settle();
		for (u32 id = 1; id < 7; id += 2)
			ct_done(t->a, id, IB_WC_RDMA_WRITE);
	}
	ct_ping(t->a, t->b);
}

/* Something is ready, so an arm must say so or raise an event. */
static void check_not_missed(struct ct_cq *cq)
{
	int events = atomic_read(&cq->events);

	if (!ct_arm(cq, ARM_OR_TELL))
		ct_await_events(cq, events + 1);
}

static void arming_reports_what_is_ready_but_unpolled(struct ct *t)
{
	ct_connect(t);
	t->a->scq->never_arm = true;
	t->b->rcq->never_arm = true;

	ct_send_one(t, 1, 0);
	check_not_missed(t->b->rcq);
	ct_received(t->b, 1, 0);

	/* The rest of a cumulative acknowledgment */
	post_writes(t->a, 2, 4, 1);
	ct_settle();
	for (u32 id = 2; id < 6; id++) {
		check_not_missed(t->a->scq);
		ct_done(t->a, id, IB_WC_RDMA_WRITE);
	}

	/* The rest of a flush */
	ct_recvs(t->b, 6, 3, 0);
	ct_move(t->b, IB_QPS_ERR, NULL);
	for (u32 id = 6; id < 9; id++) {
		check_not_missed(t->b->rcq);
		ct_flushed(t->b, IB_WC_RECV, id, 1);
	}
}

static void arming_without_polling_wakes_for_the_next_completion(struct ct *t)
{
	struct ct_cq *cq;

	ct_connect(t);
	cq = t->b->rcq;
	for (u32 i = 0; i < 5; i++) {
		int events = atomic_read(&cq->events);

		ct_arm(cq, IB_CQ_NEXT_COMP);
		ct_send_one(t, i, 0);
		ct_await_events(cq, events + 1);
	}
	for (u32 i = 0; i < 5; i++)
		ct_received(t->b, i, 0);
}

/* An index with few bits comes round to where the last arm left it. */
static void arming_works_after_many_laps_of_polling(struct ct *t)
{
	static const u32 between_arms[] = { 512, 1024, 32 };
	struct ct_wr **wrs = ct_alloc(t, (32 + 1) * sizeof(*wrs));
	struct ct_cq *cq;

	ct_connect(t, .send_wr = 32, .recv_wr = 32);
	cq = t->b->rcq;
	cq->never_arm = true;

	for (u32 round = 0; round < ARRAY_SIZE(between_arms); round++) {
		int events = atomic_read(&cq->events);

		ct_arm(cq, IB_CQ_NEXT_COMP);
		for (u32 sent = 0; sent < between_arms[round]; sent += 32) {
			ct_recvs(t->b, sent, 32, 0);
			for (u32 i = 0; i < 32; i++)
				wrs[i] = ct_send(t, sent, i == 31 ? CT_SIGNAL : 0, 0, 0);
			ct_post_all(t->a, wrs);
			ct_await_events(cq, events + 1);
			ct_done(t->a, sent, IB_WC_SEND);
			for (u32 i = 0; i < 32; i++)
				ct_received(t->b, sent + i, 0);
		}
	}
}

static void handler_runs_once_per_arm_and_never_unarmed(struct ct *t)
{
	struct ct_cq *cq;

	ct_connect(t);
	cq = t->b->rcq;
	cq->never_arm = true;

	ct_send_one(t, 1, 0);
	ct_received(t->b, 1, 0);
	ct_settle();
	ct_equal(t, atomic_read(&cq->events), 0);

	ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_send_one(t, 2, 0);
	ct_await_events(cq, 1);
	ct_send_one(t, 3, 0);
	ct_recv(t->b, 4, 0, 0);
	ct_move(t->b, IB_QPS_ERR, NULL);
	ct_recv(t->b, 5, 0, 0);
	ct_settle();
	ct_equal(t, atomic_read(&cq->events), 1);
}

static void check_outside_verbs(struct ct_cq *cq, const struct ib_wc *unused)
{
	/* With interrupts off the failure is only recorded, and the verb returns. */
	bool inside = in_task() && current == cq->t->task;

	guard(irqsave)();
	ct_check(cq->t, !inside, "the handler ran inside a verb");
}

static void handler_never_runs_inside_a_verb(struct ct *t)
{
	struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH);

	cq->hook = check_outside_verbs;
	cq->never_arm = true;
	ct_connect(t, .cq = cq);

	ct_recv(t->a, 1, 0, 0);
	ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_await_events(cq, 1);
	ct_flushed(t->a, IB_WC_RECV, 1, 1);

	ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_post(t->a, ct_send(t, 2, 0, 0, 0));
	ct_await_events(cq, 2);
	ct_flushed(t->a, IB_WC_SEND, 2, 1);

	ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_recv(t->a, 3, 0, 0);
	ct_await_events(cq, 3);
	ct_arm(cq, IB_CQ_NEXT_COMP);
	ct_flushed(t->a, IB_WC_RECV, 3, 1);
}

static void solicited_arming_wakes_for_solicited_receives_and_errors(struct ct *t)
{
	struct ct_cq *cq;

	ct_connect(t);
	cq = t->b->rcq;
	cq->never_arm = true;

	ct_arm(cq, IB_CQ_SOLICITED);
	ct_send_one(t, 1, IB_SEND_SOLICITED);
	ct_await_events(cq, 1);
	ct_received(t->b, 1, 0);

	ct_arm(cq, IB_CQ_SOLICITED_MASK);
	ct_send_one(t, 2, IB_SEND_SOLICITED);
	ct_await_events(cq, 2);
	ct_received(t->b, 2, 0);

	ct_recv(t->b, 3, 0, 0);
	ct_arm(cq, IB_CQ_SOLICITED);
	ct_move(t->b, IB_QPS_ERR, NULL);
	ct_await_events(cq, 3);
	ct_flushed(t->b, IB_WC_RECV, 3, 1);
}

static void cq_is_at_least_as_large_as_requested(struct ct *t)
{
	const u32 sizes[] = { 1, 63, 64, 65, t->dev->attrs.max_cqe };
	/* SMC-R asks for nearly 32,768 whatever max_cqe is, so a device may allow that many. */
	struct ib_cq_init_attr attr = { .cqe = max(t->dev->attrs.max_cqe, SZ_32K) + 1 };
	struct ib_cq *ibcq;

	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, sizes[i]);

		ct_check(t, cq->cq->cqe >= sizes[i], "asked for %u, got %d", sizes[i], cq->cq->cqe);
		ct_release(t, cq);
	}

	ibcq = ib_create_cq(t->dev, NULL, NULL, NULL, &attr);
	if (!IS_ERR(ibcq))
		ib_destroy_cq(ibcq);
	ct_equal(t, PTR_ERR_OR_ZERO(ibcq), -EINVAL);
}

static void full_cq_has_room_for_what_the_consumer_did_not_count(struct ct *t)
{
	struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, 128);
	u32 room = cq->cq->cqe;

	t->a = ct_qp(t, &(struct ct_opts){ .cq = cq, .recv_wr = room });
	t->b = ct_qp(t, &(struct ct_opts){});
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);

	ct_recvs(t->a, 0, room, 0);
	for (u32 i = 1; i <= room; i++) {
		bool signaled = i % 8 == 0 || i == room;

		ct_post(t->b, ct_send(t, i, signaled ? CT_SIGNAL : 0, 0, 0));
		if (signaled)
			ct_done(t->b, i, IB_WC_SEND);
	}
	post_writes(t->a, 0, 4, 5);
	ct_settle();

	for (u32 i = 0; i < room; i++)
		ct_received(t->a, i, 0);
	ct_ping(t->a, t->b);
}

static void small_cq_holds_the_unsignaled_writes_of_many_qps(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, 16), .send_wr = 2, .recv_wr = 1 };

	for (u32 i = 0; i < 140; i++) {
		t->a = ct_qp(t, &opts);
		ct_start(t->a, t->a);
		post_writes(t->a, 0, 1, 2);
	}
	ct_settle();
	post_writes(t->a, 1, 1, 1);
	ct_done(t->a, 1, IB_WC_RDMA_WRITE);
}

#define SHARERS	6
#define TURNS	8

static void one_cq_serves_many_qps_in_both_directions(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, SHARERS * 2 * TURNS) };
	u32 next[SHARERS][2] = {};
	struct ct_qp *qps[SHARERS];

	for (u32 i = 0; i < SHARERS; i++)
		qps[i] = ct_qp(t, &opts);
	for (u32 i = 0; i < SHARERS; i++) {
		ct_start(qps[i], qps[i ^ 1]);
		ct_recvs(qps[i], i * TURNS, TURNS, 0);
	}
	for (u32 turn = 0; turn < TURNS; turn++)
		for (u32 i = 0; i < SHARERS; i++)
			ct_post(qps[i], ct_send(t, i * TURNS + turn, CT_SIGNAL, 0, 0));

	for (u32 left = SHARERS * 2 * TURNS; left; left--) {
		const struct ib_wc *wc = ct_next(opts.cq);
		u32 i = (u32)wc->wr_id / TURNS;

		ct_equal(t, wc->status, IB_WC_SUCCESS);
		ct_check(t, i < SHARERS && wc->qp == qps[i]->qp, "%llu is astray", wc->wr_id);
		ct_equal(t, wc->wr_id, i * TURNS + next[i][wc->opcode == IB_WC_RECV]++);
	}
	ct_quiet(opts.cq);
}

#define CROWD	200

/* Bursts of messages between the QPs, each of which has to complete with no further traffic */
static void hundreds_of_qps_on_a_cq_that_the_core_polls_lose_no_wake_up(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_SOFTIRQ, 2048), .send_wr = 16, .recv_wr = 4 };
	struct ct_qp **qps = ct_alloc(t, CROWD * sizeof(*qps));

	for (u32 i = 0; i < CROWD; i++)
		qps[i] = ct_qp(t, &opts);
	for (u32 i = 0; i < CROWD; i++)
		ct_start(qps[i], qps[i ^ 1]);

	for (u32 turn = 0; turn < CROWD; turn++) {
		u32 burst = 1 + turn % 4, sends = 0;

		for (u32 i = 0; i < burst; i++) {
			u32 from = (37 * turn + i / 2 * 50) % CROWD;

			ct_recv(qps[from ^ 1], turn, 0, 0);
			ct_post(qps[from], ct_send(t, turn, CT_SIGNAL, 0, 0));
		}
		for (u32 i = 0; i < 2 * burst; i++) {
			const struct ib_wc *wc = ct_next(opts.cq);

			ct_equal(t, wc->status, IB_WC_SUCCESS);
			ct_equal(t, wc->wr_id, turn);
			sends += wc->opcode == IB_WC_SEND;
		}
		ct_equal(t, sends, burst);
	}
	ct_quiet(opts.cq);
}

static void flush_is_not_starved_by_a_busy_qp_on_the_same_cq(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH) };
	struct ct_qp *idle = ct_qp(t, &opts);

	t->b = ct_qp(t, &opts);
	t->a = ct_qp(t, &(struct ct_opts){});
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);
	ct_move(idle, IB_QPS_INIT, NULL);
	ct_recv(idle, 1000, 0, 0);

	/* No poll ever finds the CQ empty. */
	for (u32 i = 0; i < 4; i++)
		ct_send_one(t, i, 0);
	ct_move(idle, IB_QPS_ERR, NULL);
	for (u32 i = 4; ct_next(opts.cq)->qp != idle->qp; i++) {
		ct_check(t, i < 100, "the flush is still waiting");
		ct_send_one(t, i, 0);
	}
	ct_equal(t, opts.cq->wc.wr_id, 1000);
}

const struct ct_case ct_notify_cases[] = {
	CT_CASE(short_poll_leaves_nothing_behind),
	CT_CASE(entries_without_a_completion_do_not_end_a_poll),
	CT_CASE(one_acknowledgment_is_polled_a_completion_at_a_time),
	CT_CASE(arming_reports_what_is_ready_but_unpolled),
	CT_CASE(arming_without_polling_wakes_for_the_next_completion),
	CT_CASE(arming_works_after_many_laps_of_polling),
	CT_CASE(handler_runs_once_per_arm_and_never_unarmed),
	CT_CASE(handler_never_runs_inside_a_verb),
	CT_CASE(solicited_arming_wakes_for_solicited_receives_and_errors),
	CT_CASE(cq_is_at_least_as_large_as_requested),
	CT_CASE(full_cq_has_room_for_what_the_consumer_did_not_count),
	CT_CASE(small_cq_holds_the_unsignaled_writes_of_many_qps),
	CT_CASE(one_cq_serves_many_qps_in_both_directions),
	CT_CASE(hundreds_of_qps_on_a_cq_that_the_core_polls_lose_no_wake_up),
	CT_CASE(flush_is_not_starved_by_a_busy_qp_on_the_same_cq),
	{}
};
