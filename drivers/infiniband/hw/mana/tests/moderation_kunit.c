// SPDX-License-Identifier: GPL-2.0
/* Moderation: when a timer takes the place of interrupts, and when it gives way again. */

#include <linux/dim.h>

#include "rig.h"

/* Too long for the timer to come by itself, even on a busy host */
#define ENDLESS_US	(60 * USEC_PER_SEC)

static struct mana_kcq *kcq_of(struct rig_qp *qp)
{
	return qp->recv_cq->k->kcq;
}

static void deliver(struct rig_qp *qp, u32 count)
{
	while (count--) {
		rig_recv(qp);
		fake_receive(qp, CQE_SEND, 0, 0);
	}
}

/* Poll and arm. Returns whether a period has begun. */
static bool serve(struct rig_qp *qp)
{
	struct rig_cq *cq = qp->recv_cq;

	KUNIT_ASSERT_EQ(qp->rig->test, rig_events(cq), 1);
	rig_poll(cq, 64);
	KUNIT_ASSERT_EQ(qp->rig->test, rig_arm(cq), 0);
	return !qp->recv_ring->armed;
}

/* Returns how many interrupts it took, or 0 if there were too many. */
static u32 start_periods(struct rig_qp *qp)
{
	u32 count;

	for (count = 1; count <= 1100; count++) {
		deliver(qp, 1);
		if (serve(qp))
			return count;
	}
	return 0;
}

/* Run @fn as an interrupt that finds the CPU idle, or busy. */
static void interrupt_with(void (*fn)(struct rig_qp *qp), struct rig_qp *qp, bool idle)
{
	guard(irqsave)();
	qp->rig->in_interrupt = true;
	current->flags |= idle ? PF_IDLE : 0;
	fn(qp);
	current->flags &= ~PF_IDLE;
	qp->rig->in_interrupt = false;
}

static void expire(struct rig_qp *qp)
{
	mana_ib_kcq_timer(&kcq_of(qp)->timer);
}

static void raise_event(struct rig_qp *qp)
{
	qp->recv_ring->interrupt = false;
	mana_ib_hwcq_event(qp->recv_ring->k);
}

/* Let @count messages come in the present period. Returns whether another follows. */
static bool run_period(struct rig_qp *qp, u32 count, bool idle)
{
	deliver(qp, count);
	KUNIT_EXPECT_FALSE(qp->rig->test, qp->recv_ring->interrupt ||
			   mana_ib_hwcq_recover_event(qp->recv_ring->k));
	KUNIT_ASSERT_TRUE(qp->rig->test, hrtimer_cancel(&kcq_of(qp)->timer));
	interrupt_with(expire, qp, idle);
	return serve(qp);
}

static struct rig_qp *moderated(struct rig_qp *qp, u32 period)
{
	kcq_of(qp)->period = period;
	rig_arm(qp->recv_cq);
	return qp;
}

static struct rig_qp *moderated_qp(struct kunit *test)
{
	return moderated(rig_qp(test, IB_QPT_RC), ENDLESS_US);
}

static void cq_is_not_moderated_by_default(struct kunit *test)
{
	KUNIT_EXPECT_EQ(test, start_periods(moderated(rig_qp(test, IB_QPT_RC), 0)), 0);
}

static void periods_go_on_while_each_has_a_batch_and_the_cpu_is_busy(struct kunit *test)
{
	struct rig_qp *qp = moderated_qp(test);

	KUNIT_EXPECT_EQ(test, start_periods(qp), 16);
	KUNIT_EXPECT_TRUE(test, run_period(qp, 4, false));
	KUNIT_EXPECT_TRUE(test, run_period(qp, 4, false));
	KUNIT_EXPECT_FALSE(test, run_period(qp, 3, false));

	start_periods(qp);
	KUNIT_EXPECT_FALSE(test, run_period(qp, 8, true));
	start_periods(qp);
	KUNIT_EXPECT_FALSE(test, run_period(qp, 0, false));
}

