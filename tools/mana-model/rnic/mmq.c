// SPDX-License-Identifier: GPL-2.0
/* The memory-management queue: REG_MR and LOCAL_INV, ordered against sends only by fences. */
#include "rnic/qp.h"

#define FENCE_BITS	(MANA_WQE_FENCE | MANA_WQE_FENCE_EXT)
#define DESC_FIELDS	(MANA_FAST_MR_PAGE_ORDER | MANA_FAST_MR_ACCESS | MANA_FAST_MR_ADDR_TYPE)
#define FAST_ACCESS	(MANA_ACCESS_LOCAL_READ | MANA_ACCESS_INVALIDATE | MANA_ACCESS_FAST)

struct mmq_request {
	struct wqe_ref wqe;
	u64 not_before;
	u64 next_psn;	/* of the first send WQE behind it */
	u32 fault;
	bool fenced;
};

/* The first request that lies before the send WQE with this SSN. */
struct mmq_mark {
	u32 ssn;
	u32 psn;
	u32 fsn;
};

/* Every request announced so far precedes the next send WQE, except the marked ones. */
u32 mmq_fsn_for_fence(const struct qp *qp)
{
	const GList *oldest = qp->mmq.marks.head;

	return oldest ? ((const struct mmq_mark *)oldest->data)->fsn : qp->mmq.scan_fsn;
}

/* Called after each send WQE is announced. */
u32 mmq_check_marks(struct model *m, struct qp *qp)
{
	struct mmq_mark *mark = g_queue_peek_head(&qp->mmq.marks);
	u32 error;

	if (!mark || mark->ssn != qp->req.scan_ssn)
		return 0;
	error = wqe_check_number(m, qp, "next PSN", mark->psn, qp->req.scan_psn & ROCE_PSN_MASK);
	g_free(g_queue_pop_head(&qp->mmq.marks));
	return error;
}

/* The MMQ's doorbell comes first, so a request may name send WQEs that are still unannounced. */
static u32 check_place(struct model *m, struct qp *qp, u32 ssn, u32 psn)
{
	struct mmq_mark known = { qp->req.scan_ssn, qp->req.scan_psn & ROCE_PSN_MASK };
	s32 most = qp_wq(qp, MANA_RC_SQ)->size / MANA_WQE_UNIT;
	struct mmq_mark mark = { ssn, psn, qp->mmq.scan_fsn };

	if (qp->mmq.marks.tail)
		known = *(struct mmq_mark *)qp->mmq.marks.tail->data;
	if (ssn == known.ssn)
		return wqe_check_number(m, qp, "next PSN", psn, known.psn);
	if (ssn > MANA_SEQ_MASK || psn_diff(ssn, known.ssn) < 0 ||
	    psn_diff(ssn, qp->req.scan_ssn) > most)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "sequence-number",
				    "an MMQ WQE precedes SSN %#x, but the sends are at %#x", ssn,
				    known.ssn);
	g_queue_push_tail(&qp->mmq.marks, g_memdup2(&mark, sizeof(mark)));
	return 0;
}

static u32 check_format(struct model *m, struct qp *qp, const struct wqe *wqe)
{
	const struct mana_long_wqe *mm = (const void *)wqe->raw;
	u32 op = le32_to_cpu(mm->base.op), opcode = FIELD_GET(MANA_OOB_OPCODE, op);
	u32 ctrl = FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG);

	if (!m->rnic->opt.extended_wqe)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "feature-off",
				    "the extended WQE format is not offered");
	if (opcode != MANA_OP_REG_MR && opcode != MANA_OP_LOCAL_INV)
		return qp_violation(m, qp, MANA_ERR_TX_OPCODE, "wqe-opcode", "opcode %u on the MMQ",
				    opcode);
	if (wqe->word1 & FENCE_BITS)
		ctrl |= FENCE_BITS;
	if (opcode == MANA_OP_REG_MR && m->rnic->opt.fmr_in_oob)
		ctrl |= MANA_WQE_OOB_IN_SGL;
	if (wqe_check_header(m, qp, wqe, MANA_WQE_GEN1, ctrl))
		return MANA_ERR_TX_WQE_FIELD;
	if (wqe->size != MANA_MMQ_WQE_SIZE || wqe->sge_count != 1)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_SIZE, "wqe-size",
				    "an MMQ WQE of %u bytes with %u SGEs", wqe->size,
				    wqe->sge_count);
	if (op & (MANA_OOB_FENCE | MANA_OOB_SOLICITED) || mm->base.rdma.addr_lo ||
	    mm->base.rdma.rkey || mm->base.rdma.length || mm->extra || mm->reserved ||
	    (opcode == MANA_OP_LOCAL_INV && wqe->sge[0].length))
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "wqe-reserved",
				    "a field that opcode %u does not use is not zero", opcode);
	return 0;
}

