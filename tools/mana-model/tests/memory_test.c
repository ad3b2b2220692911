// SPDX-License-Identifier: GPL-2.0
/* The DMA map, regions, protection domains and keys. */
#include "tests/host.h"

#define KERNEL_PD	(PD_ALLOWS_BUS_MR | PD_ALLOWS_FAST_MR)
#define FAST_ACCESS	(ACCESS_LOCAL_READ | ACCESS_REMOTE_WRITE | \
			 ACCESS_INVALIDATE | ACCESS_FAST_MR)
#define IOVA		0xabc000000ULL

static struct pd *new_pd(struct host *h, u32 flags)
{
	return object_find(h->m, OBJECT_PD, host_pd(h, flags));
}

static void the_dma_map_agrees_with_a_table_of_bytes(void **state)
{
	enum { SPACE = 512 };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct dma_map *map = dma_map_new();
	u8 memory[SPACE], rights[SPACE] = {};

	for (u32 step = 0; step < 2000; step++) {
		u32 len = g_rand_int_range(random, 1, 40);
		u32 addr = g_rand_int_range(random, 0, SPACE - len);
		u8 right = g_rand_int_range(random, 0, 3);
		bool vacant = !memchr(rights + addr, 1, len) && !memchr(rights + addr, 2, len);

		if (right)
			assert_int_equal(dma_map_add(map, addr, len, memory + addr, right == 2),
					 vacant);
		else
			dma_map_remove(map, addr, len);
		if (!right || vacant)
			memset(rights + addr, right, len);

		for (u32 at = 0; at < SPACE; at++) {
			bool write = g_rand_boolean(random);
			size_t span = SPACE;
			u8 *found = dma_map_find(map, at, &span, write);

			assert_ptr_equal(found, rights[at] > write ? memory + at : NULL);
			assert_true(!found || (at + span <= SPACE && rights[at + span - 1]));
		}
	}
	dma_map_free(map);
}

static void dma_past_a_mapping_is_stray(void **state)
{
	struct host *h = host_new(1, NULL);
	u64 addr = host_alloc(h, DEVICE_PAGE);
	u8 bytes[2];

	assert_true(dma_read(h->m, addr + DEVICE_PAGE - 2, bytes, 2));
	assert_false(dma_read(h->m, addr + DEVICE_PAGE - 1, bytes, 2));
	host_expect_violation(h, "stray-dma");
	dma_map_remove(h->map, addr, DEVICE_PAGE);
	assert_false(dma_write(h->m, addr, bytes, 1));
	host_expect_violation(h, "stray-dma");
	host_free(h);
}

static u32 create_region(struct host *h, u64 length, u32 order, u32 total, u64 page, u64 *handle)
{
	u8 req[72] = { [52] = order, [60] = 1 }, resp[40];
	u32 status;

	put_le64(req + 40, length);
	put_le32(req + 56, total);
	put_le64(req + 64, page);
	status = host_command(h, DEVICE_NONE, 25, 1, req, sizeof(req), resp, sizeof(resp));
	*handle = get_le64(resp + 32);
	return status;
}

static void bad_regions_are_refused_and_leave_nothing(void **state)
{
	static const struct {
		u64 length;
		u32 order;
		u64 page;
		const char *rule;
	} cases[] = {
		{ 4097, 0, 0x1000, "region-length" },
		{ 0, 0, 0x1000, "region-length" },
		{ 4096, 1, 0x1000, "region-pages" },
		{ 4096, 10, 0, "page-size" },
		{ 4096, 11, 0, "page-size" },
	};
	struct host *h = host_new(1, "large_pages=0,max_region_pages=100");
	u64 handle;

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(create_region(h, cases[i].length, cases[i].order, 1, cases[i].page,
					       &handle), STATUS_INVALID);
		host_expect_violation(h, cases[i].rule);
	}
	assert_int_equal(create_region(h, 1, 0, 101, 0, &handle), STATUS_NO_RESOURCES);
	assert_int_equal(host_query(h, "objects", "region"), 0);
	host_free(h);
}

static void an_incomplete_region_can_only_be_abandoned(void **state)
{
	struct host *h = host_new(1, NULL);
	struct host_mr mr;
	u8 req[88] = {};
	u64 handle;

	assert_int_equal(create_region(h, 8192, 0, 2, 0x1000, &handle), 0x105);
	put_le64(req + 56, handle);
	assert_int_not_equal(host_create_mr(h, host_pd(h, 0), 2, req, &mr), 0);
	host_expect_violation(h, "region-incomplete");
	assert_int_equal(host_destroy(h, 27, handle), 0);
	host_free(h);
}

