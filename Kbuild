# SPDX-License-Identifier: GPL-2.0
# Out-of-tree build. The kernel ships a mana-abi.h of its own, and only
# NOSTDINC_FLAGS comes before the kernel's include folders.
export NOSTDINC_FLAGS := $(NOSTDINC_FLAGS) -I$(src)/include -I$(src)/include/uapi

# What this kernel lacks, for compat.h; or why it will not do
probed := $(shell sh $(src)/scripts/probe-kernel $(objtree) $(srctree))
ifneq ($(.SHELLSTATUS),0)
$(error $(probed))
endif
subdir-ccflags-y += $(probed)

# For version.c
version := $(shell cat $(src)/VERSION)
commit := $(shell sh $(src)/scripts/commit-id)
export MANA_IB_IDENTITY := -DMANA_IB_VERSION='"$(version)"' -DMANA_IB_COMMIT='"$(commit)"'

# Whether or not this kernel was configured with the in-tree driver
export CONFIG_MANA_INFINIBAND := m

obj-m += drivers/infiniband/hw/mana/
