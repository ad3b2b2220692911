# SPDX-License-Identifier: GPL-2.0
"""Running a server on one guest and its client on the other."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

from manalab import Guest
from manalab.model import Model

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


@contextlib.contextmanager
def losing(models: Sequence[Model], percent: int, **options: object) -> Iterator[None]:
    """Lose RC packets, but none of the connection manager's.

    rping's client exits as soon as it has sent its disconnect request, so nothing repeats that.
    Its server would wait for ever if that one were lost.
    """
    lossy = {"loss": percent, "impair_datagrams": 0, **options}
    before = [model.command("options") for model in models]
    for model in models:
        model.set(**lossy)
    try:
        yield
    finally:
        for model, old in zip(models, before):
            model.set(**{name: old[name] for name in lossy})
