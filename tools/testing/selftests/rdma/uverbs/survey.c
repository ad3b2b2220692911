// SPDX-License-Identifier: GPL-2.0
/*
 * One half of the differential test. Each step prints its name, its result and
 * the firmware commands that it caused, with tabs between them. Nothing here may
 * crash the driver of Linux 7.3: such requests belong in refusals.c.
 */
#include <poll.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "queues.h"

#define IOVA		0x7a0000000000ULL
#define HUGE_PAGE	(2 * MIB)
#define LONG_LIST	(6 * MIB)

static struct context *ctx;
/* Do not count on windows, dma-bufs, zero-based MRs, device memory or UC QPs. */
static bool lts;

static __printf(2, 3) void report(const char *name, const char *fmt, ...)
{
	va_list args;

	printf("%s: %s\t", ctx->name, name);
	va_start(args, fmt);
	vprintf(fmt, args);
	va_end(args);
	printf("\t%s\n", model("commands clear"));
}

/* Commands sent to prepare a step are not part of it. */
static void forget_commands(void)
{
	model("commands clear");
}

static void outcome(const char *name, int error)
{
	report(name, "%s", errno_name(error));
}

/* A step on which later ones depend. */
static void needed(const char *name, int error)
{
	outcome(name, error);
	if (error)
		fail("%s: %s gave %s", ctx->name, name, errno_name(error));
}

/* Tells, word by word, which part of the response was written: ids vary, and padding must not. */
static int step(const char *name, struct request *req, u32 id_words)
{
	char shape[sizeof(req->out) / 4 + 1] = "";
	int error = submit(ctx, req);

	for (u32 i = 0; !error && i < req->out_len / 4; i++) {
		const u8 *word = req->out.bytes + 4 * i;

		if (all_bytes(word, 4, UNTOUCHED))
			shape[i] = '-';
		else
			shape[i] = i >= id_words && all_bytes(word, 4, 0) ? '0' : 'x';
	}
	CHECK(all_bytes(req->out.bytes + req->out_len, sizeof(req->out) - req->out_len, UNTOUCHED));
	report(name, "%s%s%s", errno_name(error), *shape ? " " : "", shape);
	return error;
}

static u32 make(const char *name, struct request *req, u32 id_words)
{
	if (step(name, req, id_words))
		fail("%s: %s failed", ctx->name, name);
	return handle_of(req);
}

/* Tries a request, and destroys whatever it creates. */
static void probe(const char *name, enum kind kind, struct request req, u32 id_words)
{
	if (step(name, &req, id_words))
		return;
	MUST(destroy(ctx, kind, handle_of(&req)));
	forget_commands();
}

/* The rules that all driver data follows. @req must be correct. */
static void survey_udata(const char *verb, enum kind kind, struct request req, u32 id_words)
{
	static const char *const names[] = {
		"short input", "input padded with zeros", "input with more", "no response buffer",
		"long response buffer", "unmapped input", "unmapped response buffer",
	};
	struct request forms[COUNT(names)];
	char name[80];

	for (size_t i = 0; i < COUNT(names); i++)
		forms[i] = req;
	forms[0].in_len = 4;
	forms[1].in_len = sizeof(req.in);
	forms[2].in_len = sizeof(req.in);
	forms[2].in.bytes[sizeof(req.in) - 1] = 1;
	forms[3].out_len = 0;
	forms[4].out_len += 32;
	forms[5].in_len = sizeof(req.in);
	forms[5].bad_in = true;
	forms[6].out_len += 32;
	forms[6].bad_out = true;
	for (size_t i = 0; i < COUNT(names); i++) {
		snprintf(name, sizeof(name), "%s, %s", verb, names[i]);
		probe(name, kind, forms[i], id_words);
	}
}

static void survey_mapping(const char *name, size_t length, int flags, off_t offset)
{
	void *map = mmap(NULL, length, PROT_WRITE, flags, ctx->fd, offset);

	outcome(name, map == MAP_FAILED ? errno : 0);
	if (map != MAP_FAILED)
		munmap(map, length);
}

