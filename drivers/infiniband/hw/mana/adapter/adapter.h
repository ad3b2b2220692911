/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The adapter layer: firmware commands, DMA regions and events. No other layer
 * touches mana.ko or knows the layout of a message. Every function sleeps unless
 * it says otherwise, and a command can fail with -EPROTO (refused), -EOPNOTSUPP
 * (unknown) or -ETIMEDOUT (it may yet take effect).
 *
 * Lock order: mana_adapter.users, then objects_lock, then cmd_lock or objects_list_lock.
 * mana_functions_lock is taken under the first, or under a PCI function's device lock, and nests
 * nothing of ours.
 */
#ifndef _MANA_IB_ADAPTER_H
#define _MANA_IB_ADAPTER_H

#include <linux/auxiliary_bus.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "compat.h"
#include "queue/formats.h"

struct gdma_context;
struct gdma_dev;
struct gdma_queue;
struct ib_umem;
struct mana_function;

#define MANA_NO_ID	U32_MAX

/*
 * What creating an object returns during removal. Every consumer tries again after it; the
 * NFS client does so after 3 seconds, whereas it would fail I/O for -ENODEV, and spin for
 * -ETIMEDOUT.
 */
#define MANA_ERR_REMOVING	(-ECONNABORTED)

/* A command's code has one of four devices in its upper half, and a small number below. */
#define MANA_CMDS_PER_DEVICE	128

/* The firmware's figures, cut down to what the formats can express. */
struct mana_caps {
	u64 features;
	u64 page_sizes;
	u32 max_qp;
	u32 max_cq;
	u32 max_mr;
	u32 max_mw;
	u32 max_pd;
	u32 max_qp_wr;
	u32 max_send_sge;	/* with the short OOB */
	u32 max_recv_sge;
	u32 max_inbound_reads;
	u32 max_outbound_reads;
};

/**
 * enum mana_state - how far an adapter's removal has got
 * @MANA_STATE_LIVE: it has not begun
 * @MANA_STATE_DRAINING: no object can be created, and connections are being closed
 * @MANA_STATE_WAIT_RESET: the hardware is released, but may still do DMA, so flushes and
 *	destroy verbs are held back
 * @MANA_STATE_UNPLUGGED: only software is left; the RDMA device may still be registered
 *
 * An adapter only moves down this list, in mana_ib_set_state().
 */
enum mana_state {
	MANA_STATE_LIVE,
	MANA_STATE_DRAINING,
	MANA_STATE_WAIT_RESET,
	MANA_STATE_UNPLUGGED,
};

/* What removal has learnt of the firmware. Unless it is alive, commands fail at once. */
enum mana_firmware {
	MANA_FIRMWARE_ALIVE,
	MANA_FIRMWARE_RESETTING,	/* silent, and mana.ko will reset it after remove() */
	MANA_FIRMWARE_DEAD,		/* silent, or no longer ours */
};

/**
 * struct mana_adapter - one auxiliary device of a PCI function
 * @gc: the function
 * @gd: the device within it: the RNIC, if we serve that
 * @dma_dev: for all DMA mapping
 * @rnic: it offers RoCE
 * @raw: it offers raw packets; both are set only if mana.ko has one
 *	auxiliary device for the two
 * @handle: RNIC: the firmware's
 * @caps: its limits
 * @nr_ports: ports that it offers
 * @roce_ports: how many of them, from the first on, have RoCE
 * @nr_vectors: completion vectors
 * @db_page: the kernel's doorbell page
 * @db: that page, mapped
 * @users: held for reading by whoever uses mana.ko other than by a command
 * @state: of its removal
 * @progress: when that last got further, in jiffies
 * @second: the unit of removal's timeouts, in jiffies; tests shorten it
 * @cmd_lock: serialises commands, and protects the next five fields
 * @activity: numbers the commands
 * @timed_out: the activity id of the last one that timed out, or 0
 * @echoed: kinds of command whose responses have echoed their activity id and code
 * @firmware: whether it is worth asking
 * @closer: once set, the only task whose commands are sent
 * @objects_lock: held across the command that destroys one of @objects, and to add one
 * @objects_list_lock: protects their links, so that one can be moved during such a command
 * @objects: &struct mana_object, newest first
 * @function: what outlasts the adapter
 * @function_node: in its list
 * @serial: tells the adapter from all before it
 * @dma_ended: completed once the adapter can write to no memory of this device
 * @qp_fatal: RNIC: called in hard interrupt context when a QP has failed
 * @eqs: RNIC: the EQ for such events, then one for each completion vector
 * @stubs: by CQ id, what this device has put into mana.ko's CQ table
 * @node: in the list of all adapters
 * @sweep: looks for completion events that the adapter has dropped
 * @sweep_workqueue: runs it
 */
