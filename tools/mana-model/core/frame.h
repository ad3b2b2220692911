/* SPDX-License-Identifier: GPL-2.0 */
/* Parsing of Ethernet frames, and Internet checksums. */
#ifndef MODEL_CORE_FRAME_H
#define MODEL_CORE_FRAME_H

#include <netinet/in.h>

#include "core/base.h"

#define ETH_HEADER	14
#define VLAN_TAG	4
#define TYPE_VLAN	0x8100
#define IPV6_HEADER	40
#define UDP_HEADER	8

struct frame_info {
	bool tagged;
	u8 ip_version;	/* 0 if there is no whole IP header */
	u8 protocol;	/* IPPROTO_TCP or IPPROTO_UDP if that header is whole, else 0 */
	u32 l3;		/* offsets in the frame */
	u32 l4;
	u32 payload;
	u32 end;	/* of the IP packet, which padding may follow */
};

/* @len is at least ETH_HEADER. With @lso the IP length is not read: the packet ends at @len. */
void frame_parse(const u8 *frame, size_t len, bool lso, struct frame_info *info);

/* The source address, which the destination follows. Sets *@len to the size of both. */
const u8 *frame_addresses(const u8 *frame, const struct frame_info *info, u32 *len);

/* Over the bytes as they stand: 0 if the field is right, and its value if it is zero. */
u16 frame_ip_checksum(const u8 *frame, const struct frame_info *info);
u16 frame_l4_checksum(const u8 *frame, const struct frame_info *info);
u32 frame_l4_checksum_at(const struct frame_info *info);

#endif
