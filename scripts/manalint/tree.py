# SPDX-License-Identifier: GPL-2.0
"""Which files the checkout has, and what kind each is. Paths are relative to its top."""
import os
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CANARIES = Path("scripts/canaries")
SEMANTIC_PATCHES = Path("scripts/coccinelle")
# Checked by nothing: build outputs, and files that are wrong on purpose
SKIPPED = (Path("build"), CANARIES)


def interpreter(path: Path) -> str:
    """Return the program that the first line of a script names, if any."""
    with open(path, "rb") as file:
        line = file.readline(128).decode(errors="replace")
    words = line[2:].split() if line.startswith("#!") else []
    names = [Path(word).name for word in words if Path(word).name != "env"]
    return names[0] if names else ""


def is_kernel_code(path: Path) -> bool:
    return path.parts[0] in ("drivers", "include") or (path.parent / "Kbuild").exists()


def is_python_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.name == "conftest.py"


@dataclass
class Tree:
    c: list[Path]
    kernel_c: list[Path]
    python: list[Path]
    shell: list[Path]

    @classmethod
    def scan(cls) -> "Tree":
        files = []
        for top, dirs, names in os.walk("."):
            dirs[:] = [d for d in dirs
                       if not d.startswith((".git", ".mypy", ".pytest", "__pycache__"))
                       and Path(top, d) not in SKIPPED]
            files += [path for name in names
                      if (path := Path(top, name)).is_file() and not path.is_symlink()]
        files.sort()
        c = [f for f in files if f.suffix in (".c", ".h")]
        return cls(
            c=c,
            kernel_c=[f for f in c if is_kernel_code(f)],
            python=[f for f in files if f.suffix == ".py" or interpreter(f) == "python3"],
            shell=[f for f in files if f.suffix == ".sh" or interpreter(f) in ("sh", "bash")])
