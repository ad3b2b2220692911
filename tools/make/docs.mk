# SPDX-License-Identifier: GPL-2.0
# The manual, as HTML in build/docs. Any warning fails it, kernel-doc's too.

TEST_TARGETS += docs

.PHONY: docs

# -E, because Sphinx would not repeat its warnings about a page that it has cached.
docs:
	@tools/lab/lab exec python3 -m manalab.make --list-model-options build/model-options.txt
	@source=$$(tools/lab/lab kernel-source) && \
	tools/lab/lab exec env srctree="$$source" PYTHONDONTWRITEBYTECODE=1 \
		sphinx-build -q -E -W --keep-going Documentation build/docs
	@echo "build/docs/index.html"
	@echo "1 passed, 0 failed, 0 skipped"
