# SPDX-License-Identifier: GPL-2.0
"""Three consumers at once meet random faults for 20 minutes, and memory use stays flat."""

import random
import time

import pytest

import faults
from kernel_memory import TIDY_NFS, assert_flat, census
from manalab.consumers import Iser, Nfs, Nvme

pytestmark = [pytest.mark.full, pytest.mark.lab(iommu=True)]

SECONDS = 20 * 60
SEED = 1
# Far fewer than the I/Os, and than the rings and MRs of the connections that are replaced.
# The pool of CQs has the same limit, which is one more CQ of 128 pages but not two.
GROWTH = 250


def test_memory_stays_flat_under_mixed_io_and_random_faults(pair, record_property):
    ends = pair.client, pair.server
    consumers = [Nfs(*ends, version=TIDY_NFS), Iser(*ends), Nvme(*ends)]
    scene = faults.Scene(*consumers, pause=1)
    # Pools and caches fill on first use.
    faults.fatal_qp_event_on_either_end(scene)
    before = [census(guest) for guest in scene.guests]

    chance = random.Random(SEED)
    history = []
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        history.append(fault := chance.choice(faults.OF_CONNECTIONS))
        print(fault.__name__)
        fault(scene)
        scene.await_recovery()

    record_property("growth", [assert_flat(guest, counts, GROWTH)
                               for guest, counts in zip(scene.guests, before)])
    record_property("faults", len(history))
    record_property("connections", pair.client.model.counters()["rc_qps_connected"])
    record_property("rounds", sum(load.rounds for load in scene.loads.values()))
    scene.close()
