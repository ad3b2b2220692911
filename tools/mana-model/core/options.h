/* SPDX-License-Identifier: GPL-2.0 */
/* Named settings, changed with --set or through the control socket. */
#ifndef MODEL_CORE_OPTIONS_H
#define MODEL_CORE_OPTIONS_H

#include <stdio.h>

#include "core/base.h"

/* An OPTION_PERCENT is stored in these units; model_chance() takes them. */
#define PERCENT 10000U

enum option_type {
	OPTION_NUMBER,	/* min to max */
	OPTION_BOOL,	/* 0, 1, off or on */
	OPTION_CHOICE,	/* one of choices, stored as its index */
	OPTION_PERCENT,	/* 0 to 100, decimals allowed */
};

/* Every value is a u32 at @offset in its owner's structure. A NULL name ends a table. */
struct option_def {
	const char *name;
	size_t offset;
	enum option_type type;
	u32 initial;
	u32 min, max;
	const char *choices;	/* "first|second|third" */
	/*
	 * The values among which seed=N picks, written as on the command line
	 * and separated by '|'. NULL if the seed leaves this option alone.
	 */
	const char *seeded;
	const char *help;
};

/* Registers a table and stores its initial values. */
void options_add(struct model *m, const struct option_def *table, void *values);

/*
 * Applies "NAME=VALUE,...", whole or not at all. Options named beside seed=N
 * override its picks. Returns NULL, or a message for the caller to g_free().
 */
char *options_set(struct model *m, const char *list);

/* Decimal, or hexadecimal after 0x. */
bool parse_number(const char *text, u64 min, u64 max, u64 *value);
/* The index of @text among @choices, which '|' separates. */
bool parse_choice(const char *choices, const char *text, u32 *value);

void options_list(struct model *m, FILE *out);
void options_report(struct model *m, struct json_object *reply);

#endif
