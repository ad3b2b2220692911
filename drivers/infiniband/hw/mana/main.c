// SPDX-License-Identifier: GPL-2.0
/* RDMA driver for the Microsoft Azure Network Adapter: probe and removal. */

#include <linux/module.h>
#include <linux/sizes.h>

#include "verbs/verbs.h"

/* The kernel ships a mana-abi.h too. This fails if the build found that one. */
static_assert(MANA_IB_UCNTX_RC_EXT_SUPPORT);

/*
 * When the device is removed, consumers get this long to close their connections.
 * Then we fail their QPs, because with a dead adapter they would wait for ever.
 */
#define MANA_REMOVE_GRACE	(2 * HZ)

static void mana_ib_check_kernel_rc(struct mana_ib_dev *dev, struct device *log)
{
	bool extended = dev->ad.caps.features & MANA_FEATURE_EXTENDED_WQE;
	bool pow2 = dev->ad.caps.features & MANA_FEATURE_POW2_SQ;

	dev->kernel_rc = extended && pow2;
	if (!dev->kernel_rc)
		dev_notice(log, "no kernel RC QPs or fast registration: firmware lacks %s%s%s\n",
			   extended ? "" : "the extended WQE format",
			   extended || pow2 ? "" : " and ",
			   pow2 ? "" : "power-of-two send queues");
}

/* No operation is in two of the tables that a device gets. */
static void mana_ib_set_ops(struct mana_ib_dev *dev)
{
	struct ib_device *ibdev = &dev->ibdev;

	ib_set_device_ops(ibdev, &mana_ib_device_ops);
	ib_set_device_ops(ibdev, &mana_ib_port_ops);
	ib_set_device_ops(ibdev, &mana_ib_context_ops);
	ib_set_device_ops(ibdev, &mana_ib_pd_ops);
	ib_set_device_ops(ibdev, &mana_ib_mr_ops);
	ib_set_device_ops(ibdev, &mana_ib_user_mr_ops);
	ib_set_device_ops(ibdev, &mana_ib_cq_ops);
	ib_set_device_ops(ibdev, &mana_ib_qp_ops);
	ib_set_device_ops(ibdev, &mana_ib_restrack_ops);
	ib_set_device_ops(ibdev, &mana_ib_sysfs_ops);

	if (dev->ad.raw)
		ib_set_device_ops(ibdev, &mana_ib_rss_ops);
	if (!dev->ad.rnic) {
		ib_set_device_ops(ibdev, &mana_ib_raw_port_ops);
		return;
	}

	ib_set_device_ops(ibdev, &mana_ib_roce_port_ops);
	ib_set_device_ops(ibdev, &mana_ib_counter_ops);
	ib_set_device_ops(ibdev, &mana_ib_dm_ops);
	ib_set_device_ops(ibdev, &mana_ib_ah_ops);
	ib_set_device_ops(ibdev, &mana_ib_kernel_cq_ops);
	ib_set_device_ops(ibdev, &mana_ib_rnic_qp_ops);
	if (dev->kernel_rc)
		ib_set_device_ops(ibdev, &mana_ib_fast_mr_ops);
	if (dev->ad.caps.features & MANA_FEATURE_DEV_COUNTERS)
		ib_set_device_ops(ibdev, &mana_ib_dev_counter_ops);
}

/* This also undoes a mana_ib_roce_init() that failed half way, or never ran. */
static void mana_ib_roce_free(struct mana_ib_dev *dev)
{
	mana_ib_sweep_stop(&dev->ad);
	dma_pool_destroy(dev->reg_pool);
	dma_pool_destroy(dev->av_pool);
	if (dev->workqueue)
		destroy_workqueue(dev->workqueue);
}

