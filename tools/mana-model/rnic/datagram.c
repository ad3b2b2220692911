// SPDX-License-Identifier: GPL-2.0
/* UD and GSI QPs. */
#include "rnic/qp.h"

#define PAYLOAD_SGES_MAX	2
#define QKEY_CONTROLLED		BIT(31)
#define AV_ROUTE_FIELDS		(MANA_AV_HOP_LIMIT | MANA_AV_DSCP | MANA_AV_IPV6)

/* An address vector has no source MAC. */
const u8 *datagram_mac(const struct qp *qp)
{
	static const u8 none[MAC_LEN];
	const GArray *macs = qp->adapter->macs;

	if (qp->has_mac)
		return qp->mac;
	return macs->len ? (const u8 *)macs->data : none;
}

static bool decode_av(const struct mana_av *av, struct roce_path *path)
{
	u32 route = le32_to_cpu(av->route);
	u8 ipv4[4];

	copy_reversed(path->dst_mac, av->dest_mac, MAC_LEN);
	path->src_port = le16_to_cpu(av->udp_sport);
	path->hop_limit = FIELD_GET(MANA_AV_HOP_LIMIT, route);
	path->traffic_class = FIELD_GET(MANA_AV_DSCP, route) << 2;
	path->ipv6 = route & MANA_AV_IPV6;
	if (route & ~AV_ROUTE_FIELDS || av->reserved)
		return false;
	if (path->ipv6) {
		copy_reversed(path->dst_ip, av->dest_ip, 16);
		copy_reversed(path->src_ip, av->src_ip, 16);
		return true;
	}
	copy_reversed(ipv4, av->dest_ip + 12, 4);
	roce_map_ipv4(path->dst_ip, ipv4);
	copy_reversed(ipv4, av->src_ip + 12, 4);
	roce_map_ipv4(path->src_ip, ipv4);
	return roce_is_mapped_ipv4(av->dest_ip) && !get_be64(av->src_ip) &&
	       !get_be32(av->src_ip + 8);
}

static u32 load_path(struct model *m, struct qp *qp, const struct sge *sge, struct roce_path *path)
{
	struct mana_av av;
	u32 error;

	if (sge->length != sizeof(av) || sge->addr % MANA_AV_ALIGN)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "address-vector",
				    "it has %u bytes at %#" PRIx64, sge->length, sge->addr);
	error = gather_error(sgl_read(m, qp->pd, sge, 1, 0, &av, sizeof(av)));
	if (error)
		return qp_violation(m, qp, error, "address-vector", "it cannot be read");
	if (!decode_av(&av, path))
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "address-vector",
				    "a reserved field or an IPv4 prefix is wrong");
	memcpy(path->src_mac, datagram_mac(qp), MAC_LEN);
	return adapter_has_ip(qp->adapter, path->src_ip) ? 0 : MANA_ERR_TX_SOURCE_GID;
}

static u32 check_send(struct model *m, struct qp *qp, const struct wqe *wqe)
{
	const struct mana_send_wqe *send = (const void *)wqe->raw;
	u32 opcode = FIELD_GET(MANA_OOB_OPCODE, le32_to_cpu(send->op));
	u32 mtu = FIELD_GET(MANA_WQE_MTU, wqe->word1);

	if (opcode > MANA_OP_UD_SEND_IMM)
		return qp_violation(m, qp, MANA_ERR_TX_OPCODE, "wqe-opcode", "opcode %u on a UD QP",
				    opcode);
	if (mtu < 256 || mtu > ROCE_MAX_MTU || !is_power_of_2(mtu))
		return qp_violation(m, qp, MANA_ERR_TX_MTU, "wqe-mtu", "%u is not an MTU", mtu);
	if (wqe_check_header(m, qp, wqe, 0, FIELD_PREP(MANA_WQE_MTU, mtu) | MANA_WQE_OOB_IN_SGL |
			     FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_SHORT)))
		return MANA_ERR_TX_WQE_FIELD;
	if (wqe->sge_padding || wqe->sge_count > 1 + PAYLOAD_SGES_MAX)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "wqe-header",
				    "a UD send has %u SGEs and %u of padding", wqe->sge_count,
				    wqe->sge_padding);
	if (qp->type == QP_GSI && le32_to_cpu(send->ud.qkey) != GSI_QKEY)
		return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "gsi-qkey",
				    "a GSI send has Q_Key %#x", le32_to_cpu(send->ud.qkey));
	return sgl_length(wqe->sge + 1, wqe->sge_count - 1) > mtu ? MANA_ERR_TX_LENGTH : 0;
}

