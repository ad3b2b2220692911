// SPDX-License-Identifier: GPL-2.0
/* The RDMA function as the core sees it: commands, frames and time go in here. */
#include "rnic/qp.h"

#define ECN_MASK	3
#define ECN_CONGESTED	3

static void rnic_create(struct model *m)
{
	m->rnic = g_new0(struct rnic, 1);
	m->rnic->qps = g_hash_table_new(NULL, NULL);
	options_add(m, rnic_options, &m->rnic->opt);
}

static void rnic_destroy(struct model *m)
{
	g_hash_table_destroy(m->rnic->qps);
	g_free(m->rnic);
	m->rnic = NULL;
}

static void rnic_reset(struct model *m)
{
	GList *list;

	for (list = object_list(m, OBJECT_QP); list; list = g_list_delete_link(list, list))
		qp_free(m, list->data);
	for (list = object_list(m, OBJECT_CQ); list; list = g_list_delete_link(list, list))
		adapter_free_cq(m, list->data);
	while (m->rnic->adapters.head)
		adapter_free(m, m->rnic->adapters.head->data);
}

void qp_wake(struct model *m, struct qp *qp)
{
	if (qp->busy_link.data)
		return;
	qp->busy_link.data = qp;
	g_queue_push_tail_link(&m->rnic->busy, &qp->busy_link);
}

static u64 qp_run(struct model *m, struct qp *qp)
{
	/* Any engine may stop the QP, so each looks at the state for itself. */
	static u64 (*const engines[])(struct model *m, struct qp *qp) = {
		reply_run, recovery_run, mmq_run, requester_run, datagram_run, failure_run,
	};
	u64 next = TIME_NEVER;

	for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
		u64 at = engines[i](m, qp);

		next = MIN(next, at);
	}
	return next;
}

static u64 rnic_run(struct model *m)
{
	GQueue *busy = &m->rnic->busy;
	u64 next = TIME_NEVER;

	for (GList *link = busy->head, *after; link; link = after) {
		u64 at = qp_run(m, link->data);

		next = MIN(next, at);
		after = link->next;
		if (at == TIME_NEVER && net_can_send(m)) {
			g_queue_unlink(busy, link);
			link->data = NULL;
		}
	}
	/* The first in line gets most of a crowded link, so take turns. */
	if (busy->head)
		g_queue_push_tail_link(busy, g_queue_pop_head_link(busy));
	return next;
}

void rnic_transmit(struct model *m, const struct roce_packet *pkt)
{
	u8 frame[ROCE_MAX_FRAME];
	size_t len = roce_build(frame, pkt);

	m->rnic->count.tx_packets++;
	m->rnic->count.tx_rc_packets += (pkt->opcode & ROCE_TRANSPORT_MASK) == ROCE_RC;
	m->rnic->count.tx_bytes += len;
	net_send_roce(m, frame, len);
}

static struct qp *find_recipient(struct model *m, struct adapter *adapter,
				 const struct roce_packet *pkt)
{
	struct qp *qp;

	if (pkt->dst_qpn != GSI_QPN) {
		qp = g_hash_table_lookup(m->rnic->qps, GUINT_TO_POINTER(pkt->dst_qpn));
		return qp && qp->adapter == adapter && qp->type != QP_GSI ? qp : NULL;
	}
	for (GList *link = adapter->gsi_qps; link; link = link->next) {
		qp = link->data;
		if (!memcmp(datagram_mac(qp), pkt->path.dst_mac, MAC_LEN))
			return qp;
	}
	return NULL;
}

static bool is_from_peer(const struct qp *qp, const struct roce_path *path)
{
	const struct roce_path *own = &qp->attr.path;

	return path->ipv6 == own->ipv6 && !memcmp(path->src_ip, own->dst_ip, 16) &&
	       !memcmp(path->dst_ip, own->src_ip, 16);
}

static bool deliver(struct model *m, struct adapter *adapter, const struct roce_packet *pkt)
{
	struct qp *qp = find_recipient(m, adapter, pkt);

	if (!qp || (qp->state != QP_RTR && qp->state != QP_RTS) ||
	    (pkt->opcode & ROCE_TRANSPORT_MASK) != qp_transport(qp))
		return false;

	if (qp_is_datagram(qp)) {
		datagram_receive(m, qp, pkt);
	} else if (!is_from_peer(qp, &pkt->path) || pkt->opcode == ROCE_ATOMIC_ACK) {
		return false;
	} else if (pkt->traits & (ROCE_IS_ACK | ROCE_IS_READ_DATA)) {
		if (qp->state != QP_RTS)
			return false;
		recovery_receive(m, qp, pkt);
	} else {
		responder_receive(m, qp, pkt);
	}
	m->rnic->count.rx_rc_packets += qp->type == QP_RC;
	qp_wake(m, qp);
	return true;
}

