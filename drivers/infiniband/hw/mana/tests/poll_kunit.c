// SPDX-License-Identifier: GPL-2.0
/* Successful completion: order, budgets, freed slots, and PSN arming. */

#include <linux/seq_buf.h>

#include "rig.h"

static void expect_armed(struct rig_qp *qp, u32 psn)
{
	KUNIT_EXPECT_TRUE(qp->rig->test, qp->armed);
	KUNIT_EXPECT_EQ(qp->rig->test, qp->armed_psn, psn);
}

static void only_signaled_requests_complete(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_RDMA_READ, 0);
	EXPECT_WCS(test, qp->send_cq, "");

	/* Some firmware may tell of unsignaled MMQ entries too. */
	fake_lwr(qp, 1);
	fake_ack(qp, RIG_PSN + 2);
	EXPECT_WCS(test, qp->send_cq, "2");
}

static void request_completes_only_with_its_last_packet(struct kunit *test)
{
	static const u32 packets[][2] = { { 0, 1 }, { 1024, 1 }, { 1025, 2 }, { 4096, 4 } };
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i, psn = RIG_PSN;

	for (i = 0; i < ARRAY_SIZE(packets); i++) {
		rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, packets[i][0]);
		psn += packets[i][1];
		fake_ack(qp, psn - 2);
		EXPECT_WCS(test, qp->send_cq, "");
		fake_ack(qp, psn - 1);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
		KUNIT_EXPECT_EQ(test, qp->rig->wcs[0].byte_len, packets[i][0]);
	}
}

static void largest_read_reports_its_length(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send_bytes(qp, IB_WR_RDMA_READ, 0, 1 << 24);
	rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, 1 << 24);
	fake_ack(qp, RIG_PSN + 2 * 16384 - 1);
	EXPECT_WCS(test, qp->send_cq, "2");
	KUNIT_EXPECT_EQ(test, qp->rig->wcs[0].byte_len, 1 << 24);
}

static void invalidation_that_ran_early_completes_after_the_send(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	fake_lwr(qp, 1);
	fake_lwr(qp, 2);
	EXPECT_WCS(test, qp->send_cq, "");

	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "1 2 3");
}

static void invalidation_does_not_complete_before_it_has_run(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "1");
	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "2");
	fake_lwr(qp, 2);
	EXPECT_WCS(test, qp->send_cq, "3");
}

static void fenced_ack_proves_a_registration_whose_cqe_is_late(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "1 2");

	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "");
	fake_lwr(qp, 2);
	EXPECT_WCS(test, qp->send_cq, "3");
}

static void invalidation_behind_unsignaled_sends_needs_no_further_post(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 psn;

	rig_send(qp, IB_WR_SEND, 0);
	rig_send_bytes(qp, IB_WR_SEND, 0, 3 * RIG_MTU);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_lwr(qp, 1);
	for (psn = RIG_PSN; psn < RIG_PSN + 3; psn++) {
		fake_ack(qp, psn);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	fake_ack(qp, psn);
	EXPECT_WCS(test, qp->send_cq, "3");
}

static void completion_frees_every_earlier_slot_on_both_rings(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 round, i, psn = RIG_PSN - 1, fsn = 0;

	/* Full queues of pairs, of which only the very last request is signaled */
	for (round = 0; round < 40; round++) {
		bool mm_last = round % 2;

		for (i = 1; i <= RIG_DEPTH; i++) {
			bool mm = i % 2 != mm_last;

			rig_send(qp, mm ? IB_WR_REG_MR : IB_WR_SEND, i == RIG_DEPTH ? SIGNALED : 0);
			fsn += mm;
			psn += !mm;
		}
		if (mm_last)
			fake_lwr(qp, fsn);
		EXPECT_WCS(test, qp->send_cq, "");
		KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -ENOMEM);

		fake_ack(qp, psn);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 1, qp->rig->wcs), 1);
	}
}

static void receive_slot_is_free_when_its_completion_is_handed_out(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	for (i = 0; i < RIG_DEPTH; i++)
		rig_recv(qp);
	for (i = 1; i < 300; i++) {
		fake_receive(qp, CQE_SEND, i % 8, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->recv_cq, 1, qp->rig->wcs), 1);
		KUNIT_ASSERT_EQ(test, qp->rig->wcs[0].wr_id, i);
		rig_recv(qp);
	}
}

