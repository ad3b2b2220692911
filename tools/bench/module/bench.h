/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _BENCH_H
#define _BENCH_H

#include <asm/tsc.h>
#include <rdma/ib_verbs.h>

#include "../marker.h"

#define BENCH_MESSAGE	64
#define BENCH_MR_PAGES	16
#define BENCH_BATCH	16
#define BENCH_DEPTH	128

struct bench_end {
	struct ib_qp *qp;
	struct ib_cq *send_cq;
	struct ib_cq *recv_cq;
};

/**
 * struct bench - one run of one row, in loopback
 * @device: the RDMA device
 * @pd: for everything
 * @path: leads back to this port
 * @ah: the same, for datagrams
 * @pages: BENCH_MR_PAGES separate pages
 * @sg: those, mapped
 * @a: the end that is measured, unless the row is about receiving
 * @b: its peer
 * @echo: a datagram QP that sends to itself, to wait for the adapter
 * @mr: a fast MR
 * @wc: room for a poll
 * @err: the first failure; once it is set the helpers do nothing
 * @counting: past the warm-up
 * @irq_flags: saved while a window is open
 * @opened: the time stamp counter at that moment
 * @ticks: sum over the windows; instructions, under QEMU's -icount shift=0
 * @windows: how many there were
 * @ops: what the counts are to be divided by
 * @bytes: memory that the row's objects took
 * @kept: and how much of it was not freed
 * @longest: the ticks of the longest window
 */
struct bench {
	struct ib_device *device;
	struct ib_pd *pd;
	struct rdma_ah_attr path;
	struct ib_ah *ah;
	struct page *pages;
	struct scatterlist sg[BENCH_MR_PAGES];
	struct bench_end a, b, echo;
	struct ib_mr *mr;
	struct ib_wc wc[BENCH_BATCH];
	int err;

	bool counting;
	unsigned long irq_flags;
	u64 opened;
	u64 ticks;
	u64 windows;
	u64 ops;
	long bytes;
	long kept;
	u64 longest;
};

/* With interrupts off, all that runs in a window is the driver's doing. */
static __always_inline void bench_open(struct bench *b)
{
	local_irq_save(b->irq_flags);
	if (b->counting)
		bench_mark(BENCH_OPEN);
	b->opened = rdtsc();
}

static __always_inline void bench_close(struct bench *b)
{
	u64 now = rdtsc();

	bench_mark(BENCH_CLOSE);
	if (b->counting) {
		b->ticks += now - b->opened;
		b->windows++;
		b->longest = max(b->longest, now - b->opened);
	}
	local_irq_restore(b->irq_flags);
}

#define BENCH_PLAIN		0
#define BENCH_SERIALIZED	BIT(0)
#define BENCH_DATAGRAM		BIT(1)

/* idle.c */
int bench_idle_register(void);
void bench_idle_unregister(void);

/* rig.c */
void bench_check(struct bench *b, int err);
void bench_expect(struct bench *b, int got, int wanted);
void bench_setup(struct bench *b);
void bench_connect(struct bench *b, unsigned int kind, u32 depth);
void bench_teardown(struct bench *b);
struct ib_qp *bench_create_qp(struct bench *b, const struct bench_end *end,
			      unsigned int kind, u32 depth);
void bench_start(struct bench *b, struct bench_end *end, const struct bench_end *peer);
struct ib_sge bench_sge(const struct bench *b);
struct ib_ud_wr bench_send_wr(const struct bench *b, const struct bench_end *to,
			      struct ib_sge *sge);
void bench_recv(struct bench *b, struct bench_end *end, u32 count);
void bench_send(struct bench *b, struct bench_end *from, struct bench_end *to, u32 count);
void bench_drain(struct bench *b, struct ib_cq *cq, u32 count);
void bench_settle(struct bench *b);

/* rows.c */
struct ib_rdma_wr bench_rdma_wr(struct bench *b, enum ib_wr_opcode opcode, struct ib_sge *sge);
int bench_run_row(struct bench *b, const char *name, u32 arg);

/* scale.c */
int bench_run_scale(struct bench *b, const char *name, u32 count);

#endif /* _BENCH_H */
