// SPDX-License-Identifier: GPL-2.0
/* An RC requester against a scripted peer: packets, retries and PSN arming. */
#include "tests/rnic_driver.h"

#define FLOOR	(500 * MS)

static const struct qp_config kernel_qp = { .psn = 100 };
static const struct qp_config user_qp = { .psn = 100, .user = true };

static void post_send(struct pair *p, u32 length, bool signaled)
{
	post(p->a, (struct wr){ MANA_OP_SEND, { sge_of(&p->from, 0, length) },
	     .signaled = signaled });
}

static void post_read(struct pair *p, u32 length)
{
	post(p->a, (struct wr){ MANA_OP_READ, { sge_of(&p->from, 0, length) }, 0x5000, 0x77 });
}

static void peer_read_data(struct pair *p, u8 opcode, u32 psn, u32 length)
{
	u8 data[ROCE_MAX_MTU];

	memset(data, psn, length);
	peer_send(p->a, (struct roce_packet){ .opcode = opcode, .psn = psn, .payload = data,
		  .len = length, .syndrome = ROCE_SYN_ACK });
}

static void a_message_is_cut_at_the_mtu(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet pkt;

	post(p.a, (struct wr){ MANA_OP_WRITE_IMM,
	     { sge_of(&p.from, 0, 1500), sge_of(&p.from, 1500, 549) },
	     0xaabbccdd00112233, 0x77, 0x11223344, .solicited = true });
	pkt = expect_packet(p.a, ROCE_WRITE_FIRST, 100);
	assert_int_equal(pkt.addr, 0xaabbccdd00112233);
	assert_int_equal(pkt.rkey, 0x77);
	assert_int_equal(pkt.dma_len, 2049);
	assert_int_equal(pkt.dst_qpn, 0x4321);
	assert_int_equal(pkt.path.hop_limit, 17);
	assert_int_equal(pkt.path.traffic_class, 26 << 2);
	assert_false(pkt.ack_request || pkt.solicited);
	pkt = expect_packet(p.a, ROCE_WRITE_MIDDLE, 101);
	assert_memory_equal(pkt.payload, p.from.bytes + 1024, 1024);
	pkt = expect_packet(p.a, ROCE_WRITE_LAST_IMM, 102);
	assert_int_equal(pkt.len, 1);
	assert_int_equal(pkt.imm, 0x11223344);
	assert_true(pkt.ack_request && pkt.solicited);
	expect_silence(p.a);
	pair_free(&p);
}

static void the_window_bounds_what_is_unacknowledged(void **state)
{
	struct pair p = half_pair_new("window=8,ack_every=65536", kernel_qp);

	post_send(&p, 20 * 1024, false);
	for (u32 i = 0; i < 8; i++) {
		u8 opcode = i ? ROCE_SEND_MIDDLE : ROCE_SEND_FIRST;

		assert_int_equal(expect_packet(p.a, opcode, 100 + i).ack_request, i == 7);
	}
	expect_silence(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 102);
	assert_int_equal(drop_packets(p.a), 3);
	pair_free(&p);
}

static void a_full_link_delays_packets_and_costs_no_retry(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	p.a->h->link_full = true;
	post_send(&p, 8, false);
	host_advance(p.a->h, 20 * FLOOR);
	expect_silence(p.a);
	p.a->h->link_full = false;
	host_run(p.a->h);
	expect_packet(p.a, ROCE_SEND_ONLY, 100);
	assert_int_equal(counter(p.left, "requester_timeout"), 0);
	pair_free(&p);
}

static void a_sequence_nak_resumes_in_mid_message_with_fresh_data(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_send(&p, 3000, false);
	post_send(&p, 8, false);
	assert_int_equal(drop_packets(p.a), 4);
	p.from.bytes[1024] ^= 0xff;
	peer_reply(p.a, ROCE_SYN_SEQUENCE, 101);
	peer_reply(p.a, ROCE_SYN_SEQUENCE, 101);
	assert_int_equal(expect_packet(p.a, ROCE_SEND_MIDDLE, 101).payload[0], p.from.bytes[1024]);
	expect_packet(p.a, ROCE_SEND_LAST, 102);
	expect_packet(p.a, ROCE_SEND_ONLY, 103);
	expect_silence(p.a);
	expect_armed(p.a, 100);
	assert_int_equal(counter(p.left, "requester_oos_nak"), 1);
	assert_int_equal(counter(p.left, "retransmitted_packets"), 3);
	pair_free(&p);
}

