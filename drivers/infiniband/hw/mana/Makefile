# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_MANA_INFINIBAND) += mana_ib.o

# Verbs objects
mana_ib-y := ah.o context.o counters.o cq.o device.o main.o mr.o mr_user.o pd.o \
	     port.o qp.o qp_error.o qp_gsi.o qp_state.o qp_user.o raw.o restrack.o \
	     rss.o sysfs.o version.o

# The kernel data path and its queues, which need neither mana.ko nor ib_core.ko
mana_ib-y += blame.o flush.o fmr.o inspect.o kcq.o kqp.o notify.o poll.o post_rc.o \
	     post_recv.o post_ud.o replay.o retire.o ring.o status.o trace.o

# The adapter
mana_ib-y += adapter.o cmd.o cmd_queue.o doorbell.o eq.o region.o route.o vport.o

# define_trace.h has to find the trace headers.
CFLAGS_cmd.o := -I$(src)
CFLAGS_trace.o := -I$(src)

CFLAGS_version.o := $(MANA_IB_IDENTITY)
