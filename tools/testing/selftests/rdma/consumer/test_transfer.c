// SPDX-License-Identifier: GPL-2.0
/* Each opcode moves the right bytes, and only those. */

#include "tests.h"

static void send_works_over_ipv6_at_the_smallest_mtu(struct ct *t)
{
	ct_connect(t, .ipv6 = true, .mtu = IB_MTU_256);
	ct_send_every_size(t);
}

static void empty_requests_mix_with_traffic_while_the_rings_wrap(struct ct *t)
{
	ct_connect(t, .signal_all = true);

	for (u64 id = 0; id < 50 * 4; id += 4) {
		ct_recv(t->b, id, 0, 0);
		ct_recv(t->b, id + 2, 0, 0);
		ct_recv(t->b, id + 3, id, SZ_4K);
		ct_post(t->a, ct_send(t, id, 0, 0, 0), ct_write(t, id + 1, 0, 0, 0, NULL),
			ct_with_imm(ct_write(t, id + 2, 0, 0, 0, NULL), CT_IMM),
			ct_send(t, id + 3, 0, id, 2500));

		ct_received(t->b, id, 0);
		ct_check_immediate(t, ct_done(t->b, id + 2, IB_WC_RECV_RDMA_WITH_IMM), 0);
		ct_received(t->b, id + 3, 2500);
		ct_done(t->a, id, IB_WC_SEND);
		ct_done(t->a, id + 1, IB_WC_RDMA_WRITE);
		ct_done(t->a, id + 2, IB_WC_RDMA_WRITE);
		ct_done(t->a, id + 3, IB_WC_SEND);
		ct_same(t->dst, id, t->src, id, 2500);
	}
}

const struct ct_case ct_transfer_cases[] = {
	CT_CASE(send_works_over_ipv6_at_the_smallest_mtu),
	CT_CASE(empty_requests_mix_with_traffic_while_the_rings_wrap),
	{}
};
