// SPDX-License-Identifier: GPL-2.0
/* Builders of correct requests. Every ring is one page. */
#include <arpa/inet.h>

#include "uverbs.h"

#define EXTENDED(name)	(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)
#define REQUEST(command, type) \
	req_plain(command, sizeof(struct ib_uverbs_##type), sizeof(struct ib_uverbs_##type##_resp))
#define QP_DEPTH	16

struct request req_plain(u32 command, u16 core_len, u16 result_len)
{
	return (struct request){ .command = command, .core_len = core_len,
				 .result_len = result_len };
}

u32 handle_of(const struct request *req)
{
	if (req->command == EXTENDED(CREATE_WQ))
		return req->result.wq.wq_handle;
	if (req->command == EXTENDED(CREATE_RWQ_IND_TBL))
		return req->result.table.ind_tbl_handle;
	return req->result.words[0];
}

struct request req_context(void)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_GET_CONTEXT, get_context);

	req.out_len = sizeof(req.out.context);
	return req;
}

struct request req_query_device(void)
{
	return REQUEST(EXTENDED(QUERY_DEVICE), ex_query_device);
}

struct request req_query_port(u8 port)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_QUERY_PORT, query_port);

	req.core.query_port.port_num = port;
	return req;
}

struct request req_pd(void)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd);

	req.in_len = sizeof(req.in.pd);
	req.out_len = sizeof(req.out.pd);
	return req;
}

struct request req_mr(u32 pd, void *buf, u64 length, u64 iova, u32 access)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_REG_MR, reg_mr);

	req.core.mr.pd_handle = pd;
	req.core.mr.start = (uintptr_t)buf;
	req.core.mr.length = length;
	req.core.mr.hca_va = iova;
	req.core.mr.access_flags = access;
	return req;
}

struct request req_mw(u32 pd, u8 type)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_ALLOC_MW, alloc_mw);

	req.core.mw.pd_handle = pd;
	req.core.mw.mw_type = type;
	return req;
}

struct request req_channel(void)
{
	return REQUEST(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, create_comp_channel);
}

struct request req_cq(void *ring)
{
	struct request req = REQUEST(EXTENDED(CREATE_CQ), ex_create_cq);

	req.core.cq.cqe = CQ_ENTRIES;
	req.core.cq.comp_channel = -1;
	req.in.cq.buf_addr = (uintptr_t)ring;
	req.in_len = sizeof(req.in.cq);
	req.out_len = sizeof(req.out.cq);
	return req;
}

static struct request req_qp(u32 pd, u32 cq, enum ibv_qp_type type)
{
	struct request req = REQUEST(EXTENDED(CREATE_QP), ex_create_qp);

	req.core.qp = (struct ib_uverbs_ex_create_qp){
		.pd_handle = pd, .send_cq_handle = cq, .recv_cq_handle = cq, .qp_type = type,
		.max_send_wr = QP_DEPTH, .max_recv_wr = QP_DEPTH,
		.max_send_sge = 1, .max_recv_sge = 1,
	};
	return req;
}

struct request req_rc(u32 pd, u32 cq, void *rings)
{
	struct request req = req_qp(pd, cq, IBV_QPT_RC);

	for (size_t i = 0; i < COUNT(req.in.rc.queue_buf); i++) {
		req.in.rc.queue_buf[i] = (uintptr_t)rings + i * RING_SPAN;
		req.in.rc.queue_size[i] = PAGE;
	}
	req.in.rc.queue_size[RC_SQ] += TRAILER;
	req.in_len = RC_SHORT_IN;
	req.out_len = RC_SHORT_OUT;
	return req;
}

struct request req_rc_extended(u32 pd, u32 cq, void *rings, u32 flags)
{
	struct request req = req_rc(pd, cq, rings);

	req.in.rc.comp_mask = flags;
	if (flags & MANA_IB_RC_QP_MMQ) {
		req.in.rc.mmq_buf = (uintptr_t)rings + RC_MMQ * RING_SPAN;
		req.in.rc.mmq_size = PAGE;
	}
	req.in_len = sizeof(req.in.rc);
	req.out_len = sizeof(req.out.rc);
	return req;
}

struct request req_uc(u32 pd, u32 cq, void *rings)
{
	static const int order[] = { RC_SQ, RC_RQ, RC_MMQ };
	struct request req = req_qp(pd, cq, IBV_QPT_UC);

	for (size_t i = 0; i < COUNT(order); i++) {
		req.in.uc.queue_buf[i] = (uintptr_t)rings + order[i] * RING_SPAN;
		req.in.uc.queue_size[i] = PAGE;
	}
	req.in_len = sizeof(req.in.uc);
	req.out_len = sizeof(req.out.uc);
	return req;
}

struct request req_raw(u32 pd, u32 cq, void *ring, u32 port)
{
	struct request req = req_qp(pd, cq, IBV_QPT_RAW_PACKET);

	req.in.raw = (struct mana_ib_create_qp){ (uintptr_t)ring, PAGE, port };
	req.in_len = sizeof(req.in.raw);
	req.out_len = sizeof(req.out.raw);
	return req;
}

struct request req_wq(u32 pd, u32 cq, void *ring)
{
	struct request req = REQUEST(EXTENDED(CREATE_WQ), ex_create_wq);

