// SPDX-License-Identifier: GPL-2.0
/* User contexts. Each has a doorbell page, which rings its own queues only. */

#include "verbs/verbs.h"

static int mana_ib_alloc_ucontext(struct ib_ucontext *ibctx, struct ib_udata *udata)
{
	struct mana_ib_alloc_ucontext_resp resp = {
		.comp_mask = MANA_IB_UCNTX_ALLOC_PDN_SUPPORT | MANA_IB_UCNTX_RC_EXT_SUPPORT,
	};
	struct mana_adapter *ad = &to_mdev(ibctx->device)->ad;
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

	return mana_ib_doorbell_alloc(ad, &ctx->db_page, &ctx->db_addr);
}

static void mana_ib_dealloc_ucontext(struct ib_ucontext *ibctx)
{
	mana_ib_doorbell_free(&to_mdev(ibctx->device)->ad, to_mctx(ibctx)->db_page);
}

/* rdma_user_mmap_io() refuses any length but one page, and mappings that are not shared. */
static int mana_ib_mmap(struct ib_ucontext *ibctx, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff)
		return -EINVAL;

	return rdma_user_mmap_io(ibctx, vma, PHYS_PFN(to_mctx(ibctx)->db_addr), PAGE_SIZE,
				 pgprot_writecombine(vma->vm_page_prot), NULL);
}

/*
 * The core revokes the mappings by itself. That this operation exists tells it
 * that removal need not wait for processes to close the device.
 */
static void mana_ib_disassociate_ucontext(struct ib_ucontext *ibctx)
{
}

const struct ib_device_ops mana_ib_context_ops = {
	.alloc_ucontext = mana_ib_alloc_ucontext,
	.dealloc_ucontext = mana_ib_dealloc_ucontext,
	.disassociate_ucontext = mana_ib_disassociate_ucontext,
	.mmap = mana_ib_mmap,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, mana_ib_ucontext, ibucontext),
};
