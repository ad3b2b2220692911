# SPDX-License-Identifier: GPL-2.0
"""The cached UML kernel, built and booted by the kernel's kunit.py."""
import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from . import overlay
from .results import Results, judge

BOOT_TIMEOUT = 300
# A fixed identity keeps a build with nothing to do from linking again.
IDENTITY = {"KBUILD_BUILD_USER": "kunit", "KBUILD_BUILD_HOST": "uml", "KBUILD_BUILD_VERSION": "1"}


class BuildError(Exception):
    """The kernel did not build; the argument is the compiler's output."""


class Kernel:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.tree = home / "linux"
        self.build_dir = home / "build"
        self.console = self.build_dir / "test.log"
        # The flags of the make that started us mean something else to Kbuild.
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        self.env |= IDENTITY

    def _kunit_py(self, action: str, *args: str) -> list[str]:
        return [sys.executable, str(self.tree / overlay.CONFIG / "kunit.py"), action,
                f"--build_dir={self.build_dir}",
                f"--kunitconfig={overlay.CHECKOUT / overlay.CONFIG}", *args]

    def _compile(self, command: Sequence[str]) -> None:
        done = subprocess.run(command, env=self.env, stdin=subprocess.DEVNULL, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            raise BuildError(done.stdout)

    def build(self, sources: overlay.Sources) -> None:
        if not (self.build_dir / "linux").exists():
            print("Building the UML kernel; the first time takes some minutes.", flush=True)
        overlay.update(self.tree, sources)
        self._compile(self._kunit_py("build"))

    def rebuild(self, sources: overlay.Sources) -> None:
        """Like build(), for a kernel whose configuration is known to be current."""
        overlay.update(self.tree, sources)
        self._compile(["make", "-s", "-C", str(self.tree), "ARCH=um", f"O={self.build_dir}",
                       f"-j{len(os.sched_getaffinity(0))}", "linux"])

    def run(self, glob: str, kernel_args: Sequence[str] = (), quiet: bool = False,
            timeout: int = BOOT_TIMEOUT) -> Results:
        """Boot once and run the cases that glob selects."""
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
def locked_kernel(source: Path, cache: Path) -> Iterator[Kernel]:
    """Give sole use of the kernel for this source. Checkouts share it, one at a time."""
    home = cache / "kunit" / source.name
    home.mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another run that is using {home}", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        kernel = Kernel(home)
        if not kernel.tree.exists():
            overlay.create(source, kernel.tree)
        yield kernel
