// SPDX-License-Identifier: GPL-2.0
/* The queues by themselves: shadow queues, work rings, completion rings, and their sizes. */

#include <linux/sizes.h>

#include "rig.h"

static void shadow_holds_its_depth_across_the_index_wrap(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct mana_shadow *shadow = &qp->k->sq.shadow;
	u32 head = -2 * RIG_DEPTH, tail = head, round;

	rig_age(qp, head);
	for (round = 0; round < 20; round++) {
		while (!mana_shadow_full(shadow, tail) && tail - head <= RIG_DEPTH) {
			mana_shadow_at(shadow, tail)->wr_id = tail;
			mana_shadow_publish(shadow, ++tail);
		}
		KUNIT_ASSERT_EQ(test, mana_shadow_published(shadow) - head, RIG_DEPTH);
		KUNIT_EXPECT_FALSE(test, mana_shadow_exhausted(shadow, tail));

		do {
			KUNIT_EXPECT_EQ(test, mana_shadow_at(shadow, head)->wr_id, head);
			mana_shadow_free(shadow, ++head);
		} while (head % 5);
		KUNIT_EXPECT_EQ(test, mana_shadow_freed(shadow), head);
	}
}

static void shadow_spare_never_overlaps_a_live_entry(struct kunit *test)
{
	struct mana_shadow shadow;
	u32 depth, tail;

	for (depth = 0; depth < 70; depth++) {
		KUNIT_ASSERT_EQ(test, mana_shadow_init(&shadow, depth), 0);
		for (tail = 0; !mana_shadow_exhausted(&shadow, tail) && tail < 1000; tail++)
			mana_shadow_at(&shadow, tail)->wr_id = tail;

		KUNIT_EXPECT_GT(test, tail, depth);
		KUNIT_EXPECT_EQ(test, mana_shadow_at(&shadow, 0)->wr_id, 0);
		mana_shadow_cleanup(&shadow);
	}
}

static void work_ring_offsets_wrap_over_separate_pages(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 128);
	struct mana_ring *ring = &cq->mem;

	KUNIT_EXPECT_PTR_EQ(test, mana_ring_at(ring, 0), ring->pages[0]);
	KUNIT_EXPECT_PTR_EQ(test, mana_ring_at(ring, PAGE_SIZE + 32), ring->pages[1] + 32);
	KUNIT_EXPECT_PTR_EQ(test, mana_ring_at(ring, 6 * PAGE_SIZE), ring->pages[2]);
	KUNIT_EXPECT_PTR_EQ(test, mana_ring_at(ring, -32), ring->pages[3] + PAGE_SIZE - 32);
}

static void rewind_brings_any_offset_to_the_start(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct mana_ring ring = cq->mem;
	u32 size = ring.mask + 1, start, i;

	for (start = -size; start != 32; start += 32) {
		for (i = 0; i < size; i += 4)
			*(u32 *)mana_ring_at(&ring, start + i) = i;
		ring.tail = start + 96;

		mana_ib_ring_rewind(&ring, start);

		KUNIT_ASSERT_EQ(test, ring.tail, 96);
		for (i = 0; i < size; i += 4)
			KUNIT_ASSERT_EQ(test, *(u32 *)mana_ring_at(&ring, i), i);
	}
}

static void owner_bits_tell_new_entries_from_old_on_every_pass(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct mana_cq_ring *ring = &cq->k->ring;
	u32 i;

	for (i = 0; i < 17 * cq->entries; i++) {
		KUNIT_ASSERT_TRUE(test, mana_ib_cq_ring_empty(ring, ring->head));
		fake_nop(cq);
		KUNIT_ASSERT_FALSE(test, mana_ib_cq_ring_empty(ring, ring->head));
		KUNIT_ASSERT_EQ(test, mana_ib_cq_ring_produced(ring), cq->produced);
		rig_poll(cq, 1);
	}
}

