# SPDX-License-Identifier: GPL-2.0
"""What our driver offers user space beyond the in-tree one."""

import json
import re

import pytest

import contract
from manalab import build
from user_programs import SOURCE, TWO_PORTS, uverbs_test

pytestmark = pytest.mark.lab(model=TWO_PORTS)


def check(guest, name):
    return guest.output(f"{uverbs_test(guest)} mended {name}")


def test_fixed_size_wqes_and_the_mmq_work(pair):
    pair.client.run(f"{uverbs_test(pair.client)} extended")


@pytest.mark.full
@pytest.mark.lab(model=("pow2_sq=0,msn_in_wqe=0",))
def test_fixed_size_wqes_keep_their_trailer_on_older_firmware(pair):
    pair.client.run(f"{uverbs_test(pair.client)} extended")


def test_the_second_port_makes_connections_through_its_own_gsi_qp(pair, libmana_56):
    for number, guest in enumerate((pair.client, pair.server), 1):
        assert [qp["type"] for qp in guest.model.command("qps")["qps"]] == ["gsi", "gsi"]
        # All ports share the link, and only this one may answer for its address.
        guest.run(f"""
            echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
            ip address add 198.51.100.{number}/24 dev eth1; ip link set eth1 up
            until grep -qs ffff:c633 /sys/class/infiniband/mana_0/ports/2/gids/*; do
                sleep 0.1
            done""")
    options = "-a 198.51.100.2 -V -C 5 -S 3000"
    server = pair.server.start(f"rping -s {options} & wait-port rdma 7174; echo ready; wait $!")
    server.expect("ready")
    assert pair.client.output(f"rping -c -v {options} | cut -c 1-40").count("ping data") == 5
    server.wait()
    for guest in pair.guests:
        guest.run("ip address flush dev eth1; ip link set eth1 down\n"
                  "echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore")


def test_the_second_port_takes_no_other_datagram_qp(pair):
    assert pair.client.output("ls /sys/class/infiniband/mana_0/ports").split() == ["1", "2"]
    contract.check(pair.client, "datagram_qp_is_taken_on_the_first_port_only")


def test_a_qp_reports_its_attributes_and_its_failure(pair):
    check(pair.client, "qp_attributes")


def test_rdma_resource_shows_every_qp_and_the_size_of_each_cq(pair):
    qps, cqs = map(json.loads, check(pair.client, "resources").split("==="))
    assert sorted((qp["ifname"], qp["type"], qp["state"]) for qp in qps) == [
        ("mana_0", "GSI", "RTS"), ("mana_0", "GSI", "RTS"), ("mana_0", "RC", "RTS"),
        ("mana_0", "UC", "RTS"), ("manae_0", "RAW_PACKET", "RTS"), ("manae_0", "RAW_PACKET", "RTS")]
    assert [cq["cqe"] for cq in cqs if "pid" in cq] == [64] * 6
    assert all(cq["cqe"] for cq in cqs)


def test_bad_transitions_and_values_never_reach_the_firmware(pair):
    check(pair.client, "transitions")


def test_the_reported_limits_are_true(pair):
    check(pair.client, "limits")


def test_a_context_whose_response_faults_keeps_no_doorbell_page(pair):
    check(pair.client, "context_fault")


@pytest.mark.full
def test_memory_stays_pinned_if_the_firmware_will_not_let_go(pair):
    guest = pair.client
    check(guest, "failed_destruction")
    guest.restart()


def test_the_active_mtu_leaves_room_for_headers(pair):
    output = pair.client.output("""
        for mtu in 1024 2048 4096 4200 1500; do
            ip link set eth1 mtu $mtu
            ibv_devinfo -d mana_0 -i 2
        done""")
    assert re.findall(r"active_mtu:\s*(\d+)", output) == ["512", "1024", "2048", "4096", "1024"]


@pytest.mark.parametrize("device", ["mana_0", "manae_0"])
def test_port_events_follow_the_ports_own_link(pair, device):
    # On Azure the master is netvsc. This one stays down until the port has come and gone.
    pair.client.run("modprobe bridge; ip link add br0 type bridge; ip link set eth1 master br0")
    events = pair.client.start(f"stdbuf -oL ibv_asyncwatch -d {device}")
    events.expect("async event FD")
    pair.client.run("ip link set eth1 up")
    events.expect(r"IBV_EVENT_PORT_ACTIVE \(\d+\), port 2")
    pair.client.run("ip link set br0 up; sleep 0.2; ip link set br0 down; ip link set eth1 down")
    events.expect(r"IBV_EVENT_PORT_ERR \(\d+\), port 2")
    events.stop()
    pair.client.run("ip link delete br0")
    assert re.findall(r"IBV_EVENT_PORT_(\w+)", events.output) == ["ACTIVE", "ERR"]


def test_roce_follows_the_ports_master(pair):
    def bound():
        return json.loads(pair.client.output("rdma --json link show mana_0/2"))[0]["netdev"]

    pair.client.run("modprobe bridge; ip link add br0 type bridge; ip link set eth1 master br0")
    assert bound() == "br0"
    pair.client.run("ip link delete br0")
    assert bound() == "eth1"


def test_both_devices_report_a_nominal_speed(pair):
    rates = pair.client.output("cat /sys/class/infiniband/mana{,e}_0/ports/1/rate").splitlines()
    assert rates == ["100 Gb/sec (4X EDR)"] * 2


def test_a_new_mac_replaces_the_old_one_in_the_firmware(pair):
    guest = pair.client
    build.module(guest.kernel, SOURCE / "new_mac", "new_mac", copy_to=guest.share / "files")
    old, new = guest.output("cat /sys/class/net/eth1/address"), "02:00:00:aa:bb:cc"
    guest.model.command("commands clear")
    for address in (new, old):
        guest.run(f"insmod /lab/files/new_mac.ko name=eth1 address={address}; rmmod new_mac")
    bodies = [bytes.fromhex(entry["body"]) for entry in guest.model.command("commands")["commands"]
              if entry["name"] == "configure_mac"]
    add, remove = 1, 2
    assert [(body[8], body[12:18][::-1].hex(":")) for body in bodies] == [
        (add, new), (remove, old), (add, old), (remove, new)]


def test_port_counters_follow_the_traffic(pair):
    guest = pair.client

    def counters():
        return json.loads(guest.output("rdma --json statistic show link mana_0/1"))[0]

    before = counters()
    guest.run(f"{uverbs_test(guest)} race 3; sleep 0.05")
    changed = {name: value - before[name] for name, value in counters().items()
               if value != before[name]}
    # Three WRITEs to itself, and their acknowledgements
    assert changed.pop("tx_bytes") == changed.pop("rx_bytes")
    assert changed == {"rx_write_requests": 3, "tx_packets": 6, "rx_packets": 6}
