// SPDX-License-Identifier: GPL-2.0
/*
 * The driver's shadow.h under CBMC. A poster and a poller take steps in any
 * order. No function of that header has more than one shared access, so
 * switching CPUs between calls loses no interleaving. Entries are plain memory:
 * an access that is not ordered after the other CPU's last is a race.
 *
 * induction() shows that no step goes wrong in a run of any length, at any
 * depth and index. A failure there might start from a state that cannot arise,
 * so from_the_start() looks for one that can.
 */
#include "kernel.h"
#include "shadow.h"

#define DEPTH_MAX	32767
#define STEPS		8	/* enough to reuse an entry at a depth of 1 */

static struct mana_shadow shadow;
static struct cpu poster = { &shadow.tail }, poller = { &shadow.head };
static bool flushing;	/* posts may take the spare entry from now on */
static u32 limit;	/* the poller's last answer from mana_shadow_published() */

static void fill(void)
{
	u32 index = poster.cursor, any = nondet_u32();

	flushing |= nondet_u32() & 1;
	if (flushing ? mana_shadow_exhausted(&shadow, index) : mana_shadow_full(&shadow, index)) {
		/* The poster may lag, but not behind what it has read itself. */
		__CPROVER_assert(index - poster.seen >= shadow.depth + flushing,
				 "room: a post within the depth, or a drain marker, is refused");
		return;
	}

	__CPROVER_assert(flushing || index - shadow.head < shadow.depth,
			 "room: more WQEs are outstanding than the rings hold");
	if (any - poster.ordered < index - poster.ordered)
		__CPROVER_assert(mana_shadow_at(&shadow, any) != mana_shadow_at(&shadow, index),
				 "race: an entry is reused while it may still be read");
	poster.cursor++;
}

static void consume(void)
{
	if (poller.cursor == limit)
		return;
	__CPROVER_assert((int32_t)(poller.ordered - poller.cursor) > 0,
			 "race: an entry is read while it may still be written");
	poller.cursor++;
}

static void step(void)
{
	if (nondet_u32()) {
		self = &poster;
		other = &poller;
		if (nondet_u32())
			fill();
		else
			mana_shadow_publish(&shadow, poster.cursor);
	} else {
		self = &poller;
		other = &poster;
		if (nondet_u32())
			limit = mana_shadow_published(&shadow);
		else if (nondet_u32())
			consume();
		else
			mana_shadow_free(&shadow, poller.cursor);
	}
}

/* The indexes follow each other round the queue, and each side is ordered after what it saw. */
static bool invariant(void)
{
	const u32 chain[] = { shadow.head, poller.cursor, limit, shadow.tail, poster.cursor };
	u32 used = 0;

	for (u32 i = 0; i < 5; i++) {
		if (chain[i] - poster.seen < used)
			return false;
		used = chain[i] - poster.seen;
	}
	if (!flushing && (used > shadow.depth || shadow.full_at != poster.seen + shadow.depth))
		return false;

	return used <= shadow.mask + 1 && limit == poller.seen &&
	       poster.ordered == poster.seen && !poster.relaxed &&
	       poller.ordered == poller.seen && !poller.relaxed;
}

static void scramble(struct cpu *cpu)
{
	*cpu->index = nondet_u32();
	cpu->cursor = nondet_u32();
	cpu->seen = nondet_u32();
	cpu->ordered = nondet_u32();
}

void induction(void)
{
	u32 depth = nondet_u32();

	__CPROVER_assume(depth <= DEPTH_MAX);
	mana_shadow_init(&shadow, depth);
	__CPROVER_assert(invariant(), "invariant: it holds of a new queue");

	scramble(&poster);
	scramble(&poller);
	shadow.full_at = nondet_u32();
	flushing = nondet_u32() & 1;
	limit = nondet_u32();
	__CPROVER_assume(invariant());

	step();
	__CPROVER_assert(invariant(), "invariant: every step keeps it");
}

void from_the_start(void)
{
	mana_shadow_init(&shadow, 1);
	for (u32 i = 0; i < STEPS; i++)
		step();
}
