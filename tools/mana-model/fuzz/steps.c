// SPDX-License-Identifier: GPL-2.0
/* Steps that keep the driver's rules. They give the hostile ones some state to meet. */
#include "fuzz/fuzz.h"

static enum mana_wqe_opcode opcode_for(const struct scene *s, u8 kind)
{
	static const enum mana_wqe_opcode opcodes[] = {
		[POST_SEND] = MANA_OP_SEND,
		[POST_SEND_IMM] = MANA_OP_SEND_IMM,
		[POST_WRITE] = MANA_OP_WRITE,
		[POST_WRITE_IMM] = MANA_OP_WRITE_IMM,
		[POST_READ] = MANA_OP_READ,
		[POST_SEND_INV] = MANA_OP_SEND_INV,
	};

	if (scene_is_datagram(s))
		return MANA_OP_UD_SEND;
	return opcodes[kind % (s->qp->config.type == QP_UC ? POST_READ : ARRAY_SIZE(opcodes))];
}

static u32 fast_key(const struct scene *s)
{
	return (s->fast.lkey & ~0xffU) | FAST_TAG;
}

/* Moves bytes between the two halves of the buffer. */
struct wr scene_request(struct scene *s, const u8 *data)
{
	u32 length = 4 * data[2], first = data[1] & POST_SPLIT ? length / 3 : length;
	struct wr wr = {
		.opcode = opcode_for(s, data[0]),
		.addr = s->buffer.addr + SCENE_BYTES / 2,
		.key = s->buffer.rkey,
		.imm = fast_key(s),
		.signaled = data[1] & POST_SIGNALED,
		.fence = data[1] & POST_FENCE,
		.solicited = data[1] & POST_SOLICITED,
	};
	struct sge *sge = wr.sge;

	if (scene_is_datagram(s)) {
		bool gsi = s->qp->config.type == QP_GSI;

		*sge++ = s->payload;
		wr.key = gsi ? GSI_QKEY : TEST_QKEY;
		wr.dest_qpn = gsi ? GSI_QPN : s->qp->number;
		wr.imm = 0;
	} else if (wr.opcode == MANA_OP_SEND) {
		wr.imm = 0;
	}
	if (first)
		*sge++ = sge_of(&s->buffer, 0, first);
	if (length != first)
		*sge = sge_of(&s->buffer, first, length - first);
	return wr;
}

/* Makes the buffer reachable from the page at FAST_IOVA on. */
struct wr scene_registration(struct scene *s)
{
	return (struct wr){ MANA_OP_REG_MR, { s->payload }, .key = fast_key(s), .signaled = true };
}

void step_post(struct scene *s, const u8 *data, size_t len)
{
	if (model_qp(s->qp))
		post(s->qp, scene_request(s, data));
}

void step_receive(struct scene *s, const u8 *data, size_t len)
{
	u32 length = 32 * data[0];

	post_receive(s->qp, sge_of(&s->buffer, SCENE_BYTES - length, length));
	if (s->bits & SCENE_ETHERNET)
		ethernet_post_receive(s);
}

void step_time(struct scene *s, const u8 *data, size_t len)
{
	host_advance(s->h, data[0] * MS);
}

void step_control(struct scene *s, const u8 *data, size_t len)
{
	static const char *const verbs[] = { "qp-stall", "qp-resume", "qp-error" };
	static const char *const others[] = {
		"qp-fatal all", "link down", "link up", "throttle 2", "qps", "objects", "counters",
		"set loss=20,duplicate=20,reorder=20,delay=20",
	};
	u32 pick = data[0] % (ARRAY_SIZE(verbs) + ARRAY_SIZE(others));
	char line[40];

	if (pick < ARRAY_SIZE(verbs)) {
		snprintf(line, sizeof(line), "%s all %s", verbs[pick],
			 qp_ring_names[data[1] % MANA_RC_RINGS]);
		host_control(s->h, line);
	} else {
		host_control(s->h, others[pick - ARRAY_SIZE(verbs)]);
	}
}

void step_reconnect(struct scene *s, const u8 *data, size_t len)
{
	if (data[0] & 1)
		assert_int_equal(test_qp_move(s->qp, QP_ERR), STATUS_OK);
	assert_int_equal(test_qp_move(s->qp, QP_RESET), STATUS_OK);
	scene_connect(s);
}
