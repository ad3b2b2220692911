/* SPDX-License-Identifier: GPL-2.0 */
/*
 * MANA firmware commands for RDMA. The generic ones are spelled out here too,
 * because what gdma.h declares of them differs from kernel to kernel.
 *
 * MAC and IP addresses are stored with their bytes reversed.
 */
#ifndef _MANA_RNIC_CMD_H
#define _MANA_RNIC_CMD_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/types.h>

enum mana_cmd_code {
	MANA_CMD_QUERY_LIMITS		= 2,
	MANA_CMD_TEST_EQE		= 10,
	MANA_CMD_CREATE_EQ		= 12,
	MANA_CMD_DESTROY_EQ		= 13,
	MANA_CMD_ALLOC_RANGE		= 22,
	MANA_CMD_FREE_RANGE		= 24,
	MANA_CMD_CREATE_REGION		= 25,
	MANA_CMD_ADD_PAGES		= 26,
	MANA_CMD_DESTROY_REGION		= 27,
	MANA_CMD_CREATE_PD		= 29,
	MANA_CMD_DESTROY_PD		= 30,
	MANA_CMD_CREATE_MR		= 31,
	MANA_CMD_DESTROY_MR		= 32,
	MANA_CMD_ALLOC_DM		= 96,
	MANA_CMD_FREE_DM		= 97,
	MANA_CMD_DESTROY_WQ		= 0x20005,
	MANA_CMD_STEER_RX		= 0x20007,
	MANA_CMD_GET_CAPS		= 0x30001,
	MANA_CMD_CREATE_ADAPTER		= 0x30002,
	MANA_CMD_DESTROY_ADAPTER	= 0x30003,
	MANA_CMD_CONFIG_IP		= 0x30004,
	MANA_CMD_CONFIG_MAC		= 0x30005,
	MANA_CMD_CREATE_UD_QP		= 0x30006,
	MANA_CMD_DESTROY_UD_QP		= 0x30007,
	MANA_CMD_CREATE_CQ		= 0x30008,
	MANA_CMD_DESTROY_CQ		= 0x30009,
	MANA_CMD_CREATE_RC_QP		= 0x3000a,
	MANA_CMD_DESTROY_QP		= 0x3000b,	/* RC or UC */
	MANA_CMD_SET_QP_STATE		= 0x3000d,
	MANA_CMD_CREATE_UC_QP		= 0x30020,
	MANA_CMD_VF_COUNTERS		= 0x30022,
	MANA_CMD_DEVICE_COUNTERS	= 0x30023,
};

#define MANA_CMD_MAX_SIZE		4096
#define MANA_CMD_STATUS_MORE		0x105	/* more pages are expected */
#define MANA_CMD_STATUS_UNSUPPORTED	0xffffffff

struct mana_cmd_msg {
	__le32 hdr_type;
	__le32 code;
	__le16 version;
	__le16 id;
	__le32 size;
};

struct mana_cmd_req {
	struct mana_cmd_msg req;
	struct mana_cmd_msg resp;	/* what the driver expects back */
	__le32 dev_id;
	__le32 activity;
};

struct mana_cmd_resp {
	struct mana_cmd_msg resp;
	__le32 dev_id;
	__le32 activity;
	__le32 status;
	__le32 reserved;
};

/* Destroying a region, PD, MR, device memory or the adapter; counters */
struct mana_cmd_handle_req {
	struct mana_cmd_req hdr;
	__le64 handle;
};

/* Destroying a CQ or a QP */
struct mana_cmd_object_req {
	struct mana_cmd_req hdr;
	__le64 adapter;
	__le64 handle;
};

/* Creating a region, device memory or the adapter */
struct mana_cmd_handle_resp {
	struct mana_cmd_resp hdr;
	__le64 handle;
};

/* Creating a PD or a CQ */
struct mana_cmd_object_resp {
	struct mana_cmd_resp hdr;
	__le64 handle;
	__le32 id;
	__le32 reserved;
};

