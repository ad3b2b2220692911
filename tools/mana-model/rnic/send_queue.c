// SPDX-License-Identifier: GPL-2.0
/* Checks the send WQEs of an RC or UC QP, in both formats, and makes messages of them. */
#include "rnic/qp.h"

#define FENCE_BITS	(MANA_WQE_FENCE | MANA_WQE_FENCE_EXT)

static u32 check_opcode(struct model *m, struct qp *qp, const struct message *msg)
{
	if (msg->opcode < MANA_OP_SEND || msg->opcode > MANA_OP_READ ||
	    (qp->type == QP_UC && msg->opcode == MANA_OP_READ))
		return qp_violation(m, qp, MANA_ERR_TX_OPCODE, "wqe-opcode",
				    "opcode %u on the send ring", msg->opcode);
	/* libmana passes this one on, though UC has no packet for it. */
	if (qp->type == QP_UC && msg->opcode == MANA_OP_SEND_INV)
		return MANA_ERR_TX_OPCODE;
	if (msg->extended && !m->rnic->opt.extended_wqe)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "feature-off",
				    "the extended WQE format is not offered");
	return 0;
}

static u32 check_size(struct model *m, struct qp *qp, const struct message *msg)
{
	u32 ring_size = qp_wq(qp, MANA_RC_SQ)->size, size = msg->wqe.size;

	if (qp->slot && size != qp->slot)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_SIZE, "wqe-size",
				    "a WQE of %u bytes in a slot of %u", size, qp->slot);
	if (msg->extended &&
	    (!is_power_of_2(size) || msg->wqe.position % ring_size + size > ring_size))
		return qp_violation(m, qp, MANA_ERR_TX_WQE_SIZE, "wqe-size",
				    "an extended WQE of %u bytes at %u", size, msg->wqe.position);
	return 0;
}

static u32 check_basic_format(struct model *m, struct qp *qp, const struct wqe *wqe,
			      struct message *msg)
{
	const struct mana_send_wqe *send = (const void *)wqe->raw;
	u32 ctrl = FIELD_PREP(MANA_WQE_MTU, qp->attr.mtu);

	ctrl |= FIELD_PREP(MANA_WQE_OOB_SIZE,
			   msg->opcode == MANA_OP_WRITE_IMM ? MANA_OOB_LONG : MANA_OOB_SHORT);
	if (msg->opcode != MANA_OP_WRITE && msg->opcode != MANA_OP_READ)
		ctrl |= MANA_WQE_CHECK_SN;
	msg->waits_for_reads = le32_to_cpu(send->op) & MANA_OOB_FENCE;
	return wqe_check_header(m, qp, wqe, 0, ctrl);
}

static bool unused_fields_are_zero(const struct mana_long_wqe *send, u32 opcode)
{
	const struct mana_send_wqe *base = &send->base;

	if (send->reserved || (send->extra && opcode < MANA_OP_WRITE_IMM))
		return false;
	if (opcode >= MANA_OP_WRITE)
		return true;
	return !(base->imm && opcode == MANA_OP_SEND) && !base->rdma.addr_lo && !base->rdma.rkey &&
	       !base->rdma.length;
}

static u32 check_extended_format(struct model *m, struct qp *qp, const struct wqe *wqe,
				 struct message *msg)
{
	const struct mana_long_wqe *send = (const void *)wqe->raw;
	u32 fence = wqe->word1 & FENCE_BITS;
	u32 ctrl = FIELD_PREP(MANA_WQE_MTU, qp->attr.mtu) | fence |
		   FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG) |
		   (msg->opcode == MANA_OP_READ ? MANA_WQE_CHECK_RSN : MANA_WQE_CHECK_SN);
	u32 error = wqe_check_header(m, qp, wqe, MANA_WQE_GEN1, ctrl);

	if (error)
		return error;
	if (!unused_fields_are_zero(send, msg->opcode))
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "wqe-reserved",
				    "a field that opcode %u does not use is not zero", msg->opcode);

	/* The header's fence means READs alone, the MMQ with the OOB's, and both with all three. */
	msg->waits_for_mmq = le32_to_cpu(send->base.op) & MANA_OOB_FENCE;
	if (msg->waits_for_mmq ? !(fence & MANA_WQE_FENCE) : fence & MANA_WQE_FENCE_EXT)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "wqe-fence",
				    "header fence bits %#x with OOB fence %u", fence,
				    msg->waits_for_mmq);
	msg->waits_for_reads = fence == (msg->waits_for_mmq ? FENCE_BITS : MANA_WQE_FENCE);
	msg->fence_fsn = le32_to_cpu(send->other_seq);
	return wqe_check_number(m, qp, "fence FSN", msg->fence_fsn,
				msg->waits_for_mmq ? mmq_fsn_for_fence(qp) : 0);
}

static u32 check_length(struct model *m, struct qp *qp, const struct wqe *wqe,
			struct message *msg)
{
	const struct mana_send_wqe *send = (const void *)wqe->raw;
	u64 listed = sgl_length(wqe->sge, wqe->sge_count);
	u64 length = msg->opcode >= MANA_OP_WRITE ? le32_to_cpu(send->rdma.length) : listed;

