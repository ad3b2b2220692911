// SPDX-License-Identifier: GPL-2.0
/* mana-model: one Microsoft Azure Network Adapter, served to QEMU over vfio-user. */
#include <errno.h>
#include <netinet/ether.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "server/console.h"
#include "server/link.h"
#include "server/lockstep.h"
#include "server/pcap.h"
#include "server/vfio_user.h"

#define EXIT_USAGE 2

struct server {
	struct model *m;
	struct vfio_user vfio;
	struct link link;
	struct console console;
	struct pcap pcap;
	struct lockstep lockstep;
};

static struct {
	char *vfio_user, *listen, *connect, *control, *clock, *pcap, *mac;
	char **set;
	int snaplen;
	gboolean list_options;
} args = { .snaplen = 512 };

static const GOptionEntry arguments[] = {
	{ "vfio-user", 0, 0, G_OPTION_ARG_FILENAME, &args.vfio_user, "Wait for QEMU here", "SOCK" },
	{ "listen", 0, 0, G_OPTION_ARG_FILENAME, &args.listen, "Wait for the link's peer", "SOCK" },
	{ "connect", 0, 0, G_OPTION_ARG_FILENAME, &args.connect, "Call the link's peer", "SOCK" },
	{ "control", 0, 0, G_OPTION_ARG_FILENAME, &args.control, "Take control commands", "SOCK" },
	{ "clock", 0, 0, G_OPTION_ARG_FILENAME, &args.clock, "Let a CPU set the time", "SOCK" },
	{ "pcap", 0, 0, G_OPTION_ARG_FILENAME, &args.pcap, "Capture frames", "FILE" },
	{ "snaplen", 0, 0, G_OPTION_ARG_INT, &args.snaplen, "Bytes kept of each (512)", "N" },
	{ "mac", 0, 0, G_OPTION_ARG_STRING, &args.mac, "Address of port 0", "02:00:00:00:00:01" },
	{ "set", 0, 0, G_OPTION_ARG_STRING_ARRAY, &args.set, "Set options", "NAME=VALUE,..." },
	{ "list-options", 0, 0, G_OPTION_ARG_NONE, &args.list_options, "Describe the options" },
	{}
};

static sig_atomic_t stopping;

static u64 host_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

static u64 server_now(void *host)
{
	return lockstep_now(&((struct server *)host)->lockstep, host_now());
}

static void *server_memory(void *host, u64 addr, size_t *len, bool write)
{
	return dma_map_find(((struct server *)host)->vfio.map, addr, len, write);
}

static void server_interrupt(void *host, u32 vector)
{
	lockstep_interrupt(&((struct server *)host)->lockstep, vector);
}

static bool server_can_send(void *host)
{
	return lockstep_can_send(&((struct server *)host)->lockstep);
}

static void server_send(void *host, const u8 *frame, size_t len)
{
	lockstep_send(&((struct server *)host)->lockstep, frame, len);
}

static void server_capture(void *host, const u8 *frame, size_t len)
{
	struct server *server = host;

	pcap_write(&server->pcap, frame, len, server->m->now);
}

static void server_log(void *host, const char *line)
{
	fprintf(stderr, "%s\n", line);
}

static const struct host_ops server_ops = {
	.now = server_now,
	.memory = server_memory,
	.interrupt = server_interrupt,
	.can_send = server_can_send,
	.send = server_send,
	.capture = server_capture,
	.log = server_log,
};

static G_NORETURN __printf(2, 3) void die(int status, const char *fmt, ...)
{
	va_list list;

	va_start(list, fmt);
	fprintf(stderr, "mana-model: %s\n", g_strdup_vprintf(fmt, list));
	va_end(list);
	exit(status);
}

static void parse_arguments(int argc, char **argv, u8 *mac)
{
	g_autoptr(GOptionContext) context = g_option_context_new("- a MANA adapter for QEMU");
	const struct ether_addr *address;
	GError *error = NULL;

	g_option_context_add_main_entries(context, arguments, NULL);
	if (!g_option_context_parse(context, &argc, &argv, &error))
		die(EXIT_USAGE, "%s", error->message);
	if (argc > 1)
		die(EXIT_USAGE, "unexpected argument '%s'", argv[1]);
	if (args.snaplen < 1)
		die(EXIT_USAGE, "--snaplen must be at least 1");

	address = ether_aton(args.mac ? args.mac : "02:00:00:00:00:01");
	if (!address || address->ether_addr_octet[0] & 1)
		die(EXIT_USAGE, "'%s' is not a unicast MAC address", args.mac);
	memcpy(mac, address, MAC_LEN);
}

