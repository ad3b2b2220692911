# SPDX-License-Identifier: GPL-2.0
"""The lab's exceptions."""


class LabError(Exception):
    """A run cannot go on. `cause` is one line; `detail` is the evidence for it."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause = cause
        self.detail = detail.rstrip()
        super().__init__(f"{cause}\n{self.detail}".rstrip())


class ScriptError(LabError):
    """A guest script that had to succeed did not. The guest itself is sound."""


class Unavailable(LabError):
    """What a run needs cannot be had from the Debian mirror. Tests skip, and give the cause."""
