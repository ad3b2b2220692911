// SPDX-License-Identifier: GPL-2.0
/* CQs, and RC and UC QPs. The lab's guests are little-endian, like the device. */
#include "queues.h"

void ring_doorbell(struct context *ctx, u32 offset, u32 id, u32 count, u32 value)
{
	/* The page is write-combined: fences put the WQE before the store, and push that out. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	__atomic_store_n((u64 *)(ctx->doorbells + offset),
			 id | FIELD_PREP(MANA_DB_COUNT, count) | FIELD_PREP(MANA_DB_VALUE, value),
			 __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void cq_adopt(struct cq *cq, struct context *ctx, const struct request *req)
{
	*cq = (struct cq){ .ctx = ctx, .ring = (void *)(uintptr_t)req->in.cq.buf_addr,
			   .handle = handle_of(req), .id = req->out.cq.cqid, .taken = CQ_ENTRIES };
}

void cq_create(struct cq *cq, struct context *ctx, int channel)
{
	struct request req = req_cq(pages(PAGE));

	req.core.cq.comp_channel = channel;
	MUST(submit(ctx, &req));
	cq_adopt(cq, ctx, &req);
}

void cq_arm(struct cq *cq)
{
	ring_doorbell(cq->ctx, MANA_DB_CQ, cq->id, 0,
		      cq->taken % (CQ_ENTRIES * MANA_CQE_OWNERS) | MANA_DB_CQ_ARM >> 32);
}

const struct mana_cqe *cq_poll(struct cq *cq)
{
	const struct mana_cqe *cqe = &cq->ring[cq->taken % CQ_ENTRIES];

	if (FIELD_GET(MANA_CQE_OWNER, __atomic_load_n(&cqe->tail, __ATOMIC_ACQUIRE)) !=
	    cq->taken / CQ_ENTRIES % MANA_CQE_OWNERS)
		return NULL;
	cq->taken++;
	return cqe;
}

const struct mana_cqe *cq_wait(struct cq *cq)
{
	double deadline = now() + PATIENCE_MS / 1000;
	const struct mana_cqe *cqe;

	while (!(cqe = cq_poll(cq))) {
		if (now() > deadline)
			fail("no completion arrived on CQ %u", cq->id);
		usleep(100);
	}
	return cqe;
}

void *qp_rings(void)
{
	return pages(RC_RINGS * RING_SPAN);
}

static struct mana_rollback_trailer *trailer_of(struct qp *qp)
{
	return qp->rings + PAGE;
}

void qp_adopt(struct qp *qp, struct cq *cq, const struct request *req)
{
	*qp = (struct qp){
		.cq = cq, .type = req->core.qp.qp_type,
		.rings = (void *)(uintptr_t)req->in.rc.queue_buf[RC_SQ],
		.handle = handle_of(req), .number = req->result.qp.base.qpn,
		.psn = FIRST_PSN, .ssn = 1, .rsn = 1,
	};
	if (qp->type == IBV_QPT_UC) {
		qp->ids[RC_SQ] = req->out.uc.queue_id[0];
		return;
	}
	memcpy(qp->ids, req->out.rc.queue_id, sizeof(req->out.rc.queue_id));
	qp->ids[RC_MMQ] = req->out.rc.mmq_id;
	if (req->in.rc.comp_mask & MANA_IB_RC_QP_FIXED_WQE)
		for (qp->slot = 64; qp->slot < 48 + 16 * req->core.qp.max_send_sge;)
			qp->slot *= 2;
	qp->trailer = req->in.rc.queue_size[RC_SQ] > PAGE;
	if (qp->trailer)
		*trailer_of(qp) = (struct mana_rollback_trailer){
			.signature = MANA_ROLLBACK_SIGNATURE, .size = TRAILER };
}

int qp_move(struct qp *qp, enum ibv_qp_state state)
{
	return attempt(qp->cq->ctx, req_modify(qp->handle, qp->type, state, qp->number));
}

void qp_create(struct qp *qp, struct cq *cq, struct request req)
{
	MUST(submit(cq->ctx, &req));
	qp_adopt(qp, cq, &req);
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		MUST(qp_move(qp, state));
}

/* The WQEs of a ring are all of one size, so none crosses its end. */
static void *next_wqe(struct qp *qp, int ring, u32 size)
{
	void *wqe = qp->rings + ring * RING_SPAN + qp->tails[ring] % PAGE;

	qp->tails[ring] += size;
	return memset(wqe, 0, size);
}

static void post_landing(struct qp *qp, struct mana_sge sge)
{
	struct mana_recv_wqe *wqe = next_wqe(qp, RC_READ_RQ, MANA_WQE_UNIT);

	wqe->hdr.ctrl = 1 | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_RECV) | MANA_WQE_CHECK_SN;
	wqe->psn = qp->psn & MANA_SEQ_MASK;
	wqe->msn = qp->slot ? qp->ssn : 0;
	*(struct mana_sge *)(wqe + 1) = sge;
	ring_doorbell(qp->cq->ctx, MANA_DB_RQ, qp->ids[RC_READ_RQ], 1, qp->tails[RC_READ_RQ]);
}

