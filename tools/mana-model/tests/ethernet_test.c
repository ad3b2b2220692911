// SPDX-License-Identifier: GPL-2.0
/* The Ethernet ports, their work queues, and the switch behind them. */
#include "eth/port.h"
#include "tests/host.h"

#define BUFFER 1514

struct queue {
	struct ring wq, cq;
	u64 handle;
};

struct nic {
	struct host *h;
	u32 port, key, page;
	struct queue sq, rq[2];
	u64 tx;
};

/* The key and the flow of the first test vector in Microsoft's description of RSS. */
static const u8 rss_key[40] = {
	0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3,
	0x8f, 0xb0, 0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3,
	0x80, 0x30, 0xf2, 0x0c, 0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
};

static const u8 flow[12] = { 66, 9, 149, 187, 161, 142, 100, 80, 0x0a, 0xea, 0x06, 0xe6 };

static u32 command(struct nic *nic, u32 code, void *req, u32 size, void *resp, u32 resp_size)
{
	return host_command(nic->h, DEVICE_ETHERNET, code, 2, req, size, resp, resp_size);
}

static struct queue queue_new(struct nic *nic, u8 type)
{
	struct queue q = { host_ring(nic->h, 4096, 0, nic->page),
			   host_ring(nic->h, 4096, 0, nic->page) };
	u8 req[88] = { [40] = nic->port, [48] = type }, resp[48];

	put_le64(req + 56, q.wq.region);
	put_le64(req + 64, q.cq.region);
	put_le32(req + 72, 4096);
	put_le32(req + 76, 4096);
	put_le32(req + 84, 0xffff);
	assert_int_equal(command(nic, 0x20004, req, sizeof(req), resp, sizeof(resp)), 0);
	q.wq.id = get_le32(resp + 32);
	q.cq.id = get_le32(resp + 36);
	q.handle = get_le64(resp + 40);
	return q;
}

static void steer(struct nic *nic, bool rx, bool rss)
{
	u8 req[136] = { [40] = nic->port, [48] = 2, [50] = 120, [52] = rx, [56] = rss };

	memset(req + 60, 1, 3);
	put_le64(req + 64, nic->rq[0].handle);
	memcpy(req + 72, rss_key, sizeof(rss_key));
	put_le64(req + 120, nic->rq[1].handle);
	put_le64(req + 128, nic->rq[0].handle);
	assert_int_equal(command(nic, 0x20007, req, sizeof(req), NULL, 0), 0);
}

static struct nic nic_in_pd(struct host *h, u32 port, u32 pd_id, u32 page)
{
	struct nic nic = { h, port, h->device[DEVICE_ETHERNET].key, page };
	u8 req[56] = { [40] = port, [48] = pd_id, [52] = page };

	assert_int_equal(command(&nic, 0x20003, req, sizeof(req), NULL, 0), 0);
	nic.sq = queue_new(&nic, 1);
	nic.rq[0] = queue_new(&nic, 2);
	nic.rq[1] = queue_new(&nic, 2);
	nic.tx = host_alloc(h, 16384);
	steer(&nic, true, false);
	return nic;
}

static struct nic nic_new(struct host *h, u32 port)
{
	return nic_in_pd(h, port, h->device[DEVICE_ETHERNET].pd_id,
			 h->device[DEVICE_ETHERNET].page);
}

static void put_sge(u8 *sge, u64 addr, u32 key, u32 len)
{
	put_le64(sge, addr);
	put_le32(sge + 8, key);
	put_le32(sge + 12, len);
}

static u8 *post_buffer(struct nic *nic, u32 rq)
{
	u64 addr = host_alloc(nic->h, BUFFER);
	u8 wqe[32] = { [4] = 1, [5] = 2 };

	put_sge(wqe + 16, addr, nic->key, BUFFER);
	ring_put(nic->h, &nic->rq[rq].wq, wqe, sizeof(wqe));
	ring_receive_doorbell(nic->h, &nic->rq[rq].wq, 0);
	return host_ptr(nic->h, addr);
}

