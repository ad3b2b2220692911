# SPDX-License-Identifier: GPL-2.0
"""Tests of the runner itself: the vector compiler, the verdict and the list of mutants."""
import copy
import json

import pytest

from manakunit import mutants, results, vectors
from manalab import graft, host

GOOD = {
    "env": {"local_dma_lkey": 1, "max_sge_rd": 15,
            "send_cq": {"id": 1, "entries": 64}, "recv_cq": {"id": 2, "entries": 64}},
    "cases": [{
        "name": "one", "features": [9, 14],
        "qp": {"type": "UD", "max_send_wr": 1, "max_recv_wr": 1, "max_send_sge": 1,
               "max_recv_sge": 1, "sq_sig_all": False, "netdev_mtu": 1500, "sq_psn": "0x0",
               "ids": {"SQ": 4, "RQ": 8}},
        "created": {"rts_doorbells": []},
        "steps": [{"op": "post_recv", "wrs": [{"wr_id": 1, "sge": [[16, 1, 2]]}],
                   "out": {"wqes": [["RQ", 0, "00000000 00000201 - -"]], "doorbells": []}}],
    }],
}


def compile_text(tmp_path, text):
    path = tmp_path / "vectors.json"
    path.write_text(text)
    return vectors.compile_file(path)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else \
        enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def replaced(path, value):
    root = node = copy.deepcopy(GOOD)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    return json.dumps(root)


def test_a_program_starts_with_the_name_of_its_case(tmp_path):
    assert compile_text(tmp_path, json.dumps(GOOD)).startswith(b"one\0")


@pytest.mark.parametrize("junk", [None, -1, 1.5, 1 << 64, "no such thing", [[None]]])
def test_junk_anywhere_is_refused(tmp_path, junk):
    for path in places(GOOD):
        with pytest.raises(vectors.Malformed):
            compile_text(tmp_path, replaced(path, junk))


def test_a_refusal_names_the_place(tmp_path):
    text = replaced(("cases", 0, "steps", 0, "out", "wqes", 0, 2), "0000000g")
    with pytest.raises(vectors.Malformed, match=r"^cases\[0\].steps\[0\].out.wqes\[0\]\[2\]: "):
        compile_text(tmp_path, text)


@pytest.mark.parametrize("text", ["", "{", "[]", "[" * 100000, '{"env": {}, "cases": []}'],
                         ids=["empty", "cut short", "a list", "deep", "no cases"])
def test_a_file_without_cases_is_refused(tmp_path, text):
    with pytest.raises(vectors.Malformed):
        compile_text(tmp_path, text)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(vectors.Malformed, match="No such file"):
        vectors.compile_file(tmp_path / "absent")


def parsed(**outcomes):
    cases = [{"name": name, "status": status} for name, status in outcomes.items()]
    return {"test_cases": [], "sub_groups": [{"name": "s", "test_cases": cases, "sub_groups": []}]}


def test_a_kernel_report_fails_the_case_that_was_running():
    console = "    # Subtest: s\n    ok 1 a\nWARNING: x.c:1\n    ok 2 b\n"
    verdict = results.judge(parsed(a="PASS", b="PASS"), console, 0)
    assert (verdict.passed, verdict.failed) == (["s.a"], {"s.b": "WARNING: x.c:1"})


def test_a_report_after_the_last_case_fails_the_run():
    assert results.judge(parsed(a="PASS"), "    ok 1 a\nBUG: KASAN: late\n", 0).failed


def test_a_run_without_tests_fails():
    assert results.judge(parsed(), "", 0).failed


def test_a_failure_of_kunit_py_itself_fails():
    assert results.judge(parsed(a="PASS"), "", 1).failed


def test_every_mutant_still_applies():
    for mutant in mutants.load():
        original = (host.CHECKOUT / graft.DRIVER / mutant.file).read_text()
        assert mutant.text() != original, mutant.name
