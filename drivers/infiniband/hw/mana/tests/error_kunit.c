// SPDX-License-Identifier: GPL-2.0
/* Error CQEs, who is blamed for them, and the flush that follows. */

#include <linux/hex.h>

#include "rig.h"

/* Let the driver read the error, then do as the verbs layer does when told of a fault. */
static void expect_fault(struct rig_qp *qp, struct rig_cq *cq, const char *before,
			 enum mana_fault fault)
{
	struct kunit *test = qp->rig->test;

	EXPECT_WCS(test, cq, before);
	KUNIT_ASSERT_GT(test, qp->faults, 0);
	KUNIT_EXPECT_EQ(test, qp->first_fault, fault);
	rig_stop(qp);
}

static enum ib_wc_status documented_status(u32 code)
{
	switch (code) {
	case 0x005: case 0x102: case 0x10f:
		return IB_WC_LOC_LEN_ERR;
	case 0x109: case 0x201: case 0x205: case 0x209 ... 0x20b: case 0x210: case 0x211:
	case 0x215 ... 0x217:
		return IB_WC_LOC_QP_OP_ERR;
	case 0x143: case 0x1c3: case 0x202 ... 0x204: case 0x206 ... 0x208: case 0x220 ... 0x227:
		return IB_WC_LOC_PROT_ERR;
	case 0x183: case 0x10b:
		return IB_WC_LOC_ACCESS_ERR;
	case 0x003: case 0x161:
		return IB_WC_REM_INV_REQ_ERR;
	case 0x043: case 0x083: case 0x0c3: case 0x162:
		return IB_WC_REM_ACCESS_ERR;
	case 0x163:
		return IB_WC_REM_OP_ERR;
	case 0x164:
		return IB_WC_RNR_RETRY_EXC_ERR;
	case 0x1c6:
		return IB_WC_RETRY_EXC_ERR;
	case 0x1c7:
		return IB_WC_WR_FLUSH_ERR;
	case 0x108: case 0x10a: case 0x10c: case 0x111: case 0x145: case 0x185: case 0x1c5:
	case 0x212 ... 0x214: case 0x218:
		return IB_WC_FATAL_ERR;
	default:
		return IB_WC_GENERAL_ERR;
	}
}

static void every_error_code_has_its_status(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct ib_wc *wc = qp->rig->wcs;
	u32 code;

	for (code = 0; code <= 0x3ff; code++) {
		rig_send(qp, IB_WR_SEND, 0);
		fake_error(qp, code < 0x200 ? RREQ : SREQ, code, RIG_PSN);
		rig_stop(qp);
		KUNIT_ASSERT_EQ(test, rig_poll_into(qp->send_cq, 2, wc), 1);
		KUNIT_EXPECT_EQ_MSG(test, wc->status, documented_status(code), "code %#x", code);
		if (code && code != 0x1c7)
			KUNIT_EXPECT_EQ(test, wc->vendor_err, code);
		rig_reset(qp);
		rig_connect(qp);
	}
}

static void nak_proves_the_requests_before_it(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send_bytes(qp, IB_WR_RDMA_WRITE, 0, 3 * RIG_MTU);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);

	/* The PSN is in the middle of the WRITE. */
	fake_error(qp, RREQ, 0x162, RIG_PSN + 3);
	expect_fault(qp, qp->send_cq, "1", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "3:162 5:flush");
	EXPECT_WCS(test, qp->recv_cq, "6:flush");
}

/* The second READ's response was lost, in whole or in part, and the peer refused the WRITE. */
static void nak_proves_nothing_from_an_unfinished_read_on(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 code;

	for (code = 0x161; code <= 0x164; code++) {
		char errors[] = "3:flush 4:flush 5:16x";

		qp->rig->last_wr_id = 0;
		rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_send_bytes(qp, IB_WR_RDMA_READ, SIGNALED, 2 * RIG_MTU);
		rig_send(qp, IB_WR_SEND, SIGNALED);
		rig_send(qp, IB_WR_RDMA_WRITE, SIGNALED);
		fake_ack(qp, code % 2 ? RIG_PSN : RIG_PSN + 2);
		fake_error(qp, RREQ, code, RIG_PSN + 5);
		expect_fault(qp, qp->send_cq, "1 2", MANA_FAULT_REPORTED);
		errors[strlen(errors) - 1] = hex_asc_lo(code);
		EXPECT_WCS(test, qp->send_cq, errors);
		rig_reset(qp);
		rig_connect(qp);
	}
}

