# SPDX-License-Identifier: GPL-2.0
"""Boots pairs of QEMU guests joined by a RoCE link; see Documentation/lab.rst."""

from .config import Config, GuestConfig
from .errors import LabError, ScriptError
from .guest import Guest
from .job import Job, Result
from .model import Model
from .pair import Pair

__all__ = [
    "Config", "Guest", "GuestConfig", "Job", "LabError", "Model", "Pair", "Result", "ScriptError",
]
