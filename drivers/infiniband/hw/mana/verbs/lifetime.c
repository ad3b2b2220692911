// SPDX-License-Identifier: GPL-2.0
/* Making and registering an RDMA device, and freeing it. removal.c unregisters it. */

#include "verbs/verbs.h"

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

static int mana_ib_roce_init(struct mana_ib_dev *dev)
{
	struct device *dma_dev = dev->ad.dma_dev;

	dev->workqueue = alloc_workqueue("mana_ib", WQ_MEM_RECLAIM | WQ_UNBOUND, 0);
	dev->av_pool = dma_pool_create("mana_ib_av", dma_dev, MANA_AV_SIZE, MANA_AV_ALIGN, 0);
	if (!dev->workqueue || !dev->av_pool)
		return -ENOMEM;

	mana_ib_sweep_start(&dev->ad, dev->workqueue);
	return 0;
}

/* The adapter must be closed. This also undoes a creation that failed half way. */
void mana_ib_device_free(struct mana_ib_dev *dev)
{
	dma_pool_destroy(dev->av_pool);
	if (dev->workqueue)
		destroy_workqueue(dev->workqueue);
	kfree(dev->ports);
	mana_ib_adapter_free(&dev->ad);
	ida_destroy(&dev->raw_numbers);
	xa_destroy(&dev->qps);
	ib_dealloc_device(&dev->ibdev);
}

/* Returns the registered device, or an ERR_PTR(). */
struct mana_ib_dev *mana_ib_device_create(struct auxiliary_device *adev)
{
	struct mana_ib_dev *dev;
	int err;

	dev = ib_alloc_device(mana_ib_dev, ibdev);
	if (!dev)
		return ERR_PTR(-ENOMEM);

	xa_init_flags(&dev->qps, XA_FLAGS_LOCK_IRQ);
	mutex_init(&dev->state_lock);
	ida_init(&dev->raw_numbers);
	init_llist_head(&dev->pending_destroys);
	INIT_WORK(&dev->destroy_work, mana_ib_destroy_work);
	mutex_init(&dev->lists_lock);
	INIT_LIST_HEAD(&dev->kernel_cqs);
	INIT_LIST_HEAD(&dev->contexts);
	INIT_LIST_HEAD(&dev->kernel_pds);
	mutex_init(&dev->reg_lock);
	INIT_LIST_HEAD(&dev->reg_pages);

	dev->ad.qp_fatal = mana_ib_qp_fatal_event;
	err = mana_ib_adapter_open(&dev->ad, adev);
	if (err) {
		ib_dealloc_device(&dev->ibdev);
		return ERR_PTR(err);
	}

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
				 mana_ib_dma_init(dev));
	if (!err) {
		mana_ib_watch_disconnects(dev);
		mana_ib_ports_rescan(dev);
		return dev;
	}

	mana_ib_ports_stop(dev);
close:
	mana_ib_set_state(&dev->ad, MANA_STATE_DRAINING);
	mana_ib_adapter_close(&dev->ad);
	mana_ib_device_free(dev);
	return ERR_PTR(err);
}
