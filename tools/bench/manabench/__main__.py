# SPDX-License-Identifier: GPL-2.0
"""The commands behind "make bench" and "make bench-check"."""

import argparse
import json
import sys

from manalab import LabError, host

from . import chart, loads, meter, quick, record, storage, verbs
from .lockstep import ENDS, Bench
from .meter import Row
from .report import Report


def measure_verbs(report: Report) -> dict[str, Row]:
    with meter.boot() as pair:
        counter = meter.Meter(pair.client)
        counter.widen()
        ours = verbs.measure(counter, (*verbs.ROWS, *verbs.SHARED_CQ))
    verbs.check_ours(report, ours)
    return ours


def run_check(report: Report) -> None:
    ours, recorded = measure_verbs(report), record.read()
    # Whole I/Os have no limits but the recorded ones.
    guarded = loads.parse(*record.GUARDED) if "io" in recorded else []
    record.check(report, recorded, ours, quick.as_json(Bench().measure(guarded)))


def run_profile(report: Report) -> None:
    for name, row in measure_verbs(report).items():
        functions = ", ".join(f"{key} {value:.1f}" for key, value in row.cost.profile.items())
        print(f"{name}: {row.cost.instructions:.1f} = {functions}")


def run_quick_record(report: Report) -> None:
    ours, rows = measure_verbs(report), quick.as_json(Bench().measure(record.LOADS))
    print(quick.table(rows, list(ENDS), record.read().get("io", {})))
    record.write(ours, rows)


def run_all(report: Report, keep: bool) -> None:
    with meter.boot() as pair:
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

    bench = Bench()
    rows = quick.as_json(bench.measure(storage.loads()))
    storage.collect(report, bench)
    storage.check_limits(report)
    storage.check_spread(report)

    print(report.as_text())
    print(quick.table(rows, list(ENDS), {}))
    print(f"\nMeasured with {record.toolchain()}.")
    (host.CHECKOUT / "build/bench.json").write_text(json.dumps(report.as_json(), indent=2) + "\n")
    if keep:
        record.write(ours, rows)
    else:
        record.check(report, record.read(), ours, rows)
    (host.CHECKOUT / "build/bench.svg").write_text(record.draw(rows))


def main() -> int:
    parser = argparse.ArgumentParser(prog="manabench", description=__doc__)
    parser.add_argument("command", choices=["all", "record", "quick-record", "check", "profile"],
                        help="record is all, and keeps the counts, table and chart in the "
                             "checkout; quick-record measures only what is kept; profile lists "
                             "the cost of each function in the rows of verbs")
    command = parser.parse_args().command

    report = Report()
    try:
        if command == "check":
            run_check(report)
        elif command == "profile":
            run_profile(report)
        else:
            # If it cannot be fetched, that should not show only after the run.
            chart.library()
            if command == "quick-record":
                run_quick_record(report)
            else:
                run_all(report, keep=command == "record")
    except LabError as error:
        host.report(error)
        report.failed += 1
    print(f"{report.passed} passed, {report.failed} failed, {report.skipped} skipped")
    return int(report.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
