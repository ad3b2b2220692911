// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "core/model.h"
#include "server/console.h"

#define LINE_MAX_BYTES 8192

bool console_open(struct console *console, struct model *m, const char *path)
{
	console->m = m;
	for (u32 i = 0; i < CONSOLE_CLIENTS; i++)
		console->clients[i].fd = -1;
	console->listener = path ? socket_listen(path) : -1;
	return !path || console->listener >= 0;
}

void console_close(struct console *console)
{
	for (u32 i = 0; i < CONSOLE_CLIENTS; i++)
		stream_close(&console->clients[i]);
	if (console->listener >= 0)
		close(console->listener);
}

u32 console_poll(const struct console *console, struct pollfd *fds)
{
	u32 count = 1;

	fds[0] = (struct pollfd){ console->listener, POLLIN };
	for (u32 i = 0; i < CONSOLE_CLIENTS; i++) {
		fds[1 + i] = stream_poll(&console->clients[i], true);
		if (console->clients[i].fd >= 0)
			count = 2 + i;
	}
	return count;
}

static void send_reply(struct stream *client, struct json_object *reply)
{
	const char *text = json_object_to_json_string_ext(reply, JSON_C_TO_STRING_NOSLASHESCAPE);

	stream_put(client, text, strlen(text));
	stream_put(client, "\n", 1);
	json_object_put(reply);
}

static void turn_away(struct stream *client, const char *why)
{
	struct json_object *reply = json_object_new_object();

	control_error(reply, "%s", why);
	send_reply(client, reply);
	stream_flush(client);
	stream_close(client);
}

static void admit(struct console *console)
{
	int fd = socket_accept(console->listener);
	struct stream extra;

	if (fd < 0)
		return;
	for (u32 i = 0; i < CONSOLE_CLIENTS; i++) {
		if (console->clients[i].fd < 0) {
			stream_open(&console->clients[i], fd);
			return;
		}
	}
	stream_open(&extra, fd);
	turn_away(&extra, "at most " G_STRINGIFY(CONSOLE_CLIENTS) " clients at once");
}

static void serve(struct console *console, struct stream *client)
{
	u32 at = 0;
	u8 *end;

	if (!stream_fill(client)) {
		stream_close(client);
		return;
	}
	while (at < client->in->len) {
		end = memchr(client->in->data + at, '\n',
			     MIN(client->in->len - at, LINE_MAX_BYTES));
		if (!end)
			break;
		*end = '\0';
		send_reply(client, control_execute(console->m, (char *)client->in->data + at));
		at = end + 1 - client->in->data;
	}
	stream_consume(client, at);
	if (client->in->len >= LINE_MAX_BYTES)
		turn_away(client, "a line is at most " G_STRINGIFY(LINE_MAX_BYTES) " bytes");
}

void console_input(struct console *console, const struct pollfd *fds, u32 count)
{
	for (u32 i = 1; i < count; i++)
		if (fds[i].revents & ~POLLOUT)
			serve(console, &console->clients[i - 1]);
	if (fds[0].revents)
		admit(console);
}

void console_flush(struct console *console)
{
	for (u32 i = 0; i < CONSOLE_CLIENTS; i++)
		if (!stream_flush(&console->clients[i]))
			stream_close(&console->clients[i]);
}
