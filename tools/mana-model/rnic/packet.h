/* SPDX-License-Identifier: GPL-2.0 */
/* RoCE v2 frames: building, parsing and the invariant CRC. */
#ifndef MODEL_RNIC_PACKET_H
#define MODEL_RNIC_PACKET_H

#include "core/net.h"

#define ROCE_MAX_MTU		4096
/* Ethernet, IPv6, UDP, BTH, RETH, immediate, payload, ICRC */
#define ROCE_MAX_FRAME		(14 + 40 + 8 + 12 + 16 + 4 + ROCE_MAX_MTU + 4)
#define ROCE_GRH_BYTES		40
#define ROCE_PSN_MASK		0xffffffU

/* The top three bits of an opcode. */
enum roce_transport {
	ROCE_RC			= 0x00,
	ROCE_UC			= 0x20,
	ROCE_UD			= 0x60,
	ROCE_TRANSPORT_MASK	= 0xe0,
};

enum roce_opcode {
	ROCE_SEND_FIRST		= 0x00,
	ROCE_SEND_MIDDLE	= 0x01,
	ROCE_SEND_LAST		= 0x02,
	ROCE_SEND_LAST_IMM	= 0x03,
	ROCE_SEND_ONLY		= 0x04,
	ROCE_SEND_ONLY_IMM	= 0x05,
	ROCE_WRITE_FIRST	= 0x06,
	ROCE_WRITE_MIDDLE	= 0x07,
	ROCE_WRITE_LAST		= 0x08,
	ROCE_WRITE_LAST_IMM	= 0x09,
	ROCE_WRITE_ONLY		= 0x0a,
	ROCE_WRITE_ONLY_IMM	= 0x0b,
	ROCE_READ_REQUEST	= 0x0c,
	ROCE_READ_FIRST		= 0x0d,
	ROCE_READ_MIDDLE	= 0x0e,
	ROCE_READ_LAST		= 0x0f,
	ROCE_READ_ONLY		= 0x10,
	ROCE_ACK		= 0x11,
	ROCE_ATOMIC_ACK		= 0x12,
	ROCE_SEND_LAST_INV	= 0x16,
	ROCE_SEND_ONLY_INV	= 0x17,
	ROCE_CNP		= 0x81,
};

/* What an opcode means and which headers follow the BTH. */
enum roce_trait {
	ROCE_IS_SEND		= 1 << 0,
	ROCE_IS_WRITE		= 1 << 1,
	ROCE_IS_READ		= 1 << 2,
	ROCE_IS_READ_DATA	= 1 << 3,
	ROCE_IS_ACK		= 1 << 4,
	ROCE_STARTS		= 1 << 5,
	ROCE_ENDS		= 1 << 6,
	ROCE_HAS_IMM		= 1 << 7,
	ROCE_HAS_INV		= 1 << 8,
	ROCE_HAS_RETH		= 1 << 9,
	ROCE_HAS_AETH		= 1 << 10,
	ROCE_HAS_DETH		= 1 << 11,
};

enum roce_syndrome {
	ROCE_SYN_KIND		= 0xe0,
	ROCE_SYN_KIND_ACK	= 0x00,
	ROCE_SYN_KIND_RNR	= 0x20,
	ROCE_SYN_KIND_NAK	= 0x60,
	ROCE_SYN_ACK		= 0x1f,	/* with unlimited credit */
	ROCE_SYN_SEQUENCE	= 0x60,
	ROCE_SYN_INVALID	= 0x61,
	ROCE_SYN_ACCESS		= 0x62,
	ROCE_SYN_OPERATION	= 0x63,
};

/* Addresses are in network order, IPv4 ones mapped into IPv6. */
struct roce_path {
	u8 src_mac[6];
	u8 dst_mac[6];
	u8 src_ip[16];
	u8 dst_ip[16];
	bool ipv6;
	u8 hop_limit;
	u8 traffic_class;
	u16 src_port;
	u32 flow_label;
};

struct roce_packet {
	struct roce_path path;
	u8 opcode;
	bool solicited;
	bool ack_request;
	u32 dst_qpn;
	u32 psn;
	u64 addr;		/* RETH */
	u32 rkey;
	u32 dma_len;
	u8 syndrome;	/* AETH */
	u32 msn;
	u32 qkey;		/* DETH */
	u32 src_qpn;
	u32 imm;		/* or the key to invalidate */
	const u8 *payload;
	u32 len;
	/* Set by roce_parse() only. */
	unsigned int traits;
	const u8 *ip_header;
};

enum roce_verdict {
	ROCE_OK,
	ROCE_OTHER_TRAFFIC,
	ROCE_MALFORMED,
	ROCE_BAD_ICRC,
};

static inline u32 psn_add(u32 psn, u32 n)
{
	return (psn + n) & ROCE_PSN_MASK;
}

/* How far @a is ahead of @b, negative if it is behind. */
static inline s32 psn_diff(u32 a, u32 b)
{
	return (s32)((a - b) << 8) >> 8;
}

/* The 64-bit count nearest to @near whose low 24 bits are @psn. */
static inline u64 psn_extend(u32 psn, u64 near)
{
	return near + psn_diff(psn, near);
}

static inline u32 roce_packet_count(u32 len, u32 mtu)
{
	return len ? (len - 1) / mtu + 1 : 1;
}

static inline bool roce_is_mapped_ipv4(const u8 ip[16])
{
	return !get_be64(ip) && get_be32(ip + 8) == 0xffff;
}

unsigned int roce_traits(u8 opcode);
u8 roce_opcode(enum roce_transport transport, unsigned int traits);
u64 roce_rnr_delay_ns(unsigned int code);
void roce_map_ipv4(u8 mapped[16], const u8 ipv4[4]);

size_t roce_build(u8 frame[ROCE_MAX_FRAME], const struct roce_packet *pkt);
enum roce_verdict roce_parse(const u8 *frame, size_t size, struct roce_packet *pkt);

#endif
