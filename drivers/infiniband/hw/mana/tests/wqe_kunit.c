// SPDX-License-Identifier: GPL-2.0
/* The bytes of WQEs, REG_MR payloads and doorbells, against literal words. */

#include <linux/sizes.h>

#include "rig.h"

#define ANY	0xdeadbeef	/* the adapter does not read this word */

#define HEADER_FENCE	BIT(13)
#define EXTENDED_FENCE	BIT(14)

#define EXPECT_WQE(qp, ring, offset, ...) \
	expect_wqe(qp, __LINE__, ring, offset, (u32 []){ __VA_ARGS__ }, \
		   sizeof((u32 []){ __VA_ARGS__ }) / 4)

static void expect_wqe(struct rig_qp *qp, int line, enum fake_ring ring, u32 offset,
		       const u32 *words, u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		if (words[i] != ANY)
			KUNIT_EXPECT_EQ_MSG(qp->rig->test, fake_word(qp, ring, offset + 4 * i),
					    words[i], "line %d, word %u", line, i);
}

static void expect_doorbell(struct rig_qp *qp, u32 index, u32 offset, enum fake_ring ring,
			    u64 count, u64 value)
{
	struct rig *rig = qp->rig;

	KUNIT_ASSERT_GT(rig->test, rig->nr_doorbells, index);
	KUNIT_EXPECT_EQ(rig->test, rig->doorbells[index].offset, offset);
	KUNIT_EXPECT_EQ(rig->test, rig->doorbells[index].value,
			value << 32 | count << 24 | qp->shape.ids[ring]);
}

static void post(struct rig_qp *qp, struct rig_wr *wr)
{
	KUNIT_ASSERT_EQ(qp->rig->test, rig_post(qp, &wr->wr, NULL), 0);
}

static u32 mmq_fence(struct rig_qp *qp)
{
	return fake_word(qp, MMQ, qp->announced[MMQ] - 64 + 4) & (HEADER_FENCE | EXTENDED_FENCE);
}

static void connecting_arms_the_first_psn(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 1);
	expect_doorbell(qp, 0, DB_PSN, RREQ, 1, RIG_PSN);
}

static void send_kinds(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_SEND, SIGNALED);
	wr.sge[0] = (struct ib_sge){ 0x1122334455667788, 2500, 0xcafe01 };
	wr.wr.num_sge = 2;
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 0, 0x23, 0x44000705, 0x6442, 1, 0, 0, 0, 0, 0, 0, 0, 0,
		   0x55667788, 0x11223344, 0xcafe01, 2500, 0x100, 1, RIG_DMA_KEY, 8);
	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 1);
	expect_doorbell(qp, 0, DB_SQ, SREQ, 0, 128);

	rig_make_send(qp, &wr, IB_WR_SEND_WITH_IMM, IB_SEND_SOLICITED);
	wr.wr.ex.imm_data = cpu_to_be32(0x01020304);
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 128, 0x24, 0x44000705, 0x67c3, 2, 0x01020304, 0, 0, 0, 0, 0, 0, 0);

	rig_make_send(qp, &wr, IB_WR_SEND_WITH_INV, 0);
	wr.wr.ex.invalidate_rkey = 0x0a0b0c0d;
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 256, 0x24, 0x44000705, 0x6844, 3, 0x0a0b0c0d, 0, 0, 0, 0, 0, 0, 0);
}

static void write_kinds_put_the_high_half_of_the_address_first(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_RDMA_WRITE, 0);
	wr.rdma.remote_addr = 0xaaaabbbbccccdddd;
	wr.rdma.rkey = 0x777701;
	wr.wr.num_sge = 5;
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 0, 0x20, 0x44000705, 0x6445, 1,
		   0xaaaabbbb, 0xccccdddd, 0x777701, 40, 0, 0, 0, 0);
	EXPECT_WQE(qp, SREQ, 112, 0x400, 1, RIG_DMA_KEY, 8);

	wr.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM;
	wr.wr.ex.imm_data = cpu_to_be32(0x01020304);
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 128, 0x20, 0x44000705, 0x6546, 2,
		   0xaaaabbbb, 0xccccdddd, 0x777701, 40, 0x01020304, 0, 0, 0);
}

