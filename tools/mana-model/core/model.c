// SPDX-License-Identifier: GPL-2.0
/* The life of a model, its main loop body, and its log. */
#include "core/internal.h"
#include "eth/ethernet.h"

/* A driver that goes wrong can break a rule with each packet. All are counted. */
#define VIOLATIONS_KEPT 256

struct model *model_new(const struct host_ops *ops, void *host, const u8 *mac)
{
	struct model *m = g_new0(struct model, 1);
	struct core *core = g_new0(struct core, 1);

	m->core = core;
	memcpy(m->mac, mac, MAC_LEN);
	core->ops = ops;
	core->host = host;
	core->random = g_rand_new_with_seed(0);
	core->violations = g_ptr_array_new_with_free_func(g_free);
	for (int kind = 0; kind < OBJECT_KINDS; kind++)
		core->objects[kind].by_handle = g_hash_table_new_full(g_int64_hash, g_int64_equal,
								      g_free, NULL);
	model_enter(m);
	options_add(m, core_options, &m->opt);
	pci_reset(m);
	firmware_create(m);
	net_create(m);
	ethernet_create(m);
	rnic_ops.create(m);
	return m;
}

void model_free(struct model *m)
{
	struct core *core = m->core;

	channel_close(m);
	rnic_ops.destroy(m);
	ethernet_destroy(m);
	net_destroy(m);
	firmware_destroy(m);
	for (int kind = 0; kind < OBJECT_KINDS; kind++)
		g_hash_table_destroy(core->objects[kind].by_handle);
	g_array_unref(core->options);
	g_ptr_array_unref(core->violations);
	g_rand_free(core->random);
	g_free(core);
	g_free(m);
}

static void release_region(struct model *m, void *region)
{
	region_free(m, region);
}

void model_forget(struct model *m)
{
	struct core *core = m->core;

	rnic_ops.reset(m);
	ethernet_reset(m);
	memory_forget(m);

	for (u32 id = 1; id < core->eqs.capacity; id++) {
		struct eq *eq = eq_find(m, id);

		if (eq && eq != core->channel.eq)
			eq_destroy(m, eq);
	}
	g_slist_free_full(g_steal_pointer(&core->disabled_eqs), g_free);

	object_free_all(m, OBJECT_REGION, release_region);
}

void model_reset(struct model *m)
{
	model_enter(m);
	m->core->count.resets++;
	channel_close(m);
	memset(m->core->smc, 0, SMC_BYTES);
}

static void raise_interrupts(struct core *core)
{
	while (core->pending_vectors) {
		u32 vector = __builtin_ctz(core->pending_vectors);

		core->pending_vectors &= ~BIT(vector);
		core->count.interrupts++;
		core->ops->interrupt(core->host, vector);
	}
}

u64 model_run(struct model *m)
{
	bool more;
	u64 next;

	model_enter(m);
	net_run(m);
	/* Queues go before commands: work rung ahead of a destroy command is seen first. */
	more = ethernet_run(m);
	next = rnic_ops.run(m);
	more |= channel_run(m);
	raise_interrupts(m->core);
	if (m->core->channel.due)
		next = MIN(next, m->core->channel.due);
	return more ? m->now : MIN(next, net_deadline(m));
}

void model_log(struct model *m, const char *fmt, ...)
{
	g_autofree char *line = NULL;
	va_list args;

	va_start(args, fmt);
	line = g_strdup_vprintf(fmt, args);
	va_end(args);
	m->core->ops->log(m->core->host, line);
}

/*
 * After a timeout mana.ko stops waiting for responses and overwrites its one
 * request buffer, so what the firmware then reads says nothing about a driver.
 */
static bool excused(const struct core *core, const char *rule)
{
	if (!core->command)
		return false;
	return core->unanswered || (core->refused && g_str_has_suffix(rule, "in-use"));
}

void violation_va(struct model *m, const char *rule, const char *fmt, va_list args)
{
	g_autoptr(GString) text = g_string_new(rule);
	struct core *core = m->core;

	g_string_append(text, ": ");
	if (core->command)
		g_string_append_printf(text, "%s: ", core->command);
	g_string_append_vprintf(text, fmt, args);

	if (excused(core, rule)) {
		model_log(m, "after an injected fault: %s", text->str);
		return;
	}
	core->count.violations++;
	if (core->violations->len < VIOLATIONS_KEPT) {
		g_ptr_array_add(core->violations, g_strdup(text->str));
		model_log(m, "violation: %s", text->str);
	}
}

void violation(struct model *m, const char *rule, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	violation_va(m, rule, fmt, args);
	va_end(args);
}

u32 model_random(struct model *m, u32 bound)
{
	return (u64)g_rand_int(m->core->random) * bound >> 32;
}

bool model_chance(struct model *m, u32 percent_option)
{
	return percent_option && model_random(m, 100 * PERCENT) < percent_option;
}

void port_mac(const struct model *m, u32 port, u8 *mac)
{
	memcpy(mac, m->mac, MAC_LEN);
	mac[3] += port;
}
