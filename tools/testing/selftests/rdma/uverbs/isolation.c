// SPDX-License-Identifier: GPL-2.0
/* One context tries the doorbells, keys and handles of another. */
#include "queues.h"

#define LENGTH		256
#define NO_QUEUE	0xfffff0

static struct loop owner, other;

static void try_doorbell(void)
{
	struct transfer transfer = loop_transfer(&owner, MANA_OP_WRITE, LENGTH);
	u8 *target = owner.buf + LOOP_BYTES / 2;
	struct qp *qp = &owner.qp;

	fill(owner.buf, LENGTH, 1);
	qp_write_wqe(qp, &transfer);
	ring_doorbell(&other.ctx, MANA_DB_SQ, qp->ids[RC_SQ], 0, qp->tails[RC_SQ]);
	/* Doorbells arrive in order, so that one has been handled when this returns. */
	CHECK(loop_carries(&other, &other.qp, LENGTH));
	CHECK(all_bytes(target, LENGTH, 0));

	transfer.length = 0;
	MUST(qp_transfer(qp, transfer));
	CHECK(!memcmp(target, owner.buf, LENGTH));
}

static void try_key(enum mana_wqe_opcode opcode, bool local, int error)
{
	struct transfer transfer = loop_transfer(&other, opcode, LENGTH);
	struct cq cq;
	struct qp qp;

	cq_create(&cq, &other.ctx, -1);
	qp_create(&qp, &cq, req_rc(other.pd, cq.handle, qp_rings()));
	memset(owner.buf, 'A', LOOP_BYTES);
	memset(other.buf, 'B', LOOP_BYTES);
	if (local) {
		transfer.local = (uintptr_t)owner.buf;
		transfer.lkey = owner.keys.lkey;
	} else {
		transfer.remote = (uintptr_t)owner.buf;
		transfer.rkey = owner.keys.rkey;
	}
	EXPECT(error, qp_transfer(&qp, transfer));
	CHECK(all_bytes(owner.buf, LOOP_BYTES, 'A') && all_bytes(other.buf, LOOP_BYTES, 'B'));
}

static void try_handles(void)
{
	struct context empty;

	MUST(context_open(&empty, RNIC));
	CHECK(destroy(&empty, KIND_QP, owner.qp.handle));
	CHECK(destroy(&empty, KIND_MR, owner.keys.handle));
	CHECK(attempt(&empty, req_mr(owner.pd, other.buf, PAGE, 0, ACCESS_ALL)));
}

/*
 * A CPU page may hold several doorbell pages. The model forgives a doorbell for
 * no queue unless it comes through one of the kernel's, which it reports.
 */
int doorbells_main(char **args)
{
	for (int count = atoi(args[0]); count; count--) {
		struct context ctx;

		MUST(context_open(&ctx, RNIC));
		for (long at = 0; at < getpagesize(); at += PAGE)
			ring_doorbell(&ctx, at + MANA_DB_SQ, NO_QUEUE, 0, 0);
	}
	printf("pages of %d bytes\n", getpagesize());
	return 0;
}

int isolation_main(char **args)
{
	loop_open(&owner);
	loop_open(&other);
	try_doorbell();
	try_key(MANA_OP_WRITE, true, MANA_ERR_TX_SGE_KEY);
	try_key(MANA_OP_READ, true, MANA_ERR_RX_SGE_KEY);
	/* A QP that talks to itself fails first as the responder. */
	try_key(MANA_OP_WRITE, false, MANA_ERR_NOT_EMPTY);
	try_key(MANA_OP_READ, false, MANA_ERR_NOT_EMPTY);
	try_handles();
	CHECK(loop_carries(&owner, &owner.qp, LENGTH));
	CHECK(next_event(&owner.ctx, 0) < 0);
	return 0;
}
