// SPDX-License-Identifier: GPL-2.0
/*
 * Raw-packet QPs, for DPDK. A plain one sends, and the first on a PD takes an
 * Ethernet port from its netdev. One with an indirection table receives: see
 * qp_rss.c. They run from creation, and have no states.
 */

#include "verbs/verbs.h"

static int mana_ib_create_send_qp(struct mana_ib_qp *qp, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(qp->ibqp.device);
	struct mana_ib_pd *pd = to_mpd(qp->ibqp.pd);
	struct mana_ib_create_qp_resp resp = {};
	struct mana_ring_mem *sq = qp->rings;
	struct mana_ib_create_qp cmd;
	struct mana_ib_cq *cq;
	int err;

	err = ib_copy_validate_udata_in(udata, cmd, port);
	if (err)
		return err;

	if (!qp->ibqp.send_cq || !rdma_is_port_valid(&dev->ibdev, cmd.port) ||
	    qp->attr.cap.max_send_wr > dev->ad.caps.max_qp_wr ||
	    qp->attr.cap.max_send_sge > dev->ad.caps.max_send_sge ||
	    !mana_ring_size_ok(cmd.sq_buf_size))
		return -EINVAL;

	cq = to_mcq(qp->ibqp.send_cq);
	qp->attr.port_num = cmd.port;
	err = mana_ib_raw_get_port(pd, cmd.port, mana_ib_user_db_page(udata));
	if (err)
		return err;

	err = mana_ib_ring_pin(&dev->ad, sq, &dev->ibdev, cmd.sq_buf_addr, cmd.sq_buf_size);
	if (err)
		goto put_port;

	err = mana_ib_raw_attach(dev, cmd.port, true, sq, cq, &qp->hw.handle);
	if (err)
		goto release_ring;

	resp.sqid = sq->id;
	resp.cqid = cq->first.ring.id;
	resp.tx_vp_offset = pd->raw_tx_offset;
	err = ib_respond_udata(udata, resp);
	if (!err)
		return 0;

	mana_ib_raw_detach(dev, true, sq, cq, qp->hw.handle);
release_ring:
	mana_ib_ring_release(&dev->ad, sq, true);
put_port:
	mana_ib_raw_put_port(pd);
	return err;
}

static void mana_ib_destroy_send_qp(struct mana_ib_qp *qp)
{
	mana_ib_raw_detach(to_mdev(qp->ibqp.device), true, qp->rings,
			   to_mcq(qp->ibqp.send_cq), qp->hw.handle);
	mana_ib_qp_release_rings(qp, true);
	mana_ib_raw_put_port(to_mpd(qp->ibqp.pd));
}

int mana_ib_create_raw_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct mana_ib_dev *dev = to_mdev(ibqp->device);
	struct mana_ib_qp *qp = to_mqp(ibqp);
	int number, err;

	if (!udata || init->qp_type != IB_QPT_RAW_PACKET || init->create_flags)
		return -EOPNOTSUPP;

	number = mana_ib_raw_number(dev);
	if (number < 0)
		return number;

	mana_ib_qp_init(qp, init);
	err = init->rwq_ind_tbl ? mana_ib_create_rss_qp(qp, udata) :
				  mana_ib_create_send_qp(qp, udata);
	if (err) {
		ida_free(&dev->raw_numbers, number);
		return err;
	}

	ibqp->qp_num = number;
	qp->attr.qp_state = IB_QPS_RTS;
	return 0;
}

void mana_ib_destroy_raw_qp(struct ib_qp *ibqp)
{
	if (ibqp->rwq_ind_tbl)
		mana_ib_destroy_rss_qp(to_mqp(ibqp));
	else
		mana_ib_destroy_send_qp(to_mqp(ibqp));
	ida_free(&to_mdev(ibqp->device)->raw_numbers, ibqp->qp_num);
}
