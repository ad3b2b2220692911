// SPDX-License-Identifier: GPL-2.0
/* Every counter across its wrap: PSN, SSN, RSN, FSN, ring offsets and shadow indexes. */

#include <linux/sizes.h>

#include "rig.h"

static struct rig_qp *qp_at(struct kunit *test, u32 psn, u32 mtu, u32 depth)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);

	shape.psn = psn;
	shape.mtu = mtu;
	shape.cap.max_send_wr = depth;
	shape.cap.max_send_sge = 1;
	return rig_connected(test, &shape);
}

static void arm_after_the_last_psn_is_zero(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, 0xfffffe, 256, RIG_DEPTH);

	rig_send_bytes(qp, IB_WR_SEND, SIGNALED, 512);
	fake_ack(qp, 0xffffff);
	EXPECT_WCS(test, qp->send_cq, "1");

	rig_send(qp, IB_WR_SEND, SIGNALED);
	KUNIT_EXPECT_EQ(test, qp->armed_psn, 0);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 64 + 8), 0x42);
	fake_ack(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "2");
}

static void first_psn_may_be_zero(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, 0, 256, RIG_DEPTH);

	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_answer_arm(qp, 0xffffff, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	fake_ack(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "1 2");
}

static void message_may_straddle_the_psn_wrap(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, 0xffffff, 256, RIG_DEPTH);

	rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, 3 * 256);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 36), 2);
	fake_ack(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	fake_ack(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "1");
}

/* These ages put the wraps of 16-, 24- and 32-bit counts, and of 29- and 32-bit offsets, ahead. */
static void sequence_numbers_and_offsets_wrap_through_zero(struct kunit *test)
{
	static const u32 wraps[] = { BIT(16), BIT(23), BIT(24), BIT(26), BIT(27), BIT(31), 0 };
	u32 i, round;

	for (i = 0; i < ARRAY_SIZE(wraps); i++) {
		struct rig_qp *qp = qp_at(test, RIG_PSN, 256, RIG_DEPTH);

		rig_age(qp, wraps[i] - 4);
		for (round = 0; round < 8; round++) {
			u32 n = wraps[i] - 4 + round, next = (n + 1) & SEQ_MASK;

			rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
			rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
			rig_recv(qp);

			KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 64 * n + 8), next << 8 | 0x4c);
			KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 64 * n + 12), next);
			KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 64 * n + 12), next);
			KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 64 * n + 32), next & 0xffff);
			KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 64 * n + 36), (n + 2) & SEQ_MASK);
			KUNIT_EXPECT_EQ(test, fake_word(qp, RREQ, 32 * n + 12), next);
			KUNIT_EXPECT_EQ(test, qp->announced[SREQ], 64 * (n + 1));
			KUNIT_EXPECT_EQ(test, qp->announced[RRESP], 32 * (n + 1));

			fake_lwr(qp, next);
			KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
			fake_ack(qp, RIG_PSN + round);
			KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
			fake_receive(qp, CQE_SEND, 0, 0);
			KUNIT_ASSERT_EQ(test, rig_poll_into(qp->recv_cq, 2, qp->rig->wcs), 1);
		}
	}
}

/* NVMe with remote invalidation signals nothing on the MMQ, until one day it does. */
static void sixteen_million_silent_registrations_leave_no_stale_watermark(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, RIG_PSN, 256, 257);
	struct rig_wr *wrs = rig_make_chain(qp, 257, IB_WR_LOCAL_INV, 0);
	u32 round;

	rig_make_send(qp, &wrs[256], IB_WR_SEND, SIGNALED);
	for (round = 0; round < BIT(24) / 256; round++) {
		KUNIT_ASSERT_EQ(test, rig_post(qp, &wrs->wr, NULL), 0);
		fake_ack(qp, RIG_PSN + round);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
		cond_resched();
	}

	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_answer_arm(qp, qp->acked, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "259");
}

/* At the least MTU each of these takes 65536 PSNs, so the queue spans 2^24 and more. */
static struct rig_qp *qp_with_huge_span(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, RIG_PSN, 256, 300);
	u32 i;

	for (i = 1; i <= 300; i++)
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, i == 300 ? SIGNALED : 0, SZ_16M);
	return qp;
}

static void queue_longer_than_the_psn_space_completes_on_time(struct kunit *test)
{
	static const u32 strides[] = { BIT(16), BIT(20) + 1, BIT(23) - 1 };
	u32 i, psn, last = RIG_PSN + 300 * BIT(16) - 1;

	for (i = 0; i < ARRAY_SIZE(strides); i++) {
		struct rig_qp *qp = qp_with_huge_span(test);

		for (psn = RIG_PSN; psn < last; psn += strides[i]) {
			fake_ack(qp, psn);
			KUNIT_ASSERT_STREQ(test, rig_poll(qp->send_cq, 1), "");
			KUNIT_ASSERT_TRUE(test, qp->armed);
			KUNIT_ASSERT_LT(test, (qp->armed_psn - psn) & SEQ_MASK, BIT(23));
		}
		fake_ack(qp, last);
		KUNIT_EXPECT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	}
}

