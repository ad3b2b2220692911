// SPDX-License-Identifier: GPL-2.0
/*
 * A firmware that keeps count of its objects and logs each command. A test can
 * have it refuse a command, answer it too late, or ignore it.
 *
 * It holds a reference to each page of a ring until the ring is destroyed. If
 * that is ever the only one, the driver has freed memory that DMA could reach.
 */

#include <kunit/static_stub.h>

#include "rig.h"

#define REFUSED		1
#define MORE_PAGES	0x105

static struct fake_object *create(struct rig *rig)
{
	struct fake_object *object = kzalloc(sizeof(*object), GFP_KERNEL | __GFP_NOFAIL);

	object->handle = ++rig->fw.last_handle | BIT_ULL(40);
	list_add(&object->node, &rig->fw.objects);
	return object;
}

struct fake_object *fake_find(struct rig *rig, u64 handle)
{
	struct fake_object *object;

	list_for_each_entry(object, &rig->fw.objects, node)
		if (object->handle == handle)
			return object;
	return NULL;
}

static void check_pages(struct rig *rig, const struct fake_object *region)
{
	u32 i;

	for (i = 0; region->owner && i < region->count; i++)
		if (region->virt[i] && page_ref_count(virt_to_page(region->virt[i])) < 2)
			rig_violation(rig, "a ring was freed while the adapter could write to it");
}

static void free_object(struct rig *rig, struct fake_object *object)
{
	u32 i;

	check_pages(rig, object);
	for (i = 0; i < object->count; i++)
		if (object->virt[i])
			put_page(virt_to_page(object->virt[i]));
	list_del(&object->node);
	kfree(object->dma);
	kfree(object->virt);
	kfree(object);
}

/* An object takes its regions with it. A region that has an owner cannot go alone. */
static u32 destroy(struct rig *rig, __le64 handle)
{
	struct fake_object *object = fake_find(rig, le64_to_cpu(handle)), *other, *next;

	if (!object || object->owner)
		return REFUSED;

	list_for_each_entry_safe(other, next, &rig->fw.objects, node)
		if (other->owner == object)
			free_object(rig, other);
	free_object(rig, object);
	return 0;
}

/* Drop every object, and return how many there were. */
u32 fake_firmware_forget(struct rig *rig)
{
	u32 count;

	for (count = 0; !list_empty(&rig->fw.objects); count++)
		free_object(rig, list_first_entry(&rig->fw.objects, struct fake_object, node));
	return count;
}

/* Addresses that a test has made up belong to no page. */
static u32 append_pages(struct fake_object *region, const __le64 *pages, __le32 le_count)
{
	u32 i, count = le32_to_cpu(le_count);

	if (!region || !count || count > region->total - region->count)
		return REFUSED;

	for (i = 0; i < count; i++, region->count++) {
		u64 dma = le64_to_cpu(pages[i]);

		region->dma[region->count] = dma;
		if (dma >= FAKE_NO_PAGE)
			continue;
		region->virt[region->count] = phys_to_virt(dma);
		get_page(phys_to_page(dma));
	}
	return region->count < region->total ? MORE_PAGES : 0;
}

static u32 create_region(struct rig *rig, const struct mana_cmd_create_region_req *req,
			 struct mana_cmd_handle_resp *resp)
{
	struct fake_object *region = create(rig);

	region->length = le64_to_cpu(req->length);
	region->offset = le32_to_cpu(req->offset);
	region->page_order = le32_to_cpu(req->page_order);
	region->total = le32_to_cpu(req->total_pages);
	region->dma = kcalloc(region->total, sizeof(*region->dma), GFP_KERNEL | __GFP_NOFAIL);
	region->virt = kcalloc(region->total, sizeof(*region->virt), GFP_KERNEL | __GFP_NOFAIL);
	resp->handle = cpu_to_le64(region->handle);
	return append_pages(region, req->pages, req->count);
}

/* The adapter's own view of a ring comes from the region, not from the driver's fields. */
static struct mana_ring adopt(struct rig *rig, struct fake_object *owner, __le64 handle, u32 id)
{
	struct fake_object *region = fake_find(rig, le64_to_cpu(handle));

	if (!region || region->owner || region->count != region->total) {
		rig_violation(rig, "a queue was created on a region that is not ready for it");
		return (struct mana_ring){};
	}

	region->owner = owner;
	return (struct mana_ring){ .pages = region->virt, .mask = region->length - 1, .id = id };
}

static bool too_large(struct rig *rig, __le64 handle, u32 limit)
{
	struct fake_object *region = fake_find(rig, le64_to_cpu(handle));

	return region && region->length > limit;
}

static u32 create_cq(struct rig *rig, const struct mana_cmd_create_cq_req *req,
		     struct mana_cmd_object_resp *resp)
{
	struct rig_cq *cq = rig->fw.new_cq;
	struct fake_object *object;
	struct mana_ring ring;

