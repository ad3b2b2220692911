// SPDX-License-Identifier: GPL-2.0
#include "core/frame.h"

#define TYPE_IPV4	0x0800
#define TYPE_IPV6	0x86dd
#define IPV4_HEADER	20
#define IPV4_FRAGMENT	0x3fff
#define TCP_HEADER	20

/* These two return the protocol at info->l4, or 0 if there is none to look at. */
static u8 parse_ipv4(const u8 *frame, size_t len, bool lso, struct frame_info *info)
{
	const u8 *ip = frame + info->l3;

	if (len < info->l3 + IPV4_HEADER || ip[0] >> 4 != 4)
		return 0;
	info->l4 = info->l3 + (ip[0] & 0xf) * 4;
	info->end = lso ? len : info->l3 + get_be16(ip + 2);
	if (info->l4 < info->l3 + IPV4_HEADER || info->l4 > info->end || info->end > len)
		return 0;
	info->ip_version = 4;
	return get_be16(ip + 6) & IPV4_FRAGMENT ? 0 : ip[9];
}

static u8 parse_ipv6(const u8 *frame, size_t len, bool lso, struct frame_info *info)
{
	const u8 *ip = frame + info->l3;
	u8 next;

	info->l4 = info->l3 + IPV6_HEADER;
	if (len < info->l4 || ip[0] >> 4 != 6)
		return 0;
	info->end = lso ? len : info->l4 + get_be16(ip + 4);
	if (info->end > len)
		return 0;
	info->ip_version = 6;

	next = ip[6];
	while ((next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS) && info->l4 + 8 <= info->end) {
		next = frame[info->l4];
		info->l4 += (frame[info->l4 + 1] + 1) * 8;
	}
	return next;
}

void frame_parse(const u8 *frame, size_t len, bool lso, struct frame_info *info)
{
	u16 type = get_be16(frame + ETH_HEADER - 2);
	u8 protocol = 0;

	*info = (struct frame_info){ .l3 = ETH_HEADER };
	if (type == TYPE_VLAN && len >= ETH_HEADER + VLAN_TAG) {
		info->tagged = true;
		info->l3 += VLAN_TAG;
		type = get_be16(frame + info->l3 - 2);
	}
	if (type == TYPE_IPV4)
		protocol = parse_ipv4(frame, len, lso, info);
	else if (type == TYPE_IPV6)
		protocol = parse_ipv6(frame, len, lso, info);

	if (protocol == IPPROTO_UDP) {
		info->payload = info->l4 + UDP_HEADER;
	} else if (protocol == IPPROTO_TCP && info->l4 + TCP_HEADER <= info->end) {
		info->payload = info->l4 + (frame[info->l4 + 12] >> 4) * 4;
		if (info->payload < info->l4 + TCP_HEADER)
			return;
	} else {
		return;
	}
	if (info->payload <= info->end)
		info->protocol = protocol;
}

const u8 *frame_addresses(const u8 *frame, const struct frame_info *info, u32 *len)
{
	*len = info->ip_version == 4 ? 8 : 32;
	return frame + info->l3 + (info->ip_version == 4 ? 12 : 8);
}

static u64 sum_bytes(const u8 *bytes, u32 len)
{
	u64 sum = 0;

	for (; len >= 4; len -= 4, bytes += 4)
		sum += get_be32(bytes);
	for (u32 i = 0; i < len; i++)
		sum += (u32)bytes[i] << (i % 2 ? 0 : 8);
	return sum;
}

static u16 fold(u64 sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return ~sum;
}

u16 frame_ip_checksum(const u8 *frame, const struct frame_info *info)
{
	return fold(sum_bytes(frame + info->l3, info->l4 - info->l3));
}

u16 frame_l4_checksum(const u8 *frame, const struct frame_info *info)
{
	u32 len = info->end - info->l4, address_len;
	const u8 *addresses = frame_addresses(frame, info, &address_len);

	return fold(sum_bytes(addresses, address_len) + info->protocol + len +
		    sum_bytes(frame + info->l4, len));
}

u32 frame_l4_checksum_at(const struct frame_info *info)
{
	return info->l4 + (info->protocol == IPPROTO_TCP ? 16 : 6);
}
