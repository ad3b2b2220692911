// SPDX-License-Identifier: GPL-2.0
/* Data between two models, on a good link and on a bad one. */
#include "tests/rnic_driver.h"

static void check_every_operation(struct qp_config config)
{
	static const u32 lengths[] = { 0, 1, 1023, 1024, 1025, 200000 };
	struct pair p = pair_new(NULL, config);
	struct mana_cqe cqe;

	for (u32 i = 0; i < 5 * ARRAY_SIZE(lengths); i++) {
		static const u8 opcodes[] = {
			MANA_OP_SEND, MANA_OP_SEND_IMM, MANA_OP_WRITE, MANA_OP_WRITE_IMM,
			MANA_OP_READ,
		};
		static const u8 types[] = { MANA_CQE_SEND, MANA_CQE_SEND_IMM, 0, 6, 0 };
		u32 length = lengths[i / 5], part = length / 3, type = types[i % 5];
		u32 offset = p.b->ring[MANA_RC_RQ].position, imm = i % 5 ? 0xc0de0000 + i : 0;
		const struct sge landing[] = { sge_of(&p.to, 0, 7), sge_of(&p.to, 7, 200000) };

		fill_pattern(p.from.bytes, length, i);
		fill_pattern(p.to.bytes, length, ~i);
		if (type)
			post_receives(p.b, landing, 2);
		post(p.a, (struct wr){ opcodes[i % 5], { sge_of(&p.from, 0, part),
		     sge_of(&p.from, part, length - part) },
		     p.to.addr, p.to.rkey, imm });
		pair_exchange(&p);
		assert_memory_equal(p.to.bytes, p.from.bytes, length);
		assert_int_equal(model_qp(p.a)->req.messages.length, 0);
		if (!type)
			continue;
		cqe = expect_cqe(p.b, MANA_RC_RQ, type);
		assert_int_equal(le32_to_cpu(cqe.recv.length), length);
		assert_int_equal(le32_to_cpu(cqe.recv.wqe_offset), offset);
		if (imm)
			assert_int_equal(le32_to_cpu(cqe.recv.imm), imm);
	}
	expect_no_cqe(p.b);
	assert_int_equal(counter(p.left, "retransmitted_packets"), 0);
	assert_int_equal(counter(p.left, "tx_bytes"), counter(p.right, "rx_bytes"));
	assert_int_equal(counter(p.right, "rx_send_requests"), 12);
	assert_int_equal(counter(p.right, "rx_write_requests"), 12);
	assert_int_equal(counter(p.right, "rx_read_requests"), 6);
	assert_int_equal(counter(p.right, "rx_send_bytes"), 2 * 203073);
	assert_int_equal(counter(p.right, "rx_write_bytes"), 2 * 203073);
	assert_int_equal(counter(p.left, "rx_read_bytes"), 203073);
	assert_int_equal(counter(p.left, "tx_rc_packets"), counter(p.right, "rx_rc_packets"));
	pair_free(&p);
}

static void kernel_qps_carry_every_operation(void **state)
{
	check_every_operation((struct qp_config){ .psn = 0xffff00 });
}

static void user_qps_carry_every_operation(void **state)
{
	check_every_operation((struct qp_config){ .user = true, .mtu = 256 });
}

static void fixed_size_user_qps_carry_every_operation_over_ipv6(void **state)
{
	check_every_operation((struct qp_config){ .user = true, .fixed = true, .ipv6 = true,
			      .mtu = 4096 });
}

static void two_qps_of_one_adapter_talk_without_the_link(void **state)
{
	struct node *node = node_new(1, NULL);
	struct test_qp *a = test_qp_new(node, (struct qp_config){});
	struct test_qp *b = test_qp_new(node, (struct qp_config){});
	struct buffer buffer = buffer_new(a, 2 << 20, ALL_ACCESS);

	test_qp_connect(a, 1, b->number);
	test_qp_connect(b, 1, a->number);
	fill_pattern(buffer.bytes, 1 << 20, 5);
	post(a, (struct wr){ MANA_OP_READ, { sge_of(&buffer, 1 << 20, 1 << 20) }, buffer.addr,
	     buffer.rkey });
	assert_memory_equal(buffer.bytes, buffer.bytes + (1 << 20), 1 << 20);
	expect_silence(a);
	node_free(node);
}

static void a_qp_is_like_new_after_reset(void **state)
{
	struct pair p = pair_new(NULL, (struct qp_config){ .psn = 7 });

	for (int round = 0; round < 2; round++) {
		post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, round, 100) } });
		pair_advance(&p, 5 * MS);
		expect_no_cqe(p.a);
		post_receive(p.b, sge_of(&p.to, 0, 100));
		pair_advance(&p, 10 * MS);
		expect_armed(p.a, 7);
		assert_int_equal(expect_cqe(p.b, MANA_RC_RQ, MANA_CQE_SEND).recv.wqe_offset, 0);
		assert_memory_equal(p.to.bytes, p.from.bytes + round, 100);

		assert_int_equal(test_qp_move(p.a, QP_RESET), 0);
		assert_int_equal(test_qp_move(p.b, QP_RESET), 0);
		test_qp_connect(p.a, 2, p.b->number);
		test_qp_connect(p.b, 1, p.a->number);
	}
	pair_free(&p);
}

#define SLOTS		8
#define SLOT_BYTES	(PAIR_BYTES / SLOTS / 2)

