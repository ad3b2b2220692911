# SPDX-License-Identifier: GPL-2.0
# Packs the command into one file, $(O)/mana-ib-check. This needs only Python.

O ?= ../../build/mana-ib-check
PYTHON_PATH ?= /usr/bin/env python3

sources := $(wildcard manacheck/*.py)

.PHONY: all FORCE

all: $(O)/mana-ib-check

# Rewritten only when it changes, so that "sudo make install" builds nothing.
$(O)/interpreter: FORCE
	@mkdir -p "$(O)"
	@echo '$(PYTHON_PATH)' | cmp -s - "$@" || echo '$(PYTHON_PATH)' >"$@"

$(O)/mana-ib-check: mana-ib-check $(sources) $(O)/interpreter Makefile
	@rm -rf "$@.d" && mkdir -p "$@.d/manacheck"
	@cp $(sources) "$@.d/manacheck" && cp mana-ib-check "$@.d/__main__.py"
	python3 -m zipapp --python '$(PYTHON_PATH)' --output "$@" "$@.d"
	@rm -r "$@.d"
