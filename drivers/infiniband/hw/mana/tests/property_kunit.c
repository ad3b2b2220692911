// SPDX-License-Identifier: GPL-2.0
/*
 * Random posts, progress, polls, arms, errors and resets on QPs that share CQs,
 * against a reference that knows nothing of watermarks or arming: a list of work
 * requests, each marked when the adapter has done it. While a QP is healthy, the
 * completions due are exactly the signaled ones of the prefix that is done. A consumer that has
 * armed is called for each of those, except for what the rules of deferral let wait.
 */

#include <linux/sizes.h>

#include "rig.h"

#define SEEDS		210
#define STEPS		1200
#define NR_QPS		3
#define MAX_DEPTH	40
#define LIST_SIZE	256

struct ref_wr {
	u64 id;
	enum ib_wr_opcode opcode;
	u32 length;
	u32 offset;	/* of its WQE */
	u32 first;	/* PSN, or FSN */
	u32 last;
	u32 ssn;
	u32 error;	/* the vendor error that it is to report */
	bool mm;
	bool signaled;
	bool done;
	bool urgent;	/* its completion must not be deferred */
	bool certain;	/* the driver has been told that it is done */
	bool presumed;	/* a REG_MR with a request behind it, so taken for done */
	bool silent;	/* gives no completion unless it is at fault, as its wr_id may be gone */
};

struct ref_queue {
	struct ref_wr wrs[LIST_SIZE];
	u32 head;	/* past the last request that has given a completion */
	u32 tail;
	bool failed;	/* an unsuccessful completion has been seen */
};

struct ref_qp {
	struct rig_qp *qp;
	struct ref_queue queues[2];	/* sends, receives */
	u32 psn;
	u32 ssn;
	u32 fsn;
	enum mana_defer defer;
	bool stopped;
	bool mmq_failed;
};

struct world {
	struct kunit *test;
	struct rig *rig;
	struct rig_cq *cqs[2];
	bool waiting[2];	/* armed, with no event yet */
	u32 ticks[2];		/* since then */
	struct ref_qp qps[NR_QPS];
	struct rig_wr chain[6];
	bool lwr_for_all;
	bool like_storage;	/* short chains, mostly of SENDs, and polls that keep up */
	u32 seed;
	u32 step;
	u32 successes;
	u32 errors;
	u32 flushes;
	u32 deferrals;
};

#define CHECK(w, condition) check(w, condition, #condition)

static void check(struct world *w, bool holds, const char *text)
{
	if (!holds)
		KUNIT_FAIL_AND_ABORT(w->test, "SEED=%u, step %u: not so: %s",
				     w->seed, w->step, text);
}

static u32 below(struct world *w, u32 limit)
{
	return rig_below(w->rig, limit);
}

static struct ref_wr *at(struct ref_queue *q, u32 index)
{
	return &q->wrs[index % LIST_SIZE];
}

/* The oldest request for the MMQ, or for the other ring, that is not done. */
static u32 next_undone(struct ref_queue *q, bool mm)
{
	u32 i = q->head;

	while (i != q->tail && (at(q, i)->done || at(q, i)->mm != mm))
		i++;
	return i;
}

static u32 done_prefix(struct ref_queue *q)
{
	u32 i = q->head;

	while (i != q->tail && at(q, i)->done)
		i++;
	return i;
}

/*
 * An age just short of a wrap: that of the READ numbers, of the 24-bit numbers, of a ring's
 * byte offset with each size of WQE, of a signed difference, or of 32 bits.
 */
static u32 near_a_wrap(struct world *w)
{
	static const u32 wraps[] = {
		BIT(16), BIT(23), BIT(24), BIT(25), BIT(26), BIT(27), BIT(31), BIT(31), 0, 0,
	};

	return wraps[below(w, ARRAY_SIZE(wraps))] - below(w, 60);
}

static void connect(struct world *w, struct ref_qp *ref)
{
	static const u8 psn_wraps[] = { 0, 0x7f, 0xff };
	u32 age = below(w, 8) ? near_a_wrap(w) : 0;
	struct rig_qp *qp = ref->qp;

	qp->shape.psn = (below(w, 4) ? -below(w, 200) : below(w, BIT(24))) & SEQ_MASK;
	qp->shape.mtu = 256 << below(w, 5);
	rig_connect(qp);
	rig_age(qp, age);
	rig_age_psn(qp, psn_wraps[below(w, ARRAY_SIZE(psn_wraps))]);

	memset(ref->queues, 0, sizeof(ref->queues));
	ref->psn = qp->shape.psn;
	ref->ssn = age + 1;
	ref->fsn = age + 1;
	ref->stopped = false;
	ref->mmq_failed = false;
}

