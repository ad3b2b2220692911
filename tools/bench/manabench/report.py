# SPDX-License-Identifier: GPL-2.0
"""Collects figures and verdicts, for the terminal and for bench.json."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

Figures = dict[str, float]


def align(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


@dataclass
class Report:
    rows: dict[str, Figures] = field(default_factory=dict)
    io: dict[str, Figures] = field(default_factory=dict)
    target_io: dict[str, Figures] = field(default_factory=dict)
    moderation: dict[str, dict[str, Figures]] = field(default_factory=dict)
    bouncing: dict[str, dict[str, Figures]] = field(default_factory=dict)
    commands: dict[str, Counter[str]] = field(default_factory=dict)
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    _tables: dict[str, list[list[str]]] = field(default_factory=dict)

    def check(self, what: str, holds: bool, detail: str) -> None:
        self.passed += holds
        self.failed += not holds
        print(f"{'ok    ' if holds else 'FAILED'} {what}{': ' if detail else ''}{detail}",
              flush=True)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.check(what, value <= limit, f"{value:.2f}, at most {limit:.2f}")

    def line(self, table: str, cells: dict[str, str]) -> None:
        """Add to a table, whose headings are the keys of its first line."""
        self._tables.setdefault(table, [list(cells)]).append(list(cells.values()))

    def figure(self, what: str, value: float, unit: str) -> None:
        self.line("scale", {"What": what, "Figure": f"{value:,.0f}", "Unit": unit})

    def as_json(self) -> dict[str, Any]:
        return {**self.rows, "io": self.io, "target_io": self.target_io,
                "moderation": self.moderation, "bouncing": self.bouncing, "commands": self.commands,
                "tables": {name: [dict(zip(table[0], line)) for line in table[1:]]
                           for name, table in self._tables.items()}}

    def as_text(self) -> str:
        lines = []
        for name, table in self._tables.items():
            lines += ["", f"{name}:", *align(table)]
        return "\n".join([*lines, ""])
