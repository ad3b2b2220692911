# SPDX-License-Identifier: GPL-2.0
"""Commands taken from the manual, so that tests run what readers are told to."""

import re
import textwrap

from manalab import host

_BLOCK = re.compile(r"^\.\. code-block:: sh\n(?: +:name: (\S+)\n)?((?:\n| .*\n)+)", re.MULTILINE)


def commands(page: str) -> dict[str, str]:
    """The shell blocks of a page, by their names."""
    blocks = _BLOCK.findall((host.CHECKOUT / f"Documentation/{page}.rst").read_text())
    named = {name: textwrap.dedent(body) for name, body in blocks if name}
    assert len(named) == len(blocks), f"each shell block of {page}.rst needs a name of its own"
    return named
