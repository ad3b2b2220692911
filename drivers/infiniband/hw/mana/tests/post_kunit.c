// SPDX-License-Identifier: GPL-2.0
/* What a post accepts and refuses, and how much a queue holds. */

#include <linux/sizes.h>

#include "rig.h"

/* A refused request rings nothing and takes no PSN or SSN from the next. */
static void expect_refused(struct rig_qp *qp, struct rig_wr *wr)
{
	struct kunit *test = qp->rig->test;
	const struct ib_send_wr *bad = NULL;

	KUNIT_EXPECT_EQ_MSG(test, rig_post(qp, &wr->wr, &bad), -EINVAL, "wr_id %llu", wr->wr.wr_id);
	KUNIT_EXPECT_PTR_EQ(test, bad, &wr->wr);
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);
}

static void expect_untouched(struct rig_qp *qp)
{
	struct kunit *test = qp->rig->test;

	rig_send(qp, IB_WR_RDMA_READ, 0);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], fake_slot_size(qp));
	KUNIT_EXPECT_EQ(test, qp->announced[RREQ], 32);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 8) >> 8, RIG_PSN);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 12), 1);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 32), 1);
}

static void more_sges_than_fit_are_refused(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.wr.num_sge = 6;
	expect_refused(qp, &wr);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 128), 0xa5a5a5a5);
	wr.wr.num_sge = -1;
	expect_refused(qp, &wr);

	wr.wr.opcode = IB_WR_RDMA_READ;
	expect_refused(qp, &wr);
	wr.wr.num_sge = 6;
	expect_refused(qp, &wr);
	expect_untouched(qp);

	rig_make_recv(qp, &wr);
	wr.recv.num_sge = 5;
	KUNIT_EXPECT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), -EINVAL);
	wr.recv.num_sge = -1;
	KUNIT_EXPECT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), -EINVAL);
	KUNIT_EXPECT_EQ(test, qp->announced[RRESP], 0);
}

static void read_is_held_to_the_sges_that_its_ring_was_sized_for(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;
	struct rig_wr wr;

	shape.cap.max_send_sge = 2;
	qp = rig_connected(test, &shape);
	rig_make_send(qp, &wr, IB_WR_RDMA_READ, 0);
	wr.wr.num_sge = 4;
	expect_refused(qp, &wr);

	shape = rig_shape(test, IB_QPT_RC);
	shape.cap.max_send_sge = 29;
	qp = rig_connected(test, &shape);
	wr.wr.num_sge = 16;
	expect_refused(qp, &wr);
}

static void message_over_16_mib_is_refused(struct kunit *test)
{
	static const enum ib_wr_opcode opcodes[] = { IB_WR_RDMA_WRITE, IB_WR_RDMA_READ };
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(opcodes); i++) {
		rig_make_send(qp, &wr, opcodes[i], 0);
		wr.wr.num_sge = 2;
		wr.sge[0].length = SZ_16M;
		wr.sge[1].length = 1;
		expect_refused(qp, &wr);

		/* The sum wraps to 0. */
		wr.sge[0].length = U32_MAX;
		expect_refused(qp, &wr);
	}
	expect_untouched(qp);
}

static void inline_data_and_unknown_opcodes_are_refused(struct kunit *test)
{
	static const enum ib_wr_opcode unknown[] = {
		IB_WR_ATOMIC_CMP_AND_SWP, IB_WR_ATOMIC_FETCH_AND_ADD, IB_WR_RDMA_READ_WITH_INV,
		IB_WR_MASKED_ATOMIC_FETCH_AND_ADD, IB_WR_LSO, IB_WR_REG_MR_INTEGRITY,
	};
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(unknown); i++) {
		rig_make_send(qp, &wr, unknown[i], 0);
		expect_refused(qp, &wr);
	}
	rig_make_send(qp, &wr, IB_WR_RDMA_WRITE, IB_SEND_INLINE);
	expect_refused(qp, &wr);
	expect_untouched(qp);
}

