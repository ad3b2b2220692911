// SPDX-License-Identifier: GPL-2.0
/* The PCI function, the channel, injected faults, events and options. */
#include "core/pci.h"
#include "tests/host.h"

static u32 try_create_pd(struct host *h)
{
	u8 req[48] = {}, resp[48];

	return host_command(h, DEVICE_NONE, 29, 1, req, sizeof(req), resp, sizeof(resp));
}

static void expect_event(struct host *h, const char *line, u32 type, u32 payload)
{
	u32 got_type, got_payload, before = h->interrupts[0];

	assert_true(host_control(h, line));
	assert_int_equal(h->interrupts[0], before + 1);
	assert_true(ring_poll_eq(h, &h->channel_eq, &got_type, &got_payload));
	assert_int_equal(got_type, type);
	assert_int_equal(got_payload, payload);
	ring_arm_eq(h, &h->channel_eq);
}

static void the_function_names_itself_and_its_registers_are_read_only(void **state)
{
	struct host *h = host_power_on(1, NULL);
	u8 bytes[8] = {};

	pci_config_write(h->m, 0, bytes, 4);
	pci_config_read(h->m, 0, bytes, 4);
	assert_int_equal(get_le32(bytes), 0x00ba1414);
	bar0_write(h->m, 0x10, bytes, 4);
	host_expect_violation(h, "register");
	bar0_read(h->m, 0x10, bytes, 4);
	assert_int_equal(get_le32(bytes), 4096);
	host_free(h);
}

static void the_channel_cannot_be_established_twice(void **state)
{
	struct host *h = host_new(1, NULL);

	assert_int_equal(host_smc(h, 1), 0x181);
	assert_int_equal(try_create_pd(h), 0);
	host_free(h);
}

static void closing_the_channel_or_a_function_reset_drops_every_object(void **state)
{
	const u8 flr[] = { 0, 0x80 };
	struct host *h = host_new(1, NULL);

	for (u32 way = 0; way < 2; way++) {
		host_bus_mr(h, host_pd(h, PD_ALLOWS_BUS_MR));
		host_eq(h, DEVICE_RNIC, 1);
		assert_int_equal(host_query(h, "objects", "eq"), 1);
		if (way)
			pci_config_write(h->m, 0x48, flr, sizeof(flr));
		else
			assert_int_equal(host_smc(h, 2), 0x82);
		assert_int_equal(host_query(h, "objects", "mr") + host_query(h, "objects", "pd") +
				 host_query(h, "objects", "eq"), 0);
		host_probe(h);
	}
	host_free(h);
}

static void the_channel_runs_on_after_its_rings_wrap(void **state)
{
	struct host *h = host_new(1, "max_pd=1");

	for (u32 i = 0; i < 1100; i++)
		assert_int_equal(host_destroy(h, 30, host_pd(h, 0)), 0);
	host_pd(h, 0);
	assert_int_equal(try_create_pd(h), STATUS_NO_RESOURCES);
	host_free(h);
}

static void malformed_commands_are_refused(void **state)
{
	struct host *h = host_new(1, NULL);
	u8 req[48] = {};

	assert_int_equal(host_command(h, DEVICE_NONE, 0x7777, 1, req, 48, NULL, 0), UINT32_MAX);
	assert_int_equal(host_command(h, DEVICE_NONE, 29, 1, req, 44, NULL, 0), STATUS_INVALID);
	host_expect_violation(h, "command-size");
	assert_int_equal(host_command(h, DEVICE_NONE, 29, 0, req, 48, NULL, 0), STATUS_INVALID);
	host_expect_violation(h, "command-header");
	assert_int_equal(host_command(h, DEVICE_RNIC, 0x20008, 1, req, 44, NULL, 0),
			 STATUS_INVALID);
	host_expect_violation(h, "device");
	assert_int_equal(host_query(h, "violations clear", "violations"), 3);
	assert_int_equal(host_query(h, "violations", "violations"), 0);
	host_free(h);
}

static void options_reach_the_driver(void **state)
{
	struct host *h = host_new(1, "rnic=0,timeout_ms=250,vectors=5");
	u8 req[48] = {}, resp[296];

	assert_int_equal(host_command(h, DEVICE_NONE, 3, 1, req, 40, resp, 296), 0);
	assert_memory_equal(resp + 32, "\2\0\0\0\0\0\0\0\1\0\0\0\2\0\0\0\0", 17);
	assert_int_equal(host_command(h, DEVICE_NONE, 84, 1, req, 48, resp, 40), 0);
	assert_int_equal(get_le32(resp + 32), 250);
	assert_int_equal(host_command(h, DEVICE_NONE, 2, 1, req, 40, resp, 72), 0);
	assert_int_equal(get_le32(resp + 68), 5);
	host_free(h);
}

