// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <unistd.h>

#include "core/model.h"
#include "server/link.h"

#define LENGTH_BYTES	4
/* QEMU's own limit. A longer frame means that the two sides are out of step. */
#define LENGTH_MAX	(68 * 1024)
#define BACKLOG_FULL	(64 * 1024)
/* Acknowledgements pass a full backlog. This stops a peer that sends and never reads. */
#define BACKLOG_MAX	(16 * 1024 * 1024)
#define RETRY_INTERVAL	(100 * NSEC_PER_MSEC)

static void attach(struct link *link, int fd)
{
	if (fd < 0)
		return;
	stream_open(&link->stream, fd);
	model_log(link->m, "link: connected");
}

static void detach(struct link *link, const char *why)
{
	stream_close(&link->stream);
	model_log(link->m, "link: %s", why);
}

bool link_open(struct link *link, struct model *m, const char *path, bool listen)
{
	*link = (struct link){ .m = m, .stream.fd = -1, .listener = -1, .path = path };
	if (listen) {
		link->listener = socket_listen(path);
		return link->listener >= 0;
	}
	attach(link, socket_connect(path));
	return link->stream.fd >= 0 || errno != ENAMETOOLONG;
}

void link_close(struct link *link)
{
	stream_close(&link->stream);
	if (link->listener >= 0)
		close(link->listener);
}

bool link_can_send(const struct link *link)
{
	return link->stream.fd < 0 || link->stream.out->len < BACKLOG_FULL;
}

void link_send(struct link *link, const u8 *frame, size_t len)
{
	u8 length[LENGTH_BYTES];

	if (link->stream.fd < 0 || link->stream.out->len > BACKLOG_MAX)
		return;
	put_be32(length, len);
	stream_put(&link->stream, length, sizeof(length));
	stream_put(&link->stream, frame, len);
}

u64 link_flush(struct link *link, u64 now)
{
	bool was_full = !link_can_send(link);

	if (!stream_flush(&link->stream))
		detach(link, "the peer has gone");
	if (was_full && link_can_send(link))
		return now;
	if (link->stream.fd >= 0 || link->listener >= 0)
		return TIME_NEVER;

	if (now >= link->next_attempt) {
		attach(link, socket_connect(link->path));
		link->next_attempt = now + RETRY_INTERVAL;
	}
	return link->next_attempt;
}

/* The link is always read, whatever waits to be written: two models cannot deadlock. */
struct pollfd link_poll(const struct link *link)
{
	if (link->stream.fd < 0)
		return (struct pollfd){ link->listener, POLLIN };
	return stream_poll(&link->stream, false);
}

void link_input(struct link *link)
{
	struct stream *stream = &link->stream;
	u32 at = 0;

	if (stream->fd < 0) {
		attach(link, socket_accept(link->listener));
		return;
	}
	if (!stream_fill(stream)) {
		detach(link, "the peer has gone");
		return;
	}
	stream_close_fds(stream);

	while (stream->in->len - at >= LENGTH_BYTES) {
		u32 len = get_be32(stream->in->data + at);

		if (len > LENGTH_MAX) {
			detach(link, "the peer does not speak QEMU's stream format");
			return;
		}
		if (stream->in->len - at - LENGTH_BYTES < len)
			break;
		if (link->receive)
			link->receive(link->receiver, stream->in->data + at + LENGTH_BYTES, len);
		else
			net_receive(link->m, stream->in->data + at + LENGTH_BYTES, len);
		at += LENGTH_BYTES + len;
	}
	stream_consume(stream, at);
}
