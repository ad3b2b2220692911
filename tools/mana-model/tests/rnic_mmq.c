// SPDX-License-Identifier: GPL-2.0
/* Fast registration, and the order between the MMQ and the send ring. */
#include "tests/rnic_driver.h"

#define IOVA	0x7700000000000123ULL
#define LAG	(2 * MS)

static const struct qp_config kernel_qp = { .psn = 100 };

/* Registers 10000 bytes of the pattern, from 0x123 on, at IOVA. */
static struct wr reg_mr(struct pair *p)
{
	return (struct wr){
		MANA_OP_REG_MR,
		{ fast_payload(p->a, p->from.addr + 0x123, IOVA, 10000, ALL_ACCESS) },
		.key = host_fast_mr(p->a->h, p->a->pd, 3).rkey ^ 0x5a,
	};
}

static struct wr send_through(u32 key)
{
	return (struct wr){ MANA_OP_SEND, { { IOVA, key, 8 } } };
}

static void a_peer_reads_a_fast_mr_until_it_invalidates_it(void **state)
{
	struct pair p = pair_new(NULL, kernel_qp);
	struct wr reg = reg_mr(&p);
	struct wr read = { MANA_OP_READ, { sge_of(&p.to, 0, 10000) }, IOVA, reg.key };

	post(p.a, reg);
	expect_no_cqe(p.a);
	post(p.b, read);
	pair_exchange(&p);
	assert_memory_equal(p.to.bytes, p.from.bytes + 0x123, 10000);

	post_receives(p.a, NULL, 0);
	post(p.b, (struct wr){ MANA_OP_SEND_INV, .imm = reg.key });
	post(p.b, read);
	pair_exchange(&p);
	assert_int_equal(le32_to_cpu(expect_cqe(p.a, MANA_RC_RQ, MANA_CQE_SEND_INV).recv.imm),
			 reg.key);
	expect_error(p.a, MANA_RC_RQ, MANA_ERR_RX_RKEY);
	assert_int_equal(counter(p.left, "reg_mr"), 1);
	assert_int_equal(counter(p.left, "remote_inv"), 1);
	pair_free(&p);
}

static void a_local_fence_holds_sends_for_the_mmq(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct wr reg = reg_mr(&p);

	control_qp(p.a, "qp-stall", "mmq");
	queue_wr(p.a, (struct wr){ MANA_OP_SEND });
	queue_wr(p.a, reg);
	queue_wr(p.a, send_through(reg.key));
	queue_wr(p.a, (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key, .fence = true,
		 .signaled = true });
	ring_doorbells(p.a);
	expect_packet(p.a, ROCE_SEND_ONLY, 100);
	expect_silence(p.a);
	control_qp(p.a, "qp-resume", "mmq");
	assert_memory_equal(expect_packet(p.a, ROCE_SEND_ONLY, 101).payload, p.from.bytes + 0x123,
			    8);

	/* The fenced LOCAL_INV waits in turn for both ACKs. */
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	expect_no_cqe(p.a);
	peer_reply(p.a, ROCE_SYN_ACK, 101);
	expect_mmq(p.a, 2);
	assert_int_equal(counter(p.left, "local_inv"), 1);
	pair_free(&p);
}

static void an_unfenced_invalidation_overtakes_a_send_that_is_held_back(void **state)
{
	struct pair p = half_pair_new("mmq=early", kernel_qp);
	struct wr reg = reg_mr(&p);

	post(p.a, reg);
	post(p.a, send_through(reg.key));
	post(p.a, (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key, .signaled = true });
	expect_mmq(p.a, 2);
	host_advance(p.a->h, LAG);
	assert_int_equal(expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY), 100);
	expect_silence(p.a);
	pair_free(&p);
}

static void a_retransmission_needs_the_key_again(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct wr reg = reg_mr(&p);

	post(p.a, reg);
	post(p.a, send_through(reg.key));
	post(p.a, (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key });
	expect_packet(p.a, ROCE_SEND_ONLY, 100);
	peer_reply(p.a, ROCE_SYN_SEQUENCE, 100);
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY);
	pair_free(&p);
}

static void a_late_mmq_runs_for_a_fence_or_after_the_lag(void **state)
{
	struct pair p = half_pair_new("mmq=late", kernel_qp);
	struct wr reg = reg_mr(&p);

	post(p.a, reg);
	assert_int_equal(counter(p.left, "reg_mr"), 0);
	post(p.a, send_through(reg.key));
	expect_packet(p.a, ROCE_SEND_ONLY, 100);
	post(p.a, (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key, .signaled = true });
	expect_no_cqe(p.a);
	host_advance(p.a->h, LAG);
	expect_mmq(p.a, 2);

	/* A driver that forgets the fence is found out. */
	post(p.a, reg);
	p.a->after_mmq = false;
	post(p.a, send_through(reg.key));
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_SGE_KEY);
	pair_free(&p);
}

