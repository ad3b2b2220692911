// SPDX-License-Identifier: GPL-2.0
/*
 * As much of mana.ko as an RNIC needs: an auxiliary device, one port, EQs, and the
 * two interrupt handlers. Its command channel is in fake_firmware.c.
 */

#include <kunit/device.h>
#include <linux/rtnetlink.h>
#include <linux/sizes.h>

#include "rig.h"

#include <net/mana/mana_auxiliary.h>

#define to_rig(context)	container_of(context, struct rig, mana.gc)

struct gdma_irq_context *mana_gd_get_gic(struct gdma_context *gc, bool bitmap, int *vector)
{
	to_rig(gc)->mana.references++;
	return NULL;
}

void mana_gd_put_gic(struct gdma_context *gc, bool bitmap, int vector)
{
	to_rig(gc)->mana.references--;
}

int mana_gd_create_mana_eq(struct gdma_dev *gd, const struct gdma_queue_spec *spec,
			   struct gdma_queue **result)
{
	struct fake_mana *mana = &to_rig(gd->gdma_context)->mana;
	struct gdma_queue *eq;

	if (spec->queue_size > SZ_32K)
		rig_violation(to_rig(gd->gdma_context), "an EQ is larger than any known to work");

	eq = kzalloc_obj(*eq);
	if (!eq)
		return -ENOMEM;

	eq->eq.callback = spec->eq.callback;
	eq->eq.context = spec->eq.context;
	eq->eq.msix_index = spec->eq.msix_index;
	if (eq->eq.callback)
		mana->event_eq = eq;
	mana->references++;
	*result = eq;
	return 0;
}

void mana_gd_destroy_queue(struct gdma_context *gc, struct gdma_queue *eq)
{
	struct fake_mana *mana = &to_rig(gc)->mana;

	if (mana->event_eq == eq)
		mana->event_eq = NULL;
	mana->references--;
	kfree(eq);
}

/* The netdev never gives its port up, so raw-packet queues are tested in guests only. */
int mana_cfg_vport(struct mana_port_context *vport, u32 pdn, u32 db_page, bool check)
{
	return -EBUSY;
}

void mana_uncfg_vport(struct mana_port_context *vport)
{
}

int mana_create_eq(struct mana_port_context *vport)
{
	return -EBUSY;
}

void mana_destroy_eq(struct mana_port_context *vport)
{
}

int mana_create_wq_obj(struct mana_port_context *vport, mana_handle_t port, u32 type,
		       struct mana_obj_spec *wq, struct mana_obj_spec *cq, mana_handle_t *handle)
{
	return -EBUSY;
}

/* The adapter has put a completion event for this CQ into an EQ. */
void fake_cq_interrupt(struct rig *rig, u32 cq_id)
{
	struct gdma_queue *cq;

	guard(irqsave)();
	guard(rcu)();

	cq = READ_ONCE(rig->mana.cq_table[cq_id]);
	if (!cq || cq->type != GDMA_CQ || cq->id != cq_id) {
		rig_violation(rig, "mana.ko would warn of an event for no CQ");
		return;
	}

	rig->in_interrupt = true;
	cq->cq.callback(cq->cq.context, cq);
	rig->in_interrupt = false;
}

/* The adapter reports that the QP with this number has failed. */
void fake_fatal_interrupt(struct rig *rig, u32 qpn)
{
	struct gdma_event event = { .type = 176, .details = { qpn | 0xe5000000 } };
	struct gdma_queue *eq = rig->mana.event_eq;

	guard(irqsave)();
	eq->eq.callback(eq->eq.context, eq, &event);
}

static void release_adev(struct device *dev)
{
	kfree(container_of(dev, struct mana_adev, adev.dev));
}

static struct auxiliary_device *add_adev(struct rig *rig, const char *name)
{
	struct mana_adev *madev = kzalloc_obj(*madev);

	KUNIT_ASSERT_NOT_NULL(rig->test, madev);
	madev->mdev = strcmp(name, "rdma") ? &rig->mana.gc.mana : &rig->mana.gc.mana_ib;
	madev->adev.name = name;
	madev->adev.dev.parent = rig->mana.gc.dev;
	madev->adev.dev.release = release_adev;
	KUNIT_ASSERT_EQ(rig->test, auxiliary_device_init(&madev->adev), 0);
	KUNIT_ASSERT_EQ(rig->test, __auxiliary_device_add(&madev->adev, "mana"), 0);
	return &madev->adev;
}

static void delete_adev(struct auxiliary_device *adev)
{
	auxiliary_device_delete(adev);
	auxiliary_device_uninit(adev);
}

