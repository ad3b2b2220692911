# SPDX-License-Identifier: GPL-2.0
"""What a pair of guests is made of."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

Device = Literal["mana", "rxe"]
Driver = Literal["ours", "in-tree"]

# What users have measured on Azure, or what follows from it; see Documentation/lab.rst.
AZURE_LIMITS = ("requester_sq_size=1048576,requester_rq_size=524288,max_mr=131584,"
                "max_region_pages=262144,max_mw=0,timeout_ms=60000")


@dataclass(frozen=True)
class GuestConfig:
    device: Device = "mana"
    driver: Driver = "ours"
    kernel: str = "stock"
    model: tuple[str, ...] = ()  # each is the argument of one --set
    azure: bool = False
    systemd: bool = False  # as process 1, up to basic.target; only with azure
    services: bool = False  # with systemd: it boots as usual, and starts all that is enabled
    userland: str = ""  # "debian-12" or "debian-13", in place of the lab root
    cpus: int = 1
    nodes: int = 1  # NUMA nodes, on x86-64: they share the memory, and take the sockets in turn
    memory: int = 1024  # MiB
    iommu: bool = False
    coherent: bool = True  # False, on arm64: the kernel is told that no DMA is cache-coherent
    whole_frames: bool = False  # in the capture, rather than their first bytes
    clock: bool = False  # the model listens on clock.sock, for a CPU to take it into lock step
    slub_debug: bool = True
    kernel_args: tuple[str, ...] = ()
    qemu_args: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # copied to /lab/files
    modules: tuple[Path, ...] = ()  # installed for modprobe
    shares: tuple[Path, ...] = ()  # directories, read-only at their host paths


@dataclass(frozen=True)
class Config:
    client: GuestConfig = field(default_factory=GuestConfig)
    server: GuestConfig = field(default_factory=GuestConfig)
    mtu: int = 1500
    pcap: bool = True
    model_program: Path | None = None  # instead of the checkout's

    @staticmethod
    def of(peer: Device = "mana", mtu: int = 1500, peer_kernel: str = "", **both: Any) -> "Config":
        """Two guests that differ only in the server's device and kernel."""
        if both.get("azure"):
            both.setdefault("cpus", 2)
        client = GuestConfig(**both)
        server = replace(client, device=peer, kernel=peer_kernel or client.kernel)
        if peer == "rxe":
            # Soft-RoCE trips lockdep by itself, which then reports nothing more.
            server = replace(server, kernel="stock", iommu=False, coherent=True)
        return Config(client, server, mtu)
