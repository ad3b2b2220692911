// SPDX-License-Identifier: GPL-2.0
/* Deferred send completions: when the ring of sends is left unarmed, and when it is not. */

#include "datapath/defer.h"
#include "rig.h"

/* Consumers of each kind */
#define UNTIL_RECV	"nvme_rdma"
#define WHILE_ROOM	"ib_iser"

static void acknowledge_all(struct rig_qp *qp)
{
	fake_ack(qp, qp->k->psn - 1);
}

static void deliver(struct rig_qp *qp)
{
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
}

/* As the core's poller does. Returns the completions, or 0 if the handler was not called. */
static int serve(struct rig_cq *cq)
{
	int count;

	if (!rig_events(cq))
		return 0;
	count = rig_poll_into(cq, 64, cq->rig->wcs);
	KUNIT_ASSERT_EQ(cq->rig->test, rig_arm(cq), 0);
	return count;
}

/* One request and its reply. Returns the interrupts that they took. */
static u32 exchange(struct rig_qp *qp)
{
	u32 interrupts;
	int count;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	acknowledge_all(qp);
	interrupts = qp->send_ring->interrupt;
	count = serve(qp->send_cq);

	deliver(qp);
	interrupts += qp->recv_ring->interrupt;
	count += serve(qp->recv_cq);
	if (qp->send_cq != qp->recv_cq)
		count += serve(qp->send_cq);
	KUNIT_ASSERT_EQ(qp->rig->test, count, 2);
	return interrupts;
}

/* On @cq, or else on two CQs of its own, with both armed */
static struct rig_qp *idle_qp(struct kunit *test, const char *consumer, struct rig_cq *cq)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.consumer = consumer;
	shape.send_cq = cq;
	shape.recv_cq = cq;
	qp = rig_connected(test, &shape);
	rig_arm(qp->send_cq);
	rig_arm(qp->recv_cq);
	return qp;
}

static struct rig_qp *busy_qp_on(struct kunit *test, const char *consumer, struct rig_cq *cq)
{
	struct rig_qp *qp = idle_qp(test, consumer, cq);
	u32 i;

	for (i = 0; i < 5; i++)
		exchange(qp);
	KUNIT_ASSERT_FALSE(test, qp->send_ring->armed);
	return qp;
}

static struct rig_qp *busy_qp(struct kunit *test, const char *consumer)
{
	return busy_qp_on(test, consumer, rig_cq(test, 64));
}

static s64 backstops(struct rig *rig)
{
	return atomic64_read(&rig->dev->stats.values[MANA_STAT_BACKSTOPS]);
}

static void busy_exchanges_take_one_interrupt_and_no_timer(struct kunit *test)
{
	struct rig_qp *qps[] = {
		busy_qp(test, UNTIL_RECV), busy_qp_on(test, UNTIL_RECV, NULL),
		busy_qp(test, WHILE_ROOM), busy_qp_on(test, WHILE_ROOM, NULL),
	};
	u32 round, i;

	/* Through the wrap of the doorbell's index, in the smaller rings */
	for (round = 0; round < 9 * qps[1]->send_ring->entries; round++) {
		for (i = 0; i < ARRAY_SIZE(qps); i++)
			KUNIT_ASSERT_EQ_MSG(test, exchange(qps[i]), 1, "QP %u, round %u", i, round);
		rig_tick(test->priv);
	}
	KUNIT_EXPECT_EQ(test, backstops(test->priv), 0);
}

static void other_consumers_get_each_interrupt_and_no_further_ring(struct kunit *test)
{
	static const char * const consumers[] = { NULL, "cifs", "rds_rdma", "smc", "nvmet_rdma" };
	struct rig_cq *cq = rig_cq(test, 256);
	u32 round, i;

	/* The last has the name of a server, but asks for no room for rdma_rw. */
	for (i = 0; i < ARRAY_SIZE(consumers); i++) {
		struct rig_qp *qp = idle_qp(test, consumers[i], cq);

		KUNIT_EXPECT_PTR_EQ(test, qp->send_ring, cq);
		for (round = 0; round < 8; round++)
			KUNIT_EXPECT_EQ(test, exchange(qp), 2);
	}
}

