// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/stream.h"

#define READ_SIZE	(128 * 1024)
#define SOCKET_FLAGS	(SOCK_NONBLOCK | SOCK_CLOEXEC)

static int socket_open(const char *path, bool server)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };
	int fd, error;

	if (g_strlcpy(addr.sun_path, path, sizeof(addr.sun_path)) >= sizeof(addr.sun_path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
	if (fd < 0)
		return -1;
	if (server ? !bind(fd, (struct sockaddr *)&addr, sizeof(addr)) && !listen(fd, SOMAXCONN) :
		     !connect(fd, (struct sockaddr *)&addr, sizeof(addr)))
		return fd;
	error = errno;
	close(fd);
	errno = error;
	return -1;
}

int socket_listen(const char *path)
{
	struct stat st;

	if (!lstat(path, &st) && S_ISSOCK(st.st_mode))
		unlink(path);
	return socket_open(path, true);
}

int socket_connect(const char *path)
{
	return socket_open(path, false);
}

int socket_accept(int listener)
{
	return accept4(listener, NULL, NULL, SOCKET_FLAGS);
}

void stream_open(struct stream *stream, int fd)
{
	*stream = (struct stream){ fd, g_byte_array_new(), g_byte_array_new() };
}

void stream_close_fds(struct stream *stream)
{
	for (u32 i = 0; i < stream->fd_count; i++)
		if (stream->fds[i] >= 0)
			close(stream->fds[i]);
	stream->fd_count = 0;
}

void stream_close(struct stream *stream)
{
	if (stream->fd < 0)
		return;
	close(stream->fd);
	stream_close_fds(stream);
	g_byte_array_unref(stream->in);
	g_byte_array_unref(stream->out);
	*stream = (struct stream){ .fd = -1 };
}

static void keep_fds(struct stream *stream, const struct cmsghdr *cmsg)
{
	const int *fds = (const int *)CMSG_DATA(cmsg);

	for (size_t i = 0; i < (cmsg->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
		if (stream->fd_count < STREAM_FDS_MAX)
			stream->fds[stream->fd_count++] = fds[i];
		else
			close(fds[i]);
	}
	stream->fds_end = stream->in->len;
}

bool stream_fill(struct stream *stream)
{
	union {
		struct cmsghdr header;
		u8 bytes[CMSG_SPACE(sizeof(stream->fds))];
	} control;
	struct iovec iov = { .iov_len = READ_SIZE };
	struct msghdr msg = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	u32 used = stream->in->len;
	struct cmsghdr *cmsg;
	ssize_t len;

	iov.iov_base = g_byte_array_set_size(stream->in, used + READ_SIZE)->data + used;
	len = recvmsg(stream->fd, &msg, MSG_CMSG_CLOEXEC);
	g_byte_array_set_size(stream->in, used + MAX(len, 0));
	if (len <= 0)
		return len && (errno == EAGAIN || errno == EINTR);

	cmsg = CMSG_FIRSTHDR(&msg);
	if (cmsg && cmsg->cmsg_level == SOL_SOCKET && cmsg->cmsg_type == SCM_RIGHTS)
		keep_fds(stream, cmsg);
	return true;
}

void stream_consume(struct stream *stream, u32 len)
{
	if (len)
		g_byte_array_remove_range(stream->in, 0, len);
	stream->fds_end -= MIN(len, stream->fds_end);
}

void stream_put(struct stream *stream, const void *data, size_t len)
{
	if (len)
		g_byte_array_append(stream->out, data, len);
}

bool stream_flush(struct stream *stream)
{
	ssize_t len;

	if (stream->fd < 0 || !stream->out->len)
		return true;
	len = send(stream->fd, stream->out->data, stream->out->len, MSG_NOSIGNAL);
	if (len < 0)
		return errno == EAGAIN || errno == EINTR;
	g_byte_array_remove_range(stream->out, 0, len);
	return true;
}

struct pollfd stream_poll(const struct stream *stream, bool paced)
{
	bool writing = stream->fd >= 0 && stream->out->len;

	return (struct pollfd){ stream->fd, (writing ? POLLOUT : 0) |
					    (writing && paced ? 0 : POLLIN) };
}
