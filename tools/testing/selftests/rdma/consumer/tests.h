/* SPDX-License-Identifier: GPL-2.0 */
/* The cases that only the test suite runs. Some break QPs, the device or the firmware. */
#ifndef CT_TESTS_H
#define CT_TESTS_H

#include "../../../../mana-ib-check/module/cases.h"

extern const struct ct_case ct_transfer_cases[], ct_order_cases[], ct_post_cases[],
	ct_mr_cases[], ct_notify_cases[], ct_error_cases[], ct_drain_cases[], ct_state_cases[],
	ct_lifetime_cases[], ct_teardown_cases[], ct_datagram_cases[], ct_concurrency_cases[],
	ct_random_cases[];

/* Whether the device may report a failure without its cause */
static inline bool ct_vague(const struct ct *t)
{
	return t->precision != CT_EXACT;
}

#endif