struct offloads {
	u8 flags;
	u16 l4, headers, mss;
	u32 tag;
};

/* Returns the type of the CQE, or 0 if there is none. The WQE is 96 bytes, so that some wrap. */
static u32 transmit(struct nic *nic, const u8 *frame, u32 len, struct offloads o)
{
	u32 first = o.mss ? o.headers : 5;
	u8 wqe[80] = {}, cqe[CQE_BYTES];

	memcpy(host_ptr(nic->h, nic->tx), frame, len);
	put_le32(wqe + 4, o.mss << 16 | !!o.mss << 11 | 6 << 8 | 3);
	put_le32(wqe + 8, nic->sq.cq.id << 8 | o.flags | !!o.tag);
	put_le32(wqe + 12, nic->port << 24 | o.l4);
	put_le32(wqe + 16, o.tag);
	put_sge(wqe + 32, nic->tx, nic->key, first);
	put_sge(wqe + 48, nic->tx + first, nic->key, 3);
	put_sge(wqe + 64, nic->tx + first + 3, nic->key, len - first - 3);
	ring_put(nic->h, &nic->sq.wq, wqe, sizeof(wqe));
	ring_send_doorbell(nic->h, &nic->sq.wq);

	if (!ring_poll_cq(nic->h, &nic->sq.cq, cqe))
		return 0;
	assert_int_equal(get_le32(cqe + 60) & 0x1ffffff, BIT(24) | nic->sq.wq.id);
	assert_int_equal(cqe[0] >> 6, 1);
	return cqe[0] & 0x3f;
}

/* A packet for port 0 of adapter @to, with no checksums. Returns its length. */
static u32 packet(u8 *frame, u8 to, bool ipv6, u8 protocol, u32 payload)
{
	u32 l4 = ipv6 ? 54 : 34, headers = l4 + (protocol == 6 ? 20 : 8), len = headers + payload;

	memset(frame, 0, headers);
	frame[0] = 2;
	frame[4] = to;
	put_be16(frame + 12, ipv6 ? 0x86dd : 0x0800);
	frame[14] = ipv6 ? 0x60 : 0x45;
	put_be16(frame + (ipv6 ? 18 : 16), len - (ipv6 ? 54 : 14));
	frame[ipv6 ? 20 : 23] = protocol;
	memcpy(frame + 26, flow, 8);
	memcpy(frame + l4, flow + 8, 4);
	if (protocol == 6)
		frame[l4 + 12] = 5 << 4;
	else
		put_be16(frame + l4 + 4, len - l4);
	for (u32 i = 0; i < payload; i++)
		frame[headers + i] = i % 251;
	return len;
}

static u16 sum(const u8 *bytes, u32 len, u32 total)
{
	for (u32 i = 0; i < len; i++)
		total += bytes[i] << (i % 2 ? 0 : 8);
	return total % 0xffff;
}

static void assert_checksums(const u8 *frame, u32 len, bool ipv6, u8 protocol)
{
	u32 l4 = ipv6 ? 54 : 34, addresses = ipv6 ? 22 : 26;

	if (!ipv6)
		assert_int_equal(sum(frame + 14, 20, 0), 0);
	assert_int_equal(sum(frame + addresses, len - addresses, protocol + len - l4), 0);
}

