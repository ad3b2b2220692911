// SPDX-License-Identifier: GPL-2.0
/* The three sockets, driven from their other ends. */
#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/console.h"
#include "server/link.h"
#include "server/vfio_user.h"
#include "tests/host.h"

struct place {
	struct host *h;
	char *dir, *path;
};

static struct place place_new(void)
{
	struct place p = { host_power_on(1, NULL), g_dir_make_tmp("mana-model-XXXXXX", NULL) };

	assert_non_null(p.dir);
	p.path = g_build_filename(p.dir, "s", NULL);
	return p;
}

static void place_free(struct place *p)
{
	unlink(p->path);
	rmdir(p->dir);
	g_free(p->path);
	g_free(p->dir);
	host_free(p->h);
}

static void put(int fd, const void *data, size_t len)
{
	assert_int_equal(write(fd, data, len), len);
}

/* @passed is a descriptor to send along, or -1. */
static void request(int fd, u16 command, u32 flags, const u32 *words, u32 count, int passed)
{
	u32 header[4] = { command << 16, 16 + 4 * count, flags };
	struct iovec iov[] = { { header, sizeof(header) }, { (void *)words, 4 * count } };
	union {
		struct cmsghdr header;
		u8 bytes[CMSG_SPACE(sizeof(int))];
	} control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr msg = { .msg_iov = iov, .msg_iovlen = 2 };

	if (passed >= 0) {
		memcpy(CMSG_DATA(&control.header), &passed, sizeof(passed));
		msg.msg_control = &control;
		msg.msg_controllen = sizeof(control);
	}
	assert_int_equal(sendmsg(fd, &msg, 0), header[1]);
}

static int vfio_connect(struct place *p, struct vfio_user *vfio)
{
	int fd;

	assert_true(vfio_user_open(vfio, p->h->m, p->path));
	fd = socket_connect(p->path);
	vfio_user_input(vfio);
	return fd;
}

static void descriptors_go_to_their_own_message_of_a_batch(void **state)
{
	const u32 rom[8] = { 32, 1, 0, 0, 0x10000, 0, 4096 };
	const u32 ram[8] = { 32, 3, 4096, 0, 0x20000, 0, 4096 };
	const u32 unmap[6] = { 24, 0, 0, 0, 0, 1 }, irq[5] = { 20, 0x24, 2, 5, 1 };
	int memory = memfd_create("ram", 0), event = eventfd(0, EFD_NONBLOCK);
	struct place p = place_new();
	struct vfio_user vfio;
	int fd = vfio_connect(&p, &vfio);
	size_t len = 1;
	eventfd_t count;

	assert_int_equal(pwrite(memory, "x", 1, 8191), 1);
	request(fd, 2, 0x10, rom, 8, -1);
	request(fd, 2, 0x10, ram, 8, memory);
	request(fd, 8, 0x10, irq, 5, event);
	vfio_user_input(&vfio);
	vfio_user_input(&vfio);
	assert_int_equal(vfio.stream.out->len, 0);
	assert_null(dma_map_find(vfio.map, 0x10000, &len, false));
	assert_int_equal(*(char *)dma_map_find(vfio.map, 0x20fff, &len, true), 'x');
	vfio_user_interrupt(&vfio, 5);
	assert_int_equal(eventfd_read(event, &count), 0);

	request(fd, 3, 0, unmap, 6, -1);
	vfio_user_input(&vfio);
	assert_null(dma_map_find(vfio.map, 0x20fff, &len, false));
	close(fd);
	vfio_user_input(&vfio);
	assert_true(vfio.ended && !vfio.failed);
	close(memory);
	close(event);
	vfio_user_close(&vfio);
	place_free(&p);
}

