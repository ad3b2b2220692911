// SPDX-License-Identifier: GPL-2.0
/* Probe and removal. The rig checks afterwards that the firmware and mana.ko hold nothing. */

#include <linux/delay.h>
#include <rdma/ib_cache.h>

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
 * Remove the device, with the error work left to the driver. @hook runs in the consumer's remove
 * callback; rig_exit() checks that it did.
 */
static void remove_with(struct rig_qp *qp, void (*hook)(struct rig *rig))
{
	struct rig *rig = qp->rig;

	enable_work(&to_mqp(qp->ibqp)->error_work);
	rig->context = qp;
	rig->on_removal = hook;
	fake_commands(rig);
	fake_unplug(rig);
}

static void expect_closed_already(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	EXPECT_WCS(rig->test, qp->send_cq, "1:flush");
	EXPECT_WCS(rig->test, qp->recv_cq, "2:ffe 3:flush");
	KUNIT_EXPECT_EQ(rig->test, rig->wcs[0].status, IB_WC_FATAL_ERR);
	KUNIT_EXPECT_EQ(rig->test, qp->events, 1);
	KUNIT_EXPECT_EQ(rig->test, qp->last_event, IB_EVENT_QP_FATAL);

	/* A QP that failed on purpose is no news. */
	KUNIT_EXPECT_EQ(rig->test, atomic64_read(&rig->dev->stats.values[MANA_STAT_FAILED_QPS]), 0);
}

static struct rig_qp *busy_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	return qp;
}

static void connections_are_closed_before_consumers_are_asked(struct kunit *test)
{
	remove_with(busy_qp(test), expect_closed_already);
	KUNIT_EXPECT_NULL(test, ((struct rig *)test->priv)->dev);
}

static void expect_error_after_the_message(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	EXPECT_WCS(rig->test, qp->recv_cq, "2 3:ffe");
}

static void close_keeps_a_message_that_has_arrived(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	fake_receive(qp, CQE_SEND, 1, 0);
	remove_with(qp, expect_error_after_the_message);
}

static void silent_firmware_costs_one_command(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);
	struct rig *rig = qp->rig;

	rig->leaks = list_count_nodes(&rig->fw.objects);
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
	remove_with(qp, expect_closed_already);
	EXPECT_COMMANDS(test, "other?");
	KUNIT_EXPECT_NULL(test, rig->dev);
}

static void try_to_start_over(struct rig *rig)
{
	struct rig_qp *qp = rig->context;

	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_RESET), 0);
	KUNIT_EXPECT_EQ(rig->test, rig_try_state(qp, IB_QPS_INIT), -ECONNABORTED);
	KUNIT_EXPECT_PTR_EQ(rig->test, rig_try_qp(rig, &qp->shape), ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test, rig_try_cq(rig, 7, 1), ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test, ib_alloc_pd(&rig->dev->ibdev, 0), ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test, ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1),
			    ERR_PTR(-ECONNABORTED));
	KUNIT_EXPECT_PTR_EQ(rig->test,
			    rdma_find_gid(&rig->dev->ibdev, &to_mqp(qp->ibqp)->source->gid,
					  IB_GID_TYPE_ROCE_UDP_ENCAP, NULL), ERR_PTR(-ENOENT));
}

static void new_connections_get_an_error_that_consumers_retry(struct kunit *test)
{
	remove_with(rig_qp_on(test, rig_cq(test, 32)), try_to_start_over);
}

