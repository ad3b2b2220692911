# SPDX-License-Identifier: GPL-2.0
"""Connections come and go, and memory use stays flat on both ends."""

import pytest

from kernel_memory import TIDY_NFS, assert_flat, census
from manalab import nfs
from manalab.consumers import Nfs
from storage import await_true, connected, rc_qps, round_trip

pytestmark = pytest.mark.full

CYCLES = 500


def cycle(pair, count):
    """Mount, read and unmount. Afterwards neither adapter has a connection."""
    options = f"vers=3,proto=rdma,port={nfs.PORT},addr=$PEER,nolock,mountproto=udp"
    before = pair.client.model.counters()["rc_qps_connected"]
    pair.client.run(f"""
        for _ in {{1..{count}}}; do
            busybox mount -t nfs -o {options} $PEER:{nfs.EXPORT} {nfs.MOUNT}
            read -r line <{nfs.MOUNT}/greeting
            [[ $line == hello ]]
            busybox umount {nfs.MOUNT}
        done
    """, timeout=6 * count)
    assert pair.client.model.counters()["rc_qps_connected"] - before >= count
    for guest in pair.guests:
        await_true(guest, lambda: not rc_qps(guest), f"the {guest.name}'s QPs to go")


def test_memory_stays_flat_over_many_connections(pair, record_property):
    with connected(Nfs(pair.client, pair.server, version=TIDY_NFS)) as mount:
        pair.server.run(f"echo hello >{nfs.EXPORT}/greeting")
        mount.disconnect()
        # Pools and caches fill on first use.
        cycle(pair, 20)
        before = [(census(guest), guest.model.objects()) for guest in pair.guests]

        cycle(pair, CYCLES)

        for guest, (counts, objects) in zip(pair.guests, before):
            # One object or page lost with each connection would be twice the limit.
            record_property(guest.name, assert_flat(guest, counts, CYCLES // 2))
            assert guest.model.objects() == objects
        mount.connect()
        round_trip(mount)