static void survey_context(const char *name)
{
	struct request req = req_query_device();

	forget_commands();
	needed("open", context_open(ctx, name));
	report("context features", "%#llx", (unsigned long long)ctx->features);
	survey_mapping("map the doorbells again", PAGE, MAP_SHARED, 0);
	survey_mapping("map the next page", PAGE, MAP_SHARED, PAGE);
	survey_mapping("map two pages", 2 * PAGE, MAP_SHARED, 0);
	survey_mapping("map privately", PAGE, MAP_PRIVATE, 0);

	req.out_len = 16;
	step("query device", &req, 0);
	req.in_len = 8;
	req.in.bytes[0] = 1;
	step("query device, with input", &req, 0);
	outcome("query port 0", attempt(ctx, req_query_port(0)));
	outcome("query port 2", attempt(ctx, req_query_port(2)));
	outcome("query port 3", attempt(ctx, req_query_port(3)));
}

static u32 survey_pds(void)
{
	struct request req = req_pd();

	survey_udata("PD", KIND_PD, req, 1);
	req.in_len = 0;
	probe("PD, no input", KIND_PD, req, 1);
	req = req_pd();
	req.in.pd.comp_mask = MANA_IB_PD_SHORT_PDN;
	probe("PD, short number", KIND_PD, req, 1);
	req.in.pd.comp_mask = 2;
	probe("PD, unknown flag", KIND_PD, req, 1);
	req = req_pd();
	req.in.pd.reserved = 1;
	probe("PD, reserved field", KIND_PD, req, 1);
	req = req_pd();
	return make("PD", &req, 1);
}

static void survey_registration(u32 pd)
{
	static const struct {
		const char *name;
		u32 access;
	} rights[] = {
		{ "MR, no rights", 0 },
		{ "MR, remote read", IBV_ACCESS_REMOTE_READ },
		{ "MR, remote write alone", IBV_ACCESS_REMOTE_WRITE },
		{ "MR, atomics", IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC },
		{ "MR, window binding", IBV_ACCESS_MW_BIND },
		{ "MR, zero-based", IBV_ACCESS_ZERO_BASED },
		{ "MR, relaxed ordering", ACCESS_ALL | IBV_ACCESS_RELAXED_ORDERING },
		{ "MR, on demand", IBV_ACCESS_ON_DEMAND },
		{ "MR, hugetlb flag", IBV_ACCESS_HUGETLB },
		{ "MR, flush", IBV_ACCESS_FLUSH_GLOBAL },
		{ "MR, unknown right", 1 << 15 },
	};
	void *buf = pages(PAGE), *shared;
	int fd = dmabuf_create(PAGE, &shared);
	struct request req;
	struct keys keys;
	char name[80];

	for (size_t i = 0; i < COUNT(rights); i++) {
		int error;

		probe(rights[i].name, KIND_MR, req_mr(pd, buf, PAGE, IOVA, rights[i].access), 0);
		snprintf(name, sizeof(name), "dma-buf %s", rights[i].name);
		error = reg_dmabuf(ctx, pd, fd, 0, PAGE, IOVA, rights[i].access, &keys);
		outcome(name, error);
		if (!error)
			MUST(destroy(ctx, KIND_MR, keys.handle));
		forget_commands();
	}
	survey_udata("MR", KIND_MR, req_mr(pd, buf, PAGE, IOVA, ACCESS_ALL), 0);
	probe("MR, empty", KIND_MR, req_mr(pd, buf, 0, IOVA, ACCESS_ALL), 0);
	probe("MR, partly unmapped", KIND_MR, req_mr(pd, buf, PAGE + 1, IOVA, ACCESS_ALL), 0);
	probe("MR, other page offset", KIND_MR, req_mr(pd, buf, 8, IOVA + 8, ACCESS_ALL), 0);
	outcome("dma-buf MR, too long", reg_dmabuf(ctx, pd, fd, 0, 2 * PAGE, IOVA, 0, &keys));
	outcome("dma-buf MR, other file", reg_dmabuf(ctx, pd, 0, 0, PAGE, IOVA, 0, &keys));

	survey_udata("window", KIND_MW, req_mw(pd, IBV_MW_TYPE_1), 0);
	probe("window, type 2", KIND_MW, req_mw(pd, IBV_MW_TYPE_2), 0);
	probe("window, type 3", KIND_MW, req_mw(pd, 3), 0);
	req = req_mw(pd, IBV_MW_TYPE_1);
	if (!lts)
		needed("free the window", destroy(ctx, KIND_MW, make("window", &req, 0)));
	close(fd);
}

