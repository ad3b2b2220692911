// SPDX-License-Identifier: GPL-2.0
/* Fast registration: which bytes a key reaches, and from when until when. */

#include "cases.h"

/* The peer fills the range that @mr maps, which starts at @at in dst. */
void ct_check_writable(struct ct *t, struct ib_mr *mr, u32 at, u32 length)
{
	struct ct_wr *wr = ct_write(t, 50, CT_SIGNAL, at, length, mr);

	wr->rdma.remote_addr = mr->iova;
	ct_post(t->b, wr);
	ct_done(t->b, 50, IB_WC_RDMA_WRITE);
	ct_arrived(t, at, length);
}

void ct_invalidate(struct ct *t, struct ib_mr *mr)
{
	ct_post(t->a, ct_inv(t, 51, CT_SIGNAL, mr->rkey));
	ct_done(t->a, 51, IB_WC_LOCAL_INV);
}

static void key_and_address_are_read_when_registration_is_posted(struct ct *t)
{
	static const u8 tags[] = { 0x00, 0xff, 0xff, 0x5a };
	struct ib_mr *mr = ct_mr(t, 3);

	ct_connect(t);
	for (u32 i = 0; i < ARRAY_SIZE(tags); i++) {
		ct_map(mr, t->dst, 4000, 5000 - 1000 * i);
		ib_update_fast_reg_key(mr, tags[i]);
		mr->iova = (u64)(0xfedcba90 + i) << 32 | lower_32_bits(mr->iova);
		ct_register(t->a, mr, CT_ACCESS);
		ct_check_writable(t, mr, 4000, mr->length);
		ct_invalidate(t, mr);
	}
}

static void registration_grants_only_the_rights_posted(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	ct_register(t->a, mr, CT_ACCESS);
	ct_invalidate(t, mr);
	ct_register(t->a, mr, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ);
	ct_write_is_denied(t, mr->iova, mr->rkey);

	ct_connect(t);
	mr = ct_mapped_mr(t->src, 0, SZ_4K);
	ct_register(t->a, mr, IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE);
	ct_post(t->b, ct_read(t, 1, CT_SIGNAL, 0, 64, mr));
	ct_expect(t->b, 1, IB_WC_RDMA_READ, IB_WC_REM_ACCESS_ERR);
	ct_untouched(t->dst, 0, 64);
}

/* The tail of page 5, all of page 1, and the head of page 3 */
static void check_scattered(struct ct *t, struct ct_buf *buf, struct ct_buf *data,
			    struct ct_buf *copy, u32 page, u32 offset)
{
	const u32 starts[] = { 5 * page + offset, page, 3 * page };
	const u32 lengths[] = { page - offset, page, 77 };
	u32 total = 2 * page - offset + 77, done = 0;
	struct ib_mr *mr = ct_mr(t, 3);
	struct ct_wr *write, *read;
	struct scatterlist sg[3];

	sg_init_table(sg, 3);
	for (u32 i = 0; i < 3; i++)
		ct_set_sg(&sg[i], buf, starts[i], lengths[i]);
	ct_equal(t, ib_map_mr_sg(mr, sg, 3, NULL, page), 3);
	ct_equal(t, mr->length, total);
	ct_register(t->a, mr, CT_ACCESS);

	write = ct_write(t, 1, 0, 0, total, mr);
	write->sge = ct_sge(data, 0, total);
	read = ct_read(t, 2, CT_SIGNAL, 0, total, mr);
	read->sge = ct_sge(copy, 0, total);
	ct_post(t->b, write, read);
	ct_done(t->b, 2, IB_WC_RDMA_READ);

	ct_same(copy, 0, data, 0, total);
	for (u32 i = 0; i < 3; done += lengths[i++]) {
		ct_same(buf, starts[i], data, done, lengths[i]);
		ct_untouched(buf, starts[i] - SZ_4K, SZ_4K);
		ct_untouched(buf, starts[i] + lengths[i], SZ_4K);
	}
	ct_blank(buf);
	ct_blank(copy);
}

void ct_scatter_with_pages_of(struct ct *t, u32 page)
{
	struct ct_buf *data = ct_buf(t, 4 * page), *copy = ct_buf(t, 4 * page);
	struct ct_buf *buf = ct_buf(t, 8 * page);

	ct_check(t, t->dev->attrs.page_size_cap & page, "pages of %u bytes are not offered", page);
	ct_randomize(data);
	ct_connect(t);
	check_scattered(t, buf, data, copy, page, 0);
	check_scattered(t, buf, data, copy, page, 1);
	check_scattered(t, buf, data, copy, page, page - 1);
}

static void scattered_4k_pages_map_at_any_offset(struct ct *t)
{
	ct_scatter_with_pages_of(t, SZ_4K);
}

static void local_invalidation_ends_the_peers_access(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->dst);
	ct_check_writable(t, mr, 0, 64);
	ct_invalidate(t, mr);
	ct_write_is_denied(t, mr->iova, mr->rkey);
}

static void remote_invalidation_reports_the_key_and_ends_access(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t);
	for (u32 i = 0; i < 2; i++) {
		struct ct_wr *wr = ct_send(t, i, CT_SIGNAL, SZ_8K, 3000);
		const struct ib_wc *wc;

		ct_next_key(mr);
		ct_register(t->a, mr, CT_ACCESS);
		ct_check_writable(t, mr, 0, SZ_4K);

		wr->wr.opcode = IB_WR_SEND_WITH_INV;
		wr->wr.ex.invalidate_rkey = mr->rkey;
		ct_recv(t->a, i, SZ_8K, SZ_4K);
		ct_post(t->b, wr);
		wc = ct_received(t->a, i, 3000);
		ct_equal(t, wc->wc_flags & (IB_WC_WITH_IMM | IB_WC_WITH_INVALIDATE),
			 IB_WC_WITH_INVALIDATE);
		ct_equal(t, wc->ex.invalidate_rkey, mr->rkey);
		ct_done(t->b, i, IB_WC_SEND);
		ct_arrived(t, SZ_8K, 3000);
	}
	ct_write_is_denied(t, mr->iova, mr->rkey);
}

