/* SPDX-License-Identifier: GPL-2.0 */
/* Event queues and completion queues: the rings that the device writes. */
#ifndef MODEL_CORE_NOTIFY_H
#define MODEL_CORE_NOTIFY_H

#include "core/region.h"

#define EQE_BYTES	16
#define CQE_BYTES	64
#define CQE_PAYLOAD	60
#define NO_EQ		0xffff

enum event_type {
	EVENT_COMPLETION	= 3,
	EVENT_THROTTLE		= 4,
	EVENT_TEST		= 64,
	EVENT_INIT_EQ		= 129,
	EVENT_INIT_DATA		= 130,
	EVENT_INIT_DONE		= 131,
	EVENT_RECONFIGURE_FPGA	= 132,
	EVENT_CONFIGURE		= 133,
	EVENT_SERVICE		= 134,
	EVENT_RESET_REQUEST	= 135,
	EVENT_QP_FATAL		= 176,
};

/* What EQs and CQs have in common: owner bits and arming. */
struct notify_ring {
	struct region *region;
	u32 id;
	u32 page;	/* of its doorbell */
	u32 entries;
	u32 produced;	/* starts at entries */
	u32 consumed;	/* as far as doorbells have told */
	u32 last_doorbell;
	bool rung;
	bool armed;
};

struct eq {
	struct notify_ring ring;
	u32 vector;
	u32 owner;	/* enum device_type */
	u32 users;	/* CQs and adapters that name it */
};

struct cq {
	struct notify_ring ring;
	struct eq *eq;	/* NULL for none */
};

struct eq *eq_find(struct model *m, u32 id);
void eq_post(struct model *m, struct eq *eq, enum event_type type, u32 payload);

/* Whether cq_create() would accept these. If not, records a violation. */
bool cq_check(struct model *m, const struct region *region, u32 eq_id, u32 page);
/* Takes the region. Returns NULL and takes nothing if cq_check() fails or ids have run out. */
struct cq *cq_create(struct model *m, struct region *region, u32 eq_id, u32 page);
void cq_destroy(struct model *m, struct cq *cq);
/* Writes CQE_PAYLOAD bytes and the last word, and notifies if the CQ is armed. */
void cq_post(struct model *m, struct cq *cq, u32 queue_id, bool is_sq, const void *payload);

struct eq *eq_create(struct model *m, struct region *region, u32 vector, u32 page, u32 owner);
void eq_destroy(struct model *m, struct eq *eq);
void eq_doorbell(struct model *m, u32 page, u64 value);
void cq_doorbell(struct model *m, u32 page, u64 value);
void cq_moderation_doorbell(struct model *m, u32 page, u64 value);

#endif