static u32 send_datagram(struct model *m, struct qp *qp, const struct wqe *wqe)
{
	const struct mana_send_wqe *send = (const void *)wqe->raw;
	u32 op = le32_to_cpu(send->op), error;
	bool has_imm = FIELD_GET(MANA_OOB_OPCODE, op) == MANA_OP_UD_SEND_IMM;
	u8 payload[ROCE_MAX_MTU];
	struct roce_packet pkt = {
		.opcode = ROCE_UD | (has_imm ? ROCE_SEND_ONLY_IMM : ROCE_SEND_ONLY),
		.solicited = op & MANA_OOB_SOLICITED,
		.dst_qpn = le32_to_cpu(send->ssn),
		.psn = FIELD_GET(MANA_OOB_SEQ, op),
		.qkey = le32_to_cpu(send->ud.qkey),
		.src_qpn = qp->type == QP_GSI ? GSI_QPN : qp->number,
		.imm = le32_to_cpu(send->ud.imm),
		.payload = payload,
		.len = sgl_length(wqe->sge + 1, wqe->sge_count - 1),
	};

	if (qp->type == QP_UD && pkt.qkey & QKEY_CONTROLLED)
		pkt.qkey = qp->attr.qkey;
	error = load_path(m, qp, &wqe->sge[0], &pkt.path) ?:
		gather_error(sgl_read(m, qp->pd, wqe->sge + 1, wqe->sge_count - 1, 0, payload,
				      pkt.len));
	if (error)
		return error;

	rnic_transmit(m, &pkt);
	m->rnic->count.tx_datagrams++;
	if (op & MANA_OOB_SIGNALED || m->rnic->opt.ud_cqe == CQE_FOR_ALL)
		cqe_send(m, qp, qp_wq(qp, MANA_RC_SQ)->head, 0);
	return 0;
}

u64 datagram_run(struct model *m, struct qp *qp)
{
	struct wq *sq = qp_wq(qp, MANA_RC_SQ);

	if (!qp_is_datagram(qp) || qp->state != QP_RTS || qp->ring[MANA_RC_SQ].stalled)
		return TIME_NEVER;
	for (int done = 0; done < ENGINE_BURST; done++) {
		struct wqe wqe;
		u32 error;

		if (sq->head == sq->tail || !net_can_send(m))
			return TIME_NEVER;
		error = wqe_fetch(m, qp, MANA_RC_SQ, sq->head, &wqe) ?: check_send(m, qp, &wqe) ?:
			send_datagram(m, qp, &wqe);
		if (error) {
			qp_fail(m, qp, MANA_RC_SQ, error);
			break;
		}
		sq->head += wqe.size;
	}
	return m->now;
}

static u32 receive_qkey(const struct model *m, const struct qp *qp)
{
	return qp->type == QP_GSI && !m->rnic->opt.qp_mask_ignored ? GSI_QKEY : qp->attr.qkey;
}

/* Returns false for a datagram that is dropped, which leaves the receive WQE in place. */
static bool place_datagram(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	size_t ip_bytes = pkt->path.ipv6 ? ROCE_GRH_BYTES : ROCE_GRH_BYTES / 2;
	u32 length = ROCE_GRH_BYTES + pkt->len, error;
	u8 data[ROCE_GRH_BYTES + ROCE_MAX_MTU];
	struct wq *rq = qp_wq(qp, MANA_RC_RQ);
	struct wqe wqe;

	if (!pkt->traits || pkt->len > ROCE_MAX_MTU || pkt->qkey != receive_qkey(m, qp) ||
	    rq->head == rq->tail || qp->ring[MANA_RC_RQ].stalled)
		return false;
	error = wqe_fetch(m, qp, MANA_RC_RQ, rq->head, &wqe);
	if (!error && length > sgl_length(wqe.sge, wqe.sge_count))
		return false;

	memset(data, 0, ROCE_GRH_BYTES);
	memcpy(data + ROCE_GRH_BYTES - ip_bytes, pkt->ip_header, ip_bytes);
	memcpy(data + ROCE_GRH_BYTES, pkt->payload, pkt->len);
	error = error ?: scatter_error(sgl_write(m, qp->pd, wqe.sge, wqe.sge_count, 0, data,
						 length));
	if (error) {
		qp_fail(m, qp, MANA_RC_RQ, error);
		return false;
	}
	cqe_receive(m, qp, pkt, length);
	rq->head += wqe.size;
	return true;
}

void datagram_receive(struct model *m, struct qp *qp, const struct roce_packet *pkt)
{
	if (place_datagram(m, qp, pkt))
		m->rnic->count.rx_datagrams++;
	else
		m->rnic->count.rx_dropped++;
}
