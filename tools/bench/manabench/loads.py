# SPDX-License-Identifier: GPL-2.0
"""The rows of whole I/Os, and their names."""

import itertools
import re
from dataclasses import dataclass, replace

from manalab.consumers import CONSUMERS, MIB

SYNTAX = """\
A row is CONSUMER_DIRECTION_SIZE_dDEPTH, such as nvme_read_4k_d1. The consumers are nfs, iser,
nvme and srp; the directions read and write; a size is bytes, or ends in k or m. Each of the
four may be a list: nfs,nvme_read_4k,64k_d1,32 is eight rows. Any of these may follow:

  +tcp, +tcp9000  over TCP, at MTU 1500 or 9000 (not srp)
  +adaptive       with adaptive-moderation on at the initiator
  +adaptive2      and at the target too
  +periodN        with the initiator's CQs moderated by N microseconds
  +nconnectN      over N connections (nfs)
  +buffered       through the page cache, in sequence (depth 1)
  +bounced        with swiotlb=force at both ends
"""
FILE_BYTES = 64 * MIB
_MAX_DEPTH = 128
_PAGE = 4096
_UNITS = {"m": MIB, "k": 1024, "": 1}


@dataclass(frozen=True, order=True)
class Setup:
    """What the rows of one connection have in common. The dearest to change comes first."""

    bounced: bool = False
    adaptive: int = 0  # how many ends
    period: int = 0
    tcp_mtu: int = 0  # 0 for RDMA
    consumer: str = ""
    connections: int = 1

    @property
    def suffix(self) -> str:
        return "".join(f"+{word}" for word, present in (
            ("tcp", self.tcp_mtu == 1500), ("tcp9000", self.tcp_mtu == 9000),
            ("adaptive", self.adaptive == 1), ("adaptive2", self.adaptive == 2),
            (f"period{self.period}", self.period), ("bounced", self.bounced),
            (f"nconnect{self.connections}", self.connections > 1)) if present)


@dataclass(frozen=True)
class Load:
    setup: Setup
    direction: str
    size: int
    depth: int
    buffered: bool = False

    @property
    def name(self) -> str:
        unit = next(unit for unit, factor in _UNITS.items() if self.size % factor == 0)
        return (f"{self.setup.consumer}_{self.direction}_{self.size // _UNITS[unit]}{unit}_"
                f"d{self.depth}{self.setup.suffix}{'+buffered' * self.buffered}")

    @property
    def count(self) -> int:
        """The I/Os of one run."""
        if self.buffered:
            return max(4 * MIB // max(self.size, _PAGE), 8)
        most = max(256, 24 * self.depth)
        return max(min(most, 8 * MIB // self.size), self.depth)

    @property
    def extent(self) -> int:
        """How much of the file it touches."""
        if self.buffered:
            return self.count * self.size
        return 2 * self.depth * -(-self.size // _PAGE) * _PAGE


def _with(load: Load, word: str) -> Load:
    def setting(**change: int) -> Load:
        return replace(load, setup=replace(load.setup, **change))  # type: ignore[arg-type]

    if word in ("tcp", "tcp9000") and load.setup.consumer != "srp":
        return setting(tcp_mtu=1500 if word == "tcp" else 9000)
    if word in ("adaptive", "adaptive2"):
        return setting(adaptive=1 if word == "adaptive" else 2)
    if (match := re.fullmatch(r"period([1-9][0-9]*)", word)) and int(match[1]) < 1 << 16:
        return setting(period=int(match[1]))
    if (match := re.fullmatch(r"nconnect([1-9]|1[0-6])", word)) and load.setup.consumer == "nfs":
        return setting(connections=int(match[1]))
    if word == "bounced":
        return setting(bounced=True)
    if word == "buffered" and load.depth == 1:
        return replace(load, buffered=True)
    raise ValueError(f"+{word} does not apply to {load.name}")


def _load(consumer: str, direction: str, size: str, depth: str, words: list[str]) -> Load:
    sized = re.fullmatch(r"([1-9][0-9]*)([km]?)", size)
    for text, what, valid in (
            (consumer, "consumer", consumer in CONSUMERS),
            (direction, "direction", direction in ("read", "write")), (size, "size", sized),
            (depth, f"depth from 1 to {_MAX_DEPTH}",
             depth.isdecimal() and 1 <= int(depth) <= _MAX_DEPTH)):
        if not valid:
            raise ValueError(f'"{text}" is no {what}')
    assert sized
    load = Load(Setup(consumer=consumer), direction, int(sized[1]) * _UNITS[sized[2]], int(depth))
    for word in words:
        load = _with(load, word)
    if load.extent > FILE_BYTES:
        raise ValueError(f"{load.name} needs a file of more than {FILE_BYTES // MIB} MiB")
    return load


def parse(*patterns: str) -> list[Load]:
    """The rows that the patterns name, each once. Raises ValueError."""
    loads = []
    for pattern in patterns:
        name, *words = pattern.split("+")
        if not (match := re.fullmatch(r"([^_]+)_([^_]+)_([^_]+)_d([^_]+)", name)):
            raise ValueError(f'"{pattern}" is no row: one is nvme_read_4k_d1')
        loads += [_load(consumer, direction, size, depth, words)
                  for consumer, direction, size, depth
                  in itertools.product(*(field.split(",") for field in match.groups()))]
    return list(dict.fromkeys(loads))
