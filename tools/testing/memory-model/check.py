# SPDX-License-Identifier: GPL-2.0
"""make barriers: model-check the driver's ordering, and then each weakening of it.

A weakening is an edit to a copy of the driver's source. CBMC compiles that copy of shadow.h. The
spin model cannot, so it is told which barriers, locks and steps the copy has.
"""
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
DRIVER = HERE.parents[2] / "drivers/infiniband/hw/mana"
FILES = ("queue/shadow.h", "datapath/post_mode.h", "datapath/flush.c", "datapath/arm.h",
         "datapath/arm.c", "datapath/defer.h", "datapath/defer.c")
TIMEOUT = 1800

RELEASE = r"smp_store_release\(&"
ACQUIRE = r"smp_load_acquire\(&"

Source = dict[str, str]


class CheckError(Exception):
    """The check could not be made, which is neither a proof nor a counterexample."""


@dataclass(frozen=True)
class Verdict:
    sound: bool
    detail: str


@dataclass(frozen=True)
class Code:
    """The text that matches a pattern within one function."""
    file: str
    function: str
    pattern: str

    def _search(self, source: Source) -> re.Match[str] | None:
        text = source[self.file]
        body = re.search(rf"^\w.*\b{self.function}\([^;{{]*\{{$(?s:.*?)^\}}", text, re.MULTILINE)
        if not body:
            raise CheckError(f"{self.file} has no {self.function}()")
        return re.compile(self.pattern).search(text, *body.span())

    def is_in(self, source: Source) -> bool:
        return bool(self._search(source))

    def replaced(self, source: Source, new: str) -> Source:
        match = self._search(source)
        if not match:
            raise CheckError(f"{self.function}() has no {self.pattern}")
        text = source[self.file]
        return source | {self.file: text[:match.start()] + new + text[match.end():]}


Edit = tuple[Code, str]

BARRIERS = {
    "GATE_STORE": Code("post_mode.h", "mana_kwq_store_mode", RELEASE),
    "GATE_LOAD": Code("post_mode.h", "mana_post_begin", ACQUIRE),
    "TAIL_STORE": Code("shadow.h", "mana_shadow_publish", RELEASE),
    "TAIL_LOAD": Code("shadow.h", "mana_shadow_published", ACQUIRE),
    "HEAD_STORE": Code("shadow.h", "mana_shadow_free", RELEASE),
    "HEAD_LOAD": Code("shadow.h", "mana_shadow_freed", ACQUIRE),
    "TOKEN_LOAD": Code("arm.c", "mana_ib_sq_rearm", ACQUIRE),
}
STEPS = {
    "SET_GATE_LOCKS": Code("post_mode.h", "mana_kwq_set_mode",
                           r"scoped_guard\(spinlock_irqsave, &wq->lock\)"),
    "SET_GATE_WAITS": Code("post_mode.h", "mana_kwq_set_mode", r"synchronize_rcu(_expedited)?\(\)"),
    "POST_LOCKS": Code("post_mode.h", "mana_post_begin",
                       r"spin_lock_irqsave\(&wq->lock, \*flags\)"),
    "POST_IS_READER": Code("post_mode.h", "mana_post_begin", r"rcu_read_lock\(\)"),
    "LATE_POST_LISTS": Code("flush.c", "mana_kwq_add_flushed", r"mana_kwq_request_flush\(wq\)"),
    "POST_EXCHANGE_ORDERS": Code("arm.h", "mana_sq_add_waiter", r"\bxchg\(&"),
    "POST_READS_ACKED": Code("arm.h", "mana_sq_add_waiter", r"READ_ONCE\(qp->acked\)"),
    "POST_GIVES_BACK": Code("arm.h", "mana_sq_add_waiter", r"WRITE_ONCE\(qp->arm_token, 0\)"),
    "POLL_EXCHANGE_ORDERS": Code("arm.c", "mana_ib_sq_rearm", r"\bcmpxchg\(&"),
    "POLL_COMPARES": Code("arm.c", "mana_ib_sq_rearm", r"== token"),
    "POST_EXPEDITES": Code("defer.h", "mana_defer_posted", r"mana_ib_sq_expedite\(qp\)"),
    "RECEIVE_EXPEDITES": Code("defer.h", "mana_defer_received", r"mana_ib_sq_expedite\(qp\)"),
    "ARM_SEES_URGENCY": Code("defer.c", "mana_ib_hwcq_defer", r"mana_hwcq_is_urgent\(cq\)"),
    "ARM_STARTS_BACKSTOP": Code("defer.c", "mana_ib_hwcq_defer", r"mod_timer\("),
    "URGENCY_ENDS_DEFERRAL": Code("defer.c", "mana_sq_make_urgent", r"mana_hwcq_end_deferral\("),
    "END_ARMS": Code("defer.c", "mana_hwcq_end_deferral", r"mana_cq_ring_db\("),
}


