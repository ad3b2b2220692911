// SPDX-License-Identifier: GPL-2.0
#include "server/pcap.h"

#define PCAP_MAGIC	0xa1b2c3d4
#define LINK_ETHERNET	1
/* A soak test would fill the disk. */
#define FILE_MAX	(256 << 20)
#define FLUSH_DELAY	(100 * NSEC_PER_MSEC)

bool pcap_open(struct pcap *pcap, const char *path, u32 snaplen)
{
	const struct {
		u32 magic;
		u16 major, minor;
		u32 reserved[2], snaplen, link_type;
	} header = { PCAP_MAGIC, 2, 4, {}, snaplen, LINK_ETHERNET };

	*pcap = (struct pcap){ fopen(path, "we"), snaplen };
	return pcap->file && fwrite(&header, sizeof(header), 1, pcap->file) && !fflush(pcap->file);
}

void pcap_close(struct pcap *pcap)
{
	g_clear_pointer(&pcap->file, fclose);
	pcap->flush_at = 0;
}

void pcap_write(struct pcap *pcap, const u8 *frame, size_t len, u64 now)
{
	u32 kept = MIN(len, pcap->snaplen);
	u32 record[4] = { [2] = kept, [3] = len };
	s64 time;

	if (!pcap->file)
		return;
	time = g_get_real_time();
	record[0] = time / G_USEC_PER_SEC;
	record[1] = time % G_USEC_PER_SEC;
	pcap->size += sizeof(record) + kept;

	if (pcap->size > FILE_MAX || !fwrite(record, sizeof(record), 1, pcap->file) ||
	    !fwrite(frame, kept, 1, pcap->file)) {
		fprintf(stderr, "pcap: %s; the capture ends here\n",
			pcap->size > FILE_MAX ? "the file is full" : "cannot write");
		pcap_close(pcap);
	} else if (!pcap->flush_at) {
		pcap->flush_at = now + FLUSH_DELAY;
	}
}

u64 pcap_flush(struct pcap *pcap, u64 now)
{
	if (pcap->flush_at > now)
		return pcap->flush_at;
	if (pcap->flush_at)
		fflush(pcap->file);
	pcap->flush_at = 0;
	return TIME_NEVER;
}
