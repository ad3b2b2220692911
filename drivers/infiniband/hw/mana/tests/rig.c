// SPDX-License-Identifier: GPL-2.0
/* The consumer's objects: creating, connecting and destroying them through the RDMA core. */

#include <linux/debug_locks.h>
#include <linux/moduleparam.h>
#include <linux/once_lite.h>
#include <linux/sizes.h>

#include "rig.h"

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "First seed of the random tests");

struct rig_mr {
	struct mana_fast_mr *fast;
	__le64 *own_pages;	/* the driver's, which a test does not see */
	dma_addr_t own_dma;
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

static void comp_handler(struct ib_cq *ibcq, void *context)
{
	struct rig_cq *cq = context;

	if (!cq->rig->in_interrupt && !current_work())
		rig_violation(cq->rig, "a completion handler was called from inside a verb");
	if (cq->in_handler)
		rig_violation(cq->rig, "a completion handler was entered twice");
	lockdep_assert_not_held(&cq->k->lock);

	cq->calls++;
	cq->in_handler = true;
	if (cq->handler)
		cq->handler(cq);
	cq->in_handler = false;
}

static void cq_event_handler(struct ib_event *event, void *context)
{
	struct rig_cq *cq = context;

	if (event->event != IB_EVENT_CQ_ERR || event->element.cq != cq->ibcq)
		rig_violation(cq->rig, "a CQ got an event that is not its own error");
	cq->error_events++;
}

/* Returns an ERR_PTR() if the driver refuses. */
struct rig_cq *rig_try_cq(struct rig *rig, u32 id, u32 entries)
{
	struct rig_cq *cq = rig_alloc(rig->test, sizeof(*cq), 0);
	struct ib_cq_init_attr attr = { .cqe = entries };
	struct ib_cq *ibcq;

	cq->rig = rig;
	cq->id = id;
	rig->fw.new_cq = cq;
	ibcq = ib_create_cq(&rig->dev->ibdev, comp_handler, cq_event_handler, cq, &attr);
	rig->fw.new_cq = NULL;
	if (IS_ERR(ibcq)) {
		kfree(cq);
		return ERR_CAST(ibcq);
	}

	cq->ibcq = ibcq;
	cq->owner = cq;
	cq->k = &to_mcq(ibcq)->first.k;
	list_add(&cq->node, &rig->cqs);
	return cq;
}

static struct rig_cq *find_ring(struct rig *rig, u32 id)
{
	struct rig_cq *cq;

	list_for_each_entry(cq, &rig->cqs, node)
		if (cq->id == id)
			return cq;
	return NULL;
}

static u32 free_cq_id(struct rig *rig)
{
	u32 id = RIG_CQ_ID;

	while (find_ring(rig, id))
		id++;
	return id;
}

/* A CQ for @entries work completions, with the lowest id that is free. */
struct rig_cq *rig_cq(struct kunit *test, u32 entries)
{
	struct rig_cq *cq = rig_try_cq(test->priv, free_cq_id(test->priv), entries);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cq);
	return cq;
}

/* The adapter's side of a further ring, which the driver creates for a new QP */
struct rig_cq *rig_add_ring(struct rig *rig)
{
	struct rig_cq *ring = rig_alloc(rig->test, sizeof(*ring), 0);

	ring->rig = rig;
	ring->id = free_cq_id(rig);
	list_add_tail(&ring->node, &rig->cqs);
	return ring;
}

static struct rig_cq *adopt_ring(struct rig_cq *cq, struct mana_hwcq *k)
{
	struct rig_cq *ring = find_ring(cq->rig, k->ring.mem.id);

	ring->owner = cq;
	ring->k = k;
	return ring;
}

void rig_destroy_cq(struct rig_cq *cq)
{
	struct rig_cq *ring, *next;

	if (cq->ibcq)
		ib_destroy_cq(cq->ibcq);
	list_del(&cq->node);
	list_for_each_entry_safe(ring, next, &cq->rig->cqs, node) {
		if (ring->owner == cq) {
			list_del(&ring->node);
			kfree(ring);
		}
	}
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
		.mtu = RIG_MTU,
		.psn = RIG_PSN,
		.rnr_retry = 7,
		.ids = { send, send + 1, send + 2, recv + 1, recv },
	};
}

static void spy_on_fault(struct mana_kqp *k, enum mana_fault fault, struct mana_cause cause)
{
	struct rig_qp *qp = k->ibqp->qp_context;

	if (!qp->faults++)
		qp->first_fault = fault;
	mana_ib_qp_fault(k, fault, cause);
}

