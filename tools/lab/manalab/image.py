# SPDX-License-Identifier: GPL-2.0
"""The guests' root disk, and the initramfs that mounts it."""

import shutil
import subprocess
from pathlib import Path

from . import host
from .kernel import Kernel

_BOOT_MODULES = ("virtio_pci", "virtio_blk", "virtio_console", "ext4", "9pnet_virtio", "9p")
# Faster checksums, which refuse to load on a CPU without their instructions
_CPU_SPECIFIC = "/kernel/arch/x86/crypto/"


def root_disk() -> Path:
    """The lab root as a disk, which an emulated CPU reads far faster than a 9p share."""
    def fill(directory: Path) -> None:
        host.say("making the guests' root disk, once")
        used = int(host.run("du", "-smx", host.root()).split()[0])
        host.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum",
                 "-d", host.root(), directory / "root.img", f"{used * 5 // 4 + 2048}M")

    return host.cached(f"disk-{host.root().name}", fill) / "root.img"


def initramfs(kernel: Kernel) -> Path:
    init = host.LAB / "guest/init"

    def fill(directory: Path) -> None:
        tree = directory / "tree"
        (tree / "modules").mkdir(parents=True)
        shutil.copy("/usr/bin/busybox", tree)
        shutil.copy(init, tree)
        plan = host.run("modprobe", "-d", kernel.prefix, "-S", kernel.release, "-a",
                        "--show-depends", *_BOOT_MODULES)
        modules = (line.removeprefix("insmod ").strip() for line in plan.splitlines()
                   if line.startswith("insmod ") and _CPU_SPECIFIC not in line)
        for place, module in enumerate(dict.fromkeys(modules)):
            shutil.copy(module, tree / "modules" / f"{place:02}-{Path(module).name}")
        names = "\n".join(sorted(str(path.relative_to(tree)) for path in tree.rglob("*")))
        with (directory / "initramfs").open("wb") as archive:
            subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"], cwd=tree,
                           input=names.encode(), stdout=archive, check=True)
        shutil.rmtree(tree)

    key = host.digest(kernel.prefix.name, init.read_bytes(), _CPU_SPECIFIC, *_BOOT_MODULES)
    return host.cached(f"initramfs-{key}", fill) / "initramfs"
