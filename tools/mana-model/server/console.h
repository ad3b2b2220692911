/* SPDX-License-Identifier: GPL-2.0 */
/* The control socket: a command on each line, answered by a line of JSON. */
#ifndef MODEL_SERVER_CONSOLE_H
#define MODEL_SERVER_CONSOLE_H

#include "server/stream.h"

#define CONSOLE_CLIENTS	32
#define CONSOLE_FDS	(CONSOLE_CLIENTS + 1)

struct console {
	struct model *m;
	int listener;
	struct stream clients[CONSOLE_CLIENTS];
};

/* @path may be NULL, for no socket. False with errno set on failure. */
bool console_open(struct console *console, struct model *m, const char *path);
void console_close(struct console *console);
/* Fills in up to CONSOLE_FDS entries and returns how many. */
u32 console_poll(const struct console *console, struct pollfd *fds);
void console_input(struct console *console, const struct pollfd *fds, u32 count);
void console_flush(struct console *console);

#endif
