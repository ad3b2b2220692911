// SPDX-License-Identifier: GPL-2.0
/* What a peer's disconnect request or reject does before the connection manager sees it. */

#include <linux/delay.h>
#include <rdma/ib_cm.h>
#include <rdma/ibta_vol1_c12.h>

#include "rig.h"

struct message {
	struct work_struct work;
	struct ib_device *ibdev;
	struct ib_grh grh;
	struct ib_mad mad;
	int result;
};

static void receive(struct work_struct *work)
{
	struct message *msg = container_of(work, struct message, work);

	msg->result = msg->ibdev->ops.process_mad(msg->ibdev, 0, 1, NULL, &msg->grh, &msg->mad,
						  NULL, NULL, NULL);
}

static struct message *from_peer(struct rig_qp *qp, __be16 attr_id)
{
	struct message *msg = kunit_kzalloc(qp->rig->test, sizeof(*msg), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(qp->rig->test, msg);
	INIT_WORK(&msg->work, receive);
	msg->ibdev = qp->ibqp->device;
	msg->grh.version_tclass_flow = cpu_to_be32(6 << 28);
	msg->grh.sgid = to_mqp(qp->ibqp)->attr.ah_attr.grh.dgid;
	msg->mad.mad_hdr.mgmt_class = IB_MGMT_CLASS_CM;
	msg->mad.mad_hdr.attr_id = attr_id;
	return msg;
}

static struct message *late_rej_for(struct rig_qp *qp)
{
	struct message *msg = from_peer(qp, CM_REJ_ATTR_ID);

	IBA_SET(CM_REJ_MESSAGE_REJECTED, (struct cm_rej_msg *)&msg->mad, 2);
	IBA_SET(CM_REJ_REASON, (struct cm_rej_msg *)&msg->mad, IB_CM_REJ_CONSUMER_DEFINED);
	return msg;
}

static struct message *dreq_for(struct rig_qp *qp)
{
	struct message *msg = from_peer(qp, CM_DREQ_ATTR_ID);

	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, (struct cm_dreq_msg *)&msg->mad, qp->ibqp->qp_num);
	return msg;
}

static void disown(struct rig *rig)
{
	rig->pd->res.kern_name = KBUILD_MODNAME;
}

/* A connected QP of @owner, with two receives of @bytes. */
static struct rig_qp *qp_of(struct kunit *test, const char *owner, u32 bytes)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	qp->rig->pd->res.kern_name = owner;
	rig_recv_bytes(qp, bytes);
	rig_recv_bytes(qp, bytes);
	return qp;
}

static void dreq_is_held_until_iser_has_polled_an_error(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_iser", 204);
	struct message *msg = dreq_for(qp);

	qp->rig->dev->ad.second = 10 * HZ;
	schedule_work(&msg->work);
	msleep(50);
	rig_error_work(qp);
	msleep(50);
	KUNIT_EXPECT_EQ(test, READ_ONCE(msg->result), 0);

	EXPECT_WCS(test, qp->recv_cq, "1:ffe 2:flush");
	flush_work(&msg->work);
	KUNIT_EXPECT_EQ(test, msg->result, IB_MAD_RESULT_SUCCESS);
	disown(qp->rig);
}

static void dreq_is_passed_on_if_nobody_polls(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_iser", 204);
	struct message *msg = dreq_for(qp);

	receive(&msg->work);
	KUNIT_EXPECT_EQ(test, msg->result, IB_MAD_RESULT_SUCCESS);
	rig_error_work(qp);
	EXPECT_WCS(test, qp->recv_cq, "1:ffe 2:flush");
	disown(qp->rig);
}

static void expect_no_effect(struct rig_qp *qp, struct message *msg)
{
	receive(&msg->work);
	KUNIT_EXPECT_EQ(qp->rig->test, msg->result, IB_MAD_RESULT_SUCCESS);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(qp->rig->test, rig_state(qp), IB_QPS_RTS);
}

static void other_messages_senders_consumers_and_logins_are_left_alone(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_iser", 204);
	struct message *msg;

	msg = dreq_for(qp);
	msg->mad.mad_hdr.attr_id = CM_DREP_ATTR_ID;
	expect_no_effect(qp, msg);

	msg = dreq_for(qp);
	msg->mad.mad_hdr.mgmt_class = IB_MGMT_CLASS_PERF_MGMT;
	expect_no_effect(qp, msg);

	msg = dreq_for(qp);
	msg->grh.sgid.raw[15]++;
	expect_no_effect(qp, msg);

	msg = dreq_for(qp);
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, (struct cm_dreq_msg *)&msg->mad, 0xffffff);
	expect_no_effect(qp, msg);

	disown(qp->rig);
	expect_no_effect(qp, dreq_for(qp));

	qp = qp_of(test, "ib_iser", 8268);
	expect_no_effect(qp, dreq_for(qp));
	disown(qp->rig);
}

