// SPDX-License-Identifier: GPL-2.0
/* The adapter's error codes, as verbs statuses and by name. */

#include "datapath/poll.h"

struct mana_error {
	u16 code;
	u16 status;
	const char *name;
};

#define MANA_ERROR(code, status) { MANA_ERR_##code, IB_WC_##status, #code }

/* Searched in order, and a flush is by far the most common. */
static const struct mana_error mana_errors[] = {
	MANA_ERROR(SW_FLUSH, WR_FLUSH_ERR),
	MANA_ERROR(SW_CLOSED, FATAL_ERR),
	MANA_ERROR(RX_INVALID_REQUEST, REM_INV_REQ_ERR),
	MANA_ERROR(RX_PACKET_LENGTH, LOC_LEN_ERR),
	MANA_ERROR(RX_RKEY, REM_ACCESS_ERR),
	MANA_ERROR(RX_RKEY_RIGHTS, REM_ACCESS_ERR),
	MANA_ERROR(RX_RKEY_RANGE, REM_ACCESS_ERR),
	MANA_ERROR(RX_TOO_LONG, LOC_LEN_ERR),
	MANA_ERROR(RX_MISUSE, FATAL_ERR),
	MANA_ERROR(RX_BAD_WQE, LOC_QP_OP_ERR),
	MANA_ERROR(RX_CLIENT_ID, FATAL_ERR),
	MANA_ERROR(RX_FUNCTION_ID, LOC_ACCESS_ERR),
	MANA_ERROR(RX_PCIE, FATAL_ERR),
	MANA_ERROR(RX_READ_LENGTH, LOC_LEN_ERR),
	MANA_ERROR(RX_NO_WQE, FATAL_ERR),
	MANA_ERROR(RX_SGE_KEY, LOC_PROT_ERR),
	MANA_ERROR(RX_RING_KEY, FATAL_ERR),
	MANA_ERROR(NAK_INVALID_REQUEST, REM_INV_REQ_ERR),
	MANA_ERROR(NAK_ACCESS, REM_ACCESS_ERR),
	MANA_ERROR(NAK_OPERATION, REM_OP_ERR),
	MANA_ERROR(RNR_RETRIES, RNR_RETRY_EXC_ERR),
	MANA_ERROR(RX_SGE_RIGHTS, LOC_ACCESS_ERR),
	MANA_ERROR(RX_RING_RIGHTS, FATAL_ERR),
	MANA_ERROR(RX_SGE_RANGE, LOC_PROT_ERR),
	MANA_ERROR(RX_RING_RANGE, FATAL_ERR),
	MANA_ERROR(RETRIES, RETRY_EXC_ERR),
	MANA_ERROR(NOT_EMPTY, WR_FLUSH_ERR),
	MANA_ERROR(TX_CORRUPT_WQE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_RING_RIGHTS, LOC_PROT_ERR),
	MANA_ERROR(TX_RING_RANGE, LOC_PROT_ERR),
	MANA_ERROR(TX_RING_KEY, LOC_PROT_ERR),
	MANA_ERROR(TX_WQE_PCIE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_SGE_RIGHTS, LOC_PROT_ERR),
	MANA_ERROR(TX_SGE_RANGE, LOC_PROT_ERR),
	MANA_ERROR(TX_SGE_KEY, LOC_PROT_ERR),
	MANA_ERROR(TX_DATA_PCIE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_QUEUE_STATE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_MISUSE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_WQE_SIZE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_WQE_FIELD, LOC_QP_OP_ERR),
	MANA_ERROR(TX_QP_STATE, FATAL_ERR),
	MANA_ERROR(TX_NPT, FATAL_ERR),
	MANA_ERROR(TX_SOURCE_GID, FATAL_ERR),
	MANA_ERROR(TX_OPCODE, LOC_QP_OP_ERR),
	MANA_ERROR(TX_LENGTH, LOC_QP_OP_ERR),
	MANA_ERROR(TX_MTU, LOC_QP_OP_ERR),
	MANA_ERROR(TX_FUNCTION_ID, FATAL_ERR),
	MANA_ERROR(MM_MISS, LOC_PROT_ERR),
	MANA_ERROR(MM_INDEX, LOC_PROT_ERR),
	MANA_ERROR(MM_TAG, LOC_PROT_ERR),
	MANA_ERROR(MM_PD, LOC_PROT_ERR),
	MANA_ERROR(MM_RIGHTS, LOC_PROT_ERR),
	MANA_ERROR(MM_TOO_MANY_PAGES, LOC_PROT_ERR),
	MANA_ERROR(MM_LENGTH, LOC_PROT_ERR),
	MANA_ERROR(MM_ILLEGAL, LOC_PROT_ERR),
};

static const struct mana_error *mana_error_find(u32 code)
{
	static const struct mana_error unknown = { 0, IB_WC_GENERAL_ERR, "UNKNOWN" };
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(mana_errors); i++)
		if (mana_errors[i].code == code)
			return &mana_errors[i];
	return &unknown;
}

enum ib_wc_status mana_ib_error_status(u32 vendor_err)
{
	return mana_error_find(vendor_err)->status;
}

const char *mana_ib_error_name(u32 vendor_err)
{
	return vendor_err ? mana_error_find(vendor_err)->name : "NONE";
}

/*
 * A datagram's CQE has nine bits for its error, and the codes of the send path need
 * ten. No other error that a send can meet has so low a code, so restore that bit.
 */
static u32 mana_ud_send_error(const struct mana_cqe *cqe)
{
	u32 code = le32_get_bits(cqe->head, MANA_CQE_UD_SEND_CODE);

	return code && (code | BIT(9)) <= MANA_ERR_TX_FUNCTION_ID ? code | BIT(9) : code;
}

/* The vendor error that @cqe reports, or 0. */
u32 mana_ib_cqe_error(const struct mana_cqe *cqe)
{
	u32 type = le32_get_bits(cqe->head, MANA_CQE_TYPE);

	/* An error CQE with code 0 gets a code too: 0 means "no error" in mana_kwq.vendor_err. */
	if (type == MANA_CQE_ERROR)
		return le32_get_bits(cqe->head, MANA_CQE_ERROR_CODE) ?:
		       FIELD_MAX(MANA_CQE_ERROR_CODE);
	if (type == MANA_CQE_UD && le32_get_bits(cqe->tail, MANA_CQE_IS_SQ))
		return mana_ud_send_error(cqe);
	return 0;
}

/* @cqe is an error, or else a receive that came out of order. */
struct mana_cause mana_ib_cqe_cause(const struct mana_kqp *qp, const struct mana_cqe *cqe)
{
	static const char * const send[] = { "send", "responder", "memory", "send" };
	u32 subtype = qp->type == IB_QPT_RC ? mana_cqe_subtype(cqe) : 0;
	u32 code = mana_ib_cqe_error(cqe);

	return (struct mana_cause) {
		.queue = mana_cqe_is_sq(cqe) ? send[subtype] :
			 subtype == MANA_QID_RQ_REQUESTER ? "send" : "receive",
		.name = code ? mana_ib_error_name(code) : "OUT_OF_ORDER",
		.code = code,
	};
}