static void receives_carry_length_immediate_and_invalidated_key(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	const struct ib_wc *wc = qp->rig->wcs;
	u32 i;

	for (i = 0; i < 4; i++) {
		rig_recv_bytes(qp, SZ_1K);
		fake_receive(qp, CQE_SEND + i, 1000 + i, 0x81020304);
	}
	EXPECT_WCS(test, qp->recv_cq, "1 2 3 4");

	for (i = 0; i < 4; i++) {
		KUNIT_EXPECT_EQ(test, wc[i].byte_len, 1000 + i);
		KUNIT_EXPECT_EQ(test, wc[i].opcode, i < 3 ? IB_WC_RECV : IB_WC_RECV_RDMA_WITH_IMM);
	}
	KUNIT_EXPECT_EQ(test, wc[0].wc_flags, 0);
	KUNIT_EXPECT_EQ(test, wc[1].wc_flags, IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc[1].ex.imm_data), 0x81020304);
	KUNIT_EXPECT_EQ(test, wc[2].wc_flags, IB_WC_WITH_INVALIDATE);
	KUNIT_EXPECT_EQ(test, wc[2].ex.invalidate_rkey, 0x81020304);
	KUNIT_EXPECT_EQ(test, wc[3].wc_flags, IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc[3].ex.imm_data), 0x81020304);
}

/* Poll @budget at a time up to the first short batch, as the RDMA core does. */
static const char *poll_in_batches(struct rig_cq *cq, int budget, struct seq_buf *text)
{
	struct ib_wc *wc = kunit_kcalloc(cq->rig->test, budget, sizeof(*wc), GFP_KERNEL);
	int i, count, rounds = 0;

	KUNIT_ASSERT_NOT_NULL(cq->rig->test, wc);
	do {
		count = rig_poll_into(cq, budget, wc);
		for (i = 0; i < count; i++)
			seq_buf_printf(text, "%llu%s ", wc[i].wr_id, wc[i].status ? "!" : "");
	} while (count == budget && ++rounds < 100);
	return seq_buf_str(text);
}

static void every_budget_yields_the_same_completions(struct kunit *test)
{
	struct rig *rig = test->priv;
	int budget;

	for (budget = 1; budget <= 14; budget++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
		DECLARE_SEQ_BUF(text, 100);

		rig->last_wr_id = 0;
		rig_send(qp, IB_WR_SEND, 0);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_send(qp, IB_WR_REG_MR, SIGNALED);
		rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
		rig_send(qp, IB_WR_RDMA_WRITE, 0);
		rig_send(qp, IB_WR_LOCAL_INV, 0);
		rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_send(qp, IB_WR_SEND, 0);
		rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
		fake_ack(qp, RIG_PSN);
		fake_lwr(qp, 1);
		fake_nop(qp->send_cq);
		fake_lwr(qp, 3);
		fake_ack(qp, RIG_PSN + 6);
		fake_lwr(qp, 4);

		KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 0), "");
		KUNIT_EXPECT_STREQ_MSG(test, poll_in_batches(qp->send_cq, budget, &text),
				       "2 3 4 7 8 9 11 ", "budget %d", budget);
		KUNIT_EXPECT_FALSE(test, qp->armed);
	}
}

static void every_budget_yields_the_same_flush(struct kunit *test)
{
	struct rig *rig = test->priv;
	int budget, i;

	for (budget = 1; budget <= 10; budget++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
		DECLARE_SEQ_BUF(text, 100);

		rig->last_wr_id = 0;
		for (i = 0; i < 8; i++)
			rig_send(qp, IB_WR_SEND, i % 3 ? SIGNALED : 0);
		fake_ack(qp, RIG_PSN + 4);
		rig_stop(qp);
		KUNIT_EXPECT_STREQ_MSG(test, poll_in_batches(qp->send_cq, budget, &text),
				       "2 3 5 6! 7! 8! ", "budget %d", budget);
	}
}

static void cqes_that_yield_nothing_do_not_end_the_poll(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 32);
	struct rig_qp *qp = rig_qp_on(test, cq);

	rig_send(qp, IB_WR_SEND, 0);
	rig_recv(qp);
	fake_ack(qp, RIG_PSN);
	fake_nop(cq);
	fake_cqe(qp, RRESP, 0, 0, 0);
	fake_cqe(qp, SREQ, 99, 0, 0);
	fake_receive(qp, CQE_SEND, 0, 0);

	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "2");
	KUNIT_EXPECT_EQ(test, qp->faults, 0);
}

