// SPDX-License-Identifier: GPL-2.0
/* Malformed WQEs, and how a QP's failure is reported. */
#include "tests/rnic_driver.h"

#define LAG	(2 * MS)

static const struct qp_config kernel_qp = { .psn = 100 };
static const struct qp_config user_qp = { .psn = 100, .user = true };

static u32 count_cqes(struct test_qp *qp)
{
	struct mana_cqe cqe;
	u32 count = 0;

	while (poll_cqe(qp, &qp->send_cq, &cqe) || poll_cqe(qp, &qp->recv_cq, &cqe))
		count++;
	return count;
}

static void each_broken_rule_of_a_wqe_is_named(void **state)
{
	static const struct {
		u32 opcode, at, flip, code;
		const char *rule;
	} cases[] = {
		{ MANA_OP_SEND, 8, 1 << 8, 0x211, "sequence-number" },		/* PSN */
		{ MANA_OP_SEND, 12, 2, 0x211, "sequence-number" },		/* SSN */
		{ MANA_OP_SEND, 36, 1, 0x211, "sequence-number" },		/* FSN */
		{ MANA_OP_READ, 32, 2, 0x211, "sequence-number" },		/* RSN */
		{ MANA_OP_SEND, 4, 0xc00 << 16, 0x217, "wqe-mtu" },
		{ MANA_OP_SEND, 8, MANA_OP_SEND ^ 11, 0x215, "wqe-opcode" },
		{ MANA_OP_WRITE, 4, MANA_WQE_CHECK_SN, 0x211, "wqe-header" },
		{ MANA_OP_READ, 4, MANA_WQE_CHECK_RSN, 0x211, "wqe-header" },
		{ MANA_OP_SEND, 0, MANA_WQE_GEN1, 0x211, "wqe-header" },
		{ MANA_OP_SEND, 4, MANA_WQE_FENCE_EXT, 0x211, "wqe-fence" },
		{ MANA_OP_SEND, 8, MANA_OOB_FENCE, 0x211, "wqe-fence" },
		{ MANA_OP_SEND, 16, 1, 0x211, "wqe-reserved" },
		{ MANA_OP_WRITE, 44, 1, 0x211, "wqe-reserved" },
		{ MANA_OP_WRITE, 28, 1, 0x216, "wqe-length" },
		{ MANA_OP_READ, 28, 1, 0x216, "wqe-length" },
		{ MANA_OP_SEND, 60, 1 << 24, 0x216, "wqe-length" },
		{ MANA_OP_LOCAL_INV, 8, 2 << 8, 0x211, "sequence-number" },	/* FSN */
		{ MANA_OP_LOCAL_INV, 12, 1, 0x211, "sequence-number" },		/* SSN */
		{ MANA_OP_LOCAL_INV, 36, 1, 0x211, "sequence-number" },		/* PSN */
		{ MANA_OP_LOCAL_INV, 8, 12 ^ 11, 0x215, "wqe-opcode" },
		{ MANA_OP_LOCAL_INV, 4, MANA_WQE_FENCE, 0x211, "wqe-header" },
		{ MANA_OP_REG_MR, 4, MANA_WQE_OOB_IN_SGL, 0x211, "wqe-header" },
		{ MANA_OP_LOCAL_INV, 8, MANA_OOB_SOLICITED, 0x211, "wqe-reserved" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = half_pair_new(NULL, kernel_qp);
		bool mmq = cases[i].opcode >= MANA_OP_REG_MR;
		struct wr wr = { cases[i].opcode, .damage_at = cases[i].at,
				 .damage = cases[i].flip };

		if (!mmq)
			wr.sge[0] = sge_of(&p.from, 0, 8);
		post(p.a, wr);
		host_expect_violation(p.a->h, cases[i].rule);
		expect_error(p.a, mmq ? MANA_RC_MMQ : MANA_RC_SQ, cases[i].code);
		expect_silence(p.a);
		pair_free(&p);
	}
}

static void a_wqe_must_fill_its_slot(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	p.a->config.slot = 64;
	post(p.a, (struct wr){ MANA_OP_SEND });
	host_expect_violation(p.a->h, "wqe-size");
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_WQE_SIZE);
	pair_free(&p);
}

