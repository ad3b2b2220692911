// SPDX-License-Identifier: GPL-2.0
/* The options of the core and of the Ethernet ports. */
#include "core/internal.h"

#define OPTION(field, ...) { #field, offsetof(struct settings, field), __VA_ARGS__ }
#define NUMBER(field, initial, min, max, seeded, help) \
	OPTION(field, OPTION_NUMBER, initial, min, max, NULL, seeded, help)
#define BOOL(field, initial, seeded, help) \
	OPTION(field, OPTION_BOOL, initial, 0, 1, NULL, seeded, help)
#define CHOICE(field, choices, seeded, help) \
	OPTION(field, OPTION_CHOICE, 0, 0, 0, choices, seeded, help)
#define CHANCE(field, help) OPTION(field, OPTION_PERCENT, 0, 0, 0, NULL, NULL, help)

const struct option_def core_options[] = {
	NUMBER(seed, 0, 0, UINT32_MAX, NULL,
	       "picks a mix of worst-case options (0: their defaults) and seeds all chance"),

	BOOL(rnic, 1, NULL, "list the RDMA function beside the Ethernet one"),
	NUMBER(ports, 1, 1, PORTS_MAX, NULL, "Ethernet ports, all on the one link"),
	NUMBER(vectors, 16, 2, VECTORS_MAX, NULL, "MSI-X vectors"),
	NUMBER(timeout_ms, 30000, 1, 0xffffff, NULL, "command timeout reported to the driver"),
	NUMBER(command_us, 0, 0, 60000000, NULL, "how long the firmware takes over each command"),
	BOOL(large_pages, 1, NULL, "offer pages of 4 MiB, 1 GiB and 2 GiB"),
	BOOL(moderation, 0, NULL, "offer interrupt moderation (accepted, without effect)"),

	NUMBER(max_queues, 8192, 2, 1 << 20, NULL,
	       "groups of four ids for send queues, and as many for receive queues"),
	NUMBER(max_cq_id, 8192, 2, 1 << 20, NULL, "every CQ id is below this"),
	NUMBER(max_eq, 256, 1, 0xfffe, NULL, "event queues"),
	NUMBER(eq_limit, 1 << 30, 4096, 1 << 30, "32768|1073741824",
	       "bytes in an EQ of the RNIC; not reported"),
	NUMBER(max_mr, 65536, 1, 1 << 22, NULL, "memory regions"),
	NUMBER(max_mw, 4096, 0, 1 << 22, NULL, "memory windows"),
	NUMBER(max_pd, 24576, 1, 65000, NULL, "protection domains"),
	NUMBER(max_doorbell_pages, DOORBELL_PAGES, 4, DOORBELL_PAGES, NULL, "doorbell pages"),
	NUMBER(kernel_doorbell, 0, 0, DOORBELL_PAGES - 1, NULL,
	       "the lowest doorbell page for the kernel; 0 for any"),
	NUMBER(max_region_pages, 1 << 24, 1, 1 << 26, NULL,
	       "pages of all DMA regions and fast MRs together"),
	NUMBER(device_memory, 1 << 20, 0, 1 << 28, NULL, "bytes of device memory"),

	NUMBER(failure_status, STATUS_NO_RESOURCES, 1, UINT32_MAX, "1|0xc000009a|0xc0000001",
	       "status of a command that is refused on request"),
	CHOICE(echo, "request|nothing|junk", "request|nothing|junk",
	       "the code and activity id in a reply, other than to an Ethernet command"),
	CHOICE(id_reuse, "at_once|late", "at_once|late", "when a freed id or key is given again"),
	BOOL(rkey_differs, 0, "0|1", "lkey and rkey of an MR differ, except for a fast MR"),
	CHOICE(invalidate_free, "succeeds|fails", NULL, "invalidating a fast MR that is free"),
	BOOL(invalidate_checks_tag, 1, "0|1", "invalidating a fast MR by an old tag fails"),
	BOOL(cq_starts_armed, 0, "0|1", "a new CQ is armed"),
	CHOICE(cq_doorbell, "strict|lenient", NULL,
	       "lenient obeys a repeated CQ doorbell, and one that is ahead of the producer"),
	BOOL(rejected_disarms, 1, "0|1", "a rejected doorbell cancels an earlier arm"),
	BOOL(eq_repeats_ignored, 1, "0|1", "a repeated EQ doorbell has no effect, as for a CQ"),
	CHANCE(throttle, "RNIC completion events that become throttle events"),
	BOOL(suspend_forgets, 0, NULL,
	     "a suspend drops the RNIC's objects, and its commands fail until the resume"),
	BOOL(dma_after_notice, 0, NULL,
	     "after a reset request the RNIC runs on, until the command channel is destroyed"),

	NUMBER(max_mtu, 9000, 68, FRAME_MAX - 18, NULL, "greatest MTU of a port"),
	NUMBER(port_queues, 16, 1, 64, NULL, "send queues, and receive queues, reported by a port"),
	NUMBER(rss_entries, 64, 1, 256, NULL, "RSS table size reported by a port"),
	NUMBER(link_speed, 100000, 0, UINT32_MAX, NULL, "Mb/s reported; 0 for no such command"),
	BOOL(pad_frames, 1, "0|1", "pad Ethernet frames to 60 bytes"),
	BOOL(rx_checksum, 1, "0|1", "report on the checksums of received frames"),
	BOOL(promiscuous, 0, NULL, "port 0 receives unicast frames for unknown addresses"),

	CHANCE(loss, "RoCE packets dropped"),
	CHANCE(duplicate, "RoCE packets passed twice"),
	CHANCE(reorder, "RoCE packets that change places with the next"),
	CHANCE(delay, "RoCE packets held for delay_us while others pass"),
	NUMBER(delay_us, 2000, 1, 60000000, NULL, "how long a delayed packet is held"),
	CHOICE(impair, "both|send|receive", NULL,
	       "the directions to which loss, duplicate, reorder and delay apply"),
	BOOL(impair_datagrams, 1, NULL,
	     "they apply to UD packets too, and so to connection set-up"),

	NUMBER(wire_ns, 42000, 1000, 400000, NULL, "in lock step: a frame's way from the peer"),
	NUMBER(interrupt_ns, 6000, 0, 400000, NULL, "in lock step: an interrupt's way to the CPU"),
	{}
};
