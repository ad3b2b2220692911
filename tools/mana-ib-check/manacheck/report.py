# SPDX-License-Identifier: GPL-2.0
"""What the command finds out. These fields are the keys of --json, which the manual promises."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1

Verdict = Literal["yes", "no", "unknown"]

# A test may disprove the first. The others leave some connections working.
_NO_OBSTACLES = {"connections_refused", "version_differs", "old_device", "address_without_gid",
                 "addresses_unknown"}

_ADDRESS = re.compile(r"""
      [0-9a-f]{0,4} (: [0-9a-f]{0,4}){2,} (\.\d+)*  # IPv6, GID, GUID, MAC, PCI
    | \d{1,3} (\.\d{1,3}){3}                        # IPv4
    | (0x)? [0-9a-f]{12,}                           # pointers; udev's enxMAC and rocexGUID
""", re.VERBOSE | re.IGNORECASE)


def without_addresses(text: str) -> str:
    """For all text that others chose: names of devices, and messages."""
    return _ADDRESS.sub("<hidden>", text)


@dataclass(frozen=True)
class Problem:
    code: str
    cause: str
    remedy: str
    verdict: Verdict = "no"


@dataclass
class Gids:
    ipv4: int = 0
    ipv6: int = 0
    link_local: int = 0


@dataclass
class Port:
    number: int
    active: bool
    connection_manager: bool
    netdev: str | None
    mtu: int | None
    path_mtu: int | None
    gids: Gids
    free_gids: int


@dataclass
class Firmware:
    feature_mask: str
    features: list[str]
    page_sizes: list[int]
    limits: dict[str, int]
    bounce_buffers: bool
    connections_made: int | None
    connections_refused: int | None


@dataclass
class Test:
    name: str
    result: Literal["passed", "failed", "not_run"]
    detail: str | None = None


@dataclass
class Finding:
    name: str
    result: Literal["expected", "differs", "not_probed"]
    expected: str
    observed: str | None
    detail: str | None


@dataclass
class Loopback:
    tests: list[Test]
    probes: list[Finding]


@dataclass
class Peer:
    role: Literal["client", "listener"]
    result: Literal["passed", "failed"]
    path_mtu: int | None = None
    round_trip_us: float | None = None
    megabytes_per_second: float | None = None


@dataclass
class Connection:
    qp: int
    consumer: str
    address: str | None
    state: str
    sends: int
    receives: int
    stuck: str | None


@dataclass
class Adapter:
    pci_id: str
    pci_driver: str | None
    rdma_device: str | None
    firmware: Firmware | None
    ports: list[Port]
    problems: list[Problem] = field(default_factory=list)
    loopback: Loopback | None = None
    peer: Peer | None = None
    connections: list[Connection] | None = None
    counters: dict[str, int] | None = None

    def usable(self) -> bool:
        """Is it worth a test?"""
        return not self.obstacles()

    def obstacles(self) -> list[Problem]:
        """The problems with which no connection can work"""
        return [problem for problem in self.problems
                if problem.verdict != "yes" and problem.code not in _NO_OBSTACLES]

    def begin_test(self) -> None:
        self.problems[:] = [problem for problem in self.problems
                            if problem.code != "connections_refused"]


@dataclass
class Driver:
    loaded: Literal["ours", "other", "none"]
    installed: Literal["ours", "other", "built_in", "none"]
    version: str | None
    installed_version: str | None


@dataclass
class Consumer:
    name: str
    verdict: Verdict
    problems: list[Problem]


@dataclass
class Report:
    format: int
    verdict: Verdict
    kernel: str
    architecture: str
    mana_ib: Driver
    adapters: list[Adapter]
    consumers: list[Consumer]
    log: list[str] | None = None


@dataclass
class Storage:
    consumer: str
    name: str
    transport: str | None
    peer: str | None
    state: str
    problem: Problem | None


@dataclass
class Health:
    format: int
    verdict: Verdict
    storage: list[Storage]
    problems: list[Problem]


def all_of(verdicts: Iterable[Verdict]) -> Verdict:
    seen = set(verdicts)
    return "no" if "no" in seen else "unknown" if "unknown" in seen else "yes"


def any_of(verdicts: Iterable[Verdict]) -> Verdict:
    seen = set(verdicts)
    return "yes" if "yes" in seen else "unknown" if "unknown" in seen else "no"
