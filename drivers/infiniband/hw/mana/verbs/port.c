// SPDX-License-Identifier: GPL-2.0
/* Ports: their attributes, and following their netdevs. */

#include <linux/etherdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "verbs/verbs.h"

/* Connection management needs a GSI QP, and older firmware has only one. */
static bool mana_ib_port_has_cm(const struct mana_ib_dev *dev, u32 port)
{
	return port == 1 || dev->ad.caps.features & MANA_FEATURE_MULTI_GSI;
}

static bool mana_ib_link_is_up(const struct net_device *ndev)
{
	return netif_running(ndev) && netif_carrier_ok(ndev);
}

static void mana_ib_query_link(struct mana_ib_dev *dev, u32 port, struct ib_port_attr *attr)
{
	struct net_device *ndev = mana_ib_adapter_netdev(&dev->ad, port);

	/* The netdev still runs during NETDEV_GOING_DOWN, when the event has been raised. */
	if (READ_ONCE(mana_ib_port(dev, port)->up) && mana_ib_link_is_up(ndev)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	}
	attr->active_mtu = max(iboe_get_mtu(READ_ONCE(ndev->mtu)), IB_MTU_256);
}

int mana_ib_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct mana_ib_dev *dev = to_mdev(ibdev);

	*attr = (struct ib_port_attr) {
		.state = IB_PORT_DOWN,
		.phys_state = IB_PORT_PHYS_STATE_DISABLED,
		.max_mtu = IB_MTU_4096,
		.active_mtu = IB_MTU_256,
		.pkey_tbl_len = 1,
		/* Nominal. Asking the netdev logs a warning, or sends a command under RTNL. */
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_EDR,
	};

	/* During removal the netdev may be gone. */
	if (mana_ib_adapter_get(&dev->ad)) {
		mana_ib_query_link(dev, port, attr);
		mana_ib_adapter_put(&dev->ad);
	}
	if (!mana_ib_port_has_roce(dev, port))
		return 0;

	attr->gid_tbl_len = MANA_GID_TABLE_SIZE;
	attr->max_msg_sz = MANA_MAX_MSG_SIZE;
	attr->ip_gids = true;
	if (mana_ib_port_has_cm(dev, port))
		attr->port_cap_flags = IB_PORT_CM_SUP;
	return 0;
}

int mana_ib_get_port_immutable(struct ib_device *ibdev, u32 port,
			       struct ib_port_immutable *immutable)
{
	struct mana_ib_dev *dev = to_mdev(ibdev);

	immutable->pkey_tbl_len = 1;
	immutable->core_cap_flags = dev->ad.raw ? RDMA_CORE_PORT_RAW_PACKET : 0;
	if (!mana_ib_port_has_roce(dev, port))
		return 0;

	immutable->gid_tbl_len = MANA_GID_TABLE_SIZE;
	if (mana_ib_port_has_cm(dev, port)) {
		immutable->core_cap_flags |= RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
		immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	} else {
		immutable->core_cap_flags |= RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP |
					     RDMA_CORE_CAP_ETH_AH;
	}
	return 0;
}

enum rdma_link_layer mana_ib_get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

int mana_ib_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	if (index)
		return -EINVAL;

	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

/*
 * The raw-packet device does not call ib_device_set_netdev(). If both devices had
 * the netdev, ib_device_get_by_netdev() could return the one without RoCE.
 */
struct net_device *mana_ib_get_raw_netdev(struct ib_device *ibdev, u32 port)
{
	struct mana_adapter *ad = &to_mdev(ibdev)->ad;
	struct net_device *ndev;

	if (!mana_ib_adapter_get(ad))
		return NULL;

	ndev = mana_ib_adapter_netdev(ad, port);
	dev_hold(ndev);
	mana_ib_adapter_put(ad);
	return ndev;
}

/*
 * Without this operation the core raises port events for the master netdev's
 * link. Ours must follow the port's own netdev, which mana_ib_sync_port() does.
 */
void mana_ib_ignore_master_link(struct ib_device *ibdev, struct net_device *ndev,
				unsigned long event)
{
}

static void mana_ib_report_link(struct mana_ib_dev *dev, u32 port)
{
	struct ib_event event = {
		.element.port_num = port,
		.event = mana_ib_port(dev, port)->up ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR,
	};

	mana_ib_dispatch(dev, &event);
}

static void mana_ib_set_link(struct mana_ib_dev *dev, u32 port, bool up)
{
	if (mana_ib_port(dev, port)->up == up)
		return;

	WRITE_ONCE(mana_ib_port(dev, port)->up, up);
	mana_ib_report_link(dev, port);
}

static int mana_ib_sync_mac(struct mana_ib_dev *dev, struct mana_ib_port *port,
			    const u8 *mac)
{
	int err;

	if (ether_addr_equal(port->mac, mac))
		return 0;

	err = mana_ib_cmd_config_mac(&dev->ad, mac, true);
	if (err)
		return err;

	if (!is_zero_ether_addr(port->mac))
		mana_ib_cmd_config_mac(&dev->ad, port->mac, false);
	ether_addr_copy(port->mac, mac);
	return 0;
}

