// SPDX-License-Identifier: GPL-2.0
/* Configuration space and BAR0. The host emulates BAR addresses and the MSI-X table. */
#include <linux/pci_regs.h>

#include "core/internal.h"

#define CAP_EXPRESS	0x40
#define CAP_MSIX	0x80
#define MSIX_BAR	4
#define MSIX_PBA	0x2000
#define CLASS_ETHERNET	0x0200

static_assert(BAR0_DOORBELLS + DOORBELL_PAGES * DEVICE_PAGE <= BAR0_BYTES);

void pci_reset(struct model *m)
{
	u8 *config = m->core->config;

	memset(config, 0, PCI_CONFIG_BYTES);
	put_le16(config + PCI_VENDOR_ID, 0x1414);
	put_le16(config + PCI_DEVICE_ID, 0x00ba);
	put_le16(config + PCI_STATUS, PCI_STATUS_CAP_LIST);
	config[PCI_REVISION_ID] = 1;
	put_le16(config + PCI_CLASS_DEVICE, CLASS_ETHERNET);
	put_le32(config + PCI_BASE_ADDRESS_0, PCI_BASE_ADDRESS_MEM_TYPE_64);
	put_le32(config + PCI_BASE_ADDRESS_4, PCI_BASE_ADDRESS_MEM_TYPE_64);
	config[PCI_CAPABILITY_LIST] = CAP_EXPRESS;

	config[CAP_EXPRESS] = PCI_CAP_ID_EXP;
	config[CAP_EXPRESS + PCI_CAP_LIST_NEXT] = CAP_MSIX;
	put_le16(config + CAP_EXPRESS + PCI_EXP_FLAGS, 2);	/* version 2, an endpoint */
	put_le32(config + CAP_EXPRESS + PCI_EXP_DEVCAP, PCI_EXP_DEVCAP_FLR | PCI_EXP_DEVCAP_RBER);

	config[CAP_MSIX] = PCI_CAP_ID_MSIX;
	put_le16(config + CAP_MSIX + PCI_MSIX_FLAGS, VECTORS_MAX - 1);
	put_le32(config + CAP_MSIX + PCI_MSIX_TABLE, MSIX_BAR);
	put_le32(config + CAP_MSIX + PCI_MSIX_PBA, MSIX_PBA | MSIX_BAR);
}

void pci_config_read(struct model *m, u32 offset, void *buf, u32 len)
{
	memcpy(buf, m->core->config + offset, len);
}

static u8 writable_bits(u32 offset)
{
	switch (offset) {
	case PCI_COMMAND:
	case PCI_COMMAND + 1:
	case PCI_CACHE_LINE_SIZE:
	case PCI_INTERRUPT_LINE:
	case CAP_EXPRESS + PCI_EXP_DEVCTL:
		return 0xff;
	case CAP_EXPRESS + PCI_EXP_DEVCTL + 1:
		return (u8)~(PCI_EXP_DEVCTL_BCR_FLR >> 8);
	case CAP_MSIX + PCI_MSIX_FLAGS + 1:
		return (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) >> 8;
	default:
		return 0;
	}
}

void pci_config_write(struct model *m, u32 offset, const void *buf, u32 len)
{
	const u8 *byte = buf;

	for (; len; len--, offset++, byte++) {
		u8 *config = m->core->config + offset;
		u8 mask = writable_bits(offset);

		*config = (*config & ~mask) | (*byte & mask);
		if (offset == CAP_EXPRESS + PCI_EXP_DEVCTL + 1 &&
		    *byte & (PCI_EXP_DEVCTL_BCR_FLR >> 8))
			model_reset(m);
	}
}

void bar0_read(struct model *m, u32 offset, void *buf, u32 len)
{
	u8 registers[0x28] = { 1, 0, 0, 1 };	/* version 1.0.1 */

	put_le64(registers + 0x08, BAR0_DOORBELLS);
	put_le16(registers + 0x10, DEVICE_PAGE);
	put_le64(registers + 0x18, BAR0_SMC);
	put_le16(registers + 0x20, SMC_BYTES);

	for (u8 *byte = buf; len; len--, offset++, byte++) {
		if (offset < sizeof(registers))
			*byte = registers[offset];
		else if (offset - BAR0_SMC < SMC_BYTES)
			*byte = m->core->smc[offset - BAR0_SMC];
		else
			*byte = 0;
	}
}

static bool doorbell_write(struct model *m, u32 page, u32 offset, u64 value)
{
	switch (offset) {
	case MANA_DB_SQ:
	case MANA_DB_RQ:
		wq_doorbell(m, offset == MANA_DB_SQ, page, value);
		return true;
	case MANA_DB_PSN:
		wq_client_doorbell(m, page, value);
		return true;
	case MANA_DB_CQ:
		cq_doorbell(m, page, value);
		return true;
	case DOORBELL_CQ_MODERATION:
		cq_moderation_doorbell(m, page, value);
		return true;
	case DOORBELL_EQ:
		eq_doorbell(m, page, value);
		return true;
	default:
		return false;
	}
}

void bar0_write(struct model *m, u32 offset, const void *buf, u32 len)
{
	model_enter(m);
	if (offset >= BAR0_DOORBELLS) {
		u32 page = (offset - BAR0_DOORBELLS) / DEVICE_PAGE;

		if (len == 8 && doorbell_write(m, page, offset % DEVICE_PAGE, get_le64(buf)))
			return;
		m->core->count.doorbells_dropped++;
		if (!doorbell_page_is_kernel(m, page))
			return;
	} else if (offset - BAR0_SMC < SMC_BYTES && len == 4 && offset % 4 == 0) {
		memcpy(m->core->smc + (offset - BAR0_SMC), buf, len);
		if (offset + len == BAR0_SMC + SMC_BYTES)
			smc_request(m);
		return;
	}
	violation(m, "register", "a write of %u bytes at offset %#x of BAR0", len, offset);
}
