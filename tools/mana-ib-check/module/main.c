// SPDX-License-Identifier: GPL-2.0
/*
 * The module's interface. MODULE/cases in debugfs lists each case and what it
 * needs. /dev/MODULE runs a case or a probe, in a dialogue of lines:
 *
 *	> DEVICE CASE exact|vague|any [ARGUMENT]
 *	< ask STEP			any number of times; see ct_ask()
 *	> done|failed
 *	< note WORDS			see ct_note()
 *	< cause WORD			of some failures: "memory" ran out, the case was
 *					"interrupted", or the adapter "refused" to connect
 *	< ok CASE  or  not ok CASE: WHY
 *
 * That is a device because a kernel in lockdown, as under Secure Boot, lets
 * nobody write to debugfs.
 */

#include <linux/debugfs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/seq_file.h>

#include "consumer.h"

struct ct_device {
	struct list_head node;
	struct ib_device *dev;
};

/**
 * struct ct_dialogue - the state behind the device, which one script has open
 * @open: whether one has
 * @t: the case that is running, if its dev is set
 * @test: which one
 * @work: runs it
 * @asking: it waits for @answered
 * @granted: the answer
 * @answered: completed by the script's answer, or by its leaving
 * @output: lines not yet read
 * @wait: woken for @output
 */
struct ct_dialogue {
	bool open;
	struct ct t;
	const struct ct_case *test;
	struct work_struct work;
	bool asking;
	bool granted;
	struct completion answered;
	DECLARE_KFIFO(output, char, 1024);
	wait_queue_head_t wait;
};

/* Protects the list, and the dialogue's open, t.dev, asking, granted and output. */
static DEFINE_MUTEX(ct_lock);
static LIST_HEAD(ct_devices);
static struct ct_dialogue ct_dialogue;
static struct dentry *ct_directory;
static struct ib_client ct_client;

static __printf(2, 3) void ct_say(struct ct_dialogue *d, const char *fmt, ...)
{
	char line[320];
	va_list args;
	int length;

	lockdep_assert_held(&ct_lock);

	va_start(args, fmt);
	length = vscnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	kfifo_in(&d->output, line, length);
	wake_up(&d->wait);
}

/**
 * ct_ask() - have the driving script do what no verb can
 * @t: the case
 * @fmt: the step; run-cases lists them, and undoes them after the case
 */
void ct_ask(struct ct *t, const char *fmt, ...)
{
	struct ct_dialogue *d = container_of(t, struct ct_dialogue, t);
	char step[64];
	va_list args;
	bool granted;

	va_start(args, fmt);
	vsnprintf(step, sizeof(step), fmt, args);
	va_end(args);

	scoped_guard(mutex, &ct_lock) {
		reinit_completion(&d->answered);
		d->asking = true;
		d->granted = false;
		ct_say(d, "ask %s\n", step);
		if (!d->open)
			complete(&d->answered);
	}
	wait_for_completion_timeout(&d->answered, CT_TIMEOUT);
	scoped_guard(mutex, &ct_lock) {
		d->asking = false;
		granted = d->granted;
	}
	ct_check_cause(t, "interrupted", granted, "the script did not %s", step);
}

/* Tell the script how far a case has got, or what it has found. */
void ct_note(struct ct *t, const char *fmt, ...)
{
	char words[96];
	va_list args;

	va_start(args, fmt);
	vsnprintf(words, sizeof(words), fmt, args);
	va_end(args);

	guard(mutex)(&ct_lock);
	ct_say(container_of(t, struct ct_dialogue, t), "note %s\n", words);
}

static void ct_work(struct work_struct *work)
{
	struct ct_dialogue *d = container_of(work, struct ct_dialogue, work);

	ct_run(&d->t, d->test);

	/* Before the result, on which the script may unload us. ct_exit() waits for the rest. */
	module_put(THIS_MODULE);

	guard(mutex)(&ct_lock);
	d->t.dev = NULL;
	if (d->t.cause)
		ct_say(d, "cause %s\n", d->t.cause);
	if (atomic_read(&d->t.failed))
		ct_say(d, "not ok %s: %s\n", d->test->name, d->t.why);
	else
		ct_say(d, "ok %s\n", d->test->name);
}

static const struct ct_case *ct_find_among(const struct ct_case *test, const char *name)
{
	for (; test->name; test++)
		if (!strcmp(test->name, name))
			return test;
	return NULL;
}

static const struct ct_case *ct_find_case(const char *name)
{
	const struct ct_case *test = ct_find_among(ct_probes, name);

	for (const struct ct_case *const *subject = ct_subjects; *subject && !test; subject++)
		test = ct_find_among(*subject, name);
	return test;
}

static struct ib_device *ct_find_device(const char *name)
{
	struct ct_device *device;

	list_for_each_entry(device, &ct_devices, node)
		if (!strcmp(dev_name(&device->dev->dev), name))
			return device->dev;
	return NULL;
}

