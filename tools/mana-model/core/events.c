// SPDX-License-Identifier: GPL-2.0
/* The control commands that raise the adapter's events. */
#include "core/internal.h"
#include "eth/ethernet.h"

#define CONFIGURE_TIMEOUT	0x01000000
#define CONFIGURE_LINK_UP	0x02000000
#define CONFIGURE_LINK_DOWN	0x03000000
#define SERVICE_SUSPEND		0x10000000
#define SERVICE_RESUME		0x20000000

static bool channel_listens(struct model *m)
{
	return m->core->channel.eq && !m->core->halted;
}

static void set_link(struct model *m, char **args, struct json_object *reply)
{
	int up = control_word(reply, args[0], "down|up");

	if (up < 0 || (args[1] && control_word(reply, args[1], "silent") < 0))
		return;
	net_set_link(m, up);
	if (!args[1] && channel_listens(m))
		eq_post(m, m->core->channel.eq, EVENT_CONFIGURE,
			up ? CONFIGURE_LINK_UP : CONFIGURE_LINK_DOWN);
}

static void raise_event(struct model *m, char **args, struct json_object *reply)
{
	enum { FPGA, TIMEOUT, SUSPEND, RESUME, RESET };
	int event = control_word(reply, args[0], "fpga|timeout|suspend|resume|reset");
	struct core *core = m->core;
	struct eq *eq = core->channel.eq;

	if (event < 0)
		return;
	if (!channel_listens(m)) {
		control_error(reply, "no driver is listening for events");
		return;
	}

	switch (event) {
	case FPGA:
		eq_post(m, eq, EVENT_RECONFIGURE_FPGA, 0);
		break;
	case TIMEOUT:
		eq_post(m, eq, EVENT_CONFIGURE, CONFIGURE_TIMEOUT | m->opt.timeout_ms);
		break;
	case SUSPEND:
		if (m->opt.suspend_forgets) {
			rnic_ops.reset(m);
			core->suspended = true;
			core->forgotten = core->last_handle;
		}
		eq_post(m, eq, EVENT_SERVICE, SERVICE_SUSPEND);
		break;
	case RESUME:
		core->suspended = false;
		eq_post(m, eq, EVENT_SERVICE, SERVICE_RESUME);
		break;
	case RESET:
		/* mana.ko will free the Ethernet rings without waiting for any response. */
		if (m->opt.dma_after_notice)
			ethernet_reset(m);
		else
			model_forget(m);
		core->halted = true;
		core->channel.sq.stopped = true;
		eq_post(m, eq, EVENT_RESET_REQUEST, 0);
		break;
	}
}

static void throttle(struct model *m, char **args, struct json_object *reply)
{
	int ethernet = args[1] ? control_word(reply, args[1], "rnic|ethernet") : 0;
	u64 count;

	if (ethernet >= 0 && control_number(reply, args[0], UINT32_MAX, &count))
		m->core->throttle_next[ethernet ? DEVICE_ETHERNET : DEVICE_RNIC] = count;
}

const struct control_def event_controls[] = {
	{ "link", "up|down [silent]", 1, 2, set_link },
	{ "event", "fpga|timeout|suspend|resume|reset", 1, 1, raise_event },
	{ "throttle", "COUNT [rnic|ethernet]", 1, 2, throttle },
	{}
};
