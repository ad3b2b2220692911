// SPDX-License-Identifier: GPL-2.0
/* Opening and closing an auxiliary device of mana.ko, and reading its limits. */

#include <linux/sizes.h>

#include "adapter/cmd.h"
#include "adapter/trace_cmd.h"

#include <net/mana/mana_auxiliary.h>

#define MANA_PAGE_SIZES		GENMASK_ULL(ilog2(SZ_2M), ilog2(SZ_4K))
#define MANA_HUGE_PAGE_SIZES	((u64)SZ_4M | SZ_1G | SZ_2G)
#define MANA_MAX_SEND_SGE	((MANA_SEND_WQE_MAX - sizeof(struct mana_send_wqe)) / \
				 sizeof(struct mana_sge))

/* The firmware reports neither of these limits for the raw-packet device. */
#define MANA_RAW_MAX_WR		2048
#define MANA_RAW_MAX_PD		24576

static int mana_query_raw_caps(struct mana_adapter *ad)
{
	struct mana_cmd_limits_resp resp;
	struct mana_cmd_req req = {};
	int err;

	err = mana_cmd(ad, MANA_CMD_QUERY_LIMITS, req, resp);
	if (err)
		return err;

	ad->caps = (struct mana_caps) {
		.page_sizes = MANA_PAGE_SIZES,
		.max_qp = min(le32_to_cpu(resp.max_sq), le32_to_cpu(resp.max_rq)),
		.max_cq = le32_to_cpu(resp.max_cq),
		.max_mr = le32_to_cpu(resp.max_keys),
		.max_pd = MANA_RAW_MAX_PD,
		.max_qp_wr = MANA_RAW_MAX_WR,
		.max_send_sge = MANA_MAX_SEND_SGE,
		.max_recv_sge = MANA_MAX_RECV_SGE,
	};
	return 0;
}

static int mana_query_rnic_caps(struct mana_adapter *ad)
{
	struct mana_cmd_req req = { .resp.version = cpu_to_le16(4) };
	struct mana_cmd_caps_resp resp;
	int err;

	err = mana_cmd(ad, MANA_CMD_GET_CAPS, req, resp);
	if (err)
		return err;

	/* No other driver reads the responder's ring sizes, so they may be 0 or wrong. */
	ad->caps = (struct mana_caps) {
		.features = le64_to_cpu(resp.features),
		.page_sizes = MANA_PAGE_SIZES,
		.max_qp = le32_to_cpu(resp.max_qp),
		.max_cq = le32_to_cpu(resp.max_cq),
		.max_mr = le32_to_cpu(resp.max_mr),
		.max_mw = le32_to_cpu(resp.max_mw),
		.max_pd = le32_to_cpu(resp.max_pd),
		.max_qp_wr = min(le32_to_cpu(resp.requester_sq_size) / MANA_SEND_WQE_MAX,
				 le32_to_cpu(resp.requester_rq_size) / MANA_RECV_WQE_MAX),
		.max_send_sge = min(le32_to_cpu(resp.max_send_sge), MANA_MAX_SEND_SGE),
		.max_recv_sge = min(le32_to_cpu(resp.max_recv_sge), MANA_MAX_RECV_SGE),
		/* Verbs and the connection manager carry these in one byte. */
		.max_inbound_reads = min(le32_to_cpu(resp.max_inbound_reads), U8_MAX),
		.max_outbound_reads = min(le32_to_cpu(resp.max_outbound_reads), U8_MAX),
	};
	if (mana_takes_huge_pages(ad->gc))
		ad->caps.page_sizes |= MANA_HUGE_PAGE_SIZES;
	return 0;
}

static int mana_create_adapter(struct mana_adapter *ad)
{
	struct mana_cmd_create_adapter_req req = {
		.hdr.req.version = cpu_to_le16(2),
		.event_eq = cpu_to_le32(mana_ib_event_eq_id(ad)),
	};
	struct mana_cmd_handle_resp resp;
	int err;

	if (ad->caps.features & MANA_FEATURE_ERROR_CQE)
		req.features = cpu_to_le64(MANA_ADAPTER_ERROR_CQE);

	err = mana_cmd(ad, MANA_CMD_CREATE_ADAPTER, req, resp);
	if (!err)
		ad->handle = le64_to_cpu(resp.handle);
	return err;
}