static void late_rej_is_dropped_and_closes_the_nfs_client(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "rpcrdma", 4096);
	struct message *msg = late_rej_for(qp);

	receive(&msg->work);
	KUNIT_EXPECT_EQ(test, msg->result, IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED);
	rig_error_work(qp);
	EXPECT_WCS(test, qp->recv_cq, "1:ffe 2:flush");

	/* It may also come when the client has begun to disconnect. */
	receive(&msg->work);
	KUNIT_EXPECT_EQ(test, msg->result, IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED);
	disown(qp->rig);
}

static void other_rejects_are_passed_on(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "rpcrdma", 4096);
	struct message *msg;

	msg = late_rej_for(qp);
	IBA_SET(CM_REJ_MESSAGE_REJECTED, (struct cm_rej_msg *)&msg->mad, 0);
	expect_no_effect(qp, msg);

	msg = late_rej_for(qp);
	IBA_SET(CM_REJ_REASON, (struct cm_rej_msg *)&msg->mad, IB_CM_REJ_TIMEOUT);
	expect_no_effect(qp, msg);

	msg = late_rej_for(qp);
	msg->grh.sgid.raw[15]++;
	expect_no_effect(qp, msg);

	to_mqp(qp->ibqp)->attr.cap.max_rdma_ctxs = 1;
	expect_no_effect(qp, late_rej_for(qp));
	to_mqp(qp->ibqp)->attr.cap.max_rdma_ctxs = 0;

	disown(qp->rig);
	expect_no_effect(qp, late_rej_for(qp));

	/* A server that has replied took this connection for established. */
	qp->rig->pd->res.kern_name = "rpcrdma";
	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "1");
	expect_no_effect(qp, late_rej_for(qp));
	disown(qp->rig);
}

static void dreq_establishes_the_iser_targets_connection_until_a_login(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_isert", 8192);
	struct message *stranger = dreq_for(qp);

	stranger->grh.sgid.raw[15]++;
	expect_no_effect(qp, stranger);
	KUNIT_EXPECT_EQ(test, qp->events, 0);

	expect_no_effect(qp, dreq_for(qp));
	KUNIT_EXPECT_EQ(test, qp->events, 1);
	KUNIT_EXPECT_EQ(test, qp->last_event, IB_EVENT_COMM_EST);

	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "1");
	expect_no_effect(qp, dreq_for(qp));
	KUNIT_EXPECT_EQ(test, qp->events, 1);
	disown(qp->rig);
}

/* The target may have freed its id. */
static void dreq_establishes_nothing_once_the_qp_has_stopped(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_isert", 8192);

	rig_enter(qp, IB_QPS_ERR);
	receive(&dreq_for(qp)->work);
	KUNIT_EXPECT_EQ(test, qp->events, 0);
	disown(qp->rig);
}

static void send_headers_and_more(struct rig_qp *qp)
{
	struct rig_wr wr;

	rig_send_bytes(qp, IB_WR_SEND, SIGNALED, 76);
	rig_send_bytes(qp, IB_WR_RDMA_WRITE, SIGNALED, 76);

	rig_make_send(qp, &wr, IB_WR_SEND, SIGNALED);
	wr.sge[0].length = 76;
	wr.sge[1] = wr.sge[0];
	wr.sge[1].length = 4;
	wr.wr.num_sge = 2;
	KUNIT_ASSERT_EQ(qp->rig->test, rig_post(qp, &wr.wr, NULL), 0);
}

static void logout_response_of_the_iser_target_is_never_flushed(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qp;

	rig->pd->res.kern_name = "ib_isert";
	qp = rig_qp(test, IB_QPT_RC);
	send_headers_and_more(qp);
	rig_stop(qp);
	send_headers_and_more(qp);
	EXPECT_WCS(test, qp->send_cq, "1 2:flush 3:flush 4 5:flush 6:flush");

	disown(rig);
	qp = rig_qp(test, IB_QPT_RC);
	send_headers_and_more(qp);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "7:flush 8:flush 9:flush");
}

static struct kunit_case disconnect_cases[] = {
	KUNIT_CASE(dreq_is_held_until_iser_has_polled_an_error),
	KUNIT_CASE(dreq_is_passed_on_if_nobody_polls),
	KUNIT_CASE(other_messages_senders_consumers_and_logins_are_left_alone),
	KUNIT_CASE(late_rej_is_dropped_and_closes_the_nfs_client),
	KUNIT_CASE(other_rejects_are_passed_on),
	KUNIT_CASE(dreq_establishes_the_iser_targets_connection_until_a_login),
	KUNIT_CASE(dreq_establishes_nothing_once_the_qp_has_stopped),
	KUNIT_CASE(logout_response_of_the_iser_target_is_never_flushed),
	{}
};

RIG_SUITE("mana_ib_disconnect", disconnect_cases);
