# SPDX-License-Identifier: GPL-2.0
"""NFS, and ext4 on iSER and on NVMe-oF, under verified I/O while an RDMA device comes and goes.

They are connected with the stock commands, and get no other help.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from faults import RESET_TIMEOUT
from manalab import Guest, Pair, build
from manalab.channel import wait_for
from manalab.consumers import MIB, Consumer, Iser, Nfs, Nvme
from storage import FUNCTION, VerifiedIo, await_true

DEVICES = f"{FUNCTION}/infiniband"
DELETE_ADDRESS = "ip address del $ADDR/24 dev eth0"
ADD_ADDRESS = "ip address add $ADDR/24 dev eth0"
RELEASE_STUCK_CONSUMER = "echo 1 >/sys/module/stuck_consumer/parameters/released"


class Ext4(Consumer):
    """One file of a file system on another consumer's disk"""

    def __init__(self, disk: Consumer) -> None:
        self.name, self.store, self.disk = disk.name, disk.store, disk
        super().__init__(disk.initiator, disk.target)
        self.mount = f"/mnt/{self.name}"
        self.path = f"{self.mount}/data"

    def serve(self) -> None:
        self.disk.serve()
        self.target.run(f"""
            mkfs.ext4 -q -b 4096 -J size=4 -E nodiscard,lazy_itable_init=0 {self.backing}
        """)

    def connect(self) -> None:
        self.disk.connect()
        self.initiator.run(f"""
            mkdir -p {self.mount}
            mount {self.disk.path} {self.mount}
            dd if=/dev/zero of={self.path} bs=1M count=1 oflag=direct
        """)

    def stored(self, length: int) -> bytes:
        """This unmounts the file system, and checks it."""
        self.disconnect()
        self.target.run(f"""
            e2fsck -fn {self.backing}
            debugfs -R 'dump data /lab/files/{self.name}.out' {self.backing}
        """)
        return (self.target.share / f"files/{self.name}.out").read_bytes()[:length]

    def disconnect(self) -> None:
        self.initiator.run(f"""
            [[ $(</sys/fs/ext4/{self.disk.path.removeprefix("/dev/")}/errors_count) == 0 ]]
            umount {self.mount}
        """)

    def stop(self) -> None:
        self.disk.stop()


class Site:
    def __init__(self, pair: Pair, nvme_first: bool = False, stock_timers: bool = False,
                 nfs_version: str = "4.2", nfs_connections: int = 1, nvme_queues: int = 0) -> None:
        """The core removes the device from the module that was loaded last, first."""
        self._pair = pair
        self.initiator, self.target = ends = pair.client, pair.server
        order = ["nvme_rdma nvmet_rdma", "rpcrdma"]
        for job in [guest.start("rmmod rpcrdma; modprobe -a "
                                + " ".join(order if nvme_first else order[::-1]))
                    for guest in ends]:
            job.wait()

        iser, self.nvme = Iser(*ends, 16 * MIB), Nvme(*ends, 16 * MIB)
        iser.stock_timers = self.nvme.stock_timers = stock_timers
        self.nvme.io_queues = nvme_queues
        self.consumers = [Nfs(*ends, version=nfs_version, connections=nfs_connections),
                          Ext4(iser), Ext4(self.nvme)]
        for consumer in self.consumers:
            consumer.serve()
            consumer.connect()
        self.loads = {consumer.name: VerifiedIo(consumer, pause=0.5) for consumer in self.consumers}

    def await_io(self) -> dict[str, float]:
        """Wait until all three work again, and return the seconds that each took."""
        start = time.monotonic()
        # One more than can have been finishing, in each case
        wanted = {name: load.rounds + 5 for name, load in self.loads.items()}
        seconds: dict[str, float] = {}

        def all_flow() -> bool:
            for name, load in self.loads.items():
                load.check()
                if load.rounds >= wanted[name]:
                    seconds.setdefault(name, round(time.monotonic() - start, 1))
            return len(seconds) == len(wanted)

        try:
            wait_for(all_flow, "I/O", 120 * self.initiator.kernel.slowdown, self._pair.check)
        finally:
            print("I/O after", seconds)
        return seconds

    def outlive(self, removal: "Removal", guest: Guest) -> dict[str, float]:
        """Returns the seconds from the device's return until each consumer's I/O."""
        with removal(guest):
            pass
        await_return(guest)
        return self.await_io()

    def finish(self) -> None:
        """Stop the I/O, and check what the target holds."""
        for load in self.loads.values():
            load.finish()
        assert self.initiator.output("echo /dev/nvme*n*") == self.nvme.path

    def close(self) -> None:
        self.finish()
        for guest in self._pair.guests:
            assert "held up" not in kernel_log(guest)
        retire(self._pair)


