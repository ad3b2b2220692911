# SPDX-License-Identifier: GPL-2.0
"""Checks of C, with the kernel's own tools."""
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from . import layers
from .check import Findings, Tool, by_file, capture, complaint
from .tree import CANARIES, CHECKOUT, SEMANTIC_PATCHES, Tree, is_kernel_code

SPARSE_SHIM = Path("scripts/sparse-shim.h")
# Libraries choose their own names, and only the kernel has __packed and its kin ready-made.
USER_SPACE = ("--ignore=CAMELCASE,PREFER_DEFINED_ATTRIBUTE_MACRO",)
# The kernel's own layout for TRACE_EVENT(), and lists that are expanded in two ways.
TRACE_HEADER = ("--ignore=PARENTHESIS_ALIGNMENT,OPEN_ENDED_LINE,"
                "COMPLEX_MACRO,MACRO_ARG_REUSE,TRAILING_SEMICOLON",)
# Stand-ins for the kernel's macros, which must take the same arguments
SHIMS = ("--ignore=MACRO_ARG_UNUSED,MACRO_ARG_REUSE",)
KBUILD = """\
NOSTDINC_FLAGS += -I$(src)/include -I$(src)/include/uapi
ccflags-y += -I$(src)/drivers/infiniband/hw/mana -I$(src)/tools/mana-ib-check/module
ccflags-y += -DMANA_IB_VERSION='"0"' -DMANA_IB_COMMIT='"0"'
# For the tests, which the stock kernel is not configured for
ccflags-y += -DCONFIG_KUNIT_MODULE
obj-m := lint.o
lint-y := {target}
"""

Run = Callable[[Sequence[Path]], Findings]


def exemptions(file: Path) -> tuple[str, ...]:
    if file.name in ("backport.h", "compat.h"):
        return SHIMS
    if not is_kernel_code(file):
        return USER_SPACE
    return TRACE_HEADER if file.match("trace*.h") else ()


@dataclass
class Kernel:
    source: Path
    headers: Path
    pool: Executor

    def checkpatch(self, files: Sequence[Path]) -> Findings:
        return {file: complaint("perl", self.source / "scripts/checkpatch.pl", "--strict",
                                "--no-tree", "--quiet", "--terse", "--no-summary", "--show-types",
                                *exemptions(file), "--file", "--", file)
                for file in files}

    def compile_one(self, file: Path) -> str:
        """Compile with W=1 and sparse. Neither fails on a warning, so any output counts."""
        target = file.with_suffix(".o")
        with tempfile.TemporaryDirectory(prefix="mana-lint-") as scratch:
            top = Path(scratch, "src")
            top.mkdir()
            for name in ("drivers", "include", "scripts", "tools"):
                (top / name).symlink_to(CHECKOUT / name)
            (top / "Kbuild").write_text(KBUILD.format(target=target))
            # Debian's headers lack the script that vouches for sparse; without it C=1 is ignored.
            output = complaint("make", "-s", "-C", self.headers, f"M={top}", f"MO={scratch}/out",
                               "W=1", "C=1", "KBUILD_CHECKSRC=1",
                               f"CF=-include {top / SPARSE_SHIM}", target)
        lines = output.replace(f"{top}/", "").splitlines(keepends=True)
        return "".join(line for line in lines
                       if "checker-valid.sh" not in line and "not available or not up" not in line)

    def compile(self, files: Sequence[Path]) -> Findings:
        return {file: self.compile_one(file) for file in files}

    def spatch(self, patch: Path, directory: str) -> str:
        options = re.search(r"^// Options:(.*)", patch.read_text(), re.MULTILINE)
        status, output = capture("spatch", "-D", "report", "--very-quiet", "--no-show-diff",
                                 "--cocci-file", patch, *(options[1].split() if options else ()),
                                 "--dir", directory)
        if status:
            return f"{patch.name}: spatch exited with {status}\n{output}"
        return "".join(f"{line.removeprefix(directory + '/')} [{patch.stem}]\n"
                       for line in output.splitlines() if line.startswith(directory))

    def coccinelle(self, patches: Sequence[Path]) -> Run:
        def run(files: Sequence[Path]) -> Findings:
            # Given a directory, spatch skips the files that cannot match.
            with tempfile.TemporaryDirectory(prefix="mana-lint-") as scratch:
                for file in files:
                    Path(scratch, file.parent).mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, scratch / file)
                outputs = self.pool.map(lambda patch: self.spatch(patch, scratch), patches)
                return by_file(files, "".join(outputs))
        return run

    def stock_patches(self) -> list[Path]:
        """Those that can report, less the few whose scripts need an OCaml compiler."""
        texts = {p: p.read_text() for p in (self.source / "scripts/coccinelle").rglob("*.cocci")}
        return sorted(p for p, text in texts.items()
                      if re.search(r"virtual\s+report", text) and ":ocaml" not in text)


def canary(run: Run) -> Run:
    """Turn a tool around: it must report each line that says "planted: TEXT", using TEXT."""
    def check(files: Sequence[Path]) -> Findings:
        findings = {}
        for file, output in (dict.fromkeys(files, "") | run(files)).items():
            planted = [(number, match[1])
                       for number, line in enumerate(file.read_text().splitlines(), 1)
                       if (match := re.search(r"/\* planted: (.*) \*/", line))]
            missed = [f"{file}:{number}: the planted bug went unnoticed\n"
                      for number, text in planted
                      if not re.search(rf"{file.name}:{number}:.*{re.escape(text)}", output)]
            if missed or not planted:
                findings[file] = ("".join(missed) or f"{file}: nothing is planted\n") + output
        return findings
    return check


def tools(tree: Tree, kernel: Kernel) -> list[Tool]:
    ours = sorted(SEMANTIC_PATCHES.glob("*.cocci"))
    stock = kernel.stock_patches()
    headers = [SPARSE_SHIM, *(file for file in tree.kernel_c if file.suffix == ".h")]
    units = [file for file in tree.kernel_c if file.suffix == ".c"]
    driver = [file for file in tree.kernel_c
              if file.parts[0] == "drivers" and file.parent.name != "tests"]
    planted = sorted(CANARIES.glob("layers/*/*.c"))
    return [
        # The result for one file depends on all the others.
        Tool("layers", driver, lambda due: layers.check(driver), driver, batch=True),
        Tool("layers canary", planted, canary(lambda due: layers.check(planted)), planted,
             batch=True),
        Tool("coccinelle", tree.kernel_c, kernel.coccinelle(stock + ours), ours, batch=True),
        Tool("coccinelle canary", [CANARIES / "coccinelle.c"],
             canary(kernel.coccinelle(stock + ours)), ours, batch=True),
        Tool("W=1 and sparse", units, kernel.compile, headers),
        Tool("W=1 and sparse canary", [CANARIES / "sparse.c"], canary(kernel.compile), headers),
        Tool("checkpatch", tree.c, kernel.checkpatch),
    ]
