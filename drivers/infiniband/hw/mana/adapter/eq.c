// SPDX-License-Identifier: GPL-2.0
/*
 * The RNIC's event queues. mana.ko owns the vectors, reads the EQs and arms
 * them. EQ 0 takes the QP failures, on the command channel's vector, and EQ
 * n + 1 serves completion vector n.
 */

#include "adapter/cmd.h"

/* The only size that is known to work. mana_cq_table_sweep() makes up for a crowded EQ. */
#define MANA_EQ_SIZE	(2048 * GDMA_EQE_SIZE)

static void mana_eq_event(void *context, struct gdma_queue *eq,
			  struct gdma_event *event)
{
	struct mana_adapter *ad = context;

	if (event->type == GDMA_EQE_RNIC_QP_FATAL)
		ad->qp_fatal(ad, event->details[0] & MANA_SEQ_MASK);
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

static int mana_eq_create(struct mana_adapter *ad, u32 index)
{
	struct gdma_queue_spec spec = {
		.type = GDMA_EQ,
		.queue_size = MANA_EQ_SIZE,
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
	int err = 0;
	u32 index;

	ad->eqs = kcalloc(1 + ad->nr_vectors, sizeof(*ad->eqs), GFP_KERNEL);
	if (!ad->eqs)
		return -ENOMEM;

	for (index = 0; index <= ad->nr_vectors && !err; index++)
		err = mana_eq_create(ad, index);
	return err;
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
