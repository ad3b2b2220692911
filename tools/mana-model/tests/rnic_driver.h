/* SPDX-License-Identifier: GPL-2.0 */
/* Just enough of an RDMA driver, and of a peer, to test the RDMA function. */
#ifndef MODEL_TESTS_RNIC_DRIVER_H
#define MODEL_TESTS_RNIC_DRIVER_H

#include "tests/host.h"
#include "rnic/qp.h"

#define MS		NSEC_PER_MSEC
#define ALL_ACCESS	(ACCESS_LOCAL_READ | ACCESS_LOCAL_WRITE | ACCESS_REMOTE_READ | \
			 ACCESS_REMOTE_WRITE)
#define TEST_QKEY	0x11223344

/* A probed adapter with a MAC, an address of each family and two PDs. */
struct node {
	struct host *h;
	struct ring eq;
	u64 adapter;
	u64 kernel_pd, user_pd;
	u32 user_page;
	u32 bus_key;
	u8 ip[2][16];		/* IPv4, IPv6 */
	GPtrArray *qps;
};

/* Zero means the usual value. */
struct qp_config {
	enum qp_type type;
	bool user;		/* variable WQEs in the basic format, with a trailer */
	bool fixed;		/* a user QP like the kernel's */
	bool ipv6;
	const u8 *gsi_mac;
	u32 slot;		/* 128 */
	u32 ring_bytes[MANA_RC_RINGS];	/* 8192 */
	u32 mtu;		/* 1024 */
	u32 psn;
	u32 reads;		/* 4 each way */
	u32 rnr_retry;		/* for ever */
	u32 access;		/* remote READ and WRITE */
};

struct test_qp {
	struct node *node;
	struct host *h;
	struct qp_config config;
	u64 handle, pd;
	u32 number;
	struct ring ring[MANA_RC_RINGS];
	struct ring send_cq, recv_cq;
	u64 cq_handles[2];
	struct roce_path path;
	u32 psn, ssn, rsn, fsn;
	bool after_mmq;
};

struct buffer {
	u8 *bytes;
	u64 addr;
	u32 lkey, rkey;
	u64 handle;
};

struct wr {
	enum mana_wqe_opcode opcode;
	struct sge sge[4];	/* up to the first with no address */
	u64 addr;
	u32 key;		/* remote, or for the MMQ; UD: the Q_Key */
	u32 imm;		/* or the key to invalidate */
	u32 dest_qpn;
	bool signaled, fence, solicited;
	/* Bits to flip in the word at this offset of the WQE. */
	u32 damage_at, damage;
};

struct pair {
	struct node *left, *right;
	struct test_qp *a, *b;
	struct buffer from, to;	/* a pattern at a, zeros at b */
};

#define PAIR_BYTES	(256 * 1024)

static inline struct sge sge_of(const struct buffer *buffer, u32 offset, u32 length)
{
	return (struct sge){ buffer->addr + offset, buffer->lkey, length };
}

struct node *node_new(u8 number, const char *options);
void node_free(struct node *node);
u32 node_command(struct node *node, u32 code, u16 version, void *req, u32 size);
u32 node_destroy(struct node *node, u32 code, u64 handle);
u32 node_configure_ip(struct node *node, u32 op, const u8 *ip);
void node_add_mac(struct node *node, const u8 *mac);
u64 counter(struct node *node, const char *name);
/* Whether a fatal event is waiting; if so it must be for this QP. */
bool take_fatal_event(struct test_qp *qp);

/* test_qp_new() is test_qp_prepare() and then test_qp_create(), which returns the status. */
struct test_qp *test_qp_prepare(struct node *node, struct qp_config config);
struct mana_cmd_create_rc_req test_qp_rc_request(struct test_qp *qp);
u32 test_qp_create(struct test_qp *qp);
struct test_qp *test_qp_new(struct node *node, struct qp_config config);
u32 test_qp_modify(struct test_qp *qp, u64 mask, struct mana_cmd_set_qp_req req);
u32 test_qp_move(struct test_qp *qp, enum qp_state state);
/* From RESET to RTS, towards the node with this number. Arms the first PSN of an RC QP. */
void test_qp_connect(struct test_qp *qp, u8 peer, u32 dest_qpn);
struct qp *model_qp(struct test_qp *qp);
void control_qp(struct test_qp *qp, const char *command, const char *args);

struct buffer buffer_new(struct test_qp *qp, u32 length, u32 access);
void fill_pattern(u8 *bytes, size_t length, u32 seed);

/* Two nodes with a QP each, connected. */
struct pair pair_new(const char *options, struct qp_config config);
/* The left half alone: the test plays the peer. */
struct pair half_pair_new(const char *options, struct qp_config config);
void pair_free(struct pair *p);
void pair_exchange(struct pair *p);
/* Moves both clocks on in steps, with the link open. */
void pair_advance(struct pair *p, u64 ns);

/* queue_wr() writes the WQEs; ring_doorbells() announces them; post() does both. */
void queue_wr(struct test_qp *qp, struct wr wr);
void ring_doorbells(struct test_qp *qp);
void post(struct test_qp *qp, struct wr wr);
void post_receives(struct test_qp *qp, const struct sge *sge, u32 count);
void post_receive(struct test_qp *qp, struct sge sge);
void arm_psn(struct test_qp *qp, u32 psn);
/* Puts an address vector for the node with this number in memory. */
struct sge address_vector(struct test_qp *qp, u8 peer);
/* A REG_MR payload for @length bytes of plain guest memory at @addr. */
struct sge fast_payload(struct test_qp *qp, u64 addr, u64 iova, u32 length, u32 access);

bool poll_cqe(struct test_qp *qp, struct ring *cq, struct mana_cqe *cqe);
/* The next CQE on the CQ of @ring must be of this type and for that ring. */
struct mana_cqe expect_cqe(struct test_qp *qp, enum mana_rc_ring ring, u32 type);
void expect_no_cqe(struct test_qp *qp);
void expect_armed(struct test_qp *qp, u32 psn);
void expect_mmq(struct test_qp *qp, u32 fsn);
/* These return the CQE's length and its PSN or FSN. */
u32 expect_receive(struct test_qp *qp, u32 type);
u32 expect_error(struct test_qp *qp, enum mana_rc_ring ring, u32 code);

static inline u32 cqe_seq(const struct mana_cqe *cqe)
{
	return le32_to_cpu(cqe->ack.seq) & MANA_SEQ_MASK;
}

/* The payload is valid until the next call. */
bool take_packet(struct test_qp *qp, struct roce_packet *pkt);
struct roce_packet expect_packet(struct test_qp *qp, u8 opcode, u32 psn);
void expect_silence(struct test_qp *qp);
u32 drop_packets(struct test_qp *qp);
/* Addresses the packet from the QP's peer to the QP. */
size_t peer_frame(struct test_qp *qp, struct roce_packet pkt, u8 *frame);
void peer_send(struct test_qp *qp, struct roce_packet pkt);
void peer_reply(struct test_qp *qp, u8 syndrome, u32 psn);

#endif
