# SPDX-License-Identifier: GPL-2.0
"""Storage on the kernel that Azure prefers, in guests that are set up as Azure's are."""

import re

import pytest

from manalab.consumers import Iser, Nfs, Nvme
from storage import FUNCTION, connected, round_trip

pytestmark = pytest.mark.lab(kernel="6.17", azure=True)


def test_the_guests_look_like_azures(pair):
    guest = pair.client
    assert guest.output("uname -r").startswith("6.17.")
    assert guest.output("nproc") == "2"
    assert guest.output("ls /sys/class/infiniband").split() == ["rdmap1s0", "rocep1s0"]
    assert guest.output(f"readlink {FUNCTION}/net/*/master").endswith("/virtual/net/eth0")
    assert guest.output("cat /sys/class/infiniband/$RDMA_DEV/ports/1/gid_attrs/ndevs/$(gid 4)") == (
        "eth0")
    limits = dict(re.findall(r"(max_\w+):\s+(\d+)", guest.output("ibv_devinfo -v -d $RDMA_DEV")))
    assert int(limits["max_qp_wr"]) <= 2048
    assert (limits["max_mr"], limits["max_mw"]) == ("131584", "0")


@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme])
def test_storage_returns_what_was_written(pair, kind):
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer)


def test_the_address_outlives_the_vf_and_serves_the_next(pair):
    guest = pair.client
    guest.run(f"echo 1 >{FUNCTION}/remove")
    assert guest.output("ls /sys/class/infiniband") == ""
    assert guest.address in guest.output("ip -brief address show eth0")
    guest.run("echo 1 >/sys/bus/pci/rescan; wait-rdma")
    with connected(Nfs(guest, pair.server)) as mount:
        round_trip(mount)