static void deleted_gid_closes_its_connections_and_refuses_new_ones(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test), *other = rig_qp(test, IB_QPT_RC);
	const struct ib_gid_attr *gid = qp->ibqp->av_sgid_attr;
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *late = rig_create_qp(test, &shape);
	struct rig *rig = qp->rig;

	to_mqp(other->ibqp)->source = NULL;
	enable_work(&to_mqp(other->ibqp)->error_work);
	enable_work(&to_mqp(qp->ibqp)->error_work);
	rig_enter(late, IB_QPS_INIT);
	fake_commands(rig);

	/* The address leaves the firmware last, so that a disconnect request can still be sent. */
	KUNIT_EXPECT_EQ(test, mana_ib_del_gid(gid, NULL), 0);
	EXPECT_COMMANDS(test, "ERR other");
	rig->context = qp;
	expect_closed_already(rig);
	KUNIT_EXPECT_EQ(test, rig_state(other), IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, rig_try_state(late, IB_QPS_RTR), -ECONNABORTED);
}

static const struct ib_gid_attr *doomed_gid;

static void delete_gid(struct work_struct *work)
{
	mana_ib_del_gid(doomed_gid, NULL);
}

static void nfs_may_finish_a_connection_that_it_has_begun_on_a_deleted_gid(struct kunit *test)
{
	struct rig_qp *first = rig_qp(test, IB_QPT_RC), *qp;
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	static DECLARE_WORK(work, delete_gid);
	struct rig *rig = test->priv;
	struct ib_pd *pd;

	doomed_gid = first->ibqp->av_sgid_attr;
	to_mqp(first->ibqp)->source = NULL;
	qp = rig_create_qp(test, &shape);
	enable_work(&to_mqp(qp->ibqp)->error_work);
	rig_enter(qp, IB_QPS_INIT);

	rig->dev->ad.second = HZ;
	pd = __ib_alloc_pd(&rig->dev->ibdev, 0, "rpcrdma");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, pd);
	schedule_work(&work);
	while (!mana_gid_retired(doomed_gid))
		msleep(20);

	/* A connection on another address ends no wait but its own. */
	rig->pd->res.kern_name = "rpcrdma";
	mana_ib_quirk_connected(to_mqp(first->ibqp));
	msleep(200);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTR), 0);
	KUNIT_EXPECT_EQ(test, rig_try_state(qp, IB_QPS_RTS), 0);
	flush_work(&work);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);

	rig->pd->res.kern_name = KBUILD_MODNAME;
	ib_dealloc_pd(pd);
}

static void only_the_last_login_response_of_the_iser_target_is_delayed(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qp;
	u32 i, size;

	rig->pd->res.kern_name = "ib_isert";
	qp = rig_qp(test, IB_QPT_RC);
	rig->pd->res.kern_name = KBUILD_MODNAME;
	size = fake_slot_size(qp);

	rig_recv(qp);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	for (i = 0; i < 100 && !READ_ONCE(qp->announced[SREQ]); i++)
		msleep(20);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], size);

	for (i = 0; i < 4; i++)
		rig_recv(qp);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], size);
	flush_work(&to_mqp(qp->ibqp)->login_work);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], 2 * size);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], 3 * size);
}

static struct rig_qp *nvme_queue(struct kunit *test, u32 num_sge)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp = rig_create_qp(test, &shape);
	struct rig_wr wr;

	rig_enter(qp, IB_QPS_INIT);
	rig_make_recv(qp, &wr);
	wr.recv.num_sge = num_sge;
	KUNIT_ASSERT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), 0);
	return qp;
}

static void nvme_io_queue_is_refused_without_an_admin_queue(struct kunit *test)
{
	struct rig_qp *admin = nvme_queue(test, 1), *io = nvme_queue(test, 2);
	struct rig *rig = test->priv;

	rig->pd->res.kern_name = "nvmet_rdma";
	KUNIT_EXPECT_EQ(test, rig_try_state(io, IB_QPS_RTR), -ECONNABORTED);
	rig_enter(admin, IB_QPS_RTR);
	rig_enter(admin, IB_QPS_RTS);
	KUNIT_EXPECT_EQ(test, rig_try_state(io, IB_QPS_RTR), 0);
	rig_stop(admin);
	KUNIT_EXPECT_EQ(test, rig_try_state(nvme_queue(test, 2), IB_QPS_RTR), -ECONNABORTED);
}