	if (listed != (msg->opcode == MANA_OP_READ ? 0 : length))
		return qp_violation(m, qp, MANA_ERR_TX_LENGTH, "wqe-length",
				    "opcode %u of %" PRIu64 " bytes lists %" PRIu64, msg->opcode,
				    length, listed);
	if (length > MANA_MAX_MSG_SIZE) {
		/* libmana leaves this check to the device. */
		if (qp->kernel)
			qp_violation(m, qp, 0, "wqe-length", "a message of %" PRIu64 " bytes",
				     length);
		return MANA_ERR_TX_LENGTH;
	}
	msg->length = length;
	msg->last = msg->first + roce_packet_count(length, qp->attr.mtu) - 1;
	return 0;
}

static u32 scan_landing(struct model *m, struct qp *qp, struct message *msg)
{
	struct requester *req = &qp->req;
	const struct mana_recv_wqe *oob;
	struct wqe wqe;
	u32 error;

	if (req->scan_landing == qp_wq(qp, MANA_RC_READ_RQ)->tail)
		return qp_violation(m, qp, MANA_ERR_RX_NO_WQE, "doorbell-order",
				    "a READ is announced before its scatter list");
	error = wqe_fetch(m, qp, MANA_RC_READ_RQ, req->scan_landing, &wqe);
	if (error)
		return error;
	oob = (const void *)wqe.raw;
	if (wqe_check_number(m, qp, "scatter list PSN", le32_to_cpu(oob->psn),
			     msg->first & ROCE_PSN_MASK) ||
	    (qp->msn_in_wqe &&
	     wqe_check_number(m, qp, "scatter list MSN", le32_to_cpu(oob->msn), req->scan_ssn)))
		return MANA_ERR_TX_WQE_FIELD;
	if (sgl_length(wqe.sge, wqe.sge_count) != msg->length)
		return qp_violation(m, qp, MANA_ERR_TX_LENGTH, "wqe-length",
				    "a READ of %u bytes has a scatter list of another length",
				    msg->length);
	msg->landing = wqe_remember(&wqe, req->scan_landing);
	req->scan_landing += wqe.size;
	return 0;
}

static u32 scan_read(struct model *m, struct qp *qp, const struct wqe *wqe, struct message *msg)
{
	const struct mana_long_wqe *send = (const void *)wqe->raw;
	u32 rsn = qp->req.scan_rsn;

	qp->req.scan_rsn = (rsn + 1) & MANA_RSN_MASK;
	if (msg->extended && wqe_check_number(m, qp, "RSN", le32_to_cpu(send->extra), rsn))
		return MANA_ERR_TX_WQE_FIELD;
	return scan_landing(m, qp, msg);
}

static u32 scan_one(struct model *m, struct qp *qp, struct message *msg)
{
	struct requester *req = &qp->req;
	const struct mana_send_wqe *send;
	struct wqe wqe;
	u32 error, op;

	error = wqe_fetch(m, qp, MANA_RC_SQ, req->scan_position, &wqe);
	if (error)
		return error;
	send = (const void *)wqe.raw;
	op = le32_to_cpu(send->op);
	msg->wqe = wqe_remember(&wqe, req->scan_position);
	msg->opcode = FIELD_GET(MANA_OOB_OPCODE, op);
	msg->signaled = op & MANA_OOB_SIGNALED;
	msg->extended = wqe.word0 & MANA_WQE_GEN1;

	if (FIELD_GET(MANA_WQE_MTU, wqe.word1) != qp->attr.mtu)
		return qp_violation(m, qp, MANA_ERR_TX_MTU, "wqe-mtu",
				    "a WQE's MTU is %" PRIu64 ", the path's %u",
				    FIELD_GET(MANA_WQE_MTU, wqe.word1), qp->attr.mtu);
	error = check_opcode(m, qp, msg) ?: check_size(m, qp, msg) ?:
		(msg->extended ? check_extended_format : check_basic_format)(m, qp, &wqe, msg) ?:
		wqe_check_number(m, qp, "PSN", FIELD_GET(MANA_OOB_SEQ, op),
				 msg->first & ROCE_PSN_MASK) ?:
		wqe_check_number(m, qp, "SSN", le32_to_cpu(send->ssn), req->scan_ssn) ?:
		check_length(m, qp, &wqe, msg);
	if (!error && msg->opcode == MANA_OP_READ)
		error = scan_read(m, qp, &wqe, msg);
	if (error)
		return error;

	req->scan_position += wqe.size;
	req->scan_psn = msg->last + 1;
	req->scan_ssn = psn_add(req->scan_ssn, 1);
	return mmq_check_marks(m, qp);
}

void send_queue_scan(struct model *m, struct qp *qp)
{
	bool held = m->rnic->opt.mmq == MMQ_EARLY && qp_has_ring(qp, MANA_RC_MMQ);
	struct requester *req = &qp->req;

	while (!req->scan_failed && req->scan_position != qp_wq(qp, MANA_RC_SQ)->tail) {
		struct message *msg = g_new0(struct message, 1);

		msg->first = req->scan_psn;
		msg->last = req->scan_psn;
		msg->not_before = held ? rnic_lag_ends(m) : 0;
		msg->fault = scan_one(m, qp, msg);
		req->scan_failed = msg->fault;
		g_queue_push_tail(&req->messages, msg);
		if (!req->cursor)
			req->cursor = req->messages.tail;
	}
}
