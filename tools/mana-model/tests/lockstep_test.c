// SPDX-License-Identifier: GPL-2.0
/* Lock step, with the test as the CPU, as the peer's model and as QEMU. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "server/lockstep.h"
#include "tests/host.h"

#define WIRE		42000
#define INTERRUPT	6000
#define VECTOR		3
#define NO_GRANT	UINT64_MAX

enum { CPU, PEER, QEMU, SOCKETS };

struct rig {
	struct host *h;
	char *dir, *paths[SOCKETS];
	int fds[SOCKETS];
	struct vfio_user vfio;
	struct link link;
	struct lockstep ls;
	u64 host_now;
	u8 granted_flags;
};

static void put(int fd, const void *data, size_t len)
{
	assert_int_equal(write(fd, data, len), len);
}

/* As the server's loop does */
static void turn(struct rig *r)
{
	vfio_user_input(&r->vfio);
	link_input(&r->link);
	lockstep_input(&r->ls);
	lockstep_run(&r->ls, r->host_now);
	link_flush(&r->link, 0);
	vfio_user_flush(&r->vfio);
}

static void peer_sends(struct rig *r, const void *frame, u32 len)
{
	u8 length[4];

	put_be32(length, len);
	put(r->fds[PEER], length, sizeof(length));
	put(r->fds[PEER], frame, len);
	turn(r);
}

static void peer_at(struct rig *r, u64 time, u8 flags)
{
	struct clock_message stamp = { time, flags };

	peer_sends(r, &stamp, sizeof(stamp));
}

static u64 granted(struct rig *r)
{
	struct clock_message grant;

	if (read(r->fds[CPU], &grant, sizeof(grant)) != sizeof(grant))
		return NO_GRANT;
	r->granted_flags = grant.flags;
	return grant.time;
}

static u64 cpu_at(struct rig *r, u64 time, u8 flags)
{
	struct clock_message request = { time, flags };

	put(r->fds[CPU], &request, sizeof(request));
	turn(r);
	return granted(r);
}

static u64 frames_received(struct rig *r)
{
	return host_query(r->h, "counters", "link_rx_frames");
}

static int enter(void **state)
{
	struct rig *r = g_new0(struct rig, 1);

	r->h = host_power_on(1, "wire_ns=" G_STRINGIFY(WIRE) ",interrupt_ns="
				G_STRINGIFY(INTERRUPT));
	r->dir = g_dir_make_tmp("mana-model-XXXXXX", NULL);
	for (int i = 0; i < SOCKETS; i++)
		r->paths[i] = g_strdup_printf("%s/%d", r->dir, i);
	assert_true(vfio_user_open(&r->vfio, r->h->m, r->paths[QEMU]));
	assert_true(link_open(&r->link, r->h->m, r->paths[PEER], true));
	assert_true(lockstep_open(&r->ls, r->h->m, &r->vfio, &r->link, r->paths[CPU]));
	for (int i = 0; i < SOCKETS; i++)
		r->fds[i] = socket_connect(r->paths[i]);
	turn(r);

	assert_int_equal(cpu_at(r, 0, CLOCK_STEPPING), NO_GRANT);
	peer_at(r, 0, CLOCK_STEPPING);
	assert_int_equal(granted(r), WIRE);
	*state = r;
	return 0;
}

static int clean_up(void **state)
{
	struct rig *r = *state;

	lockstep_close(&r->ls);
	link_close(&r->link);
	vfio_user_close(&r->vfio);
	for (int i = 0; i < SOCKETS; i++) {
		close(r->fds[i]);
		unlink(r->paths[i]);
		g_free(r->paths[i]);
	}
	rmdir(r->dir);
	g_free(r->dir);
	host_free(r->h);
	g_free(r);
	return 0;
}

static void a_cpu_stays_within_a_wire_of_its_peer(void **state)
{
	struct rig *r = *state;

	assert_int_equal(cpu_at(r, 100, CLOCK_STEPPING | CLOCK_RUNG), WIRE);
	assert_int_equal(cpu_at(r, WIRE + 10, CLOCK_STEPPING), NO_GRANT);
	peer_at(r, 10, CLOCK_STEPPING);
	assert_int_equal(granted(r), NO_GRANT);
	peer_at(r, 11, CLOCK_STEPPING);
	assert_int_equal(granted(r), WIRE + 11);
}

