# SPDX-License-Identifier: GPL-2.0
"""NFS, and ext4 on iSER and on NVMe-oF, under verified I/O while an RDMA device comes and goes.

They are connected with the stock commands, and get no other help.
"""

import contextlib
import time
from collections.abc import Callable, Iterator

from faults import RESET_TIMEOUT
from manalab import Guest, Pair
from manalab.consumers import MIB, Consumer, Iser, Nfs, Nvme
from storage import FUNCTION, VerifiedIo

DEVICES = f"{FUNCTION}/infiniband"


class Ext4(Consumer):
    """One file of a file system on another consumer's disk"""

    def __init__(self, disk: Consumer) -> None:
        self.name, self.store, self._disk = disk.name, disk.store, disk
        super().__init__(disk.initiator, disk.target)
        self.mount = f"/mnt/{self.name}"
        self.path = f"{self.mount}/data"

    def serve(self) -> None:
        self._disk.serve()
        self.target.run(f"""
            mkfs.ext4 -q -b 4096 -J size=4 -E nodiscard,lazy_itable_init=0 {self.backing}
        """)

    def connect(self) -> None:
        self._disk.connect()
        self.initiator.run(f"""
            mkdir -p {self.mount}
            mount {self._disk.path} {self.mount}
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
            [[ $(</sys/fs/ext4/{self._disk.path.removeprefix("/dev/")}/errors_count) == 0 ]]
            umount {self.mount}
        """)

    def stop(self) -> None:
        self._disk.stop()


class Site:
    def __init__(self, pair: Pair, nvme_first: bool = False, nfs_version: str = "4.2") -> None:
        """The core removes the device from the module that was loaded last, first."""
        self.initiator, self.target = ends = pair.client, pair.server
        order = ["nvme_rdma nvmet_rdma", "rpcrdma"]
        for job in [guest.start("rmmod rpcrdma; modprobe -a "
                                + " ".join(order if nvme_first else order[::-1]))
                    for guest in ends]:
            job.wait()

        self.consumers = [Nfs(*ends, version=nfs_version), Ext4(Iser(*ends, 16 * MIB)),
                          Ext4(Nvme(*ends, 16 * MIB))]
        for consumer in self.consumers:
            consumer.serve()
            consumer.connect()
        self.loads = [VerifiedIo(consumer, pause=0.5) for consumer in self.consumers]

    def await_io(self) -> float:
        """Wait until all three work over RDMA again, and return the seconds that I/O took."""
        start = time.monotonic()
        # One more than can have been finishing, in each case
        wanted = [load.rounds + 5 for load in self.loads]
        for load, rounds in zip(self.loads, wanted):
            load.advance(rounds - load.rounds)
        seconds = round(time.monotonic() - start, 1)
        self.initiator.run("until nvme list-subsys | grep 'rdma.* live'; do sleep 1; done")
        return seconds

    def finish(self) -> None:
        for load in self.loads:
            load.finish()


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
        return (guest.share / "dmesg.log").read_text().count("MANA reset cycle completed")

    before = resets()
    index = guest.output("rdma dev show $RDMA_DEV").partition(":")[0]
    guest.model.command("event reset")
    yield
    guest.run(f"""
        until (($(dmesg | grep -c 'MANA reset cycle completed') > {before})); do sleep 1; done
        until rdma dev show $RDMA_DEV | grep -v '^{index}:'; do sleep 0.2; done
    """, timeout=RESET_TIMEOUT)


def _by_commands(leave: str, come_back: str) -> Removal:
    @contextlib.contextmanager
    def removal(guest: Guest) -> Iterator[None]:
        guest.run(leave)
        yield
        guest.run(come_back)
    return removal


REMOVALS: dict[str, Removal] = {
    "suspension": suspension,
    "reset": reset,
    "pci": _by_commands(f"echo 1 >{FUNCTION}/remove", "echo 1 >/sys/bus/pci/rescan"),
    "unbind": _by_commands("adapter unbind", "adapter bind"),
    "rmmod": _by_commands("rmmod mana_ib", "modprobe mana_ib"),
    # The kernel suspends every device, and resumes them a second later.
    "sleep": _by_commands("""
        echo 1 >/sys/module/suspend/parameters/pm_test_delay
        echo devices >/sys/power/pm_test
        echo freeze >/sys/power/state
    """, ":"),
}

# The kernel's own fault: no disconnect request can be built from a GID that was deleted, so
# the NFS client waits for ever for the answer to one. The mount has to stay: that connection
# points to its transport, and a removal would use it after it was freed.
_STICK = "ip address del $ADDR/24 dev eth0; ip address add $ADDR/24 dev eth0; wait-rdma"


def leave_nfs_stuck(initiator: Guest, target: Guest) -> Nfs:
    mount = Nfs(initiator, target)
    mount.serve()
    mount.connect()
    initiator.run(f"echo 0 >/proc/sys/kernel/hung_task_timeout_secs; {_STICK}")
    return mount
