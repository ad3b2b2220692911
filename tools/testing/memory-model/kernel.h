/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What shadow.h needs of the kernel, for CBMC, on a machine with two CPUs and
 * release/acquire memory. CBMC's own weak models never reorder two loads, so
 * they could not tell an acquire from READ_ONCE().
 *
 * Each CPU owns one index, which only grows. A load by the other CPU may be
 * stale: it returns anything from the value that it last saw to the newest.
 * Only an acquire that reads from a release orders one CPU after the other.
 */
#ifndef MEMORY_MODEL_KERNEL_H
#define MEMORY_MODEL_KERNEL_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint32_t u32;
typedef uint64_t u64;

/**
 * struct cpu - one side of the queue
 * @index: the one that it stores to
 * @cursor: it has finished with the entries before this
 * @seen: the last value that it loaded from the other's index
 * @ordered: the other's accesses to the entries before this happen before now
 * @relaxed: it has stored to its index without a release
 */
struct cpu {
	u32 *index;
	u32 cursor;
	u32 seen;
	u32 ordered;
	bool relaxed;
};

static struct cpu *self, *other;

u32 nondet_u32(void);

/* Is @value one of those from @first to @last, which may wrap? */
static bool between(u32 first, u32 value, u32 last)
{
	return value - first <= last - first;
}

static void store(u32 *index, u32 value, bool release)
{
	__CPROVER_assert(index == self->index, "index: only its owner stores to it");
	__CPROVER_assert(between(*index, value, self->cursor),
			 "index: it grows, and covers only finished entries");
	*index = value;
	self->relaxed |= !release;
}

static u32 load(const u32 *index, bool acquire)
{
	u32 value = nondet_u32();

	if (index == self->index)
		return *index;

	__CPROVER_assert(index == other->index, "index: nothing else is shared");
	__CPROVER_assume(between(self->seen, value, *index));
	self->seen = value;
	if (acquire && !other->relaxed)
		self->ordered = value;
	return value;
}

#define smp_store_release(p, value)	store(p, value, true)	/* orders all before it */
#define smp_load_acquire(p)		load(p, true)		/* orders all after it */
#define WRITE_ONCE(x, value)		store(&(x), value, false)
#define READ_ONCE(x)			load(&(x), false)

#define likely(x)			(x)
#define unlikely(x)			(x)
#define static_assert(x)		_Static_assert(x, "")
#define ____cacheline_aligned_in_smp

static u32 roundup_pow_of_two(u32 n)
{
	u32 power = nondet_u32();

	__CPROVER_assume(!(power & (power - 1)) && power >= n && power / 2 < n);
	return power;
}

#define GFP_KERNEL			0
#define kvcalloc(count, size, gfp)	__CPROVER_allocate((count) * (size), gfp)
#define kvfree(memory)			((void)(memory))

#endif
