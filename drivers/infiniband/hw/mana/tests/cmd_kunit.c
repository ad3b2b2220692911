// SPDX-License-Identifier: GPL-2.0
/* Which of the answers that mana.ko passes on are believed. */

#include <kunit/static_stub.h>
#include <kunit/test.h>
#include <kunit/test-bug.h>

#include "adapter/cmd.h"

#define HANDLE	0x1122334455667788ULL
#define PDN	77

/* What becomes of the next command */
struct channel {
	int result;
	bool uncopied;
	bool no_echo;
	bool first;	/* no command of this kind has been answered before */
	u32 status;
	u32 activity_skew;
	u32 code_skew;
};

/* In place of mana.ko's */
static int send_request(struct gdma_context *gc, u32 req_len, const void *req,
			u32 resp_len, void *resp)
{
	const struct channel *channel = kunit_get_current_test()->priv;
	struct mana_cmd_object_resp *answer = resp;
	const struct mana_cmd_req *asked = req;

	if (channel->uncopied)
		return channel->result;

	answer->hdr.status = cpu_to_le32(channel->status);
	answer->handle = cpu_to_le64(HANDLE);
	answer->id = cpu_to_le32(PDN);
	if (!channel->no_echo) {
		answer->hdr.activity = asked->activity;
		answer->hdr.resp.code = asked->req.code;
		le32_add_cpu(&answer->hdr.activity, channel->activity_skew);
		le32_add_cpu(&answer->hdr.resp.code, channel->code_skew);
	}
	return channel->result;
}

/* A command that fails must leave its caller's variables alone. */
static void expect_result(struct kunit *test, int err, struct channel channel)
{
	struct mana_adapter *ad = kunit_kzalloc(test, sizeof(*ad), GFP_KERNEL);
	struct mana_pd_spec spec = {};
	struct mana_object pd = { .handle = 1 }, earlier;
	struct channel honest = {};
	u32 pdn = 1;

	KUNIT_ASSERT_NOT_NULL(test, ad);
	init_rwsem(&ad->users);
	mutex_init(&ad->cmd_lock);
	mutex_init(&ad->objects_lock);
	spin_lock_init(&ad->objects_list_lock);
	INIT_LIST_HEAD(&ad->objects);
	kunit_activate_static_stub(test, mana_gd_send_request, send_request);
	if (!channel.first) {
		test->priv = &honest;
		KUNIT_ASSERT_EQ(test, mana_ib_cmd_create_pd(ad, &spec, &earlier, &pdn), 0);
		pdn = 1;
	}
	test->priv = &channel;
	KUNIT_EXPECT_EQ(test, mana_ib_cmd_create_pd(ad, &spec, &pd, &pdn), err);
	KUNIT_EXPECT_EQ(test, pd.handle, err ? 1 : HANDLE);
	KUNIT_EXPECT_EQ(test, pdn, err ? 1 : PDN);
	test->priv = NULL;
}

#define EXPECT_RESULT(test, err, ...)	expect_result(test, err, (struct channel){ __VA_ARGS__ })

static void own_answer_is_believed(struct kunit *test)
{
	EXPECT_RESULT(test, 0);
	EXPECT_RESULT(test, -EPROTO, .result = -EPROTO, .status = 1);
}

static void answer_need_not_echo_the_request(struct kunit *test)
{
	EXPECT_RESULT(test, 0, .no_echo = true);
	EXPECT_RESULT(test, -EPROTO, .no_echo = true, .result = -EPROTO, .status = 1);
	EXPECT_RESULT(test, 0, .first = true, .activity_skew = 1, .code_skew = 1);
}

static void answer_to_another_command_counts_as_none(struct kunit *test)
{
	EXPECT_RESULT(test, -ETIMEDOUT, .activity_skew = 1);
	EXPECT_RESULT(test, -ETIMEDOUT, .code_skew = 1);
	EXPECT_RESULT(test, -ETIMEDOUT, .activity_skew = 1, .result = -EPROTO, .status = 1);
}

static void answer_that_was_never_copied_counts_as_none(struct kunit *test)
{
	EXPECT_RESULT(test, -ETIMEDOUT, .uncopied = true);
	EXPECT_RESULT(test, -ETIMEDOUT, .uncopied = true, .result = -EPROTO);
}

static void failure_to_send_keeps_its_errno(struct kunit *test)
{
	EXPECT_RESULT(test, -EINVAL, .uncopied = true, .result = -EINVAL);
	EXPECT_RESULT(test, -ETIMEDOUT, .uncopied = true, .result = -ETIMEDOUT);
}

static struct kunit_case cmd_cases[] = {
	KUNIT_CASE(own_answer_is_believed),
	KUNIT_CASE(answer_need_not_echo_the_request),
	KUNIT_CASE(answer_to_another_command_counts_as_none),
	KUNIT_CASE(answer_that_was_never_copied_counts_as_none),
	KUNIT_CASE(failure_to_send_keeps_its_errno),
	{}
};

static struct kunit_suite cmd_suite = {
	.name = "mana_ib_cmd",
	.test_cases = cmd_cases,
};

kunit_test_suite(cmd_suite);
