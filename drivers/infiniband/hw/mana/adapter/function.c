// SPDX-License-Identifier: GPL-2.0
/*
 * What the driver remembers of a PCI function from one probe to the next: its
 * adapters, including closed ones whose RDMA device is still registered, and its quarantine.
 *
 * If the firmware does not confirm that an object is destroyed, the adapter may
 * still write to that object's memory. Such memory stays mapped, in quarantine,
 * until one of these shows that DMA has ended:
 *
 * - The firmware has destroyed the RNIC's adapter object, or after servicing no
 *   longer knows it. Its QPs and CQs cannot outlive it.
 * - mana.ko has torn the command channel down and made a new one, as in a reset.
 * - mana.ko has been unbound from the function, which turns bus mastering off.
 *
 * The notice of a reset shows nothing: it is only a request to the driver.
 */

#include "adapter/cmd.h"

#define MANA_ALL_ADAPTERS	0

/* mana.ko can spend over four minutes on a reset, waiting for its Ethernet frames. */
#define MANA_RESET_WAIT_S	300

/**
 * struct mana_function - a PCI function that we have probed
 * @node: in mana_functions
 * @dev: the function, with a reference
 * @bound: mana.ko is bound to it, and will run mana_function_unbound() when it leaves
 * @eth_adev: the Ethernet auxiliary device, with a reference. If this is no longer registered,
 *	mana.ko is resetting the function, or has reset it since we probed.
 * @had_rnic: an RNIC has been opened since mana.ko was bound
 * @adapters: from their opening until they are freed
 * @quarantine: of &struct mana_quarantined
 * @pages: the size of all that is in it
 * @suspect: the serial number of the last RNIC whose adapter object may still exist
 * @suspect_handle: that object
 */
struct mana_function {
	struct list_head node;
	struct device *dev;
	bool bound;
	struct device *eth_adev;
	bool had_rnic;
	struct list_head adapters;
	struct list_head quarantine;
	unsigned long pages;
	u64 suspect;
	u64 suspect_handle;
};

struct mana_quarantined {
	struct list_head node;
	u64 owner;		/* the serial number of its adapter */
	unsigned long pages;
	mana_release_fn *release;
	u64 memory[];		/* the argument of release */
};

/* Protects all of the above. No command is sent under it. */
static DEFINE_MUTEX(mana_functions_lock);
static LIST_HEAD(mana_functions);
static DECLARE_WAIT_QUEUE_HEAD(mana_adapter_freed);

static void mana_function_end_dma(struct mana_function *fn, u64 owner)
{
	struct mana_quarantined *entry, *next;
	struct mana_adapter *ad;

	lockdep_assert_held(&mana_functions_lock);

	list_for_each_entry(ad, &fn->adapters, function_node)
		if (owner == MANA_ALL_ADAPTERS || owner == ad->serial)
			complete_all(&ad->dma_ended);

	list_for_each_entry_safe(entry, next, &fn->quarantine, node) {
		if (owner != MANA_ALL_ADAPTERS && owner != entry->owner)
			continue;
		entry->release(fn->dev, entry->memory);
		fn->pages -= entry->pages;
		list_del(&entry->node);
		kfree(entry);
	}

	if (owner == MANA_ALL_ADAPTERS || owner == fn->suspect)
		fn->suspect = 0;
}

static void mana_function_forget_channel(struct mana_function *fn)
{
	mana_function_end_dma(fn, MANA_ALL_ADAPTERS);
	put_device(fn->eth_adev);
	fn->eth_adev = NULL;
}

/* This unlocks the function, whose lock has shown that mana_function_unbound() is not running. */
static void mana_function_free(struct mana_function *fn)
{
	if (fn->pages)
		dev_warn(fn->dev, "leaking %lu pages that the adapter may still write to\n",
			 fn->pages);
	device_unlock(fn->dev);
	put_device(fn->eth_adev);
	put_device(fn->dev);
	kfree(fn);
}

/* Soon, because a VF that returns while its old pci_dev is held gets another PCI domain. */
static void mana_free_unbound_functions(struct work_struct *work)
{
	struct mana_function *fn, *next;
	LIST_HEAD(unbound);

	scoped_guard(mutex, &mana_functions_lock)
		list_for_each_entry_safe(fn, next, &mana_functions, node)
			if (!fn->bound)
				list_move(&fn->node, &unbound);

	list_for_each_entry_safe(fn, next, &unbound, node) {
		device_lock(fn->dev);
		mana_function_free(fn);
	}
}

