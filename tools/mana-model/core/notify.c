// SPDX-License-Identifier: GPL-2.0
#include <stdatomic.h>

#include "core/internal.h"

#define RING_BYTES_MAX BIT(30)

static void ring_init(struct model *m, struct notify_ring *ring, struct region *region,
		      u32 entry_size, u32 page)
{
	region_take(m, region);
	ring->region = region;
	ring->page = page;
	ring->entries = region->length / entry_size;
	ring->produced = ring->entries;
	ring->consumed = ring->entries;
}

/* Adds the owner bits to the entry and writes it. Returns whether to notify. */
static bool ring_write(struct model *m, struct notify_ring *ring, u8 *entry, u32 size)
{
	u64 at = (u64)(ring->produced & (ring->entries - 1)) * size;
	bool armed = ring->armed;

	entry[size - 1] |= (ring->produced / ring->entries % MANA_CQE_OWNERS) << 5;
	if (region_write(m, ring->region, at, entry, size - 1)) {
		/* Pairs with the driver's read barrier after it has seen the owner bits. */
		atomic_thread_fence(memory_order_release);
		region_write(m, ring->region, at + size - 1, entry + size - 1, 1);
	}
	ring->produced++;
	ring->armed = false;
	return armed;
}

/*
 * Libraries in use ring counts that are ahead or go back, and suffer for it on
 * hardware too. Only the kernel's drivers are held to these two rules.
 */
static void ring_misuse(struct model *m, const struct notify_ring *ring, const char *kind,
			const char *rule, u32 count)
{
	u32 mask = MANA_CQE_OWNERS * ring->entries - 1;

	if (doorbell_page_is_kernel(m, ring->page))
		violation(m, rule, "%s %u: count %u, after %u, with the producer at %u", kind,
			  ring->id, count, ring->consumed & mask, ring->produced & mask);
}

/* The arming table. Returns whether to notify. */
static bool ring_doorbell(struct model *m, struct notify_ring *ring, const char *kind, u64 value,
			  bool ignore_repeat, bool reject_ahead)
{
	u32 count = FIELD_GET(MANA_DB_CQ_INDEX, value);
	u32 unread = (ring->produced - count) & (MANA_CQE_OWNERS * ring->entries - 1);
	bool repeat = ring->rung && ring->last_doorbell == value >> 32;
	bool arm = value & MANA_DB_CQ_ARM;

	if (repeat && ignore_repeat) {
		m->core->count.doorbells_repeated++;
		return false;
	}
	ring->rung = true;
	ring->last_doorbell = value >> 32;

	if (unread <= ring->entries) {
		u32 back = ring->consumed - (ring->produced - unread);

		if (back && back <= ring->entries)
			ring_misuse(m, ring, kind, "doorbell-backwards", count);
		ring->consumed = ring->produced - unread;
	} else if (!arm || !reject_ahead) {
		unread = 0;
	} else {
		m->core->count.doorbells_rejected++;
		ring_misuse(m, ring, kind, "doorbell-ahead", count);
		if (m->opt.rejected_disarms)
			ring->armed = false;
		return false;
	}
	ring->armed = arm && !unread;
	return arm && unread;
}

bool ring_check(struct model *m, const struct region *region, u32 trailer, u32 page)
{
	u64 size = region->length - trailer;

	if (region->offset || !is_power_of_2(size) || size < DEVICE_PAGE || size > RING_BYTES_MAX) {
		violation(m, "ring-size", "a region of %" PRIu64 " bytes at offset %u is no ring",
			  region->length, region->offset);
		return false;
	}
	if (!doorbell_page_in_use(m, page)) {
		violation(m, "doorbell-page", "page %u is not allocated", page);
		return false;
	}
	return true;
}

struct eq *eq_find(struct model *m, u32 id)
{
	return id_find(&m->core->eqs, id);
}

struct eq *eq_create(struct model *m, struct region *region, u32 vector, u32 page, u32 owner)
{
	struct eq *eq = g_new0(struct eq, 1);

	/* One more than the limit, for the channel's. */
	eq->ring.id = id_alloc(m, &m->core->eqs, MIN(m->opt.max_eq + 2, NO_EQ), eq);
	if (!eq->ring.id) {
		g_free(eq);
		return NULL;
	}
	ring_init(m, &eq->ring, region, EQE_BYTES, page);
	eq->ring.armed = true;
	eq->vector = vector;
	eq->owner = owner;
	return eq;
}

/* A driver frees the ring whatever the response, so even an EQ in use must stop. */
void eq_destroy(struct model *m, struct eq *eq)
{
	id_free(&m->core->eqs, eq->ring.id);
	region_free(m, g_steal_pointer(&eq->ring.region));
	if (eq->users)
		m->core->disabled_eqs = g_slist_prepend(m->core->disabled_eqs, eq);
	else
		g_free(eq);
}

