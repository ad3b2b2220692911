# SPDX-License-Identifier: GPL-2.0
"""--connections, --report and --prometheus, on canned answers of other programs."""

import json
from types import SimpleNamespace

import pytest

from manacheck import live, programs

QP = dict(ifname="mana_0", lqpn=7, type="RC", state="RTS", comm="rdma_cm", drv_sq_state="open",
          drv_sq_used=2, drv_rq_used=9, drv_send_cq_id=1, drv_recv_cq_id=1, drv_mm_pending=0,
          drv_acked_psn=0xffffff, drv_armed_psn=0xffffff, drv_posted_psn=1)
CQ = dict(ifname="mana_0", drv_cq_id=1, drv_cq_state="armed", drv_unread=0, drv_queues_ready=0)
LOG = "[1.0] rocex7e1e52fffe0a0b0c: refused address 2001:db8::1\n[2.0] sda: a secret"


@pytest.fixture
def shown(machine, monkeypatch):
    """What "rdma" prints. Between the two looks, the counters in "rising" do."""
    shown = {"qp": dict(QP), "cq": dict(CQ), "rising": [],
             "cm_id": {"ifname": "mana_0", "lqpn": 7, "comm": "rpcrdma",
                       "dst-addr": "192.0.2.2:20049"}}
    real = programs.output

    def output(program, *arguments, **options):
        if program == "rdma":
            return json.dumps([shown[arguments[-1]]])
        return LOG if program == "dmesg" else real(program, *arguments, **options)

    def count(names, value):
        for name in names:
            machine.write(machine.port / "hw_counters" / name, value)

    count(["requester_timeout", "requester_rnr_nak", "current_rate", "sw_failed_qps", "lifespan"],
          5)
    monkeypatch.setattr(programs, "output", output)
    monkeypatch.setattr(live, "time", SimpleNamespace(sleep=lambda _: count(shown["rising"], 6)))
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


def test_report_has_counters_and_the_log_but_no_address(machine, shown):
    for argv in ([], ["--json"]):
        output = machine.run("--report", *argv)[1]
        assert all(word in output for word in ("rpcrdma", "sw_failed_qps", "refused address"))
        assert not any(word in output for word in ("192.", "2001", "0b0c", "secret"))


def test_prometheus_keeps_our_counters_without_the_firmware(machine, shown):
    status, output = machine.run("--prometheus")
    assert status == 0 and "lifespan" not in output
    assert '# TYPE mana_ib_current_rate gauge\nmana_ib_current_rate{device="mana_0"} 5\n' in output
    assert 'mana_ib_firmware_up{device="mana_0"} 1\n' in output

    (machine.port / "hw_counters/tx_bytes").mkdir()
    output = machine.run("--prometheus")[1]
    assert 'mana_ib_sw_failed_qps_total{device="mana_0"} 5\n' in output
    assert 'mana_ib_firmware_up{device="mana_0"} 0\n' in output and "requester" not in output

    machine.remove(machine.function)
    assert machine.run("--prometheus") == (0, "# TYPE mana_ib_devices gauge\nmana_ib_devices 0\n")
