# SPDX-License-Identifier: GPL-2.0
"""Clients of QMP, QEMU's guest agent and the model, which all answer in lines of JSON."""

import json
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import LabError

Watch = Callable[[], None]


def connect(path: Path) -> socket.socket:
    """Connect to a UNIX socket, even one whose path does not fit a socket address."""
    sock = socket.socket(socket.AF_UNIX)
    directory = os.open(path.parent, os.O_PATH)
    try:
        sock.connect(f"/proc/self/fd/{directory}/{path.name}")
    except OSError:
        sock.close()
        raise
    finally:
        os.close(directory)
    return sock


def wait_for(ready: Callable[[], object], what: str, timeout: float, watch: Watch) -> None:
    """Poll `ready`. `watch` raises as soon as waiting has become pointless."""
    deadline = time.monotonic() + timeout
    while not ready():
        watch()
        if time.monotonic() > deadline:
            raise LabError(f"timeout: waited {timeout:g} s for {what}")
        time.sleep(0.03)


class Channel:
    def __init__(self, name: str, path: Path, watch: Watch, timeout: float = 60) -> None:
        self._name = name
        self._path = path
        self._watch = watch
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self._pending = b""

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._pending = b""

    def _lost(self) -> LabError:
        # The death of the other end is the better explanation, and takes a moment to show.
        time.sleep(0.3)
        self._watch()
        return LabError(f"lost the connection to {self._name}")

    def send(self, line: str) -> None:
        try:
            self._socket = self._socket or connect(self._path)
            self._socket.sendall(line.encode() + b"\n")
        except OSError:
            raise self._lost() from None

    def _has_line(self) -> bool:
        assert self._socket
        self._socket.settimeout(0.05)
        while b"\n" not in self._pending:
            try:
                data = self._socket.recv(1 << 16)
            except TimeoutError:
                return False
            except OSError:
                data = b""
            if not data:
                raise self._lost()
            self._pending += data
        return True

    def receive(self) -> Any:
        wait_for(self._has_line, f"an answer from {self._name}", self._timeout, self._watch)
        line, _, self._pending = self._pending.partition(b"\n")
        return json.loads(line)


class Qmp(Channel):
    """QEMU's monitor or guest agent."""

    _last_id = 0

    def execute(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        self._last_id += 1
        self.send(json.dumps({"execute": command, "arguments": arguments or {},
                              "id": self._last_id}))
        # The greeting, events and answers that came too late have other ids, or none.
        while (reply := self.receive()).get("id") != self._last_id:
            pass
        if "error" in reply:
            raise LabError(f"{self._name} refused {command}: {reply['error']['desc']}")
        return reply["return"]
