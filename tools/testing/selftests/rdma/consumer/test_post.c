// SPDX-License-Identifier: GPL-2.0
/* What fits in a queue, when its slots come free, and what a post refuses. */

#include "tests.h"

static void unsignaled_requests_leave_no_completion(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);
	struct ib_mr *from;

	ct_connect(t);
	from = ct_window(t->b, t->src);
	ct_recv(t->b, 1, 0, 64);
	ct_post(t->a, ct_reg(t, 2, 0, mr), ct_read(t, 3, 0, 64, 64, from),
		ct_write(t, 4, 0, 0, 0, NULL), ct_inv(t, 5, 0, mr->rkey), ct_send(t, 6, 0, 0, 64));
	ct_received(t->b, 1, 64);
	ct_quiet(t->a->scq);
	ct_ping(t->a, t->b);
}

static void every_bit_of_a_request_id_comes_back(struct ct *t)
{
	static const u64 ids[] = { 0, U64_MAX, 0x8000000100000001ULL };

	ct_connect(t);
	for (u32 i = 0; i < ARRAY_SIZE(ids); i++) {
		ct_recv(t->b, ids[i], 0, 64);
		ct_post(t->a, ct_send(t, ids[i], CT_SIGNAL, 0, 64));
		ct_received(t->b, ids[i], 64);
		ct_done(t->a, ids[i], IB_WC_SEND);
	}
}

/* As with NVMe: the peer invalidates, so no memory request is ever signaled. */
static void send_completion_frees_earlier_registrations(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t, .send_wr = 3);
	for (u32 i = 0; i < 80; i++) {
		ct_next_key(mr);
		ct_recv(t->a, i, 0, 0);
		ct_post(t->a, ct_reg(t, i, 0, mr), ct_write(t, i, 0, 0, 0, NULL),
			ct_write(t, i, CT_SIGNAL, 0, 0, NULL));
		ct_done(t->a, i, IB_WC_RDMA_WRITE);
		ct_post(t->b, ct_send_inv(t, i, CT_SIGNAL, mr->rkey));
		ct_received(t->a, i, 0);
		ct_done(t->b, i, IB_WC_SEND);
	}
}

/* As with NFS: no SEND is signaled. */
static void invalidation_completion_frees_earlier_sends(struct ct *t)
{
	struct ib_mr *mr = ct_mapped_mr(t->dst, 0, SZ_4K);

	ct_connect(t, .send_wr = 3);
	for (u32 i = 0; i < 80; i++) {
		ct_next_key(mr);
		ct_recv(t->b, i, 0, 64);
		ct_post(t->a, ct_reg(t, i, 0, mr), ct_send(t, i, 0, 0, 64),
			ct_inv(t, i, CT_SIGNAL, mr->rkey));
		ct_done(t->a, i, IB_WC_LOCAL_INV);
		ct_received(t->b, i, 64);
	}
}

static void repost(struct ct_cq *cq, const struct ib_wc *wc)
{
	struct ct_qp *qp = cq->context;

	if (wc->status == IB_WC_SUCCESS)
		ct_recv(qp, wc->wr_id + qp->cap.max_recv_wr, 0, 0);
}

static void full_receive_queue_takes_a_repost_from_the_handler(struct ct *t)
{
	ct_connect(t, .recv_wr = 3, .cq_kind = CT_CQ_SOFTIRQ);
	t->b->rcq->context = t->b;
	t->b->rcq->hook = repost;
	ct_recvs(t->b, 0, t->b->cap.max_recv_wr, 0);
	for (u32 i = 0; i < 20; i++) {
		ct_post(t->a, ct_send(t, i, CT_SIGNAL, 0, 0));
		ct_received(t->b, i, 0);
		ct_done(t->a, i, IB_WC_SEND);
	}
}

static struct ct_wr *with_sges(struct ct_wr *wr, struct ib_sge *sges, u32 count)
{
	wr->wr.sg_list = sges;
	wr->wr.num_sge = count;
	return wr;
}

static struct ib_sge *adjacent_sges(struct ct_buf *buf, u32 count, u32 length)
{
	struct ib_sge *sges = ct_alloc(buf->t, count * sizeof(*sges));

	for (u32 i = 0; i < count; i++)
		sges[i] = ct_sge(buf, i * length, length);
	return sges;
}

/* Not a power of two, so that each filling meets the end of a ring elsewhere. */
#define ODD_DEPTH	63

