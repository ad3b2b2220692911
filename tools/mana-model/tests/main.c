// SPDX-License-Identifier: GPL-2.0
/* Runs every suite, or the tests whose names match the pattern given. */
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/host.h"

#define SUITES_MAX 64

static struct suite {
	const char *name;
	const struct CMUnitTest *tests;
	size_t count;
} suites[SUITES_MAX];
static size_t suite_count;

void suite_add(const char *name, const struct CMUnitTest *tests, size_t count)
{
	g_assert(suite_count < SUITES_MAX);
	suites[suite_count++] = (struct suite){ name, tests, count };
}

/* cmocka returns only the failures, so tests are wrapped to count those that reach their end. */
static unsigned int passed;

static void run_counted(void **state)
{
	const struct CMUnitTest *test = *state;
	void *own = test->initial_state;
	bool ready = !test->setup_func || !test->setup_func(&own);

	assert_true(ready);
	test->test_func(&own);
	if (test->teardown_func)
		assert_int_equal(test->teardown_func(&own), 0);
	passed++;
}

static unsigned int run_suite(const struct suite *suite, const char *pattern, unsigned int *run)
{
	g_autofree struct CMUnitTest *tests = g_new0(struct CMUnitTest, suite->count);
	size_t count = 0;

	for (const struct CMUnitTest *test = suite->tests; test < suite->tests + suite->count;
	     test++) {
		if (!g_pattern_match_simple(pattern, test->name) &&
		    !g_pattern_match_simple(pattern, suite->name))
			continue;
		tests[count].name = test->name;
		tests[count].test_func = run_counted;
		tests[count++].initial_state = (void *)test;
	}
	*run += count;
	return count ? _cmocka_run_group_tests(suite->name, tests, count, NULL, NULL) : 0;
}

int main(int argc, char **argv)
{
	unsigned int run = 0, failed = 0, skipped;

	setlinebuf(stdout);
	for (size_t i = 0; i < suite_count; i++)
		failed += run_suite(&suites[i], argc > 1 ? argv[1] : "*", &run);

	skipped = run - passed - failed;
	/* A failed test leaves its memory behind, so only a clean run is checked for leaks. */
	if (!failed && __lsan_do_recoverable_leak_check())
		failed++;
	printf("%u passed, %u failed, %u skipped\n", passed, failed, skipped);
	_exit(failed || !passed);
}
