# SPDX-License-Identifier: GPL-2.0
# Unit tests of mana-ib-check; see Documentation/check.rst.

TEST_TARGETS += tool-test

.PHONY: tool-test

tool-test:
	@tools/lab/lab exec pytest -q -p no:cacheprovider -p manalab.totals tools/mana-ib-check
