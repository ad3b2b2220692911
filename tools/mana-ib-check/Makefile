# SPDX-License-Identifier: GPL-2.0
# Packs the command into one file, $(O)/mana-ib-check, and puts its manual page beside it.
# This needs only Python.

O ?= ../../build/mana-ib-check
PYTHON_PATH ?= /usr/bin/env python3

# Without -I, Python looks for modules in the home directory, which may be on a dead mount.
interpreter := $(subst /env ,/env -S ,$(PYTHON_PATH)) -I

sources := $(wildcard manacheck/*.py manacheck/*/*.py) manacheck/VERSION

.PHONY: all FORCE

all: $(O)/mana-ib-check $(O)/mana-ib-check.8

# Rewritten only when it changes, so that "sudo make install" builds nothing.
$(O)/interpreter: FORCE
	@mkdir -p "$(O)"
	@echo '$(PYTHON_PATH)' | cmp -s - "$@" || echo '$(PYTHON_PATH)' >"$@"

$(O)/mana-ib-check: mana-ib-check $(sources) $(O)/interpreter Makefile
	@rm -rf "$@.d" && mkdir -p "$@.d"
	@cp --parents $(sources) "$@.d" && cp mana-ib-check "$@.d/__main__.py"
	python3 -m zipapp --python '$(interpreter)' --output "$@" "$@.d"
	@rm -r "$@.d"

$(O)/mana-ib-check.8: mana-ib-check.8 manacheck/VERSION
	@mkdir -p "$(O)"
	@sed "s/@VERSION@/$$(cat manacheck/VERSION)/" $< >"$@"
