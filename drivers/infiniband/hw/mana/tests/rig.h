/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fixture of every suite. The whole driver runs, under the real RDMA core.
 * rig.c and rig_post.c are its consumer. Below it, fake_mana.c stands for mana.ko,
 * fake_firmware.c for the adapter's commands, and fake_device.c for its queues.
 *
 * Nothing happens behind a test's back: interrupts, the error work, the sweep for
 * lost events and the backstop of deferral run only when the test says so.
 *
 * Tests spell the adapter's formats as literal numbers, so that a wrong mask in
 * the driver's headers cannot agree with itself.
 */
#ifndef _MANA_IB_TESTS_RIG_H
#define _MANA_IB_TESTS_RIG_H

#include <kunit/test.h>
#include <linux/prandom.h>
#include <linux/seq_buf.h>

#include "verbs/verbs.h"
#include "adapter/cmd.h"

#define SEQ_MASK	0xffffff
#define RIG_DMA_KEY	0x00abcd00
#define RIG_MR_KEY	0x00123401
#define RIG_CQ_ID	0x31
#define RIG_PSN		100
#define RIG_MTU		1024
#define RIG_DEPTH	16
#define RIG_MAX_SGE	30
#define RIG_HISTORY	1024

#define SIGNALED	IB_SEND_SIGNALED

/* A UD QP has the first and the last. */
enum fake_ring { SREQ, SRESP, MMQ, RREQ, RRESP, FAKE_RINGS };

enum { DB_SQ = 0x000, DB_RQ = 0x400, DB_PSN = 0x408, DB_CQ = 0x800 };

enum {
	CQE_UD = 1, CQE_UD_IMM, CQE_SEND, CQE_SEND_IMM, CQE_SEND_INV, CQE_WRITE_IMM,
	CQE_ARMED, CQE_LWR, CQE_ERROR = 34
};

struct fake_doorbell {
	u32 offset;
	u64 value;
};

#define FAKE_CQ_IDS	1024

/* The ids of the queues that the core creates for itself. Their doorbells are ignored. */
#define FAKE_CORE_CQ	(FAKE_CQ_IDS - 1)
#define FAKE_CORE_RING	0xfffff0

/* Bus addresses from here on are free for tests to make up. */
#define FAKE_NO_PAGE	BIT_ULL(40)

struct fake_mana {
	struct gdma_context gc;
	struct mana_context eth;
	struct device_dma_parameters dma_parms;
	struct auxiliary_device *adev;
	struct gdma_queue *event_eq;
	struct gdma_queue *cq_table[FAKE_CQ_IDS];
	int references;		/* to EQs and interrupt vectors */
};

/* Anything that has a handle */
struct fake_object {
	struct list_head node;
	u64 handle;
	struct rig_qp *qp;
	u32 qpn;

	/* Of a DMA region */
	struct fake_object *owner;
	u64 length;
	u32 offset;
	u32 page_order;
	u32 total;
	u32 count;
	u64 *dma;
	void **virt;
};

enum fake_answer {
	FAKE_OBEY,
	FAKE_REFUSE,
	FAKE_LATE,	/* obeys, but the answer comes after the timeout */
	FAKE_SILENT,	/* does nothing */
};

#define FAKE_ANY	0
#define FAKE_ALWAYS	U32_MAX

struct fake_script {
	u32 code;
	enum fake_answer answer;
	u32 skip;
	u32 count;
};

struct fake_firmware {
	/* Read when the driver probes */
	u64 features;
	u32 max_recv_sge;
	u32 dma_key;
	u32 cq_limit;		/* bytes; not reported */

	struct list_head objects;
	u64 last_handle;
	struct rig_cq *new_cq;	/* being created, unless it is the core's or a further ring */
	struct rig_qp *new_qp;
	struct mana_cmd_set_qp_req last_change;
	struct fake_script script;
	struct mana_cmd_req late;	/* whose answer is still on its way */
	struct seq_buf log;
	char log_text[512];
};

struct rig_cq {
	struct rig *rig;
	struct list_head node;
	struct ib_cq *ibcq;	/* NULL for a further ring of another */
	struct rig_cq *owner;	/* that other, or itself */
	struct mana_hwcq *k;
	u32 backstop_in;	/* ticks, or 0 if it is not pending */

	/* The adapter's side */
	u32 id;
	struct mana_ring mem;
	u32 entries;
	u32 produced;
	u64 last_doorbell;
	bool armed;
	bool interrupt;		/* raised, and not yet delivered */

	/* The consumer's side */
	u32 calls;		/* of its completion handler */
	u32 error_events;
	bool in_handler;
	void (*handler)(struct rig_cq *cq);
	void *context;
};

/* What a QP is created with. rig_shape() gives the usual values. */
struct rig_shape {
	enum ib_qp_type type;
	struct ib_qp_cap cap;
	bool signal_all;
	bool serialized;
	const char *consumer;	/* a module to pose as */
	u32 mtu;
	u32 psn;
	u8 rnr_retry;
	u32 ids[FAKE_RINGS];
	struct rig_cq *send_cq;	/* NULL: a new one */
	struct rig_cq *recv_cq;
};

