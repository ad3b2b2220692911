// SPDX-License-Identifier: GPL-2.0
/* What the driver of Linux 7.3 leaves out or gets wrong, as far as user space can see it. */
#include "queues.h"

static struct loop loop;
static struct context *const ctx = &loop.ctx;

static struct ib_uverbs_query_qp_resp query_qp(u32 qp)
{
	struct request req = req_query_qp(qp);

	MUST(submit(ctx, &req));
	return req.result.query_qp;
}

static struct ib_uverbs_ex_query_device_resp query_device(struct context *device)
{
	struct request req = req_query_device();

	MUST(submit(device, &req));
	return req.result.device;
}

static void qp_attributes(void)
{
	struct request rtr = req_modify(0, IBV_QPT_RC, IBV_QPS_RTR, loop.qp.number);
	struct request rts = req_modify(0, IBV_QPT_RC, IBV_QPS_RTS, 0);
	struct ib_uverbs_modify_qp *receive = &rtr.core.modify.base, *send = &rts.core.modify.base;
	struct ib_uverbs_query_qp_resp got = query_qp(loop.qp.handle);

	CHECK(got.qp_state == IBV_QPS_RTS && got.port_num == 1);
	CHECK(got.qp_access_flags == ACCESS_ALL);
	CHECK(got.max_send_wr == 16 && got.max_recv_wr == 16);
	CHECK(got.max_send_sge == 1 && got.max_recv_sge == 1);
	/* The core takes this from the route. */
	receive->dest.hop_limit = got.dest.hop_limit;
	CHECK(!memcmp(&got.dest, &receive->dest, sizeof(got.dest)));
	CHECK(got.dest_qp_num == loop.qp.number && got.path_mtu == receive->path_mtu);
	CHECK(got.rq_psn == FIRST_PSN && got.sq_psn == FIRST_PSN);
	CHECK(got.max_dest_rd_atomic == receive->max_dest_rd_atomic);
	CHECK(got.min_rnr_timer == receive->min_rnr_timer);
	CHECK(got.timeout == send->timeout && got.max_rd_atomic == send->max_rd_atomic);
	CHECK(got.retry_cnt == send->retry_cnt && got.rnr_retry == send->rnr_retry);

	model("qp-fatal %u", loop.qp.number);
	CHECK(next_event(ctx, PATIENCE_MS) == IBV_EVENT_QP_FATAL);
	CHECK(query_qp(loop.qp.handle).qp_state == IBV_QPS_ERR);
}

/* Prints what rdma(8) shows while one QP of each kind exists. */
static void resources(void)
{
	struct context ethernet;
	struct port port;
	struct qp uc;

	qp_create(&uc, &loop.cq, req_uc(loop.pd, loop.cq.handle, qp_rings()));
	MUST(context_open(&ethernet, ETHERNET));
	port_open(&port, &ethernet);
	CHECK(!system("rdma -j resource show qp && echo === && rdma -j resource show cq"));
}

static void refused_unseen(struct request req)
{
	u8 state = query_qp(loop.qp.handle).qp_state;

	EXPECT(EINVAL, submit(ctx, &req));
	CHECK(query_qp(loop.qp.handle).qp_state == state);
	CHECK(!strstr(model("commands"), "set_qp_state"));
}

static void advance(enum ibv_qp_state state)
{
	MUST(qp_move(&loop.qp, state));
	model("commands clear");
}

static void transitions(void)
{
	u32 qp = loop.qp.handle;
	struct request good, req;
	struct ib_uverbs_modify_qp *attr = &req.core.modify.base;

	advance(IBV_QPS_RESET);
	refused_unseen(req_modify(qp, IBV_QPT_RC, IBV_QPS_RTS, 0));
	req = req_modify(qp, IBV_QPT_RC, IBV_QPS_INIT, 0);
	attr->pkey_index = 1;
	refused_unseen(req);
	advance(IBV_QPS_INIT);

	good = req_modify(qp, IBV_QPT_RC, IBV_QPS_RTR, loop.qp.number);
	req = good;
	attr->attr_mask &= ~IBV_QP_DEST_QPN;
	refused_unseen(req);
	req = good;
	attr->attr_mask |= IBV_QP_SQ_PSN;
	refused_unseen(req);
	req = good;
	attr->path_mtu = IBV_MTU_4096 + 1;
	refused_unseen(req);
	req = good;
	attr->max_dest_rd_atomic = query_device(ctx).base.max_qp_rd_atom + 1;
	refused_unseen(req);
	advance(IBV_QPS_RTR);

	good = req_modify(qp, IBV_QPT_RC, IBV_QPS_RTS, 0);
	req = good;
	attr->timeout = 32;
	refused_unseen(req);
	req = good;
	attr->retry_cnt = 8;
	refused_unseen(req);
	advance(IBV_QPS_RTS);
	CHECK(loop_carries(&loop, &loop.qp, 100));
	advance(IBV_QPS_ERR);
	refused_unseen(good);
	advance(IBV_QPS_ERR);
}

static u32 ring_bytes(u64 needed)
{
	u32 bytes = PAGE;

	while (bytes < needed)
		bytes *= 2;
	return bytes;
}

