// SPDX-License-Identifier: GPL-2.0
/* The kernel's completion queues: making and destroying their rings. See datapath/cq.c. */

#include "verbs/verbs.h"

/* The entries that the core's pool wants of a CQ, if max_cqe allows */
#define MANA_POOL_CQE		4096

/* The first ring for deferred sends. It has room for two of NVMe's send queues. */
#define MANA_SEND_RING_CQE	1024

#define to_mhwcq(ptr)	container_of(ptr, struct mana_ib_hwcq, k)

static void mana_hwcq_event(struct mana_cq_sink *sink)
{
	mana_ib_hwcq_event(&container_of(sink, struct mana_ib_hwcq, sink)->k);
}

static void mana_hwcq_sweep(struct mana_cq_sink *sink)
{
	mana_ib_hwcq_recover_event(&container_of(sink, struct mana_ib_hwcq, sink)->k);
}

/* The CQ must be silenced, or the ring never have been in the CQ table. */
static void mana_hwcq_destroy(struct mana_ib_dev *dev, struct mana_ib_hwcq *hwcq)
{
	int err;

	scoped_guard(mutex, &dev->lists_lock)
		list_del(&hwcq->node);
	mana_ib_hwcq_cleanup(&hwcq->k);
	if (mana_ib_destroy_async(dev, &hwcq->k.kcq->ibcq->res, &hwcq->hw, &hwcq->ring, 1))
		return;

	err = mana_ib_object_destroy(&dev->ad, &hwcq->hw);
	mana_ib_ring_release(&dev->ad, &hwcq->ring, mana_ib_dma_stopped(&dev->ad, err));
}

static int mana_hwcq_create_hw(struct mana_ib_cq *cq, struct mana_ib_hwcq *hwcq, u32 entries)
{
	struct mana_adapter *ad = &to_mdev(cq->ibcq.device)->ad;
	int err;

	err = mana_ib_ring_alloc(ad, &hwcq->ring, entries * MANA_CQE_SIZE) ?:
	      mana_ib_cmd_create_cq(ad, &hwcq->ring, cq->eq_vector, ad->db_page, &hwcq->hw);
	if (err)
		mana_ib_ring_release(ad, &hwcq->ring, true);
	return err;
}

/* The firmware states no limit on @entries. If it refuses, a smaller ring of @least will do. */
static int mana_hwcq_create(struct mana_ib_cq *cq, struct mana_ib_hwcq *hwcq, u32 entries,
			    u32 least)
{
	struct mana_ib_dev *dev = to_mdev(cq->ibcq.device);
	struct mana_adapter *ad = &dev->ad;
	struct mana_ring ring;
	int err;

	err = mana_hwcq_create_hw(cq, hwcq, entries);
	if (err == -EPROTO && entries > least)
		err = mana_hwcq_create_hw(cq, hwcq, least);
	if (err)
		return err;

	ring = mana_ring_of(&hwcq->ring);
	mana_ib_hwcq_init(&hwcq->k, &cq->k, &ring, ad->db);
	scoped_guard(mutex, &dev->lists_lock)
		list_add(&hwcq->node, &dev->kernel_cqs);

	hwcq->sink.event = mana_hwcq_event;
	hwcq->sink.sweep = mana_hwcq_sweep;
	err = mana_ib_cq_table_add(ad, hwcq->ring.id, &hwcq->sink);
	if (err)
		mana_hwcq_destroy(dev, hwcq);
	return err;
}

/* For the result of making a ring that is needed */
static int mana_cq_explain(struct mana_ib_cq *cq, int err)
{
	if (err != -EPROTO)
		return err;
	return mana_refuse(cq->ibcq.device, err,
			   "a CQ: the firmware may be out of CQs (max_cq %u) or of page entries; use fewer connections or queues",
			   to_mdev(cq->ibcq.device)->ad.caps.max_cq);
}

int mana_ib_create_kernel_cq(struct mana_ib_cq *cq, const struct ib_cq_init_attr *attr)
{
	struct mana_ib_dev *dev = to_mdev(cq->ibcq.device);
	u32 cqe = attr->cqe;

	if (attr->flags || !dev->ad.rnic)
		return -EOPNOTSUPP;
	if (attr->comp_vector >= dev->ad.nr_vectors)
		return -EINVAL;
	if (attr->cqe > MANA_MAX_CQE)
		return mana_refuse(&dev->ibdev, -EINVAL,
				   "a CQ of %u entries: the limit is %u; use shorter queues",
				   attr->cqe, MANA_MAX_CQE);

	mana_ib_quirk_keep_name(&cq->ibcq.res);
	cq->kernel = true;
	cq->claimed = 1;
	cq->vector = attr->comp_vector;
	mana_ib_kcq_init(&cq->k, &cq->first.k, &cq->ibcq, dev->workqueue, &dev->stats);
	mutex_init(&cq->rings_lock);
	/* The spare room of a ring is for the driver's CQEs, so it is not reported. */
	cq->ibcq.cqe = cqe;
	/* The pool makes CQs of max_cqe entries until one turns out large enough for its caller. */
	if (cqe == MANA_SAFE_ENTRIES) {
		cq->ibcq.cqe = MANA_MAX_CQE;
		cqe = MANA_POOL_CQE;
	}

	mana_ib_flush_destroys(dev);
	guard(mana_noio)();
	cq->eq_vector = mana_ib_local_vector(&dev->ad, cq->vector);
	return mana_cq_explain(cq, mana_hwcq_create(cq, &cq->first, mana_ib_kcq_entries(cqe),
						    MANA_SAFE_ENTRIES));
}

