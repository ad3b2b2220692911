// SPDX-License-Identifier: GPL-2.0
/* Dispatch of firmware commands, their log, and the faults that can be put into them. */
#include "core/internal.h"
#include "eth/ethernet.h"

#define LOG_MAX		16384
#define LOG_BYTES	152	/* of a request's body: all but lists of pages and strings */
#define FAULTS_MAX	64

enum fault_kind { FAULT_NONE, FAULT_REFUSE, FAULT_IGNORE, FAULT_MUTE };
enum echo { ECHO_REQUEST, ECHO_NOTHING, ECHO_JUNK };
enum health { FIRMWARE_ALIVE, FIRMWARE_DEAD, FIRMWARE_DEAD_BUT_ETHERNET };

static const char *const fault_names[] = {
	[FAULT_REFUSE] = "refuse",
	[FAULT_IGNORE] = "ignore",
	[FAULT_MUTE] = "mute",
};

struct fault {
	enum fault_kind kind;
	const struct command_def *def;	/* NULL for any */
	u64 skip;
	u64 count;
};

struct log_entry {
	const char *name;
	u32 code, size, status;
	u16 version, device;
	enum fault_kind fault;
	u8 body[LOG_BYTES];
};

struct firmware {
	GQueue log;
	u64 log_lost;
	GArray *faults;
	u64 faults_fired;
	enum health health;
};

void firmware_create(struct model *m)
{
	m->core->firmware = g_new0(struct firmware, 1);
	m->core->firmware->faults = g_array_new(false, false, sizeof(struct fault));
}

void firmware_destroy(struct model *m)
{
	g_queue_clear_full(&m->core->firmware->log, g_free);
	g_array_unref(m->core->firmware->faults);
	g_free(m->core->firmware);
}

/* By @name, or by @code if that is NULL. */
static const struct command_def *command_find(const char *name, u32 code)
{
	const struct command_def *const tables[] = {
		device_commands, region_commands, memory_commands, ethernet_commands,
		rnic_ops.commands,
	};

	for (u32 i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct command_def *def = tables[i]; def->name; def++)
			if (name ? !strcmp(def->name, name) : def->code == code)
				return def;
	return NULL;
}

u32 command_refuse(struct model *m, const char *rule, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	violation_va(m, rule, fmt, args);
	va_end(args);
	return STATUS_INVALID;
}

/* mana.ko sends this every two seconds. Counting or logging it would make tests depend on time. */
static bool is_periodic(const struct command *cmd)
{
	return cmd->code == CMD_ETHERNET_STATISTICS;
}

static enum fault_kind pick_fault(struct model *m, const struct command *cmd,
				  const struct command_def *def)
{
	struct firmware *firmware = m->core->firmware;
	enum fault_kind kind = FAULT_NONE;

	if (firmware->health == FIRMWARE_DEAD ||
	    (firmware->health == FIRMWARE_DEAD_BUT_ETHERNET && cmd->device != DEVICE_ETHERNET))
		return FAULT_IGNORE;
	if (m->core->suspended && def && def->device == DEVICE_RNIC)
		return FAULT_REFUSE;

	for (u32 i = firmware->faults->len; i--;) {
		struct fault *fault = &g_array_index(firmware->faults, struct fault, i);

		if (fault->def ? fault->def != def : is_periodic(cmd))
			continue;
		if (fault->skip) {
			fault->skip--;
			continue;
		}
		kind = fault->kind;
		if (!--fault->count)
			g_array_remove_index(firmware->faults, i);
	}
	firmware->faults_fired += kind != FAULT_NONE;
	return kind;
}