struct rig_qp {
	struct rig *rig;
	struct list_head node;
	struct rig_shape shape;
	struct rig_cq *send_cq;
	struct rig_cq *recv_cq;
	struct ib_qp *ibqp;
	struct mana_kqp *k;

	/* The adapter's side */
	struct rig_cq *send_ring;	/* of send_cq */
	struct rig_cq *recv_ring;
	struct mana_ring rings[FAKE_RINGS];
	u32 announced[FAKE_RINGS];	/* by the last doorbell of each ring */
	u32 credits;			/* the sum of the counts of receive doorbells */
	u32 next_receive;		/* an offset in RRESP */
	u32 acked;
	u32 msn;			/* what answers to arms give as the requests done */
	u32 reported;			/* the PSN in the last answer to an arm */
	u32 armed_psn;
	u32 arms;
	bool armed;
	bool dead;			/* in error: doorbells are ignored */

	/* What the data path has told the verbs layer since the last reset */
	u32 faults;
	enum mana_fault first_fault;

	/* The consumer's side */
	u32 events;
	enum ib_event_type last_event;
};

struct rig {
	struct kunit *test;
	void __iomem *db;
	struct fake_mana mana;
	struct fake_firmware fw;
	struct ib_client client;
	struct mana_ib_dev *dev;	/* NULL while there is none */
	struct ib_pd *pd;
	struct list_head cqs;
	struct list_head qps;
	struct list_head mrs;
	u32 next_id;
	struct rnd_state random;
	unsigned long jiffies;		/* when the driver last could read them; see rig_time.c */

	/* Since the last call of a posting, polling or arming helper */
	struct fake_doorbell doorbells[64];
	u32 nr_doorbells;

	/* Hooks. A command has not yet taken effect, and at removal all objects still exist. */
	void (*on_doorbell)(struct rig *rig, const struct fake_doorbell *db);
	void (*on_command)(struct rig *rig, const char *word);
	void (*on_removal)(struct rig *rig);
	void *context;

	const char *violation;	/* the first rule that the driver broke */
	bool forged_cqes;	/* so the driver cannot know whether a PSN is armed */
	bool in_interrupt;
	u32 leaks;		/* objects that the firmware should be left with */

	u64 last_wr_id;
	struct {
		struct rig_qp *qp;
		enum ib_wc_opcode opcode;
	} history[RIG_HISTORY];	/* by wr_id */
	struct mana_fast_mr *mr;	/* what a REG_MR registers by default */
	struct mana_kah ah;
	struct ib_wc wcs[64];	/* from the last call of rig_poll() */
	char text[1024];
	struct seq_buf syncs;
	char sync_text[256];
};

struct rig_wr {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
		struct ib_ud_wr ud;
		struct ib_recv_wr recv;
	};
	struct ib_sge sge[RIG_MAX_SGE];
};

/* rig.c: objects. Whatever a case leaves is destroyed for it. */
int rig_init(struct kunit *test);
void rig_exit(struct kunit *test);
void rig_violation(struct rig *rig, const char *rule);
void rig_plug(struct kunit *test);
struct rig_cq *rig_try_cq(struct rig *rig, u32 id, u32 entries);
struct rig_cq *rig_cq(struct kunit *test, u32 entries);
struct rig_cq *rig_add_ring(struct rig *rig);
void rig_destroy_cq(struct rig_cq *cq);
struct rig_shape rig_shape(struct kunit *test, enum ib_qp_type type);
struct rig_qp *rig_try_qp(struct rig *rig, const struct rig_shape *shape);
struct rig_qp *rig_create_qp(struct kunit *test, const struct rig_shape *shape);
int rig_attr_for(struct rig_qp *qp, enum ib_qp_state state, struct ib_qp_attr *attr);
int rig_try_state(struct rig_qp *qp, enum ib_qp_state state);
void rig_enter(struct rig_qp *qp, enum ib_qp_state state);
enum ib_qp_state rig_state(struct rig_qp *qp);
void rig_connect(struct rig_qp *qp);
struct rig_qp *rig_connected(struct kunit *test, const struct rig_shape *shape);
struct rig_qp *rig_qp(struct kunit *test, enum ib_qp_type type);
struct rig_qp *rig_qp_on(struct kunit *test, struct rig_cq *cq);
void rig_stop(struct rig_qp *qp);
void rig_reset(struct rig_qp *qp);
void rig_error_work(struct rig_qp *qp);
void rig_destroy_qp(struct rig_qp *qp);
void rig_age(struct rig_qp *qp, u32 posts);
void rig_age_psn(struct rig_qp *qp, u8 wraps);
void rig_age_cq(struct rig_cq *cq, u32 cqes);
struct mana_fast_mr *rig_alloc_mr(struct kunit *test, u32 max_pages, u64 dma);
int rig_map_mr(struct mana_fast_mr *mr, const struct ib_sge *pieces, u32 count, u32 page_size);
const char *rig_syncs(struct rig *rig);
u32 rig_first_seed(void);

