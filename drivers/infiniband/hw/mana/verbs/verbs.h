/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The verbs objects. They call down into the kernel data path (datapath.h) and
 * the adapter layer (adapter.h).
 *
 * Lock order: mana_ib_cq.rings_lock; then mana_ib_qp.mutex, mana_ib_pd.raw_lock or
 * mana_ib_dev.lists_lock; then mana_ib_dev.state_lock; then the lock of mana_ib_dev.qps;
 * then those of the data path; then mana_ib_qp.faults.lock.
 */
#ifndef _MANA_IB_VERBS_H
#define _MANA_IB_VERBS_H

#include <linux/dmapool.h>
#include <linux/idr.h>
#include <linux/sched/mm.h>
#include <rdma/ib_verbs.h>
#include <rdma/mana-abi.h>
#include <rdma/uverbs_ioctl.h>

#include "adapter/adapter.h"
#include "datapath/datapath.h"
#include "verbs/ops.h"

/*
 * Kernel consumers make their objects when they reconnect. Reclaim that started I/O
 * could then wait for that very connection.
 */
DEFINE_LOCK_GUARD_0(mana_noio, _T->flags = memalloc_noio_save(),
		    memalloc_noio_restore(_T->flags), unsigned int flags)

/*
 * No other driver gives the firmware more addresses. The core's table is larger, because a
 * deleted GID keeps its slot until its last connection has ended.
 */
#define MANA_MAX_GIDS		16
#define MANA_GID_TABLE_SIZE	128

/*
 * Adapters in service take a CQ and work queues of this many entries, and no more is known to work.
 * Consumers size their queues by the device's attributes, and few try again with less. So those
 * offer this much, and the firmware decides on a request for more.
 */
#define MANA_SAFE_ENTRIES	2048

/* Of a kernel CQ. SMC-R asks for this many, whatever max_cqe says. */
#define MANA_MAX_CQE		32768

/*
 * Return @err to a kernel consumer, and log why. Most pass on only the number, and
 * some not even that.
 */
#define mana_refuse(ibdev, err, format, ...) ({					\
	ibdev_notice_ratelimited(ibdev, "refused " format "\n", ##__VA_ARGS__);	\
	err;									\
})

/**
 * enum mana_dma_mode - what the machine's DMA asks of the driver
 * @MANA_DMA_COHERENT: nothing
 * @MANA_DMA_SYNC: syncs, because it is bounced or is not coherent
 * @MANA_DMA_SYNC_UNALIGNED: the same, and a bounce buffer may lose its offset in the page
 */
enum mana_dma_mode {
	MANA_DMA_COHERENT,
	MANA_DMA_SYNC,
	MANA_DMA_SYNC_UNALIGNED,
};

/**
 * struct mana_ib_port - what is mirrored from a port's netdev, under RTNL
 * @mac: as given to the firmware
 * @ndev: the netdev that has its addresses; only for comparison
 * @up: the state of its link
 * @mtu: the largest IB MTU within the netdev's, in bytes
 * @gids: how many the firmware has; under the lock of the core's GID table instead
 * @leaving: a retired GID on which set-ups may still finish; written under that lock too
 * @dev: its device, once @notifier is registered
 * @notifier: keeps the rest current
 * @follower: moves @notifier to each namespace that the netdev goes to
 */
struct mana_ib_port {
	u8 mac[ETH_ALEN];
	const struct net_device *ndev;
	bool up;
	u32 mtu;
	u32 gids;
	const struct ib_gid_attr *leaving;
	struct mana_ib_dev *dev;
	struct notifier_block notifier;
	struct netdev_net_notifier follower;
};

