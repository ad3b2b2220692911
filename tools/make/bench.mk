# SPDX-License-Identifier: GPL-2.0
# Instruction counts; see Documentation/performance.rst.

bench = @tools/lab/lab exec env -C tools/bench python3 -m manabench

TEST_TARGETS += bench-check

# A user's text travels in the environment, so that neither make nor the shell interprets it.
bench-io: export BENCH_ROWS := $(value ROWS)
unexport ROWS

.PHONY: bench bench-record bench-check bench-profile bench-io

bench:
	$(bench) all

bench-record:
	$(bench) $(if $(QUICK),quick-)record

bench-check:
	$(bench) check

bench-profile:
	$(bench) profile

bench-io:
	@tools/lab/lab exec sh -c 'PYTHONPATH=tools/bench:$$PYTHONPATH python3 -m manabench.quick'
