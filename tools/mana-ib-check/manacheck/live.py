# SPDX-License-Identifier: GPL-2.0
"""The kernel's RDMA connections and listeners, why a connection is stuck, and the kernel's log."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import counters, programs
from .network import Endpoint
from .report import Connection, without_addresses

_LOG_LINES = 100
_RELEVANT = re.compile(r"mana|infiniband|rdma|iser|\bib_|\broce", re.IGNORECASE)

Entry = dict[str, Any]
# A device's name, and the number of a QP or CQ on it
Key = tuple[str, int]


@dataclass
class Flow:
    """A connection, on any RDMA device. Only for one on ours is the QP described."""
    device: str
    port: int | None
    module: str
    source: Endpoint | None
    peer: Endpoint | None
    qp: Connection | None

    @property
    def stuck(self) -> str | None:
        return self.qp.stuck if self.qp else None


def resources(*kind: str) -> list[Entry]:
    """With no kind, how many of each every device has"""
    return [{name.removeprefix("drv_"): value for name, value in entry.items()}
            for entry in programs.objects("rdma", "-dd", "resource", "show", *kind)]


def _module(entry: Entry) -> str:
    return str(entry.get("comm", "unknown")).strip("[]")


def _endpoint(entry: Entry, name: str) -> Endpoint | None:
    return Endpoint.split(entry[name]) if name in entry else None


def _cqs_of(key: Key, qp: Entry) -> set[Key]:
    return {(key[0], qp["send_cq_id"]), (key[0], qp["recv_cq_id"])}


def _waits_for_an_ack(qp: Entry) -> bool:
    """The first look has made the driver arm a PSN, if none was."""
    def beyond_acked(name: str) -> int:
        return int(qp[name] - qp["acked_psn"]) % (1 << 24)

    return "armed_psn" in qp and 0 < beyond_acked("armed_psn") <= beyond_acked("posted_psn")


class Look:
    """What "rdma" shows at one time. Counters take a firmware command, so they are optional."""

    def __init__(self, with_counters: Iterable[Path] = ()) -> None:
        self.qps = {(qp["ifname"], qp["lqpn"]): qp for qp in resources("qp")
                    if qp["type"] == "RC" and "sq_state" in qp and "send_cq_id" in qp}
        self.cqs = {(cq["ifname"], cq.get("cq_id", -1)): cq
                    for cq in (resources("cq") if self.qps else ())}
        self.ids = [entry for entry in resources("cm_id") if "pid" not in entry]
        self.counters = {device.name: counters.of(device) for device in with_counters}

    def unpolled(self, key: Key) -> int:
        cq = self.cqs.get(key, {})
        return int(cq.get("unread", 0) + cq.get("queues_ready", 0))

    def listeners(self) -> set[tuple[str, Endpoint]]:
        return {(_module(entry), source) for entry in self.ids
                if entry.get("state") == "LISTEN" and (source := _endpoint(entry, "src-addr"))}


class Progress:
    """What has moved between two looks. Of a look and itself, what would be stuck if none did."""

    def __init__(self, before: Look, after: Look) -> None:
        self._before, self._after = before, after
        # An idle QP may share its CQ with a busy one, which keeps that from ever being empty.
        self._busy_cqs = {cq for key, qp in after.qps.items() if qp != before.qps.get(key)
                          for cq in _cqs_of(key, qp)}

    def _why_unpolled(self, key: Key, qp: Entry) -> str | None:
        for cq in sorted(_cqs_of(key, qp) - self._busy_cqs):
            earlier, now = self._before.unpolled(cq), self._after.unpolled(cq)
            if not 0 < earlier <= now:
                continue
            if self._after.cqs[cq].get("cq_state") == "armed":
                return "Its completions wait for an interrupt that has not come."
            # A consumer that polls by itself does so only while it has a request out.
            if qp["sq_used"] or earlier < now:
                return "Its consumer does not poll for its completions."
        return None

    def _why_unacknowledged(self, device: str, qp: Entry) -> str:
        earlier, now = (look.counters.get(device) for look in (self._before, self._after))
        if earlier is None or now is None:
            return "Its requests are not acknowledged."
        rising = {name for name, value in now.items() if value > earlier.get(name, 0)}
        if "requester_rnr_nak" in rising:
            return "The peer has no receive posted."
        if "requester_timeout" in rising:
            return "Packets or their acknowledgments are lost: look at the path and the peer."
        if "requester_timeout" not in now:
            return "Its requests are not acknowledged, and the firmware does not respond."
        return ("Its requests are not acknowledged, and the adapter has counted no timeout." +
                (" A registration may be holding them up." if qp["mm_pending"] else ""))

    def _why_stuck(self, key: Key, qp: Entry) -> str | None:
        old = self._before.qps.get(key)
        if not old or (old["state"], old.get("acked_psn")) != (qp["state"], qp.get("acked_psn")):
            return None
        # Without the PSNs, a busy QP can look the same twice.
        if "acked_psn" in qp and (why := self._why_unpolled(key, qp)):
            return why
        if qp["state"] == "ERR":
            return ("It has failed, and its consumer has not released it. The kernel log may say "
                    "why.")
        if qp["state"] != "RTS":
            return "It is not connected yet: the peer has not answered."
        # That its consumer goes on posting is no progress.
        if _waits_for_an_ack(old) and _waits_for_an_ack(qp):
            return self._why_unacknowledged(key[0], qp)
        if qp == old and not qp["rq_used"]:
            return "It has no receive posted, so it can get no response."
        return None

    def flows(self) -> list[Flow]:
        ids = {(entry["ifname"], entry["lqpn"]): entry for entry in self._after.ids
               if "lqpn" in entry}

        def describe(key: Key) -> Flow:
            qp = self._after.qps.get(key)
            # The QP itself is in the name of rdma_cm, which made it.
            entry = ids.get(key) or self._after.qps[key]
            return Flow(key[0], entry.get("port"), _module(entry), _endpoint(entry, "src-addr"),
                        _endpoint(entry, "dst-addr"),
                        Connection(key[1], _module(entry), entry.get("dst-addr"), qp["state"],
                                   qp["sq_used"], qp["rq_used"], self._why_stuck(key, qp))
                        if qp else None)

        return [describe(key) for key in sorted({*ids, *self._after.qps})]


def kernel_log() -> list[str]:
    try:
        lines = programs.output("dmesg").splitlines()
    except programs.Failed as error:
        return [f"The kernel log cannot be read: {error}."]
    return [without_addresses(line) for line in lines
            if _RELEVANT.search(line) and "ommand line:" not in line][-_LOG_LINES:]
