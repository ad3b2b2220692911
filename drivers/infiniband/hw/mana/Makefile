# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_MANA_INFINIBAND) += mana_ib.o

ccflags-y += -I$(src)
CFLAGS_version.o := $(MANA_IB_IDENTITY)

mana_ib-y := main.o version.o
mana_ib-y += $(addprefix verbs/, ah.o close.o context.o counters.o cq.o cq_kernel.o destroy.o \
	device.o disconnect.o dma.o gid.o lifetime.o mr.o mr_user.o pd.o port.o qp.o qp_error.o \
	qp_gsi.o qp_hw.o qp_kernel.o qp_modify.o qp_raw.o qp_rss.o qp_user.o \
	qpn.o quirks.o raw_queue.o reg_pool.o removal.o restrack.o sysfs.o)
mana_ib-y += $(addprefix datapath/, arm.o cq.o cq_setup.o defer.o flush.o gsi_restart.o \
	moderation.o poll.o poll_error.o poll_send.o post_rc.o post_recv.o post_ud.o \
	qp_setup.o query.o reg_mr.o sync.o trace.o wc_status.o)
mana_ib-y += queue/ring.o
mana_ib-y += $(addprefix adapter/, adapter.o affinity.o cmd.o cmd_qp.o cq_table.o \
	dma_region.o doorbell.o eq.o function.o object.o vport.o)

mana_ib-$(CONFIG_MANA_INFINIBAND_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/tests/*.c)))