static void checksums_are_filled_in_and_checked(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 frame[FRAME_MAX], cqe[CQE_BYTES];

	for (u32 i = 0; i < 4; i++) {
		bool ipv6 = i & 1, tcp = i & 2;
		u32 len = packet(frame, 2, ipv6, tcp ? 6 : 17, 101 + i / 2);
		struct offloads o = { tcp ? 0x30 : 0x50, tcp ? 34 + 20 * ipv6 : 0 };

		assert_int_equal(transmit(&nic, frame, len, o), 32);
		assert_int_equal(host_take_frame(nic.h, frame), len);
		assert_checksums(frame, len, ipv6, tcp ? 6 : 17);

		frame[4] = 1;
		for (u32 bad = 0; bad < 2; bad++) {
			u8 *buffer = post_buffer(&nic, 0);

			frame[len - 1] ^= bad;
			host_receive(nic.h, frame, len);
			assert_true(ring_poll_cq(nic.h, &nic.rq[0].cq, cqe));
			assert_int_equal(get_le32(cqe + 4),
					 !ipv6 << 25 | BIT((tcp ? 27 : 29) + bad));
			assert_int_equal(get_le16(cqe + 8), len);
			assert_memory_equal(buffer, frame, len);
		}
	}
	host_free(nic.h);
}

static void a_burst_is_cut_into_segments(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	static const u8 flags[] = { 0x90, 0x10, 0x19 };
	u8 burst[4096], frame[FRAME_MAX];

	for (u32 ipv6 = 0; ipv6 < 2; ipv6++) {
		u32 len = packet(burst, 2, ipv6, 6, 2500), l4 = 34 + 20 * ipv6;

		put_be16(burst + 16 + 2 * ipv6, 0);
		put_be32(burst + l4 + 4, -1500);
		burst[l4 + 13] = 0x99;
		assert_int_equal(transmit(&nic, burst, len,
					  (struct offloads){ 0x30, l4, l4 + 20, 1000 }), 32);
		for (u32 i = 0; i < 3; i++) {
			u32 payload = i < 2 ? 1000 : 500;

			len = host_take_frame(nic.h, frame);
			assert_int_equal(len, l4 + 20 + payload);
			assert_int_equal(get_be16(frame + 16 + 2 * ipv6), len - 14 - 40 * ipv6);
			assert_true(ipv6 || get_be16(frame + 18) == i);
			assert_int_equal(get_be32(frame + l4 + 4), i * 1000 - 1500);
			assert_int_equal(frame[l4 + 13], flags[i]);
			assert_memory_equal(frame + l4 + 20, burst + l4 + 20 + 1000 * i, payload);
			assert_checksums(frame, len, ipv6, 6);
		}
		assert_int_equal(nic.h->sent.length, 0);
	}
	host_free(nic.h);
}

static void a_tag_is_inserted_and_stripped(void **state)
{
	struct nic nic = nic_new(host_new(1, "rx_checksum=0"), 0);
	u8 plain[100], frame[FRAME_MAX], cqe[CQE_BYTES], *buffer = post_buffer(&nic, 0);
	u32 len = packet(plain, 2, false, 17, 50);

	transmit(&nic, plain, len, (struct offloads){ .tag = 0x123 << 20 | 5 << 16 | BIT(3) });
	assert_int_equal(host_take_frame(nic.h, frame), len + 4);
	assert_int_equal(get_be32(frame + 12), 0x8100a123);
	frame[4] = 1;
	host_receive(nic.h, frame, len + 4);
	assert_true(ring_poll_cq(nic.h, &nic.rq[0].cq, cqe));
	assert_int_equal(get_le32(cqe + 4), 0x1123);
	assert_int_equal(get_le16(cqe + 8), len);
	assert_memory_equal(buffer + 6, plain + 6, len - 6);
	host_free(nic.h);
}

static void short_frames_are_padded_and_wqes_wrap(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 sent[60] = {}, frame[FRAME_MAX];

	for (u32 i = 0; i < 100; i++) {
		u32 len = packet(sent, 2 + i, false, 17, 3);

		assert_int_equal(transmit(&nic, sent, len, (struct offloads){}), 32);
		assert_int_equal(host_take_frame(nic.h, frame), 60);
		assert_memory_equal(frame, sent, 60);
	}
	host_free(nic.h);
}

