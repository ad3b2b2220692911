// SPDX-License-Identifier: GPL-2.0
/* Which request takes the blame for a failure, and what becomes of the others. */

#include "tests.h"

static struct ct_wr *with_bad_lkey(struct ct_wr *wr)
{
	wr->sge.lkey = 0x00abcdef;
	return wr;
}

/* Nobody calls ib_modify_qp(): the failure alone must flush both queues. */
static void check_broken(struct ct_qp *qp, u64 first_send, u32 sends, u64 first_recv, u32 recvs)
{
	ct_flushed(qp, IB_WC_SEND, first_send, sends);
	ct_flushed(qp, IB_WC_RECV, first_recv, recvs);
	ct_equal(qp->t, ct_query(qp), IB_QPS_ERR);
	ct_quiet(qp->scq);
	ct_check(qp->t, !ct_poll(qp->rcq), "a receive completed twice");
}

static void await_qp_event(struct ct_qp *qp, enum ib_event_type type)
{
	unsigned long wanted = BIT(type) | (ct_vague(qp->t) ? BIT(IB_EVENT_QP_FATAL) : 0);
	unsigned long deadline = jiffies + HZ;

	while (!(READ_ONCE(qp->events) & wanted)) {
		ct_check(qp->t, time_before(jiffies, deadline), "no event \"%s\", only %#lx",
			 ib_event_msg(type), qp->events);
		fsleep(USEC_PER_MSEC);
	}
}

static void bad_lkey_fails_its_request_and_flushes_the_rest(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_ping(t->a, t->b);
	ct_recvs(t->a, 10, 3, 64);
	ct_recvs(t->b, 20, 3, 64);
	ct_post(t->a, with_bad_lkey(ct_send(t, 1, 0, 0, 64)), ct_send(t, 2, 0, 0, 64),
		ct_reg(t, 3, CT_SIGNAL, mr), ct_send(t, 4, CT_SIGNAL, 0, 64));
	ct_expect(t->a, 1, IB_WC_SEND, IB_WC_LOC_PROT_ERR);
	check_broken(t->a, 2, 3, 10, 3);
	ct_untouched(t->dst, 0, SZ_4K);
}

static void bad_rkey_fails_the_requester_and_raises_an_event_at_the_peer(struct ct *t)
{
	struct ct_wr *wr;

	ct_connect(t);
	wr = ct_write(t, 2, 0, 0, 64, ct_window(t->b, t->dst));
	wr->rdma.rkey ^= 1;
	ct_recvs(t->a, 10, 2, 64);
	ct_recvs(t->b, 20, 2, 64);
	ct_post(t->a, ct_write(t, 1, CT_SIGNAL, 0, 0, NULL));
	ct_done(t->a, 1, IB_WC_RDMA_WRITE);
	ct_post(t->a, wr, ct_send(t, 3, 0, 0, 64));

	ct_expect(t->a, 2, IB_WC_RDMA_WRITE, IB_WC_REM_ACCESS_ERR);
	check_broken(t->a, 3, 1, 10, 2);
	ct_flushed(t->b, IB_WC_RECV, 20, 2);
	await_qp_event(t->b, IB_EVENT_QP_ACCESS_ERR);
	ct_untouched(t->dst, 0, SZ_4K);
}

static void message_too_long_fails_at_both_ends(struct ct *t)
{
	ct_connect(t);
	ct_recvs(t->b, 10, 2, 64);
	ct_post(t->b, ct_send(t, 20, 0, 0, 0));
	ct_post(t->a, ct_send(t, 1, 0, 0, 65), ct_send(t, 2, 0, 0, 64));

	ct_expect(t->b, 10, IB_WC_RECV, IB_WC_LOC_LEN_ERR);
	check_broken(t->b, 20, 1, 11, 1);
	ct_expect(t->a, 1, IB_WC_SEND, IB_WC_REM_INV_REQ_ERR);
	check_broken(t->a, 2, 1, 0, 0);
	ct_untouched(t->dst, 64, SZ_4K);
}

static void missing_receive_exhausts_the_rnr_retries(struct ct *t)
{
	ct_connect(t, .no_rnr_retry = true);
	ct_recv(t->a, 10, 0, 64);
	ct_post(t->a, ct_send(t, 1, 0, 0, 64), ct_send(t, 2, 0, 0, 64));
	ct_expect(t->a, 1, IB_WC_SEND, IB_WC_RNR_RETRY_EXC_ERR);
	check_broken(t->a, 2, 1, 10, 1);
}

static void silent_peer_exhausts_the_retries(struct ct *t)
{
	ct_connect(t, .impatient = true);
	ct_move(t->b, IB_QPS_RESET, NULL);
	ct_recv(t->a, 10, 0, 64);
	ct_post(t->a, ct_send(t, 1, 0, 0, 64), ct_send(t, 2, 0, 0, 64));
	ct_expect(t->a, 1, IB_WC_SEND, IB_WC_RETRY_EXC_ERR);
	check_broken(t->a, 2, 1, 10, 1);
}

