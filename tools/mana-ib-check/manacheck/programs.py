# SPDX-License-Identifier: GPL-2.0
"""Runs another program, which may get stuck in the kernel."""

from __future__ import annotations

import os
import shutil
import subprocess


class Failed(Exception):
    pass


def output(program: str, *arguments: str, seconds: float) -> str:
    path = shutil.which(program, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if not path:
        raise Failed(f"there is no {program}")
    # subprocess.run() would wait without end for one that is stuck.
    process = subprocess.Popen([path, *arguments], stdin=subprocess.DEVNULL,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                               errors="replace")
    try:
        printed, complaint = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        raise Failed(f"{program} does not return") from None
    if process.returncode:
        raise Failed(" ".join((complaint or printed).split()) or f"{program} failed")
    return printed