static void downed_port_closes_its_connections_and_refuses_new_ones(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp = busy_qp(test), *late = rig_create_qp(test, &shape);
	struct rig *rig = qp->rig;

	enable_work(&to_mqp(qp->ibqp)->error_work);
	rtnl_lock();
	call_netdevice_notifiers(NETDEV_GOING_DOWN, rig->mana.eth.ports[0]);
	rtnl_unlock();
	flush_workqueue(rig->dev->workqueue);

	rig->context = qp;
	expect_closed_already(rig);
	rig_enter(late, IB_QPS_INIT);
	KUNIT_EXPECT_EQ(test, rig_try_state(late, IB_QPS_RTR), -ECONNABORTED);
}

static void iser_initiator_is_not_closed_during_its_login(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct mana_ib_qp *mqp = to_mqp(qp->ibqp);

	qp->rig->pd->res.kern_name = "ib_iser";
	KUNIT_EXPECT_FALSE(test, mana_ib_quirk_still_connecting(mqp));
	/* With its last request it posts the receives for its commands too. */
	rig_recv_bytes(qp, 8268);
	rig_recv_bytes(qp, 204);
	KUNIT_EXPECT_TRUE(test, mana_ib_quirk_still_connecting(mqp));

	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "1");
	KUNIT_EXPECT_FALSE(test, mana_ib_quirk_still_connecting(mqp));
	qp->rig->pd->res.kern_name = KBUILD_MODNAME;
}

static void only_gids_in_the_firmware_count_against_its_limit(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct ib_gid_attr gid = { .device = &rig->dev->ibdev, .port_num = 1 };
	u32 added = 0;

	while (added < MANA_GID_TABLE_SIZE && !mana_ib_add_gid(&gid, NULL))
		added++;
	/* The core has made one from the MAC address. */
	KUNIT_EXPECT_EQ(test, added, 15);
	KUNIT_EXPECT_EQ(test, mana_ib_del_gid(&gid, NULL), 0);
	KUNIT_EXPECT_EQ(test, mana_ib_add_gid(&gid, NULL), 0);
}

static void failed_gsi_qp_loses_each_mad_once_and_refuses_its_retry(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);
	struct rig *rig = qp->rig;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "1");
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, SIGNALED), -ECONNABORTED);

	/* Another message */
	rig->ah.gsi_sent = false;
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	EXPECT_WCS(test, qp->send_cq, "3");
}

static void retry_when_stopped(struct rig *rig, const char *word)
{
	if (strcmp(word, "ERR"))
		return;

	rig->on_command = NULL;
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(rig->context, IB_WR_SEND, SIGNALED), -ECONNABORTED);
	/* Its sender would now destroy the address handle. */
	atomic_dec(&rig->dev->mads);
}

static void retry_in_the_callback(struct rig *rig)
{
	KUNIT_EXPECT_NULL(rig->test, rig->on_command);
	KUNIT_EXPECT_EQ(rig->test, rig_state(rig->context), IB_QPS_ERR);
	KUNIT_EXPECT_EQ(rig->test, rig_try_send(rig->context, IB_WR_SEND, SIGNALED), 0);
}

/* The message never ends here, so removal takes the GSI QP for stalled, and fails it. */
static void mad_is_refused_its_retry_before_unregistration_but_not_in_it(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	qp->rig->on_command = retry_when_stopped;
	remove_with(qp, retry_in_the_callback);
}

static void release_slowly(struct rig *rig)
{
	struct ib_mr **mr;

	for (mr = rig->context; *mr; mr++) {
		schedule_timeout_uninterruptible(MANA_STUCK_S / 4 * rig->dev->ad.second);
		ib_dereg_mr(*mr);
	}
	KUNIT_EXPECT_EQ(rig->test, mana_state(&rig->dev->ad), MANA_STATE_DRAINING);
}

