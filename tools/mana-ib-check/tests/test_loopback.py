# SPDX-License-Identifier: GPL-2.0
"""--loopback against a stand-in for the module, for what the model cannot be made to do."""

import os
import pty
import signal
import subprocess
import sys
import threading
import tty
from pathlib import Path

import pytest

from manacheck import dialogue, plan, trace

LOOPBACK = ["--loopback"]


class Module:
    """A terminal plays the device. `answers` replace those of a healthy adapter."""

    def __init__(self, machine):
        self.answers = {}
        self.cases = []
        self.machine = machine
        self.loaded = machine.root / "sys/module/mana_ib_loopback"
        self.program("modprobe", f"mkdir '{self.loaded}'")
        self.program("rmmod", f"rmdir '{self.loaded}'")

        self.ours, self.theirs = pty.openpty()
        tty.setraw(self.theirs)
        (machine.root / "dev").mkdir()
        (machine.root / "dev/mana_ib_loopback").symlink_to(os.ttyname(self.theirs))
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def program(self, name, script):
        self.machine.write(f"bin/{name}", f"#!/bin/sh\n{script}")
        (self.machine.root / "bin" / name).chmod(0o755)

    def say(self, text):
        os.write(self.ours, f"{text}\n".encode())

    def serve(self):
        for line in open(self.ours, closefd=False):
            if line == "end\n":
                return
            if line == "failed\n":
                continue
            case = line.split()[1]
            self.cases.append(case)
            note = f"note {plan.PROBES[case].expected}\n" if case in plan.PROBES else ""
            answer = self.answers.get(case, f"{note}ok {case}")
            answer() if callable(answer) else self.say(answer)

    def close(self):
        os.write(self.theirs, b"end\n")
        self.thread.join()
        os.close(self.ours)
        os.close(self.theirs)