static void completely_full_completion_ring_is_no_overflow(struct kunit *test)
{
	struct rig_cq *cq = rig_cq(test, 1);
	struct rig_qp *qp = rig_qp_on(test, cq);
	u32 i;

	rig_recv(qp);
	for (i = 1; i < cq->entries; i++)
		fake_nop(cq);
	fake_receive(qp, CQE_SEND, 0, 0);

	KUNIT_EXPECT_EQ(test, mana_ib_cq_ring_produced(&cq->k->ring), cq->produced);
	EXPECT_WCS(test, cq, "1");
	KUNIT_EXPECT_EQ(test, qp->faults, 0);
}

static void rc_rings_have_the_sizes_that_firmware_expects(struct kunit *test)
{
	static const struct {
		u32 sends, recvs, send_sge, recv_sge, bytes[FAKE_RINGS];
	} table[] = {
		{ 0, 0, 0, 0, { SZ_4K, SZ_4K, SZ_4K, SZ_4K, SZ_4K } },
		{ 64, 128, 1, 1, { SZ_4K, SZ_4K, SZ_4K, SZ_4K, SZ_4K } },
		{ 65, 129, 1, 1, { SZ_8K, SZ_4K, SZ_8K, SZ_4K, SZ_8K } },
		{ 128, 128, 2, 2, { SZ_16K, SZ_4K, SZ_8K, SZ_8K, SZ_8K } },
		{ 128, 128, 6, 4, { SZ_32K, SZ_4K, SZ_8K, SZ_16K, SZ_16K } },
		{ 256, 256, 29, 15, { SZ_128K, SZ_4K, SZ_16K, SZ_64K, SZ_64K } },
	};
	u32 i, ring;

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		struct rig_shape shape = rig_shape(test, IB_QPT_RC);
		struct rig_qp *qp;

		shape.cap.max_send_wr = table[i].sends;
		shape.cap.max_recv_wr = table[i].recvs;
		shape.cap.max_send_sge = table[i].send_sge;
		shape.cap.max_recv_sge = table[i].recv_sge;
		qp = rig_create_qp(test, &shape);
		for (ring = 0; ring < FAKE_RINGS; ring++)
			KUNIT_EXPECT_EQ_MSG(test, qp->rings[ring].mask + 1, table[i].bytes[ring],
					    "row %u, ring %u", i, ring);
	}
}

static void slots_are_the_least_power_of_two_that_fits(struct kunit *test)
{
	u32 sges;

	for (sges = 0; sges <= 29; sges++)
		KUNIT_EXPECT_EQ(test, mana_rc_slot_size(sges),
				sges <= 1 ? 64 : sges <= 5 ? 128 : sges <= 13 ? 256 : 512);
}

static void cq_has_room_for_cqes_that_complete_nothing(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_cq *cq = rig_cq(test, 64);
	struct rig_qp *qp;
	u32 i;

	shape.cap.max_recv_wr = 64;
	shape.send_cq = cq;
	shape.recv_cq = cq;
	qp = rig_connected(test, &shape);
	for (i = 0; i < 64; i++) {
		rig_recv(qp);
		fake_receive(qp, CQE_SEND, 0, 0);
	}
	rig_send(qp, IB_WR_SEND, 0);
	fake_ack(qp, RIG_PSN);
	for (i = 0; i < FAKE_RINGS; i++)
		fake_error(qp, i, 0x1c7, 0);

	KUNIT_EXPECT_EQ(test, rig_poll_into(cq, 64, qp->rig->wcs), 64);
	EXPECT_WCS(test, cq, "");
	rig_events(cq);
	KUNIT_EXPECT_EQ(test, cq->error_events, 0);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(shadow_holds_its_depth_across_the_index_wrap),
	KUNIT_CASE(shadow_spare_never_overlaps_a_live_entry),
	KUNIT_CASE(work_ring_offsets_wrap_over_separate_pages),
	KUNIT_CASE(rewind_brings_any_offset_to_the_start),
	KUNIT_CASE(owner_bits_tell_new_entries_from_old_on_every_pass),
	KUNIT_CASE(completely_full_completion_ring_is_no_overflow),
	KUNIT_CASE(rc_rings_have_the_sizes_that_firmware_expects),
	KUNIT_CASE(slots_are_the_least_power_of_two_that_fits),
	KUNIT_CASE(cq_has_room_for_cqes_that_complete_nothing),
	{}
};

RIG_SUITE("mana_ib_ring", ring_cases);
