// SPDX-License-Identifier: GPL-2.0
/* Buffers that the device can reach, their contents, and MRs over them. */

#include <linux/random.h>

#include "consumer.h"

#define CT_HELPER_ID	0xfeed

static void ct_buf_free(void *object)
{
	struct ct_buf *buf = object;

	if (buf->dma)
		ib_dma_unmap_single(buf->t->dev, buf->dma, buf->size, DMA_BIDIRECTIONAL);
	free_pages((unsigned long)buf->cpu, get_order(buf->size));
}

/* Blank, and aligned to its size, which is a power of two. */
struct ct_buf *ct_buf(struct ct *t, u32 size)
{
	struct ct_buf *buf = ct_alloc(t, sizeof(*buf));
	u64 dma;

	buf->t = t;
	buf->size = size;
	buf->cpu = ct_valid(t, (void *)__get_free_pages(GFP_KERNEL, get_order(size)));
	ct_defer(t, ct_buf_free, buf);
	memset(buf->cpu, CT_BLANK, size);

	dma = ib_dma_map_single(t->dev, buf->cpu, size, DMA_BIDIRECTIONAL);
	ct_equal(t, ib_dma_mapping_error(t->dev, dma), 0);
	buf->dma = dma;
	return buf;
}

static u8 *ct_take(struct ct_buf *buf)
{
	ib_dma_sync_single_for_cpu(buf->t->dev, buf->dma, buf->size, DMA_BIDIRECTIONAL);
	return buf->cpu;
}

static void ct_give(struct ct_buf *buf)
{
	ib_dma_sync_single_for_device(buf->t->dev, buf->dma, buf->size, DMA_BIDIRECTIONAL);
}

void ct_blank(struct ct_buf *buf)
{
	memset(ct_take(buf), CT_BLANK, buf->size);
	ct_give(buf);
}

/* No byte is blank, so that even one misplaced byte shows. */
void ct_randomize(struct ct_buf *buf)
{
	u64 *words = (u64 *)ct_take(buf);
	u64 state = get_random_u64() | 1;

	for (u32 i = 0; i < buf->size / sizeof(*words); i++) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		words[i] = state & 0x7f7f7f7f7f7f7f7fULL;
	}
	ct_give(buf);
}

void ct_same(struct ct_buf *buf, u32 at, struct ct_buf *from, u32 from_at, u32 length)
{
	bool same = !memcmp(ct_take(buf) + at, from->cpu + from_at, length);

	ct_give(buf);
	ct_check(buf->t, same, "the %u bytes at %u are wrong", length, at);
}

void ct_untouched(struct ct_buf *buf, u32 at, u32 length)
{
	u8 *changed = memchr_inv(ct_take(buf) + at, CT_BLANK, length);

	ct_give(buf);
	ct_check(buf->t, !changed, "the byte at %td was overwritten", changed - buf->cpu);
}

/* That range of src, and nothing else, has reached dst, which is then blank again. */
void ct_arrived(struct ct *t, u32 at, u32 length)
{
	ct_same(t->dst, at, t->src, at, length);
	ct_untouched(t->dst, 0, at);
	ct_untouched(t->dst, at + length, t->dst->size - at - length);
	memset(ct_take(t->dst) + at, CT_BLANK, length);
	ct_give(t->dst);
}

struct ib_sge ct_sge(struct ct_buf *buf, u32 at, u32 length)
{
	return (struct ib_sge) { buf->dma + at, length, buf->t->pd->local_dma_lkey };
}

/* The buffer is mapped already, and an IOMMU must not close the gaps of a list. */
void ct_set_sg(struct scatterlist *sg, struct ct_buf *buf, u32 at, u32 length)
{
	sg_set_buf(sg, buf->cpu + at, length);
	sg_dma_address(sg) = buf->dma + at;
	sg_dma_len(sg) = length;
}

static void ct_mr_free(void *mr)
{
	WARN_ON(ib_dereg_mr(mr));
}

struct ib_mr *ct_mr(struct ct *t, u32 pages)
{
	struct ib_mr *mr = ct_valid(t, ib_alloc_mr(t->pd, IB_MR_TYPE_MEM_REG, pages));

	ct_defer(t, ct_mr_free, mr);
	return mr;
}

void ct_map(struct ib_mr *mr, struct ct_buf *buf, u32 at, u32 length)
{
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	ct_set_sg(&sg, buf, at, length);
	ct_equal(buf->t, ib_map_mr_sg(mr, &sg, 1, NULL, SZ_4K), 1);
	ct_equal(buf->t, mr->length, length);
}

struct ib_mr *ct_mapped_mr(struct ct_buf *buf, u32 at, u32 length)
{
	struct ib_mr *mr = ct_mr(buf->t, DIV_ROUND_UP(at % SZ_4K + length, SZ_4K));

	ct_map(mr, buf, at, length);
	return mr;
}

/* Returns the old key. */
u32 ct_next_key(struct ib_mr *mr)
{
	u32 old = mr->rkey;

	ib_update_fast_reg_key(mr, ib_inc_rkey(old));
	return old;
}

void ct_register(struct ct_qp *qp, struct ib_mr *mr, int access)
{
	struct ct_wr *wr = ct_reg(qp->t, CT_HELPER_ID, CT_SIGNAL, mr);

	wr->reg.access = access;
	ct_post(qp, wr);
	ct_done(qp, CT_HELPER_ID, IB_WC_REG_MR);
}

/* How much of @buf one MR can cover. With bounce buffers that may be as little as 64 KiB. */
u32 ct_window_size(struct ct_buf *buf)
{
	u64 limit = buf->t->dev->attrs.max_fast_reg_page_list_len;

	return min_t(u64, buf->size, rounddown_pow_of_two(limit * SZ_4K));
}

/* A valid MR with every right to that much. */
struct ib_mr *ct_window(struct ct_qp *qp, struct ct_buf *buf)
{
	struct ib_mr *mr = ct_mapped_mr(buf, 0, ct_window_size(buf));

	ct_register(qp, mr, CT_ACCESS);
	return mr;
}

/* Ends the connection. dst must be blank. */
void ct_write_is_denied(struct ct *t, u64 addr, u32 key)
{
	struct ct_wr *wr = ct_write(t, CT_HELPER_ID, CT_SIGNAL, 0, 1, NULL);

	wr->rdma.remote_addr = addr;
	wr->rdma.rkey = key;
	ct_post(t->b, wr);
	ct_expect(t->b, CT_HELPER_ID, IB_WC_RDMA_WRITE, IB_WC_REM_ACCESS_ERR);
	ct_untouched(t->dst, 0, t->dst->size);
}
