/* SPDX-License-Identifier: GPL-2.0 */
/* MANA doorbells. Each is a single 64-bit store to a doorbell page. */
#ifndef _MANA_RNIC_DB_H
#define _MANA_RNIC_DB_H

#include <linux/bits.h>

#define MANA_DB_PAGE_SIZE	4096

/* Offsets in the page */
#define MANA_DB_SQ		0x000
#define MANA_DB_RQ		0x400
#define MANA_DB_PSN		0x408	/* names the READ ring of an RC QP */
#define MANA_DB_CQ		0x800

#define MANA_DB_ID		GENMASK_ULL(23, 0)
/* RQ: receives added since the last doorbell. PSN: always 1. */
#define MANA_DB_COUNT		GENMASK_ULL(31, 24)
#define MANA_DB_COUNT_MAX	255
/* SQ, RQ: bytes posted since the last reset, modulo 2^32. PSN: the PSN. */
#define MANA_DB_VALUE		GENMASK_ULL(63, 32)
/* Consumer count, modulo MANA_CQE_OWNERS times the number of entries */
#define MANA_DB_CQ_INDEX	GENMASK_ULL(62, 32)
#define MANA_DB_CQ_ARM		BIT_ULL(63)

/*
 * Send and receive rings are numbered separately. In each space a QP owns an
 * aligned group of four ids, and the low bits say which of its rings is meant.
 */
#define MANA_QID_SUBTYPE	GENMASK(1, 0)
#define MANA_QID_SQ_REQUESTER	0
#define MANA_QID_SQ_RESPONDER	1
#define MANA_QID_SQ_MM		2
#define MANA_QID_RQ_RESPONDER	0
#define MANA_QID_RQ_REQUESTER	1

#endif /* _MANA_RNIC_DB_H */
