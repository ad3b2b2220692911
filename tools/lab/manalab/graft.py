# SPDX-License-Identifier: GPL-2.0
"""Kernel source trees that hold this checkout's driver, as "make overlay" leaves them."""

import functools
import shutil
from pathlib import Path

from . import host

DRIVER = Path("drivers/infiniband/hw/mana")
KUNIT_PY = Path("tools/testing/kunit/kunit.py")


@functools.cache
def stock_source() -> Path:
    return Path(host.run(host.LAB / "lab", "kernel-source").splitlines()[-1])


def link_tree(original: Path, tree: Path) -> None:
    """Make `tree` a copy of `original` by links, with its own directories where we write."""
    ours = [DRIVER, KUNIT_PY.parent, *(path.parent.relative_to(host.CHECKOUT)
                                       for path in host.CHECKOUT.glob("include/**/*.h"))]
    real = {level for path in ours for level in (path, *path.parents)}
    for level in sorted(real):
        (tree / level).mkdir(parents=True, exist_ok=True)
        for entry in (original / level).glob("*"):
            if level / entry.name == KUNIT_PY:
                # It builds the tree that its real path is in.
                shutil.copy(entry, tree / KUNIT_PY)
            elif level / entry.name not in real:
                (tree / level / entry.name).symlink_to(entry)


def grafted(name: str) -> Path:
    """A tree of the stock kernel in the cache, brought up to date. The caller locks it."""
    tree = host.cached(name, lambda top: link_tree(stock_source(), top))
    host.run("sh", host.CHECKOUT / "scripts/overlay", tree)
    for replaced in tree.glob("mana_ib-replaced.*"):
        shutil.rmtree(replaced)
    return tree
