// SPDX-License-Identifier: GPL-2.0
/*
 * "mana-ib-check --peer" and "--listen": a connection between two machines through
 * rdma_cm, used as storage uses it. The client registers two buffers and SENDs their keys.
 * The listener READs one into its own buffer, WRITEs that to the other, and replies with an
 * invalidation. So the listener gives out no key, and sends nothing but the client's data.
 *
 * Each step is noted before it is tried, so that the script can tell what a failure means.
 * Waits ask the script twice a second whether to go on, which bounds them by its life.
 */

#include <linux/inet.h>
#include <rdma/ib_cm.h>

#include "cases.h"

#define PEER_MAGIC	0x6d696231
#define PEER_RESOLVE_MS	4000
#define PEER_PINGS	1000
#define PEER_TRANSFERS	1000
/* Each of the two measurements ends after this long, or after that many rounds. */
#define PEER_PHASE_NS	NSEC_PER_SEC

/* The private data of a connection request, and of the refusal of one */
struct peer_hello {
	__be32 magic;
	__be32 mtu;	/* of the sender's port */
};

/* A short echo is of half a buffer, for a client whose MRs cannot cover a whole one. */
enum peer_op { PEER_PING, PEER_ECHO, PEER_END, PEER_SHORT_ECHO };

struct peer_request {
	__be32 op;
	__be32 from_key;
	__be32 to_key;
	__be32 reserved;
	__be64 from;
	__be64 to;
};

/**
 * struct peer - one end
 * @t: the case
 * @listener: until a client has come
 * @id: the connection
 * @events: a bit for each &enum rdma_cm_event_type that has come
 * @status: of the last of them
 * @hello: the other end's
 * @wait: woken for an event
 * @control: a request, and after it room for the one that is received
 * @asked: when the script was last asked, in jiffies
 */
struct peer {
	struct ct *t;
	struct rdma_cm_id *listener;
	struct rdma_cm_id *id;
	unsigned long events;
	int status;
	struct peer_hello hello;
	wait_queue_head_t wait;
	struct ct_buf *control;
	unsigned long asked;
};

static int peer_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	const struct peer_hello *hello = event->param.conn.private_data;
	bool greeted = hello && event->param.conn.private_data_len >= sizeof(*hello) &&
		       hello->magic == cpu_to_be32(PEER_MAGIC);
	struct peer *p = id->context;

	/* An error has the core refuse the request, and destroy its id. */
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST &&
	    (!greeted || id->device != p->t->dev || cmpxchg(&p->id, NULL, id)))
		return -ECONNREFUSED;

	if (greeted)
		p->hello = *hello;
	p->status = event->status;
	/* Pairs with the acquire in peer_seen(). */
	smp_mb__before_atomic();
	set_bit(event->event, &p->events);
	wake_up(&p->wait);
	return 0;
}

static unsigned long peer_seen(struct peer *p)
{
	/* Pairs with the barrier in peer_event(). */
	return smp_load_acquire(&p->events);
}

/* The listener first, so that no request can still set p->id. */
static void peer_free(void *object)
{
	struct peer *p = object;

	if (p->listener)
		rdma_destroy_id(p->listener);
	if (p->id)
		rdma_destroy_id(p->id);
}

static struct peer *peer_new(struct ct *t)
{
	struct peer *p = ct_alloc(t, sizeof(*p));

	p->t = t;
	p->asked = jiffies;
	p->control = ct_buf(t, PAGE_SIZE);
	init_waitqueue_head(&p->wait);
	ct_defer(t, peer_free, p);
	return p;
}

static struct rdma_cm_id *peer_id(struct peer *p)
{
	return ct_valid(p->t, rdma_create_id(&init_net, peer_event, p, RDMA_PS_TCP, IB_QPT_RC));
}

