# SPDX-License-Identifier: GPL-2.0
"""Commands taken from the manual, so that tests run what readers are told to."""

import re
import subprocess
import textwrap

from manalab import Pair, host

_BLOCK = re.compile(r"^\.\. code-block:: sh\n(?: +:name: (\S+)\n)?((?:\n| .*\n)+)", re.MULTILINE)


def commands(page: str) -> dict[str, str]:
    """The shell blocks of a page, by their names."""
    blocks = _BLOCK.findall((host.CHECKOUT / f"Documentation/{page}.rst").read_text())
    named = {name: textwrap.dedent(body) for name, body in blocks if name}
    assert len(named) == len(blocks), f"each shell block of {page}.rst needs a name of its own"
    return named


def first_half(block: str) -> str:
    """What has run of a block that is interrupted half way, between two commands."""
    lines = block.strip().splitlines(keepends=True)
    for count in range(len(lines) // 2, 0, -1):
        half = "".join(lines[:count])
        # Of an open here-document bash only warns.
        if not subprocess.run(["bash", "-n"], input=half, text=True, capture_output=True).stderr:
            return half
    return ""


def await_boot(pair: Pair) -> None:
    """For guests that start all their services."""
    for guest in pair.guests:
        guest.run("until [[ -L /run/systemd/units/invocation:systemd-user-sessions.service ]]; "
                  "do sleep 2; done; until [[ -d /sys/class/infiniband/$RDMA_DEV ]]; "
                  "do sleep 2; done; wait-rdma", timeout=600)
