// SPDX-License-Identifier: GPL-2.0
/* What the verbs layer and a consumer would do around the data path. */

#include <linux/moduleparam.h>
#include <linux/seq_buf.h>
#include <linux/sizes.h>

#include "rig.h"

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "First seed of the random tests");

struct rig_mr {
	struct mana_fast_mr fast;
	struct list_head node;
};

u32 rig_first_seed(void)
{
	return seed;
}

/* Failing a case may sleep, so that waits until the driver has returned. */
void rig_violation(struct rig *rig, const char *rule)
{
	if (!rig->violation)
		rig->violation = rule;
}

static void *rig_alloc(struct kunit *test, size_t size, u8 fill)
{
	void *memory = kmalloc(size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, memory);
	return memset(memory, fill, size);
}

/* Each page is an allocation of its own, so KASAN sees a write that runs off one. */
static void alloc_ring(struct kunit *test, struct mana_ring *ring, u32 id, u32 bytes, u8 fill)
{
	u32 i, pages = DIV_ROUND_UP(bytes, PAGE_SIZE);

	KUNIT_ASSERT_TRUE(test, is_power_of_2(bytes) && bytes >= SZ_4K);
	ring->id = id;
	ring->mask = bytes - 1;
	ring->pages = rig_alloc(test, pages * sizeof(*ring->pages), 0);
	for (i = 0; i < pages; i++)
		ring->pages[i] = rig_alloc(test, PAGE_SIZE, fill);
}

static void free_ring(struct mana_ring *ring)
{
	u32 i;

	for (i = 0; ring->pages && i <= ring->mask / PAGE_SIZE; i++)
		kfree(ring->pages[i]);
	kfree(ring->pages);
}

static void comp_handler(struct ib_cq *ibcq, void *context)
{
	struct rig_cq *cq = context;

	if (!cq->rig->in_interrupt && !current_work())
		rig_violation(cq->rig, "a completion handler was called from inside a verb");
	if (cq->in_handler)
		rig_violation(cq->rig, "a completion handler was entered twice");
	lockdep_assert_not_held(&cq->k.lock);

	cq->calls++;
	cq->in_handler = true;
	if (cq->handler)
		cq->handler(cq);
	cq->in_handler = false;
}

static void cq_event_handler(struct ib_event *event, void *context)
{
	struct rig_cq *cq = context;

	if (event->event != IB_EVENT_CQ_ERR || event->element.cq != &cq->ibcq)
		rig_violation(cq->rig, "a CQ got an event that is not its own error");
	cq->error_events++;
}

struct rig_cq *rig_create_cq(struct kunit *test, u32 id, u32 bytes)
{
	struct rig_cq *cq = rig_alloc(test, sizeof(*cq), 0);
	struct rig *rig = test->priv;

	alloc_ring(test, &cq->mem, id, bytes, 0);
	cq->rig = rig;
	cq->entries = bytes / 64;
	cq->produced = cq->entries;
	cq->ibcq.comp_handler = comp_handler;
	cq->ibcq.event_handler = cq_event_handler;
	cq->ibcq.cq_context = cq;
	mana_ib_kcq_init(&cq->k, &cq->ibcq, &cq->mem, rig->db, rig->wq, &rig->stats);
	list_add(&cq->node, &rig->cqs);
	return cq;
}

/* A CQ as the driver sizes it for @entries work completions. */
struct rig_cq *rig_cq(struct kunit *test, u32 entries)
{
	struct rig *rig = test->priv;

	return rig_create_cq(test, rig->next_id += 4, mana_ib_kcq_ring_size(entries));
}

void rig_destroy_cq(struct rig_cq *cq)
{
	mana_ib_kcq_silence(&cq->k);
	mana_ib_kcq_cleanup(&cq->k);
	list_del(&cq->node);
	free_ring(&cq->mem);
	kfree(cq);
}

/* Each QP's receive ids have the same base as the next QP's send ids. */
struct rig_shape rig_shape(struct kunit *test, enum ib_qp_type type)
{
	struct rig *rig = test->priv;
	u32 send = rig->next_id += 4, recv = send + 4;

	return (struct rig_shape) {
		.type = type,
		.cap = {
			.max_send_wr = RIG_DEPTH,
			.max_recv_wr = RIG_DEPTH,
			.max_send_sge = type == IB_QPT_RC ? 5 : 2,
			.max_recv_sge = 4,
		},
		.max_read_sge = 15,
		.features = BIT(4) | BIT(7) | BIT(8) | BIT(9) | BIT(14),
		.dma_lkey = RIG_DMA_KEY,
		.mtu = RIG_MTU,
		.psn = RIG_PSN,
		.ids = { send, send + 1, send + 2, recv + 1, recv },
	};
}

