// SPDX-License-Identifier: GPL-2.0
/*
 * io FILE read|write BYTES DEPTH COUNT: keep DEPTH direct I/Os in flight until COUNT
 * are done. fio would do, but its start costs the kernel more than the I/O that is
 * being counted.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_DEPTH	32

int main(int argc, char **argv)
{
	struct iocb requests[MAX_DEPTH], *idle[MAX_DEPTH];
	struct io_event events[MAX_DEPTH];
	long size, depth, unsent, left, ready, i;
	aio_context_t context = 0;
	char *buffers;
	int fd;

	if (argc != 6)
		errx(2, "takes FILE read|write BYTES DEPTH COUNT");
	size = atol(argv[3]);
	depth = atol(argv[4]);
	unsent = atol(argv[5]);
	if (depth < 1 || depth > MAX_DEPTH)
		errx(2, "the depth is from 1 to %d", MAX_DEPTH);

	fd = open(argv[1], O_RDWR | O_DIRECT);
	buffers = mmap(NULL, size * depth, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		       -1, 0);
	/* Huge pages would spare the transport most of its page lists. */
	if (fd < 0 || buffers == MAP_FAILED || madvise(buffers, size * depth, MADV_NOHUGEPAGE) ||
	    madvise(buffers, size * depth, MADV_POPULATE_WRITE) ||
	    syscall(SYS_io_setup, depth, &context))
		err(1, "%s", argv[1]);

	/* Each request has its own place in the file, with a gap so that none can be merged. */
	for (i = 0; i < depth; i++) {
		requests[i] = (struct iocb) {
			.aio_lio_opcode = strcmp(argv[2], "read") ? IOCB_CMD_PWRITE :
								    IOCB_CMD_PREAD,
			.aio_fildes = fd,
			.aio_buf = (unsigned long)(buffers + i * size),
			.aio_nbytes = size,
			.aio_offset = 2 * i * size,
		};
		idle[i] = &requests[i];
	}

	for (left = unsent, ready = depth; left; left -= ready) {
		for (i = 0; i < ready && unsent; i++, unsent--)
			if (syscall(SYS_io_submit, context, 1, &idle[i]) != 1)
				err(1, "io_submit");

		ready = syscall(SYS_io_getevents, context, 1, depth, events, NULL);
		if (ready < 0)
			err(1, "io_getevents");
		for (i = 0; i < ready; i++) {
			if (events[i].res != size)
				errx(1, "an I/O returned %lld", events[i].res);
			idle[i] = (struct iocb *)events[i].obj;
		}
	}
	return 0;
}
