// SPDX-License-Identifier: GPL-2.0
/* Fast registration: which bytes a key reaches, and for how long. */

#include "tests.h"

/* An MR may have one REG_MR outstanding, even with the LOCAL_INV before it. */
static void rights_change_in_one_chain_with_the_invalidation(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	struct ct_wr *inv, *reg;

	ct_connect(t);
	ct_register(t->a, mr, CT_ACCESS);
	ct_check_writable(t, mr, 0, SZ_4K);

	inv = ct_inv(t, 1, 0, ct_next_key(mr));
	reg = ct_reg(t, 2, CT_SIGNAL, mr);
	reg->reg.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ;
	ct_post(t->a, inv, reg);
	ct_done(t->a, 2, IB_WC_REG_MR);

	ct_post(t->b, ct_read(t, 3, CT_SIGNAL, 0, 64, mr));
	ct_done(t->b, 3, IB_WC_RDMA_READ);
	ct_write_is_denied(t, mr->iova, mr->rkey);
}

static void scattered_64k_pages_map_at_any_offset(struct ct *t)
{
	ct_scatter_with_pages_of(t, SZ_64K);
}

static void scattered_128k_pages_map_at_any_offset(struct ct *t)
{
	ct_scatter_with_pages_of(t, SZ_128K);
}

static void list_with_a_gap_maps_short(struct ct *t)
{
	struct ib_mr *mr = ct_mr(t, 8);
	struct scatterlist sg[2];

	ct_connect(t);
	sg_init_table(sg, 2);
	ct_set_sg(&sg[0], t->dst, 100, 5000);
	ct_set_sg(&sg[1], t->dst, SZ_16K, SZ_4K);
	ct_equal(t, ib_map_mr_sg(mr, sg, 2, NULL, SZ_4K), 1);
	ct_equal(t, mr->length, 5000);
	ct_register(t->a, mr, CT_ACCESS);
	ct_check_writable(t, mr, 100, 5000);
	ct_write_is_denied(t, mr->iova + 5000, mr->rkey);
}

static void list_too_long_maps_short_and_continues(struct ct *t)
{
	struct ib_mr *first = ct_mr(t, 2), *rest = ct_mr(t, 3);
	unsigned int offset = 0;
	struct scatterlist sg;

	ct_connect(t);
	sg_init_table(&sg, 1);
	ct_set_sg(&sg, t->dst, 100, 3 * SZ_4K);
	ct_equal(t, ib_map_mr_sg(first, &sg, 1, &offset, SZ_4K), 0);
	ct_check(t, offset && offset <= SZ_8K - 100, "two pages took %u bytes", offset);
	ct_equal(t, first->length, offset);
	ct_equal(t, ib_map_mr_sg(rest, &sg, 1, &offset, SZ_4K), 1);
	ct_equal(t, first->length + rest->length, 3 * SZ_4K);

	ct_register(t->a, first, CT_ACCESS);
	ct_register(t->a, rest, CT_ACCESS);
	ct_check_writable(t, first, 100, first->length);
	ct_check_writable(t, rest, 100 + first->length, rest->length);
}

static void region_reaches_only_its_latest_pages(struct ct *t)
{
	u32 most = min(t->dev->attrs.max_fast_reg_page_list_len, 512);
	const u32 counts[] = { 9, 2, most, 8 };
	struct ct_buf *buf = ct_buf(t, SZ_2M);
	struct ib_mr *mr = ct_mr(t, most);

	ct_connect(t);
	for (u32 i = 0; i < ARRAY_SIZE(counts); i++) {
		u32 at = i * SZ_4K, length = counts[i] * SZ_4K;
		struct ct_wr *wr;

		if (i)
			ct_invalidate(t, mr);
		if (at + length > buf->size)
			at = 0;
		ct_next_key(mr);
		ct_map(mr, buf, at, length);
		ct_register(t->a, mr, CT_ACCESS);

		wr = ct_write(t, i, CT_SIGNAL, 0, 5000, mr);
		wr->rdma.remote_addr += length - 5000;
		ct_post(t->b, wr);
		ct_done(t->b, i, IB_WC_RDMA_WRITE);
		ct_same(buf, at + length - 5000, t->src, 0, 5000);
	}
	ct_write_is_denied(t, mr->iova + mr->length, mr->rkey);
}

static void region_outlives_the_qp_that_registered_it(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_release(t, t->a);
	ct_release(t, t->b);

	ct_connect(t);
	ct_check_writable(t, mr, 0, 5000);
	ct_invalidate(t, mr);
	ct_next_key(mr);
	ct_register(t->b, mr, CT_ACCESS);
	ct_check_writable(t, mr, 0, 5000);
}

