// SPDX-License-Identifier: GPL-2.0
/* The QP state machine, against a firmware that may refuse a command or not answer. */

#include "rig.h"

static struct rig_qp *new_qp(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp = rig_create_qp(test, &shape);

	fake_commands(qp->rig);
	return qp;
}

/* With one send and one receive outstanding, on one CQ */
static struct rig_qp *busy_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 32));

	rig_send(qp, IB_WR_SEND, 0);
	rig_recv(qp);
	qp->rig->context = qp;
	return qp;
}

static void query_shows_what_was_set_until_a_reset(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	ib_query_qp(qp->ibqp, &attr, 0, &init);
	KUNIT_EXPECT_EQ(test, attr.qp_state, IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, attr.sq_psn, RIG_PSN);
	KUNIT_EXPECT_EQ(test, attr.dest_qp_num, 0x654321);
	KUNIT_EXPECT_NULL(test, attr.ah_attr.grh.sgid_attr);

	rig_reset(qp);
	ib_query_qp(qp->ibqp, &attr, 0, &init);
	KUNIT_EXPECT_EQ(test, attr.qp_state, IB_QPS_RESET);
	KUNIT_EXPECT_EQ(test, attr.dest_qp_num, 0);
	KUNIT_EXPECT_EQ(test, attr.cap.max_send_wr, RIG_DEPTH);
}

static void illegal_moves_never_reach_the_firmware(struct kunit *test)
{
	struct rig_qp *qp = new_qp(test);

	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTR), -EINVAL);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTS), -EINVAL);
	rig_connect(qp);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_INIT), -EINVAL);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_SQD), -EOPNOTSUPP);
	rig_stop(qp);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTS), -EINVAL);
	EXPECT_COMMANDS(test, "ERR");
}

#define EXPECT_REFUSED(test, qp, state, field, value) do {			\
	struct ib_qp_attr attr;							\
	struct rig_qp *victim = (qp);						\
	int mask = rig_attr_for(victim, state, &attr);				\
										\
	attr.field = value;							\
	KUNIT_EXPECT_EQ(test, ib_modify_qp(victim->ibqp, &attr, mask), -EINVAL);\
} while (0)

static void values_that_the_adapter_cannot_hold_are_refused(struct kunit *test)
{
	struct rig_qp *qp = new_qp(test);

	EXPECT_REFUSED(test, qp, IB_QPS_INIT, pkey_index, 1);
	rig_enter(qp, IB_QPS_INIT);
	EXPECT_REFUSED(test, qp, IB_QPS_RTR, path_mtu, IB_MTU_4096 + 1);
	EXPECT_REFUSED(test, qp, IB_QPS_RTR, dest_qp_num, BIT(24));
	EXPECT_REFUSED(test, qp, IB_QPS_RTR, max_dest_rd_atomic, 17);
	EXPECT_REFUSED(test, qp, IB_QPS_RTR, min_rnr_timer, 32);
	rig_enter(qp, IB_QPS_RTR);
	EXPECT_REFUSED(test, qp, IB_QPS_RTS, max_rd_atomic, 9);
	EXPECT_REFUSED(test, qp, IB_QPS_RTS, retry_cnt, 8);
	EXPECT_REFUSED(test, qp, IB_QPS_RTS, rnr_retry, 8);
	EXPECT_REFUSED(test, qp, IB_QPS_RTS, timeout, 32);
	EXPECT_COMMANDS(test, "INIT RTR");
}

static void failed_step_changes_nothing_and_can_be_repeated(struct kunit *test)
{
	struct rig_qp *qp = new_qp(test);

	fake_script(qp->rig, FAKE_ANY, FAKE_REFUSE, 0, 1);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_INIT), -EPROTO);
	KUNIT_EXPECT_EQ(test, rig_try_recv(qp), -EINVAL);
	rig_enter(qp, IB_QPS_INIT);
	rig_enter(qp, IB_QPS_RTR);

	fake_script(qp->rig, FAKE_ANY, FAKE_SILENT, 0, 1);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTS), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_RTR);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -EINVAL);
	rig_enter(qp, IB_QPS_RTS);
	rig_send(qp, IB_WR_SEND, 0);
}

static void drain_works_on_a_qp_that_was_never_connected(struct kunit *test)
{
	struct rig_qp *qp = new_qp(test);

	rig_stop(qp);
	rig_recv(qp);
	EXPECT_WCS(test, qp->recv_cq, "1:flush");
}

static void expect_no_flush_yet(struct rig *rig, const char *word)
{
	struct rig_qp *qp = rig->context;

	if (*rig_poll(qp->send_cq, 4))
		rig_violation(rig, "a request was flushed before DMA had stopped");
}

