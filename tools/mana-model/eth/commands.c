// SPDX-License-Identifier: GPL-2.0
/* The Ethernet function's commands. A port's handle and its offset are both its index. */
#include "eth/port.h"

#define CMD_QUERY_DEVICE	0x20001
#define CMD_CONFIGURE_TX	0x20003
#define CMD_CREATE_WQ		0x20004
#define CMD_DESTROY_WQ		0x20005
#define CMD_FENCE_RQ		0x20006
#define CMD_QUERY_PORT		0x20008
#define CMD_QUERY_LINK		0x2000a
#define CMD_PHY_STATISTICS	0x2000c

#define WQ_TYPE_SQ		1
#define WQ_TYPE_RQ		2
#define LEAVE_AS_IS		UINT32_MAX
#define HASH_TYPES_ALL		0x3f
#define STEER_V1_SIZE		112

void ethernet_create(struct model *m)
{
	m->eth = g_new0(struct ethernet, 1);
}

void ethernet_destroy(struct model *m)
{
	g_free(m->eth);
}

static void queue_free(struct model *m, void *object)
{
	struct eth_queue *queue = object;

	g_queue_remove(&m->eth->sending, queue);
	object_remove(m, OBJECT_WQ, queue->handle);
	wq_ids_free(m, queue->wq.is_sq, queue->wq.id);
	wq_close(m, &queue->wq);
	cq_destroy(m, queue->cq);
	queue->pd->users--;
	g_free(queue);
}

void ethernet_reset(struct model *m)
{
	object_free_all(m, OBJECT_WQ, queue_free);
	memset(m->eth->ports, 0, sizeof(m->eth->ports));
}

u32 ethernet_port_of(struct model *m, const u8 *mac)
{
	u32 port = (u8)(mac[3] - m->mac[3]);
	u8 own[MAC_LEN];

	port_mac(m, port, own);
	return port < m->opt.ports && !memcmp(mac, own, MAC_LEN) ? port : NO_PORT;
}

static struct port *port_get(struct model *m, u64 handle)
{
	if (handle < m->opt.ports)
		return &m->eth->ports[handle];
	violation(m, "port", "there is no port %#" PRIx64, handle);
	return NULL;
}

static u32 query_device(struct model *m, struct command *cmd)
{
	put_le16(cmd->resp + 64, m->opt.ports);
	put_le32(cmd->resp + 68, m->opt.max_eq);
	put_le16(cmd->resp + 72, m->opt.max_mtu + ETH_HEADER);
	return STATUS_OK;
}

static u32 query_port(struct model *m, struct command *cmd)
{
	u32 index = get_le32(cmd->req + 40);

	if (!port_get(m, index))
		return STATUS_INVALID;
	put_le32(cmd->resp + 32, m->opt.port_queues);
	put_le32(cmd->resp + 36, m->opt.port_queues);
	put_le32(cmd->resp + 40, m->opt.rss_entries);
	port_mac(m, index, cmd->resp + 48);
	put_le64(cmd->resp + 56, index);
	return STATUS_OK;
}

static u32 query_link(struct model *m, struct command *cmd)
{
	if (!m->opt.link_speed)
		return STATUS_UNSUPPORTED;
	if (!port_get(m, get_le64(cmd->req + 40)))
		return STATUS_INVALID;
	put_le32(cmd->resp + 32, m->opt.link_speed);
	put_le32(cmd->resp + 40, m->opt.link_speed);
	return STATUS_OK;
}

static u32 configure_tx(struct model *m, struct command *cmd)
{
	u32 pd_id = get_le32(cmd->req + 48), page = get_le32(cmd->req + 52);
	struct port *port = port_get(m, get_le64(cmd->req + 40));

	if (!port)
		return STATUS_INVALID;
	if (!pd_find(m, pd_id) || !doorbell_page_in_use(m, page))
		return command_refuse(m, "port", "no PD %u, or no doorbell page %u", pd_id, page);
	port->configured = true;
	port->pd_id = pd_id;
	port->page = page;
	put_le16(cmd->resp + 32, port - m->eth->ports);
	cmd->resp[34] = true;	/* the short OOB is allowed */
	return STATUS_OK;
}

