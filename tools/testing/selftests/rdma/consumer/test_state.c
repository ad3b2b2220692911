// SPDX-License-Identifier: GPL-2.0
/* Creating a QP, its state machine, and what a query says of both. */

#include "tests.h"

static void query_reports_what_was_granted_and_set(struct ct *t)
{
	struct ib_qp_init_attr init = {};
	struct ib_qp_attr attr = {};

	ct_connect(t, .send_wr = 21, .recv_wr = 13, .send_sge = 3, .recv_sge = 2, .psn = 0x1234,
		   .mtu = IB_MTU_512, .signal_all = true);
	ct_check(t, t->a->cap.max_send_wr >= 21 && t->a->cap.max_recv_wr >= 13 &&
		 t->a->cap.max_send_sge >= 3 && t->a->cap.max_recv_sge >= 2,
		 "less was granted than asked for");

	ct_equal(t, ib_query_qp(t->a->qp, &attr, ~0, &init), 0);
	ct_check(t, !memcmp(&attr.cap, &t->a->cap, sizeof(attr.cap)), "attr.cap differs");
	ct_check(t, !memcmp(&init.cap, &t->a->cap, sizeof(init.cap)), "init.cap differs");
	ct_check(t, init.send_cq == t->a->scq->cq && init.recv_cq == t->a->rcq->cq, "wrong CQs");
	ct_equal(t, init.qp_type, IB_QPT_RC);
	ct_equal(t, init.sq_sig_type, IB_SIGNAL_ALL_WR);
	ct_equal(t, attr.qp_state, IB_QPS_RTS);
	ct_equal(t, attr.path_mtu, IB_MTU_512);
	ct_equal(t, attr.dest_qp_num, t->b->qp->qp_num);
	ct_equal(t, attr.sq_psn, 0x1234);
	ct_equal(t, attr.rq_psn, 0x1234);
	ct_equal(t, attr.qp_access_flags, CT_ACCESS);
	ct_equal(t, attr.port_num, CT_PORT);
	ct_equal(t, attr.rnr_retry, 7);
	ct_equal(t, ib_query_qp(t->a->qp, &attr, 0, &init), 0);
}

static int try_create(struct ct *t, struct ct_cq *cq, struct ib_qp_cap *cap)
{
	struct ib_qp_init_attr attr = {
		.send_cq = cq->cq,
		.recv_cq = cq->cq,
		.qp_type = IB_QPT_RC,
		.cap = *cap,
	};
	struct ib_qp *qp = ib_create_qp(t->pd, &attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	*cap = attr.cap;
	return ib_destroy_qp(qp);
}

static void qp_is_created_up_to_the_limits_and_not_beyond(struct ct *t)
{
	const struct ib_device_attr *limits = &t->dev->attrs;
	/* RTRS asks for more than a small max_qp_wr, so a device may allow more than it offers. */
	const u32 too_deep = max(limits->max_qp_wr + 1, SZ_32K);
	const struct ib_qp_cap refused[] = {
		{ too_deep, 1, 1, 1 }, { 1, too_deep, 1, 1 },
		{ 1, 1, limits->max_send_sge + 1, 1 }, { 1, 1, 1, limits->max_recv_sge + 1 },
		{ U32_MAX, 1, 1, 1 }, { 1, U32_MAX, 1, 1 },
		{ 1, 1, 1 << 28, 1 }, { 1, 1, 1, U32_MAX },
	};
	struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, CT_DEPTH);
	struct ib_qp_cap cap = {};

	for (u32 i = 0; i < ARRAY_SIZE(refused); i++) {
		int err;

		cap = refused[i];
		err = try_create(t, cq, &cap);
		ct_check(t, err == -EINVAL, "impossible QP %u gave %d", i, err);
	}

	cap = (struct ib_qp_cap){};
	ct_equal(t, try_create(t, cq, &cap), 0);

	/* Some devices set no real limit, and the guest's memory does. */
	cap.max_send_wr = min(limits->max_qp_wr, SZ_16K);
	cap.max_recv_wr = cap.max_send_wr;
	cap.max_send_sge = limits->max_send_sge;
	cap.max_recv_sge = limits->max_recv_sge;
	ct_equal(t, try_create(t, cq, &cap), 0);
}

