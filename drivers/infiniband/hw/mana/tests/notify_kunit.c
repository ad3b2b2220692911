// SPDX-License-Identifier: GPL-2.0
/* Arming a CQ: no wake-up is lost, and the handler is called by the rules. */

#include "datapath/poll.h"
#include "rig.h"

static void deliver(struct rig_qp *qp)
{
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
}

static void consume(struct rig_qp *qp, u32 count)
{
	while (count--) {
		deliver(qp);
		KUNIT_ASSERT_EQ(qp->rig->test, rig_poll_into(qp->recv_cq, 2, qp->rig->wcs), 1);
	}
}

static void one_arm_gives_one_call(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	consume(qp, 1);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 0);

	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 0);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 0);
}

static void first_arm_is_at_the_number_of_entries(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);

	rig_arm(cq);
	KUNIT_EXPECT_EQ(test, cq->rig->nr_doorbells, 1);
	KUNIT_EXPECT_EQ(test, cq->rig->doorbells[0].offset, DB_CQ);
	KUNIT_EXPECT_EQ(test, cq->rig->doorbells[0].value, 0x8000008000000031);
}

static void unrequested_interrupt_reaches_no_handler(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	/* Some adapters create a CQ armed. */
	qp->recv_cq->armed = true;
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(qp->recv_cq), 0);
}

static void arming_an_idle_cq_over_and_over_loses_nothing(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;
	u32 position, i;

	/* At every position, through the wrap of the ring and that of the doorbell's index */
	for (position = 0; position < 8 * cq->entries + 2; position++) {
		for (i = 0; i < (position ? 3 : 1000); i++)
			KUNIT_ASSERT_EQ(test, rig_arm(cq), 0);
		consume(qp, 1);
		KUNIT_ASSERT_EQ_MSG(test, rig_events(cq), 1, "position %u", position);
	}
}

static void arming_again_without_polling_gets_the_next_event(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;
	u32 i;

	for (i = 0; i < RIG_DEPTH; i++) {
		ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP);
		deliver(qp);
		KUNIT_ASSERT_EQ_MSG(test, rig_events(cq), 1, "round %u", i);
	}

	/* The consumer catches up with the last index that it armed. */
	ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP);
	KUNIT_EXPECT_EQ(test, rig_poll_into(cq, 64, qp->rig->wcs), RIG_DEPTH);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
}

static void arm_after_whole_laps_of_the_index_is_not_taken_for_a_repeat(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;
	u32 laps;

	for (laps = 1; laps <= 16; laps *= 2) {
		rig_arm(cq);
		consume(qp, laps * cq->entries);
		KUNIT_ASSERT_EQ_MSG(test, rig_events(cq), 1, "%u laps", laps);
		rig_arm(cq);
		consume(qp, 1);
		KUNIT_ASSERT_EQ_MSG(test, rig_events(cq), 1, "after %u laps", laps);
	}
}

static void unread_cqe_is_a_missed_event(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	/* The interrupt of the armed entry finds the consumer's poller already scheduled. */
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	EXPECT_WCS(test, cq, "");
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);

	KUNIT_EXPECT_EQ(test, rig_arm(cq), 1);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 1);
	EXPECT_WCS(test, cq, "1");
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
}

static void completion_left_by_a_short_poll_is_a_missed_event(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->send_cq;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, RIG_PSN + 1);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "1");
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 1);

	/* A consumer that does not ask is called instead. */
	KUNIT_EXPECT_EQ(test, ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP), 0);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	EXPECT_WCS(test, cq, "2");
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
}

static void flush_wakes_an_armed_cq_or_counts_as_missed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, 0);
	rig_recv(qp);
	KUNIT_EXPECT_EQ(test, rig_arm(qp->send_cq), 0);
	rig_stop(qp);

	KUNIT_EXPECT_EQ(test, rig_events(qp->send_cq), 1);
	KUNIT_EXPECT_EQ(test, rig_events(qp->recv_cq), 0);
	KUNIT_EXPECT_EQ(test, rig_arm(qp->recv_cq), 1);
}

static void post_in_error_wakes_an_armed_cq_later(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->send_cq;
	u32 i;

	rig_stop(qp);
	for (i = 0; i < 3; i++) {
		KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
		rig_send(qp, IB_WR_RDMA_WRITE, 0);
		KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
		KUNIT_EXPECT_EQ(test, rig_poll_into(cq, 2, qp->rig->wcs), 1);
	}
}

