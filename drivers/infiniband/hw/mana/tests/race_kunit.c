// SPDX-License-Identifier: GPL-2.0
/*
 * Races, without luck. Every lock of the data path turns interrupts off, so a
 * rival can get in only where they come back on. A probe on that tracepoint
 * runs the rival at the first such gap of an operation, then at the second, and
 * so on until there are no more.
 */

#include <linux/tracepoint.h>

#include "rig.h"

struct race {
	struct rig_qp *qp;
	void (*rival)(struct race *race);
	struct task_struct *task;
	struct rig_wr *chain;
	u32 gaps_to_go;
	u64 last_completed[2];	/* the wr_id, for sends and for receives */
	u32 completed;
	bool misordered;
};

static void find_irq_enable(struct tracepoint *tp, void *found)
{
	if (!strcmp(tp->name, "irq_enable"))
		*(struct tracepoint **)found = tp;
}

static void at_gap(void *data, unsigned long ip, unsigned long parent_ip)
{
	struct race *race = data;

	if (race->task != current || !in_task() || race->gaps_to_go--)
		return;

	race->task = NULL;
	race->rival(race);
}

/* Returns false if @operation had no gap number @gap, and the rival has not run. */
static bool run_race(struct race *race, void (*operation)(struct race *race), u32 gap)
{
	struct kunit *test = race->qp->rig->test;
	struct tracepoint *tp = NULL;
	bool ran;

	for_each_kernel_tracepoint(find_irq_enable, &tp);
	KUNIT_ASSERT_NOT_NULL(test, tp);
	KUNIT_ASSERT_EQ(test, tracepoint_probe_register(tp, at_gap, race), 0);

	race->gaps_to_go = gap;
	WRITE_ONCE(race->task, current);
	operation(race);
	ran = !xchg(&race->task, NULL);

	tracepoint_probe_unregister(tp, at_gap, race);
	tracepoint_synchronize_unregister();
	KUNIT_EXPECT_TRUE(test, ran || gap);
	return ran;
}

static void poll_all(struct race *race)
{
	struct rig_cq *cq = race->qp->send_cq;
	struct ib_wc wc;

	while (rig_poll_into(cq, 1, &wc)) {
		u64 *last = &race->last_completed[wc.opcode == IB_WC_RECV];

		race->misordered |= wc.wr_id <= *last;
		*last = wc.wr_id;
		race->completed++;
	}
}

/* A consumer that polls only when it is called, as the RDMA core does */
static void poll_and_arm(struct race *race)
{
	do {
		poll_all(race);
	} while (rig_arm(race->qp->send_cq));
}

static void on_event(struct rig_cq *cq)
{
	poll_and_arm(cq->context);
}

static void post_three(struct race *race)
{
	if (rig_try_send(race->qp, IB_WR_LOCAL_INV, SIGNALED) || rig_try_recv(race->qp) ||
	    rig_try_send(race->qp, IB_WR_SEND, 0))
		rig_violation(race->qp->rig, "a post was refused");
}

static void post_three_and_poll(struct race *race)
{
	post_three(race);
	poll_and_arm(race);
}

static void stop(struct race *race)
{
	rig_stop(race->qp);
}

/* A rival cannot sleep, so it leaves out the mutex and the command. */
static void stop_at_once(struct race *race)
{
	fake_enter(race->qp, IB_QPS_ERR, 0);
	mana_ib_kqp_stop(race->qp->k);
}

static void stop_and_poll(struct race *race)
{
	stop_at_once(race);
	poll_and_arm(race);
}

/* Each request must be flushed, with no poll that was not asked for. */
static void race_once(struct kunit *test, void (*operation)(struct race *race),
		      void (*rival)(struct race *race), bool busy, bool serialized)
{
	struct rig *rig = test->priv;
	u32 gap;

	for (gap = 0; ; gap++) {
		struct rig_shape shape = rig_shape(test, IB_QPT_RC);
		struct rig_cq *cq = rig_cq(test, 32);
		struct race race = { .rival = rival };
		bool ran;

		shape.send_cq = cq;
		shape.recv_cq = cq;
		shape.serialized = serialized;
		race.qp = rig_connected(test, &shape);
		cq->handler = on_event;
		cq->context = &race;
		rig->last_wr_id = 0;
		if (busy)
			post_three(&race);
		poll_and_arm(&race);
		ran = run_race(&race, operation, gap);
		rig_events(cq);
		rig_destroy_qp(race.qp);
		rig_destroy_cq(cq);
		if (!ran)
			break;

		KUNIT_EXPECT_EQ_MSG(test, race.completed, rig->last_wr_id, "gap %u", gap);
		KUNIT_EXPECT_FALSE_MSG(test, race.misordered, "gap %u", gap);
	}
}

/* In an idle queue no unacknowledged request shields a new one from being retired. */
static void race_to_a_flush(struct kunit *test, void (*operation)(struct race *race),
			    void (*rival)(struct race *race), bool serialized)
{
	race_once(test, operation, rival, true, serialized);
	race_once(test, operation, rival, false, serialized);
}

static void posts_at_any_step_of_the_move_to_error_are_flushed(struct kunit *test)
{
	race_to_a_flush(test, stop, post_three, false);
	race_to_a_flush(test, stop, post_three_and_poll, false);
}

static void lockless_posts_at_any_step_of_the_move_to_error_are_flushed(struct kunit *test)
{
	race_to_a_flush(test, stop, post_three, true);
	race_to_a_flush(test, stop, post_three_and_poll, true);
}

