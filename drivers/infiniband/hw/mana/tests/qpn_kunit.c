// SPDX-License-Identifier: GPL-2.0
/*
 * Avoiding QP numbers that a peer may still remember. The driver's table of them outlasts a
 * test, so each test has a range of numbers to itself.
 */

#include "rig.h"

/* A firmware that hands out the lowest free number. The nth of the range is first + 4 * n. */
struct numbers {
	u32 first;
	unsigned long others;	/* bit n: another task's QP has the nth number */
	unsigned long change;	/* those that it takes or gives up just before... */
	u32 change_at;		/* ...this create command, counting from 1 */
	u32 creates;
};

static bool in_use(struct rig *rig, u32 qpn)
{
	struct fake_object *object;

	list_for_each_entry(object, &rig->fw.objects, node)
		if (object->qpn == qpn)
			return true;
	return false;
}

static void offer(struct rig *rig, u32 n)
{
	struct numbers *numbers = rig->context;
	u32 i, *ids = rig->fw.new_qp->shape.ids;

	for (i = 0; i < FAKE_RINGS; i++)
		ids[i] = numbers->first + 4 * n + ids[i] % 4;
}

static void offer_the_lowest(struct rig *rig, const char *word)
{
	struct numbers *numbers = rig->context;
	u32 n = 0;

	if (strcmp(word, "+qp"))
		return;

	if (++numbers->creates == numbers->change_at)
		numbers->others ^= numbers->change;
	while (numbers->others & BIT(n) || in_use(rig, numbers->first + 4 * n))
		n++;
	offer(rig, n);
}

static struct numbers *use_range(struct kunit *test, u32 first)
{
	struct numbers *numbers = kunit_kzalloc(test, sizeof(*numbers), GFP_KERNEL);
	struct rig *rig = test->priv;

	KUNIT_ASSERT_NOT_NULL(test, numbers);
	numbers->first = first;
	rig->context = numbers;
	rig->on_command = offer_the_lowest;
	return numbers;
}

/* Create a QP and destroy it in @state, which is INIT for a connection that was never finished. */
static u32 next_number(struct kunit *test, const struct rig_shape *shape, enum ib_qp_state state)
{
	struct rig_qp *qp = rig_create_qp(test, shape);
	struct numbers *numbers = qp->rig->context;
	u32 n = (qp->ibqp->qp_num - numbers->first) / 4;

	if (state != IB_QPS_RESET)
		rig_enter(qp, state);
	rig_destroy_qp(qp);
	return n;
}

static void number_of_an_unfinished_connection_is_not_used_again(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct rig_qp *qp;
	u32 i;

	use_range(test, 0x7000);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_EQ(test, next_number(test, &shape, IB_QPS_INIT), i);

	/* One that its consumer has closed is free at once. */
	for (i = 0; i < 2; i++) {
		qp = rig_connected(test, &shape);
		KUNIT_EXPECT_EQ(test, qp->ibqp->qp_num, 0x700c);
		rig_stop(qp);
		rig_destroy_qp(qp);
	}
}

/* Consumers reconnect at the same time, and NVMe may create all its queues in parallel. */
static void stale_number_is_avoided_whenever_another_task_takes_or_frees_one(struct kunit *test)
{
	const unsigned long stale = BIT(0) | BIT(1) | BIT(3);
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct numbers *numbers = use_range(test, 0x7100);
	unsigned long before, after;
	u32 n, step;

	shape.send_cq = rig_cq(test, 256);
	shape.recv_cq = shape.send_cq;
	numbers->others = BIT(2);
	for_each_set_bit(n, &stale, 4)
		KUNIT_ASSERT_EQ(test, next_number(test, &shape, IB_QPS_INIT), n);

	/* Undisturbed, a QP takes at most five commands: itself, three placeholders and itself. */
	for (step = 2; step <= 6; step++) {
		for (before = 0; before < BIT(4); before++) {
			for (after = 0; after < BIT(4); after++) {
				*numbers = (struct numbers){ numbers->first, before,
							     before ^ after, step };
				n = next_number(test, &shape, IB_QPS_RESET);
				KUNIT_ASSERT_FALSE_MSG(test, stale & BIT(n),
						       "%#lx became %#lx at command %u",
						       before, after, step);
			}
		}
	}
}

static void stale_number_is_taken_if_the_firmware_has_room_for_no_other(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct numbers *numbers = use_range(test, 0x7200);

	next_number(test, &shape, IB_QPS_INIT);
	numbers->creates = 0;

	/* The QP, a placeholder for its number, a second one that is refused, and the QP again */
	fake_script(test->priv, MANA_CMD_CREATE_RC_QP, FAKE_REFUSE, 2, 1);
	KUNIT_EXPECT_EQ(test, next_number(test, &shape, IB_QPS_RESET), 0);
	KUNIT_EXPECT_EQ(test, numbers->creates, 4);
}

/* Each placeholder gets a fresh number, and the real QP the stale one every time. */
static void offer_in_turn(struct rig *rig, const char *word)
{
	struct numbers *numbers = rig->context;

	if (!strcmp(word, "+qp"))
		offer(rig, numbers->creates++ % 2);
}

static void stale_number_is_taken_in_the_end_if_the_firmware_insists(struct kunit *test)
{
	struct rig_shape shape = rig_shape(test, IB_QPT_RC);
	struct numbers *numbers = use_range(test, 0x7300);
	struct rig *rig = test->priv;

	next_number(test, &shape, IB_QPS_INIT);
	numbers->creates = 0;
	rig->on_command = offer_in_turn;
	KUNIT_EXPECT_EQ(test, next_number(test, &shape, IB_QPS_RESET), 0);
	KUNIT_EXPECT_EQ(test, numbers->creates, 1 + 2 * 64);
}

static struct kunit_case qpn_cases[] = {
	KUNIT_CASE(number_of_an_unfinished_connection_is_not_used_again),
	KUNIT_CASE(stale_number_is_avoided_whenever_another_task_takes_or_frees_one),
	KUNIT_CASE(stale_number_is_taken_if_the_firmware_has_room_for_no_other),
	KUNIT_CASE(stale_number_is_taken_in_the_end_if_the_firmware_insists),
	{}
};

RIG_SUITE("mana_ib_qpn", qpn_cases);