static u32 dispatch(struct model *m, struct command *cmd, const struct command_def *def)
{
	const struct mana_cmd_req *hdr = (const void *)cmd->req;

	if (!def)
		return STATUS_UNSUPPORTED;
	if (hdr->req.hdr_type || !cmd->req_version || le32_to_cpu(hdr->req.size) != cmd->req_size ||
	    cmd->resp_size < RESPONSE_HEADER || cmd->resp_size > MESSAGE_MAX)
		return command_refuse(m, "command-header",
				      "type %u, version %u, size %u for %u bytes, response size %u",
				      le32_to_cpu(hdr->req.hdr_type), cmd->req_version,
				      le32_to_cpu(hdr->req.size), cmd->req_size, cmd->resp_size);
	if (cmd->req_size < def->min_size)
		return command_refuse(m, "command-size", "%u bytes, not %u", cmd->req_size,
				      def->min_size);
	if (def->device && cmd->device != def->device)
		return command_refuse(m, "device", "sent to type %u, not %u", cmd->device,
				      def->device);
	if (def->device == DEVICE_RNIC && !m->core->functions[DEVICE_RNIC].registered)
		return command_refuse(m, "device", "the RNIC is not registered");
	return def->run(m, cmd);
}

static void log_command(struct model *m, const struct command *cmd, u32 status,
			enum fault_kind fault)
{
	struct firmware *firmware = m->core->firmware;
	struct log_entry *entry;

	if (fault)
		model_log(m, "injected: %s %s", fault_names[fault], m->core->command);
	if (is_periodic(cmd))
		return;
	if (firmware->log.length == LOG_MAX) {
		g_free(g_queue_pop_head(&firmware->log));
		firmware->log_lost++;
	}
	entry = g_new(struct log_entry, 1);
	*entry = (struct log_entry){ m->core->command, cmd->code, cmd->req_size, status,
				     cmd->req_version, cmd->device, fault };
	memcpy(entry->body, cmd->req + REQUEST_HEADER, LOG_BYTES);
	g_queue_push_tail(&firmware->log, entry);
}

u32 command_execute(struct model *m, const u8 *req, u32 req_size, u8 *resp)
{
	u64 in[MESSAGE_MAX / sizeof(u64)] = {}, out[MESSAGE_MAX / sizeof(u64)] = {};
	const struct mana_cmd_req *hdr = (const void *)in;
	struct mana_cmd_resp *response = (void *)out;
	struct core *core = m->core;
	const struct command_def *def;
	enum fault_kind fault;
	struct command cmd;
	u32 status, len;

	if (req_size < REQUEST_HEADER || req_size > MESSAGE_MAX)
		return 0;
	memcpy(in, req, req_size);
	cmd = (struct command){
		.req = (const u8 *)in,
		.resp = (u8 *)out,
		.code = le32_to_cpu(hdr->req.code),
		.req_size = req_size,
		.resp_size = le32_to_cpu(hdr->resp.size),
		.req_version = le16_to_cpu(hdr->req.version),
		.resp_version = le16_to_cpu(hdr->resp.version),
		.device = (u16)le32_to_cpu(hdr->dev_id),
	};
	def = command_find(NULL, cmd.code);
	fault = pick_fault(m, &cmd, def);

	core->command = def ? def->name : "unknown";
	if (fault == FAULT_NONE || fault == FAULT_MUTE)
		status = dispatch(m, &cmd, def);
	else
		status = m->opt.failure_status;
	log_command(m, &cmd, status, fault);
	core->command = NULL;

	core->count.commands++;
	if (fault == FAULT_IGNORE || fault == FAULT_MUTE) {
		core->count.commands_unanswered++;
		core->unanswered = true;
		return 0;
	}
	core->refused |= fault == FAULT_REFUSE;
	core->count.commands_failed += status != STATUS_OK && status != STATUS_MORE_PAGES;

	*response = (struct mana_cmd_resp){ hdr->resp, hdr->dev_id, hdr->activity,
					    cpu_to_le32(status) };
	response->resp.id = hdr->req.id;
	if (m->opt.echo != ECHO_REQUEST && !(def && def->device == DEVICE_ETHERNET)) {
		u32 bound = m->opt.echo == ECHO_JUNK ? INT32_MAX : 1;

		response->resp.code = cpu_to_le32(model_random(m, bound));
		response->activity = cpu_to_le32(model_random(m, bound));
	}
	len = CLAMP(cmd.resp_size, RESPONSE_HEADER, MESSAGE_MAX);
	memcpy(resp, out, len);
	return len;
}

