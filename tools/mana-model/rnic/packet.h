/* SPDX-License-Identifier: GPL-2.0 */
/* RoCE v2 frames: building, parsing and the invariant CRC. */
#ifndef MODEL_RNIC_PACKET_H
#define MODEL_RNIC_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROCE_UDP_PORT		4791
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
	uint8_t src_mac[6];
	uint8_t dst_mac[6];
	uint8_t src_ip[16];
	uint8_t dst_ip[16];
	bool ipv6;
	uint8_t hop_limit;
	uint8_t traffic_class;
	uint16_t src_port;
	uint32_t flow_label;
};

struct roce_packet {
	struct roce_path path;
	uint8_t opcode;
	bool solicited;
	bool ack_request;
	uint32_t dst_qpn;
	uint32_t psn;
	uint64_t addr;		/* RETH */
	uint32_t rkey;
	uint32_t dma_len;
	uint8_t syndrome;	/* AETH */
	uint32_t msn;
	uint32_t qkey;		/* DETH */
	uint32_t src_qpn;
	uint32_t imm;		/* or the key to invalidate */
	const uint8_t *payload;
	uint32_t len;
	/* Set by roce_parse() only. */
	unsigned int traits;
	const uint8_t *ip_header;
};

enum roce_verdict {
	ROCE_OK,
	ROCE_OTHER_TRAFFIC,
	ROCE_MALFORMED,
	ROCE_BAD_ICRC,
};

static inline uint32_t psn_add(uint32_t psn, uint32_t n)
{
	return (psn + n) & ROCE_PSN_MASK;
}

/* How far @a is ahead of @b, negative if it is behind. */
static inline int32_t psn_diff(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << 8) >> 8;
}

static inline uint32_t roce_packet_count(uint32_t len, uint32_t mtu)
{
	return len ? (len - 1) / mtu + 1 : 1;
}

unsigned int roce_traits(uint8_t opcode);
uint8_t roce_opcode(enum roce_transport transport, unsigned int traits);
uint64_t roce_rnr_delay_ns(unsigned int code);
void roce_map_ipv4(uint8_t mapped[16], const uint8_t ipv4[4]);

size_t roce_build(uint8_t frame[ROCE_MAX_FRAME], const struct roce_packet *pkt);
enum roce_verdict roce_parse(const uint8_t *frame, size_t size, struct roce_packet *pkt);

#endif
