# SPDX-License-Identifier: GPL-2.0
"""Collects figures and verdicts, and prints them."""

from dataclasses import dataclass, field

from .meter import Row


@dataclass
class Report:
    rows: dict[str, dict[str, float]] = field(default_factory=dict)
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    _verbs: list[str] = field(default_factory=list)
    _tracing: list[str] = field(default_factory=list)
    _ios: list[str] = field(default_factory=list)
    _figures: list[str] = field(default_factory=list)

    def check(self, what: str, holds: bool, detail: str) -> None:
        self.passed += holds
        self.failed += not holds
        print(f"{'ok    ' if holds else 'FAILED'} {what}{': ' if detail else ''}{detail}",
              flush=True)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.check(what, value <= limit, f"{value:.2f}, at most {limit:.2f}")

    def row(self, name: str, row: Row, baseline: float, ours: float,
            in_tree: Row | None = None) -> None:
        self.rows[name] = {"ours": round(ours, 1), "baseline": round(baseline, 1)}
        self._verbs.append(
            f"{name:<14}{ours:>8.1f}{baseline:>10.1f}{ours / baseline:>7.0%}{row.cost.locks:>7.2f}"
            f"{row.cost.atomics:>9.2f}{row.cost.doorbells:>11.2f}{row.ticks:>9.1f}"
            + (f"{in_tree.ticks:>16.1f}" if in_tree else ""))

    def tracing(self, name: str, without: float, nops: float, others: float) -> None:
        self._tracing.append(f"{name:<16}{without:>14.1f}{nops:>+11.1f}{others:>+12.1f}")

    def io(self, name: str, instructions: float, doorbells: float, interrupts: float) -> None:
        self._ios.append(f"{name:<16}{instructions:>14.0f}{doorbells:>11.1f}{interrupts:>12.1f}")

    def figure(self, what: str, value: float, unit: str) -> None:
        self._figures.append(f"{what:<50}{value:>10.0f} {unit}")

    def tables(self) -> str:
        return "\n".join([
            "", f"{'row':<14}{'ours':>8}{'baseline':>10}{'ratio':>7}{'locks':>7}{'atomics':>9}"
            f"{'doorbells':>11}{'icount':>9}{'in-tree icount':>16}", *self._verbs,
            "The rc_* and nfs_io baselines are the vendor's code, measured another way.",
            "", f"{'tracepoints off':<16}{'with none':>14}{'no-ops':>11}{'others':>12}",
            *self._tracing,
            "", f"{'per I/O':<16}{'instructions':>14}{'doorbells':>11}{'interrupts':>12}",
            *self._ios, "", *self._figures, ""])
