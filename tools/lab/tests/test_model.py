# SPDX-License-Identifier: GPL-2.0
"""The lab's watch over a model, played by a shell script."""

import time

import pytest

from manalab import LabError, Model


@pytest.fixture
def start(tmp_path):
    models = []

    def start(script):
        models.append(Model("client", tmp_path, ["sh", "-c", script]))
        return models[-1]

    yield start
    for model in models:
        model.stop()


def test_a_violation_fails_the_run_until_it_is_taken(start):
    model = start(r"printf 'violation: key: stale\nready\n'; exec sleep 60")
    with pytest.raises(LabError) as error:
        model.wait_until_ready()
    assert error.value.cause == "model violation in the client's model: key: stale"
    assert model.take_violations() == ["key: stale"]
    model.check()


def test_a_refused_option_is_the_cause(start):
    with pytest.raises(LabError, match="did not start: no option named x$"):
        start("echo no option named x; exit 2").wait_until_ready()


def test_a_crash_names_the_signal(start):
    model = start("echo ready; ulimit -c 0; kill -SEGV $$")
    while not model.process.ending():
        time.sleep(0.01)
    with pytest.raises(LabError, match="model crash: .* was killed by SIGSEGV"):
        model.check()
