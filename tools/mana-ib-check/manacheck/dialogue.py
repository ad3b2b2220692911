# SPDX-License-Identifier: GPL-2.0
"""Loads the loopback module, has it run cases, and unloads it. module/main.c has the protocol."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from . import programs
from .kernel import Kernel
from .report import without_addresses
from .trace import Cqe, NoTracing, Tracer

MODULE = "mana_ib_loopback"
# A case cannot be cut short, and gives up after waiting 10 seconds for anything.
GRACE = 15.0


class Unavailable(Exception):
    """No more cases can be run. This says nothing about the adapter."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.cause = without_addresses(cause)
        self.remedy = remedy


@dataclass
class Outcome:
    failure: str | None = None  # for people to read
    cause: str | None = None  # for code to branch on
    note: str | None = None
    cqes: list[Cqe] = field(default_factory=list)


class Dialogue:
    def __init__(self, descriptor: int, deadline: float) -> None:
        self._descriptor = descriptor
        self._deadline = deadline
        self._unread = b""
        self._running = False

    def _say(self, line: str) -> None:
        os.write(self._descriptor, os.fsencode(f"{line}\n"))

    def _hear(self, deadline: float) -> str:
        while b"\n" not in self._unread:
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([self._descriptor], [], [], left)[0]:
                raise Unavailable("The test ran out of time.",
                                  "Raise --timeout, and see the kernel log.")
            self._unread += os.read(self._descriptor, 4096)
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def run(self, device: str, case: str, tracer: Tracer | None = None, argument: str = "",
            go_on: Callable[[], bool] = bool) -> Outcome:
        try:
            # Whether the adapter names the cause of a failure is for a probe to say, not a test.
            self._say(f"{device} {case} any {argument}".strip())
        except OSError as error:
            if error.errno == errno.ENOENT:
                raise Unavailable(f"{MODULE} lacks the case {case}.",
                                  "Install the module and this command together.") from error
            raise Unavailable(f"{MODULE} cannot use the device: {error.strerror}.",
                              "Try again, and see the kernel log.") from error

        self._running = True
        outcome = Outcome()
        while True:
            kind, _, rest = self._hear(self._deadline).partition(" ")
            if kind == "note":
                outcome.note = rest
            elif kind == "cause":
                outcome.cause = rest
            elif (kind, rest) == ("ask", "continue"):
                self._say("done" if go_on() else "failed")
            elif kind == "ask":
                self._say("done" if self._grant(rest.split(), tracer, outcome) else "failed")
            else:
                self._running = False
                if kind != "ok" and not outcome.failure:
                    outcome.failure = without_addresses(rest.partition(": ")[2])
                return outcome

    @staticmethod
    def _grant(step: list[str], tracer: Tracer | None, outcome: Outcome) -> bool:
        try:
            if tracer and step[0] == "watch":
                tracer.watch(int(step[1]))
            elif tracer and step[0] == "unwatch":
                outcome.cqes = tracer.collect()
            else:
                return False
        except NoTracing as error:
            outcome.failure = str(error)
            return False
        return True

    def finish(self) -> None:
        """Wait for a case that was left running, since the module stays until it ends."""
        deadline = time.monotonic() + GRACE
        with contextlib.suppress(Unavailable):
            while self._running:
                # It may be waiting for an answer. If not, this is refused, and starts nothing.
                with contextlib.suppress(OSError):
                    self._say("failed")
                self._running = not self._hear(deadline).startswith(("ok ", "not ok "))


def _kmod(program: str) -> str | None:
    """Returns what went wrong."""
    try:
        programs.output(program, MODULE, seconds=GRACE)
    except programs.Failed as error:
        return str(error)
    return None


def load(kernel: Kernel, cleanup: contextlib.ExitStack) -> None:
    """A module that was loaded already is left loaded."""
    def unload() -> None:
        if kernel.is_loaded(MODULE) and (error := _kmod("rmmod")):
            print(f"mana-ib-check: {error}; run \"rmmod {MODULE}\" later", file=sys.stderr)

    if kernel.is_loaded(MODULE):
        return
    cleanup.callback(unload)
    if error := _kmod("modprobe"):
        raise Unavailable(f"The test module did not load: {error}.",
                          f"Install {MODULE}.ko with the driver. Under Secure Boot, sign it too.")


@contextlib.contextmanager
def opened(kernel: Kernel, deadline: float) -> Iterator[Dialogue]:
    try:
        descriptor = os.open(kernel.root / "dev" / MODULE, os.O_RDWR | os.O_NOCTTY)
    except OSError as error:
        raise Unavailable(f"/dev/{MODULE} cannot be opened: {error.strerror}.",
                          "Wait for the other test to end." if error.errno == errno.EBUSY
                          else "Run this as root, outside any container.") from error
    dialogue = Dialogue(descriptor, deadline)
    try:
        yield dialogue
    finally:
        dialogue.finish()
        os.close(descriptor)
