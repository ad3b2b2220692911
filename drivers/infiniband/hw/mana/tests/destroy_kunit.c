// SPDX-License-Identifier: GPL-2.0
/* Destroy verbs that leave their firmware commands to a work item. */

#include <linux/iopoll.h>

#include "rig.h"

/* A QP of NFS, on one CQ */
static struct rig_qp *nfs_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 64));

	qp->rig->pd->res.kern_name = "rpcrdma";
	qp->send_cq->ibcq->res.kern_name = "rpcrdma";
	return qp;
}

KUNIT_DEFINE_ACTION_WRAPPER(free_qp, kfree, const void *);

/* The adapter's sides of the QP and the CQ have to outlast their verbs. */
static void destroy_connection(struct rig_qp *qp)
{
	ib_destroy_qp(qp->ibqp);
	list_del(&qp->node);
	KUNIT_EXPECT_EQ(qp->rig->test, kunit_add_action(qp->rig->test, free_qp, qp), 0);
	ib_destroy_cq(qp->send_cq->ibcq);
	qp->send_cq->ibcq = NULL;
	qp->rig->pd->res.kern_name = KBUILD_MODNAME;
}

static void nfs_waits_for_no_command_and_a_new_connection_does(struct kunit *test)
{
	struct rig_qp *qp = nfs_qp(test);
	struct rig *rig = qp->rig;
	struct ib_pd *pd = __ib_alloc_pd(&rig->dev->ibdev, 0, "rpcrdma");

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, pd);
	rig_enter(qp, IB_QPS_ERR);
	fake_commands(rig);

	disable_work(&rig->dev->destroy_work);
	destroy_connection(qp);
	ib_dealloc_pd(pd);
	EXPECT_COMMANDS(test, "");

	enable_and_queue_work(rig->dev->workqueue, &rig->dev->destroy_work);
	rig_cq(test, 1);
	EXPECT_COMMANDS(test, "RESET -qp -cq -mr -pd +region +cq");
}

/* Its consumer may free the buffers of its requests next. */
static void working_qp_is_destroyed_by_its_verb(struct kunit *test)
{
	struct rig_qp *qp = nfs_qp(test);
	struct rig *rig = qp->rig;

	fake_commands(rig);
	disable_work(&rig->dev->destroy_work);
	destroy_connection(qp);
	EXPECT_COMMANDS(test, "RESET -qp");
	enable_and_queue_work(rig->dev->workqueue, &rig->dev->destroy_work);
}

static struct rig_qp *doomed_qp;

static void destroy_doomed_qp(struct work_struct *work)
{
	destroy_connection(doomed_qp);
	WRITE_ONCE(doomed_qp, NULL);
}

static void expect_verbs_to_return(struct kunit *test)
{
	static DECLARE_WORK(verbs, destroy_doomed_qp);
	struct rig_qp *left;

	schedule_work(&verbs);
	read_poll_timeout(READ_ONCE, left, !left, USEC_PER_MSEC, 5 * USEC_PER_SEC, false,
			  doomed_qp);
	KUNIT_EXPECT_NULL_MSG(test, left, "the verbs are waiting");
}

static void destroy_during_the_command(struct rig *rig, const char *word)
{
	if (doomed_qp && !strcmp(word, "-qp"))
		expect_verbs_to_return(rig->test);
}

static void object_can_be_handed_over_while_the_unplug_destroys_it(struct kunit *test)
{
	struct rig_qp *qp = nfs_qp(test);
	struct rig *rig = qp->rig;

	rig_enter(qp, IB_QPS_ERR);
	fake_commands(rig);

	doomed_qp = qp;
	rig->on_command = destroy_during_the_command;
	mana_ib_objects_destroy_all(&rig->dev->ad);
	KUNIT_EXPECT_NULL(test, doomed_qp);
	KUNIT_EXPECT_NULL(test, strchr(fake_commands(rig), '!'));

	mana_ib_flush_destroys(rig->dev);
	EXPECT_COMMANDS(test, "");
	KUNIT_EXPECT_EQ(test, mana_ib_quarantined_pages(&rig->dev->ad), 0);
	rig->dev->ad.closer = NULL;
}

static void nfs_waits_for_no_reset_but_its_rings_do(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct mana_adapter *ad = &rig->dev->ad;

	doomed_qp = nfs_qp(test);
	rig_enter(doomed_qp, IB_QPS_ERR);
	ad->state = MANA_STATE_DRAINING;
	fake_begin_reset(rig);
	mana_ib_objects_destroy_all(ad);
	KUNIT_EXPECT_TRUE(test, mana_reset_pending(ad));

	expect_verbs_to_return(test);
	mana_ib_flush_destroys(rig->dev);
	KUNIT_EXPECT_GT(test, mana_ib_quarantined_pages(ad), 0);

	complete_all(&ad->dma_ended);
	while (READ_ONCE(doomed_qp))
		msleep(20);
	ad->state = MANA_STATE_LIVE;
	fake_unplug(rig);
	fake_end_reset(rig);
	while (READ_ONCE(rig->dev))
		msleep(20);
}

static struct kunit_case destroy_cases[] = {
	KUNIT_CASE(nfs_waits_for_no_command_and_a_new_connection_does),
	KUNIT_CASE(working_qp_is_destroyed_by_its_verb),
	KUNIT_CASE(object_can_be_handed_over_while_the_unplug_destroys_it),
	KUNIT_CASE(nfs_waits_for_no_reset_but_its_rings_do),
	{}
};

RIG_SUITE("mana_ib_destroy", destroy_cases);
