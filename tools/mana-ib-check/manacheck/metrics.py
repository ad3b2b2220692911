# SPDX-License-Identifier: GPL-2.0
"""--prometheus. A device's name can change in servicing, so only its own counters bear that."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from . import adapters, counters, health, live, programs
from .kernel import Kernel, read

_OF_THE_DEVICE = "A counter of the RDMA device, which starts again with each servicing."
_HELP = {
    "healthy": "1 if all storage works, as the exit status of mana-ib-check --health tells.",
    "storage_up": "1 if this mount, controller, session or listener works.",
    "storage_problem": "Why it does not, by a code of mana-ib-check(8).",
    "problem": "A problem of the adapter or its driver, by a code of mana-ib-check(8).",
    "port_up": "1 if the link of this interface's RoCE port is up.",
    "removals_total": "RoCE devices that have gone since the boot, as in servicing.",
    "removals_pending": "RoCE devices whose removal waits for a consumer.",
    "connections": "The kernel's RC QPs on the adapter.",
    "connections_stuck": "Those that have not moved between two looks.",
    "mrs": "Memory regions in use.",
    "max_mrs": "Memory regions that the firmware allows.",
    "fast_mr_pages": "Page entries that fast MRs reserve in the adapter.",
    "devices": "Adapters that have a RoCE device.",
    "firmware_up": "1 if the firmware has answered a query for its counters.",
    "current_rate": "The firmware's value of this name.",
    "quarantined_pages": "Pages that are kept because the adapter may still write to them.",
}
_GAUGES = ("current_rate",)
_MEMORY = "# mana-ib-check remembers "


class _Exposition:
    """The text format, which wants all the samples of a metric together and each only once"""

    def __init__(self) -> None:
        self._metrics: dict[str, dict[str, int]] = {}

    def add(self, metric: str, value: int, /, **labels: str) -> None:
        escaped = ((name, re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n"))
                   for name, text in labels.items())
        selector = ",".join(f'{name}="{text}"' for name, text in escaped)
        self._metrics.setdefault(metric, {})[f"{{{selector}}}" if selector else ""] = int(value)

    def __str__(self) -> str:
        lines = []
        for name, samples in self._metrics.items():
            lines += [f"# HELP mana_ib_{name} {_HELP.get(name, _OF_THE_DEVICE)}",
                      f"# TYPE mana_ib_{name} {'counter' if name.endswith('_total') else 'gauge'}",
                      *(f"mana_ib_{name}{selector} {value}" for selector, value in samples.items())]
        return "".join(f"{line}\n" for line in lines)


@dataclass
class _Memory:
    """What must outlive a device and its module. One run leaves it for the next, in a comment."""
    boot: str | None
    removals: int = 0
    # The inodes of their directories. sysfs does not use one again, and a renaming keeps it.
    devices: list[int] = field(default_factory=list)
    interfaces: list[str] = field(default_factory=list)

    @staticmethod
    def recall(file: Path, boot: str | None) -> _Memory:
        for line in (read(file) or "").splitlines():
            if line.startswith(_MEMORY):
                with contextlib.suppress(ValueError, TypeError):
                    memory = _Memory(**json.loads(line[len(_MEMORY):]))
                    if memory.boot == boot:
                        return memory
        return _Memory(boot)

    def update(self, functions: list[adapters.Function]) -> None:
        present = []
        for function in functions:
            with contextlib.suppress(OSError):
                if function.device and function.device not in function.leaving:
                    present.append(function.device.stat().st_ino)
        self.removals += len(set(self.devices) - set(present))
        self.devices = present
        self.interfaces = [name for function in functions
                           for name in function.interfaces.values()] or self.interfaces


def _storage(out: _Exposition, survey: health.Survey) -> None:
    found = survey.health()
    out.add("healthy", found.verdict == "yes")
    for each in found.storage:
        out.add("storage_up", not each.problem, consumer=each.consumer, name=each.name,
                transport=each.transport or "unknown")
        if each.problem:
            out.add("storage_problem", 1, consumer=each.consumer, name=each.name,
                    code=each.problem.code)

    if survey.error:
        return
    ours = [flow for flow in survey.flows if flow.qp]
    total = Counter(map(survey.consumer_of, ours))
    stuck = Counter(survey.consumer_of(flow) for flow in ours if flow.stuck)
    for consumer in (*health.CLIENTS, *health.SERVERS, *total):
        out.add("connections", total[consumer], consumer=consumer)
        out.add("connections_stuck", stuck[consumer], consumer=consumer)


def _adapters(out: _Exposition, kernel: Kernel, functions: list[adapters.Function]) -> None:
    problems = ([problem for function in functions for problem in function.adapter.problems]
                if functions else [adapters.absence(kernel)])
    for problem in problems:
        out.add("problem", 1, code=problem.code, verdict=problem.verdict)
    out.add("removals_pending", sum(len(function.leaving) for function in functions))

    mrs = {}
    with contextlib.suppress(programs.Failed):
        if any(function.device for function in functions):
            mrs = {entry["ifname"]: entry.get("mr") for entry in live.resources()}
    for function in functions:
        for port in function.adapter.ports:
            out.add("port_up", port.active and function.device not in function.leaving,
                    interface=function.interfaces[port.number])
        if not function.device:
            continue
        for name, value in (("mrs", mrs.get(function.device.name)),
                            ("max_mrs", read(function.device / "firmware/max_mr")),
                            ("fast_mr_pages", read(function.device / "firmware/fast_mr_pages"))):
            if value is not None and function.interfaces:
                out.add(name, int(value), interface=next(iter(function.interfaces.values())))


def _counters(out: _Exposition, devices: list[Path]) -> None:
    out.add("devices", len(devices))
    for device in devices:
        values = counters.of(device)
        for name, value in values.items():
            out.add(name if name in _GAUGES else f"{name}_total", value, device=device.name)
        out.add("firmware_up", any(not name.startswith("sw_") for name in values),
                device=device.name)
        for name, suffix in (("quarantined_pages", ""), ("connections_made", "_total"),
                             ("connections_refused", "_total")):
            if text := read(device / "firmware" / name):
                out.add(name + suffix, int(text), device=device.name)


def gather(kernel: Kernel, textfile: Path | None = None) -> str:
    """With the `textfile` that the last run wrote, this adds what only a history can tell."""
    functions = adapters.find(kernel, kernel.mana_ib())
    out, comment = _Exposition(), ""
    if textfile:
        memory = _Memory.recall(textfile, read(kernel.root / "proc/sys/kernel/random/boot_id"))
        memory.update(functions)
        out.add("removals_total", memory.removals)
        for interface in memory.interfaces:
            out.add("port_up", 0, interface=interface)
        comment = f"{_MEMORY}{json.dumps(dataclasses.asdict(memory))}\n"

    _storage(out, health.Survey(kernel, functions))
    _adapters(out, kernel, functions)
    # Last, since dead firmware may then hold up whatever else asks the driver.
    _counters(out, [function.device for function in functions if function.device])
    return f"{comment}{out}"


def write(kernel: Kernel, textfile: Path) -> None:
    """node_exporter sees the old file or the new one, whole."""
    text = gather(kernel, textfile)
    descriptor, temporary = tempfile.mkstemp(dir=textfile.parent, prefix=f".{textfile.name}.",
                                             suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, 0o644)
            file.write(text)
        os.replace(temporary, textfile)
    except OSError:
        os.unlink(temporary)
        raise