static void mmq_cqes_can_come_unasked_and_behind_the_ack(void **state)
{
	struct pair p = half_pair_new("mmq_cqe=all,mmq_cqe_late=on", kernel_qp);
	struct wr reg = reg_mr(&p);

	post(p.a, reg);
	post(p.a, send_through(reg.key));
	peer_reply(p.a, ROCE_SYN_ACK, 100);
	expect_armed(p.a, 100);
	expect_mmq(p.a, 1);
	post(p.a, (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key });
	expect_no_cqe(p.a);
	host_advance(p.a->h, LAG);
	expect_mmq(p.a, 2);
	pair_free(&p);
}

static void a_consumers_mistake_with_a_key_is_an_error_but_no_violation(void **state)
{
	for (int invalidate = 0; invalidate < 2; invalidate++) {
		struct pair p = half_pair_new(NULL, kernel_qp);
		struct wr reg = reg_mr(&p);

		post(p.a, reg);
		post(p.a, invalidate ? (struct wr){ MANA_OP_LOCAL_INV, .key = reg.key ^ 1 } : reg);
		assert_int_equal(expect_error(p.a, MANA_RC_MMQ, invalidate ? MANA_ERR_MM_TAG :
									     MANA_ERR_MM_ILLEGAL),
				 2);
		pair_free(&p);
	}
}

static void a_malformed_payload_is_a_violation(void **state)
{
	static const struct {
		u32 at, flip, code;
	} cases[] = {
		{ 8, 1, MANA_ERR_MM_ILLEGAL },			/* not valid */
		{ 16, 0x800, MANA_ERR_MM_ILLEGAL },		/* misaligned */
		{ 64 + 4, 1 << 23, MANA_ERR_MM_RIGHTS },	/* not fast */
		{ 64 + 4, 1 << 24, MANA_ERR_MM_ILLEGAL },	/* address type */
		{ 64 + 4, 12 << 8, MANA_ERR_MM_ILLEGAL },	/* 16 MiB pages */
		{ 64 + 24, 10000, MANA_ERR_MM_ILLEGAL },	/* no length */
		{ 64 + 24, 1 << 16, MANA_ERR_MM_LENGTH },
		{ 64 + 28, 1U << 31, MANA_ERR_MM_LENGTH },
		{ 64 + 60, 1, MANA_ERR_MM_ILLEGAL },		/* reserved */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = half_pair_new(NULL, kernel_qp);
		struct wr reg = reg_mr(&p);
		u8 *word = host_ptr(p.a->h, reg.sge[0].addr + cases[i].at);

		put_le32(word, get_le32(word) ^ cases[i].flip);
		post(p.a, reg);
		host_expect_violation(p.a->h, "reg-mr-payload");
		assert_int_equal(expect_error(p.a, MANA_RC_MMQ, cases[i].code), 1);
		pair_free(&p);
	}
}

static void the_page_list_may_fill_but_not_pass_what_was_reserved(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	u32 bytes = MANA_FAST_MR_MAX_PAGES * DEVICE_PAGE;
	struct wr reg = {
		MANA_OP_REG_MR, { fast_payload(p.a, host_alloc(p.a->h, bytes), 0, bytes, 0) },
		.key = host_fast_mr(p.a->h, p.a->pd, MANA_FAST_MR_MAX_PAGES).rkey, .signaled = true,
	};

	post(p.a, reg);
	expect_mmq(p.a, 1);
	reg.key = host_fast_mr(p.a->h, p.a->pd, MANA_FAST_MR_MAX_PAGES - 1).rkey;
	post(p.a, reg);
	host_expect_violation(p.a->h, "reg-mr-payload");
	expect_error(p.a, MANA_RC_MMQ, MANA_ERR_MM_TOO_MANY_PAGES);
	pair_free(&p);
}

static void an_mmq_wqe_must_know_its_place_among_the_sends(void **state)
{
	struct pair p = half_pair_new(NULL, kernel_qp);
	struct wr reg = reg_mr(&p);

	queue_wr(p.a, (struct wr){ MANA_OP_SEND });
	reg.damage_at = 36;
	reg.damage = 2;
	post(p.a, reg);
	host_expect_violation(p.a->h, "sequence-number");
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_WQE_FIELD);
	pair_free(&p);
}

static const struct CMUnitTest rnic_mmq[] = {
	cmocka_unit_test(a_peer_reads_a_fast_mr_until_it_invalidates_it),
	cmocka_unit_test(a_local_fence_holds_sends_for_the_mmq),
	cmocka_unit_test(an_unfenced_invalidation_overtakes_a_send_that_is_held_back),
	cmocka_unit_test(a_retransmission_needs_the_key_again),
	cmocka_unit_test(a_late_mmq_runs_for_a_fence_or_after_the_lag),
	cmocka_unit_test(mmq_cqes_can_come_unasked_and_behind_the_ack),
	cmocka_unit_test(a_consumers_mistake_with_a_key_is_an_error_but_no_violation),
	cmocka_unit_test(a_malformed_payload_is_a_violation),
	cmocka_unit_test(the_page_list_may_fill_but_not_pass_what_was_reserved),
	cmocka_unit_test(an_mmq_wqe_must_know_its_place_among_the_sends),
};

TEST_SUITE(rnic_mmq)
