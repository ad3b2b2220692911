// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's completion queues, which are polled through the data path.
 *
 * A CQ is normally one CQ of the adapter. It grows by further ones, called parts, for two
 * reasons. Consumers need larger CQs than the firmware may allow: the iSER initiator, the
 * SRP target, RTRS and SMC-R ask for over 2,048 entries, whatever max_cqe says. And each
 * QP can cause CQEs that stand for no work completion, which its consumer has not allowed
 * for. Each work queue reserves room for all its CQEs in one part, so its completions keep
 * their order. A poll or an arm goes to every part.
 */

#include "verbs/verbs.h"

/* The entries that the core's pool wants of a CQ, if max_cqe allows */
#define MANA_POOL_CQE		4096

static struct mana_cq_part *mana_next_part(const struct mana_cq_part *part)
{
	struct mana_kcq *next = mana_kcq_next(&part->k);

	return next ? container_of(next, struct mana_cq_part, k) : NULL;
}

static void mana_part_event(struct mana_cq_sink *sink)
{
	mana_ib_kcq_event(&container_of(sink, struct mana_cq_part, sink)->k);
}

static void mana_part_sweep(struct mana_cq_sink *sink)
{
	mana_ib_kcq_recover_event(&container_of(sink, struct mana_cq_part, sink)->k);
}

/* The part must be silenced, or never have been in the CQ table. */
static void mana_part_destroy(struct mana_ib_dev *dev, struct mana_cq_part *part)
{
	int err;

	scoped_guard(mutex, &dev->lists_lock)
		list_del(&part->node);
	mana_ib_kcq_cleanup(&part->k);

	err = mana_ib_object_destroy(&dev->ad, &part->hw);
	mana_ib_ring_release(&dev->ad, &part->ring, mana_ib_dma_stopped(&dev->ad, err));
}

static int mana_part_create_hw(struct mana_ib_cq *cq, struct mana_cq_part *part, u32 entries)
{
	struct mana_adapter *ad = &to_mdev(cq->ibcq.device)->ad;
	int err;

	err = mana_ib_ring_alloc(ad, &part->ring, entries * MANA_CQE_SIZE) ?:
	      mana_ib_cmd_create_cq(ad, &part->ring, cq->vector, ad->db_page, &part->hw);
	if (err)
		mana_ib_ring_release(ad, &part->ring, true);
	return err;
}

/* The firmware states no limit on @entries. If it refuses, a smaller ring of @least will do. */
static int mana_part_create(struct mana_ib_cq *cq, struct mana_cq_part *part, u32 entries,
			    u32 least)
{
	struct mana_ib_dev *dev = to_mdev(cq->ibcq.device);
	struct mana_adapter *ad = &dev->ad;
	struct mana_ring ring;
	int err;

	err = mana_part_create_hw(cq, part, entries);
	if (err == -EPROTO && entries > least)
		err = mana_part_create_hw(cq, part, least);
	if (err == -EPROTO)
		return mana_refuse(&dev->ibdev, err,
				   "a CQ: the firmware may be out of CQs (max_cq %u) or of page entries; use fewer connections or queues",
				   ad->caps.max_cq);
	if (err)
		return err;

	ring = mana_ring_of(&part->ring);
	mana_ib_kcq_init(&part->k, &cq->part.k, &cq->ibcq, &ring, ad->db, dev->workqueue,
			 &dev->stats);
	scoped_guard(mutex, &dev->lists_lock)
		list_add(&part->node, &dev->kernel_cqs);

	part->sink.event = mana_part_event;
	part->sink.sweep = mana_part_sweep;
	err = mana_ib_cq_table_add(ad, part->ring.id, &part->sink);
	if (err)
		mana_part_destroy(dev, part);
	return err;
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

	cq->kernel = true;
	cq->claimed = 1;
	cq->vector = attr->comp_vector;
	cq->turn = &cq->part;
	mutex_init(&cq->parts_lock);
	/* The spare room of a ring is for the driver's CQEs, so it is not reported. */
	cq->ibcq.cqe = cqe;
	/* The pool makes CQs of max_cqe entries until one turns out large enough for its caller. */
	if (cqe == MANA_SAFE_ENTRIES) {
		cq->ibcq.cqe = MANA_MAX_CQE;
		cqe = MANA_POOL_CQE;
	}

	guard(mana_noio)();
	return mana_part_create(cq, &cq->part, mana_ib_kcq_entries(cqe), MANA_SAFE_ENTRIES);
}

/*
 * Has @part room for one more work queue? The consumer leaves no more completions unpolled
 * than it has asked for. A queue that is as deep as a whole part gets one to itself, which
 * overflows only if the queue fails when it is full.
 */
static bool mana_part_has_room(const struct mana_ib_cq *cq, const struct mana_cq_part *part,
			       u32 depth, u32 extra)
{
	return min_t(u32, part->requests + depth, cq->ibcq.cqe) +
	       (part->extra ? part->extra + extra : 0) <= part->ring.size / MANA_CQE_SIZE;
}

