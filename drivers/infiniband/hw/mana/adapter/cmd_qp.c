// SPDX-License-Identifier: GPL-2.0
/* The firmware commands for RNIC CQs and QPs, and how paths are encoded. */

#include <linux/bitfield.h>
#include <net/ipv6.h>

#include "adapter/cmd.h"

int mana_ib_cmd_create_cq(struct mana_adapter *ad, struct mana_ring_mem *ring,
			  u32 vector, u32 db_page, struct mana_object *obj)
{
	struct mana_cmd_create_cq_req req = {
		.adapter = cpu_to_le64(ad->handle),
		.region = cpu_to_le64(ring->region),
		.eq_id = cpu_to_le32(mana_ib_vector_eq_id(ad, vector)),
		.doorbell = cpu_to_le32(db_page),
	};
	struct mana_cmd_object_resp resp;
	int err;

	err = mana_cmd(ad, MANA_CMD_CREATE_CQ, req, resp);
	if (err)
		return err;

	mana_ib_object_add(ad, obj, le64_to_cpu(resp.handle), MANA_CMD_DESTROY_CQ);
	mana_ring_adopted(ring, le32_to_cpu(resp.id));
	return 0;
}

/* Fill the parts that every create-QP request has, though at different offsets. */
static void mana_qp_describe(const struct mana_adapter *ad, const struct mana_qp_spec *spec,
			     struct mana_cmd_qp_owners *owners,
			     struct mana_cmd_qp_limits *limits, __le64 *regions, u32 nr_rings)
{
	u32 i;

	owners->adapter = cpu_to_le64(ad->handle);
	owners->pd = cpu_to_le64(spec->pd);
	owners->send_cq = cpu_to_le64(spec->send_cq);
	owners->recv_cq = cpu_to_le64(spec->recv_cq);
	limits->doorbell = cpu_to_le32(spec->db_page);
	limits->max_send_wr = cpu_to_le32(spec->cap.max_send_wr);
	limits->max_recv_wr = cpu_to_le32(spec->cap.max_recv_wr);
	limits->max_send_sge = cpu_to_le32(spec->cap.max_send_sge);
	limits->max_recv_sge = cpu_to_le32(spec->cap.max_recv_sge);
	for (i = 0; i < nr_rings; i++)
		regions[i] = cpu_to_le64(spec->rings[i].region);
}

static int mana_qp_submit(struct mana_adapter *ad, const struct mana_qp_spec *spec, u32 code,
			  void *req, u32 size, u32 nr_rings, struct mana_object *obj)
{
	struct mana_cmd_create_qp_resp resp;
	u32 i, resp_size;
	int err;

	resp_size = ALIGN(offsetof(typeof(resp), ids) + nr_rings * sizeof(*resp.ids), 8);
	err = mana_ib_cmd_send(ad, code, req, size, (void *)&resp, resp_size);
	if (err)
		return err;

	mana_ib_object_add(ad, obj, le64_to_cpu(resp.handle),
			   code == MANA_CMD_CREATE_UD_QP ? MANA_CMD_DESTROY_UD_QP :
							   MANA_CMD_DESTROY_QP);
	for (i = 0; i < nr_rings; i++)
		if (spec->rings[i].region)
			mana_ring_adopted(&spec->rings[i], le32_to_cpu(resp.ids[i]));
	return 0;
}

static int mana_cmd_create_rc(struct mana_adapter *ad, const struct mana_qp_spec *spec,
			      struct mana_object *obj)
{
	struct mana_cmd_create_rc_req req = {};

	if (!spec->rings[MANA_RC_MMQ].region)
		req.flags |= cpu_to_le64(MANA_RC_NO_MMQ);
	if (spec->fixed_wqe) {
		req.slot_units = mana_rc_slot_size(spec->cap.max_send_sge) / MANA_WQE_UNIT;
		req.flags |= cpu_to_le64(MANA_RC_FIXED_WQE);
		if (ad->caps.features & MANA_FEATURE_MSN_IN_WQE)
			req.flags |= cpu_to_le64(MANA_RC_MSN_IN_WQE);
	}

