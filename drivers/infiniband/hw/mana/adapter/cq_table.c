// SPDX-License-Identifier: GPL-2.0
/*
 * From a completion event to its CQ. mana.ko looks the CQ's id up in
 * gc->cq_table, in hard interrupt context under RCU, and warns if the slot is
 * empty. The table has no lock, and an event can still be in the EQ when its CQ
 * is destroyed. So we put a stub in the slot that stays until the adapter is
 * closed. Only the stub's pointer to the CQ comes and goes.
 */

#include <linux/delay.h>
#include <linux/iopoll.h>

#include "adapter/cmd.h"

/* How long a CQ can stall after the adapter has dropped its event */
#define MANA_SWEEP_INTERVAL	(HZ / 2)

struct mana_cq_stub {
	struct gdma_queue entry;		/* never changes once it is published */
	struct mana_cq_sink *sink;
	atomic_t readers;			/* of sink */
};

/* The raw-packet device and the RNIC share one table, so each must know the other's stubs. */
static LIST_HEAD(mana_adapters);
static DEFINE_SPINLOCK(mana_adapters_lock);

/*
 * Readers are counted, although the interrupt holds rcu_read_lock(). A grace period
 * for each CQ that is destroyed would let a process with many hold a removal up.
 */
static struct mana_cq_sink *mana_cq_stub_enter(struct mana_cq_stub *stub)
{
	/* A full barrier. It pairs with the smp_store_mb() in mana_ib_cq_table_del(). */
	atomic_inc_return(&stub->readers);
	/* Pairs with the release in mana_ib_cq_table_add(). */
	return smp_load_acquire(&stub->sink);
}

static void mana_cq_stub_leave(struct mana_cq_stub *stub)
{
	/* Pairs with the acquire in mana_ib_cq_table_del(). */
	atomic_dec_return_release(&stub->readers);
}

static void mana_cq_stub_event(void *context, struct gdma_queue *entry)
{
	struct mana_cq_sink *sink = mana_cq_stub_enter(context);

	if (likely(sink))
		sink->event(sink);
	mana_cq_stub_leave(context);
}

/*
 * When an EQ is nearly full, the adapter replaces completion events by one that
 * names no CQ. mana.ko drops that event, or passes it to at most two CQs. So ask
 * every CQ from time to time whether it has missed one.
 */
static void mana_cq_table_sweep(struct work_struct *work)
{
	struct mana_adapter *ad = container_of(work, struct mana_adapter, sweep.work);
	struct mana_cq_stub *stub;
	unsigned long id;

	xa_for_each(&ad->stubs, id, stub) {
		struct mana_cq_sink *sink = mana_cq_stub_enter(stub);

		if (sink && sink->sweep)
			sink->sweep(sink);
		mana_cq_stub_leave(stub);
	}
	queue_delayed_work(ad->sweep_workqueue, &ad->sweep, MANA_SWEEP_INTERVAL);
}

/* Writeback may be waiting for a lost event, so @workqueue must be WQ_MEM_RECLAIM. */
void mana_ib_sweep_start(struct mana_adapter *ad, struct workqueue_struct *workqueue)
{
	ad->sweep_workqueue = workqueue;
	queue_delayed_work(workqueue, &ad->sweep, MANA_SWEEP_INTERVAL);
}

/* The cancel also stops the sweep from queueing itself. */
void mana_ib_sweep_stop(struct mana_adapter *ad)
{
	cancel_delayed_work_sync(&ad->sweep);
}

void mana_ib_cq_table_init(struct mana_adapter *ad)
{
	xa_init(&ad->stubs);
	INIT_DELAYED_WORK(&ad->sweep, mana_cq_table_sweep);

	guard(spinlock)(&mana_adapters_lock);
	list_add(&ad->node, &mana_adapters);
}