void qp_write_wqe(struct qp *qp, const struct transfer *transfer)
{
	struct mana_sge sge = { transfer->local, transfer->lkey, transfer->length };
	u32 size = qp->slot ?: 64, start = qp->slot ? 48 : 32, places = (size - start) / 16;
	enum mana_oob_size oob = qp->slot ? MANA_OOB_LONG : MANA_OOB_SHORT;
	bool read = transfer->opcode == MANA_OP_READ;
	struct mana_long_wqe *wqe;

	if (read) {
		post_landing(qp, sge);
		sge = (struct mana_sge){ .addr = MANA_SGE_EMPTY_ADDR };
	}
	if (qp->trailer)
		trailer_of(qp)->right = qp->tails[RC_SQ] / MANA_WQE_UNIT;
	wqe = next_wqe(qp, RC_SQ, size);
	wqe->base = (struct mana_send_wqe){
		.hdr.format = places - 1,
		.hdr.ctrl = places | FIELD_PREP(MANA_WQE_MTU, PATH_MTU) |
			    FIELD_PREP(MANA_WQE_OOB_SIZE, oob),
		.op = transfer->opcode | MANA_OOB_SIGNALED | FIELD_PREP(MANA_OOB_SEQ, qp->psn),
		.ssn = qp->ssn++,
		.rdma = { transfer->remote >> 32, transfer->remote, transfer->rkey,
			  transfer->length },
	};
	if (qp->slot) {
		wqe->base.hdr.format |= MANA_WQE_GEN1;
		wqe->base.hdr.ctrl |= read ? MANA_WQE_CHECK_RSN : MANA_WQE_CHECK_SN;
		wqe->extra = read ? qp->rsn++ : 0;
	}
	memcpy((void *)wqe + start, &sge, sizeof(sge));
	qp->psn += (transfer->length + PATH_MTU - 1) / PATH_MTU ?: 1;
}

static void arm_last(struct qp *qp)
{
	if (qp->type == IBV_QPT_RC)
		ring_doorbell(qp->cq->ctx, MANA_DB_PSN, qp->ids[RC_READ_RQ], 1,
			      (qp->psn - 1) & MANA_SEQ_MASK);
}

void qp_post(struct qp *qp, const struct transfer *transfer)
{
	qp_write_wqe(qp, transfer);
	ring_doorbell(qp->cq->ctx, MANA_DB_SQ, qp->ids[RC_SQ], 0, qp->tails[RC_SQ]);
	arm_last(qp);
}

void qp_invalidate(struct qp *qp, u32 key)
{
	struct mana_long_wqe *wqe = next_wqe(qp, RC_MMQ, MANA_MMQ_WQE_SIZE);

	wqe->base = (struct mana_send_wqe){
		.hdr = { MANA_WQE_GEN1, 1 | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_LONG) },
		.op = MANA_OP_LOCAL_INV | MANA_OOB_SIGNALED |
		      FIELD_PREP(MANA_OOB_SEQ, qp->tails[RC_MMQ] / MANA_MMQ_WQE_SIZE),
		.ssn = qp->ssn,
		.key = key,
	};
	wqe->other_seq = qp->psn & MANA_SEQ_MASK;
	wqe->sge[0].addr = MANA_SGE_EMPTY_ADDR;
	ring_doorbell(qp->cq->ctx, MANA_DB_SQ, qp->ids[RC_MMQ], 0, qp->tails[RC_MMQ]);
}

void qp_retire(struct qp *qp)
{
	if (qp->trailer)
		trailer_of(qp)->left = qp->tails[RC_SQ] / MANA_WQE_UNIT;
}

int qp_wait(struct qp *qp)
{
	for (;;) {
		const struct mana_cqe *cqe = cq_wait(qp->cq);
		u32 type = FIELD_GET(MANA_CQE_TYPE, cqe->head);

		if (type == MANA_CQE_ERROR)
			return FIELD_GET(MANA_CQE_ERROR_CODE, cqe->head);
		CHECK(type == (qp->type == IBV_QPT_RC ? MANA_CQE_ARMED : MANA_CQE_UD));
		if (qp->type == IBV_QPT_UC || !((cqe->ack.seq + 1 - qp->psn) & MANA_SEQ_MASK))
			break;
		arm_last(qp);
	}
	qp_retire(qp);
	return 0;
}

int qp_transfer(struct qp *qp, struct transfer transfer)
{
	qp_post(qp, &transfer);
	return qp_wait(qp);
}

void loop_open(struct loop *loop)
{
	MUST(context_open(&loop->ctx, RNIC));
	loop->pd = create(&loop->ctx, req_pd());
	loop->buf = pages(LOOP_BYTES);
	loop->keys = register_buffer(&loop->ctx, loop->pd, loop->buf, LOOP_BYTES);
	cq_create(&loop->cq, &loop->ctx, -1);
	qp_create(&loop->qp, &loop->cq, req_rc(loop->pd, loop->cq.handle, qp_rings()));
}

struct transfer loop_transfer(struct loop *loop, enum mana_wqe_opcode opcode, u32 length)
{
	return (struct transfer){ opcode, (uintptr_t)loop->buf, loop->keys.lkey,
				  (uintptr_t)loop->buf + LOOP_BYTES / 2, loop->keys.rkey, length };
}

bool loop_carries(struct loop *loop, struct qp *qp, u32 length)
{
	u8 *near = loop->buf, *far = near + LOOP_BYTES / 2;

	fill(near, length, qp->psn);
	if (qp_transfer(qp, loop_transfer(loop, MANA_OP_WRITE, length)) ||
	    memcmp(near, far, length))
		return false;
	fill(far, length, qp->psn);
	return !qp_transfer(qp, loop_transfer(loop, MANA_OP_READ, length)) &&
	       !memcmp(near, far, length);
}