struct mana_adapter {
	struct gdma_context *gc;
	struct gdma_dev *gd;
	struct device *dma_dev;
	bool rnic;
	bool raw;
	u64 handle;
	struct mana_caps caps;
	u32 nr_ports;
	u32 roce_ports;
	u32 nr_vectors;
	u32 db_page;
	void __iomem *db;

	struct rw_semaphore users;
	enum mana_state state;
	unsigned long progress;
	unsigned long second;
	struct mutex cmd_lock;		/* see above */
	u32 activity;
	__le32 timed_out;
	DECLARE_BITMAP(echoed, 4 * MANA_CMDS_PER_DEVICE);
	enum mana_firmware firmware;
	struct task_struct *closer;
	struct mutex objects_lock;	/* see above */
	spinlock_t objects_list_lock;	/* see above */
	struct list_head objects;

	struct mana_function *function;
	struct list_head function_node;
	u64 serial;
	struct completion dma_ended;

	void (*qp_fatal)(struct mana_adapter *ad, u32 qpn);
	struct gdma_queue **eqs;
	struct xarray stubs;
	struct list_head node;
	struct delayed_work sweep;
	struct workqueue_struct *sweep_workqueue;
};

/* adapter.c */
void mana_ib_adapter_probed(struct auxiliary_device *adev);
int mana_ib_adapter_open(struct mana_adapter *ad, struct auxiliary_device *adev);
bool mana_ib_adapter_get(struct mana_adapter *ad);
void mana_ib_adapter_put(struct mana_adapter *ad);
struct net_device *mana_ib_adapter_netdev(const struct mana_adapter *ad, u32 port);
void mana_ib_set_state(struct mana_adapter *ad, enum mana_state state);
bool mana_ib_adapter_alive(struct mana_adapter *ad);
bool mana_ib_adapter_stopped(struct mana_adapter *ad);
bool mana_ib_adapter_resetting(const struct mana_adapter *ad);
void mana_ib_adapter_close(struct mana_adapter *ad);
void mana_ib_adapter_free(struct mana_adapter *ad);

/* mana_ib_adapter_get() for the rest of a scope. The variable is NULL if it fails. */
DEFINE_CLASS(mana_live, struct mana_adapter *, _T ? mana_ib_adapter_put(_T) : (void)0,
	     mana_ib_adapter_get(ad) ? ad : NULL, struct mana_adapter *ad)

static inline enum mana_state mana_state(const struct mana_adapter *ad)
{
	/* Pairs with the release in mana_ib_set_state(). */
	return smp_load_acquire(&ad->state);
}

static inline bool mana_removing(const struct mana_adapter *ad)
{
	return mana_state(ad) != MANA_STATE_LIVE;
}

/* Might the adapter do DMA that no command can stop, but that a reset will? */
static inline bool mana_reset_pending(const struct mana_adapter *ad)
{
	/* Pairs with the release in mana_ib_adapter_close(), which follows WAIT_RESET. */
	bool resetting = smp_load_acquire(&ad->firmware) == MANA_FIRMWARE_RESETTING;
	enum mana_state state = mana_state(ad);

	return state == MANA_STATE_WAIT_RESET || (state == MANA_STATE_DRAINING && resetting);
}

/* Well within the minute that the host allows for an eject */
#define MANA_STUCK_S	20

/* During removal: have the kernel's consumers stopped releasing objects? */
static inline bool mana_removal_stuck(const struct mana_adapter *ad)
{
	return time_after(jiffies, READ_ONCE(ad->progress) + MANA_STUCK_S * ad->second);
}

/* affinity.c */
u32 mana_ib_local_vector(const struct mana_adapter *ad, u32 queue);

