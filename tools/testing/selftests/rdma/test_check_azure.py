# SPDX-License-Identifier: GPL-2.0
"""mana-ib-check on guests like Azure's: it names the true cause, and tests between two of them."""

import json
import re

import pytest

from checking import (COMMAND, NO, UNKNOWN, YES, assert_no_address, assert_says, codes, install,
                      report)
from manalab.consumers import Nfs, Nvme
from servicing import REMOVALS, await_return, load_stuck_consumer, suspension
from storage import FUNCTION, connected

pytestmark = pytest.mark.lab(azure=True, systemd=True, iommu=True)

MODULES = "/lib/modules/$(uname -r)"


@pytest.fixture
def guest(pair):
    install(pair.server)
    return install(pair.client)


def listen(guest, options=""):
    job = guest.start(f"{COMMAND} --listen --json {options} 2>/dev/null")
    guest.run("wait-port rdma 18516")
    return job


def both_ends(pair, address="$PEER"):
    """The adapter in the client's report, and in the listener's."""
    listener = listen(pair.server)
    client = pair.client.run(f"{COMMAND} --json --peer {address}", check=False)
    return [json.loads(result.output)["adapters"][0]
            for result in (client, listener.wait(check=False))]


def problems(adapter):
    return [(problem["code"], problem["verdict"]) for problem in adapter["problems"]]


def test_peer_moves_data_by_fast_registration_and_the_listener_gives_no_key(pair, guest):
    before = [end.model.counters() for end in pair.guests]
    client, listener = both_ends(pair)
    assert problems(client) == problems(listener) == []
    assert client["peer"]["result"] == listener["peer"]["result"] == "passed"
    assert client["peer"]["round_trip_us"] > 0 < client["peer"]["megabytes_per_second"]

    for name in ("reg_mr", "remote_inv", "local_inv", "rx_read_requests", "rx_write_requests"):
        assert guest.model.counters()[name] > before[0][name]
        assert pair.server.model.counters()[name] == before[1][name]
    assert "18516" not in pair.server.output("rdma resource show cm_id")


@pytest.mark.full
@pytest.mark.lab(iommu=False, systemd=False, kernel_args=("swiotlb=force",))
def test_peer_works_with_a_small_pool_of_bounce_buffers(pair, guest):
    assert guest.output("cat /sys/class/infiniband/$RDMA_DEV/firmware/bounce_buffers") == "1"
    assert [end["peer"]["result"] for end in both_ends(pair)] == ["passed", "passed"]


@pytest.mark.full
def test_peer_over_ipv6_and_with_different_mtus(pair, guest):
    assert both_ends(pair, "$PEER6")[0]["peer"]["result"] == "passed"
    for larger, verdicts in ((guest, [["no"], ["no"]]), (pair.server, [["yes"], []])):
        larger.run("ip link set eth0 mtu 9000; wait-rdma")
        assert list(map(problems, both_ends(pair))) == [
            [("mtu_mismatch", verdict) for verdict in end] for end in verdicts]
        larger.run("ip link set eth0 mtu 1500; wait-rdma")


@pytest.mark.full
def test_peer_tells_blocked_roce_from_no_listener_and_no_route(pair, guest):
    assert codes(report(guest, UNKNOWN, "--peer $PEER")) == ["peer_incomplete"]
    assert codes(report(guest, NO, "--peer 192.0.2.77")) == ["no_route"]

    listener = listen(pair.server, "--timeout 25")
    guest.model.set(loss=100)
    assert codes(report(guest, NO, "--peer $PEER")) == ["roce_blocked"]
    guest.model.set(loss=0)
    result = listener.wait(check=False)
    assert result.status == UNKNOWN and "No connection request has come" in result.output


@pytest.mark.full
def test_listener_holds_up_no_servicing(pair, guest):
    listener = listen(guest)
    with suspension(guest):
        assert listener.wait(20, check=False).status == UNKNOWN
    await_return(guest)


