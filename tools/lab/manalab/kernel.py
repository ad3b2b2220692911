# SPDX-License-Identifier: GPL-2.0
"""The kernels that guests can boot."""

import argparse
import fnmatch
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import debian, elf, graft, host, secureboot, standin
from .errors import LabError, Unavailable

_TOOL_PREFIX = {"amd64": "", "arm64": "aarch64-linux-gnu-"}
_KBUILD_ARGUMENTS = {"amd64": [], "arm64": ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]}


@dataclass(frozen=True)
class Kernel:
    name: str
    release: str
    image: Path
    headers: Path
    prefix: Path  # holds lib/modules/RELEASE
    slowdown: int = 1  # stretches every timeout
    arch: str = "amd64"  # as Debian names it

    @property
    def modules(self) -> Path:
        return self.prefix / "lib/modules" / self.release

    @property
    def kbuild_arguments(self) -> list[str]:
        return _KBUILD_ARGUMENTS[self.arch]

    def tool(self, name: str) -> str:
        """The gcc, objcopy and so on for its architecture."""
        return _TOOL_PREFIX[self.arch] + name


def select_modules(modules_dep: str, patterns: list[str]) -> set[str]:
    """The modules that match, and those they need, as modules.dep names them."""
    chosen: set[str] = set()
    for line in modules_dep.splitlines():
        module, _, needs = line.partition(":")
        name = module.removeprefix("kernel/").partition(".ko")[0]
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            chosen.update([module, *needs.split()])
    return chosen


def _need_full_root(name: str) -> None:
    if not Path("/etc/lab-kernel-lts").exists():
        raise LabError(f'the {name} kernel needs the full root: use "lab --full"')


def _packaged(name: str, top: Path, release: str = "", arch: str = "amd64",
              signed: bool = False) -> Kernel:
    """One of Debian's, installed or unpacked below `top`."""
    release = release or next((top / "lib/modules").iterdir()).name
    packaged = top / "usr/lib/modules" / release
    patterns = host.words(host.LAB / "kernels/modules.list")

    def unpack(prefix: Path) -> None:
        host.say(f"unpacking kernel {release}, since emulated CPUs decompress slowly")
        vmlinuz = (top / f"boot/vmlinuz-{release}").read_bytes()
        (prefix / "vmlinux").write_bytes(elf.kernel_image(vmlinuz))
        tree = prefix / "lib/modules" / release
        for module in select_modules((packaged / "modules.dep").read_text(), patterns):
            target = tree / (module.partition(".ko")[0] + ".ko")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(elf.decompress((packaged / module).read_bytes()))
            # Checking type information and signatures is most of the time that a module
            # takes to load. The adapter's drivers stay exactly as Debian ships them.
            if not signed and not target.name.startswith("mana"):
                host.run(_TOOL_PREFIX[arch] + "objcopy", "--remove-section=.BTF", target)
        for index in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(packaged / index, tree)
        host.run("depmod", "-b", prefix, release)

    # A stand-in has the release of the kernel that it was made from.
    key = host.digest("signed" if signed else "no BTF", *patterns, *top.parts[1:][-1:])
    prefix = host.cached(f"kernel-{release}-{key}", unpack)
    image = top / f"boot/vmlinuz-{release}" if signed else prefix / "vmlinux"
    return Kernel(name, release, image, packaged / "build", prefix, arch=arch)


def _installed(name: str, record: str, signed: bool = False) -> Kernel:
    """A kernel of the lab root, whose set-up has left its release in `record`."""
    return _packaged(name, Path("/"), Path(record).read_text().strip(), signed=signed)


def _lts(name: str) -> Kernel:
    _need_full_root(name)
    return _installed(name, "/etc/lab-kernel-lts")


def _arm64(name: str) -> Kernel:
    """Debian's flavour of that name, in the series of the stock kernel."""
    _need_full_root(name)
    series = ".".join(get("stock").release.split(".")[:2])
    return _packaged(name, debian.kernel(series, name), arch="arm64")


