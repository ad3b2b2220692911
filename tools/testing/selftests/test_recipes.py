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

SUBSYSTEM = "/sys/kernel/config/nvmet/subsystems/nqn.2014-08.com.example:disk"
GROUP = "/sys/kernel/config/target/iscsi/iqn.2003-01.com.example:disk/tpgt_1"
OWN_DROP_INS = "/etc/systemd/system/{open-iscsi,nvmf-autoconnect}.service.d/override.conf"

# What neither a second run nor a reboot may change: configuration, identities and secrets
LASTING = {
    "client": """
        grep -r '' /etc/fstab /etc/nvme /var/lib/iscsi/nodes /etc/systemd/system/*.service.d | sort
        cat /sys/class/nvme-subsystem/*/nvme*n1/uuid
    """,
    "server": f"""
        grep -r '' /etc/exports /etc/nfs.conf /etc/targets /etc/systemd/system/target@.service |
            sort
        stat -c '%n %i %U %a' /srv/*
        blkid -p -s UUID /srv/*.img
        cat {SUBSYSTEM}/{{attr_serial,namespaces/1/device_uuid,allowed_hosts/*/dhchap_key}}
        cat {GROUP}/acls/*/auth/password
    """,
}
# What changes if storage is mounted, connected or served anew
RUNNING = {
    "client": """
        systemctl show -p Id,ActiveState,InvocationID mnt-{share,iser,nvme}.mount open-iscsi
        iscsiadm -m session
        stat -c '%n %i' /sys/class/nvme-subsystem/*/nvme*n1
    """,
    "server": "systemctl show -p ActiveState,InvocationID nfs-server",
}


def test_the_page_has_no_commands_but_those_that_are_run():
    assert set(COMMANDS) == {"addresses", "iser-names", "nvme-secret",
                             *(name for _, name in STEPS + UNDO)}


def await_boot(pair):
    for guest in pair.guests:
        guest.run("until [[ -L /run/systemd/units/invocation:systemd-user-sessions.service ]]; "
                  "do sleep 2; done; until [[ -d /sys/class/infiniband/$RDMA_DEV ]]; "
                  "do sleep 2; done; wait-rdma", timeout=600)


def state(pair, scripts):
    return [f"{role}: {line}" for role, script in scripts.items()
            for line in getattr(pair, role).output(script).splitlines()]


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
def test_storage_outlives_a_second_run_a_reboot_and_servicing_and_can_be_undone(pair):
    client, server = pair.client, pair.server
    await_boot(pair)
    # What the package of open-iscsi leaves
    for guest in pair.guests:
        guest.run(COMMANDS["iser-names"] +
                  "echo InitiatorName=$INITIATOR >/etc/iscsi/initiatorname.iscsi")

    # What an interruption inside a command leaves
    client.run("touch /etc/nvme/config.json")
    server.run("""
        echo partial | tee /srv/{iser,nvme}.img.new
        mkdir -m 700 /etc/targets
        touch /etc/targets/{iser,nvme}
    """)
    secret = client.output(COMMANDS["nvme-secret"])
    names = "\n".join([COMMANDS["addresses"], COMMANDS["iser-names"], secret, ""])

    def follow(steps, interrupted=False):
        for role, name in steps:
            if interrupted:
                getattr(pair, role).run(names + manual.first_half(COMMANDS[name]), timeout=300)
            getattr(pair, role).run(names + COMMANDS[name], timeout=300)

    follow(STEPS, interrupted=True)
    data = random.Random(1).randbytes(SIZE)
    write(client, data)

    # The owner's own changes, and then everything again
    server.run("chmod 775 /srv/share; echo '# mine' | tee -a /etc/targets/{iser,nvme}")
    client.run(f"""
        echo '# mine' | tee {OWN_DROP_INS}
        sed -i 's/"hostid"/"hostsymname": "mine", &/' /etc/nvme/config.json
    """)
    lasting, running = state(pair, LASTING), state(pair, RUNNING)
    assert len(client.output("grep /mnt/ /etc/fstab").splitlines()) == len(MOUNTS)
    assert client.output(COMMANDS["nvme-secret"]) == secret
    follow(STEPS)
    server.run("systemctl restart target@iser target@nvme")
    assert state(pair, LASTING) == lasting
    assert state(pair, RUNNING) == running
    assert_read_over_rdma(client, data)
    assert_strangers_are_refused(pair)

    # The server goes first, under a client that has its storage mounted.
    for guest in pair.guests:
        guest.reboot()
    assert_read_over_rdma(client, data)
    assert state(pair, LASTING) == lasting
    assert client.output("cat /sys/class/nvme/nvme*/ctrl_loss_tmo") == "off"

    for guest in pair.guests:
        with suspension(guest):
            pass
        await_return(guest)
    data = data[::-1]
    write(client, data)
    assert_read_over_rdma(client, data)

    follow(UNDO, interrupted=True)
    follow(UNDO)
    assert client.output("findmnt -n -t nfs4,ext4,autofs -o target | grep -c /mnt || :") == "0"
    assert "RC" not in client.output("sleep 5; rdma resource show qp")
    assert client.output(f"cat {OWN_DROP_INS}") == "# mine\n# mine"
    assert client.output(COMMANDS["nvme-secret"]) == secret

    # The targets' scripts now find half of their work done, and open-iscsi is running.
    follow(STEPS)
    assert_read_over_rdma(client, data)
    assert state(pair, LASTING) == lasting
    pair.verify()
    pair.close()
