# SPDX-License-Identifier: GPL-2.0
"""The report, for people."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator

from .report import Adapter, Driver, Firmware, Loopback, Port, Report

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
    installed = {"ours": "this driver", "other": "the kernel's own", "built_in": "built in",
                 "none": "none"}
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


def _lines(report: Report) -> Iterator[str]:
    yield _row("Kernel", f"{report.kernel} {report.architecture}", 0)
    yield _row("mana_ib", _driver(report.mana_ib), 0)
    for adapter in report.adapters:
        yield from _adapter(adapter)

    # Most problems are shared, so each is told once.
    problems = list(dict.fromkeys(
        [problem for adapter in report.adapters for problem in adapter.problems] +
        [problem for consumer in report.consumers for problem in consumer.problems]))
    yield "\nConsumers"
    for consumer in report.consumers:
        notes = "".join(f" [{problems.index(problem) + 1}]" for problem in consumer.problems)
        yield _row(consumer.name, consumer.verdict + notes, column=18)
    for index, problem in enumerate(problems, 1):
        yield ""
        yield _row(f"[{index}]", problem.cause, 0, 5)
        yield _row("", problem.remedy, 0, 5)

    untried = report.verdict == "yes" and not any(adapter.loopback for adapter in report.adapters)
    yield f"\nVerdict: {report.verdict}" + (
        ", from reading alone. --loopback puts the adapter to the test." if untried else "")


def render(report: Report) -> str:
    return "\n".join(_lines(report))