/* rig_post.c. Work requests get the ids 1, 2, 3... in the order they are made. */
void rig_make_send(struct rig_qp *qp, struct rig_wr *wr, enum ib_wr_opcode opcode, u32 flags);
void rig_make_recv(struct rig_qp *qp, struct rig_wr *wr);
struct rig_wr *rig_make_chain(struct rig_qp *qp, u32 count, enum ib_wr_opcode opcode, u32 flags);
int rig_post(struct rig_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int rig_post_recv(struct rig_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);
int rig_try_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags);
int rig_try_recv(struct rig_qp *qp);
void rig_send_bytes(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags, u32 length);
void rig_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags);
void rig_recv_bytes(struct rig_qp *qp, u32 length);
void rig_recv(struct rig_qp *qp);
int rig_poll_into(struct rig_cq *cq, int budget, struct ib_wc *wc);
const char *rig_poll(struct rig_cq *cq, int budget);
int rig_arm(struct rig_cq *cq);
u32 rig_events(struct rig_cq *cq);

/* rig_time.c */
unsigned long rig_stop_time(struct rig *rig);
void rig_resume_time(struct rig *rig, unsigned long flags);
void rig_tick(struct rig *rig);

/*
 * Poll once with room to spare. @list has a word for each completion: "7" for
 * the success of wr_id 7, "7:flush", or "7:162" with a vendor error in hex.
 */
#define EXPECT_WCS(test, cq, list) KUNIT_EXPECT_STREQ(test, rig_poll(cq, 64), list)

/*
 * The commands since the last check. @list has a word for each: a QP's new state,
 * or "+qp", "-cq" and so on. "!" follows if it was refused, "?" if it timed out.
 */
#define EXPECT_COMMANDS(test, list) do {				\
	struct kunit *__test = (test);					\
									\
	KUNIT_EXPECT_STREQ(__test, fake_commands(__test->priv), list);	\
} while (0)

/*
 * The DMA syncs since the last check. "out 7.1+8" is 8 bytes of SGE 1 of wr_id 7, before the
 * adapter reads them. "for" is before it writes them, and "in" afterwards.
 */
#define EXPECT_SYNCS(test, list) do {					\
	struct kunit *__test = (test);					\
									\
	KUNIT_EXPECT_STREQ(__test, rig_syncs(__test->priv), list);	\
} while (0)

#define RIG_SUITE(suite, cases)			\
	static struct kunit_suite rig_suite = {	\
		.name = suite,			\
		.init = rig_init,		\
		.exit = rig_exit,		\
		.test_cases = cases,		\
	};					\
	kunit_test_suite(rig_suite)

static inline u32 rig_below(struct rig *rig, u32 limit)
{
	return prandom_u32_state(&rig->random) % limit;
}

/* fake_mana.c */
void fake_mana_init(struct rig *rig);
struct mana_ib_dev *fake_plug(struct rig *rig);
void fake_unplug(struct rig *rig);
void fake_begin_reset(struct rig *rig);
void fake_end_reset(struct rig *rig);
struct mana_binding *fake_binding(struct rig *rig);
void fake_set_mtu(struct rig *rig, u32 mtu);
void fake_cq_interrupt(struct rig *rig, u32 cq_id);
void fake_fatal_interrupt(struct rig *rig, u32 qpn);

/* fake_firmware.c */
void fake_firmware_init(struct rig *rig);
u32 fake_firmware_forget(struct rig *rig);
struct fake_object *fake_find(struct rig *rig, u64 handle);
void fake_script(struct rig *rig, u32 code, enum fake_answer answer, u32 skip, u32 count);
const char *fake_commands(struct rig *rig);

/* fake_device.c */
void __iomem *fake_map_doorbells(struct rig *rig);
void fake_enter(struct rig_qp *qp, enum ib_qp_state state, u32 psn);
u32 fake_word(const struct rig_qp *qp, enum fake_ring ring, u32 offset);
u32 fake_slot_size(const struct rig_qp *qp);
struct rig_cq *fake_cq_of(const struct rig_qp *qp, enum fake_ring ring);
u32 fake_queue_word(const struct rig_qp *qp, enum fake_ring ring);
void fake_write_cqe(struct rig_cq *cq, u32 queue_word, const u32 *words, u32 count);
void fake_cqe(struct rig_qp *qp, enum fake_ring ring, u32 head, u32 word1, u32 word2);
void fake_ack(struct rig_qp *qp, u32 psn);
void fake_answer_arm(struct rig_qp *qp, u32 psn, u8 syndrome);
void fake_lwr(struct rig_qp *qp, u32 fsn);
u32 fake_take_receive(struct rig_qp *qp);
void fake_receive(struct rig_qp *qp, u32 type, u32 length, u32 imm);
void fake_ud_sent(struct rig_qp *qp, u32 code);
void fake_error(struct rig_qp *qp, enum fake_ring ring, u32 code, u32 seq);
void fake_fatal(struct rig_qp *qp);
void fake_nop(struct rig_cq *cq);

#endif /* _MANA_IB_TESTS_RIG_H */
