/* SPDX-License-Identifier: GPL-2.0 */
/* Packet capture files. */
#ifndef MODEL_SERVER_PCAP_H
#define MODEL_SERVER_PCAP_H

#include <stdio.h>

#include "core/base.h"

/* All zeros captures nothing. */
struct pcap {
	FILE *file;
	u32 snaplen;
	u64 size;
	u64 flush_at;	/* 0 if nothing waits */
};

bool pcap_open(struct pcap *pcap, const char *path, u32 snaplen);
void pcap_close(struct pcap *pcap);
void pcap_write(struct pcap *pcap, const u8 *frame, size_t len, u64 now);
/* Returns when to be called again at the latest. */
u64 pcap_flush(struct pcap *pcap, u64 now);

#endif
