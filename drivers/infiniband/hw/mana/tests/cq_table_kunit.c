// SPDX-License-Identifier: GPL-2.0
/* mana.ko's CQ table, which we share with the netdev and with our other device. */

#include "rig.h"

/* An armed CQ with the id RIG_CQ_ID, which has had a QP and so accepts events */
static struct rig_cq *armed_cq(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 32);

	rig_destroy_qp(rig_qp_on(test, cq));
	rig_arm(cq);
	return cq;
}

static void late_event_is_harmless_and_the_next_cq_gets_its_own(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_cq *cq;

	rig_destroy_cq(armed_cq(test));
	fake_cq_interrupt(rig, RIG_CQ_ID);

	cq = armed_cq(test);
	fake_cq_interrupt(rig, RIG_CQ_ID);
	KUNIT_EXPECT_EQ(test, cq->calls, 1);
}

static void interrupt(struct rig *rig, const char *word)
{
	struct rig_cq *cq = rig->context;

	fake_cq_interrupt(rig, cq->id);
	if (cq->calls)
		rig_violation(rig, "a CQ that is being destroyed called its handler");
}

static void events_end_before_the_id_is_given_back(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->context = armed_cq(test);
	rig->on_command = interrupt;
	fake_commands(rig);
	rig_destroy_cq(rig->context);
	EXPECT_COMMANDS(test, "-cq");
}

static void id_beyond_the_table_is_refused(struct kunit *test)
{
	KUNIT_EXPECT_PTR_EQ(test, rig_try_cq(test->priv, FAKE_CQ_IDS, 1), ERR_PTR(-EPROTO));
	EXPECT_COMMANDS(test, "+region +cq -cq");
}

struct netdev_cq {
	struct gdma_queue **slot;
	struct delayed_work leave;
};

static void clear_slot(struct work_struct *work)
{
	WRITE_ONCE(*container_of(work, struct netdev_cq, leave.work)->slot, NULL);
}

/* The netdev's queue is freed already, so KASAN would see any look at it. */
static void reused_id_waits_until_the_netdev_has_cleared_its_slot(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct netdev_cq netdev = { .slot = &rig->mana.cq_table[RIG_CQ_ID] };
	struct gdma_queue *theirs = kzalloc_obj(*theirs);
	struct rig_cq *cq;

	*netdev.slot = theirs;
	kfree(theirs);
	INIT_DELAYED_WORK_ONSTACK(&netdev.leave, clear_slot);
	schedule_delayed_work(&netdev.leave, HZ / 10);
	cq = rig_try_cq(rig, RIG_CQ_ID, 1);
	flush_delayed_work(&netdev.leave);
	destroy_delayed_work_on_stack(&netdev.leave);

	KUNIT_EXPECT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_EXPECT_NOT_NULL(test, *netdev.slot);
}

static void stub_of_our_other_device_is_replaced_and_its_removal_spares_ours(struct kunit *test)
{
	struct mana_adapter *other = kunit_kzalloc(test, sizeof(*other), GFP_KERNEL);
	struct mana_cq_sink sink = {};
	struct rig *rig = test->priv;
	struct rig_cq *cq;

	KUNIT_ASSERT_NOT_NULL(test, other);
	other->gc = &rig->mana.gc;
	mana_ib_cq_table_init(other);
	KUNIT_EXPECT_EQ(test, mana_ib_cq_table_add(other, RIG_CQ_ID, &sink), 0);
	mana_ib_cq_table_del(other, RIG_CQ_ID);

	cq = rig_try_cq(rig, RIG_CQ_ID, 1);
	mana_ib_cq_table_withdraw(other);
	mana_ib_cq_table_free(other);
	KUNIT_EXPECT_NOT_ERR_OR_NULL(test, cq);
	KUNIT_EXPECT_NOT_NULL(test, rig->mana.cq_table[RIG_CQ_ID]);
}

static void removal_clears_our_slots(struct kunit *test)
{
	struct rig *rig = test->priv;

	armed_cq(test);
	fake_unplug(rig);
	KUNIT_EXPECT_TRUE(test, mem_is_zero(rig->mana.cq_table, sizeof(rig->mana.cq_table)));
}

static void sweep_makes_up_for_a_lost_event_and_goes_on(struct kunit *test)
{
	struct rig_cq *cq = armed_cq(test);
	struct delayed_work *sweep = &cq->rig->dev->ad.sweep;

	fake_nop(cq);
	cq->interrupt = false;

	enable_delayed_work(sweep);
	mana_ib_sweep_start(&cq->rig->dev->ad, cq->rig->dev->workqueue);
	flush_delayed_work(sweep);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	KUNIT_EXPECT_TRUE(test, delayed_work_pending(sweep));
}

static struct kunit_case cq_table_cases[] = {
	KUNIT_CASE(events_end_before_the_id_is_given_back),
	KUNIT_CASE(late_event_is_harmless_and_the_next_cq_gets_its_own),
	KUNIT_CASE(id_beyond_the_table_is_refused),
	KUNIT_CASE(reused_id_waits_until_the_netdev_has_cleared_its_slot),
	KUNIT_CASE(stub_of_our_other_device_is_replaced_and_its_removal_spares_ours),
	KUNIT_CASE(removal_clears_our_slots),
	KUNIT_CASE(sweep_makes_up_for_a_lost_event_and_goes_on),
	{}
};

RIG_SUITE("mana_ib_cq_table", cq_table_cases);