	mana_qp_describe(ad, spec, &req.owners, &req.limits, req.regions, MANA_RC_RINGS);
	return mana_qp_submit(ad, spec, MANA_CMD_CREATE_RC_QP, &req, sizeof(req),
			      MANA_RC_RINGS, obj);
}

static int mana_cmd_create_uc(struct mana_adapter *ad, const struct mana_qp_spec *spec,
			      struct mana_object *obj)
{
	struct mana_cmd_create_uc_req req = {};

	mana_qp_describe(ad, spec, &req.owners, &req.limits, req.regions, MANA_UC_RINGS);
	return mana_qp_submit(ad, spec, MANA_CMD_CREATE_UC_QP, &req, sizeof(req),
			      MANA_UC_RINGS, obj);
}

static int mana_cmd_create_ud(struct mana_adapter *ad, const struct mana_qp_spec *spec,
			      struct mana_object *obj)
{
	bool gsi = spec->type == IB_QPT_GSI;
	struct mana_cmd_create_ud_req req = {
		.type = cpu_to_le32(gsi ? MANA_UD_TYPE_GSI : MANA_UD_TYPE_UD),
	};
	u32 size = MANA_CMD_CREATE_UD_V1_SIZE;

	if (gsi && ad->caps.features & MANA_FEATURE_MULTI_GSI) {
		size = sizeof(req);
		req.hdr.req.version = cpu_to_le16(2);
		req.flags = cpu_to_le16(MANA_UD_CREATE_IN_INIT);
		mana_put_reversed(req.mac, spec->mac, ETH_ALEN);
	}

	mana_qp_describe(ad, spec, &req.owners, &req.limits, req.regions, MANA_UD_RINGS);
	return mana_qp_submit(ad, spec, MANA_CMD_CREATE_UD_QP, &req, size, MANA_UD_RINGS, obj);
}

/* On success each ring has its id, and the QP owns the rings' regions. */
int mana_ib_cmd_create_qp(struct mana_adapter *ad, const struct mana_qp_spec *spec,
			  struct mana_object *obj)
{
	if (spec->type == IB_QPT_RC)
		return mana_cmd_create_rc(ad, spec, obj);
	if (spec->type == IB_QPT_UC)
		return mana_cmd_create_uc(ad, spec, obj);
	return mana_cmd_create_ud(ad, spec, obj);
}

static bool mana_route_is_ipv4(const struct ib_global_route *grh)
{
	return ipv6_addr_v4mapped((const struct in6_addr *)&grh->sgid_attr->gid);
}

/* The low two bits of a traffic class are for congestion marks. */
static u8 mana_route_dscp(const struct ib_global_route *grh)
{
	return grh->traffic_class >> 2;
}

static void mana_path_fill(struct mana_cmd_path *path,
			   const struct mana_qp_change *change)
{
	const struct rdma_ah_attr *ah = &change->attr->ah_attr;
	const struct ib_global_route *grh = rdma_ah_read_grh(ah);

	mana_put_reversed(path->src_ip, grh->sgid_attr->gid.raw, sizeof(path->src_ip));
	mana_put_reversed(path->dest_ip, grh->dgid.raw, sizeof(path->dest_ip));
	mana_put_reversed(path->src_mac, change->src_mac, ETH_ALEN);
	mana_put_reversed(path->dest_mac, change->dest_mac, ETH_ALEN);
	path->src_family = mana_route_is_ipv4(grh) ? MANA_ADDR_IPV4 : MANA_ADDR_IPV6;
	path->dest_family = path->src_family;
	path->hop_limit = grh->hop_limit;
	path->dscp = mana_route_dscp(grh);
	path->udp_sport = cpu_to_le16(change->udp_sport);
	path->udp_dport = cpu_to_le16(ROCE_V2_UDP_DPORT);
	path->flow_label = cpu_to_le32(grh->flow_label);
}

