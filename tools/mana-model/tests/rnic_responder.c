// SPDX-License-Identifier: GPL-2.0
/* An RC responder against a scripted peer. */
#include "tests/rnic_driver.h"

static const struct qp_config kernel_qp = { .psn = 100 };
static const u8 zeros[ROCE_MAX_MTU];

static struct roce_packet request(struct pair *p, u8 opcode, u32 psn, u32 len, u32 dma_len)
{
	return (struct roce_packet){
		.opcode = opcode, .psn = psn, .ack_request = roce_traits(opcode) & ROCE_ENDS,
		.payload = zeros, .len = len,
		.addr = p->from.addr, .rkey = p->from.rkey, .dma_len = dma_len,
	};
}

static void peer_request(struct pair *p, u8 opcode, u32 psn, u32 len, u32 dma_len)
{
	peer_send(p->a, request(p, opcode, psn, len, dma_len));
}

static void expect_reply(struct pair *p, u8 syndrome, u32 psn)
{
	assert_int_equal(expect_packet(p->a, ROCE_ACK, psn).syndrome, syndrome);
}

static void acks_come_on_request_and_count_messages(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet middle = request(&p, ROCE_WRITE_MIDDLE, 101, 1024, 0);

	peer_request(&p, ROCE_WRITE_FIRST, 100, 1024, 2050);
	expect_silence(p.a);
	middle.ack_request = true;
	peer_send(p.a, middle);
	assert_int_equal(expect_packet(p.a, ROCE_ACK, 101).msn, 0);
	peer_request(&p, ROCE_WRITE_LAST, 102, 2, 0);
	assert_int_equal(expect_packet(p.a, ROCE_ACK, 102).msn, 1);
	expect_no_cqe(p.a);
	pair_free(&p);
}

static void a_late_ack_follows_the_reply_and_covers_later_sends(void **state)
{
	struct pair p = half_pair_new("ack_late_us=3000", kernel_qp);

	post_receive(p.a, sge_of(&p.from, 0, 8));
	post_receive(p.a, sge_of(&p.from, 0, 8));
	peer_request(&p, ROCE_SEND_ONLY, 100, 8, 0);
	assert_int_equal(expect_receive(p.a, MANA_CQE_SEND), 8);
	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 8) } });
	expect_packet(p.a, ROCE_SEND_ONLY, 100);
	host_advance(p.a->h, 2 * MS);
	peer_request(&p, ROCE_SEND_ONLY, 101, 8, 0);
	expect_silence(p.a);
	host_advance(p.a->h, MS);
	expect_reply(&p, ROCE_SYN_ACK, 101);
	expect_silence(p.a);
	pair_free(&p);
}

static void a_late_ack_delays_nothing_else_and_outlives_the_qp(void **state)
{
	static const enum qp_state ends[] = { QP_ERR, QP_RESET };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		struct pair p = half_pair_new("ack_late_us=3000", kernel_qp);

		for (int receives = 0; receives < 3; receives++)
			post_receive(p.a, sge_of(&p.from, 0, 8));
		peer_request(&p, ROCE_SEND_ONLY, 100, 8, 0);
		peer_request(&p, ROCE_WRITE_ONLY, 101, 8, 8);
		expect_reply(&p, ROCE_SYN_ACK, 101);

		peer_request(&p, ROCE_SEND_ONLY, 102, 8, 0);
		peer_request(&p, ROCE_READ_REQUEST, 103, 0, 8);
		expect_reply(&p, ROCE_SYN_ACK, 102);
		expect_packet(p.a, ROCE_READ_ONLY, 103);

		peer_request(&p, ROCE_SEND_ONLY, 104, 8, 0);
		expect_silence(p.a);
		assert_int_equal(test_qp_move(p.a, ends[i]), STATUS_OK);
		expect_reply(&p, ROCE_SYN_ACK, 104);
		pair_free(&p);
	}
}

