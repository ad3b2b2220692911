# SPDX-License-Identifier: GPL-2.0
"""The driver on Linux 6.12, where one device has both RoCE and raw packets."""

import json
import re

import pytest

import user_survey
from user_programs import SOURCE, TWO_PORTS, uverbs_test

pytestmark = [pytest.mark.full, pytest.mark.lab(kernel="lts", model=TWO_PORTS, cpus=2)]


def run(guest, arguments):
    before = guest.model.objects()
    output = guest.output(f"{uverbs_test(guest)} {arguments}", timeout=600)
    assert guest.model.objects() == before
    return output


def test_there_is_one_device_with_roce_on_its_first_port(pair):
    guest = pair.client
    assert guest.output("uname -r").startswith("6.12.")
    assert guest.output("ls /sys/class/infiniband") == "mana_0"
    assert guest.output("cd /sys/class/infiniband/mana_0/ports; ls -d */gids/0") == "1/gids/0"


def test_every_verb_of_the_newer_kernel_works_too(pair):
    pair.client.run("echo 1 >/proc/sys/vm/nr_hugepages")
    steps = dict(line.split("\t")[:2] for line in run(pair.client, "survey").splitlines())
    pair.client.run("echo 0 >/proc/sys/vm/nr_hugepages")
    for step in ("UC QP", "dma-buf MR", "device MR", "zero-based MR"):
        assert steps[f"mana_0: use and destroy the {step}"] == "ok"


@pytest.mark.parametrize("arguments", ["mended mixed_kinds", "extended", "malformed 1 2000"])
def test_programs_work_or_are_refused_and_leave_nothing(pair, arguments):
    run(pair.client, arguments)


def test_raw_and_roce_qps_are_all_listed(pair):
    qps = json.loads(run(pair.client, "mended resources").split("===")[0])
    assert sorted(qp["type"] for qp in qps) == ["GSI", "RAW_PACKET", "RAW_PACKET", "RC", "UC"]


def test_the_driver_raises_port_events_itself(pair):
    events = pair.client.start("stdbuf -oL ibv_asyncwatch -d mana_0")
    events.expect("async event FD")
    pair.client.run("ip link set eth1 up; ip link set eth1 down")
    events.expect(r"IBV_EVENT_PORT_ERR \(\d+\), port 2")
    events.stop()
    assert re.findall(r"IBV_EVENT_PORT_(\w+)", events.output) == ["ACTIVE", "ERR"]


def test_unloading_under_programs_gives_everything_back(pair):
    guest = pair.client
    programs = [guest.start(f"{uverbs_test(guest)} removal {kind}") for kind in ("rc", "raw")]
    for program in programs:
        program.expect("posting")
    guest.run("rmmod mana_ib; touch /run/uverbs-test.removed")
    for program in programs:
        program.wait()
    assert guest.model.objects() == guest.ethernet_objects
    guest.run("rm /run/uverbs-test.removed; modprobe mana_ib; wait-rdma")


def test_programs_keep_what_the_in_tree_driver_gave_them(pair):
    in_tree, ours = user_survey.take(pair.client)
    user_survey.check_listed(user_survey.changed_offers(in_tree, ours),
                             user_survey.read_differences(SOURCE / "differences-lts.txt"))
    for record in (in_tree, ours):
        assert record.values["mana_0: use and destroy the MR with a long list"] == "ok"
        assert all(map(int, record.values["manae_0: frames by queue"].split()))


def test_without_an_rnic_there_are_raw_packets_only(pair):
    guest = pair.client
    guest.run("rmmod mana_ib mana")
    guest.model.set(rnic=0)
    guest.run("modprobe -a mana mana_ib")
    assert guest.output("ls /sys/class/infiniband") == "manae_0"
    assert "SUPPORT_RAW_PACKET" in guest.output("ibv_devinfo -v")
    pair.verify()
    pair.close()