def run(directory: Path, *command: str, statuses: tuple[int, ...] = (0,)) -> str:
    try:
        done = subprocess.run(command, cwd=directory, text=True, timeout=TIMEOUT, check=False,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CheckError(str(error)) from error
    if done.returncode not in statuses:
        raise CheckError(f"{command[0]} exited with {done.returncode}\n{done.stdout}")
    return done.stdout


def cbmc(directory: Path, function: str) -> list[str]:
    """Return the assertions that can fail."""
    output = run(directory, "cbmc", "-I.", str(HERE / "shadow.c"), "--function", function,
                 "--no-standard-checks", "--unwind", "10", "--unwinding-assertions",
                 statuses=(0, 10))
    failures = re.findall(r"^\[.*?\] line \d+ (.*): FAILURE$", output, re.MULTILINE)
    if "no body for" in output or bool(failures) == ("VERIFICATION SUCCESSFUL" in output):
        raise CheckError(output)
    return failures


def check_shadow(source: Source, directory: Path) -> Verdict:
    # kernel.h stands in for all that it includes.
    (directory / "shadow.h").write_text(re.sub(r"#include <.*>", "", source["shadow.h"]))
    if failures := cbmc(directory, "from_the_start"):
        return Verdict(False, failures[0])
    if failures := cbmc(directory, "induction"):
        return Verdict(False, f"no proof: {failures[0]}")
    return Verdict(True, "by induction")


def primitive(source: Source, barrier: Code) -> str:
    strong, weak = (("smp_store_release", "WRITE_ONCE") if barrier.pattern == RELEASE else
                    ("smp_load_acquire", "READ_ONCE"))
    return strong if barrier.is_in(source) else weak


def spin(model: str, serialized: bool, promise: str, source: Source, directory: Path) -> Verdict:
    """Check one promise of a model, or all of them if none is named."""
    macros = {name: primitive(source, barrier) for name, barrier in BARRIERS.items()}
    switches = {name: step.is_in(source) for name, step in STEPS.items()}
    macros |= {name: str(int(on)) for name, on in (switches | {"SERIALIZED": serialized}).items()}
    if promise:
        macros["PROMISE"] = promise

    for path in HERE.glob("*.pml"):
        shutil.copy(path, directory)
    run(directory, "spin", *(f"-D{name}={value}" for name, value in macros.items()),
        "-a", model)
    run(directory, "gcc", "-w", "-DSAFETY", "-DCOLLAPSE", "-o", "pan", "pan.c")
    output = run(directory, "./pan", "-n")

    if broken := re.search(r"assertion violated (\w+)", output):
        return Verdict(False, f"breaks {broken[1]}")
    states = re.search(r"errors: 0\s+(\d+) states, stored", output)
    if not states or re.search("not completed|too small|out of memory", output):
        raise CheckError(output)
    return Verdict(True, f"{states[1]} states")


@dataclass(frozen=True)
class Case:
    """With an edit, the check has to fail, with a report that starts as expected."""
    name: str
    check: Callable[[Source, Path], Verdict]
    edit: Edit | None = None
    expected: str = ""

    def judge(self, source: Source) -> tuple[bool, str]:
        try:
            if self.edit:
                source = self.edit[0].replaced(source, self.edit[1])
            with tempfile.TemporaryDirectory(prefix="mana-barriers-") as directory:
                verdict = self.check(source, Path(directory))
        except CheckError as error:
            return False, str(error)
        if not self.edit:
            return verdict.sound, verdict.detail
        if verdict.sound:
            return False, "the check did not notice"
        return verdict.detail.startswith(self.expected), verdict.detail


def weakening(name: str) -> tuple[str, Edit]:
    barrier = BARRIERS[name]
    weak = "WRITE_ONCE" if barrier.pattern == RELEASE else "READ_ONCE"
    return f"{weak} in {barrier.function}()", (barrier, f"{weak}(")


def shadow_cases() -> Iterator[Case]:
    def broken(name: str, edit: Edit, expected: str) -> Case:
        return Case(name, check_shadow, edit, expected)

    yield Case("the shadow queue", check_shadow)
    for name in ("TAIL_STORE", "TAIL_LOAD"):
        yield broken(*weakening(name), "race: an entry is read")
    for name in ("HEAD_STORE", "HEAD_LOAD"):
        yield broken(*weakening(name), "race: an entry is reused")
    yield broken("no spare entry for a drain",
                 (Code("shadow.h", "mana_shadow_init", r"depth \+ 1"), "depth"), "room")
    # Far from the start, so this shows that the induction can fail.
    yield broken("a comparison that does not wrap",
                 (Code("shadow.h", "mana_shadow_exhausted", r"index - (?=mana_shadow_freed)"),
                  "(u64)index - "), "no proof")


def gate_cases() -> Iterator[Case]:
    check_gate = partial(spin, "post_mode.pml")

    def broken(name: str, edit: Edit, serialized: bool, promise: str) -> Case:
        return Case(name, partial(check_gate, serialized, promise), edit, f"breaks {promise}")

    yield Case("locked posts against ERR", partial(check_gate, False, ""))
    yield Case("serialised posts against ERR", partial(check_gate, True, ""))
    for name in ("GATE_STORE", "GATE_LOAD"):
        yield broken(*weakening(name), True, "post_sees_setup")
    for name, step, serialized in (
        ("no pass through the posting lock", "SET_GATE_LOCKS", False),
        ("a post outside the lock", "POST_LOCKS", False),
        ("no grace period", "SET_GATE_WAITS", True),
        ("a post outside RCU", "POST_IS_READER", True),
        ("a post in ERR does not list its queue", "LATE_POST_LISTS", False),
    ):
        yield broken(name, (STEPS[step], ""), serialized, "every_request_completes")


def arm_cases() -> Iterator[Case]:
    def broken(name: str, edit: Edit, promise: str) -> Case:
        return Case(name, partial(spin, "arm.pml", False, promise), edit, f"breaks {promise}")

    yield Case("a post and a poll agree on who arms", partial(spin, "arm.pml", False, ""))
    yield broken(*weakening("TOKEN_LOAD"), "every_waiter_completes")
    for name, step, promise in (
        ("a relaxed exchange in the post", "POST_EXCHANGE_ORDERS", "every_waiter_completes"),
        ("a relaxed exchange in the poll", "POLL_EXCHANGE_ORDERS", "arms_go_forward"),
        ("the poll clears a token that has changed", "POLL_COMPARES", "every_waiter_completes"),
        ("the post arms what a poll has completed", "POST_READS_ACKED", "arms_go_forward"),
        ("the post keeps a token that it does not use", "POST_GIVES_BACK",
         "every_waiter_completes"),
    ):
        yield broken(name, (STEPS[step], ""), promise)


def defer_cases() -> Iterator[Case]:
    check_defer = partial(spin, "defer.pml", False)
    prompt, complete = "urgent_sends_need_no_timer", "every_request_completes"

    yield Case("deferred sends complete, the urgent ones at once", partial(check_defer, ""))
    for name, step, promise in (
        ("a READ is not made urgent", "POST_EXPEDITES", prompt),
        ("a reply makes no send urgent", "RECEIVE_EXPEDITES", prompt),
        ("an arm ignores urgent queues", "ARM_SEES_URGENCY", prompt),
        ("an urgent queue leaves its ring deferred", "URGENCY_ENDS_DEFERRAL", prompt),
        ("no backstop", "ARM_STARTS_BACKSTOP", complete),
        ("a deferral ends with no doorbell", "END_ARMS", complete),
    ):
        yield Case(name, partial(check_defer, promise), (STEPS[step], ""), f"breaks {promise}")


def unchecked_barriers(source: Source) -> int:
    found = sum(len(re.findall(f"{RELEASE}|{ACQUIRE}", text)) for text in source.values())
    return found - sum(barrier.is_in(source) for barrier in BARRIERS.values())


def main() -> int:
    source = {Path(name).name: (DRIVER / name).read_text() for name in FILES}
    results = []
    for case in (*shadow_cases(), *gate_cases(), *arm_cases(), *defer_cases()):
        passed, detail = case.judge(source)
        print("PASS" if passed else "FAIL", "caught" if case.edit else "proved",
              f"{case.name}: {detail}", flush=True)
        results.append(passed)

    if all(results) and (count := unchecked_barriers(source)):
        print(f"FAIL {count} releases or acquires in {', '.join(FILES)} are not in BARRIERS")
        results.append(False)
    print(f"{results.count(True)} passed, {results.count(False)} failed, 0 skipped")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
