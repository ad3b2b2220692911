// SPDX-License-Identifier: GPL-2.0
/*
 * CQEs of random content. They may fail a QP or complete what is not done, but
 * each request still completes once and in order, and KASAN stays silent.
 */

#include "rig.h"

#define SEEDS		400
#define STEPS		300
#define NR_QPS		3

struct victim {
	struct rig_qp *qp;
	u64 last[2];	/* the latest wr_id completed, of sends and of receives */
	u32 doorbells;	/* signaled requests without a completion */
};

struct storm {
	struct kunit *test;
	struct rig *rig;
	struct rig_cq *cqs[2];
	struct victim victims[NR_QPS];
	struct ib_wc *wcs;	/* polls fill its very end */
	bool signaled[STEPS + 1];
	u32 seed;
	u32 successes;
	u32 failures;
};

#define MAX_BUDGET	5

/* Pure noise would be dropped at the first test, so most values are near the truth. */
static u32 near(struct rig *rig, u32 truth, u32 spread)
{
	if (!rig_below(rig, 10))
		return prandom_u32_state(&rig->random);
	return truth + rig_below(rig, spread);
}

static void write_garbage(struct storm *s, struct rig_qp *qp)
{
	enum fake_ring ring = rig_below(s->rig, FAKE_RINGS);
	struct rig_cq *cq = fake_cq_of(qp, ring);
	struct rig *rig = s->rig;
	u32 words[15];

	prandom_bytes_state(&rig->random, words, sizeof(words));
	words[0] = rig_below(rig, 25) ? near(rig, 0, 10) : CQE_ERROR | rig_below(rig, 0x230) << 8;
	words[1] = near(rig, 0, 1);
	words[2] = near(rig, rig_below(rig, 2) ? RIG_PSN - 2 : 0, 24);
	words[4] = near(rig, qp->next_receive, 1);
	if (!rig_below(rig, 8))
		cq = s->cqs[rig_below(rig, 2)];
	if (words[0] >= CQE_SEND && words[0] <= CQE_WRITE_IMM && cq == qp->recv_cq)
		qp->next_receive += 32;

	fake_write_cqe(cq, near(rig, fake_queue_word(qp, ring), 1) & GENMASK(28, 0), words,
		       ARRAY_SIZE(words));
}

static void post(struct storm *s, struct victim *victim)
{
	static const enum ib_wr_opcode opcodes[] = {
		IB_WR_SEND, IB_WR_RDMA_READ, IB_WR_REG_MR, IB_WR_LOCAL_INV,
	};
	u32 kinds = victim->qp->shape.type == IB_QPT_RC ? ARRAY_SIZE(opcodes) : 1;
	bool send = rig_below(s->rig, 2), signaled = !send || rig_below(s->rig, 2);
	int err;

	if (send)
		err = rig_try_send(victim->qp, opcodes[rig_below(s->rig, kinds)],
				   signaled ? SIGNALED : 0);
	else
		err = rig_try_recv(victim->qp);

	KUNIT_ASSERT_TRUE_MSG(s->test, !err || err == -ENOMEM, "SEED=%u", s->seed);
	s->signaled[s->rig->last_wr_id] = signaled;
	victim->doorbells += signaled && !err;
}

static bool poll(struct storm *s, struct rig_cq *cq, int budget)
{
	struct ib_wc *wc = s->wcs + MAX_BUDGET - budget;
	int i, count = rig_poll_into(cq, budget, wc);

	for (i = 0; i < count; i++, wc++) {
		struct victim *victim = s->victims;
		u64 *last;

		while (victim < s->victims + NR_QPS - 1 && wc->qp != victim->qp->ibqp)
			victim++;
		last = &victim->last[!!(wc->opcode & IB_WC_RECV)];

		KUNIT_ASSERT_GT_MSG(s->test, wc->wr_id, *last, "SEED=%u", s->seed);
		KUNIT_ASSERT_LE_MSG(s->test, wc->wr_id, s->rig->last_wr_id, "SEED=%u", s->seed);
		KUNIT_ASSERT_TRUE_MSG(s->test, wc->status || s->signaled[wc->wr_id], "SEED=%u",
				      s->seed);
		*last = wc->wr_id;
		victim->doorbells -= s->signaled[wc->wr_id];
		s->successes += !wc->status;
		s->failures += !!wc->status;
	}
	return count;
}

static void run_seed(struct storm *s)
{
	struct rig *rig = s->rig;
	struct victim *victim;
	u32 i;

	prandom_seed_state(&rig->random, s->seed);
	rig->last_wr_id = 0;
	rig->dev->dma_mode = s->seed % 2 ? MANA_DMA_COHERENT : MANA_DMA_SYNC;
	for (i = 0; i < 2; i++) {
		s->cqs[i] = rig_cq(s->test, STEPS);
		/* Its index is about to pass 2^31, or 2^32. */
		rig_age_cq(s->cqs[i], (i << 31) - s->cqs[i]->entries - rig_below(rig, 30));
	}
	for (i = 0; i < NR_QPS; i++) {
		struct rig_shape shape = rig_shape(s->test, i ? IB_QPT_RC : IB_QPT_UD);

		shape.send_cq = s->cqs[rig_below(rig, 2)];
		shape.recv_cq = s->cqs[rig_below(rig, 2)];
		s->victims[i] = (struct victim){ .qp = rig_connected(s->test, &shape) };
	}

	for (i = 0; i < STEPS; i++) {
		u32 dice = rig_below(rig, 20);

		victim = &s->victims[rig_below(rig, NR_QPS)];
		if (dice < 10)
			post(s, victim);
		else if (dice < 15)
			write_garbage(s, victim->qp);
		else if (dice < 19)
			poll(s, s->cqs[dice % 2], rig_below(rig, MAX_BUDGET + 1));
		else if (victim->qp->faults)
			rig_stop(victim->qp);
	}

	for (victim = s->victims; victim < s->victims + NR_QPS; victim++)
		rig_stop(victim->qp);
	while (poll(s, s->cqs[0], MAX_BUDGET) || poll(s, s->cqs[1], MAX_BUDGET))
		cond_resched();

	for (victim = s->victims; victim < s->victims + NR_QPS; victim++) {
		KUNIT_ASSERT_EQ_MSG(s->test, victim->doorbells, 0, "SEED=%u", s->seed);
		rig_destroy_qp(victim->qp);
	}
	rig_destroy_cq(s->cqs[0]);
	rig_destroy_cq(s->cqs[1]);
	KUNIT_ASSERT_NULL_MSG(s->test, rig->violation, "SEED=%u", s->seed);
}

static void random_cqes_complete_nothing_twice_and_lose_nothing(struct kunit *test)
{
	struct storm *s = kunit_kzalloc(test, sizeof(*s), GFP_KERNEL);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, s);
	s->wcs = kunit_kcalloc(test, MAX_BUDGET, sizeof(*s->wcs), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, s->wcs);
	s->test = test;
	s->rig = test->priv;
	s->rig->forged_cqes = true;
	for (i = 0; i < SEEDS; i++) {
		s->seed = rig_first_seed() + i;
		run_seed(s);
	}

	kunit_info(test, "%u successes, %u failures\n", s->successes, s->failures);
	KUNIT_EXPECT_GT(test, s->successes, 3 * SEEDS);
	KUNIT_EXPECT_GT(test, s->failures, 3 * SEEDS);
}

static struct kunit_case garbage_cases[] = {
	KUNIT_CASE(random_cqes_complete_nothing_twice_and_lose_nothing),
	{}
};

RIG_SUITE("mana_ib_garbage", garbage_cases);