/* Is a post bound to succeed? Is it bound to fail? Between the two it may do either. */
static void check_room(struct world *w, struct ref_qp *ref, struct ref_queue *q, u32 depth, int err)
{
	CHECK(w, !err || err == -ENOMEM);
	CHECK(w, !err || q->tail - q->head >= depth + ref->stopped);
	CHECK(w, err || ref->stopped || q->tail - done_prefix(q) < depth);
}

static void record_send(struct ref_qp *ref, const struct ib_send_wr *wr, u32 *offsets)
{
	struct ref_queue *q = &ref->queues[0];
	struct ref_wr *entry = at(q, q->tail++);
	int i;

	*entry = (struct ref_wr) {
		.id = wr->wr_id,
		.opcode = wr->opcode,
		.ssn = ref->ssn,
		.mm = wr->opcode == IB_WR_REG_MR || wr->opcode == IB_WR_LOCAL_INV,
		.signaled = ref->qp->shape.signal_all || wr->send_flags & SIGNALED,
	};
	if (entry->mm) {
		entry->silent = !entry->signaled && (wr->opcode == IB_WR_LOCAL_INV ||
						     ref->qp->send_cq != ref->qp->recv_cq);
		entry->first = ref->fsn++;
		entry->offset = offsets[MMQ];
		offsets[MMQ] += 64;
		return;
	}

	for (i = q->head; i != q->tail && !ref->stopped && !ref->mmq_failed; i++)
		at(q, i)->presumed = at(q, i)->opcode == IB_WR_REG_MR && !at(q, i)->signaled;

	for (i = 0; i < wr->num_sge; i++)
		entry->length += wr->sg_list[i].length;
	entry->first = ref->psn;
	ref->psn += max(DIV_ROUND_UP(entry->length, ref->qp->shape.mtu), 1);
	entry->last = ref->psn - 1;
	ref->ssn++;
	entry->offset = offsets[SREQ];
	offsets[SREQ] += fake_slot_size(ref->qp);
}

static void make_urgent(struct ref_queue *q)
{
	u32 i;

	for (i = q->head; i != q->tail; i++)
		at(q, i)->urgent = true;
}

static void post_sends(struct world *w, struct ref_qp *ref)
{
	static const enum ib_wr_opcode opcodes[] = {
		IB_WR_SEND, IB_WR_SEND_WITH_IMM, IB_WR_SEND_WITH_INV, IB_WR_RDMA_WRITE,
		IB_WR_RDMA_WRITE_WITH_IMM, IB_WR_RDMA_READ, IB_WR_RDMA_READ,
		IB_WR_REG_MR, IB_WR_REG_MR, IB_WR_LOCAL_INV, IB_WR_LOCAL_INV,
	};
	u32 i, count = 1 + below(w, ARRAY_SIZE(w->chain)), offsets[FAKE_RINGS];
	u32 kinds = ARRAY_SIZE(opcodes);
	struct ref_queue *q = &ref->queues[0];
	const struct ib_send_wr *bad = NULL;
	struct rig_qp *qp = ref->qp;
	struct ref_wr *last;
	int err;

	/* Unsignaled requests stay on the list until a later one completes. */
	if (q->tail - q->head > LIST_SIZE - ARRAY_SIZE(w->chain))
		return;

	if (w->like_storage && below(w, 20)) {
		count = 1;
		kinds = below(w, 20) ? 5 : kinds;
	}

	for (i = 0; i < count; i++) {
		bool signaled = w->like_storage ? below(w, 4) : !below(w, 3);
		struct rig_wr *wr = &w->chain[i];

		rig_make_send(qp, wr, opcodes[below(w, kinds)],
			      (signaled ? SIGNALED : 0) | (below(w, 9) ? 0 : IB_SEND_FENCE));
		wr->wr.num_sge = below(w, min(qp->shape.cap.max_send_sge, 15) + 1);
		wr->sge[0].length = below(w, below(w, 20) ? SZ_2K : SZ_1M);
		if (i)
			w->chain[i - 1].wr.next = &wr->wr;
	}

	memcpy(offsets, qp->announced, sizeof(offsets));
	err = rig_post(qp, &w->chain->wr, &bad);
	CHECK(w, !err == !bad);
	for (i = 0; i < count; i++) {
		bool refused = bad == &w->chain[i].wr;

		check_room(w, ref, q, qp->shape.cap.max_send_wr, refused ? err : 0);
		if (refused)
			break;
		record_send(ref, &w->chain[i].wr, offsets);

		last = at(q, q->tail - 1);
		if (last->signaled && (last->mm || last->opcode == IB_WR_RDMA_READ ||
				       q->tail - done_prefix(q) > qp->shape.cap.max_send_wr / 2))
			make_urgent(q);
	}
	CHECK(w, qp->dead || (qp->announced[SREQ] == offsets[SREQ] &&
			      qp->announced[MMQ] == offsets[MMQ]));
}

