// SPDX-License-Identifier: GPL-2.0
/*
 * Building and posting work requests. Fields that an opcode does not use hold
 * garbage, and so does the whole request once it is posted: consumers build
 * theirs on the stack.
 */

#include "consumer.h"

#define CT_GARBAGE	0xa5
#define CT_PING_ID	0xbeef

/* Valid until %CT_WRS more are built. Only for the case's own thread. */
static struct ct_wr *ct_build(struct ct *t, enum ib_wr_opcode opcode, u64 id, int flags)
{
	struct ct_wr *wr = &t->wrs[t->next_wr++ % CT_WRS];

	memset(wr, CT_GARBAGE, sizeof(*wr));
	wr->wr.opcode = opcode;
	wr->wr.wr_id = id;
	wr->wr.send_flags = flags;
	wr->wr.num_sge = 0;
	return wr;
}

/* No bytes means no SGE. */
static struct ct_wr *ct_attach(struct ct_wr *wr, struct ct_buf *buf, u32 at, u32 length)
{
	if (length) {
		wr->sge = ct_sge(buf, at, length);
		wr->wr.sg_list = &wr->sge;
		wr->wr.num_sge = 1;
	}
	return wr;
}

static struct ct_wr *ct_aim(struct ct_wr *wr, struct ib_mr *mr, u32 at)
{
	wr->rdma.remote_addr = mr ? mr->iova + at : 0;
	wr->rdma.rkey = mr ? mr->rkey : 0;
	return wr;
}

struct ct_wr *ct_send(struct ct *t, u64 id, int flags, u32 at, u32 length)
{
	return ct_attach(ct_build(t, IB_WR_SEND, id, flags), t->src, at, length);
}

struct ct_wr *ct_send_inv(struct ct *t, u64 id, int flags, u32 key)
{
	struct ct_wr *wr = ct_build(t, IB_WR_SEND_WITH_INV, id, flags);

	wr->wr.ex.invalidate_rkey = key;
	return wr;
}

struct ct_wr *ct_write(struct ct *t, u64 id, int flags, u32 at, u32 length, struct ib_mr *to)
{
	return ct_aim(ct_attach(ct_build(t, IB_WR_RDMA_WRITE, id, flags), t->src, at, length),
		      to, at);
}

struct ct_wr *ct_read(struct ct *t, u64 id, int flags, u32 at, u32 length, struct ib_mr *from)
{
	return ct_aim(ct_attach(ct_build(t, IB_WR_RDMA_READ, id, flags), t->dst, at, length),
		      from, at);
}

struct ct_wr *ct_reg(struct ct *t, u64 id, int flags, struct ib_mr *mr)
{
	struct ct_wr *wr = ct_build(t, IB_WR_REG_MR, id, flags);

	wr->reg.mr = mr;
	wr->reg.key = mr->rkey;
	wr->reg.access = CT_ACCESS;
	return wr;
}

struct ct_wr *ct_inv(struct ct *t, u64 id, int flags, u32 key)
{
	struct ct_wr *wr = ct_build(t, IB_WR_LOCAL_INV, id, flags);

	wr->wr.ex.invalidate_rkey = key;
	return wr;
}

/* Make the start of @mr the local buffer, by its lkey. */
struct ct_wr *ct_through(struct ct_wr *wr, struct ib_mr *mr)
{
	wr->sge.addr = mr->iova;
	wr->sge.lkey = mr->lkey;
	return wr;
}

struct ct_wr *ct_with_imm(struct ct_wr *wr, u32 imm)
{
	wr->wr.opcode = wr->wr.opcode == IB_WR_SEND ? IB_WR_SEND_WITH_IMM :
						      IB_WR_RDMA_WRITE_WITH_IMM;
	wr->wr.ex.imm_data = cpu_to_be32(imm);
	return wr;
}

/* For any context */
int ct_post_send(struct ct_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	if (!qp->take_turns)
		return ib_post_send(qp->qp, wr, bad);

	guard(spinlock_irqsave)(&qp->send_lock);
	return ib_post_send(qp->qp, wr, bad);
}

