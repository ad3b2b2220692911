# SPDX-License-Identifier: GPL-2.0
"""What whole I/Os cost both kernels, over RDMA and over TCP."""

from manalab import Config, Pair
from manalab.consumers import Nvme

from .loads import Load, parse
from .lockstep import Bench, Result
from .report import Figures, Report

_CONSUMERS = "nfs,iser,nvme"
# By the prefix of their keys
_TRANSPORTS = {"": "", "tcp_": "+tcp", "tcp_9000_": "+tcp9000"}
_ROWS = (f"{_CONSUMERS}_write,read_4k_d1,4,8,32", f"{_CONSUMERS}_write,read_1m_d1,32")
_READS = f"{_CONSUMERS}_read_4k_d1,4,8,32"
# The suffix and the rows of each setting. The long period shows the most that batching saves.
_MODERATION = {"none": ("", [_READS]), "adaptive": ("+adaptive", [_READS]),
               "16 ms": ("+period16000", ["nfs,nvme_read_4k_d1", "nfs,nvme_write,read_4k_d32"])}
_BOUNCED = "nfs,nvme_write,read_4k,1m_d1"


def loads() -> list[Load]:
    return parse(*(row + suffix for row in _ROWS for suffix in _TRANSPORTS.values()),
                 *(row + suffix for suffix, rows in _MODERATION.values() for row in rows),
                 f"{_BOUNCED}+bounced")


def _figures(result: Result, end: Figures, prefix: str = "") -> Figures:
    figures = {**end, "latency": result.latency["mean"], "latency_p99": result.latency["p99"],
               "iops": result.latency["iops"]}
    return {prefix + name: value for name, value in figures.items()}


def collect(report: Report, bench: Bench) -> None:
    """Arrange the results of loads() as bench.json has them."""
    results = bench.results
    for load in parse(*_ROWS):
        variants = {prefix: results[load.name + suffix] for prefix, suffix in _TRANSPORTS.items()}
        if all_signaled := variants[""].all_signaled:
            variants["all_signaled_"] = all_signaled
        report.io[load.name], report.target_io[load.name] = {}, {}
        for prefix, result in variants.items():
            report.io[load.name] |= _figures(result, result.initiator, prefix)
            report.target_io[load.name] |= _figures(result, result.target, prefix)

    for setting, (suffix, rows) in _MODERATION.items():
        chosen = {load.name: results[load.name + suffix] for load in parse(*rows)}
        report.moderation[setting] = {name: _figures(result, result.initiator)
                                      for name, result in chosen.items()}
    for load in parse(_BOUNCED):
        result = results[f"{load.name}+bounced"]
        report.bouncing[load.name] = {"initiator": _figures(result, result.initiator),
                                      "target": _figures(result, result.target)}

    report.commands = bench.commands
    for step, counts in report.commands.items():
        report.line("commands", {
            "Step": step, "Commands": str(counts.total()),
            "Of which": ", ".join(f"{count} {name}" for name, count in counts.most_common())})


def check_limits(report: Report) -> None:
    first = report.io["nfs_read_4k_d1"]
    report.at_most("nfs_read_4k_d1 doorbells", first["doorbells"], 4.2)
    for end, rows in (("initiator", report.io), ("target", report.target_io)):
        for name in ("nfs_read_4k_d1", "iser_read_4k_d1", "nvme_read_4k_d1"):
            report.at_most(f"{name} interrupts and timers at the {end}",
                           rows[name]["interrupts"] + rows[name]["timers"], 1.05)
    for setting in ("adaptive", "16 ms"):
        report.at_most(f"timers at depth 1 with moderation ({setting})",
                       max(row["timers"] for name, row in report.moderation[setting].items()
                           if name.endswith("_d1")), 0.05)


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