/* The adapter has asked for a reset, and answers no command. Its DMA goes on. */
void fake_begin_reset(struct rig *rig)
{
	rig->mana.gc.mana_ib.rdma_teardown = true;
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
}

/*
 * After fake_unplug(): mana.ko makes a new command channel, and the firmware starts afresh.
 * As in Linux 6.17, rdma_teardown stays set.
 */
void fake_end_reset(struct rig *rig)
{
	struct gdma_context *gc = &rig->mana.gc;
	struct auxiliary_device *eth;

	delete_adev(gc->mana.adev);
	gc->mana.adev = NULL;
	fake_firmware_forget(rig);
	fake_script(rig, FAKE_ANY, FAKE_OBEY, 0, 0);
	eth = add_adev(rig, "no_driver");
	/* All that its probe would do for the RNIC */
	mana_ib_adapter_probed(eth);
	gc->mana.adev = eth;
}

struct mana_binding *fake_binding(struct rig *rig)
{
	return auxiliary_get_drvdata(rig->mana.adev);
}

/* Add the auxiliary device. Returns the driver's device, or NULL if its probe made none. */
struct mana_ib_dev *fake_plug(struct rig *rig)
{
	rig->mana.adev = add_adev(rig, "rdma");
	return fake_binding(rig) ? fake_binding(rig)->dev : NULL;
}

/* Remove it again, as mana.ko does for servicing or a reset. */
void fake_unplug(struct rig *rig)
{
	struct fake_mana *mana = &rig->mana;

	if (!mana->adev)
		return;

	delete_adev(mana->adev);
	mana->adev = NULL;

	if (mana->references)
		rig_violation(rig, "an EQ or an interrupt vector outlived the device");
}

void fake_set_mtu(struct rig *rig, u32 mtu)
{
	int err;

	rtnl_lock();
	err = dev_set_mtu(rig->mana.eth.ports[0], mtu);
	rtnl_unlock();
	KUNIT_ASSERT_EQ(rig->test, err, 0);
	/* The driver has looked at the netdev again, which is never opened; see rig_plug(). */
	if (rig->dev)
		rig->dev->ports[0].up = true;
}

/* All cases share one netdev, because unregistering one is slow. */
static struct net_device *shared_netdev(struct kunit *test)
{
	static const struct net_device_ops no_ops;
	static struct net_device *ndev;

	if (!ndev) {
		ndev = alloc_etherdev(0);
		KUNIT_ASSERT_NOT_NULL(test, ndev);
		ndev->netdev_ops = &no_ops;
		ndev->max_mtu = ETH_MAX_MTU;
		KUNIT_ASSERT_EQ(test, register_netdev(ndev), 0);
	}
	return ndev;
}

static void delete_ethernet(void *gc)
{
	delete_adev(((struct gdma_context *)gc)->mana.adev);
}

void fake_mana_init(struct rig *rig)
{
	struct device *dev = kunit_device_register(rig->test, "mana-function");
	struct fake_mana *mana = &rig->mana;
	struct gdma_context *gc = &mana->gc;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(rig->test, dev);
	dev->dma_parms = &mana->dma_parms;
	KUNIT_ASSERT_EQ(rig->test, dma_coerce_mask_and_coherent(dev, DMA_BIT_MASK(64)), 0);

	gc->dev = dev;
	gc->max_num_queues = 1;
	gc->num_msix_usable = 2;
	gc->max_num_cqs = FAKE_CQ_IDS;
	gc->cq_table = mana->cq_table;
	gc->db_page_base = rig->db;
	gc->db_page_size = SZ_4K;
	gc->pf_cap_flags1 = GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB;
	gc->mana.gdma_context = gc;
	gc->mana.driver_data = &mana->eth;
	gc->mana_ib.gdma_context = gc;
	gc->mana_ib.dev_id.type = GDMA_DEVICE_MANA_IB;

	mutex_init(&gc->eq_test_event_mutex);
	init_completion(&gc->eq_test_event);
	xa_init(&gc->irq_contexts);

	/* It stands for the Ethernet device, which a reset replaces. */
	gc->mana.adev = add_adev(rig, "no_driver");
	KUNIT_ASSERT_EQ(rig->test, kunit_add_action(rig->test, delete_ethernet, gc), 0);

	mana->eth.num_ports = 1;
	mana->eth.ports[0] = shared_netdev(rig->test);
	/* The driver remembers QP numbers by it. */
	eth_hw_addr_random(mana->eth.ports[0]);
	fake_set_mtu(rig, ETH_DATA_LEN);
}
