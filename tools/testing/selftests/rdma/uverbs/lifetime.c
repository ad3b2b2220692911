// SPDX-License-Identifier: GPL-2.0
/* Programs that end badly, and devices that end under a program. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "queues.h"

#define REMOVED	"/run/uverbs-test.removed"

static u32 commands, fatal_command;
static struct context ethernet;
static struct loop loop;
static struct port port;

/* One object of every kind, with traffic on its way at the end. */
static void build_everything(void)
{
	struct context *ctx = &loop.ctx;
	struct transfer transfer;
	struct keys keys;
	struct qp qp;
	void *shared;
	u32 dm;
	int fd;

	loop_open(&loop);
	transfer = loop_transfer(&loop, MANA_OP_READ, LOOP_BYTES / 2);
	qp_post(&loop.qp, &transfer);
	create(ctx, req_mw(loop.pd, IBV_MW_TYPE_2));
	MUST(alloc_dm(ctx, PAGE, 0, &dm));
	MUST(reg_dm(ctx, loop.pd, dm, 0, PAGE, IBV_ACCESS_ZERO_BASED, &keys));
	fd = dmabuf_create(PAGE, &shared);
	MUST(reg_dmabuf(ctx, loop.pd, fd, 0, PAGE, 0, ACCESS_ALL, &keys));
	close(fd);
	qp_create(&qp, &loop.cq, req_uc(loop.pd, loop.cq.handle, qp_rings()));
	create(ctx, req_rc_extended(loop.pd, loop.cq.handle, qp_rings(), MANA_IB_RC_QP_MMQ));

	MUST(context_open(&ethernet, ETHERNET));
	port_open(&port, &ethernet);
	port_send(&port, 0);
	qp_post(&loop.qp, &transfer);
}

static void whole_life(void)
{
	build_everything();
	MUST(destroy(&ethernet, KIND_QP, port.raw));
	MUST(destroy(&ethernet, KIND_QP, port.rss));
	MUST(destroy(&loop.ctx, KIND_QP, loop.qp.handle));
	context_close(&ethernet);
	context_close(&loop.ctx);
}

static void many_lives(void)
{
	for (;;)
		whole_life();
}

static pid_t start(void (*program)(void))
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (pid)
		return pid;
	program();
	exit(0);
}

static int finish(pid_t pid)
{
	int status;

	CHECK(waitpid(pid, &status, 0) == pid);
	return status;
}

static void check_objects(u64 objects, const char *how, u32 when)
{
	if (model_object_count() != objects)
		fail("%s %u, a program left the model with %s", how, when, model("objects"));
}

static void count_command(void)
{
	if (++commands == fatal_command)
		raise(SIGKILL);
}

int killed_main(char **args)
{
	u64 objects = model_object_count();
	double began;
	int status;
	u32 life;

	before_each_command = count_command;
	do {
		fatal_command++;
		began = now();
		status = finish(start(whole_life));
		check_objects(objects, "killed at command", fatal_command);
	} while (status == SIGKILL);
	CHECK(!status && fatal_command > 30);
	life = (now() - began) * 1e6;

	before_each_command = NULL;
	chance_seed(atoi(args[0]));
	for (int round = 0; round < atoi(args[1]); round++) {
		pid_t pid = start(many_lives);

		usleep(chance(life));
		CHECK(!kill(pid, SIGKILL));
		CHECK(finish(pid) == SIGKILL);
		check_objects(objects, "killed in round", round);
	}
	return 0;
}

/* Ends with the first verb that fails, and quietly, since one is meant to. */
static void build_until_refused(void)
{
	close(STDERR_FILENO);
	build_everything();
	model("faults clear");
}

static bool was_refused(const char *command)
{
	const char *log = model("commands"), *fault = strstr(log, "\"fault\"");
	const char *entry = fault ? memrchr(log, '{', fault - log) : NULL;

	return entry && memmem(entry, fault - entry, command, strlen(command));
}

int firmware_main(char **args)
{
	u64 objects = model_object_count();
	u32 nth = 0, fired;

	do {
		model("faults clear");
		model("commands clear");
		model("refuse any %u", ++nth);
		CHECK(WIFEXITED(finish(start(build_until_refused))));
		/* When it fails to make a port's EQ, mana.ko forgets the ring's region. */
		objects += was_refused("create_eq");
		check_objects(objects, "refused command", nth);
		fired = model_number("faults", "fired");
	} while (fired);
	printf("%u commands refused in turn\n", nth - 1);
	CHECK(nth > 40);
	return 0;
}

/* Posts the next request if the last has completed. Returns whether it has. */
static bool post_more(bool raw, bool first)
{
	struct transfer transfer = loop_transfer(&loop, MANA_OP_WRITE, PATH_MTU);
	static u32 flow;

	if (!first && !cq_poll(raw ? &port.tx_cq : &loop.cq))
		return false;
	if (raw) {
		port_send(&port, flow++);
	} else {
		qp_retire(&loop.qp);
		qp_post(&loop.qp, &transfer);
	}
	return true;
}

