// SPDX-License-Identifier: GPL-2.0
/* A case's thread, its checks, and the release of what it leaves behind. */

#include <linux/kthread.h>

#include "consumer.h"

struct ct_action {
	struct list_head node;
	void (*release)(void *object);
	void *object;
};

struct ct_worker {
	struct task_struct *task;
	bool (*step)(void *arg);
	void *arg;
};

struct ct_job {
	struct ct *t;
	const struct ct_case *test;
};

/*
 * A failure ends the case's thread. Anywhere else, as in a handler or with
 * interrupts off, it is only recorded, and the call returns.
 */
void ct_check_cause(struct ct *t, const char *cause, bool ok, const char *fmt, ...)
{
	va_list args;

	if (ok)
		return;

	if (!atomic_xchg(&t->failed, 1)) {
		t->cause = cause;
		va_start(args, fmt);
		vsnprintf(t->why, sizeof(t->why), fmt, args);
		va_end(args);
	}
	if (current == t->task && !in_interrupt() && !irqs_disabled())
		kthread_complete_and_exit(&t->ended, 0);
}

void __ct_equal(struct ct *t, s64 got, s64 want, const char *what, int line)
{
	ct_check(t, got == want, "line %d: %s is %lld, not %lld", line, what, got, want);
}

void *__ct_valid(struct ct *t, void *ptr, const char *what)
{
	ct_check_cause(t, "memory", ptr && ptr != ERR_PTR(-ENOMEM), "out of memory in %s", what);
	ct_check(t, !IS_ERR(ptr), "%s gave %pe", what, ptr);
	return ptr;
}

void ct_defer(struct ct *t, void (*release)(void *object), void *object)
{
	struct ct_action *action = kmalloc_obj(*action, GFP_KERNEL | __GFP_NOFAIL);

	action->release = release;
	action->object = object;
	list_add(&action->node, &t->actions);
}

static void ct_act(struct ct_action *action)
{
	list_del(&action->node);
	action->release(action->object);
	kfree(action);
}

/* Do now what was last deferred for @object. */
void ct_release(struct ct *t, void *object)
{
	struct ct_action *action;

	list_for_each_entry(action, &t->actions, node) {
		if (action->object == object) {
			ct_act(action);
			return;
		}
	}
	ct_check(t, false, "nothing to release");
}

static void ct_free(void *memory)
{
	kvfree(memory);
}

void *ct_alloc(struct ct *t, size_t size)
{
	void *memory = ct_valid(t, kvzalloc(size, GFP_KERNEL));

	ct_defer(t, ct_free, memory);
	return memory;
}

static int ct_worker_main(void *data)
{
	struct ct_worker *worker = data;

	while (!kthread_should_stop()) {
		if (worker->step(worker->arg))
			cond_resched();
		else
			usleep_range(200, 400);
	}
	return 0;
}

static void ct_worker_stop(void *object)
{
	struct ct_worker *worker = object;

	kthread_stop(worker->task);
}

/*
 * Call @step over and over in another thread, with a pause after it returns
 * false, until the result is released. @arg must outlive the case's stack.
 */
void *ct_spawn(struct ct *t, bool (*step)(void *arg), void *arg)
{
	struct ct_worker *worker = ct_alloc(t, sizeof(*worker));
	static unsigned int spawned;
	unsigned int cpu = cpumask_local_spread(spawned++, NUMA_NO_NODE);

	worker->step = step;
	worker->arg = arg;
	worker->task = ct_valid(t, kthread_run_on_cpu(ct_worker_main, worker, cpu, "ct_work/%u"));
	ct_defer(t, ct_worker_stop, worker);
	return worker;
}

char *ct_consumer = KBUILD_MODNAME;

static void ct_free_pd(void *pd)
{
	ib_dealloc_pd(pd);
}

static int ct_case_main(void *data)
{
	struct ct_job *job = data;
	struct ct *t = job->t;

	t->task = current;
	t->pd = ct_valid(t, __ib_alloc_pd(t->dev, 0, ct_consumer));
	ct_defer(t, ct_free_pd, t->pd);
	t->wrs = ct_alloc(t, CT_WRS * sizeof(*t->wrs));
	t->src = ct_buf(t, CT_BUF_SIZE);
	t->dst = ct_buf(t, CT_BUF_SIZE);
	ct_randomize(t->src);

	job->test->run(t);
	kthread_complete_and_exit(&t->ended, 0);
}

void ct_run(struct ct *t, const struct ct_case *test)
{
	struct ct_job job = { t, test };
	struct task_struct *task;

	INIT_LIST_HEAD(&t->actions);
	init_completion(&t->ended);

	task = kthread_run(ct_case_main, &job, "ct_case");
	ct_check(t, !IS_ERR(task), "no thread: %pe", task);
	if (!IS_ERR(task))
		wait_for_completion(&t->ended);
	t->task = NULL;

	while (!list_empty(&t->actions))
		ct_act(list_first_entry(&t->actions, struct ct_action, node));
}
