// SPDX-License-Identifier: GPL-2.0
/* What an operator is shown: the software counters, and the state of queues. */

#include "rig.h"

/* Since the last call, @stat must have grown by @count and no other at all. */
static void expect_only(struct kunit *test, enum mana_stat stat, s64 count)
{
	struct rig *rig = test->priv;
	u32 i;

	for (i = 0; i < MANA_STATS; i++)
		KUNIT_EXPECT_EQ_MSG(test, atomic64_xchg(&rig->dev->stats.values[i], 0),
				    i == stat ? count : 0, "counter %u, expecting %u", i, stat);
}

static void healthy_traffic_counts_nothing(struct kunit *test)
{
	struct rig_qp *rc = rig_qp(test, IB_QPT_RC), *ud = rig_qp(test, IB_QPT_UD);

	rig_send(rc, IB_WR_REG_MR, 0);
	rig_send(rc, IB_WR_SEND, SIGNALED);
	rig_send(rc, IB_WR_LOCAL_INV, SIGNALED);
	rig_recv(rc);
	rig_send(ud, IB_WR_SEND, SIGNALED);
	rig_recv(ud);
	fake_ack(rc, RIG_PSN);
	fake_nop(rc->send_cq);
	fake_lwr(rc, 2);
	fake_receive(rc, CQE_SEND, 0, 0);
	fake_ud_sent(ud, 0);
	fake_receive(ud, CQE_UD, 0, 0);

	EXPECT_WCS(test, rc->send_cq, "2 3");
	EXPECT_WCS(test, rc->recv_cq, "4");
	EXPECT_WCS(test, ud->send_cq, "5");
	EXPECT_WCS(test, ud->recv_cq, "6");
	expect_only(test, MANA_STAT_FLUSHED_WRS, 0);
}

static void failure_counts_its_cqe_and_then_the_innocent_requests(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);
	rig_recv(qp);
	fake_error(qp, RREQ, 0x162, RIG_PSN);
	fake_error(qp, SREQ, 0x1c7, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	expect_only(test, MANA_STAT_ERROR_CQES, 1);

	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "1:162 2:flush");
	EXPECT_WCS(test, qp->recv_cq, "3:flush");
	expect_only(test, MANA_STAT_FLUSHED_WRS, 2);
}

static void cqes_of_a_destroyed_qp_are_counted_whether_purged_or_polled(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 32);
	struct rig_qp *qp = rig_qp_on(test, cq);
	u32 queue = fake_queue_word(qp, RRESP);

	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	rig_destroy_qp(qp);
	expect_only(test, MANA_STAT_DROP_NO_QP, 1);

	fake_write_cqe(cq, queue, (u32 []){ CQE_SEND }, 1);
	EXPECT_WCS(test, cq, "");
	expect_only(test, MANA_STAT_DROP_NO_QP, 1);
}

static void cqes_after_the_flush_are_late(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 32));

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "2:flush 1:flush");
	expect_only(test, MANA_STAT_FLUSHED_WRS, 2);

	fake_answer_arm(qp, RIG_PSN, 0x1f);
	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	expect_only(test, MANA_STAT_DROP_LATE, 2);
}

static void cqes_that_name_nothing_outstanding_are_stale(struct kunit *test)
{
	struct rig_qp *rc = rig_qp(test, IB_QPT_RC), *ud = rig_qp(test, IB_QPT_UD);

	fake_answer_arm(rc, RIG_PSN - 1, 0x1f);
	fake_lwr(rc, 1);
	fake_ud_sent(ud, 0);
	EXPECT_WCS(test, rc->send_cq, "");
	EXPECT_WCS(test, ud->send_cq, "");
	expect_only(test, MANA_STAT_DROP_STALE, 3);
}

static void receive_that_skips_one_is_out_of_order(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_recv(qp);
	rig_recv(qp);
	fake_take_receive(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "");
	expect_only(test, MANA_STAT_DROP_OUT_OF_ORDER, 1);
}

static void misdirected_and_unknown_cqes_are_told_apart(struct kunit *test)
{
	struct rig_qp *rc = rig_qp(test, IB_QPT_RC), *ud = rig_qp(test, IB_QPT_UD);

	fake_write_cqe(rc->send_cq, fake_queue_word(rc, RRESP), (u32 []){ CQE_SEND }, 1);
	fake_write_cqe(rc->recv_cq, fake_queue_word(rc, MMQ), (u32 []){ CQE_LWR }, 1);
	fake_write_cqe(ud->recv_cq, fake_queue_word(ud, SREQ), (u32 []){ CQE_UD }, 1);
	EXPECT_WCS(test, rc->send_cq, "");
	EXPECT_WCS(test, rc->recv_cq, "");
	EXPECT_WCS(test, ud->recv_cq, "");
	expect_only(test, MANA_STAT_DROP_WRONG_CQ, 3);

	fake_cqe(rc, SREQ, CQE_UD, 0, 0);
	fake_cqe(ud, SREQ, CQE_UD_IMM, 0, 0);
	fake_cqe(ud, RRESP, CQE_SEND, 0, 0);
	EXPECT_WCS(test, rc->send_cq, "");
	EXPECT_WCS(test, ud->send_cq, "");
	EXPECT_WCS(test, ud->recv_cq, "");
	expect_only(test, MANA_STAT_DROP_BAD_TYPE, 3);
}