@pytest.mark.full
def test_firmware_that_refuses_connections(pair, guest):
    guest.run("adapter unbind; adapter bind")
    await_return(guest)
    assert_says(guest, YES, "enableGuestRdma")

    # Each time the move to RTR, which follows the moves to INIT
    guest.model.command("refuse set_qp_state 2")
    assert_says(guest, UNKNOWN, "mana-ib-check --peer ADDRESS", "--loopback")
    assert codes(report(guest, YES)) == []

    guest.model.command("refuse set_qp_state 3")
    listener = listen(guest)
    assert codes(report(pair.server, NO, "--peer $PEER")) == ["peer_refused"]
    assert codes(json.loads(listener.wait(check=False).output)) == ["rc_refused"]
    assert_says(guest, NO, "has refused every connection so far. On Azure")

    assert both_ends(pair)[0]["peer"]["result"] == "passed"
    assert codes(report(guest, YES)) == []


@pytest.mark.full
@pytest.mark.parametrize("removal, words", [("suspension", "has suspended"),
                                            ("pci", "has been taken away")])
def test_adapter_that_is_away_for_servicing(guest, removal, words):
    with REMOVALS[removal](guest):
        assert_says(guest, NO, words)
    await_return(guest)
    assert codes(report(guest, YES)) == []


@pytest.mark.full
def test_full_gid_table(guest):
    addresses = "for n in {101..116}; do echo address %s 192.0.2.$n/24 dev eth0; done | ip -batch -"
    guest.run(addresses % "add")
    guest.run("until (($(ibv_devinfo -v | grep -c GID.*RoCE) == 16)); do sleep 0.2; done")
    assert codes(report(guest, NO)) == ["gid_table_full", "address_without_gid"]
    guest.run(addresses % "del")


@pytest.mark.full
def test_kernel_that_dkms_skipped_and_that_lacks_iser(pair, guest):
    """DKMS leaves its source link, and no module; the configuration is as the cloud kernel's."""
    guest.run(f"""
        mkdir -p /var/lib/dkms/mana-ib/1.0.0 /boot
        ln -s $CHECKOUT /var/lib/dkms/mana-ib/1.0.0/source
        echo '# CONFIG_INFINIBAND_ISER is not set' >/boot/config-$(uname -r)
        rmmod ib_iser || :
        find {MODULES}/ -name ib_iser.ko -delete
    """)
    guest.load_driver("in-tree")
    assert_says(guest, NO, "DKMS has this driver, but has skipped this kernel.")
    assert_says(guest, NO, "built without CONFIG_INFINIBAND_ISER, and so has no ib_iser module. "
                "No package adds it", "--consumer iser-initiator")
    pair.close()


@pytest.mark.full
def test_installed_module_that_is_another_or_is_refused(pair, guest):
    guest.run(f"sed -i 's/\\x00version=[0-9]/\\x00version=0/' {MODULES}/updates/mana_ib.ko")
    assert_says(guest, UNKNOWN, "of mana_ib is loaded, but version 0.")

    guest.load_driver("in-tree")
    guest.run(f"""
        mkdir {MODULES}/updates/dkms
        cp $(modinfo -n mana_ib) {MODULES}/updates/dkms
    """)
    guest.index_modules()
    assert_says(guest, NO, "is not this driver: an old DKMS")

    guest.run("""
        mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
        echo integrity >/sys/kernel/security/lockdown
    """)
    assert_says(guest, NO, 'signing does not help: take "lockdown" off')
    pair.close()


@pytest.mark.full
def test_device_in_another_namespace(pair, guest):
    guest.run("""
        rdma system set netns exclusive
        ip netns add container
        rdma dev set $RDMA_DEV netns container
    """)
    assert codes(report(guest, NO)) == ["other_namespace"]
    pair.close()