@pytest.fixture
def module(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    module = Module(machine)
    yield module
    module.close()
    assert not module.loaded.exists()


def loopback(machine):
    return machine.report(*LOOPBACK)["adapters"][0]["loopback"]


def test_without_the_option_nothing_is_run(machine, module):
    module.program("modprobe", f"touch '{machine.root}/ran'")
    assert machine.run()[0] == 0
    assert not module.cases and not (machine.root / "ran").exists()


def test_without_tracefs_only_the_probes_of_cqes_are_left_out(machine, module):
    assert machine.objections(*LOOPBACK) == {}
    for probe in loopback(machine)["probes"]:
        if plan.PROBES[probe["name"]].of_cqes:
            assert probe["result"] == "not_probed" and "tracefs" in probe["detail"]
        else:
            assert probe["result"] == "expected"


def test_module_that_was_loaded_stays(machine, module):
    module.loaded.mkdir()
    assert machine.run(*LOOPBACK)[0] == 0
    module.loaded.rmdir()


def test_adapter_that_cannot_serve_is_left_alone(machine, module):
    machine.write(machine.port / "state", "1: DOWN")
    machine.refuses("link_down", argv=LOOPBACK)
    assert not module.cases


def test_failed_test_is_a_no_and_the_rest_still_run(machine, module):
    module.answers[plan.TESTS["read"]] = "not ok x: the bytes at ffff888003a4c000 are wrong"
    machine.refuses("test_failed", '"read" failed: the bytes at <hidden> are wrong.', argv=LOOPBACK)
    assert [t["name"] for t in loopback(machine)["tests"] if t["result"] != "passed"] == ["read"]


@pytest.mark.parametrize("stage, why, code, verdict", [
    ("creating", "ib_create_qp() gave -71", "rc_refused", "no"),
    ("connecting", "the move to state 2 gave -71", "no_loopback", "unknown"),
    ("creating\ncause memory", "in any words", "loopback_incomplete", "unknown"),
    ("creating", "out of memory, but with no cause", "rc_refused", "no"),
    ("sending", "no completion", "test_failed", "no"),
    ("unanswered", "retries", "no_loopback", "unknown")])
def test_nothing_follows_a_failure_to_connect(machine, module, stage, why, code, verdict):
    module.answers["port_reaches_itself"] = f"note {stage}\nnot ok port_reaches_itself: {why}"
    machine.refuses(code, verdict=verdict, argv=LOOPBACK)
    assert set(module.cases) == {"port_reaches_itself"}


@pytest.mark.parametrize("step, why, code, verdict", [
    ("resolving", "address error (-110)", "no_route", "no"),
    ("preparing", "rdma_create_qp() gave -71", "rc_refused", "no"),
    ("connecting\ncause refused", "in any words", "rc_refused", "no"),
    ("connecting", "no answer", "roce_blocked", "no"),
    ("rejected 8 0", "rejected (8)", "peer_incomplete", "unknown"),
    ("rejected 28 0", "rejected (28)", "peer_refused", "no"),
    ("rejected 28 512", "rejected (28)", "mtu_mismatch", "no"),
    ("transferring", "no completion", "large_packets_lost", "no"),
    ("transferring\ncause interrupted", "in any words", "peer_incomplete", "unknown"),
    ("preparing\ncause memory", "in any words", "peer_incomplete", "unknown"),
    ("verifying", "the 9 bytes at 0 are wrong", "test_failed", "no")])
def test_step_at_which_a_peer_fails_names_the_cause(machine, module, step, why, code, verdict):
    module.answers[plan.PEER_CLIENT] = f"note {step}\nnot ok x: {why}"
    machine.refuses(code, verdict=verdict, argv=["--peer=192.0.2.2"])


def test_peer_that_works_disproves_earlier_refusals_and_gives_figures(machine, module):
    machine.write(machine.device / "firmware/connections_refused", 1)
    module.answers[plan.PEER_CLIENT] = "note done 1024 4096 28500 3000000 1000000\nok x"
    report = machine.report("--peer=192.0.2.2")
    assert report["verdict"] == "yes" and report["adapters"][0]["peer"] == {
        "role": "client", "result": "passed", "path_mtu": 1024, "round_trip_us": 28.5,
        "megabytes_per_second": 3000}
    assert [problem["code"] for problem in report["adapters"][0]["problems"]] == ["mtu_mismatch"]


def test_only_a_vital_assumption_changes_the_verdict(machine, module):
    module.answers["registering_a_valid_mr"] = "note succeeds\nok x"
    status, text = machine.run(*LOOPBACK)
    assert status == 0 and "succeeds  DIFFERS, expected fails" in text
    module.answers["late_arm"] = "note ignored\nok x"
    machine.refuses("assumption_broken", argv=LOOPBACK)
    module.answers["late_arm"] = "not ok x: no completion"
    machine.refuses("probe_failed", verdict="unknown", argv=LOOPBACK)


def test_unmet_requirements_give_no_verdict(machine, module, monkeypatch):
    module.program("modprobe", "echo 'Key was rejected by service' >&2; exit 1")
    machine.refuses("loopback_incomplete", "Key was rejected", verdict="unknown", argv=LOOPBACK)
    machine.write(machine.function / "net/enP1s1/mtu", 1000)
    machine.refuses("loopback_incomplete", "path MTU of 1024", verdict="unknown", argv=LOOPBACK)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    machine.refuses("loopback_incomplete", "needs root", verdict="unknown", argv=LOOPBACK)


def test_case_that_never_ends_does_not_hold_the_command(machine, module, monkeypatch):
    monkeypatch.setattr(dialogue, "GRACE", 0.5)
    module.answers[plan.TESTS["send"]] = lambda: None
    report = machine.report("--loopback", "--timeout=1")
    adapter, = report["adapters"]
    assert report["verdict"] == "unknown" and "out of time" in adapter["problems"][0]["cause"]
    assert [test["result"] for test in adapter["loopback"]["tests"][:2]] == ["passed", "not_run"]


@pytest.mark.parametrize("number, ignored", [(signal.SIGINT, False), (signal.SIGTERM, False),
                                             (signal.SIGHUP, False), (signal.SIGHUP, True)])
def test_signal_takes_effect_after_the_clean_up(machine, module, number, ignored):
    def interrupt():
        process.send_signal(number)
        module.say("ok x")

    module.answers[plan.TESTS["send"]] = interrupt
    machine.answer_by_programs()
    script = f"""if True:
        import os, pathlib, signal, sys
        from manacheck import programs
        from manacheck.cli import main
        programs.SYSTEM_PATH = sys.argv[1] + "/bin"
        os.geteuid = lambda: 0
        signal.signal({number:d}, signal.{'SIG_IGN' if ignored else 'SIG_DFL'})
        sys.stdin.read()
        sys.exit(main(["--loopback"], pathlib.Path(sys.argv[1])))"""
    with subprocess.Popen([sys.executable, "-c", script, machine.root], stdin=subprocess.PIPE,
                          cwd=Path(plan.__file__).parents[1], stdout=subprocess.PIPE) as process:
        output = process.communicate(timeout=30)[0]
    if ignored:
        assert process.returncode == 0
    else:
        assert (process.returncode, output, len(module.cases)) == (-number, b"", 2)


TRACE = """\
# tracer: nop
 ct_case-412 [001] d..1. 31.5: mana_ib_cqe: dev=mana_0 cq=19 type=ERROR sq=44 \
error=TX_SGE_KEY(0x20a) words=62000000,ab001002,00000000,00000000
"""


def test_trace_is_parsed_or_refused():
    assert trace.parse(TRACE) == [trace.Cqe("ERROR", True, "TX_SGE_KEY", False, 0x1002)]
    with pytest.raises(trace.NoTracing):
        trace.parse(f"{TRACE}CPU:1 [LOST 3 EVENTS]\n")
