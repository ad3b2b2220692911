// SPDX-License-Identifier: GPL-2.0
/* The data path of the tests' driver, and the packets of a scripted peer. */
#include "tests/rnic_driver.h"

static u32 count_sges(const struct wr *wr)
{
	u32 count = 0;

	while (count < ARRAY_SIZE(wr->sge) && wr->sge[count].addr)
		count++;
	return count;
}

/* Returns the number of places used, which is never 0. */
static u32 put_sges(u8 *at, const struct sge *sge, u32 count)
{
	static const struct sge empty = { .addr = MANA_SGE_EMPTY_ADDR };

	if (!count) {
		sge = &empty;
		count = 1;
	}
	for (u32 i = 0; i < count; i++, at += sizeof(struct mana_sge)) {
		put_le64(at, sge[i].addr);
		put_le32(at + 8, sge[i].key);
		put_le32(at + 12, sge[i].length);
	}
	return count;
}

static void queue_receive(struct test_qp *qp, enum mana_rc_ring ring, const struct sge *sge,
			  u32 count)
{
	u8 wqe[MANA_RECV_WQE_MAX] = {};

	count = put_sges(wqe + 16, sge, count);
	put_le32(wqe + 4, count | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_RECV) |
		 (ring == MANA_RC_READ_RQ ? MANA_WQE_CHECK_SN : 0));
	put_le32(wqe + 8, qp->psn);
	put_le32(wqe + 12, qp->config.slot ? qp->ssn : 0);
	ring_put(qp->h, &qp->ring[ring], wqe, 16 + 16 * count);
}

void post_receives(struct test_qp *qp, const struct sge *sge, u32 count)
{
	queue_receive(qp, MANA_RC_RQ, sge, count);
	ring_receive_doorbell(qp->h, &qp->ring[MANA_RC_RQ], qp->config.type == QP_RC);
}

void post_receive(struct test_qp *qp, struct sge sge)
{
	post_receives(qp, &sge, 1);
}

static u32 op_word(const struct wr *wr, u32 seq, bool fence)
{
	return wr->opcode | (fence ? MANA_OOB_FENCE : 0) | (wr->signaled ? MANA_OOB_SIGNALED : 0) |
	       (wr->solicited ? MANA_OOB_SOLICITED : 0) | FIELD_PREP(MANA_OOB_SEQ, seq);
}

static u32 build_mmq(struct test_qp *qp, const struct wr *wr, u8 *wqe)
{
	bool in_sgl = wr->opcode == MANA_OP_REG_MR && qp->h->m->rnic->opt.fmr_in_oob;

	put_le32(wqe, MANA_WQE_GEN1);
	put_le32(wqe + 4, put_sges(wqe + 48, wr->sge, count_sges(wr)) |
		 FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG) | (in_sgl ? MANA_WQE_OOB_IN_SGL : 0) |
		 (wr->fence ? MANA_WQE_FENCE | MANA_WQE_FENCE_EXT : 0));
	put_le32(wqe + 8, op_word(wr, qp->fsn, false));
	put_le32(wqe + 12, qp->ssn);
	put_le32(wqe + 16, wr->key);
	put_le32(wqe + 36, qp->psn);
	qp->fsn = psn_add(qp->fsn, 1);
	qp->after_mmq = true;
	return MANA_MMQ_WQE_SIZE;
}

static u32 build_datagram(struct test_qp *qp, const struct wr *wr, u8 *wqe)
{
	u32 count = put_sges(wqe + 32, wr->sge, count_sges(wr));

	put_le32(wqe + 4, count | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_SHORT) |
		 MANA_WQE_OOB_IN_SGL | FIELD_PREP(MANA_WQE_MTU, qp->config.mtu));
	put_le32(wqe + 8, op_word(wr, qp->psn++, false));
	put_le32(wqe + 12, wr->dest_qpn);
	put_le32(wqe + 16, wr->key);
	put_le32(wqe + 20, wr->imm);
	return 32 + 16 * count;
}

static u32 extended_ctrl(struct test_qp *qp, const struct wr *wr)
{
	return (wr->opcode == MANA_OP_READ ? MANA_WQE_CHECK_RSN : MANA_WQE_CHECK_SN) |
	       (wr->fence || qp->after_mmq ? MANA_WQE_FENCE : 0) |
	       (wr->fence && qp->after_mmq ? MANA_WQE_FENCE_EXT : 0);
}

