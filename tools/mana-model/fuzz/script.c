// SPDX-License-Identifier: GPL-2.0
/* libFuzzer's entry points: playing and mutating an input, and --seeds=DIR. */
#include <stdlib.h>

#include "fuzz/fuzz.h"

/* Few enough that no ring of a lawful driver fills. */
#define STEPS_MAX	48
#define SCENE_HEADER	2

/* Unlike a length, a marker survives the insertion or removal of bytes. */
static const u8 marker[] = { 0xf5, 'S', 'T', 0x5f };

/* The data of a step, which follows the byte that names it */
struct span {
	size_t start, len;
};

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

/* Finds the steps of an input. Returns how many there are. */
static u32 split(const u8 *input, size_t size, struct span steps[STEPS_MAX])
{
	u32 count = 0;

	for (size_t at = SCENE_HEADER + 1; at <= size && count < STEPS_MAX; count++) {
		const u8 *next = memmem(input + at, size - at, marker, sizeof(marker));

		steps[count] = (struct span){ at, next ? (size_t)(next - input) - at : size - at };
		at += steps[count].len + sizeof(marker) + 1;
	}
	return count;
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t size)
{
	struct span steps[STEPS_MAX];
	u32 count = split(input, size, steps);
	struct scene *s;

	if (!count)
		return -1;
	s = scene_new(input[0], input[1]);
	if (target.begin)
		target.begin(s);
	for (u32 i = 0; i < count; i++) {
		const u8 *data = input + steps[i].start;

		play(s, target.steps[data[-1] % target.nr_steps], data, steps[i].len);
	}
	scene_free(s);
	return 0;
}

/* Counts, sizes and indexes go wrong next to their value, or at the edges of their type. */
static void nudge(u8 *field, size_t room, GRand *rand)
{
	static const u32 edges[] = { 0, 1, 0xff, 0xffff, 0xffffff, INT32_MAX, 1U << 31, ~0U };

	if (room >= sizeof(u32) && !g_rand_int_range(rand, 0, 4))
		put_le32(field, edges[g_rand_int_range(rand, 0, ARRAY_SIZE(edges))]);
	else
		*field += g_rand_int_range(rand, -4, 5);
}

/*
 * A new adapter for each input makes runs dear, and an edit at random in a long
 * script seldom makes sense. So most edits are of one step, or of one field.
 */
size_t LLVMFuzzerCustomMutator(u8 *input, size_t size, size_t max_size, unsigned int seed)
{
	enum { NUDGE_WORD, NUDGE_BYTE, EDIT_STEP, REPEAT_STEP, EDIT_SCRIPT, EDITS };
	struct span steps[STEPS_MAX], step;
	u32 count = split(input, size, steps);
	GRand *rand = g_rand_new_with_seed(seed);
	u32 edit = g_rand_int_range(rand, 0, EDITS);
	GByteArray *out;
	size_t at, len;

	step = count ? steps[g_rand_int_range(rand, 0, count)] : (struct span){};
	if (edit == EDIT_SCRIPT || !step.len || size > max_size) {
		g_rand_free(rand);
		return LLVMFuzzerMutate(input, size, max_size);
	}

	out = g_byte_array_append(g_byte_array_new(), input, step.start + step.len);
	if (edit == REPEAT_STEP) {
		const struct span *other = &steps[g_rand_int_range(rand, 0, count)];

		g_byte_array_append(out, marker, sizeof(marker));
		g_byte_array_append(out, input + other->start - 1, other->len + 1);
	} else if (edit == EDIT_STEP) {
		g_byte_array_set_size(out, max_size);
		len = LLVMFuzzerMutate(out->data + step.start, step.len, max_size - step.start);
		g_byte_array_set_size(out, step.start + len);
	} else {
		/* Headers come first. */
		at = g_rand_int_range(rand, 0, g_rand_boolean(rand) ? MIN(step.len, 96) : step.len);
		if (edit == NUDGE_WORD)
			at -= at % sizeof(u32);
		nudge(out->data + step.start + at, step.len - at, rand);
	}
	g_byte_array_append(out, input + step.start + step.len, size - step.start - step.len);

	len = MIN(out->len, max_size);
	memcpy(input, out->data, len);
	g_byte_array_unref(out);
	g_rand_free(rand);
	return len;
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
