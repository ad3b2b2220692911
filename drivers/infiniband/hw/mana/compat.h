/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What Linux 6.12 lacks. The driver is written for the newest kernel. Where the
 * preprocessor cannot tell that something is missing, scripts/probe-kernel
 * looks in the headers and defines a MANA_NO_*. No other file tests those.
 */
#ifndef _MANA_IB_COMPAT_H
#define _MANA_IB_COMPAT_H

#include <linux/uaccess.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#ifndef __no_context_analysis
#define __no_context_analysis
#endif

/* The RDMA core. MANA_IF_*() hold parameters and operations that only newer ones have. */

#ifdef MANA_NO_DMAH
#define MANA_IF_DMAH(...)
#else
#define MANA_IF_DMAH(...)		__VA_ARGS__,
#endif

#ifdef MANA_NO_PORT_EVENTS
#define MANA_IF_PORT_EVENTS(...)
#else
#define MANA_IF_PORT_EVENTS(...)	__VA_ARGS__
#endif

#ifdef MANA_NO_UMEM_GET_VA
#define ib_umem_get_va			ib_umem_get
#endif

#ifdef MANA_NO_ROBUST_UDATA
#define MANA_IF_ROBUST_UDATA(...)

static inline int mana_udata_read(struct ib_udata *udata, void *cmd, size_t size, size_t least)
{
	int err;

	if (udata->inlen < least)
		return -EINVAL;

	err = copy_struct_from_user(cmd, size, udata->inbuf, udata->inlen);
	return err == -E2BIG ? -EOPNOTSUPP : err;
}

static inline int mana_udata_write(struct ib_udata *udata, const void *resp, size_t size)
{
	size = min(size, udata->outlen);
	if (copy_to_user(udata->outbuf, resp, size) ||
	    clear_user(udata->outbuf + size, udata->outlen - size))
		return -EFAULT;
	return 0;
}

/*
 * Such a core promises programs no check of driver data that a verb does not
 * define. It may also undo a creation by a destroy verb with the creator's
 * data, and that must not fail.
 */
static inline int mana_udata_ignore(struct ib_udata *udata)
{
	return 0;
}

#define ib_no_udata_io			mana_udata_ignore
#define ib_is_udata_in_empty		mana_udata_ignore
#else
#define MANA_IF_ROBUST_UDATA(...)	__VA_ARGS__
#endif

#ifndef ib_copy_validate_udata_in
#define ib_copy_validate_udata_in(udata, cmd, last) \
	mana_udata_read(udata, &(cmd), sizeof(cmd), offsetofend(typeof(cmd), last))
#endif

#ifndef ib_copy_validate_udata_in_cm
#define ib_copy_validate_udata_in_cm(udata, cmd, last, known) ({		\
	typeof(cmd) *__cmd = &(cmd);						\
										\
	ib_copy_validate_udata_in(udata, *__cmd, last) ?:			\
		__cmd->comp_mask & ~(known) ? -EOPNOTSUPP : 0;			\
})
#endif

#ifndef ib_respond_udata
#define ib_respond_udata(udata, resp)	mana_udata_write(udata, &(resp), sizeof(resp))
#endif

/* mana.ko, which only the adapter layer sees. cmd.h has included its headers. */
#ifdef _MANA_IB_CMD_H

/*
 * Without an auxiliary device of its own, the RNIC comes with the Ethernet
 * device's, and registering it with the firmware is left to us.
 */
#ifdef MANA_NO_RDMA_ADEV
#define MANA_SHARED_ADEV		true
#define mana_rnic_register		mana_gd_register_device
#define mana_rnic_deregister		mana_gd_deregister_device
#else
#define MANA_SHARED_ADEV		false

static inline int mana_rnic_register(struct gdma_dev *gd)
{
	return 0;
}

static inline void mana_rnic_deregister(struct gdma_dev *gd)
{
}
#endif

/* All ports then share EQs, which last as long as the Ethernet device. */
#ifdef MANA_NO_PORT_EQS
static inline int mana_create_eq(struct mana_port_context *vport)
{
	return 0;
}

static inline void mana_destroy_eq(struct mana_port_context *vport)
{
}
#endif

static inline u32 mana_vport_eq_id(const struct mana_port_context *vport, u32 vector)
{
#ifdef MANA_NO_PORT_EQS
	return vport->ac->eqs[vector].eq->id;
#else
	return vport->eqs[vector % vport->num_queues].eq->id;
#endif
}

#ifdef MANA_NO_VPORT_CHECK
#define mana_cfg_vport(vport, pdn, db_page, check) ({				\
	(void)(check);								\
	mana_cfg_vport(vport, pdn, db_page);					\
})
#endif

/* Every vector is then set up for good. */
#ifdef MANA_NO_VECTOR_REFS
static inline struct gdma_irq_context *mana_gd_get_gic(struct gdma_context *gc, bool bitmap,
						       int *vector)
{
	return NULL;
}

static inline void mana_gd_put_gic(struct gdma_context *gc, bool bitmap, int vector)
{
}
#endif

static inline bool mana_takes_huge_pages(const struct gdma_context *gc)
{
#ifdef GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB
	return gc->pf_cap_flags1 & GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB;
#else
	return false;
#endif
}

/* An unknown command is then reported like any other refusal. */
#ifndef GDMA_STATUS_CMD_UNSUPPORTED
static inline int mana_send_request(struct gdma_context *gc, u32 req_size, const void *req,
				    u32 resp_size, struct mana_cmd_resp *resp)
{
	int err = mana_gd_send_request(gc, req_size, req, resp_size, resp);

	if (err == -EPROTO && le32_to_cpu(resp->status) == MANA_CMD_STATUS_UNSUPPORTED)
		return -EOPNOTSUPP;
	return err;
}

#define mana_gd_send_request		mana_send_request
#endif

#endif /* _MANA_IB_CMD_H */
#endif /* _MANA_IB_COMPAT_H */
