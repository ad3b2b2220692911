# SPDX-License-Identifier: GPL-2.0
"""mana-ib-check, as it is installed, on the model. Its unit tests are beside its source."""

import pytest

import contract
from checking import COMMAND, NO, UNKNOWN, YES, assert_says, codes, install, report
from manalab.channel import wait_for

pytestmark = pytest.mark.lab(**contract.MACHINES)

# The lab's kernels need not have SMB Direct, and its guests never have the modules.
LOADABLE = {"nfs-client", "nfs-server", "iser-initiator", "iser-target", "nvme-host",
            "nvme-target", "srp-initiator", "srp-target", "rds", "9p-client"}


@pytest.fixture
def guest(pair):
    """The client, with the command installed and the test module not loaded."""
    guest = install(pair.client)
    before = guest.model.command("options")
    yield guest
    if pair.guests:
        after = guest.model.command("options")
        if changed := {name: value for name, value in before.items() if after[name] != value}:
            contract.probe_again(guest, **changed)


def assert_clean(guest, objects):
    assert guest.output("ls /sys/kernel/tracing/instances; "
                        "ls /sys/module | grep -c ^mana_ib_loopback || :") == "0"
    assert guest.model.objects() == objects


def differences(found):
    loopback = found["adapters"][0]["loopback"]
    assert {test["result"] for test in loopback["tests"]} == {"passed"}, loopback["tests"]
    return {probe["name"]: probe["observed"] for probe in loopback["probes"]
            if probe["result"] != "expected"}


def test_healthy_adapter_passes_and_behaves_as_expected(guest):
    objects, before = guest.model.objects(), guest.model.counters()
    found = report(guest, YES, "--loopback")
    assert not differences(found)
    assert {c["name"] for c in found["consumers"] if c["verdict"] == "yes"} == LOADABLE

    adapter, = found["adapters"]
    assert adapter["rdma_device"] == guest.rdma_device
    assert {"extended_wqe", "pow2_sq"} < set(adapter["firmware"]["features"])
    assert adapter["firmware"]["limits"]["max_qp"] == 4096
    assert adapter["ports"] == [{
        "number": 1, "active": True, "connection_manager": True, "netdev": "eth0", "mtu": 1500,
        "path_mtu": 1024, "gids": adapter["ports"][0]["gids"] | {"ipv4": 1, "ipv6": 1},
        "free_gids": 16 - sum(adapter["ports"][0]["gids"].values())}]
    for kind in ("tx_send_requests", "tx_write_requests", "tx_read_requests", "reg_mr",
                 "local_inv", "remote_inv"):
        assert guest.model.counters()[kind] > before[kind]
    assert_clean(guest, objects)


NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


@pytest.mark.full
def test_reading_needs_no_root_and_loopback_says_that_it_does(guest):
    guest.run(f"install -m 755 {COMMAND} /run/mana-ib-check")
    created = guest.model.counters()["rc_qps_created"]
    result = guest.run(f"cd /; {NOBODY} /run/mana-ib-check")
    assert "Verdict: yes, from reading alone." in result.output
    result = guest.run(f"cd /; {NOBODY} /run/mana-ib-check --loopback", check=False)
    assert result.status == UNKNOWN and "needs root" in result.output, result.output
    assert guest.model.counters()["rc_qps_created"] == created


@pytest.mark.full
def test_firmware_without_the_extended_format(guest):
    contract.probe_again(guest, extended_wqe=0)
    assert_says(guest, NO, "The firmware lacks the extended WQE format", "--loopback")


@pytest.mark.full
def test_firmware_that_refuses_rc(guest):
    objects = guest.model.objects()
    guest.model.command("refuse create_rc_qp")
    assert_says(guest, NO, "The firmware refuses RC queue pairs", "--loopback")
    assert guest.model.command("faults clear") == {"waiting": 0, "fired": 1}
    assert_clean(guest, objects)


@pytest.mark.full
@pytest.mark.lab(kernel_args=("swiotlb=force",))
def test_bounce_buffers(guest):
    assert_says(guest, NO, "cannot work with those", "--consumer rnbd-server")
    assert not differences(report(guest, YES, "--consumer nfs-server --loopback"))


