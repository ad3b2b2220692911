// SPDX-License-Identifier: GPL-2.0
/* User contexts. Each has a doorbell page, which rings its own queues only. */

#include <linux/fs.h>

#include "verbs/verbs.h"

int mana_ib_alloc_ucontext(struct ib_ucontext *ibctx, struct ib_udata *udata)
{
	struct mana_ib_alloc_ucontext_resp resp = {
		.comp_mask = MANA_IB_UCNTX_ALLOC_PDN_SUPPORT | MANA_IB_UCNTX_RC_EXT_SUPPORT,
	};
	struct mana_ib_dev *dev = to_mdev(ibctx->device);
	struct mana_adapter *ad = &dev->ad;
	struct mana_ib_ucontext *ctx = to_mctx(ibctx);
	int err;

	err = ib_is_udata_in_empty(udata);
	if (err)
		return err;

	if (ad->caps.features & MANA_FEATURE_POW2_SQ)
		resp.comp_mask |= MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT;
	err = ib_respond_udata(udata, resp);
	if (err)
		return err;

	if (!mana_ib_adapter_get(ad))
		return MANA_ERR_REMOVING;

	err = mana_ib_doorbell_alloc(ad, &ctx->doorbell, &ctx->db_addr);
	if (!err) {
		guard(mutex)(&dev->lists_lock);
		list_add(&ctx->node, &dev->contexts);
	}
	mana_ib_adapter_put(ad);
	return err;
}

void mana_ib_dealloc_ucontext(struct ib_ucontext *ibctx)
{
	struct mana_ib_dev *dev = to_mdev(ibctx->device);
	struct mana_ib_ucontext *ctx = to_mctx(ibctx);

	scoped_guard(mutex, &dev->lists_lock)
		list_del(&ctx->node);
	iput(ctx->mapped_through);
	mana_ib_object_destroy(&dev->ad, &ctx->doorbell);
}

/* rdma_user_mmap_io() refuses any length but one page, and mappings that are not shared. */
int mana_ib_mmap(struct ib_ucontext *ibctx, struct vm_area_struct *vma)
{
	struct mana_adapter *ad = &to_mdev(ibctx->device)->ad;
	struct inode *inode = vma->vm_file->f_mapping->host;
	struct mana_ib_ucontext *ctx = to_mctx(ibctx);
	int err;

	if (vma->vm_pgoff)
		return -EINVAL;
	if (!mana_ib_adapter_get(ad))
		return MANA_ERR_REMOVING;

	/* A context belongs to one open file, so the inode is the same each time. */
	if (!cmpxchg(&ctx->mapped_through, NULL, inode))
		ihold(inode);
	err = rdma_user_mmap_io(ibctx, vma, PHYS_PFN(ctx->db_addr), PAGE_SIZE,
				pgprot_writecombine(vma->vm_page_prot), NULL);
	mana_ib_adapter_put(ad);
	return err;
}

/*
 * The doorbell pages are about to get new owners, although the core has not yet
 * come to these contexts. Its fault handler gives a process a dummy page instead.
 */
void mana_ib_revoke_doorbells(struct mana_ib_dev *dev)
{
	struct mana_ib_ucontext *ctx;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(ctx, &dev->contexts, node)
		if (ctx->mapped_through)
			unmap_mapping_range(ctx->mapped_through->i_mapping, 0, 0, 1);
}

/*
 * The core revokes the mappings by itself. That this operation exists tells it
 * that removal need not wait for processes to close the device.
 */
void mana_ib_disassociate_ucontext(struct ib_ucontext *ibctx)
{
}