static void fault_handler(struct mana_kqp *k, enum mana_fault fault, struct mana_cause cause)
{
	struct rig_qp *qp = container_of(k, struct rig_qp, k);

	if (!qp->faults++)
		qp->first_fault = fault;
}

/* In RESET. */
struct rig_qp *rig_create_qp(struct kunit *test, const struct rig_shape *shape)
{
	static const u8 rc_rings[] = {
		[MANA_RC_SQ] = SREQ, [MANA_RC_RESP_SQ] = SRESP, [MANA_RC_MMQ] = MMQ,
		[MANA_RC_READ_RQ] = RREQ, [MANA_RC_RQ] = RRESP,
	};
	static const u8 ud_rings[] = { [MANA_UD_SQ] = SREQ, [MANA_UD_RQ] = RRESP };
	struct rig_qp *qp = rig_alloc(test, sizeof(*qp), 0);
	bool rc = shape->type == IB_QPT_RC;
	struct rig *rig = test->priv;
	struct mana_kqp_attr attr = {
		.ibqp = &qp->ibqp,
		.type = shape->type,
		.cap = shape->cap,
		.max_send_sge = 29,
		.max_read_sge = shape->max_read_sge,
		.signal_all = shape->signal_all,
		.serialized = shape->serialized,
		.features = shape->features,
		.dma_lkey = shape->dma_lkey,
		.port_mtu = &qp->shape.mtu,
		.db = rig->db,
		.fault = fault_handler,
	};
	u32 i, sizes[MANA_RC_RINGS];

	qp->rig = rig;
	qp->shape = *shape;
	qp->ibqp.port = 1;
	qp->send_cq = shape->send_cq ?: rig_cq(test, shape->cap.max_send_wr);
	qp->recv_cq = shape->recv_cq ?: rig_cq(test, shape->cap.max_recv_wr);
	attr.send_cq = &qp->send_cq->k;
	attr.recv_cq = &qp->recv_cq->k;

	/* After a wrap a ring holds old bytes, so none may be relied on. */
	mana_ib_kqp_ring_sizes(&attr, sizes);
	for (i = 0; i < (rc ? ARRAY_SIZE(rc_rings) : ARRAY_SIZE(ud_rings)); i++) {
		enum fake_ring ring = rc ? rc_rings[i] : ud_rings[i];

		alloc_ring(test, &qp->rings[ring], shape->ids[ring], sizes[i], 0xa5);
		attr.rings[i] = qp->rings[ring];
	}

	KUNIT_ASSERT_EQ(test, mana_ib_kqp_init(&qp->k, &attr), 0);
	list_add(&qp->node, &rig->qps);
	return qp;
}

/* From RESET to RTS. */
void rig_connect(struct rig_qp *qp)
{
	qp->rig->nr_doorbells = 0;
	qp->acked = qp->shape.psn - 1;
	qp->reported = qp->acked;
	mana_ib_kqp_open_recv(&qp->k);
	mana_ib_kqp_open_send(&qp->k, qp->shape.psn, qp->shape.mtu);
}

struct rig_qp *rig_connected(struct kunit *test, const struct rig_shape *shape)
{
	struct rig_qp *qp = rig_create_qp(test, shape);

	rig_connect(qp);
	return qp;
}

/* The usual QP, in RTS, on two CQs of its own. */
struct rig_qp *rig_qp(struct kunit *test, enum ib_qp_type type)
{
	struct rig_shape shape = rig_shape(test, type);

	return rig_connected(test, &shape);
}

/* The usual RC QP, with both its queues on @cq. */
struct rig_qp *rig_qp_on(struct kunit *test, struct rig_cq *cq)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);

	shape.send_cq = cq;
	shape.recv_cq = cq;
	return rig_connected(test, &shape);
}

/* The move to ERR, whether the consumer or a fault asked for it. */
void rig_stop(struct rig_qp *qp)
{
	qp->dead = true;
	qp->armed = false;
	mana_ib_kqp_stop(&qp->k);
}

void rig_reset(struct rig_qp *qp)
{
	mana_ib_kqp_detach(&qp->k);
	fake_reset(qp);
	qp->faults = 0;
	mana_ib_kqp_attach(&qp->k);
}

