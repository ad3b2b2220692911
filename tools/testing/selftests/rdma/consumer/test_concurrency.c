// SPDX-License-Identifier: GPL-2.0
/* The data path from any context, and from several CPUs against changes of state. */

#include "tests.h"

static void post_poll_and_arm_work_with_interrupts_off(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	static DEFINE_SPINLOCK(lock);

	ct_connect(t);
	scoped_guard(spinlock_irq, &lock) {
		ct_check(t, !ct_poll(t->a->scq), "a completion from nowhere");
		ct_arm(t->a->scq, IB_CQ_NEXT_COMP);
		ct_recv(t->b, 1, 0, 64);
		ct_post(t->a, ct_reg(t, 2, 0, mr), ct_send(t, 3, CT_SIGNAL, 0, 64));
		ct_check(t, irqs_disabled(), "a verb turned interrupts on");
	}
	ct_await_events(t->a->scq, 1);
	ct_done(t->a, 3, IB_WC_SEND);
	ct_received(t->b, 1, 64);
}

#define RELAY	100

static void post_the_next(struct ct_cq *cq, const struct ib_wc *wc)
{
	struct ib_rdma_wr wr = { .wr = { .opcode = IB_WR_RDMA_WRITE, .send_flags = CT_SIGNAL } };

	if (wc->wr_id == RELAY || wc->status != IB_WC_SUCCESS)
		return;
	wr.wr.wr_id = ct_cookie(cq, wc->wr_id + 1);
	ct_equal(cq->t, ct_post_send(cq->t->a, &wr.wr, NULL), 0);
}

static void completion_callback_posts_the_next_request(struct ct *t)
{
	ct_connect(t, .send_wr = 1, .many_senders = true, .cq_kind = CT_CQ_SOFTIRQ);
	t->a->scq->hook = post_the_next;
	ct_post(t->a, ct_write(t, 0, CT_SIGNAL, 0, 0, NULL));
	for (u32 i = 0; i <= RELAY; i++)
		ct_done(t->a, i, IB_WC_RDMA_WRITE);
}

/**
 * struct poster - a thread that posts without end, and the account of it
 * @qp: where
 * @number: the top half of its requests' ids; the bottom half counts them
 * @mr: registered and invalidated between WRITEs; none if it posts receives
 * @accepted: requests that the QP took
 * @completed: those that the case's thread has seen complete
 * @worker: the thread
 */
struct poster {
	struct ct_qp *qp;
	u64 number;
	struct ib_mr *mr;
	u32 accepted;
	u32 completed;
	void *worker;
};

#define POSTERS	3

static int post_request(struct poster *p, u64 id)
{
	struct ct_wr wr = { .wr = { .wr_id = id, .send_flags = CT_SIGNAL } };

	switch (p->accepted % 4) {
	case 0:
		wr.wr.opcode = IB_WR_REG_MR;
		wr.reg.mr = p->mr;
		wr.reg.key = p->mr->rkey;
		wr.reg.access = CT_ACCESS;
		break;
	case 2:
		wr.wr.opcode = IB_WR_LOCAL_INV;
		wr.wr.ex.invalidate_rkey = p->mr->rkey;
		break;
	default:
		wr.wr.opcode = IB_WR_RDMA_WRITE;
	}
	return ct_post_send(p->qp, &wr.wr, NULL);
}

static bool post_step(void *arg)
{
	struct poster *p = arg;
	u64 id = p->number << 32 | p->accepted;
	int err;

	/* A flush frees a slot at once, so only this keeps the CQ from overflowing. */
	if (p->accepted - READ_ONCE(p->completed) >= CT_DEPTH)
		return false;

	err = p->mr ? post_request(p, id) : ct_try_recv(p->qp, id, NULL, 0);
	ct_check(p->qp->t, !err, "a post gave %d", err);
	p->accepted += !err;
	return !err;
}

/* Returns whether the completion was a success. */
static bool account(struct ct *t, struct poster *posters, const struct ib_wc *wc)
{
	u32 number = upper_32_bits(wc->wr_id);
	struct poster *p = &posters[number % POSTERS];

	ct_check(t, number < POSTERS && lower_32_bits(wc->wr_id) == p->completed,
		 "%#llx completed when %u was due", wc->wr_id, p->completed);
	ct_check(t, wc->status == IB_WC_SUCCESS || wc->status == IB_WC_WR_FLUSH_ERR,
		 "%#llx failed: %s", wc->wr_id, ib_wc_status_msg(wc->status));
	WRITE_ONCE(p->completed, p->completed + 1);
	return wc->status == IB_WC_SUCCESS;
}

static void race_the_move_to_error(struct ct *t, u32 successes)
{
	struct poster *posters = ct_alloc(t, POSTERS * sizeof(*posters));
	struct ct_cq *cq = t->a->scq;
	bool sends_failed = false;
	u32 left = 0;

	for (u32 i = 0; i < POSTERS; i++) {
		posters[i] = (struct poster){ t->a, i, i ? ct_mapped_mr(t->dst, 0, 64) : NULL };
		posters[i].worker = ct_spawn(t, post_step, &posters[i]);
	}
	while (successes--)
		ct_check(t, account(t, posters, ct_next(cq)), "a flush came before the error");

	/* Carry on until well after the flush of what was outstanding. */
	ct_move(t->a, IB_QPS_ERR, NULL);
	for (u32 i = 0; i < 3 * POSTERS * CT_DEPTH; i++) {
		bool good = account(t, posters, ct_next(cq));

		ct_check(t, !good || !sends_failed, "%#llx succeeded after a flush", cq->wc.wr_id);
		sends_failed |= !good && upper_32_bits(cq->wc.wr_id);
	}

	for (u32 i = 0; i < POSTERS; i++) {
		ct_release(t, posters[i].worker);
		left += posters[i].accepted - posters[i].completed;
	}
	while (left--)
		ct_check(t, !account(t, posters, ct_next(cq)), "a success long after the error");
	ct_check(t, !ct_poll(cq), "%#llx completed twice", cq->wc.wr_id);
}

