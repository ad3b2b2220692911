// SPDX-License-Identifier: GPL-2.0
/* The firmware commands of the RDMA function. */
#include "tests/rnic_driver.h"

static struct mana_cmd_caps_resp query_caps(const char *options)
{
	struct host *h = host_new(1, options);
	struct mana_cmd_caps_resp caps;
	struct mana_cmd_req req = {};

	h->resp_version = 4;
	assert_int_equal(host_command(h, DEVICE_RNIC, MANA_CMD_GET_CAPS, 1, &req, sizeof(req),
				      &caps, sizeof(caps)), 0);
	host_free(h);
	return caps;
}

static void capabilities_follow_the_options(void **state)
{
	struct mana_cmd_caps_resp caps = query_caps(NULL);

	assert_int_equal(le64_to_cpu(caps.features), 0xc3f0);
	assert_int_equal(le32_to_cpu(caps.max_send_sge), 29);
	caps = query_caps("msn_in_wqe=off,pow2_sq=off,max_send_sge=0,max_qp=9");
	assert_int_equal(le64_to_cpu(caps.features), 0x8370);
	assert_int_equal(le32_to_cpu(caps.max_send_sge), 0);
	assert_int_equal(le32_to_cpu(caps.max_qp), 9);
}

static void queue_ids_have_subtypes_and_bases_that_invite_mix_ups(void **state)
{
	struct node *node = node_new(1, NULL);
	struct test_qp *a = test_qp_new(node, (struct qp_config){});
	struct test_qp *b = test_qp_new(node, (struct qp_config){});
	u32 base = a->ring[MANA_RC_SQ].id;

	assert_int_equal((base | a->number) & 3, 0);
	assert_int_equal(a->ring[MANA_RC_RESP_SQ].id, base + 1);
	assert_int_equal(a->ring[MANA_RC_MMQ].id, base + 2);
	assert_int_equal(a->ring[MANA_RC_READ_RQ].id, a->number + 1);
	assert_int_not_equal(base, a->number);
	assert_int_equal(base, b->number);
	node_free(node);
}

static void a_refused_qp_leaves_its_regions_to_the_driver(void **state)
{
	static const struct {
		u32 at, value;
		const char *rule;
	} cases[] = {
		{ 128, 0x19, "qp-flags" },
		{ 128, 0x1a, "qp-flags" },	/* no MMQ, but a region for it */
		{ 156, 3, "qp-flags" },
		{ 156, 32, "qp-flags" },
		{ 140, 65, "qp-size" },
		{ 144, 257, "qp-size" },
		{ 148, 6, "qp-size" },
		{ 152, 16, "qp-size" },
	};
	struct node *node = node_new(1, NULL);
	struct test_qp *qp = test_qp_prepare(node, (struct qp_config){});
	struct mana_cmd_create_rc_req req;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		req = test_qp_rc_request(qp);
		put_le32((u8 *)&req + cases[i].at, cases[i].value);
		assert_int_not_equal(node_command(node, MANA_CMD_CREATE_RC_QP, 1, &req,
						  sizeof(req)), 0);
		host_expect_violation(node->h, cases[i].rule);
	}
	req = test_qp_rc_request(qp);
	req.regions[MANA_RC_RQ] = req.regions[MANA_RC_SQ];
	assert_int_not_equal(node_command(node, MANA_CMD_CREATE_RC_QP, 1, &req, sizeof(req)), 0);
	host_expect_violation(node->h, "qp-region");
	assert_int_equal(test_qp_create(qp), 0);
	assert_int_equal(object_count(node->h->m, OBJECT_REGION), 0);
	node_free(node);
}

static void a_limit_that_is_not_reported_refuses_without_blame(void **state)
{
	struct node *node = node_new(1, "ring_limit=8192");
	struct qp_config large = { .ring_bytes[MANA_RC_SQ] = 16384 };

	assert_int_not_equal(test_qp_create(test_qp_prepare(node, large)), 0);
	test_qp_new(node, (struct qp_config){});
	node_free(node);
	assert_int_equal(query_caps("reports_responder_sizes=off").responder_rq_size, 0);
}

static void limits_refuse_and_blame_only_the_kernel_for_sizes(void **state)
{
	struct node *node = node_new(1, "max_qp=1,requester_sq_size=8192");
	struct qp_config large = { .ring_bytes[MANA_RC_SQ] = 16384 };

	assert_int_not_equal(test_qp_create(test_qp_prepare(node, large)), 0);
	host_expect_violation(node->h, "qp-size");
	large.user = true;
	assert_int_not_equal(test_qp_create(test_qp_prepare(node, large)), 0);
	test_qp_new(node, (struct qp_config){});
	assert_int_not_equal(test_qp_create(test_qp_prepare(node, (struct qp_config){})), 0);
	node_free(node);
}