	if (too_large(rig, req->region, rig->fw.cq_limit))
		return REFUSED;

	if (!cq && rig->fw.new_qp)
		cq = rig_add_ring(rig);
	object = create(rig);
	ring = adopt(rig, object, req->region, cq ? cq->id : FAKE_CORE_CQ);
	if (cq) {
		cq->mem = ring;
		cq->entries = (ring.mask + 1) / 64;
		cq->produced = cq->entries;
	}
	resp->handle = cpu_to_le64(object->handle);
	resp->id = cpu_to_le32(ring.id);
	return 0;
}

static u32 create_qp(struct rig *rig, const __le64 *regions, const u8 *rings, u32 count,
		     struct mana_cmd_create_qp_resp *resp)
{
	struct rig_qp *qp = rig->fw.new_qp;
	struct fake_object *object;
	u32 i;

	object = create(rig);
	object->qp = qp;
	for (i = 0; i < count; i++) {
		u32 id = qp ? qp->shape.ids[rings[i]] : FAKE_CORE_RING;
		struct mana_ring ring = adopt(rig, object, regions[i], id);

		if (qp)
			qp->rings[rings[i]] = ring;
		resp->ids[i] = cpu_to_le32(id);
	}
	object->qpn = qp ? qp->shape.ids[RRESP] : 0;
	resp->handle = cpu_to_le64(object->handle);
	return 0;
}

static u32 set_qp_state(struct rig *rig, const struct mana_cmd_set_qp_req *req)
{
	struct fake_object *object = fake_find(rig, le64_to_cpu(req->handle));

	if (!object)
		return REFUSED;
	rig->fw.last_change = *req;
	if (object->qp && le64_to_cpu(req->mask) & IB_QP_STATE)
		fake_enter(object->qp, le32_to_cpu(req->state), le32_to_cpu(req->sq_psn));
	return 0;
}

static u32 report_caps(struct rig *rig, struct mana_cmd_caps_resp *resp)
{
	resp->max_qp = cpu_to_le32(4096);
	resp->max_cq = cpu_to_le32(FAKE_CQ_IDS);
	resp->max_inbound_reads = cpu_to_le32(16);
	resp->max_outbound_reads = cpu_to_le32(8);
	resp->requester_sq_size = cpu_to_le32(BIT(24));
	resp->requester_rq_size = cpu_to_le32(BIT(24));
	resp->max_send_sge = cpu_to_le32(30);
	resp->max_recv_sge = cpu_to_le32(rig->fw.max_recv_sge);
	resp->features = cpu_to_le64(rig->fw.features);
	return 0;
}

static bool has_queues(struct rig *rig)
{
	struct fake_object *object;

	list_for_each_entry(object, &rig->fw.objects, node)
		if (object->owner)
			return true;
	return false;
}

/* Returns the status. */
static u32 execute(struct rig *rig, u32 code, const void *req, void *resp)
{
	static const u8 rc_rings[] = { SREQ, SRESP, MMQ, RREQ, RRESP };
	static const u8 ud_rings[] = { SREQ, RRESP };
	const struct mana_cmd_add_pages_req *add = req;
	const struct mana_cmd_handle_req *on_handle = req;
	struct mana_cmd_create_mr_resp *mr = resp;

	switch (code) {
	case MANA_CMD_GET_CAPS:
		return report_caps(rig, resp);
	case MANA_CMD_CREATE_MR:
		/* The first is the PD's own, for bus addresses. */
		mr->lkey = cpu_to_le32(rig->pd ? RIG_MR_KEY & ~0xff : rig->fw.dma_key);
		fallthrough;
	case MANA_CMD_CREATE_ADAPTER:
	case MANA_CMD_CREATE_PD:
		((struct mana_cmd_handle_resp *)resp)->handle = cpu_to_le64(create(rig)->handle);
		return 0;
	case MANA_CMD_CREATE_REGION:
		return create_region(rig, req, resp);
	case MANA_CMD_ADD_PAGES:
		return append_pages(fake_find(rig, le64_to_cpu(add->region)), add->pages,
				    add->count);
	case MANA_CMD_DESTROY_EQ:
		return 0;
	case MANA_CMD_CREATE_CQ:
		return create_cq(rig, req, resp);
	case MANA_CMD_CREATE_RC_QP:
		return create_qp(rig, ((const struct mana_cmd_create_rc_req *)req)->regions,
				 rc_rings, ARRAY_SIZE(rc_rings), resp);
	case MANA_CMD_CREATE_UD_QP:
		return create_qp(rig, ((const struct mana_cmd_create_ud_req *)req)->regions,
				 ud_rings, ARRAY_SIZE(ud_rings), resp);
	case MANA_CMD_SET_QP_STATE:
		return set_qp_state(rig, req);
	case MANA_CMD_TEST_EQE:
		complete(&rig->mana.gc.eq_test_event);
		return 0;
	case MANA_CMD_VF_COUNTERS:
		return fake_find(rig, le64_to_cpu(on_handle->handle)) ? 0 : REFUSED;
	case MANA_CMD_DESTROY_ADAPTER:
		if (has_queues(rig))
			return REFUSED;
		fallthrough;
	case MANA_CMD_DESTROY_PD:
	case MANA_CMD_DESTROY_MR:
	case MANA_CMD_DESTROY_REGION:
		return destroy(rig, on_handle->handle);
	case MANA_CMD_DESTROY_CQ:
	case MANA_CMD_DESTROY_QP:
	case MANA_CMD_DESTROY_UD_QP:
		return destroy(rig, ((const struct mana_cmd_object_req *)req)->handle);
	default:
		return 0;
	}
}