static void peer_go_on(struct peer *p)
{
	ct_check_cause(p->t, "interrupted", !completion_done(&p->t->removing),
		       "the device is being removed");
	if (time_after_eq(jiffies, p->asked + HZ / 2)) {
		ct_ask(p->t, "continue");
		p->asked = jiffies;
	}
}

/* Wait for @wanted, for @seconds if that is not 0. Any event that means failure ends the case. */
static void peer_await(struct peer *p, enum rdma_cm_event_type wanted, unsigned int seconds)
{
	unsigned long bad = ~(BIT(RDMA_CM_EVENT_ADDR_RESOLVED) | BIT(RDMA_CM_EVENT_ROUTE_RESOLVED) |
			      BIT(RDMA_CM_EVENT_CONNECT_REQUEST) | BIT(RDMA_CM_EVENT_ESTABLISHED));
	unsigned long deadline = jiffies + seconds * HZ;
	enum rdma_cm_event_type event;

	while (!wait_event_timeout(p->wait, peer_seen(p) & (BIT(wanted) | bad), HZ / 2)) {
		ct_check(p->t, !seconds || time_before(jiffies, deadline), "no answer");
		peer_go_on(p);
	}
	if (peer_seen(p) & BIT(wanted))
		return;

	if (peer_seen(p) & BIT(RDMA_CM_EVENT_REJECTED))
		ct_note(p->t, "rejected %d %u", p->status, be32_to_cpu(p->hello.mtu));
	event = __ffs(peer_seen(p) & bad);
	ct_check_cause(p->t, event == RDMA_CM_EVENT_CONNECT_ERROR ? "refused" : NULL, false,
		       "%s (%d)", rdma_event_msg(event), p->status);
}

static u32 peer_port_mtu(struct peer *p)
{
	struct ib_port_attr attr;

	ct_equal(p->t, ib_query_port(p->t->dev, p->id->port_num, &attr), 0);
	return ib_mtu_enum_to_int(attr.active_mtu);
}

static u32 peer_path_mtu(struct peer *p)
{
	return ib_mtu_enum_to_int(p->id->route.path_rec->mtu);
}

static void peer_post_recv(struct peer *p)
{
	struct ib_sge sge = ct_sge(p->control, sizeof(struct peer_request),
				   sizeof(struct peer_request));

	ct_equal(p->t, ct_try_recv(p->t->a, 0, &sge, 1), 0);
}

/* Make the QP, with a receive posted, and fill in what both ends tell the other. */
static struct rdma_conn_param peer_prepare(struct peer *p, struct peer_hello *hello)
{
	*hello = (struct peer_hello) { cpu_to_be32(PEER_MAGIC), cpu_to_be32(peer_port_mtu(p)) };
	p->t->a = ct_qp(p->t, &(struct ct_opts){ .id = p->id });
	peer_post_recv(p);

	return (struct rdma_conn_param) {
		.private_data = hello,
		.private_data_len = sizeof(*hello),
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
	};
}

/* Post @before, if there are any, and @request. Returns the nanoseconds until the reply. */
static u64 peer_call(struct peer *p, struct peer_request request, struct ct_wr *before[2])
{
	struct ct_wr *send = ct_send(p->t, 1, CT_SIGNAL, 0, sizeof(request));
	struct ct *t = p->t;
	u64 start;

	peer_go_on(p);
	memcpy(p->control->cpu, &request, sizeof(request));
	ib_dma_sync_single_for_device(t->dev, p->control->dma, sizeof(request), DMA_BIDIRECTIONAL);
	send->sge = ct_sge(p->control, 0, sizeof(request));

	start = ktime_get_ns();
	if (before)
		ct_post(t->a, before[0], before[1], send);
	else
		ct_post(t->a, send);
	ct_received(t->a, 0, 0);
	start = ktime_get_ns() - start;

	ct_done(t->a, 1, IB_WC_SEND);
	peer_post_recv(p);
	return start;
}

