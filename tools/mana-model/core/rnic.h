/* SPDX-License-Identifier: GPL-2.0 */
/* What the core asks of the RDMA function. Its state hangs from m->rnic. */
#ifndef MODEL_CORE_RNIC_H
#define MODEL_CORE_RNIC_H

#include "core/command.h"
#include "core/control.h"

struct rnic_ops {
	/* Once each for a model. create() sets m->rnic and calls options_add(). */
	void (*create)(struct model *m);
	void (*destroy)(struct model *m);
	/*
	 * Frees every adapter, QP and CQ, without DMA. Called before the core
	 * frees PDs, keys and EQs, and before destroy().
	 */
	void (*reset)(struct model *m);
	/*
	 * Called after each batch of doorbells, frames and commands, when the link
	 * has room again, and at the time last returned. Does a bounded amount of
	 * work and returns when to be called next: m->now if more is ready,
	 * TIME_NEVER if no timer runs. Work that waits for net_can_send() is not ready.
	 */
	u64 (*run)(struct model *m);
	/*
	 * Offers an IPv4 or IPv6 frame for UDP port 4791, otherwise unchecked.
	 * Returns false if it is not for the RNIC; the Ethernet ports then get it.
	 */
	bool (*receive)(struct model *m, const u8 *frame, size_t len);
	/* Whether a MAC, in wire order, is registered. */
	bool (*owns_mac)(struct model *m, const u8 *mac);
	/* Whether fast MRs may be created. */
	bool (*has_fast_mr)(struct model *m);
	/* These add to the replies; the core counts whatever has a handle. */
	void (*objects)(struct model *m, struct json_object *reply);
	void (*counters)(struct model *m, struct json_object *reply);

	const struct command_def *commands;
	const struct control_def *controls;
};

extern const struct rnic_ops rnic_ops;

#endif