static struct ib_pd *nvme_pd;

static void free_nvme_pd(struct work_struct *work)
{
	ib_dealloc_pd(xchg(&nvme_pd, NULL));
}

static void expect_no_nvme_pd(struct rig *rig)
{
	KUNIT_EXPECT_NULL(rig->test, READ_ONCE(nvme_pd));
}

static void device_stays_registered_until_nvme_has_freed_its_pd(struct kunit *test)
{
	static DECLARE_DELAYED_WORK(work, free_nvme_pd);
	struct rig *rig = test->priv;

	nvme_pd = __ib_alloc_pd(&rig->dev->ibdev, 0, "nvme_rdma");
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, nvme_pd);
	schedule_delayed_work(&work, 10 * rig->dev->ad.second);
	rig->on_removal = expect_no_nvme_pd;
	fake_unplug(rig);
	flush_delayed_work(&work);
}

/* The core warns of each object that is left, which fails the run. */
static void what_the_nfs_server_has_leaked_is_freed(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_cq *cq = rig_cq(test, 1);
	char name[] = "rpcrdma";

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, __ib_alloc_pd(&rig->dev->ibdev, 0, name));
	cq->ibcq->res.kern_name = name;
	mana_ib_quirk_keep_name(&cq->ibcq->res);
	cq->ibcq->poll_ctx = IB_POLL_DIRECT;
	cq->ibcq = NULL;
	/* Its module is unloaded. */
	memzero_explicit(name, sizeof(name));
	fake_unplug(rig);
	KUNIT_EXPECT_TRUE(test, list_empty(&rig->fw.objects));
}

static void slow_consumer_keeps_the_hardware(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct ib_mr *mrs[7] = {};
	u32 i;

	for (i = 0; i < ARRAY_SIZE(mrs) - 1; i++) {
		mrs[i] = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1);
		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, mrs[i]);
	}
	rig->context = mrs;
	rig->on_removal = release_slowly;
	fake_unplug(rig);
	while (READ_ONCE(rig->dev))
		msleep(20);
}

static DECLARE_COMPLETION(unstuck);
static struct rig_qp *stuck_qp;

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

static void try_a_verb(struct work_struct *work)
{
	struct rig_qp *qp = stuck_qp;

	KUNIT_EXPECT_EQ(qp->rig->test, rig_try_state(qp, IB_QPS_RESET), -ETIMEDOUT);
}

/* The QP has been destroyed in the firmware by now. */
static void race_with_the_unplug(struct rig *rig, const char *word)
{
	static DECLARE_WORK(verb, try_a_verb);

	if (!strcmp(word, "-cq"))
		schedule_work(&verb);
	/* The verb waits for the command lock, and is handed it only if it gets to run. */
	if (work_busy(&verb))
		msleep(20);
}

static void stuck_consumer_does_not_keep_the_adapter(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig *rig = qp->rig;
	__be64 guid = rig->dev->ibdev.node_guid;

	reinit_completion(&unstuck);
	stuck_qp = qp;
	rig->on_command = race_with_the_unplug;
	remove_with(qp, get_stuck);
	rig->on_command = NULL;
	KUNIT_EXPECT_NULL(test, strstr(fake_commands(rig), "RESET"));
	KUNIT_EXPECT_NOT_NULL(test, rig->dev);
	KUNIT_EXPECT_TRUE(test, list_empty(&rig->fw.objects));

	/* The unplugged device serves its consumer from software alone. */
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, SIGNALED), 0);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);
	EXPECT_WCS(test, qp->send_cq, "1:flush");
	rig_arm(qp->recv_cq);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);
	rig_destroy_qp(qp);
	EXPECT_COMMANDS(test, "");

	fake_plug(rig);
	KUNIT_EXPECT_TRUE(test, successor_comes(rig, 3000));
	KUNIT_EXPECT_NE(test, be64_to_cpu(rig->dev->ibdev.node_guid), be64_to_cpu(guid));

	complete_all(&unstuck);
	while (READ_ONCE(rig->dev))
		msleep(20);
}

