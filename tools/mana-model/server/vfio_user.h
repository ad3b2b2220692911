/* SPDX-License-Identifier: GPL-2.0 */
/* The server side of vfio-user, as much of it as QEMU uses for this device. */
#ifndef MODEL_SERVER_VFIO_USER_H
#define MODEL_SERVER_VFIO_USER_H

#include "core/model.h"
#include "server/stream.h"

struct vfio_user {
	struct model *m;
	int listener;
	struct stream stream;
	struct dma_map *map;
	GArray *files;		/* guest RAM, each file mapped once */
	int vectors[VECTORS_MAX];	/* eventfds, or -1 */
	u32 raised;		/* vectors that QEMU may not have read yet */
	bool unsettled;		/* it may not have passed one on to the CPU yet */
	bool asked;		/* and owes us a reply */
	bool ended;		/* the one client has gone */
	bool failed;		/* and it was not in good order */
};

/* False with errno set on failure. vfio_user_close() is due either way. */
bool vfio_user_open(struct vfio_user *vfio, struct model *m, const char *path);
void vfio_user_close(struct vfio_user *vfio);
struct pollfd vfio_user_poll(const struct vfio_user *vfio);
void vfio_user_input(struct vfio_user *vfio);
void vfio_user_flush(struct vfio_user *vfio);
void vfio_user_interrupt(struct vfio_user *vfio, u32 vector);
/* Whether every interrupt has reached the CPU. If not, flush, and ask again after input. */
bool vfio_user_settle(struct vfio_user *vfio);

#endif
