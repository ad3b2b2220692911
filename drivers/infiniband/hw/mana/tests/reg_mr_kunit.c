// SPDX-License-Identifier: GPL-2.0
/* Fast registration: mapping pages, and the payload that a REG_MR points at. */

#include <linux/sizes.h>

#include "rig.h"

#define PAYLOAD_DMA	0xd0d0d000
#define BASE		0x7700000000ULL

/* Post a REG_MR and find its descriptor as the adapter does, from the SGE's length. */
static const __le64 *register_mr(struct rig_qp *qp, struct mana_fast_mr *mr, u32 key, int access)
{
	u32 offset = qp->announced[MMQ];
	struct kunit *test = qp->rig->test;
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_REG_MR, SIGNALED);
	wr.reg.mr = &mr->ibmr;
	wr.reg.key = key;
	wr.reg.access = access;
	KUNIT_ASSERT_EQ(test, rig_post(qp, &wr.wr, NULL), 0);
	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, offset + 16), key);
	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, offset + 48), PAYLOAD_DMA);

	fake_lwr(qp, offset / 64 + 1);
	KUNIT_EXPECT_EQ(test, rig_poll_into(qp->send_cq, 1, qp->rig->wcs), 1);
	return mr->pages + (fake_word(qp, MMQ, offset + 60) - 64) / 8;
}

static void expect_descriptor(struct kunit *test, const __le64 *desc, u64 attr, u64 iova,
			      u64 length)
{
	__le64 expected[8] = {
		cpu_to_le64(attr << 32), 0, cpu_to_le64(iova), cpu_to_le64(length)
	};

	KUNIT_EXPECT_MEMEQ(test, desc, expected, sizeof(expected));
}

static void descriptor_follows_the_pages_whatever_came_before(struct kunit *test)
{
	static const u32 counts[] = { 9, 2, 504, 8, 1, 503 };
	struct mana_fast_mr *mr = rig_alloc_mr(test, 504, PAYLOAD_DMA);
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i, page;

	for (i = 0; i < ARRAY_SIZE(counts); i++) {
		struct ib_sge piece = { BASE + i * SZ_4M, counts[i] * SZ_4K };
		const __le64 *desc;

		KUNIT_ASSERT_EQ(test, rig_map_mr(mr, &piece, 1, SZ_4K), 1);
		desc = register_mr(qp, mr, RIG_MR_KEY, 0);

		KUNIT_ASSERT_EQ(test, desc - mr->pages, ALIGN(counts[i], 8));
		expect_descriptor(test, desc, 0x02c10000, piece.addr, piece.length);
		for (page = 0; page < counts[i]; page++)
			KUNIT_ASSERT_EQ(test, le64_to_cpu(mr->pages[page]),
					piece.addr + page * SZ_4K + 1);
	}
}

static void any_offset_maps_with_the_page_size_given(struct kunit *test)
{
	static const u32 shifts[] = { 12, 16, 17, 21 };
	struct mana_fast_mr *mr = rig_alloc_mr(test, 3, PAYLOAD_DMA);
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i, page;

	for (i = 0; i < 3 * ARRAY_SIZE(shifts); i++) {
		u32 shift = shifts[i / 3], size = BIT(shift);
		u32 offset = i % 3 == 2 ? size - 1 : i % 3;
		struct ib_sge pieces[] = {
			{ BASE + offset, size - offset },
			{ BASE + SZ_16M, size },
			{ BASE + SZ_32M, 1 },
		};

		KUNIT_ASSERT_EQ(test, rig_map_mr(mr, pieces, 3, size), 3);
		expect_descriptor(test, register_mr(qp, mr, RIG_MR_KEY, 0),
				  0x02c10000 | (shift - 12) << 8, BASE + offset,
				  2 * size - offset + 1);
		for (page = 0; page < 3; page++)
			KUNIT_EXPECT_EQ(test, le64_to_cpu(mr->pages[page]),
					BASE + page * SZ_16M + 1);
	}
}

static void list_too_long_or_with_a_gap_maps_short(struct kunit *test)
{
	static const struct ib_sge pieces[] = {
		{ BASE, 7 * SZ_4K }, { BASE + SZ_1M, 2 * SZ_4K - 1 }, { BASE + SZ_2M, SZ_4K },
	};
	struct mana_fast_mr *small = rig_alloc_mr(test, 7, PAYLOAD_DMA);
	struct mana_fast_mr *large = rig_alloc_mr(test, 16, PAYLOAD_DMA);
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	KUNIT_EXPECT_EQ(test, rig_map_mr(small, pieces, 3, SZ_4K), 1);
	expect_descriptor(test, register_mr(qp, small, RIG_MR_KEY, 0), 0x02c10000, BASE,
			  7 * SZ_4K);

	KUNIT_EXPECT_EQ(test, rig_map_mr(large, pieces, 3, SZ_4K), 2);
	expect_descriptor(test, register_mr(qp, large, RIG_MR_KEY, 0), 0x02c10000, BASE,
			  9 * SZ_4K - 1);
}