static void expect_no_flush_until_dma_ends(struct kunit *test, struct rig_qp *qp)
{
	struct rig *rig = qp->rig;

	remove_with(qp, expect_closed_already);
	/* As a drain begins */
	rig_stop(qp);

	msleep(300);
	KUNIT_ASSERT_NOT_NULL(test, rig->dev);
	EXPECT_WCS(test, qp->send_cq, "");
	KUNIT_EXPECT_EQ(test, qp->events, 0);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_LOCAL_INV, 0), 0);
	KUNIT_EXPECT_EQ(test, rig->nr_doorbells, 0);

	/* The old device goes first, so that the new one gets its name. */
	fake_end_reset(rig);
	KUNIT_EXPECT_NULL(test, fake_plug(rig));
	KUNIT_EXPECT_TRUE(test, successor_comes(rig, 5000));
	KUNIT_EXPECT_NULL(test, rig->dev);
	KUNIT_EXPECT_STREQ(test, dev_name(&fake_binding(rig)->dev->ibdev.dev), "mana_0");
}

static void nothing_is_flushed_until_a_reset_has_ended_dma(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	fake_begin_reset(qp->rig);
	expect_no_flush_until_dma_ends(test, qp);
}

static void reset_at_the_stop(struct rig *rig, const char *word)
{
	if (strcmp(word, "ERR"))
		return;

	rig->on_command = NULL;
	fake_begin_reset(rig);
}

static void reset_does_not_wait_for_a_set_up(struct kunit *test)
{
	struct rig *rig = test->priv;
	unsigned long start = jiffies;

	rig->dev->ad.second = HZ;
	to_mpd(rig->pd)->setup_end = start + 3 * HZ;
	set_bit(GC_IN_SERVICE, &rig->mana.gc.flags);
	fake_begin_reset(rig);
	fake_unplug(rig);
	KUNIT_EXPECT_LT(test, jiffies - start, 2 * HZ);

	clear_bit(GC_IN_SERVICE, &rig->mana.gc.flags);
	fake_end_reset(rig);
	fake_plug(rig);
	KUNIT_EXPECT_TRUE(test, successor_comes(rig, 10000));
}

static void reset_that_comes_during_the_removal_holds_flushes_too(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);

	qp->rig->on_command = reset_at_the_stop;
	expect_no_flush_until_dma_ends(test, qp);
}

struct destroyer {
	struct work_struct work;
	struct ib_qp *qp;
	struct ib_mr *mr;
};

static void destroy_work(struct work_struct *work)
{
	struct destroyer *destroyer = container_of(work, struct destroyer, work);

	if (destroyer->qp)
		ib_destroy_qp(destroyer->qp);
	else
		ib_dereg_mr(destroyer->mr);
}

/* What remove() has done when it waits for the verbs that are creating objects */
static void pretend_removal_in_a_reset(struct rig *rig, const char *word)
{
	if (strcmp(word, "+qp"))
		return;

	rig->on_command = NULL;
	rig->dev->ad.state = MANA_STATE_DRAINING;
	fake_begin_reset(rig);
}

