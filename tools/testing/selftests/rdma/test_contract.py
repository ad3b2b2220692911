# SPDX-License-Identifier: GPL-2.0
"""What kernel consumers assume of the driver. The cases themselves are in consumer/."""

import re
import time

import pytest

import contract
from manalab import libmana

pytestmark = pytest.mark.lab(**contract.MACHINES)

THREAD_DOMAIN = "/sys/module/rdma_consumer/parameters/thread_domain"
CONSUMER = "/sys/module/rdma_consumer/parameters/consumer"
BACKSTOPS = "/sys/class/infiniband/$RDMA_DEV/ports/1/hw_counters/sw_backstop_timeouts"


def full(seeds):
    return [pytest.param(seed, marks=pytest.mark.full) for seed in seeds]


# Where Soft-RoCE itself departs from the contract
RXE_DIFFERS = {
    "impossible_regions_are_refused": "it makes an MR of no pages",
    "bad_lkey_fails_its_request_and_flushes_the_rest": "a local fault is reported as a flush",
    "failed_datagram_is_reported": "the same",
    "message_too_long_fails_at_both_ends": "it reports a QP operation error",
    "flushed_requests_keep_their_opcodes": "a flush has no opcode",
    "bad_moves_are_refused_and_change_nothing": "it takes a path MTU of 0",
    "reset_forgets_requests_and_unread_completions": "completions stay in the CQ",
    "destroyed_qp_leaves_nothing_in_a_shared_cq": "the same",
    "controlled_qkey_stands_for_the_senders_own": "it sends the Q_Key as given",
    "bad_datagrams_are_refused_and_change_nothing": "it takes one longer than the MTU",
    "datagram_qp_takes_the_drain_marker": "it refuses a WRITE on UD even in ERR",
}
# Likewise, but it hangs or the outcome depends on timing, so these do not run there
RXE_UNFIT = {
    "completions_wait_for_an_earlier_send": "a retry runs REG_MR again, which then fails",
    "memory_requests_behind_unsignaled_sends_complete_unprompted": "the same",
    "random_verbs_from_several_threads_complete_as_posted": "the same",
    "drain_marker_fits_in_a_full_queue": "no slot is spare, unless its flush has run first",
    "error_does_not_outlive_a_reset_or_a_destroy": "a QP can enter ERR after its reset",
    "solicited_arming_wakes_for_solicited_receives_and_errors": "a flush is not solicited",
    "handler_may_poll_and_arm_and_runs_once_at_a_time": "the handler runs under the CQ's lock",
    "event_during_free_cq_leaves_no_poller_behind": "the same",
}


@pytest.fixture
def adapter(pair):
    """The client, whose model gets its usual options back afterwards."""
    before = pair.client.model.command("options")
    yield pair.client
    if pair.guests:
        after = pair.client.model.command("options")
        if changed := {name: value for name, value in before.items() if after[name] != value}:
            contract.probe_again(pair.client, **changed)


def check_in_thread_domain(guest):
    contract.load(guest)
    guest.run(f"echo Y >{THREAD_DOMAIN}")
    contract.check(guest)
    guest.run(f"echo N >{THREAD_DOMAIN}")


def test_contract_holds_in_a_thread_domain_and_soft_roce_agrees_with_the_cases(pair):
    on_rxe = contract.start(pair.server, without=RXE_UNFIT)
    check_in_thread_domain(pair.client)
    assert contract.finish(on_rxe).keys() == RXE_DIFFERS.keys(), on_rxe.output


@pytest.mark.parametrize("seed", [1, 2, *full([0, *range(3, 51)])])
def test_contract_holds_on_worst_case_hardware(adapter, seed):
    contract.probe_again(adapter, seed=seed)
    contract.check(adapter)


@pytest.mark.full
@pytest.mark.parametrize("seed", [1, 2])
def test_contract_holds_in_a_thread_domain_on_worst_case_hardware(adapter, seed):
    contract.probe_again(adapter, seed=seed)
    check_in_thread_domain(adapter)


def check_with_sends_deferred(guest, consumer, *patterns):
    contract.load(guest)
    guest.run(f"printf {consumer} >{CONSUMER}")
    try:
        contract.check(guest, *patterns)
    finally:
        guest.run(f"printf rdma_consumer >{CONSUMER}")
    assert int(guest.output(f"cat {BACKSTOPS}")), "nothing was deferred"


# The first needs a SEND's completion with the next receive, and the second only for room.
DEFERRING = ["rpcrdma", "ib_iser"]


@pytest.mark.parametrize("seed", [1, *full([0, *range(2, 11)])])
@pytest.mark.parametrize("consumer", DEFERRING)
def test_contract_holds_with_sends_deferred(adapter, consumer, seed):
    contract.probe_again(adapter, seed=seed)
    check_with_sends_deferred(adapter, consumer)


@pytest.mark.full
@pytest.mark.parametrize("trouble", [{"loss": 1}, {"delay": 5, "delay_us": 10000},
                                     {"ack_late_us": 1000}], ids=str)
