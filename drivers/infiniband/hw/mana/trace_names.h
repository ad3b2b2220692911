/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Names for the numbers in trace events. Each list is expanded twice: to tell
 * user space the values of the enumerators, and for __print_symbolic().
 */
#ifndef _MANA_IB_TRACE_NAMES_H
#define _MANA_IB_TRACE_NAMES_H

#define MANA_WR_OPCODES(X)				\
	X(IB_WR_, SEND)					\
	X(IB_WR_, SEND_WITH_IMM)			\
	X(IB_WR_, SEND_WITH_INV)			\
	X(IB_WR_, RDMA_WRITE)				\
	X(IB_WR_, RDMA_WRITE_WITH_IMM)			\
	X(IB_WR_, RDMA_READ)				\
	X(IB_WR_, REG_MR)				\
	X(IB_WR_, LOCAL_INV)

#define MANA_WC_OPCODES(X)				\
	X(IB_WC_, SEND)					\
	X(IB_WC_, RDMA_WRITE)				\
	X(IB_WC_, RDMA_READ)				\
	X(IB_WC_, REG_MR)				\
	X(IB_WC_, LOCAL_INV)				\
	X(IB_WC_, RECV)					\
	X(IB_WC_, RECV_RDMA_WITH_IMM)

#define MANA_WC_STATUSES(X)				\
	X(IB_WC_, SUCCESS)				\
	X(IB_WC_, LOC_LEN_ERR)				\
	X(IB_WC_, LOC_QP_OP_ERR)			\
	X(IB_WC_, LOC_PROT_ERR)				\
	X(IB_WC_, WR_FLUSH_ERR)				\
	X(IB_WC_, LOC_ACCESS_ERR)			\
	X(IB_WC_, REM_INV_REQ_ERR)			\
	X(IB_WC_, REM_ACCESS_ERR)			\
	X(IB_WC_, REM_OP_ERR)				\
	X(IB_WC_, RETRY_EXC_ERR)			\
	X(IB_WC_, RNR_RETRY_EXC_ERR)			\
	X(IB_WC_, FATAL_ERR)				\
	X(IB_WC_, GENERAL_ERR)

#define MANA_QP_STATES(X)				\
	X(IB_QPS_, RESET)				\
	X(IB_QPS_, INIT)				\
	X(IB_QPS_, RTR)					\
	X(IB_QPS_, RTS)					\
	X(IB_QPS_, ERR)

#define MANA_CQE_TYPES(X)				\
	X(MANA_CQE_, NOP)				\
	X(MANA_CQE_, UD)				\
	X(MANA_CQE_, UD_IMM)				\
	X(MANA_CQE_, SEND)				\
	X(MANA_CQE_, SEND_IMM)				\
	X(MANA_CQE_, SEND_INV)				\
	X(MANA_CQE_, WRITE_IMM)				\
	X(MANA_CQE_, ARMED)				\
	X(MANA_CQE_, MM)				\
	X(MANA_CQE_, ERROR)

#define MANA_DROP_REASONS(X)				\
	X(MANA_STAT_DROP_, NO_QP)			\
	X(MANA_STAT_DROP_, LATE)			\
	X(MANA_STAT_DROP_, STALE)			\
	X(MANA_STAT_DROP_, OUT_OF_ORDER)		\
	X(MANA_STAT_DROP_, WRONG_CQ)			\
	X(MANA_STAT_DROP_, BAD_TYPE)

#define MANA_COMMANDS(X)				\
	X(MANA_CMD_, QUERY_LIMITS)			\
	X(MANA_CMD_, TEST_EQE)				\
	X(MANA_CMD_, DESTROY_EQ)			\
	X(MANA_CMD_, ALLOC_RANGE)			\
	X(MANA_CMD_, FREE_RANGE)			\
	X(MANA_CMD_, CREATE_REGION)			\
	X(MANA_CMD_, ADD_PAGES)				\
	X(MANA_CMD_, DESTROY_REGION)			\
	X(MANA_CMD_, CREATE_PD)				\
	X(MANA_CMD_, DESTROY_PD)			\
	X(MANA_CMD_, CREATE_MR)				\
	X(MANA_CMD_, DESTROY_MR)			\
	X(MANA_CMD_, ALLOC_DM)				\
	X(MANA_CMD_, FREE_DM)				\
	X(MANA_CMD_, DESTROY_WQ)			\
	X(MANA_CMD_, STEER_RX)				\
	X(MANA_CMD_, GET_CAPS)				\
	X(MANA_CMD_, CREATE_ADAPTER)			\
	X(MANA_CMD_, DESTROY_ADAPTER)			\
	X(MANA_CMD_, CONFIG_IP)				\
	X(MANA_CMD_, CONFIG_MAC)			\
	X(MANA_CMD_, CREATE_UD_QP)			\
	X(MANA_CMD_, DESTROY_UD_QP)			\
	X(MANA_CMD_, CREATE_CQ)				\
	X(MANA_CMD_, DESTROY_CQ)			\
	X(MANA_CMD_, CREATE_RC_QP)			\
	X(MANA_CMD_, DESTROY_QP)			\
	X(MANA_CMD_, SET_QP_STATE)			\
	X(MANA_CMD_, CREATE_UC_QP)			\
	X(MANA_CMD_, VF_COUNTERS)			\
	X(MANA_CMD_, DEVICE_COUNTERS)

#define MANA_STATES(X)					\
	X(MANA_STATE_, LIVE)				\
	X(MANA_STATE_, DRAINING)			\
	X(MANA_STATE_, WAIT_RESET)			\
	X(MANA_STATE_, UNPLUGGED)

#define MANA_TRACE_VALUE(prefix, name)	TRACE_DEFINE_ENUM(prefix##name);
#define MANA_TRACE_NAME(prefix, name)	{ prefix##name, #name },
#define mana_show(value, list) \
	__print_symbolic(value, list(MANA_TRACE_NAME) { -1, "?" })

#endif /* _MANA_IB_TRACE_NAMES_H */