void rig_destroy_qp(struct rig_qp *qp)
{
	enum fake_ring ring;

	mana_ib_kqp_detach(&qp->k);
	mana_ib_kqp_cleanup(&qp->k);
	list_del(&qp->node);
	for (ring = SREQ; ring < FAKE_RINGS; ring++)
		free_ring(&qp->rings[ring]);
	kfree(qp);
}

static void age_shadow(struct mana_shadow *shadow, u32 posts)
{
	mana_shadow_publish(shadow, posts);
	mana_shadow_free(shadow, posts);
	shadow->full_at += posts;
}

/*
 * Make a new RC QP in RTS look as if each of its rings had carried @posts WQEs
 * of the least size; its PSN stays. That brings the wrap of every counter into
 * reach. Only this and rig_age_cq() write the driver's fields.
 */
void rig_age(struct rig_qp *qp, u32 posts)
{
	struct mana_kqp *k = &qp->k;

	age_shadow(&k->sq.shadow, posts);
	age_shadow(&k->rq.shadow, posts);
	k->keyed_until = posts;
	k->ssn += posts;
	k->rsn += posts;
	k->fsn += posts;
	k->mm_retired += posts;

	qp->announced[SREQ] = posts * fake_slot_size(qp);
	qp->announced[MMQ] = posts * 64;
	qp->announced[RREQ] = posts * 32;
	qp->announced[RRESP] = posts * 32;
	qp->next_receive = qp->announced[RRESP];
	k->sq.ring.tail = qp->announced[SREQ];
	k->mm_ring.tail = qp->announced[MMQ];
	k->read_ring.tail = qp->announced[RREQ];
	k->rq.ring.tail = qp->announced[RRESP];
}

/* The same for a CQ. @cqes is a multiple of eight passes, so the owner bits still fit. */
void rig_age_cq(struct rig_cq *cq, u32 cqes)
{
	cq->produced += cqes;
	cq->k.ring.head += cqes;
	cq->k.ring.rung += cqes;
}

/* The payload has room for the largest mapping and no more. */
struct mana_fast_mr *rig_alloc_mr(struct kunit *test, u32 max_pages, u64 dma)
{
	struct rig_mr *mr = rig_alloc(test, sizeof(*mr), 0);
	struct rig *rig = test->priv;

	mr->fast.pages = rig_alloc(test, ALIGN(8 * max_pages, 64) + 64, 0xa5);
	mr->fast.pages_dma = dma;
	mr->fast.max_pages = max_pages;
	list_add(&mr->node, &rig->mrs);
	return &mr->fast;
}

/* ib_map_mr_sg(), for the bus addresses and lengths in @pieces. */
int rig_map_mr(struct mana_fast_mr *mr, const struct ib_sge *pieces, u32 count, u32 page_size)
{
	struct scatterlist *sg __free(kfree) = kcalloc(count, sizeof(*sg), GFP_KERNEL);
	u32 i;

	if (!sg)
		return -ENOMEM;

	sg_init_table(sg, count);
	for (i = 0; i < count; i++) {
		sg_dma_address(&sg[i]) = pieces[i].addr;
		sg_dma_len(&sg[i]) = pieces[i].length;
	}
	mr->ibmr.page_size = page_size;
	mr->nr_pages = 0;
	return ib_sg_to_pages(&mr->ibmr, sg, count, NULL, mana_ib_fast_mr_add_page);
}

int rig_init(struct kunit *test)
{
	static const struct ib_sge page = { .addr = 0x7000, .length = SZ_4K };
	struct rig *rig = kunit_kzalloc(test, sizeof(*rig), GFP_KERNEL);

	if (!rig)
		return -ENOMEM;

	INIT_LIST_HEAD(&rig->cqs);
	INIT_LIST_HEAD(&rig->qps);
	INIT_LIST_HEAD(&rig->mrs);
	rig->test = test;
	rig->next_id = 0x5000;
	rig->ah.av_dma = 0xa0a0a0a040;
	prandom_seed_state(&rig->random, seed);
	test->priv = rig;

	rig->db = fake_map_doorbells(rig);
	rig->wq = alloc_ordered_workqueue("mana_rig", 0);
	if (!rig->db || !rig->wq)
		return -ENOMEM;

	rig->mr = rig_alloc_mr(test, 1, 0xb0b0b0b000);
	return rig_map_mr(rig->mr, &page, 1, SZ_4K) == 1 ? 0 : -EINVAL;
}

