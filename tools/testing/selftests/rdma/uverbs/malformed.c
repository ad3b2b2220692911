// SPDX-License-Identifier: GPL-2.0
/*
 * Builds correct requests over a pool of live objects, damages most of them, and
 * submits them. The kernel's log and the model's violations judge the rest.
 */
#include "queues.h"

#define POOL		12
#define ROUND		250	/* commands in the life of a context */
#define ARENA		(256 * PAGE)

static struct context context, *const ctx = &context;
static struct {
	u32 handles[POOL];
	u32 count;
} live[KINDS];
static u32 created[KINDS], refusals;
static u8 *arena;
static int dmabuf;

static u64 awkward(u64 old)
{
	static const u64 values[] = {
		0, 1, 2, 3, 4, 8, 15, 16, 29, 30, 31, 39, 41, 63, 64, 65, 128, 255, 256, 258, 2049,
		PAGE - 1, PAGE, PAGE + TRAILER, 2 * PAGE, 1 << 16, 1 << 24, 1 << 26, (1 << 28) - 3,
		1 << 28, INT32_MAX, 1U << 31, UINT32_MAX, 1ULL << 32, -PAGE, UINT64_MAX,
	};

	switch (chance(4)) {
	case 0:
		return old ^ 1ULL << chance(32);
	case 1:
		return old + chance(5) - 2;
	default:
		return values[chance(COUNT(values))];
	}
}

static u64 seldom_awkward(u64 good)
{
	return chance(5) ? good : awkward(good);
}

static void damage_field(void *data, u32 length)
{
	static const u32 sizes[] = { 1, 4, 4, 8 };
	u32 size = sizes[chance(COUNT(sizes))];
	u64 value = 0;

	if (length < size)
		return;
	data += chance(length / size) * size;
	memcpy(&value, data, size);
	value = awkward(value);
	memcpy(data, &value, size);
}

static void damage(struct request *req)
{
	switch (chance(12)) {
	case 0:
		req->in_len = chance(sizeof(req->in) + 1);
		break;
	case 1:
		req->out_len = chance(sizeof(req->out) / 2);
		break;
	case 2:
		*(chance(2) ? &req->bad_in : &req->bad_out) = true;
		break;
	case 3 ... 7:
		damage_field(&req->in, req->in_len);
		break;
	default:
		damage_field(&req->core, req->core_len);
	}
}

/* The newest of a kind is the likeliest to be still unused. */
static u32 pick(enum kind kind)
{
	u32 count = live[kind].count;

	return count ? live[kind].handles[chance(2) ? count - 1 : chance(count)] : 0;
}

static u32 pick_pd(void)
{
	return chance(8) ? live[KIND_PD].handles[0] : pick(KIND_PD);
}

static void *memory(void)
{
	return arena + chance(ARENA / PAGE - RC_RINGS * RING_SPAN / PAGE) * PAGE;
}

static void keep(enum kind kind, u32 handle)
{
	created[kind]++;
	if (live[kind].count < POOL)
		live[kind].handles[live[kind].count++] = handle;
}

static void destroy_one(enum kind kind)
{
	u32 *handles = live[kind].handles, at;
	int error;

	if (!live[kind].count)
		return;
	at = chance(live[kind].count);
	error = destroy(ctx, kind, handles[at]);
	if (error == EBUSY)
		return;
	MUST(error);
	memmove(handles + at, handles + at + 1, (--live[kind].count - at) * sizeof(*handles));
}

static u32 fresh_cq(void)
{
	return chance(4) ? create(ctx, req_cq(memory())) : pick(KIND_CQ);
}

static struct request some_qp(void)
{
	bool rnic = !strcmp(ctx->name, RNIC) == !!chance(8);

	if (!rnic)
		return chance(2) ? req_raw(pick_pd(), fresh_cq(), memory(), FREE_PORT) :
				   req_rss(pick_pd(), pick(KIND_TABLE), FREE_PORT);
	if (chance(3))
		return req_rc_extended(pick_pd(), pick(KIND_CQ), memory(), chance(4));
	return req_uc(pick_pd(), pick(KIND_CQ), memory());
}

static struct request some_creation(enum kind kind)
{
	u32 wqs[4];

