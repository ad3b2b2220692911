# SPDX-License-Identifier: GPL-2.0
"""NVMe controllers over RDMA and TCP, and which of a disk's paths carries its I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import NOT_CONNECTED
from ..kernel import read
from ..network import Endpoint
from ..report import Problem, Storage

_DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"
_PATH = re.compile(r"nvme(\d+)c\d+n(\d+)")
# The host takes a path of the lowest rank. It cannot use one in any other ANA state.
_RANKS = {"optimized": 0, "non-optimized": 1}

_MISSING = Problem(
    "not_connected", "/etc/nvme/discovery.conf has a target over RDMA, but there is no such "
    "controller.", "Run \"nvme connect-all\"; the kernel log says why it fails.")


@dataclass
class _Path:
    """One controller's way to one disk"""
    controller: Storage
    directory: Path

    @property
    def rank(self) -> int | None:
        return _RANKS.get(read(self.directory / "ana_state") or "optimized")

    def was_chosen(self) -> bool:
        """Under the policy "numa", which keeps to one path for as long as that works"""
        nodes = read(self.directory / "numa_nodes")
        if nodes is not None:
            return bool(nodes)
        # An older kernel does not tell, but it leaves a path only when that path fails.
        return any(map(int, (read(self.directory / "stat") or "").split()))


def _on_tcp(disk: str) -> Problem:
    return Problem("on_tcp", f"It carries the I/O of {disk} over TCP, although that disk has a "
                   "path over RDMA. Of equal paths, NVMe keeps to the first or takes turns.",
                   "Have the target mark the TCP path non-optimized, and the other optimized. On "
                   "Linux that is ports/PORT/ana_groups/1/ana_state in /sys/kernel/config/nvmet.")


def _judge_disk(disk: str, paths: list[_Path], policy: str) -> None:
    ranked = [(rank, path) for path in paths if (rank := path.rank) is not None]
    if not ranked:
        for path in paths:
            path.controller.problem = Problem(
                "disk_offline", f"The target offers no usable path to {disk}.",
                "Look at the ANA states of its ports.")
    if not any(path.controller.transport == "rdma" for _, path in ranked):
        return

    least = min(rank for rank, _ in ranked)
    best = [path for rank, path in ranked if rank == least]
    on_tcp = [path for path in best if path.controller.transport == "tcp"]
    for path in on_tcp:
        if len(on_tcp) == len(best) or policy != "numa" or path.was_chosen():
            path.controller.problem = _on_tcp(disk)


def _controller(directory: Path) -> Storage | None:
    transport = read(directory / "transport")
    if (transport not in ("rdma", "tcp") or read(directory / "cntrltype") == "discovery" or
            read(directory / "subsysnqn") == _DISCOVERY):
        return None
    address = dict(re.findall(r"(\w+)=([^,]*)", read(directory / "address") or ""))
    target = Endpoint.of(address.get("traddr", ""), address.get("trsvcid", "4420"))
    state = read(directory / "state") or "deleting"
    if state == "live":
        return Storage("nvme-host", directory.name, transport, str(target), "connected", None)
    return Storage("nvme-host", directory.name, transport, str(target), state.split()[0],
                   NOT_CONNECTED)


def storage(root: Path) -> Iterator[Storage]:
    controllers = []
    disks = defaultdict(list)
    for directory in sorted(root.glob("sys/class/nvme/*")):
        if controller := _controller(directory):
            controllers.append(controller)
            for path in () if controller.problem else directory.glob("nvme*"):
                if match := _PATH.fullmatch(path.name):
                    disks[match[1], match[2]].append(_Path(controller, path))

    for (subsystem, number), paths in disks.items():
        policy = read(root / f"sys/class/nvme-subsystem/nvme-subsys{subsystem}/iopolicy")
        _judge_disk(f"nvme{subsystem}n{number}", paths, policy or "numa")
    yield from controllers

    # Discovery can lead to any address, so only the lack of every controller is certain.
    wanted = re.search(r"^[^#\n]*(-t *|--transport[= ])rdma\b",
                       read(root / "etc/nvme/discovery.conf") or "", re.MULTILINE)
    if wanted and not any(controller.transport == "rdma" for controller in controllers):
        yield Storage("nvme-host", "discovery.conf", "rdma", None, "missing", _MISSING)
