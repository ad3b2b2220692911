# SPDX-License-Identifier: GPL-2.0
"""rdma-core's programs and perftest, on our driver with two releases of libmana."""

import re

import pytest

from exchanges import exchange, losing, rping
from user_programs import use_libmana

versions = pytest.mark.parametrize("version", [56, 65], ids=["libmana56", "libmana65"])

# Left to itself, perftest asks each device for as many READs at once as its peer allows.
PERFTESTS = ["send_bw", "write_bw", "read_bw --outs 8", "write_lat", "write_bw -R"]


@pytest.fixture(autouse=True)
def doorbell_rules(request):
    if request.node.callspec.params.get("version") == 56:
        request.getfixturevalue("libmana_56")


def libmana(version):
    return lambda guest: use_libmana(guest, version)


def pingpong(ends, version, transport, options):
    command = f"ibv_{transport}_pingpong -d $RDMA_DEV -g $(gid) -c -r 16 -n 30 {options}"
    for output in exchange(ends, command, f"{command} $PEER", "tcp 18515", libmana(version)):
        assert "30 iters in" in output
        assert "invalid data" not in output


@versions
def test_the_chosen_libmana_is_the_one_loaded(pair, version):
    # Debian's perftest relies on LD_LIBRARY_PATH alone. It loads the providers to look for a name.
    loaded = pair.client.output(use_libmana(pair.client, version) +
                                "{ LD_DEBUG=files ib_write_bw -d none 2>&1 || :; } | "
                                "sed -n 's/.*calling init: //p' | xargs readlink -f")
    assert re.findall(r"libmana\.so\.1\.\d+\.(\d+)", loaded) == [str(version)]


@versions
def test_rping_verifies_its_data(ends, version):
    rping(ends, 10, 5000, ends.passive.address, libmana(version))


@pytest.mark.full
@versions
def test_rc_pingpong_checks_its_buffers(ends, version):
    pingpong(ends, version, "rc", "-s 8192")


@pytest.mark.full
@versions
def test_rc_pingpong_sleeps_on_completion_events(ends, version):
    pingpong(ends, version, "rc", "-s 8192 --events")


def test_uc_pingpong_checks_its_buffers(ends):
    pingpong(ends, 65, "uc", "-s 8192")


@pytest.mark.full
@versions
@pytest.mark.parametrize("program", PERFTESTS)
def test_perftest_completes(ends, version, program):
    command = f"ib_{program} -d $RDMA_DEV -x $(gid) -F -s 16384 -n 32"
    listens = "rdma 18515" if "-R" in program else "tcp 18515"
    output, _ = exchange(ends, command, f"{command} $PEER", listens, libmana(version))
    assert re.search(r"^ *16384 +32 +\d", output, re.MULTILINE), output


@pytest.mark.full
@versions
def test_the_rollback_trailer_is_right_at_each_retransmission(pair, version):
    """The model logs a violation, which fails any test, for a trailer that is wrong."""
    model = pair.server.model
    before = model.counters()
    # The server sends some 600 packets of WRITEs and SENDs.
    with losing([model], 3, ack_floor_ms=100):
        rping((pair.client, pair.server), 20, 32768, pair.server.address, libmana(version))
    assert model.counters()["trailer_checks"] > before["trailer_checks"]