static void a_gap_draws_one_nak_and_a_duplicate_is_not_run(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_receive(p.a, sge_of(&p.from, 0, 8));
	post_receive(p.a, sge_of(&p.from, 0, 8));
	peer_request(&p, ROCE_SEND_ONLY, 101, 8, 0);
	peer_request(&p, ROCE_SEND_ONLY, 102, 8, 0);
	expect_reply(&p, ROCE_SYN_SEQUENCE, 100);
	expect_silence(p.a);
	for (int i = 0; i < 2; i++) {
		peer_request(&p, ROCE_SEND_ONLY, 100, 8, 0);
		expect_reply(&p, ROCE_SYN_ACK, 100);
	}
	assert_int_equal(expect_receive(p.a, MANA_CQE_SEND), 8);
	expect_no_cqe(p.a);
	peer_request(&p, ROCE_SEND_ONLY, 102, 8, 0);
	expect_reply(&p, ROCE_SYN_SEQUENCE, 101);
	pair_free(&p);
}

static void a_write_needs_a_receive_only_for_its_immediate(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	peer_request(&p, ROCE_WRITE_FIRST, 100, 1024, 1032);
	peer_request(&p, ROCE_WRITE_LAST_IMM, 101, 8, 0);
	peer_request(&p, ROCE_SEND_ONLY, 102, 8, 0);
	expect_reply(&p, ROCE_SYN_KIND_RNR | 20, 101);
	expect_silence(p.a);
	post_receives(p.a, NULL, 0);
	peer_request(&p, ROCE_WRITE_LAST_IMM, 101, 8, 0);
	expect_reply(&p, ROCE_SYN_ACK, 101);
	assert_int_equal(expect_receive(p.a, MANA_CQE_WRITE_IMM), 1032);
	assert_memory_equal(p.from.bytes, zeros, 1032);
	pair_free(&p);
}

static void a_repeated_read_resumes_with_a_middle_packet(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet again = request(&p, ROCE_READ_REQUEST, 101, 0, 3000 - 1024);

	peer_request(&p, ROCE_READ_REQUEST, 100, 0, 3000);
	expect_packet(p.a, ROCE_READ_FIRST, 100);
	expect_packet(p.a, ROCE_READ_MIDDLE, 101);
	assert_int_equal(expect_packet(p.a, ROCE_READ_LAST, 102).len, 952);
	peer_send(p.a, again);
	expect_silence(p.a);
	again.addr += 1024;
	peer_send(p.a, again);
	assert_memory_equal(expect_packet(p.a, ROCE_READ_MIDDLE, 101).payload, p.from.bytes + 1024,
			    1024);
	expect_packet(p.a, ROCE_READ_LAST, 102);

	assert_int_equal(host_destroy(p.a->h, MANA_CMD_DESTROY_MR, p.from.handle), 0);
	peer_send(p.a, again);
	expect_silence(p.a);
	assert_int_equal(model_qp(p.a)->state, QP_RTS);
	pair_free(&p);
}

static void replies_do_not_overtake_read_data(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){ .psn = 100, .reads = 2 });

	p.a->h->link_full = true;
	peer_request(&p, ROCE_READ_REQUEST, 100, 0, 8);
	peer_request(&p, ROCE_WRITE_ONLY, 101, 0, 0);
	peer_request(&p, ROCE_READ_REQUEST, 102, 0, 0);
	p.a->h->link_full = false;
	host_run(p.a->h);
	expect_packet(p.a, ROCE_READ_ONLY, 100);
	expect_reply(&p, ROCE_SYN_ACK, 101);
	expect_packet(p.a, ROCE_READ_ONLY, 102);

	/* One READ more than the depth. */
	control_qp(p.a, "qp-stall", "response_sq");
	for (u32 psn = 103; psn < 106; psn++)
		peer_request(&p, ROCE_READ_REQUEST, psn, 0, 8);
	expect_silence(p.a);
	control_qp(p.a, "qp-resume", "response_sq");
	expect_packet(p.a, ROCE_READ_ONLY, 103);
	expect_packet(p.a, ROCE_READ_ONLY, 104);
	expect_reply(&p, ROCE_SYN_INVALID, 105);
	expect_error(p.a, MANA_RC_RQ, MANA_ERR_RX_INVALID_REQUEST);
	pair_free(&p);
}

static void expect_refusal(struct pair *p, struct roce_packet pkt, u8 syndrome, u32 code)
{
	peer_send(p->a, pkt);
	expect_reply(p, syndrome, 100);
	expect_error(p->a, MANA_RC_RQ, code);
	assert_true(take_fatal_event(p->a));
	pair_free(p);
}

