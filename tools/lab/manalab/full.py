# SPDX-License-Identifier: GPL-2.0
"""make test-full: the long tests, several parts at a time, taken up where they last stopped.

This is also the pytest plugin that records and skips the tests that have passed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from . import host, tally
from .tally import Total

SELFTESTS = host.CHECKOUT / "tools/testing/selftests"
_NOT_SOURCE = {"build", ".git", "__pycache__", ".mypy_cache", ".pytest_cache"}

RENAMED = {"departures": "variants"}
# These start first, so that no lane is left with a long part at the end.
LONGEST = ("soak", "fuzz", "debug", "contract", "faults", "firmware", "dead_firmware", "cycles")
# The guests of these have two CPUs each and wait on the consumers' timers, so each takes two
# lanes. They come last.
WIDE = ("servicing", "recipes", "check_azure", "health", "monitoring",
        "upgrade", "storm", "addresses", "stuck", "lifetime", "affinity")


def state(checkout: Path, root: Path) -> str:
    """A digest of every file of the checkout, and of the versions of the lab root's packages."""
    parts: list[str | bytes] = [(root / "var/lib/dpkg/status").read_bytes()]
    for directory, below, files in checkout.walk():
        below[:] = sorted(set(below) - _NOT_SOURCE)
        for path in sorted(directory / name for name in set(files) - _NOT_SOURCE):
            parts += [str(path.relative_to(checkout)), path.read_bytes()]
    return host.digest(*parts)


def _fetched_kernels() -> list[str]:
    """These come and go apart from the root, and "6.17" may be a later release each time."""
    return [str(path.relative_to(host.cache()))
            for path in host.cache().glob("debian-*/usr/lib/modules/*")
            if ".part/" not in str(path)]


class Journal:
    """What has passed, one line of JSON each, so that an interruption loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, dict[str, Any]]:
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        entries = [json.loads(line) for line in lines if line.endswith("\n")]
        kernels = set(_fetched_kernels())
        return {entry["name"]: entry for entry in entries if kernels >= set(entry["kernels"])}

    def add(self, name: str, **details: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(json.dumps({"name": name, "kernels": _fetched_kernels(), **details}) + "\n")


class Resumer:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sound: dict[str, float] = {}
        self._earlier: list[pytest.Item] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Any:
        yield
        passed = self._journal.read()
        self._earlier = [item for item in items if item.nodeid in passed]
        items[:] = [item for item in items if item.nodeid not in passed]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self._sound[report.nodeid] = report.duration
        elif report.when == "teardown" and report.passed and report.nodeid in self._sound:
            self._journal.add(report.nodeid, duration=round(self._sound[report.nodeid]),
                              **dict(report.user_properties))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._earlier:
            return
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        assert reporter
        reporter.write_line(f"\n{len(self._earlier)} passed earlier, on the same sources")
        reporter.stats.setdefault("passed", []).extend(
            pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "call")
            for item in self._earlier)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, required=True, help="the record of passed tests")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Resumer(Journal(config.getoption("journal"))))


def _run_tests(part: str, file: Path, select: str, journal: Journal) -> Total:
    return tally.run(["pytest", "-v", "-p", "manalab.full", f"--journal={journal.path}",
                      "-m", "full", "-k", select, str(file)], f"{part}: ")


def _run_target(target: str, journal: Journal) -> Total:
    if entry := journal.read().get(target):
        print(f"{target}: passed earlier, on the same sources\n", end="", flush=True)
        return Total(entry["passed"], 0)
    total = tally.run(["make", "--no-print-directory", target], f"{target}: ")
    if not total.failed and not total.skipped:
        journal.add(target, passed=total.passed)
    return total


def _selects(file: Path, select: str) -> bool:
    """A file that cannot be collected counts, so that running it shows why."""
    return subprocess.run(["pytest", "--collect-only", "-m", "full", "-k", select, file],
                          capture_output=True).returncode != pytest.ExitCode.NO_TESTS_COLLECTED


def schedule(parts: list[str], lanes: int) -> list[tuple[list[str], int]]:
    """The groups of parts that run one after the other, and how many of each run at a time."""
    return [([part for part in parts if part not in WIDE], lanes),
            ([part for part in parts if part in WIDE], max(lanes // 2, 1))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="", help="files of tests or targets, between spaces")
    parser.add_argument("--select", default="", help="an expression for pytest's -k")
    parser.add_argument("--jobs", default="", help="parts at a time; by default, one for each CPU")
    parser.add_argument("targets", nargs="*")
    args = parser.parse_args()

    jobs = args.jobs or str(len(os.sched_getaffinity(0)))
    if not jobs.isdecimal() or not int(jobs):
        host.say(f'JOBS must be a whole number above 0, not "{jobs}"')
        return 2
    files = {path.stem.removeprefix("test_"): path for path in sorted(SELFTESTS.rglob("test_*.py"))
             if "mark.full" in path.read_text()}
    known = [*files, *args.targets]
    parts = list(dict.fromkeys([RENAMED.get(part, part) for part in args.part.split()] or [
        *(part for part in LONGEST if part in known), *known]))
    if unknown := [part for part in parts if part not in known]:
        host.say(f'there is no part "{unknown[0]}"; choose from {" ".join(known)}')
        return 2
    if args.select:
        parts = [part for part in parts if part in files and _selects(files[part], args.select)]
        if not parts:
            host.say(f'no test matches "{args.select}"')
            return 2

    records = host.cache() / "passed" / state(host.CHECKOUT, host.root())

    def run(part: str) -> tuple[Total, float]:
        start = time.monotonic()
        journal = Journal(records / f"{part}.jsonl")
        total = (_run_tests(part, files[part], args.select, journal) if part in files else
                 _run_target(part, journal))
        return total, time.monotonic() - start

    results: dict[str, tuple[Total, float]] = {}
    for group, at_once in schedule(parts, int(jobs)):
        with ThreadPoolExecutor(at_once) as lanes:
            results |= zip(group, lanes.map(run, group))
    return tally.summarize(results, f"summary; passes and measurements are in {records}")


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
