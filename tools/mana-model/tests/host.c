// SPDX-License-Identifier: GPL-2.0
/* The fake host. It spells formats out in numbers, apart from the headers that the model uses. */
#include <stdlib.h>

#include "core/pci.h"
#include "tests/host.h"

/* Above 4 GiB, so that a cut address shows. */
#define FIRST_ADDRESS	0x7700000000ULL
#define RUNS_MAX	1000000

static u64 fake_now(void *host)
{
	return ((struct host *)host)->now;
}

static void *fake_memory(void *host, u64 addr, size_t *len, bool write)
{
	return dma_map_find(((struct host *)host)->map, addr, len, write);
}

static void fake_interrupt(void *host, u32 vector)
{
	((struct host *)host)->interrupts[vector]++;
}

static bool fake_can_send(void *host)
{
	return !((struct host *)host)->link_full;
}

static void fake_send(void *host, const u8 *frame, size_t len)
{
	g_queue_push_tail(&((struct host *)host)->sent, g_bytes_new(frame, len));
}

static void fake_log(void *host, const char *line)
{
	static const char prefix[] = "violation: ";

	if (g_str_has_prefix(line, prefix))
		g_queue_push_tail(&((struct host *)host)->violations,
				  g_strdup(line + strlen(prefix)));
}

static const struct host_ops fake_ops = {
	.now = fake_now,
	.memory = fake_memory,
	.interrupt = fake_interrupt,
	.can_send = fake_can_send,
	.send = fake_send,
	.log = fake_log,
};

struct host *host_power_on(u8 number, const char *options)
{
	const u8 mac[MAC_LEN] = { 2, 0, 0, 0, number, 0 };
	struct host *h = g_new0(struct host, 1);
	char *error;

	h->map = dma_map_new();
	h->blocks = g_ptr_array_new_with_free_func(g_free);
	h->next_addr = FIRST_ADDRESS;
	h->now = NSEC_PER_SEC;
	h->deadline = TIME_NEVER;
	h->m = model_new(&fake_ops, h, mac);
	error = options_set(h->m, options ? options : "");
	if (error)
		fail_msg("%s", error);
	return h;
}

struct host *host_new(u8 number, const char *options)
{
	struct host *h = host_power_on(number, options);

	host_probe(h);
	return h;
}

void host_free(struct host *h)
{
	model_free(h->m);
	if (h->violations.length)
		fail_msg("unexpected violation: %s", (char *)g_queue_peek_head(&h->violations));
	g_queue_clear_full(&h->sent, (GDestroyNotify)g_bytes_unref);
	g_ptr_array_unref(h->blocks);
	dma_map_free(h->map);
	g_free(h);
}

void host_run(struct host *h)
{
	for (u32 runs = 0; (h->deadline = model_run(h->m)) <= h->now; runs++)
		assert_true(runs < RUNS_MAX);
}

void host_advance(struct host *h, u64 ns)
{
	u64 end = h->now + ns;

	host_run(h);
	while (h->now < end) {
		h->now = MIN(h->deadline, end);
		host_run(h);
	}
}