static u32 scan_one(struct model *m, struct qp *qp, struct mmq_request *request)
{
	struct mmq *mmq = &qp->mmq;
	const struct mana_long_wqe *mm;
	struct wqe wqe;
	u32 error, psn;

	error = wqe_fetch(m, qp, MANA_RC_MMQ, mmq->scan_position, &wqe) ?:
		check_format(m, qp, &wqe);
	if (error)
		return error;
	mm = (const void *)wqe.raw;
	psn = le32_to_cpu(mm->other_seq);
	error = wqe_check_number(m, qp, "FSN", FIELD_GET(MANA_OOB_SEQ, le32_to_cpu(mm->base.op)),
				 mmq->scan_fsn) ?:
		check_place(m, qp, le32_to_cpu(mm->base.ssn), psn);
	if (error)
		return error;

	request->wqe = wqe_remember(&wqe, mmq->scan_position);
	request->fenced = wqe.word1 & FENCE_BITS;
	request->next_psn = qp->req.scan_psn + ((psn - qp->req.scan_psn) & ROCE_PSN_MASK);
	mmq->scan_position += wqe.size;
	mmq->scan_fsn = psn_add(mmq->scan_fsn, 1);
	return 0;
}

void mmq_scan(struct model *m, struct qp *qp)
{
	struct mmq *mmq = &qp->mmq;

	while (!mmq->scan_failed && mmq->scan_position != qp_wq(qp, MANA_RC_MMQ)->tail) {
		struct mmq_request *request = g_new0(struct mmq_request, 1);

		request->not_before = m->rnic->opt.mmq == MMQ_LATE ? rnic_lag_ends(m) : 0;
		request->fault = scan_one(m, qp, request);
		mmq->scan_failed = request->fault;
		g_queue_push_tail(&mmq->requests, request);
	}
}

static u32 bad_payload(struct model *m, struct qp *qp, u32 code, const char *why)
{
	return qp_violation(m, qp, code, "reg-mr-payload", "%s", why);
}

static u32 decode_descriptor(struct model *m, struct qp *qp, const struct mana_fast_mr_desc *desc,
			     struct fast_registration *reg)
{
	u32 attr = le32_to_cpu(desc->attr);
	u64 offset;

	reg->access = FIELD_GET(MANA_FAST_MR_ACCESS, attr);
	reg->page_shift = 12 + FIELD_GET(MANA_FAST_MR_PAGE_ORDER, attr);
	reg->iova = le64_to_cpu(desc->iova);
	reg->length = le64_to_cpu(desc->length);

	if (attr & ~DESC_FIELDS || desc->reserved0 || desc->reserved1 || desc->reserved2[0] ||
	    desc->reserved2[1] || desc->reserved2[2] || desc->reserved2[3])
		return bad_payload(m, qp, MANA_ERR_MM_ILLEGAL, "a reserved field is not zero");
	if (FIELD_GET(MANA_FAST_MR_ADDR_TYPE, attr) != MANA_FAST_MR_ADDR_VIRTUAL)
		return bad_payload(m, qp, MANA_ERR_MM_ILLEGAL, "the address type is unknown");
	if (!page_shift_supported(m, reg->page_shift))
		return bad_payload(m, qp, MANA_ERR_MM_ILLEGAL, "the page size is not offered");
	if (~reg->access & FAST_ACCESS)
		return bad_payload(m, qp, MANA_ERR_MM_RIGHTS, "access bit 0, 6 or 7 is missing");
	if (!reg->length)
		return bad_payload(m, qp, MANA_ERR_MM_ILLEGAL, "the length is 0");

	offset = reg->iova & (BIT_ULL(reg->page_shift) - 1);
	if (reg->length > ((u64)MANA_FAST_MR_MAX_PAGES << reg->page_shift) - offset)
		return bad_payload(m, qp, MANA_ERR_MM_LENGTH, "the length needs too many pages");
	reg->page_count = ((offset + reg->length - 1) >> reg->page_shift) + 1;
	return 0;
}