static void post_receive(struct world *w, struct ref_qp *ref)
{
	struct ref_queue *q = &ref->queues[1];
	struct rig_wr *wr = w->chain;
	int err;

	rig_make_recv(ref->qp, wr);
	wr->recv.num_sge = below(w, ref->qp->shape.cap.max_recv_sge + 1);
	err = rig_post_recv(ref->qp, &wr->recv, NULL);
	check_room(w, ref, q, ref->qp->shape.cap.max_recv_wr, err);
	if (!err)
		*at(q, q->tail++) = (struct ref_wr) {
			.id = wr->recv.wr_id, .length = 8 * wr->recv.num_sge, .signaled = true,
		};
}

/* The adapter reads each WQE as late as it can, to find any that was overwritten. */
static void check_wqe(struct world *w, struct ref_qp *ref, const struct ref_wr *wr)
{
	enum fake_ring ring = wr->mm ? MMQ : SREQ;

	CHECK(w, fake_word(ref->qp, ring, wr->offset + 8) >> 8 == (wr->first & SEQ_MASK));
	CHECK(w, fake_word(ref->qp, ring, wr->offset + 12) == (wr->ssn & SEQ_MASK));
}

/* Nothing before @index is a request that has not been acknowledged. */
static bool fence_is_open(struct ref_qp *ref, u32 index)
{
	struct ref_queue *q = &ref->queues[0];

	return !(fake_word(ref->qp, MMQ, at(q, index)->offset + 4) & BIT(13)) ||
	       next_undone(q, false) > index;
}

static void tell_of_mmq(struct ref_queue *q, u32 end)
{
	u32 i;

	for (i = q->head; i < end; i++)
		at(q, i)->certain |= at(q, i)->mm;
}

static void run_mmq(struct world *w, struct ref_qp *ref)
{
	struct ref_queue *q = &ref->queues[0];
	u32 index = next_undone(q, true);
	struct ref_wr *wr = at(q, index);

	if (index == q->tail || !fence_is_open(ref, index))
		return;

	check_wqe(w, ref, wr);
	wr->done = true;
	if (wr->signaled || w->lwr_for_all) {
		fake_lwr(ref->qp, wr->first);
		tell_of_mmq(q, index + 1);
	}
}

/* The oldest request that is not done, if the MMQ has let it pass. */
static struct ref_wr *on_the_wire(struct ref_queue *q)
{
	u32 index = next_undone(q, false);

	return index < next_undone(q, true) ? at(q, index) : NULL;
}

static void acknowledge(struct world *w, struct ref_qp *ref, u32 count)
{
	struct rig_qp *qp = ref->qp;
	u32 psn = qp->acked;
	struct ref_wr *wr;

	while (count-- && (wr = on_the_wire(&ref->queues[0]))) {
		check_wqe(w, ref, wr);
		psn = count || below(w, 3) ? wr->last : psn + 1 + below(w, wr->last - psn);
		wr->done = psn == wr->last;
	}
	fake_ack(qp, psn);
}