/* Call once our EQs are gone, so that no event can name one of these ids. */
void mana_ib_cq_table_withdraw(struct mana_adapter *ad)
{
	struct mana_cq_stub *stub;
	unsigned long id;

	/* Clear only the slots that still hold our stubs. An id may have a new owner. */
	xa_for_each(&ad->stubs, id, stub)
		cmpxchg(&ad->gc->cq_table[id], &stub->entry, NULL);
	scoped_guard(spinlock, &mana_adapters_lock)
		list_del(&ad->node);
	synchronize_rcu();
}

/* The CQs of an unplugged device use their stubs until they are destroyed. */
void mana_ib_cq_table_free(struct mana_adapter *ad)
{
	struct mana_cq_stub *stub;
	unsigned long id;

	xa_for_each(&ad->stubs, id, stub)
		kfree(stub);
	xa_destroy(&ad->stubs);
}

/* An id has one CQ at a time, so no two calls for it overlap. */
static struct mana_cq_stub *mana_cq_stub_get(struct mana_adapter *ad, u32 cq_id)
{
	struct mana_cq_stub *stub = xa_load(&ad->stubs, cq_id);
	int err;

	if (stub)
		return stub;

	stub = kzalloc_obj(*stub);
	if (!stub)
		return ERR_PTR(-ENOMEM);

	stub->entry.type = GDMA_CQ;
	stub->entry.id = cq_id;
	stub->entry.cq.callback = mana_cq_stub_event;
	stub->entry.cq.context = stub;

	err = xa_insert(&ad->stubs, cq_id, stub, GFP_KERNEL);
	if (err) {
		kfree(stub);
		return ERR_PTR(err);
	}
	return stub;
}

/*
 * Is the slot empty, or does it hold one of our stubs? Compare addresses only: any
 * other occupant is a queue of the netdev's, which may be freed at any moment.
 */
static bool mana_slot_available(struct gdma_queue **slot, u32 cq_id)
{
	struct gdma_queue *occupant = READ_ONCE(*slot);
	struct mana_adapter *ad;

	guard(spinlock)(&mana_adapters_lock);
	list_for_each_entry(ad, &mana_adapters, node) {
		struct mana_cq_stub *stub = xa_load(&ad->stubs, cq_id);

		if (stub && occupant == &stub->entry)
			return true;
	}
	return !occupant;
}

/* Start passing events to @sink. Do so before a work queue uses the CQ. */
int mana_ib_cq_table_add(struct mana_adapter *ad, u32 cq_id, struct mana_cq_sink *sink)
{
	struct mana_cq_stub *stub;
	struct gdma_queue **slot;
	bool available;
	int err;

	if (cq_id >= ad->gc->max_num_cqs)
		return -EPROTO;

	stub = mana_cq_stub_get(ad, cq_id);
	if (IS_ERR(stub))
		return PTR_ERR(stub);

	/* The netdev destroys its CQ before it clears the slot, so a reused id may have to wait. */
	slot = &ad->gc->cq_table[cq_id];
	err = read_poll_timeout(mana_slot_available, available, available,
				USEC_PER_MSEC, 5 * USEC_PER_SEC, false, slot, cq_id);
	if (err)
		return -EBUSY;

	/* Pairs with the acquire in mana_cq_stub_enter(). */
	smp_store_release(&stub->sink, sink);
	/* Pairs with the dependent loads in mana.ko's interrupt handler. */
	smp_store_release(slot, &stub->entry);
	return 0;
}

/*
 * On return the sink is not being called, and will not be again. Call this before
 * the command that destroys the CQ, after which the id may have a new owner at
 * once.
 */
void mana_ib_cq_table_del(struct mana_adapter *ad, u32 cq_id)
{
	struct mana_cq_stub *stub = xa_load(&ad->stubs, cq_id);

	/* Either a reader finds no sink, or we see its count. Pairs with mana_cq_stub_enter(). */
	smp_store_mb(stub->sink, NULL);
	while (atomic_read_acquire(&stub->readers))
		usleep_range(10, 20);
}
