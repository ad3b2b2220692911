// SPDX-License-Identifier: GPL-2.0
/* DMA regions: what the firmware is told of memory, and when a ring may be freed. */

#include <linux/sizes.h>

#include "rig.h"

/* How many page addresses fit into the command that creates a region, and into a later one */
#define FIRST	504
#define LATER	505

/* Pinned memory of @count pieces of @size bytes, each followed by a hole as large */
static struct ib_umem *scattered(struct kunit *test, u32 count, u32 size)
{
	struct scatterlist *sg = kunit_kcalloc(test, count, sizeof(*sg), GFP_KERNEL);
	struct ib_umem *umem = kunit_kzalloc(test, sizeof(*umem), GFP_KERNEL);
	u32 i;

	KUNIT_ASSERT_TRUE(test, sg && umem);
	sg_init_table(sg, count);
	for (i = 0; i < count; i++) {
		sg_dma_address(&sg[i]) = FAKE_NO_PAGE + 2ULL * i * size;
		sg_dma_len(&sg[i]) = size;
	}
	umem->sgt_append.sgt = (struct sg_table){ .sgl = sg, .nents = count, .orig_nents = count };
	umem->length = (size_t)count * size;
	return umem;
}

static struct fake_object *describe(struct kunit *test, struct ib_umem *umem, u64 iova)
{
	struct rig *rig = test->priv;
	u64 handle;

	KUNIT_ASSERT_EQ(test, mana_ib_region_create(&rig->dev->ad, umem, iova, &handle), 0);
	rig->leaks++;
	return fake_find(rig, handle);
}

static void long_page_list_arrives_whole_in_the_fewest_commands(struct kunit *test)
{
	static const struct {
		u32 pages;
		const char *commands;
	} table[] = {
		{ 1, "+region" },
		{ FIRST, "+region" },
		{ FIRST + 1, "+region pages" },
		{ FIRST + LATER, "+region pages" },
		{ FIRST + LATER + 1, "+region pages pages" },
	};
	u32 i, page;

	for (i = 0; i < ARRAY_SIZE(table); i++) {
		struct ib_umem *umem = scattered(test, table[i].pages, SZ_4K);
		struct fake_object *region = describe(test, umem, 0);

		EXPECT_COMMANDS(test, table[i].commands);
		KUNIT_ASSERT_EQ(test, region->count, table[i].pages);
		for (page = 0; page < region->count; page++)
			KUNIT_ASSERT_EQ(test, region->dma[page], FAKE_NO_PAGE + page * SZ_8K);
	}
}

static void largest_page_size_that_the_address_allows_is_used(struct kunit *test)
{
	struct ib_umem *umem = scattered(test, 3, SZ_2M);
	struct fake_object *region = describe(test, umem, SZ_2M);

	KUNIT_EXPECT_EQ(test, region->page_order, 9);
	KUNIT_EXPECT_EQ(test, region->count, 3);

	region = describe(test, umem, SZ_64K);
	KUNIT_EXPECT_EQ(test, region->page_order, 4);
	KUNIT_EXPECT_EQ(test, region->count, 96);
}

static void offset_in_the_first_page_can_need_one_more(struct kunit *test)
{
	struct ib_umem *umem = scattered(test, 2, SZ_4K);
	struct fake_object *region;

	umem->address = 0xff0;
	umem->length = 0x20;
	region = describe(test, umem, umem->address);
	KUNIT_EXPECT_EQ(test, region->offset, 0xff0);
	KUNIT_EXPECT_EQ(test, region->length, 0x20);
	KUNIT_EXPECT_EQ(test, region->count, 2);
}

static void region_that_cannot_be_finished_is_destroyed(struct kunit *test)
{
	struct ib_umem *umem = scattered(test, FIRST + 2 * LATER, SZ_4K);
	struct rig *rig = test->priv;
	u64 handle;

	fake_script(rig, FAKE_ANY, FAKE_REFUSE, 1, 1);
	KUNIT_EXPECT_EQ(test, mana_ib_region_create(&rig->dev->ad, umem, 0, &handle), -EPROTO);
	EXPECT_COMMANDS(test, "+region pages! -region");
}

static void expect_one_more(struct rig *rig, const char *word)
{
	if (!strcmp(word, "pages"))
		list_first_entry(&rig->fw.objects, struct fake_object, node)->total++;
}

static void region_for_which_the_firmware_still_wants_pages_is_not_used(struct kunit *test)
{
	struct ib_umem *umem = scattered(test, FIRST + 1, SZ_4K);
	struct rig *rig = test->priv;
	u64 handle;

	rig->on_command = expect_one_more;
	KUNIT_EXPECT_EQ(test, mana_ib_region_create(&rig->dev->ad, umem, 0, &handle), -EPROTO);
	EXPECT_COMMANDS(test, "+region pages -region");
}

/* Destroys a QP and then its CQ. Returns how many of one page of each were freed. */
static u32 destroy_and_count_freed(struct rig_qp *qp, struct page **pages)
{
	struct rig_cq *cq = qp->send_cq;
	u32 i, freed = 0;

	rig_destroy_qp(qp);
	rig_destroy_cq(cq);
	for (i = 0; i < 2; i++) {
		freed += page_ref_count(pages[i]) == 1;
		put_page(pages[i]);
	}
	return freed;
}