static void posts_racing_the_move_to_error_complete_once_and_in_order(struct ct *t)
{
	ct_connect(t, .send_wr = POSTERS * CT_DEPTH, .many_senders = true,
		   .cq = ct_cq(t, CT_CQ_RAW, 2 * POSTERS * CT_DEPTH));
	for (u32 round = 0; round < 4; round++) {
		race_the_move_to_error(t, round * 37);
		ct_reconnect(t);
	}
}

struct meddler {
	struct ct_qp *qp;
	u32 polled;
};

/* Any post may be refused here, and any request forgotten. */
static bool meddle_step(void *arg)
{
	struct ib_rdma_wr wr = { .wr = { .opcode = IB_WR_RDMA_WRITE, .send_flags = CT_SIGNAL } };
	struct meddler *m = arg;
	struct ct_qp *qp = m->qp;
	int err = ib_post_send(qp->qp, &wr.wr, NULL);
	struct ib_wc wc;

	ct_check(qp->t, !err || err == -EINVAL || err == -ENOMEM, "a post gave %d", err);
	ct_try_recv(qp, 0, NULL, 0);
	while (ib_poll_cq(qp->scq->cq, 1, &wc) > 0) {
		ct_check(qp->t, wc.status == IB_WC_SUCCESS && !wc.wr_id && wc.qp == qp->qp,
			 "a stray completion of %llu: %s", wc.wr_id, ib_wc_status_msg(wc.status));
		WRITE_ONCE(m->polled, m->polled + 1);
	}
	return false;
}

static void posts_and_polls_may_race_a_reset(struct ct *t)
{
	struct meddler *m = ct_alloc(t, sizeof(*m));
	void *worker;

	t->a = ct_qp(t, &(struct ct_opts){ .cq = ct_cq(t, CT_CQ_RAW, 4 * CT_DEPTH) });
	t->b = ct_qp(t, &(struct ct_opts){});
	m->qp = t->a;
	worker = ct_spawn(t, meddle_step, m);

	for (u32 round = 0; round < 5; round++) {
		unsigned long deadline = jiffies + CT_TIMEOUT;
		u32 before;

		/* The peer is ready first, or the first WRITE would wait for a retry. */
		t->a->opts.psn = round * SZ_1M;
		t->b->opts.psn = round * SZ_1M;
		ct_start(t->b, t->a);
		before = READ_ONCE(m->polled);
		ct_start(t->a, t->b);
		while (READ_ONCE(m->polled) < before + 3) {
			ct_check(t, time_before(jiffies, deadline), "round %u is stuck", round);
			fsleep(USEC_PER_MSEC);
		}
		ct_move(t->a, IB_QPS_RESET, NULL);
		ct_move(t->b, IB_QPS_RESET, NULL);
	}
	ct_release(t, worker);
}

static void stay_inside(struct ct_cq *cq, const struct ib_wc *unused)
{
	atomic_t *inside = cq->context;
	struct ib_wc wc;

	ct_check(cq->t, atomic_inc_return(inside) == 1, "the handler ran twice at once");
	while (ib_poll_cq(cq->cq, 1, &wc) > 0)
		;
	ct_arm(cq, IB_CQ_NEXT_COMP);
	mdelay(1);
	atomic_dec(inside);
}

static bool write_step(void *arg)
{
	struct ib_rdma_wr wr = { .wr = { .opcode = IB_WR_RDMA_WRITE, .send_flags = CT_SIGNAL } };
	struct ct_qp *qp = arg;

	/* Polling in the handler makes room again. */
	ib_post_send(qp->qp, &wr.wr, NULL);
	return false;
}

static void handler_may_poll_and_arm_and_runs_once_at_a_time(struct ct *t)
{
	atomic_t *inside = ct_alloc(t, sizeof(*inside));
	struct ct_opts opts = { .cq = ct_cq(t, CT_CQ_RAW, 8 * CT_DEPTH) };
	struct ct_qp *failed = ct_qp(t, &opts);

	/* One QP raises interrupts, and the other events in software. */
	ct_connect_with(t, &opts);
	ct_start(failed, failed);
	ct_move(failed, IB_QPS_ERR, NULL);

	opts.cq->context = inside;
	WRITE_ONCE(opts.cq->hook, stay_inside);
	ct_arm(opts.cq, IB_CQ_NEXT_COMP);
	ct_spawn(t, write_step, t->a);
	ct_spawn(t, write_step, failed);
	ct_await_events(opts.cq, 50);
}

const struct ct_case ct_concurrency_cases[] = {
	CT_CASE(post_poll_and_arm_work_with_interrupts_off),
	CT_CASE(completion_callback_posts_the_next_request),
	CT_CASE(posts_racing_the_move_to_error_complete_once_and_in_order),
	CT_CASE(posts_and_polls_may_race_a_reset),
	CT_CASE(handler_may_poll_and_arm_and_runs_once_at_a_time),
	{}
};
