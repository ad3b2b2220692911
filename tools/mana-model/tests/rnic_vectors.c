// SPDX-License-Identifier: GPL-2.0
/*
 * Runs the WQEs and payloads that the vendor's driver wrote, from the file that
 * MANA_VECTORS names, and checks that the model does what the requests asked.
 * The file's queue ids and local keys are invented, so those words alone are
 * replaced. The test plays the peer.
 */
#include <stdlib.h>

#include "tests/rnic_driver.h"

#define JUNK		0xdeadbeef
#define WORDS_MAX	1024
#define MESSAGE_BYTES	0x100000

struct replay {
	struct pair p;
	struct json_object *ids;
	GHashTable *mrs;	/* by name: the alloc_mr step */
	GHashTable *maps;	/* by name: the newest map_mr step */
	GHashTable *indexes;	/* the file's key indexes to the model's */
	u32 peer_psn;
	u8 *data;
};

static struct json_object *member(struct json_object *object, const char *name)
{
	return json_object_object_get(object, name);
}

static size_t count_of(struct json_object *array)
{
	return array ? json_object_array_length(array) : 0;
}

static struct json_object *item(struct json_object *array, size_t index)
{
	return json_object_array_get_idx(array, index);
}

static const char *text(struct json_object *value)
{
	return value ? json_object_get_string(value) : "";
}

static u64 number(struct json_object *value)
{
	return strtoull(text(value), NULL, 0);
}

static u64 field(struct json_object *object, const char *name)
{
	return number(member(object, name));
}

static bool lists(struct json_object *array, const char *word)
{
	for (size_t i = 0; i < count_of(array); i++)
		if (!strcmp(text(item(array, i)), word))
			return true;
	return false;
}

/* Words that the vendor leaves unwritten become junk. Returns the size in bytes. */
static u32 parse_words(struct json_object *value, u8 *bytes)
{
	char **words = g_strsplit(text(value), " ", -1);
	u32 count = g_strv_length(words);

	assert_in_range(count, 1, WORDS_MAX);
	for (u32 i = 0; i < count; i++)
		put_le32(bytes + 4 * i, *words[i] == '-' ? JUNK : strtoul(words[i], NULL, 16));
	g_strfreev(words);
	return 4 * count;
}

static enum mana_rc_ring ring_named(const char *name)
{
	static const char *const names[] = { "SREQ", "SRESP", "MMQ", "RREQ", "RRESP" };

	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		if (!strcmp(name, names[ring]))
			return ring;
	return strcmp(name, "SQ") ? MANA_RC_RQ : MANA_RC_SQ;
}

static void map_memory(struct replay *r, u64 addr, u64 length)
{
	struct host *h = r->p.a->h;

	for (u64 page = addr & -(u64)DEVICE_PAGE; page < addr + length; page += DEVICE_PAGE) {
		size_t len = 1;

		if (dma_map_find(h->map, page, &len, false))
			continue;
		host_alloc_at(h, page, DEVICE_PAGE);
		fill_pattern(host_ptr(h, page), DEVICE_PAGE, page / DEVICE_PAGE);
	}
}

/* Gathers a list of [address, length, ...] from guest memory into r->data. */
static u32 gather(struct replay *r, struct json_object *list)
{
	u32 total = 0;

	for (size_t i = 0; i < count_of(list); i++) {
		u64 addr = number(item(item(list, i), 0)), length = number(item(item(list, i), 1));

		assert_true(total + length <= MESSAGE_BYTES);
		map_memory(r, addr, length);
		assert_true(dma_read(r->p.a->h->m, addr, r->data + total, length));
		total += length;
	}
	return total;
}

static struct pd *pd_of(struct replay *r)
{
	return model_qp(r->p.a)->pd;
}

static void add_mr(struct replay *r, u32 key, u32 pages)
{
	u32 own = host_fast_mr(r->p.a->h, r->p.a->pd, pages).rkey;

	g_hash_table_insert(r->indexes, GUINT_TO_POINTER(key >> 8), GUINT_TO_POINTER(own >> 8));
}

