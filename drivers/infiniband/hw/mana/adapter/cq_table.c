// SPDX-License-Identifier: GPL-2.0
/*
 * From a completion event to its CQ. mana.ko looks the CQ's id up in a table
 * that it shares with us, in hard interrupt context under RCU, and warns if it
 * finds nothing. The table has no lock, and an event can still be queued when
 * its CQ dies. So what we put there is a stub that stays until the adapter is
 * closed, and only its pointer to the CQ comes and goes.
 */

#include <linux/iopoll.h>

#include "adapter/cmd.h"

/* How long a CQ can stall after the adapter has dropped its event */
#define MANA_SWEEP_INTERVAL	(HZ / 2)

struct mana_route {
	struct gdma_queue stub;		/* never changes once it is published */
	struct mana_cq_sink __rcu *sink;
};

/* The raw-packet device and the RNIC share one table, so each must know the other's stubs. */
static LIST_HEAD(mana_adapters);
static DEFINE_SPINLOCK(mana_adapters_lock);

static void mana_route_event(void *context, struct gdma_queue *stub)
{
	struct mana_route *route = context;
	struct mana_cq_sink *sink = rcu_dereference(route->sink);

	if (likely(sink))
		sink->event(sink);
}

/*
 * A crowded EQ replaces completion events by one that names no CQ. mana.ko
 * drops that, or passes it to at most two CQs, so we have to look.
 */
static void mana_routes_sweep(struct work_struct *work)
{
	struct mana_adapter *ad = container_of(work, struct mana_adapter, sweep.work);
	struct mana_route *route;
	unsigned long id;

	xa_for_each(&ad->routes, id, route) {
		struct mana_cq_sink *sink;

		guard(rcu)();
		sink = rcu_dereference(route->sink);
		if (sink && sink->sweep)
			sink->sweep(sink);
	}
	queue_delayed_work(ad->sweep_wq, &ad->sweep, MANA_SWEEP_INTERVAL);
}

/* Writeback may be waiting for a lost event, so @wq must be WQ_MEM_RECLAIM. */
void mana_sweep_start(struct mana_adapter *ad, struct workqueue_struct *wq)
{
	ad->sweep_wq = wq;
	queue_delayed_work(wq, &ad->sweep, MANA_SWEEP_INTERVAL);
}

/* Before the adapter is closed. Only the sweep queues itself, and a cancel stops that. */
void mana_sweep_stop(struct mana_adapter *ad)
{
	cancel_delayed_work_sync(&ad->sweep);
}

void mana_routes_init(struct mana_adapter *ad)
{
	xa_init(&ad->routes);
	INIT_DELAYED_WORK(&ad->sweep, mana_routes_sweep);

	guard(spinlock)(&mana_adapters_lock);
	list_add(&ad->node, &mana_adapters);
}

/* Once our EQs are gone, so that no event names one of these ids. */
void mana_routes_cleanup(struct mana_adapter *ad)
{
	struct mana_route *route;
	unsigned long id;

	/* The id may be somebody else's by now. */
	xa_for_each(&ad->routes, id, route)
		cmpxchg(&ad->gc->cq_table[id], &route->stub, NULL);
	scoped_guard(spinlock, &mana_adapters_lock)
		list_del(&ad->node);
	synchronize_rcu();

	xa_for_each(&ad->routes, id, route)
		kfree(route);
	xa_destroy(&ad->routes);
}

/* An id has one CQ at a time, so no two calls for it overlap. */
static struct mana_route *mana_route_get(struct mana_adapter *ad, u32 cq_id)
{
	struct mana_route *route = xa_load(&ad->routes, cq_id);
	int err;

	if (route)
		return route;

	route = kzalloc_obj(*route);
	if (!route)
		return ERR_PTR(-ENOMEM);

	route->stub.type = GDMA_CQ;
	route->stub.id = cq_id;
	route->stub.cq.callback = mana_route_event;
	route->stub.cq.context = route;

	err = xa_insert(&ad->routes, cq_id, route, GFP_KERNEL);
	if (err) {
		kfree(route);
		return ERR_PTR(err);
	}
	return route;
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
		struct mana_route *route = xa_load(&ad->routes, cq_id);

		if (route && occupant == &route->stub)
			return true;
	}
	return !occupant;
}

/* Start passing events to @sink. Do so before a work queue uses the CQ. */
int mana_route_add(struct mana_adapter *ad, u32 cq_id, struct mana_cq_sink *sink)
{
	struct mana_route *route;
	struct gdma_queue **slot;
	bool available;
	int err;

	if (cq_id >= ad->gc->max_num_cqs)
		return -EPROTO;

	route = mana_route_get(ad, cq_id);
	if (IS_ERR(route))
		return PTR_ERR(route);

	/* The netdev releases an id first and clears its slot a little later. */
	slot = &ad->gc->cq_table[cq_id];
	err = read_poll_timeout(mana_slot_available, available, available,
				USEC_PER_MSEC, 5 * USEC_PER_SEC, false, slot, cq_id);
	if (err)
		return -EBUSY;

	rcu_assign_pointer(route->sink, sink);
	/* Pairs with the dependent loads in mana.ko's interrupt handler. */
	smp_store_release(slot, &route->stub);
	return 0;
}

/*
 * No call into the sink is running on return. Do this before the command that
 * destroys the CQ, after which its id may have a new owner at once.
 */
void mana_route_del(struct mana_adapter *ad, u32 cq_id)
{
	struct mana_route *route = xa_load(&ad->routes, cq_id);

	RCU_INIT_POINTER(route->sink, NULL);
	synchronize_rcu();
}
