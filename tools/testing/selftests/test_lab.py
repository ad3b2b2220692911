# SPDX-License-Identifier: GPL-2.0
"""The lab's own promises, which need real guests. Each guard must be seen to fire."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from manalab import LabError, ScriptError, build, host, kernel, qemu


def test_run_prints_the_clients_output_and_exits_with_its_status(tmp_path):
    server = tmp_path / "the server's $(script)"
    server.write_text("""
        socat TCP-LISTEN:7,reuseaddr SYSTEM:'id -un; hostname' &
        wait-port tcp 7
        echo not shown
    """)
    done = subprocess.run(
        [host.LAB / "lab", "run", "--driver", "in-tree", "--server", server, "-"], text=True,
        input="socat -u TCP:$PEER:7 -; false; echo $ADDR >/dev/stderr; exit 42",
        capture_output=True)
    assert (done.stdout, done.returncode) == ("root\nserver\n192.0.2.1\n", 42), done.stderr


@pytest.mark.full
def test_a_module_reaches_a_soft_roce_server_too(tmp_path):
    module = build.module(kernel.get("stock"), host.LAB / "netvsc", "netvsc_stand_in", tmp_path)
    (tmp_path / "server").write_text("modinfo netvsc_stand_in")
    host.run(host.LAB / "lab", "run", "--peer", "rxe", "--module", module,
             "--server", tmp_path / "server", tmp_path / "server")


def test_an_emulated_guest_is_told_the_rate_of_its_tsc(pair):
    if qemu.accelerator() == "kvm":
        pytest.skip("KVM tells the guest itself")
    log = pair.client.output("cat /lab/dmesg.log")
    khz = re.search(r"tsc_early_khz=(\d+)", log)[1]
    assert f"tsc: Detected {khz[:-3]}.{khz[-3:]} MHz" in log

    def ahead():
        before = time.monotonic()
        uptime = float(pair.client.output("cat /proc/uptime").split()[0])
        return uptime - time.monotonic(), uptime - before

    first = ahead()
    time.sleep(1)
    second = ahead()
    assert second[0] - 0.1 < first[1] and first[0] - 0.1 < second[1]


def test_a_failing_script_raises_with_its_output(pair):
    with pytest.raises(ScriptError, match="exited with status 3\nwhy"):
        pair.client.run("echo why; exit 3")


def test_a_script_that_overruns_times_out_and_can_be_stopped(pair):
    job = pair.client.start("echo started; sleep 600")
    job.expect("started")
    with pytest.raises(LabError, match="timeout: waited .* for the client's script"):
        job.wait(timeout=0.2)
    assert job.stop().status == 128 + signal.SIGTERM


def test_a_kernel_warning_on_the_other_guest_ends_a_wait(pair):
    job = pair.client.start("sleep 600")
    with pytest.raises(LabError, match="kernel fault on the server: WARNING: planted"):
        pair.server.run("echo '<4>WARNING: planted' >/dev/kmsg")
        job.wait(timeout=20)
    job.stop()


def test_the_other_mana_ib_is_noticed(pair):
    pair.client.run("rmmod mana_ib; insmod /lib/modules/*/kernel/drivers/*/hw/mana/mana_ib.ko")
    with pytest.raises(LabError, match="wrong mana_ib on the client"):
        pair.verify()
    pair.client.load_driver("ours")


def test_a_guest_reaches_its_own_model(pair):
    assert json.loads(pair.client.output("model objects")) == pair.client.model.objects()
    assert pair.client.run("model no-such-command", check=False).status == 1


@pytest.mark.parametrize("peer", [pytest.param(peer, marks=pytest.mark.lab(peer=peer))
                                  for peer in ("mana", "rxe")])
def test_no_packet_crosses_while_the_link_is_down(pair, peer):
    pair.server.set_link(up=False)
    assert pair.client.run("ping -c 1 -W 0.5 $PEER", check=False).status == 1
    pair.server.set_link(up=True)
    pair.server.run("wait-rdma")
    pair.client.run("until ping -c 1 -W 1 $PEER; do :; done", timeout=30)


def test_a_model_crash_is_noticed_and_the_guest_can_restart(pair):
    boot = pair.server.output("cat /proc/sys/kernel/random/boot_id")
    os.kill(pair.server.model.process.pid, signal.SIGKILL)
    with pytest.raises(LabError, match="model crash: the server's model was killed by SIGKILL"):
        pair.client.run("sleep 5")
    pair.server.restart()
    assert pair.server.output("cat /proc/sys/kernel/random/boot_id") != boot
    pair.server.run("ping -c 1 -w 20 $PEER")
