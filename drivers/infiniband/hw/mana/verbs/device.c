// SPDX-License-Identifier: GPL-2.0
/* The device's attributes, and its tables of operations. */

#include <linux/pci_ids.h>

#include "verbs/verbs.h"

/* DPDK tells the two devices apart by vendor_part_id. One that does both reports 0. */
#define MANA_PART_RAW		2
#define MANA_PART_RNIC		3

#define MANA_ACK_DELAY		16

static void mana_ib_rnic_attrs(const struct mana_ib_dev *dev, struct ib_device_attr *attr)
{
	const struct mana_caps *caps = &dev->ad.caps;

	attr->vendor_part_id = dev->ad.raw ? 0 : MANA_PART_RNIC;
	attr->sys_image_guid = dev->ibdev.node_guid;
	attr->max_qp_wr = min(caps->max_qp_wr, MANA_SAFE_ENTRIES);
	attr->max_cqe = MANA_SAFE_ENTRIES;
	attr->max_mw = caps->max_mw;
	attr->max_qp_rd_atom = caps->max_inbound_reads;
	attr->max_qp_init_rd_atom = caps->max_outbound_reads;
	attr->max_res_rd_atom = min((u64)caps->max_inbound_reads * caps->max_qp, INT_MAX);

	if (!dev->kernel_rc)
		return;

	attr->device_cap_flags |= IB_DEVICE_MEM_MGT_EXTENSIONS;
	attr->max_fast_reg_page_list_len = MANA_FAST_MR_MAX_PAGES;
	attr->max_send_sge = mana_rc_max_send_sge(caps);
	/* The NVMe target asks for max_sge_rd send SGEs, so it must not exceed that limit. */
	attr->max_sge_rd = min(attr->max_sge_rd, attr->max_send_sge);
	mana_ib_dma_limit(dev, attr);
}

static int mana_ib_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
				struct ib_udata *udata)
{
	const struct mana_ib_dev *dev = to_mdev(ibdev);
	const struct mana_caps *caps = &dev->ad.caps;
	int err;

	err = ib_no_udata_io(udata);
	if (err)
		return err;

	*attr = (struct ib_device_attr) {
		.vendor_id = PCI_VENDOR_ID_MICROSOFT,
		.device_cap_flags = IB_DEVICE_RC_RNR_NAK_GEN,
		.max_mr_size = U64_MAX,
		.page_size_cap = caps->page_sizes,
		.max_qp = caps->max_qp,
		.max_cq = caps->max_cq,
		.max_mr = caps->max_mr,
		.max_pd = caps->max_pd,
		.max_send_sge = caps->max_send_sge,
		.max_recv_sge = caps->max_recv_sge,
		.max_sge_rd = caps->max_recv_sge,
		.max_ah = INT_MAX,
		.max_pkeys = 1,
		.local_ca_ack_delay = MANA_ACK_DELAY,
	};

	if (dev->ad.rnic) {
		mana_ib_rnic_attrs(dev, attr);
	} else {
		attr->vendor_part_id = MANA_PART_RAW;
		attr->max_qp_wr = caps->max_qp_wr;
		attr->max_cqe = caps->max_qp_wr;
	}
	if (dev->ad.raw) {
		attr->raw_packet_caps = IB_RAW_PACKET_CAP_IP_CSUM;
		attr->max_wq_type_rq = caps->max_qp;
		attr->rss_caps.supported_qpts = BIT(IB_QPT_RAW_PACKET);
		/* More can exist, but each port steers by one at a time. */
		attr->rss_caps.max_rwq_indirection_tables = dev->ad.nr_ports;
		attr->rss_caps.max_rwq_indirection_table_size = MANA_STEER_ENTRIES;
	}
	return 0;
}

