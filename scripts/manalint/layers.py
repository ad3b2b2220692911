# SPDX-License-Identifier: GPL-2.0
"""The driver's includes and calls go down its layers, and no files call each other in a circle."""
import graphlib
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .check import Findings

# What each folder may use, besides itself and the headers at the top
BELOW = {
    "verbs": {"datapath", "queue", "adapter"},
    "datapath": {"queue"},
    "adapter": {"queue"},
    "queue": set(),
}

# Calls that may close a circle: the error work restarts a GSI QP, which clears its faults midway.
CALLS_BACK = {("qp_gsi.c", "qp_error.c")}

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
DEFINITION = re.compile(r"^(?:\w[^\n(;]*?[ *])?(\w+)\([^;{]*\n\{", re.MULTILINE)


def check(files: Sequence[Path]) -> Findings:
    code = {file: COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), file.read_text())
            for file in files}
    # Where each global function is, and each that a header shares
    homes = {match[1]: file for file, text in code.items() for match in DEFINITION.finditer(text)
             if file.suffix == ".h" or not match[0].startswith("static")}
    findings: Findings = defaultdict(str)
    calls: dict[Path, dict[Path, int]] = defaultdict(dict)

    for file, text in code.items():
        layer = file.parent.name
        for number, line in enumerate(text.splitlines(), 1):
            uses = [Path(name) for name in re.findall(r'#include "(.*)"', line)]
            called = [homes[name] for name in re.findall(r"(\w+)\(", line) if name in homes]
            for used in uses + called:
                other = used.parent.name
                if layer in BELOW and other in BELOW and other not in {layer, *BELOW[layer]}:
                    findings[file] += f"{file}:{number}: {layer} may not use {other}\n"
            calls[file] |= {used: number for used in called if used != file and used.suffix == ".c"
                            and (file.name, used.name) not in CALLS_BACK}

    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        for callee, caller in zip(circle, circle[1:]):
            findings[caller] += f"{caller}:{calls[caller][callee]}: a circle through {callee}\n"
    return findings
