# SPDX-License-Identifier: GPL-2.0
# Other kernels, machines and compilers; see Documentation/kernels.rst.

FULL_TARGETS += builds

# A user's text travels in the environment, so that neither make nor the shell interprets it.
overlay: export OVERLAY_KSRC := $(value KSRC)
unexport KSRC

.PHONY: overlay builds

overlay:
	@sh scripts/overlay "$$OVERLAY_KSRC"

builds:
	@tools/lab/lab --full exec pytest -v -p no:cacheprovider -p manalab.totals --tb=short \
		tools/testing/builds