struct core_mr {
	struct ib_mr ibmr;
	u32 count;
	u64 pages[12];
};

static int core_add_page(struct ib_mr *ibmr, u64 addr)
{
	struct core_mr *mr = container_of(ibmr, struct core_mr, ibmr);

	if (mr->count == ARRAY_SIZE(mr->pages))
		return -ENOMEM;
	mr->pages[mr->count++] = addr;
	return 0;
}

/* Mostly whole pages. Sometimes a list is chained, or has gaps, or empty or adjacent entries. */
static u32 random_list(struct rig *rig, struct scatterlist *sgl, u32 size)
{
	u32 i, count = 1 + rig_below(rig, 8), link = 1 + rig_below(rig, 12);
	struct scatterlist *sg;
	u64 end = BASE;

	sg_init_table(sgl, 32);
	sg_chain(sgl, link + 1, sgl + 16);
	for_each_sg(sgl, sg, count, i) {
		u32 offset = rig_below(rig, i ? 12 : 3) ? 0 : rig_below(rig, size);
		u32 length = (1 + rig_below(rig, 3)) * size - offset * rig_below(rig, 2);

		if (!rig_below(rig, i == count - 1 ? 3 : 12))
			length = rig_below(rig, 3) ? rig_below(rig, length) : rig_below(rig, 2);
		sg_dma_address(sg) = rig_below(rig, 6) ? BASE + i * SZ_16M + offset : end;
		sg_dma_len(sg) = length;
		end = sg_dma_address(sg) + length;
	}
	return count;
}

static void random_lists_map_as_the_core_maps_them(struct kunit *test)
{
	struct scatterlist *sgl = kunit_kcalloc(test, 32, sizeof(*sgl), GFP_KERNEL);
	struct core_mr *core = kunit_kzalloc(test, sizeof(*core), GFP_KERNEL);
	struct mana_fast_mr *mr = rig_alloc_mr(test, ARRAY_SIZE(core->pages), PAYLOAD_DMA);
	struct rig *rig = test->priv;
	u32 round, i, whole = 0;

	KUNIT_ASSERT_TRUE(test, sgl && core);
	for (round = 0; round < 5000; round++) {
		u32 size = rig_below(rig, 4) ? SZ_4K : SZ_64K;
		int mapped, count = random_list(rig, sgl, size);
		unsigned int ours = rig_below(rig, 4) ? 0 : rig_below(rig, size), theirs = ours;
		bool offset = rig_below(rig, 2);

		core->count = 0;
		core->ibmr.page_size = size;
		mapped = ib_sg_to_pages(&core->ibmr, sgl, count, offset ? &theirs : NULL,
					core_add_page);
		KUNIT_ASSERT_EQ_MSG(test, ib_map_mr_sg(&mr->ibmr, sgl, count,
						       offset ? &ours : NULL, size),
				    mapped, "round %u", round);
		KUNIT_ASSERT_EQ(test, ours, theirs);
		KUNIT_ASSERT_EQ(test, mr->nr_pages, core->count);
		if (mapped < 0)
			continue;

		KUNIT_ASSERT_EQ(test, mr->ibmr.iova, core->ibmr.iova);
		KUNIT_ASSERT_EQ(test, mr->ibmr.length, core->ibmr.length);
		for (i = 0; i < core->count; i++)
			KUNIT_ASSERT_EQ(test, le64_to_cpu(mr->pages[i]), core->pages[i] + 1);
		whole += mapped == count;
	}
	KUNIT_EXPECT_TRUE(test, whole > 1000 && whole < 4000);
}

/*
 * When the core runs out of pages in the middle of an element, it leaves the
 * last page that it added out of the length. The adapter counts by the length.
 */
static void payload_fits_the_length_after_a_short_map(struct kunit *test)
{
	static const struct ib_sge piece = { BASE, SZ_4M };
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 pages;

	for (pages = 2; pages <= 17; pages++) {
		struct mana_fast_mr *mr = rig_alloc_mr(test, pages, PAYLOAD_DMA);
		const __le64 *desc;

		KUNIT_ASSERT_EQ(test, rig_map_mr(mr, &piece, 1, SZ_4K), 0);
		desc = register_mr(qp, mr, RIG_MR_KEY, 0);
		KUNIT_EXPECT_EQ_MSG(test, desc - mr->pages, ALIGN(mr->ibmr.length / SZ_4K, 8),
				    "an MR of %u pages", pages);
	}
}