static void survey_cqs(void)
{
	static const struct {
		const char *name;
		u32 entries;
	} sizes[] = {
		{ "CQ, 0 entries", 0 }, { "CQ, 32 entries", 32 }, { "CQ, 100 entries", 100 },
		{ "CQ, 2048 entries", 2048 }, { "CQ, 4096 entries", 4096 },
		{ "CQ, 2^26 entries", 1 << 26 },
	};
	const struct request good = req_cq(pages(4096 * 64));
	struct request req = good;

	survey_udata("CQ", KIND_CQ, good, 1);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		req.core.cq.cqe = sizes[i].entries;
		probe(sizes[i].name, KIND_CQ, req, 1);
	}
	req = good;
	req.in_len = 8;
	probe("CQ, input of libmana 44", KIND_CQ, req, 1);
	req = good;
	req.in.cq.comp_mask = MANA_IB_CREATE_RNIC_CQ;
	probe("CQ, RNIC flag", KIND_CQ, req, 1);
	req.in.cq.comp_mask = 2;
	probe("CQ, unknown flag", KIND_CQ, req, 1);
	req = good;
	req.in.cq.reserved1 = 1;
	probe("CQ, reserved field", KIND_CQ, req, 1);
	req = good;
	req.in.cq.buf_addr += 64;
	probe("CQ, unaligned ring", KIND_CQ, req, 1);
	req = good;
	req.core.cq.comp_vector = 999;
	probe("CQ, bad vector", KIND_CQ, req, 1);
	req = good;
	req.core.cq.flags = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION;
	probe("CQ, timestamps", KIND_CQ, req, 1);

	req = good;
	make("CQ", &req, 1);
	report("CQ has an id", "%d", req.out.cq.cqid != UINT32_MAX);
	report("CQ size", "%u", req.result.cq.base.cqe);
	needed("destroy the CQ", destroy(ctx, KIND_CQ, handle_of(&req)));
}

/* Writes to each end and the middle of an MR, reads back, and destroys it. */
static void survey_access(struct loop *loop, const char *what, struct keys keys, u64 iova,
			  const u8 *memory, u64 length)
{
	const u32 size = 3000;
	const u64 places[] = { 0, length / 2 - 1, length - size };
	u8 *sent = loop->buf, *back = sent + LOOP_BYTES / 2;
	char name[80];

	for (size_t i = 0; i < COUNT(places); i++) {
		struct transfer transfer = { MANA_OP_WRITE, (uintptr_t)sent, loop->keys.lkey,
					     iova + places[i], keys.rkey, size };

		fill(sent, size, loop->qp.psn);
		MUST(qp_transfer(&loop->qp, transfer));
		CHECK(!memory || !memcmp(memory + places[i], sent, size));
		transfer.opcode = MANA_OP_READ;
		transfer.local = (uintptr_t)back;
		MUST(qp_transfer(&loop->qp, transfer));
		CHECK(!memcmp(back, sent, size));
	}
	snprintf(name, sizeof(name), "use and destroy the %s", what);
	needed(name, destroy(ctx, KIND_MR, keys.handle));
}

