# SPDX-License-Identifier: GPL-2.0
"""Holds what the consumers say of their storage against the connections and the adapter."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection

from . import adapters, live, network, programs
from .consumers import NEEDS
from .kernel import Kernel
from .live import Flow
from .network import Endpoint
from .report import FORMAT, Health, Problem, Storage
from .storage import NOT_CONNECTED, STATE_UNKNOWN, iser, listeners, nfs, nvme

CLIENTS = ("nfs-client", "iser-initiator", "nvme-host")
SERVERS = ("nfs-server", "iser-target", "nvme-target")

# Between the two looks. Any working path acknowledges a request many times sooner.
_INTERVAL = 1.0
# Longer than the shortest ACK timeout that consumers use, so that a retransmission is counted
_INTERVAL_FOR_COUNTERS = 1.5
# Each takes a program, and one outage can leave any number of servers unreachable.
_MOST_ROUTES = 16

_NAMES = {**{needs.modules[0]: name for name, needs in NEEDS.items()}, "rpcrdma": "nfs-client",
          "rtrs_client": "rnbd-client", "rtrs_server": "rnbd-server"}

_NOT_LISTENING = Problem(
    "not_listening", "It is configured, but nothing listens. The kernel destroys a listener that "
    "is bound to an address together with its device, as in servicing.",
    "Make it again, on 0.0.0.0.")


def _stuck(flow: Flow) -> Problem:
    return Problem("connection_stuck", f"A connection of {flow.module} is stuck. {flow.stuck}",
                   "Its consumer should replace it within a minute. \"mana-ib-check "
                   "--connections\" shows which it is, and \"--peer\" tests the path.")


class Survey:
    """Looks a second time only if something would be stuck, were it not to move."""

    def __init__(self, kernel: Kernel, functions: list[adapters.Function],
                 with_counters: bool = False) -> None:
        self._kernel, self._functions = kernel, functions
        self._counted = [function.device for function in functions
                         if with_counters and function.device and function.adapter.firmware]
        self._routes: dict[str, Problem | None] = {}
        # Why there are no flows
        self.error: programs.Failed | None = None
        self.flows: list[Flow] = []
        self._listening: set[tuple[str, Endpoint]] = set()

        root = kernel.root
        before = after = self._look()
        nfs_before = nfs_after = nfs.Look(root)
        if before:
            self.flows = live.Progress(before, before).flows()
        if nfs_before.in_doubt() or any(flow.stuck for flow in self.flows):
            time.sleep(_INTERVAL_FOR_COUNTERS if with_counters else _INTERVAL)
            after, nfs_after = before and self._look(), nfs.Look(root)
            self.flows = live.Progress(before, after).flows() if before and after else []
        if after:
            self._listening = after.listeners()

        self._flows_to = defaultdict(list)
        for flow in self.flows:
            self._flows_to[self.consumer_of(flow), str(flow.peer)].append(flow)
        self.obstacle = self._find_obstacle()
        self.storage = [*nfs_after.storage(nfs_before), *iser.storage(root), *nvme.storage(root),
                        *nfs_after.mounts.without_disks(), *listeners.storage(root)]
        self._judge_lost_sessions()
        for each in self.storage:
            if each.transport == "rdma":
                (self._judge_listener if each.consumer in SERVERS else self._judge_client)(each)

    def _look(self) -> live.Look | None:
        # Without ib_core, "rdma" would fail, or have the kernel load modules.
        if not (self._kernel.root / "sys/class/infiniband").exists():
            return None
        try:
            return live.Look(self._counted)
        except programs.Failed as error:
            self.error = error
            return None

    def consumer_of(self, flow: Flow) -> str:
        """Its name in --consumer, or else its module's"""
        if flow.module == "rpcrdma" and flow.source and any(
                (module, where.port) == (flow.module, flow.source.port)
                for module, where in self._listening):
            return "nfs-server"
        return _NAMES.get(flow.module, flow.module)

    def _has_other_devices(self) -> bool:
        ours = {name for function in self._functions for name in function.names}
        return any(path.name not in ours
                   for path in self._kernel.root.glob("sys/class/infiniband/*"))

    def _find_obstacle(self) -> Problem | None:
        """What keeps this machine from making any connection"""
        if self._has_other_devices():
            return None
        each = [function.adapter.obstacles() or
                [problem for problem in function.adapter.problems
                 if problem.code == "connections_refused"] for function in self._functions]
        if not each:
            return adapters.absence(self._kernel)
        return each[0][0] if all(each) else None

    def _gids(self) -> set[network.Address]:
        return {gid for function in self._functions for gid in function.gids}

    def _route_problem(self, peer: str | None) -> Problem | None:
        host = Endpoint.split(peer).host if peer else None
        if host and host not in self._routes and len(self._routes) < _MOST_ROUTES:
            self._routes[host] = (None if self._has_other_devices() else
                                  network.route_problem(host, self._gids()))
        return self._routes.get(host) if host else None

    def _hindrance(self, flow: Flow) -> Problem | None:
        """Why an established connection carries nothing, whatever its consumer believes"""
        for function in self._functions:
            if problem := function.hindrance(flow.device, flow.port):
                return problem
        # One that is still being made belongs to other storage of the same server.
        return _stuck(flow) if flow.qp and flow.stuck and flow.qp.state in ("RTS", "ERR") else None

    def _unseen(self) -> Problem | None:
        """Without the program the consumers' word must do, but not if the kernel holds it up."""
        if not self.error or isinstance(self.error, programs.Missing):
            return None
        return Problem("state_unknown", f"Its connections cannot be listed: {self.error}.",
                       "The firmware may not be responding: see the kernel log.", "unknown")

    def _judge_lost_sessions(self) -> None:
        """An iSER session has one connection. Those without a directory share what is left."""
        sessions = [each for each in self.storage if each.consumer == "iser-initiator"]
        lost = [each for each in sessions if each.state == "unknown"]
        if not lost or self.error:
            return
        left = [flow for flow in self.flows
                if flow.module == "ib_iser" and (not flow.qp or flow.qp.state == "RTS")]
        for each in sessions:
            own = next((flow for flow in left if str(flow.peer) == each.peer), None)
            if own and each.state == "connected":
                left.remove(own)
        for each, flow in zip(lost, left):
            each.peer, each.state, each.problem = str(flow.peer), "connected", None
        for each in lost[len(left):]:
            each.state, each.problem = "connecting", NOT_CONNECTED

    def _judge_client(self, client: Storage) -> None:
        flows = self._flows_to[client.consumer, client.peer or ""]
        if client.problem is STATE_UNKNOWN and any(flow.qp and flow.qp.state == "RTS"
                                                   for flow in flows):
            client.state, client.problem = "connected", None

        if client.state not in ("connected", "stuck"):
            if client.state != "unknown":
                client.problem = self.obstacle or self._route_problem(client.peer) or client.problem
            return

        problem = self._unseen() or next(filter(None, map(self._hindrance, flows)), None)
        # A container can have a mount of its host, and yet no way to the device.
        if not problem and not flows and self.obstacle and self.obstacle.code not in (
                "other_namespace", "no_interface"):
            problem = self.obstacle
        if problem:
            client.state = "unknown" if problem.verdict == "unknown" else "stuck"
            client.problem = problem

    def _judge_listener(self, listener: Storage) -> None:
        if listener.problem:
            return
        where = Endpoint.split(listener.name)
        address = network.parse(where.host)
        module = NEEDS[listener.consumer].modules[0]
        hindrances = [self._hindrance(flow) for flow in self.flows if flow.module == module
                      if flow.source and flow.source.port == where.port]

        if self.obstacle:
            listener.state, listener.problem = "unreachable", self.obstacle
        elif self.error:
            listener.state, listener.problem = "unknown", self._unseen() or STATE_UNKNOWN
        elif not any((name, found.port) == (module, where.port) and
                     where.host in (found.host, listeners.ANYWHERE)
                     for name, found in self._listening):
            listener.state, listener.problem = "missing", _NOT_LISTENING
        elif address and not self._has_other_devices() and not network.serves(address,
                                                                              self._gids()):
            listener.state, listener.problem = "unreachable", network.NO_GID_TO_LISTEN_ON
        # One client that has died is no fault of a server that has others.
        elif hindrances and all(hindrances):
            listener.state, listener.problem = "stuck", hindrances[0]

    def health(self, consumers: Collection[str] = ()) -> Health:
        """Of all storage, or of that of `consumers`, each of which must then have some"""
        of_disks = {"nvme-host", "iser-initiator"}.intersection(consumers)
        storage = [each for each in self.storage if not consumers or each.consumer in consumers or
                   of_disks and each.consumer == "filesystem"]
        problems = [Problem("no_storage", f"This machine has no {name} storage over RDMA.",
                            "Connect it, or start its server.")
                    for name in consumers
                    if not any((each.consumer, each.transport) == (name, "rdma")
                               for each in storage)]
        if self.obstacle and (problems or not storage):
            problems.append(self.obstacle)
        works = not problems and not any(each.problem for each in storage)
        return Health(FORMAT, "yes" if works else "no", storage, problems)

    def objections(self) -> dict[str, list[Problem]]:
        """For the plain report, by consumer. These name no address and no mount.

        What has yet to be set up is only a note, since scripts ask for a yes before they do that.
        """
        found = defaultdict(list)
        for flow in self.flows:
            if flow.stuck:
                found[self.consumer_of(flow)].append(_stuck(flow))
        for each in self.storage:
            if each.problem and each.problem.code != "connection_stuck":
                broken = (each.consumer in CLIENTS and each.transport == "rdma" and
                          each.state not in ("missing", "idle", "unknown"))
                found[each.consumer].append(Problem(
                    "storage_failing", "Storage that this machine has, or should have, is not "
                    f"working over RDMA ({each.problem.code}).",
                    "\"mana-ib-check --health\" says which, and why.", "no" if broken else "yes"))
        return found