static void silence_uses_up_the_retries(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_send(&p, 8, false);
	for (int i = 0; i < 8; i++) {
		expect_packet(p.a, ROCE_SEND_ONLY, 100);
		host_advance(p.a->h, FLOOR - 1);
		expect_silence(p.a);
		expect_no_cqe(p.a);
		host_advance(p.a->h, 1);
	}
	expect_silence(p.a);
	assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, MANA_ERR_RETRIES), 100);
	assert_true(take_fatal_event(p.a));
	assert_int_equal(counter(p.left, "requester_retries_exceeded"), 1);
	pair_free(&p);
}

static void progress_restores_the_retries(void **state)
{
	struct pair p = half_pair_new("ack_floor_ms=0", kernel_qp);

	post_send(&p, 3000, false);
	for (u32 psn = 100; psn < 103; psn++) {
		host_advance(p.a->h, 7 * (4096ULL << 14));
		peer_reply(p.a, ROCE_SYN_ACK, psn);
	}
	host_advance(p.a->h, 20 * FLOOR);
	assert_int_equal(counter(p.left, "requester_timeout"), 21);
	assert_int_equal(model_qp(p.a)->state, QP_RTS);
	pair_free(&p);
}

static void rnr_naks_delay_the_resend_until_their_count_runs_out(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){ .psn = 100, .rnr_retry = 2 });

	post_send(&p, 8, false);
	for (int i = 0; i < 3; i++) {
		expect_packet(p.a, ROCE_SEND_ONLY, 100);
		expect_no_cqe(p.a);
		peer_reply(p.a, ROCE_SYN_KIND_RNR | 20, 100);
		host_advance(p.a->h, 10 * MS);
		expect_silence(p.a);
		host_advance(p.a->h, MS);
	}
	assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, MANA_ERR_RNR_RETRIES), 100);
	pair_free(&p);
}

static void a_fatal_nak_acknowledges_what_came_before(void **state)
{
	for (u32 i = 0; i < 3; i++) {
		struct pair p = half_pair_new(NULL, kernel_qp);

		post_send(&p, 8, false);
		post_send(&p, 8, false);
		peer_reply(p.a, ROCE_SYN_INVALID + i, 101);
		expect_armed(p.a, 100);
		assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, 0x161 + i), 101);
		pair_free(&p);
	}
}

static void a_fatal_nak_behind_an_unfinished_read_names_either_psn(void **state)
{
	for (u32 own = 0; own < 2; own++) {
		struct pair p = half_pair_new(own ? "nak_names=own" : NULL, kernel_qp);

		post_read(&p, 8);
		post_send(&p, 8, false);
		peer_reply(p.a, ROCE_SYN_ACCESS, 101);
		assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, 0x162), 100 + own);
		pair_free(&p);
	}
}

static void responses_for_psns_never_sent_are_ignored(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_send(&p, 8, false);
	peer_reply(p.a, ROCE_SYN_ACK, 101);
	peer_reply(p.a, ROCE_SYN_ACCESS, 101);
	peer_reply(p.a, ROCE_SYN_ACCESS, 99);
	peer_read_data(&p, ROCE_READ_ONLY, 100, 8);
	expect_no_cqe(p.a);
	pair_free(&p);
}

static void a_gap_in_read_data_asks_for_the_rest(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct roce_packet pkt;

	post_read(&p, 3000);
	assert_int_equal(expect_packet(p.a, ROCE_READ_REQUEST, 100).dma_len, 3000);
	peer_read_data(&p, ROCE_READ_FIRST, 100, 1024);
	peer_read_data(&p, ROCE_READ_LAST, 102, 952);
	pkt = expect_packet(p.a, ROCE_READ_REQUEST, 101);
	assert_int_equal(pkt.addr, 0x5000 + 1024);
	assert_int_equal(pkt.dma_len, 3000 - 1024);
	expect_armed(p.a, 100);
	arm_psn(p.a, 102);
	peer_read_data(&p, ROCE_READ_FIRST, 101, 1024);
	peer_read_data(&p, ROCE_READ_LAST, 102, 952);
	expect_armed(p.a, 102);
	for (u32 i = 0; i < 3000; i++)
		assert_int_equal(p.from.bytes[i], 100 + i / 1024);
	pair_free(&p);
}

