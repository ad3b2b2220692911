/* SPDX-License-Identifier: GPL-2.0 */
/* Shared by the files of the adapter layer. */
#ifndef _MANA_IB_CMD_H
#define _MANA_IB_CMD_H

#include "adapter/adapter.h"
#include "adapter/compat_mana.h"

int mana_ib_cmd_send(struct mana_adapter *ad, u32 code, struct mana_cmd_req *req,
		     u32 req_size, struct mana_cmd_resp *resp, u32 resp_size);
int mana_ib_cmd_on_handle(struct mana_adapter *ad, u32 code, u64 handle);

#define mana_ib_cmd_ping(ad, handle)	mana_ib_cmd_port_counters(ad, handle, NULL)

/* @req and @resp are whole messages. Versions left at 0 are sent as 1. */
#define mana_cmd(ad, code, req, resp)						\
	mana_ib_cmd_send(ad, code, (struct mana_cmd_req *)&(req), sizeof(req),	\
			 (struct mana_cmd_resp *)&(resp), sizeof(resp))

/* The adapter stores addresses last byte first. */
static inline void mana_put_reversed(u8 *to, const u8 *from, size_t size)
{
	while (size--)
		*to++ = from[size];
}

static inline struct mana_context *mana_eth_context(const struct mana_adapter *ad)
{
	return ad->gc->mana.driver_data;
}

/* eq.c */
int mana_ib_eqs_create(struct mana_adapter *ad);
void mana_ib_eqs_destroy(struct mana_adapter *ad);
u32 mana_ib_event_eq_id(const struct mana_adapter *ad);
u32 mana_ib_vector_eq_id(const struct mana_adapter *ad, u32 vector);

/* cq_table.c */
void mana_ib_cq_table_init(struct mana_adapter *ad);
void mana_ib_sweep_stop(struct mana_adapter *ad);
void mana_ib_cq_table_withdraw(struct mana_adapter *ad);
void mana_ib_cq_table_free(struct mana_adapter *ad);

/* doorbell.c */
int mana_ib_doorbell_free(struct mana_adapter *ad, u32 page);

/* The firmware has created @obj. object.c will end it with the command @destroy_code. */
static inline void mana_ib_object_add(struct mana_adapter *ad, struct mana_object *obj, u64 handle,
				      u32 destroy_code)
{
	*obj = (struct mana_object) { .handle = handle, .destroy_code = destroy_code };

	guard(mutex)(&ad->objects_lock);
	guard(spinlock)(&ad->objects_list_lock);
	list_add(&obj->node, &ad->objects);
}

/* object.c */
void mana_ib_objects_destroy_all(struct mana_adapter *ad);

/* function.c */
int mana_ib_function_join(struct mana_adapter *ad, struct auxiliary_device *eth);
void mana_ib_function_leave(struct mana_adapter *ad);
void mana_ib_function_rnic_opened(struct mana_adapter *ad);
void mana_ib_function_rnic_closed(struct mana_adapter *ad, int err);

#endif /* _MANA_IB_CMD_H */