static void set_options(struct model *m)
{
	g_autoptr(GString) list = g_string_new(NULL);
	char *error;

	/* As one list, so that named options override a seed wherever it stands. */
	for (char **item = args.set; item && *item; item++)
		if (**item)
			g_string_append_printf(list, "%s%s", list->len ? "," : "", *item);
	error = options_set(m, list->str);
	if (error)
		die(EXIT_USAGE, "%s", error);
}

static void check_open(bool ok, const char *path)
{
	if (!ok)
		die(EXIT_FAILURE, "%s: %s", path, g_strerror(errno));
}

static void server_open(struct server *server)
{
	const char *link = args.listen ? args.listen : args.connect;

	if (!args.vfio_user)
		die(EXIT_USAGE, "--vfio-user is required (see --help)");
	if (!args.listen == !args.connect)
		die(EXIT_USAGE, "give one of --listen and --connect");
	check_open(vfio_user_open(&server->vfio, server->m, args.vfio_user), args.vfio_user);
	check_open(link_open(&server->link, server->m, link, args.listen), link);
	check_open(console_open(&server->console, server->m, args.control), args.control);
	check_open(lockstep_open(&server->lockstep, server->m, &server->vfio, &server->link,
				 args.clock), args.clock);
	check_open(!args.pcap || pcap_open(&server->pcap, args.pcap, args.snaplen), args.pcap);
}

static void stop(int number)
{
	stopping = true;
}

/* The signals are delivered only inside ppoll(), which gets the mask returned. */
static sigset_t catch_signals(void)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP };
	sigset_t blocked, before;

	sigemptyset(&blocked);
	for (u32 i = 0; i < ARRAY_SIZE(signals); i++) {
		sigaddset(&blocked, signals[i]);
		signal(signals[i], stop);
	}
	sigprocmask(SIG_BLOCK, &blocked, &before);
	return before;
}

/* Replies leave after the model has run: a register read proves earlier doorbells seen. */
static u64 run_and_flush(struct server *server)
{
	u64 model, link, pcap;
	bool stepping;

	lockstep_run(&server->lockstep, host_now());
	stepping = lockstep_on(&server->lockstep);
	model = stepping ? TIME_NEVER : model_run(server->m);
	link = link_flush(&server->link, server->m->now);
	pcap = pcap_flush(&server->pcap, server->m->now);

	vfio_user_flush(&server->vfio);
	console_flush(&server->console);
	/* Virtual time does not pass by waiting. */
	return stepping && server->link.stream.fd >= 0 ? TIME_NEVER : MIN(model, MIN(link, pcap));
}

static void wait_for_input(struct server *server, u64 deadline, const sigset_t *signals)
{
	struct pollfd fds[3 + CONSOLE_FDS] = {
		vfio_user_poll(&server->vfio), link_poll(&server->link),
		lockstep_poll(&server->lockstep),
	};
	u32 consoles = console_poll(&server->console, fds + 3);
	u64 now = server_now(server), wait = deadline > now ? deadline - now : 0;
	struct timespec timeout = { wait / NSEC_PER_SEC, wait % NSEC_PER_SEC };

	if (ppoll(fds, 3 + consoles, deadline == TIME_NEVER ? NULL : &timeout, signals) < 0) {
		if (errno != EINTR)
			die(EXIT_FAILURE, "ppoll: %s", g_strerror(errno));
		return;
	}
	/* Doorbells first: a receive posted before a frame was sent must be there for it. */
	if (fds[0].revents & ~POLLOUT)
		vfio_user_input(&server->vfio);
	if (fds[1].revents & ~POLLOUT)
		link_input(&server->link);
	if (fds[2].revents)
		lockstep_input(&server->lockstep);
	console_input(&server->console, fds + 3, consoles);
}

int main(int argc, char **argv)
{
	static struct server server;
	u8 mac[MAC_LEN];
	sigset_t signals;

	parse_arguments(argc, argv, mac);
	server.m = model_new(&server_ops, &server, mac);
	set_options(server.m);
	if (args.list_options) {
		options_list(server.m, stdout);
		return EXIT_SUCCESS;
	}

	signals = catch_signals();
	server_open(&server);
	model_log(server.m, "ready");
	while (!stopping) {
		u64 deadline = run_and_flush(&server);

		if (server.vfio.ended)
			break;
		wait_for_input(&server, deadline, &signals);
	}

	model_free(server.m);
	pcap_close(&server.pcap);
	lockstep_close(&server.lockstep);
	console_close(&server.console);
	link_close(&server.link);
	vfio_user_close(&server.vfio);
	return server.vfio.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
