// SPDX-License-Identifier: GPL-2.0
/*
 * Frames from the link, under a driver that keeps the rules. No frame may get
 * that driver blamed, write outside the MR, or draw a malformed answer.
 */
#include <net/ethernet.h>
#include <zlib.h>

#include "fuzz/fuzz.h"

#define UDP_BYTES	8
#define BTH_BYTES	12
#define ICRC_BYTES	4

static void step_frame(struct scene *s, const u8 *data, size_t len)
{
	if (len)
		host_receive(s->h, data, len);
}

static void seal_ipv4(u8 *ip, size_t len)
{
	u32 sum = 0;

	put_be16(ip + 2, len);
	put_be16(ip + 10, 0);
	for (int i = 0; i < 20; i += 2)
		sum += get_be16(ip + i);
	put_be16(ip + 10, ~((sum - 1) % 0xffff + 1));
}

static u32 invariant_crc(const u8 *ip, size_t len, size_t ip_bytes)
{
	static const u8 variant_ipv4[40] = { [1] = 0xff, [8] = 0xff, [10] = 0xff, 0xff };
	static const u8 variant_ipv6[40] = { 0x0f, 0xff, 0xff, 0xff, [7] = 0xff };
	u8 masked[8 + STEP_BYTES], *head = masked + 8;

	memset(masked, 0xff, 8);
	memcpy(head, ip, len);
	for (size_t i = 0; i < ip_bytes; i++)
		head[i] |= ip_bytes == 40 ? variant_ipv6[i] : variant_ipv4[i];
	put_be16(head + ip_bytes + 6, 0xffff);
	head[ip_bytes + UDP_BYTES + 4] = 0xff;
	return crc32(0, masked, 8 + len);
}

/* Mends the lengths and the checksums, or no mutation would get past them. */
static void step_sealed_frame(struct scene *s, const u8 *data, size_t len)
{
	size_t ip_bytes = get_be16(data + 2 * MAC_LEN) == ETHERTYPE_IPV6 ? 40 : 20;
	size_t headers = ETH_HLEN + ip_bytes;
	u8 frame[STEP_BYTES], *ip = frame + ETH_HLEN;

	len = MAX(len, headers + UDP_BYTES + BTH_BYTES + ICRC_BYTES);
	memcpy(frame, data, len);
	if (ip_bytes == 40)
		put_be16(ip + 4, len - headers);
	else
		seal_ipv4(ip, len - ETH_HLEN);
	put_be16(frame + headers + 4, len - headers);
	put_le32(frame + len - ICRC_BYTES,
		 invariant_crc(ip, len - ETH_HLEN - ICRC_BYTES, ip_bytes));
	host_receive(s->h, frame, len);
}

static void register_fast_mr(struct scene *s)
{
	if (s->fast.handle)
		post(s->qp, scene_registration(s));
}

static struct scene *begin(u8 bits)
{
	struct scene *s = seed_begin(bits);

	register_fast_mr(s);
	return s;
}

/* The peer's packet number @nth, in the QP's own transport. */
static void peer_packet(struct scene *s, u32 nth, struct roce_packet pkt)
{
	static const u8 payload[SCENE_MTU];
	u8 frame[ROCE_MAX_FRAME];

	if (s->qp->config.type != QP_RC)
		pkt.opcode |= scene_is_datagram(s) ? ROCE_UD : ROCE_UC;
	pkt.psn = psn_add(s->qp->config.psn, nth);
	pkt.payload = payload;
	pkt.ack_request = true;
	seed_play(s, step_sealed_frame, frame, peer_frame(s->qp, pkt, frame));
}

#define PEER(s, nth, ...) peer_packet(s, nth, (struct roce_packet){ .opcode = __VA_ARGS__ })

static void seed_requests(u8 bits)
{
	struct scene *s = begin(bits);
	u64 addr = s->buffer.addr;
	u32 rkey = s->buffer.rkey;

	SEED_BYTES(s, step_receive, 32);
	SEED_BYTES(s, step_receive, 0);
	PEER(s, 0, ROCE_SEND_FIRST, .len = SCENE_MTU);
	PEER(s, 1, ROCE_SEND_MIDDLE, .len = SCENE_MTU);
	PEER(s, 2, ROCE_SEND_LAST_IMM, .len = 5, .imm = 7);
	assert_int_equal(expect_receive(s->qp, MANA_CQE_SEND_IMM), 2 * SCENE_MTU + 5);
	PEER(s, 3, ROCE_WRITE_FIRST, .addr = addr, .rkey = rkey, .dma_len = SCENE_MTU + 9,
	     .len = SCENE_MTU);
	PEER(s, 4, ROCE_WRITE_LAST_IMM, .len = 9);
	expect_receive(s->qp, MANA_CQE_WRITE_IMM);
	PEER(s, 5, ROCE_WRITE_ONLY, .addr = addr + SCENE_BYTES - 8, .rkey = rkey, .dma_len = 8,
	     .len = 8);
	/* No receive is left for this one. */
	PEER(s, 6, ROCE_SEND_ONLY, .len = 1);
	seed_end(s);
}

static void seed_reads_served(u8 bits)
{
	/* The third is a repeat, and the last is out of sequence. */
	static const u32 psns[] = { 0, 3, 3, 9 };
	struct scene *s = begin(bits);

	for (u32 i = 0; i < ARRAY_SIZE(psns); i++)
		PEER(s, psns[i], ROCE_READ_REQUEST, .addr = s->buffer.addr,
		     .rkey = s->buffer.rkey, .dma_len = 3 * SCENE_MTU);
	assert_int_equal(model_qp(s->qp)->resp.psn, psn_add(s->qp->config.psn, 6));
	seed_end(s);
}

