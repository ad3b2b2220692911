# SPDX-License-Identifier: GPL-2.0
"""Installs mana-ib-check in a guest, and runs it there."""

import json
import re
from typing import Any

from manalab import Guest, build, host

COMMAND = "/lab/files/mana-ib-check"
YES, NO, UNKNOWN = 0, 1, 3


def install(guest: Guest) -> Guest:
    files = guest.share / "files"
    if not (files / "mana-ib-check").exists():
        host.run("make", "-s", "-C", host.CHECKOUT / "tools/mana-ib-check", f"O={files}")
        build.module(guest.kernel, host.CHECKOUT / "tools/mana-ib-check/module", "mana_ib_loopback",
                     copy_to=guest.share / "lib/modules" / guest.kernel.release / "updates")
        guest.index_modules()
        guest.run("mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing")
    return guest


def report(guest: Guest, status: int, options: str = "", prefix: str = "") -> Any:
    result = guest.run(f"{prefix} {COMMAND} --json {options}", check=False, timeout=200)
    assert result.status == status, result.output
    assert_no_address(guest, result.output)
    return json.loads(result.output)


def assert_says(guest: Guest, status: int, sentence: str, options: str = "") -> None:
    result = guest.run(f"{COMMAND} {options}", check=False)
    assert result.status == status and sentence in " ".join(result.output.split()), result.output
    assert_no_address(guest, result.output)


def assert_no_address(guest: Guest, output: str) -> None:
    for address in (guest.address, "2001:", "fe80", guest.mac[:8], "0000:", "ffff"):
        assert address not in output
    assert not re.search(r"[0-9a-f]{12}", output)


def codes(found: Any) -> list[str]:
    return [problem["code"] for problem in found["adapters"][0]["problems"]]
