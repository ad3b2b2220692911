// SPDX-License-Identifier: GPL-2.0
/* Owner bits, the arming table, throttling and doorbell pages. */
#include "core/pci.h"
#include "tests/host.h"

#define N 64	/* entries of the CQ, and its first count */

struct rig {
	struct host *h;
	struct ring eq, ring;
	struct cq *cq;
};

static struct rig rig_new(const char *options, bool kernel)
{
	struct rig r = { host_new(1, options) };
	u32 page = kernel ? r.h->device[DEVICE_RNIC].page : host_doorbell_page(r.h);

	r.eq = host_eq(r.h, DEVICE_RNIC, 3);
	r.ring = host_ring(r.h, N * CQE_BYTES, 0, page);
	r.cq = cq_create(r.h->m, region_get(r.h->m, r.ring.region), r.eq.id, page);
	r.ring.id = r.cq->ring.id;
	return r;
}

static void rig_free(struct rig *r)
{
	cq_destroy(r->h->m, r->cq);
	host_free(r->h);
}

static void complete(struct rig *r, u32 count)
{
	static const u8 payload[CQE_PAYLOAD] = { 0x55 };

	while (count--)
		cq_post(r->h->m, r->cq, 0x123456, true, payload);
	host_run(r->h);
}

static void doorbell(struct rig *r, u64 count, bool arm)
{
	host_doorbell(r->h, r->ring.page, 0x800, (u64)arm << 63 | count << 32 | r->ring.id);
}

static u32 events(struct rig *r)
{
	u32 type, payload, count = 0;

	for (; ring_poll_eq(r->h, &r->eq, &type, &payload); count++) {
		assert_int_equal(type, 3);
		assert_int_equal(payload, r->ring.id);
	}
	return count;
}

static void owner_bits_count_passes_through_their_wrap(void **state)
{
	struct rig r = rig_new(NULL, true);
	u8 cqe[CQE_BYTES];

	for (u32 i = 0; i < 10 * N; i++) {
		assert_false(ring_poll_cq(r.h, &r.ring, cqe));
		complete(&r, 1);
		assert_true(ring_poll_cq(r.h, &r.ring, cqe));
		assert_int_equal(cqe[0], 0x55);
		assert_int_equal(get_le32(cqe + 60), (1 + i / N) % 8 << 29 | 0x1123456);
	}
	rig_free(&r);
}

static void a_full_cq_is_overwritten(void **state)
{
	struct rig r = rig_new(NULL, true);

	complete(&r, N + 1);
	assert_int_equal(*(u8 *)host_ptr(r.h, r.ring.addr + 63) >> 5, 2);
	rig_free(&r);
}

static void an_arm_gives_one_event(void **state)
{
	struct rig r = rig_new(NULL, true);

	doorbell(&r, N, true);
	assert_int_equal(events(&r), 0);
	complete(&r, 3);
	assert_int_equal(events(&r), 1);
	assert_int_equal(r.h->interrupts[3], 1);
	rig_free(&r);
}

static void a_new_cq_is_armed_only_by_option(void **state)
{
	for (u32 armed = 0; armed < 2; armed++) {
		struct rig r = rig_new(armed ? "cq_starts_armed=1" : NULL, true);

		complete(&r, 1);
		assert_int_equal(events(&r), armed);
		rig_free(&r);
	}
}

static void arming_behind_the_producer_fires_at_once(void **state)
{
	struct rig r = rig_new(NULL, true);

	complete(&r, N);
	doorbell(&r, N, true);
	assert_int_equal(events(&r), 1);
	complete(&r, 1);
	assert_int_equal(events(&r), 0);
	rig_free(&r);
}

static void a_repeated_doorbell_rearms_only_a_lenient_cq(void **state)
{
	for (u32 lenient = 0; lenient < 2; lenient++) {
		struct rig r = rig_new(lenient ? "cq_doorbell=lenient" : NULL, true);

		doorbell(&r, N, true);
		complete(&r, 1);
		doorbell(&r, N, true);
		assert_int_equal(events(&r), 1 + lenient);
		rig_free(&r);
	}
}

static void a_doorbell_without_the_arm_bit_disarms(void **state)
{
	struct rig r = rig_new(NULL, true);

	doorbell(&r, N, true);
	doorbell(&r, N, false);
	complete(&r, 1);
	assert_int_equal(events(&r), 0);
	doorbell(&r, N, true);
	assert_int_equal(events(&r), 1);
	rig_free(&r);
}

static void a_count_ahead_of_the_producer_is_rejected(void **state)
{
	static const struct {
		const char *options;
		u32 events;
	} cases[] = { { NULL, 0 }, { "rejected_disarms=0", 1 }, { "cq_doorbell=lenient", 1 } };

	for (u32 i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rig r = rig_new(cases[i].options, false);

		doorbell(&r, N, true);
		doorbell(&r, N + 1, true);
		complete(&r, 2);
		assert_int_equal(events(&r), cases[i].events);
		rig_free(&r);
	}
}

static void kernel_counts_may_not_run_ahead_or_back(void **state)
{
	struct rig r = rig_new(NULL, true);

	doorbell(&r, N + 1, true);
	host_expect_violation(r.h, "doorbell-ahead");
	complete(&r, 4);
	doorbell(&r, N + 3, false);
	doorbell(&r, N + 2, false);
	host_expect_violation(r.h, "doorbell-backwards");
	rig_free(&r);
}

