// SPDX-License-Identifier: GPL-2.0
/* What raw-packet send and RSS QPs share: numbers, queues and the port. */

#include "verbs/verbs.h"

/*
 * Allocate a number for a raw-packet QP, WQ or table; the firmware gives them
 * none. Restrack indexes QPs by number, so avoid 0, 1 and the range that the RNIC
 * uses.
 */
int mana_ib_raw_number(struct mana_ib_dev *dev)
{
	u32 first = dev->ad.rnic ? MANA_SEQ_MASK / 2 + 1 : 2;

	return ida_alloc_range(&dev->raw_numbers, first, MANA_SEQ_MASK, GFP_KERNEL);
}

/**
 * mana_ib_raw_attach() - create a work queue together with its CQ
 * @dev: the device
 * @port: held by the caller's PD
 * @send: the direction
 * @wq: the work queue's ring
 * @cq: gets its id here
 * @handle: the result
 *
 * The firmware takes over the regions of both rings, so neither can be attached
 * a second time.
 *
 * Return: 0 or an errno.
 */
int mana_ib_raw_attach(struct mana_ib_dev *dev, u32 port, bool send,
		       struct mana_ring_mem *wq, struct mana_ib_cq *cq, u64 *handle)
{
	int err;

	/* A WQ has exactly one CQ, so claiming the CQ claims the WQ too. */
	if (xchg(&cq->claimed, 1))
		return -EINVAL;

	err = mana_ib_vport_add_queue(&dev->ad, port, send, wq, &cq->first.ring, cq->vector,
				      handle);
	if (err) {
		WRITE_ONCE(cq->claimed, 0);
		return err;
	}

	err = mana_ib_cq_table_add(&dev->ad, cq->first.ring.id, &cq->first.sink);
	if (err)
		mana_ib_vport_del_queue(&dev->ad, send, wq, &cq->first.ring, *handle);
	return err;
}

void mana_ib_raw_detach(struct mana_ib_dev *dev, bool send, struct mana_ring_mem *wq,
			struct mana_ib_cq *cq, u64 handle)
{
	mana_ib_cq_table_del(&dev->ad, cq->first.ring.id);
	mana_ib_vport_del_queue(&dev->ad, send, wq, &cq->first.ring, handle);
}

int mana_ib_raw_get_port(struct mana_ib_pd *pd, u32 port, u32 db_page)
{
	int err;

	guard(mutex)(&pd->raw_lock);

	if (!pd->raw_users) {
		err = mana_ib_vport_claim(&to_mdev(pd->ibpd.device)->ad, port, pd->pdn, db_page,
					  &pd->raw_tx_offset);
		if (err)
			return err;
		pd->raw_port = port;
	} else if (pd->raw_port != port) {
		return -EINVAL;
	}

	pd->raw_users++;
	return 0;
}

void mana_ib_raw_put_port(struct mana_ib_pd *pd)
{
	guard(mutex)(&pd->raw_lock);

	if (!--pd->raw_users)
		mana_ib_vport_release(&to_mdev(pd->ibpd.device)->ad, pd->raw_port);
}