static u32 own_key(struct replay *r, u32 key)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(r->indexes, GUINT_TO_POINTER(key >> 8))) << 8 |
	       (key & 0xff);
}

/* Some cases invalidate keys that they never registered. */
static void provide_mr(struct replay *r, u32 key)
{
	u64 page = DEVICE_PAGE;
	struct fast_registration reg = {
		.access = ACCESS_LOCAL_READ | ACCESS_INVALIDATE | ACCESS_FAST_MR,
		.page_shift = 12, .page_count = 1, .length = 1, .pages = &page,
	};

	if (own_key(r, key) >> 8)
		return;
	add_mr(r, key, 1);
	reg.key = own_key(r, key);
	assert_int_equal(key_fast_register(r->p.a->h->m, pd_of(r), &reg), 0);
}

static void put_wqe(struct replay *r, struct json_object *entry)
{
	enum mana_rc_ring ring = ring_named(text(item(entry, 0)));
	struct test_qp *qp = r->p.a;
	u8 wqe[4 * WORDS_MAX];
	u32 size = parse_words(item(entry, 2), wqe), ctrl = get_le32(wqe + 4);
	u32 oob = FIELD_GET(MANA_WQE_OOB_SIZE, ctrl);
	u32 count = FIELD_GET(MANA_WQE_NUM_SGES, ctrl) - (get_le32(wqe) & MANA_WQE_PAD_SGES);
	u8 *sge = wqe + (oob == MANA_OOB_RECV ? 16 : oob == MANA_OOB_SHORT ? 32 : 48);

	for (u32 i = 0; i < count; i++, sge += 16) {
		if (!get_le32(sge + 12))
			continue;
		put_le32(sge + 8, qp->node->bus_key);
		map_memory(r, get_le64(sge), get_le32(sge + 12));
		if (!i && oob == MANA_OOB_SHORT)
			assert_true(dma_write(qp->h->m, get_le64(sge),
					      host_ptr(qp->h, address_vector(qp, 2).addr),
					      sizeof(struct mana_av)));
	}
	if (ring == MANA_RC_MMQ) {
		provide_mr(r, get_le32(wqe + 16));
		put_le32(wqe + 16, own_key(r, get_le32(wqe + 16)));
	}
	assert_int_equal(qp->ring[ring].position, number(item(entry, 1)));
	ring_put(qp->h, &qp->ring[ring], wqe, size);
}

static void ring_doorbell(struct replay *r, u32 offset, u64 value)
{
	json_object_object_foreach(r->ids, name, id) {
		const struct ring *ring = &r->p.a->ring[ring_named(name)];

		if (number(id) == FIELD_GET(MANA_DB_ID, value)) {
			host_doorbell(r->p.a->h, ring->page, offset,
				      (value & ~MANA_DB_ID) | ring->id);
			return;
		}
	}
	fail_msg("doorbell %#" PRIx64 " is for no ring", value);
}

static void put_output(struct replay *r, struct json_object *out)
{
	struct json_object *payloads = member(out, "payloads"), *bells = member(out, "doorbells");
	u8 bytes[4 * WORDS_MAX];

	for (size_t i = 0; i < count_of(member(out, "wqes")); i++)
		put_wqe(r, item(member(out, "wqes"), i));
	for (size_t i = 0; i < count_of(payloads); i++) {
		u64 addr = field(g_hash_table_lookup(r->mrs, text(item(item(payloads, i), 0))),
				 "payload_dma");
		u32 size = parse_words(item(item(payloads, i), 1), bytes);

		assert_true(dma_write(r->p.a->h->m, addr, bytes, size));
	}
	for (size_t i = 0; i < count_of(bells); i++)
		ring_doorbell(r, number(item(item(bells, i), 0)), number(item(item(bells, i), 1)));
}

