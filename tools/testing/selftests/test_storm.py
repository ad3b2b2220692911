# SPDX-License-Identifier: GPL-2.0
"""Seeded removals and address changes at both ends, each before the recovery from the last.

They come in bursts, between which I/O recovers. Otherwise few would find a connection to break.
"""

import itertools
import random
import time

import pytest

from kernel_memory import (TIDY_NFS, assert_flat, assert_kmemleak_finds_nothing,
                           census_of_mappings)
from servicing import REMOVALS, Site, await_return, kernel_log, renewal, retire

# A command that is in flight when the adapter stops delays the reset by this timeout.
pytestmark = pytest.mark.lab(kernel="6.17", azure=True, iommu=True, model=("timeout_ms=10000",))

EVENTS = {**REMOVALS, "renewal": renewal}
# mana.ko makes a reset last at least 10 seconds.
WEIGHTS = {"suspension": 10, "renewal": 10, "pci": 3, "rmmod": 3, "reset": 1}
BURST = 5
# One device has over 500 receive buffers for its GSI QP alone.
GROWTH = 500


def storm(site, seed, count):
    """Every kind of event comes at least once."""
    chance = random.Random(seed)
    names = [*WEIGHTS, *chance.choices(list(WEIGHTS), WEIGHTS.values(), k=count - len(WEIGHTS))]
    chance.shuffle(names)
    start = time.monotonic()

    for burst in itertools.batched(names, BURST):
        for name in burst:
            guest = chance.choice((site.initiator, site.target))
            firmware = {"command_us": chance.choice((0, 0, 300, 2000)),
                        "suspend_forgets": chance.randrange(2)}
            print(f"{time.monotonic() - start:.0f} s: {name} at the {guest.name}, {firmware}")
            guest.model.set(**firmware)
            with EVENTS[name](guest):
                # The next reset or eject would hide a leak.
                assert name != "rmmod" or guest.model.objects() == guest.ethernet_objects
                time.sleep(chance.uniform(0, 0.5))
            await_return(guest)
            time.sleep(chance.uniform(0, 1.5))
        site.await_io()


def close_abandoned_nfs_connections(site):
    """A client that is reset cannot disconnect, and nfsd keeps an idle connection for 6 to 12
    minutes. A renewal closes it now. It leaves the device in place, and so any leak too.
    """
    # Each connection has a PD of its own. Its QP is listed as rdma_cm's.
    served, in_use = (guest.output("rdma resource show pd").count("[rpcrdma]")
                      for guest in (site.target, site.initiator))
    assert in_use
    if served > in_use:
        print(f"the server has {served} NFS connections, and the client {in_use}")
        with renewal(site.target):
            pass
        site.await_io()


def assert_no_object_is_left(pair, site):
    """The module unloads only when every removal has ended.

    One may have been held up for a while: if its peer vanishes during a set-up, NVMe keeps the
    device for the minute that it gives a command, and the iSER target for its login timeout.
    """
    site.finish()
    for guest in pair.guests:
        guest.run("adapter unbind")
        assert guest.model.objects() == guest.ethernet_objects
        guest.run("rmmod mana_ib", timeout=75)
        print(kernel_log(guest).count("held up"), "removals were held up at the", guest.name)


@pytest.mark.parametrize("seed, count", [(1, 5), pytest.param(2, 200, marks=pytest.mark.full)])
def test_storage_outlives_a_storm_in_flat_memory(pair, seed, count, record_property):
    site = Site(pair, nfs_version=TIDY_NFS, nfs_connections=2)
    before = [census_of_mappings(guest) for guest in pair.guests]

    storm(site, seed, count)
    close_abandoned_nfs_connections(site)
    record_property("growth", [assert_flat(guest, counts, GROWTH, census_of_mappings)
                               for guest, counts in zip(pair.guests, before)])
    assert_no_object_is_left(pair, site)
    retire(pair)


@pytest.mark.full
def test_nfs_4_with_eight_connections_outlives_a_storm(pair):
    site = Site(pair, nvme_first=True, nfs_connections=8)
    storm(site, 3, 40)
    assert_no_object_is_left(pair, site)
    retire(pair)


@pytest.mark.full
@pytest.mark.lab(kernel="debug", slub_debug=False, model=(),
                 kernel_args=("ib_core.recv_queue_size=64", "ib_core.send_queue_size=64",
                              "dma_debug=off", "sysctl.kernel.hung_task_timeout_secs=1200"))
def test_a_storm_passes_the_debug_kernel(pair, excusing_unlocked_netdev):
    """The DMA checker is off, since ib_isert fails it with its first response. The IOMMU is on.

    A burst keeps I/O waiting for minutes here, so hung tasks get ten times as long, like all else.
    This kernel's NVMe host has no multipath, and uses freed memory if one of several I/O queues
    fails to reconnect; see known-issues.rst. So it gets one.
    """
    site = Site(pair, nfs_version=TIDY_NFS, nfs_connections=2, nvme_queues=1)
    storm(site, 4, 15)
    assert_no_object_is_left(pair, site)
    for guest in pair.guests:
        assert_kmemleak_finds_nothing(guest)