static u32 create_wq(struct model *m, struct command *cmd)
{
	u32 type = get_le32(cmd->req + 48), eq_id = get_le32(cmd->req + 84);
	struct port *port = port_get(m, get_le64(cmd->req + 40));
	struct region *wq_region, *cq_region;
	bool is_sq = type == WQ_TYPE_SQ;
	struct eth_queue *queue;
	struct cq *cq;
	u32 id;

	if (!port)
		return STATUS_INVALID;
	if (!port->configured || !pd_find(m, port->pd_id))
		return command_refuse(m, "port", "the port has no PD");
	if (!is_sq && type != WQ_TYPE_RQ)
		return command_refuse(m, "wq-type", "unknown type %u", type);
	wq_region = region_get(m, get_le64(cmd->req + 56));
	cq_region = wq_region ? region_get(m, get_le64(cmd->req + 64)) : NULL;
	if (!cq_region || !wq_check(m, wq_region, 0, port->page) ||
	    !cq_check(m, cq_region, eq_id, port->page))
		return STATUS_INVALID;
	if (wq_region == cq_region || get_le32(cmd->req + 72) != wq_region->length ||
	    get_le32(cmd->req + 76) != cq_region->length)
		return command_refuse(m, "ring-size", "the sizes are not those of two regions");

	id = wq_ids_alloc(m, is_sq, 0);
	cq = id ? cq_create(m, cq_region, eq_id, port->page) : NULL;
	if (!cq) {
		wq_ids_free(m, is_sq, id);
		return STATUS_NO_RESOURCES;
	}
	queue = g_new0(struct eth_queue, 1);
	queue->cq = cq;
	queue->pd = pd_find(m, port->pd_id);
	queue->pd->users++;
	queue->port = port - m->eth->ports;
	queue->handle = object_add(m, OBJECT_WQ, queue);
	wq_open(m, &queue->wq, is_sq ? &eth_send_ops : NULL, is_sq, id, wq_region, port->page);

	put_le32(cmd->resp + 32, id);
	put_le32(cmd->resp + 36, cq->ring.id);
	put_le64(cmd->resp + 40, queue->handle);
	return STATUS_OK;
}

static struct eth_queue *queue_get(struct model *m, u64 handle, u32 type)
{
	struct eth_queue *queue = object_get(m, OBJECT_WQ, handle);

	if (!queue || type == (queue->wq.is_sq ? WQ_TYPE_SQ : WQ_TYPE_RQ))
		return queue;
	violation(m, "wq-type", "queue %u is not of type %u", queue->wq.id, type);
	return NULL;
}

static u32 destroy_wq(struct model *m, struct command *cmd)
{
	struct eth_queue *queue = queue_get(m, get_le64(cmd->req + 48), get_le32(cmd->req + 40));

	if (!queue)
		return STATUS_INVALID;
	queue_free(m, queue);
	return STATUS_OK;
}

static u32 fence_rq(struct model *m, struct command *cmd)
{
	struct eth_queue *rq = queue_get(m, get_le64(cmd->req + 40), WQ_TYPE_RQ);

	if (!rq)
		return STATUS_INVALID;
	eth_fence(m, rq);
	return STATUS_OK;
}

static bool is_rq_of(struct model *m, u64 handle, const struct port *port)
{
	struct eth_queue *rq = queue_get(m, handle, WQ_TYPE_RQ);

	if (!rq || &m->eth->ports[rq->port] == port)
		return rq;
	violation(m, "port", "RQ %u belongs to port %u", rq->wq.id, rq->port);
	return false;
}

static void set_switch(bool *setting, __le32 value)
{
	if (le32_to_cpu(value) != LEAVE_AS_IS)
		*setting = value;
}

static u32 configure_rx(struct model *m, struct command *cmd)
{
	const struct mana_cmd_steer_req *req = (const void *)cmd->req;
	struct port *port = port_get(m, le64_to_cpu(req->port));
	u32 entries = le16_to_cpu(req->table_entries);
	u32 offset = le16_to_cpu(req->table_offset);

	if (!port || (req->set_default && !is_rq_of(m, le64_to_cpu(req->default_rq), port)))
		return STATUS_INVALID;
	if (req->set_table) {
		if (!is_power_of_2(entries) || entries > RSS_ENTRIES_MAX ||
		    offset < STEER_V1_SIZE || offset + 8 * entries > cmd->req_size)
			return command_refuse(m, "rss-table", "%u entries at offset %u of %u bytes",
					      entries, offset, cmd->req_size);
		for (u32 i = 0; i < entries; i++)
			if (!is_rq_of(m, get_le64(cmd->req + offset + 8 * i), port))
				return STATUS_INVALID;
		for (u32 i = 0; i < entries; i++)
			port->table[i] = get_le64(cmd->req + offset + 8 * i);
		port->table_entries = entries;
	}
	if (req->set_default)
		port->default_rq = le64_to_cpu(req->default_rq);
	if (req->set_key)
		memcpy(port->key, req->key, sizeof(port->key));
	set_switch(&port->rx_on, req->rx_on);
	set_switch(&port->rss_on, req->rss_on);
	port->hash_types = cmd->req_version >= 5 ? get_le16(cmd->req + 116) : HASH_TYPES_ALL;
	return STATUS_OK;
}

