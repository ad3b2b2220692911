// SPDX-License-Identifier: GPL-2.0
/*
 * WQEs, the memory that they point at, and doorbells. The QP is connected to
 * itself, so a request that gets through is executed and answered too.
 */
#include "core/pci.h"
#include "fuzz/fuzz.h"

enum { RING_ETH_SQ = MANA_RC_RINGS, RING_ETH_RQ, RINGS };
enum { AREA_PAYLOAD, AREA_BUFFER, AREA_TRAILER, AREA_SQ, AREAS };

static struct ring *pick_ring(struct scene *s, u8 index)
{
	if (index < MANA_RC_RINGS)
		return &s->qp->ring[index];
	return index == RING_ETH_SQ ? &s->eth_sq : &s->eth_rq;
}

/* The ring, then its next bytes */
static void step_wqe(struct scene *s, const u8 *data, size_t len)
{
	u8 index = data[0] % RINGS;
	struct ring *ring = pick_ring(s, index);

	if (!ring->size || len < 2)
		return;
	ring_put(s->h, ring, data + 1, MIN(len - 1, 2 * MANA_SEND_WQE_MAX));
	if (index < MANA_RC_READ_RQ || index == RING_ETH_SQ)
		ring_send_doorbell(s->h, ring);
	else
		ring_receive_doorbell(s->h, ring,
				      index == MANA_RC_RQ && s->qp->config.type == QP_RC);
}

/* As step_post(), then a word of the WQE and bits to flip in it. The numbering stays right. */
static void step_damaged_post(struct scene *s, const u8 *data, size_t len)
{
	struct wr wr = scene_request(s, data);

	wr.damage_at = data[3] % 32 * 4;
	wr.damage = get_le32(data + 4);
	post(s->qp, wr);
}

/* Register or invalidate, enum post_flags, a word of the WQE and bits to flip in it */
static void step_memory_management(struct scene *s, const u8 *data, size_t len)
{
	struct wr wr = scene_registration(s);

	if (!s->qp->ring[MANA_RC_MMQ].size)
		return;
	if (data[0] & 1)
		wr = (struct wr){ MANA_OP_LOCAL_INV, .key = wr.key };
	wr.signaled = data[1] & POST_SIGNALED;
	wr.fence = data[1] & POST_FENCE;
	wr.damage_at = data[2] % 16 * 4;
	wr.damage = get_le32(data + 3);
	post(s->qp, wr);
}

/* The area, an offset, then bytes. The model reads these again when it retransmits. */
static void step_memory(struct scene *s, const u8 *data, size_t len)
{
	const struct ring *sq = &s->qp->ring[MANA_RC_SQ];
	const u64 areas[AREAS] = {
		[AREA_PAYLOAD] = s->payload.addr,
		[AREA_BUFFER] = s->buffer.addr,
		[AREA_TRAILER] = sq->addr + sq->size,
		[AREA_SQ] = sq->addr,
	};
	size_t count = MAX(len, 2) - 2;
	void *memory = dma_map_find(s->h->map, areas[data[0] % AREAS] + data[1], &count, true);

	if (memory)
		memcpy(memory, data + 2, count);
}

/* A ring whose page to use, the kind of doorbell, and its value */
static void step_doorbell(struct scene *s, const u8 *data, size_t len)
{
	static const u32 offsets[] = {
		MANA_DB_SQ, MANA_DB_RQ, MANA_DB_PSN, MANA_DB_CQ, DOORBELL_CQ_MODERATION,
		DOORBELL_EQ,
	};
	const struct ring *ring = pick_ring(s, data[0] % RINGS);

	if (ring->size)
		host_doorbell(s->h, ring->page, offsets[data[1] % ARRAY_SIZE(offsets)],
			      get_le64(data + 2));
}

static void seed_doorbell(struct scene *s, u8 kind, u64 value)
{
	u8 data[10] = { MANA_RC_SQ, kind };

	put_le64(data + 2, value);
	seed_play(s, step_doorbell, data, sizeof(data));
}