static void short_poll_still_answers_the_arm(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	KUNIT_EXPECT_EQ(test, qp->arms, 1);

	fake_ack(qp, RIG_PSN + 2);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "1");
	expect_armed(qp, RIG_PSN + 3);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "3");
	KUNIT_EXPECT_EQ(test, qp->arms, 2);

	fake_ack(qp, RIG_PSN + 3);
	EXPECT_WCS(test, qp->send_cq, "4");
}

static void arm_goes_to_the_first_psn_that_somebody_waits_for(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	static const u32 targets[] = { 103, 105 };
	u32 i;

	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send_bytes(qp, IB_WR_SEND, SIGNALED, 2 * RIG_MTU);	/* to 103 */
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);				/* 105 */
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_SEND, 0);				/* 106, fenced */
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);				/* 108, the last */

	for (i = 0; i < ARRAY_SIZE(targets); i++) {
		fake_ack(qp, qp->armed_psn);
		rig_poll(qp->send_cq, 8);
		expect_armed(qp, targets[i]);
	}

	fake_ack(qp, 105);
	rig_poll(qp->send_cq, 8);
	KUNIT_EXPECT_FALSE(test, qp->armed);
}

/* A QP whose first arm, which nobody waits for, has been answered. Its next PSN is 101. */
static struct rig_qp *unarmed_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, 0);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "");
	return qp;
}

static void unsignaled_requests_cause_no_arm_and_no_cqe(struct kunit *test)
{
	struct rig_qp *qp = unarmed_qp(test);
	u32 i, produced = qp->send_cq->produced;

	for (i = 1; i <= RIG_DEPTH / 2; i++) {
		rig_send(qp, IB_WR_REG_MR, 0);
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, 64 * RIG_MTU);
		fake_ack(qp, RIG_PSN + 64 * i);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	KUNIT_EXPECT_EQ(test, qp->arms, 1);
	KUNIT_EXPECT_EQ(test, qp->send_cq->produced, produced);
}

static void post_arms_for_the_first_waiter_of_its_chain(struct kunit *test)
{
	struct rig_qp *qp = unarmed_qp(test);
	struct rig_wr *chain = rig_make_chain(qp, 4, IB_WR_SEND, SIGNALED);

	chain[0].wr.send_flags = 0;
	KUNIT_ASSERT_EQ(test, rig_post(qp, &chain->wr, NULL), 0);
	expect_armed(qp, 102);
	/* As when the vendor's driver polls late, the arm follows the request's doorbell. */
	KUNIT_EXPECT_EQ(test, qp->rig->doorbells[1].offset, DB_PSN);
	fake_ack(qp, 104);
	EXPECT_WCS(test, qp->send_cq, "3 4 5");

	/* With every request acknowledged, a LOCAL_INV waits for no PSN, but the next one does. */
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	KUNIT_EXPECT_FALSE(test, qp->armed);
	chain = rig_make_chain(qp, 2, IB_WR_SEND, SIGNALED);
	chain[0].wr.opcode = IB_WR_LOCAL_INV;
	KUNIT_ASSERT_EQ(test, rig_post(qp, &chain->wr, NULL), 0);
	expect_armed(qp, 105);
}

static void acknowledge_and_poll(struct rig *rig, const struct fake_doorbell *db)
{
	struct rig_qp *qp = rig->context;

	rig->on_doorbell = NULL;
	fake_ack(qp, RIG_PSN);
	KUNIT_EXPECT_EQ(rig->test, ib_poll_cq(qp->send_cq->ibcq, 2, rig->wcs), 1);
}

static void waiter_that_a_poll_completes_during_its_post_is_not_armed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	qp->rig->context = qp;
	qp->rig->on_doorbell = acknowledge_and_poll;
	rig_send(qp, IB_WR_SEND, SIGNALED);
	KUNIT_EXPECT_EQ(test, qp->arms, 1);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	expect_armed(qp, RIG_PSN + 1);
}

static void queue_full_of_unsignaled_requests_drains_when_asked(struct kunit *test)
{
	struct rig_qp *qp = unarmed_qp(test);
	u32 i;

	for (i = 0; i < RIG_DEPTH; i++)
		rig_send(qp, IB_WR_SEND, 0);
	fake_ack(qp, RIG_PSN + RIG_DEPTH);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -ENOMEM);
	EXPECT_WCS(test, qp->send_cq, "");
	for (i = 0; i < RIG_DEPTH; i++)
		rig_send(qp, IB_WR_SEND, 0);
}

