// SPDX-License-Identifier: GPL-2.0
/*
 * Firmware commands and register writes, between which the QP carries traffic.
 * The seeds are recordings of the commands that the tests' driver sends.
 */
#include "core/pci.h"
#include "fuzz/fuzz.h"

static struct scene *recording;

static void step_command(struct scene *s, const u8 *data, size_t len)
{
	g_autofree u8 *req = g_memdup2(data, len);
	u8 resp[MESSAGE_MAX];

	len = command_execute(s->h->m, req, len, resp);
	if (len)
		assert_in_range(len, RESPONSE_HEADER, MESSAGE_MAX);
}

/* Mends the size in the header, so that a command can grow or shrink and still be run. */
static void step_sized_command(struct scene *s, const u8 *data, size_t len)
{
	u8 req[MESSAGE_MAX];

	len = CLAMP(len, REQUEST_HEADER, MESSAGE_MAX);
	memcpy(req, data, len);
	put_le32(req + offsetof(struct mana_cmd_req, req.size), len);
	step_command(s, req, len);
}

/* The offset in BAR 0, then up to 8 bytes */
static void step_register(struct scene *s, const u8 *data, size_t len)
{
	u32 offset = get_le32(data) % BAR0_BYTES;
	u8 bytes[8];

	len = MIN(CLAMP(len, 5, 4 + sizeof(bytes)) - 4, BAR0_BYTES - offset);
	bar0_write(s->h->m, offset, data + 4, len);
	bar0_read(s->h->m, offset, bytes, len);
}

/* A WQE for the command channel itself */
static void step_channel(struct scene *s, const u8 *data, size_t len)
{
	ring_put(s->h, &s->h->channel_sq, data, MIN(len, MANA_SEND_WQE_MAX));
	ring_send_doorbell(s->h, &s->h->channel_sq);
}

static void step_event(struct scene *s, const u8 *data, size_t len)
{
	static const char *const lines[] = {
		"event suspend", "event resume", "event reset", "event timeout", "event fpga",
		"set suspend_forgets=1", "refuse any", "ignore any", "mute any", "commands",
	};

	host_control(s->h, lines[data[0] % ARRAY_SIZE(lines)]);
}

/* A replay allocates nothing, so back the addresses that a recording went on to use. */
static void map_spare_memory(struct scene *s)
{
	static u8 memory[256 * 1024];

	memset(memory, 0, sizeof(memory));
	assert_true(dma_map_add(s->h->map, s->h->next_addr, sizeof(memory), memory, true));
}

/* The linker sends the channel's calls here. */
typeof(command_execute) __real_command_execute, __wrap_command_execute;

u32 __wrap_command_execute(struct model *m, const u8 *req, u32 req_size, u8 *resp)
{
	if (recording)
		seed_record(recording, step_sized_command, req, req_size);
	return __real_command_execute(m, req, req_size, resp);
}

static void destroy_qp(struct scene *s, struct test_qp *qp)
{
	bool datagram = qp->config.type == QP_UD || qp->config.type == QP_GSI;

	test_qp_move(qp, QP_ERR);
	test_qp_move(qp, QP_RESET);
	node_destroy(s->node, datagram ? MANA_CMD_DESTROY_UD_QP : MANA_CMD_DESTROY_QP, qp->handle);
	for (u32 i = 0; i < ARRAY_SIZE(qp->cq_handles); i++)
		node_destroy(s->node, MANA_CMD_DESTROY_CQ, qp->cq_handles[i]);
}

static void record_qp_life(struct scene *s)
{
	struct qp_config config = s->qp->config;
	struct test_qp *qp;

	/* A port has only one GSI QP. */
	if (config.type == QP_GSI) {
		destroy_qp(s, s->qp);
		config.gsi_mac = s->h->m->mac;
	}
	qp = test_qp_new(s->node, config);
	test_qp_connect(qp, 1, s->qp->number);
	destroy_qp(s, qp);
}

