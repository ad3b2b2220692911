// SPDX-License-Identifier: GPL-2.0
/* How a QP stops, and how the driver is told: error CQEs and the fatal event. */
#include "rnic/qp.h"

static bool holds_wqes(struct qp *qp, enum mana_rc_ring ring)
{
	return qp_wq(qp, ring)->head != qp_wq(qp, ring)->tail;
}

/* Blames the oldest work on @ring that is not done. */
struct error_cqe failure_at_head(const struct qp *qp, enum mana_rc_ring ring, u32 code)
{
	struct error_cqe cqe = { ring, code, qp->req.acked + 1 };

	if (ring == MANA_RC_MMQ)
		cqe.seq = qp->mmq.next_fsn;
	return cqe;
}

/* The ring of scatter lists knows only its READs, so its PSN can run ahead of the ACKs. */
static struct error_cqe not_empty(const struct qp *qp, enum mana_rc_ring ring)
{
	struct error_cqe cqe = failure_at_head(qp, ring, MANA_ERR_NOT_EMPTY);
	const GList *link = ring == MANA_RC_READ_RQ ? qp->req.messages.head : NULL;

	for (; link; link = link->next) {
		const struct message *msg = link->data;

		if (msg->opcode == MANA_OP_READ) {
			cqe.seq = MAX(msg->first, qp->req.acked + 1);
			break;
		}
	}
	return cqe;
}

static void halt(struct model *m, struct qp *qp)
{
	mmq_release_cqe(m, qp);
	reply_release(m, qp);
	qp->state = QP_ERR;
	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		qp_wq(qp, ring)->stopped = true;
}

static void write_cqes(struct model *m, struct qp *qp)
{
	for (u32 i = 0; i < qp->failure.cqe_count; i++)
		cqe_error(m, qp, &qp->failure.cqes[i]);
	qp->failure.cqe_count = 0;
}

static void raise_event(struct model *m, struct qp *qp)
{
	if (!qp->failure.event_due)
		return;
	qp->failure.event_due = false;
	m->rnic->count.fatal_events++;
	eq_post(m, qp->adapter->eq, EVENT_QP_FATAL,
		qp->number ^ (m->rnic->opt.event_id == EVENT_ID_QP ? 0 : MANA_QID_RQ_REQUESTER));
}

static void report_later(struct model *m, struct qp *qp)
{
	qp->failure.report_at = rnic_lag_ends(m);
	qp_wake(m, qp);
}

u64 failure_run(struct model *m, struct qp *qp)
{
	if (qp->failure.report_at <= m->now) {
		qp->failure.report_at = TIME_NEVER;
		write_cqes(m, qp);
		raise_event(m, qp);
	}
	return qp->failure.report_at;
}

static void shuffle(struct model *m, struct error_cqe *cqes, u32 count)
{
	for (; count > 1; count--) {
		u32 pick = model_random(m, count);
		struct error_cqe last = cqes[count - 1];

		cqes[count - 1] = cqes[pick];
		cqes[pick] = last;
	}
}

static void list_kernel_cqes(struct model *m, struct qp *qp, const struct error_cqe *cause)
{
	struct failure *failure = &qp->failure;
	u32 count = 0;

	failure->cqes[count++] = *cause;
	for (enum mana_rc_ring ring = 0; ring < MANA_RC_RINGS; ring++)
		if (ring != cause->ring && qp_has_ring(qp, ring))
			failure->cqes[count++] = not_empty(qp, ring);
	failure->cqe_count = MIN(count, m->rnic->opt.error_cqes);
	if (failure->cqe_count > 1)
		shuffle(m, failure->cqes + 1, count - 1);
	if (m->rnic->opt.error_shuffle)
		shuffle(m, failure->cqes, failure->cqe_count);
}

static void report_to_kernel(struct model *m, struct qp *qp, const struct error_cqe *cause,
			     enum error_report how)
{
	if (!qp->adapter->error_cqes) {
		/* A send CQE has a field of its own for the code. */
		if (qp->type != QP_RC && cause->ring == MANA_RC_SQ && how != REPORT_EVENT &&
		    holds_wqes(qp, MANA_RC_SQ))
			cqe_send(m, qp, qp_wq(qp, MANA_RC_SQ)->head, cause->code);
		how = REPORT_EVENT;
	}
	if (how != REPORT_EVENT)
		list_kernel_cqes(m, qp, cause);
	qp->failure.event_due = how != REPORT_CQE;

	if (how != REPORT_CQE_LATE)
		write_cqes(m, qp);
	if (how != REPORT_EVENT_LATE)
		raise_event(m, qp);
	if (how == REPORT_CQE_LATE || how == REPORT_EVENT_LATE)
		report_later(m, qp);
}

/*
 * libmana flushes a side only after an error CQE for it, drops one that finds
 * the side empty, and hangs on a second. So each side gets one, once it has work.
 */
static void report_to_user(struct model *m, struct qp *qp, const struct error_cqe *cause)
{
	bool receive_side = cause->ring == MANA_RC_RQ || cause->ring == MANA_RC_RESP_SQ;
	bool *reported = receive_side ? &qp->failure.receive_reported : &qp->failure.send_reported;
	bool has_work = receive_side ? holds_wqes(qp, MANA_RC_RQ) :
				       holds_wqes(qp, MANA_RC_SQ) || holds_wqes(qp, MANA_RC_MMQ);

	if (*reported || !has_work || !qp->adapter->error_cqes)
		return;
	*reported = true;
	cqe_error(m, qp, cause);
}

void failure_flush_user(struct model *m, struct qp *qp)
{
	struct error_cqe send = not_empty(qp, MANA_RC_SQ), receive = not_empty(qp, MANA_RC_RQ);

	if (!qp_has_user_rules(m, qp))
		return;
	report_to_user(m, qp, &send);
	report_to_user(m, qp, &receive);
}

/* All DMA for the QP ends before anything says so. */
void qp_fail_as(struct model *m, struct qp *qp, struct error_cqe cause, enum error_report how)
{
	if (qp->state == QP_ERR)
		return;
	model_log(m, "QP %u fails with %#x on %s at %#x", qp->number, cause.code,
		  qp_ring_names[cause.ring], cause.seq & ROCE_PSN_MASK);
	counters_note_failure(m, cause.code);
	halt(m, qp);
	qp->failure.code = cause.code;
	if (!qp_has_user_rules(m, qp)) {
		report_to_kernel(m, qp, &cause, how);
		return;
	}
	report_to_user(m, qp, &cause);
	failure_flush_user(m, qp);
	qp->failure.event_due = true;
	raise_event(m, qp);
}

void qp_fail(struct model *m, struct qp *qp, enum mana_rc_ring ring, u32 code)
{
	qp_fail_as(m, qp, failure_at_head(qp, ring, code), m->rnic->opt.error_report);
}

/* The driver asked for ERR, so there is no event. */
void qp_stop(struct model *m, struct qp *qp)
{
	u32 when = m->rnic->opt.stop_cqes;
	bool was_running = qp->state != QP_ERR;

	halt(m, qp);
	failure_flush_user(m, qp);
	if (!was_running || qp_has_user_rules(m, qp) || qp->type != QP_RC ||
	    !qp->adapter->error_cqes || when == STOP_CQES_NONE)
		return;

	for (enum mana_rc_ring ring = MANA_RC_READ_RQ; ring <= MANA_RC_RQ; ring++)
		if (holds_wqes(qp, ring))
			qp->failure.cqes[qp->failure.cqe_count++] = not_empty(qp, ring);
	if (when == STOP_CQES_LATE)
		report_later(m, qp);
	else
		write_cqes(m, qp);
}
