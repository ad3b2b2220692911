// SPDX-License-Identifier: GPL-2.0
#include "core/internal.h"

static const char *kind_of(bool is_sq)
{
	return is_sq ? "SQ" : "RQ";
}

u32 wq_ids_alloc(struct model *m, bool is_sq, u32 avoid)
{
	struct id_table *groups = &m->core->wq_groups[is_sq];
	u32 group = id_alloc(m, groups, m->opt.max_queues, groups);

	if (group && group * WQ_ID_GROUP == avoid) {
		u32 other = id_alloc(m, groups, m->opt.max_queues, groups);

		id_free(groups, group);
		group = other;
	}
	return group * WQ_ID_GROUP;
}

void wq_ids_free(struct model *m, bool is_sq, u32 first)
{
	id_free(&m->core->wq_groups[is_sq], first / WQ_ID_GROUP);
}

bool wq_check(struct model *m, const struct region *region, u32 trailer, u32 page)
{
	return ring_check(m, region, trailer, page);
}

struct wq *wq_find(struct model *m, bool is_sq, u32 id)
{
	return id_find(&m->core->wqs[is_sq], id);
}

void wq_open(struct model *m, struct wq *wq, const struct wq_ops *ops, bool is_sq, u32 id,
	     struct region *region, u32 page)
{
	g_assert(!wq_find(m, is_sq, id));
	region_take(m, region);
	*wq = (struct wq){
		.ops = ops,
		.region = region,
		.id = id,
		.page = page,
		.size = BIT(g_bit_storage(region->length) - 1),
		.is_sq = is_sq,
	};
	id_claim(&m->core->wqs[is_sq], id, wq);
}

void wq_close(struct model *m, struct wq *wq)
{
	if (!wq->region)
		return;
	id_free(&m->core->wqs[wq->is_sq], wq->id);
	region_free(m, g_steal_pointer(&wq->region));
}

static bool ring_read(struct model *m, const struct wq *wq, u32 position, u8 *buf, u32 len)
{
	u32 at = position & (wq->size - 1);
	u32 first = MIN(len, wq->size - at);

	return region_read(m, wq->region, at, buf, first) &&
	       region_read(m, wq->region, 0, buf + first, len - first);
}

static enum wqe_result corrupt(struct model *m, const struct wq *wq, u32 position,
			       const struct wqe *wqe, const char *why)
{
	violation(m, "wqe-format", "%s %u at byte %u, header %08x %08x: %s", kind_of(wq->is_sq),
		  wq->id, position, wqe->word0, wqe->word1, why);
	return WQE_CORRUPT;
}

enum wqe_result wq_fetch(struct model *m, const struct wq *wq, u32 position, struct wqe *wqe)
{
	u32 places, oob_code, sge_start;

	if (position == wq->tail)
		return WQE_NONE;
	if (!ring_read(m, wq, position, wqe->raw, WQE_UNIT))
		return WQE_DMA;

	wqe->word0 = get_le32(wqe->raw);
	wqe->word1 = get_le32(wqe->raw + 4);
	places = FIELD_GET(MANA_WQE_NUM_SGES, wqe->word1);
	oob_code = FIELD_GET(MANA_WQE_OOB_SIZE, wqe->word1);
	wqe->sge_padding = wq->is_sq ? FIELD_GET(MANA_WQE_PAD_SGES, wqe->word0) : 0;

	if (oob_code == MANA_OOB_RECV)
		wqe->oob_size = 8;
	else if (oob_code == MANA_OOB_SHORT && wq->is_sq)
		wqe->oob_size = 24;
	else if (oob_code == MANA_OOB_LONG && wq->is_sq)
		wqe->oob_size = 32;
	else
		return corrupt(m, wq, position, wqe, "bad OOB size");

	sge_start = round_up(sizeof(struct mana_wqe_hdr) + wqe->oob_size, sizeof(struct mana_sge));
	wqe->size = round_up(sge_start + places * sizeof(struct mana_sge), WQE_UNIT);
	if (places <= wqe->sge_padding)
		return corrupt(m, wq, position, wqe, "no SGE");
	if (wqe->size > (wq->is_sq ? SQ_WQE_MAX : RQ_WQE_MAX))
		return corrupt(m, wq, position, wqe, "too many SGEs");
	if (wqe->size > wq->tail - position)
		return corrupt(m, wq, position, wqe, "it ends beyond the doorbell");
	if (!ring_read(m, wq, position + WQE_UNIT, wqe->raw + WQE_UNIT, wqe->size - WQE_UNIT))
		return WQE_DMA;

	wqe->sge_count = places - wqe->sge_padding;
	for (u32 i = 0; i < wqe->sge_count; i++) {
		const struct mana_sge *sge = (const struct mana_sge *)(wqe->raw + sge_start) + i;

		wqe->sge[i].addr = le64_to_cpu(sge->addr);
		wqe->sge[i].key = le32_to_cpu(sge->key);
		wqe->sge[i].length = le32_to_cpu(sge->length);
	}
	return WQE_OK;
}

static struct wq *doorbell_wq(struct model *m, bool is_sq, u32 page, u64 value)
{
	u32 id = FIELD_GET(MANA_DB_ID, value);
	struct wq *wq = wq_find(m, is_sq, id);

	return doorbell_accept(m, kind_of(is_sq), id, page, wq ? wq->page : 0) ? wq : NULL;
}

static const char *tail_fault(const struct wq *wq, u32 tail)
{
	if (tail % WQE_UNIT)
		return "doorbell-unaligned";
	if (wq->stopped)
		return NULL;
	if ((s32)(tail - wq->tail) < 0)
		return "doorbell-backwards";
	return tail - wq->head > wq->size ? "wq-overflow" : NULL;
}

void wq_doorbell(struct model *m, bool is_sq, u32 page, u64 value)
{
	struct wq *wq = doorbell_wq(m, is_sq, page, value);
	u32 tail = FIELD_GET(MANA_DB_VALUE, value);
	const char *rule;

	if (is_sq)
		m->core->count.sq_doorbells++;
	else
		m->core->count.rq_doorbells++;
	if (!wq)
		return;

	rule = tail_fault(wq, tail);
	if (rule) {
		m->core->count.doorbells_dropped++;
		violation(m, rule, "%s %u of %u bytes: tail %u, after %u, with the head at %u",
			  kind_of(is_sq), wq->id, wq->size, tail, wq->tail, wq->head);
		return;
	}
	wq->tail = tail;
	if (wq->ops && wq->ops->doorbell)
		wq->ops->doorbell(m, wq, FIELD_GET(MANA_DB_COUNT, value));
}

void wq_client_doorbell(struct model *m, u32 page, u64 value)
{
	struct wq *wq = doorbell_wq(m, false, page, value);

	m->core->count.client_doorbells++;
	if (!wq)
		return;
	if (wq->ops && wq->ops->client_doorbell)
		wq->ops->client_doorbell(m, wq, FIELD_GET(MANA_DB_COUNT, value),
					 FIELD_GET(MANA_DB_VALUE, value));
	else
		violation(m, "doorbell-queue", "RQ %u takes no client doorbell", wq->id);
}
