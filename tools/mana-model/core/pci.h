/* SPDX-License-Identifier: GPL-2.0 */
/* The PCI function as a host sees it. Call model_run() after a batch of writes. */
#ifndef MODEL_CORE_PCI_H
#define MODEL_CORE_PCI_H

#include "core/base.h"

#define PCI_CONFIG_BYTES	4096
#define BAR0_BYTES		(8U << 20)
#define BAR4_BYTES		(16U << 10)	/* the MSI-X table, which the host keeps */

#define BAR0_SMC		0x1000
#define BAR0_DOORBELLS		0x10000	/* user space maps them, in CPU pages of up to 64 KiB */

#define DOORBELL_CQ_MODERATION	0x820
#define DOORBELL_EQ		0xff8

/* The bytes must lie inside the region. */
void pci_config_read(struct model *m, u32 offset, void *buf, u32 len);
void pci_config_write(struct model *m, u32 offset, const void *buf, u32 len);
void bar0_read(struct model *m, u32 offset, void *buf, u32 len);
void bar0_write(struct model *m, u32 offset, const void *buf, u32 len);

#endif
