# SPDX-License-Identifier: GPL-2.0
"""Host processes of a run, and the logs that they write."""

import os
import signal
import subprocess
from pathlib import Path

from . import host


class Log:
    """Reads a growing file, each part once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        self._offset = path.stat().st_size

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
        self._offset += len(data)
        return data

    def new_lines(self) -> list[str]:
        data = self.read()
        whole = data.rfind(b"\n") + 1
        self._offset -= len(data) - whole
        return data[:whole].decode(errors="replace").splitlines()

    def text(self) -> str:
        return self.path.read_text(errors="replace")

    def tail(self) -> str:
        return host.tail(self.text())


class Process:
    """Runs in the directory of its log, where it names sockets by short relative paths."""

    def __init__(self, argv: list[str], log: Path) -> None:
        self.log = Log(log)
        with log.open("ab") as output:
            # In a session of its own, a terminal's ^C reaches us alone, and we stop it.
            self._child = subprocess.Popen(
                argv, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                env={**os.environ, "TMPDIR": str(log.parent)}, start_new_session=True)
        self.pid = self._child.pid

    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        status = self._child.poll()
        if status is None:
            return None
        if status < 0:
            return f"was killed by {signal.Signals(-status).name}"
        return f"exited with status {status}"

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        self._child.send_signal(how)
        try:
            return self._child.wait(10)
        except subprocess.TimeoutExpired:
            self._child.kill()
            return self._child.wait()
