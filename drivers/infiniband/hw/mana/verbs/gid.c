// SPDX-License-Identifier: GPL-2.0
/* RoCE addresses: which of our own become GIDs. */

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <rdma/ib_cache.h>

#include "verbs/verbs.h"

/*
 * The core also offers the addresses of netdevs that are stacked on the port's. The
 * adapter sends plain frames from the port's MAC address, and the firmware's
 * commands have no field for anything else. Returns what this one would need, or NULL.
 */
static const char *mana_gid_needs(const struct ib_gid_attr *attr)
{
	struct mana_ib_port *port = mana_ib_port(to_mdev(attr->device), attr->port_num);
	struct net_device *ndev;
	u16 vlan;

	guard(rcu)();

	ndev = rcu_dereference(attr->ndev);
	if (!ndev || ndev == READ_ONCE(port->ndev))
		return NULL;
	if (!rdma_read_gid_l2_fields(attr, &vlan, NULL) && vlan < VLAN_N_VID)
		return "a VLAN tag";
	if (netif_is_macsec(ndev))
		return "MACsec";
	return ether_addr_equal(ndev->dev_addr, port->mac) ? NULL : "another MAC address";
}

int mana_ib_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct mana_ib_dev *dev = to_mdev(attr->device);
	struct mana_ib_port *port = mana_ib_port(dev, attr->port_num);
	const char *needs = mana_gid_needs(attr);
	int err;

	if (mana_removing(&dev->ad))
		return MANA_ERR_REMOVING;
	if (needs)
		return mana_refuse(attr->device, -EOPNOTSUPP,
				   "address %pI6c: RoCE cannot use %s; use an address of the port's own interface",
				   attr->gid.raw, needs);
	if (port->gids == MANA_MAX_GIDS)
		return mana_refuse(attr->device, -ENOSPC,
				   "address %pI6c: the port has %u GIDs already; delete an address first",
				   attr->gid.raw, MANA_MAX_GIDS);

	err = mana_ib_cmd_config_ip(&dev->ad, &attr->gid, true);
	port->gids += !err;
	return err;
}

/*
 * Every way in which an address goes ends here, in the core's workqueue and without RTNL. The
 * firmware keeps the address until its connections are closed, so that their peers are told.
 */
int mana_ib_del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct mana_ib_dev *dev = to_mdev(attr->device);

	mana_ib_port(dev, attr->port_num)->gids--;
	if (mana_removing(&dev->ad))
		mana_ib_quirk_retire_gid(attr);
	else
		mana_ib_close_gid(dev, attr);
	return mana_ib_cmd_config_ip(&dev->ad, &attr->gid, false);
}

/*
 * rdma_cm gives a connection to the first device that has its address as a GID, even one that
 * is being removed, so retire them all. Once the hardware is released, delete them too: each
 * holds its netdev, and the core stops following netdevs when it begins to unregister a device.
 */
void mana_ib_withdraw_gids(struct mana_ib_dev *dev)
{
	u32 port, index;

	/* Without this reference, unregistration could end and free the GID table. */
	if (!ib_device_try_get(&dev->ibdev))
		return;

	for (port = 1; port <= dev->ad.roce_ports; port++) {
		for (index = 0; index < MANA_GID_TABLE_SIZE; index++) {
			const struct ib_gid_attr *gid = rdma_get_gid_attr(&dev->ibdev, port, index);

			if (IS_ERR(gid))
				continue;
			mana_ib_quirk_retire_gid(gid);
			/* The core only compares that pointer. */
			if (mana_state(&dev->ad) != MANA_STATE_DRAINING)
				roce_del_all_netdev_gids(&dev->ibdev, port,
							 rcu_access_pointer(gid->ndev));
			rdma_put_gid_attr(gid);
		}
	}
	ib_device_put(&dev->ibdev);
}
