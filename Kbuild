# SPDX-License-Identifier: GPL-2.0
# The kernel ships a mana-abi.h of its own, and only NOSTDINC_FLAGS comes before
# the kernel's include folders.
export NOSTDINC_FLAGS := $(NOSTDINC_FLAGS) -I$(src)/include -I$(src)/include/uapi

# Out of tree, whether or not this kernel was configured with the in-tree driver
ifneq ($(KBUILD_EXTMOD),)
export CONFIG_MANA_INFINIBAND := m
endif

# "make clean" in a kernel tree has no configuration to probe.
ifneq ($(CONFIG_MANA_INFINIBAND),)
# What this kernel lacks, for compat.h; or why it will not do
probed := $(shell sh $(src)/scripts/probe-kernel $(objtree) $(srctree))
ifneq ($(.SHELLSTATUS),0)
$(error $(probed))
endif
subdir-ccflags-y += $(probed)
endif

# For version.c
version := $(shell cat $(src)/VERSION)
commit := $(shell sh $(src)/scripts/commit-id)
export MANA_IB_IDENTITY := -DMANA_IB_VERSION='"$(version)"' -DMANA_IB_COMMIT='"$(commit)"'

obj-$(CONFIG_MANA_INFINIBAND) += drivers/infiniband/hw/mana/

# DKMS runs Kbuild once, and wants the module of "mana-ib-check --loopback" too.
obj-$(MANA_IB_LOOPBACK) += tools/mana-ib-check/module/
