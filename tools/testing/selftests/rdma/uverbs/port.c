// SPDX-License-Identifier: GPL-2.0
/* Raw-packet queues on FREE_PORT, which sends frames to itself. */
#include <arpa/inet.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "queues.h"

#define TX_CQ_ID	GENMASK(31, 8)
#define TX_SQ_ID	GENMASK(23, 10)	/* the same bits of the id */
#define TX_PORT_OFFSET	GENMASK(31, 24)
#define CQE_TYPE	GENMASK(5, 0)
#define CQE_RECEIVED	1
#define CQE_SENT	32

struct ethernet_wqe {
	struct mana_wqe_hdr hdr;
	u32 oob[2];
	struct mana_sge sge;
};

struct frame {
	struct ether_header eth;
	struct iphdr ip;
	struct udphdr udp;
	u8 payload[FRAME_BYTES - 42];
} __packed;

/* The buffers of each receive queue, and then those for sending. */
static struct frame *frame_at(struct port *port, u32 queue, u32 index)
{
	return (struct frame *)port->frames + queue * FRAMES + index;
}

static struct ethernet_wqe wqe_for(struct port *port, struct frame *frame)
{
	return (struct ethernet_wqe){
		.hdr.ctrl = 1 | FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_RECV),
		.sge = { (uintptr_t)frame, port->lkey, sizeof(*frame) },
	};
}

void port_adopt_raw(struct port *port, const struct request *req)
{
	port->raw = handle_of(req);
	port->sq = (void *)(uintptr_t)req->in.raw.sq_buf_addr;
	port->sq_id = req->out.raw.sqid;
	port->sq_tail = 0;
	port->tx_cq.id = req->out.raw.cqid;
	port->offset = req->out.raw.tx_vp_offset;
}

void port_adopt_rss(struct port *port, const struct request *req)
{
	port->rss = handle_of(req);
	for (u32 i = 0; i < RSS_QUEUES; i++) {
		port->rx_cqs[i].id = req->out.rss.entries[i].cqid;
		port->rq_ids[i] = req->out.rss.entries[i].wqid;
	}
}

void port_prepare(struct port *port, struct context *ctx)
{
	struct request req;

	*port = (struct port){ .ctx = ctx, .pd = create(ctx, req_pd()),
			       .frames = pages(PORT_BYTES) };
	port->lkey = register_buffer(ctx, port->pd, port->frames, PORT_BYTES).lkey;
	cq_create(&port->tx_cq, ctx, -1);
	req = req_raw(port->pd, port->tx_cq.handle, pages(PAGE), FREE_PORT);
	MUST(submit(ctx, &req));
	port_adopt_raw(port, &req);
	for (u32 i = 0; i < RSS_QUEUES; i++) {
		cq_create(&port->rx_cqs[i], ctx, -1);
		port->rqs[i] = pages(PAGE);
		port->wqs[i] = create(ctx, req_wq(port->pd, port->rx_cqs[i].handle, port->rqs[i]));
	}
}

void port_open(struct port *port, struct context *ctx)
{
	struct request req;

	port_prepare(port, ctx);
	port->table = create(ctx, req_table(port->wqs, RSS_LOG));
	req = req_rss(port->pd, port->table, FREE_PORT);
	MUST(submit(ctx, &req));
	port_adopt_rss(port, &req);
}

static const struct ether_addr *own_mac(void)
{
	static const struct ether_addr *mac;

	if (!mac)
		mac = ether_aton(read_line("/sys/class/net/" FREE_NETDEV "/address") ?: "");
	CHECK(mac);
	return mac;
}

void port_send(struct port *port, u32 flow)
{
	struct frame *frame = frame_at(port, RSS_QUEUES, flow % FRAMES);
	struct ethernet_wqe wqe = wqe_for(port, frame);

	*frame = (struct frame){
		.eth.ether_type = htons(ETHERTYPE_IP),
		.ip = { .version = 4, .ihl = 5, .ttl = 1, .protocol = IPPROTO_UDP,
			.tot_len = htons(sizeof(*frame) - sizeof(frame->eth)),
			.saddr = inet_addr("198.51.100.1"), .daddr = inet_addr("198.51.100.2") },
		.udp = { .source = htons(1024 + flow), .dest = htons(9),
			 .len = htons(sizeof(frame->udp) + sizeof(frame->payload)) },
	};
	memcpy(frame->eth.ether_dhost, own_mac(), ETH_ALEN);
	memcpy(frame->eth.ether_shost, own_mac(), ETH_ALEN);
	fill(frame->payload, sizeof(frame->payload), flow);

	wqe.oob[0] = FIELD_PREP(TX_CQ_ID, port->tx_cq.id);
	wqe.oob[1] = (port->sq_id & TX_SQ_ID) | FIELD_PREP(TX_PORT_OFFSET, port->offset);
	memcpy(port->sq + port->sq_tail % PAGE, &wqe, sizeof(wqe));
	port->sq_tail += sizeof(wqe);
	ring_doorbell(port->ctx, MANA_DB_SQ, port->sq_id, 0, port->sq_tail);
}

/* Returns the queue on which the next frame arrives. */
static u32 receive(struct port *port)
{
	double deadline = now() + PATIENCE_MS / 1000;

	for (u32 queue = 0; now() < deadline; queue = (queue + 1) % RSS_QUEUES) {
		const struct mana_cqe *cqe = cq_poll(&port->rx_cqs[queue]);

		if (cqe) {
			CHECK(FIELD_GET(CQE_TYPE, cqe->head) == CQE_RECEIVED);
			return queue;
		}
	}
	fail("a frame did not arrive");
}

void port_post_buffers(struct port *port)
{
	for (u32 queue = 0; queue < RSS_QUEUES; queue++) {
		struct ethernet_wqe *ring = port->rqs[queue];

		for (u32 i = 0; i < FRAMES; i++)
			ring[i] = wqe_for(port, frame_at(port, queue, i));
		ring_doorbell(port->ctx, MANA_DB_RQ, port->rq_ids[queue], FRAMES,
			      FRAMES * sizeof(*ring));
	}
}

void port_exchange(struct port *port, u32 *counts)
{
	port_post_buffers(port);
	memset(counts, 0, RSS_QUEUES * sizeof(*counts));
	for (u32 flow = 0; flow < FRAMES; flow++) {
		u32 queue;

		port_send(port, flow);
		CHECK(FIELD_GET(CQE_TYPE, cq_wait(&port->tx_cq)->head) == CQE_SENT);
		queue = receive(port);
		CHECK(!memcmp(frame_at(port, queue, counts[queue]++),
			      frame_at(port, RSS_QUEUES, flow), FRAME_BYTES));
	}
}