static void bad_requests_are_refused_without_blaming_the_driver(void **state)
{
	static const struct {
		u8 opcode, syndrome;
		u32 len, dma_len, code;
	} cases[] = {
		{ ROCE_SEND_MIDDLE, 0x61, 1024, 0, MANA_ERR_RX_INVALID_REQUEST },
		{ 0x13, 0x61, 28, 0, MANA_ERR_RX_INVALID_REQUEST },
		{ ROCE_SEND_FIRST, 0x61, 1000, 0, MANA_ERR_RX_PACKET_LENGTH },
		{ ROCE_SEND_ONLY, 0x61, 1028, 0, MANA_ERR_RX_PACKET_LENGTH },
		{ ROCE_SEND_ONLY, 0x61, 65, 0, MANA_ERR_RX_TOO_LONG },
		{ ROCE_SEND_ONLY_INV, 0x62, 8, 0, MANA_ERR_RX_RKEY },
		{ ROCE_WRITE_ONLY, 0x61, 8, 9, MANA_ERR_RX_PACKET_LENGTH },
		{ ROCE_WRITE_FIRST, 0x61, 1024, 1000, MANA_ERR_RX_PACKET_LENGTH },
		{ ROCE_WRITE_FIRST, 0x62, 1024, PAIR_BYTES + 1, MANA_ERR_RX_RKEY_RANGE },
		{ ROCE_READ_REQUEST, 0x62, 0, PAIR_BYTES + 1, MANA_ERR_RX_RKEY_RANGE },
		{ ROCE_READ_REQUEST, 0x61, 4, 4, MANA_ERR_RX_PACKET_LENGTH },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = half_pair_new(NULL, kernel_qp);

		post_receive(p.a, sge_of(&p.from, 0, 64));
		expect_refusal(&p, request(&p, cases[i].opcode, 100, cases[i].len,
					   cases[i].dma_len), cases[i].syndrome, cases[i].code);
	}
}

static void keys_and_rights_are_enforced(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet pkt = request(&p, ROCE_WRITE_ONLY, 100, 8, 8);

	pkt.rkey ^= 1;
	expect_refusal(&p, pkt, ROCE_SYN_ACCESS, MANA_ERR_RX_RKEY);

	p = half_pair_new(NULL, kernel_qp);
	p.from = buffer_new(p.a, 64, ACCESS_LOCAL_READ | ACCESS_REMOTE_READ);
	expect_refusal(&p, request(&p, ROCE_WRITE_ONLY, 100, 8, 8), ROCE_SYN_ACCESS,
		       MANA_ERR_RX_RKEY_RIGHTS);

	p = half_pair_new(NULL, kernel_qp);
	p.from = buffer_new(p.a, 64, ACCESS_LOCAL_READ);
	post_receive(p.a, sge_of(&p.from, 0, 64));
	expect_refusal(&p, request(&p, ROCE_SEND_ONLY, 100, 8, 0), ROCE_SYN_OPERATION,
		       MANA_ERR_RX_SGE_RIGHTS);

	p = half_pair_new(NULL, (struct qp_config){ .psn = 100, .access = QP_ACCESS_REMOTE_WRITE });
	expect_refusal(&p, request(&p, ROCE_READ_REQUEST, 100, 0, 8), ROCE_SYN_INVALID,
		       MANA_ERR_RX_INVALID_REQUEST);

	p = half_pair_new("qp_access=off", (struct qp_config){ .psn = 100, .access = 1 });
	peer_request(&p, ROCE_READ_REQUEST, 100, 0, 8);
	expect_packet(p.a, ROCE_READ_ONLY, 100);
	pair_free(&p);
}

static void strangers_and_damaged_packets_are_dropped(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet pkt = request(&p, ROCE_WRITE_ONLY, 100, 8, 8);
	u8 frame[ROCE_MAX_FRAME];
	size_t len = peer_frame(p.a, pkt, frame);

	frame[len - 5] ^= 1;
	host_receive(p.a->h, frame, len);
	assert_int_equal(counter(p.left, "rx_bad_icrc"), 1);
	peer_request(&p, 0x81, 0, 16, 0);
	assert_int_equal(counter(p.left, "received_cnps"), 1);
	peer_request(&p, ROCE_UC | ROCE_WRITE_ONLY, 100, 8, 8);
	p.a->path.dst_ip[15]++;
	peer_send(p.a, pkt);
	assert_int_equal(counter(p.left, "rx_dropped"), 2);
	expect_silence(p.a);
	pair_free(&p);
}

