/* SPDX-License-Identifier: GPL-2.0 */
/* Tables that hand out small numbers, from 1, and map them to objects. */
#ifndef MODEL_CORE_IDS_H
#define MODEL_CORE_IDS_H

#include "core/base.h"

/* All zeros is an empty table. */
struct id_table {
	void **slots;
	u32 capacity;
	u32 used;
	u32 lowest;	/* no id from 1 to this one is free */
	u32 last;	/* the id given most recently */
};

/* Returns an id below @limit, or 0 if there is none. The option id_reuse says which. */
u32 id_alloc(struct model *m, struct id_table *table, u32 limit, void *object);
/* Takes one given id, which must be free. */
void id_claim(struct id_table *table, u32 id, void *object);
void id_free(struct id_table *table, u32 id);
/* Empties the table, passing each object to @release unless that is NULL. */
void id_table_clear(struct id_table *table, void (*release)(void *object));

static inline void *id_find(const struct id_table *table, u32 id)
{
	return id < table->capacity ? table->slots[id] : NULL;
}

#endif
