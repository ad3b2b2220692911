// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the limits that the firmware does not state. We offer larger CQs and QPs
 * than any that is known to work. Consumers size their queues by what we offer, and
 * few try again with less. So the probe creates the largest of each, destroys it
 * again, and halves the offer for as long as the firmware refuses.
 */

#include "verbs/verbs.h"

/* Adapters in service take these: a CQ of 128 KiB, and a send ring of 1 MiB. */
#define MANA_KNOWN_CQ_ENTRIES	2048
#define MANA_KNOWN_QP_WR	2048

static int mana_trial_cq_create(struct mana_adapter *ad, struct mana_ring_mem *ring,
				struct mana_object *hw, u32 size)
{
	int err = mana_ib_ring_alloc_trial(ad, ring, size) ?:
		  mana_ib_cmd_create_cq(ad, ring, 0, ad->db_page, hw);

	if (err)
		mana_ib_ring_release(ad, ring, true);
	return err;
}

static void mana_trial_cq_destroy(struct mana_adapter *ad, struct mana_ring_mem *ring,
				  struct mana_object *hw)
{
	mana_ib_ring_release(ad, ring, !mana_ib_object_destroy(ad, hw));
}

static int mana_try_cq(struct mana_ib_dev *dev, u32 entries)
{
	struct mana_ring_mem ring;
	struct mana_object hw;
	int err;

	err = mana_trial_cq_create(&dev->ad, &ring, &hw, entries * MANA_CQE_SIZE);
	if (!err)
		mana_trial_cq_destroy(&dev->ad, &ring, &hw);
	return err;
}

static int mana_try_qp_on(struct mana_adapter *ad, u64 pd, u64 cq, u32 depth)
{
	struct mana_kqp_attr attr = {
		.type = IB_QPT_RC,
		.cap = {
			.max_send_wr = depth,
			.max_recv_wr = depth,
			.max_send_sge = mana_rc_max_send_sge(&ad->caps),
			.max_recv_sge = ad->caps.max_recv_sge,
		},
		.max_read_sge = ad->caps.max_recv_sge,
	};
	struct mana_ring_mem rings[MANA_RC_RINGS] = {};
	struct mana_qp_spec spec = {
		.type = IB_QPT_RC,
		.pd = pd,
		.send_cq = cq,
		.recv_cq = cq,
		.db_page = ad->db_page,
		.cap = attr.cap,
		.fixed_wqe = true,
		.rings = rings,
	};
	u32 i, sizes[MANA_RC_RINGS];
	struct mana_object hw;
	int err = 0;
	bool safe;

	mana_ib_kqp_ring_sizes(&attr, sizes);
	for (i = 0; i < MANA_RC_RINGS && !err; i++)
		err = mana_ib_ring_alloc_trial(ad, &rings[i], sizes[i]);

	err = err ?: mana_ib_cmd_create_qp(ad, &spec, &hw);
	safe = err || !mana_ib_object_destroy(ad, &hw);
	for (i = 0; i < MANA_RC_RINGS; i++)
		mana_ib_ring_release(ad, &rings[i], safe);
	return err;
}

static int mana_try_qp(struct mana_ib_dev *dev, u32 depth)
{
	struct mana_pd_spec spec = { .dma_mr = true, .fast_mr = true };
	struct mana_adapter *ad = &dev->ad;
	struct mana_object pd, cq;
	struct mana_ring_mem ring;
	u32 pdn;
	int err;

	err = mana_ib_cmd_create_pd(ad, &spec, &pd, &pdn);
	if (err)
		return err;

	err = mana_trial_cq_create(ad, &ring, &cq, MANA_RING_MIN);
	if (!err) {
		err = mana_try_qp_on(ad, pd.handle, cq.handle, depth);
		mana_trial_cq_destroy(ad, &ring, &cq);
	}
	mana_ib_object_destroy(ad, &pd);
	return err;
}

/* Lower *@limit until @try succeeds with it, or it is no more than @known. */
static int mana_find_limit(struct mana_ib_dev *dev, int (*try)(struct mana_ib_dev *, u32),
			   u32 *limit, u32 known)
{
	for (; *limit > known; *limit = roundup_pow_of_two(*limit) / 2) {
		int err = try(dev, *limit);

		if (err != -EPROTO)
			return err;
	}
	return 0;
}

/* Set dev->max_cq_entries and dev->max_qp_wr. */
int mana_ib_find_limits(struct mana_ib_dev *dev)
{
	int err;

	dev->max_cq_entries = mana_ib_kcq_ring_size(MANA_MAX_CQE) / MANA_CQE_SIZE;
	err = mana_find_limit(dev, mana_try_cq, &dev->max_cq_entries, MANA_KNOWN_CQ_ENTRIES);
	if (err)
		return err;

	/* All the completions of a work queue must fit in one CQ of the adapter. */
	dev->max_qp_wr = min3(dev->ad.caps.max_qp_wr, MANA_KQP_MAX_WR, dev->max_cq_entries);
	if (!dev->kernel_rc)
		return 0;
	return mana_find_limit(dev, mana_try_qp, &dev->max_qp_wr, MANA_KNOWN_QP_WR);
}
