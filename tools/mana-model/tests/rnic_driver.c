// SPDX-License-Identifier: GPL-2.0
/* The control path of the tests' driver: adapters, QPs and memory. */
#include "tests/rnic_driver.h"

#define CQ_BYTES	(1024 * CQE_BYTES)
#define MASK_INIT	0x79		/* state, access, P_Key, port, Q_Key */
#define MASK_RTR	0x129181	/* state, path, MTU, PSN, RNR timer, READs, QP */
#define MASK_RTS	0x12e01		/* state, timeout, retries, READs, PSN */

static void node_ip(u8 number, bool ipv6, u8 *ip)
{
	const u8 v6[16] = { 0x20, 0x01, 0x0d, 0xb8, [15] = number };
	const u8 v4[4] = { 192, 0, 2, number };

	if (ipv6)
		memcpy(ip, v6, 16);
	else
		roce_map_ipv4(ip, v4);
}

static struct roce_path path_to(struct test_qp *qp, u8 peer)
{
	struct roce_path path = {
		.dst_mac = { 2, 0, 0, 0, peer, 0 },
		.ipv6 = qp->config.ipv6,
		.hop_limit = 17,
		.traffic_class = 26 << 2,
		.src_port = 0xc123,
	};

	memcpy(path.src_mac, qp->config.gsi_mac ?: qp->h->m->mac, MAC_LEN);
	memcpy(path.src_ip, qp->node->ip[path.ipv6], 16);
	node_ip(peer, path.ipv6, path.dst_ip);
	return path;
}

u32 node_command(struct node *node, u32 code, u16 version, void *req, u32 size)
{
	return host_command(node->h, DEVICE_RNIC, code, version, req, size, NULL, RESPONSE_HEADER);
}

u32 node_destroy(struct node *node, u32 code, u64 handle)
{
	struct mana_cmd_object_req req = {
		.adapter = cpu_to_le64(node->adapter),
		.handle = cpu_to_le64(handle),
	};

	return node_command(node, code, 1, &req, sizeof(req));
}

u32 node_configure_ip(struct node *node, u32 op, const u8 *ip)
{
	struct mana_cmd_config_ip_req req = {
		.adapter = cpu_to_le64(node->adapter),
		.op = cpu_to_le32(op),
		.family = cpu_to_le32(roce_is_mapped_ipv4(ip) ? MANA_ADDR_IPV4 : MANA_ADDR_IPV6),
	};

	copy_reversed(req.gid, ip, 16);
	return node_command(node, MANA_CMD_CONFIG_IP, 1, &req, sizeof(req));
}

void node_add_mac(struct node *node, const u8 *mac)
{
	struct mana_cmd_config_mac_req req = {
		.adapter = cpu_to_le64(node->adapter),
		.op = cpu_to_le32(MANA_ADDR_ADD),
	};

	copy_reversed(req.mac, mac, MAC_LEN);
	assert_int_equal(node_command(node, MANA_CMD_CONFIG_MAC, 1, &req, sizeof(req)), 0);
}

struct node *node_new(u8 number, const char *options)
{
	struct node *node = g_new0(struct node, 1);
	struct mana_cmd_create_adapter_req req = {};
	struct host *h = host_new(number, options);
	struct mana_cmd_handle_resp resp;

	node->h = h;
	node->qps = g_ptr_array_new_with_free_func(g_free);
	node->eq = host_eq(h, DEVICE_RNIC, 0);
	req.event_eq = cpu_to_le32(node->eq.id);
	req.features = cpu_to_le64(h->m->rnic->opt.error_cqe ? MANA_ADAPTER_ERROR_CQE : 0);
	assert_int_equal(host_command(h, DEVICE_RNIC, MANA_CMD_CREATE_ADAPTER, 2, &req, sizeof(req),
				      &resp, sizeof(resp)), 0);
	node->adapter = le64_to_cpu(resp.handle);
	node_add_mac(node, h->m->mac);
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		node_ip(number, ipv6, node->ip[ipv6]);
		assert_int_equal(node_configure_ip(node, MANA_ADDR_ADD, node->ip[ipv6]), 0);
	}
	node->kernel_pd = host_pd(h, PD_ALLOWS_BUS_MR |
				  (h->m->rnic->opt.extended_wqe ? PD_ALLOWS_FAST_MR : 0));
	node->bus_key = host_bus_mr(h, node->kernel_pd).lkey;
	node->user_pd = host_pd(h, 0);
	node->user_page = host_doorbell_page(h);
	return node;
}

