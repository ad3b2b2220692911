// SPDX-License-Identifier: GPL-2.0
/* The move to ERR, draining, RESET and destruction. */

#include "rig.h"

static void flush_keeps_posting_order_across_rings_and_the_psn_wrap(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.psn = 0xfffffe;
	qp = rig_connected(test, &shape);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send_bytes(qp, IB_WR_RDMA_READ, 0, 3 * RIG_MTU);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_SEND_WITH_INV, SIGNALED);
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);

	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:flush 3:flush 4:flush 6:flush 7:flush");
	EXPECT_WCS(test, qp->send_cq, "");
}

/* The consumer may have reused the registrations' wr_ids by the time that the QP fails. */
static void registration_that_ran_unreported_is_not_flushed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 64));
	u32 i;

	for (i = 0; i < 3; i++) {
		rig_send(qp, IB_WR_REG_MR, 0);
		rig_send(qp, IB_WR_SEND, 0);
		fake_ack(qp, RIG_PSN + i);
		EXPECT_WCS(test, qp->send_cq, "");
	}

	/* No request follows this one, so no reply can have come. */
	rig_send(qp, IB_WR_REG_MR, 0);
	fake_fatal(qp);
	rig_error_work(qp);
	rig_send(qp, IB_WR_SEND, 0);
	EXPECT_WCS(test, qp->send_cq, "4:flush 6:flush 7:flush 8:flush");
}

static void registration_behind_a_failed_one_is_flushed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 64));
	u32 i;

	for (i = 0; i < 3; i++)
		rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, 0);
	fake_error(qp, MMQ, 0x222, 2);
	EXPECT_WCS(test, qp->send_cq, "");
	rig_error_work(qp);
	EXPECT_WCS(test, qp->send_cq, "2:222 3:flush 4:flush");
}

/* The SRP initiator of Linux 6.12 and 6.17 frees their wr_ids before it drains. */
static void unsignaled_memory_requests_of_srp_are_never_flushed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "2");
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_stop(qp);

	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	EXPECT_WCS(test, qp->send_cq, "7:flush");
}

/* RTRS ignores every other flush, and every QP event. */
static void registration_in_error_is_flushed_on_a_qp_with_one_cq(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 64));

	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_stop(qp);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_RDMA_WRITE_WITH_IMM, 0);
	EXPECT_WCS(test, qp->send_cq, "2:flush 3:flush");
}

static void move_to_error_asks_about_unsignaled_requests(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	for (i = 0; i < 3; i++) {
		rig_send(qp, IB_WR_SEND, 0);
		fake_ack(qp, RIG_PSN + i);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	rig_send(qp, IB_WR_SEND, 0);
	rig_enter(qp, IB_QPS_ERR);
	EXPECT_WCS(test, qp->send_cq, "4:flush");
}

static void cqes_written_before_the_stop_still_count(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	fake_ack(qp, RIG_PSN);
	fake_lwr(qp, 2);
	fake_receive(qp, CQE_SEND, 0, 0);
	rig_stop(qp);

	EXPECT_WCS(test, qp->send_cq, "2 3 4:flush");
	EXPECT_WCS(test, qp->recv_cq, "5 6:flush");
}

/* The NFS client shares one cookie between a REG_MR and the LOCAL_INV that follows it. */
static void registration_whose_send_was_acknowledged_is_not_flushed(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 psn;

	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);
	for (psn = RIG_PSN; psn <= RIG_PSN + 1; psn++) {
		fake_ack(qp, psn);
		EXPECT_WCS(test, qp->send_cq, "");
	}
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "4:flush");
}

static void request_posted_in_error_is_never_taken_for_a_success(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.psn = 0;
	qp = rig_connected(test, &shape);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ack(qp, 0);
	rig_stop(qp);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "1 2:flush 3:flush");
}

static void drain_markers_fit_in_full_queues(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct ib_wc *wc = qp->rig->wcs;
	u32 i;

	for (i = 0; i < RIG_DEPTH; i++) {
		rig_send(qp, IB_WR_SEND, 0);
		rig_recv(qp);
	}
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	rig_recv(qp);

	/* Each side drains although the other's CQ has not been polled. */
	KUNIT_ASSERT_EQ(test, rig_poll_into(qp->recv_cq, 64, wc), RIG_DEPTH + 1);
	KUNIT_EXPECT_EQ(test, wc[RIG_DEPTH].wr_id, 2 * RIG_DEPTH + 2);
	KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 64, wc), RIG_DEPTH + 1);
	KUNIT_EXPECT_EQ(test, wc[RIG_DEPTH].wr_id, 2 * RIG_DEPTH + 1);
}