	req.core.wq = (struct ib_uverbs_ex_create_wq){
		.wq_type = IBV_WQT_RQ, .pd_handle = pd, .cq_handle = cq,
		.max_wr = CQ_ENTRIES, .max_sge = 1,
	};
	req.in.wq.wq_buf_addr = (uintptr_t)ring;
	req.in.wq.wq_buf_size = PAGE;
	req.in_len = sizeof(req.in.wq);
	return req;
}

struct request req_table(const u32 *wqs, u32 log_size)
{
	struct request req = REQUEST(EXTENDED(CREATE_RWQ_IND_TBL), ex_create_rwq_ind_table);

	req.core.words[1] = log_size;
	memcpy(req.core.words + 2, wqs, sizeof(*wqs) << log_size);
	req.core_len += sizeof(*wqs) << log_size;
	return req;
}

struct request req_rss(u32 pd, u32 table, u32 port)
{
	struct request req = REQUEST(EXTENDED(CREATE_QP), ex_create_qp);

	req.core.qp = (struct ib_uverbs_ex_create_qp){
		.pd_handle = pd, .qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE, .rwq_ind_tbl_handle = table,
	};
	req.in.rss.rx_hash_function = MANA_IB_RX_HASH_FUNC_TOEPLITZ;
	req.in.rss.rx_hash_key_len = sizeof(req.in.rss.rx_hash_key);
	fill(req.in.rss.rx_hash_key, sizeof(req.in.rss.rx_hash_key), 1);
	req.in.rss.port = port;
	req.in_len = sizeof(req.in.rss);
	req.out_len = sizeof(req.out.rss);
	return req;
}

/* Looked up once, since the table may be gone when a test asks again. */
static struct ib_uverbs_qp_dest own_address(void)
{
	static struct ib_uverbs_qp_dest dest;

	for (int i = 0; i < 16 && !dest.is_global; i++) {
		const char *gid = read_line("/sys/class/infiniband/" RNIC "/ports/1/gids/%d", i);

		dest = (struct ib_uverbs_qp_dest){ .flow_label = 0x12345, .sgid_index = i,
						   .hop_limit = 9, .traffic_class = 0x68,
						   .port_num = 1 };
		dest.is_global = gid && inet_pton(AF_INET6, gid, dest.dgid) == 1 &&
				 dest.dgid[10] == 0xff && !dest.dgid[0];
	}
	CHECK(dest.is_global);
	return dest;
}

struct request req_modify(u32 qp, enum ibv_qp_type type, enum ibv_qp_state state, u32 peer)
{
	struct request req = REQUEST(EXTENDED(MODIFY_QP), ex_modify_qp);
	struct ib_uverbs_modify_qp *attr = &req.core.modify.base;

	attr->qp_handle = qp;
	attr->attr_mask = IBV_QP_STATE;
	attr->qp_state = state;
	if (state == IBV_QPS_INIT) {
		attr->attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
		attr->port_num = 1;
		attr->qp_access_flags = ACCESS_ALL;
	} else if (state == IBV_QPS_RTR) {
		attr->attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
		attr->dest = own_address();
		attr->path_mtu = IBV_MTU_1024;
		attr->dest_qp_num = peer;
		attr->rq_psn = FIRST_PSN;
	} else if (state == IBV_QPS_RTS) {
		attr->attr_mask |= IBV_QP_SQ_PSN;
		attr->sq_psn = FIRST_PSN;
	}

	if (type == IBV_QPT_RC && state == IBV_QPS_RTR) {
		attr->attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = 3;
		attr->min_rnr_timer = 12;
	} else if (type == IBV_QPT_RC && state == IBV_QPS_RTS) {
		attr->attr_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				   IBV_QP_MAX_QP_RD_ATOMIC;
		attr->timeout = 14;
		attr->retry_cnt = 6;
		attr->rnr_retry = 5;
		attr->max_rd_atomic = 2;
	}
	return req;
}

struct request req_query_qp(u32 qp)
{
	struct request req = REQUEST(IB_USER_VERBS_CMD_QUERY_QP, query_qp);

	req.core.query_qp.qp_handle = qp;
	req.core.query_qp.attr_mask = (IBV_QP_DEST_QPN << 1) - 1;
	return req;
}

struct request req_destroy(enum kind kind, u32 handle)
{
	static const struct {
		u32 command;
		u16 core_len, result_len, handle_word;
	} forms[KINDS] = {
		[KIND_PD] = { IB_USER_VERBS_CMD_DEALLOC_PD, 4, 0, 0 },
		[KIND_MR] = { IB_USER_VERBS_CMD_DEREG_MR, 4, 0, 0 },
		[KIND_MW] = { IB_USER_VERBS_CMD_DEALLOC_MW, 4, 0, 0 },
		[KIND_CQ] = { IB_USER_VERBS_CMD_DESTROY_CQ, 16, 8, 2 },
		[KIND_QP] = { IB_USER_VERBS_CMD_DESTROY_QP, 16, 4, 2 },
		[KIND_WQ] = { EXTENDED(DESTROY_WQ), 8, 16, 1 },
		[KIND_TABLE] = { EXTENDED(DESTROY_RWQ_IND_TBL), 8, 0, 1 },
	};
	struct request req = req_plain(forms[kind].command, forms[kind].core_len,
				       forms[kind].result_len);

	CHECK(kind != KIND_DM);
	req.core.words[forms[kind].handle_word] = handle;
	return req;
}
