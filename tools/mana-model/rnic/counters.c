// SPDX-License-Identifier: GPL-2.0
/* Counters, for the firmware's queries and for the control socket. */
#include "rnic/rnic.h"

#define COUNTER(field)	{ #field, offsetof(struct rnic_counters, field) }

/* The first MANA_VF_COUNTERS are in the order of the firmware's response. */
static const struct {
	const char *name;
	size_t offset;
} counters[] = {
	COUNTER(requester_timeout),
	COUNTER(requester_oos_nak),
	COUNTER(requester_rnr_nak),
	COUNTER(responder_rnr_nak),
	COUNTER(responder_oos),
	COUNTER(responder_dup_request),
	COUNTER(requester_implicit_nak),
	COUNTER(requester_readresp_psn_mismatch),
	COUNTER(nak_inv_req),
	COUNTER(nak_access_error),
	COUNTER(nak_opp_error),
	COUNTER(nak_inv_read),
	COUNTER(responder_local_len_error),
	COUNTER(requestor_local_prot_error),
	COUNTER(responder_rem_access_error),
	COUNTER(responder_local_qp_error),
	COUNTER(responder_malformed_wqe),
	COUNTER(general_hw_error),
	COUNTER(requester_rnr_nak_retries_exceeded),
	COUNTER(requester_retries_exceeded),
	COUNTER(total_fatal_error),
	COUNTER(received_cnps),
	COUNTER(num_qps_congested),
	COUNTER(rate_inc_events),
	COUNTER(num_qps_recovered),
	COUNTER(current_rate),
	COUNTER(dup_rx_requests),
	COUNTER(tx_bytes),
	COUNTER(rx_bytes),
	COUNTER(rx_send_requests),
	COUNTER(rx_write_requests),
	COUNTER(rx_read_requests),
	COUNTER(tx_packets),
	COUNTER(rx_packets),

	COUNTER(received_ecns),
	COUNTER(rx_bad_icrc),
	COUNTER(rx_malformed),
	COUNTER(rx_dropped),
	COUNTER(tx_send_requests),
	COUNTER(tx_write_requests),
	COUNTER(tx_read_requests),
	COUNTER(tx_rc_packets),
	COUNTER(rx_rc_packets),
	COUNTER(rx_send_bytes),
	COUNTER(rx_write_bytes),
	COUNTER(rx_read_bytes),
	COUNTER(tx_datagrams),
	COUNTER(rx_datagrams),
	COUNTER(retransmitted_packets),
	COUNTER(trailer_checks),
	COUNTER(reg_mr),
	COUNTER(local_inv),
	COUNTER(remote_inv),
	COUNTER(local_fences),
	COUNTER(read_fences),
	COUNTER(mmq_fences),
	COUNTER(cqe_receive),
	COUNTER(cqe_send),
	COUNTER(cqe_armed),
	COUNTER(cqe_mmq),
	COUNTER(cqe_error),
	COUNTER(fatal_events),
	COUNTER(doorbell_sq),
	COUNTER(doorbell_mmq),
	COUNTER(doorbell_read_rq),
	COUNTER(doorbell_rq),
	COUNTER(doorbell_arm),
	COUNTER(rc_qps_created),
	COUNTER(rc_qps_connected),
};

static_assert(ARRAY_SIZE(counters) * sizeof(u64) == sizeof(struct rnic_counters));

static u64 counter_value(struct model *m, size_t index)
{
	/* There is no congestion control, so the rate is always the link's. */
	m->rnic->count.current_rate = m->opt.link_speed;
	return G_STRUCT_MEMBER(u64, &m->rnic->count, counters[index].offset);
}

u32 counters_query_vf(struct model *m, struct command *cmd)
{
	const struct mana_cmd_handle_req *req = (const void *)cmd->req;
	struct mana_cmd_vf_counters_resp *resp = (void *)cmd->resp;

	if (!object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->handle)))
		return STATUS_INVALID;
	for (size_t i = 0; i < MANA_VF_COUNTERS; i++)
		resp->values[i] = cpu_to_le64(counter_value(m, i));
	return STATUS_OK;
}

u32 counters_query_device(struct model *m, struct command *cmd)
{
	const struct mana_cmd_handle_req *req = (const void *)cmd->req;
	struct mana_cmd_dev_counters_resp *resp = (void *)cmd->resp;

	if (!m->rnic->opt.device_counters) {
		command_refuse(m, "feature-off", "device counters are not offered");
		return STATUS_UNSUPPORTED;
	}
	if (!object_get(m, OBJECT_ADAPTER, le64_to_cpu(req->handle)))
		return STATUS_INVALID;
	resp->received_ecns = cpu_to_le32(m->rnic->count.received_ecns);
	resp->received_cnps = cpu_to_le32(m->rnic->count.received_cnps);
	return STATUS_OK;
}

void counters_report(struct model *m, struct json_object *reply)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		reply_add(reply, counters[i].name, counter_value(m, i));
}

void counters_note_failure(struct model *m, u32 code)
{
	struct rnic_counters *count = &m->rnic->count;

	count->total_fatal_error++;
	switch (code) {
	case MANA_ERR_NAK_INVALID_REQUEST:
		count->nak_inv_req++;
		break;
	case MANA_ERR_NAK_ACCESS:
		count->nak_access_error++;
		break;
	case MANA_ERR_NAK_OPERATION:
		count->nak_opp_error++;
		break;
	case MANA_ERR_RNR_RETRIES:
		count->requester_rnr_nak_retries_exceeded++;
		break;
	case MANA_ERR_RETRIES:
		count->requester_retries_exceeded++;
		break;
	case MANA_ERR_RX_PACKET_LENGTH:
	case MANA_ERR_RX_TOO_LONG:
		count->responder_local_len_error++;
		break;
	case MANA_ERR_RX_RKEY:
	case MANA_ERR_RX_RKEY_RIGHTS:
	case MANA_ERR_RX_RKEY_RANGE:
		count->responder_rem_access_error++;
		break;
	case MANA_ERR_RX_INVALID_REQUEST:
	case MANA_ERR_RX_SGE_KEY:
	case MANA_ERR_RX_SGE_RIGHTS:
	case MANA_ERR_RX_SGE_RANGE:
		count->responder_local_qp_error++;
		break;
	case MANA_ERR_RX_BAD_WQE:
		count->responder_malformed_wqe++;
		break;
	case MANA_ERR_TX_SGE_RIGHTS ... MANA_ERR_TX_SGE_KEY:
	case MANA_ERR_MM_MISS ... MANA_ERR_MM_ILLEGAL:
		count->requestor_local_prot_error++;
		break;
	default:
		count->general_hw_error++;
	}
}
