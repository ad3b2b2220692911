# SPDX-License-Identifier: GPL-2.0
"""--peer and --listen: runs one end of ../module/peer.c, and explains how far it got."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from . import dialogue, plan, signals
from .adapters import OPT_IN, Function
from .dialogue import Outcome, Unavailable
from .kernel import Kernel
from .report import Peer, Problem

# IB_CM_REJ_INVALID_SERVICE_ID
_NOBODY_LISTENS = 8

_BLOCKED = ("RoCE is UDP to port 4791, both ways. Both VMs need RDMA enabled and the same virtual "
            "network, with no load balancer, user-defined route or VNet encryption between them. "
            "Run mana-ib-check on the other VM too.")


def _mismatch(ours: object, theirs: object) -> Problem:
    return Problem("mtu_mismatch", f"The path MTU is {ours} here and {theirs} at the peer. "
                   "A connection that the machine with the larger opens uses packets that do "
                   "not fit the other's interface.",
                   "Give both interfaces the same MTU.")


def _incomplete(cause: str, remedy: str) -> Problem:
    return Problem("peer_incomplete", cause, remedy, "unknown")


def _explain(outcome: Outcome, function: Function) -> Problem:
    step, *numbers = (outcome.note or "starting").split()
    why = outcome.failure or ""
    if step == "listening":
        return _incomplete("No connection request has come.",
                           f"If the other VM ran --peer meanwhile: {_BLOCKED}")
    if step in ("starting", "binding") or outcome.cause in ("memory", "interrupted"):
        return _incomplete(f"The test could not run to its end: {why}.",
                           "Try again, with a longer --timeout or another --port.")
    if step in ("resolving", "routing"):
        return Problem("no_route", f"The address cannot be reached through this adapter ({why}).",
                       "See where \"ip route get ADDRESS\" leads, and whether the peer is up.")
    if step == "mtu":
        return _mismatch(*numbers)
    if step == "rejected" and int(numbers[1]):
        return _mismatch(max(port.path_mtu or 0 for port in function.adapter.ports), numbers[1])
    if step == "rejected" and int(numbers[0]) == _NOBODY_LISTENS:
        return _incomplete("The peer answers over RoCE, but nothing listens on that port.",
                           "Start \"mana-ib-check --listen\" there first.")
    if step == "rejected":
        return Problem("peer_refused", "The peer answers over RoCE, but refused the connection.",
                       "Its own report says why.")
    if step == "preparing" or outcome.cause == "refused":
        return Problem("rc_refused", f"This adapter's firmware refuses the connection ({why}).",
                       OPT_IN)
    if step in ("connecting", "pinging"):
        return Problem("roce_blocked", f"RoCE packets get no answer from the peer ({why}).",
                       _BLOCKED)
    if step == "transferring":
        return Problem("large_packets_lost", f"Small messages arrive, but data does not ({why}).",
                       "Something on the path has a smaller MTU. Try 1500 on both interfaces.")
    return Problem("test_failed", f"The test with the peer failed: {why}.", plan.REPORT_IT)


def _judge(outcome: Outcome, function: Function, listening: bool) -> None:
    adapter = function.adapter
    adapter.begin_test()
    adapter.peer = Peer("listener" if listening else "client", "failed")
    if outcome.failure is not None:
        adapter.problems.append(_explain(outcome, function))
        return

    path_mtu, theirs, *figures = map(int, (outcome.note or "").split()[1:])
    adapter.peer.result, adapter.peer.path_mtu = "passed", path_mtu
    if figures:
        round_trip, size, nanoseconds = figures
        adapter.peer.round_trip_us = round(round_trip / 1000, 1)
        adapter.peer.megabytes_per_second = round(1000 * size / nanoseconds, 1)
    if not listening and theirs > path_mtu:
        note = _mismatch(path_mtu, theirs)
        adapter.problems.append(Problem(note.code, note.cause, note.remedy, "yes"))


def run(kernel: Kernel, functions: list[Function], address: str | None, port: int,
        seconds: float) -> None:
    """Listen if there is no address. All the NICs of an Azure VM are ports of one adapter."""
    function = next((function for function in functions if function.adapter.usable()), None)
    if not function or not function.device:
        return

    until = time.monotonic() + seconds
    with signals.held(), contextlib.ExitStack() as cleanup:
        try:
            if os.geteuid():
                raise Unavailable("The test loads a module, and so needs root.",
                                  "Run it with sudo.")
            dialogue.load(kernel, cleanup)
            module = cleanup.enter_context(dialogue.opened(kernel, until + dialogue.GRACE))
            if address:
                case = plan.PEER_CLIENT
            else:
                case = plan.PEER_LISTENER
                address = "::" if (kernel.root / "proc/net/if_inet6").exists() else "0.0.0.0"
                print(f"Waiting up to {seconds} seconds for \"mana-ib-check --peer\".",
                      file=sys.stderr, flush=True)
            outcome = module.run(function.device.name, case, argument=f"{address} {port}",
                                 go_on=lambda: time.monotonic() < until and not signals.waiting())
            _judge(outcome, function, case == plan.PEER_LISTENER)
        except Unavailable as error:
            function.adapter.problems.append(_incomplete(error.cause, error.remedy))