static const char *word_for(u32 code, const struct mana_cmd_set_qp_req *req)
{
	static const char * const states[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	switch (code) {
	case MANA_CMD_SET_QP_STATE:
		return le64_to_cpu(req->mask) & IB_QP_STATE ? states[le32_to_cpu(req->state)] :
							      "modify";
	case MANA_CMD_CREATE_REGION:
		return "+region";
	case MANA_CMD_ADD_PAGES:
		return "pages";
	case MANA_CMD_DESTROY_REGION:
		return "-region";
	case MANA_CMD_CREATE_CQ:
		return "+cq";
	case MANA_CMD_DESTROY_CQ:
		return "-cq";
	case MANA_CMD_CREATE_RC_QP:
	case MANA_CMD_CREATE_UD_QP:
		return "+qp";
	case MANA_CMD_DESTROY_QP:
	case MANA_CMD_DESTROY_UD_QP:
		return "-qp";
	case MANA_CMD_DESTROY_MR:
		return "-mr";
	case MANA_CMD_DESTROY_PD:
		return "-pd";
	default:
		return "other";
	}
}

/* The commands since the last call, in the words of EXPECT_COMMANDS(). */
const char *fake_commands(struct rig *rig)
{
	strscpy(rig->text, skip_spaces(seq_buf_str(&rig->fw.log)));
	seq_buf_clear(&rig->fw.log);
	return rig->text;
}

/* Of the commands with @code, obey the next @skip, and give the @count after those @answer. */
void fake_script(struct rig *rig, u32 code, enum fake_answer answer, u32 skip, u32 count)
{
	rig->fw.script = (struct fake_script){ code, answer, skip, count };
}

static enum fake_answer next_answer(struct fake_script *script, u32 code)
{
	if (!script->count || (script->code != FAKE_ANY && script->code != code))
		return FAKE_OBEY;
	if (script->skip) {
		script->skip--;
		return FAKE_OBEY;
	}
	script->count--;
	return script->answer;
}

int mana_gd_send_request(struct gdma_context *gc, u32 req_size, const void *request,
			 u32 resp_size, void *response)
{
	const struct mana_cmd_req *req = request;
	struct mana_cmd_resp *resp = response;
	u32 code = le32_to_cpu(req->req.code);
	enum fake_answer answer;
	const char *word;
	struct rig *rig;
	u32 status;

	KUNIT_STATIC_STUB_REDIRECT(mana_gd_send_request, gc, req_size, request, resp_size,
				   response);
	might_sleep();

	rig = container_of(gc, struct rig, mana.gc);
	word = word_for(code, request);
	if (rig->on_command)
		rig->on_command(rig, word);

	answer = next_answer(&rig->fw.script, code);
	if (answer == FAKE_SILENT) {
		seq_buf_printf(&rig->fw.log, " %s?", word);
		return -ETIMEDOUT;
	}

	if (answer == FAKE_LATE) {
		void *unseen __free(kfree) = kzalloc(resp_size, GFP_KERNEL | __GFP_NOFAIL);

		execute(rig, code, request, unseen);
		rig->fw.late = *req;
		seq_buf_printf(&rig->fw.log, " %s?", word);
		return -ETIMEDOUT;
	}

	status = answer == FAKE_REFUSE ? REFUSED : execute(rig, code, request, response);
	seq_buf_printf(&rig->fw.log, " %s%s", word, status == REFUSED ? "!" : "");

	/* mana.ko takes a late answer for that of the next command. */
	if (rig->fw.late.activity) {
		req = &rig->fw.late;
		status = 0;
	}
	resp->resp.code = req->req.code;
	resp->activity = req->activity;
	resp->status = cpu_to_le32(status);
	rig->fw.late.activity = 0;
	return status == REFUSED ? -EPROTO : 0;
}

void fake_firmware_init(struct rig *rig)
{
	struct fake_firmware *fw = &rig->fw;

	INIT_LIST_HEAD(&fw->objects);
	seq_buf_init(&fw->log, fw->log_text, sizeof(fw->log_text));
	fw->features = BIT(4) | BIT(7) | BIT(8) | BIT(9) | BIT(14);
	fw->max_recv_sge = 15;
	fw->dma_key = RIG_DMA_KEY;
	fw->cq_limit = U32_MAX;
}