void rig_exit(struct kunit *test)
{
	struct rig *rig = test->priv;
	struct rig_mr *mr, *next;

	if (!rig)
		return;

	rig->on_doorbell = NULL;
	if (rig->wq)
		flush_workqueue(rig->wq);
	while (!list_empty(&rig->qps))
		rig_destroy_qp(list_first_entry(&rig->qps, struct rig_qp, node));
	while (!list_empty(&rig->cqs))
		rig_destroy_cq(list_first_entry(&rig->cqs, struct rig_cq, node));
	list_for_each_entry_safe(mr, next, &rig->mrs, node) {
		kfree(mr->fast.pages);
		kfree(mr);
	}
	if (rig->wq)
		destroy_workqueue(rig->wq);
	if (rig->db)
		iounmap(rig->db);

	if (rig->violation)
		KUNIT_FAIL(test, "%s", rig->violation);
}

static enum ib_wc_opcode completes_as(enum ib_wr_opcode opcode)
{
	switch (opcode) {
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return IB_WC_RDMA_WRITE;
	case IB_WR_RDMA_READ:
		return IB_WC_RDMA_READ;
	case IB_WR_REG_MR:
		return IB_WC_REG_MR;
	case IB_WR_LOCAL_INV:
		return IB_WC_LOCAL_INV;
	default:
		return IB_WC_SEND;
	}
}

/* Whatever the opcode does not use is garbage. SGE i is 8 bytes at wr_id << 32 | i << 8. */
static u64 make_wr(struct rig_qp *qp, struct rig_wr *wr, enum ib_wc_opcode opcode)
{
	struct rig *rig = qp->rig;
	u64 id = ++rig->last_wr_id;
	u32 i;

	memset(wr, 0x5c, offsetof(struct rig_wr, sge));
	for (i = 0; i < RIG_MAX_SGE; i++)
		wr->sge[i] = (struct ib_sge){ id << 32 | i << 8, 8, qp->shape.dma_lkey };
	rig->history[id % RIG_HISTORY].qp = qp;
	rig->history[id % RIG_HISTORY].opcode = opcode;
	return id;
}

void rig_make_send(struct rig_qp *qp, struct rig_wr *wr, enum ib_wr_opcode opcode, u32 flags)
{
	u64 id = make_wr(qp, wr, completes_as(opcode));

	wr->wr.next = NULL;
	wr->wr.wr_id = id;
	wr->wr.opcode = opcode;
	wr->wr.send_flags = flags;

	if (opcode == IB_WR_REG_MR) {
		wr->reg.mr = &qp->rig->mr->ibmr;
		wr->reg.key = RIG_MR_KEY;
		wr->reg.access = IB_ACCESS_REMOTE_READ;
	} else if (opcode == IB_WR_LOCAL_INV) {
		wr->wr.ex.invalidate_rkey = RIG_MR_KEY;
	} else {
		wr->wr.sg_list = wr->sge;
		wr->wr.num_sge = min(qp->shape.cap.max_send_sge, 1);
	}
	if (qp->shape.type != IB_QPT_RC) {
		wr->ud.ah = &qp->rig->ah.ibah;
		wr->ud.remote_qpn = 0x654321;
		wr->ud.remote_qkey = 0x11223344;
	}
}

void rig_make_recv(struct rig_qp *qp, struct rig_wr *wr)
{
	u64 id = make_wr(qp, wr, IB_WC_RECV);

	wr->recv = (struct ib_recv_wr) {
		.wr_id = id,
		.sg_list = wr->sge,
		.num_sge = min(qp->shape.cap.max_recv_sge, 1),
	};
}

struct rig_wr *rig_make_chain(struct rig_qp *qp, u32 count, enum ib_wr_opcode opcode, u32 flags)
{
	struct rig_wr *wrs = kunit_kcalloc(qp->rig->test, count, sizeof(*wrs), GFP_KERNEL);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(qp->rig->test, wrs);
	for (i = 0; i < count; i++) {
		rig_make_send(qp, &wrs[i], opcode, flags);
		if (i)
			wrs[i - 1].wr.next = &wrs[i].wr;
	}
	return wrs;
}

/* Verbs run with preemption off, so that one which might sleep is reported. */
int rig_post(struct rig_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	const struct ib_send_wr *unused;

	guard(preempt)();
	qp->rig->nr_doorbells = 0;
	if (qp->shape.type == IB_QPT_RC)
		return mana_ib_kqp_post_rc(&qp->k, wr, bad ?: &unused);
	return mana_ib_kqp_post_ud(&qp->k, wr, bad ?: &unused);
}

