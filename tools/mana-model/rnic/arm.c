// SPDX-License-Identifier: GPL-2.0
/* PSN arming: software names a PSN and is told, once, when it has been acknowledged. */
#include "rnic/qp.h"

#define ARM_KIND_PSN	1

static void report(struct model *m, struct qp *qp)
{
	const struct rnic_settings *opt = &m->rnic->opt;
	bool stale = qp->kernel && opt->arm_syndrome == ARM_SYNDROME_STALE && qp->arm.last_nak;

	qp->arm.reported = qp->req.acked;
	if (!qp_has_user_rules(m, qp) && opt->arm_names == ARM_NAMES_ARMED)
		qp->arm.reported = MIN(qp->req.acked, qp->arm.psn);
	qp->arm.signaled_done = false;
	cqe_armed(m, qp, stale ? qp->arm.last_nak : ROCE_SYN_ACK, qp->arm.reported);
	mmq_release_cqe(m, qp);
}

/*
 * libmana runs well only on an adapter that is kinder than any is known to be.
 * A kernel driver gets the bare rule.
 */
static bool is_due(struct model *m, const struct qp *qp)
{
	const struct rnic_settings *opt = &m->rnic->opt;
	bool reached = qp->req.acked >= qp->arm.psn;

	if (!qp_has_user_rules(m, qp))
		return opt->arm_needs_signaled ? qp->arm.signaled >= qp->arm.psn : reached;
	if (opt->user_arm_progress && qp->req.acked == qp->arm.reported)
		return false;
	return reached || (opt->user_arm_signaled && qp->arm.signaled_done);
}

static void fire(struct model *m, struct qp *qp)
{
	qp->arm.armed = false;
	report(m, qp);
}

void arm_note_progress(struct model *m, struct qp *qp)
{
	if (qp->arm.armed &&
	    (is_due(m, qp) || (qp->kernel && model_chance(m, m->rnic->opt.early_arm))))
		fire(m, qp);
}

void arm_note_nak(struct model *m, struct qp *qp, u8 syndrome, u32 psn)
{
	const struct rnic_settings *opt = &m->rnic->opt;

	qp->arm.last_nak = syndrome;
	/* Without a true syndrome, nothing would tell such a CQE from the arm's ACK CQE. */
	if (!opt->nak_arm || opt->arm_syndrome != ARM_SYNDROME_ACK || !qp->kernel ||
	    !qp->arm.armed || qp->arm.repeat_allowed)
		return;
	qp->arm.repeat_allowed = true;
	cqe_armed(m, qp, syndrome, psn);
}

/* Returns false for an arm that is to be ignored. */
static bool check_kernel_arm(struct model *m, struct qp *qp, u32 value, u64 psn)
{
	struct psn_arm *arm = &qp->arm;

	if (value > ROCE_PSN_MASK)
		qp_violation(m, qp, 0, "arm-value", "%#x is more than a PSN", value);
	if (!arm->armed && psn > arm->reported)
		return true;

	if (arm->repeat_allowed) {
		arm->repeat_allowed = false;
		arm->armed &= psn <= arm->reported;
		return psn > arm->reported;
	}
	if (arm->armed)
		qp_violation(m, qp, 0, "arm-twice", "PSN %#x is armed while %#x is pending", value,
			     (u32)arm->psn & ROCE_PSN_MASK);
	else
		qp_violation(m, qp, 0, "arm-backwards", "PSN %#x is armed after %#x was reported",
			     value, (u32)arm->reported & ROCE_PSN_MASK);
	return true;
}

void arm_doorbell(struct model *m, struct qp *qp, u8 kind, u32 value)
{
	u64 psn = psn_extend(value, qp->arm.reported);

	if (kind != ARM_KIND_PSN) {
		qp_violation(m, qp, 0, "arm-value", "an arm of kind %u", kind);
		return;
	}
	if (qp->kernel && (qp->state == QP_INIT || qp->state == QP_RTR))
		qp_violation(m, qp, 0, "post-state", "a PSN is armed before RTS");
	/* A poller may still be handling a CQE when the QP is stopped or reset under it. */
	if (qp->state != QP_RTS && (!qp_has_user_rules(m, qp) || qp->state != QP_ERR))
		return;
	if (qp->kernel && !check_kernel_arm(m, qp, value, psn))
		return;

	if (qp->arm.armed && m->rnic->opt.second_arm == SECOND_ARM_DROPPED)
		return;
	if (qp->arm.armed && m->rnic->opt.second_arm == SECOND_ARM_ADDS)
		report(m, qp);
	qp->arm.psn = psn;
	qp->arm.armed = true;
	if (is_due(m, qp))
		fire(m, qp);
}