static struct adapter *find_adapter(struct model *m, const u8 *mac, const u8 *ip)
{
	for (GList *link = m->rnic->adapters.head; link; link = link->next)
		if (adapter_has_mac(link->data, mac) && (!ip || adapter_has_ip(link->data, ip)))
			return link->data;
	return NULL;
}

static bool rnic_receive(struct model *m, const u8 *frame, size_t len)
{
	struct rnic_counters *count = &m->rnic->count;
	struct roce_packet pkt;
	enum roce_verdict verdict = roce_parse(frame, len, &pkt);
	struct adapter *adapter;

	if (verdict == ROCE_OTHER_TRAFFIC)
		return false;
	adapter = find_adapter(m, pkt.path.dst_mac, pkt.path.dst_ip);
	if (!adapter)
		return false;

	count->rx_packets++;
	count->rx_bytes += len;
	if ((pkt.path.traffic_class & ECN_MASK) == ECN_CONGESTED)
		count->received_ecns++;

	if (verdict == ROCE_BAD_ICRC)
		count->rx_bad_icrc++;
	else if (verdict == ROCE_MALFORMED)
		count->rx_malformed++;
	else if (pkt.opcode == ROCE_CNP)
		count->received_cnps++;
	else if (!deliver(m, adapter, &pkt))
		count->rx_dropped++;
	return true;
}

static bool rnic_owns_mac(struct model *m, const u8 *mac)
{
	return find_adapter(m, mac, NULL);
}

static bool rnic_has_fast_mr(struct model *m)
{
	return m->rnic->opt.extended_wqe;
}

static void rnic_objects(struct model *m, struct json_object *reply)
{
	u32 ips = 0;

	for (GList *link = m->rnic->adapters.head; link; link = link->next)
		ips += ((struct adapter *)link->data)->ips->len;
	reply_add(reply, "ip", ips);
}

#define COMMAND(name, code, request, run) \
	{ name, code, sizeof(struct mana_cmd_##request), DEVICE_RNIC, run }

static const struct command_def rnic_commands[] = {
	COMMAND("get_adapter_caps", MANA_CMD_GET_CAPS, req, adapter_query_caps),
	COMMAND("create_adapter", MANA_CMD_CREATE_ADAPTER, create_adapter_req, adapter_create),
	COMMAND("destroy_adapter", MANA_CMD_DESTROY_ADAPTER, handle_req, adapter_destroy),
	COMMAND("configure_ip", MANA_CMD_CONFIG_IP, config_ip_req, adapter_configure_ip),
	COMMAND("configure_mac", MANA_CMD_CONFIG_MAC, config_mac_req, adapter_configure_mac),
	COMMAND("create_cq", MANA_CMD_CREATE_CQ, create_cq_req, adapter_create_cq),
	COMMAND("destroy_cq", MANA_CMD_DESTROY_CQ, object_req, adapter_destroy_cq),
	COMMAND("create_rc_qp", MANA_CMD_CREATE_RC_QP, create_rc_req, qp_create_rc),
	COMMAND("create_uc_qp", MANA_CMD_CREATE_UC_QP, create_uc_req, qp_create_uc),
	{ "create_ud_qp", MANA_CMD_CREATE_UD_QP, MANA_CMD_CREATE_UD_V1_SIZE, DEVICE_RNIC,
	  qp_create_ud },
	COMMAND("destroy_qp", MANA_CMD_DESTROY_QP, object_req, qp_destroy),
	COMMAND("destroy_ud_qp", MANA_CMD_DESTROY_UD_QP, object_req, qp_destroy),
	{ "set_qp_state", MANA_CMD_SET_QP_STATE, SET_QP_V1_SIZE, DEVICE_RNIC, qp_set_state },
	COMMAND("query_vf_counters", MANA_CMD_VF_COUNTERS, handle_req, counters_query_vf),
	COMMAND("query_device_counters", MANA_CMD_DEVICE_COUNTERS, handle_req,
		counters_query_device),
	{}
};

const struct rnic_ops rnic_ops = {
	.create		= rnic_create,
	.destroy	= rnic_destroy,
	.reset		= rnic_reset,
	.run		= rnic_run,
	.receive	= rnic_receive,
	.owns_mac	= rnic_owns_mac,
	.has_fast_mr	= rnic_has_fast_mr,
	.objects	= rnic_objects,
	.counters	= counters_report,
	.commands	= rnic_commands,
	.controls	= rnic_controls,
};
