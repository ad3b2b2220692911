# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_MANA_INFINIBAND) += mana_ib.o

# Queues and the kernel data path: these link without mana.ko and ib_core.ko.
mana_ib-y := ring.o
mana_ib-y += blame.o flush.o fmr.o kcq.o kqp.o notify.o poll.o post_rc.o \
	     post_recv.o post_ud.o replay.o retire.o status.o
