/* SPDX-License-Identifier: GPL-2.0 */
/* Just enough of a user-space provider to show that queues and keys work. */
#ifndef UVERBS_QUEUES_H
#define UVERBS_QUEUES_H

#include <linux/bitfield.h>
#include <net/mana/rnic_cqe.h>
#include <net/mana/rnic_db.h>
#include <net/mana/rnic_wqe.h>

#include "uverbs.h"

/* Generous, for the debug kernel on a loaded host. Only a failing test waits it out. */
#define PATIENCE_MS	60000

struct cq {
	struct context *ctx;
	struct mana_cqe *ring;
	u32 handle, id, taken;
};

/* An RC or UC QP that is connected to itself. */
struct qp {
	struct cq *cq;
	enum ibv_qp_type type;
	void *rings;
	u32 handle, number;
	u32 ids[RC_RINGS];
	u32 tails[RC_RINGS];
	u32 slot;		/* bytes of a fixed-size WQE, or 0 */
	bool trailer;
	u32 psn, ssn, rsn;	/* of the next request */
};

struct transfer {
	enum mana_wqe_opcode opcode;	/* WRITE or READ */
	u64 local;
	u32 lkey;
	u64 remote;
	u32 rkey;
	u32 length;
};

void ring_doorbell(struct context *ctx, u32 offset, u32 id, u32 count, u32 value);

/* Each of these takes over from a request that has succeeded. */
void cq_adopt(struct cq *cq, struct context *ctx, const struct request *req);
void qp_adopt(struct qp *qp, struct cq *cq, const struct request *req);

/* @channel is a descriptor, or -1. */
void cq_create(struct cq *cq, struct context *ctx, int channel);
void cq_arm(struct cq *cq);
const struct mana_cqe *cq_poll(struct cq *cq);
const struct mana_cqe *cq_wait(struct cq *cq);

void *qp_rings(void);
/* Submits @req and takes the QP to RTS. */
void qp_create(struct qp *qp, struct cq *cq, struct request req);
int qp_move(struct qp *qp, enum ibv_qp_state state);
/* Writes the WQE without telling the device. */
void qp_write_wqe(struct qp *qp, const struct transfer *transfer);
void qp_post(struct qp *qp, const struct transfer *transfer);
void qp_invalidate(struct qp *qp, u32 key);
/* Notes that all that was posted has completed. */
void qp_retire(struct qp *qp);
/* Waits for all that was posted. Returns 0 or the device's error code. */
int qp_wait(struct qp *qp);
int qp_transfer(struct qp *qp, struct transfer transfer);

/* A context with an RC QP and a registered buffer. */
#define LOOP_BYTES	(8 * PAGE)

struct loop {
	struct context ctx;
	struct cq cq;
	struct qp qp;
	u32 pd;
	u8 *buf;
	struct keys keys;
};

void loop_open(struct loop *loop);
/* A transfer between the halves of the buffer. */
struct transfer loop_transfer(struct loop *loop, enum mana_wqe_opcode opcode, u32 length);
/* Whether a WRITE and a READ on @qp both carry their data. */
bool loop_carries(struct loop *loop, struct qp *qp, u32 length);

/* What DPDK sets up: a raw-packet QP that sends, and an RSS QP that receives. */
#define RSS_LOG		2
#define RSS_QUEUES	4
#define FRAME_BYTES	128
#define FRAMES		32
#define PORT_BYTES	((RSS_QUEUES + 1) * FRAMES * FRAME_BYTES)

struct port {
	struct context *ctx;
	struct cq tx_cq, rx_cqs[RSS_QUEUES];
	void *sq, *rqs[RSS_QUEUES];
	u32 pd, raw, wqs[RSS_QUEUES], table, rss;
	u32 sq_id, sq_tail, offset, rq_ids[RSS_QUEUES];
	u8 *frames;
	u32 lkey;
};

void port_adopt_raw(struct port *port, const struct request *req);
void port_adopt_rss(struct port *port, const struct request *req);
/* All but the table and the RSS QP. */
void port_prepare(struct port *port, struct context *ctx);
void port_open(struct port *port, struct context *ctx);
/* FRAMES for each queue. Works once. */
void port_post_buffers(struct port *port);
/* Sends a UDP frame of flow @flow to the port's own address. */
void port_send(struct port *port, u32 flow);
/* Sends FRAMES flows, checks each on arrival, and counts them by queue. Works once. */
void port_exchange(struct port *port, u32 *counts);

#endif
