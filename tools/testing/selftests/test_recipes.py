# SPDX-License-Identifier: GPL-2.0
"""The commands of Documentation/recipes.rst, as they stand there, on guests that boot in full."""

import random
import re
import time

import pytest

import manual
from manalab.consumers import Nvme
from servicing import await_return, retire, suspension

SIZE = 1 << 20
COMMANDS = manual.commands("recipes")
MOUNTS = ("share", "iser", "nvme")
STEPS = [("server", "nfs-server"), ("client", "nfs-client"), ("server", "iser-server"),
         ("client", "iser-client"), ("server", "nvme-target"), ("server", "nvme-server"),
         ("client", "nvme-client")]
TCP = [("server", "tcp-server"), ("client", "tcp-client")]
MTU = [("server", "mtu"), ("client", "mtu")]
UNDO = [("client", "client-undo"), ("server", "server-undo")]

SUBSYSTEM = "/sys/kernel/config/nvmet/subsystems/nqn.2014-08.com.example:disk1"
GROUP = "/sys/kernel/config/target/iscsi/iqn.2003-01.com.example:disk1/tpgt_1"
BOTH_PATHS = """
    until [[ $(grep -shE 'live|optimized' /sys/class/nvme/*/{state,nvme*/ana_state} | wc -l) == 4 ]]
    do sleep 2; done
"""
OWN_DROP_IN = "/etc/systemd/system/open-iscsi.service.d/override.conf"

