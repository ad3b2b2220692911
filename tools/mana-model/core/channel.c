// SPDX-License-Identifier: GPL-2.0
/* The command channel, and the shared-memory window through which it is set up. */
#include "core/internal.h"

#define SMC_LAST_WORD	28
#define SMC_TYPE	GENMASK(2, 0)
#define SMC_VERSION	GENMASK(5, 3)
#define SMC_RESPONSE	BIT(7)
#define SMC_STATUS	GENMASK(15, 8)

enum { SMC_ESTABLISH = 1, SMC_DESTROY = 2 };
enum { RING_EQ, RING_CQ, RING_RQ, RING_SQ, CHANNEL_RINGS };

enum init_item {
	INIT_CQ_ID = 1,
	INIT_RQ_ID,
	INIT_SQ_ID,
	INIT_QUEUE_DEPTH,
	INIT_MAX_REQUEST,
	INIT_MAX_RESPONSE,
	INIT_CQ_IDS,
	INIT_PD_ID,
	INIT_KEY,
};

#define CQE_WHOLE_MESSAGE	(BIT(6) | BIT(7))

static struct region *smc_ring(struct model *m, u32 ring)
{
	const u8 *smc = m->core->smc;
	u64 low = get_le64(smc + 6 * ring) & GENMASK_ULL(47, 0);
	u64 high = get_le16(smc + 24) >> 4 * ring & 0xf;

	return region_of_page(m, (high << 48 | low) << 12);
}

static void announce(struct model *m, enum init_item item, u32 value)
{
	eq_post(m, m->core->channel.eq, EVENT_INIT_DATA, item << 24 | value);
}

/* The tables are empty, and the least value of each limit leaves room for the channel. */
static bool channel_open(struct model *m)
{
	struct function *function = &m->core->functions[DEVICE_CHANNEL];
	struct channel *channel = &m->core->channel;
	u32 vector = get_le16(m->core->smc + 26);
	u32 page, rq_id;

	if (channel->eq || vector >= m->opt.vectors)
		return false;
	function_register(m, DEVICE_CHANNEL);
	page = function->page;
	channel->cq_ids = m->opt.max_cq_id;
	channel->eq = eq_create(m, smc_ring(m, RING_EQ), vector, page, DEVICE_CHANNEL);
	channel->cq = cq_create(m, smc_ring(m, RING_CQ), channel->eq->ring.id, page);
	channel->cq->ring.armed = true;
	rq_id = wq_ids_alloc(m, false, 0);
	wq_open(m, &channel->rq, NULL, false, rq_id, smc_ring(m, RING_RQ), page);
	wq_open(m, &channel->sq, NULL, true, wq_ids_alloc(m, true, 0), smc_ring(m, RING_SQ), page);

	eq_post(m, channel->eq, EVENT_INIT_EQ, page << 16 | channel->eq->ring.id);
	announce(m, INIT_CQ_ID, channel->cq->ring.id);
	announce(m, INIT_RQ_ID, channel->rq.id);
	announce(m, INIT_SQ_ID, channel->sq.id);
	announce(m, INIT_QUEUE_DEPTH, 1);
	announce(m, INIT_MAX_REQUEST, MESSAGE_MAX);
	announce(m, INIT_MAX_RESPONSE, MESSAGE_MAX);
	announce(m, INIT_CQ_IDS, channel->cq_ids);
	announce(m, INIT_PD_ID, function->pd->id);
	announce(m, INIT_KEY, function->key);
	eq_post(m, channel->eq, EVENT_INIT_DONE, 0);
	return true;
}