void node_free(struct node *node)
{
	host_free(node->h);
	g_ptr_array_unref(node->qps);
	g_free(node);
}

u64 counter(struct node *node, const char *name)
{
	return host_query(node->h, "counters", name);
}

bool take_fatal_event(struct test_qp *qp)
{
	u32 type, payload;

	while (ring_poll_eq(qp->h, &qp->node->eq, &type, &payload)) {
		if (type == EVENT_QP_FATAL) {
			assert_int_equal(payload, qp->number);
			return true;
		}
	}
	return false;
}

static u64 create_cq(struct test_qp *qp, struct ring *cq, u32 page)
{
	struct mana_cmd_create_cq_req req = {
		.adapter = cpu_to_le64(qp->node->adapter),
		.eq_id = cpu_to_le32(qp->node->eq.id),
		.doorbell = cpu_to_le32(page),
	};
	struct mana_cmd_object_resp resp;

	*cq = host_ring(qp->h, CQ_BYTES, 0, page);
	req.region = cpu_to_le64(cq->region);
	assert_int_equal(host_command(qp->h, DEVICE_RNIC, MANA_CMD_CREATE_CQ, 1, &req, sizeof(req),
				      &resp, sizeof(resp)), 0);
	cq->id = le32_to_cpu(resp.id);
	return le64_to_cpu(resp.handle);
}

static bool has_ring(const struct qp_config *config, enum mana_rc_ring ring)
{
	if (ring == MANA_RC_MMQ)
		return config->type == QP_UC || (config->type == QP_RC && config->slot);
	return config->type == QP_RC || ring == MANA_RC_SQ || ring == MANA_RC_RQ;
}

struct test_qp *test_qp_prepare(struct node *node, struct qp_config config)
{
	u32 page = config.user ? node->user_page : node->h->device[DEVICE_RNIC].page;
	struct test_qp *qp = g_new0(struct test_qp, 1);

	if (config.type == QP_RC && (!config.user || config.fixed))
		config.slot = config.slot ?: 128;
	config.mtu = config.mtu ?: 1024;
	config.reads = config.reads ?: 4;
	config.rnr_retry = config.rnr_retry ?: RNR_RETRY_FOR_EVER;
	config.access = config.access ?: QP_ACCESS_REMOTE_READ | QP_ACCESS_REMOTE_WRITE;

	g_ptr_array_add(node->qps, qp);
	qp->node = node;
	qp->h = node->h;
	qp->config = config;
	qp->pd = config.user ? node->user_pd : node->kernel_pd;
	qp->cq_handles[0] = create_cq(qp, &qp->send_cq, page);
	qp->cq_handles[1] = create_cq(qp, &qp->recv_cq, page);
	for (int ring = 0; ring < MANA_RC_RINGS; ring++) {
		bool trailer = ring == MANA_RC_SQ && config.type == QP_RC && !config.slot;
		u32 usual = ring == MANA_RC_RESP_SQ ? MANA_RING_MIN : 8192;

		if (has_ring(&config, ring))
			qp->ring[ring] = host_ring(qp->h, config.ring_bytes[ring] ?: usual,
						   trailer ? 16 : 0, page);
	}
	return qp;
}

static struct mana_cmd_qp_owners owners(const struct test_qp *qp)
{
	return (struct mana_cmd_qp_owners){
		cpu_to_le64(qp->node->adapter), cpu_to_le64(qp->pd),
		cpu_to_le64(qp->cq_handles[0]), cpu_to_le64(qp->cq_handles[1]),
	};
}