static void key_iova_and_length_are_read_at_the_post(struct kunit *test)
{
	static const struct ib_sge piece = { BASE + 0x80, 3000 };
	struct mana_fast_mr *mr = rig_alloc_mr(test, 1, PAYLOAD_DMA);
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	KUNIT_ASSERT_EQ(test, rig_map_mr(mr, &piece, 1, SZ_4K), 1);
	for (i = 0; i < 600; i++) {
		mr->ibmr.iova = (u64)~i << 32 | 0x80;
		mr->ibmr.length = 3000 - i;
		expect_descriptor(test, register_mr(qp, mr, 0xfedcba00 | (i / 2 & 0xff), 0),
				  0x02c10000, mr->ibmr.iova, 3000 - i);
	}
}

static void each_access_flag_grants_its_own_right_alone(struct kunit *test)
{
	static const u32 rights[][2] = {
		{ IB_ACCESS_LOCAL_WRITE, 0xc3 },
		{ IB_ACCESS_REMOTE_READ, 0xc5 },
		{ IB_ACCESS_REMOTE_WRITE, 0xc9 },
		{ IB_ACCESS_REMOTE_ATOMIC, 0xd1 },
		{ IB_ACCESS_MW_BIND, 0xe1 },
		{ IB_ACCESS_RELAXED_ORDERING, 0xc1 },
	};
	static const struct ib_sge piece = { BASE, 1 };
	struct mana_fast_mr *mr = rig_alloc_mr(test, 1, PAYLOAD_DMA);
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	u32 i;

	KUNIT_ASSERT_EQ(test, rig_map_mr(mr, &piece, 1, SZ_4K), 1);
	for (i = 0; i < ARRAY_SIZE(rights); i++)
		expect_descriptor(test, register_mr(qp, mr, RIG_MR_KEY, rights[i][0]),
				  0x02000000 | rights[i][1] << 16, BASE, 1);
}

static void unmapped_empty_and_zero_based_mrs_are_refused(struct kunit *test)
{
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);
	struct rig_wr wr;

	rig_make_send(qp, &wr, IB_WR_REG_MR, SIGNALED);
	wr.reg.access = IB_ZERO_BASED;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	wr.reg.access = 0;
	wr.reg.mr->length = 0;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);

	wr.reg.mr = &rig_alloc_mr(test, 1, PAYLOAD_DMA)->ibmr;
	KUNIT_EXPECT_EQ(test, rig_post(qp, &wr.wr, NULL), -EINVAL);
	KUNIT_EXPECT_EQ(test, qp->announced[MMQ], 0);

	/* None of them has left a fence behind. */
	rig_send(qp, IB_WR_SEND, 0);
	KUNIT_EXPECT_EQ(test, fake_word(qp, SREQ, 8), 0x6442);
}

static void remapping_leaves_a_queued_invalidation_alone(struct kunit *test)
{
	static const struct ib_sge piece = { BASE, SZ_4K };
	struct rig_qp *qp = rig_qp(test, IB_QPT_RC);

	rig_send(qp, IB_WR_LOCAL_INV, 0);
	KUNIT_ASSERT_EQ(test, rig_map_mr(qp->rig->mr, &piece, 1, SZ_4K), 1);
	qp->rig->mr->ibmr.rkey = RIG_MR_KEY + 1;

	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 16), RIG_MR_KEY);
	KUNIT_EXPECT_EQ(test, fake_word(qp, MMQ, 60), 0);
}

static void mr_without_memory_for_its_payload_is_refused(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct device *dma_dev = rig->dev->ad.dma_dev;
	struct ib_mr *mr;
	u64 mask;

	/* No page lies this low, so dma_alloc_coherent() fails. */
	mask = xchg(&dma_dev->coherent_dma_mask, 1);
	mr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, 1);
	dma_dev->coherent_dma_mask = mask;

	KUNIT_EXPECT_PTR_EQ(test, mr, ERR_PTR(-ENOMEM));
	/* The MR was created, and destroyed again. */
	EXPECT_COMMANDS(test, "other -mr");
	/* Only the page of rig->mr is counted. */
	KUNIT_EXPECT_EQ(test, atomic_read(&rig->dev->fast_pages), 1);
}

static struct kunit_case reg_mr_cases[] = {
	KUNIT_CASE(descriptor_follows_the_pages_whatever_came_before),
	KUNIT_CASE(any_offset_maps_with_the_page_size_given),
	KUNIT_CASE(list_too_long_or_with_a_gap_maps_short),
	KUNIT_CASE(random_lists_map_as_the_core_maps_them),
	KUNIT_CASE(payload_fits_the_length_after_a_short_map),
	KUNIT_CASE(key_iova_and_length_are_read_at_the_post),
	KUNIT_CASE(each_access_flag_grants_its_own_right_alone),
	KUNIT_CASE(unmapped_empty_and_zero_based_mrs_are_refused),
	KUNIT_CASE(remapping_leaves_a_queued_invalidation_alone),
	KUNIT_CASE(mr_without_memory_for_its_payload_is_refused),
	{}
};

RIG_SUITE("mana_ib_reg_mr", reg_mr_cases);