static void empty_list_is_one_sge_at_address_one(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_RDMA_WRITE, 0);
	wr.wr.sg_list = NULL;
	wr.wr.num_sge = 0;
	wr.rdma.remote_addr = 0;
	wr.rdma.rkey = 0;
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 0, 0x24, 0x44000705, 0x6445, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0);

	wr.wr.opcode = IB_WR_RDMA_READ;
	post(qp, &wr);
	EXPECT_WQE(qp, RREQ, 0, 0, 0x40000201, 101, 2, 1, 0, 0, 0);

	rig_make_recv(qp, &wr);
	wr.recv.sg_list = NULL;
	wr.recv.num_sge = 0;
	KUNIT_ASSERT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), 0);
	EXPECT_WQE(qp, RRESP, 0, 0, 0x201, ANY, ANY, 1, 0, 0, 0);
	expect_doorbell(qp, 0, DB_RQ, RRESP, 1, 32);
}

static void one_chain_numbers_three_rings_and_rings_each_once(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr *wr = kunit_kcalloc(test, 5, sizeof(*wr), GFP_KERNEL);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, wr);
	rig_make_send(qp, &wr[0], IB_WR_REG_MR, 0);
	rig_make_send(qp, &wr[1], IB_WR_SEND, 0);
	rig_make_send(qp, &wr[2], IB_WR_RDMA_READ, SIGNALED);
	rig_make_send(qp, &wr[3], IB_WR_LOCAL_INV, SIGNALED | IB_SEND_SOLICITED);
	rig_make_send(qp, &wr[4], IB_WR_RDMA_WRITE, 0);
	wr[1].sge[0].length = 2500;
	wr[2].sge[0].length = 4096;
	wr[2].rdma.remote_addr = 0x500000006;
	wr[2].rdma.rkey = 7;
	for (i = 0; i < 4; i++)
		wr[i].wr.next = &wr[i + 1].wr;
	post(qp, wr);

	EXPECT_WQE(qp, MMQ, 0, 0x20, 0xf01, 0x10a, 1, RIG_MR_KEY, 0, 0, 0, 0, 100, 0, 0,
		   0xb0b0b000, 0xb0, RIG_DMA_KEY, 128);
	EXPECT_WQE(qp, SREQ, 0, 0x24, 0x44002705, 0x6462, 1, 0, 0, 0, 0, 0, 2, 0, 0);
	EXPECT_WQE(qp, SREQ, 128, 0x24, 0x04001705, 0x6747, 2, 5, 6, 7, 4096, 1, 0, 0, 0,
		   1, 0, 0, 0);
	EXPECT_WQE(qp, RREQ, 0, 0, 0x40000201, 103, 2, 0, 3, RIG_DMA_KEY, 4096);
	EXPECT_WQE(qp, MMQ, 64, 0x20, 0x701, 0x24c, 3, RIG_MR_KEY, 0, 0, 0, 0, 107, 0, 0,
		   1, 0, 0, 0);
	EXPECT_WQE(qp, SREQ, 256, 0x24, 0x44002705, 0x6b65, 3, ANY, ANY, ANY, 8, 0, 3, 0, 0);

	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 3);
	expect_doorbell(qp, 0, DB_RQ, RREQ, 0, 32);
	expect_doorbell(qp, 1, DB_SQ, MMQ, 0, 128);
	expect_doorbell(qp, 2, DB_SQ, SREQ, 0, 384);
}

static void fence_flag_holds_a_request_for_earlier_reads(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, IB_SEND_FENCE);
	EXPECT_WQE(qp, SREQ, 0, 0x24, 0x44002705, 0x6442, 1, 0, 0, 0, 0, 0, 0);

	rig_send(qp, IB_WR_LOCAL_INV, IB_SEND_FENCE);
	EXPECT_WQE(qp, MMQ, 0, 0x20, 0x6701, 0x10c, 2, RIG_MR_KEY, 0, 0, 0, 0, 101);

	/* Both fences at once */
	rig_send(qp, IB_WR_SEND, IB_SEND_FENCE);
	EXPECT_WQE(qp, SREQ, 128, 0x24, 0x44006705, 0x6562, 2, 0, 0, 0, 0, 0, 2);
}

