// SPDX-License-Identifier: GPL-2.0
/* Protection domains. */

#include "verbs/verbs.h"

static int mana_ib_user_pd_flags(struct ib_udata *udata, u32 *flags)
{
	struct mana_ib_alloc_pd cmd = {};
	int err;

	if (udata->inlen) {
		err = ib_copy_validate_udata_in_cm(udata, cmd, reserved, MANA_IB_PD_SHORT_PDN);
		if (err)
			return err;
		if (cmd.reserved)
			return -EOPNOTSUPP;
	}

	*flags = cmd.comp_mask & MANA_IB_PD_SHORT_PDN ? MANA_PD_SHORT_PDN : 0;
	return 0;
}

static int mana_ib_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibpd->device);
	struct mana_ib_alloc_pd_resp resp = {};
	struct mana_ib_pd *pd = to_mpd(ibpd);
	/* Keys for bus addresses are for the kernel alone. */
	u32 flags = MANA_PD_DMA_MR | (dev->kernel_rc ? MANA_PD_FAST_MR : 0);
	int err;

	if (udata) {
		err = mana_ib_user_pd_flags(udata, &flags);
		if (err)
			return err;
	}

	err = mana_cmd_create_pd(&dev->ad, flags, &pd->handle, &pd->pdn);
	if (err)
		return err;

	mutex_init(&pd->raw_lock);
	if (!udata)
		return 0;

	resp.pdn = pd->pdn;
	err = ib_respond_udata(udata, resp);
	if (err)
		mana_cmd_destroy_pd(&dev->ad, pd->handle);
	return err;
}

/*
 * A refusal is not passed on. The firmware refuses for good if it has kept a QP
 * of this PD, and then the program's context could never be closed.
 */
static int mana_ib_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	int err = ib_no_udata_io(udata);

	if (!err)
		mana_cmd_destroy_pd(&to_mdev(ibpd->device)->ad, to_mpd(ibpd)->handle);
	return err;
}

const struct ib_device_ops mana_ib_pd_ops = {
	.alloc_pd = mana_ib_alloc_pd,
	.dealloc_pd = mana_ib_dealloc_pd,

	INIT_RDMA_OBJ_SIZE(ib_pd, mana_ib_pd, ibpd),
};
