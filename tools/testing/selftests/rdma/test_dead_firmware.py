# SPDX-License-Identifier: GPL-2.0
"""Firmware that falls silent at one command, and answers none of the driver's after it.

After a timeout mana.ko may reset the function at any moment, and nvme_rdma does not
survive losing its device during a disconnect. So the test consumer is what uses the device.
"""

import time

import pytest

import contract
from storage import await_true
from user_programs import uverbs_test

pytestmark = [pytest.mark.full, pytest.mark.lab(iommu=True, peer="rxe")]

TIMEOUT = 1
MARGIN = 5
CASE = "local_invalidation_ends_the_peers_access"
PHASES = {"probe": "adapter bind", "use": f"run-cases $RDMA_DEV {CASE}", "remove": "adapter unbind"}
AUTOPROBE = "/sys/bus/auxiliary/drivers_autoprobe"


def reach(guest, phase):
    if phase != "probe":
        guest.run("adapter bind; wait-rdma")
    if phase == "use":
        # The module remembers the numbers of failed QPs, and avoiding them takes more commands.
        guest.run("rmmod mana_ib; modprobe mana_ib; adapter bind; wait-rdma")


def first_of_each_command(guest, phase):
    """The place in the phase at which each command is first sent."""
    reach(guest, phase)
    guest.model.command("commands clear")
    guest.run(PHASES[phase])
    names = [command["name"] for command in guest.model.command("commands")["commands"]]
    if phase != "remove":
        guest.run("adapter unbind")
    assert names
    return {name: names.index(name) + 1 for name in names}


def await_reset(guest, resets):
    """mana.ko resets the function once its own periodic query goes unanswered."""
    def logged(what):
        return (guest.share / "dmesg.log").read_text().count(f"MANA reset cycle {what}") > resets

    guest.model.command("firmware dead")
    await_true(guest, lambda: logged("start") and not any(guest.model.objects().values()),
               "the reset to start")
    guest.model.command("faults clear")
    guest.model.command("firmware alive")
    await_true(guest, lambda: logged("completed"), "the reset to end")


@pytest.mark.parametrize("phase", PHASES)
def test_teardown_ends_in_time_whichever_command_goes_unanswered(pair, phase, record_property):
    guest = pair.client
    contract.load(guest)
    # In its reset mana.ko frees the netdev's receive buffers, which dead firmware still fills.
    pair.server.run("ip link set eth0 down")
    guest.run(f"echo 0 >{AUTOPROBE}; adapter unbind")
    resets = (guest.share / "dmesg.log").read_text().count("MANA reset cycle completed")

    seconds = {}
    for name, place in first_of_each_command(guest, phase).items():
        print(f"silent from {name} on")
        reach(guest, phase)
        guest.model.set(timeout_ms=1000 * TIMEOUT)
        guest.model.command("event timeout")
        guest.model.set(timeout_ms=30000)
        guest.model.command(f"ignore any {place} 1000000")

        start = time.monotonic()
        guest.run(f"""
            {PHASES[phase]} || true
            adapter unbind || true
            [[ ! -e /sys/class/infiniband/$RDMA_DEV ]]
        """)
        seconds[name] = round(time.monotonic() - start, 1)
        assert seconds[name] < TIMEOUT + MARGIN
        assert seconds[name] >= TIMEOUT and guest.model.command("faults")["fired"]

        await_reset(guest, resets)
        resets += 1
        assert guest.model.objects() == guest.ethernet_objects

    record_property("seconds", seconds)
    pair.server.run("ip link set eth0 up")
    guest.run(f"echo 1 >{AUTOPROBE}; adapter bind; wait-rdma")
    contract.check(guest, CASE)


def test_rings_stay_mapped_while_the_adapter_may_use_them(pair):
    contract.check(pair.client, "rings_outlast_a_destroy_that_firmware_never_saw")
    pair.verify()
    pair.close()


@pytest.mark.parametrize("kernel", [
    pytest.param(name, marks=pytest.mark.lab(kernel=name, model=("timeout_ms=8000",)))
    for name in ("lts", "6.17", "stock")])
def test_silent_firmware_costs_one_timeout_however_many_objects_there_are(pair, kernel):
    """The mana.ko of Linux 6.12 waits out its whole timeout for every command."""
    guest = pair.client
    guest.start(f"{uverbs_test(guest)} cqs 600 1000").expect("holding")
    guest.model.command("firmware dead-but-ethernet")
    start = time.monotonic()
    guest.run("adapter unbind; [[ ! -e /sys/class/infiniband/$RDMA_DEV ]]")
    assert 8 <= time.monotonic() - start < 8 + MARGIN
    pair.verify()
    pair.close()