static void an_ack_does_not_pass_an_unfinished_read(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_send(&p, 8, false);
	post_read(&p, 8);
	post_send(&p, 8, false);
	drop_packets(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 102);
	expect_armed(p.a, 100);
	expect_packet(p.a, ROCE_READ_REQUEST, 101);
	expect_packet(p.a, ROCE_SEND_ONLY, 102);
	assert_int_equal(counter(p.left, "requester_implicit_nak"), 1);
	pair_free(&p);
}

static void read_data_of_the_wrong_length_fails_the_qp(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_read(&p, 8);
	peer_read_data(&p, ROCE_READ_ONLY, 100, 12);
	assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, MANA_ERR_RX_READ_LENGTH), 100);
	pair_free(&p);
}

static void reads_wait_for_the_depth_and_a_fence_for_reads(void **state)
{
	for (int user = 0; user < 2; user++) {
		struct pair p = half_pair_new(NULL, (struct qp_config){ .user = user, .reads = 2 });

		for (int i = 0; i < 3; i++)
			post_read(&p, 8);
		post(p.a, (struct wr){ MANA_OP_SEND, .fence = true });
		assert_int_equal(drop_packets(p.a), 2);
		peer_read_data(&p, ROCE_READ_ONLY, 0, 8);
		expect_packet(p.a, ROCE_READ_REQUEST, 2);
		peer_read_data(&p, ROCE_READ_ONLY, 1, 8);
		expect_silence(p.a);
		peer_read_data(&p, ROCE_READ_ONLY, 2, 8);
		expect_packet(p.a, ROCE_SEND_ONLY, 3);
		pair_free(&p);
	}
}

static void a_wqe_that_changes_before_its_ack_is_caught(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	post_send(&p, 8, false);
	put_le32(host_ptr(p.a->h, p.a->ring[MANA_RC_SQ].addr + 60), 4);
	host_advance(p.a->h, FLOOR);
	host_expect_violation(p.a->h, "wqe-changed");
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_CORRUPT_WQE);
	pair_free(&p);
}

static void the_trailer_must_bracket_each_wqe_that_is_resent(void **state)
{
	/* Signature, size, a left edge past the first WQE, a right one short of the last. */
	static const u32 wrong[] = { 0, 8, 2, 0 };

	for (u32 word = 0; word < ARRAY_SIZE(wrong); word++) {
		struct pair p = half_pair_new(NULL, user_qp);
		const struct ring *sq = &p.a->ring[MANA_RC_SQ];

		post_send(&p, 8, false);
		post_send(&p, 8, false);
		host_advance(p.a->h, FLOOR);
		assert_int_equal(drop_packets(p.a), 4);
		assert_int_equal(counter(p.left, "trailer_checks"), 2);
		put_le32(host_ptr(p.a->h, sq->addr + sq->size + 4 * word), wrong[word]);
		host_advance(p.a->h, FLOOR);
		host_expect_violation(p.a->h, "rollback-trailer");
		pair_free(&p);
	}
}

static void a_kernel_arm_fires_once_and_only_for_its_psn(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){ .psn = 0xfffffe });

	for (int i = 0; i < 5; i++)
		post_send(&p, 8, true);
	peer_reply(p.a, ROCE_SYN_ACK, 0xfffffe);
	expect_armed(p.a, 0xfffffe);
	arm_psn(p.a, 0);
	peer_reply(p.a, ROCE_SYN_ACK, 0xffffff);
	expect_no_cqe(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 0);
	expect_armed(p.a, 0);
	peer_reply(p.a, ROCE_SYN_ACK, 2);
	expect_no_cqe(p.a);
	arm_psn(p.a, 1);
	expect_armed(p.a, 2);
	pair_free(&p);
}

