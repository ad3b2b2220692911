# SPDX-License-Identifier: GPL-2.0
# "make" needs only kernel headers. Every other target sets up and uses tools/lab.

KDIR ?= /lib/modules/$(shell uname -r)/build
MO ?= build/module
MAKEFLAGS += --no-print-directory

release = $(shell cut -s -d'"' -f2 "$(KDIR)/include/generated/utsrelease.h" 2>/dev/null)

.PHONY: all clean help

# Kbuild would refuse the same kernels, but among many lines of its own.
refusal = $(shell why=$$(sh scripts/probe-kernel "$(KDIR)") || printf %s "$$why")
stop = $(if $1,$(error $1))

all:
	$(call stop,$(refusal))
	+@sh scripts/build-module "$(KDIR)" . "$(MO)"

clean:
	rm -rf build

help:
	@echo 'make [KDIR=DIR]   build mana_ib.ko against installed kernel headers'
	@echo 'make install      have modprobe prefer it; "make uninstall" undoes that'
	@echo 'make deb          build a DKMS package in build/deb'
	@echo 'make rpm          the same for RHEL, Azure Linux and SLES, in build/rpm'
	@echo 'make binary-deb   build packages for the kernel of KDIR that need no compiler, signed'
	@echo '                  with KEY=FILE CERT=FILE; or "make binary-rpm"'
	@echo 'make overlay      copy the driver into the kernel tree at KSRC=DIR'
	@echo 'make module       build it against the stock kernel of the lab'
	@echo 'make demo         NFS over RDMA between two emulated machines; or ULP=iser, nvme;'
	@echo '                  KERNEL=VERSION boots another kernel'
	@echo 'make test         run the eight below; VECTORS=FILE adds "make vectors"'
	@echo '  make docs         build the manual in build/docs'
	@echo '  make lint         static checks'
	@echo '  make kunit        unit tests of the driver'
	@echo '  make model-test   unit tests of the device model'
	@echo '  make lab-test     unit tests of the lab'
	@echo '  make tool-test    unit tests of mana-ib-check'
	@echo '  make system-test  tests in guests; K=EXPRESSION picks some'
	@echo '  make bench-check  compare instruction counts with the recorded ones'
	@echo 'make test-full    the slow tests; PART=NAME runs one part'
	@echo '  make mutants      show that the unit tests catch planted faults'
	@echo '  make barriers     model-check the barriers under weak memory ordering'
	@echo '  make builds       build for arm64, with clang, and in a kernel tree'
	@echo '  make fuzz         fuzz the parsers of the device model'
	@echo 'make bench        count instructions, interrupts and doorbells for verbs and whole I/Os'
	@echo '  make bench-io     only the whole I/Os of ROWS=...; ROWS=--help lists them'
	@echo 'make clean        remove build/, but not the cache of the lab'

include $(wildcard tools/make/*.mk)
