// SPDX-License-Identifier: GPL-2.0
/*
 * Completion queues. User space polls and arms its own, and we only pass on their
 * events. A raw-packet CQ is just memory until a work queue uses it: see
 * raw_queue.c. The kernel's are in cq_kernel.c.
 */

#include "verbs/verbs.h"

static void mana_ib_user_cq_event(struct mana_cq_sink *sink)
{
	struct ib_cq *ibcq = &container_of(sink, struct mana_ib_cq, first.sink)->ibcq;

	ibcq->comp_handler(ibcq, ibcq->cq_context);
}

/* The CQ must not be in the CQ table. */
static void mana_ib_user_cq_free(struct mana_ib_cq *cq)
{
	struct mana_adapter *ad = &to_mdev(cq->ibcq.device)->ad;
	int err = cq->raw ? 0 : mana_ib_object_destroy(ad, &cq->first.hw);

	mana_ib_ring_release(ad, &cq->first.ring, mana_ib_dma_stopped(ad, err));
}

/* Releases the ring if it fails. */
static int mana_ib_user_cq_start(struct mana_ib_cq *cq, u32 db_page)
{
	struct mana_adapter *ad = &to_mdev(cq->ibcq.device)->ad;
	struct mana_ib_hwcq *hwcq = &cq->first;
	int err;

	cq->claimed = 1;
	err = mana_ib_cmd_create_cq(ad, &hwcq->ring, cq->vector, db_page, &hwcq->hw);
	if (err) {
		mana_ib_ring_release(ad, &hwcq->ring, true);
		return err;
	}

	err = mana_ib_cq_table_add(ad, hwcq->ring.id, &hwcq->sink);
	if (err)
		mana_ib_user_cq_free(cq);
	return err;
}

int mana_ib_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct mana_ib_cq *cq = to_mcq(ibcq);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;

	if (cq->kernel) {
		mana_ib_destroy_kernel_cq(cq);
		return 0;
	}

	if (!cq->raw)
		mana_ib_cq_table_del(&to_mdev(ibcq->device)->ad, cq->first.ring.id);
	mana_ib_user_cq_free(cq);
	return 0;
}

static int mana_ib_create_user_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
				  struct ib_udata *udata)
{
	struct mana_adapter *ad = &to_mdev(ibcq->device)->ad;
	struct mana_ib_create_cq_resp resp = {};
	struct mana_ib_cq *cq = to_mcq(ibcq);
	struct mana_ib_create_cq cmd;
	u32 size;
	int err;

	err = ib_copy_validate_udata_in_cm(udata, cmd, buf_addr, MANA_IB_CREATE_RNIC_CQ);
	if (err)
		return err;
	if (attr->flags || cmd.reserved0 || cmd.reserved1)
		return -EOPNOTSUPP;

	/* Every other ring of user space needs a CQ, so this refuses those too. */
	err = mana_ib_dma_check_user(to_mdev(ibcq->device));
	if (err)
		return err;

	/* Only a device with both RoCE and raw packets looks at the flag. */
	cq->raw = ad->raw && !(ad->rnic && cmd.comp_mask & MANA_IB_CREATE_RNIC_CQ);

	/* libmana rounds an RNIC CQ up, so it may come to more than max_cqe. */
	if (check_mul_overflow(attr->cqe, MANA_CQE_SIZE, &size) ||
	    !mana_ring_size_ok(size) ||
	    (cq->raw && attr->cqe > (ad->rnic ? MANA_MAX_CQE : ibcq->device->attrs.max_cqe)))
		return -EINVAL;

	cq->vector = attr->comp_vector;
	cq->first.sink.event = mana_ib_user_cq_event;
	ibcq->cqe = attr->cqe;

	err = mana_ib_ring_pin(ad, &cq->first.ring, ibcq->device, cmd.buf_addr, size);
	if (!err && !cq->raw)
		err = mana_ib_user_cq_start(cq, mana_ib_user_db_page(udata));
	if (err)
		return err;

	resp.cqid = cq->first.ring.id;
	err = ib_respond_udata(udata, resp);
	if (err)
		mana_ib_destroy_cq(ibcq, NULL);
	return err;
}

int mana_ib_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		      struct mana_cq_attrs *attrs)
{
	CLASS(mana_live, live)(&to_mdev(ibcq->device)->ad);
	if (!live)
		return MANA_ERR_REMOVING;

	return attrs ? mana_ib_create_user_cq(ibcq, attr, mana_cq_udata(attrs)) :
		       mana_ib_create_kernel_cq(to_mcq(ibcq), attr);
}
