// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <time.h>

#include "test.h"

#define CONTROL_PORT "/run/virtio-ports/model"

void fail(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	fputs("FAIL: ", stderr);
	vfprintf(stderr, fmt, args);
	fputc('\n', stderr);
	va_end(args);
	exit(1);
}

const char *errno_name(int error)
{
	return error ? strerrorname_np(error) ?: "an unknown errno" : "ok";
}

void check_at(const char *file, int line, const char *text, bool holds)
{
	if (!holds)
		fail("%s:%d: %s", file, line, text);
}

void expect_at(const char *file, int line, const char *text, int got, int wanted)
{
	if (got != wanted)
		fail("%s:%d: %s gave %s (%#x), not %s (%#x)", file, line, text, errno_name(got),
		     got, errno_name(wanted), wanted);
}

void *pages(size_t bytes)
{
	size_t size = (bytes + PAGE - 1) / PAGE * PAGE;
	void *buf = mmap(NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(buf != MAP_FAILED && !mprotect(buf, size, PROT_READ | PROT_WRITE));
	return buf;
}

void fill(void *buf, size_t bytes, u32 seed)
{
	for (size_t i = 0; i < bytes; i++)
		((u8 *)buf)[i] = (u32)(seed + i) * 2654435761U >> 24;
}

bool all_bytes(const void *buf, size_t bytes, u8 value)
{
	for (size_t i = 0; i < bytes; i++)
		if (((const u8 *)buf)[i] != value)
			return false;
	return true;
}

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

const char *read_line(const char *fmt, ...)
{
	static char line[256];
	char path[256];
	va_list args;
	ssize_t got;
	int fd;

	va_start(args, fmt);
	vsnprintf(path, sizeof(path), fmt, args);
	va_end(args);
	fd = open(path, O_RDONLY);
	if (fd < 0)
		return NULL;
	got = read(fd, line, sizeof(line) - 1);
	close(fd);
	if (got < 0)
		return NULL;
	line[got] = 0;
	line[strcspn(line, "\n")] = 0;
	return line;
}

void chance_seed(u32 seed)
{
	srandom(seed);
}

u32 chance(u32 below)
{
	return random() % below;
}

const char *model(const char *fmt, ...)
{
	static size_t capacity;
	static char *answer;
	static FILE *port;
	va_list args;

	if (!port)
		port = fdopen(open(CONTROL_PORT, O_RDWR), "r");
	if (!port)
		fail("cannot open the control port: %s", strerror(errno));
	va_start(args, fmt);
	vdprintf(fileno(port), fmt, args);
	va_end(args);
	CHECK(write(fileno(port), "\n", 1) == 1 && getline(&answer, &capacity, port) > 0);
	answer[strcspn(answer, "\n")] = 0;
	if (!strncmp(answer + strspn(answer, "{ "), "\"error\"", 7))
		fail("a control command failed: %s", answer);
	return answer;
}

u64 model_number(const char *command, const char *name)
{
	const char *answer = model("%s", command), *at;
	char key[64];

	snprintf(key, sizeof(key), "\"%s\":", name);
	at = strstr(answer, key);
	if (!at)
		fail("there is no %s in %s", name, answer);
	at += strlen(key);
	return strtoull(at + strspn(at, " \""), NULL, 0);
}

u64 model_object_count(void)
{
	u64 count = 0;

	for (const char *at = model("objects"); (at = strchr(at, ':')); at++)
		count += strtoull(at + 1, NULL, 10);
	return count;
}
