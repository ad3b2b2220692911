/* SPDX-License-Identifier: GPL-2.0 */
/* Access to the field of a word that a mask selects. */
#ifndef MODEL_LINUX_BITFIELD_H
#define MODEL_LINUX_BITFIELD_H

#include <linux/types.h>

static inline u64 FIELD_GET(u64 mask, u64 word)
{
	return (word & mask) >> __builtin_ctzll(mask);
}

/* Bits of @value that do not fit are dropped. */
static inline u64 FIELD_PREP(u64 mask, u64 value)
{
	return (value << __builtin_ctzll(mask)) & mask;
}

#endif
