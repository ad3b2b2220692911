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

from . import adapters, consumers, counters, health, live, text
from .kernel import Kernel
from .report import FORMAT, Health, Problem, Report, all_of, any_of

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
    parser.add_argument("--health", action="store_true",
                        help="instead judge the mounts, controllers, sessions and listeners that "
                             "this machine has; exit with 0 if all work, and otherwise with 1")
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
                        help="only print the health and the counters, as metrics for Prometheus")
    parser.add_argument("--textfile", type=Path, metavar="FILE",
                        help="with --prometheus, replace this file of node_exporter's textfile "
                             "collector, and count removals in it")
    version = (pkgutil.get_data("manacheck", "VERSION") or b"unknown").decode().strip()
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    args = parser.parse_args(argv)
    if args.timeout and not (args.loopback or args.listen or args.peer):
        parser.error("--timeout needs --loopback, --listen or --peer")
    if args.port and not (args.listen or args.peer):
        parser.error("--port needs --listen or --peer")
    given = {name for name, value in vars(args).items() if value}
    if args.health and given - {"health", "json", "consumer"}:
        parser.error("--health goes only with --json and --consumer")
    if args.health and set(args.consumer or ()) - {*health.CLIENTS, *health.SERVERS}:
        parser.error("--health judges only NFS, iSER and NVMe")
    if args.prometheus and given - {"prometheus", "textfile"}:
        parser.error("--prometheus goes only with --textfile")
    if args.textfile and not args.prometheus:
        parser.error("--textfile needs --prometheus")
    # Replacing a device such as /dev/stdout would destroy it.
    if args.textfile and args.textfile.suffix != ".prom":
        parser.error("node_exporter reads only files whose names end in .prom")
    return args


def _look_inside(function: adapters.Function, survey: health.Survey, for_a_report: bool) -> None:
    adapter = function.adapter
    if not function.device or not adapter.firmware:
        return
    if for_a_report:
        adapter.counters = counters.of(function.device)
    if survey.error:
        adapter.problems.append(Problem(
            "connections_unknown", f"The connections cannot be listed: {survey.error}.",
            "That takes the rdma command of iproute2.", "yes"))
        return
    adapter.connections = [dataclasses.replace(flow.qp, address=None) if for_a_report else flow.qp
                           for flow in survey.flows
                           if flow.qp and flow.device == function.device.name]


def examine(args: argparse.Namespace, root: Path) -> Report:
    system = os.uname()
    kernel = Kernel(root, system.release)
    driver = kernel.mana_ib()
    functions = adapters.find(kernel, driver)
    survey = health.Survey(kernel, functions, with_counters=args.connections or args.report)
    for function in functions if args.connections or args.report else ():
        _look_inside(function, survey, args.report)
    # These are imported only here, so that it is plain that nothing else changes the machine.
    if args.loopback:
        from . import loopback
        loopback.run(kernel, functions, args.timeout or TIMEOUT)
    elif args.listen or args.peer:
        from . import peer
        peer.run(kernel, functions, args.peer, args.port or PORT, args.timeout or TIMEOUT)

    found = [function.adapter for function in functions]
    in_use = survey.objections()
    judged = [consumers.judge(name, kernel, found, in_use.get(name, []))
              for name in dict.fromkeys(args.consumer or consumers.NEEDS)]
    verdict = (all_of if args.consumer else any_of)(consumer.verdict for consumer in judged)
    if not args.consumer and any(problem.verdict == "no" for problems in in_use.values()
                                 for problem in problems):
        # That another consumer would work is no comfort.
        verdict = "no"
    if found and not args.consumer:
        found[0].problems += dict.fromkeys(problem for name, problems in in_use.items()
                                           if name not in consumers.NEEDS for problem in problems)
    return Report(FORMAT, verdict, system.release, system.machine, driver, found, judged,
                  live.kernel_log() if args.report else None)


def _health(args: argparse.Namespace, root: Path) -> Health:
    kernel = Kernel(root, os.uname().release)
    survey = health.Survey(kernel, adapters.find(kernel, kernel.mana_ib()))
    return survey.health(dict.fromkeys(args.consumer or ()))


def _metrics(args: argparse.Namespace, root: Path) -> None:
    # A probe with --health need not pay for loading this.
    from . import metrics
    kernel = Kernel(root, os.uname().release)
    if args.textfile:
        metrics.write(kernel, args.textfile)
    else:
        print(metrics.gather(kernel), end="", flush=True)


def main(argv: list[str], root: Path = Path("/")) -> int:
    # End as other commands do, without a traceback.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    args = parse(argv)
    try:
        if args.prometheus:
            _metrics(args, root)
            return 0
        report = _health(args, root) if args.health else examine(args, root)
        print(json.dumps(dataclasses.asdict(report), indent=2) if args.json else
              text.render_health(report) if isinstance(report, Health) else text.render(report),
              flush=True)
        return STATUS[report.verdict]
    except OSError as error:
        print(f"mana-ib-check: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    # Python would exit with 1, which means "no". A probe knows only those two answers.
    return STATUS["no" if args.health else "unknown"]
