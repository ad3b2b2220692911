# SPDX-License-Identifier: GPL-2.0
"""make test-full resumes, and never counts a test that has not passed."""

import subprocess

import pytest

from manalab import host, sources
from manalab.full import Journal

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


TREE = {
    "README.md": "",
    "drivers/qp.c": "",
    "tools/bench/rig.c": "",
    "tools/checker/main.c": "",
    "tools/lab/manalab/guest.py": "",
    "tools/mana-model/core.c": "",
    "tools/testing/kunit/mutants.toml": "",
    "tools/testing/selftests/conftest.py": "",
    "tools/testing/selftests/support.py": "SOURCE = HERE / 'module'",
    "tools/testing/selftests/module/main.c": "",
    "tools/testing/selftests/test_module.py": "from support import SOURCE",
    "tools/testing/selftests/test_tool.py": "run('make -C $CHECKOUT/tools/checker')",
    "tools/testing/selftests/test_package.py": "run('cp -r $CHECKOUT /tmp')",
}


@pytest.mark.parametrize("changed, rerun", [
    ("README.md", ""),
    ("drivers/qp.c", "module tool mutants"),
    ("tools/bench/rig.c", ""),
    ("tools/checker/main.c", "tool"),
    ("tools/lab/manalab/guest.py", "module tool"),
    ("tools/mana-model/core.c", "module tool fuzz"),
    ("tools/testing/kunit/mutants.toml", "mutants"),
    ("tools/testing/selftests/conftest.py", "module tool"),
    ("tools/testing/selftests/support.py", "module"),
    ("tools/testing/selftests/module/main.c", "module"),
    ("tools/testing/selftests/test_tool.py", "tool"),
])
def test_a_change_reruns_the_parts_that_depend_on_it(tmp_path, changed, rerun):
    def digests():
        parts = {name: sources.of_tests(tmp_path, tmp_path / sources.SELFTESTS / f"test_{name}.py")
                 for name in ("module", "tool", "package")}
        parts |= {name: sources.of_target(tmp_path, name) for name in ("fuzz", "mutants", "other")}
        return {(name, sources.digest(tmp_path, files)) for name, files in parts.items()}

    for name, text in TREE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = digests()
    (tmp_path / changed).write_text(TREE[changed] + "\n")
    assert {name for name, _ in digests() - before} == {*rerun.split(), "package", "other"}


@pytest.mark.parametrize("argument, complaint", [
    ("--jobs=0", "JOBS must be"), ("--jobs=two", "JOBS must be"),
    ("--part=faults nothing", 'no part "nothing"'),
])
def test_bad_arguments_run_nothing(argument, complaint):
    done = subprocess.run(["python3", "-m", "manalab.full", argument], cwd=host.CHECKOUT,
                          capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr
