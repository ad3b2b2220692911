# SPDX-License-Identifier: GPL-2.0
"""The kernels that guests can boot."""

import fnmatch
import functools
import lzma
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import host
from .errors import LabError


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str
    image: Path
    headers: Path
    prefix: Path  # holds lib/modules/RELEASE
    slowdown: int = 1  # stretches every timeout

    @property
    def modules(self) -> Path:
        return self.prefix / "lib/modules" / self.release


def _decompress(data: bytes) -> bytes:
    if data.startswith(b"\xfd7zXZ"):
        return lzma.LZMADecompressor().decompress(data)
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return subprocess.run(["zstd", "-dc"], input=data, stdout=subprocess.PIPE,
                              check=True).stdout
    raise LabError("the kernel package uses a compression other than xz or zstd")


def _extract_vmlinux(bzimage: bytes) -> bytes:
    """The ELF image inside, which QEMU enters through PVH with nothing to decompress."""
    start = (bzimage[0x1f1] + 1) * 512
    offset, length = struct.unpack_from("<II", bzimage, 0x248)
    # Kbuild appends the decompressed size to the stream.
    return _decompress(bzimage[start + offset:start + offset + length - 4])


def select_modules(modules_dep: str, patterns: list[str]) -> set[str]:
    """The modules that match, and those they need, as modules.dep names them."""
    chosen: set[str] = set()
    for line in modules_dep.splitlines():
        module, _, needs = line.partition(":")
        name = module.removeprefix("kernel/").partition(".ko")[0]
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            chosen.update([module, *needs.split()])
    return chosen


def _packaged(name: str, record: Path) -> Kernel:
    """One of Debian's, whose release the set-up of the root has left in `record`."""
    if not record.exists():
        raise LabError(f'the {name} kernel is in the full root: use "lab --full"')
    release = record.read_text().strip()
    packaged = Path("/usr/lib/modules") / release
    patterns = host.words(host.LAB / "kernels/modules.list")

    def unpack(prefix: Path) -> None:
        host.say(f"unpacking kernel {release}, since emulated CPUs decompress slowly")
        bzimage = Path(f"/boot/vmlinuz-{release}").read_bytes()
        (prefix / "vmlinux").write_bytes(_extract_vmlinux(bzimage))
        tree = prefix / "lib/modules" / release
        for module in select_modules((packaged / "modules.dep").read_text(), patterns):
            target = tree / (module.partition(".ko")[0] + ".ko")
            target.parent.mkdir(parents=True, exist_ok=True)
            data = (packaged / module).read_bytes()
            target.write_bytes(data if module.endswith(".ko") else _decompress(data))
            # Checking type information and signatures is most of the time that a module
            # takes to load. The adapter's drivers stay exactly as Debian ships them.
            if not target.name.startswith("mana"):
                host.run("objcopy", "--remove-section=.BTF", target)
        for index in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(packaged / index, tree)
        host.run("depmod", "-b", prefix, release)

    prefix = host.cached(f"kernel-{release}-{host.digest("no BTF", *patterns)}", unpack)
    return Kernel(name, release, prefix / "vmlinux", packaged / "build", prefix)


def dropped_options(wanted: str, config: str) -> list[str]:
    """Lines of a fragment that Kconfig did not keep; it does not say so itself."""
    kept = set(config.splitlines())
    return [line for line in wanted.splitlines() if line.startswith("CONFIG_") and line not in kept]


def _compile(source: Path, fragment: Path, prefix: Path) -> None:
    """Build in place, so that make takes up an interrupted build where it stopped."""
    tree = prefix / "build"
    make = ["make", "-s", "-C", str(source), f"O={tree}"]
    host.say(f"building {fragment.stem} kernel in {prefix}: about 25 CPU minutes, once")
    host.run(*make, f"KCONFIG_ALLCONFIG={fragment}", "allnoconfig")
    if dropped := dropped_options(fragment.read_text(), (tree / ".config").read_text()):
        raise LabError(f"Kconfig dropped {' '.join(dropped)} from {fragment}")

    make.remove("-s")
    with subprocess.Popen([*make, host.JOBS, "bzImage", "modules"], env=host.environment(),
                          stdout=subprocess.PIPE, text=True) as build:
        assert build.stdout
        objects = (line for line in build.stdout if re.match(r" +CC ", line))
        for count, _ in enumerate(objects, 1):
            if count % 100 == 0:
                host.say(f"compiled {count} files")
    if build.returncode:
        raise LabError(f"the {fragment.stem} kernel did not build")
    host.run(*make, f"INSTALL_MOD_PATH={prefix}", "modules_install")


def _debug() -> Kernel:
    fragment = host.LAB / "kernels/debug.config"
    source = Path(host.run(host.LAB / "lab", "kernel-source").splitlines()[-1])
    prefix = host.cache() / f"debug-{source.name}-{host.digest(*sorted(host.words(fragment)))}"
    with host.locked(prefix):
        if not (prefix / "complete").exists():
            _compile(source, fragment, prefix)
            os.sync()
            (prefix / "complete").touch()
    tree = prefix / "build"
    release = (tree / "include/config/kernel.release").read_text().strip()
    # Entered through PVH, this kernel resets before it has a console.
    return Kernel("debug", release, tree / "arch/x86/boot/bzImage", tree, prefix, slowdown=10)


KERNELS: dict[str, Callable[[], Kernel]] = {
    "stock": lambda: _packaged("stock", Path("/etc/lab-kernel")),
    "lts": lambda: _packaged("lts", Path("/etc/lab-kernel-lts")),
    "debug": _debug,
}


@functools.cache
def get(name: str) -> Kernel:
    """The named kernel, built first if the cache lacks it."""
    return KERNELS[name]()