static void full_queue_of_the_largest_requests_fits_across_a_wrap(struct ct *t)
{
	u32 writes = t->dev->attrs.max_send_sge, reads = t->dev->attrs.max_sge_rd;
	struct ct_wr **wrs = ct_alloc(t, (ODD_DEPTH + 1) * sizeof(*wrs));
	struct ib_sge *gather = adjacent_sges(t->src, writes, 8);
	struct ib_sge *scatter = adjacent_sges(t->dst, reads, 8);
	struct ib_mr *from, *to;

	ct_connect(t, .send_wr = ODD_DEPTH, .send_sge = writes, .signal_all = true);
	from = ct_window(t->b, t->src);
	to = ct_window(t->b, t->dst);

	for (u32 round = 0; round < 4; round++) {
		bool read = round % 2;

		for (u32 i = 0; i < ODD_DEPTH; i++)
			wrs[i] = read ? with_sges(ct_read(t, i, 0, 0, 0, from), scatter, reads) :
					with_sges(ct_write(t, i, 0, 0, 0, to), gather, writes);
		ct_post_all(t->a, wrs);
		for (u32 i = 0; i < ODD_DEPTH; i++)
			ct_done(t->a, i, read ? IB_WC_RDMA_READ : IB_WC_RDMA_WRITE);
		ct_arrived(t, 0, (read ? reads : writes) * 8);
	}
}

static void full_queue_of_memory_requests_fits_across_a_wrap(struct ct *t)
{
	struct ct_wr **wrs = ct_alloc(t, (ODD_DEPTH + 1) * sizeof(*wrs));
	struct ib_mr **mrs = ct_alloc(t, ODD_DEPTH * sizeof(*mrs));

	for (u32 i = 0; i < ODD_DEPTH; i++)
		mrs[i] = ct_mapped_mr(t->dst, 0, 64);
	ct_connect(t, .send_wr = ODD_DEPTH, .signal_all = true);

	for (u32 round = 0; round < 3; round++) {
		for (u32 i = 0; i < ODD_DEPTH; i++)
			wrs[i] = round % 2 ? ct_inv(t, i, 0, mrs[i]->rkey) :
					     ct_reg(t, i, 0, mrs[i]);
		ct_post_all(t->a, wrs);
		for (u32 i = 0; i < ODD_DEPTH; i++)
			ct_done(t->a, i, round % 2 ? IB_WC_LOCAL_INV : IB_WC_REG_MR);
	}
}

static void overfull_send_chain_is_cut_where_the_queue_ends(struct ct *t)
{
	struct ct_wr *wrs[3 * CT_DEPTH];
	u32 taken;

	ct_connect(t, .recv_wr = ARRAY_SIZE(wrs), .signal_all = true);
	for (u32 i = 0; i < ARRAY_SIZE(wrs); i++)
		wrs[i] = ct_send(t, i, 0, i * 64, 64);
	ct_equal(t, ct_try_post(t->a, wrs, ARRAY_SIZE(wrs), &taken), -ENOMEM);
	ct_check(t, taken >= t->a->cap.max_send_wr, "only %u were taken", taken);

	ct_recvs(t->b, 0, ARRAY_SIZE(wrs), 64);
	for (u32 i = 0; i < taken; i++) {
		ct_done(t->a, i, IB_WC_SEND);
		ct_received(t->b, i, 64);
	}
	ct_quiet(t->b->rcq);
	ct_arrived(t, 0, taken * 64);
}

static void overfull_receive_chain_is_cut_where_the_queue_ends(struct ct *t)
{
	struct ib_recv_wr *wrs = ct_alloc(t, 3 * CT_DEPTH * sizeof(*wrs));
	const struct ib_recv_wr *bad = wrs;

	ct_connect(t);
	for (u32 i = 1; i < 3 * CT_DEPTH; i++) {
		wrs[i - 1].next = &wrs[i];
		wrs[i].wr_id = i;
	}
	ct_equal(t, ib_post_recv(t->b->qp, wrs, &bad), -ENOMEM);
	ct_check(t, bad - wrs >= t->b->cap.max_recv_wr, "only %td were taken", bad - wrs);

	for (u32 i = 0; i < bad - wrs; i++) {
		ct_post(t->a, ct_send(t, i, CT_SIGNAL, 0, 0));
		ct_received(t->b, i, 0);
		ct_done(t->a, i, IB_WC_SEND);
	}
	ct_ping(t->a, t->b);
}

static void long_receive_chains_are_taken_whole(struct ct *t)
{
	static const u32 lengths[] = { 255, 256, 600 };
	struct ct_wr **wrs = ct_alloc(t, CT_WRS * sizeof(*wrs));

	/* A receive that the device has not heard of ends the connection. */
	ct_connect(t, .send_wr = CT_WRS, .recv_wr = 600, .no_rnr_retry = true);
	for (u32 round = 0; round < ARRAY_SIZE(lengths); round++) {
		u32 total = lengths[round], count;

		ct_recvs(t->b, 0, total, 8);
		for (u32 sent = 0; sent < total; sent += count) {
			count = min(total - sent, 64);
			for (u32 i = 0; i < count; i++)
				wrs[i] = ct_send(t, sent, i == count - 1 ? CT_SIGNAL : 0,
						 (sent + i) * 8, 8);
			wrs[count] = NULL;
			ct_post_all(t->a, wrs);
			ct_done(t->a, sent, IB_WC_SEND);
		}
		for (u32 i = 0; i < total; i++)
			ct_received(t->b, i, 8);
		ct_arrived(t, 0, total * 8);
	}
}