def dropped_options(wanted: str, config: str) -> list[str]:
    """Lines of a fragment that Kconfig did not keep; it does not say so itself."""
    kept = set(config.splitlines())
    return [line for line in wanted.splitlines() if line.startswith("CONFIG_") and line not in kept]


def _compile(name: str, config: str, source: Path, prefix: Path, arguments: list[str]) -> None:
    """Build in place, so that make takes up an interrupted build where it stopped."""
    tree = prefix / "build"
    tree.mkdir(parents=True, exist_ok=True)
    (prefix / "fragment").write_text(config)
    make = ["make", "-s", "-C", str(source), f"O={tree}", *arguments]
    host.say(f"building the {name} kernel in {prefix}: up to 25 CPU minutes, once")
    host.run(*make, f"KCONFIG_ALLCONFIG={prefix / 'fragment'}", "allnoconfig")
    if dropped := dropped_options(config, (tree / ".config").read_text()):
        raise LabError(f"Kconfig dropped {' '.join(dropped)} from the {name} kernel")

    make.remove("-s")
    with subprocess.Popen([*make, host.JOBS, "all"], env=host.environment(),
                          stdout=subprocess.PIPE, text=True) as build:
        assert build.stdout
        objects = (line for line in build.stdout if re.match(r" +CC ", line))
        for count, _ in enumerate(objects, 1):
            if count % 100 == 0:
                host.say(f"compiled {count} files")
    if build.returncode:
        raise LabError(f"the {name} kernel did not build")
    host.run(*make, f"INSTALL_MOD_PATH={prefix}", "modules_install")


def _compiled(name: str, image: str, arch: str, slowdown: int) -> Kernel:
    """The stock kernel's source, with kernels/common.config and kernels/NAME.config."""
    if arch != "amd64":
        _need_full_root(name)
    options = [word for part in ("common", name)
               for word in host.words(host.LAB / f"kernels/{part}.config")]
    source = graft.stock_source()
    prefix = host.cache() / f"{name}-{source.name}-{host.digest(*sorted(options))}"
    with host.locked(prefix):
        if not (prefix / "complete").exists():
            _compile(name, "\n".join(options) + "\n", source, prefix, _KBUILD_ARGUMENTS[arch])
            os.sync()
            (prefix / "complete").touch()
    tree = prefix / "build"
    release = (tree / "include/config/kernel.release").read_text().strip()
    return Kernel(name, release, tree / image, tree, prefix, slowdown, arch)


_NAMED: dict[str, Callable[[str], Kernel]] = {
    "stock": lambda name: _installed(name, "/etc/lab-kernel"),
    "lts": _lts,
    secureboot.KERNEL: lambda name: _installed(name, "/etc/lab-kernel", signed=True),
    # Entered through PVH, this kernel resets before it has a console.
    "debug": lambda name: _compiled(name, "arch/x86/boot/bzImage", "amd64", slowdown=10),
    "arm64": _arm64,
    "arm64-16k": _arm64,
    "arm64-64k": lambda name: _compiled(name, "arch/arm64/boot/Image", "arm64", slowdown=1),
    "old-core": lambda name: _packaged(name, standin.old_core(fatal_event=True)),
    "old-mana": lambda name: _packaged(name, standin.old_core(fatal_event=False)),
    "backported-reset": lambda name: _packaged(name, standin.backported_reset()),
}
NAMES = f"a version such as 6.17 or 6.12.43, or one of {', '.join(_NAMED)}"


def checked_name(text: str) -> str:
    """For argparse."""
    if text not in _NAMED and not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){1,2}", text):
        raise argparse.ArgumentTypeError(f'"{text}" is no kernel: name {NAMES}')
    return text


@functools.cache
def get(name: str) -> Kernel:
    """The named kernel, fetched or built first if the cache lacks it."""
    try:
        if name in _NAMED:
            return _NAMED[name](name)
        return _packaged(name, debian.kernel(name, "amd64"))
    except Unavailable as error:
        raise Unavailable(f"no kernel {name}: {error.cause}", error.detail) from None
