# SPDX-License-Identifier: GPL-2.0
# The manual, as HTML in build/docs.

.PHONY: docs

docs:
	@tools/lab/lab exec sphinx-build -q -W --keep-going Documentation build/docs
