// SPDX-License-Identifier: GPL-2.0
/*
 * As much of an adapter as the data path can see: a doorbell page, PSN and CQ
 * arming, and CQEs. It runs nothing by itself; a test says what has happened.
 */

#include <linux/init.h>
#include <linux/logic_iomem.h>
#include <linux/sizes.h>

#include "rig.h"

/* Fills whatever the adapter leaves undefined. */
#define JUNK	0xe5e5e5e5

static struct resource doorbell_page = DEFINE_RES_MEM_NAMED(0xe0000000, SZ_4K, "mana doorbells");
static struct rig *mapping_for;

static bool seq_reached(u32 now, u32 target)
{
	return !((now - target) & BIT(23));
}

static bool is_send_ring(enum fake_ring ring)
{
	return ring <= MMQ;
}

u32 fake_word(const struct rig_qp *qp, enum fake_ring ring, u32 offset)
{
	const struct mana_ring *mem = &qp->rings[ring];

	offset %= mem->mask + 1;
	return le32_to_cpup(mem->pages[offset / PAGE_SIZE] + offset % PAGE_SIZE);
}

u32 fake_slot_size(const struct rig_qp *qp)
{
	return roundup_pow_of_two(40 + 16 * qp->shape.cap.max_send_sge);
}

struct rig_cq *fake_cq_of(const struct rig_qp *qp, enum fake_ring ring)
{
	return ring == SRESP || ring == RRESP ? qp->recv_ring : qp->send_ring;
}

u32 fake_queue_word(const struct rig_qp *qp, enum fake_ring ring)
{
	return qp->shape.ids[ring] | (is_send_ring(ring) ? BIT(24) : 0);
}

static void notify(struct rig_cq *cq)
{
	cq->armed = false;
	cq->interrupt = true;
}

/* Like the adapter, overwrite a full ring without a word. */
void fake_write_cqe(struct rig_cq *cq, u32 queue_word, const u32 *words, u32 count)
{
	u32 offset = cq->produced % cq->entries * 64;
	__le32 *cqe = cq->mem.pages[offset / PAGE_SIZE] + offset % PAGE_SIZE;
	u32 i;

	for (i = 0; i < 15; i++)
		cqe[i] = cpu_to_le32(i < count ? words[i] : JUNK);
	cqe[15] = cpu_to_le32(queue_word | (cq->produced / cq->entries) << 29);

	cq->produced++;
	if (cq->armed)
		notify(cq);
}

void fake_cqe(struct rig_qp *qp, enum fake_ring ring, u32 head, u32 word1, u32 word2)
{
	u32 words[] = { head | JUNK << 18, word1, word2 };

	fake_write_cqe(fake_cq_of(qp, ring), fake_queue_word(qp, ring), words, ARRAY_SIZE(words));
}

/* No ring has id 0. */
void fake_nop(struct rig_cq *cq)
{
	fake_write_cqe(cq, 0, (u32 []){ 0 }, 1);
}

/* Use up the arm, whether or not its PSN has been reached. */
void fake_answer_arm(struct rig_qp *qp, u32 psn, u8 syndrome)
{
	qp->armed = false;
	qp->reported = psn;
	fake_cqe(qp, RREQ, CQE_ARMED, syndrome << 24 | qp->msn, (psn & SEQ_MASK) | JUNK << 24);
}

/* The peer has acknowledged every packet up to @psn. */
void fake_ack(struct rig_qp *qp, u32 psn)
{
	qp->acked = psn;
	if (qp->armed && seq_reached(psn, qp->armed_psn))
		fake_answer_arm(qp, psn, 0x1f);
}

void fake_lwr(struct rig_qp *qp, u32 fsn)
{
	fake_cqe(qp, MMQ, CQE_LWR, JUNK, (fsn & SEQ_MASK) | JUNK << 24);
}

/* Move past the oldest receive, and return its offset. */
u32 fake_take_receive(struct rig_qp *qp)
{
	u32 offset = qp->next_receive;

	if (offset == qp->announced[RRESP])
		rig_violation(qp->rig, "a message found no receive");

	qp->next_receive += ALIGN(16 + 16 * (fake_word(qp, RRESP, offset + 4) & 0xff), 32);
	return offset;
}

void fake_receive(struct rig_qp *qp, u32 type, u32 length, u32 imm)
{
	u32 words[] = { type | JUNK << 8, length, JUNK, imm, fake_take_receive(qp) };

	fake_write_cqe(qp->recv_ring, fake_queue_word(qp, RRESP), words, ARRAY_SIZE(words));
}

void fake_ud_sent(struct rig_qp *qp, u32 code)
{
	fake_cqe(qp, SREQ, CQE_UD | code << 8, JUNK, JUNK);
}

void fake_error(struct rig_qp *qp, enum fake_ring ring, u32 code, u32 seq)
{
	qp->dead = true;
	qp->armed = false;
	fake_cqe(qp, ring, CQE_ERROR | code << 8, JUNK, (seq & SEQ_MASK) | JUNK << 24);
}

/* The QP fails, and only an event says so. */
void fake_fatal(struct rig_qp *qp)
{
	fake_enter(qp, IB_QPS_ERR, 0);
	fake_fatal_interrupt(qp->rig, qp->shape.ids[RRESP]);
}