static void a_read_is_announced_after_its_scatter_list(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	queue_wr(p.a, (struct wr){ MANA_OP_READ, { sge_of(&p.from, 0, 8) } });
	ring_send_doorbell(p.a->h, &p.a->ring[MANA_RC_SQ]);
	host_expect_violation(p.a->h, "doorbell-order");
	expect_error(p.a, MANA_RC_READ_RQ, MANA_ERR_RX_NO_WQE);
	pair_free(&p);
}

static void the_extended_format_needs_its_feature(void **state)
{
	struct pair p = half_pair_new("extended_wqe=off", kernel_qp);

	post(p.a, (struct wr){ MANA_OP_SEND });
	host_expect_violation(p.a->h, "feature-off");
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_WQE_FIELD);
	pair_free(&p);
}

static void a_programs_wqes_can_be_excused(void **state)
{
	struct pair p = half_pair_new("user_violations=off", user_qp);

	post(p.a, (struct wr){ MANA_OP_SEND, .damage_at = 12, .damage = 2 });
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_WQE_FIELD);
	pair_free(&p);
}

static void nothing_is_sent_before_rts(void **state)
{
	struct node *node = node_new(1, NULL);
	struct test_qp *qp = test_qp_new(node, kernel_qp);

	post_receives(qp, NULL, 0);
	host_expect_violation(node->h, "post-state");
	assert_int_equal(test_qp_move(qp, QP_INIT), 0);
	post_receives(qp, NULL, 0);
	post(qp, (struct wr){ MANA_OP_SEND });
	host_expect_violation(node->h, "post-state");
	expect_error(qp, MANA_RC_SQ, MANA_ERR_TX_QP_STATE);
	node_free(node);
}

static struct pair good_send_then_bad_key(const char *options)
{
	struct pair p = half_pair_new(options, kernel_qp);

	post(p.a, (struct wr){ MANA_OP_SEND });
	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 2048), { 8, 0xbad00, 8 } } });
	assert_int_equal(drop_packets(p.a), 1);
	return p;
}

static void a_local_fault_waits_for_earlier_acks_or_not(void **state)
{
	struct pair p = good_send_then_bad_key(NULL);

	expect_no_cqe(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	assert_int_equal(expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY), 101);
	pair_free(&p);

	p = good_send_then_bad_key("local_fault=at_once,error_psn=last");
	assert_int_equal(expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY), 103);
	pair_free(&p);

	p = good_send_then_bad_key("local_fault=at_once,error_psn=outside");
	assert_not_in_range(expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY), 100, 104);
	pair_free(&p);
}

static void a_source_address_that_is_gone_stops_the_qp(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	assert_int_equal(node_configure_ip(p.left, MANA_ADDR_REMOVE, p.left->ip[0]), 0);
	post(p.a, (struct wr){ MANA_OP_SEND });
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SOURCE_GID);
	pair_free(&p);
}

