# SPDX-License-Identifier: GPL-2.0
"""make test-full: the long tests, taken up where an earlier run of the same sources stopped.

This is also the pytest plugin that records and skips the tests that have passed.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import pytest

from . import host, tally
from .tally import Total

SELFTESTS = host.CHECKOUT / "tools/testing/selftests"
SOURCES = ("drivers", "include", "scripts", "tools")


class Journal:
    """What has passed, one line of JSON each, so that an interruption loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, dict[str, Any]]:
        lines = self.path.read_text().splitlines(keepends=True) if self.path.exists() else []
        entries = [json.loads(line) for line in lines if line.endswith("\n")]
        return {entry["name"]: entry for entry in entries}

    def add(self, name: str, **details: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(json.dumps({"name": name, **details}) + "\n")


def sources_digest(checkout: Path) -> str:
    files = sorted(path for top in SOURCES for path in (checkout / top).rglob("*")
                   if path.is_file() and "__pycache__" not in path.parts)
    return host.digest(*(part for path in files
                         for part in (str(path.relative_to(checkout)).encode(), path.read_bytes())))


class Resumer:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sound: set[str] = set()
        self._earlier: list[pytest.Item] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Any:
        yield
        passed = self._journal.read()
        self._earlier = [item for item in items if item.nodeid in passed]
        items[:] = [item for item in items if item.nodeid not in passed]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self._sound.add(report.nodeid)
        elif report.when == "teardown" and report.passed and report.nodeid in self._sound:
            self._journal.add(report.nodeid, **dict(report.user_properties))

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


def _run_target(target: str, journal: Journal) -> Total:
    if entry := journal.read().get(target):
        print("passed earlier, on the same sources")
        return Total(entry["passed"], 0)
    total = tally.run(["make", "--no-print-directory", target])
    if not total.failed:
        journal.add(target, passed=total.passed)
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="", help="one file of tests, or one of the targets")
    parser.add_argument("--select", default="", help="an expression for pytest's -k")
    parser.add_argument("targets", nargs="*")
    args = parser.parse_args()

    files = {path.stem.removeprefix("test_"): path for path in sorted(SELFTESTS.rglob("test_*.py"))
             if "mark.full" in path.read_text()}
    if args.part and args.part not in (*files, *args.targets):
        host.say(f'there is no part "{args.part}"; choose from {" ".join([*files, *args.targets])}')
        return 2

    journal = Journal(host.BUILD / "full" / f"{sources_digest(host.CHECKOUT)}.jsonl")
    results = {}
    if args.part not in args.targets:
        results[args.part or "guests"] = tally.run([
            "pytest", "-v", "-p", "manalab.full", f"--journal={journal.path}", "-m", "full",
            "-k", args.select, str(files.get(args.part, SELFTESTS))])
    for target in args.targets:
        if target == args.part or not (args.part or args.select):
            print(f"\n==== make {target}", flush=True)
            results[target] = _run_target(target, journal)

    print(f"\n==== summary; passes and measurements are in {journal.path}")
    for name, total in results.items():
        print(f"{name:12} {'FAIL' if total.failed else 'ok':4} {total.passed:5} of "
              f"{total.passed + total.failed}")
    overall = Total(sum(total.passed for total in results.values()),
                    sum(total.failed for total in results.values()))
    print(overall)
    return int(overall.failed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