/**
 * struct mana_ib_dev - an RDMA device: mana_N with RoCE, or manae_N for raw packets only
 * @ibdev: the core's part
 * @ad: the adapter
 * @kernel_rc: the firmware has what kernel RC QPs and fast MRs need
 * @dma_mode: see dma.c
 * @dma_parms: those of @ibdev's struct device, if consumers map with that
 * @fast_page_sizes: the page sizes with which a fast MR can be mapped
 * @fast_pages: page entries that fast MRs reserve in the adapter
 * @qps: RNIC QPs, by the id of their receive ring; a QP cannot be destroyed
 *	while its lock is held
 * @state_lock: while it is held, a QP that is in RTS stays in RTS, and in @qps
 * @raw_numbers: for raw-packet QPs, WQs and tables, which have none otherwise
 * @workqueue: runs error works, deferred CQ events and @destroy_work; WQ_MEM_RECLAIM,
 *	because writeback may wait for them
 * @pending_destroys: see destroy.c
 * @destroy_work: empties that list
 * @lists_lock: protects the next three
 * @kernel_cqs: their rings, which removal may have to detach from the adapter
 * @contexts: likewise
 * @kernel_pds: for mana_ib_wait_for_setups() and mana_ib_quirk_free_leaks()
 * @mads: messages that the GSI QP has sent, and whose senders are not done with them
 * @blocking_pds: those that must go before the device; see mana_ib_quirk_count_pd()
 * @srpt_pds: those of the SRP target; likewise
 * @removal: see removal.c
 * @removal.work: closes connections, and unregisters the device
 * @removal.reset_work: waits for the end of a reset
 * @removal.task: runs that, with a reference
 * @removal.done: completed when it has finished
 * @removal.users: @removal.work, and remove() or @removal.reset_work; the last frees the device
 * @stats: software counters
 * @connections_made: RC QPs that have reached RTS
 * @connections_refused: steps towards that which the firmware has refused
 * @av_pool: address vectors
 * @reg_lock: protects every &struct mana_reg_page, and @reg_pages
 * @reg_pages: those that have room for a REG_MR payload
 * @ports: from port 1 on
 */
struct mana_ib_dev {
	struct ib_device ibdev;
	struct mana_adapter ad;
	bool kernel_rc;
	enum mana_dma_mode dma_mode;
	struct device_dma_parameters dma_parms;
	u64 fast_page_sizes;
	atomic_t fast_pages;
	struct xarray qps;
	struct mutex state_lock;	/* see above */
	struct ida raw_numbers;
	struct workqueue_struct *workqueue;
	struct llist_head pending_destroys;
	struct work_struct destroy_work;
	struct mutex lists_lock;	/* see above */
	struct list_head kernel_cqs;
	struct list_head contexts;
	struct list_head kernel_pds;
	atomic_t mads;
	atomic_t blocking_pds;
	atomic_t srpt_pds;
	struct {
		struct work_struct work;
		struct work_struct reset_work;
		struct task_struct *task;
		struct completion done;
		refcount_t users;
	} removal;
	struct mana_stats stats;
	atomic_long_t connections_made;
	atomic_long_t connections_refused;
	struct dma_pool *av_pool;
	struct mutex reg_lock;	/* see above */
	struct list_head reg_pages;
	struct mana_ib_port *ports;
};

/**
 * struct mana_binding - an auxiliary device that the driver is bound to: its drvdata
 * @adev: that device
 * @dev: its RDMA device, or NULL while there is none
 * @failures: attempts to make one that have failed
 * @retry: makes the next attempt
 */
struct mana_binding {
	struct auxiliary_device *adev;
	struct mana_ib_dev *dev;
	unsigned int failures;
	struct delayed_work retry;
};

/**
 * struct mana_ib_ucontext - a process that has opened the device
 * @ibucontext: the core's part
 * @doorbell: its doorbell page
 * @db_addr: where that is
 * @mapped_through: the file of its mappings of that page, with a reference
 * @node: in &mana_ib_dev.contexts
 */
struct mana_ib_ucontext {
	struct ib_ucontext ibucontext;
	struct mana_object doorbell;
	phys_addr_t db_addr;
	struct inode *mapped_through;
	struct list_head node;
};

/**
 * struct mana_ib_pd - a protection domain
 * @ibpd: the core's part
 * @hw: the firmware's object
 * @pdn: its number
 * @node: kernel: in &mana_ib_dev.kernel_pds
 * @setup_end: kernel: until then, in jiffies, its owner may be about to connect a QP
 * @raw_lock: protects the fields below
 * @raw_users: raw-packet QPs; while there are any, the PD holds a port
 * @raw_port: that port
 * @raw_tx_offset: what its send WQEs must carry
 * @raw_rx: one of those QPs receives
 */
