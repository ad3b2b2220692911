# SPDX-License-Identifier: GPL-2.0
import fcntl
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from manalab import host, kernel, pair


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MANA_LAB_CACHE", str(tmp_path))


def test_an_interrupted_entry_is_absent_and_then_made_afresh(tmp_path):
    def interrupted(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        host.cached("entry", interrupted)
    assert not (tmp_path / "entry").exists()
    assert os.listdir(host.cached("entry", lambda path: (path / "whole").touch())) == ["whole"]


def test_concurrent_users_make_an_entry_once():
    fills = []

    def fill(directory):
        fills.append(directory)
        time.sleep(0.1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: host.cached("entry", fill), range(4)))
    assert len(fills) == 1


def test_the_launcher_keeps_nothing_from_a_builder_that_fails_midway(tmp_path):
    script = 'set -e; . "$1"; build() { mkdir "$1"; false; true; }; cached "$2" build'
    done = subprocess.run(["bash", "-c", script, "bash", host.LAB / "setup/common.sh",
                           tmp_path / "entry"])
    assert done.returncode == 1
    assert (tmp_path / "entry.part").exists()
    assert not (tmp_path / "entry").exists()


def test_pruning_spares_the_newest_runs_and_those_still_going(tmp_path):
    for name in "1234":
        (tmp_path / name).mkdir()
    going = os.open(tmp_path / "1", os.O_RDONLY)
    fcntl.flock(going, fcntl.LOCK_SH)
    pair.prune(tmp_path, keep=2)
    os.close(going)
    assert sorted(os.listdir(tmp_path)) == ["1", "3", "4"]


def test_chosen_modules_bring_their_dependencies():
    modules_dep = "kernel/fs/a.ko.xz: kernel/lib/b.ko.xz\nkernel/fs/ab.ko.xz:\nkernel/lib/b.ko.xz:"
    assert kernel.select_modules(modules_dep, ["*/a"]) == {"kernel/fs/a.ko.xz",
                                                           "kernel/lib/b.ko.xz"}


def test_an_option_that_kconfig_dropped_or_changed_is_found():
    wanted = "# note\nCONFIG_A=y\nCONFIG_B=y\nCONFIG_C=y\n"
    assert kernel.dropped_options(wanted, "CONFIG_A=y\nCONFIG_B=m\n") == ["CONFIG_B=y",
                                                                          "CONFIG_C=y"]


@pytest.mark.parametrize("status", [0, 3])
def test_a_build_prints_its_steps_and_logs_the_rest(tmp_path, status):
    builder = f"echo 'I: a step'; seq 1000; echo 'lab: the next' >&2; exit {status}"
    script = 'set -eo pipefail; . "$1"; logged "$2" sh -c "$3"'
    done = subprocess.run(["bash", "-c", script, "bash", host.LAB / "setup/common.sh",
                           tmp_path / "root.part", builder], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "")
    assert len((tmp_path / "root.log").read_text().splitlines()) == 1002
    assert lines[:2] == ["lab:   a step", "lab:   the next"]
    if status:
        assert "1000" in lines and "900" not in lines and f"{tmp_path}/root.log" in lines[-1]
    else:
        assert len(lines) == 2