@pytest.mark.parametrize("consumer", DEFERRING)
def test_no_deferred_send_is_lost_on_a_bad_network(adapter, consumer, trouble):
    contract.probe_again(adapter, **trouble)
    check_with_sends_deferred(adapter, consumer, "hundreds_of_qps_*")


@pytest.mark.full
def test_teardown_under_load_is_clean_across_reloads(adapter):
    for _ in range(2):
        contract.check(adapter, "no_handler_runs_*", "destroyed_qp_*")
        contract.probe_again(adapter, seed=0)


def rping(pair):
    """Connect through the connection manager, and carry verified data."""
    with libmana.lenient_doorbells(pair):
        server = pair.server.start("rping -s -V -C 2 & wait-port rdma 7174; echo ready; wait $!")
        server.expect("ready")
        client = pair.client.start("stdbuf -oL rping -c -a $PEER -V -v -C 2")
        client.expect("ping data: rdma-ping-1:")
        server.wait()
        # It waits for a flush of its last receive, which needs error CQEs.
        client.stop()


@pytest.mark.parametrize("lacking, named", [
    pytest.param(["extended_wqe"], "the extended WQE format", id="format", marks=pytest.mark.full),
    pytest.param(["pow2_sq"], "power-of-two", id="queues"),
    pytest.param(["extended_wqe", "pow2_sq"], "format and", id="both", marks=pytest.mark.full),
])
def test_firmware_without_kernel_rc_says_so_once_and_serves_the_rest(pair, adapter, lacking, named):
    adapter.run("dmesg --clear")
    contract.probe_again(adapter, **dict.fromkeys(lacking, 0))
    contract.check(adapter, "fast_registration_is_advertised_*", "datagram_*")
    rping(pair)
    lines = re.findall(r".*mana.*", adapter.output("dmesg"))
    assert len(lines) == 1 and "no kernel RC QPs" in lines[0] and named in lines[0], lines


# Nobody listens there, so the peer's connection manager answers with a rejection.
KNOCK = "rping -c -a $PEER -p 9"


def wait_for_gsi(guest, ready):
    deadline = time.monotonic() + 10 * guest.kernel.slowdown
    while True:
        gsi = next(qp for qp in guest.model.command("qps")["qps"] if qp["type"] == "gsi")
        if ready(gsi):
            return
        assert time.monotonic() < deadline, gsi
        time.sleep(0.02)


def is_running(qp):
    return qp["state"].upper() == "RTS"


def has_sends(qp):
    return qp["sq"]["head"] != qp["sq"]["tail"]


@pytest.mark.parametrize("seed", [0, *full([1, 2])])
def test_connections_work_again_after_each_error_on_the_gsi_qp(pair, adapter, seed):
    if seed:
        contract.probe_again(adapter, seed=seed)
    model = adapter.model

    for fault in ("qp-error gsi sq", "qp-error gsi rq", "qp-fatal gsi"):
        model.command(fault)
        wait_for_gsi(adapter, is_running)
        assert "REJECTED" in adapter.run(KNOCK, check=False).output, fault

    # This time a connection request is the send that fails, and the core repeats it.
    model.command("qp-stall gsi sq")
    victim = adapter.start(KNOCK)
    wait_for_gsi(adapter, has_sends)
    model.command("qp-error gsi sq")
    model.command("qp-resume gsi sq")
    assert "REJECTED" in victim.wait(check=False).output
    rping(pair)


# The driver's own teardown may take one firmware timeout, here a second, and five more.
REMOVAL_SECONDS = 1 + 5


def remove_while_connecting(guest, kill_firmware):
    guest.model.command("qp-stall gsi sq")
    clients = guest.start(f"for _ in 1 2 3 4; do {KNOCK} & done; wait")
    wait_for_gsi(guest, lambda qp: qp["sq"]["tail"] - qp["sq"]["head"] >= 4 * 96)
    if kill_firmware:
        for command in ("set timeout_ms=1000", "event timeout", "firmware dead-but-ethernet"):
            guest.model.command(command)
    start = time.monotonic()
    guest.run("adapter unbind", timeout=30)
    assert time.monotonic() - start < REMOVAL_SECONDS * guest.kernel.slowdown
    clients.wait(30, check=False)


def test_removal_ends_although_connection_requests_never_complete(adapter):
    remove_while_connecting(adapter, kill_firmware=False)
    contract.probe_again(adapter, seed=0)


# These leave the adapter dead, so each ends its pair.

@pytest.mark.full
def test_removal_ends_with_connection_requests_stuck_and_firmware_dead(pair):
    remove_while_connecting(pair.client, kill_firmware=True)
    pair.verify()
    pair.close()


def test_removal_completes_every_request_with_firmware_dead(pair):
    contract.check(pair.client, "removal_completes_every_request_with_firmware_dead")
    pair.verify()
    pair.close()
