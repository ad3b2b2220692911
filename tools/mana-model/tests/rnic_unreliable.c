// SPDX-License-Identifier: GPL-2.0
/* UC, UD and GSI QPs. */
#include "tests/rnic_driver.h"

static const struct qp_config uc_qp = { QP_UC, .user = true };

static struct wr datagram(struct pair *p, u32 length)
{
	bool gsi = p->a->config.type == QP_GSI;

	return (struct wr){
		MANA_OP_UD_SEND, { address_vector(p->a, 2), sge_of(&p->from, 0, length) },
		.key = gsi ? GSI_QKEY : TEST_QKEY,
		.dest_qpn = gsi || !p->b ? GSI_QPN : p->b->number,
		.signaled = true,
	};
}

static u32 expect_send_code(struct test_qp *qp)
{
	return FIELD_GET(MANA_CQE_UD_SEND_CODE,
			 le32_to_cpu(expect_cqe(qp, MANA_RC_SQ, MANA_CQE_UD).head));
}

static void uc_completes_signaled_sends_without_acks(void **state)
{
	struct pair p = pair_new(NULL, uc_qp);

	post_receives(p.b, NULL, 0);
	post(p.a, (struct wr){ MANA_OP_WRITE, { sge_of(&p.from, 0, 200000) }, p.to.addr,
	     p.to.rkey });
	expect_no_cqe(p.a);
	post(p.a, (struct wr){ MANA_OP_SEND_IMM, .imm = 5, .signaled = true });
	assert_int_equal(expect_send_code(p.a), 0);
	pair_exchange(&p);
	assert_memory_equal(p.to.bytes, p.from.bytes, 200000);
	assert_int_equal(expect_receive(p.b, MANA_CQE_SEND_IMM), 0);
	assert_int_equal(counter(p.right, "tx_packets"), 0);
	pair_free(&p);
}

static void uc_drops_a_broken_message_and_reuses_its_receive(void **state)
{
	struct pair p = pair_new(NULL, uc_qp);
	u8 frame[FRAME_MAX];

	post_receive(p.b, sge_of(&p.to, 0, 3000));
	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 3000) } });
	host_receive(p.b->h, frame, host_take_frame(p.a->h, frame));
	expect_packet(p.a, ROCE_UC | ROCE_SEND_MIDDLE, 1);
	post(p.a, (struct wr){ MANA_OP_WRITE, { sge_of(&p.from, 0, 8) }, p.to.addr, 0xbad00 });
	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 9, 2000) } });
	post(p.a, (struct wr){ MANA_OP_SEND });
	pair_exchange(&p);
	assert_int_equal(expect_receive(p.b, MANA_CQE_SEND), 2000);
	assert_memory_equal(p.to.bytes, p.from.bytes + 9, 2000);
	expect_no_cqe(p.b);

	post_receive(p.b, sge_of(&p.to, 0, 4));
	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 5) } });
	pair_exchange(&p);
	expect_error(p.b, MANA_RC_RQ, MANA_ERR_RX_TOO_LONG);
	pair_free(&p);
}

static void a_datagram_arrives_behind_its_ip_header(void **state)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		struct pair p = pair_new(NULL, (struct qp_config){ QP_UD, .ipv6 = ipv6 });
		struct wr wr = datagram(&p, 256);
		struct mana_cqe cqe;

		memset(p.to.bytes, 0xff, 40);
		post_receive(p.b, sge_of(&p.to, 0, 296));
		wr.opcode = MANA_OP_UD_SEND_IMM;
		wr.imm = 0x1234;
		post(p.a, wr);
		assert_int_equal(expect_send_code(p.a), 0);
		pair_exchange(&p);
		cqe = expect_cqe(p.b, MANA_RC_RQ, MANA_CQE_UD_IMM);
		assert_int_equal(le32_to_cpu(cqe.recv.length), 296);
		assert_int_equal(le32_to_cpu(cqe.recv.source) & MANA_SEQ_MASK, p.a->number);
		assert_int_equal(le32_to_cpu(cqe.recv.imm), 0x1234);
		assert_memory_equal(p.to.bytes + 40, p.from.bytes, 256);
		if (ipv6) {
			assert_int_equal(get_be16(p.to.bytes), 0x6680);
			assert_memory_equal(p.to.bytes + 8, p.left->ip[1], 16);
		} else {
			assert_int_equal(get_be32(p.to.bytes), 0);
			assert_int_equal(get_be16(p.to.bytes + 20), 0x4568);
			assert_int_equal(get_be64(p.to.bytes + 32), 0xc0000201c0000202);
		}
		pair_free(&p);
	}
}

static void unwanted_datagrams_leave_the_receive_in_place(void **state)
{
	struct pair p = pair_new(NULL, (struct qp_config){ QP_UD });
	struct wr wrong_qkey = datagram(&p, 8), own_qkey = datagram(&p, 60);

	post(p.a, datagram(&p, 8));
	pair_exchange(&p);
	post_receive(p.b, sge_of(&p.to, 0, 100));
	post(p.a, datagram(&p, 61));
	wrong_qkey.key++;
	post(p.a, wrong_qkey);
	own_qkey.key = 0x80000000;
	post(p.a, own_qkey);
	pair_exchange(&p);
	assert_int_equal(expect_receive(p.b, MANA_CQE_UD), 100);
	assert_int_equal(counter(p.right, "rx_dropped"), 3);
	pair_free(&p);
}