static const struct ib_device_ops mana_ib_common_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_MANA,
	.uverbs_abi_ver = MANA_IB_UVERBS_ABI_VERSION,

	.alloc_mw = mana_ib_alloc_mw,
	.alloc_pd = mana_ib_alloc_pd,
	.alloc_ucontext = mana_ib_alloc_ucontext,
	.create_cq = mana_ib_create_cq,
	.create_qp = mana_ib_create_qp,
	.dealloc_mw = mana_ib_dealloc_mw,
	.dealloc_pd = mana_ib_dealloc_pd,
	.dealloc_ucontext = mana_ib_dealloc_ucontext,
	.dereg_mr = mana_ib_dereg_mr,
	.destroy_cq = mana_ib_destroy_cq,
	.destroy_qp = mana_ib_destroy_qp,
	.device_group = &mana_ib_firmware_group,
	.disassociate_ucontext = mana_ib_disassociate_ucontext,
	.fill_res_cq_entry = mana_ib_fill_cq,
	.fill_res_mr_entry = mana_ib_fill_mr,
	.fill_res_qp_entry = mana_ib_fill_qp,
	.get_dma_mr = mana_ib_get_dma_mr,
	.get_link_layer = mana_ib_get_link_layer,
	.get_port_immutable = mana_ib_get_port_immutable,
	.mmap = mana_ib_mmap,
	.query_device = mana_ib_query_device,
	.query_pkey = mana_ib_query_pkey,
	.query_port = mana_ib_query_port,
	.query_qp = mana_ib_query_qp,
	.reg_user_mr = mana_ib_reg_user_mr,
	.reg_user_mr_dmabuf = mana_ib_reg_dmabuf_mr,

	INIT_RDMA_OBJ_SIZE(ib_cq, mana_ib_cq, ibcq),
	INIT_RDMA_OBJ_SIZE(ib_mw, mana_ib_mw, ibmw),
	INIT_RDMA_OBJ_SIZE(ib_pd, mana_ib_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_qp, mana_ib_qp, ibqp),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, mana_ib_ucontext, ibucontext),

	MANA_IF_ROBUST_UDATA(.uverbs_robust_udata = true)
};

/* For a device with raw packets */
static const struct ib_device_ops mana_ib_rss_ops = {
	.create_rwq_ind_table = mana_ib_create_table,
	.create_wq = mana_ib_create_wq,
	.destroy_rwq_ind_table = mana_ib_destroy_table,
	.destroy_wq = mana_ib_destroy_wq,

	INIT_RDMA_OBJ_SIZE(ib_rwq_ind_table, mana_ib_rwq_ind_table, ibtable),
};

/* For one without RoCE */
static const struct ib_device_ops mana_ib_raw_only_ops = {
	.get_netdev = mana_ib_get_raw_netdev,
};

static const struct ib_device_ops mana_ib_roce_ops = {
	.add_gid = mana_ib_add_gid,
	.alloc_dm = mana_ib_alloc_dm,
	.alloc_hw_port_stats = mana_ib_alloc_port_stats,
	.create_ah = mana_ib_create_ah,
	.dealloc_dm = mana_ib_dealloc_dm,
	.del_gid = mana_ib_del_gid,
	.destroy_ah = mana_ib_destroy_ah,
	.get_hw_stats = mana_ib_get_stats,
	.modify_cq = mana_ib_modify_cq,
	.modify_qp = mana_ib_modify_qp,
	.poll_cq = mana_ib_poll_cq,
	.post_recv = mana_ib_post_recv,
	.post_send = mana_ib_post_send,
	.reg_dm_mr = mana_ib_reg_dm_mr,
	.req_notify_cq = mana_ib_req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, mana_kah, ibah),

	MANA_IF_PORT_EVENTS(.report_port_event = mana_ib_ignore_master_link)
	MANA_IF_PRE_DESTROY_CQ(.post_destroy_cq = mana_ib_free_cq,
			       .pre_destroy_cq = mana_ib_silence_cq)
};

static const struct ib_device_ops mana_ib_fast_mr_ops = {
	.alloc_mr = mana_ib_alloc_mr,
	.map_mr_sg = mana_ib_map_mr_sg,
};

static const struct ib_device_ops mana_ib_dev_counter_ops = {
	.alloc_hw_device_stats = mana_ib_alloc_dev_stats,
};

void mana_ib_set_ops(struct mana_ib_dev *dev)
{
	struct ib_device *ibdev = &dev->ibdev;

	ib_set_device_ops(ibdev, &mana_ib_common_ops);
	ib_set_device_ops(ibdev, dev->ad.rnic ? &mana_ib_roce_ops : &mana_ib_raw_only_ops);
	if (dev->ad.raw)
		ib_set_device_ops(ibdev, &mana_ib_rss_ops);
	if (dev->kernel_rc)
		ib_set_device_ops(ibdev, &mana_ib_fast_mr_ops);
	if (dev->ad.rnic && dev->ad.caps.features & MANA_FEATURE_DEV_COUNTERS)
		ib_set_device_ops(ibdev, &mana_ib_dev_counter_ops);
}
