/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) */
/*
 * The driver data of mana_ib's verbs. Structures only ever grow, and a new
 * field that is zero means the old behaviour. Every queue buffer is the
 * program's own memory and starts on a page boundary.
 */
#ifndef MANA_ABI_USER_H
#define MANA_ABI_USER_H

#include <linux/types.h>
#include <rdma/ib_user_ioctl_verbs.h>

/* libmana binds to exactly this version. */
#define MANA_IB_UVERBS_ABI_VERSION 1

enum mana_ib_ucontext_support {
	MANA_IB_UCNTX_ALLOC_PDN_SUPPORT		= 1 << 0,
	MANA_IB_UCNTX_RC_EXT_SUPPORT		= 1 << 1,
	MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT	= 1 << 2,
	/* Linux 7.4's name for the same bit */
	MANA_IB_UCNTX_RC_SQ_POW2_SUPPORT	= MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT,
};

struct mana_ib_alloc_ucontext_resp {
	__aligned_u64 comp_mask;
};

enum mana_ib_create_pd_flags {
	MANA_IB_PD_SHORT_PDN	= 1 << 0,	/* a number that fits 16 bits */
};

struct mana_ib_alloc_pd {
	__u32 comp_mask;
	__u32 reserved;
};

struct mana_ib_alloc_pd_resp {
	__u32 pdn;
	__u32 reserved;
};

enum mana_ib_create_cq_flags {
	MANA_IB_CREATE_RNIC_CQ	= 1 << 0,	/* counts if the device has raw CQs too */
};

struct mana_ib_create_cq {
	__aligned_u64 buf_addr;
	__u16 comp_mask;
	__u16 reserved0;
	__u32 reserved1;
};

struct mana_ib_create_cq_resp {
	__u32 cqid;		/* all ones for a raw CQ; its QP tells the id */
	__u32 reserved;
};

enum mana_ib_create_rc_qp_flags {
	MANA_IB_RC_QP_FIXED_WQE	= 1 << 0,	/* each request fills one slot */
	MANA_IB_RC_QP_MMQ	= 1 << 1,	/* add a memory-management queue */
	MANA_IB_RC_MMQ_CREATE	= MANA_IB_RC_QP_MMQ,	/* Linux 7.4's name for it */
};

/* Queues: requester SQ, responder SQ, requester RQ, responder RQ */
struct mana_ib_create_rc_qp {
	__aligned_u64 queue_buf[4];
	__u32 queue_size[4];
	__aligned_u64 mmq_buf;
	__u32 mmq_size;
	__u32 comp_mask;
};

struct mana_ib_create_rc_qp_resp {
	__u32 queue_id[4];
	__u32 mmq_id;
	__u32 reserved;
};

/* Queues: SQ, RQ, memory management */
struct mana_ib_create_uc_qp {
	__aligned_u64 queue_buf[3];
	__u32 queue_size[3];
	__u32 comp_mask;
};

struct mana_ib_create_uc_qp_resp {
	__u32 queue_id[3];
	__u32 reserved;
};

/* A raw-packet QP, which only sends */
struct mana_ib_create_qp {
	__aligned_u64 sq_buf_addr;
	__u32 sq_buf_size;
	__u32 port;
};

struct mana_ib_create_qp_resp {
	__u32 sqid;
	__u32 cqid;
	__u32 tx_vp_offset;
	__u32 reserved;
};

struct mana_ib_create_wq {
	__aligned_u64 wq_buf_addr;
	__u32 wq_buf_size;
	__u32 reserved;
};

enum mana_ib_rx_hash_function_flags {
	MANA_IB_RX_HASH_FUNC_TOEPLITZ	= 1 << 0,
};

/* A raw-packet QP with an indirection table, which only receives */
struct mana_ib_create_qp_rss {
	__aligned_u64 rx_hash_fields_mask;	/* ignored */
	__u8 rx_hash_function;
	__u8 reserved[7];
	__u32 rx_hash_key_len;			/* 0 picks a random key */
	__u8 rx_hash_key[40];
	__u32 port;
};

struct rss_resp_entry {
	__u32 cqid;
	__u32 wqid;
};

struct mana_ib_create_qp_rss_resp {
	__aligned_u64 num_entries;
	struct rss_resp_entry entries[64];
};

#endif /* MANA_ABI_USER_H */
