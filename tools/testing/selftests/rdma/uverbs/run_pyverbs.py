# SPDX-License-Identifier: GPL-2.0
"""run_pyverbs.py DIRECTORY OPTION...: runs rdma-core's suite and prints a verdict for each test.

Each test has a process of its own, since a provider that lacks a verb may crash or hang.
"""

import importlib
import os
import random
import signal
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

TIMEOUT = 120


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


def run(test: unittest.TestCase) -> str:
    result = unittest.TestResult()
    random.seed(test.id())
    unittest.TestSuite([test]).run(result)
    if problems := result.errors + result.failures:
        return f"fail {problems[0][1].splitlines()[-1]}"
    return f"skip {result.skipped[0][1]}" if result.skipped else "pass"


def main() -> None:
    directory = Path(sys.argv.pop(1))
    sys.path += [str(directory), str(directory.parent)]
    importlib.import_module("args_parser").parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("tests"))
    for test in cases(suite):
        name = test.id().removeprefix("tests.")
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            signal.alarm(TIMEOUT)
            print(f"\nverdict {name} {run(test)}", flush=True)
            os._exit(0)
        status = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.killpg(pid, signal.SIGKILL)  # what the test left running
        os.waitpid(pid, 0)
        if status and status.si_status:
            print(f"\nverdict {name} fail ended with {status.si_status}", flush=True)


if __name__ == "__main__":
    main()
