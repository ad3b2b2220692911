/* SPDX-License-Identifier: GPL-2.0 */
/* Send and receive queues: the rings that the device reads. */
#ifndef MODEL_CORE_WQ_H
#define MODEL_CORE_WQ_H

#include "core/key.h"
#include "core/region.h"

#define WQE_UNIT	32
#define SQ_WQE_MAX	512
#define RQ_WQE_MAX	256
#define WQE_SGES_MAX	31
#define WQ_ID_GROUP	4

struct wq;

/* Handlers only take note. The work is done when the model next runs. */
struct wq_ops {
	/* wq->tail is up to date. @count is bits 31:24 of the doorbell. May be NULL. */
	void (*doorbell)(struct model *m, struct wq *wq, u8 count);
	/* A write to offset 0x408. NULL if the queue takes none. */
	void (*client_doorbell)(struct model *m, struct wq *wq, u8 kind, u32 value);
};

/* Embedded in its owner. Positions are bytes since creation, modulo 2^32. */
struct wq {
	const struct wq_ops *ops;
	struct region *region;	/* NULL while the queue is closed */
	u32 id;
	u32 page;	/* of its doorbell */
	u32 size;	/* the largest power of two within the region */
	u32 tail;	/* from the last doorbell */
	u32 head;	/* the oldest WQE that the owner still needs */
	bool is_sq;
	/* Set by the owner once it reads no more: tail may then lap head. */
	bool stopped;
};

struct wqe {
	u32 size;	/* a multiple of WQE_UNIT */
	u32 word0;	/* the two header words */
	u32 word1;
	u32 oob_size;	/* 8, 24 or 32 bytes, from raw + 8 */
	u32 sge_count;	/* without the padding */
	u32 sge_padding;
	struct sge sge[WQE_SGES_MAX];
	u8 raw[SQ_WQE_MAX] __attribute__((__aligned__(8)));
};

enum wqe_result {
	WQE_OK,
	WQE_NONE,	/* the position is the tail */
	WQE_CORRUPT,	/* a violation has been recorded, as for WQE_DMA */
	WQE_DMA,
};

/*
 * Ids come in aligned groups of WQ_ID_GROUP, from one pool for send queues and
 * one for receive queues. Returns the first of a group that is neither group 0
 * nor @avoid, or 0 if none is left.
 */
u32 wq_ids_alloc(struct model *m, bool is_sq, u32 avoid);
void wq_ids_free(struct model *m, bool is_sq, u32 first);

/*
 * Whether @region is a ring followed by @trailer bytes, and @page a doorbell
 * page in use. If not, records a violation.
 */
bool wq_check(struct model *m, const struct region *region, u32 trailer, u32 page);
/* Takes the region and starts to accept doorbells. @id must not be open already. */
void wq_open(struct model *m, struct wq *wq, const struct wq_ops *ops, bool is_sq, u32 id,
	     struct region *region, u32 page);
/* Frees the region. Does nothing to a queue that is not open. */
void wq_close(struct model *m, struct wq *wq);
struct wq *wq_find(struct model *m, bool is_sq, u32 id);

/* Fetches from guest memory the WQE that starts at @position. It must end by the tail. */
enum wqe_result wq_fetch(struct model *m, const struct wq *wq, u32 position, struct wqe *wqe);

void wq_doorbell(struct model *m, bool is_sq, u32 page, u64 value);
void wq_client_doorbell(struct model *m, u32 page, u64 value);

#endif