static u32 build_send(struct test_qp *qp, const struct wr *wr, u8 *wqe)
{
	bool extended = qp->config.slot, read = wr->opcode == MANA_OP_READ;
	u32 start = extended || wr->opcode == MANA_OP_WRITE_IMM ? 48 : 32;
	u32 count = count_sges(wr), length = sgl_length(wr->sge, count);
	u32 used = put_sges(wqe + start, wr->sge, read ? 0 : count);
	u32 size = qp->config.slot ?: round_up(start + 16 * used, MANA_WQE_UNIT);
	u32 places = (size - start) / 16;
	u32 ctrl = read || wr->opcode == MANA_OP_WRITE ? 0 : MANA_WQE_CHECK_SN;

	memset(wqe + start + 16 * used, 0xee, 16 * (places - used));
	put_le32(wqe, (places - used) | (extended ? MANA_WQE_GEN1 : 0));
	put_le32(wqe + 4, (extended ? extended_ctrl(qp, wr) : ctrl) | places |
		 FIELD_PREP(MANA_WQE_OOB_SIZE, start == 48 ? MANA_OOB_LONG : MANA_OOB_SHORT) |
		 FIELD_PREP(MANA_WQE_MTU, qp->config.mtu));
	put_le32(wqe + 8, op_word(wr, qp->psn, extended ? qp->after_mmq : wr->fence));
	put_le32(wqe + 12, qp->ssn);
	put_le32(wqe + 16, wr->opcode >= MANA_OP_WRITE ? wr->addr >> 32 : wr->imm);
	if (wr->opcode >= MANA_OP_WRITE) {
		put_le32(wqe + 20, wr->addr);
		put_le32(wqe + 24, wr->key);
		put_le32(wqe + 28, length);
	}
	if (wr->opcode == MANA_OP_WRITE_IMM)
		put_le32(wqe + 32, wr->imm);
	if (read && extended)
		put_le32(wqe + 32, qp->rsn++ & MANA_RSN_MASK);
	if (qp->after_mmq)
		put_le32(wqe + 36, qp->fsn);
	if (read)
		queue_receive(qp, MANA_RC_READ_RQ, wr->sge, count);

	qp->psn = psn_add(qp->psn, roce_packet_count(length, qp->config.mtu));
	qp->ssn = psn_add(qp->ssn, 1);
	qp->after_mmq = false;
	return size;
}

void queue_wr(struct test_qp *qp, struct wr wr)
{
	struct ring *ring = &qp->ring[wr.opcode >= MANA_OP_REG_MR ? MANA_RC_MMQ : MANA_RC_SQ];
	u8 wqe[MANA_SEND_WQE_MAX] = {};
	u32 size;

	if (wr.opcode >= MANA_OP_REG_MR)
		size = build_mmq(qp, &wr, wqe);
	else if (wr.opcode <= MANA_OP_UD_SEND_IMM)
		size = build_datagram(qp, &wr, wqe);
	else
		size = build_send(qp, &wr, wqe);
	put_le32(wqe + wr.damage_at, get_le32(wqe + wr.damage_at) ^ wr.damage);

	if (qp->config.type == QP_RC && !qp->config.slot) {
		struct mana_rollback_trailer *trailer = host_ptr(qp->h, ring->addr + ring->size);

		trailer->signature = cpu_to_le32(MANA_ROLLBACK_SIGNATURE);
		trailer->size = cpu_to_le32(sizeof(*trailer));
		trailer->left = cpu_to_le32(qp_wq(model_qp(qp), MANA_RC_SQ)->head / MANA_WQE_UNIT);
		trailer->right = cpu_to_le32(ring->position / MANA_WQE_UNIT);
	}
	ring_put(qp->h, ring, wqe, size);
}

static bool has_news(struct test_qp *qp, enum mana_rc_ring ring)
{
	return qp->ring[ring].position != qp_wq(model_qp(qp), ring)->tail;
}

void ring_doorbells(struct test_qp *qp)
{
	if (has_news(qp, MANA_RC_READ_RQ))
		ring_receive_doorbell(qp->h, &qp->ring[MANA_RC_READ_RQ], qp->config.user);
	if (has_news(qp, MANA_RC_MMQ))
		ring_send_doorbell(qp->h, &qp->ring[MANA_RC_MMQ]);
	if (has_news(qp, MANA_RC_SQ))
		ring_send_doorbell(qp->h, &qp->ring[MANA_RC_SQ]);
}

void post(struct test_qp *qp, struct wr wr)
{
	queue_wr(qp, wr);
	ring_doorbells(qp);
}

void arm_psn(struct test_qp *qp, u32 psn)
{
	const struct ring *ring = &qp->ring[MANA_RC_READ_RQ];

	host_doorbell(qp->h, ring->page, MANA_DB_PSN, (u64)psn << 32 | 1 << 24 | ring->id);
}

