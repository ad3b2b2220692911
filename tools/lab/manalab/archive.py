# SPDX-License-Identifier: GPL-2.0
"""Packages from the Debian mirror that the lab root came from, unpacked but never installed."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import host
from .errors import LabError, Unavailable

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# Most of a kernel's files, and nothing that a guest loads
_UNUSED = ("dtb", "kernel/sound", "usr/share/doc", "usr/share/locale", "usr/share/man",
           *(f"kernel/drivers/{name}" for name in (
               "gpu", "media", "iio", "staging", "hwmon", "input", "hid", "net/wireless")))


def _mirror() -> str:
    return Path("/etc/apt/sources.list").read_text().split()[1]


class Suite:
    """One suite's index, in an apt directory of its own that is empty of installed packages."""

    def __init__(self, name: str, arch: str, directory: Path) -> None:
        self._downloads = directory / "archives"
        for path in (directory / "lists", self._downloads):
            (path / "partial").mkdir(parents=True)
        (directory / "sources.list").write_text("".join(
            f"{kind} [signed-by={_KEYRING}] {_mirror()} {name} main\n"
            for kind in ("deb", "deb-src")))
        self._options = [f"-o{setting}" for setting in (
            f"Dir::Etc::SourceList={directory}/sources.list", "Dir::Etc::SourceParts=/dev/null",
            f"Dir::State={directory}", "Dir::State::status=/dev/null", f"Dir::Cache={directory}",
            "Dir::Cache::pkgcache=pkgcache.bin", f"APT::Architecture={arch}",
            f"APT::Architectures=amd64,{arch}", "Acquire::Languages=none",
            "APT::Sandbox::User=root", "Debug::NoLocking=true")]

    def _apt(self, program: str, *arguments: str) -> str:
        return host.run(program, "-q", *self._options, *arguments, cwd=self._downloads)

    def _download(self, *arguments: str) -> None:
        """An index may list a file that has already left the mirror."""
        try:
            self._apt("apt-get", *arguments)
        except LabError as error:
            raise Unavailable("it is not cached, and the Debian mirror did not deliver it",
                              error.detail) from None

    def update(self) -> bool:
        """Fetch the index. Returns False if the mirror no longer has the suite."""
        try:
            self._apt("apt-get", "update", "--error-on=any")
        except LabError as error:
            if re.search(r"^ +404 ", error.detail, re.MULTILINE):
                return False
            raise Unavailable("it is not cached, and the Debian mirror gave no index",
                              error.detail) from None
        return True

    def packages(self, prefix: str) -> set[str]:
        return set(self._apt("apt-cache", "pkgnames", prefix).split())

    def source_versions(self, package: str) -> list[str]:
        return re.findall(r"^Version: (\S+)$",
                          self._apt("apt-cache", "showsrc", "--only-source", package), re.MULTILINE)

    def download(self, packages: list[str], with_dependencies: bool = False) -> list[Path]:
        """The files last as long as this object."""
        fetch = ["install", "--download-only", "--yes", "--no-install-recommends"]
        self._download(*(fetch if with_dependencies else ["download"]), *packages)
        return list(self._downloads.glob("*.deb"))

    def unpack(self, packages: list[str], top: Path, with_dependencies: bool = False) -> None:
        """No maintainer script runs, so the packages may be of any architecture."""
        # Older packages have files in /lib, and newer ones expect it to be a link.
        for name in ("bin", "sbin", "lib"):
            (top / "usr" / name).mkdir(parents=True, exist_ok=True)
            (top / name).symlink_to(f"usr/{name}")
        for package in self.download(packages, with_dependencies):
            host.run("bash", "-o", "pipefail", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar "$@"',
                     package, "-C", top, "-x", "--no-same-owner", "--keep-directory-symlink",
                     *(f"--exclude={path}" for path in _UNUSED))
            package.unlink()

    def upstream_tarball(self, package: str, version: str) -> Path:
        """The source as its authors released it. It lasts as long as this object."""
        self._download("source", "--download-only", "--only-source", f"{package}={version}")
        return next(self._downloads.glob("*.orig.tar.?z"))


def suites(names: list[str], arch: str = "amd64") -> Iterator[Suite]:
    """Each of them that the mirror still has. A Suite is valid until the next is taken."""
    for name in names:
        with tempfile.TemporaryDirectory(prefix="apt-", dir=host.cache()) as directory:
            suite = Suite(name, arch, Path(directory))
            if suite.update():
                yield suite