static void survey_mr(struct loop *loop, const char *name, void *buf, u64 length, u64 iova,
		      u32 flags)
{
	struct request req = req_mr(loop->pd, buf, length, iova, ACCESS_ALL | flags);

	make(name, &req, 0);
	survey_access(loop, name, keys_of(&req), flags ? 0 : iova, buf, length);
}

static void survey_memory(struct loop *loop)
{
	u8 *small = pages(4 * PAGE), *scattered = pages(LONG_LIST);
	u8 *huge = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	struct keys keys;
	void *shared;
	u32 dm;
	int fd;

	CHECK(huge != MAP_FAILED && !madvise(scattered, LONG_LIST, MADV_NOHUGEPAGE));
	survey_mr(loop, "virtual MR", small + 100, 3 * PAGE, IOVA + 100, 0);
	survey_mr(loop, "MR of a large page", huge, HUGE_PAGE, IOVA, 0);
	survey_mr(loop, "MR of a large page, at an odd address", huge, HUGE_PAGE, IOVA + 16 * PAGE,
		  0);
	survey_mr(loop, "MR with a long list", scattered, LONG_LIST, IOVA, 0);
	if (lts)
		return;

	survey_mr(loop, "zero-based MR", small, 3 * PAGE, IOVA, IBV_ACCESS_ZERO_BASED);
	survey_mr(loop, "zero-based MR within a page", small + 100, 3 * PAGE, IOVA + 100,
		  IBV_ACCESS_ZERO_BASED);

	fd = dmabuf_create(8 * PAGE, &shared);
	needed("dma-buf MR", reg_dmabuf(ctx, loop->pd, fd, PAGE + 8, 4 * PAGE, IOVA + 8, ACCESS_ALL,
					&keys));
	survey_access(loop, "dma-buf MR", keys, IOVA + 8, shared + PAGE + 8, 4 * PAGE);
	close(fd);

	outcome("device memory, empty", alloc_dm(ctx, 0, 0, &dm));
	outcome("device memory, too much", alloc_dm(ctx, 1ULL << 40, 0, &dm));
	needed("device memory", alloc_dm(ctx, 4 * PAGE, 6, &dm));
	outcome("device MR, not zero-based", reg_dm(ctx, loop->pd, dm, 0, PAGE, ACCESS_ALL, &keys));
	outcome("device MR, past the end",
		reg_dm(ctx, loop->pd, dm, PAGE, 4 * PAGE, IBV_ACCESS_ZERO_BASED, &keys));
	outcome("device MR, hugetlb flag",
		reg_dm(ctx, loop->pd, dm, 0, PAGE, IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB,
		       &keys));
	needed("device MR", reg_dm(ctx, loop->pd, dm, PAGE, 3 * PAGE,
				   ACCESS_ALL | IBV_ACCESS_ZERO_BASED, &keys));
	outcome("free device memory in use", destroy(ctx, KIND_DM, dm));
	survey_access(loop, "device MR", keys, 0, NULL, 3 * PAGE);
	needed("free device memory", destroy(ctx, KIND_DM, dm));
}

