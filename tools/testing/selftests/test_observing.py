# SPDX-License-Identifier: GPL-2.0
"""What an operator sees of NFS at work and in trouble, held against the model's account."""

import json
import re
import time

import pytest

from manalab import nfs
from manalab.consumers import Nfs
from storage import await_true, rc_qps

TRACING = "/sys/kernel/debug/tracing"
WRITE = f"dd if=/dev/zero of={nfs.MOUNT}/file bs=64k count=1 oflag=direct status=none"
READ = f"dd if={nfs.MOUNT}/file of=/dev/null bs=16001 count=1 iflag=direct status=none"


class Operator:
    def __init__(self, guest):
        self.guest = guest
        self._mark = f"watching from {time.monotonic_ns()}"
        guest.run(f"""
            echo {self._mark} >/dev/kmsg
            : >{TRACING}/trace
            echo 1 >{TRACING}/events/mana_ib/enable
        """)
        self._before = self.counters()

    def counters(self):
        """The core keeps an answer for 10 ms, which is less than starting a program takes."""
        [link] = json.loads(self.guest.output("rdma -j statistic show link mana_0/1"))
        return {name: value for name, value in link.items() if name.startswith("sw_")}

    def counted(self):
        return {name: value - self._before[name] for name, value in self.counters().items()
                if value != self._before[name]}

    def log(self):
        lines = self.guest.output("dmesg -t").partition(self._mark)[2].splitlines()
        return [line for line in lines if "mana" in line]

    def events(self):
        return re.findall(r": (mana_ib_\w+: .*)", self.guest.output(f"cat {TRACING}/trace"))

    def resources(self, kind):
        shown = self.guest.output(f"rdma -j -dd resource show {kind}")
        return [{name.removeprefix("drv_"): value for name, value in entry.items()}
                for entry in json.loads(shown) if entry["ifname"] == "mana_0"]


def assert_traced(events, *patterns):
    assert not [pattern for pattern in patterns
                if not any(re.fullmatch(f"mana_ib_{pattern}", event) for event in events)]


@pytest.fixture
def operator(pair):
    mount = Nfs(pair.client, pair.server)
    mount.export()
    operator = Operator(pair.client)
    mount.connect()
    yield operator
    if pair.client.running:
        pair.client.run(f"""
            echo 0 >{TRACING}/events/mana_ib/enable
            rm -f {nfs.MOUNT}/file
            umount {nfs.MOUNT}
        """)


def test_healthy_io_is_traced_by_name_and_neither_logged_nor_counted(operator):
    operator.guest.run(f"{WRITE}; {READ}")
    [qp] = rc_qps(operator.guest)
    it = f"dev=mana_0 qp={qp['qpn']}"

    events = operator.events()
    assert_traced(
        events,
        r"cmd: pci=\S+ cmd=CREATE_RC_QP status=(0x)?0 err=0",
        f"qp_state: {it} from=RTR to=RTS",
        rf"post_recv: {it} wr_id=0x\w+ length=\d+",
        rf"post_send: {it} wr_id=\w+ opcode=REG_MR flags= length=0 last_psn=\d+",
        rf"post_send: {it} wr_id=\w+ opcode=LOCAL_INV flags=SIGNALED .*",
        r"post_send: dev=mana_0 qp=1 wr_id=\w+ opcode=SEND flags=SIGNALED length=256 .*",
        rf"cqe: dev=mana_0 cq=\d+ type=SEND_INV rq={qp['qpn']} error=NONE.*",
        r"cqe: dev=mana_0 cq=\d+ type=ARMED .*",
        rf"wc: {it} wr_id=\w+ opcode=RECV status=SUCCESS error=NONE\S+ length=\d+",
        rf"arm_psn: {it} acked_psn=\d+ armed_psn=\d+",
        r"arm_cq: dev=mana_0 cq=\d+ head=\d+")

    # Tools that read the binary buffer can name only what the formats give as numbers.
    formats = operator.guest.output(f"cat {TRACING}/events/mana_ib/*/format")
    assert not re.findall(r"\{ *(?:IB|MANA)_\w+", formats)

    assert not operator.log()
    # These also count harmless races and pauses: see Documentation/observing.rst.
    assert set(operator.counted()) <= {"sw_drop_stale", "sw_recovered_events",
                                       "sw_backstop_timeouts"}


def test_stuck_qp_shows_what_it_is_waiting_for(operator):
    guest = operator.guest

    def shown():
        [qp] = [qp for qp in operator.resources("qp") if qp["type"] == "RC"]
        return qp

    guest.run(WRITE)
    guest.model.command("qp-stall rc sq")
    writer = guest.start(WRITE)
    await_true(guest, lambda: (qp := shown())["posted_psn"] != qp["acked_psn"], "a stuck request")

    qp, [truth] = shown(), rc_qps(guest)
    assert (qp["sq_state"], qp["rq_state"]) == ("open", "open")
    assert 0 < qp["sq_used"] < qp["sq_depth"] and 0 < qp["rq_used"] <= qp["rq_depth"]
    assert qp["armed_psn"] == (qp["acked_psn"] + 1) % 2**24 == truth["armed_psn"]
    for ours, its in (("sq", "sq"), ("responder_sq", "response_sq"), ("mmq", "mmq"),
                      ("read_rq", "read_rq"), ("rq", "rq")):
        assert qp[f"{ours}_id"] == truth[its]["id"]

    [cq] = [cq for cq in operator.resources("cq") if cq["cq_id"] == qp["send_cq_id"]]
    assert (cq["cq_state"], cq["unread"]) == ("armed", 0)
    assert cq["ring_entries"] > cq["cqe"]
    fast = [mr for mr in operator.resources("mr") if mr["kind"] == "fast"]
    assert fast and all(mr["pages"] <= mr["max_pages"] for mr in fast)

    guest.model.command("qp-resume rc sq")
    writer.wait()


@pytest.mark.parametrize("fault, line", [
    ("qp-error rc rq 0x102", "receive queue: RX_TOO_LONG (0x102)"),
    ("qp-fatal rc", "unknown queue: FATAL_EVENT (0x0)"),
], ids=["error_cqe", "fatal_event"])
def test_failed_qp_logs_one_line_and_its_flush_is_counted(operator, fault, line):
    guest = operator.guest
    guest.run(WRITE)
    [qp] = rc_qps(guest)
    guest.model.command(fault)
    guest.run(WRITE)

    [logged] = operator.log()
    assert logged.endswith(f" mana_0: QP {qp['qpn']} failed: {line}")
    counted, events = operator.counted(), operator.events()
    it = f"dev=mana_0 qp={qp['qpn']}"
    assert counted["sw_failed_qps"] == 1
    assert counted.get("sw_error_cqes", 0) == ("error" in fault)
    assert counted["sw_flushed_wrs"] == sum("status=WR_FLUSH_ERR" in event for event in events)
    assert_traced(events, f"qp_state: {it} from=RTS to=ERR",
                  rf"flush: {it} queue=receive requests=\d+",
                  f"post_stopped: {it} queue=send requests=1")
    if "error" in fault:
        assert_traced(events, r"cqe: .* type=ERROR .* error=RX_TOO_LONG\(0x102\) .*",
                      rf"wc: {it} .* status=LOC_LEN_ERR error=RX_TOO_LONG\(0x102\) .*")
