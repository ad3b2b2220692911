// SPDX-License-Identifier: GPL-2.0
/*
 * Work that is queued while its CQ or QP is being destroyed must not outlive it.
 * The windows are microseconds wide, so each case holds one open from another task.
 */

#include "tests.h"

/* Far longer than a destroy verb takes, if it waits for nothing */
#define CT_OUTLAST_MS	150

/* The core's handler and work function get the CQ alone, and one case runs at a time. */
static struct {
	struct ct *t;
	ib_comp_handler handler;
	struct completion entered, freeing;
	bool met, freed;
} late;

/*
 * Passes the event on just after ib_free_cq() has cancelled the poller's work.
 *
 * The driver announces a flush from a work item that has only softirqs off, so this handler
 * can turn them on and sleep. It must not spin: the case destroys its QP meanwhile, and a
 * task that is bound to this CPU may hold the firmware's command channel, as the statistics
 * work of mana.ko does every two seconds.
 */
static void late_handler(struct ib_cq *cq, void *context)
{
	/* An interrupt cannot wait. Ask for the event again. */
	if (!in_task()) {
		ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
		return;
	}

	local_bh_enable();
	complete(&late.entered);
	WRITE_ONCE(late.met, wait_for_completion_timeout(&late.freeing, CT_TIMEOUT));
	msleep(20);
	local_bh_disable();

	late.handler(cq, context);
}

static void slow_poller(struct work_struct *work)
{
	for (u32 ms = 0; ms < CT_OUTLAST_MS && !READ_ONCE(late.freed); ms += 10)
		msleep(20);
	ct_check(late.t, !READ_ONCE(late.freed), "the core's poller outlived its CQ");
}

static void event_during_free_cq_leaves_no_poller_behind(struct ct *t)
{
	struct ct_cq *cq = ct_cq(t, CT_CQ_WORKQUEUE, 4 * CT_DEPTH);
	struct ct_qp *qp = ct_qp(t, &(struct ct_opts){ .cq = cq });

	ct_move(qp, IB_QPS_INIT, NULL);
	ct_move(qp, IB_QPS_ERR, NULL);
	ct_settle();
	flush_work(&cq->cq->work);

	late = (typeof(late)) { .t = t, .handler = cq->cq->comp_handler };
	init_completion(&late.entered);
	init_completion(&late.freeing);
	cq->cq->work.func = slow_poller;
	WRITE_ONCE(cq->cq->comp_handler, late_handler);

	/* A flush by software, so that no interrupt is held up */
	ct_post(qp, ct_send(t, 1, CT_SIGNAL, 0, 64));
	ct_check(t, wait_for_completion_timeout(&late.entered, CT_TIMEOUT), "no event came");
	ct_release(t, qp);

	complete_all(&late.freeing);
	ct_release(t, cq);
	WRITE_ONCE(late.freed, true);
	msleep(50);
	ct_check(t, late.met, "the event did not meet ib_free_cq()");
}

/* So many completions come before the error that one poll holds the CQ's lock for long. */
#define CT_BACKLOG	240

struct long_poll {
	struct ib_cq *cq;
	bool ready, go, started;
	struct ib_wc wcs[CT_BACKLOG + 2];
};

/* Returns whether @flag came to be set. It spins, as handlers may not sleep. */
static bool spin_for(const bool *flag, unsigned int ms)
{
	while (!READ_ONCE(*flag) && ms--)
		mdelay(1);
	return READ_ONCE(*flag);
}

static bool poll_once_for_all(void *arg)
{
	struct long_poll *poll = arg;

	if (poll->started)
		return false;

	WRITE_ONCE(poll->ready, true);
	spin_for(&poll->go, 1000);
	WRITE_ONCE(poll->started, true);
	ib_poll_cq(poll->cq, ARRAY_SIZE(poll->wcs), poll->wcs);
	return true;
}

static void slow_event(struct ct_qp *qp)
{
	ct_check(qp->t, !spin_for(&qp->destroyed, CT_OUTLAST_MS), "an event outlived its QP");
}

/* The poll finds the error after ib_destroy_qp() has cancelled the QP's work. */
static void destroy_during_a_long_poll(struct ct *t)
{
	struct long_poll *poll = ct_alloc(t, sizeof(*poll));
	void *poller;

	t->a = ct_qp(t, &(struct ct_opts){ .send_wr = CT_BACKLOG + 2, .on_event = slow_event });
	t->b = ct_qp(t, &(struct ct_opts){});
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);
	ct_recv(t->b, 1, 0, 64);
	for (u32 i = 0; i < CT_BACKLOG; i++)
		ct_post(t->a, ct_write(t, i, CT_SIGNAL, 0, 0, NULL));
	ct_post(t->a, ct_send(t, 0, CT_SIGNAL, 0, 64));
	ct_received(t->b, 1, 64);
	ct_post(t->a, ct_write(t, 0, CT_SIGNAL, 0, 64, NULL));
	ct_settle();

	poll->cq = t->a->scq->cq;
	poller = ct_spawn(t, poll_once_for_all, poll);
	while (!READ_ONCE(poll->ready))
		usleep_range(100, 200);
	WRITE_ONCE(poll->go, true);
	while (!READ_ONCE(poll->started))
		cond_resched();
	ct_release(t, t->a);
	ct_release(t, poller);
	ct_release(t, t->b);
}

static void error_found_during_destroy_qp_leaves_no_work_behind(struct ct *t)
{
	for (u32 round = 0; round < 4; round++)
		destroy_during_a_long_poll(t);
}

const struct ct_case ct_teardown_cases[] = {
	CT_CASE(event_during_free_cq_leaves_no_poller_behind),
	CT_CASE_WITH(error_found_during_destroy_qp_leaves_no_work_behind, "cpus"),
	{}
};