struct mana_ib_pd {
	struct ib_pd ibpd;
	struct mana_object hw;
	u32 pdn;
	struct list_head node;
	unsigned long setup_end;
	struct mutex raw_lock;	/* see above */
	u32 raw_users;
	u32 raw_port;
	u32 raw_tx_offset;
	bool raw_rx;
};

struct mana_ib_mr {
	struct mana_fast_mr fast;	/* holds the core's part */
	struct mana_object hw;
	enum mana_mr_type type;
	struct ib_umem *umem;
	struct mana_reg_page *reg_page;	/* holds fast.pages */
};

struct mana_ib_mw {
	struct ib_mw ibmw;
	struct mana_object hw;
};

/**
 * struct mana_ib_hwcq - one CQ of the adapter
 * @k: kernel: the data path's part
 * @node: kernel: in &mana_ib_dev.kernel_cqs
 * @ring: its memory
 * @hw: the firmware's object; a raw CQ is instead part of its work queue
 * @sink: receives its events
 */
struct mana_ib_hwcq {
	struct mana_hwcq k;
	struct list_head node;
	struct mana_ring_mem ring;
	struct mana_object hw;
	struct mana_cq_sink sink;
};

/**
 * struct mana_ib_cq - a completion queue
 * @ibcq: the core's part
 * @k: kernel: the data path's part
 * @first: the adapter's CQ, or the first of them
 * @vector: completion vector
 * @eq_vector: kernel: the one that its rings really use; see mana_ib_local_vector()
 * @kernel: polled by the kernel
 * @raw: for raw-packet queues, rather than the RNIC's
 * @claimed: no raw-packet queue can use it: it belongs to the RNIC, or one
 *	has used it already
 * @rings_lock: serialises the addition of rings, and reservations in them
 */
struct mana_ib_cq {
	struct ib_cq ibcq;
	struct mana_kcq k;
	struct mana_ib_hwcq first;
	u32 vector;
	u32 eq_vector;
	bool kernel;
	bool raw;
	int claimed;
	struct mutex rings_lock;	/* see above */
};

/**
 * struct mana_ib_qp - a queue pair
 * @ibqp: the core's part
 * @k: the data path's part
 * @kernel: posted to by the kernel, through @k
 * @signal_all: IB_SIGNAL_ALL_WR
 * @send_hwcq: RNIC: the ring of its send CQ that it uses
 * @recv_hwcq: likewise
 * @rings: its rings, in the firmware's order
 * @hw: the firmware's object; a raw-packet QP uses only its handle
 * @id: its key in &mana_ib_dev.qps
 * @mutex: serialises state changes, and protects @attr and @announced
 * @attr: its state and attributes, because the firmware has no command to
 *	query them
 * @announced: faults already reported to the consumer since the last reset
 * @faults: what has gone wrong
 * @faults.lock: protects the other two
 * @faults.pending: bits of &enum mana_fault that @error_work has not yet seen
 * @faults.cause: the first known cause since the QP last started
 * @error_work: moves it to the error state
 * @login_work: kernel: see mana_ib_quirk_login_work()
 * @source: the GID that it sends from; only for comparison, under the lock of &mana_ib_dev.qps
 * @connected_at: kernel: when it reached RTS, in jiffies; 0 before that
 */
struct mana_ib_qp {
	struct ib_qp ibqp;
	struct mana_kqp k;
	bool kernel;
	bool signal_all;
	struct mana_ib_hwcq *send_hwcq;
	struct mana_ib_hwcq *recv_hwcq;
	struct mana_ring_mem rings[MANA_RC_RINGS];
	struct mana_object hw;
	u32 id;
	struct mutex mutex;	/* see above */
	struct ib_qp_attr attr;
	unsigned long announced;
	struct {
		spinlock_t lock;	/* see above */
		unsigned long pending;
		struct mana_cause cause;
	} faults;
	struct work_struct error_work;
	struct work_struct login_work;
	const struct ib_gid_attr *source;
	unsigned long connected_at;
};