static void receive(struct world *w, struct ref_qp *ref)
{
	struct ref_queue *q = &ref->queues[1];
	u32 index = done_prefix(q), type = CQE_SEND + below(w, 4);

	if (index == q->tail)
		return;

	at(q, index)->done = true;
	at(q, index)->certain = true;
	at(q, index)->length = below(w, type == CQE_WRITE_IMM ? SZ_64K : at(q, index)->length + 1);
	fake_receive(ref->qp, type, at(q, index)->length, 0);
}

/* What an answer to an arm, or a NAK, has covered must not be flushed. */
static void tell_of_acks(struct ref_queue *q, u32 psn)
{
	bool covered = false;
	u32 i;

	for (i = q->tail; i-- != q->head;) {
		struct ref_wr *wr = at(q, i);

		if (!wr->mm && (s32)(psn - wr->first) >= 0)
			covered = true;
		wr->certain |= wr->mm ? covered : (s32)(psn - wr->last) >= 0;
	}
}

/* A NAK says nothing of a READ's data, so it proves only what is before the first in doubt. */
static u32 reach_of_a_nak(struct ref_queue *q, const struct rig_qp *qp)
{
	u32 i;

	for (i = q->head; i != q->tail; i++) {
		const struct ref_wr *wr = at(q, i);

		if (wr->opcode == IB_WR_RDMA_READ && (s32)(wr->last - qp->reported) > 0 &&
		    (s32)(qp->acked - wr->last) >= 0)
			return wr->first - 1;
	}
	return qp->acked;
}

/* The peer refuses the oldest request, or if that is a READ, perhaps the one behind it. */
static void refuse_a_send(struct world *w, struct ref_qp *ref, struct ref_wr *wr)
{
	struct ref_queue *q = &ref->queues[0];
	u32 index = next_undone(q, false);
	struct rig_qp *qp = ref->qp;
	u32 psn = qp->acked + 1;

	if (wr->opcode == IB_WR_RDMA_READ && index + 1 != q->tail && !at(q, index + 1)->mm &&
	    below(w, 4)) {
		wr = at(q, index + 1);
		psn = wr->first;
	}

	wr->error = 0x161 + below(w, 4);
	fake_error(qp, RREQ, wr->error, psn);
	tell_of_acks(q, reach_of_a_nak(q, qp));
	tell_of_mmq(q, index);
}

static void fail_a_send(struct world *w, struct ref_qp *ref)
{
	struct ref_queue *q = &ref->queues[0];
	struct ref_wr *wr = on_the_wire(q);
	struct rig_qp *qp = ref->qp;
	u32 index;

	if (wr && below(w, 2)) {
		refuse_a_send(w, ref, wr);
		return;
	}

	index = below(w, 2) ? next_undone(q, true) : next_undone(q, false) + below(w, 3);
	wr = at(q, index);
	if (index >= q->tail || wr->done || (wr->mm && index != next_undone(q, true)))
		return;

	wr->error = wr->mm ? 0x222 : 0x208;
	wr->silent = false;
	fake_error(qp, wr->mm ? MMQ : SREQ, wr->error, wr->mm ? wr->first : wr->last);
	if (!wr->mm)
		return;

	tell_of_mmq(q, index);
	ref->mmq_failed = true;
	for (; index != q->tail; index++)
		at(q, index)->presumed = false;
}

static void fail(struct world *w, struct ref_qp *ref)
{
	struct ref_queue *q = &ref->queues[1];
	struct rig_qp *qp = ref->qp;

	tell_of_acks(&ref->queues[0], qp->reported);
	if (below(w, 3)) {
		fail_a_send(w, ref);
	} else if (below(w, 2) && done_prefix(q) != q->tail) {
		at(q, done_prefix(q))->error = 0x102;
		fake_error(qp, RRESP, 0x102, 0);
	} else {
		/* Only an event, or the consumer's own move to ERR */
		qp->dead = true;
		qp->armed = false;
	}
	if (qp->dead && below(w, 2))
		fake_error(qp, below(w, 2) ? RREQ : RRESP, 0x1c7, below(w, BIT(24)));
}

static bool may_leave_silently(const struct ref_wr *wr)
{
	return !wr->signaled && (wr->done || wr->presumed || wr->silent);
}

