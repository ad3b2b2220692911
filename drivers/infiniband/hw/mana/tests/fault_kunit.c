// SPDX-License-Identifier: GPL-2.0
/* The error work: from a fatal event or an error CQE to the flush and the consumer's event. */

#include <linux/delay.h>

#include "rig.h"

static s64 failed_qps(struct rig *rig)
{
	return atomic64_read(&rig->dev->stats.values[MANA_STAT_FAILED_QPS]);
}

/* From now on the driver runs the error work by itself, as it does outside tests. */
static void release_error_work(struct rig_qp *qp)
{
	enable_work(&to_mqp(qp->ibqp)->error_work);
}

static void fatal_event_fails_its_own_qp_and_no_other(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 32);
	struct rig_qp *qp = rig_qp_on(test, cq), *other = rig_qp_on(test, cq);

	release_error_work(qp);
	release_error_work(other);
	rig_recv(qp);
	rig_recv(other);
	rig_arm(cq);
	fake_fatal(qp);
	fake_fatal_interrupt(qp->rig, 1);
	drain_workqueue(qp->rig->dev->workqueue);

	EXPECT_COMMANDS(test, "ERR");
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	EXPECT_WCS(test, cq, "1:flush");
	KUNIT_EXPECT_EQ(test, qp->events, 1);
	KUNIT_EXPECT_EQ(test, qp->last_event, IB_EVENT_QP_FATAL);
	KUNIT_EXPECT_EQ(test, rig_state(other), IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, failed_qps(qp->rig), 1);
}

static void error_that_a_completion_reports_raises_no_event(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, 0);
	fake_error(qp, RREQ, 0x162, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "");
	rig_error_work(qp);

	EXPECT_WCS(test, qp->send_cq, "1:162");
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);
	KUNIT_EXPECT_EQ(test, qp->events, 0);
}

static void one_failure_is_reported_once_and_the_next_again(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 failures;

	for (failures = 1; failures <= 2; failures++) {
		fake_fatal(qp);
		rig_error_work(qp);
		fake_fatal(qp);
		rig_error_work(qp);
		EXPECT_COMMANDS(test, "ERR");
		KUNIT_EXPECT_EQ(test, qp->events, failures);
		KUNIT_EXPECT_EQ(test, failed_qps(qp->rig), failures);
		rig_reset(qp);
		rig_connect(qp);
	}
}

static void fault_from_before_a_reset_is_forgotten(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	/* The work runs while the QP is in RESET. */
	fake_fatal(qp);
	rig_reset(qp);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_RESET);

	/* The work runs only when the QP is connected again. */
	fake_fatal_interrupt(qp->rig, qp->ibqp->qp_num);
	rig_connect(qp);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, qp->events, 0);
}

static void overflowed_cq_fails_its_qp_again_after_a_reset(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct rig_qp *qp = rig_qp_on(test, cq);
	u32 i;

	for (i = 0; i <= cq->entries; i++)
		fake_nop(cq);
	EXPECT_WCS(test, cq, "");
	rig_reset(qp);
	rig_connect(qp);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);
}

static void raise_and_wait(struct rig *rig, const char *word)
{
	rig->on_command = NULL;
	fake_fatal_interrupt(rig, *(u32 *)rig->context);
	flush_workqueue(rig->dev->workqueue);
}

static void event_during_or_after_destruction_is_ignored(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 qpn = qp->ibqp->qp_num;
	struct rig *rig = qp->rig;

	release_error_work(qp);
	rig->on_command = raise_and_wait;
	rig->context = &qpn;
	rig_destroy_qp(qp);
	raise_and_wait(rig, "");
	EXPECT_COMMANDS(test, "RESET -qp");
}

static void dawdle(struct rig *rig, const char *word)
{
	rig->on_command = NULL;
	complete(rig->context);
	msleep(50);
}

static void destruction_waits_for_an_error_work_that_is_running(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	DECLARE_COMPLETION_ONSTACK(running);

	qp->rig->on_command = dawdle;
	qp->rig->context = &running;
	release_error_work(qp);
	fake_fatal(qp);
	KUNIT_ASSERT_TRUE(test, wait_for_completion_timeout(&running, 10 * HZ));
	rig_destroy_qp(qp);
	EXPECT_COMMANDS(test, "ERR RESET -qp");
}

static struct kunit_case fault_cases[] = {
	KUNIT_CASE(fatal_event_fails_its_own_qp_and_no_other),
	KUNIT_CASE(error_that_a_completion_reports_raises_no_event),
	KUNIT_CASE(one_failure_is_reported_once_and_the_next_again),
	KUNIT_CASE(fault_from_before_a_reset_is_forgotten),
	KUNIT_CASE(overflowed_cq_fails_its_qp_again_after_a_reset),
	KUNIT_CASE(event_during_or_after_destruction_is_ignored),
	KUNIT_CASE(destruction_waits_for_an_error_work_that_is_running),
	{}
};

RIG_SUITE("mana_ib_fault", fault_cases);
