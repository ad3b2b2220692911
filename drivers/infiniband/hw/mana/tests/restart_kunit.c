// SPDX-License-Identifier: GPL-2.0
/* Restarting a GSI QP under its consumer, after the adapter has stopped it. */

#include "rig.h"

static void restart(struct rig_qp *qp, u32 expected_psn)
{
	struct kunit *test = qp->rig->test;

	fake_fatal(qp);
	rig_error_work(qp);
	EXPECT_COMMANDS(test, "RESET INIT RTR RTS");
	KUNIT_EXPECT_EQ(test, qp->acked + 1, expected_psn);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, qp->events, 0);
}

/* The adapter now sees the one-SGE WQEs with the ids @first to @last, from the ring's start. */
static void expect_ring(struct rig_qp *qp, enum fake_ring ring, u32 first, u32 last)
{
	u32 id, size = ring == SREQ ? 64 : 32;

	KUNIT_ASSERT_EQ(qp->rig->test, qp->announced[ring], (last + 1 - first) * size);
	for (id = first; id <= last; id++)
		KUNIT_EXPECT_EQ(qp->rig->test,
				fake_word(qp, ring, (id + 1 - first) * size - 12), id);
}

static void send_some(struct rig_qp *qp, u32 count)
{
	while (count--)
		rig_send(qp, IB_WR_SEND, SIGNALED);
}

static void failed_send_fails_alone(struct kunit *test)
{
	u32 polled;

	/* Whether or not the consumer has polled the error before the restart */
	for (polled = 0; polled < 2; polled++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

		qp->rig->last_wr_id = 0;
		send_some(qp, 4);
		rig_recv(qp);
		rig_recv(qp);
		fake_ud_sent(qp, 0);
		fake_error(qp, SREQ, 0x208, 0);
		if (polled)
			EXPECT_WCS(test, qp->send_cq, "1");

		restart(qp, RIG_PSN + 2);
		expect_ring(qp, SREQ, 3, 4);
		expect_ring(qp, RRESP, 5, 6);
		EXPECT_WCS(test, qp->send_cq, polled ? "2:208" : "1 2:208");

		fake_ud_sent(qp, 0);
		fake_ud_sent(qp, 0);
		fake_receive(qp, CQE_UD, 0, 0);
		EXPECT_WCS(test, qp->send_cq, "3 4");
		EXPECT_WCS(test, qp->recv_cq, "5");
	}
}

static void failure_wakes_the_consumer_and_precedes_later_successes(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	send_some(qp, 3);
	fake_error(qp, SREQ, 0x208, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	KUNIT_EXPECT_EQ(test, rig_arm(qp->send_cq), 0);
	restart(qp, RIG_PSN + 1);
	KUNIT_EXPECT_EQ(test, rig_events(qp->send_cq), 1);

	fake_ud_sent(qp, 0);
	fake_ud_sent(qp, 0);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "1:208");
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "2");
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "3");
}

static void post_unheard(struct rig *rig, const char *word)
{
	struct rig_qp *qp = list_first_entry(&rig->qps, struct rig_qp, node);

	if (strcmp(word, rig->context))
		return;
	if (rig_try_send(qp, IB_WR_SEND, SIGNALED) || rig->nr_doorbells)
		rig_violation(rig, "a send during a restart failed, or rang a doorbell");
	if (rig_try_recv(qp) || rig->nr_doorbells)
		rig_violation(rig, "a receive during a restart failed, or rang a doorbell");
}

static void posts_during_a_restart_wait_for_its_end(struct kunit *test)
{
	static char * const steps[] = { "RESET", "INIT", "RTR", "RTS" };
	struct rig *rig = test->priv;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(steps); i++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

		rig->last_wr_id = 0;
		send_some(qp, 1);
		fake_error(qp, SREQ, 0x208, 0);
		rig->on_command = post_unheard;
		rig->context = steps[i];
		restart(qp, RIG_PSN + 1);
		rig->on_command = NULL;
		expect_ring(qp, SREQ, 2, 2);
		expect_ring(qp, RRESP, 3, 3);
	}
}

static void restart_works_wherever_the_rings_have_got_to(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);
	u32 round, i, id, psn = RIG_PSN;
	struct ib_wc *wc = qp->rig->wcs;

	for (round = 55; round < 135; round++) {
		for (i = 0; i < round; i++) {
			send_some(qp, 1);
			fake_ud_sent(qp, 0);
			rig_poll(qp->send_cq, 1);
		}
		id = qp->rig->last_wr_id;
		send_some(qp, 5);
		fake_error(qp, SREQ, 0x208, 0);
		restart(qp, psn + round + 1);
		expect_ring(qp, SREQ, id + 2, id + 5);

		for (i = 0; i < 4; i++)
			fake_ud_sent(qp, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 8, wc), 5);
		KUNIT_EXPECT_EQ(test, wc[0].status, IB_WC_LOC_PROT_ERR);
		KUNIT_EXPECT_EQ(test, wc[4].status, IB_WC_SUCCESS);
		psn += round + 5;
	}
}

static void receive_error_costs_no_buffer_and_no_send(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	rig_recv(qp);
	rig_recv(qp);
	rig_recv(qp);
	send_some(qp, 1);
	fake_receive(qp, CQE_UD, 0, 0);
	fake_error(qp, RRESP, 0x102, 0);
	EXPECT_WCS(test, qp->recv_cq, "1");

	restart(qp, RIG_PSN);
	expect_ring(qp, RRESP, 2, 3);
	expect_ring(qp, SREQ, 4, 4);
	fake_receive(qp, CQE_UD, 0, 0);
	fake_ud_sent(qp, 0);
	EXPECT_WCS(test, qp->recv_cq, "2");
	EXPECT_WCS(test, qp->send_cq, "4");
}