static struct rig_qp *watched_qp(struct kunit *test, struct page **pages)
{
	struct rig_qp *qp = rig_qp_on(test, rig_cq(test, 1));

	pages[0] = virt_to_page(qp->rings[RRESP].pages[0]);
	pages[1] = virt_to_page(qp->send_cq->mem.pages[0]);
	get_page(pages[0]);
	get_page(pages[1]);
	return qp;
}

static void rings_are_freed_when_the_firmware_has_released_them(struct kunit *test)
{
	struct page *pages[2];

	KUNIT_EXPECT_EQ(test, destroy_and_count_freed(watched_qp(test, pages), pages), 2);
}

static void rings_are_kept_when_their_destruction_fails(struct kunit *test)
{
	static const enum fake_answer answers[] = { FAKE_REFUSE, FAKE_SILENT };
	struct rig *rig = test->priv;
	struct page *pages[2];
	u32 i;

	for (i = 0; i < ARRAY_SIZE(answers); i++) {
		struct rig_qp *qp = watched_qp(test, pages);

		fake_script(rig, FAKE_ANY, answers[i], 1, 2);
		KUNIT_EXPECT_EQ(test, destroy_and_count_freed(qp, pages), 0);
		/* A QP with five regions, and a CQ with one */
		rig->leaks += 8;
	}
	/* The adapter object that they belong to */
	rig->leaks++;
	KUNIT_EXPECT_GE(test, mana_ib_quarantined_pages(&rig->dev->ad), 2 * 6);
}

/* Remove the device with one more reference to a ring's page, and return that page. */
static struct page *remove_with_ring(struct kunit *test)
{
	struct page *page = virt_to_page(rig_cq(test, 1)->mem.pages[0]);

	get_page(page);
	fake_script(test->priv, FAKE_ANY, FAKE_REFUSE, 0, FAKE_ALWAYS);
	fake_unplug(test->priv);
	fake_script(test->priv, FAKE_ANY, FAKE_OBEY, 0, 0);
	return page;
}

static void rings_are_kept_through_the_notice_of_a_reset_until_its_end(struct kunit *test)
{
	struct page *page = virt_to_page(rig_cq(test, 1)->mem.pages[0]);
	struct rig *rig = test->priv;

	get_page(page);
	/* In this order, or removal would hold the CQ's destruction back instead. */
	fake_script(rig, FAKE_ANY, FAKE_SILENT, 0, FAKE_ALWAYS);
	fake_unplug(rig);
	fake_begin_reset(rig);
	fake_end_reset(rig);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 2);

	/* The new channel is proof enough, even if the probe gets no further. */
	fake_script(rig, FAKE_ANY, FAKE_REFUSE, 0, 1);
	fake_plug(rig);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 1);
	rig_plug(test);
	KUNIT_EXPECT_EQ(test, mana_ib_quarantined_pages(&rig->dev->ad), 0);
	put_page(page);
}

static void rings_are_kept_through_servicing_until_they_are_forgotten(struct kunit *test)
{
	struct page *page = remove_with_ring(test);
	struct rig *rig = test->priv;

	fake_firmware_forget(rig);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 2);
	rig_plug(test);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 1);
	put_page(page);

	/* This time the firmware keeps the objects, and its own reference. */
	page = remove_with_ring(test);
	rig_plug(test);
	KUNIT_EXPECT_EQ(test, page_ref_count(page), 3);
	put_page(page);
	fake_unplug(rig);
	fake_firmware_forget(rig);
}

/* The firmware notices if the ring is freed. The late answer reads as a success. */
static void ring_of_a_cq_that_was_created_too_late_is_kept(struct kunit *test)
{
	struct rig *rig = test->priv;

	fake_script(rig, MANA_CMD_CREATE_CQ, FAKE_LATE, 0, 1);
	KUNIT_EXPECT_PTR_EQ(test, rig_try_cq(rig, RIG_CQ_ID, 1), ERR_PTR(-ETIMEDOUT));
	EXPECT_COMMANDS(test, "+region +cq? -region!");
	rig->leaks = 3;
}

static struct kunit_case region_cases[] = {
	KUNIT_CASE(long_page_list_arrives_whole_in_the_fewest_commands),
	KUNIT_CASE(largest_page_size_that_the_address_allows_is_used),
	KUNIT_CASE(offset_in_the_first_page_can_need_one_more),
	KUNIT_CASE(region_that_cannot_be_finished_is_destroyed),
	KUNIT_CASE(region_for_which_the_firmware_still_wants_pages_is_not_used),
	KUNIT_CASE(rings_are_freed_when_the_firmware_has_released_them),
	KUNIT_CASE(rings_are_kept_when_their_destruction_fails),
	KUNIT_CASE(rings_are_kept_through_the_notice_of_a_reset_until_its_end),
	KUNIT_CASE(rings_are_kept_through_servicing_until_they_are_forgotten),
	KUNIT_CASE(ring_of_a_cq_that_was_created_too_late_is_kept),
	{}
};

RIG_SUITE("mana_ib_region", region_cases);
