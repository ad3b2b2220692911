# SPDX-License-Identifier: GPL-2.0
"""rdma-core's own suite. Most of it skips where a verb is missing, so the passes are pinned."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import pytest

from manalab import host
from user_programs import SOURCE

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("libmana_56")]

SUITE = Path("/usr/share/doc/rdma-core/tests")
OTHER_VENDORS = ("test_mlx5", "test_efa", "test_cuda")


def run_suite(guest):
    """The verdict on each test."""
    copy = guest.share / "files/tests"
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    for path in SUITE.iterdir():
        if not path.name.startswith(OTHER_VENDORS):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            (copy / path.name.removesuffix(".gz")).write_bytes(data)
    host.run("python3", "-m", "compileall", "-q", copy)
    runner = shlex.quote(str(SOURCE / "run_pyverbs.py"))
    output = guest.output(f"python3 {runner} /lab/files/tests --dev $RDMA_DEV --gid $(gid)", 1800)
    return dict(re.findall(r"^verdict (\S+) (.*)", output, re.MULTILINE))


def pinned():
    return set(host.words(SOURCE / "pyverbs.list"))


@pytest.mark.lab(driver="in-tree")
def test_the_pinned_list_is_what_passes_on_the_in_tree_driver(pair):
    verdicts = run_suite(pair.client)
    assert {name for name, verdict in verdicts.items() if verdict == "pass"} == pinned()


def test_all_that_passes_on_the_in_tree_driver_passes_on_ours(pair):
    verdicts = run_suite(pair.client)
    assert not {name: verdicts.get(name) for name in pinned() if verdicts.get(name) != "pass"}
