// SPDX-License-Identifier: GPL-2.0
/* Each opcode moves the right bytes, and only those. */

#include "cases.h"

/* Around one packet and several, at both path MTUs used here */
static const u32 sizes[] = { 0, 1, 255, 256, 257, 1023, 1024, 1025, 4099, 100001 };

void ct_send_every_size(struct ct *t)
{
	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct ib_wc *wc;

		ct_recv(t->b, i, i, CT_BUF_SIZE - i);
		ct_post(t->a, ct_send(t, i, CT_SIGNAL, i, sizes[i]));
		wc = ct_received(t->b, i, sizes[i]);
		ct_equal(t, wc->wc_flags & (IB_WC_WITH_IMM | IB_WC_WITH_INVALIDATE), 0);
		ct_done(t->a, i, IB_WC_SEND);
		ct_arrived(t, i, sizes[i]);
	}
}

static void send_delivers_every_size(struct ct *t)
{
	ct_connect(t);
	ct_send_every_size(t);
}

void ct_check_immediate(struct ct *t, const struct ib_wc *wc, u32 length)
{
	ct_equal(t, wc->wc_flags & (IB_WC_WITH_IMM | IB_WC_WITH_INVALIDATE), IB_WC_WITH_IMM);
	ct_equal(t, be32_to_cpu(wc->ex.imm_data), CT_IMM);
	ct_equal(t, wc->byte_len, length);
}

static void immediate_data_arrives_with_send_and_write(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->dst);

	ct_recv(t->b, 1, 0, SZ_4K);
	ct_post(t->a, ct_with_imm(ct_send(t, 2, CT_SIGNAL, 0, 3000), CT_IMM));
	ct_check_immediate(t, ct_done(t->b, 1, IB_WC_RECV), 3000);
	ct_done(t->a, 2, IB_WC_SEND);
	ct_arrived(t, 0, 3000);

	/* The WRITE uses up this receive, but not its buffer. */
	ct_recv(t->b, 3, 0, 16);
	ct_post(t->a, ct_with_imm(ct_write(t, 4, CT_SIGNAL, 5000, 3000, mr), CT_IMM));
	ct_check_immediate(t, ct_done(t->b, 3, IB_WC_RECV_RDMA_WITH_IMM), 3000);
	ct_done(t->a, 4, IB_WC_RDMA_WRITE);
	ct_arrived(t, 5000, 3000);
}

static void write_places_every_size_without_a_receive(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->dst);
	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		u32 at = 4090 + i, size = min_t(u32, sizes[i], mr->length - at);

		ct_post(t->a, ct_write(t, i, CT_SIGNAL, at, size, mr));
		ct_done(t->a, i, IB_WC_RDMA_WRITE);
		ct_arrived(t, at, size);
	}
	ct_quiet(t->b->rcq);
}

static void read_fetches_every_size_and_reports_it(struct ct *t)
{
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->src);
	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		u32 at = 4090 + i, size = min_t(u32, sizes[i], mr->length - at);

		ct_post(t->a, ct_read(t, i, CT_SIGNAL, at, size, mr));
		ct_equal(t, ct_done(t->a, i, IB_WC_RDMA_READ)->byte_len, size);
		ct_arrived(t, at, size);
	}
}

static void reads_beyond_the_negotiated_number_wait_their_turn(struct ct *t)
{
	struct ct_wr *wrs[CT_DEPTH + 1] = {};
	struct ib_mr *mr;

	ct_connect(t);
	mr = ct_window(t->b, t->src);
	for (u32 i = 0; i < CT_DEPTH; i++)
		wrs[i] = ct_read(t, i, CT_SIGNAL, i * 3000, 3000, mr);
	ct_post_all(t->a, wrs);
	for (u32 i = 0; i < CT_DEPTH; i++)
		ct_done(t->a, i, IB_WC_RDMA_READ);
	ct_arrived(t, 0, CT_DEPTH * 3000);
}

#define PIECE	333
#define STRIDE	1000

/* Pieces with gaps between them, from the end of the range backwards */
static struct ib_sge *pieces(struct ct_buf *buf, u32 count)
{
	struct ib_sge *sges = ct_alloc(buf->t, count * sizeof(*sges));

	for (u32 i = 0; i < count; i++)
		sges[i] = ct_sge(buf, (count - 1 - i) * STRIDE, PIECE);
	return sges;
}

static struct ct_wr *in_pieces(struct ct_wr *wr, struct ct_buf *buf, u32 count)
{
	wr->wr.sg_list = pieces(buf, count);
	wr->wr.num_sge = count;
	return wr;
}

static void check_gathered(struct ct *t, u32 count)
{
	for (u32 i = 0; i < count; i++)
		ct_same(t->dst, i * PIECE, t->src, (count - 1 - i) * STRIDE, PIECE);
	ct_untouched(t->dst, count * PIECE, STRIDE);
	ct_blank(t->dst);
}

static void check_scattered(struct ct *t, u32 count)
{
	for (u32 i = 0; i < count; i++) {
		ct_same(t->dst, (count - 1 - i) * STRIDE, t->src, i * PIECE, PIECE);
		ct_untouched(t->dst, i * STRIDE + PIECE, STRIDE - PIECE);
	}
	ct_blank(t->dst);
}

