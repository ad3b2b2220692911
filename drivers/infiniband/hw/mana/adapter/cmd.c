// SPDX-License-Identifier: GPL-2.0
/* Sending a firmware command, and the commands that concern no ring. */

#include <net/ipv6.h>

#include "adapter/cmd.h"

#define CREATE_TRACE_POINTS
#include "adapter/trace_cmd.h"

/* A command's code says which device it is for. Those below both of these name none. */
#define MANA_CMD_FIRST_OF_ETHERNET	0x20000
#define MANA_CMD_FIRST_OF_RNIC		0x30000

/* No firmware uses this status. If it is still there afterwards, no response was copied. */
#define MANA_CMD_STATUS_NONE		0xfffffffe

static void mana_cmd_describe(struct mana_cmd_msg *msg, u32 code, u32 size)
{
	msg->code = cpu_to_le32(code);
	msg->size = cpu_to_le32(size);
	if (!msg->version)
		msg->version = cpu_to_le16(1);
}

/*
 * If a command times out and its response comes later, mana.ko takes that for the
 * response to the next command. The activity id and code in a response show this, but
 * only Ethernet commands are known to echo them, and others may leave anything
 * there. So a mismatch counts only if this kind of command has echoed before, or if
 * the id is that of our command that timed out.
 */
static bool mana_cmd_response_late(struct mana_adapter *ad, u32 code,
				   const struct mana_cmd_req *req, const struct mana_cmd_resp *resp)
{
	u32 kind = (code >> 16) * MANA_CMDS_PER_DEVICE + code % MANA_CMDS_PER_DEVICE;

	if (resp->activity == req->activity && resp->resp.code == req->req.code) {
		__set_bit(kind, ad->echoed);
		return false;
	}
	if (!resp->activity && !resp->resp.code)
		return false;
	return test_bit(kind, ad->echoed) || (ad->timed_out && resp->activity == ad->timed_out);
}

/* This allocates nothing, so that teardown works under memory pressure. */
int mana_ib_cmd_send(struct mana_adapter *ad, u32 code, struct mana_cmd_req *req,
		     u32 req_size, struct mana_cmd_resp *resp, u32 resp_size)
{
	int err;

	/* mana.ko runs one command at a time too, but those that queue there cannot be recalled. */
	guard(mutex)(&ad->cmd_lock);
	if ((ad->closer && ad->closer != current) || READ_ONCE(ad->firmware) != MANA_FIRMWARE_ALIVE)
		return -ETIMEDOUT;

	mana_cmd_describe(&req->req, code, req_size);
	mana_cmd_describe(&req->resp, code, resp_size);
	if (code >= MANA_CMD_FIRST_OF_RNIC)
		req->dev_id = cpu_to_le32(ad->gd->dev_id.as_uint32);
	else if (code >= MANA_CMD_FIRST_OF_ETHERNET)
		req->dev_id = cpu_to_le32(ad->gc->mana.dev_id.as_uint32);
	/* The top bit tells our activity ids from 0, and from those of the netdev. */
	req->activity = cpu_to_le32(++ad->activity | BIT(31));

	/* Older firmware responds with less, and the rest has to read as 0. */
	memset(resp, 0, resp_size);
	resp->status = cpu_to_le32(MANA_CMD_STATUS_NONE);
	err = mana_gd_send_request(ad->gc, req_size, req, resp_size, resp);

	/*
	 * After a late response our own result is unknown, so report a timeout. If that
	 * response was too long, or came just before we began to wait, mana.ko returns
	 * without copying anything.
	 */
	if (resp->status == cpu_to_le32(MANA_CMD_STATUS_NONE)) {
		if (!err || err == -EPROTO)
			err = -ETIMEDOUT;
	} else if (mana_cmd_response_late(ad, code, req, resp)) {
		err = -ETIMEDOUT;
	}
	if (err == -ETIMEDOUT)
		ad->timed_out = req->activity;

	/*
	 * An older mana.ko waits the whole timeout each time, and a removal can take thousands.
	 * A device with raw-packet queues may be unable to release the hardware for a reset.
	 */
	if (err == -ETIMEDOUT && mana_removing(ad))
		WRITE_ONCE(ad->firmware, !ad->raw && mana_rnic_in_teardown(ad->gd) ?
			   MANA_FIRMWARE_RESETTING : MANA_FIRMWARE_DEAD);

	trace_mana_ib_cmd(ad, code, le32_to_cpu(resp->status), err);
	return err;
}

int mana_ib_cmd_on_handle(struct mana_adapter *ad, u32 code, u64 handle)
{
	struct mana_cmd_handle_req req = { .handle = cpu_to_le64(handle) };
	struct mana_cmd_resp resp;

	return mana_cmd(ad, code, req, resp);
}

int mana_ib_cmd_config_ip(struct mana_adapter *ad, const union ib_gid *gid, bool add)
{
	bool ipv4 = ipv6_addr_v4mapped((const struct in6_addr *)gid);
	struct mana_cmd_config_ip_req req = {
		.adapter = cpu_to_le64(ad->handle),
		.op = cpu_to_le32(add ? MANA_ADDR_ADD : MANA_ADDR_REMOVE),
		.family = cpu_to_le32(ipv4 ? MANA_ADDR_IPV4 : MANA_ADDR_IPV6),
	};
	struct mana_cmd_resp resp;

	mana_put_reversed(req.gid, gid->raw, sizeof(req.gid));
	return mana_cmd(ad, MANA_CMD_CONFIG_IP, req, resp);
}

