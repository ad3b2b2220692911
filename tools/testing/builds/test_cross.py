# SPDX-License-Identifier: GPL-2.0
"""Builds for machines and compilers that the lab cannot run."""

import functools
import re

import pytest

import trees
from manalab import host
from trees import ARM64_4K, ARM64_64K, CLANG, DRIVER

RELEASE, ACQUIRE = ("stlr",), ("ldar", "ldapr")


@functools.cache
def build(target):
    """The directory of the objects, and the warnings."""
    headers = trees.headers(target)
    output = host.BUILD / "cross" / headers.name
    with host.locked(output):
        return output / DRIVER, trees.warnings_of(
            "-C", headers, f"M={host.CHECKOUT}", f"MO={output}", *target.arguments, "modules")


@pytest.mark.parametrize("target, machine, compiler, page_shift", [
    (ARM64_4K, "AArch64", "GCC", 12), (ARM64_64K, "AArch64", "GCC", 16),
    (CLANG, "X86-64", "clang", 12)], ids=lambda value: getattr(value, "name", ""))
def test_it_builds_without_warnings(target, machine, compiler, page_shift):
    objects, warnings = build(target)
    assert not warnings
    described = host.run("readelf", "-h", "-p", ".comment", objects / "mana_ib.ko")
    assert machine in described and compiler in described
    assert f"CONFIG_PAGE_SHIFT={page_shift}\n" in (trees.headers(target) / ".config").read_text()


def inlined_into(path, mnemonics):
    """The functions from which the object's instructions of these kinds come."""
    code = host.run("aarch64-linux-gnu-objdump", "-d", "-j", ".text", "--no-show-raw-insn", path)
    places = re.findall(rf"^ *(\w+):\s+(?:{'|'.join(mnemonics)})\s", code, re.MULTILINE)
    chains = host.run("aarch64-linux-gnu-addr2line", "-f", "-i", "-j", ".text", "-e", path, *places)
    return set(chains.splitlines()[::2])


@pytest.mark.parametrize("target", [ARM64_4K, ARM64_64K], ids=lambda target: target.name)
@pytest.mark.parametrize("accessor, mnemonics, users", [
    ("mana_shadow_publish", RELEASE, ["post_rc", "post_ud", "post_recv", "flush"]),
    ("mana_shadow_freed", ACQUIRE, ["post_rc", "post_ud", "post_recv", "flush"]),
    ("mana_shadow_published", ACQUIRE, ["poll", "poll_send", "flush"]),
    ("mana_shadow_free", RELEASE, ["poll", "poll_send", "flush"]),
], ids=lambda value: value if isinstance(value, str) else "")
def test_arm64_orders_the_shadow_queue(target, accessor, mnemonics, users):
    objects, _ = build(target)
    for user in users:
        assert accessor in inlined_into(objects / f"datapath/{user}.o", mnemonics), user