static void an_mr_takes_its_region_only_on_success(void **state)
{
	struct host *h = host_new(1, NULL);
	u64 pd = host_pd(h, 0), region = host_region(h, host_alloc(h, 100) + 8, 50);
	u8 req[88] = { [72] = 1 };
	struct host_mr mr;

	put_le64(req + 56, region);
	assert_int_not_equal(host_create_mr(h, pd, 2, req, &mr), 0);
	host_expect_violation(h, "mr-address");
	put_le64(req + 64, IOVA + 8);
	assert_int_equal(host_create_mr(h, pd, 2, req, &mr), 0);
	assert_int_not_equal(host_destroy(h, 27, region), 0);
	host_expect_violation(h, "handle");
	host_free(h);
}

static void an_mr_of_many_messages_translates_its_last_byte(void **state)
{
	const u64 len = 1200 * DEVICE_PAGE;
	struct host *h = host_new(1, NULL);
	u64 addr = host_alloc(h, len + 5) + 5;
	struct pd *pd = new_pd(h, 0);
	struct host_mr mr = host_virtual_mr(h, pd->handle, addr, len, IOVA + 5, ACCESS_LOCAL_WRITE);

	assert_int_equal(key_write(h->m, pd, mr.lkey, IOVA + 5 + len - 8, "12345678", 8,
				   ACCESS_LOCAL_WRITE), KEY_OK);
	assert_memory_equal(host_ptr(h, addr + len - 8), "12345678", 8);
	host_free(h);
}

static void keys_are_checked_for_tag_pd_right_and_range(void **state)
{
	struct host *h = host_new(1, "rkey_differs=1");
	struct pd *pd = new_pd(h, 0), *other = new_pd(h, 0);
	struct host_mr mr = host_virtual_mr(h, pd->handle, host_alloc(h, 100), 100, IOVA,
					    ACCESS_REMOTE_READ);
	const struct {
		struct pd *pd;
		u32 key;
		u64 addr, len;
		u32 access;
		enum key_fault fault;
	} cases[] = {
		{ pd, mr.lkey, IOVA, 100, ACCESS_LOCAL_READ, KEY_OK },
		{ pd, mr.rkey, IOVA + 99, 1, ACCESS_REMOTE_READ, KEY_OK },
		{ pd, 0, 1, 0, ACCESS_LOCAL_WRITE, KEY_OK },
		{ pd, mr.lkey, IOVA, 1, ACCESS_REMOTE_READ, KEY_BAD },
		{ pd, mr.lkey ^ 1, IOVA, 1, ACCESS_LOCAL_READ, KEY_BAD },
		{ pd, UINT32_MAX, IOVA, 1, ACCESS_LOCAL_READ, KEY_BAD },
		{ other, mr.lkey, IOVA, 1, ACCESS_LOCAL_READ, KEY_BAD },
		{ pd, mr.lkey, IOVA, 1, ACCESS_LOCAL_WRITE, KEY_NO_RIGHT },
		{ pd, mr.rkey, IOVA, 1, ACCESS_REMOTE_WRITE, KEY_NO_RIGHT },
		{ pd, mr.lkey, IOVA - 1, 1, ACCESS_LOCAL_READ, KEY_RANGE },
		{ pd, mr.lkey, IOVA + 1, 100, ACCESS_LOCAL_READ, KEY_RANGE },
		{ pd, mr.lkey, IOVA + 1, UINT64_MAX, ACCESS_LOCAL_READ, KEY_RANGE },
	};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(key_check(h->m, cases[i].pd, cases[i].key, cases[i].addr,
					   cases[i].len, cases[i].access), cases[i].fault);
	host_free(h);
}

static void the_key_of_a_destroyed_mr_does_not_open_its_successor(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = new_pd(h, KERNEL_PD);
	struct host_mr old = host_bus_mr(h, pd->handle);

	assert_int_equal(host_destroy(h, 32, old.handle), 0);
	assert_int_equal(host_bus_mr(h, pd->handle).lkey >> 8, old.lkey >> 8);
	assert_int_equal(key_check(h->m, pd, old.lkey, 0, 1, ACCESS_LOCAL_READ), KEY_BAD);
	host_free(h);
}

static void bus_addresses_are_for_local_use_in_kernel_pds(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = new_pd(h, KERNEL_PD);
	struct host_mr mr = host_bus_mr(h, pd->handle);
	u8 req[88] = {};

	assert_int_equal(key_check(h->m, pd, mr.lkey, IOVA, 9, ACCESS_LOCAL_WRITE), KEY_OK);
	assert_int_equal(key_check(h->m, pd, mr.rkey, IOVA, 9, ACCESS_REMOTE_READ), KEY_NO_RIGHT);
	assert_int_not_equal(host_create_mr(h, host_pd(h, 0), 1, req, &mr), 0);
	host_expect_violation(h, "pd-flags");
	host_free(h);
}

