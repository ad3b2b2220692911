# SPDX-License-Identifier: GPL-2.0
"""A removal of the RDMA device is a pause: no hang, no I/O error and no wrong byte."""

import contextlib
import itertools
import re
import time

import pytest

from faults import RESET_TIMEOUT
from kernel_memory import TIDY_NFS, assert_flat, census_of_mappings
from manalab.consumers import Nfs
from servicing import REMOVALS, Site, await_return, leave_nfs_stuck, suspension
from storage import VerifiedIo, round_trip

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
    site = Site(pair, nvme_first=order == "nvme-first")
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
    before = [census_of_mappings(guest) for guest in pair.guests]

    for guest in pair.guests:
        seconds = [remove(site, guest, suspension) for _ in range(10)]
        print(guest.name, seconds)
        record_property(guest.name, seconds)
        assert max(recovery for _, recovery in seconds) < RECOVERY_SECONDS

    # One device has over 500 receive buffers for its GSI QP alone.
    record_property("growth", [assert_flat(guest, counts, 500, census_of_mappings)
                               for guest, counts in zip(pair.guests, before)])
    end(pair, site)


def quarantined(guest):
    return int(guest.output("cat /sys/class/infiniband/$RDMA_DEV/firmware/quarantined_pages"))


def log(guest):
    return (guest.share / "dmesg.log").read_text()


@pytest.mark.full
def test_slow_firmware_a_dead_link_and_a_second_removal(pair, record_property):
    site = Site(pair)
    guest = site.initiator

    # NVMe frees hundreds of MRs before it says goodbye, and must still be able to.
    guest.model.set(command_us=10000)
    seconds = {"slow": remove(site, guest, suspension)}
    assert "Property Set error" not in log(guest) and "MAD QP" not in log(guest)
    guest.model.set(command_us=0)

    for where in ("initiator", "target"):
        with suspension(getattr(site, where)):
            pass
        await_return(getattr(site, where))
        seconds[f"twice@{where}"] = remove(site, getattr(site, where), suspension)

    for name, how in (("link down", ""), ("link silent", " silent")):
        @contextlib.contextmanager
        def without_link(guest):
            guest.model.command(f"link down{how}")
            with suspension(guest):
                guest.model.command(f"link up{how}")
                yield
        seconds[name] = remove(site, guest, without_link)

    print(seconds)
    record_property("seconds", seconds)
    end(pair, site)


@pytest.mark.full
def test_memory_is_kept_while_dma_may_go_on_and_freed_afterwards(pair, record_property):
    """Behind the IOMMU, a write to memory that was given back too early fails the test."""
    site = Site(pair)
    seconds = {}
    for guest in pair.guests:
        guest.model.set(suspend_forgets=1, dma_after_notice=1)
        objects = guest.model.objects()
        for name in ("suspension", "reset"):
            warnings = log(guest).count("keeping memory")
            seconds[guest.name, name] = remove(site, guest, REMOVALS[name])
            assert log(guest).count("keeping memory") > warnings
            assert quarantined(guest) == 0
            assert guest.model.objects()["adapter"] == objects["adapter"]

    print(seconds)
    record_property("seconds", list(seconds.values()))
    end(pair, site)


STUCK_SECONDS = 30


@pytest.mark.full
@pytest.mark.lab(peer="rxe", systemd=False)
def test_a_stuck_consumer_does_not_take_ethernet_with_it(pair):
    guest = pair.client
    mount = leave_nfs_stuck(guest, pair.server)
    # A program that has its doorbell page mapped
    program = guest.start("ibv_rc_pingpong -d $RDMA_DEV -g $(gid 4) & wait-port tcp 18515; "
                          "echo ready; wait")
    program.expect("ready")

    guest.run("adapter unbind", timeout=STUCK_SECONDS)
    assert guest.model.objects() == guest.ethernet_objects
    assert re.search("removal is held up; QPs are still owned by:.* rpcrdma", log(guest))
    assert "rpcrdma_remove_one" in log(guest)
    program.stop()

    # The device that lingers keeps its name. Its successor gets the connections.
    guest.run("adapter bind; until [[ -d /sys/class/infiniband/mana_0 ]]; do sleep 1; done")
    round_trip(mount)
    mount.disconnect()

    guest.model.command("event reset")
    guest.run("until dmesg | grep 'MANA reset cycle completed'; do sleep 1; done\n"
              "ping -c 1 -w 20 $PEER", timeout=RESET_TIMEOUT)
    pair.verify()
    pair.close()


@pytest.mark.full
@pytest.mark.lab(peer="rxe", systemd=False)
def test_soft_roce_leaves_nfs_stuck_in_the_same_way(pair):
    leave_nfs_stuck(pair.server, pair.client)
    removal = pair.server.start("rdma link delete $RDMA_DEV")
    time.sleep(STUCK_SECONDS)
    assert not removal.done()
    pair.server.run("grep -l rpcrdma_remove_one /proc/[0-9]*/stack")
    pair.close()


@pytest.mark.full
@pytest.mark.lab(azure=False, systemd=False)
def test_nfs_never_reconnects_into_the_removal(pair):
    """On one CPU, an attempt that is left to race with rdma_cm fails I/O one time in four."""
    mount = Nfs(pair.client, pair.server)
    mount.serve()
    mount.connect()
    load = VerifiedIo(mount)
    for _ in range(24):
        pair.client.run("adapter unbind; adapter bind; wait-rdma")
        load.advance(5)
    load.finish()
    pair.verify()
    pair.close()