static void seed_responses(u8 bits)
{
	struct scene *s = begin(bits);

	SEED_BYTES(s, step_post, POST_SEND, POST_SIGNALED, 100);
	SEED_BYTES(s, step_post, POST_READ, POST_SIGNALED | POST_SPLIT, 130);
	SEED_BYTES(s, step_post, POST_WRITE, POST_SIGNALED | POST_FENCE, 1);
	PEER(s, 0, ROCE_ACK, .syndrome = ROCE_SYN_KIND_RNR | 1);
	SEED_BYTES(s, step_time, 2);
	PEER(s, 1, ROCE_ACK, .syndrome = ROCE_SYN_SEQUENCE);
	PEER(s, 1, ROCE_ACK, .syndrome = ROCE_SYN_ACK, .msn = 1);
	PEER(s, 2, ROCE_READ_FIRST, .syndrome = ROCE_SYN_ACK, .len = SCENE_MTU);
	PEER(s, 3, ROCE_READ_MIDDLE, .len = SCENE_MTU);
	PEER(s, 4, ROCE_READ_LAST, .syndrome = ROCE_SYN_ACK, .len = 8);
	SEED_BYTES(s, step_time, 100);
	assert_int_equal(model_qp(s->qp)->state, QP_RTS);
	PEER(s, 5, ROCE_ACK, .syndrome = ROCE_SYN_ACCESS);
	assert_int_equal(model_qp(s->qp)->failure.code, MANA_ERR_NAK_ACCESS);
	SEED_BYTES(s, step_reconnect, 1);
	SEED_BYTES(s, step_control, 0, MANA_RC_READ_RQ);
	seed_end(s);
}

static void seed_invalidation(u8 bits)
{
	struct scene *s = begin(bits);
	u32 key = scene_registration(s).key;

	SEED_BYTES(s, step_receive, 1);
	PEER(s, 0, ROCE_WRITE_ONLY, .addr = FAST_IOVA + DEVICE_PAGE - 4, .rkey = key, .dma_len = 8,
	     .len = 8);
	PEER(s, 1, ROCE_SEND_ONLY_INV, .imm = key);
	expect_receive(s->qp, MANA_CQE_SEND_INV);
	seed_end(s);
}

static void seed_datagrams(u8 bits)
{
	struct scene *s = begin(bits);
	u32 qkey = s->qp->config.type == QP_GSI ? GSI_QKEY : TEST_QKEY;

	SEED_BYTES(s, step_receive, 4);
	SEED_BYTES(s, step_receive, 4);
	PEER(s, 0, ROCE_SEND_ONLY, .qkey = qkey, .len = 24);
	assert_int_equal(expect_receive(s->qp, MANA_CQE_UD), ROCE_GRH_BYTES + 24);
	PEER(s, 0, ROCE_SEND_ONLY_IMM, .qkey = qkey, .len = 3);
	seed_end(s);
}

/* Mending hides the checks of lengths and checksums, so start some frames without it. */
static void seed_unsealed(u8 bits, u32 len)
{
	struct scene *s = begin(bits);
	struct roce_packet pkt = {
		.opcode = ROCE_SEND_ONLY, .psn = s->qp->config.psn, .payload = s->buffer.bytes,
		.len = len,
	};
	u8 frame[ROCE_MAX_FRAME];

	SEED_BYTES(s, step_receive, 1);
	seed_play(s, step_frame, frame, peer_frame(s->qp, pkt, frame));
	assert_int_equal(expect_receive(s->qp, MANA_CQE_SEND), len);
	seed_end(s);
}

static void seed_ethernet(u32 kind)
{
	struct scene *s = begin(SCENE_ETHERNET);
	struct traffic_frame frame = traffic_frame(s, kind);

	SEED_BYTES(s, step_receive, 1);
	seed_play(s, step_frame, frame.bytes, frame.len);
	assert_int_equal(counter(s->node, "ethernet_rx_frames"), 1);
	seed_end(s);
}

static void write_seeds(void)
{
	static const u8 variants[] = { 0, SCENE_IPV6 | SCENE_WRAP };

	for (u32 i = 0; i < ARRAY_SIZE(variants); i++) {
		for (u8 kind = SCENE_RC; kind <= SCENE_UC; kind++)
			seed_requests(kind | variants[i]);
		for (u8 kind = SCENE_RC; kind < SCENE_UC; kind++) {
			seed_reads_served(kind | variants[i]);
			seed_responses(kind | variants[i]);
		}
		seed_unsealed(SCENE_RC | variants[i], 0);
		seed_unsealed(SCENE_RC | variants[i], 13);
		seed_invalidation(SCENE_RC | variants[i]);
		seed_datagrams(SCENE_UD | variants[i]);
		seed_datagrams(SCENE_GSI | variants[i]);
	}
	for (u32 kind = 0; kind < TRAFFIC_KINDS; kind++)
		seed_ethernet(kind);
}

static step_fn * const steps[] = {
	step_sealed_frame, step_frame, step_post, step_receive, step_time, step_control,
	step_reconnect,
};

const struct target target = {
	.steps = steps,
	.nr_steps = ARRAY_SIZE(steps),
	.lawful = true,
	.begin = register_fast_mr,
	.write_seeds = write_seeds,
};
