// SPDX-License-Identifier: GPL-2.0
/* An Ethernet port for the scene, and frames for it. */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "fuzz/fuzz.h"

#define CONFIGURE_TX	0x20003
#define CREATE_WQ	0x20004
#define PAYLOAD_BYTES	300

static void ethernet_command(struct host *h, u32 code, void *req, u32 size, u8 resp[48])
{
	assert_int_equal(host_command(h, DEVICE_ETHERNET, code, 2, req, size, resp, 48), STATUS_OK);
}

static struct ring open_queue(struct scene *s, bool send)
{
	u32 page = s->h->device[DEVICE_ETHERNET].page;
	struct ring wq = host_ring(s->h, DEVICE_PAGE, 0, page);
	u8 req[88] = { [48] = send ? 1 : 2 }, resp[48];

	put_le64(req + 56, wq.region);
	put_le64(req + 64, host_ring(s->h, DEVICE_PAGE, 0, page).region);
	put_le32(req + 72, DEVICE_PAGE);
	put_le32(req + 76, DEVICE_PAGE);
	put_le32(req + 84, 0xffff);	/* no EQ */
	ethernet_command(s->h, CREATE_WQ, req, sizeof(req), resp);

	wq.id = get_le32(resp + 32);
	if (send)
		s->eth_cq = get_le32(resp + 36);
	s->eth_handles[send] = get_le64(resp + 40);
	return wq;
}

void ethernet_open(struct scene *s)
{
	u8 tx[56] = {}, rx[128] = { [48] = 1, [50] = 120, [52] = 1, [56] = 1 }, resp[48];

	put_le32(tx + 48, s->h->device[DEVICE_ETHERNET].pd_id);
	put_le32(tx + 52, s->h->device[DEVICE_ETHERNET].page);
	ethernet_command(s->h, CONFIGURE_TX, tx, sizeof(tx), resp);
	s->eth_sq = open_queue(s, true);
	s->eth_rq = open_queue(s, false);

	/* The default queue, the hash key and a table of one entry */
	memset(rx + 60, 1, 3);
	put_le64(rx + 64, s->eth_handles[false]);
	fill_pattern(rx + 72, 40, 1);
	put_le64(rx + 120, s->eth_handles[false]);
	ethernet_command(s->h, MANA_CMD_STEER_RX, rx, sizeof(rx), resp);
}

void ethernet_post_receive(struct scene *s)
{
	u8 wqe[32] = { [4] = 1, [5] = MANA_OOB_RECV };

	put_le64(wqe + 16, s->buffer.addr + SCENE_BYTES - ETH_FRAME_LEN);
	put_le32(wqe + 24, s->h->device[DEVICE_ETHERNET].key);
	put_le32(wqe + 28, ETH_FRAME_LEN);
	ring_put(s->h, &s->eth_rq, wqe, sizeof(wqe));
	ring_receive_doorbell(s->h, &s->eth_rq, 0);
}

struct traffic_frame traffic_frame(struct scene *s, u32 kind)
{
	bool ipv6 = kind & TRAFFIC_IPV6, udp = kind & TRAFFIC_UDP;
	u32 l3 = ETH_HLEN + (kind & TRAFFIC_VLAN ? 4 : 0);
	struct traffic_frame f = { .l4 = l3 + (ipv6 ? 40 : 20) };
	u8 *ip = f.bytes + l3, *l4 = f.bytes + f.l4;

	f.headers = f.l4 + (udp ? 8 : 20);
	f.len = f.headers + PAYLOAD_BYTES;
	memcpy(f.bytes, s->h->m->mac, MAC_LEN);
	put_be16(f.bytes + 2 * MAC_LEN, ETHERTYPE_VLAN);
	put_be16(ip - 2, ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP);

	ip[0] = ipv6 ? 0x60 : 0x45;
	ip[ipv6 ? 6 : 9] = udp ? IPPROTO_UDP : IPPROTO_TCP;
	put_be16(ip + (ipv6 ? 4 : 2), f.len - (ipv6 ? f.l4 : l3));

	put_be32(l4, 1234 << 16 | 2049);
	if (udp)
		put_be16(l4 + 4, f.len - f.l4);
	else
		l4[12] = 5 << 4;
	return f;
}
