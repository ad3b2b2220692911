// SPDX-License-Identifier: GPL-2.0
/* Receiving raw packets: work queues, indirection tables, and the QP over them. */

#include "verbs/verbs.h"

struct mana_rss_scratch {
	struct mana_ib_create_qp_rss_resp resp;
	u64 handles[MANA_STEER_ENTRIES];
};

static u32 mana_ib_table_size(const struct ib_rwq_ind_table *table)
{
	return BIT(table->log_ind_tbl_size);
}

static void mana_ib_detach_wqs(struct mana_ib_qp *qp, u32 count)
{
	while (count--) {
		struct ib_wq *ibwq = qp->ibqp.rwq_ind_tbl->ind_tbl[count];

		mana_ib_raw_detach(to_mdev(ibwq->device), false, &to_mwq(ibwq)->ring,
				   to_mcq(ibwq->cq), to_mwq(ibwq)->handle);
	}
}

/*
 * A WQ and its CQ can be attached only once, so check the whole table before
 * attaching any. This takes no lock: if another thread races us,
 * mana_ib_raw_attach() fails.
 */
static bool mana_ib_table_usable(const struct mana_ib_qp *qp)
{
	const struct ib_rwq_ind_table *table = qp->ibqp.rwq_ind_tbl;
	u32 i, j;

	for (i = 0; i < mana_ib_table_size(table); i++) {
		const struct ib_wq *ibwq = table->ind_tbl[i];

		/* The firmware checks every queue's keys against the port's PD. */
		if (ibwq->pd != qp->ibqp.pd || READ_ONCE(to_mcq(ibwq->cq)->claimed))
			return false;
		for (j = 0; j < i; j++)
			if (table->ind_tbl[j]->cq == ibwq->cq)
				return false;
	}
	return true;
}

static int mana_ib_attach_wqs(struct mana_ib_qp *qp, struct mana_rss_scratch *scratch)
{
	const struct ib_rwq_ind_table *table = qp->ibqp.rwq_ind_tbl;
	u32 i;
	int err;

	if (!mana_ib_table_usable(qp))
		return -EINVAL;

	for (i = 0; i < mana_ib_table_size(table); i++) {
		struct mana_ib_wq *wq = to_mwq(table->ind_tbl[i]);
		struct mana_ib_cq *cq = to_mcq(wq->ibwq.cq);

		err = mana_ib_raw_attach(to_mdev(qp->ibqp.device), qp->attr.port_num, false,
					 &wq->ring, cq, &wq->handle);
		if (err) {
			mana_ib_detach_wqs(qp, i);
			return err;
		}

		scratch->handles[i] = wq->handle;
		scratch->resp.entries[i].wqid = wq->ring.id;
		scratch->resp.entries[i].cqid = cq->first.ring.id;
	}
	scratch->resp.num_entries = i;
	return 0;
}

/* A send QP must already hold the port for this PD. Only one RSS QP can steer its frames. */
static int mana_ib_get_rx(struct mana_ib_pd *pd, u32 port)
{
	guard(mutex)(&pd->raw_lock);

	if (!pd->raw_users || pd->raw_port != port)
		return -EINVAL;
	if (pd->raw_rx)
		return -EBUSY;

	pd->raw_rx = true;
	pd->raw_users++;
	return 0;
}

static void mana_ib_put_rx(struct mana_ib_pd *pd)
{
	scoped_guard(mutex, &pd->raw_lock)
		pd->raw_rx = false;
	mana_ib_raw_put_port(pd);
}

static int mana_ib_read_rss_cmd(struct mana_ib_qp *qp, struct ib_udata *udata,
				struct mana_ib_create_qp_rss *user)
{
	const struct mana_caps *caps = &to_mdev(qp->ibqp.device)->ad.caps;
	struct mana_ib_create_qp_rss cmd;
	int err;

	err = ib_copy_validate_udata_in(udata, cmd, port);
	if (err)
		return err;
	if (memchr_inv(cmd.reserved, 0, sizeof(cmd.reserved)))
		return -EOPNOTSUPP;

	if (qp->ibqp.rwq_ind_tbl->log_ind_tbl_size > ilog2(MANA_STEER_ENTRIES) ||
	    qp->attr.cap.max_recv_wr > caps->max_qp_wr ||
	    qp->attr.cap.max_recv_sge > caps->max_recv_sge ||
	    cmd.rx_hash_function != MANA_IB_RX_HASH_FUNC_TOEPLITZ ||
	    cmd.rx_hash_key_len > sizeof(cmd.rx_hash_key))
		return -EINVAL;