static void flush_waits_until_the_adapter_has_stopped(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	qp->rig->on_command = expect_no_flush_yet;
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "2:flush 1:flush");
	rig_stop(qp);
	EXPECT_COMMANDS(test, "ERR");
}

/* The adapter rewinds the rings, so a doorbell from now on would announce old WQEs. */
static void post_during_reset(struct rig *rig, const char *word)
{
	expect_no_flush_yet(rig, word);
	if (!strcmp(word, "RESET") && (rig_try_recv(rig->context) || rig->nr_doorbells))
		rig_violation(rig, "a post during a reset failed, or rang a doorbell");
}

static void refused_move_to_error_stops_the_qp_by_a_reset(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	qp->rig->on_command = post_during_reset;
	fake_script(qp->rig, FAKE_ANY, FAKE_REFUSE, 0, 1);
	rig_stop(qp);
	EXPECT_COMMANDS(test, "ERR! RESET");
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);
	EXPECT_WCS(test, qp->send_cq, "2:flush 3:flush 1:flush");
}

static void unanswered_move_to_error_flushes_after_a_grace_period(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);
	ktime_t start = ktime_get();

	fake_script(qp->rig, FAKE_ANY, FAKE_SILENT, 0, 1);
	rig_stop(qp);
	KUNIT_EXPECT_GE(test, ktime_ms_delta(ktime_get(), start), 100);
	EXPECT_COMMANDS(test, "ERR?");
	EXPECT_WCS(test, qp->send_cq, "2:flush 1:flush");
}

static void failed_reset_flushes_what_it_would_have_discarded(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	qp->rig->on_command = post_during_reset;
	fake_script(qp->rig, FAKE_ANY, FAKE_REFUSE, 0, 1);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RESET), -EPROTO);
	EXPECT_COMMANDS(test, "RESET! ERR");
	EXPECT_WCS(test, qp->send_cq, "2:flush 3:flush 1:flush");
}

static void qp_is_destroyed_only_in_reset_or_init(struct kunit *test)
{
	struct rig_qp *qp = new_qp(test);

	rig_enter(qp, IB_QPS_INIT);
	rig_destroy_qp(qp);
	EXPECT_COMMANDS(test, "INIT -qp");

	rig_destroy_qp(rig_qp(test, IB_QPT_RC));
	EXPECT_COMMANDS(test, "RESET -qp");
}

/* As a poll on another CPU does, if it finds an error CQE */
static void queue_error_work(struct rig *rig, const char *word)
{
	struct work_struct *work = rig->context;

	if (!strcmp(word, "-qp") && queue_work(rig->dev->workqueue, work)) {
		cancel_work_sync(work);
		rig_violation(rig, "the error work could outlive its QP");
	}
}

static void error_work_cannot_be_queued_during_destruction(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig *rig = test->priv;

	rig->context = &to_mqp(qp->ibqp)->error_work;
	enable_work(rig->context);
	rig->on_command = queue_error_work;
	fake_commands(rig);
	rig_destroy_qp(qp);
	EXPECT_COMMANDS(test, "RESET -qp");
}

static void creation_that_is_refused_at_any_step_leaves_nothing(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig *rig = test->priv;
	u32 step, objects;

	shape.send_cq = rig_cq(test, 32);
	shape.recv_cq = shape.send_cq;
	objects = list_count_nodes(&rig->fw.objects);

	/* Five regions, and the QP */
	for (step = 0; step < 6; step++) {
		fake_script(rig, FAKE_ANY, FAKE_REFUSE, step, 1);
		KUNIT_ASSERT_PTR_EQ(test, rig_try_qp(rig, &shape), ERR_PTR(-EPROTO));
		KUNIT_EXPECT_EQ(test, list_count_nodes(&rig->fw.objects), objects);
	}
}

static struct kunit_case state_cases[] = {
	KUNIT_CASE(query_shows_what_was_set_until_a_reset),
	KUNIT_CASE(illegal_moves_never_reach_the_firmware),
	KUNIT_CASE(values_that_the_adapter_cannot_hold_are_refused),
	KUNIT_CASE(failed_step_changes_nothing_and_can_be_repeated),
	KUNIT_CASE(drain_works_on_a_qp_that_was_never_connected),
	KUNIT_CASE(flush_waits_until_the_adapter_has_stopped),
	KUNIT_CASE(refused_move_to_error_stops_the_qp_by_a_reset),
	KUNIT_CASE(unanswered_move_to_error_flushes_after_a_grace_period),
	KUNIT_CASE(failed_reset_flushes_what_it_would_have_discarded),
	KUNIT_CASE(qp_is_destroyed_only_in_reset_or_init),
	KUNIT_CASE(error_work_cannot_be_queued_during_destruction),
	KUNIT_CASE(creation_that_is_refused_at_any_step_leaves_nothing),
	{}
};

RIG_SUITE("mana_ib_state", state_cases);
