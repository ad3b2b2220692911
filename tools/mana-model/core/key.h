/* SPDX-License-Identifier: GPL-2.0 */
/* Protection domains, and access to memory through keys. */
#ifndef MODEL_CORE_KEY_H
#define MODEL_CORE_KEY_H

#include "core/base.h"

#define PD_ALLOWS_BUS_MR	BIT(0)
#define PD_ALLOWS_FAST_MR	BIT(1)
#define PD_SHORT_ID		BIT(2)

#define FAST_MR_PAGES_MAX	504

struct pd {
	u64 handle;
	u32 id;
	u32 flags;
	u32 users;	/* MRs and QPs; a PD in use cannot be destroyed */
};

#define ACCESS_LOCAL_READ	BIT(0)
#define ACCESS_LOCAL_WRITE	BIT(1)
#define ACCESS_REMOTE_READ	BIT(2)
#define ACCESS_REMOTE_WRITE	BIT(3)
#define ACCESS_REMOTE_ATOMIC	BIT(4)
#define ACCESS_WINDOW_BIND	BIT(5)
#define ACCESS_INVALIDATE	BIT(6)
#define ACCESS_FAST_MR		BIT(7)

struct sge {
	u64 addr;
	u32 key;
	u32 length;
};

/* Only KEY_DMA comes with a violation: the others are ordinary errors of a work request. */
enum key_fault {
	KEY_OK,
	KEY_BAD,	/* no such key, another PD's, or not valid now */
	KEY_NO_RIGHT,
	KEY_RANGE,
	KEY_DMA,
};

/*
 * @access is one of the first four ACCESS_ bits; a remote one makes @key an
 * rkey. An access of no bytes always succeeds. Each call looks the key up anew.
 */
enum key_fault key_check(struct model *m, const struct pd *pd, u32 key, u64 addr, u64 len,
			 u32 access);
enum key_fault key_read(struct model *m, const struct pd *pd, u32 key, u64 addr, void *buf,
			size_t len, u32 access);
enum key_fault key_write(struct model *m, const struct pd *pd, u32 key, u64 addr,
			 const void *buf, size_t len, u32 access);

/* Local access to @len bytes that start @offset bytes into a scatter list. */
u64 sgl_length(const struct sge *sge, u32 count);
enum key_fault sgl_check(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			 u32 access);
enum key_fault sgl_read(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			u64 offset, void *buf, size_t len);
enum key_fault sgl_write(struct model *m, const struct pd *pd, const struct sge *sge, u32 count,
			 u64 offset, const void *buf, size_t len);

/* The values are the hardware's error codes. None comes with a violation. */
enum key_command_result {
	KEY_COMMAND_OK		= 0,
	KEY_COMMAND_MISS	= 0x220,	/* no MR at that index */
	KEY_COMMAND_INDEX	= 0x221,	/* the index is outside the table */
	KEY_COMMAND_TAG		= 0x222,
	KEY_COMMAND_PD		= 0x223,
	KEY_COMMAND_RIGHTS	= 0x224,	/* not a fast MR, or access lacks bits 6 and 7 */
	KEY_COMMAND_OVERFLOW	= 0x225,	/* more pages than were reserved */
	KEY_COMMAND_LENGTH	= 0x226,	/* page_count does not suit iova and length */
	KEY_COMMAND_ILLEGAL	= 0x227,	/* already valid; bad page size, page or length */
};

struct fast_registration {
	u32 key;
	u32 access;
	u32 page_shift;
	u32 page_count;
	u64 iova;
	u64 length;
	const u64 *pages;	/* bus addresses, without the valid bit; copied */
};

enum key_command_result key_fast_register(struct model *m, const struct pd *pd,
					  const struct fast_registration *reg);
/* For an MR that is already free, the result follows the option invalidate_free. */
enum key_command_result key_invalidate(struct model *m, const struct pd *pd, u32 key);

#endif
