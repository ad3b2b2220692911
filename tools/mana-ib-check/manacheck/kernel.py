# SPDX-License-Identifier: GPL-2.0
"""The running kernel: which modules it has, and how it was configured."""

from __future__ import annotations

import contextlib
import gzip
import re
from functools import cached_property
from pathlib import Path

from .report import Driver


def read(path: Path) -> str | None:
    """Attributes come and go with their devices, and some refuse to be read while unset."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return None


def _by_name(listing: str) -> dict[str, str]:
    paths = (line.partition(":")[0] for line in listing.splitlines())
    return {path.rpartition("/")[2].partition(".ko")[0].replace("-", "_"): path for path in paths}


class Kernel:
    def __init__(self, root: Path, release: str) -> None:
        self.root = root
        self.release = release
        self._modules = root / "lib/modules" / release
        dependencies = read(self._modules / "modules.dep")
        self._listed = dependencies is not None
        self._loadable = _by_name(dependencies or "")
        self._built_in = _by_name(read(self._modules / "modules.builtin") or "")

    def is_loaded(self, module: str) -> bool:
        return module in self._built_in or (self.root / "sys/module" / module).is_dir()

    def has(self, module: str) -> bool | None:
        """None if the list of modules is out of sight, as in a container."""
        if self.is_loaded(module) or module in self._loadable:
            return True
        return False if self._listed else None

    def has_foreign_core(self) -> bool:
        return not self._loadable.get("ib_core", "kernel/").startswith("kernel/")

    def parameter(self, module: str, name: str) -> str | None:
        return read(self.root / "sys/module" / module / "parameters" / name)

    @cached_property
    def _config(self) -> str | None:
        with contextlib.suppress(OSError, EOFError):
            return gzip.decompress((self.root / "proc/config.gz").read_bytes()).decode()
        places = (self.root / f"boot/config-{self.release}", self._modules / "config",
                  self._modules / "build/.config")
        return next(filter(None, map(read, places)), None)

    def was_built_with(self, option: str) -> bool | None:
        if self._config is None:
            return None
        return bool(re.search(f"^{option}=[ym]$", self._config, re.MULTILINE))

    def mana_ib(self) -> Driver:
        # The in-tree module declares no version, and it alone is installed under kernel/.
        version = read(self.root / "sys/module/mana_ib/version")
        driver = Driver("none", "none", version)
        if self.is_loaded("mana_ib"):
            driver.loaded = "ours" if version else "other"
        if "mana_ib" in self._built_in:
            driver.installed = "built_in"
        elif path := self._loadable.get("mana_ib"):
            driver.installed = "other" if path.startswith("kernel/") else "ours"
        return driver
