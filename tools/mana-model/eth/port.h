/* SPDX-License-Identifier: GPL-2.0 */
/* Ports and their queues: what the files of eth/ share. */
#ifndef MODEL_ETH_PORT_H
#define MODEL_ETH_PORT_H

#include <net/mana/rnic_cmd.h>
#include <net/mana/rnic_wqe.h>

#include "core/frame.h"
#include "core/model.h"
#include "eth/ethernet.h"

#define RSS_ENTRIES_MAX	512
#define CQE_ETHERNET	BIT(6)	/* the client field of a CQE's first word */

enum cast { UNICAST, BROADCAST, MULTICAST, CASTS };

struct traffic {
	u64 packets[CASTS];
	u64 bytes[CASTS];
};

struct port {
	bool configured;
	u32 pd_id;	/* these two pass to the queues made from now on */
	u32 page;

	bool rx_on, rss_on;
	u32 hash_types;
	u64 default_rq;	/* handles: the objects may be gone */
	u64 table[RSS_ENTRIES_MAX];
	u32 table_entries;
	u8 key[MANA_STEER_KEY_SIZE];
};

/* A work queue with its own CQ. */
struct eth_queue {
	u64 handle;
	struct wq wq;
	struct cq *cq;
	struct pd *pd;
	u32 port;
	bool listed;	/* in ethernet.sending */
};

struct ethernet {
	struct port ports[PORTS_MAX];
	GQueue sending;	/* send queues with work, served in turn */

	struct traffic rx, tx;
	u64 rx_no_wqe, rx_disabled, rx_too_long;
	u64 tx_bad_port, tx_too_long, tx_bad_oob, tx_bad_wqe;
	u64 lso_bursts;
};

extern const struct wq_ops eth_send_ops;

void traffic_count(struct traffic *traffic, const u8 *frame, size_t len);
void eth_fence(struct model *m, struct eth_queue *rq);
u32 toeplitz(const u8 *key, const u8 *input, u32 len);

#endif
