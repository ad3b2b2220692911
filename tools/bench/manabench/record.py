# SPDX-License-Identifier: GPL-2.0
"""recorded.json: what "make bench-check" compares with, and what the manual shows."""

import csv
import io
import json
import re
import textwrap
from typing import Any

from manalab import host, kernel

from . import chart, meter
from .loads import parse
from .meter import Row
from .quick import Saved
from .report import Report

PATH = meter.SOURCE / "recorded.json"
GROWTH = 1.05
# At depth 32 a queue can fall into several rhythms, and iSER's differ by 7% and 0.14 interrupts.
_DEEP_GROWTH = {"instructions": 1.15, "interrupts": 1.25}
_SHALLOW_GROWTH = {"instructions": GROWTH, "interrupts": 1}
_INTERRUPTS_SLACK = 0.05

_NAMES = {"nfs": "NFS", "iser": "iSER", "nvme": "NVMe-oF"}
_SIZES = {"4k": "4 KiB", "1m": "1 MiB"}
_TCP = ("+tcp", "+tcp9000")
# The ends at which each row is guarded
GUARDED = {**{f"{name}_read_4k_d1": ("initiator", "target") for name in _NAMES},
           "iser_read_4k_d32+adaptive": ("initiator",), "nvme_read_4k_d32+adaptive": ("initiator",)}
LOADS = parse(*GUARDED, *(f"nfs,iser,nvme_read_4k,1m_d1{suffix}" for suffix in ("", *_TCP)))

# The vendor's unreleased kernel RC code, rebuilt for Linux 7.3.4: its own instructions for a
# read at the initiator, in one run. It asks for an event for each SEND, and for each receive.
_VENDOR_INSTRUCTIONS = {"nfs_read_4k_d1": 2407, "nfs_read_1m_d1": 5717, "nvme_read_4k_d1": 2443,
                        "nvme_read_1m_d1": 5301}
_VENDOR_INTERRUPTS = 2.0


def toolchain() -> str:
    """Counts can be compared only between builds that have this in common."""
    return f"{kernel.get('stock').release}, {host.run('gcc', '--version').splitlines()[0]}"


def read() -> dict[str, Any]:
    """The record for this toolchain, which may be empty."""
    return dict(json.loads(PATH.read_text()).get(toolchain(), {}))


def _interrupts(rows: Saved, name: str, end: str) -> float:
    return rows[name][end]["interrupts"] + rows[name][end]["timers"]


def check(report: Report, recorded: dict[str, Any], verbs: dict[str, Row], rows: Saved) -> None:
    for name, row in verbs.items() if recorded else ():
        report.at_most(f"{name} against its record", row.cost.instructions,
                       recorded.get(name, 0) * GROWTH)
    if "io" not in recorded:
        print(f"SKIPPED the comparison with recorded {'I/Os' if recorded else 'counts'}: "
              f'there are none for "{toolchain()}"')
        report.skipped += 1
        return
    for name, ends in GUARDED.items():
        growth = _DEEP_GROWTH if "_d32" in name else _SHALLOW_GROWTH
        for end in ends:
            report.at_most(f"{name} interrupts and timers at the {end}, against its record",
                           _interrupts(rows, name, end),
                           _interrupts(recorded["io"], name, end) * growth["interrupts"] +
                           _INTERRUPTS_SLACK)
            report.at_most(f"{name} instructions at the {end}, against its record",
                           rows[name][end]["instructions"],
                           recorded["io"][name][end]["instructions"] * growth["instructions"])


def _best_tcp(rows: Saved, name: str, part: str, figure: str) -> float:
    return min(rows[name + suffix][part][figure] for suffix in _TCP)


def table(rows: Saved) -> str:
    lines = [["Read", "Driver: ours", "Driver: vendor's", "Kernel: ours", "Kernel: TCP",
              "Latency: ours", "Latency: TCP"]]
    for size, size_title in _SIZES.items():
        for consumer, title in _NAMES.items():
            name = f"{consumer}_read_{size}_d1"
            ours = rows[name]["initiator"]
            figures = (ours["driver_instructions"], _VENDOR_INSTRUCTIONS.get(name),
                       round(ours["instructions"], -2),
                       round(_best_tcp(rows, name, "initiator", "instructions"), -2),
                       rows[name]["latency"]["mean"], _best_tcp(rows, name, "latency", "mean"))
            lines.append([f"{title}, {size_title}",
                          *("not run" if value is None else f"{value:,.0f}" for value in figures)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(lines)
    return text.getvalue()


def draw(rows: Saved) -> str:
    places = {f"{title} {end}": (f"{consumer}_read_4k_d1", end)
              for end in ("initiator", "target") for consumer, title in _NAMES.items()}
    series = {
        "Ours": [_interrupts(rows, name, end) for name, end in places.values()],
        "The vendor's, from its code": [_VENDOR_INTERRUPTS] * len(places),
        "TCP, at its better MTU": [min(_interrupts(rows, name + suffix, end) for suffix in _TCP)
                                   for name, end in places.values()]}
    return chart.draw("Interrupts and timers for each 4 KiB read at depth 1, on the model",
                      list(places), series)


def fill_in_page(page: str, rows: Saved) -> str:
    """Replace the content of the csv-table that is named bench-reads."""
    return re.sub(r"(   :name: bench-reads\n\n)(?:   .*\n)+",
                  lambda match: match[1] + textwrap.indent(table(rows), "   "), page)


def fill_in_readme(readme: str, rows: Saved) -> str:
    """Replace the percentages of the section Cost: NFS and NVMe-oF at 4 KiB, and at 1 MiB."""
    shares = (rows[name]["initiator"]["instructions"] /
              _best_tcp(rows, name, "initiator", "instructions")
              for size in _SIZES for name in (f"nfs_read_{size}_d1", f"nvme_read_{size}_d1"))
    before, heading, rest = readme.partition("\n## Cost\n")
    return before + heading + re.sub(r"\d+%", lambda _: f"{next(shares):.0%}", rest, count=4)


def write(verbs: dict[str, Row], rows: Saved) -> None:
    kept = {load.name: rows[load.name] for load in LOADS}
    records = json.loads(PATH.read_text())
    records[toolchain()] = {**{name: round(row.cost.instructions, 1)
                               for name, row in verbs.items()}, "io": kept}
    # A line for each end of a row
    text = re.sub(r"(?<=[{,])\n {10}|\n {8}(?=})", " ", json.dumps(records, indent=2))
    PATH.write_text(text + "\n")
    for name, fill_in in (("Documentation/performance.rst", fill_in_page),
                          ("README.md", fill_in_readme)):
        path = host.CHECKOUT / name
        path.write_text(fill_in(path.read_text(), kept))
    (host.CHECKOUT / "Documentation/performance.svg").write_text(draw(kept))
