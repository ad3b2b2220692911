/* SPDX-License-Identifier: GPL-2.0 */
/* What every subcommand of uverbs-test uses: verdicts, memory, chance and the model. */
#ifndef UVERBS_TEST_H
#define UVERBS_TEST_H

#include <errno.h>
#include <linux/types.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAGE		4096UL
#define MIB		(256 * PAGE)
#define COUNT(array)	(sizeof(array) / sizeof(*(array)))

_Noreturn __printf(1, 2) void fail(const char *fmt, ...);
const char *errno_name(int error);
void check_at(const char *file, int line, const char *text, bool holds);
void expect_at(const char *file, int line, const char *text, int got, int wanted);

#define CHECK(...)		check_at(__FILE__, __LINE__, #__VA_ARGS__, (__VA_ARGS__))
/* For calls that return 0 or an errno. */
#define EXPECT(wanted, ...)	expect_at(__FILE__, __LINE__, #__VA_ARGS__, (__VA_ARGS__), wanted)
#define MUST(...)		expect_at(__FILE__, __LINE__, #__VA_ARGS__, (__VA_ARGS__), 0)

/* Zeroed, page-aligned, and followed by a page that cannot be touched. */
void *pages(size_t bytes);
void fill(void *buf, size_t bytes, u32 seed);
bool all_bytes(const void *buf, size_t bytes, u8 value);
double now(void);
/* The first line of a sysfs file, valid until the next call; NULL if it cannot be read. */
__printf(1, 2) const char *read_line(const char *fmt, ...);

void chance_seed(u32 seed);
u32 chance(u32 below);

/* The answer to a control command, valid until the next one. */
__printf(1, 2) const char *model(const char *fmt, ...);
u64 model_number(const char *command, const char *name);
u64 model_object_count(void);

int survey_main(char **args);
int survey_lts_main(char **args);
int extended_main(char **args);
int mended_main(char **args);
int isolation_main(char **args);
int doorbells_main(char **args);
int refusals_main(char **args);
int malformed_main(char **args);
int killed_main(char **args);
int firmware_main(char **args);
int removal_main(char **args);
int unplugged_main(char **args);
int reuse_main(char **args);
int race_main(char **args);
int cqs_main(char **args);

#endif
