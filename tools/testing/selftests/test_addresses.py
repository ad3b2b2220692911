# SPDX-License-Identifier: GPL-2.0
"""However a GID goes, its connections go too, and storage resumes when it is back."""

import re
import statistics

import pytest

from kernel_memory import TIDY_NFS, assert_flat, census
from manalab.consumers import Nfs, Nvme
from servicing import ADD_ADDRESS, DELETE_ADDRESS, Site, retire
from storage import VerifiedIo, await_true, connected, rc_qps, round_trip

pytestmark = pytest.mark.lab(kernel="6.17", azure=True)

# The driver's wait, and the rest of the system call on an emulated CPU
RTNL_SECONDS = 1 + 0.5
# iSER ignores a failed QP until a ping times out: after 10 s at the initiator, 45 s at the target.
NOTICE_SECONDS = {"client": 10 + 10, "server": 45 + 10}

ADD_IPVLAN = "ip link add pod0 link eth0 type ipvlan mode l2"
UP_IPVLAN = "ip link set pod0 up; ip address add $ADDR/24 dev pod0"
ADD_ADDRESS6 = "ip address add $ADDR6/64 dev eth0 nodad"

# Commands that take a GID away, and those that bring it back
OF_THE_PORT = [
    (DELETE_ADDRESS, ADD_ADDRESS),
    ("ip -4 address flush dev eth0", ADD_ADDRESS),
    ("ip link set eth0 down", "ip link set eth0 up"),
]
OF_AN_IPVLAN = [
    ("ip link del pod0", f"{ADD_IPVLAN}; {UP_IPVLAN}"),
    ("ip netns add pod; ip link set pod0 netns pod",
     f"ip -n pod link set pod0 netns 1; ip netns del pod; {UP_IPVLAN}"),
]
OF_IPV6 = [
    ("ip address del $ADDR6/64 dev eth0", ADD_ADDRESS6),
    ("ip -6 address flush dev eth0 scope global", ADD_ADDRESS6),
    ("ip link set eth0 down", "ip link set eth0 up"),
    ("sysctl net.ipv6.conf.eth0.disable_ipv6=1",
     f"sysctl net.ipv6.conf.eth0.disable_ipv6=0; {ADD_ADDRESS6}"),
]


def connections(guest):
    listed = guest.output("rdma resource show qp; rdma resource show cm_id").splitlines()
    return [line for line in listed if " type RC " in line
            or " cm-idn " in line and " LISTEN " not in line]


def take_away(guest, ways, await_io):
    for leave, come_back in ways:
        print(leave)
        assert connections(guest)
        guest.run(leave)
        try:
            await_true(guest, lambda: not rc_qps(guest) and not connections(guest),
                       "the connections to go", NOTICE_SECONDS[guest.name])
        finally:
            print(*connections(guest), sep="\n")
        guest.run(come_back)
        await_io()


@pytest.mark.full
@pytest.mark.parametrize("where", ["initiator", "target"])
def test_an_address_of_the_port_goes(pair, where):
    site = Site(pair)
    take_away(getattr(site, where), OF_THE_PORT, site.await_io)
    site.close()


@pytest.mark.full
def test_an_interface_is_deleted_or_moved(pair):
    pair.client.run(f"{DELETE_ADDRESS}; {ADD_IPVLAN}; {UP_IPVLAN}; wait-rdma")
    site = Site(pair)
    take_away(pair.client, OF_AN_IPVLAN, site.await_io)
    site.close()


def under_nfs(pair, ways, **options):
    with connected(Nfs(pair.client, pair.server), **options) as mount:
        load = VerifiedIo(mount, pause=0.2)
        take_away(pair.client, ways, load.advance)
        load.finish()
    retire(pair)


@pytest.mark.full
def test_a_pod_loses_its_ipvlan(pair):
    plug = ("ip link add pod0 link eth0 netns pod type ipvlan mode l2; ip -n pod link set pod0 up; "
            "ip -n pod address add 192.0.2.11/24 dev pod0")
    pair.client.run(f"ip netns add pod; {plug}")
    under_nfs(pair, [("ip -n pod link del pod0", plug)], namespace="pod")


@pytest.mark.full
def test_an_ipv6_address_goes(pair):
    under_nfs(pair, OF_IPV6, ipv6=True)


