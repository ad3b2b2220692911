# SPDX-License-Identifier: GPL-2.0
"""The files on which the result of a part of make test-full depends.

A file counts unless there is a reason why it cannot matter.
"""

import ast
import re
from collections.abc import Iterable
from pathlib import Path

from . import host

SELFTESTS = "tools/testing/selftests"

_TOOLCHAIN = ("tools/lab/lab", "tools/lab/setup", "tools/lab/recipes")
_DRIVER = ("drivers", "include", "Kbuild", "scripts/build-module", "scripts/probe-kernel")

# Make targets that are not listed depend on the whole checkout.
_TARGETS = {
    "fuzz": ("tools/mana-model", "include", "tools/make/proofs.mk"),
    "barriers": (*_DRIVER, "tools/testing/memory-model", "tools/make/proofs.mk"),
    "mutants": (*_DRIVER, "tools/testing/kunit", "tools/make/kunit.mk",
                "tools/lab/manalab/host.py"),
}

# What every guest is made of, less the parts of those directories that no guest gets.
_GUESTS = (*_DRIVER, "tools/lab", "tools/mana-model", f"{SELFTESTS}/pytest.ini")
_NOT_IN_GUESTS = ("drivers/infiniband/hw/mana/tests", "tools/mana-model/fuzz",
                  "tools/mana-model/tests", "tools/lab/tests",
                  *(f"tools/lab/manalab/{name}.py"
                    for name in ("consumers", "demo", "full", "sources", "tally")))

_WHOLE_CHECKOUT = re.compile(r"""\bCHECKOUT\b(?![}"']*/| / )""")


def _files(checkout: Path, paths: Iterable[str | Path]) -> set[Path]:
    return {file for path in paths for file in (checkout / path, *(checkout / path).rglob("*"))
            if file.is_file()
            and not {"__pycache__", ".mypy_cache"} & set(file.relative_to(checkout).parts)}


def _everything(checkout: Path) -> set[Path]:
    return _files(checkout, (path for path in checkout.iterdir()
                             if path.name not in ("build", ".git")))


def _mentions(source: str) -> tuple[set[str], set[str]]:
    """The modules that Python source imports, and its strings that may be parts of paths."""
    modules: set[str] = set()
    names: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules.update(part for alias in node.names for part in alias.name.split("."))
            modules.update((getattr(node, "module", "") or "").split("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # On its own, "make" is the program rather than tools/make.
            words = re.findall(r"[\w./-]+", node.value) if node.value != "make" else []
            names.update(part for word in words if "/" in word or len(words) == 1
                         for part in word.split("/"))
    return modules, names


def of_tests(checkout: Path, file: Path) -> set[Path]:
    """What guests are made of, and whatever else `file` imports or names, in turn."""
    selftests = checkout / SELFTESTS
    holders = {selftests, *(checkout / path for path in Path(SELFTESTS).parents),
               *(path.parent for path in selftests.rglob("test_*.py"))}
    optional = [path for holder in holders for path in holder.iterdir()
                if path not in holders and path.name not in ("build", ".git")
                and str(path.relative_to(checkout)) not in _GUESTS]
    optional += [checkout / path for path in _NOT_IN_GUESTS if path.endswith(".py")]

    used = {file, *selftests.rglob("conftest.py")}
    unread = list(used)
    while unread:
        source = unread.pop().read_text()
        if _WHOLE_CHECKOUT.search(source):
            return _everything(checkout)
        try:
            modules, names = _mentions(source)
        except SyntaxError:
            return _everything(checkout)
        found = {path for path in optional if path.exists() and (
            path.name in names or path.name.removesuffix(".py") in modules)} - used
        used |= found
        unread += [path for path in found if path.suffix == ".py"]
    return _files(checkout, _GUESTS) - _files(checkout, _NOT_IN_GUESTS) | _files(checkout, used)


def of_target(checkout: Path, target: str) -> set[Path]:
    if target == "user-debug-test":
        return (of_tests(checkout, checkout / SELFTESTS / "rdma/test_user_hostile.py")
                | _files(checkout, ["tools/make/uverbs.mk"]))
    if target in _TARGETS:
        return _files(checkout, (*_TOOLCHAIN, *_TARGETS[target]))
    return _everything(checkout)


def digest(checkout: Path, files: set[Path]) -> str:
    return host.digest(*(part for path in sorted(files)
                         for part in (str(path.relative_to(checkout)), path.read_bytes())))
