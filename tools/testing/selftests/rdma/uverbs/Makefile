# SPDX-License-Identifier: GPL-2.0
# make O=DIR builds DIR/uverbs-test, which runs in a guest of the lab.

top := ../../../../..
O ?= $(top)/build/uverbs

CFLAGS := -std=gnu11 -O1 -g -Wall -Wextra -Wno-unused-parameter -Werror
CPPFLAGS := -D_GNU_SOURCE -I$(top)/tools/mana-model/include -I$(top)/include \
	    -I$(top)/include/uapi -MMD -MP
objects := $(patsubst %.c,$(O)/%.o,$(wildcard *.c))

$(O)/uverbs-test: $(objects)
	$(CC) -o $@ $^

$(O)/%.o: %.c Makefile
	@mkdir -p $(O)
	$(CC) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

-include $(objects:.o=.d)