def retire(pair: Pair) -> None:
    """For guests that no other test could use."""
    pair.verify()
    pair.close()


def kernel_log(guest: Guest) -> str:
    return (guest.share / "dmesg.log").read_text()


def await_absence(guest: Guest) -> None:
    guest.run(f"while compgen -G '{DEVICES}/[rm]*[0-9]' | grep -E '/(roce|mana_)'; "
              "do sleep 0.2; done", timeout=RESET_TIMEOUT)


def await_return(guest: Guest) -> None:
    guest.run(f"until [[ -d {DEVICES}/$RDMA_DEV ]]; do sleep 0.2; done; wait-rdma",
              timeout=RESET_TIMEOUT)


Removal = Callable[[Guest], contextlib.AbstractContextManager[None]]


# Inside each of these the RDMA device is away, unless it returns by itself.

@contextlib.contextmanager
def suspension(guest: Guest) -> Iterator[None]:
    guest.model.command("event suspend")
    await_absence(guest)
    guest.run("while compgen -G '/sys/bus/auxiliary/devices/mana.rdma.*'; do sleep 0.2; done")
    yield
    guest.model.command("event resume")


@contextlib.contextmanager
def reset(guest: Guest) -> Iterator[None]:
    def resets() -> int:
        return kernel_log(guest).count("MANA reset cycle completed")

    before = resets()
    index = guest.output("rdma dev show $RDMA_DEV").partition(":")[0]
    count_late = "dmesg | grep -c 'removal has ended'"
    late = guest.output(f"{count_late} || :")
    guest.model.command("event reset")
    yield
    await_true(guest, lambda: resets() > before, "the reset", RESET_TIMEOUT)
    # An old device that outlasts its successor's probe has kept the name from it. NVMe does
    # that if the reset meets its Connect command. The remedy is the one in servicing.rst.
    guest.run(f"""
        until rdma dev show $RDMA_DEV | grep -v '^{index}:'; do
            if (($({count_late}) > {late})); then
                udevadm trigger --action=add --subsystem-match=infiniband --settle
            fi
            sleep 0.2
        done
    """, timeout=RESET_TIMEOUT)


def by_commands(leave: str, come_back: str) -> Removal:
    @contextlib.contextmanager
    def removal(guest: Guest) -> Iterator[None]:
        guest.run(leave)
        yield
        guest.run(come_back)
    return removal


REMOVALS: dict[str, Removal] = {
    "suspension": suspension,
    "reset": reset,
    "pci": by_commands(f"echo 1 >{FUNCTION}/remove", "echo 1 >/sys/bus/pci/rescan"),
    "unbind": by_commands("adapter unbind", "adapter bind"),
    "rmmod": by_commands("rmmod mana_ib", "modprobe mana_ib"),
    # The kernel suspends every device, and resumes them a second later.
    "sleep": by_commands("""
        echo 1 >/sys/module/suspend/parameters/pm_test_delay
        echo devices >/sys/power/pm_test
        echo freeze >/sys/power/state
    """, ":"),
}

renewal = by_commands(DELETE_ADDRESS, ADD_ADDRESS)


def load_module(guest: Guest, directory: str, name: str, parameters: str = "") -> None:
    build.module(guest.kernel, Path(__file__).resolve().parent / directory, name,
                 copy_to=guest.share / "files")
    guest.run(f"insmod /lab/files/{name}.ko {parameters}")


def load_stuck_consumer(guest: Guest) -> None:
    """It holds up the removal of the present device until RELEASE_STUCK_CONSUMER."""
    # Whatever waits for that removal is a hung task.
    guest.run("echo 0 >/proc/sys/kernel/hung_task_timeout_secs")
    load_module(guest, "rdma/stuck", "stuck_consumer")
