# SPDX-License-Identifier: GPL-2.0
# Instruction counts; see Documentation/performance.rst.

bench = @tools/lab/lab exec env -C tools/bench python3 -m manabench

TEST_TARGETS += bench-check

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
	@tools/lab/lab exec sh -c 'PYTHONPATH=tools/bench:$$PYTHONPATH exec "$$@"' sh \
		python3 -m manabench.quick $(ROWS)