static DECLARE_WORK(mana_unbound_work, mana_free_unbound_functions);

/*
 * A devres action, which runs just after mana.ko's remove(). It has to wait for any RDMA
 * device that is still registered. Next the driver core takes the function's IOMMU domain
 * and its sysfs directory away, whereas that device's consumers have yet to unmap their
 * buffers, and to delete sysfs entries below it.
 */
static void mana_function_unbound(void *function)
{
	struct mana_function *fn = function;

	scoped_guard(mutex, &mana_functions_lock)
		mana_function_forget_channel(fn);

	wait_event(mana_adapter_freed, list_empty_careful(&fn->adapters));

	guard(mutex)(&mana_functions_lock);
	fn->bound = false;
	queue_work(system_long_wq, &mana_unbound_work);
}

/* Find or make the record of @dev. */
static struct mana_function *mana_function_get(struct device *dev)
{
	struct mana_function *fn;

	list_for_each_entry(fn, &mana_functions, node)
		if (fn->dev == dev && fn->bound)
			return fn;

	fn = kzalloc_obj(*fn);
	if (!fn || devm_add_action(dev, mana_function_unbound, fn)) {
		kfree(fn);
		return NULL;
	}

	fn->dev = get_device(dev);
	fn->bound = true;
	INIT_LIST_HEAD(&fn->adapters);
	INIT_LIST_HEAD(&fn->quarantine);
	list_add(&fn->node, &mana_functions);
	return fn;
}

/**
 * mana_ib_function_join() - enter a new adapter in the record of its function
 * @ad: being opened
 * @eth: the function's Ethernet auxiliary device, if it has one
 *
 * Return: 0, -ENOMEM, or -EBUSY while an earlier device of this kind is on its way out.
 */
int mana_ib_function_join(struct mana_adapter *ad, struct auxiliary_device *eth)
{
	struct mana_function *fn;
	struct mana_adapter *other;
	static u64 last_serial;

	guard(mutex)(&mana_functions_lock);

	fn = mana_function_get(ad->dma_dev);
	if (!fn)
		return -ENOMEM;

	/* That we are being probed shows that the new channel works. */
	if (fn->eth_adev && !device_is_registered(fn->eth_adev))
		mana_function_forget_channel(fn);
	if (!fn->eth_adev && eth)
		fn->eth_adev = get_device(&eth->dev);

	/* The old device goes first, so that the new one gets its name; but not if it is stuck. */
	list_for_each_entry(other, &fn->adapters, function_node)
		if (other->raw == ad->raw &&
		    (mana_state(other) != MANA_STATE_UNPLUGGED || !mana_removal_stuck(other)))
			return -EBUSY;

	ad->function = fn;
	ad->serial = ++last_serial;
	list_add(&ad->function_node, &fn->adapters);
	return 0;
}

void mana_ib_function_leave(struct mana_adapter *ad)
{
	guard(mutex)(&mana_functions_lock);
	list_del_init_careful(&ad->function_node);
	wake_up_all(&mana_adapter_freed);
}

/* Take note of the result of destroying the RNIC's adapter object. */
void mana_ib_function_rnic_closed(struct mana_adapter *ad, int err)
{
	/* Raw-packet queues do not belong to that object. */
	if (ad->raw)
		return;

	guard(mutex)(&mana_functions_lock);
	if (err) {
		ad->function->suspect = ad->serial;
		ad->function->suspect_handle = ad->handle;
	} else {
		mana_function_end_dma(ad->function, ad->serial);
	}
}

/*
 * @ad has a new adapter object. Ask the firmware whether it still has the last one.
 * A refusal is believed only if the same query succeeds for the new object.
 */
