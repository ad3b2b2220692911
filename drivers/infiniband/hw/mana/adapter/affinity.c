// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing a completion vector that interrupts the CPU which has asked for the I/O.
 *
 * The block layer gives each queue its CPUs, and the NVMe host asks for vector n for queue n.
 * mana.ko places its interrupts in another order. They serve Ethernet too, so leave them where
 * they are, and renumber the vectors by where they are when a kernel CQ is made. That is exact for
 * one queue on each online CPU, which is NVMe's default.
 */

#include <linux/blk-mq.h>
#include <linux/irq.h>
#include <linux/pci.h>

#include "adapter/cmd.h"

#define MANA_NO_VECTOR	U32_MAX

static unsigned int mana_vector_cpu(const struct mana_adapter *ad, u32 vector)
{
	int irq = pci_irq_vector(to_pci_dev(ad->dma_dev), ad->eqs[1 + vector]->eq.msix_index);
	const struct cpumask *cpus = irq < 0 ? NULL : irq_get_effective_affinity_mask(irq);

	return cpus ? min(cpumask_first(cpus), nr_cpu_ids - 1) : 0;
}

/**
 * mana_ib_local_vector() - the vector for a kernel CQ
 * @ad: between mana_ib_adapter_get() and its put
 * @queue: the vector that its consumer has asked for
 *
 * Queues with no interrupt on their CPUs get the vectors that are left over, so none is shared.
 *
 * Return: the vector, or @queue if there is no memory.
 */
u32 mana_ib_local_vector(const struct mana_adapter *ad, u32 queue)
{
	u32 count = ad->nr_vectors, nr_spare = 0, skip = 0, i;
	u32 *queue_of __free(kfree) = kcalloc(nr_cpu_ids, sizeof(u32), GFP_KERNEL);
	u32 *vector_of __free(kfree) = kmalloc_array(count, sizeof(u32), GFP_KERNEL);
	u32 *spare __free(kfree) = kmalloc_array(count, sizeof(u32), GFP_KERNEL);
	struct blk_mq_queue_map map = { .mq_map = queue_of, .nr_queues = num_online_cpus() };

	if (!IS_ENABLED(CONFIG_BLOCK) || !queue_of || !vector_of || !spare)
		return queue;

	blk_mq_map_queues(&map);
	memset32(vector_of, MANA_NO_VECTOR, count);
	for (i = 0; i < count; i++) {
		/* With fewer vectors than queues, consumers start again from the first. */
		u32 *place = &vector_of[queue_of[mana_vector_cpu(ad, i)] % count];

		if (*place == MANA_NO_VECTOR)
			*place = i;
		else
			spare[nr_spare++] = i;
	}
	if (vector_of[queue] != MANA_NO_VECTOR)
		return vector_of[queue];

	for (i = 0; i < queue; i++)
		skip += vector_of[i] == MANA_NO_VECTOR;
	return spare[skip];
}