/* Have src copied to dst through the listener. Returns the nanoseconds that it took. */
static u64 peer_echo(struct peer *p, struct ib_mr *from, struct ib_mr *to)
{
	struct ct *t = p->t;
	struct ct_wr *regs[2];
	u64 ns;

	ct_randomize(t->src);
	ct_next_key(from);
	ct_next_key(to);
	regs[0] = ct_reg(t, 2, 0, from);
	regs[0]->reg.access = IB_ACCESS_REMOTE_READ;
	regs[1] = ct_reg(t, 3, 0, to);
	regs[1]->reg.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;

	ct_note(t, "transferring");
	ns = peer_call(p, (struct peer_request) {
		.op = cpu_to_be32(to->length < CT_BUF_SIZE ? PEER_SHORT_ECHO : PEER_ECHO),
		.from_key = cpu_to_be32(from->rkey),
		.to_key = cpu_to_be32(to->rkey),
		.from = cpu_to_be64(from->iova),
		.to = cpu_to_be64(to->iova),
	}, regs);

	ct_note(t, "verifying");
	ct_check(t, t->a->rcq->wc.wc_flags & IB_WC_WITH_INVALIDATE &&
		 t->a->rcq->wc.ex.invalidate_rkey == to->rkey, "the reply invalidated no key");
	ct_post(t->a, ct_inv(t, 4, CT_SIGNAL, from->rkey));
	ct_done(t->a, 4, IB_WC_LOCAL_INV);
	ct_arrived(t, 0, to->length);
	return ns;
}

/* The argument is "ADDRESS PORT". */
static void peer_address(struct ct *t, struct sockaddr_storage *address)
{
	char *port = t->argument, *host = strsep(&port, " ");

	ct_equal(t, inet_pton_with_scope(&init_net, AF_UNSPEC, host, port, address), 0);
}

