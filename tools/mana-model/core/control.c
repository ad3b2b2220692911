// SPDX-License-Identifier: GPL-2.0
/* The control language, and the commands that only look. */
#include "core/internal.h"
#include "eth/ethernet.h"

void reply_add(struct json_object *reply, const char *name, u64 value)
{
	json_object_object_add(reply, name, json_object_new_uint64(value));
}

void reply_add_text(struct json_object *reply, const char *name, const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	json_object_object_add(reply, name, json_object_new_string(valid));
}

void control_error(struct json_object *reply, const char *fmt, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, fmt);
	text = g_strdup_vprintf(fmt, args);
	va_end(args);
	reply_add_text(reply, "error", text);
}

bool control_number(struct json_object *reply, const char *text, u64 max, u64 *value)
{
	if (parse_number(text, 0, max, value))
		return true;
	control_error(reply, "'%s' is not a number from 0 to %" PRIu64, text, max);
	return false;
}

int control_word(struct json_object *reply, const char *text, const char *words)
{
	u32 index;

	if (parse_choice(words, text, &index))
		return index;
	control_error(reply, "expected %s, not '%s'", words, text);
	return -1;
}

static void show_objects(struct model *m, char **args, struct json_object *reply)
{
	u32 eqs[DEVICE_TYPES] = {}, pages = 0;

	for (int kind = 0; kind < OBJECT_KINDS; kind++)
		reply_add(reply, object_kind_name(kind), object_count(m, kind));
	for (u32 id = 0; id < m->core->eqs.capacity; id++)
		if (eq_find(m, id))
			eqs[eq_find(m, id)->owner]++;
	for (u32 page = 0; page < DOORBELL_PAGES; page++)
		pages += doorbell_page_in_use(m, page) && !doorbell_page_is_kernel(m, page);
	reply_add(reply, "ethernet_eq", eqs[DEVICE_ETHERNET]);
	reply_add(reply, "eq", eqs[DEVICE_RNIC]);
	reply_add(reply, "doorbell_page", pages);
	rnic_ops.objects(m, reply);
}

#define COUNTER(name) { #name, offsetof(struct core_counters, name) }

static const struct {
	const char *name;
	size_t offset;
} counters[] = {
	COUNTER(commands),
	COUNTER(commands_failed),
	COUNTER(commands_unanswered),
	COUNTER(violations),
	COUNTER(resets),
	COUNTER(interrupts),
	COUNTER(eqes),
	COUNTER(throttle_eqes),
	COUNTER(cqes),
	COUNTER(sq_doorbells),
	COUNTER(rq_doorbells),
	COUNTER(client_doorbells),
	COUNTER(cq_doorbells),
	COUNTER(eq_doorbells),
	COUNTER(doorbells_dropped),
	COUNTER(doorbells_repeated),
	COUNTER(doorbells_rejected),
	COUNTER(key_registrations),
	COUNTER(key_invalidations),
	COUNTER(link_tx_frames),
	COUNTER(link_rx_frames),
	COUNTER(link_down_drops),
	COUNTER(loopback_frames),
	COUNTER(injected_losses),
	COUNTER(injected_duplicates),
	COUNTER(injected_reorders),
	COUNTER(injected_delays),
};

static_assert(ARRAY_SIZE(counters) * sizeof(u64) == sizeof(struct core_counters));

static void show_counters(struct model *m, char **args, struct json_object *reply)
{
	const char *base = (const char *)&m->core->count;

	for (u32 i = 0; i < ARRAY_SIZE(counters); i++)
		reply_add(reply, counters[i].name, *(const u64 *)(base + counters[i].offset));
	ethernet_counters(m, reply);
	rnic_ops.counters(m, reply);
}

static void show_violations(struct model *m, char **args, struct json_object *reply)
{
	GPtrArray *violations = m->core->violations;
	struct json_object *list;

	if (args[0] && control_word(reply, args[0], "clear") < 0)
		return;
	list = json_object_new_array();
	for (u32 i = 0; i < violations->len; i++)
		json_object_array_add(list, json_object_new_string(violations->pdata[i]));
	json_object_object_add(reply, "violations", list);
	if (args[0])
		g_ptr_array_set_size(violations, 0);
}

static void show_options(struct model *m, char **args, struct json_object *reply)
{
	options_report(m, reply);
}

static void set_options(struct model *m, char **args, struct json_object *reply)
{
	g_autofree char *error = options_set(m, args[0]);

	if (error)
		control_error(reply, "%s", error);
}

static void show_help(struct model *m, char **args, struct json_object *reply);

static const struct control_def core_controls[] = {
	{ "help", "", 0, 0, show_help },
	{ "objects", "", 0, 0, show_objects },
	{ "counters", "", 0, 0, show_counters },
	{ "violations", "[clear]", 0, 1, show_violations },
	{ "options", "", 0, 0, show_options },
	{ "set", "NAME=VALUE,...", 1, 1, set_options },
	{}
};

/* The command after @def, or the first if that is NULL. *@table starts at 0. */
static const struct control_def *next_control(const struct control_def *def, u32 *table)
{
	const struct control_def *const tables[] = {
		core_controls, firmware_controls, event_controls, rnic_ops.controls,
	};

	for (def = def ? def + 1 : tables[0]; !def || !def->name; def = tables[*table])
		if (++*table == ARRAY_SIZE(tables))
			return NULL;
	return def;
}

static void show_help(struct model *m, char **args, struct json_object *reply)
{
	const struct control_def *def = NULL;
	u32 table = 0;

	while ((def = next_control(def, &table)))
		reply_add_text(reply, def->name, def->usage);
}

static void run_words(struct model *m, char **words, int count, struct json_object *reply)
{
	const struct control_def *def = NULL;
	u32 table = 0;

	while ((def = next_control(def, &table)))
		if (!strcmp(def->name, words[0]))
			break;
	if (!def)
		control_error(reply, "unknown command '%s' (try help)", words[0]);
	else if (count - 1 < def->min_args || count - 1 > def->max_args)
		control_error(reply, "usage: %s %s", def->name, def->usage);
	else
		def->run(m, words + 1, reply);
}

struct json_object *control_execute(struct model *m, const char *line)
{
	struct json_object *reply = json_object_new_object();
	char *copy = g_strdup(line), *rest = copy, *word;
	GPtrArray *words = g_ptr_array_new();

	while ((word = strsep(&rest, " \t\r\n")))
		if (*word)
			g_ptr_array_add(words, word);
	g_ptr_array_add(words, NULL);

	model_enter(m);
	if (words->len > 1)
		run_words(m, (char **)words->pdata, words->len - 1, reply);
	else
		control_error(reply, "empty command (try help)");
	if (!json_object_object_length(reply))
		json_object_object_add(reply, "ok", json_object_new_boolean(true));
	g_ptr_array_unref(words);
	g_free(copy);
	return reply;
}
