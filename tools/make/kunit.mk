# SPDX-License-Identifier: GPL-2.0
# KUnit under User-Mode Linux; see Documentation/testing.rst.

# A user's text travels in the environment, so that neither make nor the shell interprets it.
kunit vectors mutants: export KUNIT_FILE := $(value FILE)
kunit vectors mutants: export KUNIT_FILTER := $(value FILTER)
kunit vectors mutants: export KUNIT_SEED := $(value SEED)
unexport FILE FILTER SEED

manakunit = tools/lab/lab exec env PYTHONPATH=tools/lab:tools/testing/kunit python3 -m manakunit

TEST_TARGETS += kunit-runner-test
FULL_TARGETS += mutants

.PHONY: kunit vectors mutants kunit-runner-test

kunit:
	@$(manakunit) suites --filter="$$KUNIT_FILTER" --seed="$$KUNIT_SEED"

vectors:
	@$(manakunit) vectors --file="$$KUNIT_FILE"

mutants:
	@$(manakunit) mutants --filter="$$KUNIT_FILTER"

kunit-runner-test:
	@tools/lab/lab exec pytest -q -p no:cacheprovider -p manalab.totals tools/testing/kunit