size_t host_take_frame(struct host *h, u8 *frame)
{
	g_autoptr(GBytes) bytes = g_queue_pop_head(&h->sent);

	if (!bytes)
		return 0;
	assert_in_range(g_bytes_get_size(bytes), 1, FRAME_MAX);
	memcpy(frame, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	return g_bytes_get_size(bytes);
}

void host_receive(struct host *h, const void *frame, size_t len)
{
	/* An exact copy lets ASan see a read past the end. */
	g_autofree u8 *copy = g_memdup2(frame, len);

	net_receive(h->m, copy, len);
	host_run(h);
}

void host_exchange(struct host *a, struct host *b)
{
	u8 frame[FRAME_MAX];
	size_t len;

	host_run(a);
	host_run(b);
	for (u32 runs = 0; a->sent.length || b->sent.length; runs++) {
		assert_true(runs < RUNS_MAX);
		len = host_take_frame(a, frame);
		if (len)
			host_receive(b, frame, len);
		len = host_take_frame(b, frame);
		if (len)
			host_receive(a, frame, len);
	}
}

void host_alloc_at(struct host *h, u64 addr, size_t len)
{
	void *block = g_malloc0(len);

	g_ptr_array_add(h->blocks, block);
	assert_true(dma_map_add(h->map, addr, len, block, true));
}

u64 host_alloc(struct host *h, size_t len)
{
	u64 addr = h->next_addr;

	len = round_up(MAX(len, 1), DEVICE_PAGE);
	host_alloc_at(h, addr, len);
	h->next_addr += len + DEVICE_PAGE;
	return addr;
}

void *host_ptr(struct host *h, u64 addr)
{
	size_t len = 1;
	void *ptr = dma_map_find(h->map, addr, &len, false);

	assert_non_null(ptr);
	return ptr;
}

void host_doorbell(struct host *h, u32 page, u32 offset, u64 value)
{
	u8 bytes[8];

	put_le64(bytes, value);
	bar0_write(h->m, BAR0_DOORBELLS + page * DEVICE_PAGE + offset, bytes, sizeof(bytes));
	host_run(h);
}

void host_expect_violation(struct host *h, const char *rule)
{
	g_autofree char *text = g_queue_pop_head(&h->violations);

	if (!text || !g_str_has_prefix(text, rule) || text[strlen(rule)] != ':')
		fail_msg("expected a violation of %s, found %s", rule, text ? text : "none");
}

bool host_control(struct host *h, const char *line)
{
	struct json_object *reply = control_execute(h->m, line);
	bool ok = !json_object_object_get(reply, "error");

	json_object_put(reply);
	host_run(h);
	return ok;
}

u64 host_query(struct host *h, const char *line, const char *name)
{
	struct json_object *reply = control_execute(h->m, line);
	struct json_object *field = json_object_object_get(reply, name);
	u64 value;

	if (!field)
		fail_msg("no %s in %s", name, json_object_to_json_string(reply));
	value = json_object_is_type(field, json_type_array) ? json_object_array_length(field) :
							      json_object_get_uint64(field);
	json_object_put(reply);
	return value;
}

void ring_put(struct host *h, struct ring *wq, const void *wqe, u32 len)
{
	u8 *ring = host_ptr(h, wq->addr);

	for (u32 i = 0; i < len; i++)
		ring[(wq->position + i) % wq->size] = ((const u8 *)wqe)[i];
	wq->position += round_up(len, 32);
}

void ring_send_doorbell(struct host *h, const struct ring *sq)
{
	host_doorbell(h, sq->page, 0, (u64)sq->position << 32 | sq->id);
}

void ring_receive_doorbell(struct host *h, const struct ring *rq, u8 count)
{
	host_doorbell(h, rq->page, 0x400, (u64)rq->position << 32 | (u32)count << 24 | rq->id);
}

static const u8 *ring_poll(struct host *h, struct ring *ring, u32 entry_size)
{
	u32 entries = ring->size / entry_size;
	const u8 *entry = host_ptr(h, ring->addr + ring->position % entries * entry_size);
	u32 pass = ring->position / entries, owner = entry[entry_size - 1] >> 5;

	if (owner == pass % 8)
		return NULL;
	assert_int_equal(owner, (pass + 1) % 8);
	ring->position++;
	return entry;
}

bool ring_poll_cq(struct host *h, struct ring *cq, u8 cqe[CQE_BYTES])
{
	const u8 *entry = ring_poll(h, cq, CQE_BYTES);

	if (entry)
		memcpy(cqe, entry, CQE_BYTES);
	return entry;
}

bool ring_poll_eq(struct host *h, struct ring *eq, u32 *type, u32 *payload)
{
	const u8 *entry = ring_poll(h, eq, EQE_BYTES);

	if (entry) {
		*type = entry[12];
		*payload = get_le32(entry);
	}
	return entry;
}

static void ring_arm(struct host *h, const struct ring *ring, u32 offset, u32 entries)
{
	u64 count = (entries + ring->position) % (8 * entries);

	host_doorbell(h, ring->page, offset, BIT_ULL(63) | count << 32 | ring->id);
}

void ring_arm_cq(struct host *h, const struct ring *cq)
{
	ring_arm(h, cq, 0x800, cq->size / CQE_BYTES);
}

void ring_arm_eq(struct host *h, const struct ring *eq)
{
	ring_arm(h, eq, 0xff8, eq->size / EQE_BYTES);
}

u32 host_smc(struct host *h, u32 type)
{
	const struct ring *rings[] = {
		&h->channel_eq, &h->channel_cq, &h->channel_rq, &h->channel_sq,
	};
	u8 window[32] = {};

	for (u32 i = 0; i < ARRAY_SIZE(rings); i++)
		put_le64(window + 6 * i, rings[i]->addr >> 12);
	put_le32(window + 28, type);
	for (u32 at = 0; at < sizeof(window); at += 4)
		bar0_write(h->m, BAR0_SMC + at, window + at, 4);
	host_run(h);
	bar0_read(h->m, BAR0_SMC + 28, window, 4);
	return get_le32(window);
}

static void post_response_buffer(struct host *h)
{
	u8 wqe[32] = { [4] = 1, [5] = 2 };

	put_le64(wqe + 16, h->response);
	put_le32(wqe + 24, h->channel_key);
	put_le32(wqe + 28, MESSAGE_MAX);
	ring_put(h, &h->channel_rq, wqe, sizeof(wqe));
	ring_receive_doorbell(h, &h->channel_rq, 0);
}

static void establish(struct host *h)
{
	struct ring *rings[] = { &h->channel_eq, &h->channel_cq, &h->channel_rq, &h->channel_sq };
	u32 type, payload;

	for (u32 i = 0; i < ARRAY_SIZE(rings); i++)
		*rings[i] = (struct ring){ host_alloc(h, DEVICE_PAGE), .size = DEVICE_PAGE };
	h->request = host_alloc(h, MESSAGE_MAX);
	h->response = host_alloc(h, MESSAGE_MAX);
	assert_int_equal(host_smc(h, 1), 0x81);

	assert_true(ring_poll_eq(h, &h->channel_eq, &type, &payload));
	assert_int_equal(type, 129);
	h->channel_eq.id = payload & 0xffff;
	for (u32 i = 0; i < ARRAY_SIZE(rings); i++)
		rings[i]->page = payload >> 16;
	while (ring_poll_eq(h, &h->channel_eq, &type, &payload) && type == 130) {
		u32 item = payload >> 24, value = payload & 0xffffff;

		if (item >= 1 && item <= 3)
			rings[item]->id = value;
		else if (item == 9)
			h->channel_key = value;
	}
	assert_int_equal(type, 131);
	ring_arm_eq(h, &h->channel_eq);
	post_response_buffer(h);
}

void host_probe(struct host *h)
{
	u8 req[REQUEST_HEADER], resp[44];

	establish(h);
	for (u32 type = DEVICE_ETHERNET; type <= DEVICE_ETHERNET + h->m->opt.rnic; type++) {
		assert_int_equal(host_command(h, type, 4, 1, req, sizeof(req), resp, sizeof(resp)),
				 0);
		h->device[type].pd_id = get_le32(resp + 32);
		h->device[type].key = get_le32(resp + 36);
		h->device[type].page = get_le32(resp + 40);
	}
}

/* As an interrupt handler would. Returns the length of the response, or 0. */
static u32 collect_response(struct host *h)
{
	u32 type, payload, len = 0;
	u8 cqe[CQE_BYTES];

	while (ring_poll_eq(h, &h->channel_eq, &type, &payload))
		;
	ring_arm_eq(h, &h->channel_eq);
	while (ring_poll_cq(h, &h->channel_cq, cqe))
		if (!(cqe[63] & 1))
			len = get_le32(cqe + 24);
	ring_arm_cq(h, &h->channel_cq);
	return len;
}

static u16 usual_resp_version(u32 code)
{
	if (code == 0x30001)
		return 4;
	return code == 0x30022 ? 2 : 1;
}

u32 host_command(struct host *h, enum device_type device, u32 code, u16 version, void *req,
		 u32 req_size, void *resp, u32 resp_size)
{
	const u8 *response = host_ptr(h, h->response);
	u8 wqe[48] = { [4] = 1, [5] = 6 };
	u8 *header = req;
	u32 len;

	if (!resp)
		resp_size = RESPONSE_HEADER;
	memset(header, 0, REQUEST_HEADER);
	put_le32(header + 4, code);
	put_le16(header + 8, version);
	put_le32(header + 12, req_size);
	put_le32(header + 20, code);
	put_le16(header + 24, h->resp_version ? h->resp_version : usual_resp_version(code));
	put_le32(header + 28, resp_size);
	put_le16(header + 32, device);
	memcpy(host_ptr(h, h->request), req, req_size);

	put_le64(wqe + 32, h->request);
	put_le32(wqe + 40, h->channel_key);
	put_le32(wqe + 44, req_size);
	ring_put(h, &h->channel_sq, wqe, sizeof(wqe));
	ring_send_doorbell(h, &h->channel_sq);

	len = collect_response(h);
	if (!len)
		return HOST_NO_RESPONSE;
	assert_int_equal(len, resp_size);
	/* The command's code is in the first half. */
	assert_memory_equal(response + 8, header + 24, 8);
	if (!h->m->opt.echo)
		assert_memory_equal(response, header + 16, 8);
	if (resp)
		memcpy(resp, response, len);
	post_response_buffer(h);
	return get_le32(response + 24);
}

u32 host_destroy(struct host *h, u32 code, u64 handle)
{
	u8 req[48];

	put_le64(req + 40, handle);
	return host_command(h, code >= 0x30000 ? DEVICE_RNIC : DEVICE_NONE, code, 1, req,
			    sizeof(req), NULL, 0);
}

u64 host_region(struct host *h, u64 addr, u64 len)
{
	u32 offset = addr % DEVICE_PAGE, total = (offset + len + DEVICE_PAGE - 1) / DEVICE_PAGE;
	u64 handle = 0;

	for (u32 done = 0; done < total;) {
		u32 count = MIN(total - done, 504), start = done ? 56 : 64, status;
		u8 req[MESSAGE_MAX] = {}, resp[40];

		if (done) {
			put_le64(req + 40, handle);
			put_le32(req + 48, count);
		} else {
			put_le64(req + 40, len);
			put_le32(req + 48, offset);
			put_le32(req + 56, total);
			put_le32(req + 60, count);
		}
		for (u32 i = 0; i < count; i++)
			put_le64(req + start + 8 * i,
				 addr - offset + (u64)(done + i) * DEVICE_PAGE);
		status = host_command(h, DEVICE_NONE, done ? 26 : 25, 1, req, start + 8 * count,
				      resp, sizeof(resp));
		if (!done)
			handle = get_le64(resp + 32);
		done += count;
		assert_int_equal(status, done < total ? 0x105 : 0);
	}
	return handle;
}

u64 host_pd(struct host *h, u32 flags)
{
	u8 req[48] = {}, resp[48];

	put_le32(req + 40, flags);
	assert_int_equal(host_command(h, DEVICE_NONE, 29, 1, req, sizeof(req), resp, 48), 0);
	return get_le64(resp + 32);
}

u32 host_doorbell_page(struct host *h)
{
	u8 req[56] = { [40] = 27, [44] = 1, [48] = 1 }, resp[36];

	assert_int_equal(host_command(h, DEVICE_NONE, 22, 1, req, sizeof(req), resp, 36), 0);
	return get_le32(resp + 32);
}

u32 host_create_mr(struct host *h, u64 pd, u32 type, u8 req[88], struct host_mr *mr)
{
	u8 resp[48] = {};
	u32 status;

	put_le64(req + 40, pd);
	put_le32(req + 48, type);
	status = host_command(h, DEVICE_NONE, 31, 2, req, 88, resp, sizeof(resp));
	*mr = (struct host_mr){ get_le64(resp + 32), get_le32(resp + 40), get_le32(resp + 44) };
	return status;
}

struct host_mr host_bus_mr(struct host *h, u64 pd)
{
	struct host_mr mr;
	u8 req[88] = {};

	assert_int_equal(host_create_mr(h, pd, 1, req, &mr), 0);
	return mr;
}

struct host_mr host_virtual_mr(struct host *h, u64 pd, u64 addr, u64 len, u64 iova, u32 access)
{
	struct host_mr mr;
	u8 req[88] = {};

	put_le64(req + 56, host_region(h, addr, len));
	put_le64(req + 64, iova);
	put_le32(req + 72, access | ACCESS_LOCAL_READ);
	assert_int_equal(host_create_mr(h, pd, 2, req, &mr), 0);
	return mr;
}

struct host_mr host_fast_mr(struct host *h, u64 pd, u32 pages)
{
	struct host_mr mr;
	u8 req[88] = {};

	put_le32(req + 60, pages);
	assert_int_equal(host_create_mr(h, pd, 3, req, &mr), 0);
	return mr;
}

struct ring host_ring(struct host *h, u32 size, u32 trailer, u32 page)
{
	u64 addr = host_alloc(h, size + trailer);

	return (struct ring){ addr, host_region(h, addr, size + trailer), size, 0, page };
}

struct ring host_eq(struct host *h, enum device_type owner, u32 vector)
{
	struct ring eq = host_ring(h, DEVICE_PAGE, 0, h->device[owner].page);
	u8 req[96] = { [40] = 4 }, resp[36];

	put_le32(req + 48, h->device[owner].pd_id);
	put_le32(req + 52, eq.page);
	put_le64(req + 56, eq.region);
	put_le32(req + 68, eq.size);
	put_le32(req + 76, vector);
	assert_int_equal(host_command(h, owner, 12, 1, req, sizeof(req), resp, sizeof(resp)), 0);
	eq.id = get_le32(resp + 32);
	return eq;
}