/* A consumer would wait for ever on a QP whose failure nothing reports. */
static int mana_check_error_reports(struct mana_adapter *ad)
{
	if (MANA_HAS_QP_FATAL_EVENT)
		return 0;

	if (!(ad->caps.features & MANA_FEATURE_ERROR_CQE)) {
		dev_err(ad->dma_dev,
			"no RoCE: mana.ko lacks the QP fatal event, and the firmware lacks error CQEs\n");
		return -ENODEV;
	}

	dev_notice(ad->dma_dev,
		   "mana.ko lacks the QP fatal event: only error CQEs report a failed QP\n");
	return 0;
}

/* Returns -ENODEV if this mana.ko cannot serve this firmware's RNIC. */
static int mana_rnic_open(struct mana_adapter *ad)
{
	int err;

	err = mana_rnic_register(ad->gd);
	if (err)
		return err;

	err = mana_query_rnic_caps(ad) ?: mana_check_error_reports(ad);
	if (err)
		goto deregister;

	/* With a shared auxiliary device, no driver is known to have used RoCE beyond port 1. */
	ad->roce_ports = ad->caps.features & MANA_FEATURE_MULTI_PORT && !ad->raw ? ad->nr_ports : 1;
	if (!ad->raw)
		ad->nr_ports = ad->roce_ports;

	err = mana_ib_eqs_create(ad) ?: mana_create_adapter(ad);
	if (!err) {
		mana_ib_function_rnic_opened(ad);
		return 0;
	}

	mana_ib_set_state(ad, MANA_STATE_DRAINING);
	mana_ib_eqs_destroy(ad);
deregister:
	if (err != -ETIMEDOUT)
		mana_rnic_deregister(ad->gd);
	return err;
}

/* mana.ko stops at the first port that fails to probe, but still counts them all. */
static u32 mana_probed_ports(const struct mana_context *eth)
{
	u32 count = 0;

	while (count < eth->num_ports && eth->ports[count])
		count++;
	return count;
}

/* Once for each probe(), and from inside it */
void mana_ib_adapter_probed(struct auxiliary_device *adev)
{
	struct gdma_dev *gd = container_of(adev, struct mana_adev, adev)->mdev;

	if (gd == &gd->gdma_context->mana)
		mana_clear_stale_teardown(gd->gdma_context);
}

/**
 * mana_ib_adapter_open() - take an auxiliary device into use
 * @ad: zeroed, but for its qp_fatal callback
 * @adev: the device; nothing about it survives a reset of the function
 *
 * Return: 0 or an errno; -EBUSY if the device before this one is still going.
 */
int mana_ib_adapter_open(struct mana_adapter *ad, struct auxiliary_device *adev)
{
	struct gdma_dev *gd = container_of(adev, struct mana_adev, adev)->mdev;
	struct gdma_context *gc = gd->gdma_context;
	int err;

	ad->gc = gc;
	ad->second = HZ;
	ad->dma_dev = gc->dev;
	ad->raw = gd->dev_id.type != GDMA_DEVICE_MANA_IB;
	ad->nr_vectors = gc->max_num_queues;
	ad->nr_ports = mana_probed_ports(mana_eth_context(ad));
	if (!ad->nr_ports)
		return -ENODEV;

	init_rwsem(&ad->users);
	mutex_init(&ad->cmd_lock);
	mutex_init(&ad->objects_lock);
	spin_lock_init(&ad->objects_list_lock);
	INIT_LIST_HEAD(&ad->objects);
	init_completion(&ad->dma_ended);
	err = mana_ib_function_join(ad, ad->raw ? adev : gc->mana.adev);
	if (err)
		return err;

	err = -ENODEV;
	if ((!ad->raw || MANA_SHARED_ADEV) && gc->mana_ib.dev_id.type == GDMA_DEVICE_MANA_IB) {
		ad->gd = &gc->mana_ib;
		err = mana_rnic_open(ad);
		ad->rnic = !err;
	}
	/* Raw packets work without the RNIC. */
	if (ad->raw && err == -ENODEV) {
		ad->gd = gd;
		err = mana_query_raw_caps(ad);
	}
	if (err) {
		mana_ib_function_leave(ad);
		return err;
	}

	ad->db_page = ad->gd->doorbell;
	ad->db = gc->db_page_base + gc->db_page_size * ad->db_page;
	mana_ib_cq_table_init(ad);
	return 0;
}

