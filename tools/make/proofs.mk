# SPDX-License-Identifier: GPL-2.0
# Model checking and fuzzing; see Documentation/proofs.rst.

FULL_TARGETS += barriers fuzz

# A user's text travels in the environment, so that neither make nor the shell interprets it.
fuzz: export FUZZ_SECONDS := $(or $(value SECONDS_EACH),600)
fuzz: export FUZZ_TARGET := $(value FUZZER)
unexport SECONDS_EACH FUZZER

make_fuzzers = tools/lab/lab --full exec make --no-print-directory -C tools/mana-model/fuzz \
	-j"$$(nproc)"

.PHONY: barriers fuzz fuzz-coverage

barriers:
	@tools/lab/lab --full exec python3 tools/testing/memory-model/check.py

fuzz:
	@$(make_fuzzers)
	@tools/lab/lab --full exec tools/mana-model/fuzz/run.sh build/fuzz \
		"$$FUZZ_SECONDS" "$$FUZZ_TARGET"

fuzz-coverage:
	@$(make_fuzzers) coverage
