# SPDX-License-Identifier: GPL-2.0
"""A removal of the RDMA device is a pause: no hang, no I/O error and no wrong byte."""

import contextlib

import pytest

from manalab.consumers import Nfs, Nvme
from servicing import REMOVALS, Site, await_return, kernel_log, load_module, retire, suspension
from storage import VerifiedIo

pytestmark = [pytest.mark.full, pytest.mark.lab(kernel="6.17", azure=True, iommu=True)]

# The longest that each waits of its own accord, in seconds, with its default options
TIMERS = {
    "nfs": 5 + 3,  # to resolve an address or repeat a request, and the pause after a failure
    "iser": 15 + 2,  # login_timeout and DefaultTime2Wait
    "nvme": 10,  # reconnect_delay
}
# A server that goes to sleep has frozen nfsd first, which then neither replies nor disconnects.
# The client, whose request was acknowledged, waits for its timeo before it sends again.
NFS_TIMEO = 60
MARGIN = 5

# The mana.ko of Linux 6.12, which the old core has too, knows neither suspension nor reset.
OF_OLD_KERNELS = [name for name in REMOVALS if name not in ("suspension", "reset")]
KERNELS = {"lts": OF_OLD_KERNELS, "old-core": OF_OLD_KERNELS, "6.17": REMOVALS, "stock": REMOVALS}


def on(*kernels):
    return pytest.mark.parametrize("kernel", [
        pytest.param(name, marks=pytest.mark.lab(kernel=name)) for name in kernels])


@pytest.mark.parametrize("where", ["initiator", "target"])
@on(*KERNELS)
def test_with_default_options_each_removal_is_a_pause(pair, kernel, where, record_property):
    # Each end meets both orders of modules, on an old kernel and on a new one.
    nvme_first = (where == "target") == (kernel in ("lts", "6.17"))
    site = Site(pair, nvme_first=nvme_first, stock_timers=True)
    if kernel == "old-core":
        load_module(getattr(site, where), "keep_awake", "keep_awake")
    late = []
    for removal in KERNELS[kernel]:
        print(removal)
        seconds = site.outlive(REMOVALS[removal], getattr(site, where))
        record_property(removal, seconds)
        timers = TIMERS | ({"nfs": NFS_TIMEO} if (removal, where) == ("sleep", "target") else {})
        late += [(removal, name, seconds[name]) for name in timers
                 if seconds[name] > timers[name] + MARGIN]
    assert not late
    site.close()


@on("lts", "6.17")
def test_a_disk_with_a_tcp_path_too_returns_to_rdma(pair, kernel):
    guest, disk = pair.client, Nvme(pair.client, pair.server)
    disk.stock_timers = True
    disk.serve()
    disk.connect()
    pair.server.run(f"""
        modprobe nvmet_tcp
        mkdir /sys/kernel/config/nvmet/ports/2
        cd /sys/kernel/config/nvmet/ports/2
        echo tcp >addr_trtype
        echo ipv4 >addr_adrfam
        echo 0.0.0.0 >addr_traddr
        echo 4420 >addr_trsvcid
        ln -s /sys/kernel/config/nvmet/subsystems/{disk.NQN} subsystems/
    """)
    # Under the default policy, the kernel stays on whichever path works.
    guest.run(f"""
        modprobe nvme_tcp
        nvme connect -t tcp -a $PEER -s 4420 -n {disk.NQN}
        echo round-robin >/sys/class/nvme-subsystem/nvme-subsys0/iopolicy
    """)
    load = VerifiedIo(disk, pause=0.1)

    for end in pair.guests:
        with REMOVALS["unbind"](end):
            load.advance()
        await_return(end)
        guest.run("until [[ $(</sys/class/nvme/nvme0/state) == live ]]; do sleep 0.2; done",
                  timeout=TIMERS["nvme"] + MARGIN)
        before = guest.model.counters()["reg_mr"]
        load.advance(40)
        assert guest.model.counters()["reg_mr"] > before + 10
    load.finish()
    retire(pair)


def test_very_slow_firmware_and_a_dead_link(pair, record_property):
    site = Site(pair)
    guest = site.initiator

    # NVMe takes seconds to free its MRs, which is no reason to give up on it.
    guest.model.set(command_us=10000)
    seconds = {"slow": site.outlive(suspension, guest)}
    guest.model.set(command_us=0)

    for name, how in (("link down", ""), ("link silent", " silent")):
        @contextlib.contextmanager
        def without_link(guest):
            guest.model.command(f"link down{how}")
            with suspension(guest):
                guest.model.command(f"link up{how}")
                yield
        seconds[name] = site.outlive(without_link, guest)

    record_property("seconds", seconds)
    site.close()


def quarantined(guest):
    return int(guest.output("cat /sys/class/infiniband/$RDMA_DEV/firmware/quarantined_pages"))


@on("6.17", "stock")
def test_memory_is_kept_while_dma_may_go_on_and_freed_afterwards(pair, kernel):
    """Behind the IOMMU, a write to memory that was given back too early fails the test."""
    site = Site(pair)
    for guest in pair.guests:
        guest.model.set(suspend_forgets=1, dma_after_notice=1)
        objects = guest.model.objects()
        for name in ("suspension", "reset"):
            warnings = kernel_log(guest).count("keeping memory")
            site.outlive(REMOVALS[name], guest)
            assert kernel_log(guest).count("keeping memory") > warnings
            assert quarantined(guest) == 0
            assert guest.model.objects()["adapter"] == objects["adapter"]
    site.close()


@pytest.mark.lab(kernel="stock", azure=False)
def test_nfs_never_reconnects_into_the_removal(pair):
    """On one CPU, an attempt that is left to race with rdma_cm fails I/O one time in four."""
    mount = Nfs(pair.client, pair.server)
    mount.serve()
    mount.connect()
    load = VerifiedIo(mount)
    for _ in range(24):
        pair.client.run("adapter unbind; adapter bind; wait-rdma")
        load.advance(5)
    load.finish()
    retire(pair)
