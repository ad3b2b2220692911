// SPDX-License-Identifier: GPL-2.0
/* Widens a race: each CPU that enters a function spins, as if the host had descheduled it. */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/timekeeping.h>

#define STALL_MS	2000

static char *function;
module_param(function, charp, 0444);

static int stall(struct kprobe *probe, struct pt_regs *regs)
{
	u64 end = ktime_get_ns() + STALL_MS * NSEC_PER_MSEC;

	pr_info("stalling in %s\n", function);
	while (ktime_get_ns() < end)
		cpu_relax();
	return 0;
}

static struct kprobe probe = { .pre_handler = stall };

static int __init stall_init(void)
{
	probe.symbol_name = function;
	return register_kprobe(&probe);
}
module_init(stall_init);

static void __exit stall_exit(void)
{
	unregister_kprobe(&probe);
}
module_exit(stall_exit);

MODULE_DESCRIPTION("Stall each caller of a function");
MODULE_LICENSE("GPL");
