// SPDX-License-Identifier: GPL-2.0
/*
 * Destroying firmware objects after their verb has returned, for a consumer that cannot wait for
 * the firmware. One work item takes them in the order of the verbs, which is the order that the
 * firmware needs: a QP before its CQs, and those before the PD.
 */

#include "verbs/verbs.h"

struct mana_pending_destroy {
	struct llist_node node;
	struct mana_object hw;
	unsigned int nr_rings;
	struct mana_ring_mem rings[];
};

static void mana_destroy_pending(struct mana_adapter *ad, struct mana_pending_destroy *pending)
{
	unsigned int i;
	int err;

	/* See mana_ib_free_kernel_hw(). */
	if (pending->hw.destroy_code == MANA_CMD_DESTROY_QP)
		mana_ib_qp_set_state(ad, &pending->hw, IB_QPS_RESET);

	err = mana_ib_object_destroy(ad, &pending->hw);
	for (i = 0; i < pending->nr_rings; i++)
		mana_ib_ring_release(ad, &pending->rings[i], mana_ib_dma_stopped(ad, err));
	kfree(pending);
}

void mana_ib_destroy_work(struct work_struct *work)
{
	struct mana_ib_dev *dev = container_of(work, struct mana_ib_dev, destroy_work);
	struct llist_node *first = llist_reverse_order(llist_del_all(&dev->pending_destroys));
	struct mana_pending_destroy *pending, *next;

	llist_for_each_entry_safe(pending, next, first, node)
		mana_destroy_pending(&dev->ad, pending);
}

/**
 * mana_ib_destroy_async() - take an object over from its destroy verb, if its owner needs that
 * @dev: the device
 * @owner: of the object
 * @hw: a CQ, a PD, a DMA MR, or an RC QP in ERR: none of these reaches the consumer's buffers
 * @rings: to release afterwards
 * @nr_rings: how many
 *
 * Return: true if the caller can forget @hw and @rings. False if it has to destroy them itself, in
 * which case this has waited for the objects that were taken over earlier.
 */
bool mana_ib_destroy_async(struct mana_ib_dev *dev, const struct rdma_restrack_entry *owner,
			   struct mana_object *hw, struct mana_ring_mem *rings,
			   unsigned int nr_rings)
{
	struct mana_pending_destroy *pending = NULL;
	unsigned int i;

	if (mana_ib_quirk_destroys_async(owner))
		pending = kmalloc(struct_size(pending, rings, nr_rings), GFP_NOIO | __GFP_NOWARN);
	if (!pending) {
		/* What depends on this object goes first. A QP's CQ may have another owner. */
		mana_ib_flush_destroys(dev);
		return false;
	}

	pending->nr_rings = nr_rings;
	for (i = 0; i < nr_rings; i++)
		pending->rings[i] = rings[i];
	mana_ib_object_move(&dev->ad, &pending->hw, hw);

	llist_add(&pending->node, &dev->pending_destroys);
	queue_work(dev->workqueue, &dev->destroy_work);
	return true;
}

/*
 * Wait until every object that has been taken over is destroyed. Creating a kernel PD or CQ does
 * so, as each connection begins with one. The firmware may have no room for it otherwise, and a
 * stream of connections could outrun the work.
 */
void mana_ib_flush_destroys(struct mana_ib_dev *dev)
{
	flush_work(&dev->destroy_work);
}
