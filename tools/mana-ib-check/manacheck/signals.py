# SPDX-License-Identifier: GPL-2.0
"""Puts off the signals that end a command, so that none can cut a clean-up short."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator

ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}


@contextlib.contextmanager
def held() -> Iterator[None]:
    """One that arrives meanwhile takes effect on the way out."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def waiting() -> bool:
    # A blocked signal is kept even if it is to be ignored, as under nohup.
    return any(signal.getsignal(number) != signal.SIG_IGN
               for number in ENDING & signal.sigpending())
