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
};

#endif /* _BENCH_MARKER_H */
