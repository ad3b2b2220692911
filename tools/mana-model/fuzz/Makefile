# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR            builds DIR/fuzz-frame, DIR/fuzz-wqe and DIR/fuzz-command
#   make O=DIR coverage   reports the lines of the model that the inputs in DIR/corpus reach

O ?= ../../../build/fuzz
CC := clang

targets := frame wqe command
packages := glib-2.0 json-c zlib cmocka
flags := -std=gnu11 -D_GNU_SOURCE -fno-strict-aliasing -MMD -MP -I.. -I../include \
	-I../../../include -O1 -g -fno-omit-frame-pointer -Wall -Wextra -Werror \
	-Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-braces -Wshadow -Wvla \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(packages)))
libs := $(shell pkg-config --libs $(packages))
instrument := -fsanitize=address,undefined -fno-sanitize-recover=all

device := $(patsubst ../%.c,$(O)/obj/%.o,$(wildcard ../core/*.c ../eth/*.c ../rnic/*.c))
harness := $(patsubst %,$(O)/obj/tests/%.o,host rnic_driver rnic_post) \
	$(patsubst %,$(O)/obj/fuzz/%.o,scene script steps traffic)
programs := $(targets:%=$(O)/fuzz-%)

ifneq ($(V),1)
Q := @
endif

.PHONY: all coverage
all: $(programs)

# Only the model's branches guide the search.
$(device): flags += -fsanitize=fuzzer-no-link
$(O)/fuzz-command: libs += -Wl,--wrap=command_execute

$(programs): $(O)/fuzz-%: $(O)/obj/fuzz/%.o $(harness) $(device)
	@echo '  LD      $(@F)'
	$(Q)$(CC) $(instrument) -fsanitize=fuzzer -o $@ $^ $(libs)

$(O)/obj/%.o: ../%.c Makefile
	@echo '  CC      $*.c'
	@mkdir -p $(@D)
	$(Q)$(CC) $(flags) $(instrument) -c -o $@ $<

coverage:
	$(Q)$(MAKE) O=$(O)/coverage instrument='-O0 -fprofile-instr-generate -fcoverage-mapping'
	$(Q)set -e; for target in $(targets); do \
		LLVM_PROFILE_FILE=$(O)/coverage/$$target.profraw \
		$(O)/coverage/fuzz-$$target -runs=0 -verbosity=0 $(O)/corpus/$$target; \
	done
	$(Q)llvm-profdata merge -o $(O)/coverage/all.profdata $(targets:%=$(O)/coverage/%.profraw)
	$(Q)llvm-cov report -instr-profile=$(O)/coverage/all.profdata -show-region-summary=false \
		$(O)/coverage/fuzz-frame ../core ../eth ../rnic

-include $(wildcard $(O)/obj/*/*.d)
