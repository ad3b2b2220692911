# SPDX-License-Identifier: GPL-2.0
"""Measures chosen rows of whole I/Os, for "make bench-io"."""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from manalab import LabError, host

from . import loads
from .lockstep import ENDS, Bench, Result
from .report import Figures, align

Saved = dict[str, dict[str, Figures]]  # by row, and then by end or "latency"


def as_json(results: dict[str, Result]) -> Saved:
    def variants() -> Iterator[tuple[str, Result]]:
        for name, result in results.items():
            yield name, result
            if result.all_signaled:
                yield f"{name} (all signaled)", result.all_signaled

    return {name: {"initiator": result.initiator, "target": result.target,
                   "latency": result.latency} for name, result in variants()}


def _columns(row: dict[str, Figures], ends: list[str]) -> Iterator[tuple[str, float, str]]:
    for end in ends:
        yield f"{end}: irq+timers", row[end]["interrupts"] + row[end]["timers"], ".2f"
        yield "instructions", row[end]["instructions"], ",.0f"
    yield "mean us", row["latency"]["mean"], ",.1f"
    yield "p99 us", row["latency"]["p99"], ",.1f"
    yield "I/Os a second", row["latency"]["iops"], ",.0f"


def table(rows: Saved, ends: list[str], before: Saved) -> str:
    lines = [["row", *(heading for heading, _, _ in _columns(next(iter(rows.values())), ends))]]
    for name, row in rows.items():
        cells = [format(value, style) for _, value, style in _columns(row, ends)]
        if name in before:
            cells = [f"{cell} ({value / old - 1:+.1%})" if old else cell
                     for cell, (_, value, _), (_, old, _)
                     in zip(cells, _columns(row, ends), _columns(before[name], ends))]
        lines.append([name, *cells])
    return "\n".join(align(lines))


def _profile(results: dict[str, Result], ends: list[str], functions: int) -> None:
    for name, result in results.items():
        for end, profile in zip(ENDS, result.profiles):
            if end in ends:
                print(f"\n{name} at the {end}:")
                for function, instructions in list(profile.items())[:functions]:
                    print(f"{instructions:12,.0f}  {function}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make bench-io ROWS=", description=__doc__,
                                     epilog=loads.SYNTAX,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", metavar="ROW")
    parser.add_argument("--end", choices=ENDS, help="print only that end")
    parser.add_argument("--save", type=Path, default=Path("build/bench-io.json"), metavar="FILE",
                        help="write all the figures here (%(default)s)")
    parser.add_argument("--against", type=Path, metavar="FILE",
                        help="print the change from the figures that were saved there")
    parser.add_argument("--profile", type=int, default=0, metavar="N",
                        help="list the N dearest functions of each row")
    parser.add_argument("--model", action="append", default=[], metavar="NAME=VALUE",
                        help="set an option of both models")
    parser.add_argument("--prepare", default="", metavar="SCRIPT",
                        help="run this in both guests after each load of the driver")
    return parser


def main() -> int:
    parser = _parser()
    try:
        args = parser.parse_args(sys.argv[1:] or shlex.split(os.environ.get("BENCH_ROWS", "")))
        chosen = loads.parse(*args.rows)
        before = json.loads(args.against.read_text()) if args.against else {}
        args.save.parent.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    bench = Bench(args.model, args.prepare)
    failed = False
    try:
        bench.measure(chosen)
    except LabError as error:
        host.report(error)
        failed = True

    # After a failure, those that were finished
    results = {load.name: bench.results[load.name] for load in chosen if load.name in bench.results}
    ends = [args.end] if args.end else list(ENDS)
    if results:
        print(table(as_json(results), ends, before))
        args.save.write_text(json.dumps(as_json(results), indent=2) + "\n")
    if args.profile:
        _profile(results, ends, args.profile)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
