/* SPDX-License-Identifier: GPL-2.0 */
/* Tracepoints of QPs and CQs. No event holds an address, but a wr_id may be one. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM mana_ib

#if !defined(_MANA_IB_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _MANA_IB_TRACE_H

#include <linux/tracepoint.h>

#include "datapath/datapath.h"
#include "trace_names.h"

MANA_WR_OPCODES(MANA_TRACE_VALUE)
MANA_WC_OPCODES(MANA_TRACE_VALUE)
MANA_WC_STATUSES(MANA_TRACE_VALUE)
MANA_QP_STATES(MANA_TRACE_VALUE)
MANA_CQE_TYPES(MANA_TRACE_VALUE)
MANA_DROP_REASONS(MANA_TRACE_VALUE)
TRACE_DEFINE_ENUM(IB_SEND_FENCE);
TRACE_DEFINE_ENUM(IB_SEND_SIGNALED);
TRACE_DEFINE_ENUM(IB_SEND_SOLICITED);

/* A request has been written to its ring, and to the shadow entry at @index. */
TRACE_EVENT(mana_ib_post_send,
	TP_PROTO(const struct mana_kqp *qp, const struct ib_send_wr *wr, u32 index),
	TP_ARGS(qp, wr, index),

	TP_STRUCT__entry(
		__string(dev, dev_name(&qp->ibqp->device->dev))
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, opcode)
		__field(u32, flags)
		__field(u32, length)
		__field(u32, psn)
	),

	TP_fast_assign(
		const struct mana_shadow_entry *posted = mana_shadow_at(&qp->sq.shadow, index);

		mana_assign_str(dev, dev_name(&qp->ibqp->device->dev));
		__entry->wr_id = wr->wr_id;
		__entry->qpn = qp->ibqp->qp_num;
		__entry->opcode = wr->opcode;
		__entry->flags = wr->send_flags | qp->send_flags;
		__entry->length = posted->meta & MANA_SHADOW_MM ? 0 :
				  mana_sge_bytes(wr->sg_list, wr->num_sge);
		__entry->psn = posted->psn & MANA_SEQ_MASK;
	),

	TP_printk("dev=%s qp=%u wr_id=%#llx opcode=%s flags=%s length=%u last_psn=%u",
		  __get_str(dev), __entry->qpn, __entry->wr_id,
		  mana_show(__entry->opcode, MANA_WR_OPCODES),
		  __print_flags(__entry->flags, "|", { IB_SEND_FENCE, "FENCE" },
				{ IB_SEND_SIGNALED, "SIGNALED" },
				{ IB_SEND_SOLICITED, "SOLICITED" }),
		  __entry->length, __entry->psn)
);

TRACE_EVENT(mana_ib_post_recv,
	TP_PROTO(const struct mana_kqp *qp, const struct ib_recv_wr *wr),
	TP_ARGS(qp, wr),

	TP_STRUCT__entry(
		__string(dev, dev_name(&qp->ibqp->device->dev))
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, length)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&qp->ibqp->device->dev));
		__entry->wr_id = wr->wr_id;
		__entry->qpn = qp->ibqp->qp_num;
		__entry->length = mana_sge_bytes(wr->sg_list, wr->num_sge);
	),

	TP_printk("dev=%s qp=%u wr_id=%#llx length=%u",
		  __get_str(dev), __entry->qpn, __entry->wr_id, __entry->length)
);

DECLARE_EVENT_CLASS(mana_ib_wq_class,
	TP_PROTO(const struct mana_kwq *wq, u32 count),
	TP_ARGS(wq, count),

	TP_STRUCT__entry(
		__string(dev, dev_name(&wq->qp->ibqp->device->dev))
		__field(u32, qpn)
		__field(u32, count)
		__field(bool, send)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&wq->qp->ibqp->device->dev));
		__entry->qpn = wq->qp->ibqp->qp_num;
		__entry->count = count;
		__entry->send = wq == &wq->qp->sq;
	),

	TP_printk("dev=%s qp=%u queue=%s requests=%u", __get_str(dev), __entry->qpn,
		  __entry->send ? "send" : "receive", __entry->count)
);

/* A chain was posted to a queue that has stopped, and will not reach the adapter. */
DEFINE_EVENT(mana_ib_wq_class, mana_ib_post_stopped,
	TP_PROTO(const struct mana_kwq *wq, u32 count),
	TP_ARGS(wq, count)
);

/* A poll is about to flush what a queue holds, or as much as it has room for. */
DEFINE_EVENT(mana_ib_wq_class, mana_ib_flush,
	TP_PROTO(const struct mana_kwq *wq, u32 count),
	TP_ARGS(wq, count)
);

/* What the words after the first mean depends on the type: see struct mana_cqe. */
TRACE_EVENT(mana_ib_cqe,
	TP_PROTO(const struct mana_hwcq *cq, const struct mana_cqe *cqe),
	TP_ARGS(cq, cqe),

	TP_STRUCT__entry(
		__string(dev, dev_name(&cq->kcq->ibcq->device->dev))
		__string(error, mana_ib_error_name(mana_ib_cqe_error(cqe)))
		__field(u32, cq)
		__field(u32, type)
		__field(u32, queue)
		__field(u32, code)
		__array(u32, words, 4)
		__field(bool, send)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&cq->kcq->ibcq->device->dev));
		mana_assign_str(error, mana_ib_error_name(mana_ib_cqe_error(cqe)));
		__entry->cq = cq->ring.mem.id;
		__entry->type = le32_get_bits(cqe->head, MANA_CQE_TYPE);
		__entry->queue = le32_get_bits(cqe->tail, MANA_CQE_QID);
		__entry->send = le32_get_bits(cqe->tail, MANA_CQE_IS_SQ);
		__entry->code = mana_ib_cqe_error(cqe);
		__entry->words[0] = le32_to_cpu(cqe->ack.aeth);
		__entry->words[1] = le32_to_cpu(cqe->ack.seq);
		__entry->words[2] = le32_to_cpu(cqe->ack.responder_msn);
		__entry->words[3] = le32_to_cpu(cqe->ack.responder_psn);
	),

	TP_printk("dev=%s cq=%u type=%s %s=%u error=%s(%#x) words=%08x,%08x,%08x,%08x",
		  __get_str(dev), __entry->cq, mana_show(__entry->type, MANA_CQE_TYPES),
		  __entry->send ? "sq" : "rq", __entry->queue, __get_str(error), __entry->code,
		  __entry->words[0], __entry->words[1], __entry->words[2], __entry->words[3])
);

