# SPDX-License-Identifier: GPL-2.0
"""--connections and --report: the kernel's connections, and why one is stuck."""

from __future__ import annotations

import json
import re
import time
from pathlib import Path
from typing import Any

from . import counters, programs
from .report import Connection, without_addresses

_SECONDS = 10
# Longer than the shortest ACK timeout that consumers use, so that a retransmission shows
_INTERVAL = 1.5
_LOG_LINES = 100
_RELEVANT = re.compile(r"mana|infiniband|rdma|iser|\bib_|\broce", re.IGNORECASE)

Entry = dict[str, Any]


def _resources(kind: str, device: Path) -> list[Entry]:
    shown = programs.output("rdma", "-j", "-dd", "resource", "show", kind, seconds=_SECONDS)
    return [{name.removeprefix("drv_"): value for name, value in entry.items()}
            for entry in json.loads(shown or "[]") if entry.get("ifname") == device.name]


class _Sample:
    def __init__(self, device: Path) -> None:
        self.qps = {qp["lqpn"]: qp for qp in _resources("qp", device)
                    if qp["type"] == "RC" and "sq_state" in qp}
        self.cqs = {cq.get("cq_id"): cq for cq in _resources("cq", device)}
        self.counters = counters.of(device)

    def unpolled(self, cq_id: int) -> int:
        cq = self.cqs.get(cq_id, {})
        return int(cq.get("unread", 0) + cq.get("queues_ready", 0))


def _waits_for_an_ack(qp: Entry) -> bool:
    """The first look has made the driver arm a PSN, if none was."""
    def beyond_acked(name: str) -> int:
        return int(qp[name] - qp["acked_psn"]) % (1 << 24)

    return "armed_psn" in qp and 0 < beyond_acked("armed_psn") <= beyond_acked("posted_psn")


def _why_stuck(number: int, before: _Sample, after: _Sample) -> str | None:
    qp = after.qps[number]
    if qp != before.qps.get(number):
        return None

    def rises(counter: str) -> bool:
        return after.counters.get(counter, 0) > before.counters.get(counter, 0)

    for cq_id in (qp["send_cq_id"], qp["recv_cq_id"]):
        if 0 < before.unpolled(cq_id) <= after.unpolled(cq_id):
            return ("Its completions wait for an interrupt that has not come."
                    if after.cqs[cq_id].get("cq_state") == "armed" else
                    "Its consumer does not poll for its completions.")
    if qp["state"] == "ERR":
        return "It has failed, and its consumer has not released it. The kernel log may say why."
    if qp["state"] != "RTS":
        return "It is not connected yet: the peer has not answered."
    if _waits_for_an_ack(qp):
        if rises("requester_rnr_nak"):
            return "The peer has no receive posted."
        if rises("requester_timeout"):
            return "Packets or their acknowledgments are lost: look at the path and the peer."
        if "requester_timeout" not in after.counters:
            return "Its requests are not acknowledged, and the firmware does not respond."
        return ("Its requests are not acknowledged, and the adapter has counted no timeout." +
                (" A registration may be holding them up." if qp["mm_pending"] else ""))
    return None if qp["rq_used"] else "It has no receive posted, so it can get no response."


def connections(device: Path, hide: bool) -> list[Connection]:
    """Looks twice, and calls one stuck only if nothing about it has changed."""
    before = _Sample(device)
    time.sleep(_INTERVAL)
    after = _Sample(device)
    ids = {entry.get("lqpn"): entry for entry in _resources("cm_id", device)}

    def describe(number: int, qp: Entry) -> Connection:
        entry = ids.get(number, {})
        # The QP itself is in the name of rdma_cm, which made it.
        consumer = str(entry.get("comm") or qp.get("comm", "unknown")).strip("[]")
        return Connection(number, consumer, None if hide else entry.get("dst-addr"), qp["state"],
                          qp["sq_used"], qp["rq_used"], _why_stuck(number, before, after))

    return [describe(number, qp) for number, qp in sorted(after.qps.items())]


def kernel_log() -> list[str]:
    try:
        lines = programs.output("dmesg", seconds=_SECONDS).splitlines()
    except programs.Failed as error:
        return [f"The kernel log cannot be read: {error}."]
    return [without_addresses(line) for line in lines
            if _RELEVANT.search(line) and "ommand line:" not in line][-_LOG_LINES:]
