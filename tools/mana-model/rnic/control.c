// SPDX-License-Identifier: GPL-2.0
/* Control commands that list QPs, stall their rings and make them fail. */
#include "rnic/qp.h"

#define ERROR_CODE_MAX	0x3ff

static const char *const type_names[] = { "rc", "uc", "ud", "gsi" };

static void add_text(struct json_object *object, const char *name, const char *text)
{
	json_object_object_add(object, name, json_object_new_string(text));
}

static struct json_object *describe_ring(const struct qp_ring *ring)
{
	struct json_object *object = json_object_new_object();

	reply_add(object, "id", ring->wq.id);
	reply_add(object, "size", ring->wq.size);
	reply_add(object, "head", ring->wq.head);
	reply_add(object, "tail", ring->wq.tail);
	json_object_object_add(object, "stalled", json_object_new_boolean(ring->stalled));
	return object;
}

static struct json_object *describe(const struct qp *qp)
{
	struct json_object *object = json_object_new_object();

	reply_add(object, "qpn", qp->number);
	add_text(object, "type", type_names[qp->type]);
	add_text(object, "state", qp_state_names[qp->state]);
	json_object_object_add(object, "kernel", json_object_new_boolean(qp->kernel));
	reply_add(object, "error", qp->failure.code);
	if (!qp_is_datagram(qp)) {
		reply_add(object, "dest_qpn", qp->attr.dest_qpn);
		reply_add(object, "mtu", qp->attr.mtu);
		reply_add(object, "sent_psn", qp->req.sent & ROCE_PSN_MASK);
		reply_add(object, "acked_psn", qp->req.acked & ROCE_PSN_MASK);
		reply_add(object, "expected_psn", qp->resp.psn);
	}
	if (qp->arm.armed)
		reply_add(object, "armed_psn", qp->arm.psn & ROCE_PSN_MASK);
	for (int ring = 0; ring < MANA_RC_RINGS; ring++)
		if (qp_has_ring(qp, ring))
			json_object_object_add(object, qp_ring_names[ring],
					       describe_ring(&qp->ring[ring]));
	return object;
}

static void list_qps(struct model *m, char **args, struct json_object *reply)
{
	struct json_object *array = json_object_new_array();
	GList *list;

	for (list = object_list(m, OBJECT_QP); list; list = g_list_delete_link(list, list))
		json_object_array_add(array, describe(list->data));
	json_object_object_add(reply, "qps", array);
}

/* The QPs that @which names and that have @ring. If there is none, sets the error. */
static GList *select_qps(struct model *m, const char *which, enum mana_rc_ring ring, bool running,
			 struct json_object *reply)
{
	GList *list, *chosen = NULL;
	u64 number = 0;

	if (g_ascii_isdigit(*which) && !control_number(reply, which, MANA_SEQ_MASK, &number))
		return NULL;
	for (list = object_list(m, OBJECT_QP); list; list = g_list_delete_link(list, list)) {
		struct qp *qp = list->data;

		if (qp->number != number && strcmp(which, "all") &&
		    strcmp(which, type_names[qp->type]))
			continue;
		if (qp_has_ring(qp, ring) &&
		    !(running && (qp->state == QP_RESET || qp->state == QP_ERR)))
			chosen = g_list_prepend(chosen, qp);
	}
	if (chosen)
		reply_add(reply, "qps", g_list_length(chosen));
	else
		control_error(reply, "no %sQP with a ring %s matches '%s'",
			      running ? "running " : "", qp_ring_names[ring], which);
	return g_list_reverse(chosen);
}

static bool parse_ring(const char *name, enum mana_rc_ring *ring, struct json_object *reply)
{
	/* ACKs and READ data are taken in by the engine of that ring. */
	if (!strcmp(name, "acks"))
		name = qp_ring_names[MANA_RC_READ_RQ];
	for (*ring = 0; *ring < MANA_RC_RINGS; (*ring)++)
		if (!strcmp(name, qp_ring_names[*ring]))
			return true;
	control_error(reply, "'%s' is not sq, response_sq, mmq, read_rq, acks or rq", name);
	return false;
}

static void set_stalled(struct model *m, char **args, struct json_object *reply, bool stalled)
{
	enum mana_rc_ring ring;
	GList *list;

	if (!parse_ring(args[1], &ring, reply))
		return;
	list = select_qps(m, args[0], ring, false, reply);
	for (; list; list = g_list_delete_link(list, list)) {
		struct qp *qp = list->data;

		qp->ring[ring].stalled = stalled;
		qp_wake(m, qp);
	}
}

static void stall(struct model *m, char **args, struct json_object *reply)
{
	set_stalled(m, args, reply, true);
}

static void resume(struct model *m, char **args, struct json_object *reply)
{
	set_stalled(m, args, reply, false);
}

static void fail_all(struct model *m, GList *list, enum mana_rc_ring ring, u32 code,
		     enum error_report how)
{
	for (; list; list = g_list_delete_link(list, list))
		qp_fail_as(m, list->data, failure_at_head(list->data, ring, code), how);
}

static void inject_error(struct model *m, char **args, struct json_object *reply)
{
	enum error_report how = m->rnic->opt.error_report;
	enum mana_rc_ring ring;
	u64 code;

	if (!parse_ring(args[1], &ring, reply))
		return;
	code = ring < MANA_RC_READ_RQ ? MANA_ERR_TX_MISUSE : MANA_ERR_RX_MISUSE;
	if (args[2] && !control_number(reply, args[2], ERROR_CODE_MAX, &code))
		return;
	if (!code) {
		control_error(reply, "0 is not an error code");
		return;
	}
	fail_all(m, select_qps(m, args[0], ring, true, reply), ring, code,
		 how == REPORT_EVENT ? REPORT_BOTH : how);
}

static void inject_fatal(struct model *m, char **args, struct json_object *reply)
{
	fail_all(m, select_qps(m, args[0], MANA_RC_RQ, true, reply), MANA_RC_RQ, MANA_ERR_RX_PCIE,
		 REPORT_EVENT);
}

const struct control_def rnic_controls[] = {
	{ "qps", "", 0, 0, list_qps },
	{ "qp-stall", "QP RING", 2, 2, stall },
	{ "qp-resume", "QP RING", 2, 2, resume },
	{ "qp-error", "QP RING [CODE]", 2, 3, inject_error },
	{ "qp-fatal", "QP", 1, 1, inject_fatal },
	{}
};