/* Consumers choose a device by that flag, and then count on RC too. */
static void fast_registration_is_advertised_only_if_it_works(struct ct *t)
{
	bool advertised = t->dev->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS;
	struct ib_mr *mr = ib_alloc_mr(t->pd, IB_MR_TYPE_MEM_REG, 1);
	struct ib_qp_cap cap = { 1, 1, 1, 1 };

	if (!IS_ERR(mr))
		ib_dereg_mr(mr);
	ct_equal(t, PTR_ERR_OR_ZERO(mr), advertised ? 0 : -EOPNOTSUPP);
	ct_equal(t, try_create(t, ct_cq(t, CT_CQ_RAW, 2), &cap), advertised ? 0 : -EOPNOTSUPP);
	ct_equal(t, t->dev->attrs.max_fast_reg_page_list_len > 0, advertised);
}

static void inline_data_is_granted_only_if_it_works(struct ct *t)
{
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.cap = { 1, 1, 1, 1, .max_inline_data = 64 },
		.send_cq = ct_cq(t, CT_CQ_RAW, CT_DEPTH)->cq,
	};
	struct ib_qp *qp;
	struct ct_wr *wr;

	attr.recv_cq = attr.send_cq;
	qp = ct_valid(t, ib_create_qp(t->pd, &attr));
	ib_destroy_qp(qp);
	if (!attr.cap.max_inline_data)
		return;

	ct_connect(t);
	ct_check(t, t->a->cap.max_inline_data, "inline data is granted only on request");
	wr = ct_send(t, 1, CT_SIGNAL | IB_SEND_INLINE, 0, 1);
	wr->sge = (struct ib_sge){ .addr = (uintptr_t)t->src->cpu, .length = 1 };
	ct_recv(t->b, 2, 0, 64);
	ct_post(t->a, wr);
	ct_received(t->b, 2, 1);
	ct_arrived(t, 0, 1);
}

static void receives_are_live_from_init_on(struct ct *t)
{
	struct ct_opts opts = { .no_rnr_retry = true };

	t->a = ct_qp(t, &opts);
	t->b = ct_qp(t, &opts);
	ct_move(t->b, IB_QPS_INIT, NULL);
	ct_recv(t->b, 1, 0, 64);
	ct_move(t->b, IB_QPS_INIT, NULL);
	ct_recv(t->b, 2, 64, 64);
	ct_move(t->b, IB_QPS_RTR, t->a);

	ct_start(t->a, t->b);
	ct_post(t->a, ct_send(t, 3, 0, 0, 64), ct_send(t, 4, CT_SIGNAL, 64, 64));
	ct_done(t->a, 4, IB_WC_SEND);
	ct_received(t->b, 1, 64);
	ct_received(t->b, 2, 64);
	ct_arrived(t, 0, 128);
}

static void posts_are_refused_until_their_queue_is_ready(struct ct *t)
{
	struct ct_opts opts = {};

	t->a = ct_qp(t, &opts);
	t->b = ct_qp(t, &opts);
	ct_equal(t, ct_try_recv(t->a, 1, NULL, 0), -EINVAL);
	for (enum ib_qp_state state = IB_QPS_RESET; state < IB_QPS_RTS; state++) {
		ct_equal(t, ct_query(t->a), state);
		ct_refused(t->a, ct_send(t, 2, CT_SIGNAL, 0, 64), -EINVAL);
		ct_move(t->a, state + 1, t->b);
	}
	ct_start(t->b, t->a);
	ct_ping(t->a, t->b);
	ct_ping(t->b, t->a);
}

static void check_move_refused(struct ct_qp *qp, struct ib_qp_attr *attr, int mask, const char *why)
{
	enum ib_qp_state before = ct_query(qp);
	int err = ib_modify_qp(qp->qp, attr, mask);

	ct_check(qp->t, err == -EINVAL, "a move with %s gave %d", why, err);
	ct_check(qp->t, ct_query(qp) == before, "a move with %s changed the state", why);
}

