# SPDX-License-Identifier: GPL-2.0
"""The cached UML kernel, built and booted by the kernel's kunit.py."""
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from manalab import graft, host

from .results import Results, judge

BOOT_TIMEOUT = 300
# A fixed identity keeps a build with nothing to do from linking again.
IDENTITY = {"KBUILD_BUILD_USER": "kunit", "KBUILD_BUILD_HOST": "uml", "KBUILD_BUILD_VERSION": "1"}


class BuildError(Exception):
    """The kernel did not build; the argument is the compiler's output."""


class Kernel:
    def __init__(self, tree: Path, build_dir: Path) -> None:
        self.tree = tree
        self.build_dir = build_dir
        self.console = self.build_dir / "test.log"
        self.env = host.environment() | IDENTITY

    def _kunit_py(self, action: str, *args: str) -> list[str]:
        return [sys.executable, str(self.tree / graft.KUNIT_PY), action,
                f"--build_dir={self.build_dir}",
                f"--kunitconfig={graft.DRIVER}", *args]

    def _compile(self, command: Sequence[str]) -> None:
        done = subprocess.run(command, env=self.env, stdin=subprocess.DEVNULL, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            raise BuildError(done.stdout)

    def build(self) -> None:
        if not (self.build_dir / "linux").exists():
            print("Building the UML kernel; the first time takes some minutes.", flush=True)
        self._compile(self._kunit_py("build"))

    def rebuild(self) -> None:
        """Like build(), for a kernel whose configuration is known to be current."""
        self._compile(["make", "-s", "-C", str(self.tree), "ARCH=um", f"O={self.build_dir}",
                       host.JOBS, "linux"])

    def run(self, glob: str = "", kernel_args: Sequence[str] = (), quiet: bool = False,
            timeout: int = BOOT_TIMEOUT) -> Results:
        """Boot once and run the cases that glob selects, or all."""
        parsed = self.build_dir / "test.json"
        parsed.unlink(missing_ok=True)
        self.console.write_text("")
        command = self._kunit_py("exec", f"--json={parsed}", f"--timeout={timeout}",
                                 *(f"--kernel_args={arg}" for arg in kernel_args), "--", glob)
        sink = subprocess.DEVNULL if quiet else None
        status = subprocess.call(command, env=self.env, stdin=subprocess.DEVNULL,
                                 stdout=sink, stderr=sink)
        if not parsed.exists():
            return Results(failed={"kunit.py": f"no results, status {status}"})
        return judge(json.loads(parsed.read_text()), self.console.read_text(), status)


@contextmanager
def locked_kernel() -> Iterator[Kernel]:
    """Give sole use of the kernel, with this checkout's sources. Checkouts take turns."""
    name = f"kunit-{graft.stock_source().name}"
    build_dir = host.cache() / f"{name}-build"
    with host.locked(build_dir):
        yield Kernel(graft.grafted(name), build_dir)