/* function.c */
typedef void mana_release_fn(struct device *dma_dev, void *memory);

void mana_ib_wait_dma_end(struct mana_adapter *ad);
void mana_ib_wait_for_reset(struct mana_adapter *ad);
bool mana_ib_dma_stopped(struct mana_adapter *ad, int err);
void mana_ib_quarantine(struct mana_adapter *ad, mana_release_fn *release, void *memory,
			size_t size, size_t bytes);
unsigned long mana_ib_quarantined_pages(const struct mana_adapter *ad);
bool mana_ib_function_had_rnic(const struct mana_adapter *ad);
void mana_ib_functions_exit(void);

/**
 * struct mana_object - a PD, MR, window, CQ, QP, doorbell page or piece of device memory
 * @node: in &mana_adapter.objects, until the firmware has been told to destroy it
 * @handle: the firmware's; for a doorbell page, its number
 * @destroy_code: the command for that
 * @result: of that command
 */
struct mana_object {
	struct list_head node;
	u64 handle;
	u32 destroy_code;
	int result;
};

/* object.c */
int mana_ib_object_destroy(struct mana_adapter *ad, struct mana_object *obj);
bool mana_ib_object_try_destroy(struct mana_adapter *ad, struct mana_object *obj);
void mana_ib_object_move(struct mana_adapter *ad, struct mana_object *to, struct mana_object *from);

/* doorbell.c */
int mana_ib_doorbell_alloc(struct mana_adapter *ad, struct mana_object *obj, phys_addr_t *addr);

/**
 * struct mana_ring_mem - the memory of one ring
 * @region: its DMA region, until an object of the adapter takes that over
 * @size: in bytes
 * @id: the adapter's number for the ring, once there is such an object
 * @lost: the command to destroy that object failed, so the memory must go
 *	into quarantine
 * @umem: the pinned memory, for a ring of user space
 * @pages: for a ring of the kernel: each is a coherent allocation of its own
 * @dma: their bus addresses
 * @nr_pages: how many there are
 */
struct mana_ring_mem {
	u64 region;
	u32 size;
	u32 id;
	bool lost;
	struct ib_umem *umem;
	void **pages;
	dma_addr_t *dma;
	u32 nr_pages;
};

/* dma_region.c */
int mana_ib_region_create(struct mana_adapter *ad, struct ib_umem *umem, u64 iova,
			  u64 *region);
int mana_ib_region_destroy(struct mana_adapter *ad, u64 region);
void mana_ib_umem_release(struct mana_adapter *ad, struct ib_umem *umem, bool safe);
int mana_ib_ring_alloc(struct mana_adapter *ad, struct mana_ring_mem *ring, u32 size);
int mana_ib_ring_pin(struct mana_adapter *ad, struct mana_ring_mem *ring,
		     struct ib_device *ibdev, u64 addr, u32 size);
void mana_ib_ring_release(struct mana_adapter *ad, struct mana_ring_mem *ring, bool safe);

/* A QP or CQ was created on this ring. Destroying that will destroy the region too. */
static inline void mana_ring_adopted(struct mana_ring_mem *ring, u32 id)
{
	ring->region = 0;
	ring->id = id;
}

/**
 * struct mana_cq_sink - where the events of one CQ go
 * @event: called in hard interrupt context
 * @sweep: if set, called twice a second, to look for a lost event
 */
struct mana_cq_sink {
	void (*event)(struct mana_cq_sink *sink);
	void (*sweep)(struct mana_cq_sink *sink);
};

/* cq_table.c */
int mana_ib_cq_table_add(struct mana_adapter *ad, u32 cq_id, struct mana_cq_sink *sink);
void mana_ib_cq_table_del(struct mana_adapter *ad, u32 cq_id);
void mana_ib_sweep_start(struct mana_adapter *ad, struct workqueue_struct *workqueue);

struct mana_pd_spec {
	bool dma_mr;	/* allows keys for bus addresses */
	bool fast_mr;
	bool short_pdn;	/* its number must fit in 16 bits */
};

/**
 * struct mana_mr_spec - an MR or a window to create
 * @type: decides which of the other fields are read
 * @pd: its PD's handle
 * @access: IB_ACCESS_* flags
 * @backing: the region, which the MR takes over, or the device memory
 * @start: the first virtual address, or the offset into device memory
 * @length: of device memory
 * @max_pages: of a fast MR
 */
