// SPDX-License-Identifier: GPL-2.0
/* What an RC responder sends, in PSN order: READ data, ACKs and NAKs. */
#include "rnic/qp.h"

u32 remote_error(enum key_fault fault)
{
	static const u16 codes[] = {
		[KEY_BAD]	= MANA_ERR_RX_RKEY,
		[KEY_NO_RIGHT]	= MANA_ERR_RX_RKEY_RIGHTS,
		[KEY_RANGE]	= MANA_ERR_RX_RKEY_RANGE,
		[KEY_DMA]	= MANA_ERR_RX_PCIE,
	};

	return codes[fault];
}

static struct inbound_read *unfinished_read(const struct qp *qp)
{
	GList *link;

	for (link = qp->resp.reads.head; link; link = link->next) {
		struct inbound_read *read = link->data;

		if (read->next < read->packets)
			return read;
	}
	return NULL;
}

static void send_reply_if_due(struct model *m, struct qp *qp)
{
	struct responder *resp = &qp->resp;
	const struct inbound_read *read;
	struct roce_packet pkt = {
		.path = qp->attr.path,
		.opcode = ROCE_ACK,
		.dst_qpn = qp->attr.dest_qpn,
		.psn = resp->reply_psn,
		.syndrome = resp->reply_syndrome,
		.msn = resp->msn,
	};

	if (!resp->reply_due || resp->held_until || qp->ring[MANA_RC_RESP_SQ].stalled)
		return;
	/* Measured back from the expected PSN, since READs can span more than 23 bits. */
	read = unfinished_read(qp);
	if (read && ((resp->psn - read->psn - read->next) & ROCE_PSN_MASK) >=
		    ((resp->psn - resp->reply_psn) & ROCE_PSN_MASK))
		return;

	resp->reply_due = false;
	rnic_transmit(m, &pkt);
	if (resp->fault)
		qp_fail(m, qp, MANA_RC_RQ, resp->fault);
}

/* Replies are cumulative, so this one replaces any that is waiting. */
void reply_acknowledge(struct model *m, struct qp *qp, u8 syndrome, u32 psn)
{
	qp->resp.reply_due = true;
	qp->resp.reply_syndrome = syndrome;
	qp->resp.reply_psn = psn;
	qp->resp.held_until = 0;
	send_reply_if_due(m, qp);
}

/* An ACK that is held back also covers the SENDs that arrive meanwhile. */
void reply_acknowledge_send(struct model *m, struct qp *qp, u32 psn)
{
	struct responder *resp = &qp->resp;
	u64 late = m->rnic->opt.ack_late_us * NSEC_PER_USEC;

	if (!late) {
		reply_acknowledge(m, qp, ROCE_SYN_ACK, psn);
		return;
	}
	resp->reply_due = true;
	resp->reply_syndrome = ROCE_SYN_ACK;
	resp->reply_psn = psn;
	if (!resp->held_until)
		resp->held_until = m->now + late;
}

/* A late ACK is not a lost one, so this also comes before the QP stops. */
void reply_release(struct model *m, struct qp *qp)
{
	if (!qp->resp.held_until)
		return;
	qp->resp.held_until = 0;
	send_reply_if_due(m, qp);
}

static u8 syndrome_for(u32 code)
{
	switch (code) {
	case MANA_ERR_RX_INVALID_REQUEST:
	case MANA_ERR_RX_PACKET_LENGTH:
	case MANA_ERR_RX_TOO_LONG:
		return ROCE_SYN_INVALID;
	case MANA_ERR_RX_RKEY:
	case MANA_ERR_RX_RKEY_RIGHTS:
	case MANA_ERR_RX_RKEY_RANGE:
		return ROCE_SYN_ACCESS;
	default:
		return ROCE_SYN_OPERATION;
	}
}

/* Earlier READs are still answered. Then the NAK goes and the QP stops. */
void reply_refuse(struct model *m, struct qp *qp, u32 code, u32 psn)
{
	qp->resp.fault = code;
	reply_acknowledge(m, qp, syndrome_for(code), psn);
}

