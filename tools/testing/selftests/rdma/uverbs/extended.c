// SPDX-License-Identifier: GPL-2.0
/* The ABI that follows Linux 7.3, which no library uses yet. */
#include "queues.h"

#define FIXED	MANA_IB_RC_QP_FIXED_WQE
#define MMQ	MANA_IB_RC_QP_MMQ

static struct loop loop;

static bool model_offers(const char *feature)
{
	const char *at = strstr(model("options"), feature);

	CHECK(at);
	at += strlen(feature) + strspn(at + strlen(feature), "\": ");
	return *at == '1' || !strncmp(at, "true", 4) || !strncmp(at, "on", 2);
}

static struct request request(u32 flags, u32 sges)
{
	struct request req = req_rc_extended(loop.pd, loop.cq.handle, qp_rings(), flags);

	req.core.qp.max_send_wr = 8;
	req.core.qp.max_send_sge = sges;
	if (flags & FIXED && loop.ctx.features & MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT)
		req.in.rc.queue_size[RC_SQ] = PAGE;
	return req;
}

/* The model refuses a WQE that is not of the size given at creation. */
static void carry_data(u32 flags, u32 sges)
{
	struct qp qp;

	qp_create(&qp, &loop.cq, request(flags, sges));
	if (flags & MMQ)
		CHECK(qp.ids[RC_MMQ] == qp.ids[RC_SQ] + MANA_QID_SQ_MM);
	for (u32 round = 0; round <= PAGE / (qp.slot ?: 64) / 2; round++)
		CHECK(loop_carries(&loop, &qp, 1 + 97 * round));
	MUST(destroy(&loop.ctx, KIND_QP, qp.handle));
}

static void respond_without_mmq(void)
{
	struct request req = request(0, 1);

	MUST(submit(&loop.ctx, &req));
	CHECK(all_bytes(req.out.bytes + RC_SHORT_OUT + 4, 4, 0));
	CHECK(!strstr(model("qps"), "\"mmq\""));
	MUST(destroy(&loop.ctx, KIND_QP, handle_of(&req)));
}

/* User space cannot make a fast MR, so the device's refusal is what shows that it ran the WQE. */
static void run_the_mmq(void)
{
	const struct mana_cqe *cqe;
	struct qp qp;
	u32 code;

	qp_create(&qp, &loop.cq, request(FIXED | MMQ, 1));
	qp_invalidate(&qp, loop.keys.rkey);
	cqe = cq_wait(&loop.cq);
	code = FIELD_GET(MANA_CQE_ERROR_CODE, cqe->head);
	CHECK(FIELD_GET(MANA_CQE_TYPE, cqe->head) == MANA_CQE_ERROR);
	CHECK(code >= MANA_ERR_MM_MISS && code <= MANA_ERR_MM_ILLEGAL);
	CHECK(next_event(&loop.ctx, PATIENCE_MS) == IBV_EVENT_QP_FATAL);
	MUST(destroy(&loop.ctx, KIND_QP, qp.handle));
	CHECK(loop_carries(&loop, &loop.qp, 100));
}

int extended_main(char **args)
{
	static const u32 sges[] = { 0, 1, 2, 5, 6, 13, 14 };
	u64 features = MANA_IB_UCNTX_ALLOC_PDN_SUPPORT | MANA_IB_UCNTX_RC_EXT_SUPPORT;

	loop_open(&loop);
	if (model_offers("pow2_sq"))
		features |= MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT;
	CHECK(loop.ctx.features == features);

	respond_without_mmq();
	carry_data(0, 1);
	carry_data(MMQ, 1);
	for (size_t i = 0; i < COUNT(sges); i++)
		carry_data(FIXED, sges[i]);
	carry_data(FIXED | MMQ, 1);
	run_the_mmq();
	EXPECT(EOPNOTSUPP, attempt(&loop.ctx, request(MMQ << 1, 1)));
	return 0;
}
