# SPDX-License-Identifier: GPL-2.0
# Static checks; see Documentation/testing.rst.

# A user's text travels in the environment, so that neither make nor the shell interprets it.
lint: export LINT_ONLY := $(value ONLY)
unexport ONLY

.PHONY: lint

lint:
	@source=$$(tools/lab/lab kernel-source) && headers=$$(tools/lab/lab kernel-headers) && \
	tools/lab/lab exec env PYTHONPATH=scripts python3 -m manalint \
		--source "$$source" --headers "$$headers" --only="$$LINT_ONLY"
