# SPDX-License-Identifier: GPL-2.0
"""The model under code that we did not write: mana, the in-tree mana_ib, libmana and rxe."""

import os
import re

import pytest

from exchanges import exchange, losing, rping

pytestmark = [pytest.mark.lab(driver="in-tree"), pytest.mark.usefixtures("libmana_56")]


def test_ping_answers_on_ipv4_and_ipv6(ends):
    output = ends.active.output("for to in $PEER $PEER6; do ping -c 3 -i 0.05 -s 3000 $to; done")
    assert output.count("3 packets transmitted, 3 received") == 2


def test_tcp_carries_a_file_intact(ends):
    data = os.urandom(2 << 20)
    (ends.active.share / "files/sent").write_bytes(data)
    exchange(ends, "socat -u -b 65536 TCP-LISTEN:5001,reuseaddr CREATE:/lab/files/received",
             "socat -u -b 65536 OPEN:/lab/files/sent TCP:$PEER:5001", "tcp 5001")
    assert (ends.passive.share / "files/received").read_bytes() == data


def test_rping_verifies_its_data(ends):
    rping(ends, 20, 5000, ends.passive.address)


def test_rping_verifies_its_data_over_ipv6(ends):
    rping(ends, 5, 5000, ends.passive.address6)


def test_rping_survives_two_percent_packet_loss(pair, ends):
    models = [guest.model for guest in pair.guests if guest.config.device == "mana"]

    def lost():
        return sum(model.counters()["injected_losses"] for model in models)

    before = lost()
    # Some 1,400 packets: the chance that none is dropped is below one in 10^12.
    with losing(models, 2):
        rping(ends, 20, 32768, ends.passive.address)
    assert lost() > before


@pytest.mark.parametrize("wait", ["", "--events"], ids=["polling", "events"])
def test_pingpong_checks_its_buffers(ends, wait):
    command = f"ibv_rc_pingpong -d $RDMA_DEV -g $(gid) -c -s 8192 -n 50 -r 16 {wait}"
    # A buffer that fails the check is reported, but does not change the exit status.
    output, _ = exchange(ends, f"{command} | (! grep 'invalid data')", f"{command} $PEER",
                         "tcp 18515")
    assert "50 iters in" in output
    assert "invalid data" not in output


@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_perftest_completes(ends, verb):
    command = f"ib_{verb}_bw -d $RDMA_DEV -x $(gid) -F -s 16384 -n 32 -t 8"
    if verb == "read":
        # perftest would ask each device for as many READs at once as its peer allows.
        command += " --outs 8"
    output, _ = exchange(ends, command, f"{command} $PEER", "tcp 18515")
    assert re.search(r"^ *16384 +32 +\d", output, re.MULTILINE), output