/* The peer never takes the first SEND, so it must not be reported as done. */
static void check_no_success_before(struct ct *t, struct ct_wr *bad)
{
	ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 64), bad, ct_send(t, 3, 0, 0, 64));
	ct_settle();
	ct_move(t->a, IB_QPS_ERR, NULL);
	for (u32 id = 1, blamed = 0; id <= 3; id++) {
		const struct ib_wc *wc = ct_next(t->a->scq);

		ct_equal(t, wc->wr_id, id);
		ct_check(t, wc->status != IB_WC_SUCCESS, "%u succeeded", id);
		blamed += wc->status != IB_WC_WR_FLUSH_ERR;
		ct_check(t, blamed <= 1, "%u is the second to be blamed", id);
	}
	ct_quiet(t->a->scq);
}

static void later_failure_does_not_make_a_send_succeed(struct ct *t)
{
	ct_connect(t);
	check_no_success_before(t, with_bad_lkey(ct_send(t, 2, 0, 0, 64)));
	ct_reconnect(t);
	check_no_success_before(t, ct_inv(t, 2, CT_SIGNAL, 0x00abcdef));
}

/* The NAK for the WRITE can arrive although some of the READ's response never does. */
static void later_nak_does_not_make_a_read_succeed(struct ct *t)
{
	ct_connect(t, .mtu = IB_MTU_256, .impatient = true);
	for (u32 round = 0; round < 4; round++) {
		struct ib_mr *window = ct_window(t->b, t->src);
		struct ct_wr *bad = ct_write(t, 2, 0, 0, 64, window);
		enum ib_wc_status status;

		bad->rdma.rkey ^= 1;
		ct_blank(t->dst);
		ct_ask(t, "lose 3");
		ct_post(t->a, ct_read(t, 1, CT_SIGNAL, 0, SZ_16K, window), bad);
		status = ct_next(t->a->scq)->status;
		ct_ask(t, "lose 0");
		if (status == IB_WC_SUCCESS)
			ct_arrived(t, 0, SZ_16K);
		ct_check(t, ct_next(t->a->scq)->status != IB_WC_SUCCESS, "the WRITE succeeded");
		ct_reconnect(t);
	}
}

static void failed_invalidation_flushes_the_send_behind_it(struct ct *t)
{
	ct_connect(t);
	ct_recv(t->a, 10, 0, 64);
	ct_recv(t->b, 20, 0, 64);
	/* An unsignaled one is reported only if the device says that it is at fault. */
	ct_post(t->a, ct_inv(t, 1, ct_vague(t) ? CT_SIGNAL : 0, 0x00abcdef),
		ct_send(t, 2, CT_SIGNAL, 0, 64));
	ct_equal(t, ct_next(t->a->scq)->wr_id, 1);
	ct_check(t, t->a->scq->wc.status != IB_WC_SUCCESS, "a key of nobody's was invalidated");
	check_broken(t->a, 2, 1, 10, 1);
	ct_untouched(t->dst, 0, 64);
}

static void finished_requests_are_not_flushed(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_recv(t->b, 10, 0, 64);
	ct_post(t->a, ct_reg(t, 1, 0, mr), ct_send(t, 2, CT_SIGNAL, 0, 64));
	ct_received(t->b, 10, 64);

	/* The peer's reply follows its ACK, so the device has seen that too. */
	ct_recvs(t->a, 20, 2, 0);
	ct_post(t->b, ct_send(t, 11, CT_SIGNAL, 0, 0));
	ct_done(t->b, 11, IB_WC_SEND);
	ct_settle();

	ct_post(t->a, ct_send(t, 3, 0, 0, 64));
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_done(t->a, 2, IB_WC_SEND);
	ct_received(t->a, 20, 0);
	check_broken(t->a, 3, 1, 21, 1);
}

static void registration_before_a_rejected_send_is_not_flushed(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	const struct ib_wc *wc;

	ct_connect(t, .no_rnr_retry = true);
	ct_post(t->a, ct_reg(t, 1, 0, mr), ct_send(t, 2, 0, 0, 64));

	/* Only the cause shows that the SEND left, and so that REG_MR ran. */
	wc = ct_next(t->a->scq);
	if (ct_vague(t) && wc->wr_id == 1 && wc->status == IB_WC_WR_FLUSH_ERR)
		wc = ct_next(t->a->scq);
	ct_equal(t, wc->wr_id, 2);
	if (!ct_vague(t) || wc->status != IB_WC_WR_FLUSH_ERR)
		ct_equal(t, wc->status, IB_WC_RNR_RETRY_EXC_ERR);
	ct_quiet(t->a->scq);
}

