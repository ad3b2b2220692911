// SPDX-License-Identifier: GPL-2.0
/*
 * Drives the RDMA core's verbs for "make bench". Writing "ROW NUMBER" to the
 * parameter "run" measures that row on mana_0; reading it gives the operations,
 * windows, ticks, longest window, bytes taken and bytes kept. Writing to "mark"
 * sets how much the plugin counts. Writing to "period" moderates the CQs that
 * consumers have by so many microseconds.
 */

#include <linux/module.h>

#include "bench.h"

/* The kernel serialises the parameters; this holds off removal of the device. */
static DEFINE_MUTEX(bench_lock);
static struct ib_device *bench_device;
static struct bench bench;

static int bench_set_run(const char *text, const struct kernel_param *param)
{
	char name[32];
	u32 arg;
	int err;

	if (sscanf(text, "%31s %u", name, &arg) != 2)
		return -EINVAL;

	guard(mutex)(&bench_lock);
	if (!bench_device)
		return -ENODEV;

	memset(&bench, 0, sizeof(bench));
	bench.device = bench_device;
	bench_setup(&bench);
	err = bench.err ?: bench_run_row(&bench, name, arg);
	bench_teardown(&bench);
	bench_mark(BENCH_DUMP);
	return err;
}

static int bench_get_run(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%llu %llu %llu %llu %ld %ld\n", bench.ops, bench.windows,
			  bench.ticks, bench.longest, bench.bytes, bench.kept);
}

static int bench_set_mark(const char *text, const struct kernel_param *param)
{
	if (sysfs_streq(text, "widen"))
		bench_mark(BENCH_WIDEN);
	else if (sysfs_streq(text, "narrow"))
		bench_mark(BENCH_NARROW);
	else
		return -EINVAL;
	return 0;
}

static int bench_set_period(const char *text, const struct kernel_param *param)
{
	u16 period;
	int err = kstrtou16(text, 0, &period);

	guard(mutex)(&bench_lock);
	if (!bench_device)
		return -ENODEV;

	for (u32 id = 0; id < bench_device->attrs.max_cq && !err; id++) {
		struct rdma_restrack_entry *res =
			rdma_restrack_get_byid(bench_device, RDMA_RESTRACK_CQ, id);

		if (IS_ERR(res))
			continue;
		/* As the core's adaptive moderation does; the verb would refuse a shared CQ. */
		err = bench_device->ops.modify_cq(container_of(res, struct ib_cq, res),
						  BENCH_BATCH, period);
		rdma_restrack_put(res);
	}
	return err;
}

module_param_call(period, bench_set_period, NULL, NULL, 0200);
module_param_call(run, bench_set_run, bench_get_run, NULL, 0600);
module_param_call(mark, bench_set_mark, NULL, NULL, 0200);

static int bench_add(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), "mana_0"))
		return -EOPNOTSUPP;

	guard(mutex)(&bench_lock);
	bench_device = device;
	return 0;
}

static void bench_remove(struct ib_device *device, void *data)
{
	guard(mutex)(&bench_lock);
	bench_device = NULL;
}

static struct ib_client bench_client = {
	.name = "mana_bench",
	.add = bench_add,
	.remove = bench_remove,
};

static int __init bench_init(void)
{
	int err = bench_idle_register();

	if (err)
		return err;
	err = ib_register_client(&bench_client);
	if (err)
		bench_idle_unregister();
	return err;
}

static void __exit bench_exit(void)
{
	ib_unregister_client(&bench_client);
	bench_idle_unregister();
}

module_init(bench_init);
module_exit(bench_exit);
MODULE_DESCRIPTION("Instruction counts for the verbs of mana_ib");
MODULE_LICENSE("GPL");
