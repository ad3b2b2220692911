# SPDX-License-Identifier: GPL-2.0
"""SMB Direct, with our module on both ends. Debian's kernel is built without it."""

import pytest

from manalab.consumers import Smb
from storage import connected, round_trip

pytestmark = [pytest.mark.full, pytest.mark.lab(kernel="debug", slub_debug=False)]


def test_smb_direct_carries_data_by_rdma_read_and_write(pair):
    with connected(Smb(pair.client, pair.server)) as mount:
        round_trip(mount)
    counters = pair.server.model.counters()
    assert counters["tx_read_requests"] and counters["tx_write_requests"]
