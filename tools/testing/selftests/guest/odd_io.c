// SPDX-License-Identifier: GPL-2.0
/*
 * odd_io PATH EXPECTED SEED: buffered and direct I/O of odd sizes, offsets and alignments.
 *
 * PATH is a disk or a file that holds SIZE zeros. Each read is checked against a copy in memory,
 * which goes to EXPECTED at the end, to be compared with what the server has stored.
 */

#include <err.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE		(4 << 20)
#define HUGE_PAGE	(2 << 20)
#define ROUNDS		48
#define GUARD		0xa5

static unsigned char copy[SIZE];
/* Of huge pages, if the kernel has any, so that a large buffer is one long segment */
static unsigned char *arena;

/**
 * struct target - the disk or file, opened in one way
 * @fd: its descriptor
 * @name: of that way
 * @block: lengths and offsets are multiples of this
 * @alignment: and addresses of this
 */
struct target {
	int fd;
	const char *name;
	size_t block;
	size_t alignment;
};

struct range {
	unsigned char *buffer;
	size_t offset;
	size_t length;
};

static size_t below(size_t limit, size_t unit)
{
	return random() % limit / unit * unit;
}

/* Either side of the inline thresholds, of the largest bounce buffer, and of the largest RPC */
static struct range pick(const struct target *target)
{
	static const size_t limits[] = { 200, 9000, 9000, 70000, 300000, 1200000 };
	struct range range;

	range.length = target->block + below(limits[below(6, 1)], target->block);
	range.offset = below(SIZE - range.length, target->block);
	range.buffer = arena + target->alignment + below(70000, target->alignment);
	return range;
}

static void write_once(const struct target *target)
{
	struct range r = pick(target);
	unsigned int noise = random();

	for (size_t i = 0; i < r.length; i++) {
		noise = noise * 1664525 + 1013904223;
		r.buffer[i] = noise >> 24;
	}
	memcpy(copy + r.offset, r.buffer, r.length);
	if (pwrite(target->fd, r.buffer, r.length, r.offset) != r.length || fdatasync(target->fd))
		err(1, "%s write of %zu bytes at %zu from %p", target->name, r.length, r.offset,
		    r.buffer);
}

static void read_once(const struct target *target)
{
	struct range r = pick(target);

	memset(r.buffer - 1, GUARD, r.length + 2);
	if (pread(target->fd, r.buffer, r.length, r.offset) != r.length)
		err(1, "%s read of %zu bytes at %zu to %p", target->name, r.length, r.offset,
		    r.buffer);
	if (memcmp(r.buffer, copy + r.offset, r.length) || r.buffer[-1] != GUARD ||
	    r.buffer[r.length] != GUARD)
		errx(1, "wrong data in a %s read of %zu bytes at %zu to %p", target->name, r.length,
		     r.offset, r.buffer);
}

static struct target open_target(const char *path, bool direct)
{
	struct target target = {
		.name = direct ? "direct" : "buffered", .block = 1, .alignment = 1,
	};
	int sector;

	target.fd = open(path, O_RDWR | (direct ? O_DIRECT : 0));
	if (target.fd < 0)
		err(1, "%s", path);
	if (direct && !ioctl(target.fd, BLKSSZGET, &sector)) {
		target.block = sector;
		target.alignment = 512;
	}
	return target;
}

int main(int argc, char **argv)
{
	struct target targets[2];
	FILE *expected;

	if (argc != 4)
		errx(2, "usage: odd_io PATH EXPECTED SEED");

	srandom(atoi(argv[3]));
	arena = aligned_alloc(HUGE_PAGE, HUGE_PAGE);
	if (!arena)
		err(1, "no memory");
	madvise(arena, HUGE_PAGE, MADV_HUGEPAGE);
	targets[0] = open_target(argv[1], false);
	targets[1] = open_target(argv[1], true);

	for (int round = 0; round < ROUNDS; round++) {
		write_once(&targets[below(2, 1)]);
		/* So that buffered reads go to the server, and buffered writes start in a page */
		posix_fadvise(targets[0].fd, 0, 0, POSIX_FADV_DONTNEED);
		read_once(&targets[below(2, 1)]);
	}

	expected = fopen(argv[2], "w");
	if (!expected || !fwrite(copy, SIZE, 1, expected) || fclose(expected))
		err(1, "%s", argv[2]);
	return 0;
}