@pytest.mark.full
def test_in_tree_module(guest):
    guest.load_driver("in-tree")
    assert_says(guest, NO, "The loaded mana_ib is the kernel's own")
    guest.load_driver("ours")


@pytest.mark.full
def test_link_down(guest):
    guest.set_link(False)
    guest.run("until grep -q DOWN /sys/class/infiniband/$RDMA_DEV/ports/1/state; do :; done")
    assert_says(guest, NO, "The link of port 1 is down.")
    guest.set_link(True)
    guest.run("wait-rdma")


# Between them, these flip each probe for which the model has an option. Nothing else may move.
FLIPS = {
    "keys": (dict(invalidate_free="fails", mmq_cqe="all", error_cqes=3, error_psn="last",
                  nak_arm=1, id_reuse="late", error_report="cqe"),
             dict(invalidating_a_free_mr="fails", cqe_for_unsignaled_registration="written",
                  error_cqes="several", error_psn="last", cqe_for_a_nak="written",
                  qp_number_reuse="later", fatal_event="none")),
    "queues": (dict(qp_access=0, ud_cqe="all", stop_cqes="none", early_arm=100, ack_floor_ms=0,
                    local_fault="at_once", error_psn="outside"),
               dict(qp_access_flags="ignored", cqe_for_unsignaled_datagram="written",
                    cqe_on_stop="none", cqe_short_of_the_arm="written", short_ack_timeout="kept",
                    local_fault="at_once", error_psn="outside")),
    "tags": (dict(invalidate_checks_tag=0), dict(invalidating_by_another_tag="succeeds")),
    "no_error_cqes": (dict(error_cqe=0),
                      dict(error_cqes="none", error_psn=None, cqe_on_stop="none")),
}


@pytest.mark.full
@pytest.mark.parametrize("options, flipped", FLIPS.values(), ids=FLIPS)
def test_probes_report_what_is_flipped_in_the_model(guest, options, flipped):
    contract.probe_again(guest, **options)
    assert differences(report(guest, YES, "--loopback")) == flipped


@pytest.mark.full
def test_port_that_does_not_hear_itself_gets_no_verdict_and_time_is_kept(guest):
    objects = guest.model.objects()
    guest.model.set(loss=100)
    assert codes(report(guest, UNKNOWN, "--loopback")) == ["no_loopback"]
    assert_says(guest, UNKNOWN, "ran out of time", "--loopback --timeout 2")
    assert_clean(guest, objects)


@pytest.mark.full
@pytest.mark.parametrize("signal, status, until", [
    ("INT", 130, "/dev/mana_ib_loopback"),
    ("TERM", 143, "/sys/kernel/tracing/instances/mana-ib-check"),
], ids=["testing", "probing"])
def test_interrupted_run_cleans_up(guest, signal, status, until):
    objects = guest.model.objects()
    # Without job control, a shell has its background jobs ignore SIGINT.
    result = guest.run(f"""
        env --default-signal {COMMAND} --loopback &
        until [[ -e {until} ]]; do sleep 0.05; done
        kill -s {signal} $!
        wait $!""", check=False)
    assert result.status == status and "Verdict" not in result.output, result.output
    assert_clean(guest, objects)


@pytest.mark.full
def test_case_outlives_a_killed_run_and_releases_what_it_has(guest):
    objects = guest.model.objects()
    # The first case now waits until it gives up.
    guest.model.set(loss=100, ack_floor_ms=60000)
    connected = guest.model.counters()["rc_qps_connected"]
    job = guest.start(f"{COMMAND} --loopback & echo $! >/run/check.pid; wait $!")
    wait_for(lambda: guest.model.counters()["rc_qps_connected"] > connected, "the first case",
             60 * guest.kernel.slowdown, guest.check)
    guest.run("kill -s KILL $(</run/check.pid)")
    assert job.wait(check=False).status == 137
    guest.run("until rmmod mana_ib_loopback; do sleep 1; done")
    assert_clean(guest, objects)


@pytest.mark.full
def test_adapter_without_an_rnic(pair, guest):
    guest.model.set(rnic=0)
    guest.run("rmmod mana_ib mana; modprobe -a mana mana_ib")
    assert_says(guest, NO, "The adapter has no RDMA function")
    pair.verify()
    pair.close()
