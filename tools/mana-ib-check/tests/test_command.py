# SPDX-License-Identifier: GPL-2.0
"""The command as it is shipped, and its agreement with its manual and with the C sources."""

import ast
import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manacheck import adapters, consumers, metrics, plan, report

TOP = Path(__file__).resolve().parents[1]
CHECKOUT = TOP.parents[1]
SOURCES = [path.read_text() for path in TOP.glob("manacheck/**/*.py")]


@pytest.mark.parametrize("argv", [
    ["--consumer=nfs"], ["--loop"], ["mana_0"], ["--timeout=5"], ["--loopback", "--timeout=0"],
    ["--loopback", "--timeout=nan"], ["--loopback", "--timeout=3601"], ["--port=1"],
    ["--listen", "--port=65536"], ["--listen", "--loopback"], ["--peer=server"], ["--peer=::"],
    ["--peer=fe80::1"], ["--peer=2001:db8::1%a b"], ["--prometheus", "--json"],
    ["--health", "--loopback"], ["--health", "--consumer=rds"], ["--textfile=a.prom"],
    ["--prometheus", "--textfile=a.txt"]], ids=" ".join)
def test_bad_usage_exits_with_2(machine, argv):
    with pytest.raises(SystemExit) as stop:
        machine.run(*argv)
    assert stop.value.code == 2


def test_one_file_runs_away_from_the_checkout(tmp_path):
    subprocess.run(["make", "-s", "-C", TOP, f"O={tmp_path}", f"PYTHON_PATH={sys.executable}"],
                   check=True)
    output = subprocess.check_output([tmp_path / "mana-ib-check", "--help"], cwd="/", env={})
    assert b"--loopback" in output

    version = (CHECKOUT / "VERSION").read_text().strip()
    for directory in tmp_path, TOP:
        output = subprocess.check_output([directory / "mana-ib-check", "--version"], cwd="/")
        assert output.decode() == f"mana-ib-check {version}\n"
    assert f'"mana_ib {version}"' in (tmp_path / "mana-ib-check.8").read_text()


def test_syntax_is_that_of_python_3_9():
    assert all(ast.parse(source, feature_version=(3, 9)).body for source in SOURCES)


def test_manual_names_all_that_is_promised():
    manual = (TOP / "mana-ib-check.8").read_text().replace("\\-", "-")
    code = "".join(SOURCES)
    promised = {
        *consumers.NEEDS, *plan.TESTS, *plan.PROBES, *adapters.FEATURES.values(),
        *(f"mana_ib_{name}" for name in metrics._HELP),
        *(f"no_{feature}" for feature in adapters.KERNEL_RC),
        *re.findall(r'Problem\(\s*"(\w+)"', code), *re.findall(r'add_argument\("(.*?)"', code),
        *(field.name for kind in vars(report).values() if dataclasses.is_dataclass(kind)
          for field in dataclasses.fields(kind))}
    assert {"link_down", "--json", "path_mtu"} < promised
    assert not promised - set(re.findall(r"[\w-]+", re.sub(r"\\f.", " ", manual)))


def test_features_are_those_of_the_driver():
    header = (CHECKOUT / "include/net/mana/rnic_cmd.h").read_text()
    assert adapters.FEATURES == {int(bit): name.lower() for name, bit in
                                 re.findall(r"MANA_FEATURE_(\w+)\s+BIT_ULL\((\d+)\)", header)}


def test_the_module_holds_what_the_plan_runs_and_nothing_else():
    sources = "".join(path.read_text()
                      for path in (CHECKOUT / "tools/mana-ib-check/module").glob("*.c"))
    assert "CT_CASE_WITH" not in sources
    assert set(re.findall(r"CT_CASE\((\w+)\)", sources)) == {
        *plan.TESTS.values(), *(probe.case for probe in plan.PROBES.values()), plan.PEER_CLIENT,
        plan.PEER_LISTENER}
