/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands for a uverbs device, with no library in between. A builder returns a
 * correct request, which a test may alter before it submits it.
 */
#ifndef UVERBS_H
#define UVERBS_H

#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mana-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "test.h"

#define RNIC		"mana_0"
#define ETHERNET	"manae_0"
/* Raw-packet QPs need a port whose netdev is down. */
#define FREE_PORT	2
#define FREE_NETDEV	"eth1"

/*
 * On Linux 6.12, RNIC does the work of both. A context that was opened by the
 * name RNIC then asks for the RNIC's CQs, and one opened as ETHERNET for raw ones.
 */
bool one_device(void);

#define ACCESS_ALL	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define CQ_ENTRIES	(PAGE / 64)
#define TRAILER		16
#define TABLE_MAX	128
/* What a response buffer holds before the command. */
#define UNTOUCHED	0xa5

struct context {
	const char *name;
	int fd;
	int async_fd;
	u64 features;
	void *doorbells;
};

enum kind { KIND_PD, KIND_MR, KIND_MW, KIND_DM, KIND_CQ, KIND_QP, KIND_WQ, KIND_TABLE, KINDS };

struct request {
	u32 command;
	union {
		struct ib_uverbs_get_context get_context;
		struct ib_uverbs_query_port query_port;
		struct ib_uverbs_reg_mr mr;
		struct ib_uverbs_alloc_mw mw;
		struct ib_uverbs_ex_create_cq cq;
		struct ib_uverbs_ex_create_qp qp;
		struct ib_uverbs_ex_modify_qp modify;
		struct ib_uverbs_query_qp query_qp;
		struct ib_uverbs_ex_create_wq wq;
		u32 words[2 + TABLE_MAX];
	} core;
	union {
		struct mana_ib_alloc_pd pd;
		struct mana_ib_create_cq cq;
		struct mana_ib_create_rc_qp rc;
		struct mana_ib_create_uc_qp uc;
		struct mana_ib_create_qp raw;
		struct mana_ib_create_qp_rss rss;
		struct mana_ib_create_wq wq;
		u8 bytes[128];
	} in;
	union {
		struct ib_uverbs_get_context_resp context;
		struct ib_uverbs_ex_query_device_resp device;
		struct ib_uverbs_query_port_resp port;
		struct ib_uverbs_reg_mr_resp mr;
		struct ib_uverbs_ex_create_cq_resp cq;
		struct ib_uverbs_ex_create_qp_resp qp;
		struct ib_uverbs_query_qp_resp query_qp;
		struct ib_uverbs_ex_create_wq_resp wq;
		struct ib_uverbs_ex_create_rwq_ind_table_resp table;
		u32 words[2];
	} result;
	union {
		struct mana_ib_alloc_ucontext_resp context;
		struct mana_ib_alloc_pd_resp pd;
		struct mana_ib_create_cq_resp cq;
		struct mana_ib_create_rc_qp_resp rc;
		struct mana_ib_create_uc_qp_resp uc;
		struct mana_ib_create_qp_resp raw;
		struct mana_ib_create_qp_rss_resp rss;
		u8 bytes[576];
	} out;
	u16 core_len, in_len, result_len, out_len;
	/* Give an address that is not mapped in the place of @in or @out. */
	bool bad_in, bad_out;
};

/* Lengths of the RC request and response in Linux 7.3 */
#define RC_SHORT_IN	48
#define RC_SHORT_OUT	16

enum { RC_SQ, RC_RESPONSE_SQ, RC_READ_RQ, RC_RQ, RC_MMQ, RC_RINGS };

extern void (*before_each_command)(void);

/* Unless said otherwise, an int is 0 or an errno. */
int device_open(const char *name);	/* a descriptor */
int context_open(struct context *ctx, const char *name);
void context_close(struct context *ctx);
int submit(struct context *ctx, struct request *req);
/* The handle of what @req has created. */
u32 handle_of(const struct request *req);
/* Submits a request that must succeed, and returns that handle. */
u32 create(struct context *ctx, struct request req);
int attempt(struct context *ctx, struct request req);
int destroy(struct context *ctx, enum kind kind, u32 handle);
/* The type of the next asynchronous event, or -1 if none comes within @ms. */
int next_event(struct context *ctx, int ms);

struct request req_plain(u32 command, u16 core_len, u16 result_len);
struct request req_context(void);
struct request req_query_device(void);
struct request req_query_port(u8 port);
struct request req_pd(void);
struct request req_mr(u32 pd, void *buf, u64 length, u64 iova, u32 access);
struct request req_mw(u32 pd, u8 type);
struct request req_channel(void);
struct request req_cq(void *ring);
/* @rings are RC_RINGS spans of RING_SPAN bytes. */
#define RING_SPAN	(2 * PAGE)
struct request req_rc(u32 pd, u32 cq, void *rings);
struct request req_rc_extended(u32 pd, u32 cq, void *rings, u32 flags);
struct request req_uc(u32 pd, u32 cq, void *rings);
struct request req_raw(u32 pd, u32 cq, void *ring, u32 port);
struct request req_wq(u32 pd, u32 cq, void *ring);
struct request req_table(const u32 *wqs, u32 log_size);
struct request req_rss(u32 pd, u32 table, u32 port);
/* The move to @state from the one before it. The QP is connected to number @peer here. */
struct request req_modify(u32 qp, enum ibv_qp_type type, enum ibv_qp_state state, u32 peer);
struct request req_query_qp(u32 qp);
struct request req_destroy(enum kind kind, u32 handle);

#define FIRST_PSN	0xfffffd	/* soon wraps */
#define PATH_MTU	1024

struct keys {
	u32 handle, lkey, rkey;
};

struct keys keys_of(const struct request *req);
struct keys register_buffer(struct context *ctx, u32 pd, void *buf, size_t bytes);
int alloc_dm(struct context *ctx, u64 length, u32 log_align, u32 *handle);
int reg_dm(struct context *ctx, u32 pd, u32 dm, u64 offset, u64 length, u32 access,
	   struct keys *keys);
int reg_dmabuf(struct context *ctx, u32 pd, int fd, u64 offset, u64 length, u64 iova, u32 access,
	       struct keys *keys);
/* A descriptor for a new dma-buf, whose memory is then mapped at *@buf. */
int dmabuf_create(size_t bytes, void **buf);

#endif
