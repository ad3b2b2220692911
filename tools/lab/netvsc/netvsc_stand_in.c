// SPDX-License-Identifier: GPL-2.0
/*
 * A stand-in for hv_netvsc, which needs Hyper-V. It makes one netdev, the master,
 * which carries the addresses and outlives the VF. A PCI netdev with the same MAC
 * address becomes its slave on registering, and is opened a little later, as on
 * Azure. The master has no path of its own, so it drops frames while the VF is away.
 */
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/rtnetlink.h>

#define OPEN_DELAY	(HZ / 10)

static unsigned long long mac;
module_param(mac, ullong, 0444);
MODULE_PARM_DESC(mac, "The address of the master and its VF, as a number");

static struct net_device *master;
static struct net_device __rcu *slave;	/* written under RTNL */

static rx_handler_result_t pass_up(struct sk_buff **skb)
{
	*skb = skb_share_check(*skb, GFP_ATOMIC);
	if (!*skb)
		return RX_HANDLER_CONSUMED;

	(*skb)->dev = master;
	return RX_HANDLER_ANOTHER;
}

static netdev_tx_t pass_down(struct sk_buff *skb, struct net_device *dev)
{
	struct net_device *vf = rcu_dereference_bh(slave);

	if (vf && netif_running(vf)) {
		skb->dev = vf;
		dev_queue_xmit(skb);
	} else {
		dev_kfree_skb_any(skb);
	}
	return NETDEV_TX_OK;
}

static int master_open(struct net_device *dev)
{
	struct net_device *vf = rtnl_dereference(slave);

	return vf ? dev_open(vf, NULL) : 0;
}

static int master_stop(struct net_device *dev)
{
	struct net_device *vf = rtnl_dereference(slave);

	if (vf)
		dev_close(vf);
	return 0;
}

static int master_change_mtu(struct net_device *dev, int mtu)
{
	struct net_device *vf = rtnl_dereference(slave);
	int err = vf ? dev_set_mtu(vf, mtu) : 0;

	if (!err)
		WRITE_ONCE(dev->mtu, mtu);
	return err;
}

static const struct net_device_ops master_ops = {
	.ndo_open = master_open,
	.ndo_stop = master_stop,
	.ndo_start_xmit = pass_down,
	.ndo_change_mtu = master_change_mtu,
};

/* This looks for the VF under RTNL, so it need not be cancelled when the VF goes. */
static void open_slave(struct work_struct *work)
{
	struct net_device *vf;

	rtnl_lock();
	vf = rtnl_dereference(slave);
	if (vf) {
		dev_set_mtu(vf, master->mtu);
		dev_change_flags(vf, master->flags | IFF_SLAVE, NULL);
	}
	rtnl_unlock();
}

static DECLARE_DELAYED_WORK(open_work, open_slave);

static int enslave(struct net_device *vf)
{
	int err = netdev_rx_handler_register(vf, pass_up, NULL);

	if (err)
		return err;

	vf->flags |= IFF_SLAVE;
#ifndef NO_ADDRCONF_FLAG
	vf->priv_flags |= IFF_NO_ADDRCONF;
#endif
	err = netdev_master_upper_dev_link(vf, master, NULL, NULL, NULL);
	if (err) {
		netdev_rx_handler_unregister(vf);
		return err;
	}

	rcu_assign_pointer(slave, vf);
	schedule_delayed_work(&open_work, OPEN_DELAY);
	return 0;
}

static int netdev_event(struct notifier_block *notifier, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	if (event == NETDEV_REGISTER && !rtnl_dereference(slave) && dev->dev.parent &&
	    dev_is_pci(dev->dev.parent) && ether_addr_equal(dev->dev_addr, master->dev_addr))
		return notifier_from_errno(enslave(dev));

	if (event == NETDEV_UNREGISTER && dev == rtnl_dereference(slave)) {
		RCU_INIT_POINTER(slave, NULL);
		/* This waits for RCU readers, and so for pass_down() too. */
		netdev_rx_handler_unregister(dev);
		netdev_upper_dev_unlink(dev, master);
	}
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

static int __init stand_in_init(void)
{
	u8 address[ETH_ALEN];
	int err;

	u64_to_ether_addr(mac, address);
	master = alloc_etherdev(0);
	if (!master)
		return -ENOMEM;

	eth_hw_addr_set(master, address);
	master->netdev_ops = &master_ops;
	master->max_mtu = 9000;
	master->priv_flags |= IFF_NO_QUEUE;
	err = register_netdev(master);
	if (err)
		goto free;

	err = register_netdevice_notifier(&netdev_notifier);
	if (!err)
		return 0;

	unregister_netdev(master);
free:
	free_netdev(master);
	return err;
}
module_init(stand_in_init);

MODULE_DESCRIPTION("Stand-in for hv_netvsc");
MODULE_LICENSE("GPL");
