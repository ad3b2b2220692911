# SPDX-License-Identifier: GPL-2.0
"""Storage on adapters that differ from the usual, and what the driver refuses."""

import re
import time

import pytest

from manalab import nfs
from manalab.consumers import Iser, Nfs, Nvme, Rnbd, Srp
from manalab.errors import LabError
from storage import connected, refusals, round_trip, serving

pytestmark = pytest.mark.full

SMALL = "eq_limit=32768,cq_limit=2048,ring_limit=1048576,reports_responder_sizes=off"


def on(*options):
    return pytest.mark.lab(model=options)


@pytest.mark.parametrize("adapter", [
    pytest.param(option, marks=on(option))
    for option in ("ack_request=signaled", "arm_needs_signaled=on")])
def test_nfs_invalidation_behind_an_unsignaled_send_completes(pair, adapter):
    """The server does not invalidate for a READ of odd length, so the client waits for its own."""
    with connected(Nfs(pair.client, pair.server, version="3")) as mount:
        pair.client.run(f"""
            for _ in {{1..8}}; do
                timeout -s KILL 10 dd if={mount.path} of=/dev/null bs=65537 count=5 iflag=direct
                stat --file-system {nfs.MOUNT}
            done
        """)
        assert nfs.transport(pair.client).local_invalidations >= 40


@pytest.mark.parametrize("acks", [pytest.param(acks, marks=on("arm_names=armed", acks))
                                  for acks in ("ack_late_us=0", "ack_late_us=3000")])
def test_iser_target_keeps_up_if_an_answer_names_only_the_armed_psn(pair, acks):
    with connected(Iser(pair.client, pair.server)) as disk:
        # Completions fall behind only if commands come in bursts, as they do to a busy target.
        hog = pair.server.start("exec nice -n -20 sh -c 'while :; do :; done'")
        pair.client.run(f"""
            echo 128 >/sys/block/{disk.path.removeprefix("/dev/")}/device/queue_depth
            fio --name=deep --filename={disk.path} --direct=1 --ioengine=libaio --rw=randread \\
                --bs=512 --iodepth=128 --iodepth_batch=64 --iodepth_low=1 --number_ios=4000
        """, timeout=60)
        hog.stop()
        round_trip(disk)


@on(SMALL, "echo=junk")
def test_limits_that_the_firmware_keeps_to_itself_are_found(pair):
    shown = pair.client.output("ibv_devinfo -v -d mana_0")
    limits = dict(re.findall(r"(max_\w+):\s+(\d+)", shown))
    assert (limits["max_cqe"], limits["max_qp_wr"]) == ("2048", "2048")
    pair.client.run("rmmod mana_ib")
    assert pair.client.model.objects() == pair.client.ethernet_objects
    pair.client.run("modprobe mana_ib; wait-rdma")


@on(SMALL, "echo=junk")
@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme, Srp, Rnbd])
def test_consumer_works_within_them(pair, kind):
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer)


ONE_READ = on("max_outbound_reads=1,requester_sq_size=1048576,echo=nothing")


@ONE_READ
@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme, Rnbd])
def test_consumer_works_with_one_outbound_read(pair, kind):
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer)


@ONE_READ
def test_srp_target_that_wants_four_reads_is_told_the_limit(pair):
    with serving(Srp(pair.client, pair.server)) as disk:
        start = time.monotonic()
        with pytest.raises(LabError):
            disk.connect()
        assert time.monotonic() - start < 15
        assert any("max_outbound_reads is 1" in line for line in refusals(pair.server))


def test_budget_of_page_entries_is_named(pair):
    guest = pair.client
    usual = guest.model.command("options")["max_region_pages"]
    with serving(Nvme(guest, pair.server)) as disk:
        guest.model.set(max_region_pages=16384)
        assert guest.run(f"modprobe nvme_rdma; {disk.connect_command}", check=False).status
        assert any("page entries" in line and "shorter queues" in line for line in refusals(guest))
        disk.connect("--queue-size=16")
        round_trip(disk)
        disk.disconnect()
    guest.model.set(max_region_pages=usual)


@pytest.mark.parametrize("kind, need", [("vlan id 7", "a VLAN tag"),
                                        ("macvlan", "another MAC address")])
def test_address_on_a_stacked_interface_is_refused(pair, kind, need):
    guest = pair.client
    guest.run(f"""
        modprobe -a 8021q macvlan nvme_rdma
        ip link add link eth0 name upper type {kind}
        ip address add 198.51.100.1/24 dev upper
        ip link set upper up
        ip neighbour add 198.51.100.2 lladdr 02:00:00:00:00:02 dev upper
        until dmesg | grep -q 'refused address ::ffff:198.51.100.1'; do sleep 0.1; done
    """, timeout=15)
    sent, start = guest.model.counters()["tx_datagrams"], time.monotonic()
    assert guest.run(f"nvme connect -t rdma -a 198.51.100.2 -n {Nvme.NQN}", check=False).status
    assert time.monotonic() - start < 15
    assert guest.model.counters()["tx_datagrams"] == sent
    assert all(need in line for line in refusals(guest))
    guest.run("ip link delete upper")


def test_only_an_administrator_sees_the_psns_of_kernel_connections(pair):
    show = "rdma -dd resource show qp type RC"
    with connected(Nfs(pair.client, pair.server)):
        assert len(re.findall(r"psn [1-9]", pair.client.output(show))) == 5
        shown = pair.client.output(f"setpriv --bounding-set=-net_admin {show}")
    assert "sq_state open" in shown and "mm_pending" in shown
    assert re.findall(r"\S*psn \d+", shown) == ["rq-psn 0", "sq-psn 0"]
