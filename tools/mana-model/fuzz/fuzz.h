/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An input is a script. Its first two bytes choose a scene, which is a new
 * adapter with one connected QP, and the rest is a list of steps played on it.
 */
#ifndef MODEL_FUZZ_FUZZ_H
#define MODEL_FUZZ_FUZZ_H

#include "tests/rnic_driver.h"

#define SCENE_MTU	256
#define SCENE_BYTES	8192	/* of the buffer */
#define FAST_IOVA	0x10000ULL
#define FAST_TAG	0x5a

/* The first byte of an input. The second is the model's option seed. */
enum scene_bits {
	SCENE_RC,
	SCENE_RC_USER,
	SCENE_RC_USER_FIXED,
	SCENE_UC,
	SCENE_UD,
	SCENE_GSI,
	SCENE_KINDS,
	SCENE_KIND	= 7,
	SCENE_IPV6	= 1 << 3,
	SCENE_WRAP	= 1 << 4,	/* the PSNs are about to wrap */
	SCENE_ETHERNET	= 1 << 5,	/* port 0 has a send queue and a receive queue */
};

struct scene {
	u8 bits;
	struct host *h;
	struct node *node;
	struct test_qp *qp;
	struct buffer buffer;	/* an MR in the middle of a block */
	struct host_mr fast;	/* kernel RC: a free fast MR */
	struct sge payload;	/* kernel RC: registers the buffer. UD and GSI: an address vector */
	struct ring eth_sq, eth_rq;
	u32 eth_cq;
	u64 eth_handles[2];
	GByteArray *script;	/* while a seed is being written */
};

/* @data is followed by zeros up to STEP_BYTES. */
#define STEP_BYTES	FRAME_MAX
typedef void step_fn(struct scene *s, const u8 *data, size_t len);

/**
 * struct target - what one fuzzer adds to the shared parts
 * @steps: the first byte of a step picks one
 * @nr_steps: how many there are
 * @loopback: the QP is connected to itself, not to a peer beyond the link
 * @lawful: the steps keep the driver's rules, so a violation is the model's fault
 * @begin: if set, runs before the first step of an input
 * @write_seeds: makes the first inputs with seed_begin() and seed_end()
 */
struct target {
	step_fn * const *steps;
	u32 nr_steps;
	bool loopback;
	bool lawful;
	void (*begin)(struct scene *s);
	void (*write_seeds)(void);
};

extern const struct target target;

/* scene.c */
struct scene *scene_new(u8 bits, u8 option_seed);
void scene_free(struct scene *s);
void scene_connect(struct scene *s);
/* Takes the frames that the model has sent, and checks them. */
void scene_drain(struct scene *s);

static inline bool scene_is_datagram(const struct scene *s)
{
	return s->qp->config.type == QP_UD || s->qp->config.type == QP_GSI;
}

/* script.c */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *input, size_t size);
size_t LLVMFuzzerCustomMutator(u8 *input, size_t size, size_t max_size, unsigned int seed);
size_t LLVMFuzzerMutate(u8 *input, size_t size, size_t max_size);
struct scene *seed_begin(u8 bits);
/* seed_record() only writes a step down; seed_play() runs it too, so that a seed can check it. */
void seed_record(struct scene *s, step_fn *step, const void *data, size_t len);
void seed_play(struct scene *s, step_fn *step, const void *data, size_t len);
void seed_end(struct scene *s);

#define SEED_BYTES(s, step, ...) \
	seed_play(s, step, (u8[]){ __VA_ARGS__ }, sizeof((u8[]){ __VA_ARGS__ }))

/* steps.c: those that more than one fuzzer has, with the bytes that they read */
enum post_kind { POST_SEND, POST_SEND_IMM, POST_WRITE, POST_WRITE_IMM, POST_READ, POST_SEND_INV };
enum post_flags { POST_SIGNALED = 1, POST_FENCE = 2, POST_SOLICITED = 4, POST_SPLIT = 8 };

struct wr scene_request(struct scene *s, const u8 *data);
struct wr scene_registration(struct scene *s);
step_fn step_post;	/* enum post_kind, enum post_flags, length in units of 4 bytes */
step_fn step_receive;	/* length in units of 32 bytes */
step_fn step_time;	/* milliseconds */
step_fn step_control;	/* picks a control command that stalls or fails something */
step_fn step_reconnect;

/* traffic.c */
enum { TRAFFIC_IPV6 = 1, TRAFFIC_UDP = 2, TRAFFIC_VLAN = 4, TRAFFIC_KINDS = 8 };

struct traffic_frame {
	u8 bytes[400];
	u32 len, l4, headers;
};

/* TCP or UDP to the adapter's own MAC, with no checksums. */
struct traffic_frame traffic_frame(struct scene *s, u32 kind);
void ethernet_open(struct scene *s);
void ethernet_post_receive(struct scene *s);

#endif
