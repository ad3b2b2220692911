# SPDX-License-Identifier: GPL-2.0
"""The driver under KASAN, lockdep, DMA debugging and kmemleak, and with allocations that fail.

The lab fails a test after any report, and if lockdep has turned itself off.
"""

import itertools

import pytest

import contract
import faults
from kernel_memory import assert_kmemleak_finds_nothing
from manalab.consumers import Nfs
from storage import FUNCTION, UNBIND_IF_BOUND, rescan

# Filling the core's 512 MAD receives would be most of the time that a probe takes.
pytestmark = [pytest.mark.full, pytest.mark.lab(
    kernel="debug", peer_kernel="stock", slub_debug=False,
    kernel_args=("ib_core.recv_queue_size=64", "ib_core.send_queue_size=64"))]

DEBUGFS = "/sys/kernel/debug"
STARVED = "each_allocation_of_each_object_may_fail"


@pytest.fixture
def guest(pair):
    """The debug guest. Fault injection fails nothing until a task sets its fail-nth.

    Allocations under add_dma_entry() never fail, or DMA debugging would turn itself off. That
    function ends where the next symbol of kallsyms starts.
    """
    start, end = pair.client.output(
        "grep -A1 ' add_dma_entry$' /proc/kallsyms | cut -d' ' -f1").split()
    pair.client.run(f"""
        cd {DEBUGFS}
        echo 0 | tee fail{{slab,_page_alloc}}/{{ignore-gfp-wait,verbose}} fail_page_alloc/min-order
        echo 0x{start} | tee fail{{slab,_page_alloc}}/reject-start
        echo 0x{end} | tee fail{{slab,_page_alloc}}/reject-end
    """)
    return pair.client


def assert_nothing_leaked(guest):
    guest.run(UNBIND_IF_BOUND)
    assert guest.model.objects() == guest.ethernet_objects
    assert_kmemleak_finds_nothing(guest)
    guest.run("adapter bind; wait-rdma")


def coherent_mappings(guest):
    """kmemleak knows nothing of whole pages, which is what rings are."""
    return int(guest.output(f"grep -c coherent {DEBUGFS}/dma-api/dump"))


def test_each_allocation_of_each_object_may_fail(guest):
    guest.run("adapter unbind")
    before = coherent_mappings(guest)
    guest.run("adapter bind; wait-rdma")
    contract.check(guest, STARVED)
    guest.run("adapter unbind")
    assert coherent_mappings(guest) == before
    assert_nothing_leaked(guest)


def fail_only_near(guest, start, end):
    """Count only allocations with that code a few frames up the stack."""
    guest.run(f"""
        cd {DEBUGFS}
        echo {start:#x} | tee fail{{slab,_page_alloc}}/require-start
        echo {end:#x} | tee fail{{slab,_page_alloc}}/require-end
        echo 5 >failslab/stacktrace-depth
        echo 10 >fail_page_alloc/stacktrace-depth
    """)


def test_each_allocation_of_the_probe_may_fail(guest, record_property):
    guest.run("adapter unbind")
    before = coherent_mappings(guest)
    text = [int(line.split()[0], 16) for line in
            guest.output(r"grep -i ' t .*\[mana_ib\]' /proc/kallsyms").splitlines()]
    fail_only_near(guest, min(text), max(text))

    outcomes = []
    for nth in itertools.count(1):
        outcome, left = guest.output(f"""
            echo {nth} >/proc/self/fail-nth
            . adapter bind 2>&- || true
            read -r left </proc/self/fail-nth
            echo 0 >/proc/self/fail-nth
            if [[ -e /sys/class/infiniband/$RDMA_DEV ]]; then is=bound; else is=refused; fi
            {UNBIND_IF_BOUND}
            echo $is $left
        """).split()
        assert guest.model.objects() == guest.ethernet_objects, f"allocation {nth}"
        if int(left):
            break
        outcomes.append(outcome)

    assert outcome == "bound" and "refused" in outcomes
    record_property("allocations", len(outcomes))
    fail_only_near(guest, 0, (1 << 64) - 1)
    assert coherent_mappings(guest) == before
    assert_nothing_leaked(guest)


def test_contract_holds(guest):
    assert not contract.finish(contract.start(guest, without=[STARVED]))
    assert_nothing_leaked(guest)


def test_nfs_survives_each_fault(pair, guest, excusing_unlocked_netdev):
    mount = Nfs(guest, pair.server)
    faults.make_lasting_store(mount)
    # I/O without a pause would leave this slow guest no time for anything else.
    scene = faults.Scene(mount, pause=3)
    for fault in faults.ALL:
        print(fault.__name__)
        fault(scene)
    scene.close()
    assert_nothing_leaked(guest)


def test_each_kind_of_command_may_be_refused(guest):
    case = "local_invalidation_ends_the_peers_access"
    guest.model.command("commands clear")
    contract.check(guest, case)
    names = {command["name"] for command in guest.model.command("commands")["commands"]}
    assert {"create_cq", "destroy_cq"} <= names
    mappings = coherent_mappings(guest)
    keep_memory = set()
    for name in sorted(names):
        guest.model.command(f"refuse {name}")
        contract.finish(contract.start(guest, case))
        assert guest.model.command("faults clear") == {"waiting": 0, "fired": 1}, name
        before, mappings = mappings, coherent_mappings(guest)
        if mappings != before:
            keep_memory.add(name)

    # The adapter may still use their rings, or the MR's REG_MR payload.
    assert keep_memory == {"destroy_cq", "destroy_qp", "destroy_mr"}

    # What was not destroyed stays until the function starts afresh. DMA debugging would
    # report any page that its removal left mapped. For why the link goes down first, see
    # excusing_unlocked_netdev().
    guest.run(f"ip link set eth0 down; echo 1 >{FUNCTION}/remove")
    rescan(guest)
    assert_nothing_leaked(guest)


def test_removal_completes_every_request_with_firmware_dead(pair):
    contract.check(pair.client, "removal_completes_every_request_with_firmware_dead")
    pair.verify()
    pair.close()
