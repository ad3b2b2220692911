/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Virtual time: two guests and their models share a clock that the guests' instructions
 * drive, so that the host's speed and load change nothing that a guest can see.
 *
 * A model passes each message of its CPU (clock.h) on to its peer, as a stamp that dates
 * the frames behind it. A frame takes wire_ns to arrive. So a CPU may run until its
 * model's next event, and until wire_ns after the peer's last stamp.
 */
#ifndef MODEL_SERVER_LOCKSTEP_H
#define MODEL_SERVER_LOCKSTEP_H

#include "server/clock.h"
#include "server/link.h"
#include "server/vfio_user.h"

enum lockstep_state {
	LOCKSTEP_OFF,
	LOCKSTEP_AWAITS_CPU,
	LOCKSTEP_AWAITS_PEER,	/* to come within wire_ns of our time */
	LOCKSTEP_AWAITS_QEMU,	/* to have taken an interrupt */
	LOCKSTEP_LEAVES,	/* once the peer has */
};

struct lockstep {
	struct model *m;
	struct vfio_user *vfio;
	struct link *link;
	int listener;
	struct stream cpu;
	enum lockstep_state state;

	struct clock_message own, peer;	/* the last of each CPU */
	bool met;		/* the peer has entered too */
	bool peer_window;
	u64 base;		/* the model's clock when it entered */
	u64 lag;		/* of that clock behind the host's, outside lock step */

	GQueue arriving;
	u64 in_free, out_free;	/* when each direction of the wire has passed its last frame */
	bool out_full;
	u64 interrupt_due[VECTORS_MAX];	/* or TIME_NEVER */
	u64 next_event;
};

/* With a NULL @path it stays off. False with errno set on failure. */
bool lockstep_open(struct lockstep *ls, struct model *m, struct vfio_user *vfio,
		   struct link *link, const char *path);
void lockstep_close(struct lockstep *ls);
struct pollfd lockstep_poll(const struct lockstep *ls);
void lockstep_input(struct lockstep *ls);
/* Call it after any input. While lock step is on, nothing else may run the model. */
void lockstep_run(struct lockstep *ls, u64 host_now);

static inline bool lockstep_on(const struct lockstep *ls)
{
	return ls->state != LOCKSTEP_OFF;
}

/* These four serve struct host_ops, in lock step and outside it. */
u64 lockstep_now(const struct lockstep *ls, u64 host_now);
void lockstep_interrupt(struct lockstep *ls, u32 vector);
bool lockstep_can_send(const struct lockstep *ls);
void lockstep_send(struct lockstep *ls, const u8 *frame, size_t len);

#endif
