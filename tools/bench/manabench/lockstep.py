# SPDX-License-Identifier: GPL-2.0
"""Whole I/Os in virtual time, counted at both ends."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from manalab import Guest, LabError, Pair, host
from manalab.consumers import CONSUMERS, MIB, Consumer, Nfs, Nvme

from . import counts, meter
from .loads import FILE_BYTES, Load, Setup
from .report import Figures

ENDS = ("initiator", "target")
_OFFLOADS = {"rx-checksumming", "tx-checksumming", "scatter-gather", "tcp-segmentation-offload",
             "generic-receive-offload"}


@dataclass(frozen=True)
class Result:
    """For each I/O."""

    initiator: Figures
    target: Figures
    latency: Figures  # mean and p99 in virtual microseconds, and iops
    profiles: tuple[Figures, ...]  # instructions by function, at each end
    all_signaled: "Result | None" = None  # NFS, when it signals every SEND


@dataclass(frozen=True)
class Run:
    latency: Figures
    dumps: tuple[str, ...]  # of each end


def latency(times: Sequence[int]) -> Figures:
    """`times` are nanoseconds, in pairs: the run's start and end, and then each I/O's."""
    whole, *each = (end - start for start, end in itertools.batched(times, 2))
    each.sort()
    return {"mean": statistics.fmean(each) / 1000,
            "p99": each[math.ceil(0.99 * len(each)) - 1] / 1000, "iops": 1e9 * len(each) / whole}


def medians(runs: Sequence[Figures], spreads: Sequence[str] = ()) -> Figures:
    """A run that met some work of the kernel's own, which is rare, does not show in them."""
    result = {name: statistics.median_low(run[name] for run in runs) for name in runs[0]}
    for name in spreads:
        result[f"{name}_spread"] = max(run[name] for run in runs) - min(run[name] for run in runs)
    return {name: round(value, 0 if "instructions" in name or name == "iops" else 2)
            for name, value in result.items()}


def _switches(load: Load) -> bool:
    """The NFS client signals either every SEND or every other. Each RPC with no MR, such as
    that of statfs(), switches between the two, so such a row is run in both.
    """
    return load.setup.consumer == "nfs" and not load.setup.tcp_mtu and not load.buffered