static void queue_in_error_fills_up_without_losing_a_request(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr *wrs = rig_make_chain(qp, 64, IB_WR_SEND, 0);
	const struct ib_send_wr *bad = NULL;
	int i, count;

	rig_stop(qp);
	KUNIT_ASSERT_EQ(test, rig_post(qp, &wrs->wr, &bad), -ENOMEM);
	count = rig_poll_into(qp->send_cq, 64, qp->rig->wcs);
	KUNIT_EXPECT_EQ(test, bad->wr_id, count + 1);
	for (i = 0; i < count; i++)
		KUNIT_EXPECT_EQ(test, qp->rig->wcs[i].wr_id, i + 1);
}

static void datagram_qp_takes_the_drain_marker_of_the_core(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	struct ib_rdma_wr marker = { .wr = { .wr_id = 77, .opcode = IB_WR_RDMA_WRITE } };

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_stop(qp);
	KUNIT_EXPECT_EQ(test, rig_post(qp, &marker.wr, NULL), 0);
	EXPECT_WCS(test, qp->send_cq, "1:flush 77:flush");
}

static void stop_works_before_rts_and_may_be_repeated(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp = rig_create_qp(test, &shape);

	rig_enter(qp, IB_QPS_INIT);
	rig_recv(qp);
	rig_recv(qp);
	rig_stop(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->recv_cq, 1), "1:flush");
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	rig_stop(qp);
	EXPECT_WCS(test, qp->recv_cq, "2:flush");
	EXPECT_WCS(test, qp->send_cq, "3:flush");
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "");
}

static void flush_advances_on_a_cq_that_fills_every_poll(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *failed = rig_qp_on(test, cq);
	struct rig_qp *busy = rig_qp_on(test, cq);
	bool flushed = false;
	u32 i;

	rig_recv(failed);
	for (i = 0; i < 12 && !flushed; i++) {
		rig_recv(busy);
		fake_receive(busy, CQE_SEND, 0, 0);
		if (i == 3)
			rig_stop(failed);
		if (i >= 3)
			flushed = !strcmp(rig_poll(cq, 1), "1:flush");
	}
	KUNIT_EXPECT_TRUE(test, flushed);
}

/* The SRP target frees a channel when its WRITE of no bytes fails, and drains nothing. */
static void failed_sends_follow_the_receives_on_a_shared_cq(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp = rig_qp_on(test, cq);

	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	rig_recv(qp);
	fake_error(qp, RREQ, 0x1c6, RIG_PSN);
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 2), "2:flush 3:flush");
	EXPECT_WCS(test, cq, "4:flush 1:1c6 5:flush");

	/* The same holds for receives that are posted in ERR. */
	rig_recv(qp);
	rig_recv(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "6:flush");
	EXPECT_WCS(test, cq, "7:flush 8:flush");
}

static void reposting_flushed_receives_does_not_starve_a_send(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp = rig_qp_on(test, cq);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	rig_stop(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "2:flush");
	rig_recv(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "3:flush");
	rig_recv(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(cq, 1), "1:flush");
}

static void drain_works_however_long_after_the_stop(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_stop(qp);
	rig_age_cq(qp->send_cq, BIT(31) + BIT(20));
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	EXPECT_WCS(test, qp->send_cq, "1:flush");
}

static void poll_once(struct rig *rig, const char *word)
{
	rig->on_command = NULL;
	rig_poll_into(rig->context, 16, rig->wcs);
}

