// SPDX-License-Identifier: GPL-2.0
#include "core/internal.h"

struct mapping {
	u64 first, last;
	u8 *memory;
	bool writable;
};

struct dma_map {
	GTree *tree;
	/* Without an IOMMU nearly every access falls in one mapping. */
	struct mapping *recent;
};

/* Mappings never overlap, so a range compares equal to any mapping that it touches. */
static int compare(const void *left, const void *right, void *unused)
{
	const struct mapping *a = left, *b = right;

	if (a->last < b->first)
		return -1;
	return a->first > b->last;
}

static struct mapping *lookup(struct dma_map *map, u64 first, u64 last)
{
	struct mapping range = { first, last };

	return g_tree_lookup(map->tree, &range);
}

static void insert(struct dma_map *map, u64 first, u64 last, u8 *memory, bool writable)
{
	struct mapping *mapping = g_new(struct mapping, 1);

	*mapping = (struct mapping){ first, last, memory, writable };
	g_tree_insert(map->tree, mapping, mapping);
}

struct dma_map *dma_map_new(void)
{
	struct dma_map *map = g_new0(struct dma_map, 1);

	map->tree = g_tree_new_full(compare, NULL, g_free, NULL);
	return map;
}

void dma_map_free(struct dma_map *map)
{
	g_tree_destroy(map->tree);
	g_free(map);
}

bool dma_map_add(struct dma_map *map, u64 addr, u64 len, void *memory, bool writable)
{
	u64 last = addr + len - 1;

	if (!len || last < addr || lookup(map, addr, last))
		return false;
	insert(map, addr, last, memory, writable);
	return true;
}

void dma_map_remove(struct dma_map *map, u64 addr, u64 len)
{
	u64 last = addr + len - 1 < addr ? UINT64_MAX : addr + len - 1;
	struct mapping *found;

	map->recent = NULL;
	while (len && (found = lookup(map, addr, last))) {
		struct mapping old = *found;

		g_tree_remove(map->tree, &old);
		if (old.first < addr)
			insert(map, old.first, addr - 1, old.memory, old.writable);
		if (old.last > last)
			insert(map, last + 1, old.last, old.memory + (last + 1 - old.first),
			       old.writable);
	}
}

void *dma_map_find(struct dma_map *map, u64 addr, size_t *len, bool write)
{
	struct mapping *found = map->recent;

	if (!found || addr < found->first || addr > found->last)
		found = lookup(map, addr, addr);
	if (!found || (write && !found->writable))
		return NULL;
	map->recent = found;
	if (*len > found->last - addr)
		*len = found->last - addr + 1;
	return found->memory + (addr - found->first);
}

static void *translate(struct model *m, u64 addr, size_t *len, bool write)
{
	void *memory = m->core->ops->memory(m->core->host, addr, len, write);

	if (!memory)
		violation(m, "stray-dma", "bus address %#" PRIx64 " is not mapped for %s", addr,
			  write ? "writing" : "reading");
	return memory;
}

bool dma_read(struct model *m, u64 addr, void *buf, size_t len)
{
	for (size_t done = 0, step; done < len; done += step) {
		void *memory;

		step = len - done;
		memory = translate(m, addr + done, &step, false);
		if (!memory)
			return false;
		memcpy((u8 *)buf + done, memory, step);
	}
	return true;
}

bool dma_write(struct model *m, u64 addr, const void *buf, size_t len)
{
	for (size_t done = 0, step; done < len; done += step) {
		void *memory;

		step = len - done;
		memory = translate(m, addr + done, &step, true);
		if (!memory)
			return false;
		memcpy(memory, (const u8 *)buf + done, step);
	}
	return true;
}
