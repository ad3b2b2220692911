# SPDX-License-Identifier: GPL-2.0
#
#   make O=DIR                       builds DIR/mana-model
#   make O=DIR check [VECTORS=FILE]  runs the unit tests under ASan and UBSan
#   make O=DIR check TESTS='*fence*' runs those whose names match

O ?= ../../build/mana-model
CFLAGS ?= -O2 -g

packages := glib-2.0 json-c zlib
flags := -std=gnu11 -D_GNU_SOURCE -fno-strict-aliasing -MMD -MP -I. -Iinclude -I../../include \
	-Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wmissing-prototypes -Wshadow -Wvla \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(packages)))
libs := $(shell pkg-config --libs $(packages))
sanitize := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

device := $(wildcard core/*.c eth/*.c rnic/*.c)
server := $(wildcard server/*.c)
tests := $(wildcard tests/*.c)

objects := $(patsubst %.c,$(O)/obj/%.o,$(device) $(server))
test_objects := $(patsubst %.c,$(O)/san/%.o,$(device) $(filter-out %/main.c,$(server)) $(tests))

ifneq ($(V),1)
Q := @
endif

.PHONY: all check clean
all: $(O)/mana-model

check: $(O)/mana-model-test
	$(Q)MANA_VECTORS='$(VECTORS)' G_SLICE=always-malloc $< $(if $(TESTS),'$(TESTS)')

clean:
	rm -rf $(O)/obj $(O)/san $(O)/mana-model $(O)/mana-model-test

$(O)/mana-model: $(objects)
	@echo '  LD      $(@F)'
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(libs)

$(O)/mana-model-test: $(test_objects)
	@echo '  LD      $(@F)'
	$(Q)$(CC) $(sanitize) $(LDFLAGS) -o $@ $^ $(libs) -lcmocka

$(O)/obj/%.o: %.c Makefile
	@echo '  CC      $<'
	@mkdir -p $(@D)
	$(Q)$(CC) $(flags) $(CFLAGS) -c -o $@ $<

$(O)/san/%.o: %.c Makefile
	@echo '  CC [S]  $<'
	@mkdir -p $(@D)
	$(Q)$(CC) $(flags) $(sanitize) -c -o $@ $<

-include $(objects:.o=.d) $(test_objects:.o=.d)
