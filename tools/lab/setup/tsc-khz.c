// SPDX-License-Identifier: GPL-2.0
/* Prints the rate of this machine's time-stamp counter, in kHz. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

struct reading {
	double ms;
	unsigned long long ticks;
};

/* The best of many tries, since the process can be preempted between the two clocks. */
static struct reading read_both(void)
{
	unsigned long long shortest = ~0ULL;
	struct reading best = {};

	for (int i = 0; i < 100; i++) {
		unsigned long long before = __rdtsc(), took;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		took = __rdtsc() - before;
		if (took < shortest) {
			shortest = took;
			best = (struct reading){ now.tv_sec * 1e3 + now.tv_nsec / 1e6, before };
		}
	}
	return best;
}

int main(void)
{
	struct reading first = read_both(), last;

	usleep(20000);
	last = read_both();
	printf("%.0f\n", (last.ticks - first.ticks) / (last.ms - first.ms));
	return 0;
}
