# SPDX-License-Identifier: GPL-2.0
"""A client and a server on one link."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Self

from . import build, host
from .config import Config
from .guest import Guest

RUNS = host.BUILD / "runs"
KEPT_RUNS = 30


def prune(runs: Path, keep: int) -> None:
    """Remove the oldest runs, but none that is still going."""
    for old in sorted(runs.iterdir(), reverse=True)[keep:]:
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            descriptor = os.open(old, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(old, ignore_errors=True)
            finally:
                os.close(descriptor)


class Pair:
    """A context manager. Entering boots both guests; leaving checks them and stops them."""

    client: Guest
    server: Guest

    def __init__(self, config: Config, name: str = "run") -> None:
        self.config = config
        self.guests: list[Guest] = []
        RUNS.mkdir(parents=True, exist_ok=True)
        prune(RUNS, KEPT_RUNS - 1)
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        self.directory = Path(tempfile.mkdtemp(prefix=f"{stamp}-{name}-", dir=RUNS))
        self.directory.chmod(0o755)
        self._in_use = os.open(self.directory, os.O_RDONLY)
        fcntl.flock(self._in_use, fcntl.LOCK_SH)

    def __enter__(self) -> Self:
        try:
            self._boot()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.verify()
        finally:
            self.close()

    def _boot(self) -> None:
        self.client = Guest("client", self.config, self.directory, self.check)
        self.server = Guest("server", self.config, self.directory, self.check)
        self.guests = [self.server, self.client]
        if self.config.model_program:
            shutil.copy(self.config.model_program, self.directory / "mana-model")
        elif any(guest.config.device == "mana" for guest in self.guests):
            build.model(copy_to=self.directory)
        for guest in self.guests:
            guest.prepare()
        for guest in self.guests:
            guest.power_on()
        for job in [guest.bring_up() for guest in self.guests]:
            job.wait()
        self.verify()

    def check(self) -> None:
        """Raise if either guest's logs or processes show a fault. Every wait does this."""
        for guest in self.guests:
            guest.check()

    def verify(self) -> None:
        for guest in self.guests:
            if guest.running:
                guest.verify()

    def close(self) -> None:
        for guest in self.guests:
            guest.clean_up()
        self.guests = []
        (self.directory / "mana-model").unlink(missing_ok=True)
        if self._in_use >= 0:
            os.close(self._in_use)
        self._in_use = -1