static void a_kernel_driver_arms_once_and_forwards(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	arm_psn(p.a, 100);
	host_expect_violation(p.a->h, "arm-twice");
	post_send(&p, 8, true);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	arm_psn(p.a, 100);
	host_expect_violation(p.a->h, "arm-backwards");
	expect_armed(p.a, 100);
	arm_psn(p.a, 0x1000065);
	host_expect_violation(p.a->h, "arm-value");
	pair_free(&p);
}

static void a_user_qp_hears_of_signaled_sends_and_never_twice(void **state)
{
	for (int bare = 0; bare < 2; bare++) {
		struct pair p = half_pair_new(bare ? "user_arm_progress=0,user_arm_signaled=0" :
						     NULL, user_qp);

		post_send(&p, 8, true);
		post_send(&p, 8, false);
		arm_psn(p.a, 101);
		peer_reply(p.a, ROCE_SYN_ACK, 100);
		if (!bare)
			expect_armed(p.a, 100);
		expect_no_cqe(p.a);
		arm_psn(p.a, 100);
		if (bare)
			expect_armed(p.a, 100);
		expect_no_cqe(p.a);
		pair_free(&p);
	}
}

static void a_second_arm_can_be_dropped_or_add_a_cqe(void **state)
{
	struct pair p = half_pair_new("second_arm=dropped", user_qp);

	post_send(&p, 2000, false);
	arm_psn(p.a, 101);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	pair_free(&p);

	p = half_pair_new("second_arm=adds", user_qp);
	arm_psn(p.a, 101);
	expect_armed(p.a, 99);
	pair_free(&p);
}

static void an_early_report_may_be_answered_with_the_same_arm(void **state)
{
	struct pair p = half_pair_new("early_arm=100", kernel_qp);

	post_send(&p, 3000, true);
	for (u32 psn = 100; psn < 103; psn++) {
		peer_reply(p.a, ROCE_SYN_ACK, psn);
		expect_armed(p.a, psn);
		arm_psn(p.a, MAX(102, psn + 1));
	}
	pair_free(&p);
}

static void a_reported_nak_allows_one_repeated_arm(void **state)
{
	for (int ack_first = 0; ack_first < 2; ack_first++) {
		struct pair p = half_pair_new("nak_arm=on", kernel_qp);
		struct mana_cqe cqe;

		post_send(&p, 8, true);
		peer_reply(p.a, ROCE_SYN_KIND_RNR | 1, 100);
		host_advance(p.a->h, 2 * MS);
		cqe = expect_cqe(p.a, MANA_RC_READ_RQ, MANA_CQE_ARMED);
		assert_int_equal(FIELD_GET(MANA_CQE_SYNDROME, le32_to_cpu(cqe.ack.aeth)), 0x21);
		if (ack_first)
			peer_reply(p.a, ROCE_SYN_ACK, 100);
		arm_psn(p.a, 100);
		peer_reply(p.a, ROCE_SYN_ACK, 100);
		expect_armed(p.a, 100);
		expect_no_cqe(p.a);
		arm_psn(p.a, 101);
		pair_free(&p);
	}
}

static void only_signaled_requests_may_ask_for_an_ack(void **state)
{
	struct pair p = half_pair_new("ack_request=signaled", kernel_qp);

	post_send(&p, 8, false);
	assert_false(expect_packet(p.a, ROCE_SEND_ONLY, 100).ack_request);
	host_advance(p.a->h, 20 * FLOOR);
	expect_silence(p.a);
	expect_no_cqe(p.a);

	post_send(&p, 8, true);
	assert_true(expect_packet(p.a, ROCE_SEND_ONLY, 101).ack_request);
	for (u32 i = 1; i <= 32; i++) {
		post_send(&p, 8, false);
		assert_int_equal(expect_packet(p.a, ROCE_SEND_ONLY, 101 + i).ack_request, i == 32);
	}
	pair_free(&p);
}

static void an_arm_may_wait_for_a_signaled_request_and_name_its_own_psn(void **state)
{
	struct pair p = half_pair_new("arm_needs_signaled=on,arm_names=armed", kernel_qp);

	post_send(&p, 8, false);
	post_send(&p, 8, true);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_no_cqe(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 101);
	expect_armed(p.a, 100);
	arm_psn(p.a, 101);
	expect_armed(p.a, 101);
	pair_free(&p);
}

