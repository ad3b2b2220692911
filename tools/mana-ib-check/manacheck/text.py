# SPDX-License-Identifier: GPL-2.0
"""The report, for people."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator

from .report import (Adapter, Connection, Driver, Firmware, Health, Loopback, Peer, Port, Problem,
                     Report)

WIDTH = 79


def _row(label: str, text: str, indent: int = 2, column: int = 14) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=f"{' ' * indent}{label} ".ljust(column),
                         subsequent_indent=" " * column, break_long_words=False,
                         break_on_hyphens=False)


def _listed(words: Iterable[str]) -> str:
    return " ".join(words) or "none"


def _size(size: int) -> str:
    unit = min((size.bit_length() - 1) // 10, 3)
    return f"{size >> 10 * unit}{('', 'K', 'M', 'G')[unit]}"


def _driver(driver: Driver) -> str:
    loaded = {"ours": f"version {driver.version}", "other": "the kernel's own", "none": "none"}
    ours = f"version {driver.installed_version}" if driver.installed_version else "this driver"
    installed = {"ours": ours, "other": "the kernel's own", "built_in": "built in", "none": "none"}
    return f"loaded: {loaded[driver.loaded]}; installed: {installed[driver.installed]}"


def _firmware(firmware: Firmware) -> Iterator[str]:
    yield _row("Features", f"{firmware.feature_mask}: {_listed(firmware.features)}")
    yield _row("Pages", _listed(map(_size, firmware.page_sizes)))
    yield _row("Limits", _listed(f"{name}={value}" for name, value in firmware.limits.items()))


def _port(port: Port) -> Iterator[str]:
    words = ["up" if port.active else "down", port.netdev or "no interface"]
    if port.mtu:
        words += [f"MTU {port.mtu}", f"path MTU {port.path_mtu}"]
    if not port.connection_manager:
        words.append("no connection manager")
    yield _row(f"Port {port.number}", ", ".join(words))
    yield _row("", f"GIDs: {port.gids.ipv4} IPv4, {port.gids.ipv6} IPv6, "
                   f"{port.gids.link_local} link-local")


def _loopback(loopback: Loopback) -> Iterator[str]:
    yield "\nLoopback tests"
    for result in ("passed", "failed", "not_run"):
        if names := [test.name for test in loopback.tests if test.result == result]:
            yield _row(result.replace("_", " "), _listed(names))

    findings = [finding for finding in loopback.probes if finding.observed or finding.detail]
    if findings:
        yield "\nWhat the adapter does"
    for finding in findings:
        differs = f"  DIFFERS, expected {finding.expected}" if finding.result == "differs" else ""
        yield _row(finding.name, (finding.observed or "not probed") + differs, column=35)
        if finding.detail:
            yield _row("", finding.detail, column=6)


def _peer(peer: Peer) -> Iterator[str]:
    yield f"\nTest with a peer, as the {peer.role}: {peer.result}"
    if peer.path_mtu:
        yield _row("Path MTU", str(peer.path_mtu))
    if peer.round_trip_us:
        yield _row("Latency", f"{peer.round_trip_us} us for a round trip, with interrupts")
        yield _row("Bandwidth", f"{peer.megabytes_per_second} MB/s, with one transfer of up to "
                                "128 KiB at a time")


def _connections(connections: list[Connection]) -> Iterator[str]:
    yield "\nKernel connections" + ("" if connections else ": none")
    for each in connections:
        to = f" to {each.address}" if each.address else ""
        yield _row(f"QP {each.qp}", f"{each.consumer}{to}, {each.state}, with {each.sends} sends "
                                    f"and {each.receives} receives posted")
        if each.stuck:
            yield _row("", f"STUCK. {each.stuck}")


def _adapter(adapter: Adapter) -> Iterator[str]:
    yield ""
    yield _row("Adapter", f"PCI {adapter.pci_id}, driver {adapter.pci_driver or 'none'}", 0)
    yield _row("RDMA", adapter.rdma_device or "no RoCE device")
    if adapter.firmware:
        yield from _firmware(adapter.firmware)
    for port in adapter.ports:
        yield from _port(port)
    if adapter.loopback:
        yield from _loopback(adapter.loopback)
    if adapter.peer:
        yield from _peer(adapter.peer)
    if adapter.connections is not None:
        yield from _connections(adapter.connections)
    if adapter.counters is not None:
        yield "\nCounters that are not 0"
        yield _row("", _listed(f"{name}={value}" for name, value in adapter.counters.items()
                               if value), column=2)


def _footnotes(problems: Iterable[Problem]) -> Iterator[str]:
    for index, problem in enumerate(problems, 1):
        yield ""
        yield _row(f"[{index}]", problem.cause, 0, 5)
        yield _row("", problem.remedy, 0, 5)


def _lines(report: Report) -> Iterator[str]:
    yield _row("Kernel", f"{report.kernel} {report.architecture}", 0)
    yield _row("mana_ib", _driver(report.mana_ib), 0)
    for adapter in report.adapters:
        yield from _adapter(adapter)

    if report.log is not None:
        yield from ["\nKernel log", *(f"  {line}" for line in report.log)]

    # Most problems are shared, so each is told once.
    problems = list(dict.fromkeys(
        [problem for adapter in report.adapters for problem in adapter.problems] +
        [problem for consumer in report.consumers for problem in consumer.problems]))
    yield "\nConsumers"
    for consumer in report.consumers:
        notes = "".join(f" [{problems.index(problem) + 1}]" for problem in consumer.problems)
        yield _row(consumer.name, consumer.verdict + notes, column=18)
    yield from _footnotes(problems)

    if report.verdict != "yes" or any(each.loopback or each.peer for each in report.adapters):
        yield f"\nVerdict: {report.verdict}"
        return
    yield "\nVerdict: yes, from reading alone. --loopback puts the adapter to the test,"
    yield "and --health judges the storage itself."
    if not any(each.firmware and each.firmware.connections_made for each in report.adapters):
        yield textwrap.fill("It has made no connection yet, and would look the same if RDMA were "
                            "not turned on for the NIC with Azure's \"enableGuestRdma\".", WIDTH)


def render(report: Report) -> str:
    return "\n".join(_lines(report))


def _health(health: Health) -> Iterator[str]:
    problems = list(dict.fromkeys([*(each.problem for each in health.storage if each.problem),
                                   *health.problems]))
    rows = [(each.consumer, each.name, each.transport or "-", each.peer or "-", each.state,
             f"FAILING: {each.problem.code} [{problems.index(each.problem) + 1}]"
             if each.problem else "ok") for each in health.storage]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    if not rows:
        yield "There is no NFS mount, NVMe-oF controller, iSER session or listener to judge."
    yield from _footnotes(problems)
    yield f"\nHealthy: {health.verdict}"


def render_health(health: Health) -> str:
    return "\n".join(_health(health))