static void spy_on_sync(struct mana_kqp *k, u64 addr, u32 length, enum mana_sync when)
{
	static const char * const words[] = {
		[MANA_SYNC_BEFORE_READ] = "out", [MANA_SYNC_BEFORE_WRITE] = "for",
		[MANA_SYNC_AFTER_WRITE] = "in",
	};
	struct rig_qp *qp = k->ibqp->qp_context;
	struct rig *rig = qp->rig;

	if (when != MANA_SYNC_AFTER_WRITE && rig->nr_doorbells)
		rig_violation(rig, "a buffer was synced after its doorbell");
	seq_buf_printf(&rig->syncs, "%s%s %llu.%llu+%u", seq_buf_used(&rig->syncs) ? " " : "",
		       words[when], addr >> 32, addr >> 8 & 0xff, length);
}

const char *rig_syncs(struct rig *rig)
{
	strscpy(rig->text, seq_buf_str(&rig->syncs));
	seq_buf_clear(&rig->syncs);
	return rig->text;
}

static void qp_event_handler(struct ib_event *event, void *context)
{
	struct rig_qp *qp = context;

	/* A handler may call verbs. */
	lockdep_assert_not_held(&to_mqp(qp->ibqp)->mutex);
	/* It may also call rdma_notify(), whose locks must not nest in one that interrupts take. */
	if (irqs_disabled())
		rig_violation(qp->rig, "a QP got an event with interrupts off");
	qp->events++;
	qp->last_event = event->event;
}

/* After a wrap a ring holds old bytes, so none may be relied on. */
static void soil_rings(struct rig_qp *qp)
{
	struct mana_ring *ring;
	u32 i;

	for (ring = qp->rings; ring < qp->rings + FAKE_RINGS; ring++)
		for (i = 0; ring->pages && i <= ring->mask / PAGE_SIZE; i++)
			memset(ring->pages[i], 0xa5, PAGE_SIZE);
}

/* In RESET. Returns an ERR_PTR() if the driver refuses. */
struct rig_qp *rig_try_qp(struct rig *rig, const struct rig_shape *shape)
{
	struct rig_qp *qp = rig_alloc(rig->test, sizeof(*qp), 0);
	struct ib_qp_init_attr init = {
		.event_handler = qp_event_handler,
		.qp_context = qp,
		.cap = shape->cap,
		.sq_sig_type = shape->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = shape->type,
		.create_flags = shape->serialized ? MANA_IB_QP_CREATE_SERIALIZED : 0,
		.port_num = 1,
	};
	const char *own_name = rig->pd->res.kern_name;
	struct ib_qp *ibqp;

	qp->rig = rig;
	qp->shape = *shape;
	qp->send_cq = shape->send_cq ?: rig_cq(rig->test, max(shape->cap.max_send_wr, 1));
	qp->recv_cq = shape->recv_cq ?: rig_cq(rig->test, max(shape->cap.max_recv_wr, 1));
	init.send_cq = qp->send_cq->ibcq;
	init.recv_cq = qp->recv_cq->ibcq;

	rig->fw.new_qp = qp;
	rig->pd->res.kern_name = shape->consumer ?: own_name;
	ibqp = ib_create_qp(rig->pd, &init);
	rig->pd->res.kern_name = own_name;
	rig->fw.new_qp = NULL;
	if (IS_ERR(ibqp)) {
		kfree(qp);
		return ERR_CAST(ibqp);
	}

	qp->ibqp = ibqp;
	qp->k = &to_mqp(ibqp)->k;
	qp->send_ring = adopt_ring(qp->send_cq, qp->k->sq.cq);
	qp->recv_ring = adopt_ring(qp->recv_cq, qp->k->rq.cq);
	qp->k->fault = spy_on_fault;
	if (qp->k->sync)
		qp->k->sync = spy_on_sync;
	disable_work(&to_mqp(ibqp)->error_work);
	soil_rings(qp);
	list_add(&qp->node, &rig->qps);
	return qp;
}

struct rig_qp *rig_create_qp(struct kunit *test, const struct rig_shape *shape)
{
	struct rig_qp *qp = rig_try_qp(test->priv, shape);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, qp);
	return qp;
}

/* Fill @attr for the usual way into @state, and return the mask that goes with it. */
int rig_attr_for(struct rig_qp *qp, enum ib_qp_state state, struct ib_qp_attr *attr)
{
	static const int rc_masks[IB_QPS_ERR + 1] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	static const int ud_masks[IB_QPS_ERR + 1] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_QKEY,
		[IB_QPS_RTS] = IB_QP_SQ_PSN,
	};

	*attr = (struct ib_qp_attr) {
		.qp_state = state,
		.port_num = 1,
		.path_mtu = ib_mtu_int_to_enum(qp->shape.mtu),
		.sq_psn = qp->shape.psn,
		.dest_qp_num = 0x654321,
		.rnr_retry = qp->shape.rnr_retry,
		.ah_attr = {
			.type = RDMA_AH_ATTR_TYPE_ROCE,
			.port_num = 1,
			.ah_flags = IB_AH_GRH,
			.roce.dmac = { 2, 0, 0, 0, 0, 2 },
		},
	};
	if (qp->shape.type == IB_QPT_RC)
		return IB_QP_STATE | rc_masks[state];
	if (qp->shape.type == IB_QPT_UD && state == IB_QPS_INIT)
		return IB_QP_STATE | IB_QP_PORT | ud_masks[state];
	return IB_QP_STATE | ud_masks[state];
}

