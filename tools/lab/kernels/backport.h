/* SPDX-License-Identifier: GPL-2.0 */
/* What 6.12's mana.ko needs to compile on Linux 6.1. None of it bears on RDMA. */
#include <linux/cleanup.h>
#include <linux/cpu.h>
#include <linux/cpumask.h>
#include <linux/netlink.h>

/* A guest has one NUMA node. */
#define for_each_numa_hop_mask(mask, node)	for (mask = cpu_online_mask; mask; mask = NULL)
#define cpumask_weight_andnot(mask, none)	cpumask_weight(mask)
DEFINE_FREE(free_cpumask_var, struct cpumask *, free_cpumask_var(_T))

#define xdp_set_features_flag(netdev, flags)
#define NL_SET_ERR_MSG_FMT(ack, format, ...)	NL_SET_ERR_MSG(ack, format)

/* For two ethtool operations that are compiled, but not offered */
struct ethtool_rxfh_param {
	u32 *indir;
	u8 *key;
	u8 hfunc;
};
