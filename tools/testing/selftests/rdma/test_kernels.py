# SPDX-License-Identifier: GPL-2.0
"""The driver on each kernel that the lab can boot besides the stock one."""

import re

import pytest

import contract
from exchanges import rping
from manalab import build, host, kernel
from manalab.consumers import Iser, Nfs, Nvme
from manalab.errors import Unavailable
from storage import connected, round_trip
from user_programs import uverbs_test

pytestmark = pytest.mark.full

STAND_INS = ("old-core", "old-mana")
TWO_DEVICES = ("6.16", "6.17", "6.18", "7.2")
X86 = (*STAND_INS, "6.12.43", "lts", *TWO_DEVICES)
PAGE_SIZES = {"arm64": 4096, "arm64-16k": 16384, "arm64-64k": 65536}

# The second port is for raw packets. The kernel's doorbell pages follow page 16, which
# starts a CPU page of any size and would be given to one of the first few user contexts.
MODEL = ("ports=2,kernel_doorbell=17",)


def on(*names):
    return pytest.mark.parametrize("name", [
        pytest.param(name, marks=pytest.mark.lab(kernel=name, cpus=2, model=MODEL))
        for name in names])


everywhere = on(*X86, *PAGE_SIZES)


def driver_log(guest):
    return re.findall(r"mana [\d:.]+: (.*fatal event.*)", guest.output("dmesg"))


def load_again(guest, *commands):
    """From mana.ko up, after these commands to the model. The netdevs lose their addresses."""
    guest.run("rmmod mana_ib mana; dmesg --clear")
    for command in commands:
        guest.model.command(command)
    guest.run("modprobe -a mana mana_ib")


@pytest.mark.parametrize("name", ["6.12.43", "6.16", "6.17", "6.18"])
def test_remade_headers_describe_the_kernel_that_boots(name):
    """Symbol versions are copied from the image, so a module would load even if they did not."""
    def sizes(*arguments):
        rows = [line.split() for line in host.run("pahole", "--sizes", *arguments).splitlines()]
        return {(row[0], row[1]) for row in rows}

    try:
        target = kernel.get(name)
    except Unavailable as error:
        pytest.skip(error.cause)
    theirs = sizes("-F", "btf", target.image)
    ours = sizes(build.driver(target).parent / "adapter/adapter.o")
    shared = {name for name, _ in ours} & {name for name, _ in theirs}
    assert len(shared) > 200 and {"net_device", "task_struct"} < shared
    assert not {row for row in ours - theirs if row[0] in shared}


@everywhere
def test_only_a_missing_fatal_event_is_logged(pair, name):
    expected = ["mana.ko lacks the QP fatal event: only error CQEs report a failed QP"]
    assert driver_log(pair.client) == (expected if name == "old-mana" else [])


@pytest.mark.parametrize("kind, name", [
    # With slab debugging, NFS cannot mount on 6.18; see Documentation/known-issues.rst.
    pytest.param(kind, name, marks=pytest.mark.lab(kernel=name, cpus=2, model=MODEL,
                                                   slub_debug=(kind, name) != (Nfs, "6.18")))
    for kind in (Nfs, Nvme) for name in (*X86, *PAGE_SIZES)])
def test_storage_returns_what_was_written(pair, name, kind):
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer)


@on("lts", "old-core")
def test_iser_returns_what_was_written(pair, name):
    with connected(Iser(pair.client, pair.server)) as consumer:
        round_trip(consumer)


@everywhere
def test_rping_verifies_its_data(pair, name, libmana_56):
    rping((pair.client, pair.server), 10, 5000, pair.server.address)


@everywhere
def test_the_consumer_contract_holds(pair, name):
    # That case writes no error CQE, and this mana.ko drops the event.
    unheard = {"fatal_event_alone_flushes_both_queues"} if name == "old-mana" else set()
    failures = contract.finish(contract.start(pair.client))
    assert failures.keys() == unheard, failures


@on(*STAND_INS)
def test_the_fallbacks_win_their_races(pair, name):
    """A fatal event would take the QP to ERR before the poll finds the error."""
    guest = pair.client
    usual = guest.model.command("options")["error_report"]
    guest.model.set(error_report="cqe")
    for _ in range(5):
        contract.check(guest, "*_behind", "no_handler_runs_*", "error_does_not_outlive_*")
    guest.model.set(error_report=usual)


@on(*X86)
@pytest.mark.parametrize("arguments", ["reuse", "isolation", "malformed 1 500"])
def test_raw_packets_and_user_verbs_work_and_leave_nothing(pair, name, arguments):
    before = pair.client.model.objects()
    pair.client.run(f"{uverbs_test(pair.client)} {arguments}")
    assert pair.client.model.objects() == before


@on(*TWO_DEVICES)
def test_each_device_refuses_bad_commands(pair, name):
    pair.client.run(f"{uverbs_test(pair.client)} refusals")


@on(*PAGE_SIZES)
def test_no_process_maps_a_doorbell_of_the_kernel(pair, name):
    guest = pair.client
    command = f"{uverbs_test(guest)} doorbells 20"
    before = guest.model.objects()
    assert guest.output(command) == f"pages of {PAGE_SIZES[name]} bytes"
    assert guest.model.objects() == before
    pair.verify()

    # The in-tree driver takes any page, which shows that the model would notice.
    guest.load_driver("in-tree")
    with guest.provoking_violations():
        guest.run(command)
        rules = {line.partition(":")[0] for line in guest.model.take_violations()}
    assert rules == (set() if name == "arm64" else {"doorbell-queue"})
    guest.load_driver("ours")


# These leave the client without addresses, so each ends its pair.

@on("6.12.43", "6.17")
def test_a_port_that_failed_to_probe_is_left_out(pair, name):
    load_again(pair.client, "refuse query_port 2")
    assert pair.client.output("ls /sys/class/net") == "eth0\nlo"
    assert set(pair.client.output("ls -d /sys/class/infiniband/*/ports/* | xargs -n1 basename")
               .split()) == {"1"}
    pair.client.run("ibv_devinfo")
    pair.verify()
    pair.close()


@on("old-mana")
def test_without_any_report_of_failures_there_are_raw_packets_only(pair, name):
    load_again(pair.client, "set error_cqe=0")
    assert driver_log(pair.client) == [
        "no RoCE: mana.ko lacks the QP fatal event, and the firmware lacks error CQEs"]
    assert pair.client.output("ls /sys/class/infiniband") == "manae_0"
    pair.verify()
    pair.close()
