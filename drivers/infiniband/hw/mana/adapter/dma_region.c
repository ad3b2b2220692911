// SPDX-License-Identifier: GPL-2.0
/* DMA regions, which tell the adapter the pages of a ring or of an MR. */

#include <linux/log2.h>
#include <linux/sizes.h>
#include <rdma/ib_umem.h>

#include "adapter/cmd.h"

/**
 * struct mana_region_builder - sends a page list in as many commands as needed
 * @ad: the adapter
 * @msg: the command being filled
 * @pages: its page list
 * @count: pages in it
 * @room: the most that it takes
 * @left: pages not yet added
 * @handle: 0 until the first command has succeeded
 */
struct mana_region_builder {
	struct mana_adapter *ad;
	void *msg;
	__le64 *pages;
	u32 count;
	u32 room;
	u32 left;
	u64 handle;
};

static void mana_region_next_msg(struct mana_region_builder *b, size_t header)
{
	memset(b->msg, 0, header);
	b->pages = b->msg + header;
	b->count = 0;
	b->room = (MANA_CMD_MAX_SIZE - header) / sizeof(*b->pages);
}

static int mana_region_begin(struct mana_region_builder *b, struct mana_adapter *ad,
			     u64 length, u32 offset, unsigned long page_size)
{
	u64 total = DIV_ROUND_UP_ULL(offset + length, page_size);
	struct mana_cmd_create_region_req *req;

	if (!length || total > U32_MAX)
		return -EINVAL;

	req = kmalloc(MANA_CMD_MAX_SIZE, GFP_KERNEL);
	if (!req)
		return -ENOMEM;

	*b = (struct mana_region_builder) { .ad = ad, .msg = req, .left = total };
	mana_region_next_msg(b, sizeof(*req));
	req->length = cpu_to_le64(length);
	req->offset = cpu_to_le32(offset);
	req->page_order = cpu_to_le32(ilog2(page_size / SZ_4K));
	req->total_pages = cpu_to_le32(total);
	return 0;
}

static int mana_region_send(struct mana_region_builder *b)
{
	u32 size = (void *)(b->pages + b->count) - b->msg;
	struct mana_cmd_create_region_req *create = b->msg;
	struct mana_cmd_add_pages_req *add = b->msg;
	struct mana_cmd_handle_resp resp;
	int err;

	if (b->handle) {
		add->region = cpu_to_le64(b->handle);
		add->count = cpu_to_le32(b->count);
		err = mana_ib_cmd_send(b->ad, MANA_CMD_ADD_PAGES, &add->hdr, size,
				       &resp.hdr, sizeof(resp.hdr));
	} else {
		create->count = cpu_to_le32(b->count);
		err = mana_ib_cmd_send(b->ad, MANA_CMD_CREATE_REGION, &create->hdr, size,
				       (void *)&resp, sizeof(resp));
		if (!err)
			b->handle = le64_to_cpu(resp.handle);
	}
	if (err)
		return err;

	if (!b->handle ||
	    le32_to_cpu(resp.hdr.status) != (b->left ? MANA_CMD_STATUS_MORE : 0))
		return -EPROTO;

	mana_region_next_msg(b, sizeof(*add));
	return 0;
}

static int mana_region_add(struct mana_region_builder *b, dma_addr_t page)
{
	b->pages[b->count++] = cpu_to_le64(page);
	b->left--;
	return b->left && b->count < b->room ? 0 : mana_region_send(b);
}

static int mana_region_end(struct mana_region_builder *b, int err, u64 *region)
{
	kfree(b->msg);
	if (!err && b->left)
		err = -EINVAL;

	if (!err)
		*region = b->handle;
	else if (b->handle)
		mana_ib_region_destroy(b->ad, b->handle);
	return err;
}

/**
 * mana_ib_region_create() - describe pinned memory to the adapter
 * @ad: the adapter
 * @umem: the memory
 * @iova: its first address in the MR; the largest page size that fits is used
 * @region: the result; the object made from it takes it over
 *
 * Return: 0 or an errno.
 */
int mana_ib_region_create(struct mana_adapter *ad, struct ib_umem *umem, u64 iova,
			  u64 *region)
{
	unsigned long page_size = ib_umem_find_best_pgsz(umem, ad->caps.page_sizes, iova);
	struct mana_region_builder b;
	struct ib_block_iter iter;
	int err;

	if (!page_size)
		return -EINVAL;

	err = mana_region_begin(&b, ad, umem->length,
				ib_umem_dma_offset(umem, page_size), page_size);
	if (err)
		return err;

	rdma_umem_for_each_dma_block(umem, &iter, page_size) {
		err = mana_region_add(&b, rdma_block_iter_dma_address(&iter));
		if (err || !b.left)
			break;
	}
	return mana_region_end(&b, err, region);
}

/* This fails if a create command that timed out has run after all, and owns the region. */
int mana_ib_region_destroy(struct mana_adapter *ad, u64 region)
{
	return mana_ib_cmd_on_handle(ad, MANA_CMD_DESTROY_REGION, region);
}

