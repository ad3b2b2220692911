/* SPDX-License-Identifier: GPL-2.0 */
/* State and calls that only the files of core/ share. */
#ifndef MODEL_CORE_INTERNAL_H
#define MODEL_CORE_INTERNAL_H

#include <net/mana/rnic_cmd.h>
#include <net/mana/rnic_cqe.h>
#include <net/mana/rnic_db.h>
#include <net/mana/rnic_wqe.h>

#include "core/ids.h"
#include "core/model.h"
#include "core/pci.h"

#define SMC_BYTES 32

/* control.c names them. */
struct core_counters {
	u64 commands;
	u64 commands_failed;
	u64 commands_unanswered;
	u64 violations;
	u64 resets;
	u64 interrupts;
	u64 eqes;
	u64 throttle_eqes;
	u64 cqes;
	u64 sq_doorbells;
	u64 rq_doorbells;
	u64 client_doorbells;
	u64 cq_doorbells;
	u64 eq_doorbells;
	u64 doorbells_dropped;
	u64 doorbells_repeated;
	u64 doorbells_rejected;
	u64 key_registrations;
	u64 key_invalidations;
	u64 link_tx_frames;
	u64 link_rx_frames;
	u64 link_down_drops;
	u64 loopback_frames;
	u64 injected_losses;
	u64 injected_duplicates;
	u64 injected_reorders;
	u64 injected_delays;
};

/* What a device gets when it registers. It keeps them until the next reset. */
struct function {
	bool registered;
	struct pd *pd;
	u32 key;
	u32 page;
};

struct channel {
	struct eq *eq;	/* NULL unless the channel is established */
	struct cq *cq;
	struct wq sq, rq;
	u32 cq_ids;	/* as announced */
	u64 due;	/* with command_us, when the next command is run; or 0 */
};

struct object_table {
	GHashTable *by_handle;
};

struct core {
	const struct host_ops *ops;
	void *host;
	GRand *random;
	GArray *options;
	GPtrArray *violations;
	struct core_counters count;

	u8 config[PCI_CONFIG_BYTES];
	u8 smc[SMC_BYTES];
	struct channel channel;
	struct function functions[DEVICE_TYPES];
	u32 pending_vectors;

	struct object_table objects[OBJECT_KINDS];
	u64 last_handle;
	u64 region_pages;
	u64 device_memory;
	u8 last_tag;
	struct id_table pages, pds, keys, eqs, cqs;
	struct id_table wq_groups[2], wqs[2];	/* by is_sq */
	GSList *disabled_eqs;			/* destroyed while still named by others */

	struct firmware *firmware;
	struct net *net;

	const char *command;	/* the name of the one that is running */
	bool halted;		/* by a reset request, until the channel is destroyed */
	bool suspended;		/* with suspend_forgets, until the resume event */
	u64 forgotten;		/* it may have dropped any of this many first handles */
	bool refused;		/* since the last reset, a command was made to fail */
	bool unanswered;	/* or to time out */
	u32 throttle_next[DEVICE_TYPES];
};

extern const struct option_def core_options[];
extern const struct command_def device_commands[], region_commands[], memory_commands[];
extern const struct control_def firmware_controls[], event_controls[];

static inline void model_enter(struct model *m)
{
	m->now = m->core->ops->now(m->core->host);
}

/* Frees everything that commands made; the channel stays. */
void model_forget(struct model *m);
__printf(3, 0) void violation_va(struct model *m, const char *rule, const char *fmt, va_list args);

void pci_reset(struct model *m);

void smc_request(struct model *m);
void channel_close(struct model *m);
/* Returns whether it ran a command. */
bool channel_run(struct model *m);

void firmware_create(struct model *m);
void firmware_destroy(struct model *m);

bool function_register(struct model *m, enum device_type type);
/* Whether the doorbell came through the page of its queue; @own_page is 0 for no such queue. */
bool doorbell_accept(struct model *m, const char *kind, u32 id, u32 page, u32 own_page);

/* As wq_check(), for any ring. */
bool ring_check(struct model *m, const struct region *region, u32 trailer, u32 page);

/* A region of one page that has no handle. */
struct region *region_of_page(struct model *m, u64 addr);
/* Room for pages, without a handle. NULL if that would pass max_region_pages. */
struct region *region_reserve(struct model *m, u32 page_count);

struct pd *pd_create(struct model *m, u32 flags);
/* A key for all bus addresses that has no handle. Returns 0 if the table is full. */
u32 key_create_bus(struct model *m, struct pd *pd);
/* Frees each MR, window, device memory and PD that has a handle. */
void memory_forget(struct model *m);

void net_create(struct model *m);
void net_destroy(struct model *m);
void net_set_link(struct model *m, bool up);
/* Delivers the frames that are due. */
void net_run(struct model *m);
u64 net_deadline(struct model *m);

#endif
