# SPDX-License-Identifier: GPL-2.0
"""Puts the programs that the tests of user verbs need into a guest."""

import functools
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest

from manalab import Guest, host, image

SOURCE = Path(__file__).resolve().with_name("uverbs")

# The second port's netdev stays down, which leaves it free for raw-packet QPs.
TWO_PORTS = ("ports=2",)

_NEW_LIBRARIES = ("ibverbs", "rdmacm", "ibumad", "mana", "mlx5", "efa", "hns", "nl-3", "nl-route-3",
                  "gcc_s")
_NEW_FILES = ("bin/rping", "bin/ibv_*", "lib/libibverbs/libmana-*", "lib/libibverbs/librxe-*",
              "etc/libibverbs.d/mana.driver", "etc/libibverbs.d/rxe.driver",
              *(f"lib/lib{name}.so.*" for name in _NEW_LIBRARIES))


@functools.cache
def _build(arch: str, compiler: str, root: Path) -> Path:
    out = host.BUILD / f"uverbs-{arch}"
    sysroot = "" if arch == "amd64" else f" --sysroot={root}"
    with host.locked(out):
        host.run("make", "-s", host.JOBS, "-C", SOURCE, f"O={out}", f"CC={compiler}{sysroot}",
                 failure="uverbs-test did not build")
    return out / "uverbs-test"


def uverbs_test(guest: Guest) -> str:
    """The command that runs our own program."""
    copy = guest.share / "files/uverbs-test"
    if not copy.exists():
        target = guest.kernel
        shutil.copy(_build(target.arch, target.tool("gcc"), image.guest_root(target)), copy)
    return "/lab/files/uverbs-test"


def use_libmana(guest: Guest, version: int) -> str:
    """Shell commands after which a script's programs use that release of rdma-core."""
    if version == 56:
        return ""
    prefix = host.cache() / f"rdma-core-{version}"
    if not (prefix / "complete").exists():
        pytest.skip(f'libmana {version} comes from conda-forge: "make rdma-core" installs it '
                    "on a host that has micromamba")
    archive = guest.share / f"files/{prefix.name}.tar"
    if not archive.exists():
        with tarfile.open(archive, "w") as tar:
            for pattern in _NEW_FILES:
                for path in prefix.glob(pattern):
                    tar.add(path)
    # The programs have their prefix built in.
    quoted = shlex.quote(str(prefix))
    return (f"[ -d {quoted} ] || tar -C / -xf /lab/files/{archive.name}\n"
            f"export PATH={quoted}/bin:$PATH LD_LIBRARY_PATH={quoted}/lib\n")