# What neither a second run nor a reboot may change: configuration, identities and secrets
LASTING = {
    "client": """
        grep -rs '' /etc/fstab /etc/nvme /{etc,var/lib}/iscsi/nodes /etc/systemd/system/*.d \\
            /etc/systemd/system/nvme-* | sort || :
        cat /sys/class/nvme-subsystem/*/nvme*n1/uuid /sys/block/sda/device/wwid
    """,
    "server": f"""
        grep -r '' /etc/exports* /etc/nfs.conf* /etc/nvme-target /etc/systemd/system/nvme-* | sort
        stat -c '%n %i %U %a' /srv/*
        blkid -p -s UUID /srv/*.img
        cat {SUBSYSTEM}/{{attr_serial,namespaces/1/device_uuid,allowed_hosts/*/dhchap_key}}
        cat {GROUP}/{{acls/*/auth/password,attrib/authentication}}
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


def machines(userland):
    return pytest.mark.lab(azure=True, systemd=True, services=True, slub_debug=False, cpus=1,
                           userland=userland)


on_each_userland = pytest.mark.parametrize("userland", [
    pytest.param(name, marks=machines(name)) for name in ("debian-12", "debian-13")])


def test_the_page_has_no_commands_but_those_that_are_run():
    assert set(COMMANDS) == {"addresses", "iser-names", "nvme-secret", "nfs-fallback",
                             *(name for _, name in STEPS + TCP + MTU + UNDO)}


class Reader:
    """Follows the page for one client."""

    def __init__(self, client, server, own_names=""):
        self.client, self.server = client, server
        names = COMMANDS["addresses"] + COMMANDS["iser-names"] + own_names + "\n"
        client.run(names + """
            echo InitiatorName=$INITIATOR >/etc/iscsi/initiatorname.iscsi
            echo nqn.2014-08.com.example:$ROLE >/etc/nvme/hostnqn
            cat /proc/sys/kernel/random/uuid >/etc/nvme/hostid
        """)
        self.secret = client.output(COMMANDS["nvme-secret"])
        self.names = names + self.secret + "\n"

    def follow(self, steps, interrupted=False):
        for role, name in steps:
            start = time.monotonic()
            if interrupted:
                getattr(self, role).run(self.names + manual.first_half(COMMANDS[name]), timeout=300)
            getattr(self, role).run(self.names + COMMANDS[name], timeout=300)
            print(f"{name}: {time.monotonic() - start:.0f} s")


def state(pair, scripts):
    return [f"{role}: {line}" for role, script in scripts.items()
            for line in getattr(pair, role).output(script).splitlines()]


def write(client, data, mounts=MOUNTS):
    (client.share / "files/in").write_bytes(data)
    for name in mounts:
        client.run(f"dd if=/lab/files/in of=/mnt/{name}/file bs={SIZE} oflag=direct conv=fsync")


def read(client, name, prefix=""):
    client.run(f"{prefix} dd if=/mnt/{name}/file of=/lab/files/out bs={SIZE} iflag=direct",
               timeout=300)
    return (client.share / "files/out").read_bytes()


def assert_read_over_rdma(client, data, mounts=MOUNTS, prefix=""):
    for name in mounts:
        client.run(f"until [[ -e /mnt/{name}/file ]]; do sleep 2; done", timeout=400)
        before = client.model.counters()["rx_bytes"]
        assert read(client, name, prefix) == data, name
        assert client.model.counters()["rx_bytes"] >= before + SIZE, name


def assert_strangers_are_refused(pair):
    """The server is not the client that its targets name, and then only claims to be."""
    server = pair.server
    nvme = "nvme connect -t rdma -a $ADDR -s 4420 -n nqn.2014-08.com.example:disk1"
    iscsi = "iscsiadm -m node -T iqn.2003-01.com.example:disk1 -p $ADDR -I iser"
    server.run(COMMANDS["iser-names"] + """
        echo InitiatorName=$INITIATOR >/etc/iscsi/initiatorname.iscsi
        modprobe -a nvme_rdma ib_iser
    """)
    for script, words in (
            ("mount -t nfs -o vers=4.2,proto=rdma,port=20049 $ADDR:/srv/share /mnt",
             ("No such file", "denied", "not permitted")),
            (f"{nvme} --hostnqn nqn.2014-08.com.example:stranger || ! dmesg | tail",
             ("not allowed",)),
            (f"{nvme} --hostnqn {pair.client.output('cat /etc/nvme/hostnqn')} || ! dmesg | tail",
             ("no key", "authentication")),
            # The target's disconnect can overtake its answer, and the initiator then tries again.
            (f"{iscsi} -o new; {iscsi} -o update -n node.session.initial_login_retry_max -v 1; "
             f"{iscsi} --login || ! dmesg | tail -n 20",
             ("has not been successfully authenticated",))):
        result = server.run(script, check=False)
        assert result.status and any(word in result.output for word in words), result.output
    server.run(f"{iscsi} -o delete")


@pytest.mark.full
@on_each_userland
def test_the_recipes_can_be_interrupted_repeated_and_undone(pair, userland):
    client, server = pair.client, pair.server
    manual.await_boot(pair)
    assert f'VERSION_ID="{userland[-2:]}"' in client.output("cat /etc/os-release")

    # What an interruption inside a command leaves
    client.run("touch /etc/nvme/secret")
    server.run("""
        echo partial | tee /srv/{iser,nvme}-disk1.img.new
        mkdir -m 700 /etc/nvme-target
        touch /etc/nvme-target/{setup,disk1.disk}
    """)
    reader = Reader(client, server)
    reader.follow(STEPS, interrupted=True)
    data = random.Random(1).randbytes(SIZE)
    write(client, data)

    # The owner's own changes, and then everything again
    server.run("chmod 775 /srv/share; echo '# mine' >>/etc/nvme-target/setup")
    client.run(f"echo '# mine' | tee -a {OWN_DROP_IN} /etc/systemd/system/nvme-connect@.service")
    lasting, running = state(pair, LASTING), state(pair, RUNNING)
    assert len(client.output("grep /mnt/ /etc/fstab").splitlines()) == len(MOUNTS)
    assert client.output(COMMANDS["nvme-secret"]) == reader.secret
    reader.follow(STEPS)
    assert state(pair, LASTING) == lasting
    assert state(pair, RUNNING) == running
    assert_read_over_rdma(client, data)
    assert_strangers_are_refused(pair)

    reader.follow(UNDO, interrupted=True)
    reader.follow(UNDO)
    assert client.output("findmnt -n -t nfs4,ext4,autofs -o target | grep -c /mnt || :") == "0"
    assert "RC" not in client.output("sleep 5; rdma resource show qp")
    assert client.output(f"cat {OWN_DROP_IN}") == "# mine"

    # The target's script now finds half of its work done, and open-iscsi is running.
    reader.follow(STEPS)
    assert_read_over_rdma(client, data)
    retire(pair)


def assert_nfs_falls_back(reader):
    for change, transport in ("rmmod mana_ib", "tcp"), ("modprobe mana_ib; wait-rdma", "rdma"):
        reader.client.run(change)
        reader.follow([("client", "nfs-fallback")] * 2)
        [mount] = reader.client.output("grep /mnt/share /proc/mounts").splitlines()
        assert f"proto={transport}" in mount
        reader.client.run("umount /mnt/share")


def assert_containers_are_as_the_table_says(client, data):
    assert_read_over_rdma(client, data, prefix="unshare --net --mount setpriv --bounding-set=-all")
    mount = "mount -o vers=4.2,proto=rdma,port=20049,retry=0 $PEER:/srv/share /media"
    client.run(f'unshare --mount sh -ec "{mount}; cmp /media/file /lab/files/in"')
    refused = client.run(f"""unshare --mount --net sh -ec "
        ip link add pod0 type veth; ip link set veth0 up; ip link set pod0 up
        ip address add 192.0.2.11/24 dev pod0; {mount}"
    """, check=False)
    assert refused.status and "mount.nfs" in refused.output, refused.output


@pytest.mark.full
@on_each_userland
def test_storage_with_every_option_outlives_servicing_and_reboots(pair, userland):
    client, server = pair.client, pair.server
    manual.await_boot(pair)
    reader = Reader(client, server)
    reader.follow([*MTU, *MTU, STEPS[0]])
    assert_nfs_falls_back(reader)
    reader.follow(STEPS[1:])
    data = random.Random(2).randbytes(SIZE)
    write(client, data)
    before = client.model.counters()["rx_packets"]
    assert_read_over_rdma(client, data)
    assert client.model.counters()["rx_packets"] - before < len(MOUNTS) * SIZE / 2048
    assert_containers_are_as_the_table_says(client, data)

    # The TCP path comes first here.
    reader.follow(TCP * 2)
    client.run("""
        nvme disconnect -d nvme0
        cmp <(dd if=/mnt/nvme/file bs=1M iflag=direct) /lab/files/in
        systemctl restart nvme-connect@rdma
    """ + BOTH_PATHS)
    assert_read_over_rdma(client, data, ["nvme"])
    with suspension(client):
        assert read(client, "nvme") == data
    await_return(client)
    with suspension(server):
        pass
    await_return(server)
    client.run(BOTH_PATHS)
    assert_read_over_rdma(client, data)

    # The server goes first, under a client that has its storage mounted. Both lose their MTU.
    lasting = state(pair, LASTING)
    for guest in pair.guests:
        guest.reboot()
    client.run(BOTH_PATHS, timeout=400)
    assert_read_over_rdma(client, data)
    assert state(pair, LASTING) == lasting
    assert client.output("""
        cat /sys/class/nvme/nvme*/ctrl_loss_tmo /sys/class/iscsi_session/*/recovery_tmo
    """).split() == ["off"] * 3

    # The server is its own second client.
    running = state(pair, RUNNING)
    second = Reader(server, server, "CLIENT=$ADDR DISK=disk2 INITIATOR=$INITIATOR-2 PASSWORD=other")
    second.follow(STEPS)
    assert read(server, "share") == data
    write(server, data[::-1], ["iser", "nvme"])
    second.follow(UNDO)
    assert state(pair, RUNNING) == running
    assert_read_over_rdma(client, data)
    retire(pair)


@pytest.mark.full
@machines("debian-12")
def test_storage_waits_for_a_server_that_is_away(pair):
    client, server = pair.client, pair.server
    manual.await_boot(pair)
    Reader(client, server).follow(STEPS)
    data = random.Random(3).randbytes(SIZE)
    write(client, data[::-1])

    # Longer than iSCSI's own patience, and than all of a SCSI command's retries
    server.set_link(False)
    (client.share / "files/in").write_bytes(data)
    writes = [client.start(f"dd if=/lab/files/in of=/mnt/{name}/file bs={SIZE} oflag=direct "
                           "conv=fsync,notrunc") for name in MOUNTS]
    client.run("echo 0 >/proc/sys/kernel/hung_task_timeout_secs; sleep 190", timeout=300)
    assert not any(job.done() for job in writes)
    server.set_link(True)
    for job in writes:
        job.wait(300)

    # A client that boots first is refused at once, more often than systemd allows by default.
    client.run("""
        systemctl stop mnt-{share,iser,nvme}.mount open-iscsi
        # Otherwise each start of the unit lasts two minutes.
        iscsiadm -m node -o update -n node.session.initial_login_retry_max -v 1
    """)
    server.run(f"""
        exportfs -ua
        echo 0 >{GROUP}/enable
        rm /sys/kernel/config/nvmet/ports/1/subsystems/*
    """)
    client.reboot()
    client.run("""
        until systemctl is-active mnt-share.automount; do sleep 2; done
        for _ in {1..8}; do if ls /mnt/share/file; then exit 1; fi; done
        for unit in open-iscsi nvme-connect@rdma; do
            until (($(systemctl show --value -p NRestarts $unit) > 0)); do sleep 2; done
        done
    """, timeout=400)
    server.run(f"exportfs -r; echo 1 >{GROUP}/enable; systemctl restart nvme-target@rdma")
    assert_read_over_rdma(client, data)
    retire(pair)


@pytest.mark.full
@pytest.mark.lab(azure=True, cpus=8, slub_debug=False)
def test_eight_cpus_need_the_smaller_queues(pair):
    disk = Nvme(pair.client, pair.server)
    disk.serve()
    pair.client.run("modprobe nvme_rdma")
    nqn = pair.server.output("ls /sys/kernel/config/nvmet/subsystems")
    connect = f"nvme connect -t rdma -a $PEER -s 4420 -n {nqn}"
    assert pair.client.run(connect, check=False).status
    assert "failed to initialize MR pool" in pair.client.output("dmesg")
    sizes = re.search(r"--nr-io-queues=\d+ --queue-size=\d+", COMMANDS["nvme-client"])[0]
    pair.client.run(f"{connect} {sizes}; grep -x live /sys/class/nvme/*/state")
    retire(pair)