/* Sends the QP @length bytes of a pattern, as READ data or as a SEND. Returns the next PSN. */
static u32 peer_stream(struct replay *r, unsigned int kind, u32 psn, u32 length, u8 *sent)
{
	u32 mtu = r->p.a->config.mtu, packets = roce_packet_count(length, mtu);

	fill_pattern(sent, length, psn);
	for (u32 i = 0; i < packets; i++, psn = psn_add(psn, 1))
		peer_send(r->p.a, (struct roce_packet){
			.opcode = roce_opcode(qp_transport(model_qp(r->p.a)),
					      kind | (i ? 0 : ROCE_STARTS) |
					      (i + 1 < packets ? 0 : ROCE_ENDS)),
			.psn = psn, .syndrome = ROCE_SYN_ACK, .qkey = TEST_QKEY,
			.payload = sent + i * mtu, .len = MIN(mtu, length - i * mtu) });
	return psn;
}

static void check_ends(struct replay *r, struct json_object *wr, const struct roce_packet *pkt,
		       u32 length)
{
	const char *opcode = text(member(wr, "opcode"));

	assert_int_equal(!!(pkt->traits & ROCE_IS_SEND), g_str_has_prefix(opcode, "SEND"));
	assert_int_equal(!!(pkt->traits & ROCE_IS_READ), !strcmp(opcode, "RDMA_READ"));
	if (pkt->traits & ROCE_HAS_RETH) {
		assert_int_equal(pkt->addr, field(wr, "remote_addr"));
		assert_int_equal(pkt->rkey, field(wr, "rkey"));
		assert_int_equal(pkt->dma_len, length);
	}
	if (pkt->traits & ROCE_HAS_DETH) {
		assert_int_equal(pkt->dst_qpn, field(wr, "remote_qpn"));
		assert_int_equal(pkt->qkey,
				 r->p.a->config.type == QP_GSI ? GSI_QKEY :
				 field(wr, "remote_qkey"));
	}
	if (pkt->traits & ROCE_ENDS) {
		assert_int_equal(!!(pkt->traits & ROCE_HAS_IMM), g_str_has_suffix(opcode, "_IMM"));
		assert_int_equal(!!(pkt->traits & ROCE_HAS_INV), g_str_has_suffix(opcode, "_INV"));
		assert_int_equal(pkt->imm, field(wr, "imm") | field(wr, "invalidate_rkey"));
	}
}

static void serve_request(struct replay *r, struct json_object *wr)
{
	u32 length = gather(r, member(wr, "sge")), offset = 0;
	struct roce_packet pkt;

	do {
		assert_true(take_packet(r->p.a, &pkt));
		check_ends(r, wr, &pkt, length);
		assert_memory_equal(pkt.payload, r->data + offset, pkt.len);
		offset += pkt.len;
		if (pkt.ack_request && !(pkt.traits & ROCE_IS_READ))
			peer_reply(r->p.a, ROCE_SYN_ACK, pkt.psn);
	} while (!(pkt.traits & ROCE_ENDS));

	if (pkt.traits & ROCE_IS_READ) {
		u8 *sent = g_malloc(length + 1);

		peer_stream(r, ROCE_IS_READ_DATA, pkt.psn, length, sent);
		offset = gather(r, member(wr, "sge"));
		assert_memory_equal(r->data, sent, length);
		g_free(sent);
	}
	assert_int_equal(offset, length);
}

