// SPDX-License-Identifier: GPL-2.0
/* Limits that the firmware does not state: what is offered, and CQs of several rings. */

#include <linux/sizes.h>

#include "rig.h"

static void offer_is_what_is_known_to_work(struct kunit *test)
{
	const struct ib_device_attr *attrs = &((struct rig *)test->priv)->dev->ibdev.attrs;

	KUNIT_EXPECT_EQ(test, attrs->max_cqe, 2048);
	KUNIT_EXPECT_EQ(test, attrs->max_qp_wr, 2048);
}

static void deeper_queue_is_taken_up_to_the_stated_limit(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig *rig = test->priv;

	rig->dev->ad.caps.max_qp_wr = 3000;
	shape.cap.max_recv_wr = 3001;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rig_try_qp(rig, &shape)), -EINVAL);
	shape.cap.max_recv_wr = 3000;
	rig_create_qp(test, &shape);
}

static void refused_cq_gets_a_smaller_ring(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_cq *cq;

	rig->fw.cq_limit = SZ_512K;
	cq = rig_cq(test, 32766);
	KUNIT_EXPECT_EQ(test, cq->entries, 2048);
	KUNIT_EXPECT_EQ(test, cq->ibcq->cqe, 32766);

	/* A refusal may have had a passing cause, so it is not remembered. */
	KUNIT_EXPECT_EQ(test, rig_cq(test, 5000)->entries, 8192);

	rig->fw.cq_limit = SZ_64K;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rig_try_cq(rig, cq->id + 2, 5000)), -EPROTO);
}

/* A QP with 1,500 receives on @cq. If @ring is set, they must go to a new ring. */
static struct rig_qp *deep_qp(struct kunit *test, struct rig_cq *cq, struct rig_cq **ring)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig *rig = test->priv;
	struct rig_qp *qp;

	shape.cap.max_recv_wr = 1500;
	shape.send_cq = cq;
	shape.recv_cq = cq;
	qp = rig_create_qp(test, &shape);
	KUNIT_ASSERT_EQ(test, !!strstr(fake_commands(rig), "+cq"), !!ring);
	if (ring)
		*ring = qp->recv_ring;
	rig_connect(qp);
	return qp;
}

static struct rig_cq *large_cq(struct kunit *test)
{
	struct rig_cq *cq;

	((struct rig *)test->priv)->fw.cq_limit = SZ_128K;
	cq = rig_cq(test, 2048);
	fake_commands(test->priv);
	return cq;
}

static void deliver(struct rig_qp *qp, u32 count)
{
	while (count--) {
		rig_recv(qp);
		fake_receive(qp, CQE_SEND, 0, 0);
	}
}

static void cq_holds_more_than_the_adapters(struct kunit *test)
{
	struct rig_cq *cq = large_cq(test), *ring;
	struct rig_qp *a = deep_qp(test, cq, NULL);
	struct rig_qp *b = deep_qp(test, cq, &ring);
	struct ib_wc *wcs = cq->rig->wcs;
	u64 next[2] = { 1, 1501 };
	int i, count;

	KUNIT_EXPECT_GE(test, cq->ibcq->cqe, 5131);
	deliver(a, 1500);
	deliver(b, 1500);

	while ((count = ib_poll_cq(cq->ibcq, 64, wcs))) {
		for (i = 0; i < count; i++) {
			KUNIT_ASSERT_EQ(test, wcs[i].status, IB_WC_SUCCESS);
			KUNIT_ASSERT_EQ(test, wcs[i].wr_id, next[wcs[i].qp == b->ibqp]++);
		}
		/* A short poll ends the work, and neither ring runs far ahead. */
		KUNIT_ASSERT_TRUE(test, count == 64 || next[0] + next[1] == 4502);
		KUNIT_ASSERT_LE(test, abs((s64)(next[1] - next[0]) - 1500), 64);
	}
	KUNIT_EXPECT_EQ(test, next[0] + next[1], 4502);
}

static void one_arm_gives_one_call_from_any_ring(struct kunit *test)
{
	struct rig_cq *cq = large_cq(test), *ring;
	struct rig_qp *a = deep_qp(test, cq, NULL), *b;

	/* Armed before the second ring exists */
	rig_arm(cq);
	b = deep_qp(test, cq, &ring);
	deliver(b, 1);
	KUNIT_ASSERT_TRUE(test, ring->interrupt);
	fake_cq_interrupt(cq->rig, ring->id);
	KUNIT_EXPECT_EQ(test, cq->calls, 1);
	deliver(a, 1);
	fake_cq_interrupt(cq->rig, cq->id);
	KUNIT_EXPECT_EQ(test, cq->calls, 1);

	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq->ibcq, 64, cq->rig->wcs), 2);
	deliver(b, 1);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 1);
	KUNIT_EXPECT_EQ(test, ib_poll_cq(cq->ibcq, 64, cq->rig->wcs), 1);

	/* A flush in the second ring has no interrupt. */
	rig_recv(b);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	rig_stop(b);
	flush_workqueue(cq->rig->dev->workqueue);
	KUNIT_EXPECT_EQ(test, cq->calls, 2);
}

