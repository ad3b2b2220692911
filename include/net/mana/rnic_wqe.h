/* SPDX-License-Identifier: GPL-2.0 */
/* MANA RNIC work queue entries, and the host memory that they point at. */
#ifndef _MANA_RNIC_WQE_H
#define _MANA_RNIC_WQE_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/types.h>

/* A WQE is a header, out-of-band (OOB) data and SGEs, padded to whole units. */
#define MANA_WQE_UNIT		32
#define MANA_SEND_WQE_MAX	512
#define MANA_RECV_WQE_MAX	256
#define MANA_RING_MIN		4096
#define MANA_MAX_MSG_SIZE	(16U << 20)

/* PSNs, send sequence numbers (SSN) and MMQ sequence numbers (FSN) */
#define MANA_SEQ_MASK		GENMASK(23, 0)
/* READ sequence numbers */
#define MANA_RSN_MASK		GENMASK(15, 0)

struct mana_wqe_hdr {
	__le32 format;
	__le32 ctrl;
};

#define MANA_WQE_PAD_SGES	GENMASK(4, 0)	/* unused places at the end */
#define MANA_WQE_GEN1		BIT(5)		/* the extended format */

#define MANA_WQE_NUM_SGES	GENMASK(7, 0)	/* padding included; never 0 */
#define MANA_WQE_OOB_SIZE	GENMASK(10, 8)
#define MANA_WQE_OOB_IN_SGL	BIT(11)		/* SGE 0 is for the device */
#define MANA_WQE_CHECK_RSN	BIT(12)		/* obey the READ depth */
#define MANA_WQE_FENCE		BIT(13)
#define MANA_WQE_FENCE_EXT	BIT(14)
#define MANA_WQE_MTU		GENMASK(29, 16)	/* bytes */
#define MANA_WQE_CHECK_SN	BIT(30)
#define MANA_WQE_SGL_DIRECT	BIT(31)

enum mana_oob_size {
	MANA_OOB_RECV	= 2,	/* SGEs start at byte 16 */
	MANA_OOB_SHORT	= 6,	/* at 32 */
	MANA_OOB_LONG	= 7,	/* at 48 */
};

struct mana_sge {
	__le64 addr;
	__le32 key;
	__le32 length;
};

/* An empty list is written as one SGE with this address, no key, no length. */
#define MANA_SGE_EMPTY_ADDR	1

enum mana_wqe_opcode {
	MANA_OP_UD_SEND		= 0,
	MANA_OP_UD_SEND_IMM	= 1,
	MANA_OP_SEND		= 2,
	MANA_OP_SEND_IMM	= 3,
	MANA_OP_SEND_INV	= 4,
	MANA_OP_WRITE		= 5,
	MANA_OP_WRITE_IMM	= 6,
	MANA_OP_READ		= 7,
	MANA_OP_REG_MR		= 10,
	MANA_OP_LOCAL_INV	= 12,
};

#define MANA_OOB_OPCODE		GENMASK(4, 0)
#define MANA_OOB_FENCE		BIT(5)	/* extended format: wait for the MMQ */
#define MANA_OOB_SIGNALED	BIT(6)
#define MANA_OOB_SOLICITED	BIT(7)
#define MANA_OOB_SEQ		GENMASK(31, 8)	/* first PSN; FSN on the MMQ */

/* The first unit of every send WQE, and all that the short form has. */
struct mana_send_wqe {
	struct mana_wqe_hdr hdr;
	__le32 op;
	__le32 ssn;		/* UD: the destination QP */
	union {
		__le32 imm;	/* SEND_IMM */
		__le32 key;	/* SEND_INV, REG_MR, LOCAL_INV */
		struct {
			__le32 addr_hi;
			__le32 addr_lo;
			__le32 rkey;
			__le32 length;
		} rdma;
		struct {
			__le32 qkey;
			__le32 imm;
		} ud;
	};
};

