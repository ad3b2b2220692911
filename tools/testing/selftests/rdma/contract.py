# SPDX-License-Identifier: GPL-2.0
"""Loads the test consumer module into a guest, and runs its cases there."""

import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from manalab import Guest, Job, build

SOURCE = Path(__file__).resolve().parent / "consumer"

# Two CPUs, so that races are real. The peer checks the cases, and answers connection requests.
MACHINES = {"peer": "rxe", "cpus": 2}

_RESULT = re.compile(r"^(ok|not ok) (\w+)(?:: (.*))? # \d+ ms$", re.MULTILINE)


def load(guest: Guest) -> None:
    files = guest.share / "files"
    if not (files / "run-cases").exists():
        build.module(guest.kernel, SOURCE, "rdma_consumer", copy_to=files)
        shutil.copy(SOURCE / "run-cases", files)
        guest.run("insmod /lab/files/rdma_consumer.ko; cp /lab/files/run-cases /run/lab/")


def _causes_are_reported(guest: Guest) -> bool:
    """Whether the device always names the cause of a failure before it flushes."""
    if guest.config.device != "mana":
        return True
    options = guest.model.command("options")
    return options["error_cqe"] == "1" and options["error_report"] not in ("event", "cqe_late")


def start(guest: Guest, *patterns: str, without: Iterable[str] = ()) -> Job:
    """Start the cases that match, or all that leave the adapter usable."""
    load(guest)
    argv = ["run-cases", *([] if _causes_are_reported(guest) else ["--vague"]),
            *(word for name in without for word in ("--except", name)),
            guest.rdma_device, *patterns]
    return guest.start(shlex.join(argv), name="consumer cases")


def finish(job: Job) -> dict[str, str]:
    """Why each case that failed did."""
    result = job.wait(300, check=False)
    results = _RESULT.findall(result.output)
    failures = {name: why for verdict, name, why in results if verdict != "ok"}
    started = re.findall(r"^# (\w+)$", result.output, re.MULTILINE)
    assert results and [name for _, name, _ in results] == started, result.output
    assert result.status == bool(failures), result.output
    return failures


def check(guest: Guest, *patterns: str) -> None:
    failures = finish(start(guest, *patterns))
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())


def probe_again(guest: Guest, **options: object) -> None:
    """Bring the driver up on other hardware, once it has released all that it had."""
    guest.run("[ ! -d /sys/module/mana_ib ] || rmmod mana_ib")
    assert guest.model.objects() == guest.ethernet_objects
    guest.model.set(**options)
    guest.run("modprobe mana_ib; wait-rdma")