struct mana_cmd_limits_resp {
	struct mana_cmd_resp hdr;
	__le32 status;
	__le32 max_sq;
	__le32 max_rq;
	__le32 max_cq;
	__le32 max_eq;
	__le32 max_db;
	__le32 max_keys;
	__le32 max_moderation;
	__le32 max_moderated_cq;
	__le32 max_msix;
};

struct mana_cmd_test_eqe_req {
	struct mana_cmd_req hdr;
	__le32 eq_id;
};

struct mana_cmd_destroy_eq_req {
	struct mana_cmd_req hdr;
	__le32 type;
	__le32 eq_id;
	__le32 id_from_firmware;	/* 1 */
};

#define MANA_RANGE_DOORBELL_PAGE	27

struct mana_cmd_alloc_range_req {
	struct mana_cmd_req hdr;
	__le32 type;
	__le32 count;
	__le32 alignment;
	__le32 lowest;
};

struct mana_cmd_alloc_range_resp {
	struct mana_cmd_resp hdr;
	__le32 first;
};

struct mana_cmd_free_range_req {
	struct mana_cmd_req hdr;
	__le32 type;
	__le32 count;
	__le32 first;
};

struct mana_cmd_create_region_req {
	struct mana_cmd_req hdr;
	__le64 length;
	__le32 offset;		/* in the first page */
	__le32 page_order;	/* log2(page size) - 12 */
	__le32 total_pages;
	__le32 count;
	__le64 pages[];
};

struct mana_cmd_add_pages_req {
	struct mana_cmd_req hdr;
	__le64 region;
	__le32 count;
	__le32 reserved;
	__le64 pages[];
};

#define MANA_PD_DMA_MR		BIT(0)
#define MANA_PD_FAST_MR		BIT(1)
#define MANA_PD_SHORT_PDN	BIT(2)

struct mana_cmd_create_pd_req {
	struct mana_cmd_req hdr;
	__le32 flags;
	__le32 reserved;
};

enum mana_mr_type {
	MANA_MR_DMA		= 1,
	MANA_MR_VIRTUAL		= 2,
	MANA_MR_FAST		= 3,
	MANA_MR_ZERO_BASED	= 4,
	MANA_MR_DM		= 5,
	MANA_MR_WINDOW1		= 6,
	MANA_MR_WINDOW2		= 7,
};

/* Version 2 */
struct mana_cmd_create_mr_req {
	struct mana_cmd_req hdr;
	__le64 pd;
	__le32 type;
	__le32 reserved;
	union {
		struct {
			__le64 region;
			__le64 iova;
			__le32 access;
		} virt;
		struct {
			__le32 reserved;
			__le32 max_pages;
		} fast;
		struct {
			__le64 region;
			__le32 access;
		} zero_based;
		struct {
			__le64 handle;
			__le64 offset;
			__le32 access;
			__le32 reserved;
			__le64 length;
		} dm;
	};
};

struct mana_cmd_create_mr_resp {
	struct mana_cmd_resp hdr;
	__le64 handle;
	__le32 lkey;
	__le32 rkey;
};

struct mana_cmd_alloc_dm_req {
	struct mana_cmd_req hdr;
	__le64 length;
	__le32 log_align;
	__le32 flags;
};

struct mana_cmd_destroy_wq_req {
	struct mana_cmd_req hdr;
	__le32 type;		/* 1 send, 2 receive */
	__le32 reserved;
	__le64 handle;
};

#define MANA_STEER_KEY_SIZE	40
#define MANA_STEER_ENTRIES	64

/* Version 2 */
struct mana_cmd_steer_req {
	struct mana_cmd_req hdr;
	__le64 port;
	__le16 table_entries;
	__le16 table_offset;
	__le32 rx_on;
	__le32 rss_on;
	__u8 set_default;
	__u8 set_key;
	__u8 set_table;
	__u8 reserved0;
	__le64 default_rq;
	__u8 key[MANA_STEER_KEY_SIZE];
	__u8 coalesce;
	__u8 reserved1[7];
	__le64 table[];
};

