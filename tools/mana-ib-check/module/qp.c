// SPDX-License-Identifier: GPL-2.0
/* Creating QPs, and connecting them through their own port. */

#include <net/ipv6.h>
#include <rdma/ib_cache.h>
#include <rdma/mana_thread_domain.h>

#include "consumer.h"

#define CT_ACK_TIMEOUT	17	/* half a second */
#define CT_ACK_HASTY	12
#define CT_RNR_TIMER	IB_RNR_TIMER_002_56
#define CT_RETRY_MAX	7	/* for RNR, without end */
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

	*ah = (struct rdma_ah_attr) { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = CT_PORT };
	for (int index = 0; index < entries && err; index++) {
		const struct ib_gid_attr *gid = rdma_get_gid_attr(t->dev, CT_PORT, index);

		if (IS_ERR(gid))
			continue;
		if (ct_gid_suits(gid, ipv6)) {
			rdma_ah_set_grh(ah, NULL, 0, index, 64, 0);
			ah->grh.dgid = gid->gid;
			err = rdma_read_gid_l2_fields(gid, NULL, ah->roce.dmac);
		}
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

	*attr = (struct ib_qp_attr) {
		.qp_state = state,
		.port_num = CT_PORT,
		.qkey = CT_QKEY,
		.qp_access_flags = CT_ACCESS,
		.path_mtu = opts->mtu ?: IB_MTU_1024,
		.rq_psn = opts->psn,
		.sq_psn = opts->psn,
		.max_rd_atomic = reads,
		.max_dest_rd_atomic = reads,
		.min_rnr_timer = CT_RNR_TIMER,
		.timeout = opts->impatient ? CT_ACK_HASTY : CT_ACK_TIMEOUT,
		.retry_cnt = opts->impatient ? 0 : CT_RETRY_MAX,
		.rnr_retry = opts->no_rnr_retry ? 0 : CT_RETRY_MAX,
	};

	switch (state) {
	case IB_QPS_INIT:
		return IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
		       (opts->datagram ? IB_QP_QKEY : IB_QP_ACCESS_FLAGS);
	case IB_QPS_RTR:
		if (opts->datagram)
			return IB_QP_STATE;
		attr->dest_qp_num = peer->qp->qp_num;
		ct_address(qp->t, opts->ipv6, &attr->ah_attr);
		return IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
		       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
	case IB_QPS_RTS:
		if (opts->datagram)
			return IB_QP_STATE | IB_QP_SQ_PSN;
		return IB_QP_STATE | IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
		       IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	default:
		return IB_QP_STATE;
	}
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