static void early_answer_leaves_the_same_request_armed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send_bytes(qp, IB_WR_SEND, SIGNALED, 4 * RIG_MTU);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "");

	fake_answer_arm(qp, RIG_PSN + 1, 0);
	EXPECT_WCS(test, qp->send_cq, "");
	expect_armed(qp, RIG_PSN + 3);
}

static void nak_or_unposted_psn_completes_nothing_and_stays_armed(struct kunit *test)
{
	static const u32 answers[][2] = {
		{ RIG_PSN, 0x60 }, { RIG_PSN, 0x20 }, { RIG_PSN + 1, 0 }, { RIG_PSN - 2, 0 },
		{ RIG_PSN + BIT(23), 0 }, { RIG_PSN + BIT(23) - 2, 0 },
	};
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	for (i = 0; i < ARRAY_SIZE(answers); i++) {
		fake_answer_arm(qp, answers[i][0], answers[i][1]);
		EXPECT_WCS(test, qp->send_cq, "");
		expect_armed(qp, RIG_PSN);
	}
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "1");
}

static void stale_or_unposted_fsn_completes_nothing(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "");

	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_lwr(qp, 0);
	fake_lwr(qp, 2);
	fake_lwr(qp, SEQ_MASK);
	EXPECT_WCS(test, qp->send_cq, "");
	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "1");
}

static void one_cq_tells_many_qps_apart(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1024);
	struct rig_qp *qps[100];
	int i;

	/* Each one's receive ids equal the next one's send ids. */
	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		qps[i] = rig_qp_on(test, cq);
		rig_send(qps[i], IB_WR_LOCAL_INV, SIGNALED);
		rig_recv(qps[i]);
	}
	for (i = ARRAY_SIZE(qps) - 1; i >= 0; i--) {
		fake_lwr(qps[i], 1);
		fake_receive(qps[i], CQE_SEND, 0, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(cq, 3, cq->rig->wcs), 2);
		KUNIT_EXPECT_EQ(test, cq->rig->wcs[0].wr_id, 2 * i + 1);
		KUNIT_EXPECT_EQ(test, cq->rig->wcs[1].wr_id, 2 * i + 2);
	}
}

static void queues_with_a_backlog_take_turns(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qps[3];
	u32 i, j, seen = 0;

	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		qps[i] = rig_qp_on(test, cq);
		for (j = 0; j < 10; j++)
			rig_recv(qps[i]);
		rig_stop(qps[i]);
	}
	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		KUNIT_ASSERT_EQ(test, rig_poll_into(cq, 2, cq->rig->wcs), 2);
		seen |= BIT((u32)(cq->rig->wcs[0].wr_id - 1) / 10);
	}
	KUNIT_EXPECT_EQ(test, seen, 7);
}

/* A consumer that posts again on every flush keeps its queue's backlog alive for ever. */
static void endless_flush_does_not_starve_a_healthy_qp(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *healthy = rig_qp_on(test, cq);
	struct rig_qp *failed = rig_qp_on(test, cq);
	struct ib_wc *wc = cq->rig->wcs;
	int i, round, count;
	bool seen = false;

	rig_recv(healthy);
	for (i = 0; i < RIG_DEPTH; i++)
		rig_recv(failed);
	rig_stop(failed);
	fake_receive(healthy, CQE_SEND, 0, 0);
	rig_poll(cq, 1);
	rig_recv(healthy);
	fake_receive(healthy, CQE_SEND, 0, 0);

	for (round = 0; round < 100 && !seen; round++) {
		count = rig_poll_into(cq, 8, wc);
		for (i = 0; i < count; i++) {
			if (wc[i].qp == failed->ibqp)
				rig_recv(failed);
			else
				seen = true;
		}
	}
	KUNIT_EXPECT_TRUE(test, seen);
}

static void datagram_cqe_retires_the_unsignaled_sends_before_it(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	u32 i;

	for (i = 1; i <= RIG_DEPTH; i++)
		rig_send(qp, IB_WR_SEND, i % 8 ? 0 : SIGNALED);
	fake_ud_sent(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "8");

	for (i = 0; i < 8; i++)
		rig_send(qp, IB_WR_SEND, 0);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -ENOMEM);
	fake_ud_sent(qp, 0);
	EXPECT_WCS(test, qp->send_cq, "16");
}

