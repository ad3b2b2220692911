/* SPDX-License-Identifier: GPL-2.0 */
/* Fallbacks for an older mana.ko, which only the adapter layer sees. See compat.h. */
#ifndef _MANA_IB_COMPAT_MANA_H
#define _MANA_IB_COMPAT_MANA_H

#include <linux/etherdevice.h>
#include <net/mana/gdma.h>
#include <net/mana/mana.h>
#include <net/mana/rnic_cmd.h>

/* mana.ko then drops that event, and only an error CQE tells that a QP has failed. */
#ifdef MANA_NO_QP_FATAL_EVENT
#define MANA_HAS_QP_FATAL_EVENT		false
#define GDMA_EQE_RNIC_QP_FATAL		176
#else
#define MANA_HAS_QP_FATAL_EVENT		true
#endif

/*
 * Without an auxiliary device of its own, the RNIC comes with the Ethernet
 * device's, and registering it with the firmware is left to us.
 */
#ifdef MANA_NO_RDMA_ADEV
#define MANA_SHARED_ADEV		true
#define mana_rnic_register		mana_gd_register_device
#define mana_rnic_deregister		mana_gd_deregister_device
#else
#define MANA_SHARED_ADEV		false

static inline int mana_rnic_register(struct gdma_dev *gd)
{
	return 0;
}

static inline void mana_rnic_deregister(struct gdma_dev *gd)
{
}
#endif

/* From the adapter's request for a reset until mana.ko has probed the function again */
static inline bool mana_in_reset(struct gdma_context *gc)
{
#ifndef MANA_NO_SERVICE_BIT
	return test_bit(GC_IN_SERVICE, &gc->flags);
#elif !defined(MANA_NO_IN_SERVICE)
	return READ_ONCE(gc->in_service);
#else
	return false;
#endif
}

/* Distributions have backported the reset without the RNIC's own teardown. */
static inline bool mana_rnic_in_teardown(const struct gdma_dev *gd)
{
#ifdef MANA_NO_RDMA_TEARDOWN
	return mana_in_reset(gd->gdma_context);
#else
	return READ_ONCE(gd->rdma_teardown);
#endif
}

/*
 * After a reset or a sleep, Linux 6.17 leaves rdma_teardown set, and then ignores all servicing.
 * Clear it, as Linux 7.3 does. Context: probe() of the Ethernet auxiliary device, which unlike
 * the RNIC's is never added while a teardown can begin.
 */
static inline void mana_clear_stale_teardown(struct gdma_context *gc)
{
#ifndef MANA_NO_RDMA_TEARDOWN
	struct gdma_dev *gd = &gc->mana_ib;
	/* Otherwise mana.ko is adding the device now. */
	bool late = READ_ONCE(gc->mana.adev);

	if (!READ_ONCE(gd->rdma_teardown))
		return;
	/* Every teardown but a reset's runs under this lock. */
	if (late && (mana_in_reset(gc) || !device_trylock(gc->dev)))
		return;

	WRITE_ONCE(gd->is_suspended, false);
	/* Pairs with the read in mana.ko's servicing work, which goes on to is_suspended. */
	smp_store_release(&gd->rdma_teardown, false);
	if (!late)
		return;

	/* A reset marks the function before it sets the flag, so we cannot miss both. */
	smp_mb();
	if (mana_in_reset(gc))
		WRITE_ONCE(gd->rdma_teardown, true);
	device_unlock(gc->dev);
#endif
}

/* mana.ko's queues are then always contiguous. */
#ifdef MANA_NO_PAGED_QUEUES
static inline void mana_take_eq_pages(struct gdma_context *gc, struct gdma_queue *eq)
{
}

static inline bool mana_free_queue_pages(struct device *dev, struct gdma_mem_info *mem)
{
	return false;
}
#else
/* The interrupt handler reads the list of pages, so the EQ has to leave its vector first. */
static inline void mana_take_eq_pages(struct gdma_context *gc, struct gdma_queue *eq)
{
	struct gdma_irq_context *irq = xa_load(&gc->irq_contexts, eq->eq.msix_index);

	if (!eq->mem_info.nr_pages)
		return;

	scoped_guard(spinlock_irqsave, &irq->lock)
		list_del_rcu(&eq->entry);
	synchronize_rcu();
	eq->mem_info.nr_pages = 0;
}

static inline bool mana_free_queue_pages(struct device *dev, struct gdma_mem_info *mem)
{
	unsigned int left = mem->nr_pages;

	if (!left)
		return false;

	while (left--)
		dma_free_coherent(dev, PAGE_SIZE, mem->pages_va[left], mem->pages_dma[left]);
	kvfree(mem->pages_dma);
	kvfree(mem->pages_va);
	return true;
}
#endif

/* All ports then share EQs, which last as long as the Ethernet device. */
#ifdef MANA_NO_PORT_EQS
static inline int mana_create_eq(struct mana_port_context *vport)
{
	return 0;
}

static inline void mana_destroy_eq(struct mana_port_context *vport)
{
}
#endif

static inline u32 mana_vport_eq_id(const struct mana_port_context *vport, u32 vector)
{
#ifdef MANA_NO_PORT_EQS
	return vport->ac->eqs[vector].eq->id;
#else
	return vport->eqs[vector % vport->num_queues].eq->id;
#endif
}

#ifdef MANA_NO_VPORT_CHECK
#define mana_cfg_vport(vport, pdn, db_page, check) ({				\
	(void)(check);								\
	mana_cfg_vport(vport, pdn, db_page);					\
})
#endif

/* Every vector is then set up for good. */
#ifdef MANA_NO_VECTOR_REFS
static inline struct gdma_irq_context *mana_gd_get_gic(struct gdma_context *gc, bool bitmap,
						       int *vector)
{
	return NULL;
}

static inline void mana_gd_put_gic(struct gdma_context *gc, bool bitmap, int vector)
{
}
#endif

static inline bool mana_takes_huge_pages(const struct gdma_context *gc)
{
#ifdef GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB
	return gc->pf_cap_flags1 & GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB;
#else
	return false;
#endif
}

/* An unknown command is then reported like any other refusal. */
#ifndef GDMA_STATUS_CMD_UNSUPPORTED
static inline int mana_send_request(struct gdma_context *gc, u32 req_size, const void *req,
				    u32 resp_size, struct mana_cmd_resp *resp)
{
	int err = mana_gd_send_request(gc, req_size, req, resp_size, resp);

	if (err == -EPROTO && le32_to_cpu(resp->status) == MANA_CMD_STATUS_UNSUPPORTED)
		return -EOPNOTSUPP;
	return err;
}

#define mana_gd_send_request		mana_send_request
#endif

#endif /* _MANA_IB_COMPAT_MANA_H */
