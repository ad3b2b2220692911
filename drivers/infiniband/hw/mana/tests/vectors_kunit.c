// SPDX-License-Identifier: GPL-2.0
/*
 * Replays recorded verbs calls and compares the WQEs, payloads and doorbells
 * that they produce. manakunit/vectors.py checks the recording and compiles it
 * to the words that this file takes one by one, from /vectors in the initramfs.
 */

#include <kunit/test.h>
#include <linux/initrd.h>
#include <linux/kernel_read_file.h>
#include <linux/sizes.h>
#include <linux/vmalloc.h>

#include "rig.h"

#define UNWRITTEN	BIT_ULL(32)
#define MAX_MRS		64

enum step { ALLOC_MR, MAP_MR, POST_SEND, POST_RECV, REPEAT, CQE, POLL, ARM_CQ };

struct vector {
	char name[64];
	__le64 count;
	__le64 words[];
};

struct replay {
	struct kunit *test;
	const __le64 *next;
	const __le64 *end;
	int step;
	struct rig_qp *qp;
	struct rig_cq *cqs[2];
	struct mana_fast_mr *mrs[MAX_MRS];
};

struct replay_wr {
	struct rig_wr wr;
	struct mana_kah ah;
};

static const char * const ring_names[] = { "SREQ", "SRESP", "MMQ", "RREQ", "RRESP" };
static void *program;
static size_t program_size;

static u64 take(struct replay *r)
{
	KUNIT_ASSERT_TRUE_MSG(r->test, r->next < r->end, "the program ends too soon");
	return le64_to_cpu(*r->next++);
}

