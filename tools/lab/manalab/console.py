# SPDX-License-Identifier: GPL-2.0
"""Recognises a kernel's complaints."""

import re

_COMPLAINT = re.compile(
    r"\bWARNING:|\bBUG[: ]|\bOops\b|Kernel panic|general protection fault|\bUBSAN:|DMA-API: .*"
    r"(device driver|cacheline|exceeded)|INFO: task .* blocked|INFO: rcu_\w+ .*stall"
    r"|\blist_(add|del) (corruption|double add)|\brefcount_t:|kmemleak: \d+ new suspected"
    r"|DMAR: .*fault reason|Out of memory: Killed")
_STAMP = re.compile(r"^(\[[ \d.TC]+\] ?)+")

# Bits of /proc/sys/kernel/tainted. They outlast a console that a script silenced.
_TAINTS = {5: "a bad page", 7: "an oops", 9: "a warning", 14: "a soft lockup"}


def complaint(lines: list[str]) -> str | None:
    """The first line that reports a kernel fault, without its time stamp."""
    for line in lines:
        if _COMPLAINT.search(line):
            return _STAMP.sub("", line).strip()
    return None


def bad_taint(tainted: int) -> str | None:
    return next((reason for bit, reason in _TAINTS.items() if tainted >> bit & 1), None)
