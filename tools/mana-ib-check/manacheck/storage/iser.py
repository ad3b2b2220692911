# SPDX-License-Identifier: GPL-2.0
"""iSER sessions."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from . import NOT_CONNECTED, STATE_UNKNOWN
from ..kernel import read
from ..network import Endpoint
from ..report import Problem, Storage

_OFFLINE = Problem(
    "disk_offline", "It is logged in, but SCSI has taken a disk of it offline.",
    "The kernel log says why. Write \"running\" to /sys/block/DISK/device/state, or log out and in "
    "again.")


def _session(root: Path, session: Path) -> Storage | None:
    if not session.exists():
        # Its directory was below the adapter's, and went in an eject. The session lives on.
        return Storage("iser-initiator", session.name, "rdma", None, "unknown", STATE_UNKNOWN)
    if "iscsi_iser" not in map(read, session.glob("device/../scsi_host/*/proc_name")):
        return None

    connection = root / f"sys/class/iscsi_connection/connection{session.name[len('session'):]}:0"
    address, port = (read(connection / f"persistent_{name}") for name in ("address", "port"))
    target = str(Endpoint.of(address, port)) if address and port else None
    if read(session / "state") != "LOGGED_IN" or read(connection / "state") not in ("up", None):
        return Storage("iser-initiator", session.name, "rdma", target, "connecting", NOT_CONNECTED)
    offline = any("offline" in (read(state) or "")
                  for state in session.glob("device/target*/*/state"))
    return Storage("iser-initiator", session.name, "rdma", target, "connected",
                   _OFFLINE if offline else None)


def storage(root: Path) -> Iterator[Storage]:
    for session in sorted(root.glob("sys/class/iscsi_session/*")):
        if found := _session(root, session):
            yield found
