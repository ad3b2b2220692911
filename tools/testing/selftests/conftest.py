# SPDX-License-Identifier: GPL-2.0
import re
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from manalab import Guest, Pair, console, libmana

TAINT_WARN = 1 << 9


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


@pytest.fixture
def excusing_unlocked_netdev(pair: Pair, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """mana.ko takes a running netdev down and up without its lock, and lockdep says so.

    That one warning fails nothing here, if that is where it comes from.
    """
    warning = "WARNING: include/net/netdev_lock.h"
    complaint, bad_taint = console.complaint, console.bad_taint
    monkeypatch.setattr(console, "complaint",
                        lambda lines: complaint([line for line in lines if warning not in line]))
    monkeypatch.setattr(console, "bad_taint", lambda bits: bad_taint(bits & ~TAINT_WARN))
    yield
    if pair.client.running:
        pair.verify()
        reports = [report for guest in pair.guests
                   for report in guest.console.text().split(warning)[1:]]
        pair.close()
        for report in reports:
            trace = report.partition("<TASK>")[2].partition("</TASK>")[0]
            assert re.search(r" mana_(de|at)tach\+", trace) and "[mana_ib]" not in trace, report
