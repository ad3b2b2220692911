// SPDX-License-Identifier: GPL-2.0
/* Ethernet transmit: checksums, tag insertion and TCP segmentation. */
#include "eth/port.h"

/* The first word of the OOB, */
#define OOB_FORMAT	GENMASK(1, 0)
#define OOB_IP_CSUM	BIT(4)
#define OOB_TCP_CSUM	BIT(5)
#define OOB_UDP_CSUM	BIT(6)
#define OOB_NO_CQE	BIT(7)
#define OOB_CQ_ID	GENMASK(31, 8)
/* the second, */
#define OOB_L4_OFFSET	GENMASK(9, 0)
#define OOB_PORT	GENMASK(31, 24)
/* and the third, which only the long form has. */
#define OOB_ADD_TAG	BIT(3)
#define OOB_PRIORITY	GENMASK(18, 16)
#define OOB_DEI		BIT(19)
#define OOB_VLAN	GENMASK(31, 20)

#define TCP_FIN		0x01
#define TCP_PSH		0x08
#define TCP_CWR		0x80

#define FRAME_MIN	60
#define LSO_HEADERS_MAX	256
#define LSO_BYTES_MAX	(512 * 1024)
#define WQES_PER_RUN	64

enum tx_result {
	TX_SENT		= 32,
	TX_TOO_LONG	= 34,
	TX_BAD_OOB	= 35,
	TX_BAD_PORT	= 39,
	TX_BAD_WQE	= 42,	/* stops the queue */
};

struct send {
	struct eth_queue *sq;
	struct wqe wqe;
	u32 flags, offsets, tag;
	u8 frame[FRAME_MAX + VLAN_TAG];
};

static void fill_checksums(struct send *send, const struct frame_info *info)
{
	u8 *frame = send->frame;

	if (send->flags & OOB_IP_CSUM && info->ip_version == 4) {
		put_be16(frame + info->l3 + 10, 0);
		put_be16(frame + info->l3 + 10, frame_ip_checksum(frame, info));
	}
	if (send->flags & (OOB_TCP_CSUM | OOB_UDP_CSUM)) {
		u8 *field = frame + frame_l4_checksum_at(info);
		u16 sum;

		put_be16(field, 0);
		sum = frame_l4_checksum(frame, info);
		put_be16(field, !sum && info->protocol == IPPROTO_UDP ? 0xffff : sum);
	}
}

static bool oob_suits_frame(const struct send *send, const struct frame_info *info)
{
	if (send->flags & OOB_TCP_CSUM)
		return info->protocol == IPPROTO_TCP &&
		       FIELD_GET(OOB_L4_OFFSET, send->offsets) == info->l4;
	return !(send->flags & OOB_UDP_CSUM) || info->protocol == IPPROTO_UDP;
}

static void emit(struct model *m, struct send *send, const struct frame_info *info, size_t len)
{
	u8 *frame = send->frame;

	fill_checksums(send, info);
	if (send->tag & OOB_ADD_TAG) {
		u8 *tag = frame + 2 * MAC_LEN;

		memmove(tag + VLAN_TAG, tag, len - 2 * MAC_LEN);
		put_be16(tag, TYPE_VLAN);
		put_be16(tag + 2, FIELD_GET(OOB_PRIORITY, send->tag) << 13 |
				  FIELD_GET(OOB_DEI, send->tag) << 12 |
				  FIELD_GET(OOB_VLAN, send->tag));
		len += VLAN_TAG;
	}
	if (m->opt.pad_frames && len < FRAME_MIN) {
		memset(frame + len, 0, FRAME_MIN - len);
		len = FRAME_MIN;
	}
	traffic_count(&m->eth->tx, frame, len);
	net_send_ethernet(m, send->sq->port, frame, len);
}

static bool gather(struct model *m, const struct send *send, u64 offset, u8 *buf, size_t len)
{
	return !sgl_read(m, send->sq->pd, send->wqe.sge, send->wqe.sge_count, offset, buf, len);
}

static bool too_long(struct model *m, u64 len, const struct frame_info *info)
{
	return len > m->opt.max_mtu + info->l3;
}

static enum tx_result send_frame(struct model *m, struct send *send, u64 len)
{
	struct frame_info info;

	if (len > FRAME_MAX)
		return TX_TOO_LONG;
	if (!gather(m, send, 0, send->frame, len))
		return TX_BAD_WQE;
	if (len < ETH_HEADER)
		return TX_BAD_OOB;
	frame_parse(send->frame, len, false, &info);
	if (too_long(m, len, &info))
		return TX_TOO_LONG;
	if (!oob_suits_frame(send, &info))
		return TX_BAD_OOB;
	emit(m, send, &info, len);
	return TX_SENT;
}