static void bad_datagrams_are_refused(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_RDMA_WRITE, 0);
	expect_refused(qp, &wr);
	rig_make_send(qp, &wr, IB_WR_SEND, IB_SEND_INLINE);
	expect_refused(qp, &wr);
	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.wr.num_sge = 3;
	expect_refused(qp, &wr);
	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.sge[0].length = RIG_MTU + 1;
	expect_refused(qp, &wr);
	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.ud.ah = NULL;
	expect_refused(qp, &wr);

	rig_send_bytes(qp, IB_WR_SEND, 0, RIG_MTU);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 8) >> 8, RIG_PSN);
}

static void requests_before_a_bad_one_run_and_complete(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr *wrs = rig_make_chain(qp, 4, IB_WR_SEND, SIGNALED);
	const struct ib_send_wr *bad = NULL;

	wrs[2].wr.num_sge = 6;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wrs->wr, &bad), -EINVAL);
	KUNIT_EXPECT_PTR_EQ(test, bad, &wrs[2].wr);
	KUNIT_EXPECT_EQ(test, qp->announced[SREQ], 256);

	KUNIT_EXPECT_EQ(test, rig_post(qp, &wrs[3].wr, &bad), 0);
	KUNIT_EXPECT_PTR_EQ(test, bad, &wrs[2].wr);

	fake_ack(qp, RIG_PSN + 2);
	EXPECT_WCS(test, qp->send_cq, "1 2 4");
}

static void full_send_queue_names_the_first_request_left_over(struct kunit *test)
{
	static const enum ib_qp_type types[] = { IB_QPT_RC, IB_QPT_UD };
	u32 i;

	for (i = 0; i < ARRAY_SIZE(types); i++) {
		struct rig_qp *qp = rig_qp(test, types[i]);
		struct rig_wr *wrs = rig_make_chain(qp, RIG_DEPTH + 2, IB_WR_SEND, 0);
		const struct ib_send_wr *bad = NULL;

		KUNIT_EXPECT_EQ(test, rig_post(qp, &wrs->wr, &bad), -ENOMEM);
		KUNIT_EXPECT_PTR_EQ(test, bad, &wrs[RIG_DEPTH].wr);
		KUNIT_EXPECT_EQ(test, qp->announced[SREQ], RIG_DEPTH * (i ? 64 : 128));
	}
}

static void receive_doorbells_count_every_receive_of_a_long_chain(struct kunit *test)
{
	static const u32 lengths[] = { 1, 254, 255, 256, 510, 600, 601 };
	struct ib_recv_wr *wrs = kunit_kcalloc(test, 601, sizeof(*wrs), GFP_KERNEL);
	u32 i, j;

	KUNIT_ASSERT_NOT_NULL(test, wrs);
	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct rig_shape shape = rig_shape(test, IB_QPT_RC);
		const struct ib_recv_wr *bad = NULL;
		u32 taken = min(lengths[i], 600);
		struct rig_qp *qp;

		shape.cap.max_recv_wr = 600;
		qp = rig_connected(test, &shape);
		for (j = 0; j < lengths[i]; j++)
			wrs[j].next = j + 1 < lengths[i] ? &wrs[j + 1] : NULL;

		KUNIT_EXPECT_EQ(test, rig_post_recv(qp, wrs, &bad),
				taken < lengths[i] ? -ENOMEM : 0);
		KUNIT_EXPECT_PTR_EQ(test, bad, taken < lengths[i] ? &wrs[taken] : NULL);
		KUNIT_EXPECT_EQ(test, qp->credits, taken);
		KUNIT_EXPECT_EQ(test, qp->announced[RRESP], 32 * taken);
	}
}

static void free_announced_receives(struct rig *rig, const struct fake_doorbell *db)
{
	memset(rig->context, 0, 255 * sizeof(struct ib_recv_wr));
}

static void announced_receive_may_be_freed_before_its_post_returns(struct kunit *test)
{
	struct ib_recv_wr *wrs = kunit_kcalloc(test, 300, sizeof(*wrs), GFP_KERNEL);
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig *rig = test->priv;
	struct rig_qp *qp;
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, wrs);
	for (i = 1; i < 300; i++)
		wrs[i - 1].next = &wrs[i];

	shape.cap.max_recv_wr = 300;
	qp = rig_connected(test, &shape);
	rig->context = wrs;
	rig->on_doorbell = free_announced_receives;
	KUNIT_EXPECT_EQ(test, rig_post_recv(qp, wrs, NULL), 0);
	KUNIT_EXPECT_EQ(test, qp->credits, 300);
}