static struct mana_cmd_qp_limits limits(const struct test_qp *qp)
{
	return (struct mana_cmd_qp_limits){
		cpu_to_le32(qp->send_cq.page), cpu_to_le32(8), cpu_to_le32(8), cpu_to_le32(1),
		cpu_to_le32(1),
	};
}

struct mana_cmd_create_rc_req test_qp_rc_request(struct test_qp *qp)
{
	struct mana_cmd_create_rc_req req = {
		.owners = owners(qp),
		.limits = limits(qp),
		.flags = cpu_to_le64(MANA_RC_NO_MMQ),
		.slot_units = qp->config.slot / MANA_WQE_UNIT,
	};

	if (qp->config.slot)
		req.flags = cpu_to_le64(MANA_RC_FIXED_WQE |
					(qp->h->m->rnic->opt.msn_in_wqe ? MANA_RC_MSN_IN_WQE : 0));
	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		req.regions[ring] = cpu_to_le64(qp->ring[ring].region);
	return req;
}

static u32 create_unreliable(struct test_qp *qp, struct mana_cmd_create_qp_resp *resp)
{
	__le64 sq = cpu_to_le64(qp->ring[MANA_RC_SQ].region);
	__le64 rq = cpu_to_le64(qp->ring[MANA_RC_RQ].region);
	struct mana_cmd_create_uc_req uc = {
		.owners = owners(qp),
		.limits = limits(qp),
		.regions = { sq, rq, cpu_to_le64(qp->ring[MANA_RC_MMQ].region) },
	};
	struct mana_cmd_create_ud_req ud = {
		.owners = owners(qp),
		.limits = limits(qp),
		.regions = { sq, rq },
		.type = cpu_to_le32(qp->config.type == QP_GSI ? MANA_UD_TYPE_GSI : MANA_UD_TYPE_UD),
	};

	if (qp->config.type == QP_UC)
		return host_command(qp->h, DEVICE_RNIC, MANA_CMD_CREATE_UC_QP, 1, &uc, sizeof(uc),
				    resp, 56);
	if (!qp->config.gsi_mac)
		return host_command(qp->h, DEVICE_RNIC, MANA_CMD_CREATE_UD_QP, 1, &ud,
				    MANA_CMD_CREATE_UD_V1_SIZE, resp, 48);
	copy_reversed(ud.mac, qp->config.gsi_mac, MAC_LEN);
	ud.flags = cpu_to_le16(MANA_UD_CREATE_IN_INIT);
	return host_command(qp->h, DEVICE_RNIC, MANA_CMD_CREATE_UD_QP, 2, &ud, sizeof(ud), resp,
			    48);
}

u32 test_qp_create(struct test_qp *qp)
{
	struct mana_cmd_create_rc_req req = test_qp_rc_request(qp);
	struct mana_cmd_create_qp_resp resp = {};
	u32 status;

	if (qp->config.type == QP_RC) {
		status = host_command(qp->h, DEVICE_RNIC, MANA_CMD_CREATE_RC_QP, 1, &req,
				      sizeof(req), &resp, sizeof(resp));
		for (int ring = 0; ring < MANA_RC_RINGS; ring++)
			qp->ring[ring].id = le32_to_cpu(resp.ids[ring]);
	} else {
		status = create_unreliable(qp, &resp);
		qp->ring[MANA_RC_SQ].id = le32_to_cpu(resp.ids[MANA_UC_SQ]);
		qp->ring[MANA_RC_RQ].id = le32_to_cpu(resp.ids[MANA_UC_RQ]);
		qp->ring[MANA_RC_MMQ].id = le32_to_cpu(resp.ids[MANA_UC_MMQ]);
	}
	qp->handle = le64_to_cpu(resp.handle);
	qp->number = qp->ring[MANA_RC_RQ].id;
	return status;
}

struct test_qp *test_qp_new(struct node *node, struct qp_config config)
{
	struct test_qp *qp = test_qp_prepare(node, config);

	assert_int_equal(test_qp_create(qp), 0);
	return qp;
}