static void a_bad_frame_fails_alone_and_a_bad_key_stops_the_queue(void **state)
{
	struct nic nic = nic_new(host_new(1, "max_mtu=1500"), 0);
	u8 frame[2000];
	u32 len = packet(frame, 2, false, 17, 1473);

	assert_int_equal(transmit(&nic, frame, len, (struct offloads){}), 34);
	len = packet(frame, 2, false, 17, 1472);
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){ 0x20, 34 }), 35);
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){ 0x80 }), 0);
	nic.key++;
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){}), 42);
	nic.key--;
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){}), 0);
	assert_int_equal(nic.h->sent.length, 1);
	host_free(nic.h);
}

static void a_full_link_holds_frames_back_without_spinning(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 frame[100];

	nic.h->link_full = true;
	assert_int_equal(transmit(&nic, frame, packet(frame, 2, false, 17, 9),
				  (struct offloads){}), 0);
	assert_true(nic.h->deadline == TIME_NEVER);
	nic.h->link_full = false;
	host_run(nic.h);
	assert_int_equal(nic.h->sent.length, 1);
	host_free(nic.h);
}

static void bad_tails_and_headers_are_violations(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	struct ring *rq = &nic.rq[0].wq;
	u8 wqe[32] = { [5] = 2 };

	post_buffer(&nic, 0);
	host_doorbell(nic.h, rq->page, 0x400, rq->id);
	host_expect_violation(nic.h, "doorbell-backwards");
	host_doorbell(nic.h, rq->page, 0x400, 48ULL << 32 | rq->id);
	host_expect_violation(nic.h, "doorbell-unaligned");
	host_doorbell(nic.h, rq->page, 0x400, 4128ULL << 32 | rq->id);
	host_expect_violation(nic.h, "wq-overflow");
	host_doorbell(nic.h, rq->page, 0x400, 0x777);
	host_expect_violation(nic.h, "doorbell-queue");
	ring_put(nic.h, &nic.sq.wq, wqe, sizeof(wqe));
	ring_send_doorbell(nic.h, &nic.sq.wq);
	host_expect_violation(nic.h, "wqe-format");
	host_free(nic.h);
}

static void rss_hashes_and_steers(void **state)
{
	struct nic nic = nic_new(host_new(1, "rx_checksum=0"), 0);
	u8 frame[100], cqe[CQE_BYTES];
	u32 len = packet(frame, 1, false, 6, 10);

	steer(&nic, true, true);
	post_buffer(&nic, 1);
	post_buffer(&nic, 1);
	host_receive(nic.h, frame, len);
	assert_true(ring_poll_cq(nic.h, &nic.rq[1].cq, cqe));
	assert_int_equal(get_le32(cqe + 4), 2 << 16);
	assert_int_equal(get_le32(cqe + 16), 0x51ccc178);

	frame[20] = 0x20;	/* a fragment is hashed by its addresses alone */
	host_receive(nic.h, frame, len);
	assert_true(ring_poll_cq(nic.h, &nic.rq[1].cq, cqe));
	assert_int_equal(get_le32(cqe + 4), 1 << 16);
	assert_int_equal(get_le32(cqe + 16), 0x323e8fc2);
	host_free(nic.h);
}

static void frames_that_cannot_be_received_are_dropped_but_a_fence_passes(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 frame[2000], cqe[CQE_BYTES], req[48];

	host_receive(nic.h, frame, packet(frame, 1, false, 17, 50));
	post_buffer(&nic, 0);
	post_buffer(&nic, 0);
	host_receive(nic.h, frame, packet(frame, 9, false, 17, 50));
	host_receive(nic.h, frame, packet(frame, 1, false, 17, 1473));
	steer(&nic, false, false);
	host_receive(nic.h, frame, packet(frame, 1, false, 17, 50));
	put_le64(req + 40, nic.rq[0].handle);
	assert_int_equal(command(&nic, 0x20006, req, sizeof(req), NULL, 0), 0);

	assert_true(ring_poll_cq(nic.h, &nic.rq[0].cq, cqe));
	assert_int_equal(cqe[0], 0x44);
	assert_true(ring_poll_cq(nic.h, &nic.rq[0].cq, cqe));
	assert_int_equal(cqe[0], 0x43);
	assert_int_equal(host_query(nic.h, "counters", "ethernet_rx_drops"), 3);
	host_free(nic.h);
}

