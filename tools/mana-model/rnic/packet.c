// SPDX-License-Identifier: GPL-2.0
/* RoCE v2 frames: building, parsing and the invariant CRC. */
#include "rnic/packet.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <zlib.h>

#define IPV4_BYTES	20
#define IPV6_BYTES	40
#define UDP_BYTES	8
#define BTH_BYTES	12
#define ICRC_BYTES	4
#define IPV4_DF		0x4000
#define DEFAULT_PKEY	0xffff

#define ONLY		(ROCE_STARTS | ROCE_ENDS)
#define HEADER_TRAITS	(ROCE_HAS_RETH | ROCE_HAS_AETH | ROCE_HAS_DETH)

static const u16 rc_traits[32] = {
	[ROCE_SEND_FIRST]	= ROCE_IS_SEND | ROCE_STARTS,
	[ROCE_SEND_MIDDLE]	= ROCE_IS_SEND,
	[ROCE_SEND_LAST]	= ROCE_IS_SEND | ROCE_ENDS,
	[ROCE_SEND_LAST_IMM]	= ROCE_IS_SEND | ROCE_ENDS | ROCE_HAS_IMM,
	[ROCE_SEND_ONLY]	= ROCE_IS_SEND | ONLY,
	[ROCE_SEND_ONLY_IMM]	= ROCE_IS_SEND | ONLY | ROCE_HAS_IMM,
	[ROCE_WRITE_FIRST]	= ROCE_IS_WRITE | ROCE_STARTS | ROCE_HAS_RETH,
	[ROCE_WRITE_MIDDLE]	= ROCE_IS_WRITE,
	[ROCE_WRITE_LAST]	= ROCE_IS_WRITE | ROCE_ENDS,
	[ROCE_WRITE_LAST_IMM]	= ROCE_IS_WRITE | ROCE_ENDS | ROCE_HAS_IMM,
	[ROCE_WRITE_ONLY]	= ROCE_IS_WRITE | ONLY | ROCE_HAS_RETH,
	[ROCE_WRITE_ONLY_IMM]	= ROCE_IS_WRITE | ONLY | ROCE_HAS_RETH | ROCE_HAS_IMM,
	[ROCE_READ_REQUEST]	= ROCE_IS_READ | ONLY | ROCE_HAS_RETH,
	[ROCE_READ_FIRST]	= ROCE_IS_READ_DATA | ROCE_STARTS | ROCE_HAS_AETH,
	[ROCE_READ_MIDDLE]	= ROCE_IS_READ_DATA,
	[ROCE_READ_LAST]	= ROCE_IS_READ_DATA | ROCE_ENDS | ROCE_HAS_AETH,
	[ROCE_READ_ONLY]	= ROCE_IS_READ_DATA | ONLY | ROCE_HAS_AETH,
	[ROCE_ACK]		= ROCE_IS_ACK | ROCE_HAS_AETH,
	[ROCE_SEND_LAST_INV]	= ROCE_IS_SEND | ROCE_ENDS | ROCE_HAS_INV,
	[ROCE_SEND_ONLY_INV]	= ROCE_IS_SEND | ONLY | ROCE_HAS_INV,
};

/* Zero for an operation that the adapter does not implement. */
unsigned int roce_traits(u8 opcode)
{
	unsigned int op = opcode & ~ROCE_TRANSPORT_MASK;

	switch (opcode & ROCE_TRANSPORT_MASK) {
	case ROCE_RC:
		return rc_traits[op];
	case ROCE_UC:
		return op <= ROCE_WRITE_ONLY_IMM ? rc_traits[op] : 0;
	case ROCE_UD:
		if (op == ROCE_SEND_ONLY || op == ROCE_SEND_ONLY_IMM)
			return rc_traits[op] | ROCE_HAS_DETH;
		return 0;
	default:
		return 0;
	}
}

