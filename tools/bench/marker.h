/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The guest steers the counting plugin with seven-byte NOPs that no compiler
 * emits: 0f 1f 80, and one of these as a little-endian displacement.
 */
#ifndef _BENCH_MARKER_H
#define _BENCH_MARKER_H

enum bench_marker {
	BENCH_OPEN = 0x6d616e01,	/* start counting */
	BENCH_CLOSE,
	BENCH_DUMP,			/* write the counts out, and clear them */
	BENCH_WIDEN,			/* count the core kernel too from now on */
	BENCH_NARROW,			/* and no longer */
	BENCH_ENTER,			/* enter lock step, once the peer does */
	BENCH_LEAVE,			/* take both out of it */
	BENCH_STAMP,			/* note the virtual time */
	BENCH_IDLE,			/* takes time, and is not counted */
};

static __always_inline void bench_mark_times(enum bench_marker marker, int times)
{
	asm volatile(".rept %c1; .byte 0x0f, 0x1f, 0x80; .long %c0; .endr"
		     : : "i" (marker), "i" (times) : "memory");
}

static __always_inline void bench_mark(enum bench_marker marker)
{
	bench_mark_times(marker, 1);
}

#endif /* _BENCH_MARKER_H */
