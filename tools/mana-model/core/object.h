/* SPDX-License-Identifier: GPL-2.0 */
/* The handles by which commands name objects. A handle is never used twice. */
#ifndef MODEL_CORE_OBJECT_H
#define MODEL_CORE_OBJECT_H

#include "core/base.h"

enum object_kind {
	OBJECT_REGION,
	OBJECT_PD,
	OBJECT_MR,
	OBJECT_MW,
	OBJECT_DM,
	OBJECT_WQ,	/* an Ethernet work queue with its CQ */
	OBJECT_ADAPTER,
	OBJECT_CQ,
	OBJECT_QP,
	OBJECT_KINDS
};

const char *object_kind_name(enum object_kind kind);

u64 object_add(struct model *m, enum object_kind kind, void *object);
void object_remove(struct model *m, enum object_kind kind, u64 handle);
/* NULL if no live object of this kind has the handle. */
void *object_find(struct model *m, enum object_kind kind, u64 handle);
/* For a handle from the driver: the same, but a miss is a violation. */
void *object_get(struct model *m, enum object_kind kind, u64 handle);
u32 object_count(struct model *m, enum object_kind kind);
/* The live objects of a kind, oldest first. The caller frees the list with g_list_free(). */
GList *object_list(struct model *m, enum object_kind kind);
/* @release must call object_remove(). */
void object_free_all(struct model *m, enum object_kind kind,
		     void (*release)(struct model *m, void *object));

#endif
