// SPDX-License-Identifier: GPL-2.0
/*
 * Probes for mana-ib-check: what does the adapter do where nothing says what
 * it must? A probe fails only if it cannot find out. It names its finding with
 * ct_note(), or has the script watch the CQEs, which no verb shows.
 *
 * These run on machines in service. So a key that is meant to be refused is
 * one of the probe's own, and leads to its own buffers if it is not.
 */

#include "consumer.h"

/* How long an adapter gets to do what it may never do */
#define PATIENCE_MS	250
#define FIRST_PSN	0x1000

/* Raw CQs are polled by the case's thread alone, and polling is what gets traced. */
static void start_watching(struct ct *t)
{
	ct_ask(t, "watch %d", task_pid_nr(current));
}

static void poll_patiently(struct ct_qp *qp)
{
	msleep(PATIENCE_MS);
	while (ct_poll(qp->scq) || ct_poll(qp->rcq))
		;
}

static void stop_watching(struct ct_qp *qp)
{
	poll_patiently(qp);
	ct_ask(qp->t, "unwatch");
}

static bool succeeds(struct ct_qp *qp, struct ct_wr *wr)
{
	ct_post(qp, wr);
	return ct_next(qp->scq)->status == IB_WC_SUCCESS;
}

/* A SEND of three packets under the wrong tag of a valid key */
static struct ct_wr *faulty_send(struct ct *t, u64 id, struct ib_mr *mr)
{
	struct ct_wr *wr = ct_through(ct_send(t, id, CT_SIGNAL, 0, 3000), mr);

	wr->sge.lkey = ib_inc_rkey(mr->lkey);
	return wr;
}

static struct ct_wr *prepare_failure(struct ct *t)
{
	ct_connect(t, .psn = FIRST_PSN);
	ct_recv(t->b, 1, 0, SZ_4K);
	return faulty_send(t, 2, ct_window(t->a, t->src));
}

static void fail(struct ct *t, struct ct_wr *wr)
{
	ct_check(t, !succeeds(t->a, wr), "a key with the wrong tag was accepted");
}

/* Runs first. Its last note is the stage that it reached. */
static void port_reaches_itself(struct ct *t)
{
	struct ct_cq *cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH);
	const struct ib_wc *wc;

	ct_note(t, "creating");
	t->a = ct_qp(t, &(struct ct_opts){ .cq = cq });
	t->b = ct_qp(t, &(struct ct_opts){ .cq = cq });
	ct_note(t, "connecting");
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);
	ct_note(t, "sending");
	ct_post(t->a, ct_write(t, 1, CT_SIGNAL, 0, 0, NULL));

	/* Firmware that gives no causes shows exhausted retries as a flush. */
	wc = ct_next(cq);
	if (wc->status == IB_WC_RETRY_EXC_ERR || wc->status == IB_WC_WR_FLUSH_ERR)
		ct_note(t, "unanswered");
	ct_check(t, wc->status == IB_WC_SUCCESS, "an empty WRITE gave \"%s\", vendor %#x",
		 ib_wc_status_msg(wc->status), wc->vendor_err);
}

static void remote_use_of_dma_key(struct ct *t)
{
	struct ct_wr *wr = ct_write(t, 1, CT_SIGNAL, 0, 64, NULL);

	ct_connect(t);
	wr->rdma.remote_addr = t->dst->dma;
	wr->rdma.rkey = t->pd->local_dma_lkey;
	ct_note(t, succeeds(t->a, wr) ? "allowed" : "refused");
}

/* The second ACK has come by the time that the first one's CQE is answered. */
static void late_arm(struct ct *t)
{
	ct_connect(t, .signal_all = true);
	ct_recvs(t->b, 0, 2, 0);
	for (u32 id = 0; id < 2; id++) {
		ct_post(t->a, ct_send(t, id, 0, 0, 0));
		ct_received(t->b, id, 0);
		msleep(PATIENCE_MS / 2);
	}
	ct_done(t->a, 0, IB_WC_SEND);

	for (u32 ms = 0; ms < 8 * PATIENCE_MS; ms += 20) {
		if (ct_poll(t->a->scq)) {
			ct_note(t, "answered");
			return;
		}
		msleep(20);
	}
	ct_note(t, "ignored");
}

static void invalidating_a_free_mr(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_post(t->a, ct_inv(t, 1, CT_SIGNAL, mr->rkey));
	ct_done(t->a, 1, IB_WC_LOCAL_INV);
	ct_note(t, succeeds(t->a, ct_inv(t, 2, CT_SIGNAL, mr->rkey)) ? "succeeds" : "fails");
}

static void invalidating_by_another_tag(struct ct *t)
{
	u32 key;

	ct_connect(t);
	key = ib_inc_rkey(ct_window(t->a, t->dst)->rkey);
	ct_note(t, succeeds(t->a, ct_inv(t, 1, CT_SIGNAL, key)) ? "succeeds" : "fails");
}

static void registering_a_valid_mr(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_note(t, succeeds(t->a, ct_reg(t, 1, CT_SIGNAL, mr)) ? "succeeds" : "fails");
}

static void qp_access_flags(struct ct *t)
{
	struct ib_qp_attr attr;
	struct ct_wr *wr;
	int mask;

	t->a = ct_qp(t, &(struct ct_opts){});
	t->b = ct_qp(t, &(struct ct_opts){});
	mask = ct_move_attr(t->b, IB_QPS_INIT, NULL, &attr);
	attr.qp_access_flags &= ~IB_ACCESS_REMOTE_WRITE;
	ct_equal(t, ib_modify_qp(t->b->qp, &attr, mask), 0);
	ct_move(t->b, IB_QPS_RTR, t->a);
	ct_move(t->b, IB_QPS_RTS, NULL);
	ct_start(t->a, t->b);

	wr = ct_write(t, 1, CT_SIGNAL, 0, 64, ct_window(t->b, t->dst));
	ct_note(t, succeeds(t->a, wr) ? "ignored" : "enforced");
}

