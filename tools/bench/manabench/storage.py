# SPDX-License-Identifier: GPL-2.0
"""The driver's share of real I/O, on the initiator."""

from manalab.consumers import Nfs, Nvme

from .meter import Meter
from .report import Report

_IOS = {"4k": 1024, "1m": 64}


def _fio(path: str, direction: str, size: str, count: int, cpu: int = 0) -> str:
    return (f"taskset -c {cpu} fio --name=bench --filename={path} --direct=1 --rw={direction} "
            f"--bs={size} --size=8m --io_size=$(({count} * $(numfmt --from=iec {size.upper()})))"
            " >/dev/null")


def _interrupts(meter: Meter) -> list[int]:
    """By CPU, on all vectors but the command channel's."""
    lines = meter.guest.output("grep mana_msi /proc/interrupts").splitlines()
    return [sum(int(line.split()[1 + cpu]) for line in lines)
            for cpu in range(meter.guest.config.cpus)]


def _check_spread(report: Report, meter: Meter, path: str) -> None:
    """NVMe gives each CPU a queue, and each queue a completion vector."""
    before = _interrupts(meter)
    for cpu in range(len(before)):
        meter.guest.run(_fio(path, "read", "4k", 256, cpu))
    taken = [now - then for now, then in zip(_interrupts(meter), before)]
    report.check("completion vectors spread over the CPUs",
                 min(taken) >= sum(taken) / (2 * len(taken)), f"interrupts by CPU: {taken}")


def measure(report: Report, meter: Meter) -> None:
    for kind in (Nfs, Nvme):
        consumer = kind(meter.pair.client, meter.pair.server)
        consumer.serve()
        consumer.connect()
        for size, count in _IOS.items():
            for direction in ("read", "write"):
                cost = meter.script(_fio(consumer.path, direction, size, count), count)
                report.io(f"{consumer.name} {direction} {size}", cost.instructions,
                          cost.doorbells, cost.entries["mana_cq_stub_event"])
        if kind is Nvme:
            _check_spread(report, meter, consumer.path)
        consumer.disconnect()
        consumer.stop()
