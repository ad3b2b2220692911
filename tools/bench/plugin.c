// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts how often each instruction of an x86-64 guest
 * kernel runs. Each dump replaces the file given as out=FILE by lines of
 *
 *	address executions atomic(0|1) nop(0|1) stores-to-MMIO
 *
 * Only modules are watched at first, so that booting stays quick. The guest must
 * have one CPU: nothing here is locked.
 */

#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "marker.h"
#include "plugin_api.h"

/* With nokaslr */
#define KERNEL_START	0xffffffff80000000
#define MODULES_START	0xffffffffc0000000

const int qemu_plugin_version = PLUGIN_API_VERSION;

struct site {
	guint64 addr;
	gsize runs;
	gsize mmio;
	bool atomic;
	bool nop;
};

static guint64 plugin_id;
static char *out_path;
static guint64 watch_from = MODULES_START;
static int counting;
static GHashTable *sites;

static void count_run(guint cpu, void *data)
{
	struct site *site = data;

	site->runs += counting;
}

static void count_store(guint cpu, guint32 info, guint64 addr, void *data)
{
	struct site *site = data;
	void *hwaddr;

	if (!counting)
		return;

	hwaddr = qemu_plugin_get_hwaddr(info, addr);
	if (hwaddr && qemu_plugin_hwaddr_is_io(hwaddr))
		site->mmio++;
}

static void dump_site(void *key, void *value, void *text)
{
	struct site *site = value;

	if (site->runs)
		g_string_append_printf(text, "%" PRIx64 " %zu %d %d %zu\n", site->addr, site->runs,
				       site->atomic, site->nop, site->mmio);
	site->runs = 0;
	site->mmio = 0;
}

static void dump(void)
{
	GString *text = g_string_new(NULL);

	g_hash_table_foreach(sites, dump_site, text);
	if (!g_file_set_contents(out_path, text->str, text->len, NULL))
		fprintf(stderr, "bench plugin: cannot write %s\n", out_path);
	g_string_free(text, TRUE);
}

static void start_watching(void *data);

static void obey(guint cpu, void *data)
{
	enum bench_marker marker = GPOINTER_TO_UINT(data);

	if (marker == BENCH_DUMP) {
		dump();
	} else if (marker != BENCH_WIDEN) {
		counting = marker == BENCH_OPEN;
	} else if (watch_from != KERNEL_START) {
		/* A reset throws away the code that was translated unwatched. */
		watch_from = KERNEL_START;
		qemu_plugin_reset(plugin_id, start_watching, NULL);
	}
}

static guint32 marker_in(const guint8 *code, size_t size)
{
	guint32 value;

	if (size != 7 || memcmp(code, "\x0f\x1f\x80", 3))
		return 0;

	memcpy(&value, code + 3, sizeof(value));
	value = GUINT32_FROM_LE(value);
	return value >= BENCH_OPEN && value <= BENCH_WIDEN ? value : 0;
}

/* A LOCK prefix, or an XCHG with memory, which needs none. */
static bool is_atomic(const guint8 *code)
{
	if ((code[0] & 0xf0) == 0x40)
		code++;
	return code[0] == 0xf0 || ((code[0] & 0xfe) == 0x86 && code[1] < 0xc0);
}

/* The two forms that the kernel gives a static branch that is not taken */
static bool is_nop(const guint8 *code)
{
	return !memcmp(code, "\x66\x90", 2) || !memcmp(code, "\x0f\x1f\x44\x00\x00", 5);
}

static struct site *site_at(guint64 addr)
{
	struct site *site = g_hash_table_lookup(sites, &addr);

	if (!site) {
		site = g_new0(struct site, 1);
		site->addr = addr;
		g_hash_table_insert(sites, &site->addr, site);
	}
	return site;
}

static void watch(void *insn)
{
	guint64 addr = qemu_plugin_insn_vaddr(insn);
	guint8 code[16] = {};
	struct site *site;
	guint32 marker;

	if (addr < watch_from)
		return;

	marker = marker_in(code, qemu_plugin_insn_data(insn, code, sizeof(code)));
	if (marker) {
		qemu_plugin_register_vcpu_insn_exec_cb(insn, obey, NO_REGISTERS,
						       GUINT_TO_POINTER(marker));
		return;
	}

	site = site_at(addr);
	site->atomic = is_atomic(code);
	site->nop = is_nop(code);
	qemu_plugin_register_vcpu_insn_exec_cb(insn, count_run, NO_REGISTERS, site);
	if (addr >= MODULES_START)
		qemu_plugin_register_vcpu_mem_cb(insn, count_store, NO_REGISTERS, STORES, site);
}

static void translated(void *block, void *data)
{
	size_t i;

	for (i = 0; i < qemu_plugin_tb_n_insns(block); i++)
		watch(qemu_plugin_tb_get_insn(block, i));
}

static void start_watching(void *data)
{
	qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, translated, NULL);
}

int qemu_plugin_install(guint64 id, const void *info, int argc, char **argv)
{
	if (argc != 1 || !g_str_has_prefix(argv[0], "out=")) {
		fprintf(stderr, "bench plugin: takes one argument, out=FILE\n");
		return -1;
	}

	plugin_id = id;
	out_path = g_strdup(argv[0] + strlen("out="));
	sites = g_hash_table_new(g_int64_hash, g_int64_equal);
	start_watching(NULL);
	return 0;
}
