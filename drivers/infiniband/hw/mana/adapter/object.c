// SPDX-License-Identifier: GPL-2.0
/*
 * The list of an adapter's firmware objects. With it, removal can destroy them all
 * although a stuck consumer never calls the destroy verbs. If it does call them
 * later, each gets the result that was recorded.
 */

#include "adapter/cmd.h"

static int mana_send_destroy(struct mana_adapter *ad, const struct mana_object *obj)
{
	struct mana_cmd_object_req req = {
		.adapter = cpu_to_le64(ad->handle),
		.handle = cpu_to_le64(obj->handle),
	};
	struct mana_cmd_resp resp;

	switch (obj->destroy_code) {
	case MANA_CMD_FREE_RANGE:
		return mana_ib_doorbell_free(ad, obj->handle);
	case MANA_CMD_DESTROY_CQ:
	case MANA_CMD_DESTROY_QP:
	case MANA_CMD_DESTROY_UD_QP:
		return mana_cmd(ad, obj->destroy_code, req, resp);
	default:
		return mana_ib_cmd_on_handle(ad, obj->destroy_code, obj->handle);
	}
}

static bool mana_object_destroy(struct mana_adapter *ad, struct mana_object *obj, bool may_keep)
{
	guard(mutex)(&ad->objects_lock);

	if (list_empty(&obj->node))
		return true;

	obj->result = mana_send_destroy(ad, obj);
	if (may_keep && obj->result && obj->result != -ETIMEDOUT)
		return false;

	/* A process could otherwise prolong a removal at will. */
	if (current->flags & PF_KTHREAD)
		WRITE_ONCE(ad->progress, jiffies);
	scoped_guard(spinlock, &ad->objects_list_lock)
		list_del_init(&obj->node);
	return true;
}

/* Returns the command's result. Whatever that is, the caller may free @obj. */
int mana_ib_object_destroy(struct mana_adapter *ad, struct mana_object *obj)
{
	mana_object_destroy(ad, obj, false);
	return obj->result;
}

/*
 * For user space, which can try again. Returns false, and keeps @obj, if the
 * firmware refused; but not during removal, when the core lets no destroy fail.
 * Either way obj->result has the command's result.
 */
bool mana_ib_object_try_destroy(struct mana_adapter *ad, struct mana_object *obj)
{
	return mana_object_destroy(ad, obj, !mana_removing(ad));
}

/*
 * Move an object, which keeps its place in the list. This waits for no command. The result of an
 * unplug's command moves too, so @from counts as destroyed, and its verb waits for no reset.
 */
void mana_ib_object_move(struct mana_adapter *ad, struct mana_object *to, struct mana_object *from)
{
	guard(spinlock)(&ad->objects_list_lock);

	*to = *from;
	from->result = 0;
	if (list_empty(&from->node))
		INIT_LIST_HEAD(&to->node);
	else
		list_replace_init(&from->node, &to->node);
}

/*
 * Newest first, since an object can depend only on older ones. A consumer may still call verbs,
 * whose commands would name destroyed objects, so only this task can send any from here on.
 */
void mana_ib_objects_destroy_all(struct mana_adapter *ad)
{
	struct mana_object *obj, copy;
	int err;

	guard(mutex)(&ad->objects_lock);
	scoped_guard(mutex, &ad->cmd_lock)
		ad->closer = current;

	/* The first object stays the first during its command, but may be moved in memory. */
	while (!list_empty(&ad->objects)) {
		scoped_guard(spinlock, &ad->objects_list_lock)
			copy = *list_first_entry(&ad->objects, struct mana_object, node);
		err = mana_send_destroy(ad, &copy);

		guard(spinlock)(&ad->objects_list_lock);
		obj = list_first_entry(&ad->objects, struct mana_object, node);
		obj->result = err;
		list_del_init(&obj->node);
	}
}