static void other_consumer_on_the_same_cq_is_not_deferred(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM), *other = idle_qp(test, NULL, qp->send_cq);

	KUNIT_EXPECT_EQ(test, exchange(other), 2);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);

	/* The first ring of this CQ is the deferrable one. */
	qp = busy_qp_on(test, WHILE_ROOM, NULL);
	other = idle_qp(test, NULL, qp->send_cq);
	KUNIT_EXPECT_PTR_NE(test, other->recv_ring, qp->send_ring);
	KUNIT_EXPECT_EQ(test, exchange(other), 2);
}

static void sparse_exchanges_start_no_timer(struct kunit *test)
{
	struct rig_qp *qp = idle_qp(test, WHILE_ROOM, rig_cq(test, 64));
	u32 i;

	for (i = 0; i < 20; i++) {
		KUNIT_EXPECT_EQ(test, exchange(qp), 2);
		KUNIT_EXPECT_EQ(test, qp->send_ring->backstop_in, 0);
		rig_tick(qp->rig);
		rig_tick(qp->rig);
	}
}

static void backstop_delivers_within_two_jiffies(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, UNTIL_RECV);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	acknowledge_all(qp);
	/* The sweep must not take it for a lost event. */
	KUNIT_EXPECT_FALSE(test, mana_ib_hwcq_recover_event(qp->send_ring->k));
	rig_tick(qp->rig);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 0);
	rig_tick(qp->rig);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
	KUNIT_EXPECT_EQ(test, backstops(qp->rig), 1);
	KUNIT_EXPECT_TRUE(test, qp->send_ring->armed);
}

static void arm_neither_reports_a_deferred_completion_nor_prolongs_its_wait(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	acknowledge_all(qp);
	rig_tick(qp->rig);
	KUNIT_EXPECT_EQ(test, rig_arm(qp->send_cq), 0);
	rig_tick(qp->rig);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
}

static void error_and_flush_need_no_traffic(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);

	rig_send(qp, IB_WR_SEND, 0);
	fake_error(qp, RREQ, 0x162, qp->k->psn - 1);
	rig_tick(qp->rig);
	rig_tick(qp->rig);
	serve(qp->send_cq);
	KUNIT_EXPECT_EQ(test, qp->faults, 1);

	/* A drain does not even wait for the backstop. */
	qp = busy_qp(test, WHILE_ROOM);
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
}

static void reads_and_signaled_invalidations_are_not_deferred(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);

	/* Behind a SEND, whose ACK CQE has to be polled first */
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	fake_ack(qp, qp->k->psn - 2);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
	acknowledge_all(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);

	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_lwr(qp, qp->k->fsn - 1);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);

	/* Nobody waits for these. */
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);
}

static void send_behind_much_data_is_not_deferred(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);
	u32 i;

	for (i = 0; i < 3; i++) {
		rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, SZ_16K);
		KUNIT_EXPECT_EQ(test, exchange(qp), 1);
	}

	rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, SZ_16K);
	rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, SZ_16K);
	KUNIT_EXPECT_EQ(test, exchange(qp), 2);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);

	rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, SZ_32K);
	acknowledge_all(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
	KUNIT_EXPECT_EQ(test, exchange(qp), 2);
}

static void queue_over_half_full_is_not_deferred(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);
	u32 i;

	for (i = 0; i < RIG_DEPTH / 2; i++)
		rig_send(qp, i % 2 ? IB_WR_SEND : IB_WR_RDMA_WRITE, SIGNALED);
	KUNIT_EXPECT_FALSE(test, qp->send_ring->armed);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	acknowledge_all(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), RIG_DEPTH / 2 + 1);
}

