// SPDX-License-Identifier: GPL-2.0
/* Ethernet receive: steering, checksum reports and fences. Each CQE reports one frame. */
#include "eth/port.h"

enum rx_type { RX_FRAME = 1, RX_FENCE = 3, RX_TOO_LONG = 4 };

#define RX_VLAN		GENMASK(11, 0)
#define RX_TAGGED	BIT(12)
#define RX_HASH_TYPE	GENMASK(24, 16)
/* The bit above each of these means that the checksum is bad. */
#define RX_IP_GOOD	BIT(25)
#define RX_TCP_GOOD	BIT(27)
#define RX_UDP_GOOD	BIT(29)

/* Hash types of IPv4. Those of IPv6 are three bits higher. */
#define HASH_IP		BIT(0)
#define HASH_TCP	BIT(1)
#define HASH_UDP	BIT(2)

/* The key is at least four bytes longer than the input. */
u32 toeplitz(const u8 *key, const u8 *input, u32 len)
{
	u32 hash = 0;

	for (u32 i = 0; i < len; i++) {
		u64 window = (u64)get_be32(key + i) << 8 | key[i + 4];

		for (u32 bit = 0; bit < 8; bit++)
			if (input[i] & 0x80 >> bit)
				hash ^= window >> (8 - bit);
	}
	return hash;
}

/* Returns the hash type, or 0 if the frame is not hashed. */
static u32 hash_frame(const struct port *port, const u8 *frame, const struct frame_info *info,
		      u32 *hash)
{
	u32 shift = info->ip_version == 6 ? 3 : 0;
	u32 type = (info->protocol == IPPROTO_TCP ? HASH_TCP : HASH_UDP) << shift;
	u8 input[MANA_STEER_KEY_SIZE - 4];
	const u8 *addresses;
	u32 len;

	if (!port->rss_on || !port->table_entries || !info->ip_version)
		return 0;
	addresses = frame_addresses(frame, info, &len);
	memcpy(input, addresses, len);
	if (info->protocol && port->hash_types & type) {
		memcpy(input + len, frame + info->l4, 4);
		len += 4;
	} else {
		type = port->hash_types & HASH_IP << shift;
	}
	if (type)
		*hash = toeplitz(port->key, input, len);
	return type;
}

static u32 checksum_flags(const u8 *frame, const struct frame_info *info)
{
	u32 flags = 0;

	if (info->ip_version == 4)
		flags |= RX_IP_GOOD << !!frame_ip_checksum(frame, info);
	if (info->protocol == IPPROTO_TCP)
		flags |= RX_TCP_GOOD << !!frame_l4_checksum(frame, info);
	else if (info->protocol == IPPROTO_UDP && get_be16(frame + frame_l4_checksum_at(info)))
		flags |= RX_UDP_GOOD << !!frame_l4_checksum(frame, info);
	return flags;
}

/* Writes the frame without its tag, if it has one. */
static bool scatter(struct model *m, struct eth_queue *rq, const struct wqe *wqe, const u8 *frame,
		    size_t len, u32 tag_len)
{
	const u32 split = 2 * MAC_LEN;

	return !sgl_write(m, rq->pd, wqe->sge, wqe->sge_count, 0, frame, split) &&
	       !sgl_write(m, rq->pd, wqe->sge, wqe->sge_count, split, frame + split + tag_len,
			  len - split - tag_len);
}

static void fill_buffer(struct model *m, struct eth_queue *rq, const u8 *frame, size_t len,
			const struct frame_info *info, u8 *cqe)
{
	u32 tag_len = info->tagged ? VLAN_TAG : 0;
	enum wqe_result result = WQE_NONE;
	struct wqe wqe;

	if (!rq->wq.stopped)
		result = wq_fetch(m, &rq->wq, rq->wq.head, &wqe);
	if (result != WQE_OK) {
		rq->wq.stopped |= result != WQE_NONE;
		m->eth->rx_no_wqe++;
		return;
	}

	if (len - tag_len > sgl_length(wqe.sge, wqe.sge_count)) {
		m->eth->rx_too_long++;
		cqe[0] = CQE_ETHERNET | RX_TOO_LONG;
	} else if (scatter(m, rq, &wqe, frame, len, tag_len)) {
		traffic_count(&m->eth->rx, frame, len);
		cqe[0] = CQE_ETHERNET | RX_FRAME;
	} else {
		violation(m, "ethernet-buffer", "RQ %u: cannot write %#" PRIx64 " with key %#x",
			  rq->wq.id, wqe.sge[0].addr, wqe.sge[0].key);
		rq->wq.stopped = true;
		return;
	}
	put_le16(cqe + 8, len - tag_len);
	put_le32(cqe + 56, rq->wq.head);
	rq->wq.head += wqe.size;
	cq_post(m, rq->cq, rq->wq.id, false, cqe);
}

static void port_receive(struct model *m, u32 index, const u8 *frame, size_t len)
{
	const struct port *port = &m->eth->ports[index];
	u32 hash = 0, hash_type, flags;
	u8 cqe[CQE_PAYLOAD] = {};
	struct frame_info info;
	struct eth_queue *rq;
	u64 handle;

	if (!port->rx_on) {
		m->eth->rx_disabled++;
		return;
	}
	frame_parse(frame, len, false, &info);
	hash_type = hash_frame(port, frame, &info, &hash);
	handle = hash_type ? port->table[hash % port->table_entries] : port->default_rq;
	rq = object_find(m, OBJECT_WQ, handle);
	if (!rq) {
		violation(m, "steering", "port %u steers to %#" PRIx64 ", which is no RQ", index,
			  handle);
		return;
	}

	flags = FIELD_PREP(RX_HASH_TYPE, hash_type);
	if (info.tagged)
		flags |= RX_TAGGED | FIELD_PREP(RX_VLAN, get_be16(frame + ETH_HEADER));
	if (m->opt.rx_checksum)
		flags |= checksum_flags(frame, &info);
	put_le32(cqe + 4, flags);
	put_le32(cqe + 16, hash);
	fill_buffer(m, rq, frame, len, &info, cqe);
}

void ethernet_receive(struct model *m, const u8 *frame, size_t len, u32 from_port)
{
	u32 port;

	if (frame[0] & 1) {
		for (port = 0; port < m->opt.ports; port++)
			if (port != from_port)
				port_receive(m, port, frame, len);
		return;
	}
	port = ethernet_port_of(m, frame);
	if (port != NO_PORT)
		port_receive(m, port, frame, len);
	else if (m->opt.promiscuous)
		port_receive(m, 0, frame, len);
}

/* Frames are written as they arrive, so none can be on its way. */
void eth_fence(struct model *m, struct eth_queue *rq)
{
	u8 cqe[CQE_PAYLOAD] = { CQE_ETHERNET | RX_FENCE };

	cq_post(m, rq->cq, rq->wq.id, false, cqe);
}
