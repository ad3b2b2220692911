# SPDX-License-Identifier: GPL-2.0
"""The commands behind "make kunit", "make vectors" and "make mutants"."""
import argparse
import fnmatch
import shutil
import sys
from pathlib import Path

from manalab import graft, host
from manalab.errors import LabError

from . import mutants, vectors
from .results import Results
from .uml import BuildError, Kernel, locked_kernel

# Cases of canary_kunit.c, and how the report of each begins
CANARIES = {
    "use_after_free": "BUG: KASAN",
    "lock_inversion": "WARNING: possible circular locking",
    "warning": "WARNING: ",
}
# A mutant may loop for ever. The suites themselves take a few seconds.
MUTANT_TIMEOUT = 90


def keep_console(kernel: Kernel, name: str) -> None:
    log = host.CHECKOUT / "build" / f"{name}.log"
    log.parent.mkdir(exist_ok=True)
    shutil.copyfile(kernel.console, log)
    print(f"The kernel's console is in {log}")


def check_canaries(kernel: Kernel) -> Results:
    """Show that a report from the kernel does fail a case which KUnit itself passes."""
    seen = kernel.run("mana_canary", ["mana_ib.canaries=1"], quiet=True).failed
    results = Results()
    for case, report in CANARIES.items():
        name = f"mana_canary.{case}"
        if seen.get(name, "").startswith(report):
            results.passed.append(name)
        else:
            results.failed[name] = "the planted bug went unnoticed"
    return results


def run_suites(args: argparse.Namespace) -> Results:
    with locked_kernel() as kernel:
        kernel.build()
        seed = [f"mana_ib.seed={args.seed}"] if args.seed is not None else []
        results = kernel.run(args.filter, seed)
        keep_console(kernel, "kunit")
        if not args.filter:
            results.skipped = [name for name in results.skipped if name != "mana_canary"]
            results.extend(check_canaries(kernel))
    return results


def run_vectors(args: argparse.Namespace) -> Results:
    if not args.file:
        return Results(failed={"vectors": "name the file to replay: make vectors FILE=PATH"})
    try:
        program = vectors.compile_file(Path(args.file))
    except vectors.Malformed as error:
        return Results(failed={args.file: str(error)})
    with locked_kernel() as kernel:
        kernel.build()
        image = kernel.build_dir / "vectors.cpio"
        image.write_bytes(vectors.initramfs(program))
        results = kernel.run("mana_vectors", [f"initrd={image}"])
        keep_console(kernel, "vectors")
    return results


def try_mutant(kernel: Kernel, mutant: mutants.Mutant, witnesses: list[str]) -> str | None:
    """Return None if one of the witnesses fails on the mutant, or else what went wrong."""
    try:
        (kernel.tree / graft.DRIVER / mutant.file).write_text(mutant.text())
        kernel.rebuild()
    except mutants.Stale as error:
        return str(error)
    except BuildError as error:
        return f"does not compile:\n{error}"
    results = kernel.run(quiet=True, timeout=MUTANT_TIMEOUT)
    catchers = [name for name in witnesses if name in results.failed]
    if not catchers:
        return "survived" if set(witnesses) <= set(results.passed) else f"lost: {results.failed}"
    more = f" and {len(catchers) - 1} more" if len(catchers) > 1 else ""
    print(f"{mutant.name}: caught by {catchers[0]}{more}", flush=True)
    return None


def run_mutants(args: argparse.Namespace) -> Results:
    chosen = [m for m in mutants.load() if fnmatch.fnmatch(m.name, args.filter or "*")]
    if not chosen:
        return Results(failed={args.filter: "no mutant has such a name"})
    with locked_kernel() as kernel:
        kernel.build()
        baseline = kernel.run(quiet=True)
    # A test that fails anyway catches nothing, and fails this run too.
    results = Results(failed=dict.fromkeys(baseline.failed, "fails without any mutation"))
    for mutant in chosen:
        # Unlock in between, so that other runs need not wait for the whole list.
        with locked_kernel() as kernel:
            problem = try_mutant(kernel, mutant, baseline.passed)
        if problem:
            print(f"{mutant.name}: FAILED: {problem.splitlines()[0]}", flush=True)
            results.failed[mutant.name] = problem
        else:
            results.passed.append(mutant.name)
    return results


def parse_seed(text: str) -> int | None:
    if text and not (text.isascii() and text.isdigit() and int(text) < 1 << 32):
        raise argparse.ArgumentTypeError("expected a whole number below 2^32")
    return int(text) if text else None


def main() -> int:
    parser = argparse.ArgumentParser(prog="manakunit", description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("suites", help="run the KUnit suites")
    command.add_argument("--filter", help="a glob for SUITE or SUITE.CASE")
    command.add_argument("--seed", type=parse_seed, help="the first seed of the random tests")
    command.set_defaults(run=run_suites)
    command = commands.add_parser("vectors", help="replay a file of vectors")
    command.add_argument("--file")
    command.set_defaults(run=run_vectors)
    command = commands.add_parser("mutants", help="check that the suites catch planted faults")
    command.add_argument("--filter", help="a glob for the names of mutants")
    command.set_defaults(run=run_mutants)
    args = parser.parse_args()

    try:
        results: Results = args.run(args)
    except BuildError as error:
        print(error)
        results = Results(failed={"build": "the kernel does not compile"})
    except LabError as error:
        host.report(error)
        results = Results(failed={"build": error.cause})
    for name in results.skipped:
        print(f"SKIPPED {name}")
    for name, why in results.failed.items():
        print(f"FAILED {name}: {why}")
    print(results.summary())
    return 1 if results.failed else 0


if __name__ == "__main__":
    sys.exit(main())
