# SPDX-License-Identifier: GPL-2.0
"""One check of one file, and the memory of those that have passed."""
import hashlib
import os
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# What a tool found wrong with each file. A file that is absent, or has "", is clean.
Findings = dict[Path, str]


@dataclass
class Tool:
    name: str
    files: Sequence[Path]
    run: Callable[[Sequence[Path]], Findings]
    # Files other than the one checked whose contents decide the result
    inputs: Sequence[Path] = ()
    # Starting the tool is costly, so run() takes every file at once.
    batch: bool = False


def digest(files: Iterable[Path], salt: str = "") -> str:
    state = hashlib.sha256(salt.encode())
    for file in files:
        state.update(os.fsencode(file) + b"\0" + hashlib.sha256(file.read_bytes()).digest())
    return state.hexdigest()


def capture(*command: str | Path, env: dict[str, str] | None = None) -> tuple[int, str]:
    # The flags of the make that started us mean something else to Kbuild.
    base = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    try:
        done = subprocess.run(command, env=base | (env or {}), stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True, errors="replace")
    except OSError as error:
        return 127, f"{command[0]}: {error.strerror}\n"
    return done.returncode, done.stdout


def complaint(*command: str | Path) -> str:
    """Run a tool that is silent and exits with 0 when content."""
    status, output = capture(*command)
    return output or (f"{command[0]} exited with {status}\n" if status else "")


def by_file(files: Sequence[Path], output: str) -> Findings:
    """Sort "FILE:LINE..." lines by file. Any other line counts against them all."""
    findings = dict.fromkeys(files, "")
    for line in output.splitlines(keepends=True):
        named = Path(line.partition(":")[0])
        for file in [named] if named in findings else files:
            findings[file] += line
    return findings


class Passes:
    """Empty files in the cache, each named by a digest of everything that led to a pass."""

    def __init__(self, directory: Path, toolchain: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.salt = digest(sorted(Path("scripts/manalint").glob("*.py")), toolchain)

    def stamps(self, tool: Tool) -> dict[Path, Path]:
        salt = digest(tool.inputs, self.salt + tool.name)
        return {file: self.directory / digest([file], salt) for file in tool.files}