static void record_teardown(struct scene *s)
{
	SEED_BYTES(s, step_post, POST_SEND, POST_SIGNALED, 100);
	SEED_BYTES(s, step_receive, 32);
	SEED_BYTES(s, step_time, 20);
	SEED_BYTES(s, step_control, 0, MANA_RC_SQ);
	SEED_BYTES(s, step_post, POST_WRITE, POST_SIGNALED, 100);
	destroy_qp(s, s->qp);
	host_destroy(s->h, MANA_CMD_DESTROY_MR, s->buffer.handle);
	host_destroy(s->h, MANA_CMD_DESTROY_PD, s->node->user_pd);
	node_configure_ip(s->node, MANA_ADDR_REMOVE, s->node->ip[1]);
	node_configure_ip(s->node, MANA_ADDR_ADD, s->node->ip[1]);
	node_add_mac(s->node, (u8[]){ 2, 1, 2, 3, 4, 5 });
	host_destroy(s->h, MANA_CMD_DESTROY_ADAPTER, s->node->adapter);
}

/* A command whose body is these 32-bit words. Returns the first 64 bits of the answer's. */
static u64 send_words(struct scene *s, enum device_type device, u32 code, const u32 *words,
		      u32 size)
{
	u8 req[128] = {}, resp[512];

	for (u32 i = 0; i < size / sizeof(u32); i++)
		put_le32(req + REQUEST_HEADER + 4 * i, words[i]);
	host_command(s->h, device, code, 2, req, sizeof(req), resp, sizeof(resp));
	return get_le64(resp + RESPONSE_HEADER);
}

#define SEND(s, device, code, ...) \
	send_words(s, device, code, (u32[]){ __VA_ARGS__ }, sizeof((u32[]){ __VA_ARGS__ }))

static void send_handle(struct scene *s, enum device_type device, u32 code, u64 handle)
{
	SEND(s, device, code, handle, handle >> 32);
}

static void record_memory(struct scene *s)
{
	u64 addr = host_alloc(s->h, 3 * DEVICE_PAGE);
	u64 pd = host_pd(s->h, PD_ALLOWS_BUS_MR | PD_ALLOWS_FAST_MR);
	u64 dm = SEND(s, DEVICE_NONE, MANA_CMD_ALLOC_DM, DEVICE_PAGE, 0, 6);
	u64 region, mrs[7];

	mrs[0] = host_bus_mr(s->h, pd).handle;
	mrs[1] = host_fast_mr(s->h, pd, 4).handle;
	mrs[2] = host_virtual_mr(s->h, pd, addr + 5, 2 * DEVICE_PAGE, 5, ALL_ACCESS).handle;
	mrs[3] = SEND(s, DEVICE_NONE, MANA_CMD_CREATE_MR, pd, pd >> 32, MANA_MR_WINDOW1);
	mrs[4] = SEND(s, DEVICE_NONE, MANA_CMD_CREATE_MR, pd, pd >> 32, MANA_MR_WINDOW2);
	mrs[5] = SEND(s, DEVICE_NONE, MANA_CMD_CREATE_MR, pd, pd >> 32, MANA_MR_DM, 0, dm, dm >> 32,
		      64, 0, ALL_ACCESS, 0, 128);

	/* A region in two commands */
	region = SEND(s, DEVICE_NONE, MANA_CMD_CREATE_REGION, 2 * DEVICE_PAGE, 0, 0, 0, 2, 1, addr,
		      addr >> 32);
	SEND(s, DEVICE_NONE, MANA_CMD_ADD_PAGES, region, region >> 32, 1, 0, addr, addr >> 32);
	mrs[6] = SEND(s, DEVICE_NONE, MANA_CMD_CREATE_MR, pd, pd >> 32, MANA_MR_ZERO_BASED, 0,
		      region, region >> 32, ALL_ACCESS);

	for (u32 i = 0; i < ARRAY_SIZE(mrs); i++)
		host_destroy(s->h, MANA_CMD_DESTROY_MR, mrs[i]);
	host_destroy(s->h, MANA_CMD_FREE_DM, dm);
	host_destroy(s->h, MANA_CMD_DESTROY_REGION, host_region(s->h, addr, 100));
	host_destroy(s->h, MANA_CMD_DESTROY_PD, pd);
}

