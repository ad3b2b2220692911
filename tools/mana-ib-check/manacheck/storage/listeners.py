# SPDX-License-Identifier: GPL-2.0
"""The RDMA listeners that this machine's servers have been told to have."""

from __future__ import annotations

import configparser
import contextlib
from collections.abc import Iterator
from pathlib import Path

from .. import programs
from ..kernel import read
from ..network import Endpoint
from ..report import Problem, Storage

# NFS does not tell on which address it listens.
ANYWHERE = "*"

_NO_NFS_LISTENER = Problem(
    "not_listening", "nfs.conf asks for RDMA, but the NFS server runs without it.",
    "Set both rdma=y and rdma-port=20049 under [nfsd], and restart nfs-server.")


def _listener(consumer: str, where: Endpoint, problem: Problem | None = None) -> Storage:
    return Storage(consumer, str(where), "rdma", None, "missing" if problem else "listening",
                   problem)


def _nfs_wants_rdma(root: Path) -> bool:
    settings = configparser.ConfigParser(strict=False, interpolation=None,
                                         inline_comment_prefixes="#")
    for path in (root / "etc/nfs.conf", *sorted(root.glob("etc/nfs.conf.d/*.conf"))):
        with contextlib.suppress(configparser.Error):
            # To nfs-utils, an indented line does not continue the last.
            settings.read_file(line.strip() for line in (read(path) or "").splitlines())
    value = settings.get("nfsd", "rdma", fallback="").strip('"').lower()
    return value not in ("", "0", "n", "no", "f", "false", "off")


def _nfs(root: Path) -> Iterator[Storage]:
    portlist = root / "proc/fs/nfsd/portlist"
    if not portlist.exists():
        return
    try:
        # This takes a lock that the server holds while it waits for its threads to stop.
        lines = programs.output("cat", str(portlist)).splitlines()
    except programs.Failed as error:
        yield Storage("nfs-server", "nfsd", None, None, "unknown", Problem(
            "state_unknown", f"The NFS server's listeners cannot be read: {error}.",
            "It may be stuck while it stops: see the kernel log.", "unknown"))
        return
    ports = [line.split()[1] for line in lines if line.startswith("rdma ")]
    yield from (_listener("nfs-server", Endpoint(ANYWHERE, port)) for port in ports)
    if lines and not ports and _nfs_wants_rdma(root):
        yield _listener("nfs-server", Endpoint(ANYWHERE, "20049"), _NO_NFS_LISTENER)


def _iser(config: Path) -> Iterator[Storage]:
    for portal in sorted(config.glob("target/iscsi/*/tpgt_*/np/*")):
        if read(portal / "iser") == "1" and read(portal.parents[1] / "enable") == "1":
            yield _listener("iser-target", Endpoint.split(portal.name))


def _nvme(config: Path) -> Iterator[Storage]:
    for port in sorted(config.glob("nvmet/ports/*")):
        # A port listens from its first subsystem on.
        if read(port / "addr_trtype") == "rdma" and any(port.glob("subsystems/*")):
            yield _listener("nvme-target", Endpoint.of(read(port / "addr_traddr") or "",
                                                       read(port / "addr_trsvcid") or ""))


def storage(root: Path) -> Iterator[Storage]:
    config = root / "sys/kernel/config"
    yield from {(each.consumer, each.name): each
                for each in (*_nfs(root), *_iser(config), *_nvme(config))}.values()
