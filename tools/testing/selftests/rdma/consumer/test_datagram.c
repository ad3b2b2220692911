// SPDX-License-Identifier: GPL-2.0
/* UD QPs, which share their data path with the port's GSI QP. */

#include "tests.h"

#define SLOT	512

static void datagram_arrives_behind_its_ipv6_header(struct ct *t)
{
	ct_check_datagrams(t, true);
}

static void datagram_needs_the_receivers_qkey(struct ct *t)
{
	struct ib_ah *ah = ct_own_ah(t, false);
	struct ct_wr *wrong;

	ct_connect(t, .datagram = true);
	wrong = ct_datagram(t, ah, 1, 0, 0, 10);
	wrong->ud.remote_qkey = CT_QKEY + 1;

	ct_recv(t->b, 3, 0, SLOT);
	ct_post(t->a, wrong, ct_datagram(t, ah, 2, CT_SIGNAL, 0, 20));
	ct_done(t->a, 2, IB_WC_SEND);
	ct_received(t->b, 3, CT_GRH + 20);
}

static void controlled_qkey_stands_for_the_senders_own(struct ct *t)
{
	struct ib_ah *ah = ct_own_ah(t, false);
	struct ct_wr *wr;

	ct_connect(t, .datagram = true);
	wr = ct_datagram(t, ah, 1, 0, 0, 10);
	wr->ud.remote_qkey = BIT(31);

	ct_recv(t->b, 3, 0, SLOT);
	ct_post(t->a, wr, ct_datagram(t, ah, 2, 0, 0, 20));
	ct_received(t->b, 3, CT_GRH + 10);
}

static void bad_datagrams_are_refused_and_change_nothing(struct ct *t)
{
	struct ib_ah *ah = ct_own_ah(t, false);
	struct ct_wr *wr;

	ct_connect(t, .datagram = true);
	ct_recv(t->b, 1, 0, SZ_8K);
	ct_refused(t->a, ct_datagram(t, ah, 2, CT_SIGNAL, 0, SZ_4K + 1), -EINVAL);
	wr = ct_datagram(t, ah, 3, CT_SIGNAL, 0, 64);
	wr->wr.opcode = IB_WR_RDMA_WRITE;
	ct_refused(t->a, wr, -EINVAL);

	ct_post(t->a, ct_datagram(t, ah, 4, CT_SIGNAL, 0, 64));
	ct_done(t->a, 4, IB_WC_SEND);
	ct_received(t->b, 1, CT_GRH + 64);
}

/* As many as the MAD layer asks for, of its shape */
#define MADS	128

static void stalled_datagram_queue_holds_its_largest_requests(struct ct *t)
{
	struct ib_sge *sges = ct_alloc(t, 2 * (MADS + 2) * sizeof(*sges));
	struct ct_wr **wrs = ct_alloc(t, (MADS + 2) * sizeof(*wrs));
	struct ib_ah *ah = ct_own_ah(t, false);
	u32 taken;

	ct_connect(t, .datagram = true, .send_wr = MADS, .recv_wr = MADS + 2, .send_sge = 2);
	for (u32 i = 0; i < MADS + 2; i++) {
		sges[2 * i] = ct_sge(t->src, i * 256, 24);
		sges[2 * i + 1] = ct_sge(t->src, i * 256 + 24, 232);
		wrs[i] = ct_datagram(t, ah, i, CT_SIGNAL, 0, 0);
		wrs[i]->wr.sg_list = &sges[2 * i];
		wrs[i]->wr.num_sge = 2;
	}
	ct_recvs(t->b, 0, MADS + 2, SLOT);

	ct_ask(t, "hold %u requests", t->a->qp->qp_num);
	ct_equal(t, ct_try_post(t->a, wrs, MADS + 2, &taken), -ENOMEM);
	ct_check(t, taken >= MADS, "only %u were taken", taken);
	ct_ask(t, "release %u requests", t->a->qp->qp_num);

	for (u32 i = 0; i < taken; i++) {
		ct_done(t->a, i, IB_WC_SEND);
		ct_received(t->b, i, CT_GRH + 256);
		ct_same(t->dst, i * SLOT + CT_GRH, t->src, i * 256, 256);
	}
}

