# SPDX-License-Identifier: GPL-2.0
# Installing and packaging; see Documentation/install.rst.

# A user's text travels in the environment, so that neither make nor the shell interprets it.
install uninstall: override export DESTDIR := $(value DESTDIR)
install uninstall: override export INSTALL_MOD_PATH := $(value INSTALL_MOD_PATH)
install uninstall: override export PREFIX := $(value PREFIX)
binary-deb binary-rpm: override export KEY := $(value KEY)
binary-deb binary-rpm: override export CERT := $(value CERT)

.PHONY: binary-deb binary-rpm
.PHONY: loopback-module consumer-module check-command install uninstall deb rpm

all: loopback-module check-command

# What "mana-ib-check --loopback" loads. The second name is that of version 1.0.0.
loopback-module consumer-module:
	$(call stop,$(refusal))
	+@sh scripts/build-module "$(KDIR)" tools/mana-ib-check/module "$(MO)/loopback"

check-command:
	@$(MAKE) -C tools/mana-ib-check O="$(CURDIR)/build/mana-ib-check"

# This builds nothing, so that sudo leaves no file of root's in the checkout.
install:
	@sh scripts/install-files install "$(release)" build/mana-ib-check/mana-ib-check \
		"$(MO)/drivers/infiniband/hw/mana/mana_ib.ko" "$(MO)/loopback/mana_ib_loopback.ko"

uninstall:
	@sh scripts/install-files uninstall

deb: builder := dh
rpm: builder := rpmbuild
deb rpm:
	@if command -v $(builder) >/dev/null; then sh scripts/build-package $@; \
	else tools/lab/lab --full exec sh scripts/build-package $@; fi

binary-deb binary-rpm:
	$(call stop,$(refusal))
	@sh scripts/build-binary $(@:binary-%=%) "$(KDIR)" "$(MO)"
