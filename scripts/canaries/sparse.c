// SPDX-License-Identifier: GPL-2.0
/* "make lint" fails unless the compiler and sparse report each planted bug. */
#include <kunit/test.h>
#include <linux/module.h>
#include <net/mana/gdma.h>
#include <rdma/ib_verbs.h>

/* After the headers and macros that can make sparse give up in silence */
MODULE_LICENSE("GPL");

u32 canary(__le32 word, u32 __iomem *reg);

u32 canary(__le32 word, u32 __iomem *reg)
{
	u32 unread;	/* planted: unused-but-set-variable */
	u32 sum;

	unread = 1;
	sum = word + 1;	/* planted: restricted __le32 */
	sum += *reg;	/* planted: noderef */
	return sum;
}
