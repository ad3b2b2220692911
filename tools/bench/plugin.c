// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts how often each instruction of an x86-64 guest
 * kernel runs. Each dump replaces the file given as out=FILE by lines of
 *
 *	address executions atomic(0|1) nop(0|1) stores-to-MMIO
 *
 * Only modules are watched at first, so that booting stays quick. The guest must
 * have one CPU: nothing here is locked.
 *
 * With clock=SOCKET it can also run the CPU in lock step with its model, an instruction
 * to a nanosecond. There a window that one guest opens is counted in both, and is dumped
 * to FILE.0, FILE.1 and so on as it closes. The times of the stamps go to FILE.times.
 */

#define _GNU_SOURCE
#include <err.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../mana-model/server/clock.h"
#include "marker.h"
#include "plugin_api.h"

/* With nokaslr */
#define KERNEL_START	0xffffffff80000000
#define MODULES_START	0xffffffffc0000000

/* Of a string instruction. With FSRM each moves a byte, so this is 16 GB a second. */
#define REPEATS_PER_NS	16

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

static struct {
	char *path;
	int fd;
	bool on;
	bool leading;	/* the window is this guest's own */
	bool rung;
	bool repeating;	/* the last instruction was a string instruction */
	guint repeats;
	guint windows;
	guint64 now;
	guint64 until;
	GString *stamps;
} step = { .fd = -1, .until = G_MAXUINT64 };

static void count_run(guint cpu, void *data)
{
	struct site *site = data;

	site->runs += counting;
}

/* Under -icount QEMU runs it anew for each repetition. A CPU would retire it once. */
static void count_string(guint cpu, void *data)
{
	if (!step.repeating)
		count_run(cpu, data);
	step.repeating = step.on;
}

