# SPDX-License-Identifier: GPL-2.0
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from manalab import Guest, Pair, libmana


class Ends(NamedTuple):
    active: Guest  # connects
    passive: Guest  # listens


@pytest.fixture(params=[
    pytest.param(False, id="mana_to_mana", marks=pytest.mark.lab(peer="mana")),
    pytest.param(False, id="mana_to_rxe", marks=pytest.mark.lab(peer="rxe")),
    pytest.param(True, id="rxe_to_mana", marks=pytest.mark.lab(peer="rxe")),
])
def ends(request: pytest.FixtureRequest, pair: Pair) -> Ends:
    """Runs a test against our own kind, and against Soft-RoCE in both roles."""
    return Ends(pair.server, pair.client) if request.param else Ends(pair.client, pair.server)


@pytest.fixture
def libmana_56(pair: Pair) -> Iterator[None]:
    with libmana.lenient_doorbells(pair):
        yield