#define MANA_FEATURE_ERROR_CQE		BIT_ULL(4)
#define MANA_FEATURE_DEV_COUNTERS	BIT_ULL(5)
#define MANA_FEATURE_MULTI_PORT		BIT_ULL(6)
#define MANA_FEATURE_MSN_IN_WQE		BIT_ULL(7)
#define MANA_FEATURE_FMR_IN_OOB		BIT_ULL(8)
#define MANA_FEATURE_EXTENDED_WQE	BIT_ULL(9)
#define MANA_FEATURE_POW2_SQ		BIT_ULL(14)
#define MANA_FEATURE_MULTI_GSI		BIT_ULL(15)

/* Version 4. Ring sizes are in bytes. */
struct mana_cmd_caps_resp {
	struct mana_cmd_resp hdr;
	__le32 max_sq_id;
	__le32 max_rq_id;
	__le32 max_cq_id;
	__le32 max_qp;
	__le32 max_cq;
	__le32 max_mr;
	__le32 max_pd;
	__le32 max_inbound_reads;
	__le32 max_outbound_reads;
	__le32 max_mw;
	__le32 max_srq;
	__le32 requester_sq_size;
	__le32 responder_sq_size;
	__le32 requester_rq_size;
	__le32 responder_rq_size;
	__le32 max_send_sge;
	__le32 max_recv_sge;
	__le32 max_inline;
	__le64 features;
};

#define MANA_ADAPTER_ERROR_CQE	BIT_ULL(1)

/* Version 2 */
struct mana_cmd_create_adapter_req {
	struct mana_cmd_req hdr;
	__le32 event_eq;
	__le32 reserved;
	__le64 features;
};

#define MANA_ADDR_ADD		1
#define MANA_ADDR_REMOVE	2
#define MANA_ADDR_IPV4		1
#define MANA_ADDR_IPV6		2

struct mana_cmd_config_ip_req {
	struct mana_cmd_req hdr;
	__le64 adapter;
	__le32 op;
	__le32 family;
	__u8 gid[16];
};

struct mana_cmd_config_mac_req {
	struct mana_cmd_req hdr;
	__le64 adapter;
	__le32 op;
	__u8 mac[6];
	__u8 reserved[6];
};

struct mana_cmd_create_cq_req {
	struct mana_cmd_req hdr;
	__le64 adapter;
	__le64 region;
	__le32 eq_id;
	__le32 doorbell;
};

/* The order of a QP's rings in its create command and in the response */
enum mana_rc_ring {
	MANA_RC_SQ,		/* SEND, WRITE and READ requests */
	MANA_RC_RESP_SQ,	/* the device's own */
	MANA_RC_MMQ,		/* memory management: REG_MR and LOCAL_INV */
	MANA_RC_READ_RQ,	/* scatter lists of READs */
	MANA_RC_RQ,		/* receives; its id is the QP number */
	MANA_RC_RINGS
};

enum mana_uc_ring { MANA_UC_SQ, MANA_UC_RQ, MANA_UC_MMQ, MANA_UC_RINGS };
enum mana_ud_ring { MANA_UD_SQ, MANA_UD_RQ, MANA_UD_RINGS };

struct mana_cmd_qp_owners {
	__le64 adapter;
	__le64 pd;
	__le64 send_cq;
	__le64 recv_cq;
};

struct mana_cmd_qp_limits {
	__le32 doorbell;
	__le32 max_send_wr;
	__le32 max_recv_wr;
	__le32 max_send_sge;
	__le32 max_recv_sge;
};

#define MANA_RC_NO_MMQ		BIT_ULL(1)
#define MANA_RC_FIXED_WQE	BIT_ULL(3)
#define MANA_RC_MSN_IN_WQE	BIT_ULL(4)

struct mana_cmd_create_rc_req {
	struct mana_cmd_req hdr;
	struct mana_cmd_qp_owners owners;
	__le64 regions[MANA_RC_RINGS];
	__le64 reserved0[2];
	__le64 flags;
	struct mana_cmd_qp_limits limits;
	__u8 slot_units;	/* with MANA_RC_FIXED_WQE */
	__u8 reserved1[3];
};

struct mana_cmd_create_uc_req {
	struct mana_cmd_req hdr;
	struct mana_cmd_qp_owners owners;
	__le64 regions[MANA_UC_RINGS];
	__le64 flags;
	struct mana_cmd_qp_limits limits;
	__le32 reserved;
};