/* A QP and a CQ of the reported limits can be made, and no QP beyond the firmware's. */
static void limits(void)
{
	struct ib_uverbs_ex_query_device_resp device = query_device(ctx);
	u32 wrs = model_number("options", "requester_sq_size") / 512, sges = device.base.max_sge;
	struct request good = req_rc(loop.pd, loop.cq.handle, qp_rings()), req;
	struct mana_ib_create_rc_qp *rings = &good.in.rc;

	CHECK(device.base.max_qp_wr <= wrs);
	good.core.qp.max_send_wr = wrs;
	good.core.qp.max_recv_wr = wrs;
	good.core.qp.max_send_sge = sges;
	good.core.qp.max_recv_sge = sges;
	rings->queue_size[RC_SQ] = ring_bytes(wrs * (48ULL + 16 * sges)) + TRAILER;
	rings->queue_size[RC_RQ] = ring_bytes(wrs * (16ULL + 16 * sges));
	rings->queue_buf[RC_SQ] = (uintptr_t)pages(rings->queue_size[RC_SQ]);
	rings->queue_buf[RC_RQ] = (uintptr_t)pages(rings->queue_size[RC_RQ]);
	MUST(destroy(ctx, KIND_QP, create(ctx, good)));
	req = good;
	req.core.qp.max_send_wr++;
	EXPECT(EINVAL, submit(ctx, &req));
	req = good;
	req.core.qp.max_recv_wr++;
	EXPECT(EINVAL, submit(ctx, &req));
	req = good;
	req.core.qp.max_recv_sge = MANA_MAX_RECV_SGE + 1;
	EXPECT(EINVAL, submit(ctx, &req));

	req = req_cq(pages(ring_bytes(64ULL * device.base.max_cqe)));
	req.core.cq.cqe = ring_bytes(64ULL * device.base.max_cqe) / 64;
	MUST(submit(ctx, &req));
	CHECK(req.result.cq.base.cqe >= device.base.max_cqe);
	CHECK(device.base.max_mw == model_number("options", "max_mw"));
}

/* The page is allocated before the response is written. */
static void context_fault(void)
{
	struct context second = { .name = RNIC, .fd = device_open(RNIC) };
	u64 before = model_object_count();
	struct request req = req_context();

	req.bad_out = true;
	EXPECT(EFAULT, submit(&second, &req));
	CHECK(model_object_count() == before);
}

static long pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[128];
	long kib = -1;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", 6))
			kib = atol(line + 6);
	fclose(status);
	CHECK(kib >= 0);
	return kib;
}

static void keeps_memory(const char *command, enum kind kind, u32 handle)
{
	long pinned = pinned_kib();

	model("refuse %s", command);
	destroy(ctx, kind, handle);
	CHECK(!model_number("faults", "waiting"));
	if (pinned_kib() != pinned)
		fail("%s failed, yet the memory was released", command);
}

/* The device may still use what it would not destroy. This leaves objects in it. */
static void failed_destruction(void)
{
	struct port port;
	long pinned;

	keeps_memory("destroy_cq", KIND_CQ, create(ctx, req_cq(pages(PAGE))));
	keeps_memory("destroy_mr", KIND_MR, loop.keys.handle);
	keeps_memory("destroy_qp", KIND_QP, loop.qp.handle);

	MUST(context_open(ctx, ETHERNET));
	port_prepare(&port, ctx);
	keeps_memory("destroy_wq", KIND_QP, port.raw);
	pinned = pinned_kib();
	MUST(destroy(ctx, KIND_CQ, port.tx_cq.handle));
	CHECK(pinned_kib() == pinned);
}

/* On the one device of Linux 6.12, each kind of QP needs its own kind of CQ, and of port. */
static void mixed_kinds(void)
{
	struct context as_ethernet = { .name = ETHERNET, .fd = ctx->fd };
	u32 raw_cq = create(&as_ethernet, req_cq(pages(PAGE)));
	u32 rnic_cq = create(ctx, req_cq(pages(PAGE)));
	struct request req = req_rc(loop.pd, rnic_cq, qp_rings());
	u32 qp = create(ctx, req);

	req.core.qp.send_cq_handle = raw_cq;
	EXPECT(EINVAL, submit(ctx, &req));
	req.core.qp.send_cq_handle = rnic_cq;
	req.core.qp.recv_cq_handle = raw_cq;
	EXPECT(EINVAL, submit(ctx, &req));
	EXPECT(EINVAL, attempt(ctx, req_raw(loop.pd, rnic_cq, pages(PAGE), FREE_PORT)));

	req = req_modify(qp, IBV_QPT_RC, IBV_QPS_INIT, 0);
	req.core.modify.base.port_num = FREE_PORT;
	EXPECT(EINVAL, submit(ctx, &req));

	qp = create(ctx, req_raw(loop.pd, raw_cq, pages(PAGE), FREE_PORT));
	EXPECT(EOPNOTSUPP, attempt(ctx, req_modify(qp, IBV_QPT_RAW_PACKET, IBV_QPS_ERR, 0)));
	CHECK(loop_carries(&loop, &loop.qp, 5000));
}

int mended_main(char **args)
{
	static const struct {
		const char *name;
		void (*check)(void);
	} checks[] = {
		{ "qp_attributes", qp_attributes }, { "resources", resources },
		{ "transitions", transitions }, { "limits", limits },
		{ "context_fault", context_fault }, { "failed_destruction", failed_destruction },
		{ "mixed_kinds", mixed_kinds },
	};

	for (size_t i = 0; i < COUNT(checks); i++) {
		if (strcmp(args[0], checks[i].name))
			continue;
		loop_open(&loop);
		checks[i].check();
		return 0;
	}
	fail("there is no check called %s", args[0]);
}
