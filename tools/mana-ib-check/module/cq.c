// SPDX-License-Identifier: GPL-2.0
/*
 * CQs, and waiting for completions. A wait sleeps until the CQ's event, as
 * consumers do, so every case also looks for lost wake-ups.
 */

#include "consumer.h"

/* More than any case has outstanding on a CQ that the core polls */
#define CT_TAGS	256

struct ct_tag {
	struct ib_cqe cqe;
	u64 id;
};

static void ct_cq_event(struct ib_cq *ibcq, void *context)
{
	struct ct_cq *cq = context;
	void (*hook)(struct ct_cq *cq, const struct ib_wc *wc) = READ_ONCE(cq->hook);

	if (hook)
		hook(cq, NULL);
	atomic_inc(&cq->events);
	wake_up(&cq->wait);
}

static void ct_cq_done(struct ib_cq *ibcq, struct ib_wc *wc)
{
	struct ct_cq *cq = ibcq->cq_context;
	struct ib_wc copy = *wc;

	copy.wr_id = container_of(wc->wr_cqe, struct ct_tag, cqe)->id;
	if (cq->hook)
		cq->hook(cq, &copy);
	if (!kfifo_put(&cq->done, copy))
		ct_check(cq->t, false, "more completions than requests");
	wake_up(&cq->wait);
}

static void ct_cq_free(void *object)
{
	struct ct_cq *cq = object;

	if (cq->kind == CT_CQ_RAW)
		ib_destroy_cq(cq->cq);
	else
		ib_free_cq(cq->cq);
}

struct ct_cq *ct_cq(struct ct *t, enum ct_cq_kind kind, u32 entries)
{
	static const enum ib_poll_context contexts[] = {
		[CT_CQ_DIRECT] = IB_POLL_DIRECT,
		[CT_CQ_SOFTIRQ] = IB_POLL_SOFTIRQ,
		[CT_CQ_WORKQUEUE] = IB_POLL_WORKQUEUE,
	};
	struct ct_cq *cq = ct_alloc(t, sizeof(*cq));
	static unsigned int created;
	struct ib_cq_init_attr attr = {
		.cqe = entries,
		.comp_vector = created++ % t->dev->num_comp_vectors,
	};

	cq->t = t;
	cq->kind = kind;
	init_waitqueue_head(&cq->wait);

	if (kind == CT_CQ_RAW) {
		cq->cq = ct_valid(t, ib_create_cq(t->dev, ct_cq_event, NULL, cq, &attr));
	} else {
		size_t size = CT_TAGS * sizeof(struct ib_wc);
		void *done = ct_alloc(t, size);

		ct_equal(t, kfifo_init(&cq->done, done, size), 0);
		cq->tags = ct_alloc(t, CT_TAGS * sizeof(*cq->tags));
		cq->cq = ct_valid(t, ib_alloc_cq(t->dev, cq, entries, attr.comp_vector,
						 contexts[kind]));
	}
	ct_defer(t, ct_cq_free, cq);
	return cq;
}

/* The wr_id of a request that is to complete on @cq as @id */
u64 ct_cookie(struct ct_cq *cq, u64 id)
{
	struct ib_recv_wr wr = {};
	struct ct_tag *tag;

	if (cq->kind == CT_CQ_RAW)
		return id;

	tag = &cq->tags[(u32)atomic_inc_return(&cq->next_tag) % CT_TAGS];
	tag->cqe.done = ct_cq_done;
	tag->id = id;
	wr.wr_cqe = &tag->cqe;
	return wr.wr_id;
}

int ct_arm(struct ct_cq *cq, enum ib_cq_notify_flags flags)
{
	int ret;

	atomic_inc(&cq->arms);
	ret = ib_req_notify_cq(cq->cq, flags);
	ct_check(cq->t, ret >= 0, "arming gave %d", ret);
	return ret;
}

/* Until the handler has run @count times in all */
void ct_await_events(struct ct_cq *cq, int count)
{
	if (!wait_event_timeout(cq->wait, atomic_read(&cq->events) >= count, CT_TIMEOUT))
		ct_check(cq->t, false, "event %d never came; the last completion was of %llu; %s",
			 count, cq->wc.wr_id, ct_poll(cq) ? "one is waiting" : "none is waiting");
}

