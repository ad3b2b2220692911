# SPDX-License-Identifier: GPL-2.0
"""A consumer that never releases a device takes nothing else with it."""

import pytest

from servicing import (RELEASE_STUCK_CONSUMER, REMOVALS, Site, await_return, kernel_log,
                       load_stuck_consumer, reset, retire)
from user_programs import uverbs_test

pytestmark = [pytest.mark.full, pytest.mark.lab(azure=True, iommu=True)]

# The driver's patience, and the time that the other consumers take to leave
STUCK_SECONDS = 20 + 20


@pytest.mark.parametrize("restart", [
    pytest.param(restart, marks=pytest.mark.lab(kernel=kernel), id=kernel)
    for kernel, restart in (("lts", "sleep"), ("6.17", "reset"), ("stock", "reset"))])
def test_ethernet_programs_and_the_next_device_go_on(pair, restart):
    guest = pair.client
    # uverbs-test looks for this name, and it leaves udev's free for the next device.
    guest.run("rdma dev set $RDMA_DEV name mana_0")
    site = Site(pair)
    load_stuck_consumer(guest)
    program = guest.start(f"{uverbs_test(guest)} unplugged")
    program.expect("registering")
    guid = guest.output("cat /sys/class/infiniband/mana_0/node_guid")

    # This gives the consumer's verbs time to come between the driver's last commands.
    guest.model.set(command_us=5000)
    guest.run("adapter unbind; touch /run/uverbs-test.removed", timeout=STUCK_SECONDS)
    guest.model.set(command_us=0)
    assert guest.model.objects() == guest.ethernet_objects
    assert "stuck_" in kernel_log(guest).partition("removal is held up")[2]
    program.wait()

    guest.run("ping -c 1 -w 20 $PEER; adapter bind")
    await_return(guest)
    old, new = guest.output("cat /sys/class/infiniband/{mana_0,$RDMA_DEV}/node_guid").split()
    assert old != guid == new
    site.await_io()

    # Before Linux 7.3 a dying namespace waits for the old device, with a global lock held.
    guest.run("unshare --net true; sleep 1")
    site.outlive(REMOVALS[restart], guest)
    guest.run("ping -c 1 -w 20 $PEER")

    guest.run(f"{RELEASE_STUCK_CONSUMER}\n"
              "while [[ -d /sys/class/infiniband/mana_0 ]]; do sleep 0.2; done")
    site.await_io()
    site.finish()
    guest.run("rmmod mana_ib")
    assert guest.model.objects() == guest.ethernet_objects
    retire(pair)


@pytest.mark.lab(kernel="6.17")
def test_the_next_device_can_have_its_name_once_the_old_one_has_gone(pair):
    guest = pair.client
    load_stuck_consumer(guest)
    with reset(guest):
        guest.run("until [[ -d /sys/class/infiniband/mana_0 ]]; do sleep 0.2; done",
                  timeout=3 * STUCK_SECONDS)
        guest.run("udevadm settle; [[ -d /sys/class/infiniband/mana_0 ]]")
        guest.run(RELEASE_STUCK_CONSUMER)
    await_return(guest)
    assert "mana_0" not in guest.output("rdma dev show")
    retire(pair)
