# SPDX-License-Identifier: GPL-2.0
"""A kernel tree with our sources added, made without touching the kernel's own.

kunit.py builds only the tree that it lives in. The overlay is that tree: links
to the real source, a copy of kunit.py, top-level Kconfig and Kbuild files that
name one more directory, and that directory, a mirror of parts of the checkout.
"""
import shutil
from collections.abc import Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[4]
DRIVER = Path("drivers/infiniband/hw/mana")
CONFIG = Path("tools/testing/kunit")
MIRROR = "mana"
HOOKS = {
    "Kconfig": f'source "{MIRROR}/Kconfig"\n',
    "Kbuild": f"obj-y += {MIRROR}/\n",
}

Sources = Mapping[Path, bytes]


def read_sources() -> dict[Path, bytes]:
    """Return what the mirror holds for an unmodified checkout."""
    sources = {
        path.relative_to(CHECKOUT): path.read_bytes()
        for top in (DRIVER, Path("include"))
        for path in (CHECKOUT / top).rglob("*.[ch]")
    }
    for name in HOOKS:
        sources[Path(name)] = (CHECKOUT / CONFIG / name).read_bytes()
    return sources


def create(kernel: Path, tree: Path) -> None:
    """Make the overlay of kernel at tree. It appears by a rename, whole or not at all."""
    part = tree.with_suffix(".part")
    shutil.rmtree(part, ignore_errors=True)
    for level in reversed(CONFIG.parents):
        (part / level).mkdir()
        for entry in (kernel / level).iterdir():
            name = level / entry.name
            if name != CONFIG and name not in CONFIG.parents and str(name) not in HOOKS:
                (part / name).symlink_to(entry)
    shutil.copytree(kernel / CONFIG, part / CONFIG)
    for hook, line in HOOKS.items():
        (part / hook).write_text((kernel / hook).read_text() + line)
    part.rename(tree)


def update(tree: Path, sources: Sources) -> None:
    """Make the mirror equal sources. Unchanged files keep their times, and so their objects."""
    mirror = tree / MIRROR
    for path in list(mirror.rglob("*")):
        if path.is_file() and path.relative_to(mirror) not in sources:
            path.unlink()
    for name, content in sources.items():
        path = mirror / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
