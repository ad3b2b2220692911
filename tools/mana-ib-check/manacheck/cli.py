# SPDX-License-Identifier: GPL-2.0
"""The command line, and the exit status."""

from __future__ import annotations

import argparse
import dataclasses
import ipaddress
import json
import os
import pkgutil
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from . import adapters, consumers, counters, live, programs, text
from .kernel import Kernel
from .report import FORMAT, Problem, Report, all_of, any_of

# argparse exits with 2.
STATUS = {"yes": 0, "no": 1, "unknown": 3}
TIMEOUT = 120
MAX_TIMEOUT = 3600
PORT = 18516


def _number_up_to(limit: int) -> Callable[[str], int]:
    def number(word: str) -> int:
        if not (word.isdecimal() and 1 <= int(word) <= limit):
            raise argparse.ArgumentTypeError(f"{word!r} is not a number from 1 to {limit}")
        return int(word)
    return number


def _address(word: str) -> str:
    try:
        address = ipaddress.ip_address(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{word!r} is not an IP address") from None
    if (address.is_link_local or address.is_multicast or address.is_unspecified or
            address.is_loopback or "%" in word):
        raise argparse.ArgumentTypeError(f"{word!r} is not the address of another machine")
    return str(address)


def parse(argv: list[str]) -> argparse.Namespace:
    # Abbreviations would make every new option a break with old scripts.
    parser = argparse.ArgumentParser(
        prog="mana-ib-check", allow_abbrev=False,
        description="Tell whether RDMA storage will work on this machine's MANA adapter.",
        epilog="Exit status: 0 yes, 1 no, 2 bad usage, 3 unknown. See mana-ib-check(8).")
    parser.add_argument("--consumer", action="append", choices=consumers.NEEDS, metavar="NAME",
                        help="judge only this one; if repeated, all must work: %(choices)s")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    tests = parser.add_mutually_exclusive_group()
    tests.add_argument("--loopback", action="store_true",
                       help="also test and probe the adapter, on QPs of our own (needs root)")
    tests.add_argument("--listen", action="store_true",
                       help="serve one --peer test of another machine (needs root)")
    tests.add_argument("--peer", type=_address, metavar="ADDRESS",
                       help="also move data to a machine that runs --listen (needs root)")
    parser.add_argument("--port", type=_number_up_to(65535),
                        help=f"RDMA port for --listen and --peer (default: {PORT})")
    parser.add_argument("--timeout", type=_number_up_to(MAX_TIMEOUT), metavar="SECONDS",
                        help=f"time allowed for a test (default: {TIMEOUT})")
    parser.add_argument("--connections", action="store_true",
                        help="also list the kernel's connections, and say why any is stuck")
    parser.add_argument("--report", action="store_true",
                        help="also gather all that a bug report needs, without addresses")
    parser.add_argument("--prometheus", action="store_true",
                        help="only print the counters, for node_exporter's textfile collector")
    version = (pkgutil.get_data("manacheck", "VERSION") or b"unknown").decode().strip()
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    args = parser.parse_args(argv)
    if args.timeout and not (args.loopback or args.listen or args.peer):
        parser.error("--timeout needs --loopback, --listen or --peer")
    if args.port and not (args.listen or args.peer):
        parser.error("--port needs --listen or --peer")
    if args.prometheus and sum(map(bool, vars(args).values())) > 1:
        parser.error("--prometheus goes with no other option")
    return args


def _look_inside(function: adapters.Function, for_a_report: bool) -> None:
    adapter = function.adapter
    if not function.device or not adapter.firmware:
        return
    if for_a_report:
        adapter.counters = counters.of(function.device)
    try:
        adapter.connections = live.connections(function.device, hide=for_a_report)
    except programs.Failed as error:
        adapter.problems.append(Problem(
            "connections_unknown", f"The connections cannot be listed: {error}.",
            "That takes the rdma command of iproute2.", "yes"))


def examine(args: argparse.Namespace, root: Path) -> Report:
    system = os.uname()
    kernel = Kernel(root, system.release)
    driver = kernel.mana_ib()
    functions = adapters.find(kernel, driver)
    for function in functions if args.connections or args.report else ():
        _look_inside(function, args.report)
    # These are imported only here, so that it is plain that nothing else changes the machine.
    if args.loopback:
        from . import loopback
        loopback.run(kernel, functions, args.timeout or TIMEOUT)
    elif args.listen or args.peer:
        from . import peer
        peer.run(kernel, functions, args.peer, args.port or PORT, args.timeout or TIMEOUT)

    found = [function.adapter for function in functions]
    judged = [consumers.judge(name, kernel, found)
              for name in dict.fromkeys(args.consumer or consumers.NEEDS)]
    verdict = (all_of if args.consumer else any_of)(consumer.verdict for consumer in judged)
    return Report(FORMAT, verdict, system.release, system.machine, driver, found, judged,
                  live.kernel_log() if args.report else None)


def _metrics(root: Path) -> str:
    kernel = Kernel(root, os.uname().release)
    return counters.prometheus([function.device
                                for function in adapters.find(kernel, kernel.mana_ib())
                                if function.device])


def main(argv: list[str], root: Path = Path("/")) -> int:
    # End as other commands do, without a traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    args = parse(argv)
    try:
        if args.prometheus:
            print(_metrics(root), flush=True)
            return 0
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