static void *alloc(struct replay *r, size_t count, size_t size)
{
	void *memory = kunit_kcalloc(r->test, count + 1, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(r->test, memory);
	return memory;
}

static void compare_word(struct replay *r, const char *what, u32 offset, u32 actual,
			 u32 forced)
{
	u64 expected = take(r);

	if (expected != UNWRITTEN && (expected | forced) != actual)
		KUNIT_FAIL(r->test, "steps[%d]: %s at byte %u is %08x, not %08llx",
			   r->step, what, offset, actual, expected);
}

static void compare_doorbells(struct replay *r)
{
	struct rig *rig = r->qp->rig;
	u32 i, count = take(r);

	KUNIT_ASSERT_EQ_MSG(r->test, rig->nr_doorbells, count, "steps[%d]: doorbells", r->step);
	KUNIT_ASSERT_LE(r->test, count, ARRAY_SIZE(rig->doorbells));
	for (i = 0; i < count; i++) {
		const struct fake_doorbell *db = &rig->doorbells[i];
		u32 offset = take(r);
		u64 value = take(r);

		if (db->offset != offset || db->value != value)
			KUNIT_FAIL(r->test, "steps[%d]: doorbell %u is %#x %#llx, not %#x %#llx",
				   r->step, i, db->offset, db->value, offset, value);
	}
}

/* The recorded WQEs must be the very bytes that the doorbells announced. */
/*
 * We set the signaled bit of every RC request, and the vendor only if the consumer
 * does; mana_commit_request() says why. No other bit may differ.
 */
static u32 forced_bits(struct replay *r, enum fake_ring ring, u32 offset)
{
	bool request = r->qp->shape.type == IB_QPT_RC && ring == SREQ;

	return request && offset % fake_slot_size(r->qp) == 8 ? BIT(6) : 0;
}

static void compare_wqes(struct replay *r, u32 *tails)
{
	enum fake_ring ring;
	u32 count, words;

	for (count = take(r); count; count--) {
		u32 offset;

		ring = take(r);
		offset = take(r);
		KUNIT_EXPECT_EQ_MSG(r->test, tails[ring], offset, "steps[%d]: start of a WQE on %s",
				    r->step, ring_names[ring]);
		for (words = take(r); words; words--, offset += 4)
			compare_word(r, ring_names[ring], offset, fake_word(r->qp, ring, offset),
				     forced_bits(r, ring, offset));
		tails[ring] = offset;
	}
	for (ring = SREQ; ring < FAKE_RINGS; ring++)
		KUNIT_EXPECT_EQ_MSG(r->test, r->qp->announced[ring], tails[ring],
				    "steps[%d]: end of the WQEs on %s", r->step, ring_names[ring]);
}

static void compare_payloads(struct replay *r)
{
	u32 count, words, i;

	for (count = take(r); count; count--) {
		const struct mana_fast_mr *mr = r->mrs[take(r)];

		words = take(r);
		KUNIT_ASSERT_EQ_MSG(r->test, ALIGN(8 * mr->nr_pages, 64) + 64, 4 * words,
				    "steps[%d]: size of a payload", r->step);
		for (i = 0; i < words; i++)
			compare_word(r, "the payload", 4 * i,
				     le32_to_cpu(((__le32 *)mr->pages)[i]), 0);
	}
}

static void take_recv_wr(struct replay *r, struct ib_recv_wr *wr)
{
	int i;

	wr->wr_id = take(r);
	wr->num_sge = take(r);
	wr->sg_list = alloc(r, wr->num_sge, sizeof(*wr->sg_list));
	for (i = 0; i < wr->num_sge; i++) {
		wr->sg_list[i].addr = take(r);
		wr->sg_list[i].length = take(r);
		wr->sg_list[i].lkey = take(r);
	}
}

static void take_send_wr(struct replay *r, struct replay_wr *entry)
{
	struct rig_wr *wr = &entry->wr;
	struct ib_recv_wr common;
	enum ib_wr_opcode opcode;

	take_recv_wr(r, &common);
	opcode = take(r);
	wr->wr.wr_id = common.wr_id;
	wr->wr.sg_list = common.sg_list;
	wr->wr.num_sge = common.num_sge;
	wr->wr.opcode = opcode;
	wr->wr.send_flags = take(r);
	if (opcode == IB_WR_SEND_WITH_IMM || opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		wr->wr.ex.imm_data = cpu_to_be32(take(r));
	else
		wr->wr.ex.invalidate_rkey = take(r);

	if (r->qp->shape.type != IB_QPT_RC) {
		entry->ah.av_dma = take(r);
		wr->ud.ah = &entry->ah.ibah;
		wr->ud.remote_qpn = take(r);
		wr->ud.remote_qkey = take(r);
	} else if (opcode == IB_WR_REG_MR) {
		wr->reg.mr = &r->mrs[take(r)]->ibmr;
		wr->reg.key = take(r);
		wr->reg.access = take(r);
	} else if (opcode == IB_WR_RDMA_WRITE || opcode == IB_WR_RDMA_WRITE_WITH_IMM ||
		   opcode == IB_WR_RDMA_READ) {
		wr->rdma.remote_addr = take(r);
		wr->rdma.rkey = take(r);
	}
}

static void post(struct replay *r, bool send)
{
	u32 i, count = take(r), tails[FAKE_RINGS];
	struct replay_wr *wrs = alloc(r, count, sizeof(*wrs));
	const struct ib_send_wr *bad_send = NULL;
	const struct ib_recv_wr *bad_recv = NULL;
	bool refused;
	int err;

	for (i = 0; i < count; i++) {
		struct rig_wr *next = i + 1 < count ? &wrs[i + 1].wr : NULL;

		if (send) {
			take_send_wr(r, &wrs[i]);
			wrs[i].wr.wr.next = next ? &next->wr : NULL;
		} else {
			take_recv_wr(r, &wrs[i].wr.recv);
			wrs[i].wr.recv.next = next ? &next->recv : NULL;
		}
	}

	memcpy(tails, r->qp->announced, sizeof(tails));
	err = send ? rig_post(r->qp, &wrs->wr.wr, &bad_send) :
		     rig_post_recv(r->qp, &wrs->wr.recv, &bad_recv);

	/* Which errno it is, is policy. */
	refused = take(r);
	i = take(r);
	KUNIT_ASSERT_EQ_MSG(r->test, !!err, refused, "steps[%d]: result %d", r->step, err);
	if (refused && (i >= count || (send ? bad_send != &wrs[i].wr.wr :
					      bad_recv != &wrs[i].wr.recv)))
		KUNIT_FAIL(r->test, "steps[%d]: bad_wr is not number %u", r->step, i);

	compare_wqes(r, tails);
	compare_payloads(r);

	/* The vendor arms in its polls, which are not compared. Our posts may end with that arm. */
	i = r->qp->rig->nr_doorbells - 1;
	if (i < ARRAY_SIZE(r->qp->rig->doorbells) && r->qp->rig->doorbells[i].offset == DB_PSN)
		r->qp->rig->nr_doorbells--;
	compare_doorbells(r);
}

/* Finish the WQE just posted, as far as the adapter would tell of it. */
static void complete_send(struct rig_qp *qp, const struct ib_send_wr *wr, const u32 *tails)
{
	bool signaled = qp->shape.signal_all || wr->send_flags & IB_SEND_SIGNALED;
	u64 length = 0;
	int i;

	if (qp->shape.type != IB_QPT_RC) {
		if (signaled)
			fake_ud_sent(qp, 0);
	} else if (qp->announced[MMQ] != tails[MMQ]) {
		fake_lwr(qp, fake_word(qp, MMQ, tails[MMQ] + 8) >> 8);
	} else {
		for (i = 0; i < wr->num_sge; i++)
			length += wr->sg_list[i].length;
		fake_ack(qp, (fake_word(qp, SREQ, tails[SREQ] + 8) >> 8) +
			     (length ? div_u64(length - 1, qp->shape.mtu) : 0));
	}
}

static void repeat(struct replay *r)
{
	struct replay_wr *entry = alloc(r, 1, sizeof(*entry));
	u32 count = take(r), tails[FAKE_RINGS];
	struct rig_qp *qp = r->qp;
	bool send = take(r);

	if (send)
		take_send_wr(r, entry);
	else
		take_recv_wr(r, &entry->wr.recv);

	for (; count; count--) {
		memcpy(tails, qp->announced, sizeof(tails));
		KUNIT_ASSERT_EQ_MSG(r->test, send ? rig_post(qp, &entry->wr.wr, NULL) :
				    rig_post_recv(qp, &entry->wr.recv, NULL), 0,
				    "steps[%d]", r->step);
		if (send)
			complete_send(qp, &entry->wr.wr, tails);
		else
			fake_receive(qp, qp->shape.type == IB_QPT_RC ? CQE_SEND : CQE_UD, 0, 0);
		rig_poll_into(send ? qp->send_cq : qp->recv_cq, 2, qp->rig->wcs);
	}
}

static void alloc_mr(struct replay *r)
{
	u32 index = take(r), pages = take(r), key = take(r);

	r->mrs[index] = rig_alloc_mr(r->test, pages, take(r));
	r->mrs[index]->ibmr.lkey = key;
	r->mrs[index]->ibmr.rkey = key;
}

static void map_mr(struct replay *r)
{
	struct mana_fast_mr *mr = r->mrs[take(r)];
	u32 i, page_size = take(r), count = take(r);
	struct ib_sge *pieces = alloc(r, count, sizeof(*pieces));
	bool set_iova;
	int mapped;
	u64 iova;

	for (i = 0; i < count; i++) {
		pieces[i].addr = take(r);
		pieces[i].length = take(r);
	}
	mapped = rig_map_mr(mr, pieces, count, page_size);

	set_iova = take(r);
	iova = take(r);
	if (set_iova)
		mr->ibmr.iova = iova;

	KUNIT_EXPECT_EQ_MSG(r->test, mapped, (int)take(r), "steps[%d]", r->step);
	KUNIT_EXPECT_EQ_MSG(r->test, mr->ibmr.iova, take(r), "steps[%d]", r->step);
	KUNIT_EXPECT_EQ_MSG(r->test, mr->ibmr.length, take(r), "steps[%d]", r->step);
}

static void write_cqe(struct replay *r)
{
	struct rig_cq *cq = r->cqs[take(r)];
	enum fake_ring ring = take(r);
	u32 i, count = take(r), words[15] = {};
	struct rig_qp *qp = r->qp;

	for (i = 0; i < count; i++)
		words[i] = take(r);

	/* Keep the fake's own position in step, for a later "repeat". */
	if ((words[0] & 0xff) == CQE_ARMED)
		qp->armed = false;
	else if (ring == RRESP && in_range(words[0] & 0xff, CQE_UD, CQE_WRITE_IMM) &&
		 qp->next_receive != qp->announced[RRESP])
		fake_take_receive(qp);
	fake_write_cqe(cq, fake_queue_word(qp, ring), words, ARRAY_SIZE(words));
}

/* What polling and arming give is each driver's policy, and is not compared. */
static void poll_cq(struct replay *r)
{
	struct rig_cq *cq = r->cqs[take(r)];
	u32 budget = take(r);

	rig_poll_into(cq, budget, alloc(r, budget, sizeof(struct ib_wc)));
	if (r->qp->faults)
		rig_stop(r->qp);
}

static void set_up(struct replay *r)
{
	struct rig *rig = r->test->priv;
	struct rig_shape shape = {};
	u32 i;

	rig->fw.features = take(r);
	rig->fw.dma_key = take(r);
	rig->fw.max_recv_sge = take(r);
	rig_plug(r->test);
	for (i = 0; i < ARRAY_SIZE(r->cqs); i++) {
		u32 id = take(r);

		r->cqs[i] = rig_try_cq(rig, id, take(r));
		KUNIT_ASSERT_NOT_ERR_OR_NULL(r->test, r->cqs[i]);
	}
	shape.send_cq = r->cqs[0];
	shape.recv_cq = r->cqs[1];
	shape.type = take(r);
	shape.cap.max_send_wr = take(r);
	shape.cap.max_recv_wr = take(r);
	shape.cap.max_send_sge = take(r);
	shape.cap.max_recv_sge = take(r);
	shape.signal_all = take(r);
	shape.mtu = take(r);
	shape.psn = take(r);
	for (i = 0; i < FAKE_RINGS; i++)
		shape.ids[i] = take(r);

	fake_set_mtu(rig, shape.mtu);
	r->qp = rig_connected(r->test, &shape);
	rig->forged_cqes = true;
	compare_doorbells(r);
}

static void replay(struct kunit *test)
{
	const struct vector *vector = test->param_value;
	struct replay r = {
		.test = test,
		.next = vector->words,
		.end = vector->words + le64_to_cpu(vector->count),
		.step = -1,
	};
	int steps;

	set_up(&r);
	steps = take(&r);
	for (r.step = 0; r.step < steps; r.step++) {
		enum step step = take(&r);

		switch (step) {
		case ALLOC_MR:
			alloc_mr(&r);
			break;
		case MAP_MR:
			map_mr(&r);
			break;
		case POST_SEND:
		case POST_RECV:
			post(&r, step == POST_SEND);
			break;
		case REPEAT:
			repeat(&r);
			break;
		case CQE:
			write_cqe(&r);
			break;
		case POLL:
			poll_cq(&r);
			break;
		case ARM_CQ:
			rig_arm(r.cqs[take(&r)]);
			break;
		}
	}
	KUNIT_EXPECT_PTR_EQ(test, r.next, r.end);
}

static const void *next_vector(struct kunit *test, const void *prev, char *desc)
{
	const struct vector *vector = prev;

	vector = prev ? (const void *)(vector->words + le64_to_cpu(vector->count)) : program;
	if ((const void *)vector >= program + program_size)
		return NULL;

	strscpy(desc, vector->name, KUNIT_PARAM_DESC_SIZE);
	return vector;
}

static int load_program(struct kunit_suite *suite)
{
	ssize_t size;

	wait_for_initramfs();
	size = kernel_read_file_from_path("/vectors", 0, &program, SZ_256M, NULL, READING_UNKNOWN);
	if (size == -ENOENT) {
		kunit_mark_skipped(suite, "the initramfs has no /vectors");
		return 0;
	}
	if (size < 0)
		return size;

	program_size = size;
	return 0;
}

static void free_program(struct kunit_suite *suite)
{
	vfree(program);
}

static struct kunit_case vector_cases[] = {
	KUNIT_CASE_PARAM(replay, next_vector),
	{}
};

static struct kunit_suite vector_suite = {
	.name = "mana_vectors",
	.suite_init = load_program,
	.suite_exit = free_program,
	.init = rig_init,
	.exit = rig_exit,
	.test_cases = vector_cases,
};

kunit_test_suite(vector_suite);