static void steering_to_a_destroyed_queue_is_a_violation(void **state)
{
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 frame[100], req[56] = { [40] = 2 };

	put_le64(req + 48, nic.rq[0].handle);
	assert_int_equal(command(&nic, 0x20005, req, sizeof(req), NULL, 0), 0);
	host_receive(nic.h, frame, packet(frame, 1, false, 17, 50));
	host_expect_violation(nic.h, "steering");
	host_free(nic.h);
}

static void a_raw_queue_takes_only_keys_of_its_pd(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = object_find(h->m, OBJECT_PD, host_pd(h, 0));
	struct nic nic = nic_in_pd(h, 0, pd->id, host_doorbell_page(h));
	u8 frame[100];
	u32 len = packet(frame, 2, false, 17, 50);

	nic.key = host_virtual_mr(h, pd->handle, nic.tx, len, nic.tx, 0).lkey;
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){}), 32);
	nic.key = h->device[DEVICE_ETHERNET].key;
	assert_int_equal(transmit(&nic, frame, len, (struct offloads){}), 42);
	host_free(h);
}

static void ports_reach_each_other_and_do_not_hear_themselves(void **state)
{
	struct host *h = host_new(1, "ports=2");
	struct nic a = nic_new(h, 0), b = nic_new(h, 1);
	u8 frame[100], cqe[CQE_BYTES];
	u32 len = packet(frame, 1, false, 17, 50);

	post_buffer(&a, 0);
	post_buffer(&b, 0);
	post_buffer(&b, 0);
	port_mac(h->m, 1, frame);
	transmit(&a, frame, len, (struct offloads){});
	assert_int_equal(h->sent.length, 0);
	memset(frame, 0xff, MAC_LEN);
	transmit(&a, frame, len, (struct offloads){});
	assert_int_equal(h->sent.length, 1);
	assert_true(ring_poll_cq(h, &b.rq[0].cq, cqe) && ring_poll_cq(h, &b.rq[0].cq, cqe));
	assert_false(ring_poll_cq(h, &a.rq[0].cq, cqe));
	host_free(h);
}

static void damaged_frames_are_parsed_within_their_bounds(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	struct nic nic = nic_new(host_new(1, NULL), 0);
	u8 frame[200];

	steer(&nic, true, true);
	for (u32 i = 0; i < 20000; i++) {
		u32 len = packet(frame, 1, i & 1, i & 2 ? 6 : 17, 20), shift = 24 + i % 8;

		for (u32 hits = 0; hits < 3; hits++)
			frame[g_rand_int_range(random, 12, len)] = g_rand_int(random) >> shift;
		host_receive(nic.h, frame, i & 8 ? len : (u32)g_rand_int_range(random, 14, len));
	}
	assert_int_equal(host_query(nic.h, "counters", "ethernet_rx_drops"), 20000);
	host_free(nic.h);
}

static void send_roce(struct host *h, u8 mark)
{
	u8 frame[100];
	u32 len = packet(frame, 2, false, 17, 20);

	frame[6] = mark;
	net_send_roce(h->m, frame, len);
}

static void assert_sent(struct host *h, const char *marks)
{
	u8 frame[FRAME_MAX];

	for (; host_take_frame(h, frame); marks++)
		assert_int_equal(frame[6], *marks);
	assert_int_equal(*marks, 0);
}

static void packets_are_duplicated_reordered_and_delayed_on_request(void **state)
{
	struct host *h = host_new(1, "duplicate=100");

	send_roce(h, 'a');
	assert_sent(h, "aa");
	assert_true(host_control(h, "set duplicate=0,reorder=100"));
	for (u8 mark = 'a'; mark <= 'c'; mark++)
		send_roce(h, mark);
	host_advance(h, NSEC_PER_MSEC);
	assert_sent(h, "bac");
	assert_true(host_control(h, "set reorder=0,delay=100,delay_us=50"));
	send_roce(h, 'a');
	host_advance(h, 49 * NSEC_PER_USEC);
	assert_sent(h, "");
	host_advance(h, NSEC_PER_USEC);
	assert_sent(h, "a");
	host_free(h);
}