static void a_zero_based_mr_starts_at_the_offset_of_its_region(void **state)
{
	struct host *h = host_new(1, NULL);
	u64 addr = host_alloc(h, 100) + 7;
	struct pd *pd = new_pd(h, 0);
	u8 req[88] = { [64] = 3 };
	struct host_mr mr;

	put_le64(req + 56, host_region(h, addr, 10));
	assert_int_equal(host_create_mr(h, pd->handle, 4, req, &mr), 0);
	assert_int_equal(key_write(h->m, pd, mr.lkey, 0, "ab", 2, ACCESS_LOCAL_WRITE), KEY_OK);
	assert_memory_equal(host_ptr(h, addr), "ab", 2);
	host_free(h);
}

static void mrs_on_device_memory_share_its_bytes(void **state)
{
	struct host *h = host_new(1, "device_memory=100");
	u8 alloc[56] = { [40] = 64 }, resp[40], req[88] = { [72] = 3, [80] = 64 }, got[2];
	struct pd *pd = new_pd(h, 0);
	struct host_mr whole, part;

	assert_int_equal(host_command(h, 0, 96, 1, alloc, sizeof(alloc), resp, sizeof(resp)), 0);
	assert_int_equal(host_command(h, 0, 96, 1, alloc, sizeof(alloc), NULL, 0),
			 STATUS_NO_RESOURCES);
	memcpy(req + 56, resp + 32, 8);
	assert_int_equal(host_create_mr(h, pd->handle, 5, req, &whole), 0);
	req[64] = 60;
	req[80] = 5;
	assert_int_not_equal(host_create_mr(h, pd->handle, 5, req, &part), 0);
	req[80] = 4;
	assert_int_equal(host_create_mr(h, pd->handle, 5, req, &part), 0);

	assert_int_equal(key_write(h->m, pd, whole.lkey, 62, "ab", 2, ACCESS_LOCAL_WRITE), KEY_OK);
	assert_int_equal(key_read(h->m, pd, part.lkey, 2, got, 2, ACCESS_LOCAL_READ), KEY_OK);
	assert_memory_equal(got, "ab", 2);
	assert_int_not_equal(host_destroy(h, 97, get_le64(resp + 32)), 0);
	host_expect_violation(h, "dm-in-use");
	host_free(h);
}

static void a_window_opens_nothing_and_holds_its_pd(void **state)
{
	struct host *h = host_new(1, "max_mw=1");
	struct pd *pd = new_pd(h, 0);
	struct host_mr mw, more;
	u8 req[88] = {};

	assert_int_equal(host_create_mr(h, pd->handle, 7, req, &mw), 0);
	assert_int_equal(host_create_mr(h, pd->handle, 6, req, &more), STATUS_NO_RESOURCES);
	assert_int_equal(key_check(h->m, pd, mw.rkey, 0, 1, ACCESS_REMOTE_READ), KEY_BAD);
	assert_int_not_equal(host_destroy(h, 30, pd->handle), 0);
	host_expect_violation(h, "pd-in-use");
	assert_int_equal(host_destroy(h, 32, mw.handle), 0);
	assert_int_equal(host_destroy(h, 30, pd->handle), 0);
	host_free(h);
}

static void a_scatter_list_is_entered_at_any_offset(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = new_pd(h, KERNEL_PD);
	u32 key = host_bus_mr(h, pd->handle).lkey;
	u64 addr = host_alloc(h, 100);
	const struct sge sge[] = { { addr + 4, key, 3 }, { 1, 0, 0 }, { addr, key, 4 } };
	u8 got[7];

	assert_int_equal(sgl_write(h->m, pd, sge, 3, 0, "abcdefg", 7), KEY_OK);
	assert_memory_equal(host_ptr(h, addr), "defgabc", 7);
	for (u32 at = 0; at < 7; at++) {
		assert_int_equal(sgl_read(h->m, pd, sge, 3, at, got, 7 - at), KEY_OK);
		assert_memory_equal(got, &"abcdefg"[at], 7 - at);
	}
	assert_int_equal(sgl_read(h->m, pd, sge, 3, 1, got, 7), KEY_RANGE);
	host_free(h);
}

