/* SPDX-License-Identifier: GPL-2.0 */
/* Guest memory by bus address. */
#ifndef MODEL_CORE_DMA_H
#define MODEL_CORE_DMA_H

#include "core/base.h"

/* These record a violation and return false if a byte is not mapped for the access. */
bool dma_read(struct model *m, u64 addr, void *buf, size_t len);
bool dma_write(struct model *m, u64 addr, const void *buf, size_t len);

/* An index of the bus address ranges that the guest has mapped, for hosts to use. */
struct dma_map;

struct dma_map *dma_map_new(void);
void dma_map_free(struct dma_map *map);
/* Fails if the range is empty, wraps, or overlaps another. */
bool dma_map_add(struct dma_map *map, u64 addr, u64 len, void *memory, bool writable);
/* Unmaps every byte of the range, which may cover many mappings, parts of them, or none. */
void dma_map_remove(struct dma_map *map, u64 addr, u64 len);
/* The memory at @addr, or NULL. Cuts *@len to what is contiguous. */
void *dma_map_find(struct dma_map *map, u64 addr, size_t *len, bool write);

#endif
