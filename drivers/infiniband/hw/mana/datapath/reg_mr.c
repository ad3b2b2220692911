// SPDX-License-Identifier: GPL-2.0
/* The payload of a REG_MR: a page list followed by the MR's descriptor. */

#include <linux/log2.h>
#include <linux/sizes.h>

#include "datapath/datapath.h"

#define MANA_IB_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | \
			 IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC | \
			 IB_ACCESS_MW_BIND)

/* The callback for ib_sg_to_pages() */
static int mana_fast_mr_add_page(struct ib_mr *ibmr, u64 addr)
{
	struct mana_fast_mr *mr = container_of(ibmr, struct mana_fast_mr, ibmr);
	u32 index = mr->nr_pages;

	if (unlikely(index == mr->max_pages))
		return -ENOMEM;

	mr->nr_pages = index + 1;
	mr->pages[index] = cpu_to_le64(addr | MANA_FAST_MR_PAGE_VALID);
	return 0;
}

/*
 * Map a list of whole pages that fits, as most are. That takes a fifth of the instructions
 * of the core's walk, which makes an indirect call for each page. Returns false for any
 * other list.
 */
static bool mana_fast_mr_map_whole(struct mana_fast_mr *mr, struct scatterlist *sg, int nents)
{
	u64 iova = sg_dma_address(sg), starts = 0;
	int spare = mr->max_pages - nents;
	u32 size = mr->ibmr.page_size;
	__le64 *page = mr->pages;

	if (unlikely(spare < 0 || !IS_ALIGNED(iova, size)))
		return false;

	for (;;) {
		u64 addr = sg_dma_address(sg);
		u32 length = sg_dma_len(sg);

		starts |= addr;
		*page = cpu_to_le64(addr + MANA_FAST_MR_PAGE_VALID);
		while (unlikely(length != size)) {
			if (length < size || !spare--)
				return false;
			length -= size;
			addr += size;
			*++page = cpu_to_le64(addr + MANA_FAST_MR_PAGE_VALID);
		}
		page++;
		if (!--nents)
			break;

		/* As sg_next(), which older kernels do not inline; this is not the last entry. */
		if (unlikely(sg_is_chain(++sg))) {
			/* A branch, since a conditional move would delay the next entry's loads. */
			barrier();
			sg = sg_chain_ptr(sg);
		}
	}

	mr->nr_pages = page - mr->pages;
	mr->ibmr.iova = iova;
	mr->ibmr.length = (u64)mr->nr_pages * size;
	return IS_ALIGNED(starts, size);
}

/* As ib_sg_to_pages(). @nents is positive, and the MR's page size a power of two. */
int mana_ib_fast_mr_map(struct mana_fast_mr *mr, struct scatterlist *sg, int nents,
			unsigned int *sg_offset)
{
	if (likely((!sg_offset || !*sg_offset) && mana_fast_mr_map_whole(mr, sg, nents)))
		return nents;

	mr->nr_pages = 0;
	return ib_sg_to_pages(&mr->ibmr, sg, nents, sg_offset, mana_fast_mr_add_page);
}

/**
 * mana_ib_fast_mr_describe() - finish the payload of a REG_MR that is being posted
 * @mr: mapped; its iova may have changed since
 * @access: IB_ACCESS_* flags
 *
 * Return: the size of the payload, or -EINVAL.
 */
int mana_ib_fast_mr_describe(struct mana_fast_mr *mr, int access)
{
	u32 page_size = mr->ibmr.page_size;
	u64 length = mr->ibmr.length;
	struct mana_fast_mr_desc *desc;
	u32 rights, shift, offset;
	u64 last;

	if (unlikely(!mr->nr_pages || !length || access & ~(MANA_IB_ACCESS | IB_ACCESS_OPTIONAL)))
		return -EINVAL;

	/*
	 * The adapter finds the descriptor by counting pages from the length, so
	 * do the same. nr_pages can be one higher, if ib_sg_to_pages() ran out of
	 * room.
	 */
	shift = __ffs(page_size);
	last = ((mr->ibmr.iova & (page_size - 1)) + length - 1) >> shift;
	if (unlikely(last >= mr->nr_pages))
		return -EINVAL;

	offset = ALIGN((last + 1) * sizeof(*mr->pages), MANA_FAST_MR_ALIGN);
	desc = (void *)mr->pages + offset;
	rights = mana_access_bits(access) | MANA_ACCESS_INVALIDATE | MANA_ACCESS_FAST;

	desc->reserved0 = 0;
	desc->attr = cpu_to_le32(FIELD_PREP(MANA_FAST_MR_PAGE_ORDER, shift - ilog2(SZ_4K)) |
				 FIELD_PREP(MANA_FAST_MR_ACCESS, rights) |
				 FIELD_PREP(MANA_FAST_MR_ADDR_TYPE, MANA_FAST_MR_ADDR_VIRTUAL));
	desc->reserved1 = 0;
	desc->iova = cpu_to_le64(mr->ibmr.iova);
	desc->length = cpu_to_le64(length);
	memset(desc->reserved2, 0, sizeof(desc->reserved2));
	return offset + sizeof(*desc);
}