static void the_kernel_counts_its_receives_exactly(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	u32 wqe[8] = { 0, cpu_to_le32(0x201) };

	ring_put(p.a->h, &p.a->ring[MANA_RC_RQ], wqe, sizeof(wqe));
	post_receives(p.a, NULL, 0);
	host_expect_violation(p.a->h, "receive-count");
	pair_free(&p);
}

static void random_packets_stay_inside_the_registered_memory(void **state)
{
	struct pair p = half_pair_new("error_report=cqe", kernel_qp);
	struct buffer window = p.from;
	GRand *rand = g_rand_new_with_seed(7);
	u8 *before = g_memdup2(p.from.bytes, PAIR_BYTES);
	struct mana_cqe cqe;

	window.addr += 8192;
	window.rkey = host_virtual_mr(p.a->h, p.a->pd, window.addr, 4096, window.addr,
				      ALL_ACCESS).rkey;
	for (int i = 0; i < 5000; i++) {
		static const u32 lengths[] = { 0, 8, 1024, 1024, 2048, 4096 };
		struct qp *qp = model_qp(p.a);
		struct roce_packet pkt = {
			.opcode = g_rand_int_range(rand, 0, 0x19),
			.ack_request = g_rand_boolean(rand),
			.addr = window.addr + 1024 * g_rand_int_range(rand, -1, 5),
			.rkey = window.rkey,
			.dma_len = lengths[g_rand_int_range(rand, 0, 6)],
			.syndrome = g_rand_int_range(rand, 0, 0x66),
			.payload = zeros,
			.len = lengths[g_rand_int_range(rand, 0, 4)],
		};

		if (qp->state == QP_ERR) {
			assert_int_equal(test_qp_move(p.a, QP_RESET), 0);
			test_qp_connect(p.a, 2, 0x4321);
			post_receive(p.a, sge_of(&p.from, 8192, 2048));
			post(p.a, (struct wr){ MANA_OP_READ, { sge_of(&p.from, 8192, 2048) } });
			post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 2048) } });
		}
		pkt.psn = psn_add(qp->resp.psn, g_rand_int_range(rand, -2, 4) / 2);
		peer_send(p.a, pkt);
		drop_packets(p.a);
		while (poll_cqe(p.a, &p.a->send_cq, &cqe) || poll_cqe(p.a, &p.a->recv_cq, &cqe))
			;
	}
	assert_true(counter(p.left, "rx_write_requests") > 0);
	assert_memory_equal(p.from.bytes, before, 8192);
	assert_memory_equal(p.from.bytes + 12288, before + 12288, PAIR_BYTES - 12288);
	g_free(before);
	g_rand_free(rand);
	pair_free(&p);
}

static const struct CMUnitTest rnic_responder[] = {
	cmocka_unit_test(acks_come_on_request_and_count_messages),
	cmocka_unit_test(a_late_ack_follows_the_reply_and_covers_later_sends),
	cmocka_unit_test(a_late_ack_delays_nothing_else_and_outlives_the_qp),
	cmocka_unit_test(a_gap_draws_one_nak_and_a_duplicate_is_not_run),
	cmocka_unit_test(a_write_needs_a_receive_only_for_its_immediate),
	cmocka_unit_test(a_repeated_read_resumes_with_a_middle_packet),
	cmocka_unit_test(replies_do_not_overtake_read_data),
	cmocka_unit_test(bad_requests_are_refused_without_blaming_the_driver),
	cmocka_unit_test(keys_and_rights_are_enforced),
	cmocka_unit_test(strangers_and_damaged_packets_are_dropped),
	cmocka_unit_test(the_kernel_counts_its_receives_exactly),
	cmocka_unit_test(random_packets_stay_inside_the_registered_memory),
};

TEST_SUITE(rnic_responder)
