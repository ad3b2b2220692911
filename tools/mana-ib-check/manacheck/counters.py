# SPDX-License-Identifier: GPL-2.0
"""A device's counters, and --prometheus."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from . import programs
from .kernel import read

# Dead firmware holds a reader up for its whole command timeout.
_FIRMWARE_SECONDS = 5
_GAUGES = ("current_rate",)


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


def _samples(device: Path) -> Iterator[tuple[str, str, int]]:
    values = of(device)
    for name, value in values.items():
        yield (name, "gauge", value) if name in _GAUGES else (f"{name}_total", "counter", value)
    yield "firmware_up", "gauge", int(any(not name.startswith("sw_") for name in values))
    for name, kind in (("quarantined_pages", "gauge"), ("connections_made", "counter"),
                       ("connections_refused", "counter")):
        if text := read(device / "firmware" / name):
            yield name + "_total" * (kind == "counter"), kind, int(text)


def prometheus(devices: list[Path]) -> str:
    """In the text format, which wants all the samples of a metric together"""
    metrics = {"# TYPE mana_ib_devices gauge": [f"mana_ib_devices {len(devices)}"]}
    for device in devices:
        label = json.dumps(device.name, ensure_ascii=False)
        for name, kind, value in _samples(device):
            metrics.setdefault(f"# TYPE mana_ib_{name} {kind}", []).append(
                f"mana_ib_{name}{{device={label}}} {value}")
    return "\n".join(line for heading, lines in metrics.items() for line in (heading, *lines))
