# SPDX-License-Identifier: GPL-2.0
"""The guests' root disk, and the initramfs that mounts it."""

import shutil
import subprocess
from pathlib import Path

from . import archive, host
from .errors import LabError, Unavailable
from .kernel import Kernel

_BOOT_MODULES = ("virtio_pci", "virtio_blk", "virtio_console", "ext4", "9pnet_virtio", "9p")
# Faster checksums, which refuse to load on a CPU without their instructions
_CPU_SPECIFIC = "/kernel/arch/x86/crypto/"


def guest_root(kernel: Kernel) -> Path:
    """The guests' file system: the lab root itself, or a smaller one for another architecture."""
    if kernel.arch == "amd64":
        return host.root()
    packages = sorted(host.words(host.LAB / f"recipes/{kernel.arch}.list"))

    def fill(top: Path) -> None:
        host.say(f"fetching the root of the {kernel.arch} guests, once")
        for suite in archive.suites(["trixie"], kernel.arch):
            suite.unpack(packages, top, with_dependencies=True)
        if not (top / "usr").exists():
            raise Unavailable(f"Debian's archive has no trixie for {kernel.arch}")
        # What the packages' scripts would have made
        for name in ("passwd", "group", "nsswitch.conf", "idmapd.conf", "exports"):
            shutil.copy(host.root() / "etc" / name, top / "etc")
        shutil.copytree(host.root() / "var/lib/nfs", top / "var/lib/nfs", dirs_exist_ok=True)
        (top / "usr/lib/modules").mkdir(exist_ok=True)
        (top / "usr/bin/awk").symlink_to("mawk")

    return host.cached(f"root-{kernel.arch}-{host.digest(*packages)}", fill)


def _userland(name: str) -> Path:
    """Building one takes root on the host, so the launcher must have done that."""
    try:
        return Path(host.run(host.LAB / "lab", "userland", name).splitlines()[-1])
    except LabError as error:
        raise Unavailable(f"no userland {name}: {error.detail.removeprefix('lab: ')}") from None


def root_disk(kernel: Kernel, userland: str = "") -> Path:
    """Their root as a disk, which an emulated CPU reads far faster than a 9p share."""
    root = _userland(userland) if userland else guest_root(kernel)

    def fill(directory: Path) -> None:
        host.say("making the guests' root disk, once")
        used = int(host.run("du", "-smx", root).split()[0])
        host.run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal,^metadata_csum",
                 "-d", root, directory / "root.img", f"{used * 5 // 4 + 2048}M")

    return host.cached(f"disk-{root.name}", fill) / "root.img"


def initramfs(kernel: Kernel) -> Path:
    init = host.LAB / "guest/init"

    def fill(directory: Path) -> None:
        tree = directory / "tree"
        (tree / "modules").mkdir(parents=True)
        shutil.copy(guest_root(kernel) / "usr/bin/busybox", tree)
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
