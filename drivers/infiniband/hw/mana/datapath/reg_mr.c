// SPDX-License-Identifier: GPL-2.0
/* The payload of a REG_MR: a page list followed by the MR's descriptor. */

#include <linux/log2.h>
#include <linux/sizes.h>

#include "datapath/datapath.h"

#define MANA_IB_ACCESS	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | \
			 IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC | \
			 IB_ACCESS_MW_BIND)

/* The callback for ib_sg_to_pages(). Clear nr_pages first. */
int mana_ib_fast_mr_add_page(struct ib_mr *ibmr, u64 addr)
{
	struct mana_fast_mr *mr = container_of(ibmr, struct mana_fast_mr, ibmr);
	u32 index = mr->nr_pages;

	if (unlikely(index == mr->max_pages))
		return -ENOMEM;

	mr->nr_pages = index + 1;
	mr->pages[index] = cpu_to_le64(addr | MANA_FAST_MR_PAGE_VALID);
	return 0;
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
