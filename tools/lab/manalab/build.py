# SPDX-License-Identifier: GPL-2.0
"""Incremental builds of the checkout's driver and model."""

import shutil
import subprocess
import sys
from pathlib import Path

from . import archive, debian, graft, host, image, kernel
from .errors import LabError, Unavailable

MODEL_BUILD = host.BUILD / "model"
MODEL_MAKE = ["make", "-s", host.JOBS, "-C", str(host.CHECKOUT / "tools/mana-model")]


def module(target: kernel.Kernel, source: Path, name: str, copy_to: Path | None = None,
           family: str = "") -> Path:
    """Build the Kbuild tree `source` and return NAME.ko, or its copy in `copy_to`.

    The modules of one `family` share a build.
    """
    out = host.BUILD / target.name / (family or name)
    with host.locked(out):
        warnings = host.run("sh", host.CHECKOUT / "scripts/build-module", target.headers, source,
                            out, "-s", host.JOBS, "CONFIG_DEBUG_INFO_BTF_MODULES=",
                            *target.kbuild_arguments, failure=f"{name}.ko did not build")
        sys.stderr.write(warnings)
        built = next(out.rglob(f"{name}.ko"), None)
        if not built:
            raise LabError(f"the build of {source} made no {name}.ko")
        if not copy_to:
            return built
        # A guest would spend seconds reading debugging information that it cannot use.
        copy_to.mkdir(parents=True, exist_ok=True)
        host.run(target.tool("objcopy"), "--strip-debug", built, copy_to / built.name)
        return copy_to / built.name


def driver(target: kernel.Kernel, copy_to: Path | None = None) -> Path:
    return module(target, host.CHECKOUT, "mana_ib", copy_to)


def program(target: kernel.Kernel, source: Path, copy_to: Path) -> Path:
    """Compile one C file for the guests of that kernel."""
    sysroot = [] if target.arch == "amd64" else [f"--sysroot={image.guest_root(target)}"]
    host.run(target.tool("gcc"), *sysroot, "-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-o",
             copy_to / source.stem, source, failure=f"{source.name} did not build")
    return copy_to / source.stem


def rnbd(target: kernel.Kernel, name: str, copy_to: Path) -> Path:
    """One of the modules of RTRS and RNBD, from the source of that kernel."""
    version = target.release.partition("+")[0]
    paths = ("drivers/infiniband/ulp/rtrs", "drivers/block/rnbd")

    def fill(tree: Path) -> None:
        source = graft.stock_source()
        if source.name != f"linux-{version}":
            source = tree / "source"
            debian.extract_source(version, source, paths)
        parts = [source / path for path in paths]
        for part in parts:
            for file in part.glob("*.[ch]"):
                shutil.copy(file, tree)
        options = ("INFINIBAND_RTRS", "INFINIBAND_RTRS_CLIENT", "INFINIBAND_RTRS_SERVER",
                   "BLK_DEV_RNBD_CLIENT", "BLK_DEV_RNBD_SERVER")
        (tree / "Kbuild").write_text(
            "".join(f"CONFIG_{option} := m\n" for option in options) +
            "".join((part / "Makefile").read_text() for part in parts) + "ccflags-y := -I$(src)\n")
        shutil.rmtree(tree / "source", ignore_errors=True)

    return module(target, host.cached(f"rnbd-linux-{version}", fill), name, copy_to, "rnbd")


def diod(copy_to: Path) -> None:
    """The 9p server, from Debian's source: its package is built without RDMA."""

    def fill(top: Path) -> None:
        for suite in archive.suites(["trixie"]):
            tarball = suite.upstream_tarball("diod", suite.source_versions("diod")[0])
            host.run("tar", "-xf", tarball, "-C", top, "--strip-components=1")
        if not (top / "diod").exists():
            raise Unavailable("Debian's archive has no source of diod")
        # This stands in for autoconf, which the lab root lacks.
        (top / "attr").mkdir()
        (top / "attr/xattr.h").write_text("#include <sys/xattr.h>\n")
        parts = ("diod", "libdiod", "liblsd", "libnpfs", "libnpclient")
        defines = ("_GNU_SOURCE", "WITH_RDMATRANS", "WITH_PTHREADS", "WITH_LSD_FATAL_ERROR_FUNC",
                   "WITH_LSD_NOMEM_ERROR_FUNC", "HAVE_GETOPT_H", "HAVE_GETOPT_LONG",
                   'X_SYSCONFDIR="/etc"', 'X_LOCALSTATEDIR="/var"', 'META_ALIAS="diod"')
        host.run("gcc", "-w", "-fpermissive", "-fcommon", "-include", "sys/sysmacros.h", "-I.",
                 *(f"-D{name}" for name in defines), *(f"-I{part}" for part in parts),
                 *(file for part in parts for file in (top / part).glob("*.c")),
                 "-lrdmacm", "-libverbs", "-o", "diod/diod", cwd=top, failure="diod did not build")

    shutil.copy(host.cached("diod", fill) / "diod/diod", copy_to)


def model(copy_to: Path) -> Path:
    """Build the model and return a copy, which a later build cannot change under a run."""
    with host.locked(MODEL_BUILD):
        host.run(*MODEL_MAKE, f"O={MODEL_BUILD}", failure="the model did not build")
        return Path(shutil.copy(MODEL_BUILD / "mana-model", copy_to))


def check_model(vectors: str) -> int:
    out = host.BUILD / "model-test"
    argv = [*MODEL_MAKE, f"O={out}", "check"]
    with host.locked(out):
        if vectors:
            # The model's Makefile would expand the name, so it gets one of ours.
            out.mkdir(exist_ok=True)
            argv.append(f"VECTORS={shutil.copyfile(vectors, out / 'vectors.json')}")
        return subprocess.run(argv, env=host.environment()).returncode
