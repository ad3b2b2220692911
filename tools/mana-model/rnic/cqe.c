// SPDX-License-Identifier: GPL-2.0
/* The CQEs that a QP writes. */
#include "rnic/qp.h"

#define TOP_BYTE	GENMASK(31, 24)

static void set_field(__le32 *word, u64 mask, u32 value)
{
	*word = cpu_to_le32((le32_to_cpu(*word) & ~mask) | FIELD_PREP(mask, value));
}

static struct mana_cqe blank_cqe(struct model *m, const struct qp *qp, u32 type)
{
	struct mana_cqe cqe = {};

	if (qp->kernel && m->rnic->opt.cqe_junk)
		for (size_t at = 0; at < CQE_PAYLOAD; at += sizeof(u32))
			put_le32((u8 *)&cqe + at, model_random(m, UINT32_MAX));
	set_field(&cqe.head, MANA_CQE_TYPE, type);
	return cqe;
}

static void post(struct model *m, struct qp *qp, enum mana_rc_ring ring, const struct mana_cqe *cqe)
{
	bool receive_side = ring == MANA_RC_RQ || ring == MANA_RC_RESP_SQ;
	const struct wq *wq = qp_wq(qp, ring);

	cq_post(m, (receive_side ? qp->recv_cq : qp->send_cq)->cq, wq->id, wq->is_sq, cqe);
}

static u32 receive_type(unsigned int traits)
{
	if (traits & ROCE_HAS_DETH)
		return traits & ROCE_HAS_IMM ? MANA_CQE_UD_IMM : MANA_CQE_UD;
	if (traits & ROCE_IS_WRITE)
		return MANA_CQE_WRITE_IMM;
	if (traits & ROCE_HAS_INV)
		return MANA_CQE_SEND_INV;
	return traits & ROCE_HAS_IMM ? MANA_CQE_SEND_IMM : MANA_CQE_SEND;
}

/* For the WQE at the head of the receive ring, filled by a message that ends with @pkt. */
void cqe_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt, u32 length)
{
	struct mana_cqe cqe = blank_cqe(m, qp, receive_type(pkt->traits));

	cqe.recv.length = cpu_to_le32(length);
	set_field(&cqe.recv.source, MANA_SEQ_MASK, qp_is_datagram(qp) ? pkt->src_qpn : pkt->psn);
	if (pkt->traits & (ROCE_HAS_IMM | ROCE_HAS_INV))
		cqe.recv.imm = cpu_to_le32(pkt->imm);
	cqe.recv.wqe_offset = cpu_to_le32(qp_wq(qp, MANA_RC_RQ)->head);
	m->rnic->count.cqe_receive++;
	post(m, qp, MANA_RC_RQ, &cqe);
}

/* For a UD or UC send. Only nine bits of @code fit. */
void cqe_send(struct model *m, struct qp *qp, u32 position, u32 code)
{
	struct mana_cqe cqe = blank_cqe(m, qp, MANA_CQE_UD);

	set_field(&cqe.head, MANA_CQE_UD_SEND_CODE, code);
	cqe.ud_send.offset = cpu_to_le32(FIELD_PREP(MANA_CQE_UD_WQE_OFFSET,
						    position / MANA_WQE_UNIT));
	m->rnic->count.cqe_send++;
	post(m, qp, MANA_RC_SQ, &cqe);
}

static u32 messages_acknowledged(const struct qp *qp)
{
	return qp->req.scan_ssn - 1 - qp->req.messages.length + qp->req.scan_failed;
}

void cqe_armed(struct model *m, struct qp *qp, u8 syndrome, u32 psn)
{
	struct mana_cqe cqe = blank_cqe(m, qp, MANA_CQE_ARMED);

	set_field(&cqe.ack.aeth, MANA_SEQ_MASK, messages_acknowledged(qp));
	set_field(&cqe.ack.aeth, MANA_CQE_SYNDROME, syndrome);
	if (qp->kernel && m->rnic->opt.arm_syndrome == ARM_SYNDROME_JUNK)
		cqe.ack.aeth = cpu_to_le32(model_random(m, UINT32_MAX));
	set_field(&cqe.ack.seq, MANA_SEQ_MASK, psn);
	m->rnic->count.cqe_armed++;
	post(m, qp, MANA_RC_READ_RQ, &cqe);
}

void cqe_mmq(struct model *m, struct qp *qp, u32 fsn)
{
	struct mana_cqe cqe = blank_cqe(m, qp, MANA_CQE_MM);

	set_field(&cqe.ack.seq, MANA_SEQ_MASK, fsn);
	m->rnic->count.cqe_mmq++;
	post(m, qp, MANA_RC_MMQ, &cqe);
}

void cqe_error(struct model *m, struct qp *qp, const struct error_cqe *error)
{
	struct mana_cqe cqe = blank_cqe(m, qp, MANA_CQE_ERROR);

	set_field(&cqe.head, MANA_CQE_ERROR_CODE, error->code);
	set_field(&cqe.ack.seq, MANA_SEQ_MASK, error->seq);
	/* Old libmana would report a good receive if this word were the oldest one's offset. */
	set_field(&cqe.ack.responder_psn, MANA_SEQ_MASK, qp->resp.psn);
	set_field(&cqe.ack.responder_psn, TOP_BYTE, qp_wq(qp, MANA_RC_RQ)->head >> 24 ^ 0x80);
	m->rnic->count.cqe_error++;
	post(m, qp, error->ring, &cqe);
}