static int ct_begin(struct ct_dialogue *d, char *line)
{
	static const char *const precisions[] = {
		[CT_EXACT] = "exact", [CT_VAGUE] = "vague", [CT_ANY] = "any",
	};
	const char *device = strsep(&line, " ");
	const char *name = strsep(&line, " ");
	const char *word = strsep(&line, " ");
	int precision = match_string(precisions, ARRAY_SIZE(precisions), word ?: "");

	if (d->t.dev)
		return -EBUSY;
	if (precision < 0)
		return -EINVAL;

	d->test = ct_find_case(name);
	if (!d->test)
		return -ENOENT;

	d->t = (struct ct) { .dev = ct_find_device(device), .precision = precision };
	if (!d->t.dev)
		return -ENODEV;

	strscpy(d->t.argument, line ?: "", sizeof(d->t.argument));
	init_completion(&d->t.removing);
	kfifo_reset(&d->output);
	__module_get(THIS_MODULE);
	queue_work(system_long_wq, &d->work);
	return 0;
}

static ssize_t ct_run_write(struct file *file, const char __user *from, size_t size, loff_t *pos)
{
	struct ct_dialogue *d = &ct_dialogue;
	char line[240] = {};

	if (size >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, from, size))
		return -EFAULT;

	guard(mutex)(&ct_lock);
	if (!d->asking)
		return ct_begin(d, strim(line)) ?: size;

	d->granted = sysfs_streq(line, "done");
	complete(&d->answered);
	return size;
}

static ssize_t ct_run_read(struct file *file, char __user *to, size_t size, loff_t *pos)
{
	struct ct_dialogue *d = &ct_dialogue;
	unsigned int copied;

	if (wait_event_interruptible(d->wait, !kfifo_is_empty(&d->output)))
		return -ERESTARTSYS;

	guard(mutex)(&ct_lock);
	if (kfifo_to_user(&d->output, to, size, &copied))
		return -EFAULT;
	return copied;
}

static int ct_run_open(struct inode *inode, struct file *file)
{
	struct ct_dialogue *d = &ct_dialogue;

	guard(mutex)(&ct_lock);
	if (d->open || d->t.dev)
		return -EBUSY;

	d->open = true;
	kfifo_reset(&d->output);
	return stream_open(inode, file);
}

/* A case goes on to its end by itself, so that dead firmware cannot hold up the script. */
static int ct_run_release(struct inode *inode, struct file *file)
{
	guard(mutex)(&ct_lock);
	ct_dialogue.open = false;
	complete(&ct_dialogue.answered);
	return 0;
}

static __poll_t ct_run_poll(struct file *file, poll_table *table)
{
	poll_wait(file, &ct_dialogue.wait, table);
	return EPOLLOUT | (kfifo_is_empty(&ct_dialogue.output) ? 0 : EPOLLIN | EPOLLRDNORM);
}

static const struct file_operations ct_run_fops = {
	.owner = THIS_MODULE,
	.open = ct_run_open,
	.release = ct_run_release,
	.read = ct_run_read,
	.write = ct_run_write,
	.poll = ct_run_poll,
};

static struct miscdevice ct_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &ct_run_fops,
	.mode = 0600,
};

static int ct_cases_show(struct seq_file *file, void *unused)
{
	for (const struct ct_case *const *subject = ct_subjects; *subject; subject++)
		for (const struct ct_case *test = *subject; test->name; test++)
			seq_printf(file, "%s %s\n", test->name, test->needs);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(ct_cases);

static int ct_add_device(struct ib_device *dev)
{
	struct ct_device *device = kzalloc_obj(*device);

	if (!device)
		return -ENOMEM;

	device->dev = dev;
	ib_set_client_data(dev, &ct_client, device);

	guard(mutex)(&ct_lock);
	list_add(&device->node, &ct_devices);
	return 0;
}

/* Like any consumer, keep the device until all work on it has ended. */
static void ct_remove_device(struct ib_device *dev, void *data)
{
	struct ct_device *device = data;
	bool in_use;

	scoped_guard(mutex, &ct_lock) {
		list_del(&device->node);
		in_use = ct_dialogue.t.dev == dev;
		if (in_use)
			complete_all(&ct_dialogue.t.removing);
	}
	if (in_use)
		flush_work(&ct_dialogue.work);
	kfree(device);
}

static struct ib_client ct_client = {
	.name = KBUILD_MODNAME,
	.add = ct_add_device,
	.remove = ct_remove_device,
};

static int __init ct_init(void)
{
	int err;

	INIT_WORK(&ct_dialogue.work, ct_work);
	INIT_KFIFO(ct_dialogue.output);
	init_completion(&ct_dialogue.answered);
	init_waitqueue_head(&ct_dialogue.wait);

	err = ib_register_client(&ct_client);
	if (err)
		return err;

	err = misc_register(&ct_misc);
	if (err) {
		ib_unregister_client(&ct_client);
		return err;
	}

	ct_directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("cases", 0400, ct_directory, NULL, &ct_cases_fops);
	return 0;
}

static void __exit ct_exit(void)
{
	debugfs_remove(ct_directory);
	misc_deregister(&ct_misc);
	flush_work(&ct_dialogue.work);
	ib_unregister_client(&ct_client);
}

module_init(ct_init);
module_exit(ct_exit);

MODULE_LICENSE("GPL");
