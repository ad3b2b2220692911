// SPDX-License-Identifier: GPL-2.0
/* Machines whose DMA needs syncs. UML has no bounce buffers, so the rig records the syncs. */

#include <linux/sizes.h>

#include "rig.h"

static struct rig_qp *syncing_qp(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->dev->dma_mode = MANA_DMA_SYNC;
	return rig_qp(test, IB_QPT_RC);
}

/* Three SGEs of 8 bytes, of which the second is in an MR */
static void post_mixed(struct rig_qp *qp, enum ib_wr_opcode opcode)
{
	struct rig_wr wr;

	rig_make_send(qp, &wr, opcode, SIGNALED);
	wr.wr.num_sge = 3;
	wr.sge[1].lkey = RIG_MR_KEY;
	KUNIT_ASSERT_EQ(qp->rig->test, rig_post(qp, &wr.wr, NULL), 0);
}

static void receive_mixed(struct rig_qp *qp)
{
	struct rig_wr wr;

	rig_make_recv(qp, &wr);
	wr.recv.num_sge = 3;
	wr.sge[1].lkey = RIG_MR_KEY;
	KUNIT_ASSERT_EQ(qp->rig->test, rig_post_recv(qp, &wr.recv, NULL), 0);
}

static void coherent_machine_syncs_nothing(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	KUNIT_EXPECT_PTR_EQ(test, qp->ibqp->device->dma_device, qp->rig->mana.gc.dev);
	KUNIT_EXPECT_NULL(test, qp->k->sync);
	KUNIT_EXPECT_NULL(test, qp->k->rq.scatter);
}

static void bus_addresses_are_synced_before_the_doorbell(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);

	post_mixed(qp, IB_WR_SEND);
	post_mixed(qp, IB_WR_RDMA_WRITE);
	EXPECT_SYNCS(test, "out 1.0+8 out 1.2+8 out 2.0+8 out 2.2+8");

	rig_send(qp, IB_WR_SEND_WITH_IMM, 0);
	rig_send(qp, IB_WR_SEND_WITH_INV, 0);
	rig_send(qp, IB_WR_RDMA_WRITE_WITH_IMM, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	EXPECT_SYNCS(test, "out 3.0+8 out 4.0+8 out 5.0+8");

	fake_ack(qp, RIG_PSN + 4);
	EXPECT_WCS(test, qp->send_cq, "1 2");
	EXPECT_SYNCS(test, "");
}

static void read_is_synced_once_when_all_its_data_has_come(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);

	rig_send(qp, IB_WR_RDMA_READ, 0);
	post_mixed(qp, IB_WR_RDMA_READ);
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, 2 * RIG_MTU);
	EXPECT_SYNCS(test, "for 1.0+8 for 2.0+8 for 2.2+8 for 3.0+8 for 4.0+2048");

	/* The third stays in the shadow queue, for lack of room. */
	fake_ack(qp, RIG_PSN + 3);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "2");
	EXPECT_SYNCS(test, "in 1.0+8 in 2.0+8 in 2.2+8 in 3.0+8");

	rig_send(qp, IB_WR_REG_MR, 0);
	fake_ack(qp, RIG_PSN + 4);
	mana_ib_kqp_catch_up(qp->k);
	EXPECT_WCS(test, qp->send_cq, "3 4");
	EXPECT_SYNCS(test, "in 4.0+2048");
}

static void receive_is_synced_as_far_as_it_was_filled(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);
	u32 i;

	for (i = 0; i < 4; i++)
		receive_mixed(qp);
	EXPECT_SYNCS(test,
		     "for 1.0+8 for 1.2+8 for 2.0+8 for 2.2+8 for 3.0+8 for 3.2+8 for 4.0+8 for 4.2+8");

	fake_receive(qp, CQE_SEND, 5, 0);
	fake_receive(qp, CQE_SEND_INV, 19, 0);
	fake_receive(qp, CQE_SEND, 0, 0);
	fake_receive(qp, CQE_WRITE_IMM, SZ_1M, 0);
	EXPECT_WCS(test, qp->recv_cq, "1 2 3 4");
	EXPECT_SYNCS(test, "in 1.0+5 in 2.0+8 in 2.2+3");
}

/* The host of a confidential VM can write to the rings, and report any length. */
static void adapter_cannot_choose_what_a_sync_overwrites(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);
	u32 i;

	/* Each place in the shadow queue has had a longer list. */
	for (i = 0; i < 2 * RIG_DEPTH; i++) {
		receive_mixed(qp);
		fake_receive(qp, CQE_SEND, 24, 0);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->recv_cq, 2, qp->rig->wcs), 1);
	}
	qp->rig->last_wr_id = 0;
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	rig_syncs(qp->rig);

	fake_ack(qp, RIG_PSN);
	fake_receive(qp, CQE_SEND, 8, 0);
	fake_receive(qp, CQE_SEND, 9, 0);
	memset(qp->rings[RREQ].pages[0], 0x11, SZ_4K);
	memset(qp->rings[RRESP].pages[0], 0x11, SZ_4K);
	EXPECT_WCS(test, qp->send_cq, "1");
	EXPECT_WCS(test, qp->recv_cq, "2");
	rig_error_work(qp);
	EXPECT_WCS(test, qp->recv_cq, "3:102");
	EXPECT_SYNCS(test, "in 1.0+8 in 2.0+8");
}

