# SPDX-License-Identifier: GPL-2.0
"""Incremental builds of the checkout's driver and model."""

import shutil
import subprocess
import sys
from pathlib import Path

from . import host, kernel
from .errors import LabError

MODEL_BUILD = host.BUILD / "model"
MODEL_MAKE = ["make", "-s", host.JOBS, "-C", str(host.CHECKOUT / "tools/mana-model")]


def module(target: kernel.Kernel, source: Path, name: str, copy_to: Path | None = None) -> Path:
    """Build the Kbuild tree `source` and return NAME.ko, or its copy in `copy_to`."""
    out = host.BUILD / target.name / name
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
