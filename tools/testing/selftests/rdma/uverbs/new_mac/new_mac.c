// SPDX-License-Identifier: GPL-2.0
/*
 * Changes a netdev's address when loaded. The mana.ko of Linux 7.3 has no
 * operation for that, so "ip link set address" cannot.
 */
#include <linux/etherdevice.h>
#include <linux/hex.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <net/netdev_lock.h>

static char *name = "";
module_param(name, charp, 0);

static char *address = "";
module_param(address, charp, 0);

static int __init new_mac_init(void)
{
	struct net_device *ndev;
	u8 mac[ETH_ALEN];

	if (!mac_pton(address, mac))
		return -EINVAL;

	rtnl_lock();
	ndev = __dev_get_by_name(&init_net, name);
	if (ndev) {
		netdev_lock_ops(ndev);
		eth_hw_addr_set(ndev, mac);
		call_netdevice_notifiers(NETDEV_CHANGEADDR, ndev);
		netdev_unlock_ops(ndev);
	}
	rtnl_unlock();
	return ndev ? 0 : -ENODEV;
}
module_init(new_mac_init);

static void __exit new_mac_exit(void)
{
}
module_exit(new_mac_exit);

MODULE_DESCRIPTION("Changes the address of a netdev, for tests");
MODULE_LICENSE("GPL");