static void interrupt_of_an_idle_cpu_starts_the_count_again(struct kunit *test)
{
	struct rig_qp *qp = moderated_qp(test);
	u32 i;

	for (i = 1; i <= 64; i++) {
		deliver(qp, 1);
		interrupt_with(raise_event, qp, i % 16 == 0);
		KUNIT_ASSERT_FALSE(test, serve(qp));
	}
}

static void misses_make_attempts_rare_and_hits_undo_that(struct kunit *test)
{
	struct rig_qp *qp = moderated_qp(test);
	u32 i;

	for (i = 0; i < 8; i++) {
		KUNIT_EXPECT_EQ(test, start_periods(qp), min(16 << i, 1024));
		run_period(qp, 1, false);
	}

	start_periods(qp);
	for (i = 0; i < 50; i++)
		KUNIT_ASSERT_TRUE(test, run_period(qp, 4, false));
	run_period(qp, 1, false);
	KUNIT_EXPECT_EQ(test, start_periods(qp), 32);
}

static void one_period_covers_every_ring(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.consumer = "nvme_rdma";
	shape.send_cq = rig_cq(test, 64);
	shape.recv_cq = shape.send_cq;
	qp = moderated(rig_connected(test, &shape), ENDLESS_US);
	start_periods(qp);

	/* The first takes the arm that the ring of sends has had from the start. */
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, RIG_PSN);
	KUNIT_EXPECT_TRUE(test, serve(qp));

	/* Even this waits, and its CQE counts. */
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	fake_ack(qp, RIG_PSN + 1);
	KUNIT_EXPECT_FALSE(test, qp->send_ring->interrupt);
	KUNIT_EXPECT_TRUE(test, run_period(qp, 3, false));
}

static void consumer_sets_the_period_and_the_operator_a_default(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct ib_cq *cq = qp->recv_cq->ibcq;
	struct dim dim;

	KUNIT_ASSERT_EQ(test, rdma_set_cq_moderation(cq, 16, 20), 0);
	KUNIT_EXPECT_EQ(test, mana_kcq_period(kcq_of(qp)), 20);
	KUNIT_ASSERT_EQ(test, rdma_set_cq_moderation(cq, 1, 20), 0);
	KUNIT_EXPECT_EQ(test, mana_kcq_period(kcq_of(qp)), 0);

	/* What the core's DIM asks for is ignored, also once the switch is off again. */
	cq->device->use_cq_dim = true;
	cq->dim = &dim;
	KUNIT_EXPECT_EQ(test, rdma_set_cq_moderation(cq, 4, 2), 0);
	cq->dim = NULL;
	KUNIT_EXPECT_EQ(test, mana_kcq_period(kcq_of(qp)), MANA_ADAPTIVE_US);
	cq->device->use_cq_dim = false;
	KUNIT_EXPECT_EQ(test, mana_kcq_period(kcq_of(qp)), 0);
}

static void silenced_cq_starts_no_period(struct kunit *test)
{
	struct rig_qp *qp = moderated_qp(test);

	start_periods(qp);
	mana_ib_kcq_silence(kcq_of(qp));
	KUNIT_EXPECT_FALSE(test, hrtimer_active(&kcq_of(qp)->timer));
	rig_arm(qp->recv_cq);
	KUNIT_EXPECT_FALSE(test, hrtimer_cancel(&kcq_of(qp)->timer));
}

static struct kunit_case moderation_cases[] = {
	KUNIT_CASE(cq_is_not_moderated_by_default),
	KUNIT_CASE(periods_go_on_while_each_has_a_batch_and_the_cpu_is_busy),
	KUNIT_CASE(interrupt_of_an_idle_cpu_starts_the_count_again),
	KUNIT_CASE(misses_make_attempts_rare_and_hits_undo_that),
	KUNIT_CASE(one_period_covers_every_ring),
	KUNIT_CASE(consumer_sets_the_period_and_the_operator_a_default),
	KUNIT_CASE(silenced_cq_starts_no_period),
	{}
};

RIG_SUITE("mana_ib_moderation", moderation_cases);