static void move_to_error_between_any_two_posts_loses_none(struct kunit *test)
{
	race_to_a_flush(test, post_three, stop_at_once, false);
	race_to_a_flush(test, post_three, stop_and_poll, false);
}

static void move_to_error_at_any_step_of_poll_and_arm_is_noticed(struct kunit *test)
{
	race_to_a_flush(test, poll_and_arm, stop_at_once, false);
}

static void reset(struct race *race)
{
	rig_reset(race->qp);
}

/* All of destruction but the freeing, which the poller could not survive itself. */
static void detach(struct race *race)
{
	mana_ib_kqp_detach(race->qp->k);
}

static void poll_during_reset_or_destruction_completes_nothing_twice(struct kunit *test)
{
	static void (* const operations[])(struct race *race) = { reset, detach };
	u32 i, gap, before;
	bool ran;

	for (i = 0; i < ARRAY_SIZE(operations); i++) {
		for (gap = 0, ran = true; ran; gap++) {
			struct rig_cq *cq = rig_cq(test, 32);
			struct race race = { .qp = rig_qp_on(test, cq), .rival = poll_all };

			post_three(&race);
			post_three(&race);
			fake_ack(race.qp, RIG_PSN);
			fake_receive(race.qp, CQE_SEND, 0, 0);
			rig_stop(race.qp);
			ran = run_race(&race, operations[i], gap);

			before = race.completed;
			poll_all(&race);
			KUNIT_EXPECT_EQ_MSG(test, race.completed, before, "gap %u", gap);
			KUNIT_EXPECT_FALSE_MSG(test, race.misordered, "gap %u", gap);
			rig_destroy_qp(race.qp);
			KUNIT_EXPECT_EQ(test, rig_poll_into(cq, 1, cq->rig->wcs), 0);
			rig_destroy_cq(cq);
		}
	}
}

static void try_posts(struct race *race)
{
	rig_try_send(race->qp, IB_WR_REG_MR, SIGNALED);
	rig_try_recv(race->qp);
}

static void post_during_reset_leaves_no_trace(struct kunit *test)
{
	bool ran;
	u32 gap;

	for (gap = 0, ran = true; ran; gap++) {
		struct race race = { .qp = rig_qp(test, IB_QPT_RC), .rival = try_posts };
		struct rig_qp *qp = race.qp;

		post_three(&race);
		ran = run_race(&race, reset, gap);
		rig_connect(qp);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_recv(qp);
		KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 8), 0x6442);
		KUNIT_EXPECT_EQ(test, qp->announced[RRESP], 32);

		rig_stop(qp);
		KUNIT_EXPECT_EQ(test, rig_poll_into(qp->send_cq, 4, qp->rig->wcs), 1);
		KUNIT_EXPECT_EQ(test, rig_poll_into(qp->recv_cq, 4, qp->rig->wcs), 1);
	}
}

static void post_sends(struct race *race)
{
	race->chain = rig_make_chain(race->qp, 3, IB_WR_SEND, 0);
	rig_post(race->qp, &race->chain->wr, NULL);
}

static void post_receives(struct race *race)
{
	u32 i;

	race->chain = rig_make_chain(race->qp, 3, IB_WR_SEND, 0);
	for (i = 0; i < 3; i++) {
		rig_make_recv(race->qp, &race->chain[i]);
		race->chain[i].recv.next = i < 2 ? &race->chain[i + 1].recv : NULL;
	}
	rig_post_recv(race->qp, &race->chain->recv, NULL);
}

static void poll_and_free(struct race *race)
{
	poll_all(race);
	if (race->completed)
		memset(race->chain, 0, race->completed * sizeof(*race->chain));
}

/* Without the queue's lock there is a gap wherever the CQ's is dropped. */
static void flushed_request_may_be_freed_before_its_post_returns(struct kunit *test)
{
	static void (* const operations[])(struct race *race) = { post_sends, post_receives };
	u32 i, gap;
	bool ran;

	for (i = 0; i < ARRAY_SIZE(operations); i++) {
		for (gap = 0, ran = true; ran; gap++) {
			struct rig_shape shape = rig_shape(test, IB_QPT_RC);
			struct race race = { .rival = poll_and_free };

			shape.send_cq = rig_cq(test, 32);
			shape.recv_cq = shape.send_cq;
			shape.serialized = true;
			race.qp = rig_connected(test, &shape);
			rig_stop(race.qp);
			ran = run_race(&race, operations[i], gap);
			poll_all(&race);
			KUNIT_EXPECT_EQ_MSG(test, race.completed, 3, "gap %u", gap);
		}
	}
}

static struct kunit_case race_cases[] = {
	KUNIT_CASE(posts_at_any_step_of_the_move_to_error_are_flushed),
	KUNIT_CASE(lockless_posts_at_any_step_of_the_move_to_error_are_flushed),
	KUNIT_CASE(move_to_error_between_any_two_posts_loses_none),
	KUNIT_CASE(move_to_error_at_any_step_of_poll_and_arm_is_noticed),
	KUNIT_CASE(poll_during_reset_or_destruction_completes_nothing_twice),
	KUNIT_CASE(post_during_reset_leaves_no_trace),
	KUNIT_CASE(flushed_request_may_be_freed_before_its_post_returns),
	{}
};

RIG_SUITE("mana_ib_race", race_cases);
