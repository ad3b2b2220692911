# SPDX-License-Identifier: GPL-2.0
"""Programs that send bad commands, die, or lose their device. Worth running with --kernel debug.

Beside what is asserted here, a kernel warning or a violation in the model fails any test.
"""

import pytest

from user_programs import TWO_PORTS, uverbs_test

pytestmark = pytest.mark.lab(model=TWO_PORTS)

DRIVER = "/sys/bus/auxiliary/drivers/mana_ib"
REMOVALS = {
    "unbind": (f"cd {DRIVER}; devices=$(echo mana.*); echo $devices >/run/devices\n"
               "for device in $devices; do echo $device >unbind; done",
               f"for device in $(cat /run/devices); do echo $device >{DRIVER}/bind; done"),
    "rmmod": ("rmmod mana_ib", "modprobe mana_ib"),
    "pci_remove": ("echo 1 >/sys/class/net/eth0/device/remove",
                   "echo 1 >/sys/bus/pci/rescan; umount /sys/kernel/config; . /run/lab/bring-up"),
}


def run(guest, arguments):
    before = guest.model.objects()
    guest.run(f"{uverbs_test(guest)} {arguments}", timeout=600)
    assert guest.model.objects() == before


def test_known_bad_commands_get_their_errno_and_leave_nothing(pair):
    run(pair.client, "refusals")


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full)
                                       for seed in range(2, 10))])
def test_malformed_commands_do_no_harm(pair, seed):
    run(pair.client, f"malformed {seed} 2000")


def test_a_context_cannot_use_the_doorbells_keys_or_handles_of_another(pair):
    run(pair.client, "isolation")


@pytest.mark.full
def test_a_program_killed_at_any_point_leaves_nothing(pair):
    run(pair.client, "killed 1 40")


@pytest.mark.full
def test_a_refusal_of_any_firmware_command_leaves_nothing(pair):
    guest = pair.client
    guest.run(f"{uverbs_test(guest)} firmware", timeout=600)
    guest.restart()  # to be rid of the region that mana.ko leaks


def test_no_frame_reaches_a_cq_that_reuses_the_id_of_an_rss_queue(pair):
    run(pair.client, "reuse")


@pytest.mark.full
@pytest.mark.lab(cpus=2)
def test_a_cq_can_be_destroyed_while_its_interrupt_arrives(pair):
    before = pair.client.model.counters()["eqes"]
    run(pair.client, "race 200")
    assert pair.client.model.counters()["eqes"] - before >= 200


@pytest.mark.full
@pytest.mark.lab(cpus=2)
def test_destroying_a_cq_costs_at_most_twice_what_it_does_in_tree(pair, record_property):
    """A program may have thousands, and a removal has to destroy them all."""
    guest, cost = pair.client, {}
    for driver in ("in-tree", "ours"):
        guest.load_driver(driver)
        cost[driver] = min(int(guest.output(f"{uverbs_test(guest)} cqs 200 0").split()[1])
                           for _ in range(5))
    print(cost)
    record_property("microseconds", cost)
    assert cost["ours"] <= 2 * cost["in-tree"]


@pytest.mark.parametrize("how", ["unbind", *(pytest.param(how, marks=pytest.mark.full)
                                             for how in ("rmmod", "pci_remove"))])
def test_the_device_can_be_removed_while_programs_post(pair, how):
    guest = pair.client
    remove, restore = REMOVALS[how]
    before = guest.model.objects()
    programs = [guest.start(f"{uverbs_test(guest)} removal {kind}") for kind in ("rc", "raw")]
    for program in programs:
        program.expect("posting")
    guest.run(f"{remove}\ntouch /run/uverbs-test.removed")
    for program in programs:
        program.wait()
    left = {kind: count for kind, count in guest.model.objects().items() if count}
    assert all(kind.startswith("ethernet_") for kind in left), left
    guest.run(f"rm /run/uverbs-test.removed\n{restore}\nwait-rdma")
    assert guest.model.objects() == before
