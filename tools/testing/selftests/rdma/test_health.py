# SPDX-License-Identifier: GPL-2.0
"""mana-ib-check --health, on real storage. Its unit tests are beside its source."""

import json
import re
import time

import pytest

from checking import COMMAND, NO, YES, install
from manalab.consumers import Iser, Nfs, Nvme
from servicing import REMOVALS, await_return, retire
from storage import VerifiedIo, await_true

pytestmark = [pytest.mark.full, pytest.mark.lab(azure=True, kernel="6.17")]

NVMET = "/sys/kernel/config/nvmet"
CLIENTS = {"/mnt/nfs", "session1", "nvme0"}


@pytest.fixture
def guest(pair):
    install(pair.server)
    yield install(pair.client)
    retire(pair)


def health(guest, prefix=""):
    result = guest.run(f"{prefix} {COMMAND} --health --json", check=False)
    found = json.loads(result.output)
    assert result.status == {"yes": YES, "no": NO}[found["verdict"]]
    return {each["name"]: each for each in found["storage"]}


def failing(guest):
    return {name: each["problem"]["code"] for name, each in health(guest).items()
            if each["problem"]}


def await_failing(guest, names):
    await_true(guest, lambda: set(failing(guest)) == set(names), f"{names} alone to fail", 150)


def add_port(target, number, transport, address, port):
    target.run(f"""
        modprobe nvmet_{transport}
        mkdir {NVMET}/ports/{number}
        cd {NVMET}/ports/{number}
        echo {transport} >addr_trtype
        echo ipv4 >addr_adrfam
        echo {address} >addr_traddr
        echo {port} >addr_trsvcid
        ln -s {NVMET}/subsystems/{Nvme.NQN} subsystems/
    """)


def connect_all(pair):
    consumers = [kind(pair.client, pair.server) for kind in (Nfs, Iser, Nvme)]
    for consumer in consumers:
        consumer.serve()
        consumer.connect()
    return consumers


def test_dead_storage_is_told_from_live_without_touching_it(pair, guest):
    loads = [VerifiedIo(consumer, pause=0.5) for consumer in connect_all(pair)]
    assert {name: (each["transport"], each["state"], each["problem"])
            for name, each in health(guest).items()} == dict.fromkeys(
                CLIENTS, ("rdma", "connected", None))
    assert {name: (each["state"], each["problem"])
            for name, each in health(pair.server).items()} == dict.fromkeys(
                ["*:20049", "0.0.0.0:3260", "0.0.0.0:4420"], ("listening", None))

    # With a long ACK timeout, the consumers still take themselves for connected.
    guest.model.set(loss=100, ack_floor_ms=4000)
    await_true(guest, lambda: "connection_stuck" in failing(guest).values(), "a stuck connection")
    guest.model.set(ack_floor_ms=500)
    await_failing(guest, CLIENTS)
    await_true(guest, lambda: failing(guest) == dict.fromkeys(CLIENTS, "not_connected"),
               "every connection to fail", 150)
    assert guest.run(COMMAND, check=False).status == NO

    # Whatever does touch the mount now blocks, and so would a search of HOME or PATH.
    toucher = guest.start("stat --cached=never /mnt/nfs/data")
    assert set(health(guest, "HOME=/mnt/nfs/home PATH=$PATH:/mnt/nfs/bin "
                             "strace -f -e trace=%file -o /run/files")) == CLIENTS
    touched = guest.output("cat /run/files")
    assert "/proc/self/mountstats" in touched
    assert not re.search(r'"(/mnt|/dev/(sd|nvme))', touched) and not toucher.done()

    guest.model.set(loss=0)
    for load in loads:
        load.advance(timeout=200)
    assert failing(guest) == {}
    for load in loads:
        load.finish()


def test_servicing_at_either_end(pair, guest):
    consumers = connect_all(pair)
    add_port(pair.server, 2, "rdma", "$ADDR", 4421)
    assert failing(pair.server) == {}

    with REMOVALS["pci"](guest):
        assert failing(guest) == dict.fromkeys(CLIENTS, "adapter_away")
    await_return(guest)
    for consumer in consumers:
        consumer.read(4096)
    assert set(health(guest)) == CLIENTS and failing(guest) == {}

    with REMOVALS["suspension"](pair.server):
        assert list(failing(pair.server).values()) == ["adapter_away"] * 4
        await_true(guest, lambda: failing(guest).get("session1") == "not_connected", "iSER's loss")
    await_return(pair.server)
    for consumer in consumers:
        consumer.read(4096)
    assert failing(pair.server) == {f"{pair.server.address}:4421": "not_listening"}
    assert failing(guest) == {}


@pytest.mark.parametrize("kernel", [pytest.param(name, marks=pytest.mark.lab(kernel=name))
                                    for name in ("6.17", "6.12")])
def test_storage_that_has_gone_to_tcp(pair, guest, kernel):
    nfs = Nfs(guest, pair.server)
    nfs.serve()
    guest.run("modprobe nfsv4; mkdir /mnt/tcp; mount -t nfs -o vers=4.2 $PEER:/ /mnt/tcp")
    nfs.connect()
    assert health(guest)["/mnt/nfs"]["transport"] == "tcp"
    assert failing(guest) == {"/mnt/nfs": "on_tcp"}
    guest.run("umount /mnt/tcp /mnt/nfs")
    nfs.connect()

    nvme = Nvme(guest, pair.server)
    nvme.serve()
    add_port(pair.server, 2, "tcp", "0.0.0.0", 4420)
    for nvme.transport in ("tcp", "rdma"):
        nvme.connect()
    guest.run("until [[ -e /sys/class/nvme/nvme1/nvme0c1n1 ]]; do sleep 0.1; done")

    def goes_over_rdma():
        before = guest.model.counters()["rx_write_requests"]
        nvme.read(4096)
        return guest.model.counters()["rx_write_requests"] > before

    assert not goes_over_rdma() and failing(guest) == {"nvme0": "on_tcp"}
    pair.server.run(f"echo non-optimized >{NVMET}/ports/2/ana_groups/1/ana_state")
    await_failing(guest, [])
    assert goes_over_rdma()


@pytest.mark.lab(azure=False)
def test_200_connections(pair, guest, record_property):
    """An emulated CPU is too slow for the limit of 2 s, which the unit tests hold."""
    def seconds():
        start = time.monotonic()
        found = health(guest)
        return found, round(time.monotonic() - start, 1)

    nvme = Nvme(guest, pair.server)
    nvme.serve()
    _, empty = seconds()
    guest.run(f"""
        modprobe nvme_rdma
        for _ in {{1..100}}; do
            echo transport=rdma,traddr=$PEER,trsvcid=4420,nqn={nvme.NQN},duplicate_connect,\\
nr_io_queues=1,queue_size=16,keep_alive_tmo=600 >/dev/nvme-fabrics
        done
    """, timeout=600)
    assert guest.output("rdma resource show cm_id | grep -c nvme_rdma") == "200"
    found, loaded = seconds()
    assert [each["problem"] for each in found.values()] == [None] * 100
    record_property("seconds", {"0 connections": empty, "200 connections": loaded})
    print(f"{empty} s with no connection, and {loaded} s with 200")
