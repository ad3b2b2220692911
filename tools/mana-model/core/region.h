/* SPDX-License-Identifier: GPL-2.0 */
/* DMA regions: lists of equal pages that back rings and memory regions. */
#ifndef MODEL_CORE_REGION_H
#define MODEL_CORE_REGION_H

#include "core/base.h"

struct region {
	u64 handle;	/* 0 once an object has taken the region */
	u64 length;
	u32 offset;	/* of byte 0 in the first page */
	u32 page_shift;
	u32 page_count;
	u32 pages_known;
	u64 *pages;
};

/*
 * A create command looks its regions up, and takes them only once nothing can
 * fail. region_get() records a violation and returns NULL unless the region is
 * complete and still the driver's. Whoever takes a region frees it.
 */
struct region *region_get(struct model *m, u64 handle);
void region_take(struct model *m, struct region *region);
void region_free(struct model *m, struct region *region);

/* The bytes must lie inside the region. False means stray DMA. */
bool region_read(struct model *m, const struct region *region, u64 at, void *buf, size_t len);
bool region_write(struct model *m, const struct region *region, u64 at, const void *buf,
		  size_t len);

bool page_shift_supported(struct model *m, u32 page_shift);

#endif