static void destroy_verb_returns_only_when_a_reset_has_ended_dma(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct destroyer destroyers[] = {
		{ .qp = qp->ibqp }, { .mr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1) },
	};
	struct rig_shape shape = qp->shape;
	struct mana_adapter *ad = &rig->dev->ad;
	u32 i;

	/* A verb that creates must not wait, or it would keep the reset from beginning. */
	rig->on_command = pretend_removal_in_a_reset;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rig_try_qp(rig, &shape)), -ETIMEDOUT);
	KUNIT_EXPECT_TRUE(test, mana_reset_pending(ad));
	KUNIT_EXPECT_GT(test, mana_ib_quarantined_pages(ad), 0);

	list_del(&qp->node);
	for (i = 0; i < ARRAY_SIZE(destroyers); i++) {
		INIT_WORK_ONSTACK(&destroyers[i].work, destroy_work);
		queue_work(system_long_wq, &destroyers[i].work);
	}
	msleep(200);
	for (i = 0; i < ARRAY_SIZE(destroyers); i++)
		KUNIT_EXPECT_TRUE(test, work_busy(&destroyers[i].work));

	complete_all(&ad->dma_ended);
	for (i = 0; i < ARRAY_SIZE(destroyers); i++) {
		flush_work(&destroyers[i].work);
		destroy_work_on_stack(&destroyers[i].work);
	}
	kfree(qp);

	ad->state = MANA_STATE_LIVE;
	fake_unplug(rig);
	fake_end_reset(rig);
	while (READ_ONCE(rig->dev))
		msleep(20);
}

/* As when the module is being unloaded */
static void end_of_a_reset_is_noticed_without_a_probe(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test);
	struct rig *rig = qp->rig;
	unsigned long start;

	fake_begin_reset(rig);
	remove_with(qp, expect_closed_already);
	fake_end_reset(rig);
	start = jiffies;
	while (READ_ONCE(rig->dev))
		msleep(20);
	KUNIT_EXPECT_LT(test, jiffies - start, 5 * HZ);
}

static struct kunit_case removal_cases[] = {
	KUNIT_CASE(probe_that_is_refused_at_any_step_leaves_nothing),
	KUNIT_CASE(probe_is_tried_again_until_the_firmware_is_ready),
	KUNIT_CASE(probe_is_tried_again_if_the_core_got_no_gsi_qp),
	KUNIT_CASE(servicing_is_heard_again_after_a_reset),
	KUNIT_CASE(probe_gives_up_in_the_end),
	KUNIT_CASE(connections_are_closed_before_consumers_are_asked),
	KUNIT_CASE(close_keeps_a_message_that_has_arrived),
	KUNIT_CASE(silent_firmware_costs_one_command),
	KUNIT_CASE(new_connections_get_an_error_that_consumers_retry),
	KUNIT_CASE(deleted_gid_closes_its_connections_and_refuses_new_ones),
	KUNIT_CASE(nfs_may_finish_a_connection_that_it_has_begun_on_a_deleted_gid),
	KUNIT_CASE(only_the_last_login_response_of_the_iser_target_is_delayed),
	KUNIT_CASE(nvme_io_queue_is_refused_without_an_admin_queue),
	KUNIT_CASE(downed_port_closes_its_connections_and_refuses_new_ones),
	KUNIT_CASE(iser_initiator_is_not_closed_during_its_login),
	KUNIT_CASE(only_gids_in_the_firmware_count_against_its_limit),
	KUNIT_CASE(failed_gsi_qp_loses_each_mad_once_and_refuses_its_retry),
	KUNIT_CASE(mad_is_refused_its_retry_before_unregistration_but_not_in_it),
	KUNIT_CASE(device_stays_registered_until_nvme_has_freed_its_pd),
	KUNIT_CASE(what_the_nfs_server_has_leaked_is_freed),
	KUNIT_CASE(slow_consumer_keeps_the_hardware),
	KUNIT_CASE(stuck_consumer_does_not_keep_the_adapter),
	KUNIT_CASE(nothing_is_flushed_until_a_reset_has_ended_dma),
	KUNIT_CASE(reset_does_not_wait_for_a_set_up),
	KUNIT_CASE(reset_that_comes_during_the_removal_holds_flushes_too),
	KUNIT_CASE(destroy_verb_returns_only_when_a_reset_has_ended_dma),
	KUNIT_CASE(end_of_a_reset_is_noticed_without_a_probe),
	{}
};

RIG_SUITE("mana_ib_removal", removal_cases);