struct mana_mr_spec {
	enum mana_mr_type type;
	u64 pd;
	int access;
	u64 backing;
	u64 start;
	u64 length;
	u32 max_pages;
};

struct mana_mr_keys {
	u32 lkey;
	u32 rkey;
};

#define MANA_DEV_COUNTERS	6

/* cmd.c */
int mana_ib_cmd_config_ip(struct mana_adapter *ad, const union ib_gid *gid, bool add);
int mana_ib_cmd_config_mac(struct mana_adapter *ad, const u8 *mac, bool add);
int mana_ib_cmd_create_pd(struct mana_adapter *ad, const struct mana_pd_spec *spec,
			  struct mana_object *obj, u32 *pdn);
int mana_ib_cmd_create_mr(struct mana_adapter *ad, const struct mana_mr_spec *spec,
			  struct mana_object *obj, struct mana_mr_keys *keys);
int mana_ib_cmd_alloc_dm(struct mana_adapter *ad, const struct ib_dm_alloc_attr *attr,
			 struct mana_object *obj);
int mana_ib_cmd_port_counters(struct mana_adapter *ad, u64 handle, u64 *values);
int mana_ib_cmd_dev_counters(struct mana_adapter *ad, u64 *values);

/**
 * struct mana_qp_spec - an RC, UC, UD or GSI QP to create
 * @type: which of these
 * @pd: handle
 * @send_cq: handle
 * @recv_cq: handle
 * @db_page: the only doorbell page that may ring it
 * @cap: the consumer's figures
 * @fixed_wqe: RC: every request takes mana_rc_slot_size() bytes
 * @mac: GSI: its port's address
 * @rings: in the firmware's order; an RC QP's MMQ may have no region
 */
struct mana_qp_spec {
	enum ib_qp_type type;
	u64 pd;
	u64 send_cq;
	u64 recv_cq;
	u32 db_page;
	struct ib_qp_cap cap;
	bool fixed_wqe;
	const u8 *mac;
	struct mana_ring_mem *rings;
};

/**
 * struct mana_qp_change - a state change
 * @attr: only the fields in @mask are read
 * @mask: IB_QP_* bits
 * @before: if set, the QP's attributes so far
 * @udp_sport: with IB_QP_AV
 * @src_mac: with IB_QP_AV
 * @dest_mac: with IB_QP_AV
 */
struct mana_qp_change {
	const struct ib_qp_attr *attr;
	int mask;
	const struct ib_qp_attr *before;
	u16 udp_sport;
	const u8 *src_mac;
	u8 dest_mac[ETH_ALEN];
};

/* cmd_qp.c */
int mana_ib_cmd_create_cq(struct mana_adapter *ad, struct mana_ring_mem *ring,
			  u32 vector, u32 db_page, struct mana_object *obj);
int mana_ib_cmd_create_qp(struct mana_adapter *ad, const struct mana_qp_spec *spec,
			  struct mana_object *obj);
int mana_ib_cmd_modify_qp(struct mana_adapter *ad, u64 handle,
			  const struct mana_qp_change *change);
void mana_ib_av_fill(struct mana_av *av, const struct rdma_ah_attr *attr);

/* vport.c */
int mana_ib_vport_claim(struct mana_adapter *ad, u32 port, u32 pdn, u32 db_page,
			u32 *tx_offset);
void mana_ib_vport_release(struct mana_adapter *ad, u32 port);
int mana_ib_vport_add_queue(struct mana_adapter *ad, u32 port, bool send,
			    struct mana_ring_mem *wq, struct mana_ring_mem *cq, u32 vector,
			    u64 *handle);
void mana_ib_vport_del_queue(struct mana_adapter *ad, bool send, struct mana_ring_mem *wq,
			     struct mana_ring_mem *cq, u64 handle);
int mana_ib_vport_start_rx(struct mana_adapter *ad, u32 port, const u64 *rqs,
			   u32 count, const u8 *key);
int mana_ib_vport_stop_rx(struct mana_adapter *ad, u32 port);

#endif /* _MANA_IB_ADAPTER_H */