static void registration_takes_effect_before_the_next_request(struct ct *t)
{
	struct ib_mr *local = ct_mapped_mr(t->src, 0, 5000);
	struct ib_mr *remote = ct_mapped_mr(t->dst, 0, 5000);

	ct_connect(t);
	ct_recv(t->b, 1, 0, 5000);
	ct_post(t->a, ct_reg(t, 2, 0, local), ct_through(ct_send(t, 3, 0, 0, 5000), local));
	ct_received(t->b, 1, 5000);
	ct_arrived(t, 0, 5000);

	/* The peer uses the key as soon as it hears of it. */
	ct_recv(t->b, 4, 0, 0);
	ct_post(t->a, ct_reg(t, 5, 0, remote));
	ct_post(t->a, ct_send(t, 6, 0, 0, 0));
	ct_received(t->b, 4, 0);
	ct_post(t->b, ct_write(t, 7, CT_SIGNAL, 0, 5000, remote));
	ct_done(t->b, 7, IB_WC_RDMA_WRITE);
	ct_arrived(t, 0, 5000);
}

void ct_invalidate_behind_a_send(struct ct *t, int fence)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->a, t->src);
	ct_post(t->a, ct_through(ct_send(t, 1, 0, 0, 5000), mr),
		ct_inv(t, 2, CT_SIGNAL | fence, mr->rkey));
	ct_quiet(t->a->scq);

	ct_recv(t->b, 3, 0, 5000);
	ct_done(t->a, 2, IB_WC_LOCAL_INV);
	ct_received(t->b, 3, 5000);
	ct_arrived(t, 0, 5000);
}

static void unfenced_invalidation_spares_a_retransmitted_send(struct ct *t)
{
	ct_invalidate_behind_a_send(t, 0);
}

/* Each turn sends other bytes through the same MR, under its next key. */
static void cycle_key(struct ct *t, struct ib_mr *mr, u32 turn, bool one_chain, const char *slow)
{
	u32 at = turn * 100;
	u32 old = ct_next_key(mr);

	if (slow)
		ct_ask(t, "hold %u %s", t->a->qp->qp_num, slow);
	ct_recv(t->b, turn, at, 100);
	if (one_chain) {
		ct_map(mr, t->src, at, 100);
		ct_post(t->a, ct_inv(t, turn, 0, old), ct_reg(t, turn, 0, mr),
			ct_through(ct_send(t, turn, CT_SIGNAL, 0, 100), mr));
	} else {
		ct_post(t->a, ct_inv(t, turn, 0, old));
		scoped_guard(irqsave)
			ct_map(mr, t->src, at, 100);
		ct_post(t->a, ct_reg(t, turn, 0, mr));
		ct_post(t->a, ct_through(ct_send(t, turn, CT_SIGNAL, 0, 100), mr));
	}
	if (slow)
		ct_ask(t, "release %u %s", t->a->qp->qp_num, slow);

	ct_received(t->b, turn, 100);
	ct_done(t->a, turn, IB_WC_SEND);
}

static void check_only_the_new_key_works(struct ct *t, struct ib_mr *mr)
{
	u32 old = ct_next_key(mr);

	ct_map(mr, t->dst, 0, 100);
	ct_post(t->a, ct_inv(t, 1, 0, old), ct_reg(t, 2, CT_SIGNAL, mr));
	ct_done(t->a, 2, IB_WC_REG_MR);
	ct_post(t->b, ct_write(t, 3, CT_SIGNAL, 0, 100, mr));
	ct_done(t->b, 3, IB_WC_RDMA_WRITE);
	ct_arrived(t, 0, 100);
	ct_write_is_denied(t, mr->iova, old);
}

void ct_cycle_keys(struct ct *t, u32 turns, bool slowly)
{
	struct ib_mr *mr = ct_mr(t, 2);

	ct_connect(t);
	ct_map(mr, t->src, 0, 100);
	ct_register(t->a, mr, CT_ACCESS);
	for (u32 turn = 0; turn < turns; turn++) {
		const char *queue = turn < turns / 2 ? "memory" : "requests";

		cycle_key(t, mr, turn, turn % 2, slowly && turn % 16 < 2 ? queue : NULL);
	}
	ct_arrived(t, 0, turns * 100);
	check_only_the_new_key_works(t, mr);
}

static void invalidation_then_registration_keep_their_order(struct ct *t)
{
	ct_cycle_keys(t, 20, false);
}

const struct ct_case ct_safe_keys_cases[] = {
	CT_CASE(key_and_address_are_read_when_registration_is_posted),
	CT_CASE(registration_grants_only_the_rights_posted),
	CT_CASE(scattered_4k_pages_map_at_any_offset),
	CT_CASE(local_invalidation_ends_the_peers_access),
	CT_CASE(remote_invalidation_reports_the_key_and_ends_access),
	CT_CASE(registration_takes_effect_before_the_next_request),
	CT_CASE(unfenced_invalidation_spares_a_retransmitted_send),
	CT_CASE(invalidation_then_registration_keep_their_order),
	{}
};
