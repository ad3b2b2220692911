# SPDX-License-Identifier: GPL-2.0
"""What is mounted and what should be, and the file systems that have lost their disks.

findmnt would resolve the paths, and so touch the mounts. They are compared as the tables spell
them, with octal escapes.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..kernel import read
from ..report import Problem, Storage

_TAGS = ("LABEL", "UUID", "PARTLABEL", "PARTUUID")

NOT_MOUNTED = Problem(
    "not_mounted", "/etc/fstab lists it, but it is not mounted.",
    "Connect its disk if it has one, and mount it; \"systemctl status PATH\" says why that failed.")
_DISK_GONE = Problem(
    "disk_gone", "Its disk has been removed, as when NVMe gives up reconnecting.",
    "Unmount it, connect the disk and mount it again. With --ctrl-loss-tmo=-1, NVMe never gives "
    "up.")


@dataclass
class Mount:
    source: str
    target: str
    type: str
    options: dict[str, str]
    device: str = ""  # MAJOR:MINOR


def _options(text: str) -> dict[str, str]:
    return {option.partition("=")[0]: option.partition("=")[2] for option in text.split(",")}


def _rows(path: Path) -> list[list[str]]:
    """The kernel escapes blanks, but not all that Python would split at."""
    return [re.split(r"[ \t]+", line.strip(" \t")) for line in (read(path) or "").split("\n")
            if line.strip() and not line.lstrip().startswith("#")]


class Mounts:
    """Each table is by mount point, and the mount on top wins."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # The fields after "-" are the type, a source that may be empty, and the options.
        self.mounted = {
            row[4]: Mount(row[-2], row[4], row[row.index("-", 6) + 1], _options(row[-1]), row[2])
            for row in _rows(root / "proc/self/mountinfo") if "-" in row[6:-2]}
        listed = (Mount(row[0], os.path.normpath(row[1]), row[2], _options(row[3]))
                  for row in _rows(root / "etc/fstab") if len(row) > 3 and row[1].startswith("/"))
        self.listed = {mount.target: mount for mount in listed}
        # mount.nfs records there the options that it was given, whatever the kernel made of them.
        records = ({word.partition("=")[0]: word.partition("=")[2] for word in row}
                   for row in _rows(root / "run/mount/utab"))
        self.asked = {record.get("TARGET"): _options(record.get("ATTRS", "")) for record in records}

    def absent(self) -> Iterator[tuple[Mount, bool]]:
        """What fstab wants but is not mounted, and whether its first use would mount it"""
        for target, wanted in self.listed.items():
            found = self.mounted.get(target)
            if found and found.type == "autofs":
                yield wanted, True
            elif not found and "noauto" not in wanted.options:
                yield wanted, False

    def _node(self, source: str) -> Path | None:
        tag, _, value = source.partition("=")
        if tag in _TAGS:
            return self._root / f"dev/disk/by-{tag.lower()}" / value.strip('"')
        return self._root / source[1:] if source.startswith("/dev/") else None

    def without_disks(self) -> Iterator[Storage]:
        """A controller or session that is gone leaves no other trace."""
        # Not /sys/dev/block: an iSER disk outlives its directory there when the adapter is ejected.
        disks = {":".join(row[:2]) for row in _rows(self._root / "proc/partitions")}
        for mount in self.mounted.values():
            if (disks and mount.source.startswith(("/dev/nvme", "/dev/sd")) and
                    not mount.device.startswith("0:") and mount.device not in disks):
                yield Storage("filesystem", mount.target, None, None, "missing", _DISK_GONE)

        sources = {mount.source for mount in self.mounted.values()}
        for wanted, on_demand in self.absent():
            node = self._node(wanted.source) if "_netdev" in wanted.options else None
            # If its mount point is a link, the kernel has it under another name.
            if node and not (node.exists() and (on_demand or
                                                f"/dev/{node.resolve().name}" in sources)):
                yield Storage("filesystem", wanted.target, None, None, "missing", NOT_MOUNTED)