static void survey_qp_creation(u32 pd, u32 cq)
{
	const struct request rc = req_rc(pd, cq, qp_rings()), uc = req_uc(pd, cq, qp_rings());
	struct request req = rc;

	survey_udata("RC QP", KIND_QP, rc, 4);
	survey_udata("UC QP", KIND_QP, uc, 3);
	req.core.qp.max_inline_data = 64;
	make("RC QP, inline data", &req, 4);
	report("RC QP capabilities", "%u %u %u %u %u", req.result.qp.base.max_send_wr,
	       req.result.qp.base.max_recv_wr, req.result.qp.base.max_send_sge,
	       req.result.qp.base.max_recv_sge, req.result.qp.base.max_inline_data);
	report("RC QP number is its receive queue's", "%d",
	       req.result.qp.base.qpn == req.out.rc.queue_id[RC_RQ]);
	needed("destroy the RC QP", destroy(ctx, KIND_QP, handle_of(&req)));

	req = rc;
	req.core.qp.max_send_wr = 0;
	req.core.qp.max_recv_wr = 0;
	req.core.qp.max_send_sge = 0;
	req.core.qp.max_recv_sge = 0;
	probe("RC QP, no capabilities", KIND_QP, req, 4);
	req = rc;
	req.core.qp.max_send_sge = 100;
	probe("RC QP, too many SGEs", KIND_QP, req, 4);
	req = rc;
	req.core.qp.max_recv_wr = 1 << 24;
	probe("RC QP, too many WRs", KIND_QP, req, 4);
	req = rc;
	req.core.qp.create_flags = IBV_QP_CREATE_SCATTER_FCS;
	probe("RC QP, creation flag", KIND_QP, req, 4);
	req = rc;
	req.in.rc.queue_size[RC_RQ] = 0;
	probe("RC QP, empty ring", KIND_QP, req, 4);
	req.in.rc.queue_size[RC_RQ] = 5000;
	probe("RC QP, odd ring", KIND_QP, req, 4);
	req = rc;
	req.in.rc.queue_buf[RC_RQ] += 32;
	probe("RC QP, unaligned ring", KIND_QP, req, 4);
	req = rc;
	req.core.qp.qp_type = IBV_QPT_UD;
	probe("UD QP", KIND_QP, req, 4);
	req = uc;
	req.in.uc.comp_mask = 1;
	probe("UC QP, unknown flag", KIND_QP, req, 3);
}

static void survey_connection(struct qp *qp, struct cq *cq, const char *type, struct request req)
{
	static const char *const states[] = { "", "INIT", "RTR", "RTS" };
	char name[40];

	snprintf(name, sizeof(name), "%s QP", type);
	make(name, &req, 3);
	qp_adopt(qp, cq, &req);
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		snprintf(name, sizeof(name), "%s QP to %s", type, states[state]);
		needed(name, qp_move(qp, state));
	}
}

static void survey_transitions(struct qp *qp)
{
	struct request req = req_modify(qp->handle, qp->type, IBV_QPS_RESET, 0);

	outcome("query the QP", attempt(ctx, req_query_qp(qp->handle)));
	outcome("QP to ERR", qp_move(qp, IBV_QPS_ERR));
	outcome("QP to ERR again", qp_move(qp, IBV_QPS_ERR));
	req.out_len = 16;
	step("QP to RESET", &req, 0);
	outcome("QP from RESET to RTS", qp_move(qp, IBV_QPS_RTS));
	req = req_modify(qp->handle, qp->type, IBV_QPS_INIT, 0);
	req.core.modify.base.port_num = 3;
	step("QP to INIT on port 3", &req, 0);
	req.core.modify.base.port_num = 2;
	step("QP to INIT on port 2", &req, 0);
	req.in_len = 8;
	req.in.bytes[0] = 1;
	step("modify the QP, with input", &req, 0);
}

static void survey_uc(struct loop *loop)
{
	struct qp uc;

	survey_connection(&uc, &loop->cq, "UC", req_uc(loop->pd, loop->cq.handle, qp_rings()));
	fill(loop->buf, 5000, 1);
	MUST(qp_transfer(&uc, loop_transfer(loop, MANA_OP_WRITE, 5000)));
	/* UC has no acknowledgment, but this READ follows the WRITE through the loopback. */
	MUST(qp_transfer(&loop->qp, loop_transfer(loop, MANA_OP_READ, 0)));
	CHECK(!memcmp(loop->buf, loop->buf + LOOP_BYTES / 2, 5000));
	needed("use and destroy the UC QP", destroy(ctx, KIND_QP, uc.handle));
}

