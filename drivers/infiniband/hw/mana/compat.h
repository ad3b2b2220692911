/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Fallbacks for older kernels and RDMA cores; compat_mana.h has those for mana.ko.
 *
 * The driver is written for the newest kernel. Distributions backport single
 * interfaces, so each fallback has a test of its own and relies on no other. A
 * missing macro is found here by #ifndef. For anything else scripts/probe-kernel
 * searches the headers and defines a MANA_NO_*, which only these two files test.
 */
#ifndef _MANA_IB_COMPAT_H
#define _MANA_IB_COMPAT_H

#include <linux/bitfield.h>
#include <linux/hrtimer.h>
#include <linux/minmax.h>
#include <linux/slab.h>
#include <linux/swiotlb.h>
#include <linux/uaccess.h>
#include <linux/workqueue.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <rdma/mana_thread_domain.h>
#include <rdma/uverbs_ioctl.h>

/* The core kernel */

#ifndef __no_context_analysis
#define __no_context_analysis
#endif

#ifndef kzalloc_obj
#define mana_first_gfp(unused, gfp, ...)	gfp
#define kzalloc_obj(obj, ...) \
	kzalloc(sizeof(obj), mana_first_gfp(0, ##__VA_ARGS__, GFP_KERNEL))
#endif

#ifndef FIELD_PREP_CONST
#define FIELD_PREP_CONST(mask, value)	((typeof(mask))(value) << __builtin_ctzll(mask))
#endif

#ifndef in_range
#define in_range(val, start, len)	((u64)(val) - (start) < (len))
#endif

#ifdef MANA_NO_LIST_COUNT
static inline size_t list_count_nodes(struct list_head *head)
{
	struct list_head *node;
	size_t count = 0;

	list_for_each(node, head)
		count++;
	return count;
}
#endif

#ifdef MANA_NO_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

/* No kernel exports the size of the pool from which a device's bounce buffers come. */
static inline size_t mana_bounce_pool_size(struct device *dev)
{
#ifdef CONFIG_SWIOTLB
	return dev->dma_io_tlb_mem->nslabs << IO_TLB_SHIFT;
#else
	return 0;
#endif
}

static inline void mana_copy_dma_coherence(struct device *to, struct device *from)
{
#ifndef MANA_NO_DMA_COHERENT_FLAG
	dev_assign_dma_coherent(to, dev_dma_coherent(from));
#elif defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_DEVICE)
	to->dma_coherent = from->dma_coherent;
#endif
}

#ifdef MANA_NO_SHORT_ASSIGN_STR
#define mana_assign_str(field, source)	__assign_str(field, source)
#else
#define mana_assign_str(field, source)	__assign_str(field)
#endif

#ifdef MANA_NO_DISABLE_WORK
/*
 * cancel_work_sync() alone would let another CPU queue @work again, and our
 * callers go on to free it. queue_work() does nothing while the pending bit is
 * set, so take that bit and keep it. @work must not be cancelled after this:
 * the cancel would wait for the bit for ever.
 */
static inline void disable_work_sync(struct work_struct *work)
{
	while (test_and_set_bit(WORK_STRUCT_PENDING_BIT, work_data_bits(work)))
		cancel_work_sync(work);

	/* The bit is clear while the function runs. */
	flush_work(work);
}
#endif

/* The RDMA core. MANA_IF_*() hold parameters and operations that only newer ones have. */

#ifndef MANA_NO_ITER_H
#include <rdma/iter.h>
#endif

#ifdef MANA_NO_DRIVER_ID
#define RDMA_DRIVER_MANA		MANA_IB_DRIVER_ID
#endif

#ifdef MANA_NO_UMEM_GET_VA
#define ib_umem_get_va			ib_umem_get
#endif

#ifdef MANA_NO_DMAH
#define MANA_IF_DMAH(...)
#else
#define MANA_IF_DMAH(...)		__VA_ARGS__,
#endif

#ifdef MANA_NO_PORT_EVENTS
#define MANA_IF_PORT_EVENTS(...)
#else
#define MANA_IF_PORT_EVENTS(...)	__VA_ARGS__,
#endif

/* The GIDs of a device with a stuck consumer then hold their netdevs. */
#ifdef MANA_NO_DEL_GIDS
static inline void roce_del_all_netdev_gids(struct ib_device *ibdev, u32 port,
					    struct net_device *ndev)
{
}
#endif

/* The last parameter of create_cq, which is NULL for a kernel CQ */
#ifdef MANA_NO_CQ_BUNDLE
#define mana_cq_attrs			ib_udata
#define mana_cq_udata(attrs)		(attrs)
#else
#define mana_cq_attrs			uverbs_attr_bundle
#define mana_cq_udata(attrs)		(&(attrs)->driver_udata)
#endif

/* The last parameter of reg_user_mr_dmabuf */
#ifdef MANA_NO_DMABUF_BUNDLE
#define mana_dmabuf_attrs		ib_udata
#else
#define mana_dmabuf_attrs		uverbs_attr_bundle
#endif

/* The consumer's handler is then ib_qp.event_handler itself, and may be NULL. */
#ifdef MANA_NO_QP_HANDLER_WRAPPER
#define registered_event_handler	event_handler
#endif

#ifdef MANA_NO_PRE_DESTROY_CQ
#define MANA_IF_PRE_DESTROY_CQ(...)

/*
 * Without pre_destroy_cq, ib_free_cq() cancels its polling work before it calls
 * destroy_cq. A completion event in between queues that work again, and it would
 * run on a freed CQ. So destroy_cq cancels it once more, after events have ended.
 * A softirq poller needs nothing: irq_poll_disable() blocks later scheduling.
 */
static inline void mana_cancel_core_poller(struct ib_cq *cq)
{
	if (cq->poll_ctx == IB_POLL_WORKQUEUE || cq->poll_ctx == IB_POLL_UNBOUND_WORKQUEUE)
		cancel_work_sync(&cq->work);
}
#else
#define MANA_IF_PRE_DESTROY_CQ(...)	__VA_ARGS__

static inline void mana_cancel_core_poller(struct ib_cq *cq)
{
}
#endif

/* The driver data of verbs from user space */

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

#ifdef MANA_NO_ROBUST_UDATA
#define MANA_IF_ROBUST_UDATA(...)

/*
 * Such a core lets user space pass driver data to a verb that defines none. It
 * may also undo a failed creation by calling the destroy verb with the creator's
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

#ifdef MANA_NO_UDATA_IN_EMPTY
static inline int ib_is_udata_in_empty(struct ib_udata *udata)
{
	return !udata || ib_is_udata_cleared(udata, 0, udata->inlen) ? 0 : -EOPNOTSUPP;
}
#endif

#ifdef MANA_NO_UDATA_IO
static inline int ib_no_udata_io(struct ib_udata *udata)
{
	int err = ib_is_udata_in_empty(udata);

	if (!err && udata && clear_user(udata->outbuf, udata->outlen))
		return -EFAULT;
	return err;
}
#endif
#endif /* MANA_NO_ROBUST_UDATA */

#endif /* _MANA_IB_COMPAT_H */
