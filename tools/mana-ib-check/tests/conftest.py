# SPDX-License-Identifier: GPL-2.0
"""A machine made of files, on which everything works until a test breaks it."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from manacheck import cli, health, programs  # noqa: E402

RUN = programs.output
RELEASE = os.uname().release
MODULES = ["kernel/net/sunrpc/xprtrdma/rpcrdma.ko.xz", "kernel/fs/nfs/nfs.ko.xz",
           "kernel/fs/nfsd/nfsd.ko.xz", "kernel/ib_iser.ko.zst", "kernel/ib_isert.ko",
           "kernel/nvme-rdma.ko.xz", "kernel/nvmet-rdma.ko.xz", "kernel/ib_srp.ko",
           "kernel/ib_srpt.ko", "kernel/rds_rdma.ko", "kernel/cifs.ko", "kernel/ksmbd.ko",
           "kernel/rnbd-client.ko", "kernel/rnbd-server.ko", "kernel/smc.ko", "kernel/9p.ko",
           "kernel/9pnet_rdma.ko", "updates/dkms/mana_ib.ko.xz"]
LIMITS = dict(max_qp=4096, max_qp_wr=16384, max_send_sge=29, max_recv_sge=15,
              max_inbound_reads=16, max_outbound_reads=16)
NO_GID = ":".join(["0000"] * 8)
GIDS = ["fe80:0000:0000:0000:7e1e:52ff:fe0a:0b0c", NO_GID,
        "0000:0000:0000:0000:0000:ffff:c000:0201", "2001:0db8:0000:0000:0000:0000:0000:0001"]


def interface(name, *addresses, link=None, scope="global", **flags):
    return {"ifname": name, "link": link,
            "addr_info": [{"local": address, "scope": scope, **flags} for address in addresses]}


class Machine:
    def __init__(self, root, capsys):
        self.root = root
        self.capsys = capsys
        self.modules = root / "lib/modules" / RELEASE
        self.config = root / f"boot/config-{RELEASE}"
        self.write(self.config, "CONFIG_CIFS_SMB_DIRECT=y\nCONFIG_SMB_SERVER_SMBDIRECT=y")
        self.write("sys/module/mana_ib/version", "1.0.0")
        self.list_modules()
        # What programs print, by their arguments. With any others they fail.
        self.answers = {"ip -j address show": [interface("lo", "127.0.0.1", scope="host"),
                                               interface("eth0", "192.0.2.1", "2001:db8::1")]}
        self.write("sys/class/infiniband/mana_0/node_type", "1: CA")
        self.qps, self.cqs, self.ids = [], [], []
        for kind, entries in (("qp", self.qps), ("cq", self.cqs), ("cm_id", self.ids)):
            self.answers[f"rdma -j -dd resource show {kind}"] = entries
        # What happens between two looks, and the seconds that the command has waited for that
        self.meanwhile = lambda: None
        self.slept = 0
        self.write("sys/bus/pci/devices/0000:00:08.0/vendor", "0x1414")
        self.write("sys/bus/pci/devices/0000:00:08.0/device", "0x5353")
        self.function = self.add_adapter("7870:00:00.0", "mana_0")
        self.device = self.function / "infiniband/mana_0"
        self.port = self.device / "ports/1"

    def write(self, path, text):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def remove(self, path):
        path = self.root / path
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def list_modules(self, without="?", extra=()):
        paths = [path for path in MODULES if without not in path] + list(extra)
        self.write(self.modules / "modules.dep",
                   "\n".join(f"{path}: kernel/ib_core.ko kernel/ib_srp.ko" for path in paths))

    def bind(self, device, driver):
        device.mkdir(parents=True, exist_ok=True)
        (device / "driver").unlink(missing_ok=True)
        (device / "driver").symlink_to(f"../../drivers/{driver}")

    def add_adapter(self, address, name):
        function = self.root / "sys/bus/pci/devices" / address
        self.write(function / "vendor", "0x1414")
        self.write(function / "device", "0x00ba")
        self.bind(function, "mana")
        self.bind(function / "mana.rdma.0", "mana_ib")
        self.bind(function / "mana.eth.0", "mana_ib")
        self.write(function / "infiniband/a_raw_device/ports/1/state", "4: ACTIVE")
        device = function / "infiniband" / name
        for key, value in dict(LIMITS, features="0x8000c3f0", page_sizes="0x40201000").items():
            self.write(device / "firmware" / key, value)
        self.add_port(device, 1)
        return function

    def add_port(self, device, number, netdev="eth0"):
        port = device / f"ports/{number}"
        self.write(port / "state", "4: ACTIVE")
        self.write(port / "cap_mask", "0x04010000")
        for index, gid in enumerate(GIDS):
            self.write(port / f"gids/{index}", gid)
            if gid != NO_GID:
                self.write(port / f"gid_attrs/ndevs/{index}", netdev)
        self.write(device.parents[1] / f"net/enP1s{number}/dev_port", number - 1)
        self.write(device.parents[1] / f"net/enP1s{number}/mtu", 1500)
        return port

    def install(self, path, **info):
        """Have modprobe find this mana_ib, of which modinfo says that."""
        self.list_modules(without="mana_ib", extra=[path])
        self.answers[f"modinfo {self.modules / path}"] = "".join(
            f"{key + ':':16}{value}\n" for key, value in dict(info, name="mana_ib").items())

    def connect(self, module, peer, source="192.0.2.1:50000", **details):
        """Returns the QP of a new, idle connection, which has a CQ of its own."""
        number = len(self.qps) + 7
        self.qps.append(dict(
            ifname="mana_0", port=1, lqpn=number, type="RC", state="RTS", comm="rdma_cm",
            drv_sq_state="open", drv_sq_used=2, drv_rq_used=9, drv_send_cq_id=number,
            drv_recv_cq_id=number, drv_mm_pending=0, drv_acked_psn=0xffffff,
            drv_armed_psn=0xffffff, drv_posted_psn=1) | details)
        self.cqs.append(dict(ifname="mana_0", drv_cq_id=number, drv_cq_state="armed", drv_unread=0,
                             drv_queues_ready=0))
        self.ids.append({"ifname": "mana_0", "port": 1, "lqpn": number, "state": "CONNECT",
                         "comm": module, "src-addr": source, "dst-addr": peer})
        return self.qps[-1]

    def sleep(self, seconds):
        self.slept += seconds
        self.meanwhile()

    def output(self, program, *arguments, **options):
        if program in ("cat", "modprobe", "rmmod"):
            return RUN(program, *arguments, **options)
        answer = self.answers.get(" ".join([program, *arguments]),
                                  programs.Missing(f"there is no {program}"))
        if isinstance(answer, Exception):
            raise answer
        return answer if isinstance(answer, str) else json.dumps(answer)

    def answer_by_programs(self):
        """For a command in a process of its own, which must take bin/ for SYSTEM_PATH"""
        for command, answer in self.answers.items():
            program = command.split()[0]
            self.write(f"answers/{command}", json.dumps(answer))
            self.write(f"bin/{program}", f'#!/bin/sh\nexec cat "{self.root}/answers/{program} $*"')
            (self.root / "bin" / program).chmod(0o755)

    def says(self, *argv):
        return " ".join(self.run(*argv)[1].split())

    def run(self, *argv):
        status = cli.main(list(argv), self.root)
        return status, self.capsys.readouterr().out

    def report(self, *argv):
        status, output = self.run("--json", *argv)
        report = json.loads(output)
        assert status == {"yes": 0, "no": 1, "unknown": 3}[report["verdict"]]
        return report

    def objections(self, *argv):
        """The verdict and codes of each consumer that does not get a plain yes"""
        return {consumer["name"]: [consumer["verdict"], *(p["code"] for p in consumer["problems"])]
                for consumer in self.report(*argv)["consumers"]
                if consumer["verdict"] != "yes" or consumer["problems"]}

    def refuses(self, code, *sentences, verdict="no", argv=()):
        """No consumer works, for this one reason."""
        objections = self.objections(*argv)
        assert len(objections) == 15 and set(map(tuple, objections.values())) == {(verdict, code)}
        text = " ".join(self.run(*argv)[1].split())
        assert text.endswith(f"Verdict: {verdict}")
        for sentence in sentences:
            assert text.count(sentence) == 1, text


@pytest.fixture
def machine(tmp_path, capsys, monkeypatch):
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGPIPE)}
    machine = Machine(tmp_path, capsys)
    monkeypatch.setattr(programs, "output", machine.output)
    monkeypatch.setattr(programs, "SYSTEM_PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(health, "time", SimpleNamespace(sleep=machine.sleep))
    yield machine
    for number, handler in handlers.items():
        signal.signal(number, handler)
