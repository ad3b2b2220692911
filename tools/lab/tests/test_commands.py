# SPDX-License-Identifier: GPL-2.0
import subprocess

import pytest

from manalab import LabError, cli, host, nfs
from manalab.tally import Total, judge


@pytest.mark.parametrize("argv, complaint", [
    (["run", "/no/such/script"], "cannot read /no/such/script: No such file"),
    (["run", "--cpus", "0", "/dev/null"], '"0" is not a number from 1 to 8'),
    (["run", "--peer", "siw", "/dev/null"], "invalid choice: 'siw'"),
    (["shell", "--share", "/dev/null"], "/dev/null is not a directory"),
    (["setup", "--kernel", "6.17; id"], '"6.17; id" is no kernel: name a version'),
    (["setup", "--kernel", "../6.17"], "is no kernel"),
])
def test_bad_arguments_are_refused_before_anything_boots(argv, complaint, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(argv)
    assert complaint in capsys.readouterr().err.splitlines()[-1]


def test_a_soft_roce_peer_stays_on_the_stock_kernel():
    config = cli.configure(cli.parse(["shell", "--kernel", "debug", "--peer", "rxe"]))
    assert (config.client.device, config.client.kernel) == ("mana", "debug")
    assert (config.server.device, config.server.kernel) == ("rxe", "stock")


@pytest.mark.parametrize("options, cpus", [([], 1), (["--azure"], 2), (["--azure", "--cpus=4"], 4)])
def test_azure_has_two_cpus_unless_told_otherwise(options, cpus):
    config = cli.configure(cli.parse(["shell", *options]))
    assert config.client.cpus == config.server.cpus == cpus


def test_make_without_headers_says_so_in_one_line(tmp_path):
    done = subprocess.run(["make", f"KDIR={tmp_path}"], cwd=host.CHECKOUT, env=host.environment(),
                          capture_output=True, text=True)
    ours = [line for line in done.stderr.splitlines() if not line.startswith("make: ***")]
    assert done.returncode != 0
    assert len(ours) == 1 and f"needs kernel headers, and {tmp_path} has none" in ours[0]


@pytest.mark.parametrize("lines, status, total", [
    (["1 passed, 1 failed, 0 skipped", "5 passed, 0 failed, 0 skipped\n"], 0, Total(5, 0)),
    (["5 passed, 2 failed, 0 skipped", "make: *** Error 1"], 2, Total(5, 2)),
    (["5 passed, 0 failed, 0 skipped"], 2, Total(5, 1)),
    (["5 passed, 0 failed, 2 skipped"], 0, Total(5, 0, 2)),
    (["0 passed, 0 failed, 0 skipped"], 0, Total(0, 1)),
    (["nothing to say"], 0, Total(0, 1)),
])
def test_a_suite_counts_as_passing_only_if_it_ran_and_succeeded(lines, status, total):
    assert judge(lines, status) == total


def mountstats(protocol):
    numbers = " ".join(map(str, range(1, 29)))
    return (f"device s:/ mounted on {nfs.MOUNT} with fstype nfs4\n\txprt:\t{protocol} {numbers}\n"
            f"device s:/ mounted on /other with fstype nfs4\n\txprt:\trdma {numbers}\n")


def test_mountstats_fields_are_taken_from_their_places():
    assert nfs.Transport.parse(mountstats("rdma")) == nfs.Transport(
        connects=3, read_chunks=11, write_chunks=12, reply_chunks=13, bytes_requested=14,
        bytes_replied=15, failed_marshals=19, bad_replies=20, local_invalidations=25)


def test_a_tcp_mount_is_not_mistaken_for_rdma():
    with pytest.raises(LabError, match="not mounted over RDMA"):
        nfs.Transport.parse(mountstats("tcp"))
