# SPDX-License-Identifier: GPL-2.0
"""Guests that run under the counting plugin."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from manalab import Config, Guest, Pair, build, host, kernel
from manalab.config import Driver

from .counts import Cost, Events, Symbols, events, tally

SOURCE = host.CHECKOUT / "tools/bench"
_PARAMETERS = "/sys/module/mana_bench/parameters"


def _plugin() -> Path:
    plugin = host.BUILD / "bench-plugin.so"
    glib = shlex.split(host.run("pkgconf", "--cflags", "--libs", "glib-2.0"))
    host.run("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", plugin,
             SOURCE / "plugin.c", *glib, failure="the counting plugin did not build")
    return plugin


@dataclass(frozen=True)
class Row:
    cost: Cost
    ticks: float  # per operation: every instruction, wherever it lies
    longest: int  # ticks of the longest call
    memory: float  # bytes per operation
    kept: float  # of those, after the objects have been destroyed


class Meter:
    OPEN = f"echo open >{_PARAMETERS}/mark"
    CLOSE = f"echo close >{_PARAMETERS}/mark"

    def __init__(self, guest: Guest) -> None:
        self.guest = guest
        self.guest.run("modprobe mana_bench")
        self.read_symbols()
        self._overhead = 0.0

    def read_symbols(self) -> None:
        self.guest.run("cat /proc/kallsyms >/run/kallsyms; cp /run/kallsyms /lab/files")
        self._symbols = Symbols((self.guest.share / "files/kallsyms").read_text())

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
        self.guest.run(f"echo widen >{_PARAMETERS}/mark")
        self._overhead = self.row("empty").ticks

    def row(self, name: str, number: int = 0) -> Row:
        script = f"echo {name} {number} >{_PARAMETERS}/run; cat {_PARAMETERS}/run"
        operations, windows, ticks, longest, memory, kept = map(
            int, self.guest.output(script, 900).split())
        return Row(tally(self._dump(), self._symbols, operations),
                   (ticks - windows * self._overhead) / operations, longest,
                   memory / operations, kept / operations)

    def moderate(self, period: int) -> None:
        self.guest.run(f"echo {period} >{_PARAMETERS}/period")

    def events(self, tick_cost: float) -> Events:
        """Those between the last OPEN and CLOSE."""
        return events(self._dump(), self._symbols, tick_cost)

    def tick_cost(self) -> float:
        """The instructions of one timer tick: all that the kernel does under a busy program."""
        # This timer ends time slices, which last for very few instructions under emulation.
        self.guest.run("echo NO_HRTICK >/sys/kernel/debug/sched/features")

        def spin(rounds: int) -> Events:
            self.guest.run(f"{self.OPEN}; awk 'BEGIN {{ while (i++ < {rounds}); }}'; {self.CLOSE}")
            return self.events(0)

        _, short, long = spin(0), spin(0), spin(3_000_000)
        return (long["instructions"] - short["instructions"]) / (long["ticks"] - short["ticks"])


def boot(exact_clock: bool, *kernel_args: str) -> Pair:
    """With `exact_clock` only the client is counted, and its time stamps count instructions."""
    module = build.module(kernel.get("stock"), SOURCE / "module", "mana_bench")
    plugin = str(_plugin()).replace(",", ",,")
    config = Config.of(slub_debug=False)
    counted = replace(config.client, modules=(module,),
                      # On one CPU the kernel would patch its LOCK prefixes away.
                      kernel_args=("noreplace-smp", *kernel_args),
                      qemu_args=("-plugin", f"{plugin},out=counts",
                                 *(("-icount", "shift=0") if exact_clock else ())))
    return Pair(Config(counted, config.server if exact_clock else counted, pcap=False), "bench")
