/* SPDX-License-Identifier: GPL-2.0 */
/**
 * DOC: DMA syncs
 *
 * The kernel's storage servers map a buffer before they fill it, or read one before they unmap
 * it, and sync neither. That works only where DMA is coherent and not bounced. Anywhere else
 * the driver syncs for them, on RC QPs:
 *
 * - for the device, the buffers of each request or receive when it is posted;
 * - for the CPU, the bytes that a READ or a receive has brought, before the consumer hears of it.
 *
 * A consumer that syncs by itself loses nothing but time, since each of these copies shows it what
 * coherent DMA would have shown. Only SGEs with the PD's key for bus addresses are synced.
 * Memory behind an MR is left to the consumer, as the driver does not see the peer's accesses.
 *
 * A sync for the CPU overwrites memory, and the host of a confidential VM can write to the rings.
 * So the driver keeps a private copy of the SGEs of each READ and receive. From the adapter it
 * takes only which of those have finished, and a length that must fit their buffers.
 *
 * Such a QP posts in a mode of its own, MANA_POST_SYNC, so other QPs make no test for it.
 */
#ifndef _MANA_IB_SYNC_H
#define _MANA_IB_SYNC_H

#include "datapath/datapath.h"

int mana_ib_sync_init(struct mana_kqp *qp, mana_sync_fn sync);
int mana_ib_sync_send(struct mana_kqp *qp, const struct ib_send_wr *wr, u32 index);
int mana_ib_sync_recv(struct mana_kqp *qp, const struct ib_recv_wr *wr, u32 index);
void mana_ib_sync_reads(struct mana_kqp *qp, u32 ahead);
bool mana_ib_sync_received(struct mana_kqp *qp, u32 length);

#endif /* _MANA_IB_SYNC_H */
