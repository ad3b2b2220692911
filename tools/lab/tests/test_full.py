# SPDX-License-Identifier: GPL-2.0
"""make test-full resumes, and never counts a test that has not passed."""

import subprocess

import pytest

from manalab import host
from manalab.full import Journal, schedule, state

SUITE = """
import pathlib, pytest

@pytest.fixture
def fails_afterwards():
    yield
    assert pathlib.Path("mended").exists()

def test_sound(record_property):
    record_property("seconds", 3)
    pathlib.Path("ran").touch(exist_ok=False)

def test_broken():
    assert pathlib.Path("mended").exists()

def test_broken_in_teardown(fails_afterwards):
    pass
"""


def test_only_what_has_not_passed_runs_again(tmp_path):
    def run(*arguments):
        done = subprocess.run(["pytest", "-p", "manalab.full", "-p", "manalab.totals",
                               "--journal=journal", *arguments], cwd=tmp_path,
                              capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    (tmp_path / "test_suite.py").write_text(SUITE)
    assert run() == (1, "1 passed, 2 failed, 0 skipped")
    assert [entry["seconds"] for entry in Journal(tmp_path / "journal").read().values()] == [3]
    assert run() == (1, "1 passed, 2 failed, 0 skipped")
    (tmp_path / "mended").touch()
    assert run() == (0, "3 passed, 0 failed, 0 skipped")
    assert run("-k", "broken") == (0, "2 passed, 0 failed, 0 skipped")


@pytest.mark.parametrize("changed, matters", [
    ("checkout/README.md", True), ("checkout/drivers/qp.c", True), ("checkout/new.c", True),
    ("root/var/lib/dpkg/status", True),
    ("checkout/build/log", False), ("checkout/drivers/__pycache__/a.pyc", False),
])
def test_the_record_is_keyed_on_the_tree_and_the_packages(tmp_path, changed, matters):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return text and state(tmp_path / "checkout", tmp_path / "root")

    for name in ("checkout/README.md", "checkout/drivers/qp.c"):
        write(name, "")
    before = write("root/var/lib/dpkg/status", "Package: qemu\nVersion: 1")
    assert (write(changed, "other") != before) == matters


def test_a_pass_is_forgotten_when_a_fetched_kernel_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("MANA_LAB_CACHE", str(tmp_path))
    old = tmp_path / "debian-6.17-amd64/usr/lib/modules/6.17.1"
    old.mkdir(parents=True)
    journal = Journal(tmp_path / "journal")
    journal.add("test")
    (tmp_path / "debian-6.18-amd64/usr/lib/modules/6.18.1").mkdir(parents=True)
    assert "test" in journal.read()
    old.rename(old.with_name("6.17.2"))
    assert not journal.read()


@pytest.mark.parametrize("lanes, wide", [(1, 1), (2, 1), (5, 2)])
def test_guests_with_two_cpus_get_two_lanes(lanes, wide):
    assert schedule(["servicing", "soak", "recipes", "mutants"], lanes) == [
        (["soak", "mutants"], lanes), (["servicing", "recipes"], wide)]


@pytest.mark.parametrize("argument, complaint", [
    ("--jobs=0", "JOBS must be"), ("--jobs=two", "JOBS must be"),
    ("--part=faults nothing", 'no part "nothing"'),
])
def test_bad_arguments_run_nothing(argument, complaint):
    done = subprocess.run(["python3", "-m", "manalab.full", argument], cwd=host.CHECKOUT,
                          capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr
