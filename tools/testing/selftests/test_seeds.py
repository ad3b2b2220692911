# SPDX-License-Identifier: GPL-2.0
"""Storage on adapters whose features, limits and unknown behaviour a seed picks."""

import pytest

from manalab.consumers import Iser, Nfs, Nvme
from storage import MIB, VerifiedIo, connected, round_trip

pytestmark = pytest.mark.full


@pytest.mark.parametrize("seed", [
    pytest.param(seed, marks=pytest.mark.lab(model=(f"seed={seed}",))) for seed in range(1, 6)])
def test_storage_works_on_worst_case_hardware(pair, seed):
    for kind in (Nfs, Iser, Nvme):
        with connected(kind(pair.client, pair.server)) as consumer:
            load = VerifiedIo(consumer)
            load.advance(40)
            load.finish()
            round_trip(consumer, 2 * MIB)