@pytest.mark.full
def test_a_hundred_renewals_leak_nothing(pair, record_property):
    guest = pair.client
    consumers = Nfs(guest, pair.server, version=TIDY_NFS), Nvme(guest, pair.server)
    for consumer in consumers:
        consumer.serve()
        consumer.connect()
    loads = [VerifiedIo(consumer, pause=0.2) for consumer in consumers]

    def renew(times):
        for _ in range(times):
            # The new GID comes only when the old one's connections have been closed.
            guest.run(f"{DELETE_ADDRESS}; sleep 0.3; {ADD_ADDRESS}\n"
                      "until gid 4; do sleep 0.1; done")
            for load in loads:
                load.advance(5)

    def held():
        return [(len(connections(end)), len(rc_qps(end))) for end in pair.guests]

    first = held()
    renew(1)
    before = [census(end) for end in pair.guests]
    renew(100)
    await_true(guest, lambda: held() == first, "the old connections to go")
    # A leaked connection would keep its GID's slot, and the address would take the next.
    assert int(guest.output("gid 4")) < 8
    record_property("growth", [assert_flat(end, counts, 250)
                               for end, counts in zip(pair.guests, before)])
    for load in loads:
        load.finish()
    retire(pair)


def test_programs_that_outlive_their_leases_do_not_use_up_the_gids(pair):
    """An id that is bound to an address keeps that GID's slot for as long as it lives."""
    guest = pair.client
    programs = guest.start(f"""
        for port in {{7001..7017}}; do
            rping -s -a $ADDR -p $port &
            wait-port rdma $port
            {DELETE_ADDRESS}; {ADD_ADDRESS}
            until gid 4; do sleep 0.1; done
        done
        echo renewed
        wait
    """)
    programs.expect("renewed", timeout=120)
    assert int(guest.output("gid 4")) > 16
    with connected(Nfs(guest, pair.server)) as mount:
        round_trip(mount)
    programs.stop()
    guest.run(f"{DELETE_ADDRESS}; {ADD_ADDRESS}; wait-rdma")


def netlink_seconds(guest, command):
    """How long each request of an ip command took, which includes its hold of RTNL"""
    trace = guest.output(f"strace -T -qq -e trace=sendmsg,sendto -e verbose=none {command}")
    return [float(seconds) for seconds in re.findall(r"<([\d.]+)>$", trace, re.M)]


def test_unused_addresses_cost_no_wait_and_break_no_connection(pair):
    guest = pair.client
    addresses = [*(f"198.51.100.{n}/32" for n in range(1, 5)),
                 *(f"2001:db8:1::{n}/128" for n in range(1, 5))]
    for verb, flag in (("add", " nodad"), ("del", "")):
        (guest.share / f"files/{verb}").write_text("".join(
            f"address {verb} {address} dev eth0{flag * (':' in address)}\n"
            for address in addresses))

    with connected(Nfs(guest, pair.server)) as mount:
        before = guest.model.counters()["rc_qps_created"]
        guest.run("ip -batch /lab/files/add; sleep 0.5")
        seconds = netlink_seconds(guest, "ip -batch /lab/files/del")[-len(addresses):]
        round_trip(mount)
        assert guest.model.counters()["rc_qps_created"] == before
    assert max(statistics.median(family) for family in (seconds[:4], seconds[4:])) < 0.1


@pytest.mark.full
def test_rtnl_is_held_for_a_second_at_most_even_if_the_peer_is_silent(pair, record_property):
    site = Site(pair, nfs_connections=4)
    guest, seconds = site.initiator, []
    for leave, come_back in OF_THE_PORT:
        guest.model.set(loss=100)
        seconds.append(max(netlink_seconds(guest, leave)))
        guest.model.set(loss=0)
        guest.run(come_back)
        site.await_io()
    record_property("seconds", seconds)
    assert max(seconds) < RTNL_SECONDS
    site.close()


def test_an_address_that_comes_during_registration_gets_its_gid(pair):
    guest = pair.client
    for _ in range(3):
        guest.run(f"adapter unbind; {DELETE_ADDRESS}")
        guest.model.set(command_us=50000)
        # The directory appears early in the registration. There is no time to start ip then.
        guest.run("""
            exec 7> >(ip -batch -)
            adapter bind &
            until [[ -d /sys/class/infiniband/mana_0 || -d /sys/class/infiniband/$RDMA_DEV ]]; do
                :
            done
            echo address add $ADDR/24 dev eth0 >&7
            wait $!
        """)
        guest.model.set(command_us=0)
        guest.run("wait-rdma")