TRACE_EVENT(mana_ib_cqe_drop,
	TP_PROTO(const struct mana_hwcq *cq, const struct mana_cqe *cqe, enum mana_stat reason),
	TP_ARGS(cq, cqe, reason),

	TP_STRUCT__entry(
		__string(dev, dev_name(&cq->kcq->ibcq->device->dev))
		__field(u32, cq)
		__field(u32, type)
		__field(u32, queue)
		__field(u32, reason)
		__field(bool, send)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&cq->kcq->ibcq->device->dev));
		__entry->cq = cq->ring.mem.id;
		__entry->type = le32_get_bits(cqe->head, MANA_CQE_TYPE);
		__entry->queue = le32_get_bits(cqe->tail, MANA_CQE_QID);
		__entry->send = le32_get_bits(cqe->tail, MANA_CQE_IS_SQ);
		__entry->reason = reason;
	),

	TP_printk("dev=%s cq=%u type=%s %s=%u reason=%s", __get_str(dev), __entry->cq,
		  mana_show(__entry->type, MANA_CQE_TYPES), __entry->send ? "sq" : "rq",
		  __entry->queue, mana_show(__entry->reason, MANA_DROP_REASONS))
);

TRACE_EVENT(mana_ib_wc,
	TP_PROTO(const struct ib_wc *wc),
	TP_ARGS(wc),

	TP_STRUCT__entry(
		__string(dev, dev_name(&wc->qp->device->dev))
		__string(error, mana_ib_error_name(wc->vendor_err))
		__field(u64, wr_id)
		__field(u32, qpn)
		__field(u32, opcode)
		__field(u32, status)
		__field(u32, code)
		__field(u32, length)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&wc->qp->device->dev));
		mana_assign_str(error, mana_ib_error_name(wc->vendor_err));
		__entry->wr_id = wc->wr_id;
		__entry->qpn = wc->qp->qp_num;
		__entry->opcode = wc->opcode;
		__entry->status = wc->status;
		__entry->code = wc->vendor_err;
		__entry->length = wc->byte_len;
	),

	TP_printk("dev=%s qp=%u wr_id=%#llx opcode=%s status=%s error=%s(%#x) length=%u",
		  __get_str(dev), __entry->qpn, __entry->wr_id,
		  mana_show(__entry->opcode, MANA_WC_OPCODES),
		  mana_show(__entry->status, MANA_WC_STATUSES), __get_str(error),
		  __entry->code, __entry->length)
);

TRACE_EVENT(mana_ib_arm_cq,
	TP_PROTO(const struct mana_hwcq *cq),
	TP_ARGS(cq),

	TP_STRUCT__entry(
		__string(dev, dev_name(&cq->kcq->ibcq->device->dev))
		__field(u32, cq)
		__field(u32, head)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&cq->kcq->ibcq->device->dev));
		__entry->cq = cq->ring.mem.id;
		__entry->head = cq->ring.head;
	),

	TP_printk("dev=%s cq=%u head=%u", __get_str(dev), __entry->cq, __entry->head)
);

TRACE_EVENT(mana_ib_arm_psn,
	TP_PROTO(const struct mana_kqp *qp),
	TP_ARGS(qp),

	TP_STRUCT__entry(
		__string(dev, dev_name(&qp->ibqp->device->dev))
		__field(u32, qpn)
		__field(u32, acked)
		__field(u32, armed)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&qp->ibqp->device->dev));
		__entry->qpn = qp->ibqp->qp_num;
		__entry->acked = qp->acked & MANA_SEQ_MASK;
		__entry->armed = qp->armed_psn & MANA_SEQ_MASK;
	),

	TP_printk("dev=%s qp=%u acked_psn=%u armed_psn=%u",
		  __get_str(dev), __entry->qpn, __entry->acked, __entry->armed)
);

TRACE_EVENT(mana_ib_qp_state,
	TP_PROTO(const struct ib_qp *ibqp, enum ib_qp_state from, enum ib_qp_state to),
	TP_ARGS(ibqp, from, to),

	TP_STRUCT__entry(
		__string(dev, dev_name(&ibqp->device->dev))
		__field(u32, qpn)
		__field(u32, from)
		__field(u32, to)
	),

	TP_fast_assign(
		mana_assign_str(dev, dev_name(&ibqp->device->dev));
		__entry->qpn = ibqp->qp_num;
		__entry->from = from;
		__entry->to = to;
	),

	TP_printk("dev=%s qp=%u from=%s to=%s", __get_str(dev), __entry->qpn,
		  mana_show(__entry->from, MANA_QP_STATES),
		  mana_show(__entry->to, MANA_QP_STATES))
);

#endif /* _MANA_IB_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH datapath
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
