/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA core calls, through the tables of device.c. */
#ifndef _MANA_IB_OPS_H
#define _MANA_IB_OPS_H

#include "compat.h"

/* ah.c */
int mana_ib_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata);
int mana_ib_destroy_ah(struct ib_ah *ibah, u32 flags);

/* context.c */
int mana_ib_alloc_ucontext(struct ib_ucontext *ibctx, struct ib_udata *udata);
void mana_ib_dealloc_ucontext(struct ib_ucontext *ibctx);
int mana_ib_mmap(struct ib_ucontext *ibctx, struct vm_area_struct *vma);
void mana_ib_disassociate_ucontext(struct ib_ucontext *ibctx);

/* counters.c */
struct rdma_hw_stats *mana_ib_alloc_port_stats(struct ib_device *ibdev, u32 port);
struct rdma_hw_stats *mana_ib_alloc_dev_stats(struct ib_device *ibdev);
int mana_ib_get_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port, int index);

/* cq.c */
int mana_ib_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int mana_ib_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		      struct mana_cq_attrs *attrs);

/* cq_kernel.c */
int mana_ib_silence_cq(struct ib_cq *ibcq);
void mana_ib_free_cq(struct ib_cq *ibcq);
int mana_ib_poll_cq(struct ib_cq *ibcq, int budget, struct ib_wc *wc);
int mana_ib_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);
int mana_ib_modify_cq(struct ib_cq *ibcq, u16 count, u16 period);

/* gid.c */
int mana_ib_add_gid(const struct ib_gid_attr *attr, void **context);
int mana_ib_del_gid(const struct ib_gid_attr *attr, void **context);

/* mr.c */
int mana_ib_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);
struct ib_mr *mana_ib_get_dma_mr(struct ib_pd *ibpd, int access);
struct ib_mr *mana_ib_alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages);
int mana_ib_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents,
		      unsigned int *sg_offset);

/* mr_user.c */
struct ib_mr *mana_ib_reg_user_mr(struct ib_pd *ibpd, u64 start, u64 length, u64 iova, int access,
				  MANA_IF_DMAH(struct ib_dmah *dmah) struct ib_udata *udata);
struct ib_mr *mana_ib_reg_dmabuf_mr(struct ib_pd *ibpd, u64 offset, u64 length, u64 iova, int fd,
				    int access, MANA_IF_DMAH(struct ib_dmah *dmah)
				    struct mana_dmabuf_attrs *attrs);
int mana_ib_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata);
int mana_ib_dealloc_mw(struct ib_mw *ibmw);
struct ib_dm *mana_ib_alloc_dm(struct ib_device *ibdev, struct ib_ucontext *ibctx,
			       struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs);
int mana_ib_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs);
struct ib_mr *mana_ib_reg_dm_mr(struct ib_pd *ibpd, struct ib_dm *ibdm, struct ib_dm_mr_attr *attr,
				struct uverbs_attr_bundle *attrs);

/* pd.c */
int mana_ib_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);
int mana_ib_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata);

/* port.c */
int mana_ib_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr);
int mana_ib_get_port_immutable(struct ib_device *ibdev, u32 port,
			       struct ib_port_immutable *immutable);
enum rdma_link_layer mana_ib_get_link_layer(struct ib_device *ibdev, u32 port);
int mana_ib_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey);
struct net_device *mana_ib_get_raw_netdev(struct ib_device *ibdev, u32 port);
void mana_ib_ignore_master_link(struct ib_device *ibdev, struct net_device *ndev,
				unsigned long event);

/* qp.c */
int mana_ib_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata);
int mana_ib_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);
int mana_ib_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		      struct ib_udata *udata);
int mana_ib_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		      const struct ib_send_wr **bad_wr);
int mana_ib_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		      const struct ib_recv_wr **bad_wr);

/* qp_rss.c */
struct ib_wq *mana_ib_create_wq(struct ib_pd *ibpd, struct ib_wq_init_attr *init,
				struct ib_udata *udata);
int mana_ib_destroy_wq(struct ib_wq *ibwq, struct ib_udata *udata);
int mana_ib_create_table(struct ib_rwq_ind_table *table, struct ib_rwq_ind_table_init_attr *init,
			 struct ib_udata *udata);
int mana_ib_destroy_table(struct ib_rwq_ind_table *table);

/* restrack.c */
int mana_ib_fill_qp(struct sk_buff *msg, struct ib_qp *ibqp);
int mana_ib_fill_cq(struct sk_buff *msg, struct ib_cq *ibcq);
int mana_ib_fill_mr(struct sk_buff *msg, struct ib_mr *ibmr);

/* sysfs.c */
extern const struct attribute_group mana_ib_firmware_group;

#endif /* _MANA_IB_OPS_H */
