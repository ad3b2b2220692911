/* SPDX-License-Identifier: GPL-2.0 */
/* The switch between the ports, the RNIC and the link. Frames have no FCS. */
#ifndef MODEL_CORE_NET_H
#define MODEL_CORE_NET_H

#include "core/base.h"

#define FRAME_MAX	9216
#define ROCE_UDP_PORT	4791

/*
 * Senders stop while this is false; the model runs again when it turns true.
 * A frame is accepted regardless, so an ACK need never wait.
 */
bool net_can_send(struct model *m);

/*
 * Copies and sends a frame, subject to loss, duplicate, reorder and delay. One
 * for a MAC of this adapter comes back later, never from inside this call.
 */
void net_send_roce(struct model *m, const u8 *frame, size_t len);
void net_send_ethernet(struct model *m, u32 port, const u8 *frame, size_t len);

/* A frame from the link. Call model_run() after a batch of them. */
void net_receive(struct model *m, const u8 *frame, size_t len);

#endif
