# SPDX-License-Identifier: GPL-2.0
"""Firmware that refuses a command in probe, creation and teardown.

A first, clean pass records the commands, so the tests follow the driver as it changes.
"""

import collections

import pytest

from manalab.consumers import Nvme
from storage import FUNCTION, UNBIND_IF_BOUND, rescan, round_trip, serving

pytestmark = [pytest.mark.full, pytest.mark.lab(iommu=True)]

PHASES = ["probe", "connect", "disconnect", "remove"]

# What may stay when the firmware refuses to destroy an object: that object, and what it holds.
# The stock mana.ko makes an EQ's region, and loses its handle if the EQ is refused.
_ADAPTER = {"adapter": 1, "eq": 1, "ip": 3}
_QP = {"qp": 1, "pd": 1, "cq": 2, **_ADAPTER, "eq": 3}
MAY_STAY = {
    "create_eq": {"region": 1},
    "destroy_region": {"region": 1},
    "destroy_eq": {"eq": 1},
    "destroy_mr": {"mr": 1, "pd": 1},
    "destroy_pd": {"pd": 1},
    "destroy_adapter": _ADAPTER,
    "destroy_cq": {"cq": 1, **_ADAPTER, "eq": 2},
    "destroy_qp": _QP,
    "destroy_ud_qp": _QP,
}


class Life:
    """The driver's life with one NVMe controller, from and to an unbound device."""

    def __init__(self, disk):
        self.guest = disk.initiator
        self.model = self.guest.model
        self.scripts = {
            "probe": "adapter bind",
            "connect": f"wait-rdma; {disk.connect_command} --queue-size=16",
            "disconnect": "for c in /sys/class/nvme/*; do "
                          "[[ ! -e $c ]] || echo 1 >$c/delete_controller; done",
            "remove": UNBIND_IF_BOUND,
        }
        self.guest.run("modprobe nvme_rdma; adapter unbind")

    def play(self, *phases, check=True):
        self.guest.run("\n".join(self.scripts[phase] for phase in phases), check=check)

    def reach(self, phase):
        """Removal needs no controller before it."""
        self.play(*(["probe"] if phase == "remove" else PHASES[:PHASES.index(phase)]))

    def commands(self, phase):
        """How often the phase sends each command."""
        self.reach(phase)
        self.model.command("commands clear")
        self.play(phase)
        counts = collections.Counter(c["name"] for c in self.model.command("commands")["commands"])
        self.play("disconnect", "remove")
        assert counts
        return counts

    def leftovers(self):
        ethernet = self.guest.ethernet_objects
        return {kind: count - ethernet[kind] for kind, count in self.model.objects().items()
                if count != ethernet[kind]}


@pytest.fixture
def disk(pair):
    return Nvme(pair.client, pair.server)


def assert_works_again(life, disk):
    life.play("probe")
    disk.connect()
    round_trip(disk)
    disk.disconnect()


def turns(count):
    """Every one, except in the long run of like commands that fills a pool of MRs."""
    return range(1, count + 1) if count <= 12 else (1, 2, count // 2, count)


@pytest.mark.parametrize("phase", PHASES)
def test_each_command_may_be_refused(disk, phase, record_property):
    with serving(disk):
        life = Life(disk)
        cases = [(name, nth) for name, count in life.commands(phase).items()
                 for nth in turns(count)]
        record_property("cases", len(cases))
        for name, nth in cases:
            print(f"refusing {name} number {nth}")
            life.reach(phase)
            life.model.command(f"refuse {name} {nth}")
            life.play(phase, check=False)
            assert life.model.command("faults clear") == {"waiting": 0, "fired": 1}
            life.play("disconnect", "remove")
            left = life.leftovers()
            allowed = MAY_STAY.get(name, {})
            print(f"left {left}")
            assert all(0 < count <= allowed.get(kind, 0) for kind, count in left.items()), name
            if left:
                # What was not destroyed stays until the function starts afresh.
                life.guest.run(f"echo 1 >{FUNCTION}/remove")
                rescan(life.guest)
                life.play("remove")
        assert_works_again(life, disk)