static void options_choose_between_cqes_and_the_event(void **state)
{
	static const struct {
		const char *options;
		u32 cqes, events, late_cqes, late_events;
	} cases[] = {
		{ "error_report=both", 1, 1, 0, 0 },
		{ "error_report=cqe", 1, 0, 0, 0 },
		{ "error_report=event", 0, 1, 0, 0 },
		{ "error_report=cqe_late", 0, 1, 1, 0 },
		{ "error_report=event_late", 1, 0, 0, 1 },
		{ "error_report=cqe,error_cqe=off", 0, 1, 0, 0 },
		{ "error_cqes=5,error_shuffle=on", 5, 1, 0, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = half_pair_new(cases[i].options, kernel_qp);

		post(p.a, (struct wr){ MANA_OP_SEND, { { 8, 0xbad00, 8 } } });
		assert_int_equal(count_cqes(p.a), cases[i].cqes);
		assert_int_equal(take_fatal_event(p.a), cases[i].events);
		host_advance(p.a->h, LAG);
		assert_int_equal(count_cqes(p.a), cases[i].late_cqes);
		assert_int_equal(take_fatal_event(p.a), cases[i].late_events);
		pair_free(&p);
	}
}

static struct pair stopped_with_work(const char *options, struct qp_config config)
{
	struct pair p = half_pair_new(options, config);

	post_receives(p.a, NULL, 0);
	post(p.a, (struct wr){ MANA_OP_SEND });
	post(p.a, (struct wr){ MANA_OP_READ, { sge_of(&p.from, 0, 8) } });
	drop_packets(p.a);
	assert_int_equal(test_qp_move(p.a, QP_ERR), 0);
	assert_false(take_fatal_event(p.a));
	return p;
}

static void a_stopped_kernel_qp_reports_its_receive_rings_and_then_is_deaf(void **state)
{
	struct pair p = stopped_with_work(NULL, kernel_qp);

	assert_int_equal(expect_error(p.a, MANA_RC_READ_RQ, MANA_ERR_NOT_EMPTY), 101);
	expect_error(p.a, MANA_RC_RQ, MANA_ERR_NOT_EMPTY);
	assert_int_equal(test_qp_move(p.a, QP_ERR), 0);
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	for (int i = 0; i < 200; i++)
		post(p.a, (struct wr){ MANA_OP_SEND });
	arm_psn(p.a, 99);
	host_advance(p.a->h, 10000 * MS);
	expect_silence(p.a);
	expect_no_cqe(p.a);
	pair_free(&p);
}

static void late_cqes_follow_err_but_never_reset(void **state)
{
	for (int reset = 0; reset < 2; reset++) {
		struct pair p = stopped_with_work("stop_cqes=late", kernel_qp);

		expect_no_cqe(p.a);
		if (reset)
			assert_int_equal(test_qp_move(p.a, QP_RESET), 0);
		host_advance(p.a->h, LAG);
		assert_int_equal(count_cqes(p.a), reset ? 0 : 2);
		pair_free(&p);
	}
}

static void a_user_qp_gets_one_error_per_side_that_has_work(void **state)
{
	struct pair p = stopped_with_work("error_cqes=5", user_qp);
	struct mana_cqe cqe;

	assert_int_equal(expect_error(p.a, MANA_RC_SQ, MANA_ERR_NOT_EMPTY), 100);
	cqe = expect_cqe(p.a, MANA_RC_RQ, MANA_CQE_ERROR);
	assert_true(le32_to_cpu(cqe.recv.wqe_offset) >> 31);
	post_receives(p.a, NULL, 0);
	assert_int_equal(test_qp_move(p.a, QP_ERR), 0);
	expect_no_cqe(p.a);
	pair_free(&p);

	p = half_pair_new("error_report=cqe", user_qp);
	post(p.a, (struct wr){ MANA_OP_SEND, { { 8, 0xbad00, 8 } } });
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY);
	assert_true(take_fatal_event(p.a));
	expect_no_cqe(p.a);
	post_receives(p.a, NULL, 0);
	expect_error(p.a, MANA_RC_RQ, MANA_ERR_NOT_EMPTY);
	pair_free(&p);
}

static void an_error_can_be_put_on_any_ring(void **state)
{
	for (int ring = 0; ring < MANA_RC_RINGS; ring++) {
		struct pair p = half_pair_new("error_report=event", kernel_qp);
		char *line = g_strdup_printf("qp-error rc %s 0x10c", qp_ring_names[ring]);

		assert_true(host_control(p.a->h, line));
		assert_int_equal(expect_error(p.a, ring, 0x10c), ring == MANA_RC_MMQ ? 1 : 100);
		assert_false(host_control(p.a->h, line));
		g_free(line);
		pair_free(&p);
	}
}

static void an_injected_fatal_event_comes_alone(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);

	assert_false(host_control(p.a->h, "qp-fatal gsi"));
	assert_false(host_control(p.a->h, "qp-fatal 99999"));
	assert_false(host_control(p.a->h, "qp-error rc nowhere"));
	assert_false(host_control(p.a->h, "qp-error rc sq 0x400"));
	assert_false(host_control(p.a->h, "qp-error rc sq 0"));
	assert_int_equal(model_qp(p.a)->state, QP_RTS);
	control_qp(p.a, "qp-fatal", "");
	assert_true(take_fatal_event(p.a));
	expect_no_cqe(p.a);

	/* The driver could not have known, so this is no violation. */
	assert_int_not_equal(test_qp_move(p.a, QP_RTS), 0);
	pair_free(&p);
}