static void failed_datagram_is_reported(struct ct *t)
{
	struct ib_ah *ah = ct_own_ah(t, false);
	struct ct_wr *wr;

	ct_connect(t, .datagram = true);
	wr = ct_datagram(t, ah, 1, CT_SIGNAL, 0, 64);
	wr->sge.lkey = 0x00abcdef;
	ct_post(t->a, wr, ct_datagram(t, ah, 2, CT_SIGNAL, 0, 64));
	ct_expect(t->a, 1, IB_WC_SEND, IB_WC_LOC_PROT_ERR);
	ct_flushed(t->a, IB_WC_SEND, 2, 1);
}

/* The core's marker is a WRITE with no address. Here its refusal fails, and does not warn. */
static void datagram_qp_takes_the_drain_marker(struct ct *t)
{
	ct_connect(t, .datagram = true, .cq_kind = CT_CQ_WORKQUEUE);
	ct_recvs(t->a, 10, 3, SLOT);
	ct_move(t->a, IB_QPS_ERR, NULL);
	ct_post(t->a, ct_write(t, 1, 0, 0, 0, NULL));
	ct_flushed(t->a, IB_WC_SEND, 1, 1);

	ib_drain_qp(t->a->qp);
	ct_equal(t, kfifo_len(&t->a->rcq->done), 3);
}

#define EACH	60

struct sender {
	struct ct *t;
	struct ib_ah *ah;
	u32 first;
	u32 sent;
};

/* The length of a datagram names it. */
static bool send_step(void *arg)
{
	struct sender *s = arg;
	struct ib_sge sge = ct_sge(s->t->src, 0, 1 + s->first + s->sent);
	struct ib_ud_wr wr = {
		.wr = { .wr_id = sge.length, .sg_list = &sge, .num_sge = 1, .opcode = IB_WR_SEND },
	};

	if (s->sent == EACH)
		return false;
	ct_set_destination(&wr, s->ah, s->t->b);
	ct_equal(s->t, ct_post_send(s->t->a, &wr.wr, NULL), 0);
	s->sent++;
	return true;
}

static void two_cpus_post_datagrams_to_one_qp(struct ct *t)
{
	struct sender *senders = ct_alloc(t, 2 * sizeof(*senders));
	struct ib_ah *ah = ct_own_ah(t, false);
	u32 next[2] = { 1, 1 + EACH };

	ct_connect(t, .datagram = true, .send_wr = 2 * EACH, .recv_wr = 2 * EACH,
		   .signal_all = true, .many_senders = true);
	ct_recvs(t->b, 0, 2 * EACH, SLOT);
	for (u32 i = 0; i < 2; i++) {
		senders[i] = (struct sender){ t, ah, i * EACH };
		ct_spawn(t, send_step, &senders[i]);
	}
	for (u32 i = 0; i < 2 * EACH; i++) {
		const struct ib_wc *wc = ct_next(t->a->scq);

		ct_equal(t, wc->status, IB_WC_SUCCESS);
		ct_equal(t, wc->wr_id, next[wc->wr_id > EACH]++);
		ct_received(t->b, i, CT_GRH + wc->wr_id);
	}
}

const struct ct_case ct_datagram_cases[] = {
	CT_CASE(datagram_arrives_behind_its_ipv6_header),
	CT_CASE(datagram_needs_the_receivers_qkey),
	CT_CASE(controlled_qkey_stands_for_the_senders_own),
	CT_CASE(bad_datagrams_are_refused_and_change_nothing),
	CT_CASE_WITH(stalled_datagram_queue_holds_its_largest_requests, "faults"),
	CT_CASE(failed_datagram_is_reported),
	CT_CASE(datagram_qp_takes_the_drain_marker),
	CT_CASE(two_cpus_post_datagrams_to_one_qp),
	{}
};