static u32 register_mr(struct model *m, struct qp *qp, u32 key, const struct sge *sge)
{
	u64 payload[DEVICE_PAGE / sizeof(u64)];
	struct fast_registration reg = { .key = key, .pages = payload };
	u32 list_bytes = sge->length - sizeof(struct mana_fast_mr_desc), error;

	if (sge->length <= sizeof(struct mana_fast_mr_desc) || sge->length % MANA_FAST_MR_ALIGN)
		return bad_payload(m, qp, MANA_ERR_MM_LENGTH, "no payload has the SGE's length");
	if (sge->addr % MANA_FAST_MR_ALIGN || sge->addr % DEVICE_PAGE + sge->length > DEVICE_PAGE)
		return bad_payload(m, qp, MANA_ERR_TX_WQE_FIELD, "it is misaligned or spans pages");
	error = gather_error(sgl_read(m, qp->pd, sge, 1, 0, payload, sge->length));
	if (error)
		return bad_payload(m, qp, error, "it cannot be read");

	error = decode_descriptor(m, qp, (const void *)&payload[list_bytes / sizeof(u64)], &reg);
	if (error)
		return error;
	if (round_up(reg.page_count * sizeof(u64), MANA_FAST_MR_ALIGN) != list_bytes)
		return bad_payload(m, qp, MANA_ERR_MM_LENGTH, "the list does not suit the length");
	for (u32 i = 0; i < reg.page_count; i++) {
		u64 entry = le64_to_cpu(payload[i]);

		if ((entry & (BIT_ULL(reg.page_shift) - 1)) != MANA_FAST_MR_PAGE_VALID)
			return bad_payload(m, qp, MANA_ERR_MM_ILLEGAL,
					   "a page is misaligned or not marked valid");
		payload[i] = entry & ~MANA_FAST_MR_PAGE_VALID;
	}

	/* The key and the MR's state are the consumer's business; the page count is not. */
	error = key_fast_register(m, qp->pd, &reg);
	if (error == MANA_ERR_MM_TOO_MANY_PAGES)
		return bad_payload(m, qp, error, "it has more pages than the MR reserved");
	m->rnic->count.reg_mr += !error;
	return error;
}

void mmq_release_cqe(struct model *m, struct qp *qp)
{
	if (qp->mmq.cqe_at == TIME_NEVER)
		return;
	qp->mmq.cqe_at = TIME_NEVER;
	cqe_mmq(m, qp, qp->mmq.cqe_fsn);
}

static void complete(struct model *m, struct qp *qp)
{
	struct mmq *mmq = &qp->mmq;

	/* The CQE is cumulative, so one that is held back can stand for later ones too. */
	mmq->cqe_fsn = mmq->next_fsn;
	if (mmq->cqe_at == TIME_NEVER)
		mmq->cqe_at = rnic_lag_ends(m);
	if (!m->rnic->opt.mmq_cqe_late)
		mmq_release_cqe(m, qp);
}

static u32 execute(struct model *m, struct qp *qp, const struct mmq_request *request)
{
	const struct mana_send_wqe *mm;
	struct wqe wqe;
	u32 error, op;

	error = request->fault ?: wqe_fetch_again(m, qp, MANA_RC_MMQ, &request->wqe, &wqe);
	if (error)
		return error;
	mm = (const void *)wqe.raw;
	op = le32_to_cpu(mm->op);
	if (FIELD_GET(MANA_OOB_OPCODE, op) == MANA_OP_REG_MR) {
		error = register_mr(m, qp, le32_to_cpu(mm->key), &wqe.sge[0]);
	} else {
		error = key_invalidate(m, qp->pd, le32_to_cpu(mm->key));
		m->rnic->count.local_inv += !error;
	}
	if (error)
		return error;

	m->rnic->count.mmq_fences += request->fenced;
	if (op & MANA_OOB_SIGNALED || m->rnic->opt.mmq_cqe == CQE_FOR_ALL)
		complete(m, qp);
	qp_wq(qp, MANA_RC_MMQ)->head += wqe.size;
	qp->mmq.next_fsn = psn_add(qp->mmq.next_fsn, 1);
	return 0;
}

static bool a_send_waits(const struct qp *qp)
{
	const struct message *msg = qp->req.cursor ? qp->req.cursor->data : NULL;

	return msg && msg->waits_for_mmq && !msg->started &&
	       psn_diff(qp->mmq.next_fsn, msg->fence_fsn) < 0;
}

u64 mmq_run(struct model *m, struct qp *qp)
{
	struct mmq *mmq = &qp->mmq;

	if (mmq->cqe_at <= m->now)
		mmq_release_cqe(m, qp);
	for (int done = 0; done < ENGINE_BURST; done++) {
		const struct mmq_request *request = g_queue_peek_head(&mmq->requests);
		u32 error;

		if (!request || qp->state != QP_RTS || qp->ring[MANA_RC_MMQ].stalled ||
		    (request->fenced && qp->req.acked + 1 < request->next_psn))
			return mmq->cqe_at;
		if (request->not_before > m->now && !a_send_waits(qp))
			return MIN(request->not_before, mmq->cqe_at);

		error = execute(m, qp, request);
		if (error)
			qp_fail(m, qp, MANA_RC_MMQ, error);
		else
			g_free(g_queue_pop_head(&mmq->requests));
	}
	return m->now;
}