bool poll_cqe(struct test_qp *qp, struct ring *cq, struct mana_cqe *cqe)
{
	return ring_poll_cq(qp->h, cq, (u8 *)cqe);
}

struct mana_cqe expect_cqe(struct test_qp *qp, enum mana_rc_ring ring, u32 type)
{
	bool receive_side = ring == MANA_RC_RQ || ring == MANA_RC_RESP_SQ;
	struct mana_cqe cqe;

	assert_true(poll_cqe(qp, receive_side ? &qp->recv_cq : &qp->send_cq, &cqe));
	assert_int_equal(FIELD_GET(MANA_CQE_TYPE, le32_to_cpu(cqe.head)), type);
	assert_int_equal(le32_to_cpu(cqe.tail) & (MANA_CQE_QID | MANA_CQE_IS_SQ),
			 qp->ring[ring].id | (ring < MANA_RC_READ_RQ ? MANA_CQE_IS_SQ : 0));
	return cqe;
}

void expect_no_cqe(struct test_qp *qp)
{
	struct mana_cqe cqe;

	assert_false(poll_cqe(qp, &qp->send_cq, &cqe));
	assert_false(poll_cqe(qp, &qp->recv_cq, &cqe));
}

void expect_armed(struct test_qp *qp, u32 psn)
{
	struct mana_cqe cqe = expect_cqe(qp, MANA_RC_READ_RQ, MANA_CQE_ARMED);

	assert_false(le32_to_cpu(cqe.ack.aeth) & MANA_CQE_NOT_ACK);
	assert_int_equal(cqe_seq(&cqe), psn);
}

void expect_mmq(struct test_qp *qp, u32 fsn)
{
	struct mana_cqe cqe = expect_cqe(qp, MANA_RC_MMQ, MANA_CQE_MM);

	assert_int_equal(cqe_seq(&cqe), fsn);
}

u32 expect_receive(struct test_qp *qp, u32 type)
{
	return le32_to_cpu(expect_cqe(qp, MANA_RC_RQ, type).recv.length);
}

u32 expect_error(struct test_qp *qp, enum mana_rc_ring ring, u32 code)
{
	struct mana_cqe cqe = expect_cqe(qp, ring, MANA_CQE_ERROR);

	assert_int_equal(FIELD_GET(MANA_CQE_ERROR_CODE, le32_to_cpu(cqe.head)), code);
	assert_int_equal(model_qp(qp)->state, QP_ERR);
	return cqe_seq(&cqe);
}

bool take_packet(struct test_qp *qp, struct roce_packet *pkt)
{
	static u8 frame[FRAME_MAX];
	size_t len = host_take_frame(qp->h, frame);

	if (len)
		assert_int_equal(roce_parse(frame, len, pkt), ROCE_OK);
	return len;
}

struct roce_packet expect_packet(struct test_qp *qp, u8 opcode, u32 psn)
{
	struct roce_packet pkt = {};

	assert_true(take_packet(qp, &pkt));
	assert_int_equal(pkt.opcode, opcode);
	assert_int_equal(pkt.psn, psn);
	return pkt;
}

u32 drop_packets(struct test_qp *qp)
{
	struct roce_packet pkt;
	u32 count = 0;

	while (take_packet(qp, &pkt))
		count++;
	return count;
}

void expect_silence(struct test_qp *qp)
{
	assert_int_equal(drop_packets(qp), 0);
}

size_t peer_frame(struct test_qp *qp, struct roce_packet pkt, u8 *frame)
{
	pkt.path = qp->path;
	memcpy(pkt.path.src_mac, qp->path.dst_mac, MAC_LEN);
	memcpy(pkt.path.dst_mac, qp->path.src_mac, MAC_LEN);
	memcpy(pkt.path.src_ip, qp->path.dst_ip, 16);
	memcpy(pkt.path.dst_ip, qp->path.src_ip, 16);
	pkt.dst_qpn = qp->config.type == QP_GSI ? GSI_QPN : qp->number;
	return roce_build(frame, &pkt);
}

void peer_send(struct test_qp *qp, struct roce_packet pkt)
{
	u8 frame[ROCE_MAX_FRAME];

	host_receive(qp->h, frame, peer_frame(qp, pkt, frame));
}

void peer_reply(struct test_qp *qp, u8 syndrome, u32 psn)
{
	peer_send(qp, (struct roce_packet){ .opcode = ROCE_ACK, .psn = psn, .syndrome = syndrome });
}