static void survey_rnic(struct loop *loop)
{
	struct pollfd channel = { .events = POLLIN };
	struct request req = req_channel();

	channel.fd = make("completion channel", &req, 0);
	loop->buf = pages(LOOP_BYTES);
	loop->keys = register_buffer(ctx, loop->pd, loop->buf, LOOP_BYTES);
	cq_create(&loop->cq, ctx, channel.fd);
	forget_commands();
	survey_qp_creation(loop->pd, loop->cq.handle);

	survey_connection(&loop->qp, &loop->cq, "RC",
			  req_rc(loop->pd, loop->cq.handle, qp_rings()));
	cq_arm(&loop->cq);
	CHECK(loop_carries(loop, &loop->qp, 5000));
	report("completion events", "%d", poll(&channel, 1, PATIENCE_MS));
	survey_memory(loop);
	if (!lts)
		survey_uc(loop);

	model("qp-fatal %u", loop->qp.number);
	report("event for a failed QP", "%d", next_event(ctx, PATIENCE_MS));
	survey_transitions(&loop->qp);
	outcome("destroy a CQ in use", destroy(ctx, KIND_CQ, loop->cq.handle));
	outcome("free a PD in use", destroy(ctx, KIND_PD, loop->pd));
	close(channel.fd);
}

/* A CQ serves one queue in its life, so each attempt gets its own. */
static void probe_raw(const char *name, struct request req)
{
	u32 cq = create(ctx, req_cq(pages(PAGE)));

	req.core.qp.send_cq_handle = cq;
	req.core.qp.recv_cq_handle = cq;
	forget_commands();
	probe(name, KIND_QP, req, 3);
	MUST(destroy(ctx, KIND_CQ, cq));
	forget_commands();
}

static void survey_raw(struct port *port)
{
	const struct request good = req_raw(port->pd, 0, pages(PAGE), FREE_PORT);
	struct request req = good;

	probe_raw("raw QP, port in use", req_raw(port->pd, 0, pages(PAGE), 1));
	probe_raw("raw QP, port 0", req_raw(port->pd, 0, pages(PAGE), 0));
	probe_raw("raw QP, port 3", req_raw(port->pd, 0, pages(PAGE), 3));
	req.core.qp.max_send_wr = 2049;
	probe_raw("raw QP, too many WRs", req);
	req = good;
	req.core.qp.max_send_sge = 31;
	probe_raw("raw QP, too many SGEs", req);
	req = good;
	req.in_len = 8;
	probe_raw("raw QP, short input", req);

	cq_create(&port->tx_cq, ctx, -1);
	forget_commands();
	req = req_raw(port->pd, port->tx_cq.handle, pages(PAGE), FREE_PORT);
	req.out_len += 8;
	make("raw QP", &req, 3);
	port_adopt_raw(port, &req);
	report("raw QP number is 0", "%d", !req.result.qp.base.qpn);
	report("raw QP port offset", "%u", port->offset);
	outcome("modify the raw QP",
		attempt(ctx, req_modify(port->raw, IBV_QPT_RAW_PACKET, IBV_QPS_ERR, 0)));
	probe_raw("second raw QP", good);
	probe_raw("raw QP, PD on another port", req_raw(port->pd, 0, pages(PAGE), 1));
	req = req_raw(create(ctx, req_pd()), 0, pages(PAGE), FREE_PORT);
	probe_raw("raw QP, another PD", req);
}