/* Each ring is twice as large as the last of its kind, so there are few to poll. */
static u32 mana_cq_next_size(const struct mana_ib_cq *cq, bool deferrable)
{
	u32 entries = min_t(u32, 1 << cq->k.first->ring.order, MANA_SEND_RING_CQE);
	const struct mana_hwcq *ring;

	for (ring = cq->k.first; ring; ring = ring->next)
		if (ring->deferrable == deferrable)
			entries = 2 << ring->ring.order;
	return entries;
}

static struct mana_ib_hwcq *mana_cq_add_ring(struct mana_ib_cq *cq, u32 depth, bool deferrable)
{
	u32 least = roundup_pow_of_two(max(min_t(u32, depth, cq->ibcq.cqe), 1));
	u32 entries = clamp_t(u32, mana_cq_next_size(cq, deferrable), least, 2 * MANA_MAX_CQE);
	struct mana_ib_hwcq *hwcq __free(kfree) = kzalloc_obj(*hwcq);
	int err;

	err = hwcq ? mana_hwcq_create(cq, hwcq, entries, max(least, MANA_SAFE_ENTRIES)) : -ENOMEM;
	if (err)
		return ERR_PTR(deferrable ? err : mana_cq_explain(cq, err));

	mana_ib_kcq_append(&cq->k, &hwcq->k);
	return_ptr(hwcq);
}

/**
 * mana_ib_cq_reserve() - make room for the CQEs of a new work queue
 * @cq: a kernel CQ
 * @depth: of the work queue
 * @extra: how many CQEs it can have waiting beside one for each request; not 0
 * @deferrable: it is a send queue whose completions may be deferred
 *
 * Context: between mana_ib_adapter_get() and its put.
 * Return: the ring in which it is to complete, or an ERR_PTR().
 */
struct mana_ib_hwcq *mana_ib_cq_reserve(struct mana_ib_cq *cq, u32 depth, u32 extra,
					bool deferrable)
{
	struct mana_ib_hwcq *hwcq;
	struct mana_hwcq *found;

	guard(mutex)(&cq->rings_lock);

	found = mana_ib_kcq_find_room(&cq->k, depth, extra, deferrable);
	hwcq = found ? to_mhwcq(found) : mana_cq_add_ring(cq, depth, deferrable);
	if (!IS_ERR(hwcq)) {
		/* Polls read it with no lock. If it changes, the ring is still empty. */
		WRITE_ONCE(hwcq->k.deferrable, deferrable);
		hwcq->k.requests += depth;
		hwcq->k.extra += extra;
	}
	return hwcq;
}

/* Undo mana_ib_cq_reserve(), once no CQE of the work queue is left. */
void mana_ib_cq_unreserve(struct mana_ib_cq *cq, struct mana_ib_hwcq *hwcq, u32 depth, u32 extra)
{
	guard(mutex)(&cq->rings_lock);
	hwcq->k.requests -= depth;
	hwcq->k.extra -= extra;
}

/* No handler is called after this, but the CQ can still be polled and armed. */
int mana_ib_silence_cq(struct ib_cq *ibcq)
{
	struct mana_kcq *kcq = &to_mcq(ibcq)->k;
	struct mana_hwcq *ring;

	for (ring = kcq->first; ring; ring = ring->next)
		mana_ib_cq_table_del(&to_mdev(ibcq->device)->ad, ring->ring.mem.id);
	mana_ib_kcq_silence(kcq);
	return 0;
}

void mana_ib_free_cq(struct ib_cq *ibcq)
{
	struct mana_hwcq *first = to_mcq(ibcq)->k.first, *ring, *next;

	for (ring = first; ring; ring = next) {
		next = ring->next;
		mana_hwcq_destroy(to_mdev(ibcq->device), to_mhwcq(ring));
		if (ring != first)
			kfree(to_mhwcq(ring));
	}
}

void mana_ib_destroy_kernel_cq(struct mana_ib_cq *cq)
{
	mana_ib_silence_cq(&cq->ibcq);
	mana_cancel_core_poller(&cq->ibcq);
	mana_ib_free_cq(&cq->ibcq);
}

/* The adapter is about to be closed. Kernel CQs can still be polled and armed afterwards. */
void mana_ib_detach_cqs(struct mana_ib_dev *dev)
{
	struct mana_ib_hwcq *hwcq;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(hwcq, &dev->kernel_cqs, node)
		mana_ib_hwcq_detach(&hwcq->k);
}

int mana_ib_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc)
{
	return mana_kcq_poll(&to_mcq(ibcq)->k, budget, wc);
}

int mana_ib_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	return mana_ib_kcq_arm(&to_mcq(ibcq)->k, flags);
}

/* Nothing counts CQEs while the timer runs, so @count only tells whether to wait at all. */
int mana_ib_modify_cq(struct ib_cq *ibcq, u16 count, u16 period)
{
	if (!to_mcq(ibcq)->kernel)
		return -EOPNOTSUPP;

	/* The core's DIM looks for periods of a few microseconds, in which no second I/O ends. */
	if (!ibcq->dim)
		WRITE_ONCE(to_mcq(ibcq)->k.period, count > 1 ? period : 0);
	return 0;
}