/* Each part is twice as large as the last, if the firmware allows, so there are few to poll. */
static struct mana_cq_part *mana_cq_add_part(struct mana_ib_cq *cq, struct mana_cq_part *last,
					     u32 depth)
{
	u32 least = roundup_pow_of_two(max(min_t(u32, depth, cq->ibcq.cqe), 1));
	u32 entries = clamp_t(u32, 2 * last->ring.size / MANA_CQE_SIZE, least, 2 * MANA_MAX_CQE);
	struct mana_cq_part *part __free(kfree) = kzalloc_obj(*part);
	int err;

	err = part ? mana_part_create(cq, part, entries, max(least, MANA_SAFE_ENTRIES)) : -ENOMEM;
	if (err)
		return ERR_PTR(err);

	mana_ib_kcq_append(&last->k, &part->k);
	return_ptr(part);
}

/**
 * mana_ib_cq_reserve() - choose the part of a CQ in which a new work queue completes
 * @cq: a kernel CQ
 * @depth: of the work queue
 * @extra: how many CQEs it can have waiting beside one for each request; not 0
 *
 * Context: between mana_ib_adapter_get() and its put.
 * Return: the part, or an ERR_PTR().
 */
struct mana_cq_part *mana_ib_cq_reserve(struct mana_ib_cq *cq, u32 depth, u32 extra)
{
	struct mana_cq_part *part = &cq->part;

	guard(mutex)(&cq->parts_lock);

	while (!mana_part_has_room(cq, part, depth, extra)) {
		part = mana_next_part(part) ?: mana_cq_add_part(cq, part, depth);
		if (IS_ERR(part))
			return part;
	}

	part->requests += depth;
	part->extra += extra;
	return part;
}

/* Undo mana_ib_cq_reserve(), once no CQE of the work queue is left. */
void mana_ib_cq_unreserve(struct mana_ib_cq *cq, struct mana_cq_part *part, u32 depth,
			  u32 extra)
{
	guard(mutex)(&cq->parts_lock);
	part->requests -= depth;
	part->extra -= extra;
}

/* No handler is called after this, but the CQ can still be polled and armed. */
int mana_ib_silence_cq(struct ib_cq *ibcq)
{
	struct mana_cq_part *part;

	for (part = &to_mcq(ibcq)->part; part; part = mana_next_part(part)) {
		mana_ib_cq_table_del(&to_mdev(ibcq->device)->ad, part->ring.id);
		mana_ib_kcq_silence(&part->k);
	}
	return 0;
}

void mana_ib_free_cq(struct ib_cq *ibcq)
{
	struct mana_cq_part *first = &to_mcq(ibcq)->part, *part;
	struct mana_ib_dev *dev = to_mdev(ibcq->device);

	while ((part = mana_next_part(first))) {
		first->k.next = part->k.next;
		mana_part_destroy(dev, part);
		kfree(part);
	}
	mana_part_destroy(dev, first);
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
	struct mana_cq_part *part;

	guard(mutex)(&dev->lists_lock);
	list_for_each_entry(part, &dev->kernel_cqs, node)
		mana_ib_kcq_detach(&part->k);
}

/* A poll that runs out of room stops at one part, and the next poll starts after it. */
static int mana_poll_round(struct mana_ib_cq *cq, int budget, struct ib_wc *wc, bool *waiting)
{
	/* Pairs with the release below, which passes on that of mana_ib_kcq_append(). */
	struct mana_cq_part *start = smp_load_acquire(&cq->turn), *part = start;
	int count = 0;

	do {
		count += mana_ib_kcq_poll(&part->k, budget - count, wc + count);
		*waiting |= !list_empty_careful(&part->k.ready);
		part = mana_next_part(part) ?: &cq->part;
	} while (count < budget && part != start);

	/* Pairs with the acquire above. */
	smp_store_release(&cq->turn, part);
	return count;
}

static noinline int mana_poll_parts(struct mana_ib_cq *cq, int budget, struct ib_wc *wc)
{
	bool waiting = false;
	int count = mana_poll_round(cq, budget, wc, &waiting);

	/* The flush of a send may have been waiting for the receives of a later part. */
	if (waiting && count < budget)
		count += mana_poll_round(cq, budget - count, wc + count, &waiting);
	return count;
}

int mana_ib_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc)
{
	struct mana_ib_cq *cq = to_mcq(ibcq);

	if (unlikely(mana_next_part(&cq->part)))
		return mana_poll_parts(cq, budget, wc);
	return mana_ib_kcq_poll(&cq->part.k, budget, wc);
}

int mana_ib_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	return mana_ib_kcq_arm(&to_mcq(ibcq)->part.k, flags);
}

/* Nothing counts CQEs while the timer runs, so @count only tells whether to wait at all. */
int mana_ib_modify_cq(struct ib_cq *ibcq, u16 count, u16 period)
{
	struct mana_ib_cq *cq = to_mcq(ibcq);
	struct mana_cq_part *part;

	if (!cq->kernel)
		return -EOPNOTSUPP;

	guard(mutex)(&cq->parts_lock);
	for (part = &cq->part; part; part = mana_next_part(part))
		mana_ib_kcq_moderate(&part->k, count > 1 ? period : 0);
	return 0;
}
