// SPDX-License-Identifier: GPL-2.0
/*
 * Doorbell pages for user contexts. A doorbell page is 4 KiB, but mmap() works in
 * CPU pages. With larger ones a process also maps the doorbell pages after its
 * own, and could ring the queues of whoever owns those. No other process owns
 * one, because each gets a page that starts a CPU page. But the firmware places
 * the kernel's pages with no such alignment, so we have to avoid them.
 */

#include <linux/pci.h>
#include <net/mana/rnic_db.h>

#include "adapter/cmd.h"

/* For the command channel, Ethernet and the RNIC */
#define MANA_KERNEL_DOORBELLS	3

#define MANA_DOORBELLS_PER_PAGE	(PAGE_SIZE / MANA_DB_PAGE_SIZE)

static int mana_doorbell_request(struct mana_adapter *ad, u32 *page)
{
	struct mana_cmd_alloc_range_req req = {
		.type = cpu_to_le32(MANA_RANGE_DOORBELL_PAGE),
		.count = cpu_to_le32(1),
		.alignment = cpu_to_le32(MANA_DOORBELLS_PER_PAGE),
	};
	struct mana_cmd_alloc_range_resp resp;
	int err;

	err = mana_cmd(ad, MANA_CMD_ALLOC_RANGE, req, resp);
	if (!err)
		*page = le32_to_cpu(resp.first);
	return err;
}

int mana_ib_doorbell_free(struct mana_adapter *ad, u32 page)
{
	struct mana_cmd_free_range_req req = {
		.type = cpu_to_le32(MANA_RANGE_DOORBELL_PAGE),
		.count = cpu_to_le32(1),
		.first = cpu_to_le32(page),
	};
	struct mana_cmd_resp resp;

	return mana_cmd(ad, MANA_CMD_FREE_RANGE, req, resp);
}

static phys_addr_t mana_doorbell_addr(const struct gdma_context *gc, u32 page)
{
	return gc->phys_db_page_base + (phys_addr_t)gc->db_page_size * page;
}

/* mana.ko leaves these fields zero until it first registers a device. */
static bool mana_has_doorbell(const struct gdma_dev *gd)
{
	u32 page = READ_ONCE(gd->doorbell);

	return page != INVALID_DOORBELL &&
	       (page || READ_ONCE(gd->pdid) || READ_ONCE(gd->gpa_mkey));
}

/* Does the CPU page at @addr hold one of the kernel's doorbell pages? */
static bool mana_covers_kernel_doorbell(const struct gdma_context *gc, phys_addr_t addr)
{
	const struct gdma_dev *devs[MANA_KERNEL_DOORBELLS] = { &gc->hwc, &gc->mana, &gc->mana_ib };
	int i;

	for (i = 0; i < ARRAY_SIZE(devs); i++)
		if (mana_has_doorbell(devs[i]) &&
		    PHYS_PFN(mana_doorbell_addr(gc, devs[i]->doorbell)) == PHYS_PFN(addr))
			return true;
	return false;
}

/**
 * mana_ib_doorbell_alloc() - get a doorbell page that one process can map
 * @ad: the adapter
 * @obj: its handle is the number of the page
 * @addr: the CPU page that it starts, in which nobody else has a doorbell
 *
 * Return: 0 or an errno.
 */
int mana_ib_doorbell_alloc(struct mana_adapter *ad, struct mana_object *obj, phys_addr_t *addr)
{
	const struct gdma_context *gc = ad->gc;
	u32 unfit[MANA_KERNEL_DOORBELLS + 1], page;
	int nr_unfit = 0, err;

	/*
	 * mana.ko adds the raw-packet device a moment before it registers the
	 * RNIC, whose page could then land in a mapping that already exists.
	 */
	if (MANA_DOORBELLS_PER_PAGE > 1 && !MANA_SHARED_ADEV &&
	    gc->mana_ib.dev_id.type == GDMA_DEVICE_MANA_IB && !mana_has_doorbell(&gc->mana_ib))
		return -EAGAIN;

	/* An unfit page is held to the end, or the firmware would offer it again. */
	do {
		err = mana_doorbell_request(ad, &page);
		if (err)
			break;

		*addr = mana_doorbell_addr(gc, page);
		if (PAGE_ALIGNED(*addr) && !mana_covers_kernel_doorbell(gc, *addr) &&
		    *addr + PAGE_SIZE - 1 <= pci_resource_end(to_pci_dev(gc->dev), 0))
			break;

		unfit[nr_unfit++] = page;
		err = -EPROTO;
	} while (nr_unfit < ARRAY_SIZE(unfit));

	while (nr_unfit--)
		mana_ib_doorbell_free(ad, unfit[nr_unfit]);
	if (!err)
		mana_ib_object_add(ad, obj, page, MANA_CMD_FREE_RANGE);
	return err;
}
