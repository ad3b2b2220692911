// SPDX-License-Identifier: GPL-2.0
/*
 * The RNIC's event queues. mana.ko owns the vectors, reads the EQs and arms
 * them. EQ 0 takes the QP failures, on the command channel's vector, and EQ
 * n + 1 serves completion vector n.
 */

#include <linux/log2.h>

#include "adapter/cmd.h"

#define MANA_EQ_MIN_ENTRIES	2048	/* the only size that is known to work */
#define MANA_EQ_MIN_SIZE	(MANA_EQ_MIN_ENTRIES * GDMA_EQE_SIZE)
#define MANA_EQ_MAX_ENTRIES	65536	/* the most that mana.ko can allocate */

static void mana_eq_event(void *context, struct gdma_queue *eq,
			  struct gdma_event *event)
{
	struct mana_adapter *ad = context;

	if (event->type == GDMA_EQE_RNIC_QP_FATAL)
		ad->qp_fatal(ad, event->details[0] & MANA_SEQ_MASK);
}

/* Each armed CQ, or each QP, can have one event waiting. Leave as much room again. */
static u32 mana_eq_size(const struct mana_adapter *ad, u32 index)
{
	u32 sources = index ? ad->caps.max_cq / ad->nr_vectors : ad->caps.max_qp;
	u32 entries = clamp(sources, MANA_EQ_MIN_ENTRIES / 2, MANA_EQ_MAX_ENTRIES / 2);

	return 2 * roundup_pow_of_two(entries) * GDMA_EQE_SIZE;
}

static int mana_eq_send_destroy(struct mana_adapter *ad, u32 id)
{
	struct mana_cmd_destroy_eq_req req = {
		.hdr.dev_id = cpu_to_le32(ad->gd->dev_id.as_uint32),
		.type = cpu_to_le32(GDMA_EQ),
		.eq_id = cpu_to_le32(id),
		.id_from_firmware = cpu_to_le32(1),
	};
	struct mana_cmd_resp resp;

	return mana_cmd(ad, MANA_CMD_DESTROY_EQ, req, resp);
}

/*
 * Create an EQ of @size bytes and destroy it, since the firmware states no limit.
 * mana_gd_create_mana_eq() is no way to find out: if it is refused, it leaves its
 * DMA region in the firmware.
 */
static int mana_eq_try(struct mana_adapter *ad, u32 size)
{
	struct mana_cmd_create_eq_req req = {
		.hdr.dev_id = cpu_to_le32(ad->gd->dev_id.as_uint32),
		.type = cpu_to_le32(GDMA_EQ),
		.pdn = cpu_to_le32(ad->gd->pdid),
		.doorbell = cpu_to_le32(ad->gd->doorbell),
		.size = cpu_to_le32(size),
		.log2_throttle = cpu_to_le32(LOG2_EQ_THROTTLE),
	};
	struct mana_cmd_create_eq_resp resp;
	struct mana_ring_mem ring;
	int err;

	err = mana_ib_ring_alloc_trial(ad, &ring, size);
	if (err)
		return err;

	req.region = cpu_to_le64(ring.region);
	err = mana_cmd(ad, MANA_CMD_CREATE_EQ, req, resp);
	if (!err) {
		mana_ring_adopted(&ring, le32_to_cpu(resp.eq_id));
		ring.lost = mana_eq_send_destroy(ad, ring.id);
	}
	mana_ib_ring_release(ad, &ring, true);
	return err;
}

static int mana_eq_create(struct mana_adapter *ad, u32 index, u32 size)
{
	struct gdma_queue_spec spec = {
		.type = GDMA_EQ,
		.queue_size = size,
		.eq.callback = index ? NULL : mana_eq_event,
		.eq.context = ad,
		.eq.log2_throttle_limit = LOG2_EQ_THROTTLE,
	};
	int vector = index % ad->gc->num_msix_usable;
	struct gdma_irq_context *irq;
	int err;

	irq = mana_gd_get_gic(ad->gc, false, &vector);
	if (IS_ERR(irq))
		return PTR_ERR(irq);

	spec.eq.msix_index = vector;
	err = mana_gd_create_mana_eq(ad->gd, &spec, &ad->eqs[index]);
	if (err)
		mana_gd_put_gic(ad->gc, false, vector);
	return err;
}

