# SPDX-License-Identifier: GPL-2.0
# The demo and the tests; see Documentation/lab.rst.

lab := tools/lab/lab

# What "make test" runs, quickest first. Each ends with "N passed, N failed, N skipped".
TEST_TARGETS += lab-test model-test lint kunit $(if $(value VECTORS),vectors) system-test

# A user's text travels in the environment, so that neither make nor the shell interprets it.
test model-test: export LAB_VECTORS := $(value VECTORS)
system-test: export LAB_SELECT := $(value K)
demo: export LAB_ULP := $(value ULP)
demo module: export LAB_KERNEL := $(value KERNEL)
unexport VECTORS K ULP KERNEL

.PHONY: module demo test lab-test model-test system-test

module:
	@$(lab) exec python3 -m manalab.make --kernel="$${LAB_KERNEL:-stock}"

demo:
	@$(lab) exec python3 -m manalab.demo --kernel="$${LAB_KERNEL:-stock}" -- "$${LAB_ULP:-nfs}"

test:
	@$(lab) exec python3 -m manalab.tally --vectors="$$LAB_VECTORS" $(TEST_TARGETS)

lab-test:
	@$(lab) exec pytest tools/lab/tests

model-test:
	@$(lab) exec python3 -m manalab.make --check-model --vectors="$$LAB_VECTORS"

system-test:
	@$(lab) exec pytest -v tools/testing/selftests -m "not full" -k "$$LAB_SELECT"
