/* SPDX-License-Identifier: GPL-2.0 */
/* UNIX stream sockets with a buffer each way. No call blocks. */
#ifndef MODEL_SERVER_STREAM_H
#define MODEL_SERVER_STREAM_H

#include <poll.h>

#include "core/base.h"

#define STREAM_FDS_MAX 8

struct stream {
	int fd;		/* -1 while closed */
	GByteArray *in, *out;
	/* Descriptors received and not yet taken, and the length of @in when they came. */
	int fds[STREAM_FDS_MAX];
	u32 fd_count;
	u32 fds_end;
};

/* These return a descriptor, or -1 with errno set. Listening replaces a socket left at @path. */
int socket_listen(const char *path);
int socket_connect(const char *path);
int socket_accept(int listener);

void stream_open(struct stream *stream, int fd);
void stream_close(struct stream *stream);
void stream_close_fds(struct stream *stream);
/* One read, appended to stream->in. False if the peer has gone. */
bool stream_fill(struct stream *stream);
void stream_consume(struct stream *stream, u32 len);
void stream_put(struct stream *stream, const void *data, size_t len);
/* Writes what the socket will take. False if the peer has gone. */
bool stream_flush(struct stream *stream);
/* A peer that does not read its replies is not listened to either, if @paced. */
struct pollfd stream_poll(const struct stream *stream, bool paced);

#endif
