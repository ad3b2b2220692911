# SPDX-License-Identifier: GPL-2.0
"""A script running in a guest."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import host
from .channel import Watch, wait_for
from .errors import LabError, ScriptError
from .process import Log

Sink = Callable[[bytes], None]

# guest/lab-job appends this to a script's output. Its daemons may go on writing after it.
_MARK = b"\0lab-job-status "
_END = re.compile(re.escape(_MARK) + rb"(\d+)\n")


@dataclass(frozen=True)
class Result:
    status: int
    output: str  # both streams, in the order written


class Job:
    def __init__(self, name: str, output: Path, watch: Watch, kill: Callable[[str], object],
                 slowdown: int = 1) -> None:
        self._name = name
        self._log = Log(output)
        self._watch = watch
        self._kill = kill
        self._slowdown = slowdown
        self._held = b""
        self._output = bytearray()
        self._status: int | None = None
        self._sink: Sink | None = None

    @property
    def output(self) -> str:
        """What it has printed so far."""
        self.done()
        return self._output.decode(errors="replace")

    def done(self) -> bool:
        if self._status is not None:
            return True
        data, self._held = self._held + self._log.read(), b""
        if end := _END.search(data):
            data, self._status = data[:end.start()], int(end[1])
        elif (start := data.rfind(b"\0")) >= 0:
            rest = data[start:]
            if _MARK.startswith(rest) or rest.removeprefix(_MARK).isdigit():
                data, self._held = data[:start], rest
        self._output += data
        if self._sink and data:
            self._sink(data)
        return self._status is not None

    def _wait_for(self, ready: Callable[[], object], what: str, timeout: float) -> None:
        try:
            wait_for(ready, what, timeout * self._slowdown, self._watch)
        except LabError as error:
            output = self.output
            if self._sink or not output:
                raise
            raise LabError(error.cause, f"{host.tail(output)}\n{error.detail}") from None

    def wait(self, timeout: float = 120, check: bool = True, sink: Sink | None = None) -> Result:
        """Wait for the end. `sink` gets the output as it arrives."""
        self._sink = sink
        self._wait_for(self.done, self._name, timeout)
        assert self._status is not None
        if check and self._status:
            raise ScriptError(f"{self._name} exited with status {self._status}",
                              "" if sink else host.tail(self.output))
        return Result(self._status, self.output)

    def expect(self, pattern: str, timeout: float = 60) -> None:
        """Wait until the output matches a regular expression."""
        self._wait_for(lambda: self.done() or re.search(pattern, self.output),
                       f'{self._name} to print "{pattern}"', timeout)
        if not re.search(pattern, self.output):
            raise ScriptError(f'{self._name} ended without printing "{pattern}"',
                              host.tail(self.output))

    def stop(self, signal: str = "TERM") -> Result:
        """Send TERM or INT to the script and all that it started, and wait for the end."""
        if not self.done():
            self._kill(signal)
        return self.wait(check=False)