/* One direction of a stream. Each request owns a slot of both buffers until it completes. */
struct stream {
	struct test_qp *qp, *peer;
	struct buffer own, remote;
	u32 base;
	u32 posted, done, receives_due;
	struct {
		u32 last_psn, length;
		bool receives;
	} slot[SLOTS];
};

static void stream_post(struct stream *s, GRand *rand)
{
	static const u8 opcodes[] = {
		MANA_OP_SEND, MANA_OP_WRITE, MANA_OP_WRITE_IMM, MANA_OP_READ, MANA_OP_READ,
	};
	u32 index = s->posted++ % SLOTS, at = s->base + index * SLOT_BYTES;
	u32 length = g_rand_int_range(rand, 0, g_rand_boolean(rand) ? SLOT_BYTES : 300);
	u8 opcode = opcodes[g_rand_int_range(rand, 0, ARRAY_SIZE(opcodes))];

	fill_pattern(s->own.bytes + at, length, g_rand_int(rand));
	fill_pattern(s->remote.bytes + at, length, g_rand_int(rand));
	s->slot[index].receives = opcode == MANA_OP_SEND || opcode == MANA_OP_WRITE_IMM;
	if (s->slot[index].receives)
		post_receive(s->peer, sge_of(&s->remote, at, length));
	post(s->qp, (struct wr){ opcode, { sge_of(&s->own, at, length) }, s->remote.addr + at,
	     s->remote.rkey, .signaled = true, .fence = !g_rand_int_range(rand, 0, 8) });
	s->slot[index].last_psn = psn_add(s->qp->psn, -1);
	s->slot[index].length = length;
}

static void stream_retire(struct stream *s, u32 psn)
{
	for (; s->done != s->posted; s->done++) {
		u32 index = s->done % SLOTS, at = s->base + index * SLOT_BYTES;
		struct mana_cqe cqe;

		if (psn_diff(psn, s->slot[index].last_psn) < 0)
			break;
		assert_memory_equal(s->own.bytes + at, s->remote.bytes + at, s->slot[index].length);
		if (!s->slot[index].receives)
			continue;
		assert_true(poll_cqe(s->peer, &s->peer->recv_cq, &cqe));
		assert_int_equal(le32_to_cpu(cqe.recv.length), s->slot[index].length);
	}
}

static void stream_poll(struct stream *s, u32 *armed)
{
	struct mana_cqe cqe;

	while (poll_cqe(s->qp, &s->qp->send_cq, &cqe)) {
		assert_int_equal(FIELD_GET(MANA_CQE_TYPE, le32_to_cpu(cqe.head)), MANA_CQE_ARMED);
		if (s->qp->h->m->rnic->opt.arm_syndrome != ARM_SYNDROME_ACK ||
		    !(le32_to_cpu(cqe.ack.aeth) & MANA_CQE_NOT_ACK)) {
			stream_retire(s, cqe_seq(&cqe));
			*armed = s->done == s->posted ? psn_add(cqe_seq(&cqe), 1) :
							s->slot[s->done % SLOTS].last_psn;
		}
		arm_psn(s->qp, *armed);
	}
}

static void stream_both_ways(u32 seed, bool user)
{
	char *options = g_strdup_printf("seed=%u,loss=5,duplicate=2,reorder=2,%s", seed,
					"impair=send,ack_floor_ms=0,max_outbound_reads=4");
	struct pair p = pair_new(options, (struct qp_config){ .user = user, .psn = 0xfffe00 });
	struct stream streams[] = {
		{ p.a, p.b, p.from, p.to, 0 },
		{ p.b, p.a, p.to, p.from, PAIR_BYTES / 2 },
	};
	GRand *rand = g_rand_new_with_seed(seed);
	u32 armed[] = { 0xfffe00, 0xfffe00 };
	const u32 total = 150;

	for (int step = 0; streams[0].done < total || streams[1].done < total; step++) {
		assert_true(step < 5000);
		for (int i = 0; i < 2; i++) {
			while (streams[i].posted < MIN(total, streams[i].done + SLOTS))
				stream_post(&streams[i], rand);
			host_advance(streams[i].qp->h, 10 * MS);
			pair_exchange(&p);
			stream_poll(&streams[i], &armed[i]);
		}
	}
	expect_no_cqe(p.a);
	expect_no_cqe(p.b);
	assert_true(counter(p.left, "retransmitted_packets") > 0);
	assert_true(counter(p.left, "responder_dup_request") > 0);
	assert_int_equal(counter(p.left, "trailer_checks") > 0, user);
	g_rand_free(rand);
	g_free(options);
	pair_free(&p);
}

static void every_byte_arrives_once_despite_loss_duplicates_and_reordering(void **state)
{
	for (u32 seed = 1; seed <= 16; seed++)
		stream_both_ways(seed, seed % 4 == 0);
}

static const struct CMUnitTest rnic_transfer[] = {
	cmocka_unit_test(kernel_qps_carry_every_operation),
	cmocka_unit_test(user_qps_carry_every_operation),
	cmocka_unit_test(fixed_size_user_qps_carry_every_operation_over_ipv6),
	cmocka_unit_test(two_qps_of_one_adapter_talk_without_the_link),
	cmocka_unit_test(a_qp_is_like_new_after_reset),
	cmocka_unit_test(every_byte_arrives_once_despite_loss_duplicates_and_reordering),
};

TEST_SUITE(rnic_transfer)