def _script(load: Load) -> list[str]:
    """The arguments of io.c: a warm-up, and the counted runs."""
    flags = load.direction[0] + "b" * load.buffered
    runs = 3 if load.size * load.count <= 4 * MIB else 2
    warm_up = max(load.count // 2, load.depth)
    counted = f"{flags}{'s' * _switches(load)}c,{load.size},{load.depth},{load.count}"
    return [f"{flags},{load.size},{load.depth},{warm_up}",
            *[counted] * (runs * (1 + _switches(load)))]


def _summarize(load: Load, runs: list[Run], symbols: list[counts.Symbols]) -> Result:
    def summary(chosen: list[tuple[Run, list[counts.Window]]], other: Result | None) -> Result:
        initiator, target = (medians([ends[end].events for _, ends in chosen],
                                     ("instructions", "interrupts")) for end in range(2))
        return Result(initiator, target, medians([run.latency for run, _ in chosen]),
                      tuple(window.profile for window in chosen[-1][1]), other)

    counted = [(run, [counts.window(dump, names, load.count)
                      for dump, names in zip(run.dumps, symbols)]) for run in runs]
    if not _switches(load):
        return summary(counted, None)
    counted.sort(key=lambda each: each[1][0].events["nfs_signaled"])
    half = len(counted) // 2
    return summary(counted[:half], summary(counted[half:], None))


@dataclass
class Bench:
    model: Sequence[str] = ()  # options, each the argument of one --set
    prepare: str = ""  # a script for both guests, after each load of the driver
    results: dict[str, Result] = field(default_factory=dict)
    commands: dict[str, Counter[str]] = field(default_factory=dict)  # of the initiator's firmware

    def measure(self, loads: Sequence[Load]) -> dict[str, Result]:
        ordered = sorted(loads, key=lambda load: load.setup)
        for bounced, booted in itertools.groupby(ordered, lambda load: load.setup.bounced):
            with meter.boot_lockstep(self.model, ["swiotlb=force"] * bounced) as pair:
                session = _Session(self, pair)
                for (adaptive, period), loaded in itertools.groupby(
                        booted, lambda load: (load.setup.adaptive, load.setup.period)):
                    session.measure(adaptive, period, list(loaded))
        return {load.name: self.results[load.name] for load in loads}


class _Session:
    """One boot."""

    def __init__(self, bench: Bench, pair: Pair) -> None:
        self._bench = bench
        self._pair = pair
        self._guests = (pair.client, pair.server)
        self._fresh = True
        self._both("""
            cp /lab/files/io /run
            modprobe mana_bench idle=1
            # Otherwise the scheduler's own timer would be counted with the driver's.
            echo NO_HRTICK >/sys/kernel/debug/sched/features
            ip neigh replace $PEER lladdr 02:00:00:00:00:0${PEER##*.} dev eth0 nud permanent
        """)
        pair.server.start("exec /run/io follow $ADDR").expect("following")

    def _both(self, script: str) -> list[str]:
        return [job.wait(600).output for job in [guest.start(script) for guest in self._guests]]

    def measure(self, adaptive: int, period: int, loads: list[Load]) -> None:
        """Rows with the same moderation. The core keeps its CQs until the driver goes."""
        if not self._fresh:
            self._both("rmmod mana_ib; modprobe mana_ib; wait-rdma")
        self._fresh = False
        if self._bench.prepare:
            self._both(self._bench.prepare)
        for guest in self._guests[:adaptive]:
            guest.run("rdma dev set $RDMA_DEV adaptive-moderation on")

        runs: dict[Load, list[Run]] = {}
        for setup, connected in itertools.groupby(loads, lambda load: load.setup):
            runs |= self._connected(setup, list(connected))
            host.say(f"measured {setup.consumer}{setup.suffix}")

        # Only now have all the modules been loaded.
        self._both(meter.SAVE_SYMBOLS)
        symbols = [meter.saved_symbols(guest) for guest in self._guests]
        self._bench.results |= {load.name: _summarize(load, each, symbols)
                                for load, each in runs.items()}

    def _commands(self) -> Counter[str]:
        """Those since the last call."""
        reply = self._pair.client.model.command("commands clear")
        return Counter(entry["name"] for entry in reply["commands"])

    def _set_up_tcp(self, mtu: int) -> None:
        for output in self._both(f"ip link set eth0 mtu {mtu}; ethtool -k eth0"):
            if off := _OFFLOADS - set(re.findall(r"^(\S+): on", output, re.M)):
                raise LabError(f"TCP lacks its offloads: {', '.join(sorted(off))}")

    def _serve(self, setup: Setup, extent: int) -> Consumer:
        consumer = CONSUMERS[setup.consumer](*self._guests, FILE_BYTES)
        if setup.tcp_mtu:
            consumer.transport = "tcp"
            self._set_up_tcp(setup.tcp_mtu)
        if isinstance(consumer, Nfs):
            consumer.connections = setup.connections
        consumer.serve()
        # A hole would be cheaper to read than data.
        consumer.target.run(f"dd if=/dev/zero of={consumer.backing} bs=1M count={extent}B "
                            "conv=notrunc", timeout=600)
        return consumer

    def _connected(self, setup: Setup, loads: list[Load]) -> dict[Load, list[Run]]:
        consumer = self._serve(setup, max(load.extent for load in loads))
        self._commands()
        if isinstance(consumer, Nvme):
            # Outside lock step the guests' clocks drift apart.
            consumer.connect("--keep-alive-tmo=3000")
        else:
            consumer.connect()
        connecting = self._commands()
        if setup.period:
            consumer.initiator.run(f"echo {setup.period} >{meter.PARAMETERS}/period")

        runs = self._runs(consumer.path, loads)

        self._commands()
        consumer.disconnect()
        # NFS releases its connection some time after the unmount has returned.
        consumer.initiator.run("while rdma resource show pd | grep -q 'rpcrdma\\|nvme\\|iser'; "
                               "do sleep 0.1; done")
        if not setup.suffix:
            self._bench.commands[f"{consumer.name} connect"] = connecting
            self._bench.commands[f"{consumer.name} disconnect"] = self._commands()
        # Once the NFS server has stopped, its daemons keep the kernel busy.
        if not isinstance(consumer, Nfs):
            consumer.stop()
        if setup.tcp_mtu > self._pair.config.mtu:
            self._both(f"ip link set eth0 mtu {self._pair.config.mtu}")
        return runs

    def _runs(self, path: str, loads: list[Load]) -> dict[Load, list[Run]]:
        client, server = self._guests
        scripts = [_script(load) for load in loads]
        widen, narrow = (f"echo {word} >{meter.PARAMETERS}/mark" for word in ("widen", "narrow"))
        server.run(widen)
        client.run(f"""
            {widen}
            /run/io $PEER {path} {" ".join(itertools.chain(*scripts))} >/run/stamps
            {narrow}
            cp /run/stamps /lab/files
        """, timeout=600 * len(loads))
        server.run(narrow)

        times = list(map(int, _take(client, "counts.times").split()))
        lines = (client.share / "files/stamps").read_text().splitlines()
        runs: Iterator[Run] = (
            Run(latency([times[int(stamp)] for stamp in line.split()]),
                tuple(_take(guest, f"counts.{number}") for guest in self._guests))
            for number, line in enumerate(lines))
        return {load: list(itertools.islice(runs, len(script) - 1))
                for load, script in zip(loads, scripts)}


def _take(guest: Guest, name: str) -> str:
    """A file of the plugin's. None is left that could pass for a later run's."""
    path = guest.directory / name
    text = path.read_text()
    path.unlink()
    return text