int mana_ib_cmd_config_mac(struct mana_adapter *ad, const u8 *mac, bool add)
{
	struct mana_cmd_config_mac_req req = {
		.adapter = cpu_to_le64(ad->handle),
		.op = cpu_to_le32(add ? MANA_ADDR_ADD : MANA_ADDR_REMOVE),
	};
	struct mana_cmd_resp resp;

	mana_put_reversed(req.mac, mac, ETH_ALEN);
	return mana_cmd(ad, MANA_CMD_CONFIG_MAC, req, resp);
}

int mana_ib_cmd_create_pd(struct mana_adapter *ad, const struct mana_pd_spec *spec,
			  struct mana_object *obj, u32 *pdn)
{
	struct mana_cmd_create_pd_req req = {
		.flags = cpu_to_le32((spec->dma_mr ? MANA_PD_DMA_MR : 0) |
				     (spec->fast_mr ? MANA_PD_FAST_MR : 0) |
				     (spec->short_pdn ? MANA_PD_SHORT_PDN : 0)),
	};
	struct mana_cmd_object_resp resp;
	int err;

	CLASS(mana_live, live)(ad);
	if (!live)
		return MANA_ERR_REMOVING;

	err = mana_cmd(ad, MANA_CMD_CREATE_PD, req, resp);
	if (err)
		return err;

	mana_ib_object_add(ad, obj, le64_to_cpu(resp.handle), MANA_CMD_DESTROY_PD);
	*pdn = le32_to_cpu(resp.id);
	return 0;
}

int mana_ib_cmd_create_mr(struct mana_adapter *ad, const struct mana_mr_spec *spec,
			  struct mana_object *obj, struct mana_mr_keys *keys)
{
	__le32 access = cpu_to_le32(mana_access_bits(spec->access));
	struct mana_cmd_create_mr_resp resp;
	struct mana_cmd_create_mr_req req;
	int err;

	CLASS(mana_live, live)(ad);
	if (!live)
		return MANA_ERR_REMOVING;

	/* An initialiser need not clear all of a union. */
	memset(&req, 0, sizeof(req));
	req.hdr.req.version = cpu_to_le16(2);
	req.pd = cpu_to_le64(spec->pd);
	req.type = cpu_to_le32(spec->type);

	switch (spec->type) {
	case MANA_MR_VIRTUAL:
		req.virt.region = cpu_to_le64(spec->backing);
		req.virt.iova = cpu_to_le64(spec->start);
		req.virt.access = access;
		break;
	case MANA_MR_FAST:
		req.fast.max_pages = cpu_to_le32(spec->max_pages);
		break;
	case MANA_MR_ZERO_BASED:
		req.zero_based.region = cpu_to_le64(spec->backing);
		req.zero_based.access = access;
		break;
	case MANA_MR_DM:
		req.dm.handle = cpu_to_le64(spec->backing);
		req.dm.offset = cpu_to_le64(spec->start);
		req.dm.access = access;
		req.dm.length = cpu_to_le64(spec->length);
		break;
	default:
		break;
	}

	err = mana_cmd(ad, MANA_CMD_CREATE_MR, req, resp);
	if (err)
		return err;

	mana_ib_object_add(ad, obj, le64_to_cpu(resp.handle), MANA_CMD_DESTROY_MR);
	keys->lkey = le32_to_cpu(resp.lkey);
	keys->rkey = le32_to_cpu(resp.rkey);
	return 0;
}

int mana_ib_cmd_alloc_dm(struct mana_adapter *ad, const struct ib_dm_alloc_attr *attr,
			 struct mana_object *obj)
{
	struct mana_cmd_alloc_dm_req req = {
		.length = cpu_to_le64(attr->length),
		.log_align = cpu_to_le32(attr->alignment),
		.flags = cpu_to_le32(attr->flags),
	};
	struct mana_cmd_handle_resp resp;
	int err;

	CLASS(mana_live, live)(ad);
	if (!live)
		return MANA_ERR_REMOVING;

	err = mana_cmd(ad, MANA_CMD_ALLOC_DM, req, resp);
	if (!err)
		mana_ib_object_add(ad, obj, le64_to_cpu(resp.handle), MANA_CMD_FREE_DM);
	return err;
}

/*
 * MANA_VF_COUNTERS values, which cover the whole function and not one port. With no @values this
 * only shows whether the firmware has the adapter object @handle.
 */
int mana_ib_cmd_port_counters(struct mana_adapter *ad, u64 handle, u64 *values)
{
	struct mana_cmd_handle_req req = {
		.hdr.resp.version = cpu_to_le16(2),
		.handle = cpu_to_le64(handle),
	};
	struct mana_cmd_vf_counters_resp resp;
	int i, err;

	err = mana_cmd(ad, MANA_CMD_VF_COUNTERS, req, resp);
	for (i = 0; !err && values && i < MANA_VF_COUNTERS; i++)
		values[i] = le64_to_cpu(resp.values[i]);
	return err;
}

/* MANA_DEV_COUNTERS values */
int mana_ib_cmd_dev_counters(struct mana_adapter *ad, u64 *values)
{
	struct mana_cmd_handle_req req = { .handle = cpu_to_le64(ad->handle) };
	struct mana_cmd_dev_counters_resp resp;
	int err;

	err = mana_cmd(ad, MANA_CMD_DEVICE_COUNTERS, req, resp);
	if (err)
		return err;

	*values++ = le32_to_cpu(resp.sent_cnps);
	*values++ = le32_to_cpu(resp.received_ecns);
	*values++ = le32_to_cpu(resp.received_cnps);
	*values++ = le32_to_cpu(resp.qp_congested);
	*values++ = le32_to_cpu(resp.qp_recovered);
	*values = le32_to_cpu(resp.rate_increases);
	return 0;
}
