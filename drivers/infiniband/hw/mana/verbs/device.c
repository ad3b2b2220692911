// SPDX-License-Identifier: GPL-2.0
/* The device's attributes: query_device. */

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
	attr->max_qp_wr = dev->max_qp_wr;
	attr->max_cqe = min(dev->max_cq_entries, MANA_MAX_CQE);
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

const struct ib_device_ops mana_ib_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_MANA,
	.uverbs_abi_ver = MANA_IB_UVERBS_ABI_VERSION,

	.query_device = mana_ib_query_device,

	MANA_IF_ROBUST_UDATA(.uverbs_robust_udata = true)
};
