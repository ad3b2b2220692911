// SPDX-License-Identifier: GPL-2.0
/* The firmware's own features and limits, and what mana-ib-check needs to know of its state. */

#include <linux/sysfs.h>

#include "verbs/verbs.h"

/* @value is an expression in "dev". */
#define MANA_ATTR(attribute, format, value)						\
static ssize_t attribute##_show(struct device *device, struct device_attribute *attr,	\
				char *buf)						\
{											\
	struct mana_ib_dev *dev = rdma_device_to_drv_device(device, struct mana_ib_dev,	\
							    ibdev);			\
											\
	return sysfs_emit(buf, format "\n", value);					\
}											\
static struct device_attribute dev_attr_##attribute = {					\
	.attr = { .name = #attribute, .mode = 0444 },					\
	.show = attribute##_show,							\
}

MANA_ATTR(features, "0x%llx", dev->ad.caps.features);
MANA_ATTR(page_sizes, "0x%llx", dev->ad.caps.page_sizes);
MANA_ATTR(max_qp, "%u", dev->ad.caps.max_qp);
MANA_ATTR(max_cq, "%u", dev->ad.caps.max_cq);
MANA_ATTR(max_mr, "%u", dev->ad.caps.max_mr);
MANA_ATTR(max_mw, "%u", dev->ad.caps.max_mw);
MANA_ATTR(max_pd, "%u", dev->ad.caps.max_pd);
MANA_ATTR(max_qp_wr, "%u", dev->ad.caps.max_qp_wr);
MANA_ATTR(max_send_sge, "%u", dev->ad.caps.max_send_sge);
MANA_ATTR(max_recv_sge, "%u", dev->ad.caps.max_recv_sge);
MANA_ATTR(max_inbound_reads, "%u", dev->ad.caps.max_inbound_reads);
MANA_ATTR(max_outbound_reads, "%u", dev->ad.caps.max_outbound_reads);
MANA_ATTR(quarantined_pages, "%lu", mana_ib_quarantined_pages(&dev->ad));
MANA_ATTR(fast_mr_pages, "%d", atomic_read(&dev->fast_pages));
MANA_ATTR(bounce_buffers, "%d", mana_ib_needs_sync(dev));
MANA_ATTR(removing, "%d", mana_removing(&dev->ad));
MANA_ATTR(had_rnic, "%d", mana_ib_function_had_rnic(&dev->ad));
MANA_ATTR(connections_made, "%lu", atomic_long_read(&dev->connections_made));
MANA_ATTR(connections_refused, "%lu", atomic_long_read(&dev->connections_refused));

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
	&dev_attr_fast_mr_pages.attr,
	&dev_attr_bounce_buffers.attr,
	&dev_attr_removing.attr,
	&dev_attr_had_rnic.attr,
	&dev_attr_connections_made.attr,
	&dev_attr_connections_refused.attr,
	NULL
};

const struct attribute_group mana_ib_firmware_group = {
	.name = "firmware",
	.attrs = mana_firmware_attrs,
};