/* RESET rewinds the rings and loses the arm, but leaves CQEs where they are. */
void fake_enter(struct rig_qp *qp, enum ib_qp_state state, u32 psn)
{
	if (state == IB_QPS_RESET) {
		memset(qp->announced, 0, sizeof(qp->announced));
		qp->credits = 0;
		qp->next_receive = 0;
	}
	if (state == IB_QPS_RESET || state == IB_QPS_ERR) {
		qp->armed = false;
		qp->dead = state == IB_QPS_ERR;
	}
	if (state == IB_QPS_RTS) {
		qp->acked = psn - 1;
		qp->reported = qp->acked;
	}
}

static void arm_psn(struct rig_qp *qp, u32 count, u32 psn)
{
	if (count != 1 || psn > SEQ_MASK)
		rig_violation(qp->rig, "a malformed PSN doorbell");
	if (qp->armed && !qp->rig->forged_cqes)
		rig_violation(qp->rig, "a PSN was armed while another arm was pending");

	if (seq_reached(qp->reported, psn) && seq_reached(qp->acked, qp->reported) &&
	    !qp->rig->forged_cqes && !qp->dead)
		rig_violation(qp->rig, "a PSN was armed after it had been reported");

	qp->arms++;
	qp->armed_psn = psn;
	qp->armed = !qp->dead;

	/* Answering for ever would hang the kernel instead of failing the test. */
	if (qp->rig->nr_doorbells > 1000)
		rig_violation(qp->rig, "one poll keeps arming a PSN that is acknowledged");
	else
		fake_ack(qp, qp->acked);
}

static void announce(struct rig_qp *qp, enum fake_ring ring, u32 count, u32 tail)
{
	u32 added = tail - qp->announced[ring];

	if (!added || added % 32 || added > qp->rings[ring].mask + 1)
		rig_violation(qp->rig, "a doorbell announced no WQE, or more than a ring");
	if (ring == SREQ && qp->shape.type == IB_QPT_RC && !qp->arms)
		rig_violation(qp->rig, "a request was posted before the first arm");
	if (count && ring != RRESP)
		rig_violation(qp->rig, "a count in a doorbell that has none");

	qp->credits += count;
	qp->announced[ring] = tail;
}

static void work_doorbell(struct rig *rig, u32 offset, u64 value)
{
	u32 count = value >> 24 & 0xff;
	enum fake_ring ring;
	struct rig_qp *qp;

	list_for_each_entry(qp, &rig->qps, node) {
		for (ring = SREQ; ring < FAKE_RINGS; ring++) {
			if (!qp->rings[ring].pages || qp->shape.ids[ring] != (value & 0xffffff))
				continue;
			if (offset == DB_PSN && ring == RREQ) {
				arm_psn(qp, count, value >> 32);
				return;
			}
			if (ring != SRESP && offset == (is_send_ring(ring) ? DB_SQ : DB_RQ)) {
				announce(qp, ring, count, value >> 32);
				return;
			}
		}
	}
	rig_violation(rig, "a doorbell for no such ring");
}

static void ring_cq(struct rig_cq *cq, u64 value)
{
	u32 wrap = 8 * cq->entries;
	u32 index = value >> 32 & 0x7fffffff;
	u32 pending = (cq->produced - index) % wrap;

	if (index >= wrap || value & GENMASK(31, 24))
		rig_violation(cq->rig, "a malformed CQ doorbell");
	if (value == cq->last_doorbell)
		return;
	cq->last_doorbell = value;

	/* Up to half way round it is an overflow, which is the test's doing. */
	if (pending > wrap / 2)
		rig_violation(cq->rig, "a CQ doorbell ahead of the adapter");

	cq->armed = value >> 63 && pending <= cq->entries;
	if (cq->armed && pending)
		notify(cq);
}

static void cq_doorbell(struct rig *rig, u64 value)
{
	struct rig_cq *cq;

	list_for_each_entry(cq, &rig->cqs, node) {
		if (cq->id == (value & 0xffffff)) {
			ring_cq(cq, value);
			return;
		}
	}
	rig_violation(rig, "a doorbell for no such CQ");
}

static void doorbell_write(void *priv, unsigned int offset, int size, unsigned long value)
{
	struct fake_doorbell db = { .offset = offset, .value = value };
	struct rig *rig = priv;

	if ((value & 0xffffff) == (offset == DB_CQ ? FAKE_CORE_CQ : FAKE_CORE_RING))
		return;

	if (rig->nr_doorbells < ARRAY_SIZE(rig->doorbells))
		rig->doorbells[rig->nr_doorbells] = db;
	rig->nr_doorbells++;

	if (size != 8)
		rig_violation(rig, "a doorbell that is not one 64-bit store");
	else if (offset == DB_CQ)
		cq_doorbell(rig, value);
	else
		work_doorbell(rig, offset, value);

	if (rig->on_doorbell)
		rig->on_doorbell(rig, &db);
}

static unsigned long doorbell_read(void *priv, unsigned int offset, int size)
{
	rig_violation(priv, "a read of the doorbell page");
	return ULONG_MAX;
}

static long doorbell_map(unsigned long offset, size_t size,
			 const struct logic_iomem_ops **ops, void **priv)
{
	static const struct logic_iomem_ops doorbell_ops = {
		.read = doorbell_read,
		.write = doorbell_write,
	};

	*ops = &doorbell_ops;
	*priv = mapping_for;
	return 0;
}

void __iomem *fake_map_doorbells(struct rig *rig)
{
	mapping_for = rig;
	return ioremap(doorbell_page.start, resource_size(&doorbell_page));
}

static int __init fake_device_init(void)
{
	static const struct logic_iomem_region_ops region_ops = { .map = doorbell_map };

	return logic_iomem_add_region(&doorbell_page, &region_ops);
}
device_initcall(fake_device_init);
