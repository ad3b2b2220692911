# SPDX-License-Identifier: GPL-2.0
"""Running programs on Debian's libmana 56."""

import contextlib
from collections.abc import Iterator

from .pair import Pair


@contextlib.contextmanager
def lenient_doorbells(pair: Pair) -> Iterator[None]:
    """Have the models accept its CQ doorbells.

    It can re-arm an idle CQ in a way that the adapter rejects, and then sleeps for ever, under
    either driver. libmana 65 has the fix, so its tests keep the adapter's rules.
    """
    models = [guest.model for guest in pair.guests if guest.config.device == "mana"]
    rules = [model.command("options")["cq_doorbell"] for model in models]
    for model in models:
        model.set(cq_doorbell="lenient")
    yield
    for model, rule in zip(models if pair.guests else [], rules):
        model.set(cq_doorbell=rule)
