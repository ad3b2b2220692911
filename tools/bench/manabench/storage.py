# SPDX-License-Identifier: GPL-2.0
"""What whole I/Os cost both kernels, over RDMA and over TCP."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from manalab import Config, LabError, Pair, host
from manalab.consumers import MIB, Consumer, Nfs, Nvme

from .counts import Events
from .meter import SOURCE, Meter
from .report import Figures, Report

RUNS = 3
_BYTES = {"4k": 4096, "1m": MIB}
# By the prefix of their keys
_TRANSPORTS = {"": ("rdma", 1500), "tcp_": ("tcp", 1500), "tcp_9000_": ("tcp", 9000)}
# About ten I/Os of an emulated guest, as 32 microseconds would be at 300,000 a second
_PERIOD_US = 16000
_PERIOD = f"{_PERIOD_US // 1000} ms"
# Interrupts and timers of version 1.0.0, for each I/O, when it ran under this same bench
_FIRST_RELEASE = {"nfs_read_4k_d32": 1.13, "nfs_write_4k_d32": 0.84, "nvme_read_4k_d32": 1.09,
                  "nvme_write_4k_d32": 1.15}


@dataclass(frozen=True)
class Load:
    direction: str
    size: str
    depth: int

    @property
    def count(self) -> int:
        return 512 if self.size == "4k" else max(16, 2 * self.depth)

    def name(self, consumer: Consumer) -> str:
        return f"{consumer.name}_{self.direction}_{self.size}_d{self.depth}"

    def script(self, path: str, count: int) -> str:
        return f"/run/io {path} {self.direction} {_BYTES[self.size]} {self.depth} {count}"


LOADS = [Load(*choice) for choice in itertools.product(("write", "read"), _BYTES, (1, 32))]


class Ends:
    """Counts at the initiator and at the target at once."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.meters = [Meter(pair.client), Meter(pair.server)]
        host.run("gcc", "-O2", "-Wall", "-Werror", "-static", "-o", pair.client.share / "files/io",
                 SOURCE / "io.c")
        pair.client.run("cp /lab/files/io /run")
        for meter in self.meters:
            meter.widen()
        self._tick_costs = [meter.tick_cost() for meter in self.meters]

    def _window(self, script: str) -> list[Events]:
        initiator, target = self.meters
        target.guest.run(Meter.OPEN)
        initiator.guest.run(f"{Meter.OPEN}\n{script}\n{Meter.CLOSE}", timeout=900)
        target.guest.run(Meter.CLOSE)
        return [meter.events(cost) for meter, cost in zip(self.meters, self._tick_costs)]

    def _runs(self, load: Load, path: str, all_signaled: bool) -> Iterator[list[Events]]:
        """One I/O at a time, the NFS client signals either every SEND or every other, and each
        RPC with no MR switches between the two. So pass over the runs of the other kind.
        """
        misses = 0
        for _ in range(4 * RUNS):
            run = self._window(load.script(path, load.count))
            share = run[0]["nfs_signaled"] / load.count
            if (load.size, load.depth) != ("4k", 1) or not share or (share > 0.75) == all_signaled:
                misses = 0
                yield run
            # Opening and closing the file may have switched it already.
            elif (misses := misses + 1) % 2 == 0:
                self.pair.client.run(f"stat -f {path}")
        raise LabError(f"the NFS client never changed how it signals for {load}")

    def per_io(self, load: Load, path: str, all_signaled: bool = False) -> list[Figures]:
        """For each end, the medians of several runs, less a run that does no I/O."""
        self.pair.client.run(load.script(path, max(load.depth, 8)))
        # The cheaper of two, since anything else that a guest happens to do would be in it.
        fixed = [min(pair, key=lambda events: events["instructions"])
                 for pair in zip(*(self._window(load.script(path, 0)) for _ in range(2)))]
        runs = list(itertools.islice(self._runs(load, path, all_signaled), RUNS))

        def summary(end: int) -> Figures:
            values = {name: [max(run[end][name] - idle, 0) / load.count for run in runs]
                      for name, idle in fixed[end].items()}
            result = {name: statistics.median(each) for name, each in values.items()}
            for name in ("instructions", "interrupts"):
                result[f"{name}_spread"] = max(values[name]) - min(values[name])
            return {name: round(value, 0 if "instructions" in name else 2)
                    for name, value in result.items()}

        return [summary(0), summary(1)]


