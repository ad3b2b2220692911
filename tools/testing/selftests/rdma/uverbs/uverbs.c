// SPDX-License-Identifier: GPL-2.0
/* The device file and its ioctl. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "uverbs.h"

#define ATTRS_MAX	10
#define UNMAPPED	((void *)8)

struct call {
	union {
		struct ib_uverbs_ioctl_hdr hdr;
		u8 room[sizeof(struct ib_uverbs_ioctl_hdr) +
			ATTRS_MAX * sizeof(struct ib_uverbs_attr)];
	};
};

static struct ib_uverbs_attr *add(struct call *call, u16 id, u16 len, u64 data)
{
	struct ib_uverbs_attr *attr = &call->hdr.attrs[call->hdr.num_attrs++];

	*attr = (struct ib_uverbs_attr){ .attr_id = id, .len = len, .data = data,
					 .flags = UVERBS_ATTR_F_MANDATORY };
	return attr;
}

/* Input of up to eight bytes travels in the attribute itself. */
static void add_in(struct call *call, u16 id, const void *data, u16 len)
{
	u64 value = 0;

	if (len > sizeof(value))
		value = (uintptr_t)data;
	else if (data != UNMAPPED)
		memcpy(&value, data, len);
	if (len)
		add(call, id, len, value);
}

static void add_out(struct call *call, u16 id, void *data, u16 len)
{
	if (len)
		add(call, id, len, (uintptr_t)data);
}

void (*before_each_command)(void);

static int invoke(struct context *ctx, struct call *call, u16 object, u16 method)
{
	if (before_each_command)
		before_each_command();
	call->hdr.length = sizeof(call->hdr) + call->hdr.num_attrs * sizeof(*call->hdr.attrs);
	call->hdr.object_id = object;
	call->hdr.method_id = method;
	call->hdr.driver_id = RDMA_DRIVER_MANA;
	return ioctl(ctx->fd, RDMA_VERBS_IOCTL, call) ? errno : 0;
}

/* Given this command by ioctl, the RDMA core takes its number for a list of descriptors. */
static int write_get_context(struct context *ctx, struct request *req)
{
	void *page = pages(PAGE);
	void *response = page + PAGE - req->result_len - (req->bad_out ? 0 : req->out_len);
	struct {
		struct ib_uverbs_cmd_hdr hdr;
		u64 response;
	} cmd = {
		{ req->command, sizeof(cmd) / 4, (req->result_len + req->out_len) / 4 },
		(uintptr_t)response,
	};
	int error = write(ctx->fd, &cmd, sizeof(cmd)) < 0 ? errno : 0;

	if (!error) {
		memcpy(&req->result, response, req->result_len);
		memcpy(&req->out, response + req->result_len, req->out_len);
	}
	munmap(page, 2 * PAGE);
	return error;
}

bool one_device(void)
{
	static int answer = -1;

	if (answer < 0)
		answer = !!access("/sys/class/infiniband/" ETHERNET, F_OK);
	return answer;
}

int submit(struct context *ctx, struct request *req)
{
	struct call call = {};

	if (one_device() && !strcmp(ctx->name, RNIC) &&
	    req->command == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ))
		req->in.cq.comp_mask |= MANA_IB_CREATE_RNIC_CQ;

	memset(&req->result, 0, sizeof(req->result));
	memset(&req->out, UNTOUCHED, sizeof(req->out));
	if (req->command == IB_USER_VERBS_CMD_GET_CONTEXT)
		return write_get_context(ctx, req);
	add(&call, UVERBS_ATTR_WRITE_CMD, sizeof(u64), req->command);
	add_in(&call, UVERBS_ATTR_CORE_IN, &req->core, req->core_len);
	add_out(&call, UVERBS_ATTR_CORE_OUT, &req->result, req->result_len);
	add_in(&call, UVERBS_ATTR_UHW_IN, req->bad_in ? UNMAPPED : &req->in, req->in_len);
	add_out(&call, UVERBS_ATTR_UHW_OUT, req->bad_out ? UNMAPPED : &req->out, req->out_len);
	return invoke(ctx, &call, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
}

int attempt(struct context *ctx, struct request req)
{
	return submit(ctx, &req);
}

u32 create(struct context *ctx, struct request req)
{
	int error = submit(ctx, &req);

	if (error)
		fail("command %#x on %s gave %s", req.command, ctx->name, errno_name(error));
	return handle_of(&req);
}

int destroy(struct context *ctx, enum kind kind, u32 handle)
{
	struct call call = {};

	if (kind != KIND_DM)
		return attempt(ctx, req_destroy(kind, handle));
	add(&call, UVERBS_ATTR_FREE_DM_HANDLE, 0, handle);
	return invoke(ctx, &call, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE);
}