static void local_error_proves_nothing_of_the_requests_before_it(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_SEND, 0);
	fake_ack(qp, RIG_PSN);
	fake_error(qp, SREQ, 0x208, RIG_PSN + 2);
	expect_fault(qp, qp->send_cq, "1", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "2:flush 3:208 4:flush");
}

static void ring_that_was_merely_not_empty_blames_and_proves_nothing(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	fake_error(qp, RREQ, 0x1c7, RIG_PSN + 1);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:flush");
}

static void cause_is_reported_even_behind_its_consequence(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_RDMA_READ, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_error(qp, RREQ, 0x1c7, RIG_PSN);
	fake_error(qp, SREQ, 0x208, RIG_PSN + 1);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:208");
}

static void error_psn_outside_every_request_blames_the_oldest(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_error(qp, RREQ, 0x163, RIG_PSN + 50);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:163 2:flush");
}

static void error_with_nobody_to_blame_raises_an_event(struct kunit *test)
{
	static const enum fake_ring rings[] = { SREQ, MMQ, RRESP };
	u32 i;

	for (i = 0; i < ARRAY_SIZE(rings); i++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

		fake_error(qp, rings[i], 0x20a, RIG_PSN);
		expect_fault(qp, fake_cq_of(qp, rings[i]), "", MANA_FAULT_FATAL);

		/* The marker of a drain does not inherit the blame. */
		qp->rig->last_wr_id = 0;
		rig_send(qp, IB_WR_RDMA_WRITE, 0);
		rig_recv(qp);
		EXPECT_WCS(test, qp->send_cq, "1:flush");
		EXPECT_WCS(test, qp->recv_cq, "2:flush");
	}
}

static void first_of_several_errors_decides(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	fake_error(qp, SREQ, 0x208, RIG_PSN + 1);
	fake_error(qp, RREQ, 0x162, RIG_PSN);
	fake_error(qp, MMQ, 0x222, 1);
	fake_error(qp, RRESP, 0x102, 0);
	fake_error(qp, SRESP, 0x20a, 0);
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:208 3:flush");
	EXPECT_WCS(test, qp->recv_cq, "4:102 5:flush");
}

static void receive_longer_than_its_buffers_fails_the_qp(struct kunit *test)
{
	static const u32 types[] = { CQE_UD, CQE_UD_IMM, CQE_SEND, CQE_SEND_IMM, CQE_SEND_INV };
	struct rig *rig = test->priv;
	u32 i, sges, id;

	for (i = 0; i < ARRAY_SIZE(types); i++) {
		for (sges = 0; sges <= 3; sges++) {
			struct rig_qp *qp = rig_qp(test, i < 2 ? IB_QPT_UD : IB_QPT_RC);
			struct rig_wr wr;

			/* Each SGE has 8 bytes. Only the second message is too long, by one. */
			rig->last_wr_id = 0;
			for (id = 1; id <= 3; id++) {
				rig_make_recv(qp, &wr);
				wr.recv.num_sge = sges;
				KUNIT_ASSERT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), 0);
				fake_receive(qp, types[i], 8 * sges + (id == 2), 0);
			}
			expect_fault(qp, qp->recv_cq, "1", MANA_FAULT_REPORTED);
			EXPECT_WCS(test, qp->recv_cq, "2:102 3:flush");
			KUNIT_EXPECT_EQ(test, rig->wcs[0].status, IB_WC_LOC_LEN_ERR);
		}
	}
}

static void buffers_of_over_4_gib_hold_any_length(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_recv(qp, &wr);
	wr.recv.num_sge = 2;
	wr.sge[0].length = U32_MAX;
	KUNIT_ASSERT_EQ(test, rig_post_recv(qp, &wr.recv, NULL), 0);
	fake_receive(qp, CQE_SEND, 100, 0);
	EXPECT_WCS(test, qp->recv_cq, "1");
}

static void second_error_does_not_absolve_the_registration_at_fault(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	fake_error(qp, MMQ, 0x227, 1);
	fake_error(qp, MMQ, 0x20a, 2);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:227 2:flush");
}

