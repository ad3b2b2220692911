# SPDX-License-Identifier: GPL-2.0
"""A pair of guests whose client runs under the counting plugin."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from manalab import Config, Pair, build, host, kernel
from manalab.config import Driver

from .counts import Cost, Symbols, tally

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
    memory: float  # bytes per operation


class Meter:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.guest = pair.client
        self.guest.run("modprobe mana_bench")
        self._symbols = self._read_symbols()
        self._overhead = 0.0

    def _read_symbols(self) -> Symbols:
        self.guest.run("cat /proc/kallsyms >/run/kallsyms; cp /run/kallsyms /lab/files")
        return Symbols((self.guest.share / "files/kallsyms").read_text())

    def _dump(self) -> str:
        return (self.guest.directory / "counts").read_text()

    def use(self, driver: Driver) -> None:
        self.guest.load_driver(driver)
        self._symbols = self._read_symbols()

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
        self._symbols = self._read_symbols()

    def widen(self) -> None:
        """Count the core kernel too. Everything is slower from here on."""
        self.guest.run(f"echo widen >{_PARAMETERS}/mark")
        self._overhead = self.row("empty").ticks

    def row(self, name: str, number: int = 0) -> Row:
        script = f"echo {name} {number} >{_PARAMETERS}/run; cat {_PARAMETERS}/run"
        operations, windows, ticks, memory = map(int, self.guest.output(script, 900).split())
        return Row(tally(self._dump(), self._symbols, operations),
                   (ticks - windows * self._overhead) / operations, memory / operations)

    def script(self, script: str, operations: int) -> Cost:
        """What mana_ib alone spends while a script runs; mana.ko has the netdev's work too."""
        self.guest.run(f"echo open >{_PARAMETERS}/mark\n{script}\n"
                       f"echo close >{_PARAMETERS}/mark", timeout=900)
        return tally(self._dump(), self._symbols, operations, ("[mana_ib]",))


@contextlib.contextmanager
def boot(exact_clock: bool) -> Iterator[Meter]:
    """With `exact_clock` the client has one CPU, whose time stamps count instructions."""
    module = build.module(kernel.get("stock"), SOURCE / "module", "mana_bench")
    plugin = str(_plugin()).replace(",", ",,")
    config = Config.of(slub_debug=False)
    client = replace(config.client, modules=(module,), cpus=1 if exact_clock else 2,
                     # On one CPU the kernel would patch its LOCK prefixes away.
                     kernel_args=("noreplace-smp",),
                     qemu_args=("-plugin", f"{plugin},out=counts",
                                *(("-icount", "shift=0") if exact_clock else ())))
    with Pair(replace(config, client=client, pcap=False), "bench") as pair:
        yield Meter(pair)
