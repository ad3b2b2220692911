// SPDX-License-Identifier: GPL-2.0
#include "core/frame.h"
#include "core/internal.h"
#include "eth/ethernet.h"

#define LOOPBACK_FULL	64
#define DELAYED_MAX	4096
#define TRANSPORT_UD	3
/* A packet that waits to change places goes on alone after this long. */
#define REORDER_WAIT	NSEC_PER_MSEC

enum way { OUT, IN, DIRECTIONS };

struct held {
	u64 due;
	enum way direction;
	u32 from_port;
	size_t len;
	u8 frame[];
};

struct net {
	bool down;
	GQueue loopback;
	GQueue delayed;
	struct held *reordered[DIRECTIONS];
};

void net_create(struct model *m)
{
	m->core->net = g_new0(struct net, 1);
}

void net_destroy(struct model *m)
{
	struct net *net = m->core->net;

	g_queue_clear_full(&net->loopback, g_free);
	g_queue_clear_full(&net->delayed, g_free);
	g_free(net->reordered[OUT]);
	g_free(net->reordered[IN]);
	g_free(net);
}

void net_set_link(struct model *m, bool up)
{
	m->core->net->down = !up;
}

bool net_can_send(struct model *m)
{
	struct core *core = m->core;

	return core->net->loopback.length < LOOPBACK_FULL &&
	       (core->net->down || core->ops->can_send(core->host));
}

static struct held *hold(const u8 *frame, size_t len, u64 due, enum way direction)
{
	struct held *held = g_malloc(sizeof(*held) + len);

	*held = (struct held){ due, direction, NO_PORT, len };
	memcpy(held->frame, frame, len);
	return held;
}

static void capture(struct core *core, const u8 *frame, size_t len)
{
	if (core->ops->capture)
		core->ops->capture(core->host, frame, len);
}

static bool is_roce(const u8 *frame, size_t len)
{
	struct frame_info info;

	frame_parse(frame, len, false, &info);
	return !info.tagged && info.protocol == IPPROTO_UDP &&
	       get_be16(frame + info.l4 + 2) == ROCE_UDP_PORT;
}

static void deliver(struct model *m, const u8 *frame, size_t len, u32 from_port)
{
	if (!is_roce(frame, len) || !rnic_ops.receive(m, frame, len))
		ethernet_receive(m, frame, len, from_port);
}

static void transmit(struct model *m, const u8 *frame, size_t len, u32 from_port)
{
	bool group = frame[0] & 1;
	bool local = !group && (ethernet_port_of(m, frame) != NO_PORT ||
				rnic_ops.owns_mac(m, frame));
	struct core *core = m->core;

	if (local || (group && m->opt.ports > 1)) {
		struct held *held = hold(frame, len, m->now, IN);

		held->from_port = from_port;
		g_queue_push_tail(&core->net->loopback, held);
		core->count.loopback_frames++;
	}
	if (!local && core->net->down) {
		core->count.link_down_drops++;
		return;
	}
	capture(core, frame, len);
	if (!local) {
		core->count.link_tx_frames++;
		core->ops->send(core->host, frame, len);
	}
}

static void pass(struct model *m, enum way direction, const u8 *frame, size_t len)
{
	if (direction == OUT) {
		transmit(m, frame, len, NO_PORT);
	} else {
		capture(m->core, frame, len);
		deliver(m, frame, len, NO_PORT);
	}
}

static void release(struct model *m, struct held *held)
{
	if (held)
		pass(m, held->direction, held->frame, held->len);
	g_free(held);
}

/* @frame is RoCE. The top bits of its opcode name the transport. */
static bool is_datagram(const u8 *frame, size_t len)
{
	struct frame_info info;

	frame_parse(frame, len, false, &info);
	return info.payload < len && frame[info.payload] >> 5 == TRANSPORT_UD;
}

static void impair(struct model *m, enum way direction, const u8 *frame, size_t len)
{
	struct core_counters *count = &m->core->count;
	struct net *net = m->core->net;

	if (m->opt.impair == (direction == OUT ? IMPAIR_RECEIVE : IMPAIR_SEND) ||
	    (!m->opt.impair_datagrams && is_datagram(frame, len))) {
		pass(m, direction, frame, len);
	} else if (model_chance(m, m->opt.loss)) {
		count->injected_losses++;
	} else if (net->delayed.length < DELAYED_MAX && model_chance(m, m->opt.delay)) {
		count->injected_delays++;
		g_queue_push_tail(&net->delayed, hold(frame, len,
						      m->now + m->opt.delay_us * NSEC_PER_USEC,
						      direction));
	} else if (!net->reordered[direction] && model_chance(m, m->opt.reorder)) {
		count->injected_reorders++;
		net->reordered[direction] = hold(frame, len, m->now + REORDER_WAIT, direction);
	} else {
		pass(m, direction, frame, len);
		if (model_chance(m, m->opt.duplicate)) {
			count->injected_duplicates++;
			pass(m, direction, frame, len);
		}
		release(m, g_steal_pointer(&net->reordered[direction]));
	}
}

void net_send_roce(struct model *m, const u8 *frame, size_t len)
{
	impair(m, OUT, frame, len);
}

void net_send_ethernet(struct model *m, u32 port, const u8 *frame, size_t len)
{
	transmit(m, frame, len, port);
}

void net_receive(struct model *m, const u8 *frame, size_t len)
{
	struct core *core = m->core;

	if (len < ETH_HEADER || len > FRAME_MAX)
		return;
	if (core->net->down) {
		core->count.link_down_drops++;
		return;
	}
	model_enter(m);
	core->count.link_rx_frames++;
	if (is_roce(frame, len))
		impair(m, IN, frame, len);
	else
		pass(m, IN, frame, len);
}

static u64 due(const struct held *held)
{
	return held ? held->due : TIME_NEVER;
}

void net_run(struct model *m)
{
	struct net *net = m->core->net;

	while (due(g_queue_peek_head(&net->delayed)) <= m->now)
		release(m, g_queue_pop_head(&net->delayed));
	for (int direction = 0; direction < DIRECTIONS; direction++)
		if (due(net->reordered[direction]) <= m->now)
			release(m, g_steal_pointer(&net->reordered[direction]));

	/* Answers to these frames wait for the next run, so that this one ends. */
	for (u32 count = net->loopback.length; count; count--) {
		g_autofree struct held *held = g_queue_pop_head(&net->loopback);

		deliver(m, held->frame, held->len, held->from_port);
	}
}

u64 net_deadline(struct model *m)
{
	struct net *net = m->core->net;

	return MIN(MIN(due(g_queue_peek_head(&net->loopback)),
		       due(g_queue_peek_head(&net->delayed))),
		   MIN(due(net->reordered[OUT]), due(net->reordered[IN])));
}