static void flushed_requests_keep_their_opcodes(struct ct *t)
{
	static const enum ib_wc_opcode opcodes[] = {
		IB_WC_SEND, IB_WC_RDMA_WRITE, IB_WC_RDMA_READ, IB_WC_REG_MR, IB_WC_LOCAL_INV,
	};
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	/* Once as outstanding requests, and once posted in ERR */
	ct_connect(t, .signal_all = true);
	for (u32 round = 0; round < 2; round++) {
		ct_recv(t->a, 9, 0, 64);
		ct_post(t->a, ct_send(t, 0, 0, 0, 64), ct_write(t, 1, 0, 0, 0, NULL),
			ct_read(t, 2, 0, 0, 0, NULL), ct_reg(t, 3, 0, mr),
			ct_inv(t, 4, 0, mr->rkey));
		ct_move(t->a, IB_QPS_ERR, NULL);
		for (u32 i = 0; i < ARRAY_SIZE(opcodes); i++) {
			ct_flushed(t->a, IB_WC_SEND, i, 1);
			ct_equal(t, t->a->scq->wc.opcode, opcodes[i]);
		}
		ct_flushed(t->a, IB_WC_RECV, 9, 1);
		ct_equal(t, t->a->rcq->wc.opcode, IB_WC_RECV);
	}
}

/* Both CQs are polled by the core, as the fault may be reported on either. */
static void check_injected(struct ct *t, const char *fault, const char *queue)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	u32 blamed[2] = {};

	ct_recvs(t->a, 10, 3, 64);
	ct_ask(t, "hold %u memory", t->a->qp->qp_num);
	ct_post(t->a, ct_send(t, 1, 0, 0, 64), ct_read(t, 2, 0, 0, 0, NULL),
		ct_reg(t, 3, CT_SIGNAL, mr));
	ct_ask(t, "%s %u %s", fault, t->a->qp->qp_num, queue);

	for (u32 i = 0; i < 2 * 3; i++) {
		bool recv = i >= 3;
		const struct ib_wc *wc = ct_next(recv ? t->a->rcq : t->a->scq);

		ct_check(t, wc->wr_id == (recv ? 7 : 1) + i && wc->status != IB_WC_SUCCESS,
			 "%s %s: completion %u is %llu (%s)", fault, queue, i, wc->wr_id,
			 ib_wc_status_msg(wc->status));
		blamed[recv] += wc->status != IB_WC_WR_FLUSH_ERR;
	}
	ct_check(t, blamed[0] <= 1 && blamed[1] <= 1, "%s: a queue has two causes", queue);
	ct_check(t, ct_vague(t) || !*queue || blamed[0] + blamed[1], "%s: no cause", queue);
	check_broken(t->a, 0, 0, 0, 0);
	ct_ask(t, "release %u memory", t->a->qp->qp_num);
}

static void error_on_any_hardware_queue_flushes_both_queues(struct ct *t)
{
	static const char *const queues[] = {
		"requests", "memory", "acks", "receives", "responses",
	};

	ct_connect(t, .cq_kind = CT_CQ_WORKQUEUE);
	for (u32 i = 0; i < ARRAY_SIZE(queues); i++) {
		check_injected(t, "break", queues[i]);
		ct_reconnect(t);
	}
	ct_ping(t->a, t->b);
}

static void fatal_event_alone_flushes_both_queues(struct ct *t)
{
	ct_connect(t, .cq_kind = CT_CQ_SOFTIRQ);
	check_injected(t, "fatal", "");
	await_qp_event(t->a, IB_EVENT_QP_FATAL);
}

const struct ct_case ct_error_cases[] = {
	CT_CASE(bad_lkey_fails_its_request_and_flushes_the_rest),
	CT_CASE(bad_rkey_fails_the_requester_and_raises_an_event_at_the_peer),
	CT_CASE(message_too_long_fails_at_both_ends),
	CT_CASE(missing_receive_exhausts_the_rnr_retries),
	CT_CASE(silent_peer_exhausts_the_retries),
	CT_CASE(later_failure_does_not_make_a_send_succeed),
	CT_CASE_WITH(later_nak_does_not_make_a_read_succeed, "faults"),
	CT_CASE(failed_invalidation_flushes_the_send_behind_it),
	CT_CASE(finished_requests_are_not_flushed),
	CT_CASE(registration_before_a_rejected_send_is_not_flushed),
	CT_CASE(flushed_requests_keep_their_opcodes),
	CT_CASE_WITH(error_on_any_hardware_queue_flushes_both_queues, "faults"),
	CT_CASE_WITH(fatal_event_alone_flushes_both_queues, "faults"),
	{}
};
