// SPDX-License-Identifier: GPL-2.0
/* Memory regions: what all kinds share, and the kernel's two kinds. */

#include "verbs/verbs.h"

/* On success the MR owns the region in @spec, if there is one. */
struct mana_ib_mr *mana_ib_mr_create(struct ib_pd *ibpd, struct mana_mr_spec *spec)
{
	struct mana_mr_keys keys;
	struct mana_ib_mr *mr;
	int err;

	mr = kzalloc_obj(*mr);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	spec->pd = to_mpd(ibpd)->hw.handle;
	err = mana_ib_cmd_create_mr(&to_mdev(ibpd->device)->ad, spec, &mr->hw, &keys);
	if (err) {
		kfree(mr);
		return ERR_PTR(err);
	}

	mr->type = spec->type;
	mr->fast.ibmr.lkey = keys.lkey;
	mr->fast.ibmr.rkey = keys.rkey;
	return mr;
}

int mana_ib_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibmr->device);
	struct mana_ib_mr *mr = to_mmr(ibmr);
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return err;

	if (mr->type == MANA_MR_DMA &&
	    mana_ib_destroy_async(dev, &ibmr->pd->res, &mr->hw, NULL, 0)) {
		kfree(mr);
		return 0;
	}

	/* The core lets no kernel destroy fail. */
	if (!udata)
		mana_ib_object_destroy(&dev->ad, &mr->hw);
	else if (!mana_ib_object_try_destroy(&dev->ad, &mr->hw))
		return mr->hw.result;

	if (mr->hw.result)
		mana_ib_wait_for_reset(&dev->ad);
	if (mr->umem)
		mana_ib_umem_release(&dev->ad, mr->umem,
				     mana_ib_dma_stopped(&dev->ad, mr->hw.result));
	if (mr->reg_page)
		mana_ib_payload_free(dev, mr, mana_ib_dma_stopped(&dev->ad, mr->hw.result));
	atomic_sub(mr->fast.max_pages, &dev->fast_pages);
	kfree(mr);
	return 0;
}

/* The adapter checks no access rights on a DMA MR, so refuse to make one for remote access. */
struct ib_mr *mana_ib_get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct mana_mr_spec spec = { .type = MANA_MR_DMA };
	struct mana_ib_mr *mr;

	if (access & ~(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_OPTIONAL))
		return mana_refuse(ibpd->device, ERR_PTR(-EINVAL),
				   "a remote key for all of memory: have the consumer register each buffer, as with register_always=Y");

	guard(mana_noio)();
	mr = mana_ib_mr_create(ibpd, &spec);
	return IS_ERR(mr) ? ERR_CAST(mr) : &mr->fast.ibmr;
}

/*
 * Could the consumer, which picks a key's low byte, arrive at the PD's key for bus addresses? An
 * untrusted adapter could thus have us take addresses in the MR for those, and sync them.
 */
static bool mana_mr_has_dma_key(const struct ib_mr *mr, const struct ib_pd *pd)
{
	return mr->lkey >> 8 == pd->local_dma_lkey >> 8 || mr->rkey >> 8 == pd->local_dma_lkey >> 8;
}

struct ib_mr *mana_ib_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct mana_mr_spec spec = { .type = MANA_MR_FAST };
	u32 limit = ibpd->device->attrs.max_fast_reg_page_list_len;
	struct mana_ib_dev *dev = to_mdev(ibpd->device);
	struct mana_ib_mr *mr;
	int err;

	if (type != IB_MR_TYPE_MEM_REG || !max_pages)
		return ERR_PTR(-EINVAL);
	if (max_pages > limit)
		return mana_refuse(&dev->ibdev, ERR_PTR(-EINVAL),
				   "an MR of %u pages: the limit is %u; lower the consumer's largest I/O",
				   max_pages, limit);
	err = mana_ib_dma_check_mr(dev) ?: mana_ib_quirk_mr(ibpd);
	if (err)
		return ERR_PTR(err);

	max_pages = mana_ib_quirk_mr_pages(ibpd, max_pages);
	spec.max_pages = max_pages;

	guard(mana_noio)();
	mr = mana_ib_mr_create(ibpd, &spec);
	if (IS_ERR(mr)) {
		if (PTR_ERR(mr) != -EPROTO)
			return ERR_CAST(mr);
		return mana_refuse(&dev->ibdev, ERR_CAST(mr),
				   "an MR of %u pages: the firmware may be out of MRs (max_mr %u) or of page entries (fast MRs hold %d); use fewer or shorter queues",
				   max_pages, dev->ad.caps.max_mr, atomic_read(&dev->fast_pages));
	}

	if (mana_ib_needs_sync(dev) && mana_mr_has_dma_key(&mr->fast.ibmr, ibpd))
		err = -EPROTO;
	else
		err = mana_ib_payload_alloc(dev, mr);
	if (err) {
		/* Not mana_ib_dereg_mr(): the core sets ibmr.device only after we return. */
		mana_ib_object_destroy(&dev->ad, &mr->hw);
		kfree(mr);
		return ERR_PTR(err);
	}

	atomic_add(max_pages, &dev->fast_pages);
	mr->fast.max_pages = max_pages;
	return &mr->fast.ibmr;
}

static noinline __cold int mana_refuse_page_size(struct ib_mr *ibmr)
{
	if (!(ibmr->page_size & to_mdev(ibmr->device)->ad.caps.page_sizes))
		return -EINVAL;

	return mana_refuse(ibmr->device, -EINVAL,
			   "an MR with pages of %u bytes, to which no bounce buffer is aligned; serve RNBD from another machine, or use NVMe-oF",
			   ibmr->page_size);
}

/* Does not sleep, and may run while the MR's LOCAL_INV is still queued. */
int mana_ib_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents,
		      unsigned int *sg_offset)
{
	to_mmr(ibmr)->fast.nr_pages = 0;
	if (unlikely(nents <= 0 || !is_power_of_2(ibmr->page_size)))
		return -EINVAL;
	if (unlikely(!(ibmr->page_size & to_mdev(ibmr->device)->fast_page_sizes)))
		return mana_refuse_page_size(ibmr);

	return mana_ib_fast_mr_map(&to_mmr(ibmr)->fast, sg, nents, sg_offset);
}