static void reply_before_the_ack_arms_only_for_a_consumer_that_needs_both(struct kunit *test)
{
	struct rig_qp *qps[] = {
		busy_qp(test, UNTIL_RECV), busy_qp_on(test, UNTIL_RECV, NULL),
		busy_qp(test, WHILE_ROOM),
	};
	u32 i;

	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		rig_send(qps[i], IB_WR_SEND, SIGNALED);
		deliver(qps[i]);
		KUNIT_EXPECT_EQ(test, serve(qps[i]->recv_cq), 1);
		acknowledge_all(qps[i]);
		KUNIT_EXPECT_EQ_MSG(test, serve(qps[i]->send_cq), i < 2, "QP %u", i);
	}
}

/* The NFS client of Linux 6.17 signals one SEND in eight. */
static void reply_to_an_unsignaled_send_arms_nothing(struct kunit *test)
{
	struct rig_qp *qp = busy_qp_on(test, UNTIL_RECV, NULL);

	rig_send(qp, IB_WR_SEND, 0);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->recv_cq), 1);
	KUNIT_EXPECT_FALSE(test, qp->send_ring->armed);
	KUNIT_EXPECT_EQ(test, rig_events(qp->send_cq), 0);
}

static void delays_of_a_backlog_do_not_add_up(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);
	u32 first = qp->k->psn;

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, first);
	rig_tick(qp->rig);
	deliver(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 2);
	acknowledge_all(qp);
	KUNIT_EXPECT_EQ(test, serve(qp->send_cq), 1);
}

static void sends_come_before_receives_in_every_poll(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);
	struct ib_wc *wc = qp->rig->wcs;
	u32 i;

	for (i = 0; i < 3; i++) {
		deliver(qp);
		rig_send(qp, IB_WR_SEND, SIGNALED);
	}
	acknowledge_all(qp);
	for (i = 0; i < 6; i++) {
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 1, wc), 1);
		KUNIT_EXPECT_EQ(test, wc->opcode, i < 3 ? IB_WC_SEND : IB_WC_RECV);
	}
}

/* The poller has finished with the ring of sends, and is about to read that of receives. */
static void acknowledge_and_reply(struct mana_kqp *k, u64 addr, u32 length, enum mana_sync when)
{
	struct rig_qp *qp = k->ibqp->qp_context;

	if (qp->acked != k->psn - 1) {
		acknowledge_all(qp);
		fake_receive(qp, CQE_SEND, 1, 0);
	}
}

static void receive_does_not_overtake_an_ack_that_came_during_the_poll(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qp;

	/* The sync of the first receive serves as a hook. */
	rig->dev->dma_mode = MANA_DMA_SYNC;
	qp = idle_qp(test, WHILE_ROOM, rig_cq(test, 64));
	rig_recv(qp);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 1, 0);
	qp->k->sync = acknowledge_and_reply;
	EXPECT_WCS(test, qp->recv_cq, "1 2 3");
}

static void arming_again_without_polling_gets_the_next_event(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);

	/* A deferral would end with the same doorbell as the last, which the adapter ignores. */
	mana_ib_hwcq_backstop(&qp->send_ring->k->backstop);
	fake_nop(qp->send_ring);
	KUNIT_ASSERT_EQ(test, rig_events(qp->send_cq), 1);
	rig_arm(qp->send_cq);
	KUNIT_EXPECT_TRUE(test, qp->send_ring->armed);
}

static void hundreds_of_qps_share_few_rings_and_are_deferred(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 2048);
	struct rig_qp *first = busy_qp_on(test, UNTIL_RECV, cq), *qp;
	u32 i;

	for (i = 0; i < 200; i++)
		qp = idle_qp(test, i % 2 ? UNTIL_RECV : WHILE_ROOM, cq);
	KUNIT_EXPECT_EQ(test, first->send_ring->entries, 1024);
	KUNIT_EXPECT_EQ(test, list_count_nodes(&cq->rig->cqs), 4);

	for (i = 0; i < 5; i++)
		exchange(qp);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);
	KUNIT_EXPECT_EQ(test, exchange(first), 1);
}

