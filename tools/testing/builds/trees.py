# SPDX-License-Identifier: GPL-2.0
"""Kernel trees that are prepared just far enough to compile a module."""

import re
from dataclasses import dataclass
from pathlib import Path

from manalab import host, kernel
from manalab.graft import DRIVER, stock_source

# Only a kernel that has been built whole knows its exported symbols.
_NO_SYMBOLS = re.compile(r"(Module\.symvers|vmlinux\.o) is missing|may not have dependencies|"
                         r"unresolved symbol|KBUILD_MODPOST_WARN|at your own risk|"
                         r"modpost: .*undefined")


@dataclass(frozen=True)
class Target:
    name: str
    arguments: tuple[str, ...]
    options: tuple[str, ...]

    @property
    def config(self) -> str:
        minimal = Path(__file__).with_name("minimal.config").read_text()
        return minimal + "".join(f"CONFIG_{option}=y\n" for option in self.options)

    @property
    def cache_name(self) -> str:
        key = host.digest(host.root().name, self.config, *self.arguments)
        return f"prepared-{stock_source().name}-{self.name}-{key}"


_ARM64 = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-")
ARM64_4K = Target("arm64-4k", _ARM64, ("ARM64_4K_PAGES",))
ARM64_64K = Target("arm64-64k", _ARM64, ("ARM64_64K_PAGES",))
CLANG = Target("x86-clang", ("LLVM=1",), ("HYPERVISOR_GUEST", "CC_IS_CLANG"))


def driver_files(pattern: str) -> list[Path]:
    top = host.CHECKOUT / DRIVER
    return sorted(path for path in top.rglob(pattern) if path.parent != top / "tests")


def prepare(target: Target, tree: Path, output: Path) -> None:
    """Configure `tree` in `output`. An interrupted run is taken up where it stopped."""
    output.mkdir(parents=True, exist_ok=True)
    fragment = output / "fragment"
    fragment.write_text(target.config)
    make = ["make", "-s", host.JOBS, "-C", str(tree), f"O={output}", *target.arguments]
    host.run(*make, f"KCONFIG_ALLCONFIG={fragment}", "allnoconfig")
    assert not kernel.dropped_options(target.config, (output / ".config").read_text())
    host.run(*make, "modules_prepare")


def headers(target: Target) -> Path:
    output = host.cache() / target.cache_name
    with host.locked(output):
        if not (output / "complete").exists():
            prepare(target, stock_source(), output)
            (output / "complete").touch()
    return output


def warnings_in(output: str) -> list[str]:
    return [line for line in output.splitlines() if not _NO_SYMBOLS.search(line)]


def warnings_of(*make: str | Path) -> list[str]:
    """Build strictly. Errors leave no object behind, so a later run cannot miss a warning."""
    return warnings_in(host.run("make", "-s", host.JOBS, *make, "W=1", "KCFLAGS=-Werror -g1",
                                "KBUILD_MODPOST_WARN=1"))