void channel_close(struct model *m)
{
	struct core *core = m->core;
	struct channel *channel = &core->channel;

	model_forget(m);
	if (channel->eq) {
		wq_close(m, &channel->sq);
		wq_close(m, &channel->rq);
		cq_destroy(m, channel->cq);
		eq_destroy(m, channel->eq);
	}
	*channel = (struct channel){};

	/* What is left in these two belongs to the functions. */
	id_table_clear(&core->keys, g_free);
	id_table_clear(&core->pds, g_free);
	memset(core->functions, 0, sizeof(core->functions));
	id_table_clear(&core->pages, NULL);
	id_table_clear(&core->eqs, NULL);
	id_table_clear(&core->cqs, NULL);
	for (u32 side = 0; side < ARRAY_SIZE(core->wqs); side++) {
		id_table_clear(&core->wqs[side], NULL);
		id_table_clear(&core->wq_groups[side], NULL);
	}
	core->pending_vectors = 0;
	core->halted = false;
	core->suspended = false;
	core->refused = false;
	core->unanswered = false;
}

/* The response is there before the driver can read again, so the device never shows as owner. */
void smc_request(struct model *m)
{
	u32 word = get_le32(m->core->smc + SMC_LAST_WORD);
	u32 type = FIELD_GET(SMC_TYPE, word);
	bool ok = false;

	if (word & (SMC_VERSION | SMC_RESPONSE)) {
		violation(m, "smc-request", "bad header %#x", word);
	} else if (type == SMC_ESTABLISH) {
		ok = channel_open(m);
	} else if (type == SMC_DESTROY) {
		channel_close(m);
		ok = true;
	}
	put_le32(m->core->smc + SMC_LAST_WORD, type | SMC_RESPONSE | FIELD_PREP(SMC_STATUS, !ok));
}

static void respond(struct model *m, const u8 *resp, u32 len)
{
	const struct pd *pd = m->core->functions[DEVICE_CHANNEL].pd;
	struct channel *channel = &m->core->channel;
	u8 cqe[CQE_PAYLOAD] = { CQE_WHOLE_MESSAGE };
	struct wqe wqe;

	if (wq_fetch(m, &channel->rq, channel->rq.head, &wqe) != WQE_OK ||
	    sgl_write(m, pd, wqe.sge, wqe.sge_count, 0, resp, len)) {
		violation(m, "channel", "no usable buffer for a response of %u bytes", len);
		return;
	}
	put_le32(cqe + 12, channel->rq.head);
	put_le32(cqe + 24, len);
	channel->rq.head += wqe.size;
	cq_post(m, channel->cq, channel->rq.id, false, cqe);
}

static void serve(struct model *m, const struct wqe *wqe)
{
	const struct pd *pd = m->core->functions[DEVICE_CHANNEL].pd;
	struct channel *channel = &m->core->channel;
	u64 len = sgl_length(wqe->sge, wqe->sge_count);
	u8 req[MESSAGE_MAX], resp[MESSAGE_MAX];
	static const u8 sent[CQE_PAYLOAD];

	if (len < REQUEST_HEADER || len > MESSAGE_MAX ||
	    sgl_read(m, pd, wqe->sge, wqe->sge_count, 0, req, len)) {
		violation(m, "channel", "cannot read a request of %" PRIu64 " bytes", len);
		return;
	}
	len = command_execute(m, req, len, resp);
	cq_post(m, channel->cq, channel->sq.id, true, sent);
	if (len)
		respond(m, resp, len);
}

bool channel_run(struct model *m)
{
	struct channel *channel = &m->core->channel;
	struct wq *sq = &channel->sq;
	struct wqe wqe;

	if (!channel->eq || sq->head == sq->tail)
		return false;
	/* A driver that has stopped waiting can post faster than it reposts buffers. */
	if (m->core->halted || (m->core->unanswered && channel->rq.head == channel->rq.tail) ||
	    wq_fetch(m, sq, sq->head, &wqe) != WQE_OK) {
		sq->head = sq->tail;
		channel->due = 0;
		return false;
	}
	if (m->opt.command_us && !channel->due)
		channel->due = m->now + m->opt.command_us * 1000ULL;
	if (channel->due > m->now)
		return false;
	channel->due = 0;
	sq->head += wqe.size;
	serve(m, &wqe);
	return true;
}
