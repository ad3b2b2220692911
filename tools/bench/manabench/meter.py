# SPDX-License-Identifier: GPL-2.0
"""Guests that run under the counting plugin."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from manalab import Config, Guest, Pair, build, host, kernel
from manalab.config import Driver, GuestConfig

from .counts import Cost, Symbols, tally

SOURCE = host.CHECKOUT / "tools/bench"
PARAMETERS = "/sys/module/mana_bench/parameters"
SAVE_SYMBOLS = "cat /proc/kallsyms >/run/kallsyms; cp /run/kallsyms /lab/files"


def _plugin() -> Path:
    plugin = host.BUILD / "bench-plugin.so"
    glib = shlex.split(host.run("pkgconf", "--cflags", "--libs", "glib-2.0"))
    host.run("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", plugin,
             SOURCE / "plugin.c", *glib, failure="the counting plugin did not build")
    return plugin


def saved_symbols(guest: Guest) -> Symbols:
    return Symbols((guest.share / "files/kallsyms").read_text())


@dataclass(frozen=True)
class Row:
    cost: Cost
    ticks: float  # per operation: every instruction, wherever it lies
    longest: int  # ticks of the longest call
    memory: float  # bytes per operation
    kept: float  # of those, after the objects have been destroyed


class Meter:
    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.guest.run("modprobe mana_bench")
        self.read_symbols()
        self._overhead = 0.0

    def read_symbols(self) -> None:
        self.guest.run(SAVE_SYMBOLS)
        self._symbols = saved_symbols(self.guest)

    def _dump(self) -> str:
        return (self.guest.directory / "counts").read_text()

    def use(self, driver: Driver) -> None:
        self.guest.load_driver(driver)
        self.read_symbols()

    def use_untraced(self) -> None:
        """Load our driver built with no tracepoints. The lab would refuse it, so use() follows."""
        out = host.BUILD / "stock/untraced"
        host.run("sh", host.CHECKOUT / "scripts/build-module", self.guest.kernel.headers,
                 host.CHECKOUT, out, "-s", host.JOBS, "CONFIG_DEBUG_INFO_BTF_MODULES=",
                 "KCFLAGS=-DNOTRACE", failure="mana_ib.ko did not build without tracepoints")
        host.run("objcopy", "--strip-debug", next(out.rglob("mana_ib.ko")),
                 self.guest.share / "files/untraced.ko")
        self.guest.run("""
            rmmod mana_ib
            insmod /lab/files/untraced.ko
            wait-rdma
            [ ! -e /sys/kernel/debug/tracing/events/mana_ib ]
        """)
        self.read_symbols()

    def widen(self) -> None:
        """Count the core kernel too. Everything is slower from here on."""
        self.guest.run(f"echo widen >{PARAMETERS}/mark")
        self._overhead = self.row("empty").ticks

    def row(self, name: str, number: int = 0) -> Row:
        script = f"echo {name} {number} >{PARAMETERS}/run; cat {PARAMETERS}/run"
        operations, windows, ticks, longest, memory, kept = map(
            int, self.guest.output(script, 900).split())
        return Row(tally(self._dump(), self._symbols, operations),
                   (ticks - windows * self._overhead) / operations, longest,
                   memory / operations, kept / operations)


def _counted(guest: GuestConfig, plugin_args: str, kernel_args: Sequence[str] = (),
             qemu_args: Sequence[str] = ()) -> GuestConfig:
    """Its time stamp counter counts instructions."""
    module = build.module(kernel.get("stock"), SOURCE / "module", "mana_bench")
    plugin = str(_plugin()).replace(",", ",,")
    return replace(guest, modules=(module,),
                   # On one CPU the kernel would patch its LOCK prefixes away.
                   kernel_args=("noreplace-smp", *kernel_args),
                   qemu_args=("-plugin", f"{plugin},{plugin_args}", "-icount", "shift=0",
                              *qemu_args))


def boot() -> Pair:
    """For verbs. Only the client is counted, on the CPU that the vendor's figures are for."""
    config = Config.of(slub_debug=False)
    return Pair(Config(_counted(config.client, "out=counts"), config.server, pcap=False), "bench")


def boot_lockstep(model: Sequence[str], kernel_args: Sequence[str]) -> Pair:
    """For whole I/Os. Without FSRM, which servers have, each copy would be a loop."""
    host.BUILD.mkdir(parents=True, exist_ok=True)
    program = build.program(kernel.get("stock"), SOURCE / "io.c", host.BUILD)
    guest = _counted(GuestConfig(slub_debug=False, clock=True, model=tuple(model),
                                 files=(program,)),
                     "out=counts,clock=clock.sock", ("idle=halt", *kernel_args),
                     ("-cpu", "qemu64,+rdrand,+erms,+fsrm"))
    return Pair(Config(guest, guest, pcap=False), "bench")