/* Call mana_ib_eqs_destroy() afterwards, even if this fails. */
int mana_ib_eqs_create(struct mana_adapter *ad)
{
	u32 index, limit = max(mana_eq_size(ad, 0), mana_eq_size(ad, 1));
	int err = limit > MANA_EQ_MIN_SIZE ? mana_eq_try(ad, limit) : 0;

	if (err == -EPROTO)
		limit = MANA_EQ_MIN_SIZE;
	else if (err)
		return err;

	ad->eqs = kcalloc(1 + ad->nr_vectors, sizeof(*ad->eqs), GFP_KERNEL);
	if (!ad->eqs)
		return -ENOMEM;

	for (index = 0; index <= ad->nr_vectors; index++) {
		err = mana_eq_create(ad, index, min(mana_eq_size(ad, index), limit));
		/* An older mana.ko needs contiguous memory for the whole ring. */
		if (err == -ENOMEM)
			err = mana_eq_create(ad, index, MANA_EQ_MIN_SIZE);
		if (err)
			return err;
	}
	return 0;
}

/* Have the adapter put a test event behind all others, and wait until mana.ko has read it. */
static void mana_eq_drain(struct mana_adapter *ad, u32 id)
{
	struct mana_cmd_test_eqe_req req = {
		.hdr.dev_id = cpu_to_le32(ad->gd->dev_id.as_uint32),
		.eq_id = cpu_to_le32(id),
	};
	struct mana_cmd_resp resp;

	guard(mutex)(&ad->gc->eq_test_event_mutex);
	reinit_completion(&ad->gc->eq_test_event);
	if (!mana_cmd(ad, MANA_CMD_TEST_EQE, req, resp))
		wait_for_completion_timeout(&ad->gc->eq_test_event, 10 * HZ);
}

static void mana_eq_free_ring(struct device *dma_dev, void *memory)
{
	struct gdma_mem_info *ring = memory;

	if (!mana_free_queue_pages(dma_dev, ring))
		dma_free_coherent(dma_dev, ring->length, ring->virt_addr, ring->dma_handle);
}

/*
 * mana_gd_destroy_queue() would wait out its own commands, and then free the ring
 * even if they failed. So leave it only the interrupt to deal with.
 */
static void mana_eq_destroy(struct mana_adapter *ad, struct gdma_queue *eq)
{
	struct gdma_mem_info ring = eq->mem_info;
	int vector = eq->eq.msix_index;
	u32 id = eq->id;

	mana_eq_drain(ad, id);

	mana_take_eq_pages(ad->gc, eq);
	eq->mem_info.virt_addr = NULL;
	eq->eq.disable_needed = false;
	mana_gd_destroy_queue(ad->gc, eq);

	if (mana_eq_send_destroy(ad, id))
		mana_ib_quarantine(ad, mana_eq_free_ring, &ring, sizeof(ring), ring.length);
	else
		mana_eq_free_ring(ad->dma_dev, &ring);
	mana_gd_put_gic(ad->gc, false, vector);
}

/* No callback runs after this. */
void mana_ib_eqs_destroy(struct mana_adapter *ad)
{
	u32 index;

	for (index = 0; ad->eqs && index <= ad->nr_vectors && ad->eqs[index]; index++)
		mana_eq_destroy(ad, ad->eqs[index]);
	kfree(ad->eqs);
}

u32 mana_ib_event_eq_id(const struct mana_adapter *ad)
{
	return ad->eqs[0]->id;
}

u32 mana_ib_vector_eq_id(const struct mana_adapter *ad, u32 vector)
{
	return ad->eqs[1 + vector]->id;
}
