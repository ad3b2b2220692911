# SPDX-License-Identifier: GPL-2.0
"""Run every static check. A check of a file that passed before is not repeated."""
import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import kernel, scripting
from .check import Passes, Tool
from .tree import CHECKOUT, Tree


def run(tools: list[Tool], passes: Passes, pool: ThreadPoolExecutor) -> tuple[int, int]:
    """Print what the tools find, and return the numbers of tools that passed and failed."""
    work = []
    for tool in tools:
        stamps = passes.stamps(tool)
        due = [file for file, stamp in stamps.items() if not stamp.exists()]
        singles = {} if tool.batch else {file: pool.submit(tool.run, [file]) for file in due}
        work.append((tool, stamps, due, singles))

    total = sum(len(tool.files) for tool in tools)
    print(f"lint: {sum(len(due) for _, _, due, _ in work)} of {total} checks are due", flush=True)
    failed = set()
    for tool, stamps, due, singles in work:
        # A batch runs in this thread, so that it may use the pool itself.
        findings = tool.run(due) if tool.batch and due else {}
        for job in singles.values():
            findings |= job.result()
        # A file edited meanwhile may not be the one that was checked.
        now = passes.stamps(tool)
        for file in due:
            if findings.get(file):
                print(f"FAILED {tool.name}: {file}\n{findings[file]}", flush=True)
                failed.add(tool.name)
            elif now[file] == stamps[file]:
                stamps[file].touch()
    return len({tool.name for tool in tools if tool.files} - failed), len(failed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="manalint", description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="the kernel's source tree")
    parser.add_argument("--headers", type=Path, required=True, help="a kernel's build directory")
    parser.add_argument("--only", type=Path, default=Path(), help="a file or directory to check")
    args = parser.parse_args()
    if "MANA_LAB_ROOT" not in os.environ:
        parser.error('run this through "make lint", which brings the tools')
    cache = Path(os.environ["MANA_LAB_CACHE"], "lint")

    os.chdir(CHECKOUT)
    tree = Tree.scan()
    # The lab root is named by its recipe, and the kernel source by its version.
    passes = Passes(cache / "passed", f"{os.environ['MANA_LAB_ROOT']} {args.source} {args.headers}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        tools = scripting.tools(tree, cache)
        tools += kernel.tools(tree, kernel.Kernel(args.source, args.headers, pool))
        for tool in tools:
            tool.files = [f for f in tool.files if f.resolve().is_relative_to(args.only.resolve())]
        if not any(tool.files for tool in tools):
            print(f"FAILED: nothing to check in {args.only}\n0 passed, 1 failed, 0 skipped")
            return 1
        passed, failed = run(tools, passes, pool)
    print(f"{passed} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
