# SPDX-License-Identifier: GPL-2.0
"""The same programs under the in-tree driver and under ours, in one boot."""

import re

import pytest

import user_survey
from manalab import host
from user_programs import SOURCE, TWO_PORTS
from user_survey import Command, Difference, Record

LISTED = user_survey.read_differences(SOURCE / "differences.txt")


@pytest.mark.lab(model=TWO_PORTS)
def test_the_drivers_differ_exactly_as_listed(pair):
    in_tree, ours = user_survey.take(pair.client)
    user_survey.check_listed(user_survey.compare(in_tree, ours), LISTED)

    # Agreement means little unless the steps did what their names say.
    def commands(step):
        return ours.commands[f"mana_0: {step}"]

    assert commands("MR of a large page")[0].words["byte 52"] == hex(21 - 12)
    assert [command.name for command in commands("MR with a long list")].count("add_pages") == 3
    assert int(ours.values["sysfs mana_0/ports/1/hw_counters/rx_read_requests"])
    assert ours.values["mana_0: close"] == ours.values["manae_0: close"] == "0 objects left"


def test_the_manual_explains_each_listed_difference():
    manual = (host.CHECKOUT / "Documentation/compatibility.rst").read_text()
    assert set(LISTED) <= set(re.findall(r"^(\S.*)\n +\S", manual, re.MULTILINE))


def test_the_comparison_sees_results_commands_and_their_fields():
    def record(result, *commands):
        return Record({"step": result}, {"step": list(commands)})

    plain, flagged = (Command("create_pd", {"byte 40": flags}) for flags in ("0x0", "0x4"))
    assert not user_survey.compare(record("ok", plain), record("ok", plain))
    assert user_survey.compare(record("ok"), record("EINVAL")) == [
        Difference("step", "ok", "EINVAL")]
    assert user_survey.compare(record("ok", plain), record("ok")) == [
        Difference("step: commands", "create_pd", "none")]
    assert user_survey.compare(record("ok", plain), record("ok", flagged)) == [
        Difference("step: create_pd byte 40", "0x0", "0x4")]
