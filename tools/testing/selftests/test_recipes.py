# SPDX-License-Identifier: GPL-2.0
"""The commands of Documentation/recipes.rst, as they stand there, on guests that boot in full."""

import random

import pytest

import manual
from servicing import await_return, suspension

SIZE = 1 << 20
COMMANDS = manual.commands("recipes")
MOUNTS = ("share", "iser", "nvme")
STEPS = [("server", "nfs-server"), ("client", "nfs-client"), ("server", "target-unit"),
         ("server", "iser-server"), ("client", "iser-client"), ("server", "nvme-server"),
         ("client", "nvme-client")]
UNDO = [("client", "client-undo"), ("server", "server-undo")]


def test_the_page_has_no_commands_but_those_that_are_run():
    assert set(COMMANDS) == {"addresses", "iser-names", "nvme-secret",
                             *(name for _, name in STEPS + UNDO)}


def await_boot(pair):
    for guest in pair.guests:
        guest.run("until [[ -L /run/systemd/units/invocation:systemd-user-sessions.service ]]; "
                  "do sleep 2; done; until [[ -d /sys/class/infiniband/$RDMA_DEV ]]; "
                  "do sleep 2; done; wait-rdma", timeout=600)


def write(client, data):
    (client.share / "files/in").write_bytes(data)
    for name in MOUNTS:
        client.run(f"dd if=/lab/files/in of=/mnt/{name}/file bs={SIZE} oflag=direct conv=fsync")


def assert_read_over_rdma(client, data):
    for name in MOUNTS:
        client.run(f"until [[ -e /mnt/{name}/file ]]; do sleep 2; done", timeout=400)
        before = client.model.counters()["rx_bytes"]
        client.run(f"dd if=/mnt/{name}/file of=/lab/files/out bs={SIZE} iflag=direct", timeout=300)
        assert (client.share / "files/out").read_bytes() == data, name
        assert client.model.counters()["rx_bytes"] >= before + SIZE, name


def assert_strangers_are_refused(pair):
    """The server is not the client that its targets name, and then only claims to be."""
    server = pair.server
    nvme = "nvme connect -t rdma -a $ADDR -s 4420 -n nqn.2014-08.com.example:disk"
    iscsi = "iscsiadm -m node -T iqn.2003-01.com.example:disk -p $ADDR -I iser"
    server.run("modprobe -a nvme_rdma ib_iser")
    for script, words in (
            ("mount -t nfs -o vers=4.2,proto=rdma,port=20049 $ADDR:/srv/share /mnt",
             ("No such file", "denied", "not permitted")),
            (f"{nvme} --hostnqn nqn.2014-08.com.example:stranger || ! dmesg | tail",
             ("not allowed",)),
            (f"{nvme} --hostnqn {pair.client.output('cat /etc/nvme/hostnqn')} || ! dmesg | tail",
             ("no key", "authentication")),
            (f"{iscsi} -o new; {iscsi} --login", ("authorization failure",))):
        result = server.run(script, check=False)
        assert result.status and any(word in result.output for word in words), result.output
    server.run(f"{iscsi} -o delete")


@pytest.mark.full
@pytest.mark.lab(azure=True, systemd=True, services=True, slub_debug=False, cpus=1)
def test_storage_outlives_a_reboot_and_servicing_and_can_be_undone(pair):
    client = pair.client
    await_boot(pair)
    # What the packages leave: ours its units, and open-iscsi the initiator's name
    client.run("""
        cd $CHECKOUT
        sh scripts/install-files storage-units
        udevadm control --reload
    """)
    for guest in pair.guests:
        guest.run(COMMANDS["iser-names"] +
                  "echo InitiatorName=$INITIATOR >/etc/iscsi/initiatorname.iscsi")
    names = "\n".join([COMMANDS["addresses"], COMMANDS["iser-names"],
                       client.output(COMMANDS["nvme-secret"]), ""])

    def follow(steps):
        for role, name in steps:
            getattr(pair, role).run(names + COMMANDS[name], timeout=300)

    follow(STEPS)
    data = random.Random(1).randbytes(SIZE)
    write(client, data)
    assert_strangers_are_refused(pair)

    # The server goes first, under a client that has its storage mounted.
    for guest in pair.guests:
        guest.reboot()
    assert_read_over_rdma(client, data)

    for guest in pair.guests:
        with suspension(guest):
            pass
        await_return(guest)
    data = data[::-1]
    write(client, data)
    assert_read_over_rdma(client, data)

    follow(UNDO)
    assert client.output("findmnt -n -t nfs4,ext4,autofs -o target | grep -c /mnt || :") == "0"
    assert "RC" not in client.output("sleep 5; rdma resource show qp")
    pair.verify()
    pair.close()
