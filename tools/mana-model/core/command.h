/* SPDX-License-Identifier: GPL-2.0 */
/* Firmware commands. */
#ifndef MODEL_CORE_COMMAND_H
#define MODEL_CORE_COMMAND_H

#include "core/base.h"

#define MESSAGE_MAX	4096
#define REQUEST_HEADER	40
#define RESPONSE_HEADER	32

#define STATUS_OK		0U
#define STATUS_MORE_PAGES	0x105U
#define STATUS_INVALID		0xc000000dU
#define STATUS_NO_RESOURCES	0xc000009aU
#define STATUS_UNSUPPORTED	0xffffffffU

enum device_type {
	DEVICE_NONE,
	DEVICE_CHANNEL,
	DEVICE_ETHERNET,
	DEVICE_RNIC,
	DEVICE_TYPES
};

/* Both buffers hold MESSAGE_MAX bytes, include the header, are 8-aligned and padded with zeros. */
struct command {
	const u8 *req;
	u8 *resp;	/* the caller fills in the header and cuts the body to resp_size */
	u32 code;
	u32 req_size;
	u32 resp_size;
	u16 req_version;
	u16 resp_version;
	u16 device;	/* enum device_type, from the header */
};

/* A NULL name ends a table. */
struct command_def {
	const char *name;	/* for the log and the control socket, such as "create_rc_qp" */
	u32 code;
	u32 min_size;		/* of the request */
	enum device_type device;	/* that the header must name; DEVICE_NONE for any */
	u32 (*run)(struct model *m, struct command *cmd);	/* returns the status */
};

/*
 * Records a violation that names the running command. Returns STATUS_INVALID.
 * Use a rule that ends in "in-use" for an object that others still depend on:
 * a driver cannot help that once a destroy command was made to fail.
 */
__printf(3, 4) u32 command_refuse(struct model *m, const char *rule, const char *fmt, ...);

/* Runs one request. Returns the length of the response, or 0 if there is to be none. */
u32 command_execute(struct model *m, const u8 *req, u32 req_size, u8 *resp);

#endif
