// SPDX-License-Identifier: GPL-2.0
/* Bad requests that chance would seldom find. Each gets its errno and leaves nothing behind. */
#include "queues.h"

static struct context context, *const ctx = &context;
static u32 failures;

static void refused(const char *what, int wanted, struct request req)
{
	u64 before = model_object_count();
	int error = submit(ctx, &req);
	s64 left = model_object_count() - before;

	if (error == wanted && !left)
		return;
	printf("%s: %s gave %s, not %s, and left %lld objects\n", ctx->name, what,
	       errno_name(error), errno_name(wanted), (long long)left);
	failures++;
}

static u32 new_cq(void)
{
	return create(ctx, req_cq(pages(PAGE)));
}

static void refuse_rings(const struct request good, size_t sizes_at, u32 rings)
{
	static const u32 sizes[] = { 0, 32, PAGE - 1, PAGE + 32, 3 * PAGE, UINT32_MAX };

	for (u32 ring = 0; ring < rings; ring++) {
		struct request req = good;

		for (size_t i = 0; i < COUNT(sizes); i++) {
			memcpy(req.in.bytes + sizes_at + 4 * ring, &sizes[i], sizeof(*sizes));
			refused("a bad ring size", EINVAL, req);
		}
		req = good;
		req.in.rc.queue_buf[ring] += 8;
		refused("an unaligned ring", EINVAL, req);
		req.in.rc.queue_buf[ring] = (uintptr_t)pages(PAGE) + PAGE;
		refused("an unmapped ring", EFAULT, req);
	}
}

static void refuse_on_rnic(u32 pd)
{
	static const u32 sges[] = { 30, (1 << 28) - 3, 1 << 28, (1 << 28) + 1, UINT32_MAX };
	const u32 cq = new_cq(), flags = MANA_IB_RC_QP_FIXED_WQE | MANA_IB_RC_QP_MMQ;
	const struct request good = req_rc_extended(pd, cq, qp_rings(), flags);
	struct request req = good;

	for (size_t i = 0; i < COUNT(sges); i++) {
		req.core.qp.max_send_sge = sges[i];
		refused("fixed WQEs with too many SGEs", EINVAL, req);
	}
	req = good;
	req.in.rc.mmq_size = 0;
	refused("an empty MMQ", EINVAL, req);
	req.in.rc.mmq_size = PAGE + 64;
	refused("an odd MMQ", EINVAL, req);
	req = good;
	req.in.rc.mmq_buf = 0;
	refused("an unmapped MMQ", EFAULT, req);
	req = req_rc(pd, cq, qp_rings());
	req.in.rc.queue_size[RC_SQ] = PAGE;
	refused("variable WQEs without a trailer", EINVAL, req);
	refuse_rings(req_rc(pd, cq, qp_rings()), offsetof(struct mana_ib_create_rc_qp, queue_size),
		     4);
	refuse_rings(req_uc(pd, cq, qp_rings()), offsetof(struct mana_ib_create_uc_qp, queue_size),
		     3);
	/* With no WQ there can be no table, with which a QP would need no CQs. */
	refused("a WQ", EOPNOTSUPP, req_wq(pd, cq, pages(PAGE)));
	refused("a raw QP", EINVAL, req_raw(pd, cq, pages(PAGE), FREE_PORT));
}

/* With a table, the core lets a QP of any type through without CQs. */
static void refuse_table_without_cqs(u32 pd)
{
	u32 wq = create(ctx, req_wq(pd, new_cq(), pages(PAGE)));
	u32 table = create(ctx, req_table(&wq, 0));
	struct request reqs[] = { req_rc(pd, 0, qp_rings()), req_uc(pd, 0, qp_rings()) };

	for (size_t i = 0; i < COUNT(reqs); i++) {
		u8 type = reqs[i].core.qp.qp_type;

		reqs[i].core = req_rss(pd, table, 0).core;
		reqs[i].core.qp.qp_type = type;
		refused("a connected QP with a table", EOPNOTSUPP, reqs[i]);
	}
}

