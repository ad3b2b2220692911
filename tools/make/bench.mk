# SPDX-License-Identifier: GPL-2.0
# Instruction counts; see Documentation/performance.rst.

bench = @tools/lab/lab exec env -C tools/bench python3 -m manabench

TEST_TARGETS += bench-check

.PHONY: bench bench-record bench-check bench-profile

bench:
	$(bench) all

bench-record:
	$(bench) record

bench-check:
	$(bench) check

bench-profile:
	$(bench) profile