/* The RETH, AETH and DETH follow from the other traits and are left out of @traits. */
u8 roce_opcode(enum roce_transport transport, unsigned int traits)
{
	unsigned int op = 0;

	while ((rc_traits[op] & ~HEADER_TRAITS) != traits) {
		op++;
		assert(op <= ROCE_SEND_ONLY_INV);
	}
	return transport | op;
}

u64 roce_rnr_delay_ns(unsigned int code)
{
	code &= 31;
	if (code == 0)
		return 655360000;
	if (code == 1)
		return 10000;
	return (code & 1 ? 15000ULL : 10000ULL) << (code / 2);
}

void roce_map_ipv4(u8 mapped[16], const u8 ipv4[4])
{
	memset(mapped, 0, 10);
	memset(mapped + 10, 0xff, 2);
	memcpy(mapped + 12, ipv4, 4);
}

static u8 *put_be(u8 *p, u64 value, unsigned int bytes)
{
	while (bytes--)
		*p++ = value >> (8 * bytes);
	return p;
}

static u64 get_be(const u8 *p, unsigned int bytes)
{
	u64 value = 0;

	while (bytes--)
		value = value << 8 | *p++;
	return value;
}

static u16 ipv4_checksum(const u8 *ip)
{
	u32 sum = 0;

	for (int i = 0; i < IPV4_BYTES; i += 2)
		sum += get_be(ip + i, 2);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

/* @size runs from the IP header to the last pad byte. */
static void compute_icrc(u8 icrc[ICRC_BYTES], const u8 *ip, size_t size, bool ipv6)
{
	size_t ip_bytes = ipv6 ? IPV6_BYTES : IPV4_BYTES;
	size_t head_bytes = ip_bytes + UDP_BYTES + BTH_BYTES;
	u8 masked[8 + IPV6_BYTES + UDP_BYTES + BTH_BYTES];
	u8 *head = masked + 8;
	u32 crc;

	/* Whatever a router may rewrite counts as all ones. */
	memset(masked, 0xff, 8);
	memcpy(head, ip, head_bytes);
	if (ipv6) {
		head[0] |= 0x0f;
		memset(head + 1, 0xff, 3);
		head[7] = 0xff;
	} else {
		head[1] = 0xff;
		head[8] = 0xff;
		memset(head + 10, 0xff, 2);
	}
	memset(head + ip_bytes + 6, 0xff, 2);
	head[ip_bytes + UDP_BYTES + 4] = 0xff;

	crc = crc32(0, masked, 8 + head_bytes);
	crc = crc32(crc, ip + head_bytes, size - head_bytes);
	for (int i = 0; i < ICRC_BYTES; i++)
		icrc[i] = crc >> (8 * i);
}

static size_t extension_bytes(unsigned int traits)
{
	return (traits & ROCE_HAS_RETH ? 16 : 0) + (traits & ROCE_HAS_AETH ? 4 : 0) +
	       (traits & ROCE_HAS_DETH ? 8 : 0) + (traits & (ROCE_HAS_IMM | ROCE_HAS_INV) ? 4 : 0);
}

static u8 *put_ip(u8 *ip, const struct roce_path *path, size_t udp_len)
{
	/* A packet with no hops left would be dropped by the first router. */
	u8 hops = path->hop_limit ?: 64;
	u8 *p = ip;

	if (path->ipv6) {
		p = put_be(p, 6U << 28 | path->traffic_class << 20 | (path->flow_label & 0xfffff),
			   4);
		p = put_be(p, udp_len, 2);
		*p++ = IPPROTO_UDP;
		*p++ = hops;
		memcpy(p, path->src_ip, 16);
		memcpy(p + 16, path->dst_ip, 16);
		return ip + IPV6_BYTES;
	}
	*p++ = 0x45;
	*p++ = path->traffic_class;
	p = put_be(p, IPV4_BYTES + udp_len, 2);
	p = put_be(p, 1, 2);
	p = put_be(p, IPV4_DF, 2);
	*p++ = hops;
	*p++ = IPPROTO_UDP;
	p = put_be(p, 0, 2);
	memcpy(p, path->src_ip + 12, 4);
	memcpy(p + 4, path->dst_ip + 12, 4);
	put_be(ip + 10, ipv4_checksum(ip), 2);
	return ip + IPV4_BYTES;
}

size_t roce_build(u8 frame[ROCE_MAX_FRAME], const struct roce_packet *pkt)
{
	unsigned int traits = roce_traits(pkt->opcode), pad = -pkt->len & 3;
	size_t udp_len = UDP_BYTES + BTH_BYTES + extension_bytes(traits) + pkt->len + pad +
			 ICRC_BYTES;
	const struct roce_path *path = &pkt->path;
	u8 *ip = frame + ETH_HLEN, *p;

	assert(pkt->len <= ROCE_MAX_MTU);
	memcpy(frame, path->dst_mac, ETH_ALEN);
	memcpy(frame + ETH_ALEN, path->src_mac, ETH_ALEN);
	put_be(frame + 2 * ETH_ALEN, path->ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP, 2);

	p = put_ip(ip, path, udp_len);
	p = put_be(p, path->src_port, 2);
	p = put_be(p, ROCE_UDP_PORT, 2);
	p = put_be(p, udp_len, 2);
	p = put_be(p, 0, 2);

	*p++ = pkt->opcode;
	*p++ = pkt->solicited << 7 | pad << 4;
	p = put_be(p, DEFAULT_PKEY, 2);
	p = put_be(p, pkt->dst_qpn & 0xffffff, 4);
	*p++ = pkt->ack_request << 7;
	p = put_be(p, pkt->psn, 3);

	if (traits & ROCE_HAS_RETH) {
		p = put_be(p, pkt->addr, 8);
		p = put_be(p, pkt->rkey, 4);
		p = put_be(p, pkt->dma_len, 4);
	}
	if (traits & ROCE_HAS_AETH) {
		*p++ = pkt->syndrome;
		p = put_be(p, pkt->msn, 3);
	}
	if (traits & ROCE_HAS_DETH) {
		p = put_be(p, pkt->qkey, 4);
		p = put_be(p, pkt->src_qpn & 0xffffff, 4);
	}
	if (traits & (ROCE_HAS_IMM | ROCE_HAS_INV))
		p = put_be(p, pkt->imm, 4);
	if (pkt->len)
		memcpy(p, pkt->payload, pkt->len);
	p = put_be(p + pkt->len, 0, pad);

	compute_icrc(p, ip, p - ip, path->ipv6);
	return p + ICRC_BYTES - frame;
}

/* Returns the header's size, or 0 unless it is a plain one that carries UDP. */
static size_t parse_ip(const u8 *frame, size_t size, struct roce_path *path, size_t *udp_len)
{
	u16 ethertype = get_be(frame + 2 * ETH_ALEN, 2);
	const u8 *ip = frame + ETH_HLEN;

	if (ethertype == ETHERTYPE_IPV6) {
		if (size < ETH_HLEN + IPV6_BYTES + UDP_BYTES || ip[0] >> 4 != 6 ||
		    ip[6] != IPPROTO_UDP)
			return 0;
		path->ipv6 = true;
		path->traffic_class = get_be(ip, 2) >> 4;
		path->flow_label = get_be(ip, 4) & 0xfffff;
		path->hop_limit = ip[7];
		memcpy(path->src_ip, ip + 8, 16);
		memcpy(path->dst_ip, ip + 24, 16);
		*udp_len = get_be(ip + 4, 2);
		return IPV6_BYTES;
	}
	if (ethertype != ETHERTYPE_IP || ip[0] != 0x45 || ip[9] != IPPROTO_UDP ||
	    get_be(ip + 6, 2) & ~IPV4_DF || get_be(ip + 2, 2) < IPV4_BYTES)
		return 0;
	path->traffic_class = ip[1];
	path->hop_limit = ip[8];
	roce_map_ipv4(path->src_ip, ip + 12);
	roce_map_ipv4(path->dst_ip, ip + 16);
	*udp_len = get_be(ip + 2, 2) - IPV4_BYTES;
	return IPV4_BYTES;
}

static enum roce_verdict parse_transport(const u8 *bth, size_t size, struct roce_packet *pkt)
{
	const u8 *p = bth + BTH_BYTES;
	size_t overhead;

	pkt->opcode = bth[0];
	pkt->traits = roce_traits(pkt->opcode);
	pkt->solicited = bth[1] >> 7;
	pkt->dst_qpn = get_be(bth + 5, 3);
	pkt->ack_request = bth[8] >> 7;
	pkt->psn = get_be(bth + 9, 3);

	overhead = BTH_BYTES + extension_bytes(pkt->traits) + (bth[1] >> 4 & 3);
	if (bth[1] & 0x0f || (get_be(bth + 2, 2) | 0x8000) != DEFAULT_PKEY || size < overhead ||
	    size % 4)
		return ROCE_MALFORMED;

	if (pkt->traits & ROCE_HAS_RETH) {
		pkt->addr = get_be(p, 8);
		pkt->rkey = get_be(p + 8, 4);
		pkt->dma_len = get_be(p + 12, 4);
		p += 16;
	}
	if (pkt->traits & ROCE_HAS_AETH) {
		pkt->syndrome = p[0];
		pkt->msn = get_be(p + 1, 3);
		p += 4;
	}
	if (pkt->traits & ROCE_HAS_DETH) {
		pkt->qkey = get_be(p, 4);
		pkt->src_qpn = get_be(p + 5, 3);
		p += 8;
	}
	if (pkt->traits & (ROCE_HAS_IMM | ROCE_HAS_INV)) {
		pkt->imm = get_be(p, 4);
		p += 4;
	}
	pkt->payload = p;
	pkt->len = size - overhead;
	return ROCE_OK;
}

/* Unless the verdict is ROCE_OTHER_TRAFFIC, the addresses in @pkt are valid. */
enum roce_verdict roce_parse(const u8 *frame, size_t size, struct roce_packet *pkt)
{
	const u8 *ip, *udp;
	u8 icrc[ICRC_BYTES];
	size_t ip_bytes, udp_len;

	memset(pkt, 0, sizeof(*pkt));
	if (size < ETH_HLEN + IPV4_BYTES + UDP_BYTES)
		return ROCE_OTHER_TRAFFIC;
	ip_bytes = parse_ip(frame, size, &pkt->path, &udp_len);
	ip = frame + ETH_HLEN;
	udp = ip + ip_bytes;
	if (!ip_bytes || get_be(udp + 2, 2) != ROCE_UDP_PORT)
		return ROCE_OTHER_TRAFFIC;

	memcpy(pkt->path.dst_mac, frame, ETH_ALEN);
	memcpy(pkt->path.src_mac, frame + ETH_ALEN, ETH_ALEN);
	pkt->path.src_port = get_be(udp, 2);
	pkt->ip_header = ip;

	/* The frame may be longer than the datagram: Ethernet pads short ones. */
	if (udp_len > size - ETH_HLEN - ip_bytes || udp_len != get_be(udp + 4, 2) ||
	    udp_len < UDP_BYTES + BTH_BYTES + ICRC_BYTES ||
	    (!pkt->path.ipv6 && ipv4_checksum(ip)))
		return ROCE_MALFORMED;

	compute_icrc(icrc, ip, ip_bytes + udp_len - ICRC_BYTES, pkt->path.ipv6);
	if (memcmp(icrc, udp + udp_len - ICRC_BYTES, ICRC_BYTES))
		return ROCE_BAD_ICRC;
	return parse_transport(udp + UDP_BYTES, udp_len - UDP_BYTES - ICRC_BYTES, pkt);
}