int rig_try_state(struct rig_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr;
	int mask = rig_attr_for(qp, state, &attr);

	return ib_modify_qp(qp->ibqp, &attr, mask);
}

void rig_enter(struct rig_qp *qp, enum ib_qp_state state)
{
	KUNIT_ASSERT_EQ(qp->rig->test, rig_try_state(qp, state), 0);
}

enum ib_qp_state rig_state(struct rig_qp *qp)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr;

	KUNIT_EXPECT_EQ(qp->rig->test, ib_query_qp(qp->ibqp, &attr, IB_QP_STATE, &init), 0);
	return attr.qp_state;
}

/* From RESET to RTS. The log of commands starts afresh. */
void rig_connect(struct rig_qp *qp)
{
	qp->rig->nr_doorbells = 0;
	rig_enter(qp, IB_QPS_INIT);
	rig_enter(qp, IB_QPS_RTR);
	rig_enter(qp, IB_QPS_RTS);
	fake_commands(qp->rig);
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

void rig_stop(struct rig_qp *qp)
{
	rig_enter(qp, IB_QPS_ERR);
}

void rig_reset(struct rig_qp *qp)
{
	rig_enter(qp, IB_QPS_RESET);
	qp->faults = 0;
}

/* Let the error work deal with the faults so far. */
void rig_error_work(struct rig_qp *qp)
{
	struct work_struct *work = &to_mqp(qp->ibqp)->error_work;

	enable_and_queue_work(qp->rig->dev->workqueue, work);
	flush_work(work);
	disable_work_sync(work);
}

void rig_destroy_qp(struct rig_qp *qp)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp->device);
	void *freed = to_mqp(qp->ibqp);
	u32 id = to_mqp(qp->ibqp)->id;

	/* An unplugged device may be waiting for nothing but this QP. */
	get_device(&dev->ibdev.dev);
	ib_destroy_qp(qp->ibqp);
	/* The firmware uses @qp until it gets the command. */
	mana_ib_flush_destroys(dev);
	/* Removal walks the table, so a freed QP left there would crash the whole run. */
	if (xa_cmpxchg_irq(&dev->qps, id, freed, NULL, 0) == freed)
		KUNIT_FAIL(qp->rig->test, "QP %u is destroyed, but still in the table", id);
	put_device(&dev->ibdev.dev);
	list_del(&qp->node);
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
 * reach.
 */
void rig_age(struct rig_qp *qp, u32 posts)
{
	struct mana_kqp *k = qp->k;

	age_shadow(&k->sq.shadow, posts);
	age_shadow(&k->rq.shadow, posts);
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

/* Add to the top 8 bits of the driver's PSNs, which the adapter never sees. */
void rig_age_psn(struct rig_qp *qp, u8 wraps)
{
	qp->k->psn += (u32)wraps << 24;
	qp->k->acked += (u32)wraps << 24;
	qp->k->armed_psn += (u32)wraps << 24;
}

/* Make a CQ with nothing unread look as if it had carried @cqes more. */
void rig_age_cq(struct rig_cq *cq, u32 cqes)
{
	struct mana_cq_ring *ring = &cq->k->ring;
	bool armed = cq->armed;
	u32 i;

	cq->armed = false;
	cq->produced += cqes - cq->entries;
	for (i = 0; i < cq->entries; i++)
		fake_nop(cq);
	cq->armed = armed;

	ring->rung += cqes;
	ring->produced += cqes;
	mana_ib_cq_ring_seek(ring, ring->head + cqes);
}

/*
 * The MR gets a payload buffer of ours, at @dma. It has room for the largest
 * mapping and no more, so that KASAN sees a write beyond that.
 */
struct mana_fast_mr *rig_alloc_mr(struct kunit *test, u32 max_pages, u64 dma)
{
	struct rig *rig = test->priv;
	struct ib_mr *ibmr = ib_alloc_mr(rig->pd, IB_MR_TYPE_MEM_REG, max_pages);
	struct rig_mr *mr;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, ibmr);
	mr = rig_alloc(test, sizeof(*mr), 0);
	mr->fast = &to_mmr(ibmr)->fast;
	mr->own_pages = mr->fast->pages;
	mr->own_dma = mr->fast->pages_dma;
	mr->fast->pages = rig_alloc(test, ALIGN(8 * max_pages, 64) + 64, 0xa5);
	mr->fast->pages_dma = dma;
	list_add(&mr->node, &rig->mrs);
	return mr->fast;
}

