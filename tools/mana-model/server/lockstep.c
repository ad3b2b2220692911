// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "server/lockstep.h"

#define BITS_PER_NS	100
/* Frames are handed over at multiples of this, since each handover stops the CPU. */
#define ARRIVAL_NS	500
/* The adapter stops sending when it is this far ahead of the wire. */
#define BACKLOG_NS	4000

struct arrival {
	u64 due;
	bool window;	/* the peer's, when it was sent */
	size_t len;	/* 0 if only that has changed */
	u8 frame[];
};

static u64 time_on_wire(size_t len)
{
	return len * 8 / BITS_PER_NS;
}

static u64 horizon(const struct lockstep *ls)
{
	return ls->peer.time + ls->m->opt.wire_ns;
}

static void launch(struct lockstep *ls, const u8 *frame, size_t len)
{
	struct arrival *arrival = g_malloc(sizeof(*arrival) + len);

	ls->in_free = MAX(ls->in_free, horizon(ls)) + time_on_wire(len);
	arrival->due = (ls->in_free + ARRIVAL_NS - 1) / ARRIVAL_NS * ARRIVAL_NS;
	arrival->window = ls->peer.flags & CLOCK_WINDOW;
	arrival->len = len;
	memcpy(arrival->frame, frame, len);
	g_queue_push_tail(&ls->arriving, arrival);
}

/* A stamp is shorter than any frame. */
static void receive(void *data, const u8 *frame, size_t len)
{
	struct lockstep *ls = data;
	u8 before = ls->peer.flags;

	if (len == sizeof(ls->peer)) {
		memcpy(&ls->peer, frame, len);
		ls->met |= ls->peer.flags & CLOCK_STEPPING;
		if ((ls->peer.flags ^ before) & CLOCK_WINDOW)
			launch(ls, frame, 0);
	} else if (ls->peer.flags & CLOCK_STEPPING) {
		launch(ls, frame, len);
	} else {
		net_receive(ls->m, frame, len);
	}
}

/* Hands over what has arrived by @time. */
static void deliver(struct lockstep *ls, u64 time)
{
	struct arrival *arrival;

	while ((arrival = g_queue_peek_head(&ls->arriving)) && arrival->due <= time) {
		ls->peer_window = arrival->window;
		if (arrival->len)
			net_receive(ls->m, arrival->frame, arrival->len);
		g_free(g_queue_pop_head(&ls->arriving));
	}
}

/* Returns whether any interrupt was due by @time. */
static bool raise_due(struct lockstep *ls, u64 time)
{
	bool raised = false;

	for (u32 vector = 0; vector < VECTORS_MAX; vector++) {
		if (ls->interrupt_due[vector] == TIME_NEVER || ls->interrupt_due[vector] > time)
			continue;
		ls->interrupt_due[vector] = TIME_NEVER;
		vfio_user_interrupt(ls->vfio, vector);
		raised = true;
	}
	return raised;
}

static u64 next_due(struct lockstep *ls)
{
	const struct arrival *arrival = g_queue_peek_head(&ls->arriving);
	u64 next = MIN(ls->next_event, arrival ? arrival->due : TIME_NEVER);

	for (u32 vector = 0; vector < VECTORS_MAX; vector++)
		next = MIN(next, ls->interrupt_due[vector]);
	return next;
}

static void run_model(struct lockstep *ls)
{
	u64 next;

	ls->out_full &= ls->out_free > ls->own.time;
	deliver(ls, ls->own.time);
	do
		next = model_run(ls->m);
	while (next <= ls->m->now);
	ls->next_event = MIN(next == TIME_NEVER ? next : next - ls->base,
			     ls->out_full ? ls->out_free : TIME_NEVER);
}

static void answer(struct lockstep *ls, u64 time, u8 flags)
{
	struct clock_message message = { time, flags };

	if (ls->cpu.fd < 0)
		return;
	stream_put(&ls->cpu, &message, sizeof(message));
	if (!stream_flush(&ls->cpu))
		stream_close(&ls->cpu);
}

static void grant(struct lockstep *ls)
{
	/* The peer first: it may be waiting for our stamp. */
	link_flush(ls->link, ls->m->now);
	ls->state = LOCKSTEP_AWAITS_CPU;
	answer(ls, MIN(next_due(ls), horizon(ls)),
	       CLOCK_STEPPING | (ls->peer_window ? CLOCK_WINDOW : 0));
}

static void stamp(struct lockstep *ls)
{
	link_send(ls->link, (const u8 *)&ls->own, sizeof(ls->own));
	ls->state = ls->own.flags & CLOCK_STEPPING ? LOCKSTEP_AWAITS_PEER : LOCKSTEP_LEAVES;
}

static void start_leaving(struct lockstep *ls)
{
	ls->own.flags = 0;
	stamp(ls);
}

