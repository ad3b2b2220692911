// SPDX-License-Identifier: GPL-2.0
/*
 * Leaves the lab's virtio devices out of system sleep. Linux 6.1 resets them all, and its 9p
 * transport does not recover, so the guest would lose the directory that it shares with the tests.
 */
#include <linux/module.h>
#include <linux/pci.h>

static int __init keep_awake_init(void)
{
	struct pci_dev *pdev = NULL;

	while ((pdev = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, PCI_ANY_ID, pdev)))
		dev_pm_syscore_device(&pdev->dev, true);
	return 0;
}
module_init(keep_awake_init);

MODULE_DESCRIPTION("Leave virtio devices out of system sleep");
MODULE_LICENSE("GPL");