static void reads_are_bounded_and_unshared_ram_is_refused(void **state)
{
	const u32 inside[4] = { 0, 0, 7, 4 }, outside[4] = { 4094, 0, 7, 4 };
	const u32 ram[8] = { 32, 3, 0, 0, 0, 0, 1 << 30 };
	struct place p = place_new();
	struct vfio_user vfio;
	int fd = vfio_connect(&p, &vfio);
	u8 replies[100];

	request(fd, 9, 0, inside, 4, -1);
	request(fd, 9, 0, outside, 4, -1);
	vfio_user_input(&vfio);
	vfio_user_flush(&vfio);
	assert_int_equal(read(fd, replies, sizeof(replies)), 36 + 16);
	assert_int_equal(get_le32(replies + 32), 0x00ba1414);
	assert_int_equal(get_le32(replies + 36 + 8), 0x21);
	assert_int_equal(get_le32(replies + 36 + 12), EINVAL);

	request(fd, 2, 0, ram, 8, -1);
	vfio_user_input(&vfio);
	assert_true(vfio.failed);
	close(fd);
	vfio_user_close(&vfio);
	place_free(&p);
}

static void the_link_joins_split_frames_and_takes_a_new_peer(void **state)
{
	const u8 bytes[2 * 24] = { [3] = 20, [27] = 20 };
	struct place p = place_new();
	struct link link;

	assert_true(link_open(&link, p.h->m, p.path, true));
	for (u32 peer = 0; peer < 2; peer++) {
		int fd = socket_connect(p.path);

		link_input(&link);
		/* The first peer leaves in the middle of a frame. */
		for (u32 i = 0; i < (peer ? 48 : 30); i++) {
			put(fd, bytes + i, 1);
			link_input(&link);
		}
		close(fd);
		link_input(&link);
	}
	assert_int_equal(host_query(p.h, "counters", "link_rx_frames"), 3);
	link_close(&link);
	place_free(&p);
}

static void the_link_retries_pushes_back_and_loses_nothing(void **state)
{
	struct place p = place_new();
	struct link caller, callee;
	const u8 frame[1000] = {};
	u32 sent = 0;
	u64 retry;

	assert_true(link_open(&caller, p.h->m, p.path, false));
	retry = link_flush(&caller, 1);
	assert_in_range(retry, 2, NSEC_PER_SEC);
	assert_true(link_open(&callee, p.h->m, p.path, true));
	link_flush(&caller, retry);
	link_input(&callee);

	for (; link_can_send(&caller); sent++) {
		assert_true(sent < 100000);
		link_send(&caller, frame, sizeof(frame));
		link_flush(&caller, retry);
	}
	for (u32 i = 0; i < sent; i++) {
		link_input(&callee);
		link_flush(&caller, retry);
	}
	assert_true(link_can_send(&caller));
	assert_int_equal(host_query(p.h, "counters", "link_rx_frames"), sent);
	link_close(&caller);
	link_close(&callee);
	place_free(&p);
}

static void console_turn(struct console *console)
{
	struct pollfd fds[CONSOLE_FDS];
	u32 count = console_poll(console, fds);

	assert_true(poll(fds, count, 0) > 0);
	console_input(console, fds, count);
	console_flush(console);
}

static void assert_reply(int fd, const char *expected)
{
	char text[200] = "";

	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, expected);
}

static void control_clients_are_served_apart_and_lines_are_bounded(void **state)
{
	g_autofree char *endless = g_strnfill(9000, 'x');
	struct place p = place_new();
	struct console console;
	int a, b;

	assert_true(console_open(&console, p.h->m, p.path));
	a = socket_connect(p.path);
	b = socket_connect(p.path);
	console_turn(&console);
	console_turn(&console);
	put(a, "viola", 5);
	put(b, "link up\nlink\n", 13);
	console_turn(&console);
	assert_reply(b, "{\"ok\":true}\n{\"error\":\"usage: link up|down [silent]\"}\n");
	put(a, "tions\n", 6);
	put(b, endless, 9000);
	console_turn(&console);
	assert_reply(a, "{\"violations\":[]}\n");
	assert_reply(b, "{\"error\":\"a line is at most 8192 bytes\"}\n");
	close(a);
	close(b);
	console_close(&console);
	place_free(&p);
}

static const struct CMUnitTest server_tests[] = {
	cmocka_unit_test(descriptors_go_to_their_own_message_of_a_batch),
	cmocka_unit_test(reads_are_bounded_and_unshared_ram_is_refused),
	cmocka_unit_test(the_link_joins_split_frames_and_takes_a_new_peer),
	cmocka_unit_test(the_link_retries_pushes_back_and_loses_nothing),
	cmocka_unit_test(control_clients_are_served_apart_and_lines_are_bounded),
};

TEST_SUITE(server_tests)