/* Turns a copy of the burst's headers into those of the segment at byte @done of its payload. */
static void fix_segment(u8 *frame, const struct frame_info *info, u32 index, u32 done, bool last)
{
	u8 *ip = frame + info->l3, *tcp = frame + info->l4;

	if (info->ip_version == 4) {
		put_be16(ip + 2, info->end - info->l3);
		put_be16(ip + 4, get_be16(ip + 4) + index);
	} else {
		put_be16(ip + 4, info->end - info->l3 - IPV6_HEADER);
	}
	put_be32(tcp + 4, get_be32(tcp + 4) + done);
	if (index)
		tcp[13] &= ~TCP_CWR;
	if (!last)
		tcp[13] &= ~(TCP_FIN | TCP_PSH);
}

static enum tx_result send_burst(struct model *m, struct send *send, u64 len)
{
	u32 mss = FIELD_GET(MANA_WQE_MTU, send->wqe.word1);
	u32 header_len = send->wqe.sge[0].length;
	u64 payload = len - header_len;
	u8 headers[LSO_HEADERS_MAX];
	struct frame_info info;

	if (send->wqe.sge_count < 2 || header_len < ETH_HEADER || header_len > LSO_HEADERS_MAX ||
	    !gather(m, send, 0, headers, header_len))
		return TX_BAD_WQE;
	frame_parse(headers, header_len, true, &info);
	if (!mss || !(send->flags & OOB_TCP_CSUM) || !oob_suits_frame(send, &info) ||
	    info.payload != header_len)
		return TX_BAD_OOB;
	if (len > LSO_BYTES_MAX || too_long(m, header_len + MIN(mss, payload), &info))
		return TX_TOO_LONG;

	m->eth->lso_bursts++;
	for (u32 done = 0, index = 0; done < payload; done += mss, index++) {
		u32 step = MIN(mss, payload - done);

		memcpy(send->frame, headers, header_len);
		if (!gather(m, send, header_len + done, send->frame + header_len, step))
			return TX_BAD_WQE;
		info.end = header_len + step;
		fix_segment(send->frame, &info, index, done, done + step == payload);
		emit(m, send, &info, info.end);
	}
	return TX_SENT;
}

static enum tx_result execute(struct model *m, struct send *send)
{
	const struct wqe *wqe = &send->wqe;
	u64 len = sgl_length(wqe->sge, wqe->sge_count);
	u32 format;

	send->flags = get_le32(wqe->raw + 8);
	send->offsets = get_le32(wqe->raw + 12);
	format = FIELD_GET(OOB_FORMAT, send->flags);
	if (wqe->word1 & MANA_WQE_SGL_DIRECT)
		return TX_BAD_WQE;
	if (format > 1 || (format && wqe->oob_size < 24) ||
	    FIELD_GET(OOB_CQ_ID, send->flags) != send->sq->cq->ring.id)
		return TX_BAD_OOB;
	if (FIELD_GET(OOB_PORT, send->offsets) != send->sq->port)
		return TX_BAD_PORT;
	send->tag = format ? get_le32(wqe->raw + 16) : 0;
	return wqe->word1 & MANA_WQE_OOB_IN_SGL ? send_burst(m, send, len) :
						  send_frame(m, send, len);
}

static void send_one(struct model *m, struct eth_queue *sq)
{
	enum tx_result result = TX_BAD_WQE;
	struct ethernet *eth = m->eth;
	u8 cqe[CQE_PAYLOAD] = {};
	struct send send;

	send.sq = sq;
	send.flags = 0;
	put_le32(cqe + 8, sq->wq.head);
	if (wq_fetch(m, &sq->wq, sq->wq.head, &send.wqe) == WQE_OK) {
		result = execute(m, &send);
		sq->wq.head += send.wqe.size;
	}
	eth->tx_too_long += result == TX_TOO_LONG;
	eth->tx_bad_oob += result == TX_BAD_OOB;
	eth->tx_bad_port += result == TX_BAD_PORT;
	eth->tx_bad_wqe += result == TX_BAD_WQE;
	sq->wq.stopped = result == TX_BAD_WQE;

	cqe[0] = CQE_ETHERNET | result;
	if (!(send.flags & OOB_NO_CQE))
		cq_post(m, sq->cq, sq->wq.id, true, cqe);
}

static void schedule(struct model *m, struct eth_queue *sq)
{
	if (sq->listed || sq->wq.stopped || sq->wq.head == sq->wq.tail)
		return;
	sq->listed = true;
	g_queue_push_tail(&m->eth->sending, sq);
}

static void send_doorbell(struct model *m, struct wq *wq, u8 count)
{
	schedule(m, container_of(wq, struct eth_queue, wq));
}

const struct wq_ops eth_send_ops = { .doorbell = send_doorbell };

bool ethernet_run(struct model *m)
{
	for (u32 budget = WQES_PER_RUN; m->eth->sending.length && net_can_send(m); budget--) {
		struct eth_queue *sq;

		if (!budget)
			return true;
		sq = g_queue_pop_head(&m->eth->sending);
		sq->listed = false;
		send_one(m, sq);
		schedule(m, sq);
	}
	return false;
}
