// SPDX-License-Identifier: GPL-2.0
#include <math.h>

#include "core/internal.h"

struct option {
	const struct option_def *def;
	u32 *value;
};

struct change {
	const struct option *option;
	u32 value;
};

static const struct option *option_at(struct model *m, u32 i)
{
	GArray *options = m->core->options;

	return i < options->len ? &g_array_index(options, struct option, i) : NULL;
}

static const struct option *option_find(struct model *m, const char *name)
{
	const struct option *option;

	for (u32 i = 0; (option = option_at(m, i)); i++)
		if (!strcmp(option->def->name, name))
			break;
	return option;
}

void options_add(struct model *m, const struct option_def *table, void *values)
{
	if (!m->core->options)
		m->core->options = g_array_new(false, false, sizeof(struct option));

	for (const struct option_def *def = table; def->name; def++) {
		struct option option = { def, (u32 *)((char *)values + def->offset) };

		g_assert(!option_find(m, def->name));
		*option.value = def->initial;
		g_array_append_val(m->core->options, option);
	}
}

bool parse_number(const char *text, u64 min, u64 max, u64 *value)
{
	bool hex = g_str_has_prefix(text, "0x");

	return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, min, max, value,
					  NULL);
}

bool parse_choice(const char *choices, const char *text, u32 *value)
{
	g_auto(GStrv) names = g_strsplit(choices, "|", 0);

	for (*value = 0; names[*value]; ++*value)
		if (!strcmp(names[*value], text))
			return true;
	return false;
}

static bool parse_value(const struct option_def *def, const char *text, u32 *value)
{
	double percent;
	u64 number;
	char *end;

	switch (def->type) {
	case OPTION_BOOL:
		return parse_choice("0|1", text, value) || parse_choice("off|on", text, value);
	case OPTION_CHOICE:
		return parse_choice(def->choices, text, value);
	case OPTION_PERCENT:
		percent = g_ascii_strtod(text, &end);
		if (end == text || *end || isnan(percent) || percent < 0 || percent > 100)
			return false;
		*value = percent * PERCENT + 0.5;
		return true;
	default:
		if (!parse_number(text, def->min, def->max, &number))
			return false;
		*value = number;
		return true;
	}
}

static char *format_value(const struct option_def *def, u32 value)
{
	g_auto(GStrv) names = NULL;

	if (def->type == OPTION_PERCENT)
		return g_strdup_printf("%g", (double)value / PERCENT);
	if (def->type != OPTION_CHOICE)
		return g_strdup_printf(value >> 31 ? "%#x" : "%u", value);
	names = g_strsplit(def->choices, "|", 0);
	return g_strdup(names[value]);
}

static char *format_range(const struct option_def *def)
{
	switch (def->type) {
	case OPTION_BOOL:
		return g_strdup("0|1");
	case OPTION_CHOICE:
		return g_strdup(def->choices);
	case OPTION_PERCENT:
		return g_strdup("a percentage");
	default:
		return g_strdup_printf("%u to %u", def->min, def->max);
	}
}

/* A pick depends on the seed and the name alone, so a new option leaves old seeds as they were. */
static u32 pick(const struct option_def *def, u32 seed)
{
	char **values = g_strsplit(def->seeded, "|", 0);
	u32 key[] = { seed, g_str_hash(def->name) };
	GRand *random = g_rand_new_with_seed_array(key, ARRAY_SIZE(key));
	u32 value;

	if (!parse_value(def, values[g_rand_int_range(random, 0, g_strv_length(values))], &value))
		g_error("option %s has a bad value for seeds", def->name);
	g_rand_free(random);
	g_strfreev(values);
	return value;
}

static void apply_seed(struct model *m, u32 seed)
{
	const struct option *option;

	g_rand_set_seed(m->core->random, seed ^ get_be32(m->mac + 2));
	for (u32 i = 0; (option = option_at(m, i)); i++)
		if (option->def->seeded)
			*option->value = seed ? pick(option->def, seed) : option->def->initial;
}

static void log_seed(struct model *m)
{
	g_autoptr(GString) line = g_string_new(NULL);
	const struct option *option;

	for (u32 i = 0; (option = option_at(m, i)); i++) {
		g_autofree char *value = format_value(option->def, *option->value);

		if (option->def->seeded)
			g_string_append_printf(line, "%s%s=%s", line->len ? "," : "",
					       option->def->name, value);
	}
	model_log(m, "seed %u: %s", m->opt.seed, line->str);
}

static char *parse_change(struct model *m, char *item, struct change *change)
{
	g_autofree char *range = NULL;
	char *text = strchr(item, '=');

	if (!text)
		return g_strdup_printf("'%s' is not NAME=VALUE", item);
	*text++ = '\0';
	change->option = option_find(m, item);
	if (!change->option)
		return g_strdup_printf("unknown option '%s' (see --list-options)", item);
	if (parse_value(change->option->def, text, &change->value))
		return NULL;
	range = format_range(change->option->def);
	return g_strdup_printf("option %s takes %s, not '%s'", item, range, text);
}

char *options_set(struct model *m, const char *list)
{
	g_auto(GStrv) items = g_strsplit(list, ",", 0);
	u32 count = g_strv_length(items);
	g_autofree struct change *changes = g_new(struct change, count);
	bool seeded = false;

	for (u32 i = 0; i < count; i++) {
		char *error = parse_change(m, items[i], &changes[i]);

		if (error)
			return error;
	}
	for (u32 i = 0; i < count; i++) {
		if (changes[i].option->value == &m->opt.seed) {
			apply_seed(m, changes[i].value);
			seeded = true;
		}
	}
	for (u32 i = 0; i < count; i++)
		*changes[i].option->value = changes[i].value;
	if (seeded)
		log_seed(m);
	return NULL;
}

void options_list(struct model *m, FILE *out)
{
	const struct option *option;

	for (u32 i = 0; (option = option_at(m, i)); i++) {
		const struct option_def *def = option->def;
		g_autofree char *value = format_value(def, def->initial);
		g_autofree char *range = format_range(def);

		fprintf(out, "%s=%s  (%s%s)\n\t%s\n", def->name, value, range,
			def->seeded ? "; seeded" : "", def->help);
	}
}

void options_report(struct model *m, struct json_object *reply)
{
	const struct option *option;

	for (u32 i = 0; (option = option_at(m, i)); i++) {
		g_autofree char *value = format_value(option->def, *option->value);

		json_object_object_add(reply, option->def->name, json_object_new_string(value));
	}
}
