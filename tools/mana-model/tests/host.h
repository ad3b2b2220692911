/* SPDX-License-Identifier: GPL-2.0 */
/* A fake host for unit tests: memory, a clock, a link, and just enough of a driver. */
#ifndef MODEL_TESTS_HOST_H
#define MODEL_TESTS_HOST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/model.h"

/* Registers an array of struct CMUnitTest with the runner. */
#define TEST_SUITE(tests) \
	static void __attribute__((__constructor__)) add_##tests(void) \
	{ \
		typeof(tests) *suite = &(tests); \
		suite_add(#tests, *suite, ARRAY_SIZE(*suite)); \
	}

void suite_add(const char *name, const struct CMUnitTest *tests, size_t count);

/* A ring in guest memory, with the driver's view of it. */
struct ring {
	u64 addr;
	u64 region;	/* the handle, until an object takes it */
	u32 size;	/* in bytes, without a trailer */
	u32 id;
	u32 page;
	u32 position;	/* work queue: bytes posted; EQ or CQ: entries read */
};

struct host {
	struct model *m;
	struct dma_map *map;
	GPtrArray *blocks;
	u64 next_addr;
	u64 now;
	u64 deadline;		/* from the last model_run() */
	u32 interrupts[VECTORS_MAX];
	GQueue sent;		/* of GBytes: frames that left on the link */
	bool link_full;
	GQueue violations;	/* of "rule: text", those not yet expected */

	struct ring channel_eq, channel_cq, channel_rq, channel_sq;
	u64 request, response;
	u32 channel_key;
	u16 resp_version;	/* that commands ask for; 0 for the usual one */
	/* From device registration, by enum device_type. */
	struct {
		u32 pd_id, key, page;
	} device[DEVICE_TYPES];
};

/* A model at power-on, with MAC 02:00:00:00:@number:00. @options may be NULL. */
struct host *host_power_on(u8 number, const char *options);
/* Sends a request through the shared-memory window. Returns the last word of the answer. */
u32 host_smc(struct host *h, u32 type);
/* Establishes the channel and registers the Ethernet device and the RNIC. */
void host_probe(struct host *h);
/* Both of the above. */
struct host *host_new(u8 number, const char *options);
/* Fails the test if a violation was not expected. */
void host_free(struct host *h);

/* Runs the model until it has nothing to do at the present time. */
void host_run(struct host *h);
/* Moves the clock on, running the model at each deadline on the way. */
void host_advance(struct host *h, u64 ns);
/* Passes frames both ways until the link is quiet. Time stands still. */
void host_exchange(struct host *a, struct host *b);
void host_receive(struct host *h, const void *frame, size_t len);
/* Removes the oldest frame sent; @frame holds FRAME_MAX bytes. Returns its length, or 0. */
size_t host_take_frame(struct host *h, u8 *frame);

/* Zeroed, page-aligned guest memory with unmapped pages around it. */
u64 host_alloc(struct host *h, size_t len);
void host_alloc_at(struct host *h, u64 addr, size_t len);
void *host_ptr(struct host *h, u64 addr);

/* Writes a doorbell and runs the model. */
void host_doorbell(struct host *h, u32 page, u32 offset, u64 value);

/* Asserts that the oldest unclaimed violation is of this rule, and claims it. */
void host_expect_violation(struct host *h, const char *rule);
/* Runs a control command and then the model. Returns whether it succeeded. */
bool host_control(struct host *h, const char *line);
/* One number, or the length of a list, from the reply to a control command. */
u64 host_query(struct host *h, const char *line, const char *name);

#define HOST_NO_RESPONSE 0xdeadU

/*
 * Sends a command through the channel and returns its status, or HOST_NO_RESPONSE.
 * Fills in the first REQUEST_HEADER bytes of @req. @resp may be NULL for a bare header.
 */
u32 host_command(struct host *h, enum device_type device, u32 code, u16 version, void *req,
		 u32 req_size, void *resp, u32 resp_size);
/* For the commands whose request is one handle. */
u32 host_destroy(struct host *h, u32 code, u64 handle);

/* These assert that the command succeeds. The first two return a handle. */
u64 host_region(struct host *h, u64 addr, u64 len);
u64 host_pd(struct host *h, u32 flags);
u32 host_doorbell_page(struct host *h);

struct host_mr {
	u64 handle;
	u32 lkey, rkey;
};

/* The caller fills in the request from byte 56 on. Returns the status. */
u32 host_create_mr(struct host *h, u64 pd, u32 type, u8 req[88], struct host_mr *mr);
struct host_mr host_bus_mr(struct host *h, u64 pd);
struct host_mr host_virtual_mr(struct host *h, u64 pd, u64 addr, u64 len, u64 iova, u32 access);
struct host_mr host_fast_mr(struct host *h, u64 pd, u32 pages);

/* Memory and a region of @size + @trailer bytes. The caller sets the id once it is known. */
struct ring host_ring(struct host *h, u32 size, u32 trailer, u32 page);
/* An EQ of one page. */
struct ring host_eq(struct host *h, enum device_type owner, u32 vector);

/* Copies a WQE to the ring, wrapping, and moves the position on by whole units. */
void ring_put(struct host *h, struct ring *wq, const void *wqe, u32 len);
void ring_send_doorbell(struct host *h, const struct ring *sq);
void ring_receive_doorbell(struct host *h, const struct ring *rq, u8 count);
/* These return false if the ring is empty, and fail the test if it has overflowed. */
bool ring_poll_cq(struct host *h, struct ring *cq, u8 cqe[CQE_BYTES]);
bool ring_poll_eq(struct host *h, struct ring *eq, u32 *type, u32 *payload);
/* Arm at the entries read so far. */
void ring_arm_cq(struct host *h, const struct ring *cq);
void ring_arm_eq(struct host *h, const struct ring *eq);

#endif