void mana_ib_function_rnic_opened(struct mana_adapter *ad)
{
	u64 suspect, handle;

	scoped_guard(mutex, &mana_functions_lock) {
		WRITE_ONCE(ad->function->had_rnic, true);
		suspect = ad->function->suspect;
		handle = ad->function->suspect_handle;
	}
	if (!suspect)
		return;

	if (handle != ad->handle &&
	    (mana_ib_cmd_ping(ad, handle) != -EPROTO || mana_ib_cmd_ping(ad, ad->handle)))
		return;

	guard(mutex)(&mana_functions_lock);
	mana_function_end_dma(ad->function, suspect);
}

/* Tells an RNIC that the host has suspended from one that it never offered. */
bool mana_ib_function_had_rnic(const struct mana_adapter *ad)
{
	return READ_ONCE(ad->function->had_rnic);
}

static int mana_is_on_bus_of(struct device *child, void *other)
{
	return child->bus == ((struct device *)other)->bus;
}

/*
 * Has mana.ko made a new command channel? A probe would tell us, but none comes while our module
 * unloads. mana.ko deletes the Ethernet auxiliary device last, so any that exists then is new.
 */
static void mana_function_look_for_channel(struct mana_function *fn)
{
	guard(mutex)(&mana_functions_lock);

	if (fn->eth_adev && !device_is_registered(fn->eth_adev) &&
	    device_for_each_child(fn->dev, fn->eth_adev, mana_is_on_bus_of))
		mana_function_forget_channel(fn);
}

/* Returns when DMA has ended, or no reset is going to end it. */
void mana_ib_wait_dma_end(struct mana_adapter *ad)
{
	unsigned int waited = 0;

	while (!wait_for_completion_timeout(&ad->dma_ended, HZ) && ++waited < MANA_RESET_WAIT_S)
		mana_function_look_for_channel(ad->function);
}

/**
 * mana_ib_wait_for_reset() - hold a destroy verb whose command has failed, while a reset is pending
 * @ad: the adapter
 *
 * Its consumer then keeps its own buffers mapped until DMA has ended.
 *
 * Context: not between mana_ib_adapter_get() and its put. The reset waits for those.
 */
void mana_ib_wait_for_reset(struct mana_adapter *ad)
{
	lockdep_assert_not_held(&ad->users);

	/* With a timeout, to avoid a hung-task warning: a reset may take minutes. */
	while (mana_reset_pending(ad))
		if (wait_for_completion_timeout(&ad->dma_ended, HZ))
			break;
}

/* Will the adapter leave an object's memory alone, after a command to destroy it gave @err? */
bool mana_ib_dma_stopped(struct mana_adapter *ad, int err)
{
	return !err || completion_done(&ad->dma_ended);
}

/**
 * mana_ib_quarantine() - release memory as soon as the adapter's DMA has ended
 * @ad: the adapter
 * @release: unmaps and frees it
 * @memory: the argument for @release, which is copied
 * @size: of that argument
 * @bytes: of the memory that it describes
 */
void mana_ib_quarantine(struct mana_adapter *ad, mana_release_fn *release, void *memory,
			size_t size, size_t bytes)
{
	struct mana_quarantined *entry = kmalloc(sizeof(*entry) + size, GFP_NOIO | __GFP_NOFAIL);

	guard(mutex)(&mana_functions_lock);

	if (completion_done(&ad->dma_ended)) {
		release(ad->dma_dev, memory);
		kfree(entry);
		return;
	}

	if (!ad->function->pages)
		dev_warn(ad->dma_dev, "keeping memory that the firmware did not release\n");

	entry->owner = ad->serial;
	entry->pages = DIV_ROUND_UP(bytes, PAGE_SIZE);
	entry->release = release;
	memcpy(entry->memory, memory, size);
	list_add_tail(&entry->node, &ad->function->quarantine);
	ad->function->pages += entry->pages;
}

/* For the whole PCI function */
unsigned long mana_ib_quarantined_pages(const struct mana_adapter *ad)
{
	guard(mutex)(&mana_functions_lock);
	return ad->function->pages;
}

/* At module exit, with no adapter left. What is still in quarantine can never be freed. */
void mana_ib_functions_exit(void)
{
	struct mana_function *fn, *next;

	disable_work_sync(&mana_unbound_work);
	list_for_each_entry_safe(fn, next, &mana_functions, node) {
		device_lock(fn->dev);
		if (fn->bound)
			devm_remove_action(fn->dev, mana_function_unbound, fn);
		mana_function_free(fn);
	}
}