@pytest.mark.full
def test_namespace_without_an_interface_on_the_device(guest):
    guest.run("""
        modprobe -a dummy ipvlan
        ip netns add pod
        ip -n pod link add eth0 up type dummy
        ip -n pod address add 198.51.100.2/24 dev eth0
    """)
    for enter in ("ip netns exec pod", "nsenter --net=/run/netns/pod"):
        assert codes(report(guest, NO, prefix=enter)) == ["no_interface"]
    guest.run("""
        ip link add ipvlan0 link eth0 netns pod type ipvlan
        ip -n pod address add 192.0.2.9/24 dev ipvlan0
        ip -n pod link set ipvlan0 up
        until ibv_devinfo -v | grep -F 192.0.2.9; do sleep 0.2; done
    """)
    assert codes(report(guest, YES, prefix="ip netns exec pod")) == []
    guest.run("ip -n pod link del ipvlan0; ip netns del pod")


@pytest.mark.full
def test_old_device_beside_its_successor(pair, guest):
    load_stuck_consumer(guest)
    guest.run("adapter unbind; adapter bind")
    guest.run("until ibv_devinfo -v | grep -F $ADDR; do sleep 0.2; done")
    assert codes(report(guest, NO)) == ["old_device"]
    pair.close()


@pytest.mark.full
def test_stuck_removal(pair, guest):
    load_stuck_consumer(guest)
    guest.start(f"echo {FUNCTION.rpartition('/')[2]} >{FUNCTION}/driver/unbind")
    guest.run("until dmesg | grep 'removal is held up'; do sleep 1; done")
    assert codes(report(guest, NO)) == ["removal_pending"]
    pair.close()


@pytest.mark.full
def test_connections_report_and_counters(pair, guest):
    def listed():
        result = guest.run(f"{COMMAND} --json --connections", check=False)
        found = json.loads(result.output)["adapters"][0]["connections"]
        assert result.status == NO or not any(each["stuck"] for each in found)
        return found

    with connected(Nfs(guest, pair.server)) as nfs, connected(Nvme(guest, pair.server)):
        guest.run(f"dd if={nfs.path} of=/dev/null iflag=direct count=3 bs=4k")
        assert {(each["consumer"], each["address"], each["state"], each["stuck"])
                for each in listed()} == {("rpcrdma", "192.0.2.2:20049", "RTS", None),
                                          ("nvme_rdma", "192.0.2.2:4420", "RTS", None)}

        text = guest.output(f"{COMMAND} --report")
        assert_no_address(guest, text)
        assert all(word in text for word in ("rpcrdma, RTS", "tx_bytes=", "Kernel log", "mana"))

    with connected(Nfs(guest, pair.server)) as nfs:
        guest.model.set(loss=100, ack_floor_ms=1400)
        writer = guest.start(f"dd if=/dev/zero of={nfs.path} oflag=direct conv=notrunc,nocreat "
                             "count=1 bs=1k")
        while not (stuck := [each["stuck"] for each in listed() if each["stuck"]]):
            assert not writer.done()
        assert "are lost" in stuck[0]
        guest.model.set(loss=0, ack_floor_ms=500)
        writer.wait()


@pytest.mark.full
@pytest.mark.lab(model=("timeout_ms=8000",))
def test_software_counters_outlive_the_firmware(pair, guest):
    def metrics():
        output = guest.output(f"{COMMAND} --prometheus")
        return dict(re.findall(rf'^mana_ib_(\w+){{device="{guest.rdma_device}"}} (\d+)$', output,
                               re.M))

    alive = metrics()
    assert alive["firmware_up"] == "1" and {"tx_bytes_total", "device_sent_cnps_total"} < set(alive)

    guest.model.command("ignore query_vf_counters 1 1000")
    dead = metrics()
    assert dead["firmware_up"] == "0" and "tx_bytes_total" not in dead
    assert {name for name in dead if "sw_" in name} == {name for name in alive if "sw_" in name}
    assert "sw_failed_qps" in guest.output("rdma statistic show link $RDMA_DEV/1")
    pair.close()