static void check_completion(struct world *w, const struct ib_wc *wc)
{
	struct ref_queue *q, *receives;
	struct ref_qp *ref = w->qps;
	struct ref_wr *wr;

	while (wc->qp != ref->qp->ibqp)
		CHECK(w, ++ref < w->qps + NR_QPS);
	receives = &ref->queues[1];
	q = wc->opcode & IB_WC_RECV ? receives : &ref->queues[0];

	for (;;) {
		CHECK(w, q->head != q->tail);
		wr = at(q, q->head++);
		if (wr->id == wc->wr_id)
			break;
		CHECK(w, may_leave_silently(wr));
	}

	if (wc->status == IB_WC_SUCCESS) {
		CHECK(w, wr->done && wr->signaled && !q->failed);
		if (wr->opcode == IB_WR_RDMA_READ || wc->opcode & IB_WC_RECV)
			CHECK(w, wc->byte_len == wr->length);
		if (q == receives && ref->defer == MANA_DEFER_UNTIL_RECV)
			make_urgent(&ref->queues[0]);
		w->successes++;
		return;
	}

	CHECK(w, ref->stopped && !wr->presumed && !wr->silent);
	/* Ids rise in posting order, across both queues. */
	if (q != receives && ref->qp->send_cq == ref->qp->recv_cq)
		CHECK(w, receives->head == receives->tail ||
		      at(receives, receives->head)->id > wr->id);
	CHECK(w, !wr->certain || (q->failed && wr->signaled));
	CHECK(w, wr->error ? wc->vendor_err == wr->error : wc->status == IB_WC_WR_FLUSH_ERR);
	q->failed = true;
	w->errors += !!wr->error;
	w->flushes += !wr->error;
}

enum due { DUE_NOTHING, DUE_SOON, DUE_NOW };

/* Does the consumer have a completion coming, with nothing more done by anybody? */
static enum due due(struct world *w, struct rig_cq *cq)
{
	enum due result = DUE_NOTHING;
	struct ref_qp *ref;
	u32 side, i;

	for (ref = w->qps; ref < w->qps + NR_QPS; ref++) {
		for (side = 0; side < 2; side++) {
			struct ref_queue *q = &ref->queues[side];

			if (cq != (side ? ref->qp->recv_cq : ref->qp->send_cq) ||
			    (ref->qp->dead && !ref->stopped))
				continue;
			for (i = q->head; i != q->tail && (ref->stopped || at(q, i)->done); i++) {
				if (may_leave_silently(at(q, i)))
					continue;
				if (side || !ref->defer || ref->stopped || at(q, i)->urgent)
					return DUE_NOW;
				result = DUE_SOON;
			}
		}
	}
	return result;
}

static int poll(struct world *w, u32 which, int budget)
{
	int i, count = rig_poll_into(w->cqs[which], budget, w->rig->wcs);
	struct mana_hwcq *ring;

	for (i = 0; i < count; i++)
		check_completion(w, &w->rig->wcs[i]);
	if (count == budget)
		return count;

	CHECK(w, due(w, w->cqs[which]) == DUE_NOTHING);
	/* Or else the core, which arms after a short poll, would be told to poll for ever. */
	for (ring = w->cqs[which]->k; ring; ring = ring->next)
		CHECK(w, list_empty(&ring->ready));
	return count;
}

/* A consumer that has armed does not poll until it is called. */
static void consume(struct world *w, u32 which)
{
	struct rig_cq *cq = w->cqs[which];

	if (w->waiting[which]) {
		w->waiting[which] = !rig_events(cq);
		if (w->waiting[which] && due(w, cq) != DUE_NOTHING) {
			CHECK(w, due(w, cq) == DUE_SOON && w->ticks[which] < 2);
			w->deferrals++;
		}
	} else if (!w->like_storage && below(w, 6)) {
		poll(w, which, below(w, below(w, 2) ? 4 : 20));
	} else {
		if (w->like_storage)
			poll(w, which, 16);
		rig_events(cq);
		w->waiting[which] = !rig_arm(cq);
		w->ticks[which] = 0;
	}
}

static void stop(struct ref_qp *ref)
{
	rig_stop(ref->qp);
	ref->stopped = true;
}