static void urgency_ends_with_its_qp(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);
	struct rig_qp *other = idle_qp(test, WHILE_ROOM, qp->send_cq);

	rig_send(other, IB_WR_RDMA_READ, SIGNALED);
	KUNIT_EXPECT_EQ(test, exchange(qp), 2);
	KUNIT_EXPECT_EQ(test, exchange(qp), 2);
	rig_destroy_qp(other);
	exchange(qp);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);
}

static void old_urgency_does_not_return_with_the_wrap(struct kunit *test)
{
	struct rig_qp *qp = busy_qp(test, WHILE_ROOM);

	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	acknowledge_all(qp);
	rig_events(qp->send_cq);
	rig_poll(qp->send_cq, 64);
	qp->k->urgent_end -= BIT(31) + 1;
	rig_arm(qp->send_cq);
	KUNIT_EXPECT_EQ(test, exchange(qp), 1);
}

static void receive_cq_forgets_a_destroyed_qp(struct kunit *test)
{
	struct rig_qp *qp = busy_qp_on(test, UNTIL_RECV, NULL);
	struct rig_cq *sends = qp->send_cq, *receives = qp->recv_cq;

	rig_destroy_qp(qp);
	rig_destroy_cq(sends);
	fake_nop(receives);
	KUNIT_EXPECT_EQ(test, rig_events(receives), 1);
}

static void refused_ring_costs_only_the_deferral(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp;
	u32 i;

	fake_script(cq->rig, MANA_CMD_CREATE_CQ, FAKE_REFUSE, 0, 1);
	qp = idle_qp(test, UNTIL_RECV, cq);
	for (i = 0; i < 8; i++)
		KUNIT_EXPECT_EQ(test, exchange(qp), 2);
}

static struct kunit_case defer_cases[] = {
	KUNIT_CASE(busy_exchanges_take_one_interrupt_and_no_timer),
	KUNIT_CASE(other_consumers_get_each_interrupt_and_no_further_ring),
	KUNIT_CASE(other_consumer_on_the_same_cq_is_not_deferred),
	KUNIT_CASE(sparse_exchanges_start_no_timer),
	KUNIT_CASE(backstop_delivers_within_two_jiffies),
	KUNIT_CASE(arm_neither_reports_a_deferred_completion_nor_prolongs_its_wait),
	KUNIT_CASE(error_and_flush_need_no_traffic),
	KUNIT_CASE(reads_and_signaled_invalidations_are_not_deferred),
	KUNIT_CASE(send_behind_much_data_is_not_deferred),
	KUNIT_CASE(queue_over_half_full_is_not_deferred),
	KUNIT_CASE(reply_before_the_ack_arms_only_for_a_consumer_that_needs_both),
	KUNIT_CASE(reply_to_an_unsignaled_send_arms_nothing),
	KUNIT_CASE(delays_of_a_backlog_do_not_add_up),
	KUNIT_CASE(sends_come_before_receives_in_every_poll),
	KUNIT_CASE(receive_does_not_overtake_an_ack_that_came_during_the_poll),
	KUNIT_CASE(arming_again_without_polling_gets_the_next_event),
	KUNIT_CASE(hundreds_of_qps_share_few_rings_and_are_deferred),
	KUNIT_CASE(urgency_ends_with_its_qp),
	KUNIT_CASE(old_urgency_does_not_return_with_the_wrap),
	KUNIT_CASE(receive_cq_forgets_a_destroyed_qp),
	KUNIT_CASE(refused_ring_costs_only_the_deferral),
	{}
};

RIG_SUITE("mana_ib_defer", defer_cases);