static void cqes_after_the_flush_has_begun_change_nothing(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	rig_stop(qp);
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->send_cq, 1), "1:flush");
	KUNIT_EXPECT_STREQ(test, rig_poll(qp->recv_cq, 1), "3:flush");

	fake_answer_arm(qp, RIG_PSN + 1, 0);
	fake_error(qp, RREQ, 0x1c6, RIG_PSN + 1);
	fake_receive(qp, CQE_SEND, 0, 0);
	fake_receive(qp, CQE_SEND, 0, 0);
	fake_error(qp, RRESP, 0x102, 0);
	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	EXPECT_WCS(test, qp->send_cq, "2:flush 5:flush");
	EXPECT_WCS(test, qp->recv_cq, "4:flush");

	rig_send(qp, IB_WR_RDMA_WRITE, 0);
	EXPECT_WCS(test, qp->send_cq, "6:flush");
}

static void registration_before_a_send_that_failed_on_the_wire_succeeds(struct kunit *test)
{
	static const u32 codes[] = { 0x161, 0x162, 0x163, 0x164, 0x1c6 };
	u32 i;

	for (i = 0; i < ARRAY_SIZE(codes); i++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
		char expected[16];

		qp->rig->last_wr_id = 0;
		rig_send(qp, IB_WR_REG_MR, 0);
		rig_send(qp, IB_WR_REG_MR, SIGNALED);
		rig_send(qp, IB_WR_SEND, 0);
		fake_error(qp, RREQ, codes[i], RIG_PSN);
		expect_fault(qp, qp->send_cq, "2", MANA_FAULT_REPORTED);
		snprintf(expected, sizeof(expected), "3:%x", codes[i]);
		EXPECT_WCS(test, qp->send_cq, expected);
	}
}

static void registration_does_not_succeed_without_evidence(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	/* The SEND may have been waiting at its fence still. */
	rig_send(qp, IB_WR_REG_MR, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_error(qp, SREQ, 0x20a, RIG_PSN);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:flush 2:20a");
}

static void failed_registration_keeps_its_place_behind_an_outstanding_send(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_SEND, 0);
	fake_error(qp, MMQ, 0x225, 3);
	expect_fault(qp, qp->send_cq, "1", MANA_FAULT_REPORTED);

	/* The second invalidation is known to have run, and nobody waits for it. */
	EXPECT_WCS(test, qp->send_cq, "2:flush 4:225 5:flush");
}

static void no_success_follows_an_error(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, 0);
	rig_send(qp, IB_WR_REG_MR, 0);
	rig_send(qp, IB_WR_LOCAL_INV, SIGNALED);
	rig_send(qp, IB_WR_LOCAL_INV, 0);
	fake_lwr(qp, 2);
	fake_error(qp, RREQ, 0x1c6, RIG_PSN);
	expect_fault(qp, qp->send_cq, "", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "1:1c6 3:flush");
}

static void nothing_is_flushed_until_dma_has_stopped(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_recv(qp);
	rig_recv(qp);
	fake_cqe(qp, RRESP, CQE_SEND, 0, 0);
	EXPECT_WCS(test, qp->recv_cq, "");
	EXPECT_WCS(test, qp->recv_cq, "");
	EXPECT_WCS(test, qp->send_cq, "");

	rig_stop(qp);
	EXPECT_WCS(test, qp->recv_cq, "2:flush 3:flush");
}

static void receive_cqe_for_the_wrong_wqe_fails_the_qp(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_recv(qp);
	rig_recv(qp);
	rig_recv(qp);
	fake_receive(qp, CQE_SEND, 0, 0);
	qp->next_receive += 32;
	fake_receive(qp, CQE_SEND, 0, 0);
	expect_fault(qp, qp->recv_cq, "1", MANA_FAULT_FATAL);
	EXPECT_WCS(test, qp->recv_cq, "2:flush 3:flush");
}

static void receive_error_blames_the_oldest_receive(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_recv(qp);
	rig_recv(qp);
	rig_recv(qp);
	rig_send(qp, IB_WR_SEND, 0);
	fake_receive(qp, CQE_SEND, 0, 0);
	fake_error(qp, RRESP, 0x102, 0);
	expect_fault(qp, qp->recv_cq, "1", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->recv_cq, "2:102 3:flush");
	EXPECT_WCS(test, qp->send_cq, "4:flush");
}