static void features_that_are_off_cannot_be_used(void **state)
{
	struct node *node = node_new(1, "msn_in_wqe=off,multi_gsi=off,device_counters=off");
	struct mana_cmd_create_rc_req req =
		test_qp_rc_request(test_qp_prepare(node, (struct qp_config){}));
	struct qp_config gsi = { QP_GSI, .gsi_mac = node->h->m->mac };
	struct mana_cmd_handle_req query = { .handle = cpu_to_le64(node->adapter) };

	req.flags |= cpu_to_le64(MANA_RC_MSN_IN_WQE);
	assert_int_not_equal(node_command(node, MANA_CMD_CREATE_RC_QP, 1, &req, sizeof(req)), 0);
	assert_int_not_equal(test_qp_create(test_qp_prepare(node, gsi)), 0);
	assert_int_not_equal(node_command(node, MANA_CMD_DEVICE_COUNTERS, 1, &query,
					  sizeof(query)), 0);
	for (int i = 0; i < 3; i++)
		host_expect_violation(node->h, "feature-off");
	node_free(node);
}

static void only_legal_transitions_are_made(void **state)
{
	for (int user = 0; user < 2; user++) {
		struct pair p = half_pair_new(NULL, (struct qp_config){ .user = user });
		struct mana_cmd_set_qp_req junk = { .path_mtu = cpu_to_le32(1) };
		static const u32 refused[] = { QP_INIT, QP_RTR, QP_SQD, QP_SQE, 99 };

		for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
			assert_int_not_equal(test_qp_move(p.a, refused[i]), 0);
		assert_int_not_equal(test_qp_modify(p.a, BIT(8), junk), 0);
		assert_int_not_equal(test_qp_modify(p.a, BIT(16), junk), 0);
		for (int i = 0; i < 7 && !user; i++)
			host_expect_violation(p.a->h, "qp-state");

		/* Without its bit in the mask, a state of 0 is not a reset. */
		assert_int_equal(test_qp_modify(p.a, BIT(15), junk), 0);
		assert_int_equal(model_qp(p.a)->state, QP_RTS);
		assert_int_equal(model_qp(p.a)->attr.mtu, 1024);
		junk.max_rd_atomic = 17;
		assert_int_not_equal(test_qp_modify(p.a, BIT(13), junk), 0);
		assert_int_equal(model_qp(p.a)->attr.max_outbound_reads, 4);
		pair_free(&p);
	}
}

static void only_version_1_of_a_state_change_may_be_short(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){ .user = true });
	struct mana_cmd_set_qp_req req = {
		.adapter = cpu_to_le64(p.left->adapter),
		.handle = cpu_to_le64(p.a->handle),
		.mask = cpu_to_le64(BIT(3) | BIT(9)),
	};

	assert_int_not_equal(node_command(p.left, MANA_CMD_SET_QP_STATE, 3, &req, 160), 0);
	host_expect_violation(p.a->h, "command-size");
	assert_int_equal(node_command(p.left, MANA_CMD_SET_QP_STATE, 1, &req, 160), 0);
	assert_int_equal(model_qp(p.a)->attr.access, 6);
	assert_int_equal(model_qp(p.a)->attr.timeout, 14);
	pair_free(&p);
}

static void addresses_are_counted_references(void **state)
{
	struct node *node = node_new(1, NULL);

	assert_int_equal(node_configure_ip(node, MANA_ADDR_ADD, node->ip[1]), 0);
	assert_int_equal(host_query(node->h, "objects", "ip"), 3);
	assert_int_equal(node_configure_ip(node, MANA_ADDR_REMOVE, node->ip[1]), 0);
	assert_int_equal(node_configure_ip(node, MANA_ADDR_REMOVE, node->ip[1]), 0);
	assert_int_not_equal(node_configure_ip(node, MANA_ADDR_REMOVE, node->ip[1]), 0);
	host_expect_violation(node->h, "address");
	node_free(node);
}

