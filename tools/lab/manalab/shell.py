# SPDX-License-Identifier: GPL-2.0
"""Connects the user's terminal to a prompt in a guest."""

import contextlib
import os
import select
import shlex
import shutil
import termios
import tty
from collections.abc import Iterator

from .channel import connect
from .guest import Guest
from .job import Job
from .pair import Pair


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    saved = termios.tcgetattr(0)
    tty.setraw(0)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, saved)


def start(guest: Guest, again: bool = False) -> Job:
    """Put a prompt on the guest's shell.sock; with `again`, a new one whenever it ends."""
    size = shutil.get_terminal_size()
    prompt = (f"stty -F /dev/hvc0 sane rows {size.lines} cols {size.columns}; "
              f"TERM={shlex.quote(os.environ.get('TERM', 'dumb'))} "
              "setsid --ctty --wait bash -i <>/dev/hvc0 >&0 2>&0")
    return guest.start(f"while :; do {prompt}; done" if again else prompt, strict=False)


def interact(pair: Pair) -> int:
    """Relay until the client's shell ends, and return its status."""
    with connect(pair.client.directory / "shell.sock") as port, _raw_terminal():
        job = start(pair.client)
        while True:
            readable = select.select([0, port.fileno()], [], [], 0.1)[0]
            if 0 in readable:
                if not (keys := os.read(0, 4096)):
                    return 0
                port.sendall(keys)
            if port.fileno() in readable:
                os.write(1, port.recv(4096))
            elif job.done():
                return job.wait(check=False).status
            pair.check()
