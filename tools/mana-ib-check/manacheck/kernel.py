# SPDX-License-Identifier: GPL-2.0
"""The running kernel: which modules it has, and how it was configured."""

from __future__ import annotations

import contextlib
import gzip
import re
from functools import cached_property
from pathlib import Path

from . import programs
from .report import Driver

_SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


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
        self.lists_modules = dependencies is not None
        self._loadable = _by_name(dependencies or "")
        self._built_in = _by_name(read(self._modules / "modules.builtin") or "")

    def is_loaded(self, module: str) -> bool:
        return module in self._built_in or (self.root / "sys/module" / module).is_dir()

    def has(self, module: str) -> bool | None:
        """None if the list of modules is out of sight, as in a container."""
        if self.is_loaded(module) or module in self._loadable:
            return True
        return False if self.lists_modules else None

    def has_foreign_core(self) -> bool:
        return not self._loadable.get("ib_core", "kernel/").startswith("kernel/")

    def parameter(self, module: str, name: str) -> str | None:
        return read(self.root / "sys/module" / module / "parameters" / name)

    def is_locked_down(self) -> bool:
        return "[none]" not in (read(self.root / "sys/kernel/security/lockdown") or "[none]")

    def wants_signatures(self) -> bool:
        """Lockdown demands them too, but leaves sig_enforce as it is."""
        return self.parameter("module", "sig_enforce") == "Y" or self.is_locked_down()

    def has_secure_boot(self) -> bool | None:
        try:
            # The value follows four bytes of attributes.
            return (self.root / _SECURE_BOOT).read_bytes()[4:] == b"\1"
        except OSError:
            return None if (self.root / "sys/firmware/efi").exists() else False

    def file_of(self, module: str) -> str | None:
        """What modprobe would load, below this kernel's directory of modules"""
        return self._loadable.get(module)

    @cached_property
    def installed_info(self) -> dict[str, str]:
        """What modinfo says of the installed mana_ib; empty if it cannot be asked."""
        with contextlib.suppress(programs.Failed):
            if path := self.file_of("mana_ib"):
                shown = programs.output("modinfo", str(self._modules / path))
                return dict(re.findall(r"^(\w+): *(.*)$", shown, re.MULTILINE))
        return {}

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
        # The in-tree module declares no version.
        version = read(self.root / "sys/module/mana_ib/version")
        driver = Driver("none", "none", version, self.installed_info.get("version"))
        if self.is_loaded("mana_ib"):
            driver.loaded = "ours" if version else "other"
        if "mana_ib" in self._built_in:
            driver.installed = "built_in"
        elif self.installed_info:
            driver.installed = "ours" if driver.installed_version else "other"
        elif path := self.file_of("mana_ib"):
            # Only a guess: DKMS may have put the in-tree module back under updates/.
            driver.installed = "other" if path.startswith("kernel/") else "ours"
        return driver
