/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The fixture of every suite. rig.c plays the verbs layer and the consumer
 * above the data path; fake_device.c plays the adapter below it.
 *
 * Tests spell the adapter's formats as literal numbers, so that a wrong mask in
 * the driver's headers cannot agree with itself.
 */
#ifndef _MANA_IB_TESTS_RIG_H
#define _MANA_IB_TESTS_RIG_H

#include <kunit/test.h>
#include <linux/prandom.h>

#include "datapath/datapath.h"

#define SEQ_MASK	0xffffff
#define RIG_DMA_KEY	0x00abcd00
#define RIG_MR_KEY	0x00123401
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

struct rig_cq {
	struct rig *rig;
	struct list_head node;
	struct ib_cq ibcq;
	struct mana_kcq k;

	/* The adapter's side */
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
	u32 max_read_sge;
	bool signal_all;
	bool serialized;
	u64 features;
	u32 dma_lkey;
	u32 mtu;
	u32 psn;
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
	struct ib_qp ibqp;
	struct mana_kqp k;

	/* The adapter's side */
	struct mana_ring rings[FAKE_RINGS];
	u32 announced[FAKE_RINGS];	/* by the last doorbell of each ring */
	u32 credits;			/* the sum of the counts of receive doorbells */
	u32 next_receive;		/* an offset in RRESP */
	u32 acked;
	u32 reported;			/* the PSN in the last answer to an arm */
	u32 armed_psn;
	u32 arms;
	bool armed;
	bool dead;			/* in error: doorbells are ignored */

	/* The verbs layer's side */
	u32 faults;
	enum mana_fault first_fault;
};

struct rig {
	struct kunit *test;
	void __iomem *db;
	struct workqueue_struct *wq;
	struct mana_stats stats;
	struct list_head cqs;
	struct list_head qps;
	struct list_head mrs;
	u32 next_id;
	struct rnd_state random;

	/* Since the last call of a posting, polling or arming helper */
	struct fake_doorbell doorbells[64];
	u32 nr_doorbells;
	void (*on_doorbell)(struct rig *rig, const struct fake_doorbell *db);
	void *context;

	const char *violation;	/* the first rule that the driver broke */
	bool forged_cqes;	/* so the driver cannot know whether a PSN is armed */
	bool in_interrupt;

	u64 last_wr_id;
	struct {
		struct rig_qp *qp;
		enum ib_wc_opcode opcode;
	} history[RIG_HISTORY];	/* by wr_id */
	struct mana_fast_mr *mr;	/* what a REG_MR registers by default */
	struct mana_kah ah;
	struct ib_wc wcs[64];	/* from the last call of rig_poll() */
	char text[1024];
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
struct rig_cq *rig_create_cq(struct kunit *test, u32 id, u32 bytes);
struct rig_cq *rig_cq(struct kunit *test, u32 entries);
void rig_destroy_cq(struct rig_cq *cq);
struct rig_shape rig_shape(struct kunit *test, enum ib_qp_type type);
struct rig_qp *rig_create_qp(struct kunit *test, const struct rig_shape *shape);
void rig_connect(struct rig_qp *qp);
struct rig_qp *rig_connected(struct kunit *test, const struct rig_shape *shape);
struct rig_qp *rig_qp(struct kunit *test, enum ib_qp_type type);
struct rig_qp *rig_qp_on(struct kunit *test, struct rig_cq *cq);
void rig_stop(struct rig_qp *qp);
void rig_reset(struct rig_qp *qp);
void rig_destroy_qp(struct rig_qp *qp);
void rig_age(struct rig_qp *qp, u32 posts);
void rig_age_cq(struct rig_cq *cq, u32 cqes);
struct mana_fast_mr *rig_alloc_mr(struct kunit *test, u32 max_pages, u64 dma);
int rig_map_mr(struct mana_fast_mr *mr, const struct ib_sge *pieces, u32 count, u32 page_size);
u32 rig_first_seed(void);

/* rig.c: verbs. Work requests get the ids 1, 2, 3... in the order they are made. */
void rig_make_send(struct rig_qp *qp, struct rig_wr *wr, enum ib_wr_opcode opcode, u32 flags);
void rig_make_recv(struct rig_qp *qp, struct rig_wr *wr);
struct rig_wr *rig_make_chain(struct rig_qp *qp, u32 count, enum ib_wr_opcode opcode, u32 flags);
int rig_post(struct rig_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int rig_post_recv(struct rig_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);
int rig_try_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags);
int rig_try_recv(struct rig_qp *qp);
void rig_send_bytes(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags, u32 length);
void rig_send(struct rig_qp *qp, enum ib_wr_opcode opcode, u32 flags);
void rig_recv(struct rig_qp *qp);
int rig_poll_into(struct rig_cq *cq, int budget, struct ib_wc *wc);
const char *rig_poll(struct rig_cq *cq, int budget);
int rig_arm(struct rig_cq *cq);
u32 rig_events(struct rig_cq *cq);

/*
 * Poll once with room to spare. @list has a word for each completion: "7" for
 * the success of wr_id 7, "7:flush", or "7:162" with a vendor error in hex.
 */
#define EXPECT_WCS(test, cq, list) KUNIT_EXPECT_STREQ(test, rig_poll(cq, 64), list)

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

/* fake_device.c */
void __iomem *fake_map_doorbells(struct rig *rig);
void fake_reset(struct rig_qp *qp);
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
void fake_nop(struct rig_cq *cq);

#endif /* _MANA_IB_TESTS_RIG_H */
