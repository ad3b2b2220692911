# SPDX-License-Identifier: GPL-2.0
"""From the plugin's counts by address to costs by operation."""

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

DRIVERS = ("[mana_ib]", "[mana]")
_MEMORY = re.compile(r"(__pi_)?(__)?mem(cpy|set|move)(_\w+)?")
_LOCK = re.compile(r"_raw_(spin|read|write)_lock(_\w+)?")
_LOCKING = re.compile(r"_raw_(spin|read|write)_(un)?lock(_\w+)?")


@dataclass(frozen=True)
class Symbol:
    address: int
    name: str
    module: str  # "[name]", or "" for the core kernel


class Symbols:
    def __init__(self, kallsyms: str) -> None:
        lines = (line.split() for line in kallsyms.splitlines())
        self._symbols = sorted((Symbol(int(words[0], 16), words[2], "".join(words[3:]))
                                for words in lines if words[1] in "tTwW"),
                               key=lambda symbol: symbol.address)
        self._addresses = [symbol.address for symbol in self._symbols]

    def at(self, address: int) -> Symbol:
        index = bisect.bisect(self._addresses, address)
        return self._symbols[index - 1] if index else Symbol(0, "?", "")


@dataclass(frozen=True)
class Cost:
    """Per operation."""

    instructions: float  # of the drivers, and of the memcpy and memset that they call
    nops: float  # among them
    locks: float
    atomics: float  # beyond those of the locks
    doorbells: float
    lock_instructions: float  # of taking and dropping locks, or of entering RCU instead
    profile: dict[str, float]  # instructions by function of the drivers
    callees: dict[str, float]  # and by function of the core kernel


def _sites(dump: str, symbols: Symbols) -> Iterator[tuple[Symbol, bool, list[int]]]:
    """Each instruction's function, whether it is the first of that, and the plugin's numbers."""
    for line in dump.splitlines():
        text, *numbers = line.split()
        symbol = symbols.at(int(text, 16))
        yield symbol, symbol.address == int(text, 16), list(map(int, numbers))


@dataclass(frozen=True)
class Window:
    """What the whole kernel did, per operation."""

    events: dict[str, float]
    profile: dict[str, float]  # instructions by function


def window(dump: str, symbols: Symbols, operations: int) -> Window:
    instructions: Counter[str] = Counter()
    stores: Counter[str] = Counter()
    profile: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for symbol, first, (runs, _, _, mmio) in _sites(dump, symbols):
        # That module is the idle loop.
        if symbol.module != "[mana_bench]":
            instructions[symbol.module] += runs
            stores[symbol.module] += mmio
            profile[symbol.name + symbol.module] += runs
            if first:
                calls[symbol.name] += runs

    ticks = calls["tick_nohz_handler"]
    events = {
        "instructions": instructions.total(),
        "driver_instructions": instructions["[mana_ib]"],
        "interrupts": calls["mana_gd_intr"],
        "timers": max(calls["sysvec_apic_timer_interrupt"] - ticks, 0),
        "wakeups": calls["ttwu_do_activate"],
        "doorbells": stores["[mana_ib]"],
        "mana_doorbells": stores["[mana]"],
        "ticks": ticks,
        "nfs_signaled": calls["rpcrdma_wc_send"],
    }
    return Window({name: value / operations for name, value in events.items()},
                  {name: runs / operations for name, runs in profile.most_common()})


def tally(dump: str, symbols: Symbols, operations: int) -> Cost:
    profile: Counter[str] = Counter()
    callees: Counter[str] = Counter()
    locks = atomics = doorbells = nops = 0

    for symbol, first, (runs, atomic, nop, mmio) in _sites(dump, symbols):
        if symbol.module in DRIVERS:
            profile[symbol.name] += runs
            doorbells += mmio
            nops += nop * runs
        elif symbol.module:
            continue
        else:
            (profile if _MEMORY.fullmatch(symbol.name) else callees)[symbol.name] += runs

        if first and _LOCK.fullmatch(symbol.name):
            locks += runs
        if atomic and not _LOCKING.fullmatch(symbol.name):
            atomics += runs

    def each(counter: Counter[str]) -> dict[str, float]:
        return {name: runs / operations for name, runs in counter.most_common()}

    locking = sum(runs for name, runs in callees.items() if is_locking(name))
    return Cost(profile.total() / operations, nops / operations, locks / operations,
                atomics / operations, doorbells / operations, locking / operations, each(profile),
                each(callees))


def is_locking(function: str) -> bool:
    return bool(_LOCKING.fullmatch(function)) or function in ("__rcu_read_lock",
                                                              "__rcu_read_unlock")