static void seed_memory(struct scene *s, u8 area, const void *bytes, size_t len)
{
	u8 data[2 + sizeof(struct traffic_frame)] = { area };

	memcpy(data + 2, bytes, len);
	seed_play(s, step_memory, data, 2 + len);
}

/* Lets the tests' driver write @wr, and turns what it wrote into raw steps. */
static void seed_raw(struct scene *s, struct wr wr)
{
	static const u8 order[] = { MANA_RC_READ_RQ, MANA_RC_MMQ, MANA_RC_SQ };
	const struct ring *sq = &s->qp->ring[MANA_RC_SQ];
	u32 before[MANA_RC_RINGS];

	for (u32 i = 0; i < MANA_RC_RINGS; i++)
		before[i] = s->qp->ring[i].position;
	queue_wr(s->qp, wr);
	if ((s->bits & SCENE_KIND) == SCENE_RC_USER)
		seed_memory(s, AREA_TRAILER, host_ptr(s->h, sq->addr + sq->size),
			    sizeof(struct mana_rollback_trailer));

	for (u32 i = 0; i < ARRAY_SIZE(order); i++) {
		struct ring *ring = &s->qp->ring[order[i]];
		u32 len = ring->position - before[order[i]];
		u8 data[1 + MANA_SEND_WQE_MAX] = { order[i] };

		if (!len)
			continue;
		ring->position -= len;
		memcpy(data + 1, host_ptr(s->h, ring->addr + ring->position), len);
		seed_play(s, step_wqe, data, 1 + len);
	}
}

static void seed_raw_receive(struct scene *s)
{
	u8 data[1 + 48] = { MANA_RC_RQ, [5] = 2, [6] = MANA_OOB_RECV };

	for (u32 i = 0; i < 2; i++) {
		put_le64(data + 17 + 16 * i, s->buffer.addr + 2048 * (i + 1));
		put_le32(data + 25 + 16 * i, s->buffer.lkey);
		put_le32(data + 29 + 16 * i, 400);
	}
	seed_play(s, step_wqe, data, sizeof(data));
}

static void assert_all_sent(struct scene *s)
{
	SEED_BYTES(s, step_time, 5);
	assert_int_equal(model_qp(s->qp)->state, QP_RTS);
	assert_int_equal(qp_wq(model_qp(s->qp), MANA_RC_SQ)->head,
			 s->qp->ring[MANA_RC_SQ].position);
}

static void seed_request(u8 bits, u8 kind)
{
	struct scene *s = seed_begin(bits);

	seed_raw_receive(s);
	seed_raw(s, scene_request(s, (u8[]){ kind, POST_SIGNALED | POST_SPLIT, 150 }));
	assert_all_sent(s);
	seed_end(s);
}

/* The first SEND finds no receive, so all of them are fetched twice. */
static void seed_retransmission(u8 bits)
{
	struct scene *s = seed_begin(bits);

	for (u8 kind = POST_SEND; kind <= POST_READ; kind++)
		SEED_BYTES(s, step_damaged_post, kind, POST_SIGNALED, 70, 0, 0, 0, 0, 0);
	SEED_BYTES(s, step_memory, AREA_SQ, 255);
	for (u32 i = 0; i < 3; i++)
		SEED_BYTES(s, step_receive, 32);
	SEED_BYTES(s, step_time, 20);
	assert_all_sent(s);
	seed_doorbell(s, 2, (u64)s->qp->psn << 32 | 1 << 24 | s->qp->ring[MANA_RC_READ_RQ].id);
	seed_doorbell(s, 3, BIT_ULL(63) | 1024ULL << 32 | s->qp->send_cq.id);
	SEED_BYTES(s, step_reconnect, 1);
	seed_end(s);
}

