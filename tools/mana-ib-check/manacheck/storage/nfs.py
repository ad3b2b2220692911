# SPDX-License-Identifier: GPL-2.0
"""NFS mounts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import NOT_CONNECTED, STATE_UNKNOWN
from ..kernel import read
from ..network import Endpoint
from ..report import Problem, Storage
from .mounts import NOT_MOUNTED, Mount, Mounts

_TYPES = ("nfs", "nfs4")
_RDMA_PORT, _TCP_PORT = "20049", "2049"
# Unlike NVMe and iSCSI, NFS has no keep-alive that would notice a silent server this soon.
_SILENT_SECONDS = 10

_ON_TCP = Problem(
    "on_tcp", "It was to be mounted with proto=rdma, but runs over TCP. NFSv4 puts all mounts of "
    "a server on the transport of the first.",
    "Unmount every mount of that server, and give them all proto=rdma.")
_SILENT = Problem(
    "no_reply", f"It has requests waiting, and has had no reply for {_SILENT_SECONDS} seconds.",
    "Look at the server, and at its disks. The client goes on waiting.")


@dataclass
class _Traffic:
    """Of the transports that a mount shares with the others of its server"""
    connected: bool
    waiting: bool
    replies: int
    idle_seconds: int


def _transport(options: dict[str, str]) -> str:
    return "rdma" if "rdma" in options else options.get("proto", "tcp").removesuffix("6")


def _statistics(root: Path) -> dict[str, list[list[str]]]:
    """For each mount point, the numbers of each transport. TCP and RDMA agree on those we use."""
    sections = re.split(r"^device \S* mounted on (\S+) ", read(root / "proc/self/mountstats") or "",
                        flags=re.MULTILINE)
    return {target: [line.split() for line in re.findall(r"\txprt:\t(?:tcp|rdma) (.*)", section)]
            for target, section in zip(sections[1::2], sections[2::2])}


def _switches(root: Path, mount: Mount) -> list[Path]:
    own = root / "sys/fs/nfs" / mount.device / "nfs_client/switch"
    if own.exists():
        return [own]
    # Before Linux 6.5 nothing leads from a mount to its transports.
    return [xprt.parent for xprt in root.glob("sys/kernel/sunrpc/xprt-switches/*/xprt-*-" +
                                              _transport(mount.options))
            if read(xprt / "dstaddr") == mount.options.get("addr")]


def _traffic(switches: list[Path], statistics: list[list[str]]) -> _Traffic:
    states = [(read(xprt / "xprt_state") or "").removeprefix("state=").split()
              for switch in switches for xprt in switch.glob("xprt-*")]
    connecting = any("CONNECTING" in state for state in states)
    queued = any(re.search(r"^queue_len=[1-9]", read(switch / "xprt_switch_info") or "",
                           re.MULTILINE) for switch in switches)
    return _Traffic(connected=not connecting and any("CONNECTED" in state for state in states),
                    waiting=connecting or queued,
                    replies=sum(int(numbers[6]) for numbers in statistics),
                    idle_seconds=min((int(numbers[4]) for numbers in statistics), default=0))


class Look:
    def __init__(self, root: Path) -> None:
        self.mounts = Mounts(root)
        self._nfs = [mount for mount in self.mounts.mounted.values() if mount.type in _TYPES]
        statistics = _statistics(root) if self._nfs else {}
        self._traffic = {mount.device: _traffic(switches, statistics.get(mount.target, []))
                         for mount in {mount.device: mount for mount in self._nfs}.values()
                         if (switches := _switches(root, mount))}

    def _was_to_be_rdma(self, mount: Mount) -> bool:
        listed = self.mounts.listed.get(mount.target)
        return mount.options.get("port") == _RDMA_PORT or "rdma" in (
            _transport(self.mounts.asked.get(mount.target, {})),
            _transport(listed.options if listed else {}))

    def _state(self, mount: Mount, before: Look) -> tuple[str, Problem | None]:
        now, earlier = self._traffic.get(mount.device), before._traffic.get(mount.device)
        if not now:
            return "unknown", STATE_UNKNOWN
        if earlier and earlier.waiting and now.waiting:
            if not earlier.connected and not now.connected:
                return "connecting", NOT_CONNECTED
            if earlier.replies == now.replies:
                if not earlier.connected or not now.connected:
                    return "connecting", NOT_CONNECTED
                if now.idle_seconds >= _SILENT_SECONDS:
                    return "stuck", _SILENT
        # A mount that is not in use drops its connection, and makes another when it is needed.
        return "connected" if now.connected else "idle", None

    def in_doubt(self) -> bool:
        return any(self._state(mount, self)[0] in ("connecting", "stuck") for mount in self._nfs)

    def storage(self, before: Look) -> Iterator[Storage]:
        for mount in self._nfs:
            transport = _transport(mount.options)
            port = mount.options.get("port", "0")
            if port == "0":
                port = _RDMA_PORT if transport == "rdma" else _TCP_PORT
            state, problem = self._state(mount, before)
            if transport != "rdma" and self._was_to_be_rdma(mount):
                problem = _ON_TCP
            yield Storage("nfs-client", mount.target, transport,
                          str(Endpoint.of(mount.options.get("addr", ""), port)), state, problem)

        # If its mount point is a link, the kernel has it under another name.
        elsewhere = {mount.source.rstrip("/") for mount in self._nfs
                     if mount.target not in self.mounts.listed
                     if _transport(mount.options) == "rdma"}
        for wanted, on_demand in self.mounts.absent():
            if (wanted.type in _TYPES and _transport(wanted.options) == "rdma" and
                    wanted.source.rstrip("/") not in elsewhere):
                server = Endpoint.of(wanted.source.partition(":/")[0],
                                     wanted.options.get("port", _RDMA_PORT))
                yield Storage("nfs-client", wanted.target, "rdma", str(server),
                              *(("idle", None) if on_demand else ("missing", NOT_MOUNTED)))
