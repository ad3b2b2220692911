# SPDX-License-Identifier: GPL-2.0
"""The commands behind "make bench" and "make bench-check"."""

import argparse
import json
import sys

from manalab import LabError, host, kernel

from . import chart, meter, storage, verbs
from .meter import Row
from .report import Report

RECORD = meter.SOURCE / "recorded.json"
GROWTH = 1.05


def toolchain() -> str:
    """Counts can be compared only between builds that have this in common."""
    return f"{kernel.get('stock').release}, {host.run('gcc', '--version').splitlines()[0]}"


def check_growth(report: Report, ours: dict[str, Row]) -> None:
    recorded = json.loads(RECORD.read_text()).get(toolchain())
    if not recorded:
        print(f'SKIPPED the comparison with recorded counts: there are none for "{toolchain()}"')
        report.skipped += 1
        return
    for name, row in ours.items():
        report.at_most(f"{name} against its record", row.cost.instructions,
                       recorded.get(name, 0) * GROWTH)


def record(report: Report, ours: dict[str, Row]) -> None:
    records = json.loads(RECORD.read_text())
    records[toolchain()] = {name: round(row.cost.instructions, 1) for name, row in ours.items()}
    RECORD.write_text(json.dumps(records, indent=2) + "\n")
    (host.CHECKOUT / "Documentation/performance.svg").write_text(chart.draw(report.rows))
    page = host.CHECKOUT / "Documentation/performance.rst"
    page.write_text(report.fill_in(page.read_text()))


def run_check(report: Report, profile: bool) -> None:
    with meter.boot(exact_clock=True) as pair:
        counter = meter.Meter(pair.client)
        counter.widen()
        ours = verbs.measure(counter, (*verbs.ROWS, *verbs.SHARED_CQ))
    verbs.check_ours(report, ours)
    check_growth(report, ours)
    for name, row in ours.items() if profile else ():
        functions = ", ".join(f"{key} {value:.1f}" for key, value in row.cost.profile.items())
        print(f"{name}: {row.cost.instructions:.1f} = {functions}")


def run_all(report: Report, keep: bool) -> None:
    with meter.boot(exact_clock=True) as pair:
        counter = meter.Meter(pair.client)
        verbs.check_objects(report, counter)
        verbs.check_stream(report, counter)
        counter.widen()
        ours = verbs.measure(counter, (*verbs.ROWS, *verbs.SHARED_CQ))
        verbs.check_scale(report, counter)
        counter.use_untraced()
        untraced = verbs.measure(counter, verbs.ROWS)
        counter.use("in-tree")
        in_tree = verbs.measure(counter, (*verbs.DATAGRAM, *verbs.SHARED_CQ))
    verbs.check_ours(report, ours)
    verbs.compare(report, ours, in_tree)
    verbs.check_tracepoints(report, ours, untraced)

    with meter.boot(exact_clock=False) as pair:
        storage.measure(report, pair)
    with meter.boot(False, "swiotlb=force") as pair:
        storage.measure_bouncing(report, pair)
    storage.check_spread(report)

    if keep:
        record(report, ours)
    else:
        check_growth(report, ours)
    print(report.as_text())
    print(f"Measured with {toolchain()}.")
    (host.CHECKOUT / "build/bench.json").write_text(json.dumps(report.as_json(), indent=2) + "\n")
    (host.CHECKOUT / "build/bench.svg").write_text(chart.draw(report.rows))


def main() -> int:
    parser = argparse.ArgumentParser(prog="manabench", description=__doc__)
    parser.add_argument("command", choices=["all", "record", "check", "profile"],
                        help="record is all, and keeps the counts, tables and chart in the "
                             "checkout; profile is check, and lists the cost of each function")
    command = parser.parse_args().command

    report = Report()
    try:
        if command in ("all", "record"):
            run_all(report, keep=command == "record")
        else:
            run_check(report, profile=command == "profile")
    except LabError as error:
        host.report(error)
        report.failed += 1
    print(f"{report.passed} passed, {report.failed} failed, {report.skipped} skipped")
    return int(report.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
