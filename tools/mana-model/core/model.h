/* SPDX-License-Identifier: GPL-2.0 */
/* One adapter. Single-threaded, and without system calls: the host supplies the world. */
#ifndef MODEL_CORE_MODEL_H
#define MODEL_CORE_MODEL_H

#include "core/command.h"
#include "core/control.h"
#include "core/dma.h"
#include "core/key.h"
#include "core/net.h"
#include "core/notify.h"
#include "core/object.h"
#include "core/options.h"
#include "core/region.h"
#include "core/rnic.h"
#include "core/wq.h"

#define PORTS_MAX	8
#define VECTORS_MAX	32
#define DOORBELL_PAGES	1022

struct host_ops {
	u64 (*now)(void *host);
	/* As dma_map_find(). */
	void *(*memory)(void *host, u64 addr, size_t *len, bool write);
	void (*interrupt)(void *host, u32 vector);
	bool (*can_send)(void *host);
	void (*send)(void *host, const u8 *frame, size_t len);
	/* Sees each frame that crosses the link or is looped back. May be NULL. */
	void (*capture)(void *host, const u8 *frame, size_t len);
	void (*log)(void *host, const char *line);
};

enum { INVALIDATE_FREE_SUCCEEDS, INVALIDATE_FREE_FAILS };
enum { CQ_DOORBELL_STRICT, CQ_DOORBELL_LENIENT };
enum { ID_REUSE_AT_ONCE, ID_REUSE_LATE };
enum { IMPAIR_BOTH, IMPAIR_SEND, IMPAIR_RECEIVE };

/* Described in core/settings.c. */
struct settings {
	u32 seed;
	u32 rnic;
	u32 ports;
	u32 vectors;
	u32 timeout_ms;
	u32 command_us;
	u32 large_pages;
	u32 moderation;
	u32 max_queues;
	u32 max_cq_id;
	u32 max_eq;
	u32 eq_limit;
	u32 max_mr;
	u32 max_mw;
	u32 max_pd;
	u32 max_doorbell_pages;
	u32 kernel_doorbell;
	u32 max_region_pages;
	u32 device_memory;
	u32 failure_status;
	u32 echo;
	u32 id_reuse;
	u32 rkey_differs;
	u32 invalidate_free;
	u32 invalidate_checks_tag;
	u32 cq_starts_armed;
	u32 cq_doorbell;
	u32 rejected_disarms;
	u32 eq_repeats_ignored;
	u32 throttle;
	u32 suspend_forgets;
	u32 dma_after_notice;
	u32 max_mtu;
	u32 port_queues;
	u32 rss_entries;
	u32 link_speed;
	u32 pad_frames;
	u32 rx_checksum;
	u32 promiscuous;
	u32 loss;
	u32 duplicate;
	u32 reorder;
	u32 delay;
	u32 delay_us;
	u32 impair;
	u32 impair_datagrams;
	u32 wire_ns;
	u32 interrupt_ns;
};

struct model {
	struct settings opt;
	u64 now;		/* read from the host at each entry to the model */
	u8 mac[MAC_LEN];	/* of port 0 */
	struct rnic *rnic;
	struct ethernet *eth;
	struct core *core;	/* private to core/ */
};

struct model *model_new(const struct host_ops *ops, void *host, const u8 *mac);
void model_free(struct model *m);
/* As at power-on. Options, counters, violations and the command log stay. */
void model_reset(struct model *m);
/*
 * Does pending work and raises interrupts. Returns the time by which to call it
 * again, which may have passed, or TIME_NEVER.
 */
u64 model_run(struct model *m);

/* The driver broke a rule. @rule is a short name such as "doorbell-page". */
__printf(3, 4) void violation(struct model *m, const char *rule, const char *fmt, ...);
__printf(2, 3) void model_log(struct model *m, const char *fmt, ...);

/* Both follow the option seed. The first returns 0 to @bound - 1. */
u32 model_random(struct model *m, u32 bound);
bool model_chance(struct model *m, u32 percent_option);

void port_mac(const struct model *m, u32 port, u8 *mac);

/* Ids start at 1. NULL if there is no such PD. */
struct pd *pd_find(struct model *m, u32 id);

bool doorbell_page_in_use(struct model *m, u32 page);
/* Whether the page is one that a device got at registration, not a user page. */
bool doorbell_page_is_kernel(struct model *m, u32 page);

#endif