/* @bad stops a chain: what is before it runs, what is behind it does not. */
static void check_refused_in_chain(struct ct *t, struct ct_wr *bad, int want)
{
	struct ct_wr *wrs[] = {
		ct_write(t, 100, CT_SIGNAL, 0, 0, NULL), bad,
		ct_write(t, 101, CT_SIGNAL, 0, 0, NULL),
	};
	u64 id = bad->wr.wr_id;
	u32 taken;
	int err = ct_try_post(t->a, wrs, ARRAY_SIZE(wrs), &taken);

	ct_check(t, err == want && taken == 1, "request %llu gave %d after %u", id, err, taken);
	ct_done(t->a, 100, IB_WC_RDMA_WRITE);
	ct_ping(t->a, t->b);
}

static void too_many_sges_are_refused_and_change_nothing(struct ct *t)
{
	u32 most = max(t->dev->attrs.max_send_sge, t->dev->attrs.max_recv_sge) + 1;
	struct ib_sge *sges = adjacent_sges(t->dst, most, 8);
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->src);
	check_refused_in_chain(t, with_sges(ct_send(t, 1, 0, 0, 0), sges, most), -EINVAL);
	check_refused_in_chain(t, with_sges(ct_write(t, 2, 0, 0, 0, mr), sges, most), -EINVAL);
	check_refused_in_chain(t, with_sges(ct_read(t, 3, 0, 0, 0, mr), sges,
					    t->a->cap.max_send_sge + 1), -EINVAL);
	ct_equal(t, ct_try_recv(t->b, 4, sges, t->b->cap.max_recv_sge + 1), -EINVAL);
	ct_ping(t->a, t->b);
}

static void oversized_messages_are_refused_and_change_nothing(struct ct *t)
{
	struct ib_sge *sges = adjacent_sges(t->src, 2, 8);
	struct ib_port_attr port;

	ct_equal(t, ib_query_port(t->dev, CT_PORT, &port), 0);
	ct_connect(t, .send_sge = 2);

	sges[0].length = port.max_msg_sz - 7;
	check_refused_in_chain(t, with_sges(ct_send(t, 1, 0, 0, 0), sges, 2), -EINVAL);
	check_refused_in_chain(t, with_sges(ct_read(t, 2, 0, 0, 0, NULL), sges, 2), -EINVAL);

	/* In 32 bits these add up to 7. */
	sges[0].length = U32_MAX;
	check_refused_in_chain(t, with_sges(ct_write(t, 3, 0, 0, 0, NULL), sges, 2), -EINVAL);
}

static void what_the_qp_does_not_offer_is_refused(struct ct *t)
{
	struct ct_wr *wr;

	ct_connect(t);
	wr = ct_send(t, 1, IB_SEND_INLINE, 0, t->a->cap.max_inline_data + 1);
	wr->sge.addr = (uintptr_t)t->src->cpu;
	check_refused_in_chain(t, wr, -EINVAL);

	wr = ct_send(t, 2, 0, 0, 8);
	wr->wr.opcode = IB_WR_LSO;
	check_refused_in_chain(t, wr, -EINVAL);

	if (t->dev->attrs.atomic_cap == IB_ATOMIC_NONE) {
		wr = ct_read(t, 3, 0, 0, 8, NULL);
		wr->wr.opcode = IB_WR_ATOMIC_FETCH_AND_ADD;
		check_refused_in_chain(t, wr, -EINVAL);
	}
}

const struct ct_case ct_post_cases[] = {
	CT_CASE(unsignaled_requests_leave_no_completion),
	CT_CASE(every_bit_of_a_request_id_comes_back),
	CT_CASE(send_completion_frees_earlier_registrations),
	CT_CASE(invalidation_completion_frees_earlier_sends),
	CT_CASE(full_receive_queue_takes_a_repost_from_the_handler),
	CT_CASE(full_queue_of_the_largest_requests_fits_across_a_wrap),
	CT_CASE(full_queue_of_memory_requests_fits_across_a_wrap),
	CT_CASE(overfull_send_chain_is_cut_where_the_queue_ends),
	CT_CASE(overfull_receive_chain_is_cut_where_the_queue_ends),
	CT_CASE(long_receive_chains_are_taken_whole),
	CT_CASE(too_many_sges_are_refused_and_change_nothing),
	CT_CASE(oversized_messages_are_refused_and_change_nothing),
	CT_CASE(what_the_qp_does_not_offer_is_refused),
	{}
};
