// SPDX-License-Identifier: GPL-2.0
#include "core/internal.h"

/* Handles fill both halves of their 64 bits, so that a driver that cuts one short fails. */
#define HANDLE_BASE 0x4d41000000000000ULL

static const char *const kind_names[OBJECT_KINDS] = {
	[OBJECT_REGION] = "region",
	[OBJECT_PD] = "pd",
	[OBJECT_MR] = "mr",
	[OBJECT_MW] = "mw",
	[OBJECT_DM] = "dm",
	[OBJECT_WQ] = "ethernet_wq",
	[OBJECT_ADAPTER] = "adapter",
	[OBJECT_CQ] = "cq",
	[OBJECT_QP] = "qp",
};

const char *object_kind_name(enum object_kind kind)
{
	return kind_names[kind];
}

u64 object_add(struct model *m, enum object_kind kind, void *object)
{
	u64 handle = HANDLE_BASE + ++m->core->last_handle;

	g_hash_table_insert(m->core->objects[kind].by_handle, g_memdup2(&handle, sizeof(handle)),
			    object);
	return handle;
}

void object_remove(struct model *m, enum object_kind kind, u64 handle)
{
	g_hash_table_remove(m->core->objects[kind].by_handle, &handle);
}

void *object_find(struct model *m, enum object_kind kind, u64 handle)
{
	return g_hash_table_lookup(m->core->objects[kind].by_handle, &handle);
}

void *object_get(struct model *m, enum object_kind kind, u64 handle)
{
	void *object = object_find(m, kind, handle);

	/* A driver cannot know which objects a suspension has dropped. */
	if (!object && (kind < OBJECT_ADAPTER || handle - HANDLE_BASE - 1 >= m->core->forgotten))
		violation(m, "handle", "no %s has the handle %#" PRIx64, kind_names[kind], handle);
	return object;
}

u32 object_count(struct model *m, enum object_kind kind)
{
	return g_hash_table_size(m->core->objects[kind].by_handle);
}

static int compare_handles(const void *left, const void *right)
{
	u64 a = *(const u64 *)left, b = *(const u64 *)right;

	return (a > b) - (a < b);
}

GList *object_list(struct model *m, enum object_kind kind)
{
	GHashTable *table = m->core->objects[kind].by_handle;
	GList *list = g_list_sort(g_hash_table_get_keys(table), compare_handles);

	for (GList *item = list; item; item = item->next)
		item->data = g_hash_table_lookup(table, item->data);
	return list;
}

void object_free_all(struct model *m, enum object_kind kind,
		     void (*release)(struct model *m, void *object))
{
	GList *list = object_list(m, kind);

	for (GList *item = list; item; item = item->next)
		release(m, item->data);
	g_list_free(list);
}
