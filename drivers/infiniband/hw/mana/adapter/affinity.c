// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing a completion vector that interrupts the CPU which has asked for the I/O.
 *
 * The block layer gives each queue its CPUs, and the NVMe host asks for vector n for queue n.
 * mana.ko places its interrupts in another order, so renumber the vectors by where they are when a
 * kernel CQ is made. That is exact for one queue on each online CPU, which is NVMe's default.
 *
 * mana.ko allows an interrupt on every thread of a core, and the kernel may choose the same thread
 * for two of them. One is then narrowed to the other thread. They serve Ethernet too, so none is
 * moved to a CPU that its affinity does not have.
 */

#include <linux/blk-mq.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/pci.h>

#include "adapter/cmd.h"

#define MANA_NO_VECTOR	U32_MAX

/**
 * struct mana_vector_map - the vectors that queues have got so far
 * @ad: the adapter
 * @queue_of: by CPU
 * @vector_of: by queue. With fewer vectors than queues, consumers start again from the first.
 * @taken: a bit for each vector
 */
struct mana_vector_map {
	const struct mana_adapter *ad;
	u32 *queue_of;
	u32 *vector_of;
	unsigned long *taken;
};

/* Give @vector to the first queue without one that has a CPU in @cpus, and return that CPU. */
static int mana_vector_place(struct mana_vector_map *map, u32 vector, const struct cpumask *cpus)
{
	int cpu;

	for_each_cpu_and(cpu, cpus, cpu_online_mask) {
		u32 *place = &map->vector_of[map->queue_of[cpu] % map->ad->nr_vectors];

		if (*place == MANA_NO_VECTOR) {
			*place = vector;
			__set_bit(vector, map->taken);
			return cpu;
		}
	}
	return -ENOENT;
}

static int mana_vector_irq(const struct mana_adapter *ad, u32 vector)
{
	return pci_irq_vector(to_pci_dev(ad->dma_dev), ad->eqs[1 + vector]->eq.msix_index);
}

static u32 mana_vector_choose(struct mana_vector_map *map, u32 queue)
{
	u32 count = map->ad->nr_vectors, vector, skip = 0;
	int irq, cpu;

	for (vector = 0; vector < count; vector++) {
		irq = mana_vector_irq(map->ad, vector);
		if (irq >= 0)
			mana_vector_place(map, vector, irq_get_effective_affinity_mask(irq));
	}

	for (vector = 0; vector < count && map->vector_of[queue] == MANA_NO_VECTOR; vector++) {
		irq = mana_vector_irq(map->ad, vector);
		if (irq < 0 || test_bit(vector, map->taken))
			continue;
		cpu = mana_vector_place(map, vector, irq_get_affinity_mask(irq));
		if (map->vector_of[queue] == vector)
			irq_set_affinity(irq, cpumask_of(cpu));
	}
	if (map->vector_of[queue] != MANA_NO_VECTOR)
		return map->vector_of[queue];

	/* The queues that are left get the vectors that are left, so that none is shared. */
	while (queue--)
		skip += map->vector_of[queue] == MANA_NO_VECTOR;
	for_each_clear_bit(vector, map->taken, count)
		if (!skip--)
			break;
	return vector;
}

/**
 * mana_ib_local_vector() - the vector for a kernel CQ
 * @ad: between mana_ib_adapter_get() and its put
 * @queue: the vector that its consumer has asked for
 *
 * Return: the vector, or @queue if there is no memory.
 */
u32 mana_ib_local_vector(const struct mana_adapter *ad, u32 queue)
{
	u32 *queue_of __free(kfree) = kcalloc(nr_cpu_ids, sizeof(u32), GFP_KERNEL);
	u32 *vector_of __free(kfree) = kmalloc_array(ad->nr_vectors, sizeof(u32), GFP_KERNEL);
	unsigned long *taken __free(kfree) = kcalloc(BITS_TO_LONGS(ad->nr_vectors), sizeof(long),
						     GFP_KERNEL);
	struct blk_mq_queue_map queues = { .mq_map = queue_of, .nr_queues = num_online_cpus() };
	struct mana_vector_map map = { ad, queue_of, vector_of, taken };

	if (!IS_ENABLED(CONFIG_BLOCK) || !queue_of || !vector_of || !taken)
		return queue;

	blk_mq_map_queues(&queues);
	memset32(vector_of, MANA_NO_VECTOR, ad->nr_vectors);
	return mana_vector_choose(&map, queue);
}
