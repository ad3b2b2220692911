// SPDX-License-Identifier: GPL-2.0
/* Address handles, for the kernel only. Each is host memory that UD sends point at. */

#include "verbs/verbs.h"

int mana_ib_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	gfp_t gfp = init->flags & RDMA_CREATE_AH_SLEEPABLE ? GFP_KERNEL : GFP_ATOMIC;
	struct mana_kah *ah = container_of(ibah, struct mana_kah, ibah);
	const struct rdma_ah_attr *attr = init->ah_attr;

	if (attr->type != RDMA_AH_ATTR_TYPE_ROCE || !(rdma_ah_get_ah_flags(attr) & IB_AH_GRH))
		return -EINVAL;

	ah->av = dma_pool_alloc(to_mdev(ibah->device)->av_pool, gfp, &ah->av_dma);
	if (!ah->av)
		return -ENOMEM;

	mana_ib_av_fill(ah->av, attr);
	return 0;
}

int mana_ib_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	struct mana_kah *ah = container_of(ibah, struct mana_kah, ibah);
	struct mana_ib_dev *dev = to_mdev(ibah->device);

	if (ah->gsi_sent)
		atomic_dec(&dev->mads);
	dma_pool_free(dev->av_pool, ah->av, ah->av_dma);
	return 0;
}
