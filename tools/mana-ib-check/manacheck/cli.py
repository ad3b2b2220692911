# SPDX-License-Identifier: GPL-2.0
"""The command line, and the exit status."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import pkgutil
import signal
import sys
import traceback
from pathlib import Path

from . import adapters, consumers, text
from .kernel import Kernel
from .report import FORMAT, Report, all_of, any_of

# argparse exits with 2.
STATUS = {"yes": 0, "no": 1, "unknown": 3}
TIMEOUT = 120
MAX_TIMEOUT = 3600


def _seconds(word: str) -> int:
    if not (word.isdecimal() and 1 <= int(word) <= MAX_TIMEOUT):
        raise argparse.ArgumentTypeError(f"{word!r} is not a number from 1 to {MAX_TIMEOUT}")
    return int(word)


def parse(argv: list[str]) -> argparse.Namespace:
    # Abbreviations would make every new option a break with old scripts.
    parser = argparse.ArgumentParser(
        prog="mana-ib-check", allow_abbrev=False,
        description="Tell whether RDMA storage will work on this machine's MANA adapter.",
        epilog="Exit status: 0 yes, 1 no, 2 bad usage, 3 unknown. See mana-ib-check(8).")
    parser.add_argument("--consumer", action="append", choices=consumers.NEEDS, metavar="NAME",
                        help="judge only this one; if repeated, all must work: %(choices)s")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--loopback", action="store_true",
                        help="also test and probe the adapter, on QPs of our own (needs root)")
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS",
                        help=f"time allowed for --loopback (default: {TIMEOUT})")
    version = (pkgutil.get_data("manacheck", "VERSION") or b"unknown").decode().strip()
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    args = parser.parse_args(argv)
    if args.timeout and not args.loopback:
        parser.error("--timeout needs --loopback")
    return args


def examine(args: argparse.Namespace, root: Path) -> Report:
    system = os.uname()
    kernel = Kernel(root, system.release)
    driver = kernel.mana_ib()
    functions = adapters.find(kernel, driver)
    if args.loopback:
        # Only here, so that it is plain that nothing else can write or run anything.
        from . import loopback
        loopback.run(kernel, functions, args.timeout or TIMEOUT)

    found = [function.adapter for function in functions]
    judged = [consumers.judge(name, kernel, found)
              for name in dict.fromkeys(args.consumer or consumers.NEEDS)]
    verdict = (all_of if args.consumer else any_of)(consumer.verdict for consumer in judged)
    return Report(FORMAT, verdict, system.release, system.machine, driver, found, judged)


def main(argv: list[str], root: Path = Path("/")) -> int:
    # End as other commands do, without a traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    args = parse(argv)
    try:
        report = examine(args, root)
        print(json.dumps(dataclasses.asdict(report), indent=2) if args.json
              else text.render(report), flush=True)
    # Python would exit with 1, which means "no".
    except OSError as error:
        print(f"mana-ib-check: {error}", file=sys.stderr)
        return STATUS["unknown"]
    except Exception:
        traceback.print_exc()
        return STATUS["unknown"]
    return STATUS[report.verdict]
