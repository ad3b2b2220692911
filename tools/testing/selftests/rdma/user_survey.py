# SPDX-License-Identifier: GPL-2.0
"""Records all that user space and the firmware see of a driver, and compares two records."""

import fnmatch
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from manalab import Guest
from manalab.config import Driver
from user_programs import uverbs_test

ABSENT = "(absent)"
_HEADER = 40  # offsets below count the request's header, which the model's log leaves out
_HANDLE = b"\x00\x41\x4d"  # how the model's handles end
_LARGE = 1 << 20

# Words that the device or the kernel's allocators choose, by command and offset
_IDS = {
    "create_cq": {56: "eq", 60: "page"},
    "create_rc_qp": {136: "page"},
    "create_uc_qp": {104: "page"},
    "free_doorbell_page": {48: "page"},
    "configure_port_tx": {48: "pd", 52: "page"},
    "create_wq": {84: "eq"},
    "set_qp_state": {80: "qp"},
}
# Sent by mana.ko for the driver, with numbers of its own
_OPAQUE = ("create_eq", "destroy_eq", "test_eq")

_SYSFS = r"""
cd /sys/class/infiniband
find */ \( -name power -o -name gids -o -name gid_attrs \) -prune -o -type f -print |
    { xargs grep -H '' 2>&1 || :; }
grep -sH '' */ports/*/gids/[0-3] */ports/*/gid_attrs/*/[0-3] || :
for device in *; do echo "$device/device:$(readlink -f $device/device)"; done
grep -h '' ../infiniband_verbs/uverbs*/{ibdev,abi_version} | xargs echo uverbs:
ls ../infiniband_mad | xargs echo mad:
modinfo -F alias mana_ib | sort | xargs echo aliases:
"""


class Command(NamedTuple):
    name: str
    words: dict[str, str]


@dataclass
class Record:
    values: dict[str, str] = field(default_factory=dict)
    commands: dict[str, list[Command]] = field(default_factory=dict)

    def add(self, key: str, value: str) -> None:
        self.values[key] = f"{self.values[key]}; {value}" if key in self.values else value


class Difference(NamedTuple):
    key: str
    in_tree: str
    ours: str

    def __str__(self) -> str:
        return " | ".join(self)

    def covers(self, other: "Difference") -> bool:
        return all(map(fnmatch.fnmatchcase, other, self))


def _decode(entries: list[dict[str, Any]]) -> list[Command]:
    """The commands of one step, with handles and ids numbered in the order of their first use."""
    seen: dict[str, dict[bytes, int]] = defaultdict(dict)

    def number(space: str, value: bytes) -> str:
        return f"{space}{seen[space].setdefault(value, len(seen[space]))}"

    commands = []
    for entry in entries:
        name, body = entry["name"], bytes.fromhex(entry["body"])
        words = {key: str(entry[key]) for key in ("version", "device", "size", "status")}
        if name in _OPAQUE:
            body = b""
        elif name == "add_pages":
            body = body[:16]
        elif name == "create_region" and int.from_bytes(body[:8], "little") >= _LARGE:
            body = body[:24]
        elif name == "create_region":
            # A few pages can be contiguous by chance, and are then described as one.
            body = body[:8] + (int.from_bytes(body[8:12], "little") % 4096).to_bytes(4, "little")
            del words["size"]
        for at in range(0, len(body), 4):
            word, pair = body[at:at + 4], body[at & ~7:][:8]
            if pair[5:] == _HANDLE:
                text = number("handle", pair)
            elif space := _IDS.get(name, {}).get(_HEADER + at):
                text = number(space, word)
            else:
                text = hex(int.from_bytes(word, "little"))
            words[f"byte {_HEADER + at}"] = text
        commands.append(Command(name, words))
    return commands


def _record_steps(record: Record, guest: Guest) -> None:
    survey = "survey-lts" if guest.kernel.name == "lts" else "survey"
    guest.run(f"""
        echo 1 >/proc/sys/vm/nr_hugepages
        {uverbs_test(guest)} {survey} >/lab/survey.txt
        echo 0 >/proc/sys/vm/nr_hugepages""")
    for line in (guest.share / "survey.txt").read_text().splitlines():
        step, result, log = line.split("\t")
        assert step not in record.values, step
        record.values[step] = result
        record.commands[step] = _decode(json.loads(log)["commands"])


