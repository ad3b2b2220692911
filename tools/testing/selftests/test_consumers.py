# SPDX-License-Identifier: GPL-2.0
"""The kernel's storage protocols, unmodified, with our module on either end."""

import contextlib

import pytest

from manalab import nfs
from manalab.consumers import Iser, Nfs, NineP, Nvme, Rnbd, Srp
from storage import (MIB, VerifiedIo, adapters, connected, echo_rds, echo_smc, fio, rc_qps,
                     round_trip, serving)

full = pytest.mark.full


@pytest.mark.parametrize("kind", [Iser, Nvme])
def test_disk_returns_what_was_written(pair, kind):
    with connected(kind(pair.client, pair.server)) as disk:
        round_trip(disk)


@full
def test_iser_carries_a_file_system(ends):
    with connected(Iser(*ends)) as disk:
        round_trip(disk)
        ends.active.run(f"mkfs.ext4 -qF {disk.path}; mkdir -p /mnt/iser; "
                        f"mount {disk.path} /mnt/iser")
        fio(ends.active, "/mnt/iser/file")
        ends.active.run("umount /mnt/iser")
        ends.passive.run(f"e2fsck -fn {disk.backing}")


@full
def test_nvme_carries_data_on_interrupt_and_poll_queues(ends):
    adapter = adapters(*ends)[0]

    def busy_qp(options):
        before = {qp["qpn"]: qp["expected_psn"] for qp in rc_qps(adapter)}
        fio(ends.active, disk.path, options)
        moved = {qp["qpn"]: (qp["expected_psn"] - before[qp["qpn"]]) % (1 << 24)
                 for qp in rc_qps(adapter)}
        return max(moved, key=moved.get)

    with connected(Nvme(*ends), options="--nr-poll-queues=1") as disk:
        round_trip(disk)
        assert busy_qp("--ioengine=libaio") != busy_qp("--ioengine=io_uring --hipri")


@full
def test_nvme_without_registration_is_refused(pair):
    """It would need a remote key for all of memory, which the driver does not give out."""
    with serving(Nvme(pair.client, pair.server)) as disk:
        pair.client.run("modprobe -r nvme_rdma; modprobe nvme_rdma register_always=N")
        before = pair.client.model.objects()
        assert pair.client.run(disk.connect_command, check=False).status != 0
        assert pair.client.model.objects() == before
        assert "refused a remote key for all of memory" in pair.client.output("dmesg")
        pair.client.run("modprobe -r nvme_rdma")
        disk.connect()
        round_trip(disk)
        disk.disconnect()


@full
def test_srp_carries_data(ends):
    with connected(Srp(*ends)) as disk:
        round_trip(disk)
        fio(ends.active, disk.path)


@full
def test_rnbd_carries_data(ends):
    with connected(Rnbd(*ends)) as disk:
        round_trip(disk)
        fio(ends.active, disk.path)


@full
@pytest.mark.lab(peer="rxe")
def test_9p_client_carries_data(pair):
    with connected(NineP(pair.client, pair.server)) as mount:
        round_trip(mount)


@full
@pytest.mark.parametrize("cqs", [
    pytest.param(name, marks=pytest.mark.lab(kernel="6.17", model=options))
    for name, options in (("large_cqs", ()), ("small_cqs", ("cq_limit=2048",)))])
def test_smc_r_carries_a_stream_between_two_adapters(pair, cqs):
    """Debian's newest kernels lack SMC, which needs support in TCP and so is no mere module."""
    echoed = echo_smc(pair.client, pair.server)
    assert min(guest.model.counters()["rx_write_bytes"] for guest in pair.guests) >= echoed > 0
    pair.verify()
    pair.close()


@full
@pytest.mark.parametrize("version", ["3", "4.2"])
def test_nfs_runs_over_ipv6(ends, version):
    with connected(Nfs(*ends, version=version), ipv6=True) as mount:
        round_trip(mount)
        assert "proto=rdma6" in ends.active.output(f"grep {nfs.MOUNT} /proc/mounts")


@full
@pytest.mark.parametrize("link_mtu, path_mtu", [(1500, 1024), (4200, 4096)])
def test_nfs_uses_the_path_mtu_of_the_link(pair, ends, link_mtu, path_mtu):
    def set_mtu(mtu):
        for guest in ends:
            guest.run(f"ip link set eth0 mtu {mtu}; wait-rdma")

    set_mtu(link_mtu)
    with connected(Nfs(*ends)) as mount:
        round_trip(mount)
        assert path_mtu in {qp["mtu"] for qp in rc_qps(adapters(*ends)[0])}
    set_mtu(pair.config.mtu)


@full
@pytest.mark.lab(iommu=True)
@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme, Srp])
def test_consumer_works_behind_the_iommu(pair, kind):
    assert pair.client.output("cat /sys/class/net/eth0/device/iommu_group/type").startswith("DMA")
    with connected(kind(pair.client, pair.server)) as consumer:
        round_trip(consumer, 2 * MIB)


@full
def test_three_consumers_share_one_adapter(ends):
    with contextlib.ExitStack() as stack:
        consumers = [stack.enter_context(connected(kind(*ends))) for kind in (Nfs, Iser, Nvme)]
        loads = [VerifiedIo(consumer) for consumer in consumers]
        for load in loads:
            load.advance(30)
        for load in loads:
            load.finish()


@full
def test_rds_messages_come_back_intact(pair, ends):
    """RDS keeps its connection for good, and the kernel panics if the module is unloaded."""
    adapter = adapters(*ends)[0].model
    before = adapter.counters()["tx_bytes"]
    echoed = echo_rds(*ends)
    assert adapter.counters()["tx_bytes"] - before >= echoed > 0
    pair.verify()
    pair.close()