struct mana_ib_wq {
	struct ib_wq ibwq;
	struct mana_ring_mem ring;
	u64 handle;
};

struct mana_ib_rwq_ind_table {
	struct ib_rwq_ind_table ibtable;
};

#define to_mdev(ptr)	container_of(ptr, struct mana_ib_dev, ibdev)
#define to_mpd(ptr)	container_of(ptr, struct mana_ib_pd, ibpd)
#define to_mmr(ptr)	container_of(ptr, struct mana_ib_mr, fast.ibmr)
#define to_mcq(ptr)	container_of(ptr, struct mana_ib_cq, ibcq)
#define to_mqp(ptr)	container_of(ptr, struct mana_ib_qp, ibqp)
#define to_mwq(ptr)	container_of(ptr, struct mana_ib_wq, ibwq)
#define to_mctx(ptr)	container_of(ptr, struct mana_ib_ucontext, ibucontext)

static inline u32 mana_ib_user_db_page(struct ib_udata *udata)
{
	struct mana_ib_ucontext *ctx =
		rdma_udata_to_drv_context(udata, struct mana_ib_ucontext, ibucontext);

	return ctx->doorbell.handle;
}

static inline struct mana_ib_port *mana_ib_port(struct mana_ib_dev *dev, u32 port)
{
	return &dev->ports[port - 1];
}

static inline bool mana_ib_needs_sync(const struct mana_ib_dev *dev)
{
	return dev->dma_mode != MANA_DMA_COHERENT;
}

static inline bool mana_ib_port_has_roce(const struct mana_ib_dev *dev, u32 port)
{
	return port && port <= dev->ad.roce_ports;
}

/* With no lock, so the answer is unreliable while the QP is being connected. */
static inline bool mana_ib_qp_has_peer(const struct mana_ib_qp *qp, const union ib_gid *peer)
{
	return !memcmp(&qp->attr.ah_attr.grh.dgid, peer, sizeof(*peer));
}

/* See mana_ib_quirk_retire_gid(). */
static inline bool mana_gid_retired(const struct ib_gid_attr *gid)
{
	return READ_ONCE(gid->gid_type) == IB_GID_TYPE_ROCE;
}

/* Raise an event of the device or of a port, if the device is registered. */
static inline void mana_ib_dispatch(struct mana_ib_dev *dev, struct ib_event *event)
{
	if (!ib_device_try_get(&dev->ibdev))
		return;

	event->device = &dev->ibdev;
	ib_dispatch_event(event);
	ib_device_put(&dev->ibdev);
}

/* A QP's number and PSN are all that it takes to forge a packet for its connection. */
static inline bool mana_may_see_psns(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN);
}

static inline u32 mana_max_depth(const struct mana_caps *caps)
{
	return min(caps->max_qp_wr, MANA_KQP_MAX_WR);
}

/* Kernel RC requests have the long OOB data, which takes the place of one SGE. */
static inline u32 mana_rc_max_send_sge(const struct mana_caps *caps)
{
	return max(caps->max_send_sge, 2) - 1;
}

static inline struct mana_ring mana_ring_of(const struct mana_ring_mem *ring)
{
	return (struct mana_ring) {
		.pages = ring->pages,
		.mask = ring->size - 1,
		.id = ring->id,
	};
}

/* lifetime.c */
struct mana_ib_dev *mana_ib_device_create(struct auxiliary_device *adev);
void mana_ib_device_free(struct mana_ib_dev *dev);

/* destroy.c */
void mana_ib_destroy_work(struct work_struct *work);
bool mana_ib_destroy_async(struct mana_ib_dev *dev, const struct rdma_restrack_entry *owner,
			   struct mana_object *hw, struct mana_ring_mem *rings,
			   unsigned int nr_rings);
void mana_ib_flush_destroys(struct mana_ib_dev *dev);