static void count_store(guint cpu, guint32 info, guint64 addr, void *data)
{
	struct site *site = data;
	void *hwaddr;

	if (!counting && !step.on)
		return;

	hwaddr = qemu_plugin_get_hwaddr(info, addr);
	if (!hwaddr || !qemu_plugin_hwaddr_is_io(hwaddr))
		return;

	site->mmio += counting;
	if (step.on) {
		step.rung = true;
		step.until = 0;
	}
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

static void save(const char *path, const GString *text)
{
	if (!g_file_set_contents_full(path, text->str, text->len, G_FILE_SET_CONTENTS_NONE, 0644,
				      NULL))
		errx(1, "bench plugin: cannot write %s", path);
}

static void dump(const char *path)
{
	GString *text = g_string_new(NULL);

	g_hash_table_foreach(sites, dump_site, text);
	save(path, text);
	g_string_free(text, TRUE);
}

/* Tells the model the time, and stands still until it allows more. */
static void synchronize(void)
{
	struct clock_message message = {
		step.now,
		step.on * CLOCK_STEPPING | step.leading * CLOCK_WINDOW | step.rung * CLOCK_RUNG,
	};
	bool counted = counting;

	if (TEMP_FAILURE_RETRY(send(step.fd, &message, sizeof(message), MSG_NOSIGNAL)) < 0 ||
	    TEMP_FAILURE_RETRY(read(step.fd, &message, sizeof(message))) != sizeof(message))
		errx(1, "bench plugin: the model has gone");

	step.rung = false;
	step.on = message.flags & CLOCK_STEPPING;
	step.until = step.on ? message.time : G_MAXUINT64;
	counting = step.leading || message.flags & CLOCK_WINDOW;
	if (counted && !counting) {
		g_autofree char *path = g_strdup_printf("%s.%u", out_path, step.windows++);

		dump(path);
	}
}

static void enter_lockstep(void)
{
	struct sockaddr_un address = { AF_UNIX };

	if (step.fd < 0) {
		g_strlcpy(address.sun_path, step.path ?: "", sizeof(address.sun_path));
		step.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
		if (connect(step.fd, (struct sockaddr *)&address, sizeof(address)))
			err(1, "bench plugin: clock=%s", address.sun_path);
	}
	step.on = true;
	step.now = 0;
	step.windows = 0;
	g_string_truncate(step.stamps, 0);
	synchronize();
}

static void leave_lockstep(void)
{
	g_autofree char *path = g_strdup_printf("%s.times", out_path);

	step.on = false;
	synchronize();
	save(path, step.stamps);
}

static void run_block(guint cpu, void *instructions)
{
	if (step.now >= step.until)
		synchronize();
	step.now += GPOINTER_TO_SIZE(instructions);
	step.repeating = false;
}

/* A block of nothing but a string instruction */
static void run_repetition(guint cpu, void *data)
{
	if (step.now >= step.until)
		synchronize();
	step.now += ++step.repeats % REPEATS_PER_NS == 0;
}

static void start_watching(void *data);

static void watch_anew(guint64 from)
{
	if (watch_from == from)
		return;

	/* A reset throws away the code that was translated for the old range. */
	watch_from = from;
	qemu_plugin_reset(plugin_id, start_watching, NULL);
}

static void obey(guint cpu, void *data)
{
	enum bench_marker marker = GPOINTER_TO_UINT(data);

	switch (marker) {
	case BENCH_OPEN:
	case BENCH_CLOSE:
		if (step.on) {
			step.leading = marker == BENCH_OPEN;
			synchronize();
		} else {
			counting = marker == BENCH_OPEN;
		}
		break;
	case BENCH_DUMP:
		dump(out_path);
		break;
	case BENCH_WIDEN:
		watch_anew(KERNEL_START);
		break;
	case BENCH_NARROW:
		watch_anew(MODULES_START);
		break;
	case BENCH_ENTER:
		enter_lockstep();
		break;
	case BENCH_LEAVE:
		leave_lockstep();
		break;
	case BENCH_STAMP:
		g_string_append_printf(step.stamps, "%" PRIu64 "\n", step.now);
		break;
	case BENCH_IDLE:
		break;
	}
}

static guint32 marker_in(const guint8 *code, size_t size)
{
	guint32 value;

	if (size != 7 || memcmp(code, "\x0f\x1f\x80", 3))
		return 0;

	memcpy(&value, code + 3, sizeof(value));
	value = GUINT32_FROM_LE(value);
	return value >= BENCH_OPEN && value <= BENCH_IDLE ? value : 0;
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

/* REP MOVS or REP STOS */
static bool is_string(const guint8 *code)
{
	guint8 opcode = code[(code[1] & 0xf0) == 0x40 ? 2 : 1] & 0xfe;

	return code[0] == 0xf3 && (opcode == 0xa4 || opcode == 0xaa);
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

	/* Once widened, programs can give markers too. */
	if (addr < watch_from && watch_from != KERNEL_START)
		return;

	marker = marker_in(code, qemu_plugin_insn_data(insn, code, sizeof(code)));
	if (marker && marker != BENCH_IDLE)
		qemu_plugin_register_vcpu_insn_exec_cb(insn, obey, NO_REGISTERS,
						       GUINT_TO_POINTER(marker));
	if (marker || addr < watch_from)
		return;

	site = site_at(addr);
	site->atomic = is_atomic(code);
	site->nop = is_nop(code);
	qemu_plugin_register_vcpu_insn_exec_cb(insn, is_string(code) ? count_string : count_run,
					       NO_REGISTERS, site);
	if (addr >= MODULES_START)
		qemu_plugin_register_vcpu_mem_cb(insn, count_store, NO_REGISTERS, STORES, site);
}

static void keep_time(void *block)
{
	size_t instructions = qemu_plugin_tb_n_insns(block);
	guint8 code[16] = {};

	qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, 0), code, sizeof(code));
	qemu_plugin_register_vcpu_tb_exec_cb(block, is_string(code) ? run_repetition : run_block,
					     NO_REGISTERS, GSIZE_TO_POINTER(instructions));
}

static void translated(void *block, void *data)
{
	size_t i;

	if (step.path && watch_from == KERNEL_START)
		keep_time(block);
	for (i = 0; i < qemu_plugin_tb_n_insns(block); i++)
		watch(qemu_plugin_tb_get_insn(block, i));
}

static void start_watching(void *data)
{
	qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, translated, NULL);
}

int qemu_plugin_install(guint64 id, const void *info, int argc, char **argv)
{
	if (argc < 1 || argc > 2 || !g_str_has_prefix(argv[0], "out=") ||
	    (argc == 2 && !g_str_has_prefix(argv[1], "clock="))) {
		fprintf(stderr, "bench plugin: takes out=FILE[,clock=SOCKET]\n");
		return -1;
	}

	plugin_id = id;
	out_path = g_strdup(argv[0] + strlen("out="));
	step.path = argc == 2 ? g_strdup(argv[1] + strlen("clock=")) : NULL;
	step.stamps = g_string_new(NULL);
	sites = g_hash_table_new(g_int64_hash, g_int64_equal);
	start_watching(NULL);
	return 0;
}