/* The second QP's send queue is on the ready list, and empty, when it stops. */
static void drain_ends_behind_another_flush_on_a_cq_of_any_age(struct kunit *test)
{
	struct rig *rig = test->priv;
	u32 quarter, i;

	for (quarter = 0; quarter < 4; quarter++) {
		struct rig_cq *cq = rig_cq(test, 128);
		struct rig_qp *first, *second;

		rig_age_cq(cq, quarter << 30);
		first = rig_qp_on(test, cq);
		second = rig_qp_on(test, cq);
		for (i = 0; i < RIG_DEPTH; i++)
			rig_recv(first);
		rig_send(second, IB_WR_SEND, SIGNALED);
		rig_send(second, IB_WR_SEND, SIGNALED);
		fake_ack(second, RIG_PSN);
		fake_ack(second, RIG_PSN + 1);
		rig_stop(first);

		/* As ib_drain_sq(), with one batch of the core's poller during the command */
		rig->context = cq;
		rig->on_command = poll_once;
		rig_stop(second);
		KUNIT_ASSERT_NULL(test, rig->on_command);
		rig_send(second, IB_WR_RDMA_WRITE, 0);

		/* The last two receives, and the marker */
		KUNIT_EXPECT_EQ(test, rig_poll_into(cq, 64, rig->wcs), 3);
		/* The core polls again for as long as this is 1. */
		KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	}
}

/* One send is acknowledged and one of each kind outstanding when the doorbells must end. */
static struct rig_qp *muted_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 64));

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	fake_ack(qp, RIG_PSN);
	mana_ib_kqp_halt(qp->k);

	rig_send(qp, IB_WR_REG_MR, 0);
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);
	rig_recv(qp);
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);

	/* The adapter may still be running, so nothing is flushed; nor is the PSN armed. */
	EXPECT_WCS(test, qp->send_cq, "1");
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);
	return qp;
}

static void requests_held_for_a_reset_are_forgotten_by_it(struct kunit *test)
{
	struct rig_qp *qp = muted_qp(test);

	rig_reset(qp);
	rig_connect(qp);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "");
}

static void requests_held_for_a_reset_that_fails_are_flushed(struct kunit *test)
{
	struct rig_qp *qp = muted_qp(test);

	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "3:flush 5:flush 2:flush 4:flush");
}

static void qp_is_like_new_after_a_reset(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_recv(qp);
	fake_lwr(qp, 1);
	fake_error(qp, RREQ, 0x1c6, RIG_PSN);
	EXPECT_WCS(test, qp->send_cq, "");
	rig_stop(qp);
	rig_reset(qp);
	KUNIT_EXPECT_EQ(test, rig_try_recv(qp), -EINVAL);

	qp->shape.psn = 7;
	rig_connect(qp);
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_recv(qp);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], 128);
	KUNIT_EXPECT_EQ(test, qp->announced[MMQ], 64);
	KUNIT_EXPECT_EQ(test, qp->announced[RREQ], 32);
	KUNIT_EXPECT_EQ(test, qp->announced[RRESP], 32);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 8), 0x747);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 12), 1);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 32), 1);
	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 8), 0x14a);

	fake_ack(qp, 7);
	EXPECT_WCS(test, qp->send_cq, "6");
	fake_lwr(qp, 1);
	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->send_cq, "7");
	EXPECT_WCS(test, qp->recv_cq, "8");
}

static void post_one_of_each(struct rig_qp *qp)
{
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_recv(qp);
}

/* Leave a completion in software and CQEs of every kind in the ring, among another QP's. */
static void leave_leftovers(struct rig_qp *qp, struct rig_qp *other)
{
	rig_recv(other);
	rig_recv(other);
	post_one_of_each(qp);
	fake_ack(qp, RIG_PSN + 1);
	KUNIT_EXPECT_STREQ(qp->rig->test, rig_poll(qp->send_cq, 1), "3");
	fake_receive(other, CQE_SEND, 0, 0);
	fake_lwr(qp, 1);
	fake_receive(qp, CQE_SEND, 0, 0);
	fake_receive(other, CQE_SEND, 0, 0);
	fake_answer_arm(qp, RIG_PSN + 1, 0);
	fake_error(qp, RRESP, 0x102, 0);
}

static void cqes_from_before_a_reset_complete_nothing(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct rig_qp *qp = rig_qp_on(test, cq);
	struct rig_qp *other = rig_qp_on(test, cq);
	u32 round;

	/* Seven CQEs a round, so that they meet the end of the ring in every way */
	for (round = 0; round < cq->entries; round++) {
		qp->rig->last_wr_id = 0;
		leave_leftovers(qp, other);
		rig_reset(qp);
		rig_connect(qp);
		post_one_of_each(qp);
		KUNIT_ASSERT_STREQ(test, rig_poll(cq, 64), "1 2");
		KUNIT_ASSERT_EQ(test, qp->faults, 0);
		rig_reset(qp);
		rig_connect(qp);
	}
}