/* The numbers are those of the commands that only mana.ko sends. */
static void record_device(struct scene *s)
{
	struct ring eq = host_eq(s->h, DEVICE_ETHERNET, 1);

	SEND(s, DEVICE_NONE, 1, 1, 0, 1);
	SEND(s, DEVICE_NONE, MANA_CMD_QUERY_LIMITS, 0);
	SEND(s, DEVICE_NONE, 3, 0);
	SEND(s, DEVICE_NONE, 84, 30000);
	SEND(s, DEVICE_ETHERNET, MANA_CMD_TEST_EQE, eq.id);
	SEND(s, DEVICE_ETHERNET, 13, 4, eq.id, 1);
	SEND(s, DEVICE_NONE, MANA_CMD_FREE_RANGE, MANA_RANGE_DOORBELL_PAGE, 1,
	     host_doorbell_page(s->h));
	SEND(s, DEVICE_RNIC, MANA_CMD_GET_CAPS, 0);
	send_handle(s, DEVICE_RNIC, MANA_CMD_VF_COUNTERS, s->node->adapter);
	send_handle(s, DEVICE_RNIC, MANA_CMD_DEVICE_COUNTERS, s->node->adapter);
	SEND(s, DEVICE_ETHERNET, 5, 0);
	SEND(s, DEVICE_ETHERNET, 4, 0);
}

static void record_ethernet(struct scene *s)
{
	static const u32 queries[] = { 0x20001, 0x20002, 0x20008, 0x2000a, 0x2000c };
	const u64 *handles = s->eth_handles;

	for (u32 i = 0; i < ARRAY_SIZE(queries); i++)
		SEND(s, DEVICE_ETHERNET, queries[i], 0);
	ethernet_open(s);
	send_handle(s, DEVICE_ETHERNET, 0x20006, handles[0]);
	for (u32 send = 0; send < 2; send++)
		SEND(s, DEVICE_ETHERNET, 0x20005, 2 - send, 0, handles[send], handles[send] >> 32);
}

/* Closes the channel and opens it again. */
static void record_registers(struct scene *s)
{
	u8 wqe[48] = { [4] = 1, [5] = MANA_OOB_SHORT }, data[8];

	SEND(s, DEVICE_NONE, MANA_CMD_QUERY_LIMITS, 0);
	recording = NULL;
	put_le64(wqe + 32, s->h->request);
	put_le32(wqe + 40, s->h->channel_key);
	put_le32(wqe + 44, 128);
	seed_play(s, step_channel, wqe, sizeof(wqe));
	SEED_BYTES(s, step_event, 0);
	SEED_BYTES(s, step_event, 1);
	put_le32(data, BAR0_SMC + 28);
	for (u32 type = 2; type; type--) {
		put_le32(data + 4, type);
		seed_play(s, step_register, data, sizeof(data));
	}
}

static void record(u8 bits, void (*commands)(struct scene *s))
{
	struct scene *s = seed_begin(bits);

	recording = s;
	commands(s);
	recording = NULL;
	assert_int_equal(counter(s->node, "commands_failed"), 0);
	seed_end(s);
}

static void write_seeds(void)
{
	for (u8 kind = 0; kind < SCENE_KINDS; kind++)
		record(kind | (kind & 1 ? SCENE_IPV6 : 0), record_qp_life);
	record(SCENE_RC_USER, record_teardown);
	record(SCENE_UC, record_teardown);
	record(SCENE_RC, record_memory);
	record(SCENE_RC, record_device);
	record(SCENE_RC, record_ethernet);
	record(SCENE_RC | SCENE_ETHERNET, record_registers);
}

static step_fn * const steps[] = {
	step_sized_command, step_command, step_register, step_channel, step_event, step_post,
	step_receive, step_time, step_control,
};

const struct target target = {
	.steps = steps,
	.nr_steps = ARRAY_SIZE(steps),
	.loopback = true,
	.begin = map_spare_memory,
	.write_seeds = write_seeds,
};