static void check_registration(struct replay *r, struct json_object *wr)
{
	struct json_object *map = g_hash_table_lookup(r->maps, text(member(wr, "mr")));
	u64 iova = field(map, "set_iova") ?: number(item(item(member(map, "sg"), 0), 0));
	u32 key = own_key(r, field(wr, "key")), length = gather(r, member(map, "sg"));
	static const char *const rights[] = { "LOCAL_WRITE", "REMOTE_READ", "REMOTE_WRITE" };
	struct model *m = r->p.a->h->m;
	u8 *seen = g_malloc(length);

	assert_int_equal(key_read(m, pd_of(r), key, iova, seen, length, ACCESS_LOCAL_READ), KEY_OK);
	assert_memory_equal(seen, r->data, length);
	assert_int_equal(key_check(m, pd_of(r), key, iova, length + 1, ACCESS_LOCAL_READ),
			 KEY_RANGE);
	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		assert_int_equal(key_check(m, pd_of(r), key, iova, 1, BIT(i + 1)) == KEY_OK,
				 lists(member(wr, "access"), rights[i]));
	g_free(seen);
}

static void post_sends(struct replay *r, struct json_object *step)
{
	struct json_object *out = member(step, "out"), *wrs = member(step, "wrs");
	size_t count = member(out, "bad_wr") ? field(out, "bad_wr") : count_of(wrs);
	struct rnic_counters *counters = &r->p.a->h->m->rnic->count;
	u64 registered = counters->reg_mr, invalidated = counters->local_inv;

	put_output(r, out);
	for (size_t i = 0; i < count; i++) {
		const char *opcode = text(member(item(wrs, i), "opcode"));

		if (!strcmp(opcode, "REG_MR")) {
			check_registration(r, item(wrs, i));
			registered++;
		} else if (!strcmp(opcode, "LOCAL_INV")) {
			invalidated++;
		} else {
			serve_request(r, item(wrs, i));
		}
	}
	assert_int_equal(counters->reg_mr, registered);
	assert_int_equal(counters->local_inv, invalidated);
}

static void fill_receive(struct replay *r, struct json_object *wr)
{
	u32 header = r->p.a->config.type == QP_RC ? 0 : ROCE_GRH_BYTES;
	u32 length = gather(r, member(wr, "sge"));
	u8 *sent = g_malloc(length + 1);

	r->peer_psn = peer_stream(r, ROCE_IS_SEND, r->peer_psn, length - header, sent);
	assert_int_equal(expect_receive(r->p.a, header ? MANA_CQE_UD : MANA_CQE_SEND), length);
	gather(r, member(wr, "sge"));
	assert_memory_equal(r->data + header, sent, length - header);
	g_free(sent);
}

/* The file has no bytes for these, so the tests' own driver writes them. */
static void repeat(struct replay *r, struct json_object *step)
{
	struct json_object *in = member(step, "wr"), *list = member(in, "sge");
	const char *opcode = text(member(in, "opcode"));
	struct wr wr = {
		strcmp(opcode, "SEND") ? MANA_OP_READ : MANA_OP_SEND,
		.addr = field(in, "remote_addr"), .key = field(in, "rkey"),
	};

	assert_true(count_of(list) <= ARRAY_SIZE(wr.sge));
	for (size_t i = 0; i < count_of(list); i++)
		wr.sge[i] = (struct sge){ number(item(item(list, i), 0)), r->p.left->bus_key,
					  number(item(item(list, i), 1)) };
	gather(r, list);
	for (u64 left = field(step, "count"); left; left--) {
		if (*opcode) {
			post(r->p.a, wr);
			serve_request(r, in);
		} else {
			post_receives(r->p.a, wr.sge, count_of(list));
			fill_receive(r, in);
		}
	}
}

static void run_step(struct replay *r, struct json_object *step)
{
	const char *op = text(member(step, "op"));
	char *mr = (char *)text(member(step, "mr"));

	if (!strcmp(op, "alloc_mr")) {
		g_hash_table_insert(r->mrs, mr, step);
		add_mr(r, field(step, "key"), field(step, "max_num_sg"));
	} else if (!strcmp(op, "map_mr")) {
		g_hash_table_insert(r->maps, mr, step);
	} else if (!strcmp(op, "post_send")) {
		post_sends(r, step);
	} else if (!strcmp(op, "post_recv")) {
		put_output(r, member(step, "out"));
		for (size_t i = 0; i < count_of(member(step, "wrs")); i++)
			fill_receive(r, item(member(step, "wrs"), i));
	} else if (!strcmp(op, "repeat")) {
		repeat(r, step);
	}
	assert_int_equal(model_qp(r->p.a)->state, QP_RTS);
	expect_silence(r->p.a);
}