/* Does not sleep. The route's source GID has been resolved by the core. */
void mana_ib_av_fill(struct mana_av *av, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	bool ipv4 = mana_route_is_ipv4(grh);
	/* An IPv4 address is reversed where it stands in the mapped GID. */
	size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(union ib_gid);
	size_t start = sizeof(union ib_gid) - size;

	memset(av, 0, sizeof(*av));
	memcpy(av->dest_ip, grh->dgid.raw, start);
	mana_put_reversed(av->dest_ip + start, grh->dgid.raw + start, size);
	mana_put_reversed(av->src_ip + start, grh->sgid_attr->gid.raw + start, size);
	mana_put_reversed(av->dest_mac, attr->roce.dmac, ETH_ALEN);
	av->udp_sport = cpu_to_le16(rdma_flow_label_to_udp_sport(grh->flow_label));
	av->route = cpu_to_le32(FIELD_PREP(MANA_AV_HOP_LIMIT, grh->hop_limit) |
				FIELD_PREP(MANA_AV_DSCP, mana_route_dscp(grh)) |
				(ipv4 ? 0 : MANA_AV_IPV6));
}

/* Kernel callers leave garbage in the fields that their mask does not name. */
static __le32 mana_if_set(int mask, int bit, u32 value)
{
	return mask & bit ? cpu_to_le32(value) : 0;
}

int mana_ib_cmd_modify_qp(struct mana_adapter *ad, u64 handle,
			  const struct mana_qp_change *change)
{
	const struct ib_qp_attr *attr = change->attr;
	int mask = change->mask;
	struct mana_cmd_set_qp_req req = {
		.hdr.req.version = cpu_to_le16(3),
		.adapter = cpu_to_le64(ad->handle),
		.handle = cpu_to_le64(handle),
		.mask = cpu_to_le64(mask),
		.state = mana_if_set(mask, IB_QP_STATE, attr->qp_state),
		.path_mtu = mana_if_set(mask, IB_QP_PATH_MTU, attr->path_mtu),
		.rq_psn = mana_if_set(mask, IB_QP_RQ_PSN, attr->rq_psn & MANA_SEQ_MASK),
		.sq_psn = mana_if_set(mask, IB_QP_SQ_PSN, attr->sq_psn & MANA_SEQ_MASK),
		.dest_qpn = mana_if_set(mask, IB_QP_DEST_QPN, attr->dest_qp_num),
		.max_dest_rd_atomic = mana_if_set(mask, IB_QP_MAX_DEST_RD_ATOMIC,
						  attr->max_dest_rd_atomic),
		.retry_cnt = mana_if_set(mask, IB_QP_RETRY_CNT, attr->retry_cnt),
		.rnr_retry = mana_if_set(mask, IB_QP_RNR_RETRY, attr->rnr_retry),
		.min_rnr_timer = mana_if_set(mask, IB_QP_MIN_RNR_TIMER, attr->min_rnr_timer),
		.rate_limit = mana_if_set(mask, IB_QP_RATE_LIMIT, attr->rate_limit),
		.qkey = mana_if_set(mask, IB_QP_QKEY, attr->qkey),
		.access = mana_if_set(mask, IB_QP_ACCESS_FLAGS, attr->qp_access_flags),
		.timeout = mask & IB_QP_TIMEOUT ? attr->timeout : 0,
		.max_rd_atomic = mask & IB_QP_MAX_QP_RD_ATOMIC ? attr->max_rd_atomic : 0,
	};
	struct mana_cmd_resp resp;

	/*
	 * The vendor's driver passes on what the core's callers leave in unmasked fields,
	 * which repeats these two. So the firmware may read them whatever the mask says.
	 */
	if (change->before && !(mask & IB_QP_ACCESS_FLAGS))
		req.access = cpu_to_le32(change->before->qp_access_flags);
	if (change->before && !(mask & IB_QP_QKEY))
		req.qkey = cpu_to_le32(change->before->qkey);

	if (mask & IB_QP_AV)
		mana_path_fill(&req.path, change);
	return mana_cmd(ad, MANA_CMD_SET_QP_STATE, req, resp);
}