static void a_frame_and_a_window_arrive_when_due_however_far_the_peer_is(void **state)
{
	struct rig *r = *state;
	u8 frame[12500] = {};

	peer_at(r, 1000, CLOCK_STEPPING | CLOCK_WINDOW);
	/* Each half takes 500 ns. */
	peer_sends(r, frame, sizeof(frame) / 2);
	peer_sends(r, frame, sizeof(frame) / 2);
	peer_at(r, 30000, CLOCK_STEPPING | CLOCK_WINDOW);

	assert_int_equal(cpu_at(r, WIRE, CLOCK_STEPPING), WIRE + 1000);
	assert_false(r->granted_flags & CLOCK_WINDOW);
	assert_int_equal(cpu_at(r, WIRE + 1000, CLOCK_STEPPING), WIRE + 1500);
	assert_true(r->granted_flags & CLOCK_WINDOW);
	assert_int_equal(frames_received(r), 0);
	assert_int_equal(cpu_at(r, WIRE + 1500, CLOCK_STEPPING), WIRE + 2000);
	assert_int_equal(frames_received(r), 1);
	assert_int_equal(cpu_at(r, WIRE + 2000, CLOCK_STEPPING), WIRE + 30000);
	assert_int_equal(frames_received(r), 2);
}

static void the_sender_is_held_to_the_rate_of_the_wire(void **state)
{
	struct rig *r = *state;
	u8 frame[1250] = {};
	int sent = 0;

	for (; lockstep_can_send(&r->ls); sent++)
		lockstep_send(&r->ls, frame, sizeof(frame));
	assert_int_equal(cpu_at(r, 1, CLOCK_STEPPING | CLOCK_RUNG), 100 * sent);
	assert_false(lockstep_can_send(&r->ls));
	assert_int_equal(cpu_at(r, 100 * sent, CLOCK_STEPPING), WIRE);
	assert_true(lockstep_can_send(&r->ls));
}

static void qemu_replies(struct rig *r)
{
	u8 message[64];

	assert_int_equal(read(r->fds[QEMU], message, sizeof(message)), 32);
	put_le32(message + 8, 1);
	put(r->fds[QEMU], message, 32);
	turn(r);
}

static void the_cpu_stands_still_until_qemu_has_passed_an_interrupt_on(void **state)
{
	struct rig *r = *state;
	int event = eventfd(0, EFD_NONBLOCK);
	eventfd_t count;

	r->vfio.vectors[VECTOR] = event;
	lockstep_interrupt(&r->ls, VECTOR);
	assert_int_equal(cpu_at(r, 1, CLOCK_STEPPING), INTERRUPT);
	assert_int_equal(eventfd_read(event, &count), -1);

	assert_int_equal(cpu_at(r, INTERRUPT, CLOCK_STEPPING), NO_GRANT);
	assert_int_equal(eventfd_read(event, &count), 0);
	/* This request was made before the read, so its reply proves nothing. */
	qemu_replies(r);
	assert_int_equal(granted(r), NO_GRANT);
	qemu_replies(r);
	assert_int_equal(granted(r), WIRE);
}

static void leaving_loses_nothing_and_the_clock_goes_on_from_there(void **state)
{
	struct rig *r = *state;
	u8 frame[60] = {};
	u64 left;

	peer_sends(r, frame, sizeof(frame));
	r->host_now = r->h->now + 100 * NSEC_PER_SEC;
	assert_int_equal(cpu_at(r, 500, 0), NO_GRANT);
	left = lockstep_now(&r->ls, r->host_now);
	assert_int_equal(left, r->h->now + 500);
	assert_int_equal(frames_received(r), 0);

	peer_at(r, 700, 0);
	assert_int_not_equal(granted(r), NO_GRANT);
	assert_int_equal(r->granted_flags, 0);
	assert_int_equal(lockstep_now(&r->ls, r->host_now + 7), left + 7);
	peer_sends(r, frame, sizeof(frame));
	assert_int_equal(frames_received(r), 2);
}

static void a_cpu_is_set_free_if_its_peer_vanishes(void **state)
{
	struct rig *r = *state;

	assert_int_equal(cpu_at(r, WIRE, CLOCK_STEPPING), NO_GRANT);
	close(r->fds[PEER]);
	r->fds[PEER] = -1;
	turn(r);
	assert_int_not_equal(granted(r), NO_GRANT);
	assert_int_equal(r->granted_flags, 0);
	assert_false(lockstep_on(&r->ls));
}

#define IN_LOCKSTEP(test) cmocka_unit_test_setup_teardown(test, enter, clean_up)

static const struct CMUnitTest lockstep_tests[] = {
	IN_LOCKSTEP(a_cpu_stays_within_a_wire_of_its_peer),
	IN_LOCKSTEP(a_frame_and_a_window_arrive_when_due_however_far_the_peer_is),
	IN_LOCKSTEP(the_sender_is_held_to_the_rate_of_the_wire),
	IN_LOCKSTEP(the_cpu_stands_still_until_qemu_has_passed_an_interrupt_on),
	IN_LOCKSTEP(leaving_loses_nothing_and_the_clock_goes_on_from_there),
	IN_LOCKSTEP(a_cpu_is_set_free_if_its_peer_vanishes),
};

TEST_SUITE(lockstep_tests)
