// SPDX-License-Identifier: GPL-2.0
/* Probe and removal. The rig checks afterwards that the firmware and mana.ko hold nothing. */

#include "rig.h"

static void probe_that_is_refused_at_any_step_leaves_nothing(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 step, failures = 0;

	fake_unplug(rig);
	for (step = 0; !rig->fw.script.count; step++) {
		fake_script(rig, FAKE_ANY, FAKE_REFUSE, step, 1);
		failures += !fake_plug(rig);

		/* The refusal is for the probe alone. If it is unused, this was the last step. */
		rig->fw.script.skip = FAKE_ALWAYS;
		fake_unplug(rig);
		KUNIT_EXPECT_EQ_MSG(test, fake_firmware_forget(rig), 0, "step %u", step);
	}

	/* The limits, the adapter and the MAC address. The core's own commands come later. */
	KUNIT_EXPECT_GE(test, failures, 3);
}

static void expect_still_working(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	flush_workqueue(rig->dev->workqueue);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(rig->test, qp->send_cq, "1");
	rig->context = NULL;
}

static void consumer_can_still_say_goodbye(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->context = rig_qp(test, IB_QPT_RC);
	rig->on_removal = expect_still_working;
	fake_unplug(rig);
	KUNIT_EXPECT_NULL(test, rig->context);
}

static void end_the_grace_period(struct rig *rig)
{
	KUNIT_EXPECT_TRUE(rig->test, delayed_work_pending(&rig->dev->abandon));
	flush_delayed_work(&rig->dev->abandon);
}

static void wait_for_the_flush(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	end_the_grace_period(rig);
	rig_error_work(qp);
	EXPECT_WCS(rig->test, qp->send_cq, "1:flush");
	KUNIT_EXPECT_EQ(rig->test, qp->events, 1);

	/* A QP that failed on purpose is no news. */
	KUNIT_EXPECT_EQ(rig->test, atomic64_read(&rig->dev->stats.values[MANA_STAT_FAILED_QPS]), 0);
}

static void consumer_that_waits_on_a_dead_adapter_gets_a_flush(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->context = rig_qp(test, IB_QPT_RC);
	rig_send(rig->context, IB_WR_SEND, SIGNALED);
	rig->on_removal = wait_for_the_flush;
	fake_begin_reset(rig);
	fake_unplug(rig);
}

static void try_to_start_over(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	end_the_grace_period(rig);
	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_RESET), 0);
	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_INIT), -ENODEV);
	KUNIT_EXPECT_PTR_EQ(rig->test, rig_try_qp(rig, &qp->shape), ERR_PTR(-ENODEV));
}

static void no_qp_can_start_once_removal_has_failed_them_all(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->context = rig_qp_on(test, rig_cq(test, 32));
	rig->on_removal = try_to_start_over;
	fake_unplug(rig);
}

static void try_to_send_a_mad(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	end_the_grace_period(rig);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(rig->test, rig_state(qp), IB_QPS_ERR);
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(qp, IB_WR_SEND, SIGNALED), -ENODEV);
}

static void gsi_qp_then_stays_failed_and_refuses_sends(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->context = rig_qp(test, IB_QPT_GSI);
	rig->on_removal = try_to_send_a_mad;
	fake_unplug(rig);
}

static void removal_with_silent_firmware_ends_and_frees_no_ring(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig_qp(test, IB_QPT_RC);
	rig->leaks = list_count_nodes(&rig->fw.objects);
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
	fake_unplug(rig);
	KUNIT_EXPECT_NULL(test, rig->dev);
}

static struct kunit_case removal_cases[] = {
	KUNIT_CASE(probe_that_is_refused_at_any_step_leaves_nothing),
	KUNIT_CASE(consumer_can_still_say_goodbye),
	KUNIT_CASE(consumer_that_waits_on_a_dead_adapter_gets_a_flush),
	KUNIT_CASE(no_qp_can_start_once_removal_has_failed_them_all),
	KUNIT_CASE(gsi_qp_then_stays_failed_and_refuses_sends),
	KUNIT_CASE(removal_with_silent_firmware_ends_and_frees_no_ring),
	{}
};

RIG_SUITE("mana_ib_removal", removal_cases);
