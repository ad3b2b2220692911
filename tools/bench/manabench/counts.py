# SPDX-License-Identifier: GPL-2.0
"""From the plugin's counts by address to costs by operation."""

import bisect
import re
from collections import Counter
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

    def at(self, address: int) -> Symbol:
        index = bisect.bisect(self._symbols, address, key=lambda symbol: symbol.address)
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
    entries: dict[str, float]  # calls by function of the drivers


def tally(dump: str, symbols: Symbols, operations: int, owners: tuple[str, ...] = DRIVERS) -> Cost:
    profile: Counter[str] = Counter()
    callees: Counter[str] = Counter()
    entries: Counter[str] = Counter()
    locks = atomics = doorbells = nops = 0

    for line in dump.splitlines():
        text, *numbers = line.split()
        address, (runs, atomic, nop, mmio) = int(text, 16), map(int, numbers)
        symbol = symbols.at(address)
        if symbol.module in owners:
            profile[symbol.name] += runs
            doorbells += mmio
            nops += nop * runs
            if address == symbol.address:
                entries[symbol.name] += runs
        elif symbol.module:
            continue
        else:
            (profile if _MEMORY.fullmatch(symbol.name) else callees)[symbol.name] += runs

        if address == symbol.address and _LOCK.fullmatch(symbol.name):
            locks += runs
        if atomic and not _LOCKING.fullmatch(symbol.name):
            atomics += runs

    def each(counter: Counter[str]) -> dict[str, float]:
        return {name: runs / operations for name, runs in counter.most_common()}

    locking = sum(runs for name, runs in callees.items() if is_locking(name))
    return Cost(profile.total() / operations, nops / operations, locks / operations,
                atomics / operations, doorbells / operations, locking / operations, each(profile),
                each(callees), each(entries))


def is_locking(function: str) -> bool:
    return bool(_LOCKING.fullmatch(function)) or function in ("__rcu_read_lock",
                                                              "__rcu_read_unlock")