static void a_write_lands_after_a_reset_notice_only_if_dma_goes_on(void **state)
{
	for (int goes_on = 0; goes_on < 2; goes_on++) {
		struct pair p = pair_new(goes_on ? "dma_after_notice=1" : NULL, kernel_qp);
		struct wr wr = { MANA_OP_WRITE, .addr = p.to.addr, .key = p.to.rkey };

		wr.sge[0] = sge_of(&p.from, 0, 64);
		assert_true(host_control(p.b->h, "event reset"));
		post(p.a, wr);
		pair_exchange(&p);
		assert_int_equal(!memcmp(p.to.bytes, p.from.bytes, 64), goes_on);
		pair_free(&p);
	}
}

static void a_forgetful_suspend_excuses_only_the_handles_before_it(void **state)
{
	struct pair p = half_pair_new("suspend_forgets=1", kernel_qp);

	assert_true(host_control(p.a->h, "event suspend"));
	assert_true(host_control(p.a->h, "event resume"));
	assert_int_not_equal(node_destroy(p.left, MANA_CMD_DESTROY_CQ, p.a->cq_handles[0]), 0);
	assert_int_not_equal(node_destroy(p.left, MANA_CMD_DESTROY_CQ, p.a->handle + 1000), 0);
	host_expect_violation(p.a->h, "handle");
	pair_free(&p);
}

static void random_wqe_bytes_do_no_harm(void **state)
{
	struct pair p = half_pair_new("user_violations=off",
				      (struct qp_config){ .user = true, .fixed = true });
	GRand *rand = g_rand_new_with_seed(11);

	for (int i = 0; i < 2000; i++) {
		static const u8 opcodes[] = { 2, 3, 4, 5, 6, 7, 10, 12 };

		post(p.a, (struct wr){ opcodes[i % 8], { sge_of(&p.from, 0, 128) },
		     .damage_at = 4 * g_rand_int_range(rand, 0, 16),
		     .damage = BIT(g_rand_int_range(rand, 0, 32)) });
		host_advance(p.a->h, 500 * MS);
		drop_packets(p.a);
		count_cqes(p.a);
		take_fatal_event(p.a);
		ring_arm_eq(p.a->h, &p.left->eq);
		/* The ring itself objects to some headers. */
		g_queue_clear_full(&p.a->h->violations, g_free);
		assert_int_equal(test_qp_move(p.a, QP_RESET), 0);
		test_qp_connect(p.a, 2, 0x4321);
	}
	assert_in_range(counter(p.left, "total_fatal_error"), 1000, 1999);
	g_rand_free(rand);
	pair_free(&p);
}

static const struct CMUnitTest rnic_failure[] = {
	cmocka_unit_test(each_broken_rule_of_a_wqe_is_named),
	cmocka_unit_test(a_wqe_must_fill_its_slot),
	cmocka_unit_test(a_read_is_announced_after_its_scatter_list),
	cmocka_unit_test(the_extended_format_needs_its_feature),
	cmocka_unit_test(a_programs_wqes_can_be_excused),
	cmocka_unit_test(nothing_is_sent_before_rts),
	cmocka_unit_test(a_local_fault_waits_for_earlier_acks_or_not),
	cmocka_unit_test(a_source_address_that_is_gone_stops_the_qp),
	cmocka_unit_test(options_choose_between_cqes_and_the_event),
	cmocka_unit_test(a_stopped_kernel_qp_reports_its_receive_rings_and_then_is_deaf),
	cmocka_unit_test(late_cqes_follow_err_but_never_reset),
	cmocka_unit_test(a_user_qp_gets_one_error_per_side_that_has_work),
	cmocka_unit_test(an_error_can_be_put_on_any_ring),
	cmocka_unit_test(an_injected_fatal_event_comes_alone),
	cmocka_unit_test(a_write_lands_after_a_reset_notice_only_if_dma_goes_on),
	cmocka_unit_test(a_forgetful_suspend_excuses_only_the_handles_before_it),
	cmocka_unit_test(random_wqe_bytes_do_no_harm),
};

TEST_SUITE(rnic_failure)
