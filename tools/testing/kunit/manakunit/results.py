# SPDX-License-Identifier: GPL-2.0
"""The verdict on one boot: kunit.py's results, and what the kernel said beside them."""
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from manalab.tally import Total

# KUnit lets a case pass while a sanitizer, lockdep or WARN() objects to it.
REPORT = re.compile(r"^(BUG: |WARNING: |UBSAN: |INFO: (task|trying|possible)|Kernel panic).*")
RESULT = re.compile(r"^ {4}(?:not )?ok \d+ (\S+)")
SUITE = re.compile(r"^ {4}# Subtest: (\S+)")


@dataclass
class Results:
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def summary(self) -> str:
        return str(Total(len(self.passed), len(self.failed), len(self.skipped)))

    def extend(self, other: "Results") -> None:
        self.passed += other.passed
        self.skipped += other.skipped
        self.failed |= other.failed


def cases(group: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted name and status of each leaf of kunit.py's JSON."""
    for case in group["test_cases"]:
        yield prefix + case["name"], case["status"]
    for sub in group["sub_groups"]:
        yield from cases(sub, f"{prefix}{sub['name']}.")


def reports(console: str) -> dict[str, str]:
    """Map each case during which the kernel complained to the first complaint."""
    found = {}
    suite, pending = "", ""
    for line in console.splitlines():
        if match := SUITE.match(line):
            suite = match[1]
        elif REPORT.match(line):
            pending = pending or line
        elif pending and (match := RESULT.match(line)):
            found[f"{suite}.{match[1]}"] = pending
            pending = ""
    if pending:
        found[suite or "boot"] = pending
    return found


def judge(parsed: dict[str, Any], console: str, status: int) -> Results:
    """Combine kunit.py's JSON and exit status with the console of the same boot."""
    results = Results(failed=reports(console))
    for name, outcome in cases(parsed):
        if name in results.failed:
            continue
        if outcome == "PASS":
            results.passed.append(name)
        elif outcome == "SKIP":
            results.skipped.append(name)
        else:
            results.failed[name] = "failed" if outcome == "FAIL" else "crashed or did not finish"
    if not results.failed and (status or not results.passed):
        results.failed["kunit.py"] = f"status {status}" if status else "no test ran"
    return results