const struct ib_wc *ct_poll(struct ct_cq *cq)
{
	struct ib_wc wc;
	int count;

	if (cq->kind == CT_CQ_DIRECT)
		ib_process_cq_direct(cq->cq, -1);
	if (cq->kind != CT_CQ_RAW)
		return kfifo_get(&cq->done, &cq->wc) ? &cq->wc : NULL;

	/* A field that the driver forgets must not pass as zero. */
	memset(&wc, 0xa5, sizeof(wc));
	count = ib_poll_cq(cq->cq, 1, &wc);
	ct_check(cq->t, count == 0 || count == 1, "a poll for one gave %d", count);
	if (count != 1)
		return NULL;

	cq->wc = wc;
	return &cq->wc;
}

const struct ib_wc *ct_next(struct ct_cq *cq)
{
	unsigned long deadline = jiffies + CT_TIMEOUT;

	while (!ct_poll(cq)) {
		int events = atomic_read(&cq->events);

		ct_check(cq->t, time_before(jiffies, deadline), "no completion after that of %llu",
			 cq->wc.wr_id);
		if (cq->never_arm || cq->kind == CT_CQ_DIRECT)
			usleep_range(100, 200);
		else if (cq->kind != CT_CQ_RAW)
			wait_event_timeout(cq->wait, !kfifo_is_empty(&cq->done), CT_TIMEOUT);
		else if (!ct_arm(cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS))
			ct_await_events(cq, events + 1);
	}
	return &cq->wc;
}

/* Look twice: a poll may itself be what makes the device report. */
void ct_quiet(struct ct_cq *cq)
{
	if (!ct_poll(cq)) {
		ct_settle();
		if (!ct_poll(cq))
			return;
	}
	ct_check(cq->t, false, "unexpected completion of %llu: %s", cq->wc.wr_id,
		 ib_wc_status_msg(cq->wc.status));
}

/* The next completion on the side of @qp that @opcode belongs to */
const struct ib_wc *ct_expect(struct ct_qp *qp, u64 id, enum ib_wc_opcode opcode,
			      enum ib_wc_status status)
{
	const struct ib_wc *wc = ct_next(opcode & IB_WC_RECV ? qp->rcq : qp->scq);
	struct ct *t = qp->t;
	bool has_cause = status != IB_WC_SUCCESS && status != IB_WC_WR_FLUSH_ERR;
	bool excused = has_cause && wc->status != IB_WC_SUCCESS &&
		       t->precision >= (wc->status == IB_WC_WR_FLUSH_ERR ? CT_VAGUE : CT_ANY);

	ct_check(t, wc->wr_id == id && (wc->status == status || excused),
		 "expected %llu (%s), got %llu (%s, vendor %#x)", id, ib_wc_status_msg(status),
		 wc->wr_id, ib_wc_status_msg(wc->status), wc->vendor_err);
	ct_check(t, wc->qp == qp->qp, "%llu names the wrong QP", id);
	ct_check(t, status != IB_WC_SUCCESS || wc->opcode == opcode, "%llu has opcode %d, not %d",
		 id, wc->opcode, opcode);
	return wc;
}

const struct ib_wc *ct_done(struct ct_qp *qp, u64 id, enum ib_wc_opcode opcode)
{
	return ct_expect(qp, id, opcode, IB_WC_SUCCESS);
}

const struct ib_wc *ct_received(struct ct_qp *qp, u64 id, u32 length)
{
	const struct ib_wc *wc = ct_done(qp, id, IB_WC_RECV);

	ct_check(qp->t, wc->byte_len == length, "receive %llu has %u bytes, not %u", id,
		 wc->byte_len, length);
	return wc;
}

/* @side is %IB_WC_SEND or %IB_WC_RECV. */
void ct_flushed(struct ct_qp *qp, enum ib_wc_opcode side, u64 first, u32 count)
{
	for (u32 i = 0; i < count; i++)
		ct_expect(qp, first + i, side, IB_WC_WR_FLUSH_ERR);
}
