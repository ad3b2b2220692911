/* SPDX-License-Identifier: GPL-2.0 */
/* MANA RNIC completion queue entries and their error codes. */
#ifndef _MANA_RNIC_CQE_H
#define _MANA_RNIC_CQE_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/types.h>

enum mana_rnic_cqe_type {
	MANA_CQE_NOP		= 0,
	MANA_CQE_UD		= 1,	/* UD or UC send done; datagram received */
	MANA_CQE_UD_IMM		= 2,
	MANA_CQE_SEND		= 3,	/* 3 to 6: a message was received */
	MANA_CQE_SEND_IMM	= 4,
	MANA_CQE_SEND_INV	= 5,
	MANA_CQE_WRITE_IMM	= 6,
	MANA_CQE_ARMED		= 7,	/* the armed PSN was acknowledged */
	MANA_CQE_MM		= 8,	/* the MMQ has run up to an FSN */
	MANA_CQE_ERROR		= 34,	/* the whole QP has stopped its DMA */
};

struct mana_cqe {
	__le32 head;
	union {
		struct {
			__le32 length;
			__le32 source;		/* UD: the sender's QP; RC: a PSN */
			__le32 imm;		/* or the invalidated key */
			__le32 wqe_offset;	/* bytes, modulo 2^32 */
		} recv;
		struct {
			__le32 offset;
		} ud_send;
		struct {			/* ARMED, MM and ERROR */
			__le32 aeth;
			__le32 seq;		/* a PSN; an FSN from the MMQ */
			__le32 responder_msn;
			__le32 responder_psn;
		} ack;
	};
	__le32 reserved[10];
	__le32 tail;		/* written last */
};

static_assert(sizeof(struct mana_cqe) == 64, "CQE");

#define MANA_CQE_TYPE		GENMASK(7, 0)
#define MANA_CQE_ERROR_CODE	GENMASK(17, 8)
#define MANA_CQE_UD_SEND_CODE	GENMASK(16, 8)

#define MANA_CQE_UD_WQE_OFFSET	GENMASK(31, 5)	/* in units */

#define MANA_CQE_SYNDROME	GENMASK(31, 24)
#define MANA_CQE_NOT_ACK	GENMASK(31, 29)	/* clear for a plain ACK */

#define MANA_CQE_QID		GENMASK(23, 0)
#define MANA_CQE_IS_SQ		BIT(24)
/* The pass over the ring, counted from 1, modulo MANA_CQE_OWNERS */
#define MANA_CQE_OWNER		GENMASK(31, 29)
#define MANA_CQE_OWNERS		8

/* Codes below 0x200 come from the receive engine, the rest from the sender. */
enum mana_vendor_error {
	MANA_ERR_RX_INVALID_REQUEST	= 0x003,
	MANA_ERR_RX_PACKET_LENGTH	= 0x005,
	MANA_ERR_RX_RKEY		= 0x043,
	MANA_ERR_RX_RKEY_RIGHTS		= 0x083,
	MANA_ERR_RX_RKEY_RANGE		= 0x0c3,
	MANA_ERR_RX_TOO_LONG		= 0x102,
	MANA_ERR_RX_MISUSE		= 0x108,
	MANA_ERR_RX_BAD_WQE		= 0x109,
	MANA_ERR_RX_CLIENT_ID		= 0x10a,
	MANA_ERR_RX_FUNCTION_ID		= 0x10b,
	MANA_ERR_RX_PCIE		= 0x10c,
	MANA_ERR_RX_READ_LENGTH		= 0x10f,
	MANA_ERR_RX_NO_WQE		= 0x111,
	MANA_ERR_RX_SGE_KEY		= 0x143,
	MANA_ERR_RX_RING_KEY		= 0x145,
	MANA_ERR_NAK_INVALID_REQUEST	= 0x161,
	MANA_ERR_NAK_ACCESS		= 0x162,
	MANA_ERR_NAK_OPERATION		= 0x163,
	MANA_ERR_RNR_RETRIES		= 0x164,
	MANA_ERR_RX_SGE_RIGHTS		= 0x183,
	MANA_ERR_RX_RING_RIGHTS		= 0x185,
	MANA_ERR_RX_SGE_RANGE		= 0x1c3,
	MANA_ERR_RX_RING_RANGE		= 0x1c5,
	MANA_ERR_RETRIES		= 0x1c6,
	MANA_ERR_NOT_EMPTY		= 0x1c7,	/* stopped with WQEs left */
	MANA_ERR_TX_CORRUPT_WQE		= 0x201,
	MANA_ERR_TX_RING_RIGHTS		= 0x202,
	MANA_ERR_TX_RING_RANGE		= 0x203,
	MANA_ERR_TX_RING_KEY		= 0x204,
	MANA_ERR_TX_WQE_PCIE		= 0x205,
	MANA_ERR_TX_SGE_RIGHTS		= 0x206,
	MANA_ERR_TX_SGE_RANGE		= 0x207,
	MANA_ERR_TX_SGE_KEY		= 0x208,
	MANA_ERR_TX_DATA_PCIE		= 0x209,
	MANA_ERR_TX_QUEUE_STATE		= 0x20a,
	MANA_ERR_TX_MISUSE		= 0x20b,
	MANA_ERR_TX_WQE_SIZE		= 0x210,
	MANA_ERR_TX_WQE_FIELD		= 0x211,
	MANA_ERR_TX_QP_STATE		= 0x212,
	MANA_ERR_TX_NPT			= 0x213,
	MANA_ERR_TX_SOURCE_GID		= 0x214,
	MANA_ERR_TX_OPCODE		= 0x215,
	MANA_ERR_TX_LENGTH		= 0x216,
	MANA_ERR_TX_MTU			= 0x217,
	MANA_ERR_TX_FUNCTION_ID		= 0x218,
	MANA_ERR_MM_MISS		= 0x220,
	MANA_ERR_MM_INDEX		= 0x221,
	MANA_ERR_MM_TAG			= 0x222,
	MANA_ERR_MM_PD			= 0x223,
	MANA_ERR_MM_RIGHTS		= 0x224,
	MANA_ERR_MM_TOO_MANY_PAGES	= 0x225,
	MANA_ERR_MM_LENGTH		= 0x226,
	MANA_ERR_MM_ILLEGAL		= 0x227,
	MANA_ERR_SW_CLOSED		= 0xffe,	/* these two never come from the device */
	MANA_ERR_SW_FLUSH		= 0xfff,
};

#endif /* _MANA_RNIC_CQE_H */
