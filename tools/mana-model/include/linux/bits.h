/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's mask constructors, for user space. */
#ifndef MODEL_LINUX_BITS_H
#define MODEL_LINUX_BITS_H

#define BIT(n)			(1UL << (n))
#define BIT_ULL(n)		(1ULL << (n))
#define GENMASK(high, low)	((2UL << (high)) - (1UL << (low)))
#define GENMASK_ULL(high, low)	((2ULL << (high)) - (1ULL << (low)))

#endif