static void cq_that_is_never_armed_is_never_called(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	consume(qp, 5 * qp->recv_cq->entries);
	rig_send(qp, IB_WR_SEND, 0);
	rig_stop(qp);
	rig_recv(qp);

	KUNIT_EXPECT_EQ(test, rig_events(qp->send_cq) + rig_events(qp->recv_cq), 0);
	KUNIT_EXPECT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	KUNIT_EXPECT_EQ(test, rig_poll_into(qp->recv_cq, 2, qp->rig->wcs), 1);
}

static void solicited_arm_wakes_for_receives_and_errors(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	ib_req_notify_cq(cq->ibcq, IB_CQ_SOLICITED);
	consume(qp, 1);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);

	rig_recv(qp);
	ib_req_notify_cq(cq->ibcq, IB_CQ_SOLICITED_MASK);
	rig_stop(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
}

/* As if a second CPU took an interrupt while this one is in the handler */
static void interrupt_the_handler(struct rig_cq *cq)
{
	cq->handler = NULL;
	rig_arm(cq);
	mana_ib_hwcq_event(cq->k);
}

static void event_during_the_handler_runs_it_again_afterwards(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	qp->recv_cq->handler = interrupt_the_handler;
	rig_arm(qp->recv_cq);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(qp->recv_cq), 2);
}

static void poll_post_and_arm(struct rig_cq *cq)
{
	struct rig_qp *qp = cq->context;

	rig_poll(cq, 8);
	if (rig_arm(cq) || (cq->calls < 4 && rig_try_recv(qp)))
		rig_violation(cq->rig, "a verb failed in the handler");
}

static void handler_may_poll_post_and_arm(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	cq->handler = poll_post_and_arm;
	cq->context = qp;
	rig_arm(cq);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);

	/* Each call now posts a receive whose flush causes the next. */
	rig_stop(qp);
	drain_workqueue(qp->rig->dev->workqueue);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 4);
}

static void silenced_cq_calls_nobody_but_can_still_be_polled(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	rig_recv(qp);
	rig_arm(cq);
	rig_stop(qp);
	cq->ibcq->device->ops.pre_destroy_cq(cq->ibcq);
	cq->calls = 0;

	ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP);
	rig_recv(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 0);
	EXPECT_WCS(test, cq, "1:flush 2:flush");
}

static void event_dropped_by_a_crowded_eq_is_made_up_for(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;

	rig_arm(cq);
	KUNIT_EXPECT_FALSE(test, mana_ib_hwcq_recover_event(cq->k));

	deliver(qp);
	cq->interrupt = false;
	KUNIT_EXPECT_TRUE(test, mana_ib_hwcq_recover_event(cq->k));
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	KUNIT_EXPECT_FALSE(test, mana_ib_hwcq_recover_event(cq->k));

	/* The adapter has disarmed the CQ, and must hear of the next arm. */
	rig_arm(cq);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
}

static struct kunit_case notify_cases[] = {
	KUNIT_CASE(one_arm_gives_one_call),
	KUNIT_CASE(first_arm_is_at_the_number_of_entries),
	KUNIT_CASE(unrequested_interrupt_reaches_no_handler),
	KUNIT_CASE(arming_an_idle_cq_over_and_over_loses_nothing),
	KUNIT_CASE(arming_again_without_polling_gets_the_next_event),
	KUNIT_CASE(arm_after_whole_laps_of_the_index_is_not_taken_for_a_repeat),
	KUNIT_CASE(unread_cqe_is_a_missed_event),
	KUNIT_CASE(completion_left_by_a_short_poll_is_a_missed_event),
	KUNIT_CASE(flush_wakes_an_armed_cq_or_counts_as_missed),
	KUNIT_CASE(post_in_error_wakes_an_armed_cq_later),
	KUNIT_CASE(cq_that_is_never_armed_is_never_called),
	KUNIT_CASE(solicited_arm_wakes_for_receives_and_errors),
	KUNIT_CASE(event_during_the_handler_runs_it_again_afterwards),
	KUNIT_CASE(handler_may_poll_post_and_arm),
	KUNIT_CASE(silenced_cq_calls_nobody_but_can_still_be_polled),
	KUNIT_CASE(event_dropped_by_a_crowded_eq_is_made_up_for),
	{}
};

RIG_SUITE("mana_ib_notify", notify_cases);
