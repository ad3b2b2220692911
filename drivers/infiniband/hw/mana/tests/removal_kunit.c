// SPDX-License-Identifier: GPL-2.0
/* Probe and removal. The rig checks afterwards that the firmware and mana.ko hold nothing. */

#include <linux/delay.h>

#include "rig.h"

/* A trial object that the firmware will not destroy stays, with its regions and the adapter. */
static u32 left_by_refusal(u32 code)
{
	switch (code) {
	case MANA_CMD_DESTROY_PD:
		return 1;
	case MANA_CMD_DESTROY_EQ:
	case MANA_CMD_DESTROY_CQ:
		return 3;
	case MANA_CMD_DESTROY_QP:
		return 7;
	default:
		return 0;
	}
}

static void probe_that_is_refused_at_any_step_leaves_nothing_else(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 step, failures = 0;

	fake_unplug(rig);
	for (step = 0; !rig->fw.script.count; step++) {
		rig->fw.refused = 0;
		fake_script(rig, FAKE_ANY, FAKE_REFUSE, step, 1);
		failures += !fake_plug(rig);

		/* The refusal is for the probe alone. If it is unused, this was the last step. */
		rig->fw.script.skip = FAKE_ALWAYS;
		fake_unplug(rig);
		KUNIT_EXPECT_LE_MSG(test, fake_firmware_forget(rig),
				    left_by_refusal(rig->fw.refused), "step %u", step);
	}

	/* The limits, the adapter and the MAC address. The core's own commands come later. */
	KUNIT_EXPECT_GE(test, failures, 3);
}

static void probe_is_tried_again_until_the_firmware_is_ready(struct kunit *test)
{
	struct rig *rig = test->priv;

	fake_unplug(rig);
	fake_script(rig, MANA_CMD_GET_CAPS, FAKE_REFUSE, 0, 2);
	KUNIT_EXPECT_NULL(test, fake_plug(rig));
	flush_delayed_work(&fake_binding(rig)->retry);
	KUNIT_EXPECT_NULL(test, fake_binding(rig)->dev);
	flush_delayed_work(&fake_binding(rig)->retry);
	KUNIT_EXPECT_NOT_NULL(test, fake_binding(rig)->dev);
}

static void probe_is_tried_again_if_the_core_got_no_gsi_qp(struct kunit *test)
{
	struct rig *rig = test->priv;

	fake_unplug(rig);
	fake_script(rig, MANA_CMD_CREATE_UD_QP, FAKE_REFUSE, 0, 1);
	KUNIT_EXPECT_NULL(test, fake_plug(rig));
	flush_delayed_work(&fake_binding(rig)->retry);
	KUNIT_ASSERT_NOT_NULL(test, fake_binding(rig)->dev);
	KUNIT_EXPECT_TRUE(test, mana_ib_has_gsi(fake_binding(rig)->dev));
}

static void servicing_is_heard_again_after_a_reset(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct gdma_dev *gd = &rig->mana.gc.mana_ib;

	fake_unplug(rig);
	gd->is_suspended = true;
	fake_begin_reset(rig);
	fake_end_reset(rig);
	KUNIT_EXPECT_NOT_NULL(test, fake_plug(rig));
	KUNIT_EXPECT_FALSE(test, gd->rdma_teardown);
	KUNIT_EXPECT_FALSE(test, gd->is_suspended);
}

static void probe_gives_up_in_the_end(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 i;

	fake_unplug(rig);
	fake_script(rig, MANA_CMD_GET_CAPS, FAKE_SILENT, 0, 100);
	fake_plug(rig);
	for (i = 0; i < 20; i++)
		flush_delayed_work(&fake_binding(rig)->retry);
	KUNIT_EXPECT_EQ(test, rig->fw.script.count, 100 - 7);
}

/*
 * Remove the device, with the error work left to the driver. @hook runs in the
 * consumer's remove callback. A tick is one jiffy, instead of half a second.
 */
static void remove_with(struct rig_qp *qp, void (*hook)(struct rig *rig))
{
	struct rig *rig = qp->rig;

	enable_work(&to_mqp(qp->ibqp)->error_work);
	rig->dev->removal_tick = 1;
	rig->context = qp;
	rig->on_removal = hook;
	fake_commands(rig);
	fake_unplug(rig);
}

