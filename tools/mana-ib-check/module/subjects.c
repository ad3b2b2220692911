// SPDX-License-Identifier: GPL-2.0
/* mana_ib_loopback.ko, which mana-ib-check loads: the safe cases and no others. */

#include <linux/module.h>

#include "cases.h"

const struct ct_case *const ct_subjects[] = {
	ct_safe_transfer_cases, ct_safe_keys_cases, ct_safe_queues_cases, ct_peer_cases, NULL
};

MODULE_DESCRIPTION("Tests and probes of an RDMA device, for mana-ib-check");
