// SPDX-License-Identifier: GPL-2.0
/* RDMA driver for the Microsoft Azure Network Adapter: binding to mana.ko. */

#include <linux/module.h>

#include "verbs/verbs.h"

/* The kernel ships a mana-abi.h too. This fails if the build found that one. */
static_assert(MANA_IB_UCNTX_RC_EXT_SUPPORT);

/* The waits between them double, from one second on. */
#define MANA_PROBE_TRIES	7
#define MANA_BUSY_INTERVAL	(HZ / 4)

/*
 * Make the RDMA device. Nothing else would probe again after a failure, so try again
 * later if it may pass: firmware that is not ready after servicing, or no memory.
 */
static int mana_ib_try_probe(struct mana_binding *binding)
{
	struct mana_ib_dev *dev = mana_ib_device_create(binding->adev);
	unsigned long delay = HZ << binding->failures;
	int err = PTR_ERR_OR_ZERO(dev);

	/* The core carries on without a GSI QP, but such a device could make no connection. */
	if (!err && dev->ad.rnic && !mana_ib_has_gsi(dev) &&
	    binding->failures + 1 < MANA_PROBE_TRIES) {
		mana_ib_device_remove(dev);
		err = -EPROTO;
	}

	switch (err) {
	case 0:
		/* Pairs with the acquire in rdma_device_show(). */
		smp_store_release(&binding->dev, dev);
		return 0;
	case -EBUSY:
		/* The device from before the servicing or reset is on its way out. */
		delay = MANA_BUSY_INTERVAL;
		break;
	case -ENOMEM:
	case -EPROTO:
	case -ETIMEDOUT:
		if (++binding->failures == MANA_PROBE_TRIES)
			return err;
		dev_warn(&binding->adev->dev, "probe failed: %pe; trying again in %lu s\n",
			 ERR_PTR(err), delay / HZ);
		break;
	default:
		return err;
	}

	queue_delayed_work(system_long_wq, &binding->retry, delay);
	return 0;
}

static void mana_ib_retry_probe(struct work_struct *work)
{
	struct mana_binding *binding = container_of(work, struct mana_binding, retry.work);
	int err = mana_ib_try_probe(binding);

	if (err)
		dev_err(&binding->adev->dev, "probe failed: %pe; giving up\n", ERR_PTR(err));
}

static int mana_ib_probe(struct auxiliary_device *adev,
			 const struct auxiliary_device_id *id)
{
	struct mana_binding *binding = devm_kzalloc(&adev->dev, sizeof(*binding), GFP_KERNEL);

	if (!binding)
		return -ENOMEM;

	mana_ib_adapter_probed(adev);
	binding->adev = adev;
	INIT_DELAYED_WORK(&binding->retry, mana_ib_retry_probe);
	auxiliary_set_drvdata(adev, binding);
	return mana_ib_try_probe(binding);
}

/* mana.ko also calls this for a reset or for servicing. We get no other notice of those. */
static void mana_ib_remove(struct auxiliary_device *adev)
{
	struct mana_binding *binding = auxiliary_get_drvdata(adev);

	cancel_delayed_work_sync(&binding->retry);
	if (binding->dev)
		mana_ib_device_remove(binding->dev);
}

/* Unlike the RDMA device's own directory, this can be seen from every network namespace. */
static ssize_t rdma_device_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct mana_binding *binding = dev_get_drvdata(device);
	/* Pairs with the release in mana_ib_try_probe(). */
	struct mana_ib_dev *dev = smp_load_acquire(&binding->dev);

	return sysfs_emit(buf, "%s\n", !dev ? "none" : dev->ad.rnic ? "roce" : "raw");
}
static DEVICE_ATTR_RO(rdma_device);

static struct attribute *mana_binding_attrs[] = {
	&dev_attr_rdma_device.attr,
	NULL
};
ATTRIBUTE_GROUPS(mana_binding);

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
	.driver.dev_groups = mana_binding_groups,
	/* mana_ib_adapter_probed() has to know whether mana.ko is its caller. */
	.driver.probe_type = PROBE_FORCE_SYNCHRONOUS,
};

static int __init mana_ib_init(void)
{
	int err = mana_ib_removal_init();

	if (err)
		return err;

	err = auxiliary_driver_register(&mana_ib_driver);
	if (err)
		mana_ib_removal_exit();
	return err;
}
module_init(mana_ib_init);

static void __exit mana_ib_exit(void)
{
	auxiliary_driver_unregister(&mana_ib_driver);
	mana_ib_removal_exit();
	mana_ib_functions_exit();
}
module_exit(mana_ib_exit);

MODULE_DESCRIPTION("RDMA driver for the Microsoft Azure Network Adapter");
MODULE_LICENSE("GPL");
/* MODULE_IMPORT_NS() takes a string on some kernels and a bare name on others. */
MODULE_INFO(import_ns, "NET_MANA");