static void the_nth_command_is_refused_and_statistics_do_not_count(void **state)
{
	struct host *h = host_new(1, "failure_status=7");
	u8 req[48] = {};

	assert_true(host_control(h, "commands clear"));
	assert_true(host_control(h, "refuse any 2"));
	assert_int_equal(try_create_pd(h), 0);
	assert_int_equal(host_command(h, DEVICE_ETHERNET, 0x20002, 1, req, 48, NULL, 0), 0);
	assert_int_equal(host_query(h, "faults", "waiting"), 1);
	assert_int_equal(try_create_pd(h), 7);
	assert_int_equal(try_create_pd(h), 0);
	assert_int_equal(host_query(h, "faults", "fired"), 1);
	assert_int_equal(host_query(h, "objects", "pd"), 2);
	assert_int_equal(host_query(h, "commands", "commands"), 3);
	host_free(h);
}

static void programs_get_the_doorbell_pages_around_the_kernels(void **state)
{
	struct host *h = host_new(1, "kernel_doorbell=2");

	assert_int_equal(host_doorbell_page(h), 1);
	assert_true(doorbell_page_is_kernel(h->m, 2));
	assert_in_range(host_doorbell_page(h), 3, 5);
	host_free(h);
}

static void an_ignored_command_does_not_run_and_a_muted_one_does(void **state)
{
	struct host *h = host_new(1, NULL);

	assert_true(host_control(h, "ignore create_pd"));
	host_doorbell_page(h);
	assert_int_equal(try_create_pd(h), HOST_NO_RESPONSE);
	assert_int_equal(host_query(h, "objects", "pd"), 0);
	assert_true(host_control(h, "mute 29"));
	assert_int_equal(try_create_pd(h), HOST_NO_RESPONSE);
	assert_int_equal(host_query(h, "objects", "pd"), 1);
	assert_int_equal(try_create_pd(h), 0);
	host_free(h);
}

static void dead_firmware_answers_nothing_until_revived(void **state)
{
	struct host *h = host_new(1, NULL);
	u8 req[48] = {};

	assert_true(host_control(h, "firmware dead"));
	assert_int_equal(host_command(h, DEVICE_ETHERNET, 0x20002, 1, req, 48, NULL, 0),
			 HOST_NO_RESPONSE);
	assert_true(host_control(h, "firmware dead-but-ethernet"));
	assert_int_equal(host_command(h, DEVICE_ETHERNET, 0x20002, 1, req, 48, NULL, 0), 0);
	assert_int_equal(try_create_pd(h), HOST_NO_RESPONSE);
	assert_true(host_control(h, "firmware alive"));
	assert_int_equal(try_create_pd(h), 0);
	host_free(h);
}

static void slow_firmware_runs_one_command_in_each_period(void **state)
{
	struct host *h = host_new(1, NULL);

	assert_true(host_control(h, "set command_us=10000"));
	assert_int_equal(try_create_pd(h), HOST_NO_RESPONSE);
	host_advance(h, 10 * NSEC_PER_MSEC - 1);
	assert_int_equal(host_query(h, "objects", "pd"), 0);
	host_advance(h, 1);
	assert_int_equal(host_query(h, "objects", "pd"), 1);
	host_free(h);
}

static void a_refused_destroy_excuses_only_objects_in_use(void **state)
{
	struct host *h = host_new(1, NULL);
	u64 pd = host_pd(h, PD_ALLOWS_BUS_MR);

	assert_true(host_control(h, "refuse destroy_mr"));
	assert_int_not_equal(host_destroy(h, 32, host_bus_mr(h, pd).handle), 0);
	assert_int_not_equal(host_destroy(h, 30, pd), 0);
	assert_int_not_equal(host_destroy(h, 30, 1), 0);
	host_expect_violation(h, "handle");
	host_free(h);
}

static void events_have_their_types_and_payloads(void **state)
{
	struct host *h = host_new(1, "timeout_ms=500");

	expect_event(h, "event fpga", 132, 0);
	expect_event(h, "event timeout", 133, 0x010001f4);
	expect_event(h, "link down", 133, 0x03000000);
	expect_event(h, "link up", 133, 0x02000000);
	expect_event(h, "event suspend", 134, 0x10000000);
	expect_event(h, "event resume", 134, 0x20000000);
	host_free(h);
}

static void after_a_reset_request_only_the_window_answers(void **state)
{
	struct host *h = host_new(1, NULL);
	struct ring eq = host_eq(h, DEVICE_RNIC, 1);

	expect_event(h, "event reset", 135, 0);
	ring_arm_eq(h, &eq);
	assert_int_equal(host_query(h, "objects", "eq"), 0);
	assert_int_equal(try_create_pd(h), HOST_NO_RESPONSE);
	assert_false(host_control(h, "event reset"));
	assert_int_equal(host_smc(h, 2), 0x82);
	host_probe(h);
	host_free(h);
}

static void a_forgetful_suspend_fails_rnic_commands_until_the_resume(void **state)
{
	struct host *h = host_new(1, "suspend_forgets=1");
	u8 req[40], resp[112];

	assert_true(host_control(h, "event suspend"));
	assert_int_not_equal(host_command(h, DEVICE_RNIC, 0x30001, 1, req, 40, resp, 112), 0);
	assert_true(host_control(h, "event resume"));
	assert_int_equal(host_command(h, DEVICE_RNIC, 0x30001, 1, req, 40, resp, 112), 0);
	host_free(h);
}