static int mana_ib_sync_port(struct mana_ib_dev *dev, u32 number)
{
	struct net_device *ndev = mana_ib_adapter_netdev(&dev->ad, number);
	struct mana_ib_port *port = mana_ib_port(dev, number);
	struct net_device *master;
	int err;

	ASSERT_RTNL();

	mana_ib_set_link(dev, number, mana_ib_link_is_up(ndev));
	if (!dev->ad.rnic)
		return 0;

	/* UD posts read it with no lock. */
	WRITE_ONCE(port->mtu, ib_mtu_enum_to_int(ib_mtu_int_to_enum(ndev->mtu)));

	/*
	 * The core makes GIDs from this netdev's addresses. On Azure the master,
	 * netvsc, has them.
	 */
	master = netdev_master_upper_dev_get(ndev);
	WRITE_ONCE(port->ndev, master ?: ndev);
	err = ib_device_set_netdev(&dev->ibdev, master ?: ndev, number);
	if (err || !mana_ib_port_has_roce(dev, number))
		return err;
	return mana_ib_sync_mac(dev, port, ndev->dev_addr);
}

static int mana_ib_netdev_event(struct notifier_block *notifier, unsigned long event,
				void *info)
{
	struct mana_ib_port *port = container_of(notifier, struct mana_ib_port, notifier);
	struct net_device *ndev = netdev_notifier_info_to_dev(info);
	struct mana_ib_dev *dev = port->dev;
	u32 number = port - dev->ports + 1;
	int err;

	if (ndev != mana_ib_adapter_netdev(&dev->ad, number))
		return NOTIFY_DONE;

	/* netvsc takes the VF down with itself. Unregistering the notifier replays this event. */
	if (event == NETDEV_GOING_DOWN && mana_state(&dev->ad) == MANA_STATE_LIVE) {
		mana_ib_set_link(dev, number, false);
		mana_ib_close_down_ports(dev);
		return NOTIFY_OK;
	}

	if (event != NETDEV_CHANGEUPPER && event != NETDEV_CHANGEMTU &&
	    event != NETDEV_CHANGEADDR && event != NETDEV_CHANGE &&
	    event != NETDEV_UP && event != NETDEV_DOWN)
		return NOTIFY_DONE;

	err = mana_ib_sync_port(dev, number);
	if (err)
		netdev_warn(ndev, "RoCE did not follow the change: %pe\n", ERR_PTR(err));
	return NOTIFY_OK;
}

/*
 * A global notifier would need pernet_ops_rwsem. Before Linux 7.3, a network namespace that ends
 * holds that for as long as any RDMA device is being unregistered.
 */
static int mana_ib_port_follow(struct mana_ib_dev *dev, u32 number)
{
	struct mana_ib_port *port = mana_ib_port(dev, number);
	int err;

	port->dev = dev;
	port->notifier.notifier_call = mana_ib_netdev_event;
	err = register_netdevice_notifier_dev_net(mana_ib_adapter_netdev(&dev->ad, number),
						  &port->notifier, &port->follower);
	if (err)
		port->dev = NULL;
	return err;
}

int mana_ib_ports_init(struct mana_ib_dev *dev)
{
	int err = 0;
	u32 port;

	dev->ports = kcalloc(dev->ad.nr_ports, sizeof(*dev->ports), GFP_KERNEL);
	if (!dev->ports)
		return -ENOMEM;

	/* Register before reading the netdevs, so that no change falls between the two. */
	for (port = 1; port <= dev->ad.nr_ports && !err; port++)
		err = mana_ib_port_follow(dev, port);

	rtnl_lock();
	for (port = 1; port <= dev->ad.nr_ports && !err; port++)
		err = mana_ib_sync_port(dev, port);
	/* librdmacm finds a device by its GUID, so the raw-packet one gets none. */
	if (dev->ad.rnic)
		addrconf_addr_eui48((u8 *)&dev->ibdev.node_guid, mana_ib_port(dev, 1)->mac);
	rtnl_unlock();

	if (err)
		mana_ib_ports_stop(dev);
	return err;
}

/* The core hears of no address and no link event while it is registering the device. */
void mana_ib_ports_rescan(struct mana_ib_dev *dev)
{
	enum ib_port_state cached;
	u32 port;

	if (dev->ad.rnic)
		rdma_roce_rescan_device(&dev->ibdev);

	rtnl_lock();
	for (port = 1; port <= dev->ad.nr_ports; port++) {
		ib_get_cached_port_state(&dev->ibdev, port, &cached);
		if (cached != (mana_ib_port(dev, port)->up ? IB_PORT_ACTIVE : IB_PORT_DOWN))
			mana_ib_report_link(dev, port);
	}
	rtnl_unlock();
}

/* Stop following the netdevs, and release them. The caller frees dev->ports later. */
void mana_ib_ports_stop(struct mana_ib_dev *dev)
{
	u32 number;

	for (number = 1; number <= dev->ad.nr_ports; number++) {
		struct net_device *ndev = mana_ib_adapter_netdev(&dev->ad, number);
		struct mana_ib_port *port = mana_ib_port(dev, number);

		if (port->dev)
			unregister_netdevice_notifier_dev_net(ndev, &port->notifier,
							      &port->follower);
		if (dev->ad.rnic)
			ib_device_set_netdev(&dev->ibdev, NULL, number);
	}
}
