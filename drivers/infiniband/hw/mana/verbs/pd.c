// SPDX-License-Identifier: GPL-2.0
/* Protection domains. */

#include "verbs/verbs.h"

int mana_ib_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibpd->device);
	/* A key for bus addresses reaches all of memory, so user space must not get one. */
	struct mana_pd_spec spec = { .dma_mr = !udata, .fast_mr = !udata && dev->kernel_rc };
	struct mana_ib_alloc_pd_resp resp = {};
	struct mana_ib_pd *pd = to_mpd(ibpd);
	struct mana_ib_alloc_pd cmd;
	int err;

	if (udata && udata->inlen) {
		err = ib_copy_validate_udata_in_cm(udata, cmd, reserved, MANA_IB_PD_SHORT_PDN);
		if (err)
			return err;
		if (cmd.reserved)
			return -EOPNOTSUPP;
		spec.short_pdn = cmd.comp_mask & MANA_IB_PD_SHORT_PDN;
	}

	if (!udata)
		mana_ib_flush_destroys(dev);
	err = mana_ib_cmd_create_pd(&dev->ad, &spec, &pd->hw, &pd->pdn);
	if (err)
		return err;

	mutex_init(&pd->raw_lock);
	if (!udata) {
		mana_ib_quirk_keep_name(&ibpd->res);
		mana_ib_quirk_count_pd(ibpd, 1);
		scoped_guard(mutex, &dev->lists_lock)
			list_add(&pd->node, &dev->kernel_pds);
		return 0;
	}

	resp.pdn = pd->pdn;
	err = ib_respond_udata(udata, resp);
	if (err)
		mana_ib_object_destroy(&dev->ad, &pd->hw);
	return err;
}

/*
 * Do not pass a refusal on. If the firmware has failed to destroy a QP of this PD
 * it refuses for ever, and the user context could then never be closed.
 */
int mana_ib_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibpd->device);
	struct mana_ib_pd *pd = to_mpd(ibpd);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;

	if (!mana_ib_destroy_async(dev, &ibpd->res, &pd->hw, NULL, 0))
		mana_ib_object_destroy(&dev->ad, &pd->hw);
	if (!udata) {
		scoped_guard(mutex, &dev->lists_lock)
			list_del(&pd->node);
		mana_ib_quirk_count_pd(ibpd, -1);
	}
	return 0;
}