/* With few RNR retries, a backlog makes the driver arm for the last request, if that is near. */
static void arm_behind_a_huge_backlog_does_not_seem_to_be_past(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;
	u32 i;

	shape.mtu = 256;
	shape.cap.max_send_wr = 200;
	shape.rnr_retry = 0;
	qp = rig_connected(test, &shape);
	for (i = 0; i < 200; i++)
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, SIGNALED, SZ_16M);

	fake_ack(qp, qp->armed_psn);
	rig_poll(qp->send_cq, 1);
	KUNIT_ASSERT_TRUE(test, qp->armed);
	KUNIT_EXPECT_GT(test, (qp->armed_psn - qp->acked) & SEQ_MASK, BIT(16));
	KUNIT_EXPECT_LT(test, (qp->armed_psn - qp->acked) & SEQ_MASK, BIT(23));
}

/* An arm for a PSN that is 2^23 behind the adapter's would seem to be ahead of it. */
static void unsignaled_requests_do_not_outrun_the_arm(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, RIG_PSN, 256, 300);
	u32 i;

	for (i = 1; i < 220; i++) {
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, SZ_16M);
		fake_ack(qp, RIG_PSN + i * BIT(16) - 1);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, qp->acked + 1);
	EXPECT_WCS(test, qp->send_cq, "220");
	KUNIT_EXPECT_LT(test, qp->arms, 10);
}

/* Their posts find an arm pending, so it is the poller that must go on arming. */
static void burst_of_unsignaled_requests_does_not_outrun_the_arm(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, RIG_PSN, 256, 300);
	u32 i;

	for (i = 1; i < 280; i++)
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, SZ_16M);
	for (i = 1; i < 280; i++) {
		fake_ack(qp, RIG_PSN + i * BIT(16) - 1);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, qp->acked + 1);
	EXPECT_WCS(test, qp->send_cq, "280");
}

static void queue_longer_than_the_psn_space_flushes_in_order(struct kunit *test)
{
	struct rig_qp *qp = qp_with_huge_span(test);
	struct ib_wc *wc = qp->rig->wcs;
	u32 id;

	fake_ack(qp, RIG_PSN + 2 * BIT(16) - 1);
	rig_stop(qp);
	for (id = 3; id <= 300; id++) {
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 1, wc), 1);
		KUNIT_ASSERT_EQ(test, wc->wr_id, id);
		KUNIT_ASSERT_EQ(test, wc->status, IB_WC_WR_FLUSH_ERR);
	}
}

static void completions_go_on_past_a_32_bit_count_of_psns(struct kunit *test)
{
	struct rig_qp *qp = qp_at(test, RIG_PSN, 256, 33);
	struct rig_wr *wrs = rig_make_chain(qp, 32, IB_WR_RDMA_WRITE, 0);
	u32 i, psn = RIG_PSN - 1;

	for (i = 0; i < 32; i++)
		wrs[i].sge[0].length = SZ_16M;
	for (i = 1; i < 2100; i++) {
		KUNIT_ASSERT_EQ(test, rig_post(qp, &wrs->wr, NULL), 0);
		rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
		fake_lwr(qp, i);
		psn += 32 * BIT(16);
		fake_ack(qp, psn - 1);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 0);
		fake_ack(qp, psn);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	}
}

static struct kunit_case wrap_cases[] = {
	KUNIT_CASE(arm_after_the_last_psn_is_zero),
	KUNIT_CASE(first_psn_may_be_zero),
	KUNIT_CASE(message_may_straddle_the_psn_wrap),
	KUNIT_CASE(sequence_numbers_and_offsets_wrap_through_zero),
	KUNIT_CASE_SLOW(sixteen_million_silent_registrations_leave_no_stale_watermark),
	KUNIT_CASE(queue_longer_than_the_psn_space_completes_on_time),
	KUNIT_CASE(arm_behind_a_huge_backlog_does_not_seem_to_be_past),
	KUNIT_CASE(unsignaled_requests_do_not_outrun_the_arm),
	KUNIT_CASE(burst_of_unsignaled_requests_does_not_outrun_the_arm),
	KUNIT_CASE(queue_longer_than_the_psn_space_flushes_in_order),
	KUNIT_CASE(completions_go_on_past_a_32_bit_count_of_psns),
	{}
};

RIG_SUITE("mana_ib_wrap", wrap_cases);
