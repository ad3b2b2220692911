# SPDX-License-Identifier: GPL-2.0
"""Places on the host, the cache, and commands run to fill it."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import LabError

LAB = Path(__file__).resolve().parents[1]
CHECKOUT = LAB.parents[1]
BUILD = CHECKOUT / "build" / "lab"
JOBS = f"-j{len(os.sched_getaffinity(0))}"


def _from_launcher(name: str) -> Path:
    if name not in os.environ:
        raise LabError('this must run in the lab root: put "tools/lab/lab exec" before it')
    return Path(os.environ[name])


def cache() -> Path:
    return _from_launcher("MANA_LAB_CACHE")


def root() -> Path:
    return _from_launcher("MANA_LAB_ROOT")


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def report(error: LabError) -> None:
    """Print the evidence, and then the cause, which is the line that people read."""
    if error.detail:
        print(error.detail, file=sys.stderr)
    say(error.cause)


def digest(*parts: str | bytes) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(joined).hexdigest()[:12]


def words(path: Path) -> list[str]:
    """The words of a list file, without its comments."""
    return [word for line in path.read_text().splitlines() for word in line.split("#")[0].split()]


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


def environment() -> dict[str, str]:
    """Ours, less what an outer make would use to steer an inner one."""
    outer = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES")
    return {name: value for name, value in os.environ.items() if name not in outer}


def run(*argv: str | Path, failure: str = "", cwd: Path | None = None, stdin: bytes = b"") -> str:
    """Run a command quietly and return its output."""
    done = subprocess.run(argv, input=stdin, cwd=cwd, env=environment(), stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise LabError(failure or f"{argv[0]} exited with status {done.returncode}", tail(output))
    return output


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other labs away from `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process that is making {path}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A directory of the cache, which `fill` makes once. It is whole or absent."""
    path = cache() / name
    if not path.exists():
        with locked(path):
            if not path.exists():
                part = path.with_name(f"{name}.part")
                shutil.rmtree(part, ignore_errors=True)
                part.mkdir()
                fill(part)
                part.rename(path)
    return path
