// SPDX-License-Identifier: GPL-2.0
/*
 * Machines on which DMA is bounced, as in a confidential VM, or is not coherent: recognising
 * them, choosing the device that consumers map with, and refusing what cannot work there.
 * datapath/sync.h says what is synced.
 */

#include <linux/dma-map-ops.h>
#include <linux/iommu.h>
#include <linux/sizes.h>

#include "verbs/verbs.h"

/* The RTRS client posts this many receives, whatever max_qp_wr says. */
#define MANA_BOUNCED_MIN_WR	1025

/* RDS sends READs with this many SGEs, whatever max_sge_rd says. */
#define MANA_BOUNCED_READ_SGES	8

/* The DMA layer limits the size of a device's mappings exactly if it may have to bounce them. */
static bool mana_may_bounce(struct device *dev)
{
	return dma_max_mapping_size(dev) != SIZE_MAX;
}

static bool mana_has_iommu(struct device *dev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && domain->type != IOMMU_DOMAIN_IDENTITY;
}

/*
 * A bounce buffer keeps its original's offset in the page only if the device has a minimum
 * alignment mask. Without that, a list that starts or ends inside a page gets gaps, and no MR
 * can hold it. mana.ko sets no mask, and we cannot add one, since the DMA layer would then look
 * for the copies of Ethernet's live mappings in the wrong place. So consumers map with the RDMA
 * device's own struct device, set up to give the same bus addresses as the PCI function.
 *
 * Returns false if that is impossible.
 */
static bool mana_ib_set_up_mapper(struct mana_ib_dev *dev)
{
	struct device *function = dev->ad.dma_dev, *mapper = &dev->ibdev.dev;

	/* Each of these gives the function bus addresses of its own. */
	if (mana_has_iommu(function) || get_dma_ops(function) || function->dma_range_map)
		return false;

	mapper->dma_parms = &dev->dma_parms;
	mapper->bus_dma_limit = function->bus_dma_limit;
	mana_copy_dma_coherence(mapper, function);
	/* The sizes differ if the function is confined to a pool of its own. */
	if (dma_coerce_mask_and_coherent(mapper, dma_get_mask(function)) ||
	    mana_may_bounce(mapper) != mana_may_bounce(function))
		return false;

	dma_set_min_align_mask(mapper, PAGE_SIZE - 1);
	dma_set_max_seg_size(mapper, min_t(size_t, dma_max_mapping_size(mapper), UINT_MAX));
	return true;
}

/* Sets dev->dma_mode and dev->fast_page_sizes. Returns the device that consumers map with. */
struct device *mana_ib_dma_init(struct mana_ib_dev *dev)
{
	struct device *function = dev->ad.dma_dev;

	if (dev_is_dma_coherent(function) && !mana_may_bounce(function))
		dev->dma_mode = MANA_DMA_COHERENT;
	else if (mana_ib_set_up_mapper(dev))
		dev->dma_mode = MANA_DMA_SYNC;
	else
		dev->dma_mode = MANA_DMA_SYNC_UNALIGNED;

	/* A bounce buffer is aligned to no more than PAGE_SIZE. */
	dev->fast_page_sizes = dev->ad.caps.page_sizes;
	if (mana_may_bounce(function))
		dev->fast_page_sizes &= GENMASK_ULL(PAGE_SHIFT, 0);

	return dev->dma_mode == MANA_DMA_SYNC ? &dev->ibdev.dev : function;
}

/*
 * All data in flight takes bounce buffers, and most consumers fail an I/O that finds none; NFS does
 * so even on a hard mount. But they size their I/O and their queues by the device's limits, so
 * lower those to suit the pool. An RPC of 1 MiB takes the NFS client 21 requests with MRs of
 * 128 KiB and 37 with 64 KiB, and the server 32 READs, so one connection keeps to about half of
 * the pool. Larger mappings would also fail once the pool is fragmented.
 *
 * A consumer that asks for a deeper queue regardless still gets it.
 */
void mana_ib_dma_limit(const struct mana_ib_dev *dev, struct ib_device_attr *attr)
{
	size_t pool, requests;

	if (!mana_may_bounce(dev->ad.dma_dev))
		return;

	pool = mana_bounce_pool_size(dev->ad.dma_dev);
	requests = max_t(size_t, pool / SZ_128K, MANA_BOUNCED_MIN_WR);
	attr->max_qp_wr = min_t(size_t, attr->max_qp_wr, requests);
	attr->max_sge_rd = min_t(u32, attr->max_sge_rd, MANA_BOUNCED_READ_SGES);
	/* One more page, for an I/O that starts inside one */
	attr->max_fast_reg_page_list_len = (pool < SZ_128M ? SZ_64K : SZ_128K) / SZ_4K + 1;
}

/* The data path's &mana_sync_fn */
void mana_ib_dma_sync(struct mana_kqp *qp, u64 addr, u32 length, enum mana_sync when)
{
	enum dma_data_direction dir = when == MANA_SYNC_BEFORE_READ ? DMA_TO_DEVICE :
								      DMA_FROM_DEVICE;
	struct ib_device *ibdev = qp->ibqp->device;

	/* An IOMMU joins separate pages into one SGE, but a sync takes its range as contiguous. */
	while (length) {
		u32 part = min_t(u32, length, SZ_4K - addr % SZ_4K);

		if (when == MANA_SYNC_AFTER_WRITE)
			ib_dma_sync_single_for_cpu(ibdev, addr, part, dir);
		else
			ib_dma_sync_single_for_device(ibdev, addr, part, dir);
		addr += part;
		length -= part;
	}
}

/* Returns 0 if the adapter will see the pages of user space, which nobody syncs. */
int mana_ib_dma_check_user(struct mana_ib_dev *dev)
{
	struct device *function = dev->ad.dma_dev;

	/* An IOMMU bounces only parts of pages. */
	if (!mana_ib_needs_sync(dev) || (mana_has_iommu(function) && dev_is_dma_coherent(function)))
		return 0;

	return mana_refuse(&dev->ibdev, -EOPNOTSUPP,
			   "the memory of %s: programs cannot use RDMA or DPDK where DMA is bounced or not coherent; use sockets",
			   current->comm);
}

/* Returns 0 if every list of pages that a consumer maps will fit an MR, as on other machines. */
int mana_ib_dma_check_mr(struct mana_ib_dev *dev)
{
	if (dev->dma_mode != MANA_DMA_SYNC_UNALIGNED)
		return 0;

	return mana_refuse(&dev->ibdev, -EOPNOTSUPP,
			   "an MR: bounce buffers lose their page offsets behind this IOMMU or bus; turn the IOMMU off, or connect over TCP");
}

/* For a QP that leaves RESET. Only then has the core given it the MRs for its READs and WRITEs. */
int mana_ib_dma_check_qp(struct mana_ib_qp *qp)
{
	if (!qp->k.sync || list_empty(&qp->ibqp.rdma_mrs))
		return 0;

	return mana_refuse(qp->ibqp.device, -EOPNOTSUPP,
			   "a server's QP: nobody would sync the data in its MRs; load ib_core without force_mr");
}
