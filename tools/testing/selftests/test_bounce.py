# SPDX-License-Identifier: GPL-2.0
"""Every consumer where DMA is bounced, as in a confidential VM, or is not coherent.

The pool of bounce buffers has its default size, unless a test says otherwise.
"""

import time
from pathlib import Path

import pytest

from manalab import build
from manalab.consumers import Iser, Nfs, NineP, Nvme, Rnbd, Smb, Srp
from manalab.errors import LabError
from storage import MIB, SCRIPTS, connected, digest, echo_rds, echo_smc, refusals, serving

FORCE = ("swiotlb=force",)
STORAGE = (Nfs, Iser, Nvme, Srp)
X86 = ("6.17", "lts", "stock")
# With no memory above 4 GiB, arm64 shrinks the pool to a size that Ethernet cannot start with.
ARM = {"memory": 4096}

full = pytest.mark.full


def bouncing(*kernel_args, **settings):
    return pytest.mark.lab(kernel_args=(*FORCE, *kernel_args), **settings)


def on(*kernels, **settings):
    return pytest.mark.parametrize("name", [
        pytest.param(name, marks=bouncing(kernel=name, **settings, **({} if name in X86 else ARM)))
        for name in kernels])


def odd_io(consumer, seed=1):
    """The initiator checks what it reads, and then the target's own copy is compared."""
    files = consumer.initiator.share / "files"
    build.program(consumer.initiator.kernel, Path(__file__).parent / "guest/odd_io.c", files)
    consumer.initiator.run(f"/lab/files/odd_io {consumer.path} /lab/files/expected {seed}",
                           timeout=300)
    expected = (files / "expected").read_bytes()
    assert digest(consumer.stored(len(expected))) == digest(expected)


def assert_syncs(guest, needed=True):
    assert guest.output("cat /sys/class/infiniband/mana_0/firmware/bounce_buffers") == str(+needed)


@bouncing()
@pytest.mark.parametrize("kind", STORAGE)
def test_odd_io_is_exact_between_two_adapters(pair, kind):
    assert_syncs(pair.client)
    with connected(kind(pair.client, pair.server)) as consumer:
        odd_io(consumer)


@full
@on(*X86, "arm64", "arm64-16k", peer="rxe")
@pytest.mark.parametrize("role", ["initiator", "target"])
@pytest.mark.parametrize("kind", STORAGE)
def test_odd_io_is_exact_against_soft_roce(pair, name, kind, role):
    """Soft-RoCE does no DMA, and its I/Os are as large as the protocol allows."""
    assert_syncs(pair.client)
    ends = (pair.client, pair.server) if role == "initiator" else (pair.server, pair.client)
    with connected(kind(*ends)) as consumer:
        odd_io(consumer, seed=2 + STORAGE.index(kind))


@full
@pytest.mark.lab(kernel="arm64", coherent=False, **ARM)
@pytest.mark.parametrize("kind", STORAGE)
def test_odd_io_is_exact_where_dma_is_not_coherent(pair, kind):
    """The emulator has no caches to get wrong, but the kernel bounces small buffers there."""
    assert_syncs(pair.client)
    with connected(kind(pair.client, pair.server)) as consumer:
        odd_io(consumer)


@full
@pytest.mark.parametrize("mode", [
    pytest.param("translated", marks=bouncing(iommu=True)),
    pytest.param("passthrough", marks=bouncing("iommu=pt", iommu=True))])
def test_forced_bouncing_applies_only_without_translation(pair, mode):
    assert_syncs(pair.client, mode == "passthrough")
    with connected(Nfs(pair.client, pair.server)) as mount:
        odd_io(mount)


def deep_io(consumer):
    """This asks for twice the pool at once."""
    consumer.initiator.run(f"""
        fio --name=deep --filename={consumer.path} --size=128m --bs=1m --rw=write --direct=1 \\
            --ioengine=libaio --iodepth=128 --iodepth_batch=128 --verify=crc32c \\
            --verify_fatal=1 --verify_state_save=0
    """, timeout=600)
    for guest in (consumer.initiator, consumer.target):
        assert "swiotlb buffer is full" not in guest.output("dmesg")


