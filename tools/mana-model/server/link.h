/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The cable: Ethernet frames on a UNIX stream socket, each after its length as
 * 32 big-endian bits, which is what QEMU's "-netdev stream" speaks.
 */
#ifndef MODEL_SERVER_LINK_H
#define MODEL_SERVER_LINK_H

#include "server/stream.h"

struct link {
	struct model *m;
	struct stream stream;
	int listener;		/* -1 on the side that connects */
	const char *path;
	u64 next_attempt;
	/* If set, it gets what arrives, in place of the model. */
	void (*receive)(void *receiver, const u8 *frame, size_t len);
	void *receiver;
};

/* False, with errno set, if the socket can never work. */
bool link_open(struct link *link, struct model *m, const char *path, bool listen);
void link_close(struct link *link);

bool link_can_send(const struct link *link);
/* With no peer the frame is lost, as on an unplugged cable. */
void link_send(struct link *link, const u8 *frame, size_t len);

/* Connects if it is time to, and writes. Returns when to be called again at the latest. */
u64 link_flush(struct link *link, u64 now);
struct pollfd link_poll(const struct link *link);
void link_input(struct link *link);

#endif
