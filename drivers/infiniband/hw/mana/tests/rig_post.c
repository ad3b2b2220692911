// SPDX-License-Identifier: GPL-2.0
/* The consumer's data path: making and posting work requests, polling and arming. */

#include "rig.h"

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
		wr->sge[i] = (struct ib_sge){ id << 32 | i << 8, 8, rig->fw.dma_key };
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
	guard(preempt)();
	qp->rig->nr_doorbells = 0;
	return ib_post_send(qp->ibqp, wr, bad);
}

int rig_post_recv(struct rig_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	guard(preempt)();
	qp->rig->nr_doorbells = 0;
	return ib_post_recv(qp->ibqp, wr, bad);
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

void rig_recv_bytes(struct rig_qp *qp, u32 length)
{
	struct rig_wr wr;

	rig_make_recv(qp, &wr);
	wr.sge[0].length = length;
	KUNIT_ASSERT_EQ(qp->rig->test, rig_post_recv(qp, &wr.recv, NULL), 0);
}

void rig_recv(struct rig_qp *qp)
{
	rig_recv_bytes(qp, 8);
}

static void check_wc(struct rig_cq *cq, const struct ib_wc *wc)
{
	struct rig *rig = cq->rig;
	enum ib_wc_opcode opcode = rig->history[wc->wr_id % RIG_HISTORY].opcode;
	struct rig_qp *qp = rig->history[wc->wr_id % RIG_HISTORY].qp;

	/* Made by the test itself, or too long ago */
	if (!qp || rig->last_wr_id - wc->wr_id >= RIG_HISTORY)
		return;

	if (wc->qp != qp->ibqp)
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
	unsigned long flags;
	int i, count;

	guard(preempt)();
	cq->rig->nr_doorbells = 0;
	memset(wc, 0x6b, budget * sizeof(*wc));
	flags = rig_stop_time(cq->rig);
	count = ib_poll_cq(cq->ibcq, budget, wc);
	rig_resume_time(cq->rig, flags);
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
	unsigned long flags = rig_stop_time(cq->rig);
	int missed;

	cq->rig->nr_doorbells = 0;
	missed = ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS);
	rig_resume_time(cq->rig, flags);
	return missed;
}

static bool deliver_interrupts(struct rig_cq *cq)
{
	struct rig_cq *ring;
	bool any = false;

	list_for_each_entry(ring, &cq->rig->cqs, node) {
		while (ring->owner == cq && ring->interrupt) {
			ring->interrupt = false;
			fake_cq_interrupt(cq->rig, ring->id);
			any = true;
		}
	}
	return any;
}

/* Deliver the interrupts of the CQ's rings and run queued work. Returns the handler's new calls. */
u32 rig_events(struct rig_cq *cq)
{
	u32 calls;

	deliver_interrupts(cq);
	do {
		flush_workqueue(cq->rig->dev->workqueue);
	} while (deliver_interrupts(cq));

	calls = cq->calls;
	cq->calls = 0;
	return calls;
}