static void only_the_first_request_after_a_registration_waits_for_it(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	KUNIT_EXPECT_EQ(test, rig_try_send(qp, IB_WR_SEND, IB_SEND_INLINE), -EINVAL);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);

	EXPECT_WQE(qp, MMQ, 0, 0x20, 0x701, 0x10c);
	EXPECT_WQE(qp, MMQ, 64, 0x20, 0xf01, 0x20a);
	EXPECT_WQE(qp, SREQ, 0, 0x24, 0x44002705, 0x6462, 1, 0, 0, 0, 0, 0, 3);
	EXPECT_WQE(qp, SREQ, 128, 0x24, 0x44000705, 0x6542, 2, 0, 0, 0, 0, 0, 0);
}

/* Bury the key in each SGE of each kind of request, under other traffic, all round the rings. */
static void invalidation_waits_for_any_request_that_uses_its_key(struct kunit *test)
{
	static const enum ib_wr_opcode users[] = { IB_WR_SEND, IB_WR_RDMA_WRITE, IB_WR_RDMA_READ };
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 round, psn = RIG_PSN;
	struct rig_wr wr;

	for (round = 0; round < 150; round++, psn += 3) {
		rig_make_send(qp, &wr, users[round % 3], 0);
		wr.wr.num_sge = 5;
		wr.sge[round % 5].lkey = RIG_MR_KEY;
		post(qp, &wr);

		rig_make_send(qp, &wr, IB_WR_RDMA_READ, 0);
		wr.wr.num_sge = round % 6;
		post(qp, &wr);
		rig_send(qp, IB_WR_REG_MR, 0);
		rig_send(qp, IB_WR_SEND, 0);

		rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
		KUNIT_ASSERT_EQ_MSG(test, mmq_fence(qp), HEADER_FENCE | EXTENDED_FENCE,
				    "round %u", round);

		fake_ack(qp, psn + 2);
		fake_lwr(qp, 2 * round + 2);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, qp->rig->wcs), 1);
	}
}

static void invalidation_of_an_unused_key_costs_no_round_trip(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), 0);

	/* A request that used the key and has completed */
	rig_make_send(qp, &wr, IB_WR_SEND, SIGNALED);
	wr.sge[0].lkey = RIG_MR_KEY;
	post(qp, &wr);
	fake_ack(qp, RIG_PSN + 1);
	EXPECT_WCS(test, qp->send_cq, "3");

	/* And one outstanding that uses another MR */
	wr.sge[0].lkey = RIG_MR_KEY + 0x100;
	post(qp, &wr);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), 0);
}

static void use_of_a_key_long_ago_costs_no_fence(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_age(qp, 0xc0000000);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), 0);
}

static void keys_that_share_a_place_do_not_hide_each_other(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.sge[0].lkey = RIG_MR_KEY + BIT(24);
	post(qp, &wr);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), 0);

	wr.sge[0].lkey = RIG_MR_KEY;
	post(qp, &wr);
	wr.sge[0].lkey = RIG_MR_KEY + BIT(25);
	post(qp, &wr);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), HEADER_FENCE | EXTENDED_FENCE);
}

static void refused_request_does_not_hide_an_earlier_use_of_its_key(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.sge[0].lkey = RIG_MR_KEY;
	post(qp, &wr);
	wr.sge[0].length = SZ_1G;
	KUNIT_ASSERT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_EXPECT_EQ(test, mmq_fence(qp), HEADER_FENCE | EXTENDED_FENCE);
}

static void registration_follows_the_metadata_feature_bit(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qp;

	rig->fw.features &= ~BIT(8);
	rig_plug(test);
	qp = rig_qp(test, IB_QPT_RC);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	EXPECT_WQE(qp, MMQ, 0, 0x20, 0x701, 0x14a);
}

static void signal_all_marks_both_rings(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;

	shape.signal_all = true;
	qp = rig_connected(test, &shape);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	EXPECT_WQE(qp, SREQ, 0, ANY, ANY, 0x6442);
	EXPECT_WQE(qp, MMQ, 0, ANY, ANY, 0x14c);

	fake_ack(qp, RIG_PSN);
	fake_lwr(qp, 1);
	EXPECT_WCS(test, qp->send_cq, "1 2");
}

