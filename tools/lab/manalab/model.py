# SPDX-License-Identifier: GPL-2.0
"""One running mana-model."""

import signal
from pathlib import Path
from typing import Any

from .channel import Channel, wait_for
from .errors import LabError
from .process import Process


class Model:
    def __init__(self, owner: str, directory: Path, argv: list[str]) -> None:
        self._name = f"the {owner}'s model"
        self._ready = False
        self._violations: list[str] = []
        self._control = Channel(self._name, directory / "control.sock", self._check_alive)
        self.process = Process([*argv, "--vfio-user", "vfio.sock", "--control", "control.sock"],
                               directory / "model.log")

    def wait_until_ready(self) -> None:
        wait_for(lambda: self._ready, f"{self._name} to start", 30, self.check)

    def command(self, line: str) -> dict[str, Any]:
        """Send one control command and return the answer."""
        if "\n" in line:
            raise ValueError("a control command is one line")
        self._control.send(line)
        reply: dict[str, Any] = self._control.receive()
        if "error" in reply:
            raise LabError(f'{self._name} refused "{line}": {reply["error"]}')
        return reply

    def objects(self) -> dict[str, Any]:
        return self.command("objects")

    def counters(self) -> dict[str, Any]:
        return self.command("counters")

    def set(self, **options: object) -> None:
        self.command("set " + ",".join(f"{name}={value}" for name, value in options.items()))

    def take_violations(self) -> list[str]:
        """The violations logged so far. Once taken, they no longer fail the run."""
        self._read_log()
        taken, self._violations = self._violations, []
        return taken

    def _read_log(self) -> None:
        for line in self.process.log.new_lines():
            self._ready |= line == "ready"
            if line.startswith("violation: "):
                self._violations.append(line.removeprefix("violation: "))

    def _check_alive(self) -> None:
        if ending := self.process.ending():
            log = self.process.log.tail()
            if log and not self._ready:
                raise LabError(f"{self._name} did not start: {log.splitlines()[-1]}")
            raise LabError(f"model crash: {self._name} {ending}", log)

    def check(self, allow_violations: bool = False) -> None:
        self._read_log()
        if self._violations and not allow_violations:
            raise LabError(f"model violation in {self._name}: {self._violations[0]}",
                           self.process.log.tail())
        self._check_alive()

    def stop(self) -> None:
        self._control.close()
        # Asked politely, it writes out the end of its capture.
        self.process.stop(signal.SIGTERM)
