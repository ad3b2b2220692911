// SPDX-License-Identifier: GPL-2.0
/*
 * Completion queues. The kernel's are polled through the data path. User space
 * polls and arms its own, and we only pass on their events. A raw-packet CQ is
 * just memory until a work queue uses it: see raw_queue.c.
 */

#include "verbs/verbs.h"

static void mana_ib_user_cq_event(struct mana_cq_sink *sink)
{
	struct ib_cq *ibcq = &container_of(sink, struct mana_ib_cq, sink)->ibcq;

	ibcq->comp_handler(ibcq, ibcq->cq_context);
}

static void mana_ib_kernel_cq_event(struct mana_cq_sink *sink)
{
	mana_ib_kcq_event(&container_of(sink, struct mana_ib_cq, sink)->k);
}

static void mana_ib_kernel_cq_sweep(struct mana_cq_sink *sink)
{
	mana_ib_kcq_recover_event(&container_of(sink, struct mana_ib_cq, sink)->k);
}

/* The CQ must be silenced, or never have been in the CQ table. */
static void mana_ib_cq_free(struct mana_ib_cq *cq)
{
	struct mana_ib_dev *dev = to_mdev(cq->ibcq.device);
	struct mana_adapter *ad = &dev->ad;
	int err = 0;

	if (cq->kernel) {
		scoped_guard(mutex, &dev->lists_lock)
			list_del(&cq->node);
		mana_ib_kcq_cleanup(&cq->k);
	}
	if (!cq->raw)
		err = mana_ib_object_destroy(ad, &cq->hw);
	mana_ib_ring_release(ad, &cq->ring, mana_ib_dma_stopped(ad, err));
}

/* Releases the ring if it fails. */
static int mana_ib_cq_start(struct mana_ib_cq *cq, u32 db_page)
{
	struct mana_ib_dev *dev = to_mdev(cq->ibcq.device);
	struct mana_adapter *ad = &dev->ad;
	int err;

	cq->claimed = 1;
	err = mana_ib_cmd_create_cq(ad, &cq->ring, cq->vector, db_page, &cq->hw);
	if (err) {
		mana_ib_ring_release(ad, &cq->ring, true);
		return err;
	}

	if (cq->kernel) {
		struct mana_ring ring = mana_ring_of(&cq->ring);

		mana_ib_kcq_init(&cq->k, &cq->ibcq, &ring, ad->db, dev->workqueue, &dev->stats);
		scoped_guard(mutex, &dev->lists_lock)
			list_add(&cq->node, &dev->kernel_cqs);
	}

	err = mana_ib_cq_table_add(ad, cq->ring.id, &cq->sink);
	if (err)
		mana_ib_cq_free(cq);
	return err;
}

/* No handler is called after this, but the CQ can still be polled and armed. */
static int mana_ib_silence_cq(struct ib_cq *ibcq)
{
	struct mana_adapter *ad = &to_mdev(ibcq->device)->ad;
	struct mana_ib_cq *cq = to_mcq(ibcq);

	if (!cq->raw)
		mana_ib_cq_table_del(ad, cq->ring.id);
	if (cq->kernel)
		mana_ib_kcq_silence(&cq->k);
	return 0;
}

static void mana_ib_free_cq(struct ib_cq *ibcq)
{
	mana_ib_cq_free(to_mcq(ibcq));
}

static int mana_ib_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	int err = ib_no_udata_io(udata);

	if (err)
		return err;

	mana_ib_silence_cq(ibcq);
	mana_cancel_core_poller(ibcq);
	mana_ib_free_cq(ibcq);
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

	/* Only a device with both RoCE and raw packets looks at the flag. */
	cq->raw = ad->raw && !(ad->rnic && cmd.comp_mask & MANA_IB_CREATE_RNIC_CQ);

	/* libmana rounds an RNIC CQ up, so it may come to more than max_cqe. */
	if (check_mul_overflow(attr->cqe, MANA_CQE_SIZE, &size) ||
	    !mana_ring_size_ok(size) ||
	    (cq->raw && attr->cqe > ibcq->device->attrs.max_cqe))
		return -EINVAL;

	cq->vector = attr->comp_vector;
	cq->sink.event = mana_ib_user_cq_event;
	ibcq->cqe = attr->cqe;

	err = mana_ib_ring_pin(ad, &cq->ring, ibcq->device, cmd.buf_addr, size);
	if (!err && !cq->raw)
		err = mana_ib_cq_start(cq, mana_ib_user_db_page(udata));
	if (err)
		return err;

	resp.cqid = cq->ring.id;
	err = ib_respond_udata(udata, resp);
	if (err)
		mana_ib_destroy_cq(ibcq, NULL);
	return err;
}

static int mana_ib_create_kernel_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr)
{
	struct mana_adapter *ad = &to_mdev(ibcq->device)->ad;
	struct mana_ib_cq *cq = to_mcq(ibcq);
	int err;

	if (attr->flags || !ad->rnic)
		return -EOPNOTSUPP;
	if (attr->cqe > ibcq->device->attrs.max_cqe || attr->comp_vector >= ad->nr_vectors)
		return -EINVAL;

	cq->kernel = true;
	cq->vector = attr->comp_vector;
	cq->sink.event = mana_ib_kernel_cq_event;
	cq->sink.sweep = mana_ib_kernel_cq_sweep;
	/* Report no more than was asked for: the ring's spare room is for the driver's CQEs. */
	ibcq->cqe = attr->cqe;

	guard(mana_noio)();
	err = mana_ib_ring_alloc(ad, &cq->ring, mana_ib_kcq_ring_size(attr->cqe));
	return err ?: mana_ib_cq_start(cq, ad->db_page);
}

static int mana_ib_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			     struct mana_cq_attrs *attrs)
{
	struct mana_adapter *ad = &to_mdev(ibcq->device)->ad;
	int err;

	if (!mana_ib_adapter_get(ad))
		return MANA_ERR_REMOVING;

	err = attrs ? mana_ib_create_user_cq(ibcq, attr, mana_cq_udata(attrs)) :
		      mana_ib_create_kernel_cq(ibcq, attr);
	mana_ib_adapter_put(ad);
	return err;
}

/* The adapter is about to be closed. Kernel CQs can still be polled and armed afterwards. */
void mana_ib_detach_cqs(struct mana_ib_dev *dev)
{
	struct mana_ib_cq *cq;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(cq, &dev->kernel_cqs, node)
		mana_ib_kcq_detach(&cq->k);
}

const struct ib_device_ops mana_ib_cq_ops = {
	.create_cq = mana_ib_create_cq,
	.destroy_cq = mana_ib_destroy_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, mana_ib_cq, ibcq),
};

static int mana_ib_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc)
{
	return mana_ib_kcq_poll(&to_mcq(ibcq)->k, budget, wc);
}

static int mana_ib_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	return mana_ib_kcq_arm(&to_mcq(ibcq)->k, flags);
}

const struct ib_device_ops mana_ib_kernel_cq_ops = {
	.poll_cq = mana_ib_poll_cq,
	.req_notify_cq = mana_ib_req_notify_cq,

	MANA_IF_PRE_DESTROY_CQ(.post_destroy_cq = mana_ib_free_cq,
			       .pre_destroy_cq = mana_ib_silence_cq)
};