/* Several tries, since somebody else may take the number in between. */
static void qp_number_reuse(struct ct *t)
{
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH) };
	bool reused = false;
	u32 last = 0;

	for (u32 i = 0; i < 4 && !reused; i++) {
		struct ct_qp *qp = ct_qp(t, &opts);

		reused = qp->qp->qp_num == last;
		last = qp->qp->qp_num;
		ct_release(t, qp);
	}
	ct_note(t, reused ? "at_once" : "later");
}

/* It asks for 17 ms, which verbs lets an adapter stretch fourfold. */
static void short_ack_timeout(struct ct *t)
{
	ktime_t start;

	ct_connect(t, .impatient = true);
	ct_move(t->b, IB_QPS_RESET, NULL);
	start = ktime_get();
	ct_check(t, !succeeds(t->a, ct_send(t, 1, CT_SIGNAL, 0, 0)), "a QP in RESET answered");
	ct_note(t, ktime_ms_delta(ktime_get(), start) < PATIENCE_MS ? "kept" : "lengthened");
}

/* The first SEND finds no receive, and so is never acknowledged. */
static void local_fault(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->src);
	ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 64), faulty_send(t, 2, mr));
	poll_patiently(t->a);
	/* The driver changes the state some time after a poll has shown it the error. */
	msleep(PATIENCE_MS);
	ct_note(t, ct_query(t->a) == IB_QPS_ERR ? "at_once" : "waits");
}

static void fatal_event(struct ct *t)
{
	fail(t, prepare_failure(t));
	msleep(PATIENCE_MS);
	ct_note(t, test_bit(IB_EVENT_QP_FATAL, &t->a->events) ? "raised" : "none");
}

static void cqes_of_a_failure(struct ct *t)
{
	struct ct_wr *wr = prepare_failure(t);

	start_watching(t);
	fail(t, wr);
	stop_watching(t->a);
}

static void cqes_of_a_stop(struct ct *t)
{
	ct_connect(t);
	ct_recv(t->a, 1, 0, 64);
	start_watching(t);
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_flushed(t->a, IB_WC_RECV, 1, 1);
	stop_watching(t->a);
}

/* The SEND is fenced, so its completion proves that REG_MR has run. */
static void cqes_of_an_unsignaled_registration(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_recv(t->b, 1, 0, 0);
	start_watching(t);
	ct_post(t->a, ct_reg(t, 2, 0, mr), ct_send(t, 3, CT_SIGNAL, 0, 0));
	ct_done(t->a, 3, IB_WC_SEND);
	stop_watching(t->a);
}

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* One unsignaled datagram, and a signaled one */
static void cqes_of_two_datagrams(struct ct *t)
{
	struct rdma_ah_attr attr;
	struct ib_ah *ah;

	ct_address(t, false, &attr);
	ah = ct_valid(t, rdma_create_ah(t->pd, &attr, RDMA_CREATE_AH_SLEEPABLE));
	ct_defer(t, destroy_ah, ah);
	ct_connect(t, .datagram = true);
	ct_recvs(t->b, 0, 2, SZ_4K);

	start_watching(t);
	for (u32 id = 0; id < 2; id++) {
		struct ct_wr *wr = ct_send(t, id, id ? CT_SIGNAL : 0, 0, 64);

		wr->ud.ah = ah;
		wr->ud.remote_qpn = t->b->qp->qp_num;
		wr->ud.remote_qkey = CT_QKEY;
		ct_post(t->a, wr);
		ct_done(t->b, id, IB_WC_RECV);
	}
	ct_done(t->a, 1, IB_WC_SEND);
	stop_watching(t->a);
}

/* A SEND that draws RNR NAKs all the while, and a signaled REG_MR behind it */
static void cqes_behind_a_stuck_send(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	start_watching(t);
	ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 0), ct_reg(t, 2, CT_SIGNAL, mr));
	stop_watching(t->a);
}

/*
 * The first SEND's CQE has the driver arm for the third. While the script
 * watches, only the second is acknowledged.
 */
static void cqes_short_of_the_arm(struct ct *t)
{
	ct_connect(t);
	ct_recv(t->b, 1, 0, 0);
	ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 0), ct_send(t, 2, 0, 0, 0),
		ct_send(t, 3, CT_SIGNAL, 0, 0));
	ct_done(t->a, 1, IB_WC_SEND);
	ct_received(t->b, 1, 0);
	poll_patiently(t->a);

	start_watching(t);
	ct_recv(t->b, 2, 0, 0);
	ct_received(t->b, 2, 0);
	stop_watching(t->a);
}

const struct ct_case ct_probes[] = {
	CT_CASE(port_reaches_itself),
	CT_CASE(remote_use_of_dma_key),
	CT_CASE(late_arm),
	CT_CASE(invalidating_a_free_mr),
	CT_CASE(invalidating_by_another_tag),
	CT_CASE(registering_a_valid_mr),
	CT_CASE(qp_access_flags),
	CT_CASE(qp_number_reuse),
	CT_CASE(short_ack_timeout),
	CT_CASE(local_fault),
	CT_CASE(fatal_event),
	CT_CASE(cqes_of_a_failure),
	CT_CASE(cqes_of_a_stop),
	CT_CASE(cqes_of_an_unsignaled_registration),
	CT_CASE(cqes_of_two_datagrams),
	CT_CASE(cqes_behind_a_stuck_send),
	CT_CASE(cqes_short_of_the_arm),
	{}
};
