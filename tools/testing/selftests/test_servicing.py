# SPDX-License-Identifier: GPL-2.0
"""A removal of the RDMA device is a pause: no hang, no I/O error and no wrong byte."""

import itertools
import time

import pytest

from kernel_memory import TIDY_NFS, assert_flat, census
from servicing import REMOVALS, Site, await_return, suspension

pytestmark = pytest.mark.lab(azure=True, systemd=True, iommu=True)

RECOVERY_SECONDS = 10

# For each kernel and order of modules, the removals and where they happen.
# The mana.ko of Linux 6.12 knows neither suspension nor reset.
PLAN = {
    ("lts", "nvme-first"): "unbind@initiator sleep@target pci@target",
    ("lts", "nfs-first"): "rmmod@target pci@initiator",
    ("6.17", "nvme-first"): "suspension@target rmmod@initiator reset@initiator",
    ("6.17", "nfs-first"): "unbind@target sleep@initiator pci@target",
    ("stock", "nvme-first"): "unbind@initiator sleep@initiator pci@initiator",
    ("stock", "nfs-first"): "suspension@initiator rmmod@target reset@target",
}


def steps(text):
    return [step.split("@") for step in text.split()]


def test_the_plan_covers_every_pair_of_choices():
    runs = [(*key, *step) for key, text in PLAN.items() for step in steps(text)]
    assert {run[2] for run in runs} == set(REMOVALS)
    for a, b in itertools.combinations(range(4), 2):
        wanted = set(itertools.product({run[a] for run in runs}, {run[b] for run in runs}))
        assert wanted - {(run[a], run[b]) for run in runs} <= {("lts", "suspension"),
                                                               ("lts", "reset")}


def remove(site, guest, removal):
    """Returns the seconds that the removal took, and those from the return until I/O."""
    start = time.monotonic()
    with removal(guest):
        away = round(time.monotonic() - start, 1)
    await_return(guest)
    return away, site.await_io()


def end(pair, site):
    site.finish()
    pair.verify()
    pair.close()


def test_three_consumers_outlive_the_servicing_of_each_end(pair, record_property):
    site = Site(pair)
    record_property("seconds", [remove(site, guest, suspension) for guest in pair.guests])
    end(pair, site)


@pytest.mark.full
@pytest.mark.parametrize("kernel, order", [
    pytest.param(*key, marks=pytest.mark.lab(kernel=key[0])) for key in PLAN])
def test_each_removal_is_a_pause(pair, kernel, order, record_property):
    site = Site(pair, nvme_first=order == "nvme-first", second_path=kernel == "lts")
    for removal, where in steps(PLAN[kernel, order]):
        seconds = remove(site, getattr(site, where), REMOVALS[removal])
        print(removal, where, seconds)
        record_property(f"{removal}@{where}", seconds)
    end(pair, site)


@pytest.mark.full
def test_ten_servicings_at_each_end_leave_memory_flat(pair, record_property):
    site = Site(pair, nfs_version=TIDY_NFS)
    for guest in pair.guests:
        remove(site, guest, suspension)
    before = [census(guest) for guest in pair.guests]

    for guest in pair.guests:
        seconds = [remove(site, guest, suspension) for _ in range(10)]
        print(guest.name, seconds)
        record_property(guest.name, seconds)
        assert max(recovery for _, recovery in seconds) < RECOVERY_SECONDS

    # One device has over 500 receive buffers for its GSI QP alone.
    record_property("growth", [assert_flat(guest, counts, 500)
                               for guest, counts in zip(pair.guests, before)])
    end(pair, site)
