// SPDX-License-Identifier: GPL-2.0
/* Creating QPs, and connecting them through their own port. */

#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <rdma/mana_thread_domain.h>

#include "consumer.h"

#define CT_ACK_HASTY	12
#define CT_READS	2

bool ct_thread_domain;

static void ct_qp_event(struct ib_event *event, void *context)
{
	struct ct_qp *qp = context;

	set_bit(event->event, &qp->events);
	if (qp->opts.on_event)
		qp->opts.on_event(qp);
}

static void ct_qp_free(void *object)
{
	struct ct_qp *qp = object;

	if (qp->opts.id)
		rdma_destroy_qp(qp->opts.id);
	else
		ct_equal(qp->t, ib_destroy_qp(qp->qp), 0);
	WRITE_ONCE(qp->destroyed, true);
}

struct ct_qp *ct_qp(struct ct *t, const struct ct_opts *opts)
{
	struct ct_qp *qp = ct_alloc(t, sizeof(*qp));
	struct ib_qp_init_attr attr = {
		.event_handler = opts->deaf ? NULL : ct_qp_event,
		.qp_context = qp,
		.qp_type = opts->datagram ? IB_QPT_UD : IB_QPT_RC,
		.sq_sig_type = opts->signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.cap.max_send_wr = opts->send_wr ?: CT_DEPTH,
		.cap.max_recv_wr = opts->recv_wr ?: CT_DEPTH,
		.cap.max_send_sge = opts->send_sge ?: 1,
		.cap.max_recv_sge = opts->recv_sge ?: 1,
	};

	qp->t = t;
	qp->opts = *opts;
	spin_lock_init(&qp->send_lock);
	if (READ_ONCE(ct_thread_domain)) {
		mana_ib_serialize_posts(t->dev, &attr);
		qp->take_turns = opts->many_senders;
	}

	/* A device may round a queue up, and cases fill what it grants. */
	qp->scq = opts->cq ?: ct_cq(t, opts->cq_kind, 2 * attr.cap.max_send_wr);
	qp->rcq = opts->cq ?: ct_cq(t, opts->cq_kind, 2 * attr.cap.max_recv_wr);
	attr.send_cq = qp->scq->cq;
	attr.recv_cq = qp->rcq->cq;
	if (opts->id)
		qp->qp = ct_valid(t, ERR_PTR(rdma_create_qp(opts->id, t->pd, &attr)) ?:
				     opts->id->qp);
	else
		qp->qp = ct_valid(t, ib_create_qp(t->pd, &attr));
	qp->cap = attr.cap;
	ct_defer(t, ct_qp_free, qp);
	return qp;
}

static bool ct_gid_suits(const struct ib_gid_attr *gid, bool ipv6)
{
	int type = ipv6_addr_type((const struct in6_addr *)gid->gid.raw);

	return gid->gid_type == IB_GID_TYPE_ROCE_UDP_ENCAP && !(type & IPV6_ADDR_LINKLOCAL) &&
	       !(type & IPV6_ADDR_MAPPED) == ipv6;
}

/* The way from the port to itself */
void ct_address(struct ct *t, bool ipv6, struct rdma_ah_attr *ah)
{
	int entries = ib_port_immutable_read(t->dev, CT_PORT)->gid_tbl_len;
	int err = -EADDRNOTAVAIL;

	for (int index = 0; index < entries && err; index++) {
		const struct ib_gid_attr *gid = rdma_get_gid_attr(t->dev, CT_PORT, index);

		if (IS_ERR(gid))
			continue;
		if (ct_gid_suits(gid, ipv6))
			err = loopback_path(gid, ah);
		rdma_put_gid_attr(gid);
	}
	ct_check(t, !err, "the port has no IPv%d address", ipv6 ? 6 : 4);
}

/* Fill in the usual move to @state, and return its mask. Only RTR needs @peer. */
int ct_move_attr(struct ct_qp *qp, enum ib_qp_state state, struct ct_qp *peer,
		 struct ib_qp_attr *attr)
{
	const struct ib_device_attr *limits = &qp->t->dev->attrs;
	u8 reads = min3(CT_READS, limits->max_qp_rd_atom, limits->max_qp_init_rd_atom);
	const struct ct_opts *opts = &qp->opts;
	int mask = loopback_move(qp->qp, state, attr);

	attr->path_mtu = opts->mtu ?: attr->path_mtu;
	attr->rq_psn = opts->psn;
	attr->sq_psn = opts->psn;
	attr->max_rd_atomic = reads;
	attr->max_dest_rd_atomic = reads;
	if (opts->impatient) {
		attr->timeout = CT_ACK_HASTY;
		attr->retry_cnt = 0;
	}
	if (opts->no_rnr_retry)
		attr->rnr_retry = 0;
	if (mask & IB_QP_AV) {
		attr->dest_qp_num = peer->qp->qp_num;
		ct_address(qp->t, opts->ipv6, &attr->ah_attr);
	}
	return mask;
}

void ct_move(struct ct_qp *qp, enum ib_qp_state state, struct ct_qp *peer)
{
	struct ib_qp_attr attr;
	int mask = ct_move_attr(qp, state, peer, &attr);
	int err = ib_modify_qp(qp->qp, &attr, mask);

	ct_check(qp->t, !err, "the move to state %d gave %d", state, err);
}

enum ib_qp_state ct_query(struct ct_qp *qp)
{
	struct ib_qp_init_attr init = {};
	struct ib_qp_attr attr = {};

	ct_equal(qp->t, ib_query_qp(qp->qp, &attr, IB_QP_STATE, &init), 0);
	return attr.qp_state;
}

/* From RESET to RTS */
void ct_start(struct ct_qp *qp, struct ct_qp *peer)
{
	for (enum ib_qp_state state = IB_QPS_INIT; state <= IB_QPS_RTS; state++)
		ct_move(qp, state, peer);
}

void ct_connect_with(struct ct *t, const struct ct_opts *opts)
{
	t->a = ct_qp(t, opts);
	t->b = ct_qp(t, opts);
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);
}

/* With other PSNs, which packets still on their way do not fit. */
void ct_reconnect(struct ct *t)
{
	ct_move(t->a, IB_QPS_RESET, NULL);
	ct_move(t->b, IB_QPS_RESET, NULL);
	t->a->opts.psn = (t->a->opts.psn + SZ_1M) % SZ_16M;
	t->b->opts.psn = t->a->opts.psn;
	ct_start(t->a, t->b);
	ct_start(t->b, t->a);
}
