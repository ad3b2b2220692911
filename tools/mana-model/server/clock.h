/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an emulated CPU and its model tell each other in lock step, on the socket of --clock.
 *
 * The CPU sends its time and stands still until the answer, which is the time up to which it
 * may run. It asks again when it gets there, after each doorbell, and when its flags change.
 * The first message with CLOCK_STEPPING enters lock step, and one without it leaves.
 */
#ifndef MODEL_SERVER_CLOCK_H
#define MODEL_SERVER_CLOCK_H

#include <stdint.h>

#define CLOCK_STEPPING	1
/* From a CPU: it has opened a window. To one: the peer's has, as seen through the wire. */
#define CLOCK_WINDOW	2
/* From a CPU: it has written to a device. */
#define CLOCK_RUNG	4

struct __attribute__((packed)) clock_message {
	uint64_t time;		/* nanoseconds since lock step began, in the host's byte order */
	uint8_t flags;
};

#endif
