// SPDX-License-Identifier: GPL-2.0
/* Fetching a QP's WQEs, and the checks that all kinds of them share. */
#include <stdarg.h>
#include <zlib.h>

#include "rnic/qp.h"

/* Returns @code, so that a check can record and fail in one statement. */
u32 qp_violation(struct model *m, const struct qp *qp, u32 code, const char *rule,
		 const char *fmt, ...)
{
	va_list args;
	char *text;

	va_start(args, fmt);
	text = g_strdup_vprintf(fmt, args);
	va_end(args);
	if (qp->kernel || m->rnic->opt.user_violations)
		violation(m, rule, "QP %u: %s", qp->number, text);
	else
		model_log(m, "user QP %u breaks rule %s: %s", qp->number, rule, text);
	g_free(text);
	return code;
}

/* The numbers of SGEs and of padding places are left to the caller. */
u32 wqe_check_header(struct model *m, struct qp *qp, const struct wqe *wqe, u32 format, u32 ctrl)
{
	format |= wqe->word0 & MANA_WQE_PAD_SGES;
	ctrl |= wqe->word1 & MANA_WQE_NUM_SGES;
	if (wqe->word0 == format && wqe->word1 == ctrl)
		return 0;
	return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "wqe-header",
			    "a WQE starts %08x %08x where %08x %08x is right", wqe->word0,
			    wqe->word1, format, ctrl);
}

u32 wqe_check_number(struct model *m, struct qp *qp, const char *name, u32 found, u32 expected)
{
	if (found == expected)
		return 0;
	return qp_violation(m, qp, MANA_ERR_TX_WQE_FIELD, "sequence-number",
			    "a WQE's %s is %#x where %#x is right", name, found, expected);
}

static u32 fetch(struct model *m, const struct wq *wq, u32 position, struct wqe *wqe)
{
	switch (wq_fetch(m, wq, position, wqe)) {
	case WQE_OK:
		return 0;
	case WQE_DMA:
		return wq->is_sq ? MANA_ERR_TX_WQE_PCIE : MANA_ERR_RX_PCIE;
	default:
		return wq->is_sq ? MANA_ERR_TX_CORRUPT_WQE : MANA_ERR_RX_BAD_WQE;
	}
}

/* The caller has seen that @position is short of the tail. */
u32 wqe_fetch(struct model *m, struct qp *qp, enum mana_rc_ring ring, u32 position,
	      struct wqe *wqe)
{
	u32 ctrl = FIELD_PREP(MANA_WQE_OOB_SIZE, MANA_OOB_RECV);
	u32 error = fetch(m, qp_wq(qp, ring), position, wqe);

	if (error || qp_wq(qp, ring)->is_sq)
		return error;
	if (ring == MANA_RC_READ_RQ)
		ctrl |= MANA_WQE_CHECK_SN;
	if (wqe->word0 & MANA_WQE_PAD_SGES)
		return qp_violation(m, qp, MANA_ERR_RX_BAD_WQE, "wqe-header",
				    "a receive WQE has padding");
	return wqe_check_header(m, qp, wqe, 0, ctrl) ? MANA_ERR_RX_BAD_WQE : 0;
}

/* Padding places are left out: they hold anything. */
static u32 checksum(const struct wqe *wqe)
{
	u32 crc = crc32(0, wqe->raw, sizeof(struct mana_wqe_hdr) + wqe->oob_size);

	return crc32(crc, (const u8 *)wqe->sge, wqe->sge_count * sizeof(wqe->sge[0]));
}

struct wqe_ref wqe_remember(const struct wqe *wqe, u32 position)
{
	return (struct wqe_ref){ position, wqe->size, checksum(wqe) };
}

u32 wqe_fetch_again(struct model *m, struct qp *qp, enum mana_rc_ring ring,
		    const struct wqe_ref *ref, struct wqe *wqe)
{
	const struct wq *wq = qp_wq(qp, ring);
	u32 error = fetch(m, wq, ref->position, wqe);

	if (error || checksum(wqe) == ref->checksum)
		return error;
	return qp_violation(m, qp, wq->is_sq ? MANA_ERR_TX_CORRUPT_WQE : MANA_ERR_RX_BAD_WQE,
			    "wqe-changed", "the WQE at %u of %s changed while in use",
			    ref->position, qp_ring_names[ring]);
}

u32 gather_error(enum key_fault fault)
{
	static const u16 codes[] = {
		[KEY_BAD]	= MANA_ERR_TX_SGE_KEY,
		[KEY_NO_RIGHT]	= MANA_ERR_TX_SGE_RIGHTS,
		[KEY_RANGE]	= MANA_ERR_TX_SGE_RANGE,
		[KEY_DMA]	= MANA_ERR_TX_DATA_PCIE,
	};

	return codes[fault];
}

u32 scatter_error(enum key_fault fault)
{
	static const u16 codes[] = {
		[KEY_BAD]	= MANA_ERR_RX_SGE_KEY,
		[KEY_NO_RIGHT]	= MANA_ERR_RX_SGE_RIGHTS,
		[KEY_RANGE]	= MANA_ERR_RX_SGE_RANGE,
		[KEY_DMA]	= MANA_ERR_RX_PCIE,
	};

	return codes[fault];
}
