/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The cases that are safe on a machine in service: they use no key or QP but
 * their own, ask for no fault, and take little memory and time. The test suite
 * builds further cases on the steps declared here.
 */
#ifndef CT_CASES_H
#define CT_CASES_H

#include "consumer.h"

#define CT_IMM	0x01020384
#define CT_GRH	sizeof(struct ib_grh)

extern const struct ct_case ct_safe_transfer_cases[], ct_safe_keys_cases[], ct_safe_queues_cases[];
extern const struct ct_case ct_peer_cases[];

/* cases_transfer.c */
void ct_send_every_size(struct ct *t);
void ct_check_immediate(struct ct *t, const struct ib_wc *wc, u32 length);
struct ib_ah *ct_own_ah(struct ct *t, bool ipv6);
void ct_set_destination(struct ib_ud_wr *wr, struct ib_ah *ah, struct ct_qp *to);
struct ct_wr *ct_datagram(struct ct *t, struct ib_ah *ah, u64 id, int flags, u32 at, u32 length);
void ct_check_datagrams(struct ct *t, bool ipv6);

/* cases_keys.c */
void ct_check_writable(struct ct *t, struct ib_mr *mr, u32 at, u32 length);
void ct_invalidate(struct ct *t, struct ib_mr *mr);
void ct_scatter_with_pages_of(struct ct *t, u32 page);
void ct_invalidate_behind_a_send(struct ct *t, int fence);
void ct_cycle_keys(struct ct *t, u32 turns, bool slowly);

/* cases_queues.c */
void ct_send_one(struct ct *t, u64 id, int flags);
void ct_fill(struct ct_qp *qp, u32 sends, u32 recvs);
void ct_check_drained(struct ct_qp *qp, enum ib_wc_opcode side, u32 count);

#endif