/* Fill a queue with its largest WQE while the adapter stalls: the oldest must survive. */
static void fill(struct rig_qp *qp, enum ib_wr_opcode opcode, enum fake_ring ring, u32 sges)
{
	u32 i, start = qp->announced[ring], depth = qp->shape.cap.max_send_wr;
	struct kunit *test = qp->rig->test;
	struct rig_wr wr;

	for (i = 0; i < depth; i++) {
		rig_make_send(qp, &wr, opcode, 0);
		wr.wr.num_sge = sges;
		KUNIT_ASSERT_EQ(test, rig_post(qp, &wr.wr, NULL), 0);
	}
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -ENOMEM);
	KUNIT_EXPECT_GE(test, qp->announced[ring] - start, 32 * depth);
	KUNIT_EXPECT_LE_MSG(test, qp->announced[ring] - start, qp->rings[ring].mask + 1,
			    "opcode %d, %u SGEs", opcode, sges);
}

static void full_depth_of_the_largest_wqe_fits_each_ring(struct kunit *test)
{
	static const enum ib_wr_opcode opcodes[] = { IB_WR_SEND, IB_WR_RDMA_READ, IB_WR_REG_MR };
	static const enum fake_ring rings[] = { SREQ, RREQ, MMQ };
	u32 sges, i;

	for (sges = 0; sges <= 29; sges++) {
		struct rig_shape shape = rig_shape(test, IB_QPT_RC);
		struct rig_qp *qp;

		shape.cap.max_send_wr = 128 + sges % 2;
		shape.cap.max_send_sge = sges;
		qp = rig_create_qp(test, &shape);
		for (i = 0; i < ARRAY_SIZE(opcodes); i++) {
			rig_connect(qp);
			rig_age(qp, -61);
			fill(qp, opcodes[i], rings[i], rings[i] == RREQ ? min(sges, 15) : sges);
			rig_reset(qp);
		}
		rig_destroy_qp(qp);
	}
}

static void full_depth_of_two_sge_datagrams_fits(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_GSI);

	shape.cap.max_send_wr = 128;
	fill(rig_connected(test, &shape), IB_WR_SEND, SREQ, 2);
}

static void queue_of_depth_zero_refuses_every_post(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.cap = (struct ib_qp_cap){};
	qp = rig_connected(test, &shape);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -ENOMEM);
	KUNIT_EXPECT_EQ(test, rig_try_recv(qp), -ENOMEM);

	/* But it can be drained. */
	rig_stop(qp);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	rig_recv(qp);
	EXPECT_WCS(test, qp->send_cq, "3:flush");
	EXPECT_WCS(test, qp->recv_cq, "4:flush");
}

static void receives_are_live_from_init_and_sends_from_rts(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp = rig_create_qp(test, &shape);

	KUNIT_EXPECT_EQ(test, rig_try_recv(qp), -EINVAL);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, 0), -EINVAL);

	rig_enter(qp, IB_QPS_INIT);
	rig_recv(qp);
	KUNIT_EXPECT_EQ(test, qp->credits, 1);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_REG_MR, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);

	/* INIT to INIT */
	rig_enter(qp, IB_QPS_INIT);
	fake_receive(qp, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "3");
}

static void wr_id_keeps_all_its_bits_and_may_be_zero(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr *wrs = rig_make_chain(qp, 2, IB_WR_SEND, SIGNALED);

	wrs[0].wr.wr_id = 0;
	wrs[1].wr.wr_id = U64_MAX;
	KUNIT_ASSERT_EQ(test, rig_post(qp, &wrs->wr, NULL), 0);
	kunit_kfree(test, wrs);

	fake_ack(qp, RIG_PSN + 1);
	EXPECT_WCS(test, qp->send_cq, "0 18446744073709551615");
}

static void count_locks(struct rig *rig, const struct fake_doorbell *db)
{
	struct rig_qp *qp = list_first_entry(&rig->qps, struct rig_qp, node);
	int *locked = rig->context;

	*locked += lockdep_is_held(&qp->k->sq.lock) || lockdep_is_held(&qp->k->rq.lock);
}