static void a_fast_mr_is_open_from_registration_to_invalidation(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = new_pd(h, KERNEL_PD);
	const u64 high = host_alloc(h, 1), pages[] = { host_alloc(h, 1), high };
	u32 key = host_fast_mr(h, pd->handle, 4).rkey ^ 0x5a;
	struct fast_registration reg = { key, FAST_ACCESS, 12, 2, IOVA + 4094, 4, pages };

	assert_int_equal(key_check(h->m, pd, key, reg.iova, 1, ACCESS_REMOTE_WRITE), KEY_BAD);
	assert_int_equal(key_fast_register(h->m, pd, &reg), 0);
	assert_int_equal(key_write(h->m, pd, key, reg.iova, "abcd", 4, ACCESS_REMOTE_WRITE), 0);
	assert_memory_equal(host_ptr(h, pages[0] + 4094), "ab", 2);
	assert_memory_equal(host_ptr(h, pages[1]), "cd", 2);

	assert_int_equal(key_fast_register(h->m, pd, &reg), 0x227);
	assert_int_equal(key_invalidate(h->m, pd, key ^ 1), 0x222);
	assert_int_equal(key_invalidate(h->m, pd, key), 0);
	assert_int_equal(key_check(h->m, pd, key, reg.iova, 1, ACCESS_REMOTE_WRITE), KEY_BAD);
	assert_int_equal(key_invalidate(h->m, pd, key), 0);
	assert_true(host_control(h, "set invalidate_free=fails"));
	assert_int_equal(key_invalidate(h->m, pd, key), 0x227);
	host_free(h);
}

static void each_bad_registration_has_its_code(void **state)
{
	struct host *h = host_new(1, NULL);
	struct pd *pd = new_pd(h, KERNEL_PD);
	u32 key = host_fast_mr(h, pd->handle, 2).rkey, bus = host_bus_mr(h, pd->handle).lkey;
	u32 foreign = host_fast_mr(h, host_pd(h, KERNEL_PD), 2).rkey;
	const u64 pages[] = { 0x1000, 0x2000, 0x3000 };
	const struct {
		struct fast_registration reg;
		u32 code;
	} cases[] = {
		{ { key + 0x10000, FAST_ACCESS, 12, 1, 0, 1, pages }, 0x220 },
		{ { UINT32_MAX, FAST_ACCESS, 12, 1, 0, 1, pages }, 0x221 },
		{ { foreign, FAST_ACCESS, 12, 1, 0, 1, pages }, 0x223 },
		{ { bus, FAST_ACCESS, 12, 1, 0, 1, pages }, 0x224 },
		{ { key, FAST_ACCESS & ~ACCESS_INVALIDATE, 12, 1, 0, 1, pages }, 0x224 },
		{ { key, FAST_ACCESS, 12, 3, 0, 8193, pages }, 0x225 },
		{ { key, FAST_ACCESS, 12, 1, 1, 4096, pages }, 0x226 },
		{ { key, FAST_ACCESS, 12, 1, 0, 0, pages }, 0x227 },
		{ { key, FAST_ACCESS, 13, 1, 0, 1, pages }, 0x227 },
		{ { key, FAST_ACCESS, 12, 2, UINT64_MAX, 2, pages }, 0x227 },
	};
	struct host_mr mr;
	u8 req[88] = {};

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(key_fast_register(h->m, pd, &cases[i].reg), cases[i].code);
	put_le32(req + 60, 505);
	assert_int_not_equal(host_create_mr(h, pd->handle, 3, req, &mr), 0);
	host_expect_violation(h, "fast-mr");
	host_free(h);
}

static const struct CMUnitTest memory_tests[] = {
	cmocka_unit_test(the_dma_map_agrees_with_a_table_of_bytes),
	cmocka_unit_test(dma_past_a_mapping_is_stray),
	cmocka_unit_test(bad_regions_are_refused_and_leave_nothing),
	cmocka_unit_test(an_incomplete_region_can_only_be_abandoned),
	cmocka_unit_test(an_mr_takes_its_region_only_on_success),
	cmocka_unit_test(an_mr_of_many_messages_translates_its_last_byte),
	cmocka_unit_test(keys_are_checked_for_tag_pd_right_and_range),
	cmocka_unit_test(the_key_of_a_destroyed_mr_does_not_open_its_successor),
	cmocka_unit_test(bus_addresses_are_for_local_use_in_kernel_pds),
	cmocka_unit_test(a_zero_based_mr_starts_at_the_offset_of_its_region),
	cmocka_unit_test(mrs_on_device_memory_share_its_bytes),
	cmocka_unit_test(a_window_opens_nothing_and_holds_its_pd),
	cmocka_unit_test(a_scatter_list_is_entered_at_any_offset),
	cmocka_unit_test(a_fast_mr_is_open_from_registration_to_invalidation),
	cmocka_unit_test(each_bad_registration_has_its_code),
};

TEST_SUITE(memory_tests)
