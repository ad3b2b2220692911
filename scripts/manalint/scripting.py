# SPDX-License-Identifier: GPL-2.0
"""Checks of Python and shell."""
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .check import Findings, Tool, by_file, capture, complaint, digest
from .tree import Tree, is_python_test


def import_root(file: Path) -> Path:
    root = file.parent
    while (root / "__init__.py").exists():
        root = root.parent
    return root


def flake8(files: Sequence[Path]) -> Findings:
    return by_file(files, complaint("flake8", "--", *files))


def shellcheck(files: Sequence[Path]) -> Findings:
    return {file: complaint("shellcheck", "--external-sources", "--format=gcc", "--", file)
            for file in files}


def mypy_tools(tree: Tree, cache: Path) -> list[Tool]:
    """One run for each directory that is on sys.path when its files run."""
    source = [file for file in tree.python if not is_python_test(file)]
    groups = defaultdict(list)
    for file in source:
        groups[import_root(file)].append(file)

    def mypy(files: Sequence[Path]) -> Findings:
        state = cache / "mypy" / digest([], str(import_root(files[0]).resolve()))
        # Users run mana-ib-check with their own Python. All else runs in the lab root.
        version = ["--python-version=3.9"] if "mana-ib-check" in files[0].parts else []
        status, output = capture("mypy", "--no-error-summary", *version, f"--cache-dir={state}",
                                 "--", *files,
                                 env={"PYTHONPATH": ""})
        return by_file(files, output or f"mypy exited with {status}\n") if status else {}

    return [Tool("mypy", files, mypy, inputs=[Path("pyproject.toml"), *source], batch=True)
            for files in groups.values()]


def tools(tree: Tree, cache: Path) -> list[Tool]:
    return [
        *mypy_tools(tree, cache),
        Tool("flake8", tree.python, flake8, [Path(".flake8")], batch=True),
        Tool("shellcheck", tree.shell, shellcheck, inputs=tree.shell),
    ]
