# SPDX-License-Identifier: GPL-2.0
"""Each consumer connects and disconnects on the older kernels, with freed pages poisoned.

Those kernels free requests at other times than the newest does. A completion that comes too late
then calls through poison, where it would otherwise find the old bytes and go unnoticed.
"""

import pytest

from manalab.consumers import Iser, Nfs, NineP, Nvme, Rnbd, Srp
from storage import (assert_unbinds_without_a_trace, connected, echo_rds, echo_smc, round_trip,
                     serving)

pytestmark = pytest.mark.full


def poisoned(**settings):
    return pytest.mark.parametrize("name", [
        pytest.param(name, marks=pytest.mark.lab(kernel=name, kernel_args=("page_poison=1",),
                                                 **settings))
        for name in ("lts", "6.17")])


@poisoned()
@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme, Srp, Rnbd])
def test_ordinary_teardown_touches_no_freed_memory(pair, name, kind):
    with serving(kind(pair.client, pair.server)) as consumer:
        for _ in range(2):
            consumer.connect()
            round_trip(consumer)
            consumer.disconnect()


@poisoned()
@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme, Srp, Rnbd])
def test_teardown_just_after_a_failure_touches_no_freed_memory(pair, name, kind):
    """The QPs fail with nothing outstanding but what the last I/O has left unsignaled."""
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer)
        for guest in pair.guests:
            guest.model.command("qp-fatal rc")


@poisoned(peer="rxe")
def test_9p_teardown_touches_no_freed_memory(pair, name):
    with connected(NineP(pair.client, pair.server)) as mount:
        round_trip(mount)


@poisoned()
@pytest.mark.parametrize("echo", [echo_rds, echo_smc])
def test_sockets_let_go_of_a_removed_device(pair, name, echo):
    """These keep their connections until then."""
    assert echo(pair.client, pair.server) <= pair.client.model.counters()["tx_bytes"]
    for guest in pair.guests:
        assert_unbinds_without_a_trace(guest, 30)
    pair.verify()
    pair.close()