static void an_arm_after_a_whole_wrap_is_swallowed(void **state)
{
	struct rig r = rig_new(NULL, true);

	doorbell(&r, N, true);
	complete(&r, 8 * N);
	doorbell(&r, N, true);
	complete(&r, 1);
	assert_int_equal(events(&r), 1);
	assert_int_equal(host_query(r.h, "counters", "doorbells_repeated"), 1);
	rig_free(&r);
}

static void an_eq_interrupts_again_while_events_are_unread(void **state)
{
	struct rig r = rig_new(NULL, true);
	u32 type, payload;

	for (u32 i = 0; i < 2; i++) {
		eq_post(r.h->m, r.cq->eq, EVENT_TEST, 0);
		host_run(r.h);
	}
	for (u32 i = 0; i < 2; i++) {
		assert_int_equal(r.h->interrupts[3], 1 + i);
		assert_true(ring_poll_eq(r.h, &r.eq, &type, &payload));
		ring_arm_eq(r.h, &r.eq);
	}
	assert_int_equal(r.h->interrupts[3], 2);
	rig_free(&r);
}

static void overflowing_an_eq_is_a_violation(void **state)
{
	struct rig r = rig_new(NULL, true);

	for (u32 i = 0; i < 256; i++)
		eq_post(r.h->m, r.cq->eq, EVENT_TEST, 0);
	assert_int_equal(r.h->violations.length, 0);
	eq_post(r.h->m, r.cq->eq, EVENT_TEST, 0);
	host_expect_violation(r.h, "eq-overflow");
	rig_free(&r);
}

static void a_throttle_event_replaces_the_completion_and_disarms(void **state)
{
	struct rig r = rig_new(NULL, true);
	u32 type, payload;

	assert_true(host_control(r.h, "throttle 1"));
	doorbell(&r, N, true);
	complete(&r, 2);
	assert_true(ring_poll_eq(r.h, &r.eq, &type, &payload));
	assert_int_equal(type, 4);
	assert_int_equal(events(&r), 0);
	doorbell(&r, N + 1, true);
	assert_int_equal(events(&r), 1);
	rig_free(&r);
}

static void a_queue_obeys_only_its_own_page(void **state)
{
	struct rig r = rig_new(NULL, false);
	u64 arm = BIT_ULL(63) | (u64)N << 32 | r.ring.id;

	complete(&r, 1);
	host_doorbell(r.h, host_doorbell_page(r.h), 0x800, arm);
	host_doorbell(r.h, r.h->device[DEVICE_RNIC].page, 0x800, arm);
	host_expect_violation(r.h, "doorbell-page");
	assert_int_equal(host_query(r.h, "counters", "doorbells_dropped"), 2);
	assert_int_equal(events(&r), 0);
	rig_free(&r);
}

static void an_eq_destroyed_under_its_cq_writes_no_more(void **state)
{
	struct rig r = rig_new("cq_starts_armed=1", true);
	u8 req[52] = { [40] = 4, [44] = r.eq.id };

	assert_int_equal(host_command(r.h, DEVICE_RNIC, 13, 1, req, sizeof(req), NULL, 0), 0);
	host_expect_violation(r.h, "eq-in-use");
	complete(&r, 1);
	assert_int_equal(events(&r), 0);
	rig_free(&r);
}

static void a_page_with_queues_cannot_be_freed(void **state)
{
	struct rig r = rig_new(NULL, false);
	u8 req[52] = { [40] = 27, [44] = 1, [48] = r.ring.page };

	assert_int_not_equal(host_command(r.h, 0, 24, 1, req, sizeof(req), NULL, 0), 0);
	host_expect_violation(r.h, "page-in-use");
	cq_destroy(r.h->m, r.cq);
	assert_int_equal(host_command(r.h, 0, 24, 1, req, sizeof(req), NULL, 0), 0);
	assert_int_equal(host_query(r.h, "objects", "doorbell_page"), 0);
	host_free(r.h);
}

static const struct CMUnitTest notify_tests[] = {
	cmocka_unit_test(owner_bits_count_passes_through_their_wrap),
	cmocka_unit_test(a_full_cq_is_overwritten),
	cmocka_unit_test(an_arm_gives_one_event),
	cmocka_unit_test(a_new_cq_is_armed_only_by_option),
	cmocka_unit_test(arming_behind_the_producer_fires_at_once),
	cmocka_unit_test(a_repeated_doorbell_rearms_only_a_lenient_cq),
	cmocka_unit_test(a_doorbell_without_the_arm_bit_disarms),
	cmocka_unit_test(a_count_ahead_of_the_producer_is_rejected),
	cmocka_unit_test(kernel_counts_may_not_run_ahead_or_back),
	cmocka_unit_test(an_arm_after_a_whole_wrap_is_swallowed),
	cmocka_unit_test(an_eq_interrupts_again_while_events_are_unread),
	cmocka_unit_test(overflowing_an_eq_is_a_violation),
	cmocka_unit_test(a_throttle_event_replaces_the_completion_and_disarms),
	cmocka_unit_test(a_queue_obeys_only_its_own_page),
	cmocka_unit_test(an_eq_destroyed_under_its_cq_writes_no_more),
	cmocka_unit_test(a_page_with_queues_cannot_be_freed),
};

TEST_SUITE(notify_tests)
