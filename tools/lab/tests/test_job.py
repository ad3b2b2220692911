# SPDX-License-Identifier: GPL-2.0
import random
import subprocess

import pytest

from manalab import Job, LabError, ScriptError, host


def job_for(path, watch=lambda: None):
    return Job("the script", path, watch, lambda signal: None)


def finished(tmp_path, script):
    job = job_for(tmp_path / "1.out")
    (tmp_path / "1").write_text(script)
    subprocess.run(["sh", host.LAB / "guest/lab-job", tmp_path / "1"], check=True)
    return job


def test_both_streams_and_the_status_come_back(tmp_path):
    job = finished(tmp_path, "echo a; echo b >/dev/stderr; printf c; exit 7")
    result = job.wait(check=False)
    assert (result.status, result.output) == (7, "a\nb\nc")


def test_what_a_daemon_prints_after_the_end_is_left_out(tmp_path):
    assert finished(tmp_path, "(sleep 0.2; echo late) & echo soon").wait().output == "soon\n"


def test_expecting_what_an_ended_script_never_printed_fails_at_once(tmp_path):
    with pytest.raises(ScriptError, match='ended without printing "ready"'):
        finished(tmp_path, "echo no").expect("ready")


@pytest.mark.parametrize("seed", range(5))
def test_binary_output_survives_any_split(tmp_path, seed):
    rng = random.Random(seed)
    payload = b"".join(rng.choices([b"\0", b"\0lab-job", b"\xff", b"12", b"\n"], k=40))
    stream = payload + b"\0lab-job-status 130\n"
    received = []
    with (tmp_path / "out").open("ab", buffering=0) as file:
        def trickle():
            nonlocal stream
            count = rng.randint(1, 25)
            file.write(stream[:count])
            stream = stream[count:]

        result = job_for(tmp_path / "out", trickle).wait(check=False, sink=received.append)
    assert (b"".join(received), result.status) == (payload, 130)


def test_a_timeout_shows_the_output_so_far(tmp_path):
    job = job_for(tmp_path / "out")
    (tmp_path / "out").write_text("half way\n")
    with pytest.raises(LabError) as error:
        job.wait(timeout=0.01)
    assert error.value.cause == "timeout: waited 0.01 s for the script"
    assert error.value.detail == "half way"
