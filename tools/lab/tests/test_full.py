# SPDX-License-Identifier: GPL-2.0
"""make test-full resumes, and never counts a test that has not passed."""

import subprocess

from manalab.full import Journal, sources_digest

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
    assert run() == (1, "1 passed, 2 failed")
    assert [entry["seconds"] for entry in Journal(tmp_path / "journal").read().values()] == [3]
    assert run() == (1, "1 passed, 2 failed")
    (tmp_path / "mended").touch()
    assert run() == (0, "3 passed, 0 failed")
    assert run("-k", "broken") == (0, "2 passed, 0 failed")


def test_a_changed_source_starts_a_new_journal(tmp_path):
    source = tmp_path / "drivers/qp.c"
    source.parent.mkdir()
    source.write_text("one")
    before = sources_digest(tmp_path)
    (tmp_path / "README.md").write_text("words")
    assert sources_digest(tmp_path) == before
    source.write_text("two")
    assert sources_digest(tmp_path) != before
