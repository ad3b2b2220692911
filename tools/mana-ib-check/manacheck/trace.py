# SPDX-License-Identifier: GPL-2.0
"""Sees a probe's CQEs through the driver's tracepoint, without disturbing anybody's tracing."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

INSTANCE = "sys/kernel/tracing/instances/mana-ib-check"
EVENT = "events/mana_ib/mana_ib_cqe"
# TRACE_FLAG_HARDIRQ and TRACE_FLAG_SOFTIRQ. Other consumers poll there, under any thread's pid.
IN_INTERRUPT = 0x18

_CQE = re.compile(r" type=(\w+) ([sr])q=\d+ error=(\w*)\(\w+\) words=(\w{8}),(\w{8}),")


class NoTracing(Exception):
    pass


@dataclass(frozen=True)
class Cqe:
    """See struct mana_cqe. The last two mean something for ARMED, MM and ERROR."""

    type: str
    send_side: bool
    error: str
    is_ack: bool
    seq: int


def parse(trace: str) -> list[Cqe]:
    """A line that is not understood must not pass for the absence of a CQE."""
    cqes = []
    for line in trace.splitlines():
        if match := _CQE.search(line):
            kind, side, error, aeth, seq = match.groups()
            cqes.append(Cqe(kind, side == "s", error, not int(aeth, 16) >> 29,
                            int(seq, 16) & 0xffffff))
        elif not line.startswith("#"):
            raise NoTracing("The trace is not in the usual format.")
    return cqes


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoTracing(f"Tracing failed: {error.strerror}.") from error


class Tracer:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _set(self, name: str, value: str) -> None:
        with _explained():
            (self._directory / name).write_text(value)

    def watch(self, pid: int) -> None:
        self._set(f"{EVENT}/filter", f"common_pid == {pid} && !(common_flags & {IN_INTERRUPT})")
        self._set("trace", "")
        self._set(f"{EVENT}/enable", "1")

    def collect(self) -> list[Cqe]:
        self._set(f"{EVENT}/enable", "0")
        with _explained():
            return parse((self._directory / "trace").read_text(errors="replace"))


@contextlib.contextmanager
def instance(root: Path) -> Iterator[Tracer]:
    """Only one dialogue is open at a time, so an instance that exists is from a killed run."""
    directory = root / INSTANCE
    if not directory.parent.is_dir():
        raise NoTracing("This needs tracefs at /sys/kernel/tracing.")
    with _explained():
        directory.mkdir(exist_ok=True)
    try:
        yield Tracer(directory)
    finally:
        directory.rmdir()
