// SPDX-License-Identifier: GPL-2.0
#include "core/ids.h"
#include "core/model.h"

static u32 first_free(const struct id_table *table, u32 after, u32 limit)
{
	for (u32 id = after + 1; id < limit; id++)
		if (!id_find(table, id))
			return id;
	return 0;
}

void id_claim(struct id_table *table, u32 id, void *object)
{
	if (id >= table->capacity) {
		u32 capacity = MAX(64, 2 * id);

		table->slots = g_renew(void *, table->slots, capacity);
		memset(table->slots + table->capacity, 0,
		       (capacity - table->capacity) * sizeof(void *));
		table->capacity = capacity;
	}
	table->slots[id] = object;
	table->used++;
}

u32 id_alloc(struct model *m, struct id_table *table, u32 limit, void *object)
{
	u32 id = 0;

	if (m->opt.id_reuse == ID_REUSE_LATE)
		id = first_free(table, table->last, limit);
	if (!id) {
		id = first_free(table, table->lowest, limit);
		if (!id)
			return 0;
		table->lowest = id;
	}
	table->last = id;
	id_claim(table, id, object);
	return id;
}

void id_free(struct id_table *table, u32 id)
{
	if (!id_find(table, id))
		return;
	table->slots[id] = NULL;
	table->used--;
	table->lowest = MIN(table->lowest, id - 1);
}

void id_table_clear(struct id_table *table, void (*release)(void *object))
{
	for (u32 id = 0; release && id < table->capacity; id++)
		if (table->slots[id])
			release(table->slots[id]);
	g_free(table->slots);
	*table = (struct id_table){};
}
