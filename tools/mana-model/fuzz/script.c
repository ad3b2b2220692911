// SPDX-License-Identifier: GPL-2.0
/* libFuzzer's entry points: playing an input, and writing the seeds with --seeds=DIR. */
#include <stdlib.h>

#include "fuzz/fuzz.h"

/* Few enough that no ring of a lawful driver fills. */
#define STEPS_MAX	48
#define SCENE_HEADER	2

/* Unlike a length, a marker survives the insertion or removal of bytes. */
static const u8 marker[] = { 0xf5, 'S', 'T', 0x5f };

static const char *seed_dir;
static u32 seeds_written;

static void play(struct scene *s, step_fn *step, const u8 *data, size_t len)
{
	static u8 padded[STEP_BYTES];

	len = MIN(len, STEP_BYTES);
	memcpy(padded, data, len);
	step(s, padded, len);
	memset(padded, 0, len);
	host_run(s->h);
	scene_drain(s);
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t size)
{
	const u8 *at, *end = input + size;
	struct scene *s;

	if (size <= SCENE_HEADER)
		return -1;
	s = scene_new(input[0], input[1]);
	if (target.begin)
		target.begin(s);

	at = input + SCENE_HEADER;
	for (u32 steps = 0; at < end && steps < STEPS_MAX; steps++) {
		const u8 *next = memmem(at + 1, end - at - 1, marker, sizeof(marker));

		play(s, target.steps[*at % target.nr_steps], at + 1, (next ?: end) - at - 1);
		at = next ? next + sizeof(marker) : end;
	}
	scene_free(s);
	return 0;
}

struct scene *seed_begin(u8 bits)
{
	const u8 header[SCENE_HEADER] = { bits, 0 };
	struct scene *s = scene_new(header[0], header[1]);

	s->script = g_byte_array_append(g_byte_array_new(), header, sizeof(header));
	return s;
}

void seed_record(struct scene *s, step_fn *step, const void *data, size_t len)
{
	u8 index = 0;

	while (target.steps[index] != step)
		assert_true(++index < target.nr_steps);
	g_byte_array_append(s->script, &index, 1);
	g_byte_array_append(s->script, data, len);
	g_byte_array_append(s->script, marker, sizeof(marker));
}

void seed_play(struct scene *s, step_fn *step, const void *data, size_t len)
{
	seed_record(s, step, data, len);
	play(s, step, data, len);
}

void seed_end(struct scene *s)
{
	char *path = g_strdup_printf("%s/seed-%03u", seed_dir, seeds_written++);
	GError *error = NULL;

	/* A seed that the model refuses would lead nowhere. */
	if (s->h->violations.length)
		fail_msg("%s: %s", path, (char *)g_queue_peek_head(&s->h->violations));
	if (!g_file_set_contents_full(path, (char *)s->script->data, s->script->len,
				      G_FILE_SET_CONTENTS_NONE, 0666, &error))
		fail_msg("%s", error->message);
	g_free(path);
	g_byte_array_unref(s->script);
	scene_free(s);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static const char option[] = "--seeds=";

	/* Outside a test, a failed assertion would otherwise exit without a word. */
	setenv("CMOCKA_TEST_ABORT", "1", true);

	if (*argc == 2 && g_str_has_prefix((*argv)[1], option)) {
		seed_dir = (*argv)[1] + strlen(option);
		target.write_seeds();
		printf("%u seeds\n", seeds_written);
		exit(0);
	}
	return 0;
}