static bool peer_has_left(const struct lockstep *ls)
{
	return ls->link->stream.fd < 0 || (ls->met && !(ls->peer.flags & CLOCK_STEPPING));
}

/* The model's clock goes on from where lock step has brought it. */
static void leave(struct lockstep *ls, u64 host_now)
{
	ls->lag = host_now - lockstep_now(ls, host_now);
	ls->state = LOCKSTEP_OFF;
	deliver(ls, TIME_NEVER);
	raise_due(ls, TIME_NEVER);
	ls->peer.flags = 0;
	ls->met = false;
	ls->peer_window = false;
	ls->in_free = 0;
	ls->out_free = 0;
	ls->out_full = false;
	ls->next_event = 0;
	answer(ls, 0, 0);
}

static void take_request(struct lockstep *ls)
{
	/* QEMU sent the doorbells before the CPU stopped, though poll() may have missed them. */
	vfio_user_input(ls->vfio);
	if (!lockstep_on(ls)) {
		/* What was rung before goes out undated, so the peer's guest gets it at once. */
		while (model_run(ls->m) <= ls->m->now)
			;
		ls->base = ls->m->now;
	}
	memcpy(&ls->own, ls->cpu.in->data, sizeof(ls->own));
	stream_consume(&ls->cpu, sizeof(ls->own));
	stamp(ls);
}

static void step(struct lockstep *ls)
{
	/* Where else the CPU stops depends on the host, so the model must not run there. */
	if (ls->own.flags & CLOCK_RUNG || next_due(ls) <= ls->own.time)
		run_model(ls);
	if (raise_due(ls, ls->own.time))
		ls->state = LOCKSTEP_AWAITS_QEMU;
	else
		grant(ls);
}

void lockstep_run(struct lockstep *ls, u64 host_now)
{
	if (ls->state == LOCKSTEP_OFF || ls->state == LOCKSTEP_AWAITS_CPU) {
		if (ls->cpu.fd >= 0 && ls->cpu.in->len >= sizeof(ls->own))
			take_request(ls);
		else if (ls->cpu.fd < 0 && lockstep_on(ls))
			start_leaving(ls);
	}
	if (ls->state == LOCKSTEP_AWAITS_PEER) {
		if (peer_has_left(ls))
			start_leaving(ls);
		else if (ls->met && horizon(ls) > ls->own.time)
			step(ls);
	}
	if (ls->state == LOCKSTEP_AWAITS_QEMU && vfio_user_settle(ls->vfio))
		grant(ls);
	if (ls->state == LOCKSTEP_LEAVES && (peer_has_left(ls) || !ls->met))
		leave(ls, host_now);
}

u64 lockstep_now(const struct lockstep *ls, u64 host_now)
{
	return lockstep_on(ls) ? ls->base + ls->own.time : host_now - ls->lag;
}

void lockstep_interrupt(struct lockstep *ls, u32 vector)
{
	if (!lockstep_on(ls))
		vfio_user_interrupt(ls->vfio, vector);
	else if (ls->interrupt_due[vector] == TIME_NEVER)
		ls->interrupt_due[vector] = ls->own.time + ls->m->opt.interrupt_ns;
}

bool lockstep_can_send(const struct lockstep *ls)
{
	return lockstep_on(ls) ? !ls->out_full : link_can_send(ls->link);
}

void lockstep_send(struct lockstep *ls, const u8 *frame, size_t len)
{
	if (lockstep_on(ls)) {
		ls->out_free = MAX(ls->out_free, ls->own.time) + time_on_wire(len);
		ls->out_full |= ls->out_free > ls->own.time + BACKLOG_NS;
	}
	link_send(ls->link, frame, len);
}

bool lockstep_open(struct lockstep *ls, struct model *m, struct vfio_user *vfio,
		   struct link *link, const char *path)
{
	*ls = (struct lockstep){ .m = m, .vfio = vfio, .link = link, .listener = -1, .cpu.fd = -1 };
	for (u32 vector = 0; vector < VECTORS_MAX; vector++)
		ls->interrupt_due[vector] = TIME_NEVER;
	if (!path)
		return true;
	link->receive = receive;
	link->receiver = ls;
	ls->listener = socket_listen(path);
	return ls->listener >= 0;
}

void lockstep_close(struct lockstep *ls)
{
	g_queue_clear_full(&ls->arriving, g_free);
	stream_close(&ls->cpu);
	if (ls->listener >= 0)
		close(ls->listener);
}

struct pollfd lockstep_poll(const struct lockstep *ls)
{
	return (struct pollfd){ ls->cpu.fd < 0 ? ls->listener : ls->cpu.fd, POLLIN };
}

void lockstep_input(struct lockstep *ls)
{
	if (ls->cpu.fd < 0) {
		int fd = socket_accept(ls->listener);

		if (fd >= 0)
			stream_open(&ls->cpu, fd);
	} else if (!stream_fill(&ls->cpu)) {
		stream_close(&ls->cpu);
	}
}