	switch (kind) {
	case KIND_PD:
		return req_pd();
	case KIND_MR:
		return req_mr(pick_pd(), memory(), 1 + chance(4 * PAGE), 0,
			      ACCESS_ALL | (chance(2) ? IBV_ACCESS_ZERO_BASED : 0));
	case KIND_MW:
		return req_mw(pick_pd(), 1 + chance(2));
	case KIND_CQ:
		return req_cq(memory());
	case KIND_WQ:
		return req_wq(pick_pd(), fresh_cq(), memory());
	case KIND_TABLE:
		for (size_t i = 0; i < COUNT(wqs); i++)
			wqs[i] = pick(KIND_WQ);
		return req_table(wqs, chance(3));
	default:
		return some_qp();
	}
}

/* Usually the next step towards RTS. */
static struct request some_transition(void)
{
	u32 qp = pick(KIND_QP), state = chance(IBV_QPS_ERR + 1);
	struct request query = req_query_qp(qp);

	if (!submit(ctx, &query) && query.result.query_qp.qp_state < IBV_QPS_RTS && chance(4))
		state = query.result.query_qp.qp_state + 1;
	return req_modify(qp, chance(3) ? IBV_QPT_RC : IBV_QPT_UC, state, 4 * chance(8));
}

static void judge(const char *what, int error, u64 before)
{
	if (!error)
		return;
	refusals++;
	if (!strerrorname_np(error))
		fail("%s gave %d, which is no errno", what, error);
	if (model_object_count() > before)
		fail("%s gave %s and left objects behind", what, errno_name(error));
}

/* The verbs that exist only as ioctl methods. */
static void send_method(void)
{
	u64 length = seldom_awkward(PAGE), offset = seldom_awkward(0), iova = seldom_awkward(0);
	u32 access = seldom_awkward(ACCESS_ALL | IBV_ACCESS_ZERO_BASED), pd = pick_pd();
	u64 before = model_object_count();
	enum kind kind = KIND_MR;
	struct keys keys;
	int error;

	switch (chance(3)) {
	case 0:
		kind = KIND_DM;
		error = alloc_dm(ctx, length, offset, &keys.handle);
		break;
	case 1:
		error = reg_dm(ctx, pd, pick(KIND_DM), offset, length, access, &keys);
		break;
	default:
		error = reg_dmabuf(ctx, pd, dmabuf, offset, length, iova, access, &keys);
	}
	judge("a method", error, before);
	if (!error)
		keep(kind, keys.handle);
}

/* @kind is what the request creates, or KINDS. */
static void send_request(struct request req, enum kind kind)
{
	u64 before = model_object_count();
	char what[32];
	int error;

	for (u32 faults = chance(3); faults; faults--)
		damage(&req);
	error = submit(ctx, &req);
	snprintf(what, sizeof(what), "command %#x", req.command);
	judge(what, error, before);
	CHECK(all_bytes(req.out.bytes + req.out_len, sizeof(req.out) - req.out_len, UNTOUCHED));
	if (!error && kind != KINDS)
		keep(kind, handle_of(&req));
}

static void send_one(void)
{
	enum kind kind = chance(3) ? chance(KINDS) : KIND_QP;
	u32 choice = chance(16);

	if (choice < 3)
		destroy_one(kind);
	else if (choice < 7)
		send_request(some_transition(), KINDS);
	else if (choice < 8)
		send_request(chance(2) ? req_query_device() : req_query_port(1), KINDS);
	else if (kind == KIND_DM)
		send_method();
	else
		send_request(some_creation(kind), kind);
}

int malformed_main(char **args)
{
	u64 before = model_object_count();
	u32 count = atoi(args[1]);
	void *unused;

	chance_seed(atoi(args[0]));
	arena = pages(ARENA);
	/* Debian's 6.1 has no udmabuf. A bad descriptor still reaches the driver. */
	dmabuf = access("/dev/udmabuf", F_OK) ? STDIN_FILENO : dmabuf_create(4 * PAGE, &unused);
	for (u32 round = 0; round * ROUND < count; round++) {
		memset(live, 0, sizeof(live));
		MUST(context_open(ctx, round % 2 ? ETHERNET : RNIC));
		keep(KIND_PD, create(ctx, req_pd()));
		keep(KIND_CQ, create(ctx, req_cq(memory())));
		for (u32 i = 0; i < ROUND; i++)
			send_one();
		context_close(ctx);
		if (model_object_count() != before)
			fail("round %u left the model with %s", round, model("objects"));
	}

	/* A run that only ever failed, or never did, would have shown little. */
	for (int kind = 0; kind < KINDS; kind++)
		CHECK(created[kind]);
	CHECK(refusals > count / 10);
	printf("%u refusals, %u QPs\n", refusals, created[KIND_QP]);
	return 0;
}