static void next_owner_of_the_ids_gets_nothing_of_a_destroyed_qp(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp = rig_qp_on(test, cq);
	struct rig_shape shape = qp->shape;

	leave_leftovers(qp, rig_qp_on(test, cq));
	rig_destroy_qp(qp);
	qp = rig_connected(test, &shape);
	post_one_of_each(qp);
	EXPECT_WCS(test, cq, "1 2");
	KUNIT_EXPECT_EQ(test, qp->faults, 0);
}

static void destroying_a_qp_drops_its_pending_flush(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp = rig_qp_on(test, cq);

	post_one_of_each(qp);
	rig_arm(cq);
	rig_stop(qp);
	rig_destroy_qp(qp);
	EXPECT_WCS(test, cq, "");
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
}

static void destroying_one_qp_does_not_hurry_the_flush_of_another(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *failed = rig_qp_on(test, cq);
	struct rig_qp *doomed = rig_qp_on(test, cq);

	rig_recv(failed);
	rig_recv(failed);
	rig_recv(doomed);
	fake_receive(failed, CQE_SEND, 0, 0);
	rig_stop(failed);
	fake_receive(doomed, CQE_SEND, 0, 0);
	rig_destroy_qp(doomed);
	EXPECT_WCS(test, cq, "1 2:flush");
}

static void undrained_qps_do_not_fill_a_shared_cq(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct rig_qp *qp;
	u32 i;

	for (i = 0; i < 9 * cq->entries; i++) {
		qp = rig_qp_on(test, cq);
		fake_error(qp, RRESP, 0x1c7, 0);
		rig_destroy_qp(qp);
	}
	qp = rig_qp_on(test, cq);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	KUNIT_EXPECT_EQ(test, rig_events(cq), 1);
	EXPECT_WCS(test, cq, "1");
}

static struct kunit_case flush_cases[] = {
	KUNIT_CASE(flush_keeps_posting_order_across_rings_and_the_psn_wrap),
	KUNIT_CASE(registration_that_ran_unreported_is_not_flushed),
	KUNIT_CASE(registration_behind_a_failed_one_is_flushed),
	KUNIT_CASE(unsignaled_memory_requests_of_srp_are_never_flushed),
	KUNIT_CASE(registration_in_error_is_flushed_on_a_qp_with_one_cq),
	KUNIT_CASE(move_to_error_asks_about_unsignaled_requests),
	KUNIT_CASE(cqes_written_before_the_stop_still_count),
	KUNIT_CASE(registration_whose_send_was_acknowledged_is_not_flushed),
	KUNIT_CASE(request_posted_in_error_is_never_taken_for_a_success),
	KUNIT_CASE(drain_markers_fit_in_full_queues),
	KUNIT_CASE(queue_in_error_fills_up_without_losing_a_request),
	KUNIT_CASE(datagram_qp_takes_the_drain_marker_of_the_core),
	KUNIT_CASE(stop_works_before_rts_and_may_be_repeated),
	KUNIT_CASE(flush_advances_on_a_cq_that_fills_every_poll),
	KUNIT_CASE(failed_sends_follow_the_receives_on_a_shared_cq),
	KUNIT_CASE(reposting_flushed_receives_does_not_starve_a_send),
	KUNIT_CASE(drain_works_however_long_after_the_stop),
	KUNIT_CASE(drain_ends_behind_another_flush_on_a_cq_of_any_age),
	KUNIT_CASE(requests_held_for_a_reset_are_forgotten_by_it),
	KUNIT_CASE(requests_held_for_a_reset_that_fails_are_flushed),
	KUNIT_CASE(qp_is_like_new_after_a_reset),
	KUNIT_CASE(cqes_from_before_a_reset_complete_nothing),
	KUNIT_CASE(next_owner_of_the_ids_gets_nothing_of_a_destroyed_qp),
	KUNIT_CASE(destroying_a_qp_drops_its_pending_flush),
	KUNIT_CASE(destroying_one_qp_does_not_hurry_the_flush_of_another),
	KUNIT_CASE(undrained_qps_do_not_fill_a_shared_cq),
	{}
};

RIG_SUITE("mana_ib_flush", flush_cases);