/* Be slow, but keep destroying something. Stop early if the QP fails. */
static void dawdle(struct rig *rig, u32 ticks)
{
	struct rig_qp *qp = rig->context;

	for (; ticks && !READ_ONCE(qp->events); ticks--) {
		struct ib_mr *mr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1);

		if (!IS_ERR(mr))
			ib_dereg_mr(mr);
		schedule_timeout_uninterruptible(1);
	}
}

static void say_goodbye_slowly(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	dawdle(rig, 100);
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	fake_ack(qp, RIG_PSN);
	/* An acknowledgment that nobody has polled is no stall. */
	dawdle(rig, 50);
	EXPECT_WCS(rig->test, qp->send_cq, "1");
	KUNIT_EXPECT_EQ(rig->test, qp->events, 0);
}

static void slow_consumer_on_a_healthy_adapter_can_say_goodbye(struct kunit *test)
{
	remove_with(rig_qp(test, IB_QPT_RC), say_goodbye_slowly);
	KUNIT_EXPECT_NULL(test, ((struct rig *)test->priv)->dev);
}

static void poll_a_datagram_late(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	dawdle(rig, 50);
	EXPECT_WCS(rig->test, qp->send_cq, "1");
	KUNIT_EXPECT_EQ(rig->test, qp->events, 0);
}

/* Removal reads an RC QP's acknowledgments for itself, but not the CQEs of datagrams. */
static void datagram_that_nobody_has_polled_is_no_stall(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ud_sent(qp, 0);
	remove_with(qp, poll_a_datagram_late);
}

static void expect_flushed_already(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	EXPECT_WCS(rig->test, qp->send_cq, "1:flush");
	KUNIT_EXPECT_EQ(rig->test, qp->events, 1);

	/* A QP that failed on purpose is no news. */
	KUNIT_EXPECT_EQ(rig->test, atomic64_read(&rig->dev->stats.values[MANA_STAT_FAILED_QPS]), 0);
}

static void silent_firmware_costs_one_command_and_fails_the_qps_first(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig *rig = qp->rig;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig->leaks = list_count_nodes(&rig->fw.objects);
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
	remove_with(qp, expect_flushed_already);
	EXPECT_COMMANDS(test, "other?");
	KUNIT_EXPECT_NULL(test, rig->dev);
}

static void link_that_is_down_fails_the_qps_first(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	qp->rig->dev->ports[0].up = false;
	remove_with(qp, expect_flushed_already);
}

static void wait_for_a_flush(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	dawdle(rig, 200);
	EXPECT_WCS(rig->test, qp->send_cq, "1:flush");
}

static void qp_whose_sends_stand_still_is_failed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	remove_with(qp, wait_for_a_flush);
}

static void kill_the_firmware_and_wait(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	rig->leaks = list_count_nodes(&rig->fw.objects);
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
	/* Less than it takes to be found stuck, even with the 100 ms that a stop is given */
	schedule_timeout_uninterruptible(10 + HZ / 10);
	KUNIT_EXPECT_EQ(rig->test, rig_state(qp), IB_QPS_ERR);
}

static void firmware_that_dies_during_the_removal_is_noticed(struct kunit *test)
{
	remove_with(rig_qp(test, IB_QPT_RC), kill_the_firmware_and_wait);
}

static void try_to_start_over(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_RESET), 0);
	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_INIT), -ECONNABORTED);
	KUNIT_EXPECT_PTR_EQ(rig->test, rig_try_qp(rig, &qp->shape), ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test, rig_try_cq(rig, 7, 1), ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test, ib_alloc_pd(&rig->dev->ibdev, 0), ERR_PTR(-ECONNABORTED));
}

static void new_connections_get_an_error_that_consumers_retry(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 32));

	qp->rig->dev->ports[0].up = false;
	remove_with(qp, try_to_start_over);
}

static void send_a_mad_twice(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	KUNIT_EXPECT_EQ(rig->test, rig_state(qp), IB_QPS_ERR);
	EXPECT_WCS(rig->test, qp->send_cq, "1");
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(qp, IB_WR_SEND, SIGNALED), -ECONNABORTED);

	/* Another message */
	rig->ah.gsi_sends = 0;
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	EXPECT_WCS(rig->test, qp->send_cq, "3");
}

static void failed_gsi_qp_loses_each_mad_once_and_refuses_its_retry(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	qp->rig->dev->ports[0].up = false;
	remove_with(qp, send_a_mad_twice);
}

