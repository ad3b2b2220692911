# SPDX-License-Identifier: GPL-2.0
"""--loopback: runs the plan on an adapter, and turns what happens into problems."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from . import dialogue, plan, signals, trace
from .adapters import OPT_IN, Function, port_problem
from .dialogue import Dialogue, Outcome, Unavailable
from .kernel import Kernel
from .report import Finding, Loopback, Problem, Test

TRY_PEER = ("Run \"mana-ib-check --listen\" on another VM, and \"mana-ib-check --peer ADDRESS\" "
            "here.")
# The cases' path MTU
LEAST_PATH_MTU = 1024


def _failure(test: str, outcome: Outcome) -> Problem:
    if test == "connect" and outcome.note == "creating":
        return Problem("rc_refused", "The firmware refuses RC queue pairs, although it has the "
                       f"features for them ({outcome.failure}).",
                       f"See whether \"rdma res\" shows all QPs in use. {OPT_IN}")
    if test == "connect" and outcome.note == "connecting":
        return Problem("no_loopback", "The firmware refuses to connect the port to itself "
                       f"({outcome.failure}). It may still connect to other machines.",
                       f"{TRY_PEER} {OPT_IN}", "unknown")
    if test == "connect" and outcome.note == "unanswered":
        return Problem("no_loopback", "Packets that the port sends to itself do not come back. "
                       "Those to other machines may still arrive.",
                       TRY_PEER, "unknown")
    return Problem("test_failed", f"The loopback test \"{test}\" failed: {outcome.failure}.",
                   plan.REPORT_IT)


class Run:
    def __init__(self, function: Function, module: Dialogue) -> None:
        assert function.device
        self._device = function.device
        function.adapter.begin_test()
        self._problems = function.adapter.problems
        self._module = module
        self._result = function.adapter.loopback = Loopback(
            [Test(name, "not_run") for name in plan.TESTS],
            [Finding(name, "not_probed", probe.expected, None, None)
             for name, probe in plan.PROBES.items()])

    def _case(self, case: str, tracer: trace.Tracer | None = None) -> Outcome:
        if signals.waiting():
            raise Unavailable("The loopback test was interrupted.", "Run it again.")
        outcome = self._module.run(self._device.name, case, tracer)
        if outcome.cause == "memory":
            raise Unavailable(f"The loopback test ran {outcome.failure}.",
                              "Try again when more memory is free.")
        return outcome

    def _test(self) -> bool:
        """Whether there is a connection to learn more from"""
        for test in self._result.tests:
            outcome = self._case(plan.TESTS[test.name])
            test.result = "passed" if outcome.failure is None else "failed"
            test.detail = outcome.failure
            if outcome.failure is not None:
                self._problems.append(_failure(test.name, outcome))
                if test.name == "connect":
                    return False
        return True

    def _probe(self, tracer: trace.Tracer | None, why_no_tracer: str | None) -> None:
        outcomes: dict[str, Outcome] = {}
        for finding in self._result.probes:
            probe = plan.PROBES[finding.name]
            if probe.of_cqes and not tracer:
                finding.detail = why_no_tracer
                continue
            if probe.case not in outcomes:
                outcomes[probe.case] = self._case(probe.case, tracer)
            outcome = outcomes[probe.case]
            if outcome.failure is None:
                finding.observed = probe.of_cqes(outcome.cqes) if probe.of_cqes else outcome.note

            if finding.observed is None:
                finding.detail = outcome.failure or "The adapter wrote no CQE that would tell."
                if probe.vital:
                    self._problems.append(Problem(
                        "probe_failed", f"The probe \"{finding.name}\" failed: {finding.detail}.",
                        "Take this report to the driver's issue tracker.", "unknown"))
            elif finding.observed == probe.expected:
                finding.result = "expected"
            else:
                finding.result, finding.detail = "differs", probe.otherwise
                if probe.vital:
                    self._problems.append(Problem("assumption_broken", probe.otherwise,
                                                  plan.REPORT_IT))

    def all(self, root: Path) -> None:
        if not self._test():
            return
        with contextlib.ExitStack() as cleanup:
            try:
                tracer, why = cleanup.enter_context(trace.instance(root)), None
            except trace.NoTracing as error:
                tracer, why = None, str(error)
            self._probe(tracer, why)


def _check_requirements(function: Function) -> None:
    port = function.adapter.ports[0]
    if os.geteuid():
        raise Unavailable("The loopback test loads a module, and so needs root.",
                          "Run it with sudo.")
    if port_problem(port) or not port.gids.ipv4 or (port.path_mtu or 0) < LEAST_PATH_MTU:
        raise Unavailable("The loopback test needs port 1 up, with an IPv4 address and a path "
                          f"MTU of {LEAST_PATH_MTU}.", "Configure the port's interface so.")


def run(kernel: Kernel, functions: list[Function], seconds: float) -> None:
    """An adapter that is already known not to serve is left alone."""
    deadline = time.monotonic() + seconds
    for function in functions:
        if not function.adapter.usable():
            continue
        with signals.held(), contextlib.ExitStack() as cleanup:
            try:
                _check_requirements(function)
                dialogue.load(kernel, cleanup)
                module = cleanup.enter_context(dialogue.opened(kernel, deadline))
                Run(function, module).all(kernel.root)
            except Unavailable as error:
                function.adapter.problems.append(
                    Problem("loopback_incomplete", error.cause, error.remedy, "unknown"))