static void step(struct world *w)
{
	struct ref_qp *ref = &w->qps[below(w, NR_QPS)];
	u32 dice = below(w, 200);

	if (dice < 35) {
		post_sends(w, ref);
	} else if (dice < 50) {
		post_receive(w, ref);
	} else if (dice < 52) {
		rig_tick(w->rig);
		w->ticks[0]++;
		w->ticks[1]++;
	} else if (dice < 100) {
		consume(w, below(w, 2));
	} else if (ref->qp->dead) {
		if (dice < 125) {
			stop(ref);
		} else if (dice < 131) {
			rig_reset(ref->qp);
			connect(w, ref);
		}
	} else if (dice < 150) {
		run_mmq(w, ref);
	} else if (dice < 183) {
		acknowledge(w, ref, 1 + below(w, 5));
	} else if (dice < 198) {
		receive(w, ref);
	} else {
		fail(w, ref);
	}
	CHECK(w, ref->qp->dead || !ref->qp->faults);
	check(w, !w->rig->violation, w->rig->violation);
}

static void run_seed(struct world *w)
{
	static const char * const consumers[] = {
		[MANA_DEFER_UNTIL_RECV] = "nvme_rdma", [MANA_DEFER_WHILE_ROOM] = "ib_iser",
	};
	struct rig_cq *ring;
	struct ref_qp *ref;
	u32 i;

	prandom_seed_state(&w->rig->random, w->seed);
	w->lwr_for_all = !below(w, 4);
	w->like_storage = w->seed % 3 == 0;
	w->rig->dev->dma_mode = below(w, 4) ? MANA_DMA_COHERENT : MANA_DMA_SYNC;
	for (i = 0; i < 2; i++) {
		w->cqs[i] = rig_cq(w->test, 2 * NR_QPS * MAX_DEPTH);
		w->waiting[i] = false;
	}
	for (ref = w->qps; ref < w->qps + NR_QPS; ref++) {
		struct rig_shape shape = rig_shape(w->test, IB_QPT_RC);

		shape.cap.max_send_wr = 1 + below(w, MAX_DEPTH);
		shape.cap.max_recv_wr = 1 + below(w, MAX_DEPTH);
		shape.cap.max_send_sge = below(w, 30);
		shape.cap.max_recv_sge = below(w, 16);
		shape.signal_all = !below(w, 8);
		shape.serialized = !below(w, 3);
		shape.send_cq = w->cqs[below(w, 2)];
		shape.recv_cq = w->cqs[below(w, 2)];
		ref->defer = below(w, ARRAY_SIZE(consumers));
		shape.consumer = consumers[ref->defer];
		ref->qp = rig_create_qp(w->test, &shape);
		connect(w, ref);
	}
	/* A ring's index starts at its size. */
	list_for_each_entry(ring, &w->rig->cqs, node)
		rig_age_cq(ring, near_a_wrap(w) - ring->entries);

	for (w->step = 0; w->step < STEPS; w->step++)
		step(w);

	/* In the end nothing may be owed. */
	for (ref = w->qps; ref < w->qps + NR_QPS; ref++)
		stop(ref);
	for (i = 0; i < 2; i++)
		while (poll(w, i, 7) == 7)
			cond_resched();

	for (ref = w->qps; ref < w->qps + NR_QPS; ref++)
		rig_destroy_qp(ref->qp);
	rig_destroy_cq(w->cqs[0]);
	rig_destroy_cq(w->cqs[1]);
}

static void random_histories_agree_with_the_reference(struct kunit *test)
{
	struct world *w = kunit_kzalloc(test, sizeof(*w), GFP_KERNEL);
	u32 i;

	KUNIT_ASSERT_NOT_NULL(test, w);
	w->test = test;
	w->rig = test->priv;
	for (i = 0; i < SEEDS; i++) {
		w->seed = rig_first_seed() + i;
		run_seed(w);
	}

	kunit_info(test, "%u successes, %u errors, %u flushes, %u deferrals\n", w->successes,
		   w->errors, w->flushes, w->deferrals);
	KUNIT_EXPECT_GT(test, w->successes, 30 * SEEDS);
	KUNIT_EXPECT_GT(test, w->errors, SEEDS);
	KUNIT_EXPECT_GT(test, w->flushes, 30 * SEEDS);
	KUNIT_EXPECT_GT(test, w->deferrals, SEEDS);
}

static struct kunit_case property_cases[] = {
	KUNIT_CASE(random_histories_agree_with_the_reference),
	{}
};

RIG_SUITE("mana_ib_property", property_cases);
