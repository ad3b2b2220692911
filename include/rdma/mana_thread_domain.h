/* SPDX-License-Identifier: GPL-2.0 */
/* Posting without a lock, for kernel consumers of mana_ib. */
#ifndef _RDMA_MANA_THREAD_DOMAIN_H
#define _RDMA_MANA_THREAD_DOMAIN_H

#include <rdma/ib_verbs.h>

/* RDMA_DRIVER_MANA, for which an old RDMA core has no name */
#define MANA_IB_DRIVER_ID		20

/* Other drivers give this bit other meanings: use the function below. */
#define MANA_IB_QP_CREATE_SERIALIZED	IB_QP_CREATE_RESERVED_START

/**
 * mana_ib_serialize_posts() - promise to serialise the posts to a new QP
 * @device: where the QP will be created; nothing changes unless it is a MANA
 * @init: for an RC or UD QP, about to be given to ib_create_qp()
 *
 * This is the kernel's form of a thread domain in libibverbs. The caller
 * promises that no two calls of ib_post_send() on the QP overlap, nor two of
 * ib_post_recv(), and that each is ordered after the one before, as under a
 * lock of its own or in a single thread. ib_drain_qp() posts too, and so may a
 * completion handler. The driver then takes no lock to post.
 *
 * Polling, ib_modify_qp() and errors may still run at any time, and each work
 * request still completes exactly once. In return, a move to ERR or RESET waits
 * for RCU grace periods. With CONFIG_DEBUG_SPINLOCK, posts that overlap warn.
 */
static inline void mana_ib_serialize_posts(const struct ib_device *device,
					   struct ib_qp_init_attr *init)
{
	if (device->ops.driver_id == MANA_IB_DRIVER_ID)
		init->create_flags |= MANA_IB_QP_CREATE_SERIALIZED;
}

#endif /* _RDMA_MANA_THREAD_DOMAIN_H */
