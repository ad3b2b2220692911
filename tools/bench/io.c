// SPDX-License-Identifier: GPL-2.0
/*
 * Does I/O in lock step with the target.
 *
 *	io follow ADDRESS	at the target: enters lock step whenever the initiator does
 *	io PEER FILE RUN...	at the initiator
 *
 * A RUN is FLAGS,BYTES,DEPTH,COUNT: keep DEPTH I/Os in flight until COUNT are done. Its flags are
 *
 *	r, w	read or write
 *	b	through the page cache, in sequence, from an empty cache and with a final fsync()
 *	s	call statfs() first
 *	c	count it, and print a line of stamps, in pairs: the run's own and each I/O's
 *
 * fio would do, but its start costs the kernel more than the I/O that is being counted.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "marker.h"

#define MAX_DEPTH	128
#define PAGE		4096L
#define PORT		7777
#define SPIN		"/sys/module/mana_bench/parameters/spin"
/* Longer than the wire takes at most, so that the target's window closes too */
#define REST_US		1000

struct span {
	long from, to;
};

struct run {
	bool write, buffered, statfs, counted;
	long size, depth, count;
	long stride;
	struct span *spans;	/* count + 1 of them */
};

static int direct_fd, buffered_fd, spin_fd;
static aio_context_t context;
static char *buffers;

/* Only the plugin knows the time. Returns the line of its file that has this one. */
static long stamp(void)
{
	static long stamps;

	bench_mark(BENCH_STAMP);
	return stamps++;
}

static void set_spin(char value)
{
	if (pwrite(spin_fd, &value, 1, 0) != 1)
		err(1, SPIN);
}

/* Without page faults to come, and without huge pages, which would shorten the page lists */
static void *allocate(long size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED || madvise(memory, size, MADV_NOHUGEPAGE) ||
	    madvise(memory, size, MADV_POPULATE_WRITE))
		err(1, "%ld bytes", size);
	return memory;
}

static struct run parse(const char *text)
{
	struct run run;
	char flags[8];

	if (sscanf(text, "%7[rwbsc],%ld,%ld,%ld", flags, &run.size, &run.depth, &run.count) != 4 ||
	    run.size < 1 || run.depth < 1 || run.depth > MAX_DEPTH || run.count < 1)
		errx(2, "bad run %s", text);
	run.write = strchr(flags, 'w');
	run.buffered = strchr(flags, 'b');
	run.statfs = strchr(flags, 's');
	run.counted = strchr(flags, 'c');
	run.stride = (run.size + PAGE - 1) / PAGE * PAGE;
	run.spans = allocate((run.count + 1) * sizeof(*run.spans));
	return run;
}

static void transfer(struct run *run)
{
	struct iocb requests[MAX_DEPTH], *idle[MAX_DEPTH];
	struct io_event events[MAX_DEPTH];
	long sent = 0, done = 0, ready, now, i;

	/* Each request has its own place in the file, with a gap so that none can be merged. */
	for (i = 0; i < run->depth; i++) {
		requests[i] = (struct iocb) {
			.aio_lio_opcode = run->write ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
			.aio_fildes = run->buffered ? buffered_fd : direct_fd,
			.aio_buf = (unsigned long)(buffers + i * run->stride),
			.aio_nbytes = run->size,
			.aio_offset = 2 * i * run->stride,
		};
		idle[i] = &requests[i];
	}

	for (ready = run->depth; done < run->count;) {
		for (i = 0; i < ready && sent < run->count; i++, sent++) {
			if (run->buffered)
				idle[i]->aio_offset = sent * run->size;
			idle[i]->aio_data = stamp();
			if (syscall(SYS_io_submit, context, 1, &idle[i]) != 1)
				err(1, "io_submit");
		}

		ready = syscall(SYS_io_getevents, context, 1, run->depth, events, NULL);
		if (ready < 0)
			err(1, "io_getevents");
		now = stamp();
		for (i = 0; i < ready; i++) {
			if (events[i].res != run->size)
				errx(1, "an I/O returned %lld", events[i].res);
			idle[i] = (struct iocb *)events[i].obj;
			run->spans[++done] = (struct span){ events[i].data, now };
		}
	}
	if (run->buffered && run->write && fsync(buffered_fd))
		err(1, "fsync");
}

static void perform(struct run *run)
{
	struct statfs unused;

	if (run->statfs && fstatfs(direct_fd, &unused))
		err(1, "statfs");
	if (run->buffered && posix_fadvise(buffered_fd, 0, 0, POSIX_FADV_DONTNEED))
		errx(1, "the cache cannot be dropped");

	if (run->counted)
		bench_mark(BENCH_OPEN);
	run->spans[0].from = stamp();
	transfer(run);
	run->spans[0].to = stamp();
	bench_mark(BENCH_CLOSE);
	usleep(REST_US);
}

static void tell(int peer, char spin)
{
	set_spin(spin);
	if (send(peer, &spin, 1, 0) != 1)
		err(1, "the target");
}

static void lead(int peer, const char *path, int count, char **texts)
{
	struct run *runs = allocate(count * sizeof(*runs));
	long bytes = 0;

	for (int i = 0; i < count; i++) {
		runs[i] = parse(texts[i]);
		if (runs[i].stride * runs[i].depth > bytes)
			bytes = runs[i].stride * runs[i].depth;
	}
	buffers = allocate(bytes);
	direct_fd = open(path, O_RDWR | O_DIRECT);
	buffered_fd = open(path, O_RDWR);
	if (direct_fd < 0 || buffered_fd < 0 || syscall(SYS_io_setup, MAX_DEPTH, &context))
		err(1, "%s", path);

	tell(peer, '1');
	bench_mark(BENCH_ENTER);
	for (int i = 0; i < count; i++)
		perform(&runs[i]);
	bench_mark(BENCH_LEAVE);
	tell(peer, '0');

	for (struct run *run = runs; run < runs + count; run++)
		for (long i = 0; run->counted && i <= run->count; i++)
			printf("%ld %ld%c", run->spans[i].from, run->spans[i].to,
			       i < run->count ? ' ' : '\n');
}

static void follow(int initiator)
{
	char spin;

	puts("following");
	fflush(stdout);
	while (recv(initiator, &spin, 1, 0) == 1) {
		set_spin(spin);
		if (spin == '1')
			bench_mark(BENCH_ENTER);
	}
	err(1, "the initiator");
}

int main(int argc, char **argv)
{
	bool follows = argc == 3 && !strcmp(argv[1], "follow");
	struct sockaddr_in address = { AF_INET, htons(PORT) };
	int peer = socket(AF_INET, SOCK_DGRAM, 0);

	if ((!follows && argc < 4) || !inet_aton(argv[1 + follows], &address.sin_addr))
		errx(2, "takes follow ADDRESS, or PEER FILE RUN...");
	if ((follows ? bind : connect)(peer, (struct sockaddr *)&address, sizeof(address)))
		err(1, "%s", argv[1 + follows]);
	spin_fd = open(SPIN, O_WRONLY);
	if (spin_fd < 0)
		err(1, SPIN);

	if (follows)
		follow(peer);
	else
		lead(peer, argv[2], argc - 3, argv + 3);
	return 0;
}