static void peer_connects(struct ct *t)
{
	struct ib_mr *from = ct_mapped_mr(t->src, 0, ct_window_size(t->src));
	struct ib_mr *to = ct_mapped_mr(t->dst, 0, ct_window_size(t->dst));
	u64 ping_ns = 0, echo_ns = 0, pings, echoes;
	struct sockaddr_storage address = {};
	struct peer *p = peer_new(t);
	struct rdma_conn_param param;
	struct peer_hello hello;

	peer_address(t, &address);
	p->id = peer_id(p);
	ct_note(t, "resolving");
	ct_equal(t, rdma_resolve_addr(p->id, NULL, (void *)&address, PEER_RESOLVE_MS), 0);
	peer_await(p, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	ct_note(t, "routing");
	ct_check(t, p->id->device == t->dev, "the route leads to another RDMA device");
	ct_equal(t, rdma_resolve_route(p->id, PEER_RESOLVE_MS), 0);
	peer_await(p, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);

	ct_note(t, "preparing");
	param = peer_prepare(p, &hello);
	ct_note(t, "connecting");
	ct_equal(t, rdma_connect(p->id, &param), 0);
	/* The connection manager itself would try for over a minute. */
	peer_await(p, RDMA_CM_EVENT_ESTABLISHED, 10);

	ct_note(t, "pinging");
	for (pings = 0; pings < PEER_PINGS && ping_ns < PEER_PHASE_NS; pings++)
		ping_ns += peer_call(p, (struct peer_request){ cpu_to_be32(PEER_PING) }, NULL);
	for (echoes = 0; echoes < PEER_TRANSFERS && echo_ns < PEER_PHASE_NS; echoes++)
		echo_ns += peer_echo(p, from, to);

	ct_note(t, "ending");
	peer_call(p, (struct peer_request){ cpu_to_be32(PEER_END) }, NULL);
	ct_note(t, "done %u %u %llu %llu %llu", peer_path_mtu(p), be32_to_cpu(p->hello.mtu),
		div64_u64(ping_ns, pings), 2 * echoes * to->length, echo_ns);
}

static struct ct_wr *peer_aim(struct ct_wr *wr, struct ct_buf *buf, __be64 address, __be32 key)
{
	wr->sge = ct_sge(buf, 0, wr->sge.length);
	wr->rdma.remote_addr = be64_to_cpu(address);
	wr->rdma.rkey = be32_to_cpu(key);
	return wr;
}

/* Returns whether more is to come. The request cannot name local memory, or a length. */
static bool peer_serve(struct peer *p)
{
	struct peer_request request;
	struct ct *t = p->t;

	peer_go_on(p);
	ct_received(t->a, 0, sizeof(request));
	ib_dma_sync_single_for_cpu(t->dev, p->control->dma, PAGE_SIZE, DMA_BIDIRECTIONAL);
	memcpy(&request, p->control->cpu + sizeof(request), sizeof(request));
	ib_dma_sync_single_for_device(t->dev, p->control->dma, PAGE_SIZE, DMA_BIDIRECTIONAL);
	peer_post_recv(p);

	if (request.op == cpu_to_be32(PEER_ECHO) || request.op == cpu_to_be32(PEER_SHORT_ECHO)) {
		u32 length = request.op == cpu_to_be32(PEER_ECHO) ? CT_BUF_SIZE : CT_BUF_SIZE / 2;

		ct_note(t, "transferring");
		ct_post(t->a, peer_aim(ct_read(t, 2, CT_SIGNAL, 0, length, NULL), t->dst,
				       request.from, request.from_key));
		ct_done(t->a, 2, IB_WC_RDMA_READ);
		ct_post(t->a, peer_aim(ct_write(t, 3, 0, 0, length, NULL), t->dst,
				       request.to, request.to_key),
			ct_send_inv(t, 1, CT_SIGNAL, be32_to_cpu(request.to_key)));
	} else {
		ct_post(t->a, ct_send(t, 1, CT_SIGNAL, 0, 0));
	}

	if (request.op == cpu_to_be32(PEER_END)) {
		/* The client may be gone before it has acknowledged this reply. */
		ct_next(t->a->scq);
		return false;
	}
	ct_done(t->a, 1, IB_WC_SEND);
	return true;
}

static void peer_listens(struct ct *t)
{
	struct sockaddr_storage address = {};
	struct peer *p = peer_new(t);
	struct rdma_conn_param param;
	struct peer_hello hello;
	int err;

	peer_address(t, &address);
	p->listener = peer_id(p);
	ct_note(t, "binding");
	ct_equal(t, rdma_set_afonly(p->listener, 0), 0);
	ct_equal(t, rdma_bind_addr(p->listener, (void *)&address), 0);
	ct_equal(t, rdma_listen(p->listener, 1), 0);
	ct_note(t, "listening");
	peer_await(p, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	rdma_destroy_id(p->listener);
	p->listener = NULL;

	ct_note(t, "preparing");
	param = peer_prepare(p, &hello);
	if (peer_path_mtu(p) > peer_port_mtu(p)) {
		rdma_reject(p->id, &hello, sizeof(hello), IB_CM_REJ_CONSUMER_DEFINED);
		ct_note(t, "mtu %u %u", peer_port_mtu(p), peer_path_mtu(p));
		ct_check(t, false, "the client's packets are too large");
	}
	rdma_lock_handler(p->id);
	err = rdma_accept(p->id, &param);
	rdma_unlock_handler(p->id);
	ct_check(t, !err, "rdma_accept() gave %d", err);
	ct_note(t, "connecting");
	peer_await(p, RDMA_CM_EVENT_ESTABLISHED, 10);

	ct_note(t, "pinging");
	while (peer_serve(p))
		;
	ct_note(t, "done %u %u", peer_path_mtu(p), be32_to_cpu(p->hello.mtu));
}

const struct ct_case ct_peer_cases[] = {
	CT_CASE(peer_connects),
	CT_CASE(peer_listens),
	{}
};
