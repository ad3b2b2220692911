# SPDX-License-Identifier: GPL-2.0
# Installing what "make" built. This needs none of the lab.

installed = "$(INSTALL_MOD_PATH)/lib/modules/$(release)/updates/mana_ib.ko"
# modprobe prefers updates/, but only once depmod has seen it.
depmod = depmod -b "$(INSTALL_MOD_PATH)/" "$(release)"

.PHONY: install uninstall

install:
	@[ -e "$(MO)/drivers/infiniband/hw/mana/mana_ib.ko" ] || \
		{ echo 'there is no module to install: run "make" first' >&2; exit 1; }
	@built=$$(modinfo -F vermagic "$(MO)/drivers/infiniband/hw/mana/mana_ib.ko"); \
	[ "$${built%% *}" = "$(release)" ] || \
		{ echo "the module was built for $${built%% *}, not for $(KDIR)" >&2; exit 1; }
	install -D -m 644 "$(MO)/drivers/infiniband/hw/mana/mana_ib.ko" $(installed)
	$(depmod)

uninstall:
	rm -f $(installed)
	$(depmod)