/* The vendor's own request, but for the handles and the doorbell page. */
static void check_create_request(struct test_qp *qp, struct json_object *words)
{
	struct mana_cmd_create_rc_req own = test_qp_rc_request(qp), req;
	u8 bytes[4 * WORDS_MAX];

	assert_int_equal(parse_words(words, bytes), sizeof(req));
	memcpy(&req, bytes, sizeof(req));
	req.owners = own.owners;
	req.limits.doorbell = own.limits.doorbell;
	memcpy(req.regions, own.regions, sizeof(req.regions));
	assert_int_equal(node_command(qp->node, MANA_CMD_CREATE_RC_QP, 1, &req, sizeof(req)), 0);
}

static struct qp_config config_of(struct json_object *test)
{
	struct json_object *qp = member(test, "qp"), *created = member(test, "created");
	const char *type = text(member(qp, "type"));
	struct qp_config config = { .mtu = field(qp, "mtu"), .psn = field(qp, "sq_psn") };
	u8 request[4 * WORDS_MAX];

	json_object_object_foreach(member(created, "ring_bytes"), name, bytes)
		config.ring_bytes[ring_named(name)] = number(bytes);
	if (!strcmp(type, "RC")) {
		parse_words(member(created, "request"), request);
		config.slot = request[offsetof(struct mana_cmd_create_rc_req, slot_units)] * 32;
	} else {
		config.type = strcmp(type, "GSI") ? QP_UD : QP_GSI;
	}
	return config;
}

static void run_case(struct json_object *test)
{
	struct json_object *features = member(test, "features"), *steps = member(test, "steps");
	char *options = g_strdup_printf("error_cqe=%d,msn_in_wqe=%d,fmr_in_oob=%d",
					lists(features, "4"), lists(features, "7"),
					lists(features, "8"));
	struct qp_config config = config_of(test);
	struct replay r = {
		.p = half_pair_new(options, config),
		.ids = member(member(test, "qp"), "ids"),
		.mrs = g_hash_table_new(g_str_hash, g_str_equal),
		.maps = g_hash_table_new(g_str_hash, g_str_equal),
		.indexes = g_hash_table_new(NULL, NULL),
		.peer_psn = config.psn,
		.data = g_malloc(MESSAGE_BYTES),
	};

	print_message("    %s\n", text(member(test, "name")));
	if (config.type == QP_RC)
		check_create_request(test_qp_prepare(r.p.left, config),
				     member(member(test, "created"), "request"));
	for (size_t i = 0; i < count_of(steps); i++)
		run_step(&r, item(steps, i));
	assert_int_equal(model_qp(r.p.a)->req.messages.length, 0);

	g_hash_table_destroy(r.mrs);
	g_hash_table_destroy(r.maps);
	g_hash_table_destroy(r.indexes);
	g_free(r.data);
	g_free(options);
	pair_free(&r.p);
}

static void the_vendors_wqes_do_what_their_requests_asked(void **state)
{
	const char *path = getenv("MANA_VECTORS");
	struct json_object *file, *cases;

	if (!path || !*path) {
		print_message("no vectors file: give one with VECTORS=FILE\n");
		skip();
	}
	file = json_object_from_file(path);
	if (!file)
		fail_msg("%s", json_util_get_last_err());
	cases = member(file, "cases");
	assert_true(count_of(cases) > 0);
	for (size_t i = 0; i < count_of(cases); i++)
		run_case(item(cases, i));
	json_object_put(file);
}

static const struct CMUnitTest rnic_vectors[] = {
	cmocka_unit_test(the_vendors_wqes_do_what_their_requests_asked),
};

TEST_SUITE(rnic_vectors)
