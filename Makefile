# SPDX-License-Identifier: GPL-2.0
# "make" needs only kernel headers. Every other target sets up and uses tools/lab.

KDIR ?= /lib/modules/$(shell uname -r)/build
MO ?= build/module
MAKEFLAGS += --no-print-directory

.PHONY: all clean help

all:
	@release=$$(cat "$(KDIR)/include/config/kernel.release" 2>/dev/null || \
		cut -s -d'"' -f2 "$(KDIR)/include/generated/utsrelease.h" 2>/dev/null); \
	case $$release in 7.[3-9]*|7.[1-9][0-9]*|[89].*) ;; *) \
		echo "mana_ib needs the headers of Linux 7.3 or later, and $(KDIR) has" \
			"$${release:-none}: set KDIR=, or try \"make demo\"" >&2; exit 1;; \
	esac
	@mkdir -p "$(MO)"
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" MO="$(abspath $(MO))" modules

clean:
	rm -rf build

help:
	@echo 'make [KDIR=DIR]   build $(MO)/mana_ib.ko against installed kernel headers'
	@echo 'make module       build it against the stock kernel of the lab'
	@echo 'make demo         mount NFS over RDMA between two emulated machines'
	@echo 'make test         run everything below; VECTORS=FILE adds "make vectors"'
	@echo 'make lint         static checks'
	@echo 'make kunit        unit tests of the driver'
	@echo 'make model-test   unit tests of the device model'
	@echo 'make lab-test     unit tests of the lab'
	@echo 'make system-test  tests in guests; K=EXPRESSION picks some'
	@echo 'make clean        remove build/, but not the cache of the lab'

include $(wildcard tools/make/*.mk)