static void only_a_consumer_that_serialises_its_posts_goes_without_the_lock(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i, locked;

	rig->context = &locked;
	for (i = 0; i < 4; i++) {
		struct rig_shape shape = rig_shape(test, i / 2 ? IB_QPT_UD : IB_QPT_RC);
		struct rig_qp *qp;

		shape.serialized = i % 2;
		qp = rig_connected(test, &shape);
		locked = 0;
		rig->on_doorbell = count_locks;
		rig_send(qp, IB_WR_SEND, 0);
		rig_recv(qp);
		rig->on_doorbell = NULL;
		KUNIT_EXPECT_EQ(test, locked, shape.serialized ? 0 : 2);
	}
}

/* As an interrupt would. The request is refused, so that it cannot upset the first. */
static void post_inside_a_post(struct rig *rig, const struct fake_doorbell *db)
{
	rig->on_doorbell = NULL;
	rig_try_send(rig->context, IB_WR_LSO, 0);
}

static void broken_promise_to_serialise_is_reported(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig *rig = test->priv;

	shape.serialized = true;
	rig->context = rig_connected(test, &shape);
	rig->on_doorbell = post_inside_a_post;
	kunit_warning_suppress(test) {
		rig_send(rig->context, IB_WR_SEND, 0);
		KUNIT_EXPECT_SUPPRESSED_WARNING_COUNT(test, 1);
	}
}

/* The adapter and another CPU's poll may both be done before the post returns. */
static void finish_at_the_doorbell(struct rig *rig, const struct fake_doorbell *db)
{
	struct rig_qp *qp = list_first_entry(&rig->qps, struct rig_qp, node);
	struct rig_cq *cq = qp->send_cq;
	int *completions = rig->context;

	rig->on_doorbell = NULL;
	if (db->offset == DB_RQ) {
		fake_receive(qp, qp->shape.type == IB_QPT_RC ? CQE_SEND : CQE_UD, 0, 0);
		cq = qp->recv_cq;
	} else if (qp->shape.type == IB_QPT_RC) {
		fake_ack(qp, RIG_PSN);
	} else {
		fake_ud_sent(qp, 0);
	}
	*completions += rig_poll_into(cq, 1, rig->wcs);
}

static void request_is_published_before_its_doorbell(struct kunit *test)
{
	struct rig *rig = test->priv;
	int i, completions = 0;

	rig->context = &completions;
	for (i = 0; i < 2; i++) {
		struct rig_qp *qp = rig_qp(test, i ? IB_QPT_UD : IB_QPT_RC);

		rig->on_doorbell = finish_at_the_doorbell;
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig->on_doorbell = finish_at_the_doorbell;
		rig_recv(qp);
	}
	KUNIT_EXPECT_EQ(test, completions, 4);
}

static struct kunit_case post_cases[] = {
	KUNIT_CASE(more_sges_than_fit_are_refused),
	KUNIT_CASE(read_is_held_to_the_sges_that_its_ring_was_sized_for),
	KUNIT_CASE(message_over_16_mib_is_refused),
	KUNIT_CASE(inline_data_and_unknown_opcodes_are_refused),
	KUNIT_CASE(bad_datagrams_are_refused),
	KUNIT_CASE(requests_before_a_bad_one_run_and_complete),
	KUNIT_CASE(full_send_queue_names_the_first_request_left_over),
	KUNIT_CASE(receive_doorbells_count_every_receive_of_a_long_chain),
	KUNIT_CASE(announced_receive_may_be_freed_before_its_post_returns),
	KUNIT_CASE(full_depth_of_the_largest_wqe_fits_each_ring),
	KUNIT_CASE(full_depth_of_two_sge_datagrams_fits),
	KUNIT_CASE(queue_of_depth_zero_refuses_every_post),
	KUNIT_CASE(receives_are_live_from_init_and_sends_from_rts),
	KUNIT_CASE(wr_id_keeps_all_its_bits_and_may_be_zero),
	KUNIT_CASE(only_a_consumer_that_serialises_its_posts_goes_without_the_lock),
	KUNIT_CASE(broken_promise_to_serialise_is_reported),
	KUNIT_CASE(request_is_published_before_its_doorbell),
	{}
};

RIG_SUITE("mana_ib_post", post_cases);