/* A requester that keeps to the depth has seen the end of the oldest READ. */
static bool make_room(struct qp *qp)
{
	GQueue *reads = &qp->resp.reads;

	while (reads->length >= qp->attr.max_inbound_reads) {
		const struct inbound_read *oldest = g_queue_peek_head(reads);

		if (!oldest || !oldest->served)
			return false;
		g_free(g_queue_pop_head(reads));
	}
	return true;
}

u32 reply_accept_read(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	struct inbound_read read = {
		.addr = pkt->addr,
		.rkey = pkt->rkey,
		.length = pkt->dma_len,
		.psn = pkt->psn,
		.msn = psn_add(qp->resp.msn, 1),
		.packets = roce_packet_count(pkt->dma_len, qp->attr.mtu),
	};
	u32 error;

	if (read.length > MANA_MAX_MSG_SIZE || !make_room(qp)) {
		m->rnic->count.nak_inv_read++;
		return MANA_ERR_RX_INVALID_REQUEST;
	}
	error = remote_error(key_check(m, qp->pd, read.rkey, read.addr, read.length,
				       ACCESS_REMOTE_READ));
	if (error)
		return error;
	m->rnic->count.rx_read_requests++;
	reply_release(m, qp);
	g_queue_push_tail(&qp->resp.reads, g_memdup2(&read, sizeof(read)));
	return 0;
}

void reply_repeat_read(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	GList *link;

	for (link = qp->resp.reads.tail; link; link = link->prev) {
		struct inbound_read *read = link->data;
		u32 index = (pkt->psn - read->psn) & ROCE_PSN_MASK;

		if (index >= read->packets)
			continue;
		if (pkt->rkey != read->rkey || pkt->addr != read->addr + index * qp->attr.mtu ||
		    pkt->dma_len != read->length - index * qp->attr.mtu)
			break;
		read->next = MIN(read->next, index);
		return;
	}
	m->rnic->count.rx_dropped++;
}

static void abandon_read(struct model *m, struct qp *qp, struct inbound_read *read, u32 error)
{
	u32 psn = psn_add(read->psn, read->next);

	/* A stale duplicate may well name a key that has been invalidated since. */
	if (read->served) {
		read->next = read->packets;
		return;
	}
	g_queue_clear_full(&qp->resp.reads, g_free);
	reply_refuse(m, qp, error, psn);
}

static void send_read_data(struct model *m, struct qp *qp, struct inbound_read *read)
{
	u32 offset = read->next * qp->attr.mtu, error;
	bool last = read->next + 1 == read->packets;
	u8 payload[ROCE_MAX_MTU];
	struct roce_packet pkt = {
		.path = qp->attr.path,
		/* Soft-RoCE takes a first packet only at the READ's own first PSN. */
		.opcode = roce_opcode(ROCE_RC, ROCE_IS_READ_DATA | (read->next ? 0 : ROCE_STARTS) |
					       (last ? ROCE_ENDS : 0)),
		.dst_qpn = qp->attr.dest_qpn,
		.psn = psn_add(read->psn, read->next),
		.syndrome = ROCE_SYN_ACK,
		.msn = read->msn,
		.payload = payload,
		.len = MIN(qp->attr.mtu, read->length - offset),
	};

	error = remote_error(key_read(m, qp->pd, read->rkey, read->addr + offset, payload, pkt.len,
				      ACCESS_REMOTE_READ));
	if (error) {
		abandon_read(m, qp, read, error);
		return;
	}
	rnic_transmit(m, &pkt);
	read->next++;
	read->served |= last;
}

static u64 send_replies(struct model *m, struct qp *qp)
{
	if (qp->ring[MANA_RC_RESP_SQ].stalled)
		return TIME_NEVER;
	for (int done = 0; done < ENGINE_BURST; done++) {
		struct inbound_read *read;

		if (qp->state == QP_ERR)
			return TIME_NEVER;
		send_reply_if_due(m, qp);
		read = unfinished_read(qp);
		if (!read || qp->state == QP_ERR || !net_can_send(m))
			return TIME_NEVER;
		send_read_data(m, qp, read);
	}
	return m->now;
}

u64 reply_run(struct model *m, struct qp *qp)
{
	u64 next;

	if (qp->resp.held_until <= m->now)
		reply_release(m, qp);
	next = send_replies(m, qp);
	return MIN(next, qp->resp.held_until ?: TIME_NEVER);
}
