# SPDX-License-Identifier: GPL-2.0
"""--health, on storage made of files."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest

from conftest import NO_GID, interface
from manacheck import health, programs

SERVER = "192.0.2.2"
WAITING = dict(drv_armed_psn=0)
ROUTE = f"ip -j route get {SERVER}"


def append(machine, path, line):
    path = machine.root / path
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(line, file=file)


def mount(machine, target, kind, source, device, options="rw"):
    append(machine, "proc/self/mountinfo",
           f"36 23 {device} / {target} rw,relatime shared:1 - {kind} {source} {options}")


class Nfs:
    def __init__(self, machine, target="/mnt/share", proto="rdma", minor=28, server=SERVER):
        self.machine, self.target, self.proto = machine, target, proto
        port = ",port=20049" * proto.startswith("rdma")
        mount(machine, target, "nfs4", f"{server}:/", f"0:{minor}",
              f"rw,vers=4.2,hard,proto={proto}{port},clientaddr=192.0.2.1,addr={server}")
        self.switch = machine.root / f"sys/fs/nfs/0:{minor}/nfs_client/switch"
        self.set()
        self.qp = machine.connect("rpcrdma", f"{server}:20049") if port else None

    def set(self, state="CONNECTED", queued=0, replies=12, idle=0):
        proto = self.proto.rstrip("6")
        self.machine.write(self.switch / f"xprt-1-{proto}/xprt_state", f"state= {state}   BOUND  ")
        self.machine.write(self.switch / "xprt_switch_info", f"num_xprts=1\nqueue_len={queued}")
        # Of two sections for one mount point, the later counts.
        append(self.machine, "proc/self/mountstats",
               f"device {SERVER}:/ mounted on {self.target} with fstype nfs4 statvers=1.1\n"
               f"\txprt:\t{proto} 0 0 1 0 {idle} 99 {replies} 0 12 0 0\n\tper-op statistics\n" +
               "\t        READ: 1 1 0 44 24 0 3 4 0\n" * 70)


def nvme(machine, number=0, transport="rdma", subsystem=0, server=SERVER, **path):
    controller = machine.root / f"sys/class/nvme/nvme{number}"
    for name, value in dict(transport=transport, state="live", cntrltype="io",
                            address=f"traddr={server},trsvcid=4420,host_traddr=192.0.2.1").items():
        machine.write(controller / name, value)
    for name, value in {"ana_state": "optimized", "stat": "0 0 0 0", **path}.items():
        machine.write(controller / f"nvme{subsystem}c{number}n1" / name, value)
    if transport == "rdma":
        machine.connect("nvme_rdma", f"{server}:4420")
    return controller


def iscsi(machine, number=1, driver="iscsi_iser"):
    """Returns its SCSI host."""
    host = machine.root / f"sys/devices/host{number}"
    name = f"session{number}"
    session = host / name / "iscsi_session" / name
    machine.write(host / f"scsi_host/host{number}/proc_name", driver)
    machine.write(host / name / "target0:0:0/0:0:0:0/state", "running")
    machine.write(session / "state", "LOGGED_IN")
    (session / "device").symlink_to("../..")
    (machine.root / "sys/class/iscsi_session").mkdir(exist_ok=True)
    (machine.root / "sys/class/iscsi_session" / name).symlink_to(session)
    for key, value in dict(state="up", persistent_address=SERVER, persistent_port=3260).items():
        machine.write(f"sys/class/iscsi_connection/connection{number}:0/{key}", value)
    if driver == "iscsi_iser":
        machine.connect("ib_iser", f"{SERVER}:3260")
    return host


def serve(machine, address="0.0.0.0"):
    machine.write("proc/fs/nfsd/portlist", "rdma 20049\nrdma 20049\ntcp 2049")
    group = Path("sys/kernel/config/target/iscsi/iqn.2003-01.com.example:disk/tpgt_1")
    machine.write(group / "enable", 1)
    machine.write(group / f"np/{address}:3260/iser", 1)
    machine.write(group / f"np/{address}:3261/iser", 0)
    for number, kind in enumerate(("rdma", "tcp", "rdma")):
        port = Path(f"sys/kernel/config/nvmet/ports/{number}")
        for name, value in dict(trtype=kind, traddr=address, trsvcid=4420 + number).items():
            machine.write(port / f"addr_{name}", value)
        if number < 2:
            machine.write(port / "subsystems/disk", "")
    machine.ids += [{"ifname": "mana_0", "state": "LISTEN", "comm": module, "src-addr": where}
                    for module, where in (("rpcrdma", "0.0.0.0:20049"), ("rpcrdma", ":::20049"),
                                          ("ib_isert", f"{address}:3260"),
                                          ("nvmet_rdma", f"{address}:4420"))]


def failing(machine, *argv):
    """The state and the code of each that fails, by name"""
    found = machine.report("--health", *argv)
    failures = {each["name"]: (each["state"], each["problem"]["code"])
                for each in found["storage"] if each["problem"]}
    assert found["verdict"] == ("no" if failures or found["problems"] else "yes")
    return failures


def test_each_kind_of_storage_has_a_line(machine):
    mount(machine, "/", "ext4", "/dev/sda1", "8:1")
    mount(machine, "/home/a\rb", "tmpfs", "", "0:20")
    Nfs(machine)
    Nfs(machine, "/mnt/with\\040space", "tcp", 29)
    Nfs(machine, "/mnt/six", "rdma6", 30, "2001:db8::2")
    nvme(machine)
    nvme(machine, 1, "pcie", 1)
    machine.write(nvme(machine, 2, "rdma", 2) / "cntrltype", "discovery")
    iscsi(machine)
    iscsi(machine, 2, "iscsi_tcp")
    serve(machine)
    assert machine.run("--health") == (0, """\