static void flushed_send_follows_the_receives_of_another_ring(struct kunit *test)
{
	struct rig_cq *cq = large_cq(test), *ring;
	struct ib_wc *wcs = cq->rig->wcs;
	struct rig_qp *qp;

	deep_qp(test, cq, NULL);
	qp = deep_qp(test, cq, &ring);
	rig_recv(qp);
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);

	KUNIT_ASSERT_EQ(test, ib_poll_cq(cq->ibcq, 64, wcs), 2);
	KUNIT_EXPECT_EQ(test, wcs[0].wr_id, 1);
	KUNIT_EXPECT_EQ(test, wcs[1].wr_id, 2);
}

static void destroyed_qp_gives_its_room_back(struct kunit *test)
{
	struct rig_cq *cq = large_cq(test);

	rig_destroy_qp(deep_qp(test, cq, NULL));
	deep_qp(test, cq, NULL);
}

/* 16 completions, and for each QP an answer to an arm and five errors, in a ring of 128 */
static void small_cq_grows_with_its_qps(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_cq *cq = rig_cq(test, 16), *ring;
	u32 i;

	fake_commands(cq->rig);
	for (i = 0; i < (128 - 16) / 6; i++) {
		rig_qp_on(test, cq);
		KUNIT_ASSERT_NULL(test, strstr(fake_commands(cq->rig), "+cq"));
	}

	shape.send_cq = cq;
	shape.recv_cq = cq;
	ring = rig_create_qp(test, &shape)->send_ring;
	KUNIT_EXPECT_EQ(test, ring->entries, 256);
}

static void overflowed_ring_gets_no_new_qp(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_cq *cq = rig_cq(test, 16);
	struct rig_qp *qp;
	u32 i;

	for (i = 0; i <= cq->entries; i++)
		fake_nop(cq);
	EXPECT_WCS(test, cq, "");

	shape.send_cq = cq;
	shape.recv_cq = cq;
	qp = rig_connected(test, &shape);

	deliver(qp, 1);
	KUNIT_ASSERT_EQ(test, ib_poll_cq(cq->ibcq, 64, cq->rig->wcs), 1);
	KUNIT_EXPECT_EQ(test, cq->rig->wcs[0].status, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, qp->faults, 0);
}

static void refused_ring_fails_only_its_qp(struct kunit *test)
{
	struct rig_cq *cq = large_cq(test);
	struct rig_qp *qp = deep_qp(test, cq, NULL);
	struct rig_shape shape = qp->shape;

	fake_script(cq->rig, MANA_CMD_CREATE_CQ, FAKE_REFUSE, 0, 2);
	KUNIT_EXPECT_EQ(test, PTR_ERR(rig_try_qp(cq->rig, &shape)), -EPROTO);
	KUNIT_EXPECT_EQ(test, to_mcq(cq->ibcq)->first.k.requests, RIG_DEPTH + 1500);
	deliver(qp, 1);
	EXPECT_WCS(test, cq, "1");
}

static void queue_gets_no_ring_that_it_could_overflow(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_cq *cq = large_cq(test), *ring;

	shape.recv_cq = cq;
	shape.send_cq = rig_try_cq(cq->rig, cq->id + 2, RIG_DEPTH);
	shape.cap.max_recv_wr = 5000;
	KUNIT_EXPECT_EQ(test, PTR_ERR(rig_try_qp(cq->rig, &shape)), -EPROTO);

	cq->rig->fw.cq_limit = U32_MAX;
	ring = rig_create_qp(test, &shape)->recv_ring;
	KUNIT_EXPECT_EQ(test, ring->entries, 8192);
}

static struct kunit_case limits_cases[] = {
	KUNIT_CASE(offer_is_what_is_known_to_work),
	KUNIT_CASE(deeper_queue_is_taken_up_to_the_stated_limit),
	KUNIT_CASE(refused_cq_gets_a_smaller_ring),
	KUNIT_CASE(cq_holds_more_than_the_adapters),
	KUNIT_CASE(one_arm_gives_one_call_from_any_ring),
	KUNIT_CASE(flushed_send_follows_the_receives_of_another_ring),
	KUNIT_CASE(destroyed_qp_gives_its_room_back),
	KUNIT_CASE(small_cq_grows_with_its_qps),
	KUNIT_CASE(overflowed_ring_gets_no_new_qp),
	KUNIT_CASE(refused_ring_fails_only_its_qp),
	KUNIT_CASE(queue_gets_no_ring_that_it_could_overflow),
	{}
};

RIG_SUITE("mana_ib_limits", limits_cases);
