// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/vfio.h>

#include "core/pci.h"
#include "server/vfio_user.h"

#define HEADER		16
#define ACCESS_HEADER	16	/* offset, region and count of a read or write */
#define ACCESS_MAX	4096
#define BODY_MAX	(ACCESS_HEADER + ACCESS_MAX)

#define FLAG_TYPE	GENMASK(3, 0)
#define FLAG_REPLY	1
#define FLAG_NO_REPLY	BIT(4)
#define FLAG_ERROR	BIT(5)

#define DMA_READ	11

#define UNMAP_ALL	BIT(1)
/* A writable range this large is no ROM or small device buffer. */
#define RAM_MIN		(32 << 20)

struct ram_file {
	dev_t device;
	ino_t inode;
	size_t size;
	u8 *memory;
};

struct message {
	const u8 *body;
	u32 size;
	int *fds;	/* a handler that keeps one leaves -1 in its place */
	u32 fd_count;
	u8 reply[BODY_MAX];
	u32 reply_size;
};

static int negotiate(struct vfio_user *vfio, struct message *msg)
{
	static const char capabilities[] =
		"{\"capabilities\":{\"max_msg_fds\":" G_STRINGIFY(STREAM_FDS_MAX)
		",\"max_data_xfer_size\":" G_STRINGIFY(ACCESS_MAX) "}}";

	if (get_le16(msg->body))
		return -ENOTSUP;
	put_le32(msg->reply, 0);	/* version 0.0 */
	memcpy(msg->reply + 4, capabilities, sizeof(capabilities));
	msg->reply_size = 4 + sizeof(capabilities);
	return 0;
}