static void free_mr(struct rig_mr *mr)
{
	kfree(mr->fast->pages);
	mr->fast->pages = mr->own_pages;
	mr->fast->pages_dma = mr->own_dma;
	ib_dereg_mr(&mr->fast->ibmr);
	list_del(&mr->node);
	kfree(mr);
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
	return ib_map_mr_sg(&mr->ibmr, sg, count, NULL, page_size);
}

static struct rig *only_rig;

static void destroy_qps(struct rig *rig)
{
	while (!list_empty(&rig->qps))
		rig_destroy_qp(list_first_entry(&rig->qps, struct rig_qp, node));
}

/* Like any consumer, give everything back when the device is removed. */
static void remove_device(struct ib_device *ibdev, void *data)
{
	struct rig *rig = only_rig;

	if (rig->on_removal)
		rig->on_removal(rig);
	rig->on_removal = NULL;
	destroy_qps(rig);
	while (!list_empty(&rig->cqs))
		rig_destroy_cq(list_first_entry(&rig->cqs, struct rig_cq, node));
	while (!list_empty(&rig->mrs))
		free_mr(list_first_entry(&rig->mrs, struct rig_mr, node));
	if (!IS_ERR_OR_NULL(rig->pd))
		ib_dealloc_pd(rig->pd);
	rig->pd = NULL;
	rig->dev = NULL;
}

/* Start over with a new device, whose probe sees the present settings of rig->fw. */
void rig_plug(struct kunit *test)
{
	static const struct ib_sge page = { .addr = 0x7000, .length = SZ_4K };
	struct rig *rig = test->priv;

	fake_unplug(rig);
	rig->dev = fake_plug(rig);
	KUNIT_ASSERT_NOT_NULL(test, rig->dev);
	disable_delayed_work_sync(&rig->dev->ad.sweep);
	/* Opening the netdev would have the core send commands behind the test's back. */
	rig->dev->ports[0].up = true;
	rig->dev->ad.second = HZ / 20;

	rig->pd = ib_alloc_pd(&rig->dev->ibdev, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, rig->pd);
	if (rig->dev->kernel_rc) {
		rig->mr = rig_alloc_mr(test, 1, 0xb0b0b0b000);
		KUNIT_ASSERT_EQ(test, rig_map_mr(rig->mr, &page, 1, SZ_4K), 1);
	}
	fake_commands(rig);
}

int rig_init(struct kunit *test)
{
	struct rig *rig = kunit_kzalloc(test, sizeof(*rig), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, rig);
	INIT_LIST_HEAD(&rig->cqs);
	INIT_LIST_HEAD(&rig->qps);
	INIT_LIST_HEAD(&rig->mrs);
	rig->test = test;
	rig->next_id = 0x5000;
	rig->ah.av_dma = 0xa0a0a0a040;
	seq_buf_init(&rig->syncs, rig->sync_text, sizeof(rig->sync_text));
	prandom_seed_state(&rig->random, seed);
	fake_firmware_init(rig);

	rig->db = fake_map_doorbells(rig);
	KUNIT_ASSERT_NOT_NULL(test, (void __force *)rig->db);
	rig->client.name = "mana_rig";
	rig->client.remove = remove_device;
	KUNIT_ASSERT_EQ(test, ib_register_client(&rig->client), 0);
	only_rig = rig;
	test->priv = rig;

	fake_mana_init(rig);
	rig_plug(test);
	return 0;
}

static void rig_fail_for_lockdep(struct kunit *test)
{
	KUNIT_FAIL(test, "lockdep has turned itself off");
}

void rig_exit(struct kunit *test)
{
	struct rig *rig = test->priv;

	if (!rig)
		return;

	/* The hooks' data may have gone with the case's stack. */
	rig->on_doorbell = NULL;
	rig->on_command = NULL;
	KUNIT_EXPECT_NULL_MSG(test, rig->on_removal, "the hook never ran");
	rig->on_removal = NULL;
	/* Removal would wait for these, and for a message that the case has left. */
	destroy_qps(rig);
	if (rig->dev)
		atomic_set(&rig->dev->mads, 0);
	fake_unplug(rig);
	ib_unregister_client(&rig->client);
	iounmap(rig->db);

	KUNIT_EXPECT_EQ_MSG(test, fake_firmware_forget(rig), rig->leaks, "objects left behind");
	if (rig->violation)
		KUNIT_FAIL(test, "%s", rig->violation);

	/* After its first report lockdep checks nothing, and KUnit alone would not notice. */
	if (!debug_locks)
		DO_ONCE_LITE(rig_fail_for_lockdep, test);
}