/*
 * Keep the adapter from closing until mana_ib_adapter_put(). Returns false once
 * removal has begun. This never waits, so it may be called under mmap_lock.
 */
bool mana_ib_adapter_get(struct mana_adapter *ad)
{
	if (!down_read_trylock(&ad->users))
		return false;
	if (!mana_removing(ad))
		return true;

	up_read(&ad->users);
	return false;
}

void mana_ib_adapter_put(struct mana_adapter *ad)
{
	up_read(&ad->users);
}

/*
 * One task at a time calls this. On return nobody is between mana_ib_adapter_get() and its put,
 * nor will be.
 */
void mana_ib_set_state(struct mana_adapter *ad, enum mana_state state)
{
	WARN_ON_ONCE(state <= ad->state);
	trace_mana_ib_dev_state(ad, ad->state, state);

	/* Consumers have had no chance to release anything until now. */
	if (ad->state != MANA_STATE_DRAINING)
		WRITE_ONCE(ad->progress, jiffies);
	/* Pairs with the acquire in mana_state(). */
	smp_store_release(&ad->state, state);

	down_write(&ad->users);
	up_write(&ad->users);
}

/* Does the RNIC still serve us? Suspended firmware may refuse, and dead firmware is silent. */
bool mana_ib_adapter_alive(struct mana_adapter *ad)
{
	int err = ad->rnic ? mana_ib_cmd_ping(ad, ad->handle) : 0;

	return !err || err == -EOPNOTSUPP;
}

/* Has the adapter stopped, and asked for a reset? mana.ko then waits for no response. */
bool mana_ib_adapter_stopped(struct mana_adapter *ad)
{
	return mana_in_reset(ad->gc) && !mana_ib_adapter_alive(ad);
}

/* During remove(): will mana.ko go on to tear the whole function down? */
bool mana_ib_adapter_resetting(const struct mana_adapter *ad)
{
	return mana_rnic_in_teardown(ad->gd);
}

/*
 * Destroy all that is left in the firmware, and stop using mana.ko. Call this
 * during removal, once nothing can ring a doorbell. Afterwards every
 * command fails, and objects can still be destroyed.
 */
void mana_ib_adapter_close(struct mana_adapter *ad)
{
	int err;

	mana_ib_sweep_stop(ad);
	mana_ib_objects_destroy_all(ad);

	/* Destroying the adapter object also removes the addresses that were given to it. */
	if (ad->rnic) {
		err = mana_ib_cmd_on_handle(ad, MANA_CMD_DESTROY_ADAPTER, ad->handle);
		mana_ib_function_rnic_closed(ad, err);
		mana_ib_eqs_destroy(ad);
		if (READ_ONCE(ad->firmware) == MANA_FIRMWARE_ALIVE)
			mana_rnic_deregister(ad->gd);
	}
	mana_ib_cq_table_withdraw(ad);

	/* Pairs with the acquire in mana_reset_pending(). Only this task can write it by now. */
	smp_store_release(&ad->firmware, MANA_FIRMWARE_DEAD);
	if (ad->state == MANA_STATE_DRAINING)
		mana_ib_set_state(ad, MANA_STATE_UNPLUGGED);
}

/* Once it is closed, and has no objects or DMA mappings but those in quarantine */
void mana_ib_adapter_free(struct mana_adapter *ad)
{
	mana_ib_cq_table_free(ad);
	mana_ib_function_leave(ad);
}

/* The port's own netdev, not its master. It lasts until @ad is closed. Does not sleep. */
struct net_device *mana_ib_adapter_netdev(const struct mana_adapter *ad, u32 port)
{
	return mana_eth_context(ad)->ports[port - 1];
}
