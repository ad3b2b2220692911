// SPDX-License-Identifier: GPL-2.0
/*
 * Virtual time passes only by instructions, so in lock step an idle CPU must spin instead of
 * halting. It does while "spin" is set, if the module was loaded with "idle".
 */

#include <linux/cpuidle.h>
#include <linux/module.h>

#include "bench.h"

#define BENCH_IDLE_TURN	128

static bool idle;
module_param(idle, bool, 0400);
static bool spin;
module_param(spin, bool, 0600);

/* Like a halt, it ends with any interrupt: under -icount, that is a turn which took too long. */
static void bench_spin(void)
{
	u64 before, now = rdtsc();

	raw_local_irq_enable();
	do {
		before = now;
		bench_mark_times(BENCH_IDLE, BENCH_IDLE_TURN);
		now = rdtsc();
	} while (now - before < 2 * BENCH_IDLE_TURN);
}

static int bench_idle(struct cpuidle_device *dev, struct cpuidle_driver *driver, int index)
{
	if (READ_ONCE(spin))
		bench_spin();
	else
		native_safe_halt();
	raw_local_irq_disable();
	return index;
}

static struct cpuidle_driver bench_idle_driver = {
	.name = "mana_bench",
	.owner = THIS_MODULE,
	.states = { { .name = "spin", .enter = bench_idle, .exit_latency = 1 } },
	.state_count = 1,
};

int bench_idle_register(void)
{
	return idle ? cpuidle_register(&bench_idle_driver, NULL) : 0;
}

void bench_idle_unregister(void)
{
	if (idle)
		cpuidle_unregister(&bench_idle_driver);
}