static void event_without_a_cqe_fails_the_oldest_send(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	send_some(qp, 2);
	restart(qp, RIG_PSN + 1);
	expect_ring(qp, SREQ, 2, 2);
	KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	KUNIT_EXPECT_NE(test, qp->rig->wcs[0].status, IB_WC_SUCCESS);
}

static void second_failure_right_after_a_restart_is_reported_too(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	send_some(qp, 3);
	fake_error(qp, SREQ, 0x208, 0);
	restart(qp, RIG_PSN + 1);
	fake_error(qp, SREQ, 0x207, 0);

	qp->faults = 0;
	EXPECT_WCS(test, qp->send_cq, "1:208");
	KUNIT_EXPECT_GT(test, qp->faults, 0);
	restart(qp, RIG_PSN + 2);
	fake_ud_sent(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "2:207 3");
}

static void send_held_for_a_reset_just_after_a_restart_is_not_lost(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	send_some(qp, 1);
	fake_error(qp, SREQ, 0x208, 0);
	restart(qp, RIG_PSN + 1);
	mana_ib_kqp_halt(qp->k);
	send_some(qp, 1);
	rig_poll(qp->send_cq, 4);

	/* The reset fails, so the QP goes to ERR. A MAD is reported as sent, not flushed. */
	rig_stop(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 4), "1:208 2");
}

static void restart_that_times_out_at_any_step_fails_the_qp(struct kunit *test)
{
	static const char * const commands[] = {
		"RESET? ERR", "RESET INIT? ERR", "RESET INIT RTR? ERR", "RESET INIT RTR RTS? ERR",
	};
	u32 step;

	for (step = 0; step < ARRAY_SIZE(commands); step++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

		qp->rig->last_wr_id = 0;
		send_some(qp, 2);
		rig_recv(qp);
		fake_error(qp, SREQ, 0x208, 0);
		fake_fatal(qp);
		fake_script(qp->rig, FAKE_ANY, FAKE_SILENT, step, 1);
		rig_error_work(qp);
		qp->rig->ah.gsi_sent = false;
		send_some(qp, 1);

		EXPECT_COMMANDS(test, commands[step]);
		KUNIT_EXPECT_EQ(test, qp->events, 1);
		EXPECT_WCS(test, qp->send_cq, "1:208 2 4");
		EXPECT_WCS(test, qp->recv_cq, "3:flush");
	}
}

static void refused_step_is_tried_three_times(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	fake_script(qp->rig, FAKE_ANY, FAKE_REFUSE, 1, 2);
	fake_fatal(qp);
	rig_error_work(qp);
	EXPECT_COMMANDS(test, "RESET INIT! INIT! INIT RTR RTS");

	fake_script(qp->rig, FAKE_ANY, FAKE_REFUSE, 1, 3);
	fake_fatal(qp);
	rig_error_work(qp);
	EXPECT_COMMANDS(test, "RESET INIT! INIT! INIT! ERR");
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);
}

static void cqe_that_the_restart_reads_causes_no_second_one(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	send_some(qp, 2);
	fake_error(qp, SREQ, 0x208, 0);
	restart(qp, RIG_PSN + 1);
	rig_error_work(qp);
	EXPECT_COMMANDS(test, "");
}

static void overflow_cq(struct rig *rig, const char *word)
{
	struct rig_cq *cq = rig->context;
	u32 i;

	if (strcmp(word, "RTR"))
		return;
	for (i = 0; i <= cq->entries; i++)
		fake_nop(cq);
	rig_poll(cq, 1);
}

static void overflow_during_a_restart_is_not_forgotten(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	qp->rig->on_command = overflow_cq;
	qp->rig->context = qp->recv_cq;
	fake_fatal(qp);
	rig_error_work(qp);
	EXPECT_COMMANDS(test, "RESET INIT RTR RTS ERR");
}

static void recovery_by_the_mad_layer_has_nothing_left_to_do(struct kunit *test)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS, .cur_qp_state = IB_QPS_SQE };
	struct rig_qp *ud = rig_qp(test, IB_QPT_UD), *gsi = rig_qp(test, IB_QPT_GSI);
	int mask = IB_QP_STATE | IB_QP_CUR_STATE;

	KUNIT_EXPECT_EQ(test, ib_modify_qp(gsi->ibqp, &attr, mask), 0);
	KUNIT_EXPECT_EQ(test, ib_modify_qp(ud->ibqp, &attr, mask), -EINVAL);
	EXPECT_COMMANDS(test, "");
}

static struct kunit_case restart_cases[] = {
	KUNIT_CASE(failed_send_fails_alone),
	KUNIT_CASE(failure_wakes_the_consumer_and_precedes_later_successes),
	KUNIT_CASE(posts_during_a_restart_wait_for_its_end),
	KUNIT_CASE(restart_works_wherever_the_rings_have_got_to),
	KUNIT_CASE(receive_error_costs_no_buffer_and_no_send),
	KUNIT_CASE(event_without_a_cqe_fails_the_oldest_send),
	KUNIT_CASE(second_failure_right_after_a_restart_is_reported_too),
	KUNIT_CASE(send_held_for_a_reset_just_after_a_restart_is_not_lost),
	KUNIT_CASE(restart_that_times_out_at_any_step_fails_the_qp),
	KUNIT_CASE(refused_step_is_tried_three_times),
	KUNIT_CASE(cqe_that_the_restart_reads_causes_no_second_one),
	KUNIT_CASE(overflow_during_a_restart_is_not_forgotten),
	KUNIT_CASE(recovery_by_the_mad_layer_has_nothing_left_to_do),
	{}
};

RIG_SUITE("mana_ib_restart", restart_cases);
