// SPDX-License-Identifier: GPL-2.0
/* What a peer's disconnect request does before the connection manager sees it. */

#include <linux/delay.h>
#include <rdma/ib_cm.h>
#include <rdma/ibta_vol1_c12.h>

#include "rig.h"

struct dreq {
	struct work_struct work;
	struct ib_device *ibdev;
	struct ib_grh grh;
	struct ib_mad mad;
	int result;
};

static void receive_dreq(struct work_struct *work)
{
	struct dreq *dreq = container_of(work, struct dreq, work);

	dreq->result = dreq->ibdev->ops.process_mad(dreq->ibdev, 0, 1, NULL, &dreq->grh, &dreq->mad,
						    NULL, NULL, NULL);
}

/* The one that the peer of @qp would send. */
static struct dreq *dreq_for(struct rig_qp *qp)
{
	struct dreq *dreq = kunit_kzalloc(qp->rig->test, sizeof(*dreq), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(qp->rig->test, dreq);
	INIT_WORK(&dreq->work, receive_dreq);
	dreq->ibdev = qp->ibqp->device;
	dreq->grh.version_tclass_flow = cpu_to_be32(6 << 28);
	dreq->grh.sgid = to_mqp(qp->ibqp)->attr.ah_attr.grh.dgid;
	dreq->mad.mad_hdr.mgmt_class = IB_MGMT_CLASS_CM;
	dreq->mad.mad_hdr.attr_id = CM_DREQ_ATTR_ID;
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, (struct cm_dreq_msg *)&dreq->mad, qp->ibqp->qp_num);
	return dreq;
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
	struct dreq *dreq = dreq_for(qp);

	qp->rig->dev->ad.second = 10 * HZ;
	schedule_work(&dreq->work);
	msleep(50);
	rig_error_work(qp);
	msleep(50);
	KUNIT_EXPECT_EQ(test, READ_ONCE(dreq->result), 0);

	EXPECT_WCS(test, qp->recv_cq, "1:ffe 2:flush");
	flush_work(&dreq->work);
	KUNIT_EXPECT_EQ(test, dreq->result, IB_MAD_RESULT_SUCCESS);
	disown(qp->rig);
}

static void dreq_is_passed_on_if_nobody_polls(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_iser", 204);
	struct dreq *dreq = dreq_for(qp);

	receive_dreq(&dreq->work);
	KUNIT_EXPECT_EQ(test, dreq->result, IB_MAD_RESULT_SUCCESS);
	rig_error_work(qp);
	EXPECT_WCS(test, qp->recv_cq, "1:ffe 2:flush");
	disown(qp->rig);
}

static void expect_no_effect(struct rig_qp *qp, struct dreq *dreq)
{
	receive_dreq(&dreq->work);
	KUNIT_EXPECT_EQ(qp->rig->test, dreq->result, IB_MAD_RESULT_SUCCESS);
	rig_error_work(qp);
	KUNIT_EXPECT_EQ(qp->rig->test, rig_state(qp), IB_QPS_RTS);
}

static void other_messages_senders_consumers_and_logins_are_left_alone(struct kunit *test)
{
	struct rig_qp *qp = qp_of(test, "ib_iser", 204);
	struct dreq *dreq;

	dreq = dreq_for(qp);
	dreq->mad.mad_hdr.attr_id = CM_DREP_ATTR_ID;
	expect_no_effect(qp, dreq);

	dreq = dreq_for(qp);
	dreq->mad.mad_hdr.mgmt_class = IB_MGMT_CLASS_PERF_MGMT;
	expect_no_effect(qp, dreq);

	dreq = dreq_for(qp);
	dreq->grh.sgid.raw[15]++;
	expect_no_effect(qp, dreq);

	dreq = dreq_for(qp);
	IBA_SET(CM_DREQ_REMOTE_QPN_EECN, (struct cm_dreq_msg *)&dreq->mad, 0xffffff);
	expect_no_effect(qp, dreq);

	disown(qp->rig);
	expect_no_effect(qp, dreq_for(qp));

	qp = qp_of(test, "ib_iser", 8268);
	expect_no_effect(qp, dreq_for(qp));
	disown(qp->rig);
}

static struct kunit_case disconnect_cases[] = {
	KUNIT_CASE(dreq_is_held_until_iser_has_polled_an_error),
	KUNIT_CASE(dreq_is_passed_on_if_nobody_polls),
	KUNIT_CASE(other_messages_senders_consumers_and_logins_are_left_alone),
	{}
};

RIG_SUITE("mana_ib_disconnect", disconnect_cases);
