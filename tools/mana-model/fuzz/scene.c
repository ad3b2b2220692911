// SPDX-License-Identifier: GPL-2.0
/* The adapter on which a script is played, and what must hold of it afterwards. */
#include "fuzz/fuzz.h"

#define OWN_NODE	1
#define PEER_NODE	2
#define PEER_QPN	0x4321
#define GUARD_BYTES	96
#define GUARD		0xa5

/* Short waits, and no command may ask the fuzzer for a great deal of memory. */
#define OPTIONS		"seed=%u,ack_floor_ms=1,max_region_pages=65536"

static const struct qp_config kinds[SCENE_KINDS] = {
	[SCENE_RC] = { QP_RC },
	[SCENE_RC_USER] = { QP_RC, .user = true },
	[SCENE_RC_USER_FIXED] = { QP_RC, .user = true, .fixed = true },
	[SCENE_UC] = { QP_UC, .user = true },
	[SCENE_UD] = { QP_UD },
	[SCENE_GSI] = { QP_GSI },
};

static struct buffer guarded_buffer(struct test_qp *qp)
{
	u64 addr = host_alloc(qp->h, SCENE_BYTES + 2 * GUARD_BYTES) + GUARD_BYTES;
	struct host_mr mr = host_virtual_mr(qp->h, qp->pd, addr, SCENE_BYTES, addr, ALL_ACCESS);
	u8 *bytes = host_ptr(qp->h, addr);

	memset(bytes - GUARD_BYTES, GUARD, GUARD_BYTES);
	memset(bytes + SCENE_BYTES, GUARD, GUARD_BYTES);
	return (struct buffer){ bytes, addr, mr.lkey, mr.rkey, mr.handle };
}

static u8 peer_node(void)
{
	return target.loopback ? OWN_NODE : PEER_NODE;
}

void scene_connect(struct scene *s)
{
	test_qp_connect(s->qp, peer_node(), target.loopback ? s->qp->number : PEER_QPN);
}

struct scene *scene_new(u8 bits, u8 option_seed)
{
	g_autofree char *options = g_strdup_printf(OPTIONS, option_seed);
	u32 kind = (bits & SCENE_KIND) % SCENE_KINDS;
	struct scene *s = g_new0(struct scene, 1);
	struct qp_config config = kinds[kind];

	config.ipv6 = bits & SCENE_IPV6;
	config.psn = bits & SCENE_WRAP ? ROCE_PSN_MASK - 2 : 100;
	config.mtu = config.type == QP_UD || config.type == QP_GSI ? 1024 : SCENE_MTU;
	config.rnr_retry = 3;

	s->bits = bits;
	s->node = node_new(OWN_NODE, options);
	s->h = s->node->h;
	/* Some seeds allow a QP only one outbound READ, and the model refuses more. */
	config.reads = MIN(4, s->h->m->rnic->opt.max_outbound_reads);
	s->qp = test_qp_new(s->node, config);
	s->buffer = guarded_buffer(s->qp);
	scene_connect(s);

	if (kind == SCENE_RC) {
		s->fast = host_fast_mr(s->h, s->qp->pd, 8);
		s->payload = fast_payload(s->qp, s->buffer.addr, FAST_IOVA + GUARD_BYTES,
					  SCENE_BYTES, ALL_ACCESS);
	} else if (scene_is_datagram(s)) {
		s->payload = address_vector(s->qp, peer_node());
	}
	if (bits & SCENE_ETHERNET)
		ethernet_open(s);
	return s;
}

void scene_drain(struct scene *s)
{
	u8 frame[FRAME_MAX];
	struct roce_packet pkt;
	size_t len;

	while ((len = host_take_frame(s->h, frame)))
		if (target.lawful)
			assert_int_equal(roce_parse(frame, len, &pkt), ROCE_OK);
}

void scene_free(struct scene *s)
{
	/* An unlawful driver can name the guards itself, with the key for bus addresses. */
	if (target.lawful) {
		for (int i = 0; i < GUARD_BYTES; i++) {
			assert_int_equal(s->buffer.bytes[-1 - i], GUARD);
			assert_int_equal(s->buffer.bytes[SCENE_BYTES + i], GUARD);
		}
	} else {
		model_reset(s->h->m);
		g_queue_clear_full(&s->h->violations, g_free);
	}
	node_free(s->node);
	g_free(s);
}