static void overflow_is_counted_once_and_shown(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct mana_hwcq_info info;
	u32 i;

	for (i = 0; i <= cq->entries; i++)
		fake_nop(cq);
	EXPECT_WCS(test, cq, "");
	EXPECT_WCS(test, cq, "");
	expect_only(test, MANA_STAT_CQ_OVERFLOWS, 1);

	mana_ib_hwcq_query(cq->k, &info);
	KUNIT_EXPECT_STREQ(test, info.state, "overflowed");
}

static void detached_cq_is_not_taken_for_an_overflowed_one(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_cq *cq = qp->recv_cq;
	struct mana_hwcq_info info;

	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	mana_ib_hwcq_detach(cq->k);

	mana_ib_hwcq_query(cq->k, &info);
	KUNIT_EXPECT_STREQ(test, info.state, "detached");
	KUNIT_EXPECT_EQ(test, info.unread, 0);
	KUNIT_EXPECT_NULL(test, mana_ib_kqp_find_cause(qp->k).name);

	/* The CQE is not read, and no doorbell is rung. */
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	KUNIT_EXPECT_EQ(test, cq->rig->nr_doorbells, 0);
	rig_stop(qp);
	EXPECT_WCS(test, cq, "1:flush");
}

static void unacknowledged_requests_show_in_the_psns(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct mana_kqp_info info;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send_bytes(qp, IB_WR_RDMA_WRITE, SIGNALED, 3 * RIG_MTU);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_recv(qp);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "1");

	mana_ib_kqp_query(qp->k, &info);
	KUNIT_EXPECT_STREQ(test, info.sq.state, "open");
	KUNIT_EXPECT_EQ(test, info.sq.used, 3);
	KUNIT_EXPECT_EQ(test, info.sq.depth, RIG_DEPTH);
	KUNIT_EXPECT_EQ(test, info.rq.used, 1);
	KUNIT_EXPECT_EQ(test, info.acked_psn, RIG_PSN);
	KUNIT_EXPECT_EQ(test, info.armed_psn, RIG_PSN + 3);
	KUNIT_EXPECT_EQ(test, info.posted_psn, RIG_PSN + 4);
	KUNIT_EXPECT_EQ(test, info.mm_pending, 1);

	rig_stop(qp);
	mana_ib_kqp_query(qp->k, &info);
	KUNIT_EXPECT_STREQ(test, info.rq.state, "flushing");
}

static void cq_that_nobody_polls_shows_what_it_holds(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct mana_hwcq_info info;

	rig_recv(qp);
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	rig_stop(qp);

	mana_ib_hwcq_query(qp->recv_cq->k, &info);
	KUNIT_EXPECT_STREQ(test, info.state, "unarmed");
	KUNIT_EXPECT_EQ(test, info.entries, qp->recv_cq->entries);
	KUNIT_EXPECT_EQ(test, info.unread, 1);
	KUNIT_EXPECT_EQ(test, info.queues_ready, 1);
	EXPECT_WCS(test, qp->recv_cq, "1 2:flush");
}

static void cause_of_a_failure_is_found_without_being_consumed(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 32);
	struct rig_qp *qp = rig_qp_on(test, cq), *other = rig_qp_on(test, cq);
	struct mana_cause cause;

	rig_send(qp, IB_WR_SEND, 0);
	fake_error(other, RREQ, 0x164, RIG_PSN);
	fake_error(qp, SREQ, 0x1c7, 0);
	KUNIT_EXPECT_NULL(test, mana_ib_kqp_find_cause(qp->k).queue);

	fake_error(qp, RREQ, 0x162, RIG_PSN);
	cause = mana_ib_kqp_find_cause(qp->k);
	KUNIT_EXPECT_STREQ(test, cause.queue, "send");
	KUNIT_EXPECT_STREQ(test, cause.name, "NAK_ACCESS");

	rig_stop(qp);
	EXPECT_WCS(test, cq, "1:162");
}

static struct kunit_case query_cases[] = {
	KUNIT_CASE(healthy_traffic_counts_nothing),
	KUNIT_CASE(failure_counts_its_cqe_and_then_the_innocent_requests),
	KUNIT_CASE(cqes_of_a_destroyed_qp_are_counted_whether_purged_or_polled),
	KUNIT_CASE(cqes_after_the_flush_are_late),
	KUNIT_CASE(cqes_that_name_nothing_outstanding_are_stale),
	KUNIT_CASE(receive_that_skips_one_is_out_of_order),
	KUNIT_CASE(misdirected_and_unknown_cqes_are_told_apart),
	KUNIT_CASE(overflow_is_counted_once_and_shown),
	KUNIT_CASE(detached_cq_is_not_taken_for_an_overflowed_one),
	KUNIT_CASE(unacknowledged_requests_show_in_the_psns),
	KUNIT_CASE(cq_that_nobody_polls_shows_what_it_holds),
	KUNIT_CASE(cause_of_a_failure_is_found_without_being_consumed),
	{}
};

RIG_SUITE("mana_ib_query", query_cases);