static void bad_moves_are_refused_and_change_nothing(struct ct *t)
{
	struct ct_opts opts = {};
	struct ib_qp_attr attr;
	int mask;

	t->a = ct_qp(t, &opts);
	t->b = ct_qp(t, &opts);

	mask = ct_move_attr(t->a, IB_QPS_RTS, NULL, &attr);
	check_move_refused(t->a, &attr, mask, "states left out");
	mask = ct_move_attr(t->a, IB_QPS_INIT, NULL, &attr);
	check_move_refused(t->a, &attr, mask & ~IB_QP_ACCESS_FLAGS, "an attribute missing");
	check_move_refused(t->a, &attr, mask | IB_QP_SQ_PSN, "an attribute too many");
	ct_move(t->a, IB_QPS_INIT, NULL);

	mask = ct_move_attr(t->a, IB_QPS_RTR, t->b, &attr);
	attr.path_mtu = IB_MTU_4096 + 1;
	check_move_refused(t->a, &attr, mask, "no such MTU");
	mask = ct_move_attr(t->a, IB_QPS_RTR, t->b, &attr);
	attr.path_mtu = 0;
	check_move_refused(t->a, &attr, mask, "no MTU");
	ct_move(t->a, IB_QPS_RTR, t->b);

	mask = ct_move_attr(t->a, IB_QPS_RTS, NULL, &attr);
	attr.max_rd_atomic = t->dev->attrs.max_qp_init_rd_atom + 1;
	check_move_refused(t->a, &attr, mask, "too many READs");
	mask = ct_move_attr(t->a, IB_QPS_RTS, NULL, &attr);
	attr.timeout = 32;
	check_move_refused(t->a, &attr, mask, "no such timeout");
	ct_move(t->a, IB_QPS_RTS, NULL);

	mask = ct_move_attr(t->a, IB_QPS_INIT, NULL, &attr);
	check_move_refused(t->a, &attr, mask, "a step back");
	ct_start(t->b, t->a);
	ct_ping(t->a, t->b);
}

/* The core indexes its tables by the port unchecked, so only real ones are tried. */
static void datagram_qp_is_taken_on_the_first_port_only(struct ct *t)
{
	struct ct_opts opts = { .datagram = true };
	struct ib_qp_attr attr;
	int mask;

	t->a = ct_qp(t, &opts);
	mask = ct_move_attr(t->a, IB_QPS_INIT, NULL, &attr);
	for (attr.port_num = 2; rdma_is_port_valid(t->dev, attr.port_num); attr.port_num++)
		check_move_refused(t->a, &attr, mask, "a later port");
	ct_move(t->a, IB_QPS_INIT, NULL);
}

static void move_within_rts_keeps_the_connection(struct ct *t)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RTS, .min_rnr_timer = IB_RNR_TIMER_001_28 };

	ct_connect(t);
	ct_ping(t->a, t->b);
	ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 64));
	ct_equal(t, ib_modify_qp(t->a->qp, &attr, IB_QP_STATE | IB_QP_MIN_RNR_TIMER), 0);
	ct_equal(t, ib_modify_qp(t->b->qp, &attr, IB_QP_MIN_RNR_TIMER), 0);
	ct_recv(t->b, 2, 0, 64);
	ct_done(t->a, 1, IB_WC_SEND);
	ct_received(t->b, 2, 64);
	ct_ping(t->a, t->b);
}

static void move_that_firmware_refuses_can_be_repeated(struct ct *t)
{
	struct ct_opts opts = {};

	t->a = ct_qp(t, &opts);
	t->b = ct_qp(t, &opts);
	for (enum ib_qp_state state = IB_QPS_INIT; state <= IB_QPS_RTS; state++) {
		struct ib_qp_attr attr;
		int mask = ct_move_attr(t->a, state, t->b, &attr);

		ct_ask(t, "refuse-moves");
		ct_check(t, ib_modify_qp(t->a->qp, &attr, mask), "state %d was reached", state);
		ct_ask(t, "allow-moves");
		ct_equal(t, ct_query(t->a), state - 1);
		ct_move(t->a, state, t->b);
	}
	ct_start(t->b, t->a);
	ct_ping(t->a, t->b);
}

static void reset_forgets_requests_and_unread_completions(struct ct *t)
{
	ct_connect(t, .signal_all = true);
	ct_recvs(t->b, 10, 2, 64);
	ct_recvs(t->a, 20, 2, 64);
	for (u32 i = 0; i < 4; i++)
		ct_post(t->a, ct_send(t, i, 0, 0, 64));
	ct_settle();

	ct_reconnect(t);
	ct_quiet(t->a->scq);
	ct_ping(t->a, t->b);
	ct_ping(t->b, t->a);
}

const struct ct_case ct_state_cases[] = {
	CT_CASE(query_reports_what_was_granted_and_set),
	CT_CASE(qp_is_created_up_to_the_limits_and_not_beyond),
	CT_CASE(fast_registration_is_advertised_only_if_it_works),
	CT_CASE(inline_data_is_granted_only_if_it_works),
	CT_CASE(receives_are_live_from_init_on),
	CT_CASE(posts_are_refused_until_their_queue_is_ready),
	CT_CASE(bad_moves_are_refused_and_change_nothing),
	CT_CASE(datagram_qp_is_taken_on_the_first_port_only),
	CT_CASE(move_within_rts_keeps_the_connection),
	CT_CASE_WITH(move_that_firmware_refuses_can_be_repeated, "faults"),
	CT_CASE(reset_forgets_requests_and_unread_completions),
	{}
};