/* dma.c */
struct device *mana_ib_dma_init(struct mana_ib_dev *dev);
void mana_ib_dma_limit(const struct mana_ib_dev *dev, struct ib_device_attr *attr);
void mana_ib_dma_sync(struct mana_kqp *qp, u64 addr, u32 length, enum mana_sync when);
int mana_ib_dma_check_user(struct mana_ib_dev *dev);
int mana_ib_dma_check_mr(struct mana_ib_dev *dev);
int mana_ib_dma_check_qp(struct mana_ib_qp *qp);

/* quirks.c */
#define MANA_SETUP_S	2

void mana_ib_quirk_count_pd(struct ib_pd *pd, int change);
void mana_ib_quirk_keep_name(struct rdma_restrack_entry *res);
void mana_ib_quirk_free_leaks(struct mana_ib_dev *dev);
bool mana_ib_quirk_still_connecting(struct mana_ib_qp *qp);
bool mana_ib_quirk_needs_error(const struct mana_ib_qp *qp);
bool mana_ib_quirk_needs_disconnect(const struct mana_ib_qp *qp);
bool mana_ib_quirk_needs_established(const struct mana_ib_qp *qp);
bool mana_ib_quirk_destroys_async(const struct rdma_restrack_entry *owner);
bool mana_ib_quirk_orphan_queue(struct mana_ib_qp *qp, const union ib_gid *peer);
void mana_ib_quirk_login_work(struct work_struct *work);
void mana_ib_quirk_connected(struct mana_ib_qp *qp);
void mana_ib_quirk_retire_gid(const struct ib_gid_attr *gid);
enum mana_defer mana_ib_quirk_defer(const struct mana_ib_qp *qp);
int mana_ib_quirk_mr(struct ib_pd *pd);
u32 mana_ib_quirk_mr_pages(const struct ib_pd *pd, u32 pages);
struct mana_unflushed mana_ib_quirk_unflushed(const struct ib_qp *qp);
int mana_ib_quirk_dmac(const struct rdma_ah_attr *ah, u8 *dmac);

/* close.c */
bool mana_ib_any_link_up(struct mana_ib_dev *dev);
void mana_ib_wait_for_setups(struct mana_ib_dev *dev, const struct ib_gid_attr *gid);
void mana_ib_close_connections(struct mana_ib_dev *dev, unsigned int seconds);
void mana_ib_close_gid(struct mana_ib_dev *dev, const struct ib_gid_attr *gid);
void mana_ib_close_down_ports(struct mana_ib_dev *dev);
void mana_ib_wait_for_replies(struct mana_ib_dev *dev, unsigned int seconds);
void mana_ib_fail_all_qps(struct mana_ib_dev *dev);
bool mana_ib_qp_set_source(struct mana_ib_qp *qp, const struct ib_gid_attr *gid);

/* disconnect.c */
void mana_ib_watch_disconnects(struct mana_ib_dev *dev);

/* removal.c */
void mana_ib_device_remove(struct mana_ib_dev *dev);
int mana_ib_removal_init(void);
void mana_ib_removal_exit(void);

/* device.c */
void mana_ib_set_ops(struct mana_ib_dev *dev);

/* gid.c */
void mana_ib_withdraw_gids(struct mana_ib_dev *dev);

/* port.c */
int mana_ib_ports_init(struct mana_ib_dev *dev);
void mana_ib_ports_rescan(struct mana_ib_dev *dev);
void mana_ib_ports_stop(struct mana_ib_dev *dev);

/* context.c */
void mana_ib_revoke_doorbells(struct mana_ib_dev *dev);

/* mr.c */
struct mana_ib_mr *mana_ib_mr_create(struct ib_pd *ibpd, struct mana_mr_spec *spec);

/* reg_pool.c */
int mana_ib_payload_alloc(struct mana_ib_dev *dev, struct mana_ib_mr *mr);
void mana_ib_payload_free(struct mana_ib_dev *dev, struct mana_ib_mr *mr, bool safe);

/* cq_kernel.c */
int mana_ib_create_kernel_cq(struct mana_ib_cq *cq, const struct ib_cq_init_attr *attr);
void mana_ib_destroy_kernel_cq(struct mana_ib_cq *cq);
struct mana_ib_hwcq *mana_ib_cq_reserve(struct mana_ib_cq *cq, u32 depth, u32 extra,
					bool deferrable);
