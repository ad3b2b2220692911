# SPDX-License-Identifier: GPL-2.0
"""Runs another program, which may get stuck in the kernel."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

# These come first, since a directory of PATH may be on a dead mount.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Failed(Exception):
    pass


class Missing(Failed):
    pass


def output(program: str, *arguments: str, seconds: float = 10) -> str:
    path = shutil.which(program, path=f"{SYSTEM_PATH}:{os.environ.get('PATH', os.defpath)}")
    if not path:
        raise Missing(f"there is no {program}")
    # subprocess.run() would wait without end for one that is stuck.
    process = subprocess.Popen([path, *arguments], stdin=subprocess.DEVNULL,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                               errors="replace")
    try:
        printed, complaint = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        raise Failed(f"{program} does not return") from None
    if process.returncode:
        raise Failed(" ".join((complaint or printed).split()) or f"{program} failed")
    return printed


def objects(program: str, *arguments: str) -> list[dict[str, Any]]:
    """From a command of iproute2"""
    try:
        return list(filter(None, json.loads(output(program, "-j", *arguments).strip() or "[]")))
    except ValueError:
        raise Failed(f"{program} prints what is not JSON") from None
