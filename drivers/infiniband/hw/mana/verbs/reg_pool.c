// SPDX-License-Identifier: GPL-2.0
/*
 * Coherent memory for the payloads of REG_MR, one for each fast MR. Only a payload that
 * starts on a 4 KiB boundary is known to work, so a page holds PAGE_SIZE / 4 KiB of them.
 * A dma_pool would do that too, but never gives a page back until it is destroyed.
 */

#include <linux/sizes.h>

#include "verbs/verbs.h"

#define MANA_PAYLOADS	(PAGE_SIZE / SZ_4K)

/**
 * struct mana_reg_page - a page of payloads
 * @node: in &mana_ib_dev.reg_pages while it has room
 * @cpu: its address
 * @dma: and the adapter's
 * @used: a bit for each payload
 * @suspect: the adapter may still read it, so it is to end in quarantine
 */
struct mana_reg_page {
	struct list_head node;
	void *cpu;
	dma_addr_t dma;
	unsigned long used;
	bool suspect;
};

static struct mana_reg_page *mana_reg_page_alloc(struct mana_ib_dev *dev)
{
	struct mana_reg_page *page __free(kfree) = kzalloc_obj(*page);

	if (!page)
		return NULL;

	page->cpu = dma_alloc_coherent(dev->ad.dma_dev, PAGE_SIZE, &page->dma, GFP_KERNEL);
	if (!page->cpu)
		return NULL;

	INIT_LIST_HEAD(&page->node);
	return_ptr(page);
}

static void mana_reg_page_release(struct device *dma_dev, void *memory)
{
	struct mana_reg_page *page = memory;

	dma_free_coherent(dma_dev, PAGE_SIZE, page->cpu, page->dma);
}

/* Give @mr a zeroed payload in @page, or else in a page that has room. */
static bool mana_payload_take(struct mana_ib_dev *dev, struct mana_ib_mr *mr,
			      struct mana_reg_page *page)
{
	unsigned long slot;

	guard(mutex)(&dev->reg_lock);

	page = page ?: list_first_entry_or_null(&dev->reg_pages, struct mana_reg_page, node);
	if (!page)
		return false;

	slot = ffz(page->used);
	page->used |= BIT(slot);
	list_del_init(&page->node);
	if (hweight_long(page->used) < MANA_PAYLOADS)
		list_add(&page->node, &dev->reg_pages);

	mr->reg_page = page;
	mr->fast.pages = memset(page->cpu + slot * SZ_4K, 0, SZ_4K);
	mr->fast.pages_dma = page->dma + slot * SZ_4K;
	return true;
}

/* The lock is not held while memory is allocated, or other consumers would wait for reclaim too. */
int mana_ib_payload_alloc(struct mana_ib_dev *dev, struct mana_ib_mr *mr)
{
	if (mana_payload_take(dev, mr, NULL) ||
	    mana_payload_take(dev, mr, mana_reg_page_alloc(dev)))
		return 0;
	return -ENOMEM;
}

/* @safe: the adapter can no longer run a REG_MR of @mr; see mana_ib_dma_stopped(). */
void mana_ib_payload_free(struct mana_ib_dev *dev, struct mana_ib_mr *mr, bool safe)
{
	struct mana_reg_page *page = mr->reg_page;

	guard(mutex)(&dev->reg_lock);

	page->used &= ~BIT((mr->fast.pages_dma - page->dma) / SZ_4K);
	page->suspect |= !safe;
	list_del_init(&page->node);
	if (page->used) {
		if (!page->suspect)
			list_add(&page->node, &dev->reg_pages);
		return;
	}

	if (page->suspect)
		mana_ib_quarantine(&dev->ad, mana_reg_page_release, page, sizeof(*page), PAGE_SIZE);
	else
		mana_reg_page_release(dev->ad.dma_dev, page);
	kfree(page);
}