static void bad_request_from_the_peer_raises_an_event_and_blames_no_receive(struct kunit *test)
{
	static const u32 codes[] = { 0x043, 0x083, 0x0c3, 0x003 };
	u32 i;

	for (i = 0; i < 2 * ARRAY_SIZE(codes); i++) {
		struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
		u32 code = codes[i / 2];

		qp->rig->last_wr_id = 0;
		if (i % 2)
			rig_recv(qp);
		fake_error(qp, RRESP, code, 0);
		expect_fault(qp, qp->recv_cq, "",
			     code == 3 ? MANA_FAULT_REQUEST : MANA_FAULT_ACCESS);
		EXPECT_WCS(test, qp->recv_cq, i % 2 ? "1:flush" : "");
	}
}

static void datagram_cqe_has_no_room_for_the_top_bit_of_a_send_error(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ud_sent(qp, 0x008);
	EXPECT_WCS(test, qp->send_cq, "");
	rig_stop(qp);
	EXPECT_WCS(test, qp->send_cq, "1:208");
	KUNIT_EXPECT_EQ(test, qp->rig->wcs[0].status, IB_WC_LOC_PROT_ERR);
}

static void datagram_cqe_with_an_error_code_is_a_failure(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_UD);

	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	rig_send(qp, IB_WR_SEND, SIGNALED);
	fake_ud_sent(qp, 0);
	fake_ud_sent(qp, 0x108);
	expect_fault(qp, qp->send_cq, "1", MANA_FAULT_REPORTED);
	EXPECT_WCS(test, qp->send_cq, "2:108 3:flush");
}

static void overflow_fails_the_cq_and_its_qps_but_they_still_flush(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct rig_qp *a = rig_qp_on(test, cq);
	struct rig_qp *b = rig_qp_on(test, cq);
	u32 i;

	rig_recv(a);
	rig_send(b, IB_WR_SEND, 0);
	fake_receive(a, CQE_SEND, 0, 0);
	for (i = 0; i < cq->entries; i++)
		fake_nop(cq);

	KUNIT_EXPECT_EQ(test, rig_arm(cq), 1);
	expect_fault(a, cq, "", MANA_FAULT_FATAL);
	expect_fault(b, cq, "1:flush", MANA_FAULT_FATAL);
	EXPECT_WCS(test, cq, "2:flush");

	rig_events(cq);
	KUNIT_EXPECT_EQ(test, cq->error_events, 1);
	KUNIT_EXPECT_EQ(test, rig_arm(cq), 0);
}

static struct kunit_case error_cases[] = {
	KUNIT_CASE(every_error_code_has_its_status),
	KUNIT_CASE(nak_proves_the_requests_before_it),
	KUNIT_CASE(nak_proves_nothing_from_an_unfinished_read_on),
	KUNIT_CASE(local_error_proves_nothing_of_the_requests_before_it),
	KUNIT_CASE(ring_that_was_merely_not_empty_blames_and_proves_nothing),
	KUNIT_CASE(cause_is_reported_even_behind_its_consequence),
	KUNIT_CASE(error_psn_outside_every_request_blames_the_oldest),
	KUNIT_CASE(error_with_nobody_to_blame_raises_an_event),
	KUNIT_CASE(first_of_several_errors_decides),
	KUNIT_CASE(receive_longer_than_its_buffers_fails_the_qp),
	KUNIT_CASE(buffers_of_over_4_gib_hold_any_length),
	KUNIT_CASE(second_error_does_not_absolve_the_registration_at_fault),
	KUNIT_CASE(cqes_after_the_flush_has_begun_change_nothing),
	KUNIT_CASE(registration_before_a_send_that_failed_on_the_wire_succeeds),
	KUNIT_CASE(registration_does_not_succeed_without_evidence),
	KUNIT_CASE(failed_registration_keeps_its_place_behind_an_outstanding_send),
	KUNIT_CASE(no_success_follows_an_error),
	KUNIT_CASE(nothing_is_flushed_until_dma_has_stopped),
	KUNIT_CASE(receive_cqe_for_the_wrong_wqe_fails_the_qp),
	KUNIT_CASE(receive_error_blames_the_oldest_receive),
	KUNIT_CASE(bad_request_from_the_peer_raises_an_event_and_blames_no_receive),
	KUNIT_CASE(datagram_cqe_has_no_room_for_the_top_bit_of_a_send_error),
	KUNIT_CASE(datagram_cqe_with_an_error_code_is_a_failure),
	KUNIT_CASE(overflow_fails_the_cq_and_its_qps_but_they_still_flush),
	{}
};

RIG_SUITE("mana_ib_error", error_cases);