static void bad_control_lines_get_an_error_and_change_nothing(void **state)
{
	static const char *const lines[] = {
		"", "nonsense", "\xff\xfe", "objects now", "link sideways", "refuse nothing",
		"refuse any 0", "throttle -1", "set", "set ports=2,loss=101", "set ports=2,ports",
		"set ports=2,colour=red", "set ports=0", "set ports=2x", "set loss=nan",
		"set loss=", "set ports=2,id_reuse=never",
	};
	struct host *h = host_new(1, NULL);
	struct settings before = h->m->opt;

	for (u32 i = 0; i < ARRAY_SIZE(lines); i++)
		assert_false(host_control(h, lines[i]));
	assert_memory_equal(&h->m->opt, &before, sizeof(before));
	assert_int_equal(host_query(h, "faults", "waiting"), 0);
	assert_true(host_control(h, " set  loss=0.25,ports=0x2,rnic=off\r"));
	assert_int_equal(h->m->opt.loss, PERCENT / 4);
	assert_int_equal(h->m->opt.ports, 2);
	host_free(h);
}

static void seeds_repeat_vary_and_yield_to_named_options(void **state)
{
	struct host *a = host_new(1, NULL), *b = host_new(2, NULL);
	struct settings initial = a->m->opt;
	u32 armed = 0;

	for (u32 seed = 1; seed <= 40; seed++) {
		g_autofree char *plain = g_strdup_printf("set seed=%u", seed);
		g_autofree char *named = g_strdup_printf("set rkey_differs=1,seed=%u", seed);

		assert_true(host_control(a, plain));
		assert_true(host_control(b, named));
		a->m->opt.rkey_differs = 1;
		assert_memory_equal(&a->m->opt, &b->m->opt, sizeof(initial));
		armed += a->m->opt.cq_starts_armed;
	}
	assert_in_range(armed, 10, 30);
	assert_true(host_control(a, "set seed=0"));
	assert_memory_equal(&a->m->opt, &initial, sizeof(initial));
	host_free(a);
	host_free(b);
}

static void random_commands_harm_nothing(void **state)
{
	static const u32 codes[] = {
		1, 2, 3, 4, 5, 10, 12, 13, 22, 24, 25, 26, 27, 29, 30, 31, 32, 84, 96, 97,
		0x20001, 0x20002, 0x20003, 0x20004, 0x20005, 0x20006, 0x20007, 0x20008, 0x2000a,
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	struct host *h = host_new(1, NULL);
	u64 values[] = { 0, 0, 0, 1, 1, 2, 3, 4, 27, 4096, UINT64_MAX, 0, 0, 0 };

	for (u32 step = 0; step < 5000; step++) {
		u8 req[160], resp[80];

		if (step % 100 == 0) {
			values[11] = host_pd(h, 3);
			values[12] = host_ring(h, DEVICE_PAGE, 0, 0).region;
			values[13] = host_ring(h, DEVICE_PAGE, 0, 0).region;
		}
		for (u32 at = REQUEST_HEADER; at < sizeof(req); at += 8) {
			u64 value = values[g_rand_int_range(random, 0, ARRAY_SIZE(values))];

			put_le64(req + at, value >> 32 ? value :
				 value | values[g_rand_int_range(random, 0, 11)] << 32);
		}
		assert_int_not_equal(host_command(h, g_rand_int_range(random, 0, 5),
						  codes[step % ARRAY_SIZE(codes)], 1, req,
						  sizeof(req), resp, sizeof(resp)),
				     HOST_NO_RESPONSE);
	}
	g_queue_clear_full(&h->violations, g_free);
	host_free(h);
}

static const struct CMUnitTest firmware_tests[] = {
	cmocka_unit_test(the_function_names_itself_and_its_registers_are_read_only),
	cmocka_unit_test(the_channel_cannot_be_established_twice),
	cmocka_unit_test(closing_the_channel_or_a_function_reset_drops_every_object),
	cmocka_unit_test(the_channel_runs_on_after_its_rings_wrap),
	cmocka_unit_test(malformed_commands_are_refused),
	cmocka_unit_test(options_reach_the_driver),
	cmocka_unit_test(the_nth_command_is_refused_and_statistics_do_not_count),
	cmocka_unit_test(programs_get_the_doorbell_pages_around_the_kernels),
	cmocka_unit_test(an_ignored_command_does_not_run_and_a_muted_one_does),
	cmocka_unit_test(dead_firmware_answers_nothing_until_revived),
	cmocka_unit_test(slow_firmware_runs_one_command_in_each_period),
	cmocka_unit_test(a_refused_destroy_excuses_only_objects_in_use),
	cmocka_unit_test(events_have_their_types_and_payloads),
	cmocka_unit_test(after_a_reset_request_only_the_window_answers),
	cmocka_unit_test(a_forgetful_suspend_fails_rnic_commands_until_the_resume),
	cmocka_unit_test(bad_control_lines_get_an_error_and_change_nothing),
	cmocka_unit_test(seeds_repeat_vary_and_yield_to_named_options),
	cmocka_unit_test(random_commands_harm_nothing),
};

TEST_SUITE(firmware_tests)