static const struct ram_file *ram_file_get(struct vfio_user *vfio, int fd)
{
	struct ram_file file;
	struct stat st;

	if (fstat(fd, &st))
		return NULL;
	for (u32 i = 0; i < vfio->files->len; i++) {
		const struct ram_file *known = &g_array_index(vfio->files, struct ram_file, i);

		if (known->device == st.st_dev && known->inode == st.st_ino &&
		    known->size == (size_t)st.st_size)
			return known;
	}
	file = (struct ram_file){ st.st_dev, st.st_ino, st.st_size };
	file.memory = mmap(NULL, file.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (file.memory == MAP_FAILED)
		return NULL;
	g_array_append_val(vfio->files, file);
	return &g_array_index(vfio->files, struct ram_file, vfio->files->len - 1);
}

static void give_up(struct vfio_user *vfio, const char *why)
{
	model_log(vfio->m, "error: %s", why);
	vfio->ended = true;
	vfio->failed = true;
}

static int map_memory(struct vfio_user *vfio, struct message *msg)
{
	u64 offset = get_le64(msg->body + 8), addr = get_le64(msg->body + 16);
	bool writable = get_le32(msg->body + 4) & VFIO_DMA_MAP_FLAG_WRITE;
	u64 size = get_le64(msg->body + 24);
	const struct ram_file *file;

	if (!msg->fd_count) {
		if (writable && size >= RAM_MIN)
			give_up(vfio, "guest RAM is not shared: use memory-backend-memfd,share=on");
		return 0;
	}
	file = ram_file_get(vfio, msg->fds[0]);
	if (!file)
		return -errno;
	if (!size || size > file->size || offset > file->size - size)
		return -EINVAL;
	dma_map_remove(vfio->map, addr, size);
	return dma_map_add(vfio->map, addr, size, file->memory + offset, writable) ? 0 : -EINVAL;
}

static int unmap_memory(struct vfio_user *vfio, struct message *msg)
{
	if (get_le32(msg->body + 4) & UNMAP_ALL)
		dma_map_remove(vfio->map, 0, UINT64_MAX);
	else
		dma_map_remove(vfio->map, get_le64(msg->body + 8), get_le64(msg->body + 16));
	memcpy(msg->reply, msg->body, 24);
	msg->reply_size = 24;
	return 0;
}

static int reply_words(struct message *msg, const u32 *words, u32 size)
{
	for (u32 i = 0; i < size / sizeof(*words); i++)
		put_le32(msg->reply + 4 * i, words[i]);
	msg->reply_size = size;
	return 0;
}

static int device_info(struct vfio_user *vfio, struct message *msg)
{
	const u32 info[4] = {
		sizeof(info), VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET,
		VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS,
	};

	return reply_words(msg, info, sizeof(info));
}

static u32 region_size(u32 index)
{
	switch (index) {
	case VFIO_PCI_BAR0_REGION_INDEX:
		return BAR0_BYTES;
	case VFIO_PCI_BAR4_REGION_INDEX:
		return BAR4_BYTES;
	case VFIO_PCI_CONFIG_REGION_INDEX:
		return PCI_CONFIG_BYTES;
	default:
		return 0;
	}
}

/* No region can be mapped: a doorbell would be plain memory, and QEMU would stop posting writes. */
static int region_info(struct vfio_user *vfio, struct message *msg)
{
	u32 index = get_le32(msg->body + 8), size = region_size(index);
	const u32 info[8] = {
		sizeof(info), size ? VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE : 0,
		index, 0, size,
	};

	return index < VFIO_PCI_NUM_REGIONS ? reply_words(msg, info, sizeof(info)) : -EINVAL;
}

static int irq_info(struct vfio_user *vfio, struct message *msg)
{
	u32 index = get_le32(msg->body + 8);
	const u32 info[4] = {
		sizeof(info), VFIO_IRQ_INFO_EVENTFD, index,
		index == VFIO_PCI_MSIX_IRQ_INDEX ? VECTORS_MAX : 0,
	};

	return index < VFIO_PCI_NUM_IRQS ? reply_words(msg, info, sizeof(info)) : -EINVAL;
}

static void set_vector(struct vfio_user *vfio, u32 vector, int fd)
{
	if (vfio->vectors[vector] >= 0)
		close(vfio->vectors[vector]);
	vfio->vectors[vector] = fd;
}

static int set_irqs(struct vfio_user *vfio, struct message *msg)
{
	u32 flags = get_le32(msg->body + 4), index = get_le32(msg->body + 8);
	u32 start = get_le32(msg->body + 12), count = get_le32(msg->body + 16);

	if (index != VFIO_PCI_MSIX_IRQ_INDEX)
		return count ? -EINVAL : 0;
	if (!(flags & VFIO_IRQ_SET_ACTION_TRIGGER))
		return -ENOTSUP;
	if (flags & VFIO_IRQ_SET_DATA_NONE && !count) {
		start = 0;
		count = VECTORS_MAX;
	} else if (!(flags & VFIO_IRQ_SET_DATA_EVENTFD)) {
		return -ENOTSUP;
	}
	if (start > VECTORS_MAX || count > VECTORS_MAX - start ||
	    (msg->fd_count && msg->fd_count != count))
		return -EINVAL;

	for (u32 i = 0; i < count; i++) {
		set_vector(vfio, start + i, msg->fd_count ? msg->fds[i] : -1);
		if (msg->fd_count)
			msg->fds[i] = -1;
	}
	return 0;
}

struct access {
	u32 region, offset, count;
};

static bool parse_access(struct message *msg, struct access *access)
{
	u64 offset = get_le64(msg->body);
	u32 size;

	*access = (struct access){ get_le32(msg->body + 8), offset, get_le32(msg->body + 12) };
	size = region_size(access->region);
	memcpy(msg->reply, msg->body, ACCESS_HEADER);
	msg->reply_size = ACCESS_HEADER;
	return access->count <= ACCESS_MAX && offset <= size && access->count <= size - offset;
}

static int read_region(struct vfio_user *vfio, struct message *msg)
{
	u8 *data = msg->reply + ACCESS_HEADER;
	struct access access;

	if (!parse_access(msg, &access))
		return -EINVAL;
	if (access.region == VFIO_PCI_CONFIG_REGION_INDEX)
		pci_config_read(vfio->m, access.offset, data, access.count);
	else if (access.region == VFIO_PCI_BAR0_REGION_INDEX)
		bar0_read(vfio->m, access.offset, data, access.count);
	else
		memset(data, 0, access.count);
	msg->reply_size += access.count;
	return 0;
}

static int write_region(struct vfio_user *vfio, struct message *msg)
{
	const u8 *data = msg->body + ACCESS_HEADER;
	struct access access;

	if (!parse_access(msg, &access) || access.count != msg->size - ACCESS_HEADER)
		return -EINVAL;
	if (access.region == VFIO_PCI_CONFIG_REGION_INDEX)
		pci_config_write(vfio->m, access.offset, data, access.count);
	else if (access.region == VFIO_PCI_BAR0_REGION_INDEX)
		bar0_write(vfio->m, access.offset, data, access.count);
	return 0;
}

static int reset_device(struct vfio_user *vfio, struct message *msg)
{
	model_reset(vfio->m);
	return 0;
}

/* By command number. A handler returns 0 or a negative errno. */
static const struct handler {
	int (*run)(struct vfio_user *vfio, struct message *msg);
	u32 min_size;
} handlers[] = {
	[1] = { negotiate, 4 },
	[2] = { map_memory, 32 },
	[3] = { unmap_memory, 24 },
	[4] = { device_info, 16 },
	[5] = { region_info, 32 },
	[7] = { irq_info, 16 },
	[8] = { set_irqs, 20 },
	[9] = { read_region, ACCESS_HEADER },
	[10] = { write_region, ACCESS_HEADER },
	[13] = { reset_device, 0 },
};

static void serve(struct vfio_user *vfio, const u8 *header, bool has_fds)
{
	u32 command = get_le16(header + 2), flags = get_le32(header + 8);
	struct message msg;
	u8 answer[HEADER];
	int error;

	if (vfio->asked && (flags & FLAG_TYPE) == FLAG_REPLY && command == DMA_READ) {
		vfio->asked = false;
		return;
	}

	msg.body = header + HEADER;
	msg.size = get_le32(header + 4) - HEADER;
	msg.fds = vfio->stream.fds;
	msg.fd_count = has_fds ? vfio->stream.fd_count : 0;
	msg.reply_size = 0;

	if (flags & FLAG_TYPE || command >= ARRAY_SIZE(handlers) || !handlers[command].run)
		error = -ENOTSUP;
	else if (msg.size < handlers[command].min_size)
		error = -EINVAL;
	else
		error = handlers[command].run(vfio, &msg);
	if (has_fds)
		stream_close_fds(&vfio->stream);
	if (error) {
		model_log(vfio->m, "vfio-user: command %u: %s", command, g_strerror(-error));
		msg.reply_size = 0;
	}
	if (flags & FLAG_NO_REPLY)
		return;

	memcpy(answer, header, 4);
	put_le32(answer + 4, HEADER + msg.reply_size);
	put_le32(answer + 8, FLAG_REPLY | (error ? FLAG_ERROR : 0));
	put_le32(answer + 12, -error);
	stream_put(&vfio->stream, answer, sizeof(answer));
	stream_put(&vfio->stream, msg.reply, msg.reply_size);
}

void vfio_user_input(struct vfio_user *vfio)
{
	struct stream *stream = &vfio->stream;
	u32 at = 0;

	if (stream->fd < 0) {
		int fd = socket_accept(vfio->listener);

		if (fd >= 0)
			stream_open(stream, fd);
		return;
	}
	if (!stream_fill(stream))
		vfio->ended = true;

	while (!vfio->ended && stream->in->len - at >= HEADER) {
		const u8 *header = stream->in->data + at;
		u32 size = get_le32(header + 4);

		if (size < HEADER || size > HEADER + BODY_MAX) {
			give_up(vfio, "the client does not speak vfio-user");
			break;
		}
		if (stream->in->len - at < size)
			break;
		at += size;
		/* The kernel ends a read with the message that carries descriptors. */
		serve(vfio, header, at >= stream->fds_end);
	}
	stream_consume(stream, at);
}

void vfio_user_flush(struct vfio_user *vfio)
{
	if (!stream_flush(&vfio->stream))
		vfio->ended = true;
}

struct pollfd vfio_user_poll(const struct vfio_user *vfio)
{
	if (vfio->stream.fd < 0)
		return (struct pollfd){ vfio->listener, POLLIN };
	return stream_poll(&vfio->stream, true);
}

void vfio_user_interrupt(struct vfio_user *vfio, u32 vector)
{
	if (vfio->vectors[vector] < 0)
		return;
	eventfd_write(vfio->vectors[vector], 1);
	vfio->raised |= BIT(vector);
	vfio->unsettled = true;
}

/*
 * One thread of QEMU both reads the eventfds and serves our requests. So once it has read
 * them, its reply to a request, here for no bytes, shows that it has also acted on them.
 */
bool vfio_user_settle(struct vfio_user *vfio)
{
	u8 request[HEADER + ACCESS_HEADER] = {};

	if (vfio->asked || !vfio->unsettled)
		return !vfio->asked;

	for (u32 vector = 0; vector < VECTORS_MAX; vector++) {
		struct pollfd event = { vfio->vectors[vector], POLLIN };

		if (vfio->raised & BIT(vector) && !poll(&event, 1, 0))
			vfio->raised &= ~BIT(vector);
	}
	vfio->unsettled = vfio->raised;
	vfio->asked = true;
	put_le16(request + 2, DMA_READ);
	put_le32(request + 4, sizeof(request));
	stream_put(&vfio->stream, request, sizeof(request));
	return false;
}

bool vfio_user_open(struct vfio_user *vfio, struct model *m, const char *path)
{
	*vfio = (struct vfio_user){
		.m = m,
		.stream.fd = -1,
		.map = dma_map_new(),
		.files = g_array_new(false, false, sizeof(struct ram_file)),
	};
	memset(vfio->vectors, -1, sizeof(vfio->vectors));
	vfio->listener = socket_listen(path);
	return vfio->listener >= 0;
}

void vfio_user_close(struct vfio_user *vfio)
{
	for (u32 vector = 0; vector < VECTORS_MAX; vector++)
		set_vector(vfio, vector, -1);
	for (u32 i = 0; i < vfio->files->len; i++) {
		const struct ram_file *file = &g_array_index(vfio->files, struct ram_file, i);

		munmap(file->memory, file->size);
	}
	g_array_unref(vfio->files);
	dma_map_free(vfio->map);
	stream_close(&vfio->stream);
	if (vfio->listener >= 0)
		close(vfio->listener);
}