def _commands(pair: Pair) -> Counter[str]:
    """Those that the initiator's firmware has had since the last call."""
    reply = pair.client.model.command("commands clear")
    return Counter(entry["name"] for entry in reply["commands"])


def consumers(report: Report, ends: Ends, transport: str) -> Iterator[Consumer]:
    pair = ends.pair
    for kind in (Nfs, Nvme):
        consumer = kind(pair.client, pair.server, 64 * MIB)
        consumer.transport = transport
        consumer.serve()
        pair.server.run(f"fallocate -l {consumer.size} {consumer.backing}")
        _commands(pair)
        consumer.connect()
        connecting = _commands(pair)
        ends.meters[0].read_symbols()
        yield consumer
        _commands(pair)
        consumer.disconnect()
        if transport == "rdma":
            # NFS releases its connection some time after the unmount has returned.
            pair.client.run("while rdma resource show pd | grep -q 'rpcrdma\\|nvme'; "
                            "do sleep 0.1; done")
            report.commands[f"{consumer.name} connect"] = connecting
            report.commands[f"{consumer.name} disconnect"] = _commands(pair)
        # Once the NFS server has stopped, its daemons keep the kernel busy.
        if kind is not Nfs:
            consumer.stop()


def _check_offloads(report: Report, pair: Pair) -> None:
    wanted = {"rx-checksumming", "tx-checksumming", "scatter-gather", "tcp-segmentation-offload",
              "generic-receive-offload"}
    off = {name for guest in pair.guests
           for name in wanted - set(re.findall(r"^(\S+): on", guest.output("ethtool -k eth0"),
                                               re.M))}
    report.check("TCP has its offloads", not off, ", ".join(sorted(off)))


def _check_reach(report: Report) -> None:
    first = report.io["nfs_read_4k_d1"]
    report.at_most("nfs_read_4k_d1 interrupts", first["interrupts"], 1.6)
    report.at_most("nfs_read_4k_d1 doorbells", first["doorbells"], 4.2)
    for name, before in _FIRST_RELEASE.items():
        row = report.moderation[_PERIOD][name]
        report.at_most(f"{name} interrupts and timers, moderated",
                       row["interrupts"] + row["timers"], max(before / 2, 0.25))
    for setting in ("adaptive", _PERIOD):
        report.at_most(f"timers at depth 1 with moderation ({setting})",
                       max(row["timers"] for name, row in report.moderation[setting].items()
                           if name.endswith("_d1")), 0.05)


def _tabulate(report: Report) -> None:
    for end, table in (("initiator", report.io), ("target", report.target_io)):
        for name, row in table.items():
            report.line(end, {
                "I/O": name,
                **{heading: f"{row[key] / 1000:,.1f} ± {row[f'{key}_spread'] / 2000:,.1f}"
                   for heading, key in (("RDMA", "instructions"), ("TCP", "tcp_instructions"),
                                        ("TCP 9000", "tcp_9000_instructions"))},
                **{key.title(): " / ".join(f"{row[kind + key]:.2f}" for kind in _TRANSPORTS)
                   for key in ("interrupts", "timers", "wakeups")},
                "Doorbells": " / ".join([f"{row['doorbells']:.2f} + {row['mana_doorbells']:.2f}",
                                         *(f"{row[f'{kind}mana_doorbells']:.2f}"
                                           for kind in _TRANSPORTS if kind)])})
    first = report.io["nfs_read_4k_d1"]
    for what, prefix in (("Every other SEND", ""), ("Every SEND", "all_signaled_")):
        report.line("signaled", {
            "NFS signals": what, "Instructions": f"{first[prefix + 'instructions'] / 1000:,.1f}",
            **{key.title(): f"{first[prefix + key]:.2f}" for key in ("interrupts", "doorbells")}})
    for setting, table in report.moderation.items():
        for name, row in table.items():
            report.line("moderation", {
                "Moderation": setting, "I/O": name,
                "Instructions": f"{row['instructions'] / 1000:,.1f} ± "
                                f"{row['instructions_spread'] / 2000:,.1f}",
                "Interrupts and timers": f"{row['interrupts'] + row['timers']:.2f}",
                "First release": f"{_FIRST_RELEASE[name]:.2f}" if name in _FIRST_RELEASE else ""})
    for step, counts in report.commands.items():
        report.line("commands", {
            "Step": step, "Commands": str(counts.total()),
            "Of which": ", ".join(f"{count} {name}" for name, count in counts.most_common())})