int device_open(const char *name)
{
	if (one_device())
		name = RNIC;
	for (int i = 0; i < 16; i++) {
		const char *found = read_line("/sys/class/infiniband_verbs/uverbs%d/ibdev", i);
		char path[40];
		int fd;

		if (!found || strcmp(found, name))
			continue;
		snprintf(path, sizeof(path), "/dev/infiniband/uverbs%d", i);
		fd = open(path, O_RDWR);
		CHECK(fd >= 0);
		return fd;
	}
	fail("there is no RDMA device %s", name);
}

int context_open(struct context *ctx, const char *name)
{
	struct request req = req_context();
	int error;

	*ctx = (struct context){ .name = name, .fd = device_open(name) };
	error = submit(ctx, &req);
	if (error) {
		close(ctx->fd);
		return error;
	}
	ctx->async_fd = req.result.context.async_fd;
	ctx->features = req.out.context.comp_mask;
	ctx->doorbells = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, ctx->fd, 0);
	CHECK(ctx->doorbells != MAP_FAILED);
	return 0;
}

void context_close(struct context *ctx)
{
	munmap(ctx->doorbells, PAGE);
	close(ctx->async_fd);
	close(ctx->fd);
}

int next_event(struct context *ctx, int ms)
{
	struct pollfd ready = { .fd = ctx->async_fd, .events = POLLIN };
	struct ib_uverbs_async_event_desc event;

	if (poll(&ready, 1, ms) != 1 || read(ctx->async_fd, &event, sizeof(event)) < 0)
		return -1;
	return event.event_type;
}

struct keys keys_of(const struct request *req)
{
	return (struct keys){ req->result.mr.mr_handle, req->result.mr.lkey, req->result.mr.rkey };
}

struct keys register_buffer(struct context *ctx, u32 pd, void *buf, size_t bytes)
{
	struct request req = req_mr(pd, buf, bytes, (uintptr_t)buf, ACCESS_ALL);

	MUST(submit(ctx, &req));
	return keys_of(&req);
}

int alloc_dm(struct context *ctx, u64 length, u32 log_align, u32 *handle)
{
	struct call call = {};
	struct ib_uverbs_attr *new = add(&call, UVERBS_ATTR_ALLOC_DM_HANDLE, 0, 0);
	int error;

	add(&call, UVERBS_ATTR_ALLOC_DM_LENGTH, sizeof(length), length);
	add(&call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, sizeof(log_align), log_align);
	error = invoke(ctx, &call, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC);
	*handle = new->data;
	return error;
}

int reg_dm(struct context *ctx, u32 pd, u32 dm, u64 offset, u64 length, u32 access,
	   struct keys *keys)
{
	struct call call = {};
	struct ib_uverbs_attr *new = add(&call, UVERBS_ATTR_REG_DM_MR_HANDLE, 0, 0);
	int error;

	add(&call, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, 0, pd);
	add(&call, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, 0, dm);
	add(&call, UVERBS_ATTR_REG_DM_MR_OFFSET, sizeof(offset), offset);
	add(&call, UVERBS_ATTR_REG_DM_MR_LENGTH, sizeof(length), length);
	add(&call, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, sizeof(access), access);
	add_out(&call, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, &keys->lkey, sizeof(keys->lkey));
	add_out(&call, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, &keys->rkey, sizeof(keys->rkey));
	error = invoke(ctx, &call, UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG);
	keys->handle = new->data;
	return error;
}

int reg_dmabuf(struct context *ctx, u32 pd, int fd, u64 offset, u64 length, u64 iova, u32 access,
	       struct keys *keys)
{
	struct call call = {};
	struct ib_uverbs_attr *new = add(&call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0, 0);
	int error;

	add(&call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, 0, pd);
	add(&call, UVERBS_ATTR_REG_DMABUF_MR_OFFSET, sizeof(offset), offset);
	add(&call, UVERBS_ATTR_REG_DMABUF_MR_LENGTH, sizeof(length), length);
	add(&call, UVERBS_ATTR_REG_DMABUF_MR_IOVA, sizeof(iova), iova);
	add(&call, UVERBS_ATTR_REG_DMABUF_MR_FD, sizeof(fd), (u32)fd);
	add(&call, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, sizeof(access), access);
	add_out(&call, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &keys->lkey, sizeof(keys->lkey));
	add_out(&call, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &keys->rkey, sizeof(keys->rkey));
	error = invoke(ctx, &call, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR);
	keys->handle = new->data;
	return error;
}

int dmabuf_create(size_t bytes, void **buf)
{
	int memory = memfd_create("dma-buf", MFD_ALLOW_SEALING);
	struct udmabuf_create args = { .memfd = memory, .size = bytes };
	int device = open("/dev/udmabuf", O_RDWR), fd;

	CHECK(memory >= 0 && device >= 0);
	CHECK(!ftruncate(memory, bytes) && !fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(device, UDMABUF_CREATE, &args);
	*buf = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	CHECK(fd >= 0 && *buf != MAP_FAILED);
	close(device);
	close(memory);
	return fd;
}