static void send_a_mad_until_refused(struct rig *rig)
{
	u32 sent = 0;

	while (sent < 10 && !rig_try_send(rig->context, IB_WR_SEND, SIGNALED))
		sent++;
	KUNIT_EXPECT_EQ(rig->test, sent, 3);
}

static void unanswered_mad_is_sent_three_times_during_a_removal(struct kunit *test)
{
	remove_with(rig_qp(test, IB_QPT_GSI), send_a_mad_until_refused);
}

static DECLARE_COMPLETION(unstuck);

static void get_stuck(struct rig *rig)
{
	wait_for_completion(&unstuck);
}

/* Wait for the next device, which the driver makes once the one before is out of the way. */
static bool successor_comes(struct rig *rig, u32 ms)
{
	for (; ms && !READ_ONCE(fake_binding(rig)->dev); ms -= 20)
		msleep(20);
	return ms;
}

static void stuck_consumer_does_not_keep_the_adapter(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig *rig = qp->rig;

	reinit_completion(&unstuck);
	remove_with(qp, get_stuck);
	KUNIT_EXPECT_NOT_NULL(test, rig->dev);
	KUNIT_EXPECT_TRUE(test, list_empty(&rig->fw.objects));

	/* The device that lingers serves its consumer from software alone. */
	fake_commands(rig);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);
	EXPECT_WCS(test, qp->send_cq, "1:flush");
	rig_arm(qp->recv_cq);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);
	KUNIT_EXPECT_PTR_EQ(test, ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1), ERR_PTR(-ETIMEDOUT));
	rig_destroy_qp(qp);
	EXPECT_COMMANDS(test, "");

	fake_plug(rig);
	KUNIT_EXPECT_TRUE(test, successor_comes(rig, 3000));
	KUNIT_EXPECT_NOT_NULL(test, rig->dev);

	complete_all(&unstuck);
	while (READ_ONCE(rig->dev))
		msleep(20);
}

static void nothing_is_flushed_until_a_reset_has_ended_dma(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig *rig = qp->rig;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig->dev->ports[0].has_master = true;
	fake_begin_reset(rig);
	remove_with(qp, expect_flushed_already);

	msleep(300);
	KUNIT_ASSERT_NOT_NULL(test, rig->dev);
	EXPECT_WCS(test, qp->send_cq, "");
	KUNIT_EXPECT_EQ(test, rig_try_recv(qp), 0);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);

	/* The old device goes first, so that the new one gets its name. */
	fake_end_reset(rig);
	KUNIT_EXPECT_NULL(test, fake_plug(rig));
	KUNIT_EXPECT_TRUE(test, successor_comes(rig, 5000));
	KUNIT_EXPECT_NULL(test, rig->dev);
	KUNIT_EXPECT_STREQ(test, dev_name(&fake_binding(rig)->dev->ibdev.dev), "mana_0");
}

static struct kunit_case removal_cases[] = {
	KUNIT_CASE(probe_that_is_refused_at_any_step_leaves_nothing_else),
	KUNIT_CASE(probe_is_tried_again_until_the_firmware_is_ready),
	KUNIT_CASE(probe_is_tried_again_if_the_core_got_no_gsi_qp),
	KUNIT_CASE(servicing_is_heard_again_after_a_reset),
	KUNIT_CASE(probe_gives_up_in_the_end),
	KUNIT_CASE(slow_consumer_on_a_healthy_adapter_can_say_goodbye),
	KUNIT_CASE(datagram_that_nobody_has_polled_is_no_stall),
	KUNIT_CASE(silent_firmware_costs_one_command_and_fails_the_qps_first),
	KUNIT_CASE(link_that_is_down_fails_the_qps_first),
	KUNIT_CASE(qp_whose_sends_stand_still_is_failed),
	KUNIT_CASE(firmware_that_dies_during_the_removal_is_noticed),
	KUNIT_CASE(new_connections_get_an_error_that_consumers_retry),
	KUNIT_CASE(failed_gsi_qp_loses_each_mad_once_and_refuses_its_retry),
	KUNIT_CASE(unanswered_mad_is_sent_three_times_during_a_removal),
	KUNIT_CASE(stuck_consumer_does_not_keep_the_adapter),
	KUNIT_CASE(nothing_is_flushed_until_a_reset_has_ended_dma),
	{}
};

RIG_SUITE("mana_ib_removal", removal_cases);
