/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints of the adapter layer. Their bodies are in cmd.c. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM mana_ib

#if !defined(_MANA_IB_TRACE_CMD_H) || defined(TRACE_HEADER_MULTI_READ)
#define _MANA_IB_TRACE_CMD_H

#include <linux/tracepoint.h>

#include "adapter/adapter.h"
#include "trace_names.h"

MANA_COMMANDS(MANA_TRACE_VALUE)

TRACE_EVENT(mana_ib_cmd,
	TP_PROTO(const struct mana_adapter *ad, u32 code, u32 status, int err),
	TP_ARGS(ad, code, status, err),

	TP_STRUCT__entry(
		__string(pci, dev_name(ad->dma_dev))
		__field(u32, code)
		__field(u32, status)
		__field(int, err)
	),

	TP_fast_assign(
		mana_assign_str(pci, dev_name(ad->dma_dev));
		__entry->code = code;
		__entry->status = status;
		__entry->err = err;
	),

	TP_printk("pci=%s cmd=%s status=%#x err=%d", __get_str(pci),
		  mana_show(__entry->code, MANA_COMMANDS), __entry->status, __entry->err)
);

MANA_STATES(MANA_TRACE_VALUE)

TRACE_EVENT(mana_ib_dev_state,
	TP_PROTO(const struct mana_adapter *ad, enum mana_state from, enum mana_state to),
	TP_ARGS(ad, from, to),

	TP_STRUCT__entry(
		__string(pci, dev_name(ad->dma_dev))
		__field(bool, rnic)
		__field(u8, from)
		__field(u8, to)
	),

	TP_fast_assign(
		mana_assign_str(pci, dev_name(ad->dma_dev));
		__entry->rnic = ad->rnic;
		__entry->from = from;
		__entry->to = to;
	),

	TP_printk("pci=%s rnic=%d from=%s to=%s", __get_str(pci), __entry->rnic,
		  mana_show(__entry->from, MANA_STATES), mana_show(__entry->to, MANA_STATES))
);

#endif /* _MANA_IB_TRACE_CMD_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH adapter
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace_cmd
#include <trace/define_trace.h>