static struct json_object *entry_to_json(const struct log_entry *entry)
{
	struct json_object *json = json_object_new_object();
	char hex[2 * LOG_BYTES + 1] = "";

	for (u32 i = 0; i < MIN(entry->size - REQUEST_HEADER, LOG_BYTES); i++)
		sprintf(hex + 2 * i, "%02x", entry->body[i]);
	reply_add_text(json, "name", entry->name);
	reply_add(json, "code", entry->code);
	reply_add(json, "version", entry->version);
	reply_add(json, "device", entry->device);
	reply_add(json, "size", entry->size);
	reply_add(json, "status", entry->status);
	reply_add_text(json, "body", hex);
	if (entry->fault)
		reply_add_text(json, "fault", fault_names[entry->fault]);
	return json;
}

static void show_commands(struct model *m, char **args, struct json_object *reply)
{
	struct firmware *firmware = m->core->firmware;
	const GList *item = firmware->log.head;
	struct json_object *list;

	if (args[0] && control_word(reply, args[0], "clear") < 0)
		return;
	list = json_object_new_array();
	for (; item; item = item->next)
		json_object_array_add(list, entry_to_json(item->data));
	json_object_object_add(reply, "commands", list);
	reply_add(reply, "lost", firmware->log_lost);
	if (args[0]) {
		g_queue_clear_full(&firmware->log, g_free);
		firmware->log_lost = 0;
	}
}

static void add_fault(struct model *m, enum fault_kind kind, char **args,
		      struct json_object *reply)
{
	struct fault fault = { .kind = kind, .count = 1 };
	GArray *faults = m->core->firmware->faults;
	u64 code, nth = 1;

	if (parse_number(args[0], 0, UINT32_MAX, &code))
		fault.def = command_find(NULL, code);
	else
		fault.def = command_find(args[0], 0);

	if (!fault.def && strcmp(args[0], "any")) {
		control_error(reply, "there is no firmware command '%s'", args[0]);
	} else if (args[1] && (!parse_number(args[1], 1, UINT32_MAX, &nth) ||
			       (args[2] && !parse_number(args[2], 1, UINT32_MAX, &fault.count)))) {
		control_error(reply, "NTH and COUNT are numbers from 1");
	} else if (faults->len == FAULTS_MAX) {
		control_error(reply, "at most %u faults can wait", FAULTS_MAX);
	} else {
		fault.skip = nth - 1;
		g_array_append_val(faults, fault);
	}
}

static void refuse(struct model *m, char **args, struct json_object *reply)
{
	add_fault(m, FAULT_REFUSE, args, reply);
}

static void ignore(struct model *m, char **args, struct json_object *reply)
{
	add_fault(m, FAULT_IGNORE, args, reply);
}

static void mute(struct model *m, char **args, struct json_object *reply)
{
	add_fault(m, FAULT_MUTE, args, reply);
}

static void show_faults(struct model *m, char **args, struct json_object *reply)
{
	struct firmware *firmware = m->core->firmware;

	if (args[0] && control_word(reply, args[0], "clear") < 0)
		return;
	reply_add(reply, "waiting", firmware->faults->len);
	reply_add(reply, "fired", firmware->faults_fired);
	if (args[0]) {
		g_array_set_size(firmware->faults, 0);
		firmware->faults_fired = 0;
	}
}

static void set_health(struct model *m, char **args, struct json_object *reply)
{
	int health = control_word(reply, args[0], "alive|dead|dead-but-ethernet");

	if (health >= 0)
		m->core->firmware->health = health;
}

const struct control_def firmware_controls[] = {
	{ "commands", "[clear]", 0, 1, show_commands },
	{ "refuse", "COMMAND|any [NTH [COUNT]]", 1, 3, refuse },
	{ "ignore", "COMMAND|any [NTH [COUNT]]", 1, 3, ignore },
	{ "mute", "COMMAND|any [NTH [COUNT]]", 1, 3, mute },
	{ "faults", "[clear]", 0, 1, show_faults },
	{ "firmware", "alive|dead|dead-but-ethernet", 1, 1, set_health },
	{}
};