static void objects_go_in_order_and_leave_nothing(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){});
	struct mana_cmd_handle_req req = { .handle = cpu_to_le64(p.left->adapter) };

	post(p.a, (struct wr){ MANA_OP_SEND });
	assert_int_not_equal(node_destroy(p.left, MANA_CMD_DESTROY_CQ, p.a->cq_handles[0]), 0);
	host_expect_violation(p.a->h, "cq-in-use");
	assert_int_not_equal(node_command(p.left, MANA_CMD_DESTROY_ADAPTER, 1, &req, sizeof(req)),
			     0);
	host_expect_violation(p.a->h, "adapter-in-use");
	assert_int_not_equal(node_destroy(p.left, MANA_CMD_DESTROY_UD_QP, p.a->handle), 0);
	host_expect_violation(p.a->h, "qp-type");

	assert_int_equal(node_destroy(p.left, MANA_CMD_DESTROY_QP, p.a->handle), 0);
	assert_int_equal(node_destroy(p.left, MANA_CMD_DESTROY_CQ, p.a->cq_handles[0]), 0);
	assert_int_equal(node_destroy(p.left, MANA_CMD_DESTROY_CQ, p.a->cq_handles[1]), 0);
	assert_int_equal(node_command(p.left, MANA_CMD_DESTROY_ADAPTER, 1, &req, sizeof(req)), 0);
	host_advance(p.a->h, 10000 * MS);
	assert_int_equal(drop_packets(p.a), 1);
	for (int kind = OBJECT_ADAPTER; kind <= OBJECT_QP; kind++)
		assert_int_equal(object_count(p.a->h->m, kind), 0);
	pair_free(&p);
}

static void the_firmware_reports_counters_in_its_order(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){});
	struct mana_cmd_handle_req req = { .handle = cpu_to_le64(p.left->adapter) };
	struct mana_cmd_vf_counters_resp resp;

	post(p.a, (struct wr){ MANA_OP_SEND, { sge_of(&p.from, 0, 8) } });
	host_advance(p.a->h, 500 * MS);
	peer_reply(p.a, ROCE_SYN_ACCESS, 0);
	assert_int_equal(host_command(p.a->h, DEVICE_RNIC, MANA_CMD_VF_COUNTERS, 1, &req,
				      sizeof(req), &resp, sizeof(resp)), 0);
	assert_int_equal(le64_to_cpu(resp.values[0]), 1);	/* timeouts */
	assert_int_equal(le64_to_cpu(resp.values[9]), 1);	/* access NAKs */
	assert_int_equal(le64_to_cpu(resp.values[20]), 1);	/* fatal errors */
	assert_int_equal(le64_to_cpu(resp.values[27]), 2 * 66);	/* bytes sent */
	assert_int_equal(le64_to_cpu(resp.values[32]), 2);	/* packets sent */
	assert_int_equal(le64_to_cpu(resp.values[33]), 1);	/* packets received */
	pair_free(&p);
}

static void qps_are_listed_with_their_rings(void **state)
{
	struct pair p = half_pair_new(NULL, (struct qp_config){});
	struct json_object *reply, *value;

	control_qp(p.a, "qp-stall", "sq");
	post(p.a, (struct wr){ MANA_OP_SEND });
	reply = control_execute(p.a->h->m, "qps");
	assert_int_equal(json_pointer_get(reply, "/qps/0/state", &value), 0);
	assert_string_equal(json_object_get_string(value), "RTS");
	assert_int_equal(json_pointer_get(reply, "/qps/0/sq/tail", &value), 0);
	assert_int_equal(json_object_get_int(value), 128);
	json_object_put(reply);
	pair_free(&p);
}

static const struct CMUnitTest rnic_commands[] = {
	cmocka_unit_test(capabilities_follow_the_options),
	cmocka_unit_test(queue_ids_have_subtypes_and_bases_that_invite_mix_ups),
	cmocka_unit_test(a_refused_qp_leaves_its_regions_to_the_driver),
	cmocka_unit_test(a_limit_that_is_not_reported_refuses_without_blame),
	cmocka_unit_test(limits_refuse_and_blame_only_the_kernel_for_sizes),
	cmocka_unit_test(features_that_are_off_cannot_be_used),
	cmocka_unit_test(only_legal_transitions_are_made),
	cmocka_unit_test(only_version_1_of_a_state_change_may_be_short),
	cmocka_unit_test(addresses_are_counted_references),
	cmocka_unit_test(objects_go_in_order_and_leave_nothing),
	cmocka_unit_test(the_firmware_reports_counters_in_its_order),
	cmocka_unit_test(qps_are_listed_with_their_rings),
};

TEST_SUITE(rnic_commands)
