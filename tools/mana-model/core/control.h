/* SPDX-License-Identifier: GPL-2.0 */
/* Text commands that inspect the model and inject faults. */
#ifndef MODEL_CORE_CONTROL_H
#define MODEL_CORE_CONTROL_H

#include <json-c/json.h>

#include "core/base.h"

/* A NULL name ends a table. */
struct control_def {
	const char *name;
	const char *usage;	/* the arguments alone */
	int min_args, max_args;
	/* @args follows the name and ends with NULL. An empty reply is sent as {"ok": true}. */
	void (*run)(struct model *m, char **args, struct json_object *reply);
};

/* Runs one line. The caller releases the reply with json_object_put(). */
struct json_object *control_execute(struct model *m, const char *line);

__printf(2, 3) void control_error(struct json_object *reply, const char *fmt, ...);
/* Parses a decimal or 0x number up to @max, or sets the error and returns false. */
bool control_number(struct json_object *reply, const char *text, u64 max, u64 *value);
/* The index of @text among "first|second|...", or -1 with the error set. */
int control_word(struct json_object *reply, const char *text, const char *words);
void reply_add(struct json_object *reply, const char *name, u64 value);
void reply_add_text(struct json_object *reply, const char *name, const char *text);

#endif