void mana_ib_cq_unreserve(struct mana_ib_cq *cq, struct mana_ib_hwcq *hwcq, u32 depth, u32 extra);
void mana_ib_detach_cqs(struct mana_ib_dev *dev);

/* qp_kernel.c */
int mana_ib_create_kernel_qp(struct mana_ib_qp *qp, bool serialized);
void mana_ib_destroy_kernel_qp(struct mana_ib_qp *qp);

/* qp_hw.c */
void mana_ib_qp_init(struct mana_ib_qp *qp, struct ib_qp_init_attr *init);
int mana_ib_qp_create_hw(struct mana_ib_qp *qp, struct mana_qp_spec *spec);
void mana_ib_qp_free_hw(struct mana_ib_qp *qp);
void mana_ib_qp_disable_faults(struct mana_ib_qp *qp);
void mana_ib_qp_destroy_hw(struct mana_ib_qp *qp);
void mana_ib_qp_release_rings(struct mana_ib_qp *qp, bool safe);

/* qpn.c */
#define MANA_STALE_QPNS	64	/* the most numbers that are remembered */

void mana_ib_qpn_set_stale(struct mana_ib_qp *qp);
bool mana_ib_qpn_is_stale(struct mana_ib_dev *dev, u32 qpn);
bool mana_ib_qpn_hold_stale(struct mana_ib_dev *dev, const struct mana_qp_spec *spec,
			    struct list_head *holders);
void mana_ib_qpn_release(struct mana_ib_dev *dev, struct list_head *holders);

/* qp_user.c */
int mana_ib_create_user_qp(struct mana_ib_qp *qp, struct ib_udata *udata);

/* qp_modify.c */
int mana_ib_modify_rnic_qp(struct mana_ib_qp *qp, const struct ib_qp_attr *attr, int mask);
int mana_ib_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		     struct ib_qp_init_attr *init);

/* qp_error.c */
int mana_ib_qp_set_state(struct mana_adapter *ad, struct mana_object *qp, enum ib_qp_state state);
void mana_ib_qp_enter(struct mana_ib_qp *qp, enum ib_qp_state state);
void mana_ib_qp_fault(struct mana_kqp *kqp, enum mana_fault fault, struct mana_cause cause);
void mana_ib_qp_fatal_event(struct mana_adapter *ad, u32 qpn);
void mana_ib_qp_clear_faults(struct mana_ib_qp *qp);
void mana_ib_qp_to_error(struct mana_ib_qp *qp);
void mana_ib_qp_error_work(struct work_struct *work);

/* qp_gsi.c */
bool mana_ib_has_gsi(struct mana_ib_dev *dev);
bool mana_ib_gsi_admit(struct mana_ib_qp *qp, const struct ib_send_wr *wr);
bool mana_ib_restart_gsi(struct mana_ib_qp *qp);
bool mana_ib_is_gsi_recovery(const struct mana_ib_qp *qp, const struct ib_qp_attr *attr, int mask);

/* qp_raw.c */
int mana_ib_create_raw_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
void mana_ib_destroy_raw_qp(struct ib_qp *ibqp);

/* raw_queue.c */
int mana_ib_raw_number(struct mana_ib_dev *dev);
int mana_ib_raw_attach(struct mana_ib_dev *dev, u32 port, bool send,
		       struct mana_ring_mem *wq, struct mana_ib_cq *cq, u64 *handle);
void mana_ib_raw_detach(struct mana_ib_dev *dev, bool send, struct mana_ring_mem *wq,
			struct mana_ib_cq *cq, u64 handle);
int mana_ib_raw_get_port(struct mana_ib_pd *pd, u32 port, u32 db_page);
void mana_ib_raw_put_port(struct mana_ib_pd *pd);

/* qp_rss.c */
int mana_ib_create_rss_qp(struct mana_ib_qp *qp, struct ib_udata *udata);
void mana_ib_destroy_rss_qp(struct mana_ib_qp *qp);

#endif /* _MANA_IB_VERBS_H */
