# SPDX-License-Identifier: GPL-2.0
"""make test: runs make targets one after another, and adds up their results."""

import argparse
import re
import subprocess
import sys
import time
from dataclasses import dataclass

from . import host

_TOTAL = re.compile(r"(\d+) passed, (\d+) failed, (\d+) skipped")


@dataclass(frozen=True)
class Total:
    passed: int
    failed: int
    skipped: int = 0

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"


def judge(lines: list[str], status: int) -> Total:
    """A suite that failed without saying so, or that ran nothing, counts as one failure."""
    totals = [match for line in lines if (match := _TOTAL.fullmatch(line.strip()))]
    passed, failed, skipped = map(int, totals[-1].groups()) if totals else (0, 0, 0)
    return Total(passed, failed or int(status != 0 or passed + skipped == 0), skipped)


def run(argv: list[str], prefix: str = "") -> Total:
    lines = []
    with subprocess.Popen(argv, env={**host.environment(), "PYTHONUNBUFFERED": "1"},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace") as suite:
        assert suite.stdout
        for line in suite.stdout:
            print(prefix + line, end="", flush=True)
            lines.append(line)
    return judge(lines, suite.returncode)


def summarize(results: dict[str, tuple[Total, float]], title: str = "summary") -> int:
    """Print each suite's total and seconds, then their sum, and return the exit status."""
    print(f"\n==== {title}")
    for name, (total, seconds) in results.items():
        print(f"{name:18} {'FAIL' if total.failed else 'ok':4} {total.passed:5} of "
              f"{total.passed + total.failed:<5} {seconds:5.0f} s"
              + f", {total.skipped} skipped" * bool(total.skipped))
    overall = Total(sum(total.passed for total, _ in results.values()),
                    sum(total.failed for total, _ in results.values()),
                    sum(total.skipped for total, _ in results.values()))
    print(overall)
    return int(overall.failed > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", default="", metavar="FILE")
    parser.add_argument("targets", nargs="+")
    args = parser.parse_args()

    results = {}
    for target in args.targets:
        print(f"\n==== make {target}", flush=True)
        variable = {"vectors": "FILE", "model-test": "VECTORS"}.get(target)
        start = time.monotonic()
        total = run(["make", "--no-print-directory", target,
                     *([f"{variable}={args.vectors}"] if variable else [])])
        results[target] = total, time.monotonic() - start
    return summarize(results)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
