# SPDX-License-Identifier: GPL-2.0
"""Stand-ins for kernels that have a new mana.ko on an old RDMA core, such as Ubuntu's 6.8-azure.

Debian has none, so this builds 6.12's mana.ko for Debian's 6.1. Nothing else of 6.1 changes.
"""

import os
import re
import shutil
from pathlib import Path

from . import debian, host

_CORE, _MANA = "6.1", "6.12.43"
_DRIVER, _HEADERS = "drivers/net/ethernet/microsoft/mana", "include/net/mana"
_SHIM = host.LAB / "kernels/backport.h"

# Patterns in mana.ko's source, and what replaces them
_BACKPORT = {
    r"__counted_by\(\w+\)": "",
    r"page_pool/helpers\.h": "page_pool.h",
    r".*pprm\.(napi|netdev) =.*": "",
    r".*\.[gs]et_rxfh\s+=.*": "",
}
_NO_FATAL_EVENT = {r".*GDMA_EQE_RNIC_QP_FATAL.*": ""}


def _build_mana(tree: Path, headers: Path, edits: dict[str, str]) -> None:
    source = host.cached(f"mana-{_MANA}",
                         lambda top: debian.extract_source(_MANA, top, [_DRIVER, _HEADERS]))
    for directory in (_DRIVER, _HEADERS):
        shutil.copytree(source / directory, tree / directory)
    for path in tree.rglob("*.[ch]"):
        text = path.read_text()
        for pattern, replacement in edits.items():
            text = re.sub(pattern, replacement, text)
        path.write_text(text)
    # Only NOSTDINC_FLAGS comes before the kernel's own include/net/mana.
    shutil.copy(_SHIM, tree / "include")
    host.run("make", "-s", host.JOBS, "-C", headers, f"M={tree / _DRIVER}",
             f"NOSTDINC_FLAGS=-nostdinc -I{tree}/include", "CONFIG_DEBUG_INFO_BTF_MODULES=",
             f"KCFLAGS=-g0 -include {_SHIM.name}", failure=f"mana.ko did not build for {_CORE}")


def _rewrite(path: Path, text: str) -> None:
    """The file is a hard link to the real kernel's."""
    path.unlink()
    path.write_text(text)


def kernel(fatal_event: bool) -> Path:
    """Laid out like debian.kernel(). Without the event, it imitates a mana.ko older than 6.11."""
    edits = _BACKPORT if fatal_event else _BACKPORT | _NO_FATAL_EVENT
    name = f"stand-in-{host.digest(_CORE, _MANA, repr(edits), _SHIM.read_bytes())}"

    def fill(top: Path) -> None:
        real = debian.kernel(_CORE, "amd64")
        host.say(f"building the mana.ko of Linux {_MANA} for Linux {_CORE}, once")
        shutil.copytree(real, top, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        modules = next((top / "lib/modules").iterdir())
        build, common = modules / "build", next(top.glob("usr/src/linux-headers-*-common"))

        makefile = (build / "Makefile").read_text()
        _rewrite(build / "Makefile", makefile.replace(str(real), str(top)))
        symvers = (build / "Module.symvers").read_text().splitlines(keepends=True)
        others = "".join(line for line in symvers if _DRIVER not in line)
        _rewrite(build / "Module.symvers", others)

        tree = top / "mana"
        _build_mana(tree, build, edits)
        (tree / _DRIVER / "mana.ko").replace(modules / "kernel" / _DRIVER / "mana.ko")
        shutil.rmtree(common / _HEADERS)
        (tree / _HEADERS).rename(common / _HEADERS)
        exports = (tree / _DRIVER / "Module.symvers").read_text().replace(f"{tree}/", "")
        _rewrite(build / "Module.symvers", others + exports)
        _rewrite(build / "Makefile", makefile.replace(str(real), str(host.cache() / name)))
        shutil.rmtree(tree)

    return host.cached(name, fill)
