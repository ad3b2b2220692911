/* SPDX-License-Identifier: GPL-2.0 */
/* The RDMA function: adapters, their addresses and their CQs. */
#ifndef MODEL_RNIC_RNIC_H
#define MODEL_RNIC_RNIC_H

#include "core/model.h"

#include <net/mana/rnic_cmd.h>
#include <net/mana/rnic_cqe.h>
#include <net/mana/rnic_db.h>
#include <net/mana/rnic_wqe.h>

#include "rnic/counters.h"
#include "rnic/packet.h"
#include "rnic/settings.h"

#define READS_MAX	255

struct rnic {
	struct rnic_settings opt;
	struct rnic_counters count;
	GQueue adapters;	/* newest first */
	GHashTable *qps;	/* by number */
	GQueue busy;		/* QPs that may have work to do or a timer running */
};

struct adapter {
	u64 handle;
	struct eq *eq;		/* for fatal events */
	bool error_cqes;
	u32 users;		/* CQs and QPs */
	/* In wire order, oldest first, once for each time that one was added. */
	GArray *macs;
	GArray *ips;
	GList *gsi_qps;
};

struct rnic_cq {
	u64 handle;
	struct adapter *adapter;
	struct cq *cq;
	u32 users;
};

/* Commands and address vectors store addresses backwards. */
static inline void copy_reversed(u8 *to, const u8 *from, size_t len)
{
	for (size_t i = 0; i < len; i++)
		to[i] = from[len - 1 - i];
}

static inline u64 rnic_lag_ends(const struct model *m)
{
	return m->now + m->rnic->opt.lag_us * NSEC_PER_USEC;
}

/* adapter.c */
u32 adapter_query_caps(struct model *m, struct command *cmd);
u32 adapter_create(struct model *m, struct command *cmd);
u32 adapter_destroy(struct model *m, struct command *cmd);
u32 adapter_configure_ip(struct model *m, struct command *cmd);
u32 adapter_configure_mac(struct model *m, struct command *cmd);
u32 adapter_create_cq(struct model *m, struct command *cmd);
u32 adapter_destroy_cq(struct model *m, struct command *cmd);
void adapter_free(struct model *m, struct adapter *adapter);
void adapter_free_cq(struct model *m, struct rnic_cq *cq);
bool adapter_has_mac(const struct adapter *adapter, const u8 *mac);
bool adapter_has_ip(const struct adapter *adapter, const u8 *ip);

/* rnic.c */
void rnic_transmit(struct model *m, const struct roce_packet *pkt);

/* control.c */
extern const struct control_def rnic_controls[];

#endif
