# SPDX-License-Identifier: GPL-2.0
"""A device's counters."""

from __future__ import annotations

import contextlib
from pathlib import Path

from . import programs
from .kernel import read

# Dead firmware holds a reader up for its whole command timeout.
_FIRMWARE_SECONDS = 5


def _from_firmware(directory: Path, prefix: str = "") -> dict[str, int]:
    paths = [path for path in sorted(directory.glob("*"))
             if path.name != "lifespan" and not path.name.startswith("sw_")]
    with contextlib.suppress(programs.Failed):
        # One alone first, or dead firmware would be asked for each in turn.
        programs.output("cat", *map(str, paths[:1]), seconds=_FIRMWARE_SECONDS)
        values = programs.output("cat", *map(str, paths), seconds=_FIRMWARE_SECONDS).split()
        return {prefix + path.name: int(value) for path, value in zip(paths, values)}
    return {}


def of(device: Path) -> dict[str, int]:
    """The firmware's are left out if it does not respond. Port 1's cover every port."""
    port = device / "ports/1/hw_counters"
    # Ours first: a read that waits for the firmware holds the others up.
    software = {path.name: int(value) for path in sorted(port.glob("sw_*"))
                if (value := read(path))}
    firmware = _from_firmware(port)
    if firmware:
        firmware.update(_from_firmware(device / "hw_counters", "device_"))
    return {**firmware, **software}