static void an_unsignaled_datagram_has_a_cqe_only_by_option(void **state)
{
	for (int all = 0; all < 2; all++) {
		struct pair p = half_pair_new(all ? "ud_cqe=all" : NULL,
					      (struct qp_config){ QP_UD });
		struct wr wr = datagram(&p, 8);

		wr.signaled = false;
		post(p.a, wr);
		assert_int_equal(drop_packets(p.a), 1);
		if (all)
			assert_int_equal(expect_send_code(p.a), 0);
		expect_no_cqe(p.a);
		pair_free(&p);
	}
}

static void a_failed_datagram_stops_the_whole_qp(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){ QP_UD });

	post(p.a, datagram(&p, 1025));
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_LENGTH);
	pair_free(&p);

	p = half_pair_new("error_cqe=off", (struct qp_config){ QP_UD });
	post(p.a, datagram(&p, 1025));
	assert_int_equal(expect_send_code(p.a), MANA_ERR_TX_LENGTH & 0x1ff);
	assert_true(take_fatal_event(p.a));
	pair_free(&p);
}

static void a_malformed_datagram_wqe_is_a_violation(void **state)
{
	static const struct {
		u32 at, flip;
		const char *rule;
	} cases[] = {
		{ 4, MANA_WQE_OOB_IN_SGL, "wqe-header" },
		{ 4, 1 << 16, "wqe-mtu" },
		{ 8, 2, "wqe-opcode" },
		{ 16, 1, "gsi-qkey" },
		{ 32, 16, "address-vector" },	/* misaligned */
		{ 32, 64, "address-vector" },	/* all zeros */
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = half_pair_new(NULL, (struct qp_config){ QP_GSI });
		struct wr wr = datagram(&p, 8);

		wr.damage_at = cases[i].at;
		wr.damage = cases[i].flip;
		post(p.a, wr);
		host_expect_violation(p.a->h, cases[i].rule);
		expect_cqe(p.a, MANA_RC_SQ, MANA_CQE_ERROR);
		pair_free(&p);
	}
}

static void gsi_sends_wait_while_stalled_and_work_after_recovery(void **state)
{
	struct pair p = pair_new(NULL, (struct qp_config){ QP_GSI });

	assert_int_equal(p.a->number, GSI_QPN);
	post_receive(p.b, sge_of(&p.to, 0, 296));
	assert_true(host_control(p.a->h, "qp-stall gsi sq"));
	post(p.a, datagram(&p, 256));
	pair_advance(&p, 10 * MS);
	expect_no_cqe(p.a);
	assert_true(host_control(p.a->h, "qp-error gsi sq"));
	expect_error(p.a, MANA_RC_SQ, MANA_ERR_TX_MISUSE);

	assert_true(host_control(p.a->h, "qp-resume gsi sq"));
	assert_int_equal(test_qp_move(p.a, QP_RESET), 0);
	test_qp_connect(p.a, 2, 0);
	post(p.a, datagram(&p, 200));
	pair_exchange(&p);
	assert_int_equal(expect_receive(p.b, MANA_CQE_UD), 240);
	pair_free(&p);
}

static void each_port_has_its_own_gsi_qp(void **state)
{
	struct node *node = node_new(1, "ports=2");
	struct test_qp *qp[2];
	u8 macs[2][MAC_LEN];
	struct roce_packet pkt;

	for (int port = 0; port < 2; port++) {
		port_mac(node->h->m, port, macs[port]);
		node_add_mac(node, macs[port]);
		qp[port] = test_qp_new(node, (struct qp_config){ QP_GSI, .gsi_mac = macs[port] });
		assert_int_equal(model_qp(qp[port])->state, QP_INIT);
		assert_int_not_equal(qp[port]->number, GSI_QPN);
		test_qp_connect(qp[port], 2, 0);
		post_receive(qp[port], (struct sge){ host_alloc(node->h, 64), node->bus_key, 64 });
	}
	peer_send(qp[1], (struct roce_packet){ .opcode = ROCE_UD | ROCE_SEND_ONLY,
		  .qkey = GSI_QKEY });
	expect_receive(qp[1], MANA_CQE_UD);
	expect_no_cqe(qp[0]);

	post(qp[1], (struct wr){ MANA_OP_UD_SEND, { address_vector(qp[1], 2) }, .key = GSI_QKEY });
	pkt = expect_packet(qp[1], ROCE_UD | ROCE_SEND_ONLY, 0);
	assert_int_equal(pkt.src_qpn, GSI_QPN);
	assert_memory_equal(pkt.path.src_mac, macs[1], MAC_LEN);

	assert_int_not_equal(test_qp_create(test_qp_prepare(node, qp[1]->config)), 0);
	host_expect_violation(node->h, "gsi-port");
	node_free(node);
}

static const struct CMUnitTest rnic_unreliable[] = {
	cmocka_unit_test(uc_completes_signaled_sends_without_acks),
	cmocka_unit_test(uc_drops_a_broken_message_and_reuses_its_receive),
	cmocka_unit_test(a_datagram_arrives_behind_its_ip_header),
	cmocka_unit_test(unwanted_datagrams_leave_the_receive_in_place),
	cmocka_unit_test(an_unsignaled_datagram_has_a_cqe_only_by_option),
	cmocka_unit_test(a_failed_datagram_stops_the_whole_qp),
	cmocka_unit_test(a_malformed_datagram_wqe_is_a_violation),
	cmocka_unit_test(gsi_sends_wait_while_stalled_and_work_after_recovery),
	cmocka_unit_test(each_port_has_its_own_gsi_qp),
};

TEST_SUITE(rnic_unreliable)