nfs-client      /mnt/share          rdma  192.0.2.2:20049      connected  ok
nfs-client      /mnt/with\\040space  tcp   192.0.2.2:2049       connected  ok
nfs-client      /mnt/six            rdma  [2001:db8::2]:20049  connected  ok
iser-initiator  session1            rdma  192.0.2.2:3260       connected  ok
nvme-host       nvme0               rdma  192.0.2.2:4420       connected  ok
nfs-server      *:20049             rdma  -                    listening  ok
iser-target     0.0.0.0:3260        rdma  -                    listening  ok
nvme-target     0.0.0.0:4420        rdma  -                    listening  ok

Healthy: yes
""")
    assert machine.objections() == {} and not machine.slept


def test_machine_without_storage_is_healthy_if_it_could_have_some(machine):
    assert machine.run("--health")[0] == 0
    assert "has no nvme-host storage" in machine.says("--health", "--consumer=nvme-host")
    machine.remove(machine.function)
    machine.remove("sys/class/infiniband")
    assert machine.run("--health")[0] == 1 and "no MANA adapter" in machine.says("--health")


def test_named_consumers_must_have_storage_and_others_do_not_count(machine):
    Nfs(machine, proto="tcp")
    machine.write(nvme(machine) / "state", "connecting")
    iscsi(machine)
    assert [machine.run("--health", f"--consumer={name}")[0]
            for name in health.CLIENTS] == [1, 0, 1]


def test_stuck_connection_fails_the_storage_of_that_server_alone(machine):
    Nfs(machine, "/mnt/six", "rdma6", 30, "2001:db8::2").qp.update(WAITING)
    Nfs(machine)
    nvme(machine)
    assert failing(machine) == {"/mnt/six": ("stuck", "connection_stuck")}
    said = machine.says("--health")
    assert "stuck FAILING: connection_stuck [1]" in said and "are not acknowledged" in said

    machine.connect("nvme_rdma", f"{SERVER}:4420", state="INIT")
    machine.meanwhile = lambda: machine.qps[0].update(drv_acked_psn=0)
    assert failing(machine) == {}


def test_cause_of_a_lost_connection_is_sought_from_the_adapter_outwards(machine):
    Nfs(machine).set("CONNECTING", queued=1)
    machine.write(nvme(machine) / "state", "connecting")
    iscsi(machine)
    machine.write("sys/class/iscsi_session/session1/state", "FAILED")
    del machine.qps[:], machine.ids[:]

    def assert_all(code):
        assert failing(machine) == dict.fromkeys(["/mnt/share", "session1", "nvme0"],
                                                 ("connecting", code))

    machine.answers[ROUTE] = [{"dev": "eth0", "prefsrc": "192.0.2.1"}]
    assert_all("not_connected")
    assert machine.objections() == dict.fromkeys(health.CLIENTS, ["no", "storage_failing"])
    status, plain = machine.run()
    assert status == 1 and SERVER not in plain and "/mnt" not in plain

    machine.answers[ROUTE] = [{"dev": "wg0", "prefsrc": "198.51.100.1"}]
    assert_all("no_route")
    assert "leaves through wg0" in machine.says("--health")
    machine.answers[ROUTE] = programs.Failed("Network is unreachable")
    assert_all("no_route")
    machine.write(machine.device / "firmware/connections_refused", 3)
    assert_all("connections_refused")
    machine.write("sys/class/infiniband/mlx5_0/node_type", "1: CA")
    assert_all("not_connected")
    machine.remove(machine.function)
    machine.remove("sys/class/infiniband")
    machine.write("sys/module/mana/initstate", "live")
    assert_all("adapter_away")


def test_consumer_that_has_not_noticed_is_not_believed(machine):
    nvme(machine)
    machine.add_port(machine.device, 2)
    machine.write(machine.port / "state", "1: DOWN")
    assert failing(machine) == {"nvme0": ("stuck", "link_down")}
    machine.ids[0]["port"] = 2
    assert failing(machine) == {}
    machine.write(machine.device / "firmware/removing", 1)
    assert failing(machine) == {"nvme0": ("stuck", "removal_pending")}
    machine.remove(machine.function)
    machine.remove("sys/class/infiniband")
    assert failing(machine) == {"nvme0": ("stuck", "no_adapter")}


def test_faults_of_the_machine_do_not_fail_storage_that_works(machine):
    nvme(machine)
    machine.write(machine.port / "gids/3", NO_GID)
    machine.install("updates/mana_ib.ko", version="1.2.0")
    assert machine.run()[0] == 1 and failing(machine) == {}


def test_mount_of_the_host_in_a_container(machine):
    nfs = Nfs(machine)
    machine.remove("sys/fs/nfs")
    machine.answers["ip -j address show"] = [interface("eth0", "198.51.100.2")]
    assert failing(machine) == {}
    nfs.qp.update(WAITING)
    assert failing(machine) == {"/mnt/share": ("stuck", "connection_stuck")}
    del machine.qps[:], machine.ids[:]
    assert failing(machine) == {"/mnt/share": ("unknown", "state_unknown")}


def test_rdma_command_that_is_missing_or_held_up(machine):
    nvme(machine)
    serve(machine)
    command = "rdma -j -dd resource show qp"
    del machine.answers[command]
    assert "nvme0" not in failing(machine)
    assert failing(machine)["0.0.0.0:4420"] == ("unknown", "state_unknown")
    for machine.answers[command] in (programs.Failed("rdma does not return"), '[{"ifname"'):
        assert failing(machine)["nvme0"] == ("unknown", "state_unknown")


@pytest.mark.parametrize("before, after, state", [
    (dict(state=""), {}, "idle"),
    (dict(state="", queued=1), dict(state="", queued=1), "connecting"),
    (dict(state="CONNECTING"), dict(queued=1), "connecting"),
    (dict(state="CONNECTING"), dict(queued=1, replies=13), "connected"),
    (dict(queued=1, idle=9), {}, "connected"),
    (dict(queued=1, idle=60), dict(queued=1, replies=13), "connected"),
    (dict(queued=1, idle=10), dict(queued=1, idle=11), "stuck")])
@pytest.mark.parametrize("proto", ["rdma", "tcp"])
def test_state_of_an_nfs_mount(machine, proto, before, after, state):
    nfs = Nfs(machine, proto=proto)
    nfs.set(**before)
    machine.meanwhile = lambda: nfs.set(**after)
    found = machine.report("--health")
    assert found["storage"][0]["state"] == state
    assert found["verdict"] == ("yes" if state in ("idle", "connected") else "no")


def test_idle_mount_fails_if_it_could_not_connect(machine):
    Nfs(machine).set("")
    machine.write(machine.port / "state", "1: DOWN")
    assert failing(machine) == {"/mnt/share": ("idle", "link_down")}


def test_kernel_that_does_not_link_a_mount_to_its_transports(machine):
    nfs = Nfs(machine, proto="tcp")
    nfs.set("CONNECTING")
    machine.write(nfs.switch / "xprt-1-tcp/dstaddr", SERVER)
    machine.write("sys/kernel/sunrpc/xprt-switches/switch-0/xprt-0-tcp/dstaddr", "192.0.2.3")
    nfs.switch.rename(machine.root / "sys/kernel/sunrpc/xprt-switches/switch-1")
    assert failing(machine) == {"/mnt/share": ("connecting", "not_connected")}


@pytest.mark.parametrize("path, line", [
    ("run/mount/utab", f"SRC={SERVER}:/ TARGET=/mnt/share ROOT=/ ATTRS=vers=4.2,proto=rdma"),
    ("etc/fstab", f"{SERVER}:/\t/mnt/share/  nfs rdma,nofail"),
    ("proc/self/mountinfo", "37 23 0:28 / /mnt/share rw - nfs4 x:/ rw,proto=tcp,port=20049")])
def test_nfs_mount_that_has_gone_to_tcp(machine, path, line):
    Nfs(machine, "/mnt/first", "tcp")
    Nfs(machine, proto="tcp")
    assert failing(machine) == {}
    append(machine, path, line)
    assert failing(machine) == {"/mnt/share": ("connected", "on_tcp")}
    assert machine.objections() == {"nfs-client": ["yes", "storage_failing"]}


@pytest.mark.parametrize("rdma, tcp, policy, on_tcp", [
    (dict(numa_nodes=""), dict(numa_nodes="0"), "numa", True),
    (dict(numa_nodes="0"), dict(numa_nodes="", stat="5 0 9 1"), "numa", False),
    ({}, dict(stat="5 0 9 1"), "numa", True),
    (dict(stat="5 0 9 1"), {}, "numa", False),
    ({}, {}, "round-robin", True),
    ({}, dict(ana_state="non-optimized", stat="5 0 9 1"), "round-robin", False),
    (dict(ana_state="non-optimized"), {}, "numa", True),
    (dict(ana_state="inaccessible"), dict(numa_nodes="0"), "numa", False)])
def test_nvme_disk_that_has_gone_to_tcp(machine, rdma, tcp, policy, on_tcp):
    nvme(machine, 0, "tcp", **tcp)
    nvme(machine, 1, "rdma", **rdma)
    nvme(machine, 2, "tcp", subsystem=2, numa_nodes="0")
    machine.write("sys/class/nvme-subsystem/nvme-subsys0/iopolicy", policy)
    assert failing(machine) == ({"nvme0": ("connected", "on_tcp")} if on_tcp else {})
    assert ("mark the TCP path non-optimized" in machine.says("--health")) == on_tcp


def test_connected_storage_whose_disk_is_offline(machine):
    nvme(machine, ana_state="inaccessible")
    machine.write(iscsi(machine) / "session1/target0:0:0/0:0:0:0/state", "offline")
    assert failing(machine) == dict.fromkeys(["nvme0", "session1"], ("connected", "disk_offline"))


def test_iser_session_that_lost_its_directory_is_judged_by_its_connection(machine):
    machine.remove(iscsi(machine))
    iscsi(machine, 2)
    assert failing(machine) == {}
    del machine.qps[0], machine.ids[0]
    assert failing(machine) == {"session1": ("connecting", "not_connected")}


def test_storage_that_should_be_there(machine):
    machine.write("etc/fstab", f"""
        # LABEL=old /mnt/old ext4 _netdev
        {SERVER}:/a /mnt/a nfs proto=rdma,nofail
        {SERVER}:/b /mnt/b nfs proto=rdma,x-systemd.automount,noauto
        {SERVER}:/c /mnt/c nfs proto=rdma,noauto
        {SERVER}:/d /mnt/d nfs defaults
        {SERVER}:/ /link/share nfs proto=rdma
        LABEL=e /mnt/e ext4 _netdev,nofail 0 2
        LABEL=f /link/f ext4 _netdev
        LABEL=g /mnt/g ext4 nofail
        /dev/nvme5n1 none swap _netdev""")
    Nfs(machine)
    mount(machine, "/mnt/b", "autofs", "systemd-1", "0:40")
    mount(machine, "/mnt/f", "ext4", "/dev/sdb", "8:16")
    mount(machine, "/mnt/h", "ext4", "/dev/nvme0n1", "259:1")
    machine.write("proc/partitions", "major minor  #blocks  name\n\n   8       16  1024 sdb")
    machine.write("dev/sdb", "")
    (machine.root / "dev/disk/by-label").mkdir(parents=True)
    (machine.root / "dev/disk/by-label/f").symlink_to("../../sdb")
    machine.write("etc/nvme/discovery.conf", f"# -t rdma\n-t tcp -a {SERVER}")
    assert failing(machine) == {"/mnt/a": ("missing", "not_mounted"),
                                "/mnt/e": ("missing", "not_mounted"),
                                "/mnt/h": ("missing", "disk_gone")}
    append(machine, "etc/nvme/discovery.conf", f"--transport=rdma -a {SERVER}")
    assert failing(machine)["discovery.conf"] == ("missing", "not_connected")
    # A script may ask this before it mounts them.
    assert machine.run()[0] == machine.run("--consumer=nfs-client")[0] == 0


def test_listeners_that_went_with_their_device(machine):
    serve(machine, "192.0.2.1")
    assert failing(machine) == {}
    del machine.ids[2:]
    assert failing(machine) == dict.fromkeys(["192.0.2.1:3260", "192.0.2.1:4420"],
                                             ("missing", "not_listening"))
    machine.write(machine.port / "state", "1: DOWN")
    assert list(failing(machine).values()) == [("unreachable", "link_down")] * 3


def test_listener_on_addresses_without_a_gid(machine):
    serve(machine)
    machine.write(machine.port / "gids/2", NO_GID)
    assert failing(machine) == dict.fromkeys(["0.0.0.0:3260", "0.0.0.0:4420"],
                                             ("unreachable", "address_without_gid"))


def test_listener_is_stuck_only_if_all_its_connections_are(machine):
    serve(machine)
    machine.connect("nvmet_rdma", f"{SERVER}:50001", "192.0.2.1:4420", **WAITING)
    assert failing(machine) == {"0.0.0.0:4420": ("stuck", "connection_stuck")}
    machine.connect("nvmet_rdma", "192.0.2.3:50001", "192.0.2.1:4420")
    assert failing(machine) == {}


def test_nfs_server_that_lacks_the_listener_of_its_configuration(machine):
    machine.write("proc/fs/nfsd/portlist", "tcp 2049")
    machine.write("etc/nfs.conf", "[nfsd]\n# rdma=y\n threads=8\n rdma=n")
    assert failing(machine) == {}
    machine.write("etc/nfs.conf.d/rdma.conf", "[nfsd]\nthreads=8\n  rdma = y")
    assert failing(machine) == {"*:20049": ("missing", "not_listening")}
    (machine.root / "proc/fs/nfsd/portlist").write_text("")
    assert failing(machine) == {}


def test_program_that_hangs_is_given_up(machine):
    os.mkfifo(machine.root / "fifo")
    with pytest.raises(programs.Failed, match="does not return"):
        programs.output("cat", str(machine.root / "fifo"), seconds=0.1)


def test_failure_of_the_command_itself_is_a_1(machine):
    machine.write(machine.port / "gids/0", "junk")
    assert machine.run("--health") == (1, "")


def test_200_connections_take_under_2_seconds(machine):
    """All are stuck, which is the slowest case. Waiting for a busy host's CPU does not count."""
    for number in range(100):
        Nfs(machine, f"/mnt/{number}", minor=number, server=f"198.51.100.{number}")
        nvme(machine, number, subsystem=number, server=f"203.0.113.{number}")
    for qp in machine.qps:
        qp.update(WAITING)
    machine.answer_by_programs()
    script = """if True:
        import pathlib, sys, time
        from manacheck import cli, programs
        programs.SYSTEM_PATH = sys.argv[1] + "/bin"
        sleep = time.sleep
        time.sleep = lambda seconds: (print(seconds, file=sys.stderr), sleep(seconds))
        sys.exit(cli.main(["--health", "--json"], pathlib.Path(sys.argv[1])))"""

    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run([sys.executable, "-B", "-c", script, machine.root], text=True,
                          cwd=Path(health.__file__).parents[1], capture_output=True)
    after, elapsed = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - start
    busy = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    asleep = sum(map(float, done.stderr.split()))
    print(f"{elapsed:.2f} s: {busy:.2f} s of CPU, and {asleep:.2f} s asleep")

    assert done.returncode == 1
    assert [each["state"] for each in json.loads(done.stdout)["storage"]] == ["stuck"] * 200
    assert busy + asleep < 2
