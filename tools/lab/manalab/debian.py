# SPDX-License-Identifier: GPL-2.0
"""Debian's kernels other than those of the lab root, by version.

Each is unpacked into a directory that is laid out like a root, with boot/vmlinuz-RELEASE and
lib/modules/RELEASE/build.
"""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from . import archive, elf, host
from .errors import Unavailable

# The newest first, so that a version is taken from where it is likeliest to stay.
SUITES = ["trixie-backports", "trixie", "bookworm-backports", "bookworm"]

# What "make modules_prepare" reads, besides every Kconfig file
_TO_PREPARE = ("Makefile", "Kbuild", "include", "scripts", "arch/x86", "kernel", "usr", "init",
               *(f"tools/{name}" for name in (
                   "Makefile", "objtool", "include", "lib", "arch", "build", "scripts")))
# The modules whose symbols ours use
_EXPORTERS = ("drivers/infiniband/core", "drivers/net/ethernet/microsoft")


def newest(version: str, candidates: Iterable[str]) -> str | None:
    """Of versions such as 6.17.13+deb13, the highest that starts with the numbers of `version`."""
    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)]

    wanted = numbers(version)
    matching = [text for text in candidates if numbers(text)[:len(wanted)] == wanted]
    return max(matching, key=numbers) if matching else None


def bootable(packages: set[str], flavour: str) -> list[str]:
    """The kernel versions that these packages can boot.

    From 6.19 on, the modules are a package of their own, which leaves the archive first.
    """
    images = (re.fullmatch(rf"linux-image-([\d.]+(?:\+deb[\d.]+|-\d+))-{flavour}", name)
              for name in packages)
    return [image[1] for image in images
            if image and (f"linux-binary-{image[1]}-{flavour}" not in packages
                          or f"linux-modules-{image[1]}-{flavour}" in packages)]


def extract_source(version: str, tree: Path, paths: Iterable[str]) -> None:
    """Put these paths of the upstream source, and every Kconfig file, into `tree`."""
    for suite in archive.suites(SUITES):
        if found := newest(version, suite.source_versions("linux")):
            host.say(f"fetching the source of Linux {found}, once")
            tree.mkdir(parents=True, exist_ok=True)
            host.run("tar", "-C", tree, "--strip-components=1", "--no-same-owner", "-I", "xz -T0",
                     "-xf", suite.upstream_tarball("linux", found), "--wildcards", "*/Kconfig*",
                     "--no-wildcards-match-slash", *(f"*/{path}" for path in paths))
            return
    raise Unavailable(f"Debian's archive has no source of Linux {version}")


def _prepare(version: str, tree: Path, config: Path, release: str) -> None:
    """Make headers from the source. They name no absolute path that a module build reads."""
    extract_source(version, tree, _TO_PREPARE)
    shutil.copy(config, tree / ".config")
    make = ["make", "-s", host.JOBS, "-C", str(tree), f"KERNELRELEASE={release}"]
    host.run(*make, "olddefconfig")
    # Emptied for make alone, to spare tools that no module needs. In .config they must stay,
    # because structures depend on them.
    host.run(*make, "CONFIG_DEBUG_INFO_BTF=", "CONFIG_SECURITY_SELINUX=", "modules_prepare",
             failure=f"the headers of Linux {version} could not be prepared")


def _remake_headers(top: Path, release: str) -> None:
    """Debian drops a kernel's headers long before its image and its source."""
    modules = top / "lib/modules" / release
    tree = modules / "build"
    tree.unlink(missing_ok=True)
    _prepare(release.partition("+")[0], tree, top / f"boot/config-{release}", release)
    with open(tree / "Module.symvers", "w") as symvers:
        image = elf.kernel_image((top / f"boot/vmlinuz-{release}").read_bytes())
        symvers.writelines(elf.symvers(image, "vmlinux"))
        for directory in _EXPORTERS:
            for module in sorted((modules / "kernel" / directory).rglob("*.ko*")):
                owner = str(module.relative_to(modules / "kernel")).partition(".ko")[0]
                symvers.writelines(elf.symvers(elf.decompress(module.read_bytes()), owner))


def _relocate_headers(top: Path, final: Path, release: str) -> None:
    """Have packaged headers work from `final`, which `top` is about to become."""
    headers = top / "usr/src" / f"linux-headers-{release}"
    # An older suite names its own compiler, which the lab root lacks.
    for name, old, new in (("Makefile", r"[^\s=]*/usr/src/", f"{final}/usr/src/"),
                           (".kernelvariables", r"gcc-\d+", "gcc")):
        (headers / name).write_text(re.sub(old, lambda _: new, (headers / name).read_text()))
    link = top / "lib/modules" / release / "build"
    link.unlink(missing_ok=True)
    link.symlink_to(f"../../../src/{headers.name}")


def _fetch(suite: archive.Suite, found: str, flavour: str, top: Path, final: Path) -> None:
    release, packages = f"{found}-{flavour}", suite.packages("linux-")
    host.say(f"fetching Linux {release}, once")
    wanted = packages & {f"linux-{part}-{release}"
                         for part in ("image", "binary", "modules", "base")}
    if has_headers := f"linux-headers-{release}" in packages:
        # Kbuild's tools run on the host.
        tools = packages & {f"linux-kbuild-{found}", f"linux-kbuild-{found.rpartition('.')[0]}"}
        wanted |= {f"linux-headers-{release}", f"linux-headers-{found}-common",
                   *(f"{name}:amd64" for name in tools)}
    suite.unpack(sorted(wanted), top)

    image = top / f"boot/vmlinuz-{release}"
    if not image.exists():
        image.parent.mkdir(exist_ok=True)
        image.symlink_to(f"../lib/modules/{release}/vmlinuz")
    if has_headers:
        _relocate_headers(top, final, release)
    else:
        _remake_headers(top, release)
    host.run("depmod", "-b", top, release)


def kernel(version: str, flavour: str) -> Path:
    """The newest of that version, unless the cache has one already."""
    name = f"debian-{version}-{flavour}"

    def fill(top: Path) -> None:
        for suite in archive.suites(SUITES, flavour.partition("-")[0]):
            if found := newest(version, bootable(suite.packages("linux-"), flavour)):
                _fetch(suite, found, flavour, top, host.cache() / name)
                return
        raise Unavailable(f"Debian's archive has no {flavour} image of Linux {version}")

    return host.cached(name, fill)


def headers(version: str, config: Path) -> Path:
    """For a kernel of which Debian keeps only the source. It has no Module.symvers."""
    return host.cached(f"headers-{version}", lambda tree: _prepare(version, tree, config, version))