static void loss_takes_its_share_of_roce_packets_only(void **state)
{
	struct host *h = host_new(1, "loss=5");
	u8 frame[100];
	u32 len = packet(frame, 1, false, 17, 20);

	for (u32 i = 0; i < 4000; i++)
		send_roce(h, 0);
	assert_in_range(h->sent.length, 3750, 3850);

	assert_true(host_control(h, "set loss=100"));
	host_receive(h, frame, len);
	put_be16(frame + 36, 4791);
	host_receive(h, frame, len);
	assert_int_equal(host_query(h, "counters", "injected_losses"), 4001 - h->sent.length);
	assert_true(host_control(h, "set impair=send"));
	host_receive(h, frame, len);
	assert_int_equal(host_query(h, "counters", "injected_losses"), 4001 - h->sent.length);
	host_free(h);
}

static void datagrams_can_be_spared(void **state)
{
	struct host *h = host_new(1, "loss=100,impair_datagrams=0");
	u8 frame[100];
	u32 len = packet(frame, 2, false, 17, 20);

	/* The opcodes of a SEND on an RC QP, and on a UD QP */
	frame[42] = 0x04;
	net_send_roce(h->m, frame, len);
	assert_int_equal(h->sent.length, 0);
	frame[42] = 0x64;
	net_send_roce(h->m, frame, len);
	assert_int_equal(h->sent.length, 1);

	assert_true(host_control(h, "set impair_datagrams=1"));
	net_send_roce(h->m, frame, len);
	assert_int_equal(h->sent.length, 1);
	host_free(h);
}

static void a_link_that_is_down_passes_nothing(void **state)
{
	struct host *h = host_new(1, NULL);
	u8 frame[100];

	assert_true(host_control(h, "link down silent"));
	send_roce(h, 'a');
	host_receive(h, frame, packet(frame, 1, false, 17, 20));
	assert_int_equal(host_query(h, "counters", "link_down_drops"), 2);
	assert_true(host_control(h, "link up"));
	send_roce(h, 'b');
	assert_sent(h, "b");
	host_free(h);
}

static const struct CMUnitTest ethernet_tests[] = {
	cmocka_unit_test(checksums_are_filled_in_and_checked),
	cmocka_unit_test(a_burst_is_cut_into_segments),
	cmocka_unit_test(a_tag_is_inserted_and_stripped),
	cmocka_unit_test(short_frames_are_padded_and_wqes_wrap),
	cmocka_unit_test(a_bad_frame_fails_alone_and_a_bad_key_stops_the_queue),
	cmocka_unit_test(a_full_link_holds_frames_back_without_spinning),
	cmocka_unit_test(bad_tails_and_headers_are_violations),
	cmocka_unit_test(rss_hashes_and_steers),
	cmocka_unit_test(frames_that_cannot_be_received_are_dropped_but_a_fence_passes),
	cmocka_unit_test(steering_to_a_destroyed_queue_is_a_violation),
	cmocka_unit_test(a_raw_queue_takes_only_keys_of_its_pd),
	cmocka_unit_test(ports_reach_each_other_and_do_not_hear_themselves),
	cmocka_unit_test(damaged_frames_are_parsed_within_their_bounds),
	cmocka_unit_test(packets_are_duplicated_reordered_and_delayed_on_request),
	cmocka_unit_test(loss_takes_its_share_of_roce_packets_only),
	cmocka_unit_test(datagrams_can_be_spared),
	cmocka_unit_test(a_link_that_is_down_passes_nothing),
};

TEST_SUITE(ethernet_tests)