def _moderate(report: Report, ends: Ends) -> None:
    """Only the initiator moderates. The core reads its switch when it makes a CQ."""
    client = ends.meters[0]
    report.moderation["none"] = {name: row for name, row in report.io.items() if "read_4k" in name}
    for setting in ("adaptive", _PERIOD):
        client.use("ours")
        if setting == "adaptive":
            client.guest.run("rdma dev set $RDMA_DEV adaptive-moderation on")
        for consumer in consumers(Report(), ends, "rdma"):
            if setting == _PERIOD:
                client.moderate(_PERIOD_US)
            for load in LOADS:
                if load.size == "4k" and (load.direction == "read" or
                                          setting == _PERIOD and load.depth > 1):
                    report.moderation.setdefault(setting, {})[load.name(consumer)] = \
                        ends.per_io(load, consumer.path)[0]


def measure(report: Report, pair: Pair) -> None:
    ends = Ends(pair)
    _check_offloads(report, pair)
    for prefix, (transport, mtu) in _TRANSPORTS.items():
        for guest in pair.guests:
            guest.run(f"ip link set eth0 mtu {mtu}")
        for consumer in consumers(report, ends, transport):
            for load in LOADS:
                for table, figures in zip((report.io, report.target_io),
                                          ends.per_io(load, consumer.path)):
                    table.setdefault(load.name(consumer), {}).update(
                        {prefix + name: value for name, value in figures.items()})
                host.say(f"measured {load.name(consumer)} over {transport} at MTU {mtu}")
            if transport == "rdma" and consumer.name == "nfs":
                row = ends.per_io(Load("read", "4k", 1), consumer.path, all_signaled=True)[0]
                report.io["nfs_read_4k_d1"].update(
                    {f"all_signaled_{name}": value for name, value in row.items()})
        if transport == "rdma":
            _moderate(report, ends)
    _tabulate(report)
    _check_reach(report)


def measure_bouncing(report: Report, pair: Pair) -> None:
    """After measure(), on guests whose DMA is all bounced."""
    ends = Ends(pair)
    for consumer in consumers(Report(), ends, "rdma"):
        for load in (load for load in LOADS if load.depth == 1):
            name = load.name(consumer)
            bounced = dict(zip(("initiator", "target"), ends.per_io(load, consumer.path)))
            report.bouncing[name] = bounced
            report.line("bouncing", {"I/O": name, **{
                heading: f"{figures['instructions'] / 1000:,.1f}"
                for end, usual in (("initiator", report.io), ("target", report.target_io))
                for heading, figures in ((end.title(), usual[name]),
                                         (f"{end.title()} bounced", bounced[end]))}})


def check_spread(report: Report) -> None:
    """NVMe gives each CPU a queue, and each queue a completion vector."""
    with Pair(Config.of(cpus=2, slub_debug=False), "bench") as pair:
        def interrupts() -> list[int]:
            lines = pair.client.output("grep mana_msi /proc/interrupts").splitlines()
            return [sum(int(line.split()[1 + cpu]) for line in lines) for cpu in range(2)]

        nvme = Nvme(pair.client, pair.server)
        nvme.serve()
        nvme.connect()
        before = interrupts()
        pair.client.run(f"for cpu in 0 1; do taskset -c $cpu dd if={nvme.path} of=/dev/null "
                        "iflag=direct bs=4k count=256; done")
        taken = [now - then for now, then in zip(interrupts(), before)]
        report.check("completion vectors spread over the CPUs", min(taken) >= sum(taken) / 4,
                     f"interrupts by CPU: {taken}")
        nvme.disconnect()
