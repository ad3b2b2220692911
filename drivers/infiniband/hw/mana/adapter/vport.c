// SPDX-License-Identifier: GPL-2.0
/* Borrowing an Ethernet port from its netdev, for raw-packet queues. */

#include "adapter/cmd.h"

static struct mana_port_context *mana_vport(const struct mana_adapter *ad, u32 port)
{
	return netdev_priv(mana_ib_adapter_netdev(ad, port));
}

/* A port has one user. Returns -EBUSY if that is the netdev or another PD. */
int mana_ib_vport_claim(struct mana_adapter *ad, u32 port, u32 pdn, u32 db_page,
			u32 *tx_offset)
{
	struct mana_port_context *vport = mana_vport(ad, port);
	int err;

	err = mana_cfg_vport(vport, pdn, db_page, true);
	if (err)
		return err;

	err = mana_create_eq(vport);
	if (err) {
		mana_uncfg_vport(vport);
		return err;
	}

	*tx_offset = vport->tx_vp_offset;
	return 0;
}

void mana_ib_vport_release(struct mana_adapter *ad, u32 port)
{
	mana_destroy_eq(mana_vport(ad, port));
	mana_uncfg_vport(mana_vport(ad, port));
}

/* Create a work queue and its CQ, on a claimed port. Both get their ids. */
int mana_ib_vport_add_queue(struct mana_adapter *ad, u32 port, bool send,
			    struct mana_ring_mem *wq, struct mana_ring_mem *cq, u32 vector,
			    u64 *handle)
{
	struct mana_port_context *vport = mana_vport(ad, port);
	struct mana_obj_spec wq_spec = {
		.gdma_region = wq->region,
		.queue_size = wq->size,
	};
	struct mana_obj_spec cq_spec = {
		.gdma_region = cq->region,
		.queue_size = cq->size,
		.attached_eq = mana_vport_eq_id(vport, vector),
	};
	int err;

	err = mana_create_wq_obj(vport, vport->port_handle, send ? GDMA_SQ : GDMA_RQ,
				 &wq_spec, &cq_spec, handle);
	if (err)
		return err;

	mana_ring_adopted(wq, wq_spec.queue_index);
	mana_ring_adopted(cq, cq_spec.queue_index);
	return 0;
}

/* Send the command ourselves: mana_destroy_wq_obj() does not say whether it failed. */
void mana_ib_vport_del_queue(struct mana_adapter *ad, bool send, struct mana_ring_mem *wq,
			     struct mana_ring_mem *cq, u64 handle)
{
	struct mana_cmd_destroy_wq_req req = {
		.type = cpu_to_le32(send ? GDMA_SQ : GDMA_RQ),
		.handle = cpu_to_le64(handle),
	};
	struct mana_cmd_resp resp;

	wq->lost = !mana_ib_dma_stopped(ad, mana_cmd(ad, MANA_CMD_DESTROY_WQ, req, resp));
	cq->lost = wq->lost;
}

/* The request always has room for a whole table, even if it changes none. */
union mana_steering {
	struct mana_cmd_steer_req req;
	u8 bytes[sizeof(struct mana_cmd_steer_req) + MANA_STEER_ENTRIES * sizeof(__le64)];
};

static int mana_vport_steer(struct mana_adapter *ad, u32 port, union mana_steering *steering)
{
	struct mana_cmd_steer_req *req = &steering->req;
	struct mana_cmd_resp resp;

	req->hdr.req.version = cpu_to_le16(2);
	req->port = cpu_to_le64(mana_vport(ad, port)->port_handle);
	req->table_entries = cpu_to_le16(MANA_STEER_ENTRIES);
	req->table_offset = cpu_to_le16(offsetof(struct mana_cmd_steer_req, table));
	return mana_cmd(ad, MANA_CMD_STEER_RX, *steering, resp);
}

/**
 * mana_ib_vport_start_rx() - spread a port's frames over receive queues
 * @ad: the adapter
 * @port: claimed
 * @rqs: handles; the last also takes the frames that cannot be hashed
 * @count: a power of two, at most MANA_STEER_ENTRIES
 * @key: MANA_STEER_KEY_SIZE bytes for the Toeplitz hash
 *
 * Return: 0 or an errno.
 */
int mana_ib_vport_start_rx(struct mana_adapter *ad, u32 port, const u64 *rqs,
			   u32 count, const u8 *key)
{
	union mana_steering steering = { .bytes = {} };
	struct mana_cmd_steer_req *req = &steering.req;
	int i;

	req->rx_on = cpu_to_le32(1);
	req->rss_on = cpu_to_le32(count > 1);
	req->coalesce = 1;

	req->set_default = 1;
	req->default_rq = cpu_to_le64(rqs[count - 1]);

	req->set_key = 1;
	memcpy(req->key, key, sizeof(req->key));

	req->set_table = 1;
	for (i = 0; i < MANA_STEER_ENTRIES; i++)
		req->table[i] = cpu_to_le64(rqs[i % count]);

	return mana_vport_steer(ad, port, &steering);
}

/*
 * Call before the receive queues are destroyed, or the firmware goes on steering
 * frames to them. This does the work of mana_disable_vport_rx(), which not every
 * mana.ko has.
 */
int mana_ib_vport_stop_rx(struct mana_adapter *ad, u32 port)
{
	union mana_steering steering = { .bytes = {} };

	return mana_vport_steer(ad, port, &steering);
}
