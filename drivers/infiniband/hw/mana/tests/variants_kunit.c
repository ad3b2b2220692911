// SPDX-License-Identifier: GPL-2.0
/* Adapters that differ from the usual one wherever the vendor's driver would not notice. */

#include "rig.h"

static void every_request_is_signaled_to_the_adapter(struct kunit *test)
{
	static const enum ib_wr_opcode opcodes[] = {
		IB_WR_SEND, IB_WR_RDMA_WRITE, IB_WR_RDMA_READ,
	};
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	for (i = 0; i < ARRAY_SIZE(opcodes); i++) {
		rig_send(qp, opcodes[i], 0);
		KUNIT_EXPECT_TRUE(test, fake_word(qp, SREQ, i * fake_slot_size(qp) + 8) & BIT(6));
	}

	/* On the MMQ the bit would make a CQE. */
	rig_send(qp, IB_WR_REG_MR, 0);
	KUNIT_EXPECT_FALSE(test, fake_word(qp, MMQ, 8) & BIT(6));
	fake_ack(qp, RIG_PSN + 2);
	EXPECT_WCS(test, qp->send_cq, "");
}

static void syndrome_is_believed_only_if_the_msn_agrees(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	qp->msn = 1;
	fake_answer_arm(qp, RIG_PSN, 0x21);
	EXPECT_WCS(test, qp->send_cq, "2");

	/* Requests 2 and 3, with an MMQ entry between them. The second is refused. */
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	for (qp->msn = 1; qp->msn <= 2; qp->msn++) {
		fake_answer_arm(qp, RIG_PSN + 2, 0x21);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	fake_answer_arm(qp, RIG_PSN + 2, 0x21);
	EXPECT_WCS(test, qp->send_cq, "3 5");

	rig_send(qp, IB_WR_SEND, SIGNALED);
	qp->msn = 0xe5e5e5;
	fake_answer_arm(qp, RIG_PSN + 3, 0xe5);
	EXPECT_WCS(test, qp->send_cq, "6");
}

/* Post 12 signaled sends, answer the arm with the PSN of number @named, and return the next arm. */
static u32 arm_behind_a_backlog(struct kunit *test, u8 rnr_retry, u32 named)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;
	u32 i;

	shape.rnr_retry = rnr_retry;
	qp = rig_connected(test, &shape);
	for (i = 0; i < 12; i++)
		rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, RIG_PSN + named);
	rig_poll(qp->send_cq, 64);
	return qp->armed_psn - RIG_PSN;
}

static void backlog_is_armed_at_its_end_only_if_that_is_needed_and_safe(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, arm_behind_a_backlog(test, 6, 0), 11);
	KUNIT_EXPECT_EQ(test, arm_behind_a_backlog(test, 6, 1), 2);
	KUNIT_EXPECT_EQ(test, arm_behind_a_backlog(test, 7, 0), 1);
}

static void arming_without_polling_steps_by_one(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;
	u32 i;

	for (i = 0; i < 3; i++) {
		rig_recv(qp);
		fake_receive(qp, CQE_SEND, 0, 0);
	}
	for (i = 0; i < 6; i++) {
		rig_arm(cq);
		KUNIT_EXPECT_EQ(test, (u16)(cq->last_doorbell >> 32), cq->entries + min(i, 3));
	}
}

static void fatal_event_may_name_another_ring_of_the_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC), *next = rig_qp(test, IB_QPT_RC);

	fake_fatal_interrupt(qp->rig, qp->shape.ids[RREQ]);
	rig_error_work(qp);
	rig_error_work(next);
	KUNIT_EXPECT_EQ(test, rig_state(qp), IB_QPS_ERR);
	KUNIT_EXPECT_EQ(test, rig_state(next), IB_QPS_RTS);
}

static void access_flags_and_qkey_are_repeated_outside_the_mask(struct kunit *test)
{
	static const enum ib_qp_type types[] = { IB_QPT_RC, IB_QPT_UD };
	struct rig *rig = test->priv;
	const struct mana_cmd_set_qp_req *sent = &rig->fw.last_change;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(types); i++) {
		struct rig_shape shape = rig_shape(test, types[i]);
		struct rig_qp *qp = rig_create_qp(test, &shape);
		struct ib_qp_attr attr;
		int mask = rig_attr_for(qp, IB_QPS_INIT, &attr);

		attr.qp_access_flags = 6;
		attr.qkey = 0x80010000;
		KUNIT_ASSERT_EQ(test, ib_modify_qp(qp->ibqp, &attr, mask), 0);
		rig_enter(qp, IB_QPS_RTR);
		KUNIT_EXPECT_EQ(test, le32_to_cpu(sent->access), i ? 0 : 6);
		rig_enter(qp, IB_QPS_RTS);
		KUNIT_EXPECT_EQ(test, le32_to_cpu(sent->qkey), i ? 0x80010000 : 0);
	}
}

static void requested_error_spares_what_was_delivered_but_not_polled(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	for (i = 0; i < 4; i++)
		rig_send(qp, IB_WR_SEND, SIGNALED);
	for (i = 0; i < 3; i++)
		fake_ack(qp, RIG_PSN + i);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "1 2 3 4:flush");
}

static struct kunit_case variants_cases[] = {
	KUNIT_CASE(every_request_is_signaled_to_the_adapter),
	KUNIT_CASE(syndrome_is_believed_only_if_the_msn_agrees),
	KUNIT_CASE(backlog_is_armed_at_its_end_only_if_that_is_needed_and_safe),
	KUNIT_CASE(arming_without_polling_steps_by_one),
	KUNIT_CASE(fatal_event_may_name_another_ring_of_the_qp),
	KUNIT_CASE(access_flags_and_qkey_are_repeated_outside_the_mask),
	KUNIT_CASE(requested_error_spares_what_was_delivered_but_not_polled),
	{}
};

RIG_SUITE("mana_ib_variants", variants_cases);
