/* SPDX-License-Identifier: GPL-2.0 */
/* What the core asks of the Ethernet function. */
#ifndef MODEL_ETH_ETHERNET_H
#define MODEL_ETH_ETHERNET_H

#include "core/command.h"

#define CMD_ETHERNET_STATISTICS	0x20002
#define NO_PORT			UINT32_MAX

extern const struct command_def ethernet_commands[];

void ethernet_create(struct model *m);
void ethernet_destroy(struct model *m);
void ethernet_reset(struct model *m);
/* Sends a bounded number of frames. Returns whether more are ready. */
bool ethernet_run(struct model *m);
/* A broadcast or multicast frame goes to each port but @from_port. */
void ethernet_receive(struct model *m, const u8 *frame, size_t len, u32 from_port);
u32 ethernet_port_of(struct model *m, const u8 *mac);
void ethernet_counters(struct model *m, struct json_object *reply);

#endif
