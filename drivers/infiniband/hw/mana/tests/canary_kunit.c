// SPDX-License-Identifier: GPL-2.0
/*
 * Planted bugs. The runner boots this suite by itself and expects a report for
 * each case, which shows that silence during the real suites means something.
 * They turn lockdep off, so they are skipped unless mana_ib.canaries is set.
 */
#include <kunit/test.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

static bool canaries;
module_param(canaries, bool, 0444);
MODULE_PARM_DESC(canaries, "Run the planted bugs");

static void use_after_free(struct kunit *test)
{
	u8 *bytes = kzalloc(32, GFP_KERNEL);
	u8 *stale = bytes;

	KUNIT_ASSERT_NOT_NULL(test, bytes);
	OPTIMIZER_HIDE_VAR(stale);
	kfree(bytes);
	kunit_info(test, "read %#x\n", READ_ONCE(*stale));
}

static void take_both(spinlock_t *outer, spinlock_t *inner)
{
	spin_lock(outer);
	spin_lock(inner);
	spin_unlock(inner);
	spin_unlock(outer);
}

static void lock_inversion(struct kunit *test)
{
	static DEFINE_SPINLOCK(a);
	static DEFINE_SPINLOCK(b);

	take_both(&a, &b);
	take_both(&b, &a);
}

static void warning(struct kunit *test)
{
	WARN_ON(test);
}

/* The other two reports turn lockdep off, so it goes first. */
static struct kunit_case canary_cases[] = {
	KUNIT_CASE(lock_inversion),
	KUNIT_CASE(use_after_free),
	KUNIT_CASE(warning),
	{}
};

static int skip_unless_asked(struct kunit_suite *suite)
{
	if (!canaries)
		kunit_mark_skipped(suite, "planted bugs run only with mana_ib.canaries=1");
	return 0;
}

static struct kunit_suite canary_suite = {
	.name = "mana_canary",
	.suite_init = skip_unless_asked,
	.test_cases = canary_cases,
};

kunit_test_suite(canary_suite);