#define MANA_UD_TYPE_GSI	1
#define MANA_UD_TYPE_UD		4
#define MANA_UD_CREATE_IN_INIT	BIT(0)
#define MANA_CMD_CREATE_UD_V1_SIZE 112

struct mana_cmd_create_ud_req {
	struct mana_cmd_req hdr;
	struct mana_cmd_qp_owners owners;
	__le64 regions[MANA_UD_RINGS];
	__le32 type;
	struct mana_cmd_qp_limits limits;
	/* Version 2, for a GSI QP on each port */
	__u8 mac[6];
	__le16 flags;
};

/* As long as the QP has rings, rounded up to 8 bytes: 64, 56 or 48 */
struct mana_cmd_create_qp_resp {
	struct mana_cmd_resp hdr;
	__le64 handle;
	__le32 ids[MANA_RC_RINGS];
	__le32 reserved;
};

struct mana_cmd_path {
	__u8 src_ip[16];
	__u8 dest_ip[16];
	__u8 src_mac[6];
	__u8 dest_mac[6];
	__u8 src_family;
	__u8 dest_family;
	__u8 hop_limit;
	__u8 dscp;
	__le16 udp_sport;
	__le16 udp_dport;
	__le32 flow_label;
};

/* Version 3. The mask, state, MTU and access flags have their verbs values. */
struct mana_cmd_set_qp_req {
	struct mana_cmd_req hdr;
	__le64 adapter;
	__le64 handle;
	__le64 mask;
	__le32 state;
	__le32 path_mtu;
	__le32 rq_psn;
	__le32 sq_psn;
	__le32 dest_qpn;
	__le32 max_dest_rd_atomic;
	__le32 retry_cnt;
	__le32 rnr_retry;
	__le32 min_rnr_timer;
	__le32 rate_limit;
	struct mana_cmd_path path;
	__le64 reserved0;
	__le32 qkey;
	__le32 access;
	__u8 timeout;
	__u8 max_rd_atomic;
	__u8 reserved1[6];
};

#define MANA_VF_COUNTERS	34

/* Version 2 */
struct mana_cmd_vf_counters_resp {
	struct mana_cmd_resp hdr;
	__le64 values[MANA_VF_COUNTERS];
};

struct mana_cmd_dev_counters_resp {
	struct mana_cmd_resp hdr;
	__le32 sent_cnps;
	__le32 received_ecns;
	__le32 reserved0;
	__le32 received_cnps;
	__le32 qp_congested;
	__le32 qp_recovered;
	__le32 rate_increases;
	__le32 reserved1;
};

#define MANA_CMD_SIZE(name, size) \
	static_assert(sizeof(struct mana_cmd_##name) == (size), #name)

MANA_CMD_SIZE(req, 40);
MANA_CMD_SIZE(resp, 32);
MANA_CMD_SIZE(limits_resp, 72);
MANA_CMD_SIZE(test_eqe_req, 44);
MANA_CMD_SIZE(alloc_range_req, 56);
MANA_CMD_SIZE(alloc_range_resp, 36);
MANA_CMD_SIZE(free_range_req, 52);
MANA_CMD_SIZE(create_region_req, 64);
MANA_CMD_SIZE(add_pages_req, 56);
MANA_CMD_SIZE(create_mr_req, 88);
MANA_CMD_SIZE(steer_req, 120);
MANA_CMD_SIZE(caps_resp, 112);
MANA_CMD_SIZE(config_ip_req, 72);
MANA_CMD_SIZE(config_mac_req, 64);
MANA_CMD_SIZE(create_cq_req, 64);
MANA_CMD_SIZE(create_rc_req, 160);
MANA_CMD_SIZE(create_uc_req, 128);
MANA_CMD_SIZE(create_ud_req, 120);
MANA_CMD_SIZE(create_qp_resp, 64);
MANA_CMD_SIZE(set_qp_req, 184);
MANA_CMD_SIZE(vf_counters_resp, 304);
MANA_CMD_SIZE(dev_counters_resp, 64);

#endif /* _MANA_RNIC_CMD_H */