static void survey_rss(struct port *port)
{
	const struct request good = req_rss(port->pd, port->table, FREE_PORT);
	struct request req = good;
	u32 counts[RSS_QUEUES], cq, wq, table;

	req.in.rss.rx_hash_function = 2;
	probe("RSS QP, unknown function", KIND_QP, req, 0);
	/* Linux 7.3 uses the queues up before it looks at the key. */
	cq = create(ctx, req_cq(pages(PAGE)));
	wq = create(ctx, req_wq(port->pd, cq, pages(PAGE)));
	table = create(ctx, req_table(&wq, 0));
	req = req_rss(port->pd, table, FREE_PORT);
	req.in.rss.rx_hash_key_len = 41;
	forget_commands();
	probe("RSS QP, long key", KIND_QP, req, 0);
	MUST(destroy(ctx, KIND_TABLE, table));
	MUST(destroy(ctx, KIND_WQ, wq));
	MUST(destroy(ctx, KIND_CQ, cq));
	forget_commands();
	/* Linux 6.12 allows this, and takes the frames of the netdev away. */
	if (!lts)
		probe("RSS QP, port without a raw QP", KIND_QP,
		      req_rss(port->pd, port->table, 1), 0);
	probe("RSS QP, port 3", KIND_QP, req_rss(port->pd, port->table, 3), 0);

	req = good;
	req.in.rss.rx_hash_fields_mask = UINT64_MAX;
	make("RSS QP", &req, 2 + 2 * RSS_QUEUES);
	port_adopt_rss(port, &req);
	report("RSS QP queues", "%llu", req.out.rss.num_entries);
	probe("second RSS QP", KIND_QP, good, 0);
	port_exchange(port, counts);
	for (u32 i = 0; i < RSS_QUEUES; i++)
		CHECK(counts[i]);
	report("frames by queue", "%u %u %u %u", counts[0], counts[1], counts[2], counts[3]);
}

static void survey_ethernet(u32 pd)
{
	struct port port = { .ctx = ctx, .pd = pd, .frames = pages(PORT_BYTES) };
	struct request req;
	u32 dm;

	outcome("device memory", alloc_dm(ctx, PAGE, 0, &dm));
	req = req_rc(pd, create(ctx, req_cq(pages(PAGE))), qp_rings());
	forget_commands();
	probe("RC QP", KIND_QP, req, 4);
	port.lkey = register_buffer(ctx, pd, port.frames, PORT_BYTES).lkey;
	survey_raw(&port);
	for (u32 i = 0; i < RSS_QUEUES; i++) {
		cq_create(&port.rx_cqs[i], ctx, -1);
		port.rqs[i] = pages(2 * PAGE);
		req = req_wq(pd, port.rx_cqs[i].handle, port.rqs[i]);
		if (i) {
			port.wqs[i] = create(ctx, req);
			continue;
		}
		forget_commands();
		survey_udata("WQ", KIND_WQ, req, 0);
		req.in.wq.reserved = 1;
		probe("WQ, reserved field", KIND_WQ, req, 0);
		req.in.wq.reserved = 0;
		req.in.wq.wq_buf_size = 5000;
		probe("WQ, odd ring", KIND_WQ, req, 0);
		req.in.wq.wq_buf_size = PAGE;
		port.wqs[i] = make("WQ", &req, 0);
	}
	forget_commands();
	req = req_table(port.wqs, RSS_LOG);
	survey_udata("table", KIND_TABLE, req, 0);
	port.table = make("table", &req, 0);
	survey_rss(&port);

	/* In the order of DPDK, which keeps receiving after its last raw QP has gone. */
	needed("destroy the raw QP", destroy(ctx, KIND_QP, port.raw));
	needed("destroy the raw QP's CQ", destroy(ctx, KIND_CQ, port.tx_cq.handle));
	needed("destroy the RSS QP", destroy(ctx, KIND_QP, port.rss));
	needed("destroy the table", destroy(ctx, KIND_TABLE, port.table));
	needed("destroy a WQ", destroy(ctx, KIND_WQ, port.wqs[0]));
	needed("destroy its CQ", destroy(ctx, KIND_CQ, port.rx_cqs[0].handle));
}

int survey_main(char **args)
{
	static const char *const devices[] = { RNIC, ETHERNET };
	static struct loop loop;

	ctx = &loop.ctx;
	for (size_t i = 0; i < COUNT(devices); i++) {
		u64 before = model_object_count();

		survey_context(devices[i]);
		loop.pd = survey_pds();
		survey_registration(loop.pd);
		survey_cqs();
		if (i)
			survey_ethernet(loop.pd);
		else
			survey_rnic(&loop);
		context_close(ctx);
		report("close", "%lld objects left", (long long)(model_object_count() - before));
	}
	return 0;
}

int survey_lts_main(char **args)
{
	lts = true;
	return survey_main(args);
}