void traffic_count(struct traffic *traffic, const u8 *frame, size_t len)
{
	static const u8 everyone[MAC_LEN] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
	enum cast cast = UNICAST;

	if (frame[0] & 1)
		cast = memcmp(frame, everyone, MAC_LEN) ? MULTICAST : BROADCAST;
	traffic->packets[cast]++;
	traffic->bytes[cast] += len;
}

static u64 total(const u64 *by_cast)
{
	return by_cast[UNICAST] + by_cast[BROADCAST] + by_cast[MULTICAST];
}

static void put_traffic(u8 *out, const struct traffic *traffic)
{
	put_le64(out, total(traffic->bytes));
	for (int cast = 0; cast < CASTS; cast++) {
		put_le64(out + 8 + 16 * cast, traffic->packets[cast]);
		put_le64(out + 16 + 16 * cast, traffic->bytes[cast]);
	}
}

static u32 query_statistics(struct model *m, struct command *cmd)
{
	const struct ethernet *eth = m->eth;

	put_le64(cmd->resp + 32, get_le64(cmd->req + 40));
	put_le64(cmd->resp + 40, eth->rx_no_wqe);
	put_le64(cmd->resp + 48, eth->rx_disabled);
	put_traffic(cmd->resp + 56, &eth->rx);
	put_le64(cmd->resp + 128, eth->tx_bad_port);
	put_le64(cmd->resp + 176, eth->tx_too_long);
	put_le64(cmd->resp + 184, eth->tx_bad_oob);
	put_traffic(cmd->resp + 192, &eth->tx);
	put_le64(cmd->resp + 248, eth->tx_bad_wqe);
	return STATUS_OK;
}

/* Everything is in traffic class 0. */
static u32 query_phy_statistics(struct model *m, struct command *cmd)
{
	put_le64(cmd->resp + 56, total(m->eth->rx.packets));
	put_le64(cmd->resp + 64, total(m->eth->tx.packets));
	put_le64(cmd->resp + 184, total(m->eth->rx.bytes));
	put_le64(cmd->resp + 192, total(m->eth->tx.bytes));
	return STATUS_OK;
}

void ethernet_counters(struct model *m, struct json_object *reply)
{
	const struct ethernet *eth = m->eth;

	reply_add(reply, "ethernet_tx_frames", total(eth->tx.packets));
	reply_add(reply, "ethernet_tx_bytes", total(eth->tx.bytes));
	reply_add(reply, "ethernet_tx_errors",
		  eth->tx_bad_port + eth->tx_too_long + eth->tx_bad_oob + eth->tx_bad_wqe);
	reply_add(reply, "ethernet_lso_bursts", eth->lso_bursts);
	reply_add(reply, "ethernet_rx_frames", total(eth->rx.packets));
	reply_add(reply, "ethernet_rx_bytes", total(eth->rx.bytes));
	reply_add(reply, "ethernet_rx_drops", eth->rx_no_wqe + eth->rx_disabled + eth->rx_too_long);
}

const struct command_def ethernet_commands[] = {
	{ "query_ethernet", CMD_QUERY_DEVICE, 84, DEVICE_ETHERNET, query_device },
	{ "ethernet_statistics", CMD_ETHERNET_STATISTICS, 48, DEVICE_ETHERNET, query_statistics },
	{ "configure_port_tx", CMD_CONFIGURE_TX, 56, DEVICE_ETHERNET, configure_tx },
	{ "create_wq", CMD_CREATE_WQ, 88, DEVICE_ETHERNET, create_wq },
	{ "destroy_wq", CMD_DESTROY_WQ, 56, DEVICE_ETHERNET, destroy_wq },
	{ "fence_rq", CMD_FENCE_RQ, 48, DEVICE_ETHERNET, fence_rq },
	{ "configure_port_rx", MANA_CMD_STEER_RX, STEER_V1_SIZE, DEVICE_ETHERNET, configure_rx },
	{ "query_port", CMD_QUERY_PORT, 44, DEVICE_ETHERNET, query_port },
	{ "query_link", CMD_QUERY_LINK, 48, DEVICE_ETHERNET, query_link },
	{ "phy_statistics", CMD_PHY_STATISTICS, 48, DEVICE_ETHERNET, query_phy_statistics },
	{}
};