def _record_sysfs(record: Record, guest: Guest) -> None:
    for line in guest.output(_SYSFS).splitlines():
        path, _, value = line.removeprefix("grep: ").partition(":")
        record.add(f"sysfs {path}", value.strip())
    if guest.kernel.name == "lts":
        return  # its driver has no counters
    # Netlink reports counters by position.
    for link in json.loads(guest.output("rdma --json statistic show link mana_0")):
        record.add(f"counters of port {link['port']}", " ".join(link))


def _record_devinfo(record: Record, guest: Guest) -> None:
    device = port = name = ""
    for line in guest.output("ibv_devinfo -v").splitlines():
        if match := re.fullmatch(r"\s*([^:]+):\s*(.*)", line):
            name, value = match[1], match[2]
        else:
            value = line
        value = " ".join(value.split())
        if name == "hca_id" and value:
            device, port = value, ""
        elif name == "port" and value:
            port = f" port {value}"
        elif value:
            record.add(f"ibv_devinfo {device}{port} {name.replace('[', ' ').strip(']')}", value)


def _load(guest: Guest, driver: Driver) -> Record:
    guest.model.command("commands clear")
    guest.load_driver(driver)
    names = [entry["name"] for entry in guest.model.command("commands clear")["commands"]]
    return Record({f"loading sends {name}": "yes"
                   for name in names[names.index("get_adapter_caps"):]})


def take(guest: Guest) -> tuple[Record, Record]:
    """The records of the in-tree driver and of ours."""
    in_tree = _load(guest, "in-tree")
    # It passes bad requests from user space on to the firmware.
    with guest.provoking_violations():
        _record_steps(in_tree, guest)
        guest.model.take_violations()
    # In this order, both drivers show the counters that the first run has left.
    _record_sysfs(in_tree, guest)
    _record_devinfo(in_tree, guest)
    ours = _load(guest, "ours")
    _record_sysfs(ours, guest)
    _record_devinfo(ours, guest)
    _record_steps(ours, guest)
    return in_tree, ours


def _differing(prefix: str, old: dict[str, str], new: dict[str, str]) -> list[Difference]:
    return [Difference(prefix + key, old.get(key, ABSENT), new.get(key, ABSENT))
            for key in old | new if old.get(key) != new.get(key)]


def compare(in_tree: Record, ours: Record) -> list[Difference]:
    found = _differing("", in_tree.values, ours.values)
    for step, old in in_tree.commands.items():
        if in_tree.values[step].split()[0] != ours.values[step].split()[0]:
            continue  # another outcome needs other commands
        new = ours.commands[step]
        names = [" ".join(command.name for command in side) or "none" for side in (old, new)]
        if names[0] != names[1]:
            found.append(Difference(f"{step}: commands", *names))
            continue
        for before, after in zip(old, new):
            found += _differing(f"{step}: {before.name} ", before.words, after.words)
    return found


def changed_offers(in_tree: Record, ours: Record) -> list[Difference]:
    """What the in-tree driver did or showed, and ours does not. What ours adds is left out."""
    def outcomes(record: Record) -> dict[str, str]:
        return {key: re.sub(r"^ok .*", "ok", value) for key, value in record.values.items()}

    return [one for one in _differing("", outcomes(in_tree), outcomes(ours))
            if one.in_tree != ABSENT and not re.fullmatch(r"E[A-Z]+", one.in_tree)]


def check_listed(found: list[Difference], listed: dict[str, list[Difference]]) -> None:
    """Each difference has a pattern, and each pattern a difference."""
    patterns = [pattern for topic in listed.values() for pattern in topic]
    unlisted = [str(one) for one in found if not any(known.covers(one) for known in patterns)]
    assert not unlisted, "\n".join(unlisted)
    unused = [str(known) for known in patterns if not any(map(known.covers, found))]
    assert not unused, "\n".join(unused)


def read_differences(path: Path) -> dict[str, list[Difference]]:
    """The patterns of a file of differences, by heading."""
    topics: dict[str, list[Difference]] = {}
    for line in path.read_text().splitlines():
        if line.startswith("= "):
            patterns = topics[line.removeprefix("= ")] = []
        elif line and not line.startswith("#"):
            patterns.append(Difference(*line.split(" | ")))
    return topics
