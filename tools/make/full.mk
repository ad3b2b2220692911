# SPDX-License-Identifier: GPL-2.0
# The long tests; see Documentation/testing.rst.

# Other files here add their long targets. Each ends with "N passed, N failed, N skipped".
FULL_TARGETS +=

# A user's text travels in the environment, so that neither make nor the shell interprets it.
test-full: export LAB_PART := $(value PART)
test-full: export LAB_SELECT := $(value K)
test-full: export LAB_JOBS := $(value JOBS)
unexport PART JOBS

.PHONY: test-full

test-full:
	@tools/lab/lab userland >/dev/null
	@tools/lab/lab --full exec python3 -m manalab.full --part="$$LAB_PART" \
		--select="$$LAB_SELECT" --jobs="$$LAB_JOBS" $(FULL_TARGETS)