static void what_fails_or_is_posted_in_error_is_not_synced(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);

	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
	rig_recv(qp);
	rig_syncs(qp->rig);

	fake_error(qp, RREQ, 0x162, RIG_PSN + 1);
	rig_stop(qp);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:162 4:flush");
	EXPECT_WCS(test, qp->recv_cq, "3:flush 5:flush");
	EXPECT_SYNCS(test, "");
}

static void bad_requests_are_refused_before_any_sync(struct kunit *test)
{
	struct rig_qp *qp = syncing_qp(test);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_SEND, IB_SEND_INLINE);
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	rig_make_send(qp, &wr, IB_WR_RDMA_READ, 0);
	wr.wr.num_sge = qp->shape.cap.max_send_sge + 1;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	/* What the iSER target and RDS post when a mapping has failed */
	rig_make_send(qp, &wr, IB_WR_SEND, 0);
	wr.sge[0].addr = 0;
	wr.sge[0].length = 0;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	rig_make_recv(qp, &wr);
	wr.recv.num_sge = 2;
	wr.sge[1].addr = DMA_MAPPING_ERROR;
	KUNIT_EXPECT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), -EINVAL);
	EXPECT_SYNCS(test, "");
}

static int try_mr(struct rig *rig)
{
	struct ib_mr *mr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1);

	return IS_ERR(mr) ? PTR_ERR(mr) : ib_dereg_mr(mr);
}

static void mr_with_the_key_for_bus_addresses_is_refused(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->dev->dma_mode = MANA_DMA_SYNC;
	KUNIT_EXPECT_EQ(test, try_mr(rig), 0);
	rig->pd->local_dma_lkey = rig->mr->ibmr.lkey ^ 0x55;
	KUNIT_EXPECT_EQ(test, try_mr(rig), -EPROTO);
}

static void mrs_are_refused_if_page_offsets_are_lost(struct kunit *test)
{
	struct rig *rig = test->priv;

	rig->dev->dma_mode = MANA_DMA_SYNC_UNALIGNED;
	KUNIT_EXPECT_EQ(test, try_mr(rig), -EOPNOTSUPP);
	rig_send(rig_qp(test, IB_QPT_RC), IB_WR_SEND, 0);
	EXPECT_SYNCS(test, "out 1.0+8");
}

static void mrs_of_smc_and_rds_are_refused(struct kunit *test)
{
	static const char * const modules[] = { "smc", "rds_rdma" };
	struct rig *rig = test->priv;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(modules); i++) {
		rig->pd->res.kern_name = modules[i];
		rig->dev->dma_mode = MANA_DMA_COHERENT;
		KUNIT_EXPECT_EQ(test, try_mr(rig), 0);
		rig->dev->dma_mode = MANA_DMA_SYNC;
		KUNIT_EXPECT_EQ(test, try_mr(rig), -EOPNOTSUPP);
	}
}

/* NFS unmaps an RPC's pages only after a success, and a later unmap would overwrite them. */
static void invalidation_of_nfs_succeeds_once_the_qp_has_stopped(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_qp *qps[3];
	u32 i;

	qps[0] = syncing_qp(test);
	rig->pd->res.kern_name = "rpcrdma";
	qps[1] = syncing_qp(test);
	rig->dev->dma_mode = MANA_DMA_COHERENT;
	qps[2] = rig_qp(test, IB_QPT_RC);

	for (i = 0; i < ARRAY_SIZE(qps); i++) {
		rig->last_wr_id = 0;
		rig_send(qps[i], IB_WR_SEND, 0);
		rig_send(qps[i], IB_WR_LOCAL_INV, SIGNALED);
		EXPECT_WCS(test, qps[i]->send_cq, "");
		rig_stop(qps[i]);
		rig_send(qps[i], IB_WR_LOCAL_INV, SIGNALED);
		EXPECT_WCS(test, qps[i]->send_cq,
			   i == 1 ? "1:flush 2 3" : "1:flush 2:flush 3:flush");
	}
}

static struct kunit_case sync_cases[] = {
	KUNIT_CASE(coherent_machine_syncs_nothing),
	KUNIT_CASE(bus_addresses_are_synced_before_the_doorbell),
	KUNIT_CASE(read_is_synced_once_when_all_its_data_has_come),
	KUNIT_CASE(receive_is_synced_as_far_as_it_was_filled),
	KUNIT_CASE(adapter_cannot_choose_what_a_sync_overwrites),
	KUNIT_CASE(what_fails_or_is_posted_in_error_is_not_synced),
	KUNIT_CASE(bad_requests_are_refused_before_any_sync),
	KUNIT_CASE(mr_with_the_key_for_bus_addresses_is_refused),
	KUNIT_CASE(mrs_are_refused_if_page_offsets_are_lost),
	KUNIT_CASE(mrs_of_smc_and_rds_are_refused),
	KUNIT_CASE(invalidation_of_nfs_succeeds_once_the_qp_has_stopped),
	{}
};

RIG_SUITE("mana_ib_sync", sync_cases);
