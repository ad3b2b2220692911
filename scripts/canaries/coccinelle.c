// SPDX-License-Identifier: GPL-2.0
/* "make lint" fails unless coccinelle reports each planted bug. Never compiled. */

static void kernel_rules(struct thing *thing)
{
	if (thing->name)
		kfree(thing->name);	/* planted: [ifnullfree] */
}