static struct request rss_over(struct port *port, u32 first, u32 second)
{
	return req_rss(port->pd, create(ctx, req_table((u32[]){ first, second }, 1)), FREE_PORT);
}

static void refuse_rss(struct port *port)
{
	static const u32 key_lengths[] = { 41, 256 + 40, 1U << 31, UINT32_MAX };
	u32 sharing = create(ctx, req_wq(port->pd, port->rx_cqs[0].handle, pages(PAGE)));
	u32 on_tx_cq = create(ctx, req_wq(port->pd, port->tx_cq.handle, pages(PAGE)));
	u32 foreign = create(ctx, req_wq(create(ctx, req_pd()), new_cq(), pages(PAGE)));
	struct request req = req_rss(port->pd, port->table, FREE_PORT);
	u32 many[TABLE_MAX];

	for (size_t i = 0; i < COUNT(key_lengths); i++) {
		req.in.rss.rx_hash_key_len = key_lengths[i];
		refused("a long hash key", EINVAL, req);
	}
	refused("port 2^32 - 1", EINVAL, req_rss(port->pd, port->table, UINT32_MAX));
	refused("port 258", EINVAL, req_rss(port->pd, port->table, 256 + FREE_PORT));
	refused("two WQs on one CQ", EINVAL, rss_over(port, port->wqs[0], sharing));
	refused("one WQ twice", EINVAL, rss_over(port, port->wqs[0], port->wqs[0]));
	refused("a WQ on the CQ of a raw QP", EINVAL, rss_over(port, port->wqs[0], on_tx_cq));
	refused("a WQ of another PD", EINVAL, rss_over(port, port->wqs[0], foreign));

	for (u32 i = 0; i < TABLE_MAX; i++)
		many[i] = create(ctx, req_wq(port->pd, new_cq(), pages(PAGE)));
	req = req_table(many, 7);
	if (!submit(ctx, &req))
		refused("128 queues", EINVAL, req_rss(port->pd, handle_of(&req), FREE_PORT));
	MUST(destroy(ctx, KIND_QP, create(ctx, req_rss(port->pd, create(ctx, req_table(many, 6)),
						       FREE_PORT))));
}

static void refuse_on_ethernet(u32 pd)
{
	static const u32 key_lengths[] = { 0, 39, 40 };

	refused("an RC QP", EOPNOTSUPP, req_rc(pd, new_cq(), qp_rings()));
	refused("a UC QP", EOPNOTSUPP, req_uc(pd, new_cq(), qp_rings()));
	refused("port 258", EINVAL, req_raw(pd, new_cq(), pages(PAGE), 256 + FREE_PORT));

	for (size_t i = 0; i < COUNT(key_lengths); i++) {
		u32 counts[RSS_QUEUES];
		struct request req;
		struct port port;

		port_prepare(&port, ctx);
		port.table = create(ctx, req_table(port.wqs, RSS_LOG));
		if (!i)
			refuse_rss(&port);
		/* The refusals have not spoilt these queues. */
		req = req_rss(port.pd, port.table, FREE_PORT);
		req.in.rss.rx_hash_key_len = key_lengths[i];
		MUST(submit(ctx, &req));
		port_adopt_rss(&port, &req);
		port_exchange(&port, counts);

		refused("a second raw QP on one CQ", EINVAL,
			req_raw(port.pd, port.tx_cq.handle, pages(PAGE), FREE_PORT));
		MUST(destroy(ctx, KIND_QP, port.rss));
		refused("WQs that have been used", EINVAL, req);
		MUST(destroy(ctx, KIND_QP, port.raw));
		refused("a CQ that has been used", EINVAL,
			req_raw(port.pd, port.tx_cq.handle, pages(PAGE), FREE_PORT));
	}
}

int refusals_main(char **args)
{
	u32 pd;

	MUST(context_open(ctx, RNIC));
	refuse_on_rnic(create(ctx, req_pd()));
	context_close(ctx);

	MUST(context_open(ctx, ETHERNET));
	pd = create(ctx, req_pd());
	refuse_table_without_cqs(pd);
	refuse_on_ethernet(pd);
	return !!failures;
}