static int mana_ib_roce_init(struct mana_ib_dev *dev)
{
	struct device *dma_dev = dev->ad.dma_dev;

	dev->workqueue = alloc_workqueue("mana_ib", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	dev->av_pool = dma_pool_create("mana_ib_av", dma_dev, MANA_AV_SIZE, MANA_AV_ALIGN, 0);
	/* Only a payload that starts a 4 KiB page is known to work. */
	dev->reg_pool = dma_pool_create("mana_ib_fmr", dma_dev, SZ_4K, SZ_4K, 0);

	if (!dev->workqueue || !dev->av_pool || !dev->reg_pool)
		return -ENOMEM;

	mana_ib_sweep_start(&dev->ad, dev->workqueue);
	return 0;
}

static int mana_ib_probe(struct auxiliary_device *adev,
			 const struct auxiliary_device_id *id)
{
	struct mana_ib_dev *dev;
	int err;

	dev = ib_alloc_device(mana_ib_dev, ibdev);
	if (!dev)
		return -ENOMEM;

	xa_init_flags(&dev->qps, XA_FLAGS_LOCK_IRQ);
	ida_init(&dev->raw_numbers);
	INIT_DELAYED_WORK(&dev->abandon, mana_ib_abandon_qps);

	dev->ad.qp_fatal = mana_ib_qp_fatal_event;
	err = mana_ib_adapter_open(&dev->ad, adev);
	if (err)
		goto dealloc;

	dev->ibdev.node_type = RDMA_NODE_IB_CA;
	dev->ibdev.phys_port_cnt = dev->ad.nr_ports;
	dev->ibdev.num_comp_vectors = dev->ad.nr_vectors;
	dev->ibdev.dev.parent = dev->ad.dma_dev;

	if (dev->ad.rnic) {
		mana_ib_check_kernel_rc(dev, &adev->dev);
		err = mana_ib_roce_init(dev);
		if (err)
			goto close;
	}

	err = mana_ib_ports_init(dev);
	if (err)
		goto close;

	mana_ib_set_ops(dev);
	err = ib_register_device(&dev->ibdev, dev->ad.rnic ? "mana_%d" : "manae_%d",
				 dev->ad.dma_dev);
	if (err)
		goto cleanup_ports;

	auxiliary_set_drvdata(adev, dev);
	return 0;

cleanup_ports:
	mana_ib_ports_cleanup(dev);
close:
	mana_ib_roce_free(dev);
	mana_ib_adapter_close(&dev->ad);
dealloc:
	ib_dealloc_device(&dev->ibdev);
	return err;
}

/* mana.ko also calls this for a reset or for servicing. We get no other notice of those. */
static void mana_ib_remove(struct auxiliary_device *adev)
{
	struct mana_ib_dev *dev = auxiliary_get_drvdata(adev);

	WRITE_ONCE(dev->removing, true);
	if (dev->ad.rnic)
		queue_delayed_work(dev->workqueue, &dev->abandon, MANA_REMOVE_GRACE);

	ib_unregister_device(&dev->ibdev);
	cancel_delayed_work_sync(&dev->abandon);

	mana_ib_ports_cleanup(dev);
	mana_ib_roce_free(dev);
	mana_ib_adapter_close(&dev->ad);
	ida_destroy(&dev->raw_numbers);
	xa_destroy(&dev->qps);
	ib_dealloc_device(&dev->ibdev);
}

static const struct auxiliary_device_id mana_ib_ids[] = {
	{ .name = "mana.rdma" },
	{ .name = "mana.eth" },
	{}
};
MODULE_DEVICE_TABLE(auxiliary, mana_ib_ids);

static struct auxiliary_driver mana_ib_driver = {
	.probe = mana_ib_probe,
	.remove = mana_ib_remove,
	.id_table = mana_ib_ids,
};
module_auxiliary_driver(mana_ib_driver);

MODULE_DESCRIPTION("RDMA driver for the Microsoft Azure Network Adapter");
MODULE_LICENSE("GPL");
/* MODULE_IMPORT_NS() takes a string on some kernels and a bare name on others. */
MODULE_INFO(import_ns, "NET_MANA");