static void mana_umem_free(struct device *dma_dev, void *memory)
{
	struct ib_umem *umem = *(struct ib_umem **)memory;
	struct ib_device *ibdev = umem->ibdev;

	ib_umem_release(umem);
	put_device(&ibdev->dev);
}

/* Unless @safe, the pages stay pinned and mapped in quarantine. */
void mana_ib_umem_release(struct mana_adapter *ad, struct ib_umem *umem, bool safe)
{
	if (safe) {
		ib_umem_release(umem);
		return;
	}

	/* ib_umem_release() finds the DMA device through this one. */
	get_device(&umem->ibdev->dev);
	mana_ib_quarantine(ad, mana_umem_free, &umem, sizeof(struct ib_umem *), umem->length);
}

static u32 mana_ring_page_size(const struct mana_ring_mem *ring)
{
	return min(ring->size, PAGE_SIZE);
}

static int mana_ring_describe(struct mana_adapter *ad, struct mana_ring_mem *ring)
{
	struct mana_region_builder b;
	u32 i;
	int err;

	err = mana_region_begin(&b, ad, ring->size, 0, mana_ring_page_size(ring));
	if (err)
		return err;

	for (i = 0; b.left && !err; i++)
		err = mana_region_add(&b, ring->dma[i]);
	return mana_region_end(&b, err, &ring->region);
}

/**
 * mana_ib_ring_alloc() - make a zeroed ring for the kernel
 * @ad: the adapter
 * @ring: the result
 * @size: a power of two, at least MANA_RING_MIN
 *
 * Connections are rebuilt when memory is short and fragmented, so this asks
 * for single pages only.
 *
 * Return: 0 or an errno.
 */
int mana_ib_ring_alloc(struct mana_adapter *ad, struct mana_ring_mem *ring, u32 size)
{
	u32 i, count = DIV_ROUND_UP(size, PAGE_SIZE);
	int err = -ENOMEM;

	*ring = (struct mana_ring_mem) { .size = size, .id = MANA_NO_ID };
	ring->pages = kvcalloc(count, sizeof(*ring->pages), GFP_KERNEL);
	ring->dma = kvcalloc(count, sizeof(*ring->dma), GFP_KERNEL);
	if (!ring->pages || !ring->dma)
		goto release;

	for (i = 0; i < count; i++) {
		ring->pages[i] = dma_alloc_coherent(ad->dma_dev, mana_ring_page_size(ring),
						    &ring->dma[i], GFP_KERNEL);
		if (!ring->pages[i])
			goto release;
		ring->nr_pages++;
	}

	err = mana_ring_describe(ad, ring);
	if (!err)
		return 0;

release:
	mana_ib_ring_release(ad, ring, true);
	return err;
}

/* Pin a ring of the calling process. It must start on a page boundary. */
int mana_ib_ring_pin(struct mana_adapter *ad, struct mana_ring_mem *ring,
		     struct ib_device *ibdev, u64 addr, u32 size)
{
	struct ib_umem *umem;
	int err;

	if (!size || !PAGE_ALIGNED(addr))
		return -EINVAL;

	umem = ib_umem_get_va(ibdev, addr, size, IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(umem))
		return PTR_ERR(umem);

	*ring = (struct mana_ring_mem) { .size = size, .id = MANA_NO_ID, .umem = umem };
	err = mana_ib_region_create(ad, umem, 0, &ring->region);
	if (err)
		mana_ib_ring_release(ad, ring, true);
	return err;
}

static void mana_ring_free_pages(struct device *dma_dev, void *memory)
{
	struct mana_ring_mem *ring = memory;
	u32 i;

	for (i = 0; i < ring->nr_pages; i++)
		dma_free_coherent(dma_dev, mana_ring_page_size(ring), ring->pages[i], ring->dma[i]);
	kvfree(ring->pages);
	kvfree(ring->dma);
}

/**
 * mana_ib_ring_release() - free a ring, or quarantine it if that is not safe
 * @ad: the adapter
 * @ring: is zeroed on return; releasing a zeroed one does nothing
 * @safe: no object of the adapter uses it, see mana_ib_dma_stopped()
 */
void mana_ib_ring_release(struct mana_adapter *ad, struct mana_ring_mem *ring, bool safe)
{
	if (ring->lost ||
	    (ring->region && !mana_ib_dma_stopped(ad, mana_ib_region_destroy(ad, ring->region))))
		safe = false;

	if (ring->umem)
		mana_ib_umem_release(ad, ring->umem, safe);
	else if (safe || !ring->nr_pages)
		mana_ring_free_pages(ad->dma_dev, ring);
	else
		mana_ib_quarantine(ad, mana_ring_free_pages, ring, sizeof(*ring),
				   ring->nr_pages * mana_ring_page_size(ring));
	memset(ring, 0, sizeof(*ring));
}
