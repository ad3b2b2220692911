// SPDX-License-Identifier: GPL-2.0
/* Memory of user space: pinned MRs, memory windows, and device memory. */

#include <rdma/ib_umem.h>

#include "verbs/verbs.h"

#define MANA_USER_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE | \
				 IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC | \
				 IB_ACCESS_MW_BIND | IB_ZERO_BASED | IB_ACCESS_OPTIONAL)

struct mana_ib_dm {
	struct ib_dm ibdm;
	struct mana_object hw;
};

#define to_mdm(ptr)	container_of(ptr, struct mana_ib_dm, ibdm)
#define to_mmw(ptr)	container_of(ptr, struct mana_ib_mw, ibmw)

/* Takes over @umem, whether or not it succeeds. */
static struct ib_mr *mana_ib_reg_umem(struct ib_pd *ibpd, struct ib_umem *umem,
				      enum mana_mr_type type, u64 iova, int access)
{
	struct mana_adapter *ad = &to_mdev(ibpd->device)->ad;
	struct mana_mr_spec spec = {
		.type = type,
		.access = access,
		.start = iova,
	};
	struct mana_ib_mr *mr;
	int err;

	CLASS(mana_live, live)(ad);
	err = live ? mana_ib_region_create(ad, umem, iova, &spec.backing) : MANA_ERR_REMOVING;
	if (err) {
		ib_umem_release(umem);
		return ERR_PTR(err);
	}

	mr = mana_ib_mr_create(ibpd, &spec);
	if (IS_ERR(mr)) {
		err = mana_ib_region_destroy(ad, spec.backing);
		mana_ib_umem_release(ad, umem, mana_ib_dma_stopped(ad, err));
		return ERR_CAST(mr);
	}

	mr->umem = umem;
	return &mr->fast.ibmr;
}

struct ib_mr *mana_ib_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
				  MANA_IF_DMAH(struct ib_dmah *dmah) struct ib_udata *udata)
{
	struct ib_umem *umem;
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return ERR_PTR(err);

	if (access & ~MANA_USER_ACCESS)
		return ERR_PTR(-EINVAL);

	err = mana_ib_dma_check_user(to_mdev(ibpd->device));
	if (err)
		return ERR_PTR(err);

	umem = ib_umem_get_va(ibpd->device, start, length, access & ~IB_ACCESS_OPTIONAL);
	if (IS_ERR(umem))
		return ERR_CAST(umem);

	return mana_ib_reg_umem(ibpd, umem,
				access & IB_ZERO_BASED ? MANA_MR_ZERO_BASED : MANA_MR_VIRTUAL,
				iova, access);
}

/* The buffer is pinned, as the adapter cannot follow one that moves. */
struct ib_mr *mana_ib_reg_dmabuf_mr(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova, int fd,
				    int access, MANA_IF_DMAH(struct ib_dmah *dmah)
				    struct mana_dmabuf_attrs *attrs)
{
	struct ib_umem_dmabuf *buf;
	int err;

	if (access & ~MANA_USER_ACCESS)
		return ERR_PTR(-EOPNOTSUPP);

	err = mana_ib_dma_check_user(to_mdev(ibpd->device));
	if (err)
		return ERR_PTR(err);

	buf = ib_umem_dmabuf_get_pinned(ibpd->device, offset, length, fd,
					access & ~IB_ACCESS_OPTIONAL);
	if (IS_ERR(buf))
		return ERR_CAST(buf);

	return mana_ib_reg_umem(ibpd, &buf->umem, MANA_MR_VIRTUAL, iova, access);
}

int mana_ib_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct mana_mr_spec spec = {
		.type = ibmw->type == IB_MW_TYPE_1 ? MANA_MR_WINDOW1 : MANA_MR_WINDOW2,
		.pd = to_mpd(ibmw->pd)->hw.handle,
	};
	struct mana_mr_keys keys;
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return err;

	err = mana_ib_cmd_create_mr(&to_mdev(ibmw->device)->ad, &spec, &to_mmw(ibmw)->hw, &keys);
	if (err)
		return err;

	ibmw->rkey = keys.rkey;
	return 0;
}

int mana_ib_dealloc_mw(struct ib_mw *ibmw)
{
	struct mana_object *hw = &to_mmw(ibmw)->hw;

	return mana_ib_object_try_destroy(&to_mdev(ibmw->device)->ad, hw) ? 0 : hw->result;
}

struct ib_dm *mana_ib_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *ibctx,
			       struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	struct mana_ib_dm *dm;
	int err;

	dm = kzalloc_obj(*dm);
	if (!dm)
		return ERR_PTR(-ENOMEM);

	err = mana_ib_cmd_alloc_dm(&to_mdev(ibdev)->ad, attr, &dm->hw);
	if (err) {
		kfree(dm);
		return ERR_PTR(err);
	}
	return &dm->ibdm;
}

int mana_ib_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct mana_object *hw = &to_mdm(ibdm)->hw;

	if (!mana_ib_object_try_destroy(&to_mdev(ibdm->device)->ad, hw))
		return hw->result;

	kfree(to_mdm(ibdm));
	return 0;
}

/* The core has checked the range, and that the MR is zero-based. */
struct ib_mr *mana_ib_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
				struct uverbs_attr_bundle *attrs)
{
	struct mana_mr_spec spec = {
		.type = MANA_MR_DM,
		.access = attr->access_flags,
		.backing = to_mdm(ibdm)->hw.handle,
		.start = attr->offset,
		.length = attr->length,
	};
	struct mana_ib_mr *mr;

	if (attr->access_flags & ~MANA_USER_ACCESS)
		return ERR_PTR(-EOPNOTSUPP);

	mr = mana_ib_mr_create(ibpd, &spec);
	return IS_ERR(mr) ? ERR_CAST(mr) : &mr->fast.ibmr;
}