static void receive_wraps_between_its_sges(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_age(qp, SZ_4K / 32 - 1);
	rig_make_recv(qp, &wr);
	wr.recv.num_sge = 3;
	KUNIT_ASSERT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), 0);

	EXPECT_WQE(qp, RRESP, SZ_4K - 32, 0, 0x203, ANY, ANY, 0, 1, RIG_DMA_KEY, 8);
	EXPECT_WQE(qp, RRESP, 0, 0x100, 1, RIG_DMA_KEY, 8, 0x200, 1, RIG_DMA_KEY, 8);
	expect_doorbell(qp, 0, DB_RQ, RRESP, 1, SZ_4K + 32);
}

static void datagram_starts_with_its_address_vector(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	struct ib_qp_attr attr = { .qkey = 0x4455 };
	struct rig_wr wr;

	KUNIT_EXPECT_EQ(test, qp->rig->nr_doorbells, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED | IB_SEND_FENCE);
	EXPECT_WQE(qp, SREQ, 0, 0, 0x04000e02, 0x6460, 0x654321, 0x11223344, 0, 0, 0,
		   0xa0a0a040, 0xa0, RIG_DMA_KEY, 48, 0, 1, RIG_DMA_KEY, 8);
	expect_doorbell(qp, 0, DB_SQ, SREQ, 0, 64);

	/* The top bit of a Q_Key asks for the QP's own. */
	KUNIT_ASSERT_EQ(test, ib_modify_qp(qp->ibqp, &attr, IB_QP_QKEY), 0);
	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.ud.remote_qkey = 0x80000001;
	post(qp, &wr);
	EXPECT_WQE(qp, SREQ, 64, 0, 0x04000e02, 0x6500, 0x654321, 0x4455);

	rig_recv(qp);
	expect_doorbell(qp, 0, DB_RQ, RRESP, 0, 32);
}

static void each_datagram_of_a_chain_has_its_own_address_vector(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);
	struct rig_wr *wrs = rig_make_chain(qp, 2, IB_WR_SEND, 0);
	struct mana_kah other = { .av_dma = 0xc0c0c0c080 };

	wrs[1].ud.ah = &other.ibah;
	post(qp, wrs);
	EXPECT_WQE(qp, SREQ, 32, 0xa0a0a040, 0xa0);
	EXPECT_WQE(qp, SREQ, 64 + 32, 0xc0c0c080, 0xc0);
}

static void gsi_always_sends_the_management_qkey(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_GSI);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	EXPECT_WQE(qp, SREQ, 0, 0, 0x04000e02, 0x6440, 0x654321, 0x80010000);
}

static struct kunit_case wqe_cases[] = {
	KUNIT_CASE(connecting_arms_the_first_psn),
	KUNIT_CASE(send_kinds),
	KUNIT_CASE(write_kinds_put_the_high_half_of_the_address_first),
	KUNIT_CASE(empty_list_is_one_sge_at_address_one),
	KUNIT_CASE(one_chain_numbers_three_rings_and_rings_each_once),
	KUNIT_CASE(fence_flag_holds_a_request_for_earlier_reads),
	KUNIT_CASE(only_the_first_request_after_a_registration_waits_for_it),
	KUNIT_CASE(invalidation_waits_for_any_request_that_uses_its_key),
	KUNIT_CASE(invalidation_of_an_unused_key_costs_no_round_trip),
	KUNIT_CASE(use_of_a_key_long_ago_costs_no_fence),
	KUNIT_CASE(keys_that_share_a_place_do_not_hide_each_other),
	KUNIT_CASE(refused_request_does_not_hide_an_earlier_use_of_its_key),
	KUNIT_CASE(registration_follows_the_metadata_feature_bit),
	KUNIT_CASE(signal_all_marks_both_rings),
	KUNIT_CASE(receive_wraps_between_its_sges),
	KUNIT_CASE(datagram_starts_with_its_address_vector),
	KUNIT_CASE(each_datagram_of_a_chain_has_its_own_address_vector),
	KUNIT_CASE(gsi_always_sends_the_management_qkey),
	{}
};

RIG_SUITE("mana_ib_wqe", wqe_cases);