u32 test_qp_modify(struct test_qp *qp, u64 mask, struct mana_cmd_set_qp_req req)
{
	req.adapter = cpu_to_le64(qp->node->adapter);
	req.handle = cpu_to_le64(qp->handle);
	req.mask = cpu_to_le64(mask);
	return node_command(qp->node, MANA_CMD_SET_QP_STATE, 3, &req, sizeof(req));
}

u32 test_qp_move(struct test_qp *qp, enum qp_state state)
{
	return test_qp_modify(qp, 1, (struct mana_cmd_set_qp_req){ .state = cpu_to_le32(state) });
}

static struct mana_cmd_path encode_path(const struct roce_path *path)
{
	struct mana_cmd_path out = {
		.src_family = path->ipv6 ? MANA_ADDR_IPV6 : MANA_ADDR_IPV4,
		.dest_family = path->ipv6 ? MANA_ADDR_IPV6 : MANA_ADDR_IPV4,
		.hop_limit = path->hop_limit,
		.dscp = path->traffic_class >> 2,
		.udp_sport = cpu_to_le16(path->src_port),
		.udp_dport = cpu_to_le16(ROCE_UDP_PORT),
	};

	copy_reversed(out.src_ip, path->src_ip, 16);
	copy_reversed(out.dest_ip, path->dst_ip, 16);
	copy_reversed(out.src_mac, path->src_mac, MAC_LEN);
	copy_reversed(out.dest_mac, path->dst_mac, MAC_LEN);
	return out;
}

void test_qp_connect(struct test_qp *qp, u8 peer, u32 dest_qpn)
{
	const struct qp_config *config = &qp->config;
	bool datagram = config->type == QP_UD || config->type == QP_GSI;
	struct mana_cmd_set_qp_req req = {
		.path_mtu = cpu_to_le32(__builtin_ctz(config->mtu) - 7),
		.rq_psn = cpu_to_le32(config->psn),
		.sq_psn = cpu_to_le32(config->psn),
		.dest_qpn = cpu_to_le32(dest_qpn),
		.max_dest_rd_atomic = cpu_to_le32(config->reads),
		.max_rd_atomic = config->reads,
		.retry_cnt = cpu_to_le32(7),
		.rnr_retry = cpu_to_le32(config->rnr_retry),
		.min_rnr_timer = cpu_to_le32(20),	/* 10.24 ms */
		.timeout = 14,				/* 67 ms */
		.qkey = cpu_to_le32(config->type == QP_GSI ? GSI_QKEY : TEST_QKEY),
		.access = cpu_to_le32(config->access),
	};

	qp->path = path_to(qp, peer);
	req.path = encode_path(&qp->path);
	req.state = cpu_to_le32(QP_INIT);
	assert_int_equal(test_qp_modify(qp, MASK_INIT, req), 0);
	req.state = cpu_to_le32(QP_RTR);
	assert_int_equal(test_qp_modify(qp, datagram ? 1 : MASK_RTR, req), 0);
	req.state = cpu_to_le32(QP_RTS);
	assert_int_equal(test_qp_modify(qp, datagram ? 0x10001 : MASK_RTS, req), 0);

	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		qp->ring[ring].position = 0;
	qp->psn = config->psn;
	qp->ssn = 1;
	qp->rsn = 1;
	qp->fsn = 1;
	qp->after_mmq = false;
	if (config->type == QP_RC)
		arm_psn(qp, qp->psn);
}

struct qp *model_qp(struct test_qp *qp)
{
	return object_find(qp->h->m, OBJECT_QP, qp->handle);
}

void control_qp(struct test_qp *qp, const char *command, const char *args)
{
	char line[80];

	snprintf(line, sizeof(line), "%s %u %s", command, qp->number, args);
	assert_true(host_control(qp->h, line));
}

struct buffer buffer_new(struct test_qp *qp, u32 length, u32 access)
{
	u64 addr = host_alloc(qp->h, length);
	struct host_mr mr = host_virtual_mr(qp->h, qp->pd, addr, length, addr, access);

	return (struct buffer){ host_ptr(qp->h, addr), addr, mr.lkey, mr.rkey, mr.handle };
}

