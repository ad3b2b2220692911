# SPDX-License-Identifier: GPL-2.0
"""Running a server on one guest and its client on the other."""

import re
from collections.abc import Callable

from manalab import Guest

# Gives the shell commands that go before a guest's program.
Prelude = Callable[[Guest], str]


def exchange(ends: tuple[Guest, Guest], server: str, client: str, listens: str,
             prelude: Prelude = lambda guest: "") -> tuple[str, str]:
    """Run both to their ends, and return what the client and the server printed."""
    active, passive = ends
    job = passive.start(f"({prelude(passive)}{server}) &\n"
                        f"wait-port {listens}; echo listening; wait $!")
    job.expect("listening")
    return active.output(prelude(active) + client), job.wait().output


def rping(ends: tuple[Guest, Guest], count: int, size: int, address: str,
          prelude: Prelude = lambda guest: "") -> None:
    options = f"-a {address} -V -C {count} -S {size}"
    # rping exits with 0 after some failures, so count the rounds that it prints.
    output, _ = exchange(ends, f"rping -s {options}", f"rping -c -v {options} | cut -c 1-40",
                         "rdma 7174", prelude)
    rounds = re.findall(r"ping data: rdma-ping-(\d+):", output)
    assert rounds == [str(n) for n in range(count)], output
