// SPDX-License-Identifier: GPL-2.0
/* rdma_consumer.ko: every case of the consumer contract. It is never installed. */

#include <linux/module.h>

#include "tests.h"

module_param_named(thread_domain, ct_thread_domain, bool, 0644);
MODULE_PARM_DESC(thread_domain, "Promise the driver that posts to a QP never overlap");
module_param_named(consumer, ct_consumer, charp, 0644);
MODULE_PARM_DESC(consumer, "Pose as this module; change it only between cases");

const struct ct_case *const ct_subjects[] = {
	ct_safe_transfer_cases, ct_safe_keys_cases, ct_safe_queues_cases,
	ct_transfer_cases, ct_order_cases, ct_post_cases, ct_mr_cases,
	ct_notify_cases, ct_error_cases, ct_drain_cases, ct_state_cases, ct_datagram_cases,
	ct_concurrency_cases, ct_random_cases, ct_lifetime_cases, ct_teardown_cases, NULL
};

MODULE_DESCRIPTION("Tests of what kernel consumers assume of an RDMA device");
