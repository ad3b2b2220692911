/* SPDX-License-Identifier: GPL-2.0 */
/* What we use of QEMU's plugin interface, whose header Debian does not package. */
#ifndef _BENCH_PLUGIN_API_H
#define _BENCH_PLUGIN_API_H

#include <glib.h>
#include <stdbool.h>

/* QEMU refuses a plugin of a version that it no longer supports. */
#define PLUGIN_API_VERSION	7

#define NO_REGISTERS	0
#define STORES		2

void qemu_plugin_register_vcpu_tb_trans_cb(guint64 id, void (*cb)(void *block, void *data),
					   void *data);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*cb)(guint cpu, void *data),
					  int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(void *insn, void (*cb)(guint cpu, void *data),
					    int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(void *insn,
				      void (*cb)(guint cpu, guint32 info, guint64 addr, void *data),
				      int flags, int direction, void *data);
void qemu_plugin_reset(guint64 id, void (*cb)(void *data), void *data);
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
size_t qemu_plugin_insn_data(const void *insn, void *dest, size_t size);
guint64 qemu_plugin_insn_vaddr(const void *insn);
void *qemu_plugin_get_hwaddr(guint32 info, guint64 addr);
bool qemu_plugin_hwaddr_is_io(const void *hwaddr);
int qemu_plugin_install(guint64 id, const void *info, int argc, char **argv);

#endif /* _BENCH_PLUGIN_API_H */