static void region_is_freed_when_fresh_valid_or_flushed(struct ct *t)
{
	struct ib_mr *flushed = ct_mapped_mr(t->dst, 0, SZ_4K);
	struct ib_mr *valid;
	u64 iova;
	u32 key;

	ct_connect(t);
	ct_release(t, ct_mr(t, 1));

	valid = ct_window(t->a, t->dst);
	iova = valid->iova;
	key = valid->rkey;
	ct_release(t, valid);
	ct_write_is_denied(t, iova, key);

	ct_move(t->b, IB_QPS_ERR, NULL);
	ct_post(t->b, ct_reg(t, 1, CT_SIGNAL, flushed));
	ct_flushed(t->b, IB_WC_SEND, 1, 1);
	ct_release(t, flushed);
}

/* What Lustre's LNet posts for each use of an MR. It assumes that every such chain has run. */
static void post_as_lnet_does(struct ct *t, struct ib_mr *mr, u64 id)
{
	struct ct_wr *invalidate = ct_inv(t, id, 0, ct_next_key(mr));

	ct_post(t->a, invalidate, ct_reg(t, id + 1, 0, mr),
		ct_write(t, id + 2, CT_SIGNAL, 0, 0, NULL));
}

/* The unsignaled memory requests before @id need not be reported, but none may succeed. */
static void await_failure(struct ct *t, u64 id)
{
	const struct ib_wc *wc;

	do {
		wc = ct_next(t->a->scq);
		ct_check(t, wc->status != IB_WC_SUCCESS, "%llu succeeded", wc->wr_id);
	} while (wc->wr_id != id);
}

/* After a flush the MR has an older tag than LNet believes. Only a device that checks it minds. */
static void flushed_key_change_is_survived_unless_tags_are_checked(struct ct *t)
{
	struct ib_mr *mr;
	bool checked;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_post(t->a, ct_inv(t, 1, CT_SIGNAL, ib_inc_rkey(mr->rkey)));
	checked = ct_next(t->a->scq)->status != IB_WC_SUCCESS;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	post_as_lnet_does(t, mr, 1);
	ct_done(t->a, 3, IB_WC_RDMA_WRITE);
	ct_check_writable(t, mr, 0, 5000);
	ct_move(t->a, IB_QPS_ERR, NULL);
	post_as_lnet_does(t, mr, 4);
	await_failure(t, 6);

	ct_connect(t);
	post_as_lnet_does(t, mr, 7);
	if (checked) {
		await_failure(t, 9);
	} else {
		ct_done(t->a, 9, IB_WC_RDMA_WRITE);
		ct_check_writable(t, mr, 0, 5000);
	}
}

static void check_no_such_mr(struct ct *t, enum ib_mr_type type, u32 pages)
{
	struct ib_mr *mr = ib_alloc_mr(t->pd, type, pages);

	if (!IS_ERR(mr))
		ib_dereg_mr(mr);
	ct_check(t, mr == ERR_PTR(-EINVAL) || (type != IB_MR_TYPE_MEM_REG && IS_ERR(mr)),
		 "an MR of type %d with %u pages gave %d", type, pages, PTR_ERR_OR_ZERO(mr));
}

static void impossible_regions_are_refused(struct ct *t)
{
	check_no_such_mr(t, IB_MR_TYPE_MEM_REG, 0);
	check_no_such_mr(t, IB_MR_TYPE_MEM_REG, t->dev->attrs.max_fast_reg_page_list_len + 1);
	check_no_such_mr(t, IB_MR_TYPE_MEM_REG, 1 << 29);
	if (!(t->dev->attrs.kernel_cap_flags & IBK_SG_GAPS_REG))
		check_no_such_mr(t, IB_MR_TYPE_SG_GAPS, 1);
}

const struct ct_case ct_mr_cases[] = {
	CT_CASE(rights_change_in_one_chain_with_the_invalidation),
	CT_CASE(scattered_64k_pages_map_at_any_offset),
	CT_CASE(scattered_128k_pages_map_at_any_offset),
	CT_CASE(list_with_a_gap_maps_short),
	CT_CASE(list_too_long_maps_short_and_continues),
	CT_CASE(region_reaches_only_its_latest_pages),
	CT_CASE(region_outlives_the_qp_that_registered_it),
	CT_CASE(region_is_freed_when_fresh_valid_or_flushed),
	CT_CASE(flushed_key_change_is_survived_unless_tags_are_checked),
	CT_CASE(impossible_regions_are_refused),
	{}
};