static void cqe_for_an_unsignaled_datagram_completes_no_later_one(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	u32 offset;

	/* Some firmware may write a CQE for every datagram. Go twice round the ring. */
	for (offset = 0; offset < 8192; offset += 128) {
		rig_send(qp, IB_WR_SEND, 0);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		fake_cqe(qp, SREQ, CQE_UD, offset | 1, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 0);
		fake_cqe(qp, SREQ, CQE_UD, (offset + 64) | 1, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	}
}

static void received_datagram_names_its_sender(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);
	const struct ib_wc *wc = qp->rig->wcs;
	u32 queue = fake_queue_word(qp, RRESP);

	rig_recv_bytes(qp, 296);
	rig_recv_bytes(qp, 296);
	fake_write_cqe(qp->recv_cq, queue, (u32 []){ CQE_UD, 296, 0xffabcdef, 9, 0 }, 5);
	fake_write_cqe(qp->recv_cq, queue, (u32 []){ CQE_UD_IMM, 40, 1, 0x01020304, 32 }, 5);
	EXPECT_WCS(test, qp->recv_cq, "1 2");

	KUNIT_EXPECT_EQ(test, wc[0].byte_len, 296);
	KUNIT_EXPECT_EQ(test, wc[0].src_qp, 0xabcdef);
	KUNIT_EXPECT_EQ(test, wc[0].wc_flags, IB_WC_GRH);
	KUNIT_EXPECT_EQ(test, wc[0].pkey_index, 0);
	KUNIT_EXPECT_EQ(test, wc[0].port_num, 1);
	KUNIT_EXPECT_EQ(test, wc[1].wc_flags, IB_WC_GRH | IB_WC_WITH_IMM);
	KUNIT_EXPECT_EQ(test, be32_to_cpu(wc[1].ex.imm_data), 0x01020304);
}

static struct kunit_case poll_cases[] = {
	KUNIT_CASE(only_signaled_requests_complete),
	KUNIT_CASE(request_completes_only_with_its_last_packet),
	KUNIT_CASE(largest_read_reports_its_length),
	KUNIT_CASE(invalidation_that_ran_early_completes_after_the_send),
	KUNIT_CASE(invalidation_does_not_complete_before_it_has_run),
	KUNIT_CASE(fenced_ack_proves_a_registration_whose_cqe_is_late),
	KUNIT_CASE(invalidation_behind_unsignaled_sends_needs_no_further_post),
	KUNIT_CASE(completion_frees_every_earlier_slot_on_both_rings),
	KUNIT_CASE(receive_slot_is_free_when_its_completion_is_handed_out),
	KUNIT_CASE(receives_carry_length_immediate_and_invalidated_key),
	KUNIT_CASE(every_budget_yields_the_same_completions),
	KUNIT_CASE(every_budget_yields_the_same_flush),
	KUNIT_CASE(cqes_that_yield_nothing_do_not_end_the_poll),
	KUNIT_CASE(short_poll_still_answers_the_arm),
	KUNIT_CASE(arm_goes_to_the_first_psn_that_somebody_waits_for),
	KUNIT_CASE(unsignaled_requests_cause_no_arm_and_no_cqe),
	KUNIT_CASE(post_arms_for_the_first_waiter_of_its_chain),
	KUNIT_CASE(waiter_that_a_poll_completes_during_its_post_is_not_armed),
	KUNIT_CASE(queue_full_of_unsignaled_requests_drains_when_asked),
	KUNIT_CASE(early_answer_leaves_the_same_request_armed),
	KUNIT_CASE(nak_or_unposted_psn_completes_nothing_and_stays_armed),
	KUNIT_CASE(stale_or_unposted_fsn_completes_nothing),
	KUNIT_CASE(one_cq_tells_many_qps_apart),
	KUNIT_CASE(queues_with_a_backlog_take_turns),
	KUNIT_CASE(endless_flush_does_not_starve_a_healthy_qp),
	KUNIT_CASE(datagram_cqe_retires_the_unsignaled_sends_before_it),
	KUNIT_CASE(cqe_for_an_unsignaled_datagram_completes_no_later_one),
	KUNIT_CASE(received_datagram_names_its_sender),
	{}
};

RIG_SUITE("mana_ib_poll", poll_cases);