static void seed_fast_registration(bool raw)
{
	struct scene *s = seed_begin(SCENE_RC);
	struct wr write = scene_request(s, (u8[]){ POST_WRITE, POST_SIGNALED, 9 });

	seed_memory(s, AREA_PAYLOAD, host_ptr(s->h, s->payload.addr), s->payload.length);
	if (raw) {
		write.key = scene_registration(s).key;
		write.addr = FAST_IOVA + DEVICE_PAGE - 4;
		seed_raw(s, scene_registration(s));
		seed_raw(s, write);
		seed_raw(s, (struct wr){ MANA_OP_LOCAL_INV, .key = write.key, .fence = true });
	} else {
		SEED_BYTES(s, step_receive, 1);
		SEED_BYTES(s, step_memory_management, 0, POST_SIGNALED, 0, 0, 0, 0, 0);
		SEED_BYTES(s, step_post, POST_SEND_INV, POST_SIGNALED, 1);
		SEED_BYTES(s, step_memory_management, 0, POST_FENCE, 0, 0, 0, 0, 0);
		SEED_BYTES(s, step_memory_management, 1, POST_SIGNALED, 0, 0, 0, 0, 0);
	}
	assert_all_sent(s);
	expect_mmq(s->qp, 1);
	SEED_BYTES(s, step_control, 0, MANA_RC_MMQ);
	seed_end(s);
}

static void seed_datagram(u8 bits)
{
	struct scene *s = seed_begin(bits);

	seed_memory(s, AREA_PAYLOAD, host_ptr(s->h, s->payload.addr), s->payload.length);
	seed_raw_receive(s);
	seed_raw(s, scene_request(s, (u8[]){ POST_SEND, POST_SIGNALED | POST_SPLIT, 20 }));
	assert_int_equal(expect_receive(s->qp, MANA_CQE_UD), ROCE_GRH_BYTES + 80);
	seed_end(s);
}

/* With checksums to fill in, and for TCP segmentation too */
static void seed_ethernet(u32 kind)
{
	struct scene *s = seed_begin(SCENE_ETHERNET);
	struct traffic_frame frame = traffic_frame(s, kind);
	u32 mss = kind & TRAFFIC_UDP ? 0 : 100;
	u32 flags = (kind & TRAFFIC_IPV6 ? BIT(3) : BIT(2) | BIT(4)) | (mss ? BIT(5) : BIT(6));
	u8 data[1 + 64] = { RING_ETH_SQ }, *wqe = data + 1;

	put_le32(wqe + 4, FIELD_PREP(MANA_WQE_MTU, mss) | (mss ? MANA_WQE_OOB_IN_SGL : 0) |
		 FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_SHORT) | 2);
	put_le32(wqe + 8, s->eth_cq << 8 | flags | 1);
	put_le32(wqe + 12, frame.l4);
	for (u32 i = 0; i < 2; i++) {
		put_le64(wqe + 32 + 16 * i, s->buffer.addr + i * frame.headers);
		put_le32(wqe + 40 + 16 * i, s->h->device[DEVICE_ETHERNET].key);
		put_le32(wqe + 44 + 16 * i, i ? frame.len - frame.headers : frame.headers);
	}

	SEED_BYTES(s, step_receive, 1);
	seed_memory(s, AREA_BUFFER, frame.bytes, frame.len);
	seed_play(s, step_wqe, data, sizeof(data));
	assert_int_equal(counter(s->node, "ethernet_tx_frames"), mss ? 3 : 1);
	seed_end(s);
}

static void write_seeds(void)
{
	for (u8 scene = SCENE_RC; scene <= SCENE_UC; scene++) {
		for (u8 kind = POST_SEND; kind <= POST_READ; kind++)
			seed_request(scene | (kind & 1 ? SCENE_IPV6 | SCENE_WRAP : 0), kind);
		if (scene != SCENE_UC)
			seed_retransmission(scene | SCENE_WRAP);
	}
	seed_fast_registration(false);
	seed_fast_registration(true);
	seed_datagram(SCENE_UD);
	seed_datagram(SCENE_GSI | SCENE_IPV6);
	for (u32 kind = 0; kind < TRAFFIC_KINDS; kind++)
		seed_ethernet(kind);
}

static step_fn * const steps[] = {
	step_wqe, step_damaged_post, step_memory_management, step_memory, step_doorbell, step_post,
	step_receive, step_time, step_control, step_reconnect,
};

const struct target target = {
	.steps = steps,
	.nr_steps = ARRAY_SIZE(steps),
	.loopback = true,
	.write_seeds = write_seeds,
};