	if (cmd.rx_hash_key_len)
		memset(cmd.rx_hash_key + cmd.rx_hash_key_len, 0,
		       sizeof(cmd.rx_hash_key) - cmd.rx_hash_key_len);
	else
		netdev_rss_key_fill(cmd.rx_hash_key, sizeof(cmd.rx_hash_key));

	*user = cmd;
	return 0;
}

int mana_ib_create_rss_qp(struct mana_ib_qp *qp, struct ib_udata *udata)
{
	struct mana_adapter *ad = &to_mdev(qp->ibqp.device)->ad;
	struct mana_ib_pd *pd = to_mpd(qp->ibqp.pd);
	struct mana_ib_create_qp_rss cmd;
	struct mana_rss_scratch *scratch;
	u32 count;
	int err;

	err = mana_ib_read_rss_cmd(qp, udata, &cmd);
	if (err)
		return err;

	scratch = kzalloc_obj(*scratch);
	if (!scratch)
		return -ENOMEM;

	qp->attr.port_num = cmd.port;
	err = mana_ib_get_rx(pd, cmd.port);
	if (err)
		goto free_scratch;

	err = mana_ib_attach_wqs(qp, scratch);
	if (err)
		goto put_rx;

	count = scratch->resp.num_entries;
	err = ib_respond_udata(udata, scratch->resp);
	if (err)
		goto detach_wqs;

	err = mana_ib_vport_start_rx(ad, cmd.port, scratch->handles, count, cmd.rx_hash_key);
	if (!err)
		goto free_scratch;

	/* A command that timed out may have taken effect. */
	mana_ib_vport_stop_rx(ad, cmd.port);
detach_wqs:
	mana_ib_detach_wqs(qp, count);
put_rx:
	mana_ib_put_rx(pd);
free_scratch:
	kfree(scratch);
	return err;
}

void mana_ib_destroy_rss_qp(struct mana_ib_qp *qp)
{
	mana_ib_vport_stop_rx(&to_mdev(qp->ibqp.device)->ad, qp->attr.port_num);
	mana_ib_detach_wqs(qp, mana_ib_table_size(qp->ibqp.rwq_ind_tbl));
	mana_ib_put_rx(to_mpd(qp->ibqp.pd));
}

/* A WQ is only pinned memory until a QP uses it. */
struct ib_wq *mana_ib_create_wq(struct ib_pd *ibpd, struct ib_wq_init_attr *init,
				struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibpd->device);
	struct mana_ib_create_wq cmd;
	struct mana_ib_wq *wq;
	int number, err;

	err = ib_copy_validate_udata_in(udata, cmd, reserved);
	if (err)
		return ERR_PTR(err);
	if (cmd.reserved || init->create_flags)
		return ERR_PTR(-EOPNOTSUPP);
	if (init->wq_type != IB_WQT_RQ || !mana_ring_size_ok(cmd.wq_buf_size))
		return ERR_PTR(-EINVAL);

	number = mana_ib_raw_number(dev);
	if (number < 0)
		return ERR_PTR(number);

	wq = kzalloc_obj(*wq);
	err = wq ? mana_ib_ring_pin(&dev->ad, &wq->ring, &dev->ibdev, cmd.wq_buf_addr,
				    cmd.wq_buf_size) : -ENOMEM;
	if (err) {
		kfree(wq);
		ida_free(&dev->raw_numbers, number);
		return ERR_PTR(err);
	}

	wq->ibwq.wq_num = number;
	return &wq->ibwq;
}

int mana_ib_destroy_wq(struct ib_wq *ibwq, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibwq->device);
	int err = ib_no_udata_io(udata);

	if (err)
		return err;

	mana_ib_ring_release(&dev->ad, &to_mwq(ibwq)->ring, true);
	ida_free(&dev->raw_numbers, ibwq->wq_num);
	kfree(to_mwq(ibwq));
	return 0;
}

/* The core keeps the list of WQs, and the firmware learns it with the QP. */
int mana_ib_create_table(struct ib_rwq_ind_table *table, struct ib_rwq_ind_table_init_attr *init,
			 struct ib_udata *udata)
{
	int ret = ib_no_udata_io(udata) ?: mana_ib_raw_number(to_mdev(table->device));

	if (ret < 0)
		return ret;

	table->ind_tbl_num = ret;
	return 0;
}

int mana_ib_destroy_table(struct ib_rwq_ind_table *table)
{
	ida_free(&to_mdev(table->device)->raw_numbers, table->ind_tbl_num);
	return 0;
}