static void check_device_is_gone(struct context *ctx, void *buf)
{
	int event;

	do
		event = next_event(ctx, 0);
	while (event >= 0 && event != IBV_EVENT_DEVICE_FATAL);
	CHECK(event == IBV_EVENT_DEVICE_FATAL);
	/* Plain memory has taken the place of the doorbell page, which never reads back. */
	fill(buf, PAGE, 1);
	memcpy(ctx->doorbells, buf, PAGE);
	CHECK(!memcmp(ctx->doorbells, buf, PAGE));
}

int removal_main(char **args)
{
	bool raw = !strcmp(args[0], "raw");
	struct context *ctx = raw ? &ethernet : &loop.ctx;
	void *buf = pages(PAGE);
	u32 posted = 0;

	if (raw) {
		MUST(context_open(ctx, ETHERNET));
		port_open(&port, ctx);
	} else {
		loop_open(&loop);
	}

	/* The test makes this file once the removal has returned, which must not wait for us. */
	while (access(REMOVED, F_OK)) {
		struct request req = req_mr(raw ? port.pd : loop.pd, buf, PAGE, 0, ACCESS_ALL);

		if (post_more(raw, !posted) && ++posted == 10)
			puts("posting");
		if (!submit(ctx, &req))
			destroy(ctx, KIND_MR, handle_of(&req));
	}

	check_device_is_gone(ctx, buf);
	EXPECT(EIO, attempt(ctx, req_pd()));
	post_more(raw, true);
	context_close(ctx);
	return 0;
}

/* Behind a stuck consumer the core tells programs nothing, so all of this is the driver's doing. */
int unplugged_main(char **args)
{
	struct context *ctx = &loop.ctx;
	void *buf = pages(PAGE);

	loop_open(&loop);
	CHECK(loop_carries(&loop, &loop.qp, PATH_MTU));
	puts("registering");
	while (access(REMOVED, F_OK)) {
		struct request req = req_mr(loop.pd, buf, PAGE, 0, ACCESS_ALL);

		if (!submit(ctx, &req))
			destroy(ctx, KIND_MR, handle_of(&req));
		sleep(1);
	}

	check_device_is_gone(ctx, buf);
	CHECK(attempt(ctx, req_pd()));
	context_close(ctx);
	return 0;
}

int race_main(char **args)
{
	struct request channel = req_channel();
	struct context *ctx = &loop.ctx;
	struct transfer transfer;

	loop_open(&loop);
	MUST(submit(ctx, &channel));
	transfer = loop_transfer(&loop, MANA_OP_WRITE, 1);
	for (int round = 0; round < atoi(args[0]); round++) {
		struct cq cq;
		struct qp qp;

		cq_create(&cq, ctx, handle_of(&channel));
		qp_create(&qp, &cq, req_rc(loop.pd, cq.handle, qp_rings()));
		MUST(qp_transfer(&qp, transfer));
		MUST(destroy(ctx, KIND_QP, qp.handle));
		/* Armed at an entry that exists already, a CQ interrupts at once. */
		cq.taken--;
		cq_arm(&cq);
		MUST(destroy(ctx, KIND_CQ, cq.handle));
	}
	return 0;
}

int cqs_main(char **args)
{
	int count = atoi(args[0]);
	struct cq *cqs = calloc(count, sizeof(*cqs));
	struct timespec start, end;
	struct context ctx;

	MUST(context_open(&ctx, RNIC));
	for (int i = 0; i < count; i++)
		cq_create(&cqs[i], &ctx, -1);
	puts("holding");
	sleep(atoi(args[1]));

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < count; i++)
		MUST(destroy(&ctx, KIND_CQ, cqs[i].handle));
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld us each\n", ((end.tv_sec - start.tv_sec) * 1000000 +
				 (end.tv_nsec - start.tv_nsec) / 1000) / count);
	free(cqs);
	return 0;
}

static u32 frames_sent;

static void *send_for_ever(void *unused)
{
	for (;;) {
		port_send(&port, frames_sent);
		cq_wait(&port.tx_cq);
		__atomic_add_fetch(&frames_sent, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void await_frames(u32 count)
{
	u32 first = __atomic_load_n(&frames_sent, __ATOMIC_RELAXED);

	while (__atomic_load_n(&frames_sent, __ATOMIC_RELAXED) - first < count)
		usleep(100);
}

int reuse_main(char **args)
{
	struct cq heirs[RSS_QUEUES];
	u32 inherited = 0;
	pthread_t sender;

	MUST(context_open(&loop.ctx, RNIC));
	MUST(context_open(&ethernet, ETHERNET));
	port_open(&port, &ethernet);
	port_post_buffers(&port);
	MUST(pthread_create(&sender, NULL, send_for_ever, NULL));
	cq_wait(&port.rx_cqs[0]);
	MUST(destroy(&ethernet, KIND_QP, port.rss));

	for (u32 i = 0; i < RSS_QUEUES; i++) {
		memset(port.rx_cqs[i].ring, 0, PAGE);
		cq_create(&heirs[i], &loop.ctx, -1);
		for (u32 old = 0; old < RSS_QUEUES; old++)
			inherited += heirs[i].id == port.rx_cqs[old].id;
	}
	CHECK(inherited == RSS_QUEUES);
	await_frames(2 * FRAMES);
	for (u32 i = 0; i < RSS_QUEUES; i++)
		CHECK(all_bytes(heirs[i].ring, PAGE, 0) && all_bytes(port.rx_cqs[i].ring, PAGE, 0));
	return 0;
}