@full
@on(*X86)
@pytest.mark.parametrize("kind", STORAGE)
def test_deep_queue_of_large_ios_fits_in_the_pool(pair, name, kind):
    with connected(kind(pair.client, pair.server, 128 * MIB)) as consumer:
        deep_io(consumer)


@full
@on(*X86, peer="rxe")
@pytest.mark.parametrize("kind", [Nfs, Iser, Srp])
def test_target_bears_an_initiator_that_has_no_such_limits(pair, name, kind):
    with connected(kind(pair.server, pair.client, 128 * MIB)) as consumer:
        deep_io(consumer)


@full
@pytest.mark.lab(kernel_args=("swiotlb=131072,force",), kernel="6.17", peer="rxe")
def test_nvme_target_bears_it_with_the_pool_that_the_manual_asks_for(pair):
    """The target maps each command as it arrives, and no limit of the device holds it back."""
    with connected(Nvme(pair.server, pair.client, 128 * MIB)) as consumer:
        deep_io(consumer)


@full
@bouncing(peer="rxe")
@pytest.mark.parametrize("kind", [Rnbd, NineP])
def test_other_client_is_exact(pair, kind):
    with connected(kind(pair.client, pair.server)) as consumer:
        odd_io(consumer)


@full
@bouncing(kernel="debug", slub_debug=False)
@pytest.mark.parametrize("kind", [Smb, Nfs, Nvme, Srp])
def test_syncs_pass_dma_debugging(pair, kind):
    """SMB Direct is here because only this kernel has it.

    iSER is not: isert_create_send_desc() itself syncs a descriptor before it has mapped it.
    """
    with connected(kind(pair.client, pair.server)) as consumer:
        odd_io(consumer)
        assert "DMA-API" not in pair.server.output("dmesg | grep -v 'preallocated\\|enabled'")


def assert_refused(consumer, by, remedy):
    """Connecting fails at once, and the driver says why."""
    by.run("dmesg --clear")
    start = time.monotonic()
    with pytest.raises(LabError):
        consumer.connect()
    assert time.monotonic() - start < 30
    lines = set(refusals(by))
    assert len(lines) == 1 and remedy in lines.pop()


@full
@bouncing(peer="rxe")
def test_rnbd_server_is_refused(pair):
    disk = Rnbd(pair.server, pair.client)
    disk.serve()
    assert_refused(disk, pair.client, "serve RNBD from another machine")
    disk.stop()


@full
@bouncing("ib_core.force_mr=1")
def test_server_with_forced_mrs_is_refused(pair):
    with serving(Nvme(pair.client, pair.server)) as disk:
        assert_refused(disk, pair.server, "load ib_core without force_mr")


@pytest.mark.parametrize("name", [
    pytest.param("stock", marks=bouncing()),
    *(pytest.param(name, marks=[full, bouncing(kernel=name)]) for name in ("6.17", "lts"))])
def test_programs_are_refused_at_once(pair, name):
    guest = pair.client
    objects = guest.model.objects()
    guest.run("dmesg --clear; ibv_devinfo")
    result = guest.run("timeout 20 rping -c -a $PEER -C 1", check=False)
    assert result.status not in (0, 124), result.output
    assert refusals(guest) == ["the memory of rping: programs cannot use RDMA or DPDK where DMA is "
                               "bounced or not coherent; use sockets"]
    assert guest.model.objects() == objects


# These keep their connections, so each ends its pair.

@full
@bouncing()
def test_rds_carries_messages_and_is_refused_mrs(pair):
    assert echo_rds(pair.client, pair.server)
    result = pair.client.run(f"{SCRIPTS}/rds_messages.py $ADDR $PEER mr", check=False)
    assert result.status and "an MR of rds_rdma" in refusals(pair.client)[0], result.output
    pair.verify()
    pair.close()


@full
@bouncing(kernel="6.17")
def test_smc_r_falls_back_to_tcp(pair):
    written = pair.server.model.counters()["rx_write_bytes"]
    assert echo_smc(pair.client, pair.server)
    assert "an MR of smc" in refusals(pair.server)[0]
    assert pair.server.model.counters()["rx_write_bytes"] == written
    pair.verify()
    pair.close()