static void every_number_of_sges_gathers_and_scatters(struct ct *t)
{
	const struct ib_device_attr *limits = &t->dev->attrs;
	struct ib_mr *from, *to;

	ct_connect(t, .send_sge = limits->max_send_sge, .recv_sge = limits->max_recv_sge);
	from = ct_window(t->b, t->src);
	to = ct_window(t->b, t->dst);

	for (u32 n = 1; n <= limits->max_send_sge; n++) {
		ct_recv(t->b, n, 0, CT_BUF_SIZE);
		ct_post(t->a, in_pieces(ct_send(t, n, 0, 0, 0), t->src, n));
		ct_received(t->b, n, n * PIECE);
		check_gathered(t, n);

		ct_post(t->a, in_pieces(ct_write(t, n, CT_SIGNAL, 0, 0, to), t->src, n));
		ct_done(t->a, n, IB_WC_RDMA_WRITE);
		check_gathered(t, n);
	}
	for (u32 n = 1; n <= limits->max_recv_sge; n++) {
		ct_equal(t, ct_try_recv(t->b, n, pieces(t->dst, n), n), 0);
		ct_post(t->a, ct_send(t, n, CT_SIGNAL, 0, n * PIECE));
		ct_received(t->b, n, n * PIECE);
		ct_done(t->a, n, IB_WC_SEND);
		check_scattered(t, n);
	}
	for (u32 n = 1; n <= limits->max_sge_rd; n++) {
		ct_post(t->a, in_pieces(ct_read(t, n, CT_SIGNAL, 0, 0, from), t->dst, n));
		ct_done(t->a, n, IB_WC_RDMA_READ);
		check_scattered(t, n);
	}
}

static void traffic_crosses_the_psn_wrap(struct ct *t)
{
	struct ib_mr *mr;

	/* The last PSN is completed with nothing else to wait for. */
	ct_connect(t, .psn = 0xfffffe);
	ct_ping(t->a, t->b);
	ct_ping(t->a, t->b);

	/* In the other direction the wrap falls inside a READ. */
	mr = ct_window(t->a, t->src);
	ct_post(t->b, ct_read(t, 1, CT_SIGNAL, 0, 5000, mr));
	ct_done(t->b, 1, IB_WC_RDMA_READ);
	ct_arrived(t, 0, 5000);
	ct_ping(t->b, t->a);
}

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

/* Comes before the QPs, so that it is released after them. */
struct ib_ah *ct_own_ah(struct ct *t, bool ipv6)
{
	struct rdma_ah_attr attr;
	struct ib_ah *ah;

	ct_address(t, ipv6, &attr);
	ah = ct_valid(t, rdma_create_ah(t->pd, &attr, RDMA_CREATE_AH_SLEEPABLE));
	ct_defer(t, destroy_ah, ah);
	return ah;
}

void ct_set_destination(struct ib_ud_wr *wr, struct ib_ah *ah, struct ct_qp *to)
{
	wr->ah = ah;
	wr->remote_qpn = to->qp->qp_num;
	wr->remote_qkey = CT_QKEY;
	wr->pkey_index = 0;
	wr->port_num = CT_PORT;
}

struct ct_wr *ct_datagram(struct ct *t, struct ib_ah *ah, u64 id, int flags, u32 at, u32 length)
{
	struct ct_wr *wr = ct_send(t, id, flags, at, length);

	ct_set_destination(&wr->ud, ah, t->b);
	return wr;
}

void ct_check_datagrams(struct ct *t, bool ipv6)
{
	static const u32 sizes[] = { 0, 1, 256, 1024 };
	struct ib_ah *ah = ct_own_ah(t, ipv6);

	ct_connect(t, .datagram = true);
	for (u32 i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct ib_wc *wc;
		union rdma_network_hdr *header = (void *)t->dst->cpu;

		ct_blank(t->dst);
		ct_recv(t->b, i, 0, SZ_4K);
		ct_post(t->a, ct_datagram(t, ah, i, CT_SIGNAL, i, sizes[i]));
		ct_done(t->a, i, IB_WC_SEND);
		wc = ct_received(t->b, i, CT_GRH + sizes[i]);
		ct_equal(t, wc->src_qp, t->a->qp->qp_num);
		ct_equal(t, wc->wc_flags & IB_WC_GRH, IB_WC_GRH);
		ct_same(t->dst, CT_GRH, t->src, i, sizes[i]);
		ct_untouched(t->dst, CT_GRH + sizes[i], SZ_4K);
		ct_equal(t, ib_get_rdma_header_version(header), ipv6 ? 6 : 4);
	}
}

static void datagram_arrives_behind_its_ipv4_header(struct ct *t)
{
	ct_check_datagrams(t, false);
}

const struct ct_case ct_safe_transfer_cases[] = {
	CT_CASE(send_delivers_every_size),
	CT_CASE(immediate_data_arrives_with_send_and_write),
	CT_CASE(write_places_every_size_without_a_receive),
	CT_CASE(read_fetches_every_size_and_reports_it),
	CT_CASE(reads_beyond_the_negotiated_number_wait_their_turn),
	CT_CASE(every_number_of_sges_gathers_and_scatters),
	CT_CASE(traffic_crosses_the_psn_wrap),
	CT_CASE(datagram_arrives_behind_its_ipv4_header),
	{}
};
