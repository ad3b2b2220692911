/* SPDX-License-Identifier: GPL-2.0 */
/* An entry of the key table. memory.c makes them and key.c uses them. */
#ifndef MODEL_CORE_MR_H
#define MODEL_CORE_MR_H

#include "core/internal.h"

#define KEY_INDEX(key)	((key) >> 8)

struct device_memory {
	u64 handle;
	u64 length;
	u32 users;
	u8 bytes[];
};

struct mr {
	u64 handle;
	enum mana_mr_type type;
	struct pd *pd;
	u32 lkey, rkey;
	u32 access;
	bool valid;	/* never for a window: no work request is known that binds one */
	u64 iova;
	u64 length;
	struct region *region;		/* a fast MR's has room for its greatest size */
	struct device_memory *dm;
	u64 dm_offset;
};

/* Indexes for MRs, windows and the devices' own keys. */
static inline u32 key_table_size(const struct model *m)
{
	return m->opt.max_mr + m->opt.max_mw + DEVICE_TYPES;
}

#endif
