# SPDX-License-Identifier: GPL-2.0
"""Stand-ins for distributions' kernels: one of Debian's, with a mana.ko made from 6.12's source.

Nothing else of the kernel changes.
"""

import os
import re
import shutil
from pathlib import Path

from . import debian, host
from .errors import LabError

_MANA = "6.12.43"
_DRIVER, _HEADERS = "drivers/net/ethernet/microsoft/mana", "include/net/mana"
_SHIM, _RESET = host.LAB / "kernels/backport.h", host.LAB / "kernels/reset.h"

# Patterns in mana.ko's source, and what replaces them
_FOR_OLD_CORE = {
    r"__counted_by\(\w+\)": "",
    r"page_pool/helpers\.h": "page_pool.h",
    r".*pprm\.(napi|netdev) =.*": "",
    r".*\.[gs]et_rxfh\s+=.*": "",
}
_NO_FATAL_EVENT = {r".*GDMA_EQE_RNIC_QP_FATAL.*": ""}
_WITH_RESET = {
    r"\tbool\t+is_pf;\n(?=\tphys_addr_t)": r"\g<0>\tbool in_service;\n",
    r"static void mana_gd_process_eqe\(":
        r"static void lab_notice(struct gdma_context *context, unsigned int event);\n\g<0>",
    r"\ttype = eqe_info\.type;\n": r"\g<0>\tlab_notice(gc, type);\n",
    # A port must be torn down although its commands fail, or it cannot be attached again.
    r"(Failed to disable vPort: .*\n)\t\treturn err;\n": r"\1",
    r"module_pci_driver\(.*": rf"\g<0>\n#include <{_RESET.name}>",
}


def _edit(tree: Path, edits: dict[str, str]) -> None:
    texts = {path: path.read_text() for path in tree.rglob("*.[ch]")}
    for pattern, replacement in edits.items():
        if not any(re.search(pattern, text) for text in texts.values()):
            raise LabError(f"the mana.ko of Linux {_MANA} has nothing like {pattern}")
        texts = {path: re.sub(pattern, replacement, text) for path, text in texts.items()}
    for path, text in texts.items():
        path.write_text(text)


def _build_mana(tree: Path, headers: Path, edits: dict[str, str], extra: Path, flags: str) -> None:
    source = host.cached(f"mana-{_MANA}",
                         lambda top: debian.extract_source(_MANA, top, [_DRIVER, _HEADERS]))
    for directory in (_DRIVER, _HEADERS):
        shutil.copytree(source / directory, tree / directory)
    _edit(tree, edits)
    # Only NOSTDINC_FLAGS comes before the kernel's own include/net/mana.
    shutil.copy(extra, tree / "include")
    host.run("make", "-s", host.JOBS, "-C", headers, f"M={tree / _DRIVER}",
             f"NOSTDINC_FLAGS=-nostdinc -I{tree}/include", "CONFIG_DEBUG_INFO_BTF_MODULES=",
             f"KCFLAGS=-g0 {flags}", failure="the stand-in's mana.ko did not build")


def _rewrite(path: Path, text: str) -> None:
    """The file is a hard link to the real kernel's."""
    path.unlink()
    path.write_text(text)


def _kernel(core: str, edits: dict[str, str], extra: Path, flags: str = "") -> Path:
    """Laid out like debian.kernel(). The edited source may include the header `extra`."""
    name = f"stand-in-{host.digest(core, _MANA, repr(edits), extra.read_bytes())}"

    def fill(top: Path) -> None:
        real = debian.kernel(core, "amd64")
        host.say(f"building a mana.ko from Linux {_MANA} for Linux {core}, once")
        shutil.copytree(real, top, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        modules = next((top / "lib/modules").iterdir())
        build = modules / "build"
        # Headers that the lab has remade are all in one directory.
        common = next(top.glob("usr/src/linux-headers-*-common"), build)

        makefile = (build / "Makefile").read_text()
        _rewrite(build / "Makefile", makefile.replace(str(real), str(top)))
        symvers = (build / "Module.symvers").read_text().splitlines(keepends=True)
        others = "".join(line for line in symvers if _DRIVER not in line)
        _rewrite(build / "Module.symvers", others)

        tree = top / "mana"
        _build_mana(tree, build, edits, extra, flags)
        # Under the old name, which modules.dep has. It need not be compressed.
        (tree / _DRIVER / "mana.ko").replace(next((modules / "kernel" / _DRIVER).glob("mana.ko*")))
        shutil.rmtree(common / _HEADERS)
        (tree / _HEADERS).rename(common / _HEADERS)
        exports = (tree / _DRIVER / "Module.symvers").read_text().replace(f"{tree}/", "")
        _rewrite(build / "Module.symvers", others + exports)
        _rewrite(build / "Makefile", makefile.replace(str(real), str(host.cache() / name)))
        shutil.rmtree(tree)

    return host.cached(name, fill)


def old_core(fatal_event: bool) -> Path:
    """A new mana.ko on an old RDMA core, as in Ubuntu's 6.8-azure.

    Without the event, it imitates a mana.ko older than 6.11.
    """
    edits = _FOR_OLD_CORE if fatal_event else _FOR_OLD_CORE | _NO_FATAL_EVENT
    return _kernel("6.1", edits, _SHIM, f"-include {_SHIM.name}")


def backported_reset() -> Path:
    """A mana.ko that resets the function, but has no auxiliary device for RDMA alone."""
    return _kernel(_MANA, _WITH_RESET, _RESET)
