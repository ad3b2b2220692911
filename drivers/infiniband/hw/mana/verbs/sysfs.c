// SPDX-License-Identifier: GPL-2.0
/* The firmware's own features and limits, and how the adapter reaches memory. */

#include <linux/swiotlb.h>
#include <linux/sysfs.h>

#include "verbs/verbs.h"

#define MANA_CAP_ATTR(cap, format)							\
static ssize_t cap##_show(struct device *device, struct device_attribute *attr,		\
			  char *buf)							\
{											\
	struct mana_ib_dev *dev = rdma_device_to_drv_device(device, struct mana_ib_dev,	\
							    ibdev);			\
											\
	return sysfs_emit(buf, format "\n", dev->ad.caps.cap);				\
}											\
static struct device_attribute dev_attr_##cap = {					\
	.attr = { .name = #cap, .mode = 0444 },						\
	.show = cap##_show,								\
}

MANA_CAP_ATTR(features, "0x%llx");
MANA_CAP_ATTR(page_sizes, "0x%llx");
MANA_CAP_ATTR(max_qp, "%u");
MANA_CAP_ATTR(max_cq, "%u");
MANA_CAP_ATTR(max_mr, "%u");
MANA_CAP_ATTR(max_mw, "%u");
MANA_CAP_ATTR(max_pd, "%u");
MANA_CAP_ATTR(max_qp_wr, "%u");
MANA_CAP_ATTR(max_send_sge, "%u");
MANA_CAP_ATTR(max_recv_sge, "%u");
MANA_CAP_ATTR(max_inbound_reads, "%u");
MANA_CAP_ATTR(max_outbound_reads, "%u");

static ssize_t quarantined_pages_show(struct device *device, struct device_attribute *attr,
				      char *buf)
{
	struct mana_ib_dev *dev = rdma_device_to_drv_device(device, struct mana_ib_dev, ibdev);

	return sysfs_emit(buf, "%lu\n", mana_ib_quarantined_pages(&dev->ad));
}
static DEVICE_ATTR_RO(quarantined_pages);

static ssize_t bounce_buffers_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct mana_ib_dev *dev = rdma_device_to_drv_device(device, struct mana_ib_dev, ibdev);

	return sysfs_emit(buf, "%d\n", is_swiotlb_force_bounce(dev->ad.dma_dev));
}
static DEVICE_ATTR_RO(bounce_buffers);

static struct attribute *mana_firmware_attrs[] = {
	&dev_attr_features.attr,
	&dev_attr_page_sizes.attr,
	&dev_attr_max_qp.attr,
	&dev_attr_max_cq.attr,
	&dev_attr_max_mr.attr,
	&dev_attr_max_mw.attr,
	&dev_attr_max_pd.attr,
	&dev_attr_max_qp_wr.attr,
	&dev_attr_max_send_sge.attr,
	&dev_attr_max_recv_sge.attr,
	&dev_attr_max_inbound_reads.attr,
	&dev_attr_max_outbound_reads.attr,
	&dev_attr_quarantined_pages.attr,
	&dev_attr_bounce_buffers.attr,
	NULL
};

static const struct attribute_group mana_firmware_group = {
	.name = "firmware",
	.attrs = mana_firmware_attrs,
};

const struct ib_device_ops mana_ib_sysfs_ops = {
	.device_group = &mana_firmware_group,
};