/* The long form. It must not cross the end of its ring. */
struct mana_long_wqe {
	struct mana_send_wqe base;
	__le32 extra;		/* WRITE_IMM: the immediate; READ: the RSN */
	/* With MANA_OOB_FENCE, the next FSN. On the MMQ, the next PSN. */
	__le32 other_seq;
	__le64 reserved;
	struct mana_sge sge[];
};

#define MANA_MMQ_WQE_SIZE	64

/* A receive or, with the two numbers, the scatter list of a READ. */
struct mana_recv_wqe {
	struct mana_wqe_hdr hdr;
	__le32 psn;
	__le32 msn;
};

#define MANA_RC_MAX_SEND_SGE	29
#define MANA_MAX_RECV_SGE	15

/* Follows a send ring with variable-size WQEs, which user space maintains. */
struct mana_rollback_trailer {
	__le32 signature;
	__le32 size;
	__le32 left;		/* in units, modulo 2^27 */
	__le32 right;
};

#define MANA_ROLLBACK_SIGNATURE	0x4b424c52

/* SGE 0 of a UD send. Addresses are stored with their bytes reversed. */
struct mana_av {
	__u8 dest_ip[16];	/* IPv4: a mapped GID, only bytes 12-15 reversed */
	__u8 dest_mac[6];
	__le16 udp_sport;
	__u8 src_ip[16];	/* IPv4: zeros, then bytes 12-15 reversed */
	__le32 route;
	__le32 reserved;
};

#define MANA_AV_ALIGN		64
#define MANA_AV_HOP_LIMIT	GENMASK(7, 0)
#define MANA_AV_DSCP		GENMASK(25, 20)
#define MANA_AV_IPV6		BIT(31)

/* Access rights, for CREATE_MR and for fast registration */
#define MANA_ACCESS_LOCAL_READ		BIT(0)
#define MANA_ACCESS_LOCAL_WRITE		BIT(1)
#define MANA_ACCESS_REMOTE_READ		BIT(2)
#define MANA_ACCESS_REMOTE_WRITE	BIT(3)
#define MANA_ACCESS_REMOTE_ATOMIC	BIT(4)
#define MANA_ACCESS_MW_BIND		BIT(5)
#define MANA_ACCESS_INVALIDATE		BIT(6)
#define MANA_ACCESS_FAST		BIT(7)

/*
 * The SGE of a REG_MR points at the page addresses, each a __le64 with
 * MANA_FAST_MR_PAGE_VALID set, padded to MANA_FAST_MR_ALIGN and followed by this.
 */
struct mana_fast_mr_desc {
	__le32 reserved0;
	__le32 attr;
	__le64 reserved1;
	__le64 iova;
	__le64 length;
	__le64 reserved2[4];
};

#define MANA_FAST_MR_PAGE_VALID		BIT_ULL(0)
#define MANA_FAST_MR_ALIGN		64
#define MANA_FAST_MR_MAX_PAGES		504	/* with the descriptor, 4 KiB */

#define MANA_FAST_MR_PAGE_ORDER		GENMASK(12, 8)	/* log2(page size) - 12 */
#define MANA_FAST_MR_ACCESS		GENMASK(23, 16)
#define MANA_FAST_MR_ADDR_TYPE		GENMASK(25, 24)
#define MANA_FAST_MR_ADDR_VIRTUAL	2

static_assert(sizeof(struct mana_sge) == 16, "SGE");
static_assert(sizeof(struct mana_send_wqe) == 32, "short send WQE");
static_assert(sizeof(struct mana_long_wqe) == 48, "long send WQE");
static_assert(sizeof(struct mana_recv_wqe) == 16, "receive WQE");
static_assert(sizeof(struct mana_rollback_trailer) == 16, "trailer");
static_assert(sizeof(struct mana_av) == 48, "address vector");
static_assert(sizeof(struct mana_fast_mr_desc) == 64, "MR descriptor");

#endif /* _MANA_RNIC_WQE_H */