void fill_pattern(u8 *bytes, size_t length, u32 seed)
{
	for (size_t i = 0; i < length; i++) {
		seed = seed * 1664525 + 1013904223;
		bytes[i] = seed >> 24;
	}
}

struct sge address_vector(struct test_qp *qp, u8 peer)
{
	struct roce_path path = path_to(qp, peer);
	u64 addr = host_alloc(qp->h, DEVICE_PAGE);
	struct mana_av *av = host_ptr(qp->h, addr);

	if (path.ipv6) {
		copy_reversed(av->dest_ip, path.dst_ip, 16);
		copy_reversed(av->src_ip, path.src_ip, 16);
	} else {
		memcpy(av->dest_ip, path.dst_ip, 12);
		copy_reversed(av->dest_ip + 12, path.dst_ip + 12, 4);
		copy_reversed(av->src_ip + 12, path.src_ip + 12, 4);
	}
	copy_reversed(av->dest_mac, path.dst_mac, MAC_LEN);
	av->udp_sport = cpu_to_le16(path.src_port);
	av->route = cpu_to_le32(path.hop_limit | (path.ipv6 ? MANA_AV_IPV6 : 0) |
				FIELD_PREP(MANA_AV_DSCP, path.traffic_class >> 2));
	return (struct sge){ addr, qp->node->bus_key, sizeof(*av) };
}

struct sge fast_payload(struct test_qp *qp, u64 addr, u64 iova, u32 length, u32 access)
{
	u32 pages = (addr % DEVICE_PAGE + length + DEVICE_PAGE - 1) / DEVICE_PAGE;
	u32 list_bytes = round_up(pages * sizeof(u64), MANA_FAST_MR_ALIGN);
	u64 payload = host_alloc(qp->h, DEVICE_PAGE);
	u8 *bytes = host_ptr(qp->h, payload);
	struct mana_fast_mr_desc *desc = (void *)(bytes + list_bytes);

	memset(bytes, 0xff, list_bytes);
	for (u32 i = 0; i < pages; i++)
		put_le64(bytes + i * sizeof(u64), (addr / DEVICE_PAGE + i) * DEVICE_PAGE | 1);
	access |= ACCESS_LOCAL_READ | ACCESS_INVALIDATE | ACCESS_FAST_MR;
	desc->attr = cpu_to_le32(FIELD_PREP(MANA_FAST_MR_ACCESS, access) |
				 FIELD_PREP(MANA_FAST_MR_ADDR_TYPE, MANA_FAST_MR_ADDR_VIRTUAL));
	desc->iova = cpu_to_le64(iova);
	desc->length = cpu_to_le64(length);
	return (struct sge){ payload, qp->node->bus_key, list_bytes + sizeof(*desc) };
}

static struct pair left_half(const char *options, struct qp_config config)
{
	struct pair p = { .left = node_new(1, options) };

	p.a = test_qp_new(p.left, config);
	p.from = buffer_new(p.a, PAIR_BYTES, ALL_ACCESS);
	fill_pattern(p.from.bytes, PAIR_BYTES, 1);
	return p;
}

struct pair half_pair_new(const char *options, struct qp_config config)
{
	struct pair p = left_half(options, config);

	test_qp_connect(p.a, 2, 0x4321);
	return p;
}

struct pair pair_new(const char *options, struct qp_config config)
{
	struct pair p = left_half(options, config);

	p.right = node_new(2, options);
	p.b = test_qp_new(p.right, config);
	p.to = buffer_new(p.b, PAIR_BYTES, ALL_ACCESS);
	test_qp_connect(p.a, 2, p.b->number);
	test_qp_connect(p.b, 1, p.a->number);
	return p;
}

void pair_free(struct pair *p)
{
	node_free(p->left);
	if (p->right)
		node_free(p->right);
}

void pair_exchange(struct pair *p)
{
	host_exchange(p->left->h, p->right->h);
}

void pair_advance(struct pair *p, u64 ns)
{
	for (u64 passed = 0; passed < ns; passed += MS) {
		pair_exchange(p);
		host_advance(p->left->h, MS);
		host_advance(p->right->h, MS);
	}
	pair_exchange(p);
}
