// SPDX-License-Identifier: GPL-2.0
/*
 * Avoiding QP numbers that a peer may still remember.
 *
 * A connection manager knows a connection by the peer's GUID and QP number. If it never hears
 * that one has ended, it rejects each new one with the same number as stale, for up to 100
 * seconds. The firmware chooses the numbers, and may hand out the same one to every attempt. So
 * remember those whose end the peer may have missed, and occupy them with small QPs for as long
 * as it takes to create the real one.
 */

#include <linux/etherdevice.h>

#include "verbs/verbs.h"

#define MANA_STALE_TIME		(100 * HZ)

/* Of all devices: a peer's memory outlasts a reset or an eject. */
static struct mana_stale_qpn {
	u8 mac[ETH_ALEN];
	u32 qpn;
	u64 until;
} mana_stale_qpns[MANA_STALE_QPNS];
static DEFINE_SPINLOCK(mana_stale_lock);

struct mana_placeholder {
	struct mana_object hw;
	struct mana_ring_mem rings[MANA_RC_RINGS];
	struct list_head node;
};

static struct mana_stale_qpn *mana_stale_find(struct mana_ib_dev *dev, u32 qpn)
{
	struct mana_stale_qpn *entry;

	for (entry = mana_stale_qpns; entry < mana_stale_qpns + MANA_STALE_QPNS; entry++)
		if (entry->qpn == qpn && ether_addr_equal(entry->mac, dev->ports->mac))
			return entry;
	return NULL;
}

/* An entry that has expired, or else the highest number: firmware is likelier to reuse low ones. */
static struct mana_stale_qpn *mana_stale_evict(void)
{
	struct mana_stale_qpn *entry, *highest = mana_stale_qpns;

	for (entry = mana_stale_qpns; entry < mana_stale_qpns + MANA_STALE_QPNS; entry++) {
		if (time_is_before_eq_jiffies64(entry->until))
			return entry;
		if (entry->qpn > highest->qpn)
			highest = entry;
	}
	return highest;
}

/* The peer of this kernel QP may not hear that their connection has ended. Does not sleep. */
void mana_ib_qpn_set_stale(struct mana_ib_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_stale_qpn *entry;

	if (qp->ibqp.qp_type != IB_QPT_RC)
		return;

	guard(spinlock_irqsave)(&mana_stale_lock);
	entry = mana_stale_find(dev, qp->id) ?: mana_stale_evict();
	ether_addr_copy(entry->mac, dev->ports->mac);
	entry->qpn = qp->id;
	entry->until = get_jiffies_64() + MANA_STALE_TIME;
}

bool mana_ib_qpn_is_stale(struct mana_ib_dev *dev, u32 qpn)
{
	const struct mana_stale_qpn *entry;

	guard(spinlock_irqsave)(&mana_stale_lock);
	entry = mana_stale_find(dev, qpn);
	return entry && time_is_after_jiffies64(entry->until);
}

static void mana_placeholder_free(struct mana_adapter *ad, struct mana_placeholder *holder,
				  bool safe)
{
	unsigned int i;

	for (i = 0; i < MANA_RC_RINGS; i++)
		mana_ib_ring_release(ad, &holder->rings[i], safe);
	kfree(holder);
}

static void mana_placeholder_destroy(struct mana_adapter *ad, struct mana_placeholder *holder)
{
	int err = mana_ib_object_destroy(ad, &holder->hw);

	mana_placeholder_free(ad, holder, mana_ib_dma_stopped(ad, err));
}

static struct mana_placeholder *mana_placeholder_create(struct mana_adapter *ad,
							struct mana_qp_spec spec)
{
	struct mana_placeholder *holder = kzalloc_obj(*holder);
	int i, err = 0;

	if (!holder)
		return NULL;

	spec.rings = holder->rings;
	spec.cap = (struct ib_qp_cap) {
		.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1,
	};
	for (i = 0; i < MANA_RC_RINGS && !err; i++)
		err = mana_ib_ring_alloc(ad, &holder->rings[i], MANA_RING_MIN);
	if (!err && !mana_ib_cmd_create_qp(ad, &spec, &holder->hw))
		return holder;

	mana_placeholder_free(ad, holder, true);
	return NULL;
}

/**
 * mana_ib_qpn_hold_stale() - occupy stale numbers, until the firmware offers another
 * @dev: the device
 * @spec: of the QP that is to get that number
 * @holders: gains the placeholders, for mana_ib_qpn_release()
 *
 * Return: false if the firmware offered no other number, as when it has no room for more QPs.
 */
bool mana_ib_qpn_hold_stale(struct mana_ib_dev *dev, const struct mana_qp_spec *spec,
			    struct list_head *holders)
{
	struct mana_placeholder *holder;
	bool fresh = false;
	unsigned int i;

	for (i = 0; i <= MANA_STALE_QPNS && !fresh; i++) {
		holder = mana_placeholder_create(&dev->ad, *spec);
		if (!holder)
			break;
		list_add(&holder->node, holders);
		fresh = !mana_ib_qpn_is_stale(dev, holder->rings[MANA_RC_RQ].id);
	}

	/* The newest has the number that we want, or else the room that the real QP needs. */
	holder = list_first_entry_or_null(holders, struct mana_placeholder, node);
	if (holder) {
		list_del(&holder->node);
		mana_placeholder_destroy(&dev->ad, holder);
	}
	return fresh;
}

void mana_ib_qpn_release(struct mana_ib_dev *dev, struct list_head *holders)
{
	struct mana_placeholder *holder, *next;

	list_for_each_entry_safe(holder, next, holders, node)
		mana_placeholder_destroy(&dev->ad, holder);
}
