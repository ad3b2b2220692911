# SPDX-License-Identifier: GPL-2.0
"""--connections and --report, on canned answers of other programs."""

import pytest

LOG = "[1.0] rocex7e1e52fffe0a0b0c: refused address 2001:db8::1\n[2.0] sda: a secret"


@pytest.fixture
def shown(machine):
    """One connection. Between the two looks, the counters in "rising" do."""
    shown = {"qp": machine.connect("rpcrdma", "192.0.2.2:20049"), "cq": machine.cqs[0],
             "rising": []}

    def count(names, value):
        for name in names:
            machine.write(machine.port / "hw_counters" / name, value)

    count(["requester_timeout", "requester_rnr_nak", "current_rate", "sw_failed_qps", "lifespan"],
          5)
    machine.answers["dmesg"] = LOG
    machine.meanwhile = lambda: count(shown["rising"], 6)
    return shown


@pytest.mark.parametrize("qp, cq, rising, words", [
    ({}, {}, ["requester_timeout"], None),
    ({"drv_armed_psn": 0}, {}, ["requester_timeout"], "are lost"),
    ({"drv_armed_psn": 0}, {}, ["requester_rnr_nak"], "peer has no receive"),
    ({"drv_armed_psn": 1, "drv_mm_pending": 1}, {}, [], "registration"),
    ({}, {"drv_unread": 1}, [], "interrupt"),
    ({}, {"drv_queues_ready": 1, "drv_cq_state": "unarmed"}, [], "does not poll"),
    ({"state": "ERR"}, {}, [], "has failed"),
    ({"drv_rq_used": 0}, {}, [], "no receive posted")])
def test_why_a_connection_is_stuck(machine, shown, qp, cq, rising, words):
    shown["qp"].update(qp)
    shown["cq"].update(cq)
    shown["rising"] = rising
    [connection] = machine.report("--connections")["adapters"][0]["connections"]
    assert (connection["consumer"], connection["address"]) == ("rpcrdma", "192.0.2.2:20049")
    assert words in connection["stuck"] if words else connection["stuck"] is None

    for argv in ([], ["--connections"], ["--consumer=nfs-client"]):
        assert machine.objections(*argv) == (
            {"nfs-client": ["no", "connection_stuck"]} if words else {})
        assert machine.run(*argv)[0] == bool(words)
    assert machine.run("--consumer=nvme-host")[0] == 0


def test_posting_is_no_progress_but_an_acknowledgment_is(machine, shown):
    qp = shown["qp"]
    qp.update(drv_acked_psn=0, drv_armed_psn=50, drv_posted_psn=60)
    machine.meanwhile = lambda: qp.update(drv_posted_psn=qp["drv_posted_psn"] + 1)
    assert machine.run()[0] == 1
    machine.meanwhile = lambda: qp.update(drv_acked_psn=1)
    assert machine.run()[0] == 0


def test_unread_completions_that_are_no_fault(machine, shown):
    shown["cq"].update(drv_unread=1)
    busy = machine.connect("nvme_rdma", "192.0.2.2:4420", drv_send_cq_id=7, drv_recv_cq_id=7)
    machine.meanwhile = lambda: busy.update(drv_posted_psn=busy["drv_posted_psn"] + 1)
    assert machine.objections() == {}

    # A queue that is polled only while it has requests out
    machine.qps.remove(busy)
    shown["cq"].update(drv_cq_state="unarmed")
    shown["qp"].update(drv_sq_used=0)
    assert machine.objections() == {}

    # As a user without CAP_NET_ADMIN sees a QP, busy or not
    shown["cq"].update(drv_cq_state="armed")
    for name in ("acked", "armed", "posted"):
        del shown["qp"][f"drv_{name}_psn"]
    assert machine.objections() == {}


def test_stuck_connection_of_a_server_or_of_an_unknown_consumer(machine):
    machine.ids.append({"ifname": "mana_0", "state": "LISTEN", "comm": "rpcrdma",
                        "src-addr": ":::20049"})
    qp = machine.connect("rpcrdma", "192.0.2.2:999", "192.0.2.1:20049", state="ERR")
    assert machine.objections() == {"nfs-server": ["no", "connection_stuck"]}

    qp.update(state="RTS")
    machine.connect("ko2iblnd", "192.0.2.2:988", state="ERR")
    assert machine.objections() == {} and machine.run()[0] == 1
    assert "A connection of ko2iblnd is stuck." in machine.says()


def test_report_has_counters_and_the_log_but_no_address(machine, shown):
    for argv in ([], ["--json"]):
        output = machine.run("--report", *argv)[1]
        assert all(word in output for word in ("rpcrdma", "sw_failed_qps", "refused address"))
        assert not any(word in output for word in ("192.", "2001", "0b0c", "secret"))