void eq_post(struct model *m, struct eq *eq, enum event_type type, u32 payload)
{
	struct notify_ring *ring = &eq->ring;
	u8 entry[EQE_BYTES] = {};

	if (!ring->region)
		return;
	if (ring->produced - ring->consumed == ring->entries)
		violation(m, "eq-overflow", "EQ %u holds %u unread events", ring->id,
			  ring->entries);
	put_le32(entry, payload);
	entry[12] = type;
	m->core->count.eqes++;
	if (ring_write(m, ring, entry, sizeof(entry)))
		m->core->pending_vectors |= BIT(eq->vector);
}

void eq_doorbell(struct model *m, u32 page, u64 value)
{
	u32 id = (u16)value;
	struct eq *eq = eq_find(m, id);

	m->core->count.eq_doorbells++;
	if (doorbell_accept(m, "EQ", id, page, eq ? eq->ring.page : 0) &&
	    ring_doorbell(m, &eq->ring, "EQ", value, m->opt.eq_repeats_ignored, true))
		m->core->pending_vectors |= BIT(eq->vector);
}

bool cq_check(struct model *m, const struct region *region, u32 eq_id, u32 page)
{
	if (eq_id != NO_EQ && !eq_find(m, eq_id)) {
		violation(m, "eq-id", "there is no EQ %u", eq_id);
		return false;
	}
	return ring_check(m, region, 0, page);
}

struct cq *cq_create(struct model *m, struct region *region, u32 eq_id, u32 page)
{
	struct cq *cq;

	if (!cq_check(m, region, eq_id, page))
		return NULL;
	cq = g_new0(struct cq, 1);
	/* The driver sized its table when the channel came up. */
	cq->ring.id = id_alloc(m, &m->core->cqs, MIN(m->opt.max_cq_id, m->core->channel.cq_ids),
			       cq);
	if (!cq->ring.id) {
		g_free(cq);
		return NULL;
	}
	ring_init(m, &cq->ring, region, CQE_BYTES, page);
	cq->ring.armed = m->opt.cq_starts_armed;
	cq->eq = eq_find(m, eq_id);
	if (cq->eq)
		cq->eq->users++;
	return cq;
}

void cq_destroy(struct model *m, struct cq *cq)
{
	if (cq->eq)
		cq->eq->users--;
	id_free(&m->core->cqs, cq->ring.id);
	region_free(m, cq->ring.region);
	g_free(cq);
}

static bool throttled(struct model *m, const struct eq *eq)
{
	u32 *next = &m->core->throttle_next[eq->owner];

	if (*next) {
		--*next;
		return true;
	}
	return eq->owner == DEVICE_RNIC && model_chance(m, m->opt.throttle);
}

static void cq_notify(struct model *m, struct cq *cq)
{
	if (!cq->eq)
		return;
	if (throttled(m, cq->eq)) {
		m->core->count.throttle_eqes++;
		eq_post(m, cq->eq, EVENT_THROTTLE, 0);
	} else {
		eq_post(m, cq->eq, EVENT_COMPLETION, cq->ring.id);
	}
}

void cq_post(struct model *m, struct cq *cq, u32 queue_id, bool is_sq, const void *payload)
{
	u8 entry[CQE_BYTES];

	memcpy(entry, payload, CQE_PAYLOAD);
	put_le32(entry + CQE_PAYLOAD,
		 FIELD_PREP(MANA_CQE_QID, queue_id) | FIELD_PREP(MANA_CQE_IS_SQ, is_sq));
	m->core->count.cqes++;
	if (ring_write(m, &cq->ring, entry, sizeof(entry)))
		cq_notify(m, cq);
}

static struct cq *doorbell_cq(struct model *m, u32 page, u64 value)
{
	u32 id = FIELD_GET(MANA_DB_ID, value);
	struct cq *cq = id_find(&m->core->cqs, id);

	return doorbell_accept(m, "CQ", id, page, cq ? cq->ring.page : 0) ? cq : NULL;
}

void cq_doorbell(struct model *m, u32 page, u64 value)
{
	bool strict = m->opt.cq_doorbell == CQ_DOORBELL_STRICT;
	struct cq *cq = doorbell_cq(m, page, value);

	m->core->count.cq_doorbells++;
	if (cq && ring_doorbell(m, &cq->ring, "CQ", value, strict, strict))
		cq_notify(m, cq);
}

void cq_moderation_doorbell(struct model *m, u32 page, u64 value)
{
	if (doorbell_cq(m, page, value) && !m->opt.moderation)
		violation(m, "feature", "a moderation doorbell, but moderation is not offered");
}
