/* SPDX-License-Identifier: GPL-2.0 */
/* Sizes and encodings that hold for the queues of the kernel and of user space alike. */
#ifndef _MANA_IB_FORMATS_H
#define _MANA_IB_FORMATS_H

#include <linux/log2.h>
#include <net/mana/rnic_cmd.h>
#include <net/mana/rnic_cqe.h>
#include <net/mana/rnic_wqe.h>
#include <rdma/ib_verbs.h>

#define MANA_CQE_SIZE		sizeof(struct mana_cqe)
#define MANA_AV_SIZE		sizeof(struct mana_av)
#define MANA_SQ_TRAILER_SIZE	sizeof(struct mana_rollback_trailer)

static inline bool mana_ring_size_ok(u32 size)
{
	return size >= MANA_RING_MIN && is_power_of_2(size);
}

/*
 * A fixed-size request takes this many bytes. Equal slots let the adapter find an
 * earlier request again when it retransmits.
 */
static inline u32 mana_rc_slot_size(u32 max_send_sge)
{
	return roundup_pow_of_two(sizeof(struct mana_long_wqe) +
				  max(max_send_sge, 1) * sizeof(struct mana_sge));
}

static inline u32 mana_access_bits(int ib_access)
{
	return MANA_ACCESS_LOCAL_READ |
	       (ib_access & IB_ACCESS_LOCAL_WRITE ? MANA_ACCESS_LOCAL_WRITE : 0) |
	       (ib_access & IB_ACCESS_REMOTE_READ ? MANA_ACCESS_REMOTE_READ : 0) |
	       (ib_access & IB_ACCESS_REMOTE_WRITE ? MANA_ACCESS_REMOTE_WRITE : 0) |
	       (ib_access & IB_ACCESS_REMOTE_ATOMIC ? MANA_ACCESS_REMOTE_ATOMIC : 0) |
	       (ib_access & IB_ACCESS_MW_BIND ? MANA_ACCESS_MW_BIND : 0);
}

#endif /* _MANA_IB_FORMATS_H */