int rig_post_recv(struct rig_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	const struct ib_recv_wr *unused;

	guard(preempt)();
	qp->rig->nr_doorbells = 0;
	return mana_ib_kqp_post_recv(&qp->k, wr, bad ?: &unused);
}

/* The work request dies with this frame, so KASAN sees a driver that keeps it. */
int rig_try_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags)
{
	struct rig_wr wr;

	rig_make_send(qp, &wr, opcode, flags);
	return rig_post(qp, &wr.wr, NULL);
}

int rig_try_recv(struct rig_qp *qp)
{
	struct rig_wr wr;

	rig_make_recv(qp, &wr);
	return rig_post_recv(qp, &wr.recv, NULL);
}

void rig_send_bytes(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags, u32 length)
{
	struct rig_wr wr;

	rig_make_send(qp, &wr, opcode, flags);
	wr.sge[0].length = length;
	KUNIT_ASSERT_EQ_MSG(qp->rig->test, rig_post(qp, &wr.wr, NULL), 0, "wr_id %llu",
			    wr.wr.wr_id);
}

/* One packet, or one MMQ entry. */
void rig_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags)
{
	rig_send_bytes(qp, opcode, flags, 8);
}

void rig_recv(struct rig_qp *qp)
{
	KUNIT_ASSERT_EQ(qp->rig->test, rig_try_recv(qp), 0);
}

static void check_wc(struct rig_cq *cq, const struct ib_wc *wc)
{
	struct rig *rig = cq->rig;
	enum ib_wc_opcode opcode = rig->history[wc->wr_id % RIG_HISTORY].opcode;
	struct rig_qp *qp = rig->history[wc->wr_id % RIG_HISTORY].qp;

	/* Made by the test itself, or too long ago */
	if (!qp || rig->last_wr_id - wc->wr_id >= RIG_HISTORY)
		return;

	if (wc->qp != &qp->ibqp)
		rig_violation(rig, "a completion names the wrong QP");
	else if (cq != (opcode == IB_WC_RECV ? qp->recv_cq : qp->send_cq))
		rig_violation(rig, "a completion came on the wrong CQ");
	if (wc->opcode != opcode &&
	    !(opcode == IB_WC_RECV && wc->opcode == IB_WC_RECV_RDMA_WITH_IMM))
		rig_violation(rig, "a completion has the wrong opcode");
}

/* Every completion of every test passes the checks that hold for them all. */
int rig_poll_into(struct rig_cq *cq, int budget, struct ib_wc *wc)
{
	int i, count;

	guard(preempt)();
	cq->rig->nr_doorbells = 0;
	memset(wc, 0x6b, budget * sizeof(*wc));
	count = mana_ib_kcq_poll(&cq->k, budget, wc);
	if (count < 0 || count > budget) {
		rig_violation(cq->rig, "a poll failed, or went beyond its budget");
		return 0;
	}
	for (i = 0; i < count; i++)
		check_wc(cq, &wc[i]);
	return count;
}

/* The completions in the words of EXPECT_WCS(); they are also left in rig->wcs. */
const char *rig_poll(struct rig_cq *cq, int budget)
{
	struct rig *rig = cq->rig;
	int i, count = rig_poll_into(cq, budget, rig->wcs);
	struct seq_buf text;

	seq_buf_init(&text, rig->text, sizeof(rig->text));
	for (i = 0; i < count; i++) {
		const struct ib_wc *wc = &rig->wcs[i];

		seq_buf_printf(&text, "%s%llu", i ? " " : "", wc->wr_id);
		if (wc->status == IB_WC_WR_FLUSH_ERR)
			seq_buf_puts(&text, ":flush");
		else if (wc->status != IB_WC_SUCCESS)
			seq_buf_printf(&text, ":%03x", wc->vendor_err);
	}
	return seq_buf_str(&text);
}

/* Arm as the RDMA core does, asking for missed events. */
int rig_arm(struct rig_cq *cq)
{
	guard(preempt)();
	cq->rig->nr_doorbells = 0;
	return mana_ib_kcq_arm(&cq->k, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
}

/* Deliver the CQ's interrupt and run deferred work. Returns the handler's new calls. */
u32 rig_events(struct rig_cq *cq)
{
	u32 calls;

	do {
		while (cq->interrupt) {
			guard(irqsave)();
			cq->interrupt = false;
			cq->rig->in_interrupt = true;
			mana_ib_kcq_event(&cq->k);
			cq->rig->in_interrupt = false;
		}
		flush_workqueue(cq->rig->wq);
	} while (cq->interrupt);

	calls = cq->calls;
	cq->calls = 0;
	return calls;
}