static void an_answer_may_keep_the_syndrome_of_the_last_nak(void **state)
{
	struct pair p = half_pair_new("arm_syndrome=stale", kernel_qp);
	struct mana_cqe cqe;

	post_send(&p, 8, true);
	peer_reply(p.a, ROCE_SYN_KIND_RNR | 1, 100);
	host_advance(p.a->h, 2 * MS);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	cqe = expect_cqe(p.a, MANA_RC_READ_RQ, MANA_CQE_ARMED);
	assert_int_equal(le32_to_cpu(cqe.ack.aeth), 0x21000001);
	pair_free(&p);
}

static void a_kernel_qp_may_get_the_rules_of_libmana(void **state)
{
	struct pair p = half_pair_new("libmana_rules=on", kernel_qp);

	post_send(&p, 8, true);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	post_send(&p, 8, true);
	post_send(&p, 8, true);
	arm_psn(p.a, 102);
	peer_reply(p.a, ROCE_SYN_ACK, 101);
	expect_armed(p.a, 101);

	test_qp_move(p.a, QP_ERR);
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_NOT_EMPTY);
	pair_free(&p);
}

static void held_acks_count_when_they_are_let_go(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	control_qp(p.a, "qp-stall", "acks");
	post_read(&p, 8);
	peer_read_data(&p, ROCE_READ_ONLY, 100, 8);
	host_advance(p.a->h, 20 * FLOOR);
	expect_no_cqe(p.a);
	control_qp(p.a, "qp-resume", "acks");
	expect_armed(p.a, 100);
	assert_int_equal(p.from.bytes[7], 100);
	assert_int_equal(drop_packets(p.a), 1);
	pair_free(&p);
}

static const struct CMUnitTest rnic_requester[] = {
	cmocka_unit_test(a_message_is_cut_at_the_mtu),
	cmocka_unit_test(the_window_bounds_what_is_unacknowledged),
	cmocka_unit_test(a_full_link_delays_packets_and_costs_no_retry),
	cmocka_unit_test(a_sequence_nak_resumes_in_mid_message_with_fresh_data),
	cmocka_unit_test(silence_uses_up_the_retries),
	cmocka_unit_test(progress_restores_the_retries),
	cmocka_unit_test(rnr_naks_delay_the_resend_until_their_count_runs_out),
	cmocka_unit_test(a_fatal_nak_acknowledges_what_came_before),
	cmocka_unit_test(a_fatal_nak_behind_an_unfinished_read_names_either_psn),
	cmocka_unit_test(responses_for_psns_never_sent_are_ignored),
	cmocka_unit_test(a_gap_in_read_data_asks_for_the_rest),
	cmocka_unit_test(an_ack_does_not_pass_an_unfinished_read),
	cmocka_unit_test(read_data_of_the_wrong_length_fails_the_qp),
	cmocka_unit_test(reads_wait_for_the_depth_and_a_fence_for_reads),
	cmocka_unit_test(a_wqe_that_changes_before_its_ack_is_caught),
	cmocka_unit_test(the_trailer_must_bracket_each_wqe_that_is_resent),
	cmocka_unit_test(a_kernel_arm_fires_once_and_only_for_its_psn),
	cmocka_unit_test(a_kernel_driver_arms_once_and_forwards),
	cmocka_unit_test(a_user_qp_hears_of_signaled_sends_and_never_twice),
	cmocka_unit_test(a_second_arm_can_be_dropped_or_add_a_cqe),
	cmocka_unit_test(an_early_report_may_be_answered_with_the_same_arm),
	cmocka_unit_test(a_reported_nak_allows_one_repeated_arm),
	cmocka_unit_test(only_signaled_requests_may_ask_for_an_ack),
	cmocka_unit_test(an_arm_may_wait_for_a_signaled_request_and_name_its_own_psn),
	cmocka_unit_test(an_answer_may_keep_the_syndrome_of_the_last_nak),
	cmocka_unit_test(a_kernel_qp_may_get_the_rules_of_libmana),
	cmocka_unit_test(held_acks_count_when_they_are_let_go),
};

TEST_SUITE(rnic_requester)