/* Post one chain. *@taken is how much of it the device says it took. */
int ct_try_post(struct ct_qp *qp, struct ct_wr **wrs, u32 count, u32 *taken)
{
	static const struct ib_send_wr untouched;
	const struct ib_send_wr *bad = &untouched;
	int err;

	for (u32 i = 0; i < count; i++) {
		wrs[i]->wr.wr_id = ct_cookie(qp->scq, wrs[i]->wr.wr_id);
		wrs[i]->wr.next = i + 1 < count ? &wrs[i + 1]->wr : NULL;
	}
	err = ct_post_send(qp, &wrs[0]->wr, &bad);

	*taken = count;
	for (u32 i = 0; i < count; i++) {
		if (bad == &wrs[i]->wr)
			*taken = i;
		memset(wrs[i], CT_GARBAGE, sizeof(*wrs[i]));
	}
	ct_check(qp->t, err ? *taken < count : bad == &untouched,
		 "a post gave %d with the wrong bad_wr", err);
	return err;
}

/* @wrs ends with NULL. */
void ct_post_all(struct ct_qp *qp, struct ct_wr **wrs)
{
	u64 first = wrs[0]->wr.wr_id;
	u32 count = 0, taken;
	int err;

	while (wrs[count])
		count++;
	err = ct_try_post(qp, wrs, count, &taken);
	ct_check(qp->t, !err, "posting from %llu on gave %d after %u", first, err, taken);
}

void ct_refused(struct ct_qp *qp, struct ct_wr *wr, int want)
{
	u64 id = wr->wr.wr_id;
	u32 taken;
	int err = ct_try_post(qp, &wr, 1, &taken);

	ct_check(qp->t, err == want, "posting %llu gave %d, not %d", id, err, want);
}

/* For any context */
int ct_try_recv(struct ct_qp *qp, u64 id, struct ib_sge *sges, u32 count)
{
	struct ib_recv_wr wr = {
		.wr_id = ct_cookie(qp->rcq, id),
		.sg_list = sges,
		.num_sge = count,
	};
	const struct ib_recv_wr *bad = NULL;
	int err = ib_post_recv(qp->qp, &wr, &bad);

	ct_check(qp->t, bad == (err ? &wr : NULL), "a receive gave %d with the wrong bad_wr", err);
	return err;
}

void ct_recv(struct ct_qp *qp, u64 id, u32 at, u32 length)
{
	struct ib_sge sge = ct_sge(qp->t->dst, at, length);
	int err = ct_try_recv(qp, id, &sge, !!length);

	ct_check(qp->t, !err, "posting receive %llu gave %d", id, err);
}

/* One chain, into consecutive places from the start of dst */
void ct_recvs(struct ct_qp *qp, u64 first, u32 count, u32 length)
{
	struct ct *t = qp->t;
	struct {
		struct ib_recv_wr wr;
		struct ib_sge sge;
	} *chain = ct_alloc(t, count * sizeof(*chain));

	for (u32 i = 0; i < count; i++) {
		chain[i].sge = ct_sge(t->dst, i * length, length);
		chain[i].wr.wr_id = ct_cookie(qp->rcq, first + i);
		chain[i].wr.sg_list = &chain[i].sge;
		chain[i].wr.num_sge = !!length;
		chain[i].wr.next = i + 1 < count ? &chain[i + 1].wr : NULL;
	}
	ct_equal(t, ib_post_recv(qp->qp, &chain->wr, NULL), 0);
	memset(chain, CT_GARBAGE, count * sizeof(*chain));
	ct_release(t, chain);
}

/* Show that an idle connection works, and that it owes no completion. */
void ct_ping(struct ct_qp *from, struct ct_qp *to)
{
	struct ct *t = from->t;

	ct_blank(t->dst);
	ct_recv(to, CT_PING_ID, 0, SZ_4K);
	ct_post(from, ct_send(t, CT_PING_ID, CT_SIGNAL, 0, 1500));
	ct_received(to, CT_PING_ID, 1500);
	ct_done(from, CT_PING_ID, IB_WC_SEND);
	ct_arrived(t, 0, 1500);
}
